// Once it has a timeline, Perfetto adds a step to the browser's history, at which Back would seem to do nothing.

/**
 * Makes that step replace the current one. Only a frame of this site allows it.
 * @param {Window} frame
 * @returns {boolean} whether it could
 */
function prevent(frame) {
  try {
    /** @type {any} */ (frame).navigation.addEventListener("navigate", (/** @type {any} */ event) => {
      if (event.navigationType !== "push" || !event.hashChange) return;
      event.preventDefault();
      setTimeout(() => frame.location.replace(event.destination.url));
    });
    return true;
  } catch {
    return false;
  }
}

/**
 * Goes back over that step. Another site's step shows only in the history's length.
 * @param {AbortSignal} signal
 */
function undo(signal) {
  // Perfetto's step leaves the length as it is if the history is full, or has just one step ahead. With two ahead, it shrinks.
  history.pushState(null, "");
  history.pushState(null, "");
  history.go(-2);
  let { length } = history;
  const noteOwnStep = () => (length = history.length);
  const stop = () => {
    clearInterval(timer);
    removeEventListener("hashchange", noteOwnStep);
    removeEventListener("pagehide", stop);
  };
  const timer = setInterval(() => {
    if (history.length === length) return;
    stop();
    history.back();
  }, 50);
  addEventListener("hashchange", noteOwnStep);
  addEventListener("pagehide", stop);
  signal.addEventListener("abort", stop);
}

/**
 * @param {HTMLIFrameElement} frame has just been given its timeline
 * @param {AbortSignal} signal
 */
export function keepOutOfHistory({ contentWindow }, signal) {
  if (contentWindow && !prevent(contentWindow)) undo(signal);
}
