// Loads Perfetto into a frame and posts a timeline to it, which stays inside the browser.
import { byId, create, notify } from "./dom.js";
import { encode } from "./server.js";

const SLOW_MS = 20000;

/** Given no route, some builds go looking for a trace of their own. */
const ROUTE = "#!/viewer";

/**
 * Perfetto drops messages until it has started, and answers PING from then on.
 * @param {HTMLIFrameElement} frame
 * @param {AbortSignal} signal
 * @returns {Promise<MessageEvent>}
 */
function whenListening(frame, signal) {
  return new Promise((resolve, reject) => {
    const timer = setInterval(() => frame.contentWindow?.postMessage("PING", "*"), 50);
    const stop = () => {
      clearInterval(timer);
      removeEventListener("message", listen);
    };
    const listen = (/** @type {MessageEvent} */ event) => {
      if (event.source !== frame.contentWindow || event.origin !== new URL(frame.src).origin || event.data !== "PONG") return;
      stop();
      resolve(event);
    };
    addEventListener("message", listen);
    signal.addEventListener("abort", stop);
    signal.addEventListener("abort", reject);
  });
}

/**
 * A frame does not say why it stays empty, so the site is tried apart from it.
 * @param {URL} url
 * @param {AbortSignal} signal
 * @returns {() => void} takes the warning back
 */
function warnIfAbsent(url, signal) {
  let isAwaited = true;
  const remedy = "With no internet, run ptrace-rs view with --ui-dir and a built copy of it.";
  const warn = (/** @type {string} */ problem) => {
    if (isAwaited && !signal.aborted) notify("ui-notice", "error", `Perfetto's UI at ${url.origin} ${problem}. ${remedy}`);
  };
  const timer = setTimeout(warn, SLOW_MS, "has not started yet");
  fetch(url.href, { mode: "no-cors", signal }).catch(() => {
    clearTimeout(timer);
    warn("cannot be reached");
  });
  return () => {
    isAwaited = false;
    notify("ui-notice");
  };
}

/**
 * Each timeline gets a new frame, since Perfetto reads its parameters only once. That also frees the last one's memory.
 * @param {string} ui
 * @param {{ buffer: ArrayBuffer, title: string }} timeline
 * @param {import("./server.js").Fields} parameters
 * @param {AbortSignal} signal
 */
export async function showInPerfetto(ui, timeline, parameters, signal) {
  const [url, frame] = [new URL(ui, location.href), create("iframe")];
  const relax = warnIfAbsent(url, signal);
  url.search = [url.search.slice(1), encode(parameters)].filter(Boolean).join("&");
  url.hash = ROUTE;
  Object.assign(frame, { title: "Perfetto", allow: "clipboard-write", src: url.href });
  byId("perfetto").replaceChildren(frame);
  await whenListening(frame, signal);
  relax();
  frame.contentWindow?.postMessage({ perfetto: timeline }, url.origin, [timeline.buffer]);
  return frame;
}

/** Perfetto hears its keys only once it has the focus. A key that is held down repeats there. */
export function passOnKeys() {
  addEventListener("keydown", ({ code, target, ctrlKey, metaKey, altKey }) => {
    const isTyped = target instanceof HTMLInputElement || target instanceof HTMLSelectElement;
    if (/^Key[WASD]$/.test(code) && !isTyped && !ctrlKey && !metaKey && !altKey) document.querySelector("iframe")?.focus();
  });
}
