// @ts-check
// Numbers as people write them.

/** @param {number} n @returns {string} */
const short = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 100 ? 1 : 0 });

/** @param {number} n @returns {string} */
export const count = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 1 : 0 });

/** @param {number} n @param {string} one @param {string} many @returns {string} */
export const plural = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;

/** @param {number} bytes @returns {string} */
export function size(bytes) {
  const power = bytes < 1 ? 0 : Math.floor(Math.log2(bytes) / 10);
  return `${short(bytes / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power]}`;
}

/** @param {number} bytes @returns {string} */
export const speed = (bytes) => `${size(bytes)}/s`;

/** @param {number} seconds @returns {string} */
export function duration(seconds) {
  if (seconds >= 5400) return `${short(seconds / 3600)} h`;
  if (seconds >= 90) return `${Math.round(seconds / 60)} min`;
  if (seconds >= 1) return `${short(seconds)} s`;
  return seconds >= 1e-3 ? `${short(seconds * 1e3)} ms` : `${Math.round(seconds * 1e6)} µs`;
}

/** @param {number} millis @returns {string} */
export const clock = (millis) => new Date(millis).toLocaleTimeString("en-GB");

/** Swedish writes dates in the order of ISO 8601. @param {number} millis @returns {string} */
export const date = (millis) => new Date(millis).toLocaleString("sv", { dateStyle: "short", timeStyle: "short" });
