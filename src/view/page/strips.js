// Draws the whole recording: a strip for each thread, under an axis with triggers and snapshots.
import { colour, drawAxis, prepare, shareOf } from "./canvas.js";
import { byId, create, typed } from "./dom.js";

/** @typedef {import("./address.js").Range} Range */
/** @typedef {import("./address.js").CallJson} CallJson */
/** @typedef {[number: number, slices: number, stateAfter: string, hasGap: boolean, nsUntilFirstEvent: number]} Bin */
/** @typedef {CallJson & { name: string | null }} Trigger a name is that of a span */
/**
 * @typedef {object} Overview
 * @property {string} start
 * @property {string} end
 * @property {string} first_bin
 * @property {number} bin_ns
 * @property {{ label: string, tid: number | null, bins: Bin[] }[]} threads
 * @property {Trigger[]} triggers the most striking first
 * @property {string[]} snapshots their ends, in order
 * @property {boolean} is_sampled
 * @property {boolean} is_whole
 * @property {string[]} trust
 * @property {number | null} max_slices
 * @property {{ function: string | null, call: CallJson } | null} opening
 */

/** A window that the user did not draw has about this many at most, so that it is there at once. */
const QUICK_SLICES = 2e5;

/**
 * @param {Overview} overview
 * @returns {Range}
 */
export const wholeOf = ({ start, end }) => ({ from: BigInt(start), to: BigInt(end) });

/**
 * @param {Overview} overview
 * @param {number} number
 */
const startOfBin = (overview, number) => BigInt(overview.first_bin) + BigInt(number) * BigInt(overview.bin_ns);

/**
 * The last stretch before `to` that is quick to load, without the empty time before it.
 * @param {Overview} overview
 * @param {bigint} to
 * @param {bigint} [after] what began by then is left out
 * @returns {Range}
 */
export function stretchUntil(overview, to, after = -1n) {
  const bins = overview.threads
    .flatMap((thread) => thread.bins)
    .map(([number, slices, , , delay]) => ({ number, slices, start: startOfBin(overview, number) + BigInt(delay) }))
    .filter(({ start }) => after < start && start < to)
    .sort((one, other) => other.number - one.number);
  let count = 0;
  const tooFar = bins.find((bin) => (count += bin.slices) > QUICK_SLICES && bin.number < bins[0].number);
  const starts = bins.filter((bin) => !tooFar || bin.number > tooFar.number).map((bin) => bin.start);
  return { from: starts.reduce((one, other) => (other < one ? other : one), starts[0] ?? wholeOf(overview).from), to };
}

/** @param {Overview} overview */
const rowHeight = ({ threads }) => Math.max(14, Math.min(40, Math.floor(80 / threads.length)));

/** @param {Overview} overview */
function drawThreads(overview) {
  const { pen, width } = prepare(typed("strips", HTMLCanvasElement));
  const [whole, height] = [wholeOf(overview), rowHeight(overview) - 2];
  /** @type {Record<string, string>} */
  const colours = Object.fromEntries(["calls", "running", "off_cpu", "gap", "not_recorded"].map((name) => [name, colour(name.replace("_", "-"))]));
  const most = overview.threads.reduce((most, { bins }) => Math.max(most, ...bins.map((bin) => bin[1])), 1);
  const left = (/** @type {number} */ number) => Math.floor(shareOf(whole, startOfBin(overview, number)) * (width - 1));
  overview.threads.forEach(({ bins }, row) => {
    /** @type {(kind: string, first: number, end: number, share?: number) => void} */
    const fill = (kind, first, end, share = 1) => {
      if (!colours[kind]) return;
      const tall = Math.max(2, Math.round(share * height));
      pen.fillStyle = colours[kind];
      pen.fillRect(left(first), row * (height + 2) + 1 + height - tall, Math.max(1, left(end) - left(first)), tall);
    };
    bins.forEach(([number, , state], index) => fill(state, number, bins[index + 1]?.[0] ?? number + 1));
    for (const [number, slices] of bins) if (slices > 0) fill("calls", number, number + 1, Math.sqrt(slices / most));
    for (const [number, , , hasGap] of bins) if (hasGap) fill("gap", number, number + 1);
  });
  pen.fillStyle = colour("trigger");
  for (const { tid, start, end } of overview.triggers) {
    // The last strip has no id if it is that of all other threads.
    const row = overview.threads.findIndex((thread) => thread.tid === tid || thread.tid === null);
    const [from, to] = [start, end].map((time) => shareOf(whole, BigInt(time)) * (width - 2));
    pen.fillRect(from, row * (height + 2), to - from + 2, 3);
    pen.fillRect(to, row * (height + 2), 2, height + 2);
  }
}

/**
 * The calls and gaps of all threads, for when their strips do not all fit on the screen.
 * @param {ReturnType<typeof prepare>} drawing
 * @param {Overview} overview
 */
function drawSum({ pen, width, height }, overview) {
  const [bins, whole] = [overview.threads.flatMap((thread) => thread.bins), wholeOf(overview)];
  const left = (/** @type {number} */ number) => Math.floor(shareOf(whole, startOfBin(overview, number)) * (width - 1));
  /** @type {(number: number, tall: number) => void} */
  const fill = (number, tall) => pen.fillRect(left(number), height - tall, Math.max(1, left(number + 1) - left(number)), tall);
  /** @type {Map<number, number>} */
  const sums = new Map();
  for (const [number, slices] of bins) sums.set(number, (sums.get(number) ?? 0) + slices);
  const most = Math.max(1, ...sums.values());
  pen.fillStyle = colour("running");
  sums.forEach((slices, number) => fill(number, Math.ceil(Math.sqrt(slices / most) * height)));
  pen.fillStyle = colour("gap");
  for (const [number, , , hasGap] of bins) if (hasGap) fill(number, 4);
}

/** @param {Overview} overview */
function drawMarks(overview) {
  const [drawing, whole] = [prepare(typed("axis", HTMLCanvasElement)), wholeOf(overview)];
  const { pen, width, height } = drawing;
  if (byId("overview").scrollHeight > byId("overview").clientHeight) drawSum(drawing, overview);
  drawAxis(drawing, whole);
  /** @type {(kind: string, times: string[], base: number, tip: number) => void} */
  const mark = (kind, times, base, tip) => {
    pen.fillStyle = colour(kind);
    for (const x of times.map((time) => shareOf(whole, BigInt(time)) * (width - 2) + 1)) {
      pen.fill(new Path2D(`M${x - 6},${base} h12 L${x},${tip} z`));
    }
  };
  mark("snapshot", overview.snapshots, 0, height / 2);
  mark("trigger", overview.triggers.map((trigger) => trigger.end), height / 2, height);
}

/** @param {Overview} overview */
export function showStrips(overview) {
  const height = rowHeight(overview);
  for (const thread of overview.threads) {
    const label = create("div", thread.label);
    label.title = thread.label;
    label.style.height = label.style.lineHeight = `${height}px`;
    byId("names").append(label);
  }
  byId("strips").style.height = `${height * overview.threads.length}px`;
  new ResizeObserver(() => [drawThreads, drawMarks].forEach((draw) => draw(overview))).observe(byId("axis"));
}
