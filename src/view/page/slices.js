// Finds a call in a timeline's bytes. Perfetto selects a slice by its exact times, and spreading may have moved them.

/** @typedef {import("./address.js").Call} Call */

const [THREAD_RECORD, EVENT_RECORD] = [3, 4];
const [BEGIN, END, COMPLETE] = [2, 3, 4];
/** Twice what spreading can move one end by. */
const MAX_DISTANCE = 2000n;

/**
 * Gives the call as it is drawn, or as it is if no slice is near, and the times that the slices cover.
 * @param {ArrayBuffer} buffer a timeline from this server, whose events all use the last thread record
 * @param {Call} call
 */
export function locate(buffer, call) {
  const bytes = new DataView(buffer);
  const word = (/** @type {number} */ offset) => bytes.getBigUint64(offset, true);
  const apart = (/** @type {bigint} */ difference) => (difference < 0n ? -difference : difference);
  /** @type {bigint[]} */
  const open = [];
  let [drawn, least, tid, from, to] = [call, MAX_DISTANCE, 0, call.end, call.start];
  for (let at = 0, size = 8; size > 0 && at < buffer.byteLength; at += size) {
    const header = bytes.getUint32(at, true);
    const [type, phase] = [header & 15, (header >> 16) & 15];
    size = ((header >> 4) & 0xfff) * 8;
    if (type === THREAD_RECORD) tid = Number(word(at + 16));
    if (type !== EVENT_RECORD || phase < BEGIN || phase > COMPLETE) continue;
    const time = word(at + 8);
    const end = phase === COMPLETE ? word(at + size - 8) : time;
    if (time < from) from = time;
    if (end > to) to = end;
    if (tid !== call.tid) continue;
    if (phase !== END) open.push(time);
    if (phase === BEGIN) continue;
    const start = open.pop() ?? time;
    const distance = apart(start - call.start) + apart(end - call.end);
    if (distance < least) [drawn, least] = [{ tid, start, end }, distance];
  }
  return { drawn, from, to };
}
