// Choosing a window: by dragging, with keys and buttons, by typing its times, or from the triggers.
import { around, openCall, openWindow, parseCall } from "./address.js";
import { drawAxis, prepare, shareOf, timeAt } from "./canvas.js";
import { byId, create, notify, typed } from "./dom.js";
import { stretchUntil, wholeOf } from "./strips.js";
import { clamp, counted, duration, parseTime, seconds } from "./units.js";

/** @typedef {import("./address.js").Range} Range */
/** @typedef {import("./strips.js").Overview} Overview */

/** A key that is held down loads only the window where it stops. */
const SETTLE_MS = 300;
const CLICK_PX = 4;
const MARK_PX = 8;

/**
 * @param {string} id
 * @param {Range} scale
 * @param {Range} range
 */
function cover(id, scale, range) {
  const [from, to] = [shareOf(scale, range.from), shareOf(scale, range.to)];
  Object.assign(byId(id).style, { left: `min(${from * 100}%, 100% - 3px)`, width: `${(to - from) * 100}%` });
}

/**
 * @param {HTMLElement} lane
 * @param {() => Range} scale the times from its left edge to its right
 * @param {{ move: (range: Range) => void, end: () => void, click?: (time: bigint) => void }} on
 */
function addDragging(lane, scale, on) {
  const timeOf = (/** @type {number} */ x) => timeAt(scale(), (x - lane.getBoundingClientRect().left) / lane.clientWidth);
  /** @type {number | undefined} */
  let anchor;
  /** @type {(anchor: number, x: number) => Range} */
  const dragged = (anchor, x) => ({ from: timeOf(Math.min(anchor, x)), to: timeOf(Math.max(anchor, x)) });
  const stop = () => {
    anchor = undefined;
    on.end();
  };
  lane.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    anchor = event.clientX;
    lane.setPointerCapture(event.pointerId);
  });
  lane.addEventListener("pointermove", (event) => anchor !== undefined && on.move(dragged(anchor, event.clientX)));
  lane.addEventListener("pointerup", ({ clientX }) => {
    if (anchor === undefined) return;
    const [range, isClick] = [dragged(anchor, clientX), Math.abs(clientX - anchor) < CLICK_PX];
    stop();
    if (isClick) on.click?.(range.from);
    else if (range.from < range.to) openWindow(range);
  });
  lane.addEventListener("pointercancel", stop);
  addEventListener("keydown", ({ key }) => key === "Escape" && anchor !== undefined && stop());
}

/**
 * The index of the mark that is nearest to a time, or -1 if none is within reach.
 * @param {string[]} marks
 * @param {bigint} time
 * @param {number} reach
 */
function nearest(marks, time, reach) {
  const distances = marks.map((mark) => Math.abs(Number(BigInt(mark) - time)));
  return distances.indexOf(Math.min(reach, ...distances));
}

export class Controls {
  /** @param {Overview} overview */
  constructor(overview) {
    this.overview = overview;
    this.whole = wholeOf(overview);
    /** The address's, or the one that the keys have got to. */
    this.window = this.whole;
    this.timer = 0;
    this.addPointer();
    this.addKeys();
    this.addTimes();
    this.addMenu();
    new ResizeObserver(() => this.drawRuler()).observe(byId("ruler"));
  }

  /** @param {Range} window */
  show(window) {
    clearTimeout(this.timer);
    this.window = window;
    // So that the same entry can be chosen again.
    typed("triggers", HTMLSelectElement).selectedIndex = 0;
    this.preview(window);
    this.drawRuler();
  }

  drawRuler() {
    if (this.window.from < this.window.to) drawAxis(prepare(typed("ruler", HTMLCanvasElement)), this.window);
  }

  /** @param {Range} range */
  preview(range) {
    cover("chosen", this.whole, range);
    typed("window", HTMLInputElement).value = `${seconds(range.from)},${seconds(range.to)}`;
    byId("length").textContent = duration(range.to - range.from);
  }

  /**
   * As near to that as fits in the recording.
   * @param {bigint} middle
   * @param {bigint} wanted its length
   * @returns {Range}
   */
  centred(middle, wanted) {
    const length = clamp(wanted, 1n, this.whole.to - this.whole.from);
    const from = clamp(middle - length / 2n, this.whole.from, this.whole.to - length);
    return { from, to: from + length };
  }

