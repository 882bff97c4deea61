// @ts-check
// The master's answers, and how to get them.

/**
 * @typedef {{read_bytes: number, written_bytes: number, requests: number, copied_bytes: number}} Rates
 * @typedef {{severity: string, problem: string, advice: string}} Finding
 * @typedef {{address: string, state: string, lag_entries: number}} Member
 * @typedef {{id: string, address: string, rack: string, health: string, mode: string, total_bytes: number, free_bytes: number,
 *   replicas: number, disks: number, failed_disks: number, per_second: Rates}} Chunkd
 * @typedef {{label: string, opens: number, written: boolean, locks: {label: string}[]}} OpenFile
 * @typedef {{id: string, name: string, host: string, state: string, credential?: string, leases: number, waiting_calls: number,
 *   per_second: Rates}} Client
 * @typedef {Client & {answered: boolean, open_files: number, locks: number, files: OpenFile[]}} SurveyedClient
 * @typedef {{health: string, findings: Finding[], members: Member[], live_chunkds: number, blocks: number,
 *   under_replicated_blocks: number, missing_blocks: number, repair_peak: number, repair_seconds_left?: number,
 *   total_bytes: number, free_bytes: number, nodes: Chunkd[], clients: Client[]}} Cluster
 * @typedef {{millis: number, read: number, written: number, copied: number, calls: number, backlog: number,
 *   call_median?: number, call_p99?: number, read_median?: number, read_p99?: number}} Sample
 * @typedef {{label: string, key: string}} Place
 * @typedef {Place & {type: string, mode: string, owner: string, size: number, stored: number, entries: number,
 *   replication: number, millis: number, target: string}} Entry
 * @typedef {{offset: string, length: number, block: string, copies: string[], wanted: number}} PlacedRange
 * @typedef {{file: Entry, trail: Place[], entries: Entry[], ranges: PlacedRange[], next?: string}} Listing
 * @typedef {{snapshots: (Place & {millis: number, schedule: string, state: string})[],
 *   schedules: {name: string, every: string, keep: number}[]}} Snapshots
 * @typedef {{list: (Place & {bytes: number, files: number, max_bytes?: number, max_files?: number, counting: boolean})[], more: boolean}} Quotas
 */

const patience = 15000;

/** An answer other than data. A status of zero means that there was none. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} path @returns {Promise<any>} */
export async function ask(path) {
  let response, text;
  try {
    response = await fetch(`api/${path}`, { signal: AbortSignal.timeout(patience) });
    text = await response.text();
  } catch {
    throw new Refusal(0, "This master does not answer");
  }
  if (!response.ok) throw new Refusal(response.status, text.trim());
  return JSON.parse(text);
}
