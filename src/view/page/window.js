// Loads the address's window into Perfetto, and says what it lacks.
import { callText, go } from "./address.js";
import { button, byId, notify } from "./dom.js";
import { keepOutOfHistory } from "./history.js";
import { showInPerfetto } from "./perfetto.js";
import { Task, ask, encode, hasStopped } from "./server.js";
import { locate } from "./slices.js";
import { clamp, counted, duration, grouped } from "./units.js";

/**
 * @typedef {object} Summary
 * @property {number} slices
 * @property {number} gaps
 * @property {number} waits_left_out
 * @property {{ dropped_slices: number, min_duration_ns: number } | null} thinning
 */

/** Perfetto imports this many in a few seconds. The server's own budget is there for the asking. */
const USUAL_BUDGET = 1e6;

const SHOW_THREADS = [
  { id: "dev.perfetto.ExpandTracksByRegex", args: [".*"] },
  { id: "dev.perfetto.CollapseTracksByRegex", args: ["^(CPU Scheduling|Scheduler|System)$"] },
];

const task = new Task("window-notice", "This window did not load");

/**
 * Perfetto ignores a zoom that reaches outside the timeline.
 * @param {ArrayBuffer} buffer
 * @param {import("./address.js").Call} call
 * @param {string} name
 */
function zoomTo(buffer, call, name) {
  const { drawn, from, to } = locate(buffer, call, name);
  const margin = (drawn.end - drawn.start) / 10n + 2n;
  const [visStart, visEnd] = [drawn.start - margin, drawn.end + margin].map((time) => clamp(time, from, to));
  return { ts: drawn.start, dur: drawn.end - drawn.start, visStart, visEnd };
}

/**
 * @param {Summary} summary
 * @param {number} budget
 * @param {number} most the server's budget
 */
function describe({ slices, gaps, waits_left_out, thinning }, budget, most) {
  const losses = [];
  if (thinning) losses.push(`${counted(thinning.dropped_slices, "slice")} shorter than ${duration(thinning.min_duration_ns)}`);
  if (waits_left_out > 0) losses.push(`the arrows and states of ${counted(waits_left_out, "short wait")}`);
  const lost = gaps > 0 ? ` The trace has ${counted(gaps, "gap")} here.` : "";
  if (losses.length === 0) return notify(task.notice, lost ? "warning" : "", `All ${counted(slices, "slice")} of this window.${lost}`);
  const more = budget < most ? [button(() => go({ slices: most }), `Allow ${grouped(most)}`)] : [];
  const thinned = `Thinned to ${counted(slices, "slice")}: left out are ${losses.join(", and ")}.`;
  notify(task.notice, "warning", `${thinned} Drag over the window's ruler for full detail.${lost}`, ...more);
}

/**
 * @param {import("./address.js").Address} address
 * @param {{ ui: string, title: string }} settings
 * @param {import("./strips.js").Overview} overview
 */
export function showWindow({ window, call, slices, function: chosen }, { ui, title }, { max_slices: limit, triggers }) {
  const name = chosen ?? triggers[0]?.name ?? "";
  const budget = Math.min(slices ?? USUAL_BUDGET, limit ?? Infinity);
  const fields = { ...window, slices: budget };
  task.start(encode({ ...fields, call: callText(call) }), async (signal) => {
    if (hasStopped() && byId("perfetto").firstChild) throw new Error("ptrace-rs has stopped, so Perfetto keeps the last one");
    byId("perfetto").replaceChildren();
    task.showProgress("Decoding this window", "window");
    const response = await ask("window", fields, signal);
    const buffer = await response.arrayBuffer();
    describe(JSON.parse(response.headers.get("Timeline-Summary") ?? ""), budget, limit ?? budget * 5);
    const parameters = { mode: "embedded", startupCommands: JSON.stringify(SHOW_THREADS), ...(call && zoomTo(buffer, call, name)) };
    keepOutOfHistory(await showInPerfetto(ui, { buffer, title }, parameters, signal), signal);
  });
}
