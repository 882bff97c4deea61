// @ts-check
// The parts that pages share.

import { box, el } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */

/** @type {Record<string, string[]>} */
const tones = {
  good: ["healthy", "live", "leader", "connected", "ready"],
  warn: ["warning", "silent", "disconnected", "lapsed"],
  bad: ["critical", "dead", "unreachable", "missing"],
};

/** @param {string} state @returns {string} */
export const toneOf = (state) => Object.keys(tones).find((tone) => tones[tone].includes(state)) ?? "plain";

/** @param {string} state @returns {Element} */
export const badge = (state) => box(`span.badge.${toneOf(state)}`, state);

/** A bar that warns as it fills. @param {number} used @param {number} total @returns {Element} */
export function fullness(used, total) {
  const part = total ? used / total : Math.sign(used);
  return bar(part, part > 0.98 ? "bad" : part > 0.9 ? "warn" : "accent");
}

/** @param {number} part @param {string} tone @returns {Element} */
export function bar(part, tone) {
  return el(`progress.${tone}`, { max: 1, value: part.toFixed(3), "aria-label": `${Math.round(100 * part)}%` });
}

/** @param {Child} title @param {Child} aside @param {...(Child | Child[])} content @returns {Element} */
export function card(title, aside, ...content) {
  return box("section.card", box("header", box("h2", title), box("div.aside", aside)), ...content);
}

/**
 * @param {string[]} headings A leading ">" aligns the column to the right.
 * @param {(Child | Child[])[][]} rows
 * @returns {Element}
 */
export function table(headings, rows) {
  const align = headings.map((heading) => (heading.startsWith(">") ? ".number" : ""));
  return box("div.scroll", box("table",
    box("thead", box("tr", headings.map((heading, i) => box(`th${align[i]}`, heading.replace(">", ""))))),
    box("tbody", rows.map((row) => box("tr", row.map((cell, i) => box(`td${align[i]}`, cell)))))));
}

/** Our own words, with commands between backquotes. @param {string} text @returns {Child[]} */
export const prose = (text) => text.split("`").map((part, i) => (i % 2 ? box("code", part) : part));

/** @param {string} text @returns {Element} */
export const empty = (text) => box("p.empty", prose(text));

/** @param {import("./api.js").Finding} finding @returns {Element} */
export function notice({ severity, problem, advice }) {
  return box(`div.notice.${toneOf(severity)}`, box("strong", problem), box("span", prose(advice)));
}

/** @param {[string, string][]} pairs Each a label and a value. @returns {Element} */
export function facts(pairs) {
  return box("dl.facts", pairs.map(([label, value]) => box("div", box("dt", label), box("dd", value))));
}
