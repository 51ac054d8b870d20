// Asks the server, drops questions that are outdated, and notices when it has stopped.
import { byId, create, notify } from "./dom.js";

/** @typedef {Record<string, string | number | bigint | undefined>} Fields */

const STOPPED = "ptrace-rs has stopped, so nothing more can be loaded. Run it again, and open the new address that it prints.";
const SILENT = "ptrace-rs does not answer. It may be suspended, or the connection to it may have broken.";
const SILENT_MS = 10000;

/** @param {Fields} fields */
export function encode(fields) {
  const given = Object.entries(fields).filter(([, value]) => value !== undefined);
  return new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
}

/**
 * Fails with the server's own words.
 * @param {string} path
 * @param {Fields} fields
 * @param {AbortSignal} [signal]
 */
export async function ask(path, fields = {}, signal) {
  const response = await fetch(`${path}?${encode(fields)}`, { signal }).catch((error) => {
    throw signal?.aborted ? error : new Error("ptrace-rs does not answer");
  });
  if (!response.ok) throw new Error((await response.text()).trim());
  return response;
}

/**
 * @param {string} path
 * @param {Fields} [fields]
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export const askJson = async (path, fields, signal) => (await ask(path, fields, signal)).json();

/** One part of the page's current question. Starting another abandons it, and so ends the server's work. */
export class Task {
  /**
   * @param {string} notice the id of the element for its messages
   * @param {string} failure what an error's message starts with
   */
  constructor(notice, failure) {
    this.notice = notice;
    this.failure = failure;
    this.controller = new AbortController();
    /** @type {string | undefined} */
    this.key = undefined;
    /** Resolves when the last work has ended, however it did. */
    this.ended = Promise.resolve();
  }

  /**
   * Does nothing if `key` is that of the last start, unless that failed.
   * @param {string} key
   * @param {(signal: AbortSignal) => Promise<void>} work
   */
  start(key, work) {
    if (key === this.key) return;
    this.controller.abort();
    const { signal } = (this.controller = new AbortController());
    this.key = key;
    notify(this.notice);
    this.ended = work(signal).catch((error) => {
      if (signal.aborted) return;
      this.key = undefined;
      notify(this.notice, "error", `${this.failure}: ${error instanceof Error ? error.message : error}`);
    });
  }

  /**
   * @param {string} text
   * @param {"overview" | "window" | "calls"} lane whose progress to show
   */
  showProgress(text, lane) {
    const bar = create("progress");
    bar.dataset.lane = lane;
    notify(this.notice, "", text, bar);
  }
}

export const hasStopped = () => byId("stopped").textContent === STOPPED;

/** Moves the progress bars along, and says so if the server goes away. */
export async function watchServer() {
  for (let idle = 0; ; idle += 1) {
    await new Promise((resolve) => setTimeout(resolve, 200));
    if (!document.querySelector("progress") && idle % 10 > 0) continue;
    const timer = setTimeout(notify, SILENT_MS, "stopped", "warning", SILENT);
    const shares = await askJson("progress").catch(() => undefined);
    clearTimeout(timer);
    if (shares) notify("stopped");
    else if (!hasStopped()) notify("stopped", "error", STOPPED);
    for (const bar of document.querySelectorAll("progress")) {
      const share = shares?.[bar.dataset.lane ?? ""];
      if (share) bar.value = share;
    }
  }
}
