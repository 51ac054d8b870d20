// Loads Perfetto into the frame and posts the timeline to it, which stays inside the browser.
"use strict";

/**
 * @param {string} path
 * @returns {Promise<Response>}
 */
async function fetchOwn(path) {
  const response = await fetch(path);
  if (!response.ok) throw new Error(`${path}: ${response.statusText}`);
  return response;
}

/**
 * Perfetto drops messages until it has started, and answers PING from then on.
 * @param {Window} perfetto
 * @param {string} origin
 * @returns {Promise<void>}
 */
function whenListening(perfetto, origin) {
  return new Promise((resolve) => {
    const timer = setInterval(() => perfetto.postMessage("PING", "*"), 100);
    window.addEventListener("message", (event) => {
      if (event.source !== perfetto || event.origin !== origin || event.data !== "PONG") return;
      clearInterval(timer);
      resolve();
    });
  });
}

/** @param {string} title */
function nameTab(title) {
  document.title = title;
}

/** @returns {Promise<void>} */
async function handOver() {
  const frame = /** @type {HTMLIFrameElement} */ (document.querySelector("iframe"));
  const notice = /** @type {HTMLElement} */ (document.querySelector("p"));
  try {
    const { ui, title } = await (await fetchOwn("settings")).json();
    nameTab(title);
    // Given no page, some builds of the UI go looking for a trace of their own.
    frame.src = `${ui}#!/viewer`;
    const perfetto = /** @type {Window} */ (frame.contentWindow);
    const origin = new URL(frame.src).origin;
    const buffer = await (await fetchOwn("trace")).arrayBuffer();
    await whenListening(perfetto, origin);
    perfetto.postMessage({ perfetto: { buffer, title } }, origin, [buffer]);
    notice.remove();
    frame.focus();
  } catch (error) {
    notice.textContent = `The timeline did not load (${error}). Is ptrace-rs view still running?`;
  }
}

handOver();
