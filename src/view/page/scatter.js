// Plots a function's durations over time. A dot stands for calls that are alike in both, and opens the slowest of them.
import { openCall } from "./address.js";
import { colour, prepare, shareOf } from "./canvas.js";
import { typed } from "./dom.js";
import { counted, duration, seconds } from "./units.js";

/** @typedef {import("./address.js").Address} Address */
/** @typedef {import("./address.js").Call} Call */
/** @typedef {{ call: Call, calls: number }} Dot */

const LABELS_PX = 46;
const EDGE_PX = 7;
const REACH_PX = 12;

export class Scatter {
  /** @param {import("./address.js").Range} whole */
  constructor(whole) {
    this.whole = whole;
    this.canvas = typed("scatter", HTMLCanvasElement);
    /** @type {Dot[]} slowest first */
    this.dots = [];
    /** @type {Address} */
    this.address = {};
    /** @type {(Dot & { x: number, y: number })[]} */
    this.placed = [];
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    this.canvas.addEventListener("click", (event) => {
      const dot = this.nearest(event);
      if (dot) openCall(dot.call, whole);
    });
    this.canvas.addEventListener("pointermove", (event) => {
      const dot = this.nearest(event);
      const alike = dot && dot.calls > 1 ? `, the slowest of ${counted(dot.calls, "call")}` : "";
      this.canvas.title = dot ? `${duration(dot.call.end - dot.call.start)} at ${seconds(dot.call.start, 6)} s${alike}` : "";
    });
  }

  /** @param {MouseEvent} event */
  nearest({ offsetX, offsetY }) {
    const distance = (/** @type {{ x: number, y: number }} */ { x, y }) => Math.hypot(x - offsetX, y - offsetY);
    return this.placed.filter((dot) => distance(dot) <= REACH_PX).sort((one, other) => distance(one) - distance(other))[0];
  }

  draw() {
    const { pen, width, height } = prepare(this.canvas);
    const power = (/** @type {Call} */ { start, end }) => Math.log10(Math.max(1, Number(end - start)));
    const powers = this.dots.map((dot) => power(dot.call));
    const lowest = Math.floor(powers[powers.length - 1] ?? 0);
    const highest = Math.max(lowest + 1, powers[0] ?? 0);
    const xOf = (/** @type {bigint} */ time) => LABELS_PX + shareOf(this.whole, time) * (width - LABELS_PX - EDGE_PX);
    const yOf = (/** @type {number} */ power) => EDGE_PX + ((highest - power) / (highest - lowest)) * (height - 2 * EDGE_PX);
    for (let line = lowest; line <= highest; line += 1) {
      pen.fillStyle = colour("line");
      pen.fillRect(LABELS_PX, Math.round(yOf(line)), width, 1);
      pen.fillStyle = colour("faint");
      pen.fillText(duration(10 ** line).replace(/\.0+/, ""), 0, yOf(line));
    }
    const { window, call } = this.address;
    pen.fillStyle = "#ff9f1c33";
    if (window) pen.fillRect(xOf(window.from), 0, Math.max(1, xOf(window.to) - xOf(window.from)), height);

    this.placed = this.dots.map((dot, index) => ({ ...dot, x: xOf(dot.call.start), y: yOf(powers[index]) }));
    pen.fillStyle = colour("calls");
    for (const { x, y, calls } of this.placed) {
      pen.globalAlpha = Math.min(1, 0.6 + Math.log10(calls) / 8);
      pen.fillRect(x - 2, y - 2, 4, 4);
    }
    if (!call) return;
    Object.assign(pen, { globalAlpha: 1, strokeStyle: "#e07b00", lineWidth: 2 });
    pen.beginPath();
    pen.arc(xOf(call.start), yOf(Math.min(highest, power(call))), 5, 0, 2 * Math.PI);
    pen.stroke();
  }
}
