// @ts-check
// Snapshots and quotas.

import { box } from "./dom.js";
import { link } from "./files.js";
import { count, date, plural, size } from "./format.js";
import { badge, card, empty, fullness, table } from "./widgets.js";

/** @param {import("./api.js").Snapshots} all @returns {Element[]} */
export function snapshots({ snapshots, schedules }) {
  return [
    card("Snapshots", plural(snapshots.length, "snapshot"), snapshots.length
      ? table(["Name", "Taken", "Schedule", "State"], snapshots.map((s) => [link(s, "icon.directory"), date(s.millis), s.schedule || "–", badge(s.state)]))
      : empty("None. `dfs snapshot create NAME` takes one.")),
    card("Schedules", "", schedules.length
      ? table(["Name", "Every", ">Kept"], schedules.map((s) => [box("span.name", s.name), s.every, count(s.keep)]))
      : empty("None. See `dfs snapshot schedule --help`.")),
  ];
}

/** @param {number} used @param {number | undefined} limit @param {(n: number) => string} format @returns {Element} */
function usage(used, limit, format) {
  if (limit === undefined) return box("div.usage", format(used), box("span.detail", " with no limit"));
  return box("div.usage", format(used), box("span.detail", ` of ${format(limit)}`), fullness(used, limit));
}

/** @param {import("./api.js").Quotas} all @returns {Element[]} */
export function quotas({ list, more }) {
  return [card("Quotas", list.some((q) => q.counting) ? "still counting" : plural(list.length, "directory", "directories"), list.length
    ? table(["Directory", "Bytes", "Files"], list.map((q) => [link(q, "icon.directory"), usage(q.bytes, q.max_bytes, size), usage(q.files, q.max_files, count)]))
    : empty("None. `dfs quota set DIR --bytes SIZE` sets one."),
  more && empty("There are more. `dfs quota list` has them all."))];
}
