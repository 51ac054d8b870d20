// All that the page shows follows from its address, so reload, back and a pasted link need nothing else.
import { encode } from "./server.js";
import { clamp } from "./units.js";

/** @typedef {{ from: bigint, to: bigint }} Range */
/** @typedef {{ tid: number, start: bigint, end: bigint }} Call */
/** @typedef {{ tid: number, start: string, end: string }} CallJson */
/**
 * @typedef {object} Address
 * @property {Range} [window]
 * @property {string} [function]
 * @property {boolean} [fired] in place of a function: whatever fired the trigger
 * @property {Call} [call]
 * @property {number} [slices] the window's budget
 */

/** What ran around a call is loaded too, for this long at least. */
const CONTEXT_NS = 10000n;

/**
 * @param {CallJson} call
 * @returns {Call}
 */
export const parseCall = ({ tid, start, end }) => ({ tid, start: BigInt(start), end: BigInt(end) });

/** @param {Call | undefined} call */
export const callText = (call) => call && `${call.tid}-${call.start}-${call.end}`;

/**
 * @param {Call} call
 * @param {Range} whole
 * @returns {Range}
 */
export function around({ start, end }, { from, to }) {
  const margin = (end - start) / 8n + CONTEXT_NS;
  return { from: clamp(start - margin, from, to - 1n), to: clamp(end + margin, from + 1n, to) };
}

/**
 * Fails on a part that makes no sense.
 * @returns {Address}
 */
export function current() {
  const fields = new URLSearchParams(location.hash.slice(1));
  /** @type {(name: string, pattern: RegExp) => string[] | undefined} */
  const read = (name, pattern) => {
    const text = fields.get(name);
    if (text === null) return undefined;
    const parts = pattern.exec(text)?.slice(1);
    if (!parts) throw new Error(`${name}=${text} is not valid`);
    return parts;
  };
  const [from, to] = ["from", "to"].map((name) => read(name, /^(\d+)$/)?.[0]);
  if (Boolean(from) !== Boolean(to)) throw new Error("it has only one end of a window");
  if (from && to && BigInt(to) <= BigInt(from)) throw new Error("its window must end after it starts");
  const [call, slices] = [read("call", /^(\d+)-(\d+)-(\d+)$/), read("slices", /^(\d+)$/)];
  if (call && BigInt(call[2]) < BigInt(call[1])) throw new Error("its call ends before it starts");
  return {
    window: from && to ? { from: BigInt(from), to: BigInt(to) } : undefined,
    function: fields.get("function") || undefined,
    fired: fields.has("fired"),
    call: call && parseCall({ tid: Number(call[0]), start: call[1], end: call[2] }),
    slices: slices && Number(slices[0]),
  };
}

/**
 * How the server is asked for the address's calls. Empty if it names none.
 * @param {Address} address
 */
export const topicOf = (address) => (address.function ? { function: address.function } : address.fired ? { fired: 1 } : {});

/** @param {Address} address */
export const hashOf = (address) =>
  `#${encode({ ...address.window, ...topicOf(address), call: callText(address.call), slices: address.slices })}`;

/**
 * Changes these parts of the address, as a step that Back undoes.
 * @param {Address} changes
 */
export function go(changes) {
  const hash = hashOf({ ...current(), ...changes });
  if (hash !== location.hash) history.pushState(null, "", hash);
  dispatchEvent(new Event("hashchange"));
}

/** @param {Range} window */
export const openWindow = (window) => go({ window, call: undefined, slices: undefined });

/**
 * @param {Call} call
 * @param {Range} whole
 * @param {Address} changes
 */
export const openCall = (call, whole, changes = {}) => go({ ...changes, call, window: around(call, whole), slices: undefined });
