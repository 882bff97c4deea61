// @ts-check
// The file browser.

import { box, el } from "./dom.js";
import { count, date, plural, size } from "./format.js";
import { badge, card, empty, facts, table } from "./widgets.js";

/**
 * @typedef {import("./api.js").Listing} Listing
 * @typedef {import("./api.js").Entry} Entry
 */

/** @param {import("./api.js").Place} place @param {string} kind @returns {Element} */
export const link = (place, kind) => el(`a.name.${kind}`, { href: `#files?path=${place.key}` }, place.label);

/** @returns {Element} */
export const pathForm = () => box("form.goto", el("input", { name: "path", placeholder: "Go to a path", "aria-label": "Go to a path", spellcheck: "false" }));

/** @param {Entry} e @returns {string} */
const extent = (e) => (e.type === "directory" ? plural(e.entries, "entry", "entries") : size(e.size));

/** @param {Entry[]} list @returns {Element} */
function entries(list) {
  if (!list.length) return empty("No entries.");
  return table(["Name", ">Size", "Mode", "Owner", "Modified"], list.map((e) => [
    [link(e, `icon.${e.type}`), e.target && box("span.detail.name", ` → ${e.target}`)], extent(e), e.mode, e.owner, date(e.millis),
  ]));
}

/** @param {import("./api.js").PlacedRange[]} list @returns {Element} */
function ranges(list) {
  if (!list.length) return empty("No bytes are stored.");
  return table([">Offset", ">Length", "Block", "Copies", "Chunkds"], list.map((r) => [
    BigInt(r.offset).toLocaleString("en"), size(r.length), r.block,
    r.copies.length ? box(`span.badge.${r.copies.length < r.wanted ? "warn" : "good"}`, `${r.copies.length} of ${r.wanted}`) : badge("missing"),
    r.copies.map((address) => box("span.chip", address)),
  ]));
}

/** @param {Listing} listing @param {boolean} isFirst @returns {Element} */
function pager({ file, next }, isFirst) {
  return box("nav.pager",
    !isFirst && el("a.button", { href: `#files?path=${file.key}` }, "First page"),
    next && el("a.button", { href: `#files?path=${file.key}&from=${next}`, rel: "next" }, "Next page"));
}

/** @param {Listing} listing @param {URLSearchParams} query @returns {Element[]} */
export function files(listing, query) {
  const { file } = listing;
  /** @type {[string, string][]} */
  const about = [["Size", extent(file)], ["Copies", count(file.replication)], ["Mode", file.mode], ["Owner", file.owner], ["Modified", date(file.millis)]];
  if (file.type === "file") about.splice(1, 0, ["Stored", size(file.stored)]);
  if (file.target) about.push(["Leads to", file.target]);
  return [card(box("nav.trail", listing.trail.map((place) => link(place, "step"))), pathForm(),
    facts(about),
    file.type === "directory" && entries(listing.entries),
    file.type === "file" && ranges(listing.ranges),
    pager(listing, !query.has("from")))];
}
