// Fits the text of `explain` into a narrow panel: sentences wrap, and tables keep their columns.
import { byId, create } from "./dom.js";

/** @param {string} line */
const isRow = (line) => /\S {2}|^ {4}/.test(line);

/**
 * Leaves two spaces between columns, and none before the first.
 * @param {string[]} rows
 */
function squeezed(rows) {
  const isBlank = (/** @type {number} */ column) => rows.every((row) => (row[column] ?? " ") === " ");
  const isSpare = (/** @type {number} */ column) => [0, 1, 2].every((back) => isBlank(column - back));
  return rows.map((row) => row.split("").filter((_, column) => !isSpare(column)).join("").trimEnd());
}

/** @param {string[]} lines */
export function showExplanation(lines) {
  /** @type {string[][]} */
  const blocks = [];
  lines.forEach((line, index) => {
    if (index > 0 && isRow(line) && isRow(lines[index - 1])) blocks[blocks.length - 1].push(line);
    else blocks.push([line]);
  });
  const elements = blocks.map((block) => (isRow(block[0]) ? create("pre", squeezed(block).join("\n")) : create("p", block[0])));
  byId("explanation").replaceChildren(...elements);
  byId("explanation").hidden = false;
  byId("explanation").scrollTo(0, 0);
}
