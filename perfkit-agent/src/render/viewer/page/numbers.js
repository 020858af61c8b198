// Numbers as text.

/** @param {number} digits */
const withDecimals = (digits) =>
  new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }).format;

export const grouped = withDecimals(0);
export const hundredths = withDecimals(2);
export const thousandths = withDecimals(3);
export const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;

/**
 * @param {number} part
 * @param {number} whole
 */
export const percent = (part, whole) => (whole > 0 ? (100 * part) / whole : 0);

/** @param {number} count */
export const sampleCount = (count) => `${grouped(count)} sample${count === 1 ? "" : "s"}`;

/** @param {number} ns */
export const duration = (ns) => (ns < 1e9 ? `${thousandths(ns / 1e6)} ms` : `${thousandths(ns / 1e9)} s`);
