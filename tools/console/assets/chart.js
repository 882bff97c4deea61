// @ts-check
// Line charts of the master's samples.

import { box, el } from "./dom.js";
import { clock } from "./format.js";
import { card } from "./widgets.js";

/**
 * @typedef {import("./api.js").Sample} Sample
 * @typedef {{title: string, series: Partial<Record<keyof Sample, string>>, format: (n: number) => string,
 *   floor: number, binary?: boolean}} Chart The axis reaches floor at least, in powers of two if binary.
 * @typedef {{start: number, end: number, slots: Sample[][]}} Span
 * @typedef {(number | undefined)[]} Values
 */

const maxSlots = 150;
// A slot is a little longer than the time between samples, so that none falls empty.
const minSlotMillis = 2200;
const minSpanMillis = 30000;

/**
 * Deals the latest samples into slots, which keep their place on the clock.
 * @param {Sample[]} samples @param {number} millis @returns {Span}
 */
export function spanOf(samples, millis) {
  const end = samples.at(-1)?.millis ?? Date.now();
  const start = end - Math.max(Math.min(millis, end - (samples[0]?.millis ?? end)), minSpanMillis);
  const width = minSlotMillis * Math.ceil((end - start) / maxSlots / minSlotMillis);
  const slotAt = (/** @type {number} */ time) => Math.floor(time / width) - Math.floor(start / width);
  /** @type {Sample[][]} */
  const slots = Array.from({ length: slotAt(end) + 1 }, () => []);
  for (const sample of samples) slots[slotAt(sample.millis)]?.push(sample);
  return { start, end, slots };
}

/** @param {Sample[]} slot @param {keyof Sample} field @returns {number | undefined} */
function mean(slot, field) {
  const values = slot.flatMap((sample) => sample[field] ?? []);
  return values.length ? values.reduce((a, b) => a + b) / values.length : undefined;
}

/** A round number at or above n. @param {number} n @param {boolean} binary @returns {number} */
function roundUp(n, binary) {
  if (binary) return 2 ** Math.ceil(Math.log2(n));
  const unit = 10 ** Math.floor(Math.log10(n));
  return unit * ([1, 2, 4, 6, 8].find((step) => step * unit >= n) ?? 10);
}

/** The points of each run of values without a gap. @param {Values} values @param {number} top @returns {string[][][]} */
function runsOf(values, top) {
  /** @type {string[][][]} */
  const runs = [[]];
  values.forEach((value, i) => {
    if (value === undefined) runs.push([]);
    else runs[runs.length - 1].push([(100 * i) / (values.length - 1), 100 - (100 * value) / top].map((n) => n.toFixed(2)));
  });
  return runs.filter((run) => run.length);
}

/** @param {Values} values @param {number} top @param {number} colour @returns {Element[]} */
function curve(values, top, colour) {
  const runs = runsOf(values, top);
  return [
    el(`path.area.series${colour}`, { d: runs.map((run) => `M${run[0][0]},100L${run.join("L")}V100Z`).join("") }),
    el(`path.line.series${colour}`, { d: runs.map((run) => `M${run[0]}L${run.join("L")}`).join("") }),
  ];
}

/**
 * @param {Chart} spec @param {Span} span
 * @param {number | undefined} cursor Where the pointer is, from 0 to 1. The legend shows the values there.
 * @returns {Element}
 */
export function chart(spec, span, cursor) {
  const series = Object.entries(spec.series).map(([field, label]) => ({
    label, values: span.slots.map((slot) => mean(slot, /** @type {keyof Sample} */ (field))),
  }));
  const top = roundUp(Math.max(spec.floor, ...series.flatMap((s) => s.values.map((v) => v ?? 0))), spec.binary ?? false);
  const last = span.slots.length - 1;
  const at = Math.round((cursor ?? 1) * last);
  const legend = series.map(({ label, values }, i) => {
    const value = values[at];
    return box(`span.key.series${i}`, label, box("b", value === undefined ? "–" : spec.format(value)));
  });
  return card(spec.title, box("div.legend", legend), box("div.chart",
    box("div.levels", [top, top / 2].map((level) => box("span", spec.format(level))), box("span", "0")),
    el("svg.plot", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": spec.title },
      [0, 50, 100].map((y) => el("line.rule", { x1: 0, x2: 100, y1: y, y2: y })),
      series.map(({ values }, i) => curve(values, top, i)).reverse().flat(),
      cursor !== undefined && el("line.cursor", { x1: (100 * at) / last, x2: (100 * at) / last, y1: 0, y2: 100 })),
    box("div.times",
      box("span", clock(span.start)),
      cursor !== undefined && box("b", clock(span.start + cursor * (span.end - span.start))),
      box("span", clock(span.end)))));
}
