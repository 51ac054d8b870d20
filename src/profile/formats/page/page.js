// Draws the report. Names come from the recording, so they only ever become text, never markup.
"use strict";

/**
 * @typedef {{time_ns?: number, instructions?: number, calls?: number, events?: number}} Amounts
 * @typedef {{count: number, p50_ns: number, p99_ns: number, max_ns: number}} Durations
 * @typedef {{name: string, file: string, kind: string, self: Amounts, total: Amounts, durations?: Durations}} Row
 * @typedef {{sampled: boolean, event: ?string, resolution_ns: ?number, total: Amounts, functions: Row[], warnings?: string[]}} Report
 * @typedef {[place: string, text: string, notes?: string, count?: number, times?: number[]]} Line
 * @typedef {{name: string, file: string, source: ?string, rows: Line[], remarks: string[]}} Annotation
 * @typedef {{name: string, depth: number, start: number, weight: number}} Frame
 * @typedef {{heading: string, value: (row: Row) => number | string | undefined, show?: (value: number, row: Row) => string}} Column
 */

const FRAME_HEIGHT = 18;
const MAX_ROWS = 500;
const TIME_HEADINGS = ["Self", "Callees", "Kernel", "Off-CPU", "Untraced"];

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {{title: string, trust: string, report: Report, names: string[], frames: number[][], histograms: number[][][], lines: ?Annotation[]}} */
const data = JSON.parse(byId("data").textContent || "");
const report = data.report;
const search = /** @type {HTMLInputElement} */ (byId("search"));

/** @param {HTMLElement} parent @param {string} tag @param {string} text */
function add(parent, tag, text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  return child;
}

/** @param {number} number */
const count = (number) => number.toLocaleString("en-US");

/** @param {number} ns @returns {string} */
function time(ns) {
  if (report.resolution_ns !== null && ns < report.resolution_ns) return "<" + time(report.resolution_ns);
  if (ns < 1e3) return `${ns} ns`;
  if (ns < 1e6) return `${(ns / 1e3).toFixed(1)} µs`;
  return ns < 1e9 ? `${(ns / 1e6).toFixed(2)} ms` : `${(ns / 1e9).toFixed(2)} s`;
}

/** @param {Amounts} amounts */
const weigh = (amounts) => (report.event ? amounts.events : amounts.time_ns) || 0;
const showWeight = report.event ? count : time;
/** @param {number} weight */
const share = (weight) => `${((100 * weight) / (weigh(report.total) || 1)).toFixed(1)}%`;
/** @param {string} name */
const matches = (name) => name.toLowerCase().includes(search.value.toLowerCase());

/** Frames come with each parent before its children, which are laid side by side under it. */
function layOut() {
  const nextStart = [0];
  return data.frames.map(([name, depth, weight]) => {
    const start = nextStart[depth];
    nextStart[depth] += weight;
    nextStart[depth + 1] = start;
    return { name: data.names[name], depth, start, weight };
  });
}

/** @type {Frame[]} */
const flames = layOut();
const everything = { start: 0, weight: weigh(report.total) };
let zoom = everything;

/** @param {string} name */
function colour(name) {
  const hash = [...name.slice(0, 64)].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 997, 0);
  return name.startsWith("[") ? "#bcc7d1" : `hsl(${10 + (hash % 45)} 90% 68%)`;
}

