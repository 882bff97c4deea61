// @ts-check
// The first page: health, charts and servers.

import { chart, spanOf } from "./chart.js";
import { box, el } from "./dom.js";
import { count, duration, plural, size, speed } from "./format.js";
import { badge, bar, card, empty, fullness, notice } from "./widgets.js";

/**
 * @typedef {import("./api.js").Cluster} Cluster
 * @typedef {import("./api.js").Chunkd} Chunkd
 * @typedef {import("./chart.js").Chart} Chart
 */

/** @type {Chart[]} */
const charts = [
  { title: "Throughput", series: { read: "read", written: "written" }, format: speed, floor: 1 << 20, binary: true },
  { title: "Calls to the master", series: { calls: "per second" }, format: count, floor: 10 },
  { title: "Read latency", series: { read_median: "median", read_p99: "99%" }, format: duration, floor: 1e-3 },
  { title: "Call latency", series: { call_median: "median", call_p99: "99%" }, format: duration, floor: 1e-3 },
];

/** @type {Chart[]} */
const repairCharts = [
  { title: "Background copies", series: { copied: "copied" }, format: speed, floor: 1 << 20, binary: true },
  { title: "Repair backlog", series: { backlog: "blocks" }, format: count, floor: 10 },
];

const spanMinutes = [5, 15, 60];

/** @param {string} title @param {string} value @param {string} unit @param {Element} gauge @param {string} detail @returns {Element} */
function tile(title, value, unit, gauge, detail) {
  return box("section.card.tile", box("h2", title), box("p.value", value, box("small", unit)), gauge, box("p.detail", detail));
}

/** @param {Cluster} c @returns {Element} */
function redundancy(c) {
  const backlog = c.under_replicated_blocks + c.missing_blocks;
  if (!backlog) return tile("Blocks", count(c.blocks), "", bar(1, "good"), "none needs repair");
  const left = c.repair_seconds_left ? `, about ${duration(Math.ceil(c.repair_seconds_left))} left` : "";
  return tile("Repair", count(backlog), `of ${plural(c.blocks, "block")} to go`, bar(1 - backlog / c.repair_peak, c.missing_blocks ? "bad" : "warn"),
    c.missing_blocks ? `${count(c.missing_blocks)} missing` : `${count(c.repair_peak - backlog)} repaired${left}`);
}

/** @param {string} title @param {number} up @param {number} all @param {string} word @param {string} detail @returns {Element} */
function attendance(title, up, all, word, detail) {
  return tile(title, count(up), `of ${count(all)} ${word}`, bar(all && up / all, up === all ? "good" : "warn"), detail);
}

/** @param {Cluster} c @returns {Element} */
function tiles(c) {
  const used = c.total_bytes - c.free_bytes;
  return box("div.tiles",
    tile("Capacity", size(c.free_bytes), "free", fullness(used, c.total_bytes), `${size(used)} of ${size(c.total_bytes)} used`),
    redundancy(c),
    attendance("Chunkds", c.live_chunkds, c.nodes.length, "live", `in ${plural(new Set(c.nodes.map((n) => n.rack)).size, "rack")}`),
    attendance("Clients", c.clients.filter((client) => client.state === "connected").length, c.clients.length, "connected",
      plural(c.clients.reduce((sum, client) => sum + client.leases, 0), "lease")));
}

/** @param {import("./api.js").Member} m @returns {string} */
function duty(m) {
  if (m.state === "leader") return "serves all clients";
  if (m.state === "unreachable") return "the leader does not hear from it";
  return m.lag_entries ? `${plural(m.lag_entries, "entry", "entries")} behind` : "up to date";
}

/** @param {Cluster} c @returns {Element} */
function masters(c) {
  return card("Masters", `${c.members.filter((m) => m.state !== "unreachable").length} of ${c.members.length} up`,
    box("ul.servers", c.members.map((m) => box("li",
      box("div.spread", box("span.name", m.address), badge(m.state)),
      box("div.detail", duty(m))))));
}

/** @param {Chunkd} n @returns {Element} */
function chunkd(n) {
  return el("li", { title: `id ${n.id}` },
    box("div.spread", box("span.name", n.address),
      box("span.badges", n.failed_disks > 0 && box("span.badge.bad", plural(n.failed_disks, "failed disk")), n.mode !== "in_service" && badge(n.mode), badge(n.health))),
    fullness(n.total_bytes - n.free_bytes, n.total_bytes),
    box("div.spread.detail",
      box("span", `${size(n.free_bytes)} free · ${plural(n.replicas, "replica")}`),
      el("span", { title: "read and written" }, speed(n.per_second.read_bytes + n.per_second.written_bytes))));
}

/** @param {Cluster} c @returns {Element[]} */
function racks(c) {
  if (!c.nodes.length) return [card("Chunkds", "", empty("None has registered yet."))];
  return [...new Set(c.nodes.map((n) => n.rack))].map((rack) => {
    const nodes = c.nodes.filter((n) => n.rack === rack);
    return card(rack ? `Rack ${rack}` : "Chunkds", plural(nodes.length, "chunkd"), box("ul.servers", nodes.map(chunkd)));
  });
}

/**
 * @param {Cluster} c @param {import("./api.js").Sample[]} samples
 * @param {URLSearchParams} query @param {number | undefined} cursor
 * @returns {Element[]}
 */
export function overview(c, samples, query, cursor) {
  const minutes = spanMinutes.find((m) => String(m) === query.get("minutes")) ?? spanMinutes[0];
  const span = spanOf(samples, minutes * 60000);
  const repairing = span.slots.flat().some((sample) => sample.backlog > 0 || sample.copied > 0);
  return [
    box("div.notices", c.findings.map(notice)),
    tiles(c),
    box("div.spread.heading", box("h1", "Activity"),
      box("nav.choice", spanMinutes.map((m) => el("a", { href: `#overview?minutes=${m}`, "aria-current": String(m === minutes) }, `${m} min`)))),
    box("div.charts", [...charts, ...(repairing ? repairCharts : [])].map((spec) => chart(spec, span, cursor))),
    box("div.heading", box("h1", "Servers")),
    box("div.racks", masters(c), racks(c)),
  ];
}
