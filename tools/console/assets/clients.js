// @ts-check
// Mounts and programs, with their open files and locks.

import { box } from "./dom.js";
import { count, speed } from "./format.js";
import { badge, card, empty, facts, prose, table } from "./widgets.js";

/** @typedef {import("./api.js").SurveyedClient} Client */

/** @param {Client} c @returns {Element} */
function client(c) {
  const unlisted = c.open_files - c.files.length;
  return card(box("span.name", c.name), box("span.badges", c.credential && box("span.badge.plain", `credential ${c.credential}`), badge(c.state)),
    facts([
      ["Id", c.id], ["Host", c.host || "–"], ["Reads", speed(c.per_second.read_bytes)], ["Writes", speed(c.per_second.written_bytes)],
      ["Calls", `${count(c.per_second.requests)}/s`], ["Waiting", count(c.waiting_calls)], ["Leases", count(c.leases)],
      ["Open files", c.answered ? count(c.open_files) : "unknown"], ["Locks", count(c.locks)],
    ]),
    c.files.length > 0 && table(["Open file", "Locks", "Written", ">Opens"], c.files.map((f) => [
      box("span.name", f.label), f.locks.map((lock) => box("span.chip", lock.label)),
      c.answered && (f.written ? "yes" : "no"), c.answered && count(f.opens),
    ])),
    unlisted > 0 && box("p.detail", prose(`And ${count(unlisted)} more: \`dfs clients ${c.id}\``)),
    !c.answered && box("p.detail", prose(`It does not answer. \`dfs clients evict ${c.id}\` frees what it holds.`)));
}

/** @param {Client[]} list @returns {Element[]} */
export function clients(list) {
  return list.length ? list.map(client) : [card("Clients", "", empty("Nothing is mounted. Try `dfs mount :/ /mnt/dfs`."))];
}