  addPointer() {
    const lane = (/** @type {string} */ id) => /** @type {HTMLElement} */ (byId(id).parentElement);
    const [wholeLength, end] = [this.whole.to - this.whole.from, () => this.preview(this.window)];
    const centre = (/** @type {bigint} */ time) =>
      openWindow(this.centred(time, clamp(this.window.to - this.window.from, 1n, wholeLength / 20n + 1n)));
    const markOrCentre = (/** @type {bigint} */ time) => {
      const { triggers, snapshots } = this.overview;
      const reach = (Number(wholeLength) * MARK_PX) / lane("axis").clientWidth;
      const [trigger, snapshot] = [triggers.map(({ end }) => end), snapshots].map((marks) => nearest(marks, time, reach));
      if (trigger >= 0) this.openTrigger(triggers[trigger]);
      else if (snapshot >= 0) this.openSnapshot(snapshot);
      else centre(time);
    };
    const move = (/** @type {Range} */ range) => this.preview(range);
    addDragging(lane("strips"), () => this.whole, { move, end, click: centre });
    addDragging(lane("axis"), () => this.whole, { move, end, click: markOrCentre });
    addDragging(lane("ruler"), () => this.window, {
      move: (range) => {
        byId("narrowed").hidden = false;
        cover("narrowed", this.window, range);
        move(range);
      },
      end: () => {
        byId("narrowed").hidden = true;
        end();
      },
    });
  }

  addKeys() {
    /** @type {[id: string, keys: string[], change: (middle: bigint, length: bigint) => Range][]} */
    const steps = [
      ["earlier", ["ArrowLeft"], (middle, length) => this.centred(middle - (length + 1n) / 2n, length)],
      ["later", ["ArrowRight"], (middle, length) => this.centred(middle + (length + 1n) / 2n, length)],
      ["narrower", ["+", "="], (middle, length) => this.centred(middle, length / 2n)],
      ["wider", ["-"], (middle, length) => this.centred(middle, length * 2n)],
      ["all", ["Home"], () => this.whole],
    ];
    for (const [id, keys, change] of steps) {
      const step = () => {
        const { from, to } = this.window;
        this.show(change((from + to) / 2n, to - from));
        this.timer = setTimeout(() => openWindow(this.window), SETTLE_MS);
      };
      byId(id).addEventListener("click", step);
      byId("overview").addEventListener("keydown", (event) => {
        if (!keys.includes(event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
        event.preventDefault();
        step();
      });
    }
  }

  addTimes() {
    typed("window", HTMLInputElement).size = 2 * seconds(this.whole.to).length + 2;
    byId("times").addEventListener("submit", (event) => {
      event.preventDefault();
      const ends = typed("window", HTMLInputElement).value.split(/,|\.\.| to /);
      const [from, to] = ends.map((text, index) => (text.trim() ? parseTime(text) : [this.whole.from, this.whole.to][index]));
      const [start, end] = [this.whole.from, this.whole.to];
      if (ends.length === 2 && from !== undefined && to !== undefined) {
        const window = { from: clamp(from, start, end), to: clamp(to, start, end) };
        if (window.from < window.to) return openWindow(window);
      }
      notify("address-notice", "error", `A window is FROM,TO in seconds, with FROM before TO, within ${seconds(start)},${seconds(end)}.`);
    });
  }

  addMenu() {
    const [menu, { triggers, snapshots }] = [typed("triggers", HTMLSelectElement), this.overview];
    const options = triggers.map((trigger) => {
      const { start, end } = parseCall(trigger);
      return create("option", `${trigger.name ? `${duration(end - start)} in ${trigger.name}` : "hit"}, at ${seconds(end, 6)} s`);
    });
    options.push(...snapshots.map((end) => create("option", `snapshot, until ${seconds(BigInt(end), 6)} s`)));
    const heading = triggers.length > 0 ? counted(triggers.length, "trigger") : counted(snapshots.length, "snapshot");
    menu.append(create("option", heading), ...options);
    menu.hidden = options.length === 0;
    menu.addEventListener("change", () => {
      const index = menu.selectedIndex - 1;
      if (index >= triggers.length) this.openSnapshot(index - triggers.length);
      else if (index >= 0) this.openTrigger(triggers[index]);
      // The arrow keys go on from here.
      menu.selectedIndex = index + 1;
    });
  }

  /** @param {number} index */
  openSnapshot(index) {
    const { snapshots } = this.overview;
    openWindow(stretchUntil(this.overview, BigInt(snapshots[index]), BigInt(snapshots[index - 1] ?? -1)));
  }

  /** @param {import("./strips.js").Trigger} trigger */
  openTrigger(trigger) {
    const call = parseCall(trigger);
    if (trigger.name) return openCall(call, this.whole, topicOfTrigger(this.overview, trigger));
    const near = around(call, this.whole);
    // The microseconds around a hit seldom hold a sample.
    openWindow(this.overview.is_sampled ? stretchUntil(this.overview, near.to) : near);
  }
}

/**
 * What fired is what the longest span is of. Samples show no calls to explain.
 * @param {Overview} overview
 * @param {import("./strips.js").Trigger} trigger
 * @returns {import("./address.js").Address}
 */
export function topicOfTrigger(overview, { name }) {
  const fired = !overview.is_sampled && name === overview.triggers[0].name;
  return { fired, function: fired || overview.is_sampled ? undefined : name?.replace(" → ", ",") };
}
