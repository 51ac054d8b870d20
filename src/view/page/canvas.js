// What the drawings share: sharp pixels, the style sheet's colours, a scale of time and its axis.
import { clamp, seconds } from "./units.js";

/** @typedef {import("./address.js").Range} Range */

/** @param {string} name */
export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/**
 * Clears a canvas, and gives a pen that counts in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 */
export function prepare(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return { pen, width, height };
}

/**
 * From 0 at the range's start to 1 at its end.
 * @param {Range} range
 * @param {bigint} time
 */
export const shareOf = ({ from, to }, time) => Number(clamp(time, from, to) - from) / Number(to - from);

/**
 * @param {Range} range
 * @param {number} share
 */
export const timeAt = ({ from, to }, share) => clamp(from + BigInt(Math.round(share * Number(to - from))), from, to);

/**
 * Labels round times, in seconds on perf's clock.
 * @param {ReturnType<typeof prepare>} drawing
 * @param {Range} range
 */
export function drawAxis({ pen, width, height }, range) {
  const room = pen.measureText(seconds(range.to)).width + 30;
  const least = Math.max(1, (Number(range.to - range.from) * room) / Math.max(width, 1));
  const power = Math.floor(Math.log10(least));
  const step = BigInt([1, 2, 5].map((digit) => digit * 10 ** power).find((size) => size >= least) ?? 10 ** (power + 1));
  const decimals = Math.max(0, 10 - step.toString().length);
  pen.fillStyle = colour("faint");
  for (let time = ((range.from + step - 1n) / step) * step; time <= range.to; time += step) {
    const [x, label] = [Math.floor(shareOf(range, time) * width), seconds(time, decimals)];
    pen.fillRect(x, 0, 1, height);
    if (x + 4 + pen.measureText(label).width < width) pen.fillText(label, x + 4, height / 2);
  }
}