function drawFlames() {
  const graph = byId("flames");
  graph.replaceChildren();
  let [depth, matched, matchedUntil] = [0, 0, 0];
  for (const frame of flames) {
    const isMatch = search.value !== "" && matches(frame.name);
    if (isMatch && frame.start >= matchedUntil) {
      matched += frame.weight;
      matchedUntil = frame.start + frame.weight;
    }
    const left = Math.max(0, (frame.start - zoom.start) / zoom.weight);
    const right = Math.min(1, (frame.start + frame.weight - zoom.start) / zoom.weight);
    if (right - left < 0.0005) continue;
    const box = add(graph, "div", frame.name);
    box.className = isMatch ? "frame match" : "frame";
    box.title = `${frame.name}\n${showWeight(frame.weight)}, ${share(frame.weight)}`;
    Object.assign(box.style, {
      left: `${100 * left}%`,
      width: `${100 * (right - left)}%`,
      top: `${frame.depth * FRAME_HEIGHT}px`,
      background: colour(frame.name),
    });
    box.onclick = () => {
      zoom = frame;
      drawFlames();
      openFunction(report.functions.findIndex((row) => row.name === frame.name));
    };
    depth = Math.max(depth, frame.depth + 1);
  }
  graph.style.height = `${depth * FRAME_HEIGHT}px`;
  byId("matched").textContent = search.value && `${share(matched)} matched`;
}

/**
 * One bar per power of two.
 * @param {number} index
 */
function drawHistogram(index) {
  const buckets = data.histograms[index] || [];
  byId("latency").hidden = buckets.length === 0;
  if (buckets.length === 0) return;
  const powers = buckets.map(([ns]) => Math.floor(Math.log2(Math.max(ns, 1))));
  const bars = new Array(powers[powers.length - 1] - powers[0] + 1).fill(0);
  buckets.forEach(([, calls], bucket) => (bars[powers[bucket] - powers[0]] += calls));
  byId("bars").replaceChildren();
  bars.forEach((calls, bar) => {
    const column = add(byId("bars"), "div", calls ? count(calls) : "");
    const box = add(column, "div");
    box.className = "bar";
    box.style.height = `${(70 * Math.log1p(calls)) / Math.log1p(Math.max(...bars))}px`;
    add(column, "div", time(2 ** (powers[0] + bar)));
  });
}

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** @param {Annotation} annotation */
function drawLines({ source, rows }) {
  const whole = sum(rows.map(([place, , , , times = []]) => (place ? sum(times) : 0)));
  const isUsed = (/** @type {number} */ part) => rows.some(([, , , , times]) => times && times[part] > 0);
  const parts = [...TIME_HEADINGS.keys()].filter((part) => report.resolution_ns !== null && isUsed(part));
  const head = add(byId("lines"), "tr");
  for (const text of ["Count", ...parts.map((part) => TIME_HEADINGS[part]), source ? "Line" : "Address"]) add(head, "th", text);
  add(head, "th", source || "Instruction").className = "code";
  add(head, "th");
  for (const [place, text, notes = "", runs, times = []] of rows) {
    const line = add(byId("lines"), "tr");
    line.className = runs === 0 ? "unrun" : "";
    line.style.background = `rgb(255 110 40 / ${(0.55 * sum(times)) / (whole || 1)})`;
    add(line, "td", runs === undefined ? "" : count(runs));
    for (const part of parts) add(line, "td", times[part] ? time(times[part]) : "");
    add(line, "td", place);
    add(line, "td", text).className = "code";
    add(line, "td", notes).className = "note";
  }
}

/**
 * Shows a function's durations and its lines.
 * @param {number} index
 */
function openFunction(index) {
  const row = report.functions[index];
  byId("details").hidden = row === undefined;
  if (row === undefined) return;
  byId("function").textContent = row.file ? `${row.name} (${row.file})` : row.name;
  drawHistogram(index);
  const annotations = (data.lines || []).filter(({ name, file }) => name === row.name && file === row.file);
  byId("lines").replaceChildren();
  annotations.forEach(drawLines);
  const isLeftOut = data.lines !== null && row.kind === "function" && annotations.length === 0;
  const remarks = new Set(annotations.flatMap((annotation) => annotation.remarks));
  byId("remarks").textContent = isLeftOut ? "The page has no room for its lines; `ptrace-rs annotate` shows them." : [...remarks].join(" ");
  byId("details").scrollTop = 0;
}

/**
 * What is no function has no calls, but the times that it happened.
 * @param {Row} row
 */
