// Times and counts as the command line writes them.

/** @param {number} count */
export const grouped = (count) => count.toLocaleString("en-US");

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number | bigint} nanoseconds */
export function duration(nanoseconds) {
  const time = Number(nanoseconds);
  if (time < 1e3) return `${time} ns`;
  if (time < 1e6) return `${(time / 1e3).toFixed(1)} us`;
  return time < 1e9 ? `${(time / 1e6).toFixed(2)} ms` : `${(time / 1e9).toFixed(2)} s`;
}

/**
 * @param {bigint} time
 * @param {number} decimals
 */
export function seconds(time, decimals = 9) {
  const digits = time.toString().padStart(10, "0");
  return `${digits.slice(0, -9)}.${digits.slice(-9).slice(0, decimals)}`.replace(/\.$/, "");
}

/**
 * @param {string} text such as 1.25, 1.25 s or 1250ms
 * @returns {bigint | undefined}
 */
export function parseTime(text) {
  const [, whole, fraction = "", unit] = /^\s*(\d*)(?:\.(\d*))?\s*(ns|us|µs|ms|s|)\s*$/.exec(text) ?? [];
  if (!whole && !fraction) return undefined;
  const decimals = { ns: 0, us: 3, µs: 3, ms: 6 }[unit] ?? 9;
  return BigInt(whole + fraction.padEnd(decimals, "0").slice(0, decimals));
}

/**
 * @param {bigint} time
 * @param {bigint} least
 * @param {bigint} most
 */
export const clamp = (time, least, most) => (time < least ? least : time > most ? most : time);
