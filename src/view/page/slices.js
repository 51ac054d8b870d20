// Finds a call in a timeline's bytes. Perfetto selects a slice by its exact times, and spreading may have moved them.

/** @typedef {import("./address.js").Call} Call */

const [STRING_RECORD, THREAD_RECORD, EVENT_RECORD] = [2, 3, 4];
const [BEGIN, END, COMPLETE] = [2, 3, 4];
const IS_INLINE = 0x8000;
/** Twice what spreading can move one end by. */
const MAX_DISTANCE = 2000n;

/**
 * Calls that share a timestamp differ only by name, so that counts for more than any distance.
 * @param {string} found a slice's name
 * @param {string} wanted may lack namespaces and parameters, or be a span, which has no slice
 */
function penalty(found, wanted) {
  if (found === wanted) return 0n;
  if (found.includes(wanted)) return MAX_DISTANCE;
  return (wanted.includes(",") ? 3n : 2n) * MAX_DISTANCE;
}

/**
 * Gives the call as it is drawn, or as it is if no slice is near, and the times that the slices cover.
 * @param {ArrayBuffer} buffer a timeline from this server, whose events all use the last thread record and a listed category
 * @param {Call} call
 * @param {string} name
 */
export function locate(buffer, call, name) {
  const bytes = new DataView(buffer);
  const word = (/** @type {number} */ offset) => bytes.getBigUint64(offset, true);
  const apart = (/** @type {bigint} */ difference) => (difference < 0n ? -difference : difference);
  const text = (/** @type {number} */ offset, /** @type {number} */ length) => new TextDecoder().decode(new Uint8Array(buffer, offset, length));
  /** @type {Map<number, string>} */
  const strings = new Map();
  const nameOf = (/** @type {number} */ event) => {
    const reference = bytes.getUint16(event + 6, true);
    return reference & IS_INLINE ? text(event + 16, reference - IS_INLINE) : strings.get(reference) ?? "";
  };
  /** @type {number[]} where the unfinished slices' events are */
  const open = [];
  let [drawn, least, tid, from, to] = [call, 3n * MAX_DISTANCE, 0, call.end, call.start];
  for (let at = 0, size = 8; size > 0 && at < buffer.byteLength; at += size) {
    const header = bytes.getUint32(at, true);
    const [type, phase] = [header & 15, (header >> 16) & 15];
    size = ((header >> 4) & 0xfff) * 8;
    if (type === STRING_RECORD) strings.set(header >>> 16, text(at + 8, bytes.getUint16(at + 4, true)));
    if (type === THREAD_RECORD) tid = Number(word(at + 16));
    if (type !== EVENT_RECORD || phase < BEGIN || phase > COMPLETE) continue;
    const time = word(at + 8);
    const end = phase === COMPLETE ? word(at + size - 8) : time;
    if (time < from) from = time;
    if (end > to) to = end;
    if (tid !== call.tid) continue;
    if (phase !== END) open.push(at);
    if (phase === BEGIN) continue;
    const begin = open.pop() ?? at;
    const start = word(begin + 8);
    const distance = apart(start - call.start) + apart(end - call.end);
    if (distance >= MAX_DISTANCE) continue;
    const score = distance + penalty(nameOf(begin), name);
    if (score < least) [drawn, least] = [{ tid, start, end }, score];
  }
  return { drawn, from, to };
}