const occurrences = (row) => (row.kind === "function" || report.sampled ? row.self.calls : row.durations && row.durations.count);

/** @type {Column[]} */
const allColumns = [
  { heading: "Self %", value: (row) => weigh(row.self), show: share },
  { heading: "Self", value: (row) => weigh(row.self), show: showWeight },
  { heading: "Total", value: (row) => weigh(row.total), show: showWeight },
  { heading: "Calls", value: occurrences, show: (calls, row) => (row.kind === "function" ? count(calls) : `(${count(calls)})`) },
  { heading: "Instructions", value: (row) => row.self.instructions, show: count },
  { heading: "p50", value: (row) => row.durations && row.durations.p50_ns, show: time },
  { heading: "p99", value: (row) => row.durations && row.durations.p99_ns, show: time },
  { heading: "Max", value: (row) => row.durations && row.durations.max_ns, show: time },
  { heading: "Function", value: (row) => row.name },
  { heading: "File", value: (row) => row.file },
];
const columns = allColumns.filter((column) => report.functions.some((row) => column.value(row) !== undefined));
let order = { column: allColumns[1], descending: true };

/** @param {Row} one @param {Row} other */
function compare(one, other) {
  const [a, b] = [one, other].map((row) => order.column.value(row) || 0);
  return (a < b ? -1 : Number(a > b)) * (order.descending ? -1 : 1);
}

function drawTable() {
  byId("headings").replaceChildren();
  for (const column of columns) {
    const heading = add(byId("headings"), "th", column.heading);
    heading.className = column.show ? "" : "text";
    if (column === order.column) heading.setAttribute("aria-sort", order.descending ? "descending" : "ascending");
    heading.onclick = () => {
      order = { column, descending: column === order.column ? !order.descending : Boolean(column.show) };
      drawTable();
    };
  }
  const rows = report.functions.filter((row) => matches(row.name)).sort(compare);
  byId("rows").replaceChildren();
  for (const row of rows.slice(0, MAX_ROWS)) {
    const line = add(byId("rows"), "tr");
    line.onclick = () => openFunction(report.functions.indexOf(row));
    for (const { heading, value, show } of columns) {
      const cell = value(row);
      if (typeof cell === "string") add(line, "td", cell).className = heading === "Function" ? "text name" : "text";
      else add(line, "td", show && cell !== undefined ? show(cell, row) : "-");
    }
  }
  byId("notes").textContent = rows.length > MAX_ROWS ? `${count(rows.length - MAX_ROWS)} more; search to find them.` : "";
}

function summary() {
  const { calls = 0, instructions = 0 } = report.total;
  const whole = showWeight(weigh(report.total));
  if (report.event) return `${whole} ${report.event}, sampled.`;
  if (report.sampled) return `${whole}, sampled: times are estimates, and calls are not counted.`;
  return `${whole} traced, ${count(calls)} calls, ${count(instructions)} instructions. Click a frame to zoom, or a row for its lines and durations.`;
}

/** Says what is missing from the figures. */
function drawGaps() {
  const describe = (/** @type {Row} */ row) => `${row.name}: ${showWeight(weigh(row.self))}, ${share(weigh(row.self))} of the whole`;
  const gaps = report.functions.filter((row) => row.kind === "gap" && weigh(row.self) > 0);
  const items = [...gaps.map((row) => `Gap ${describe(row)}. What ran in it is not counted.`), ...(report.warnings || []).map((text) => `Warning: ${text}`)];
  for (const item of items) add(byId("gaps"), "li", item);
  byId("gaps").hidden = items.length === 0;
}

function draw() {
  drawFlames();
  drawTable();
}

document.title = byId("title").textContent = data.title;
byId("summary").textContent = summary();
byId("trust").textContent = data.trust;
byId("reset").onclick = () => {
  zoom = everything;
  drawFlames();
};
byId("close").onclick = () => openFunction(-1);
search.oninput = draw;
drawGaps();
draw();
