// The calls of the address's function: their durations over time, the slowest, and why one was slow.
import { callText, openCall, parseCall, topicOf } from "./address.js";
import { addArrowKeys, button, byId, create, notify } from "./dom.js";
import { showExplanation } from "./explanation.js";
import { Scatter } from "./scatter.js";
import { Task, askJson, encode } from "./server.js";
import { counted, duration, grouped, seconds } from "./units.js";

/** @typedef {import("./address.js").Address} Address */
/** @typedef {import("./address.js").CallJson} CallJson */
/**
 * @typedef {object} Study
 * @property {string[]} subjects
 * @property {number} calls
 * @property {number} cut_calls
 * @property {(number | null)[]} percentiles
 * @property {{ call: CallJson, thread: string }[]} slowest
 * @property {{ call: CallJson, calls: number }[]} dots
 */

/** @param {Study} study */
function figures({ calls, cut_calls, percentiles }) {
  const [p50, p99, max] = percentiles.map((time) => duration(time ?? 0));
  if (calls === 0) return "No call was seen whole";
  const cut = cut_calls > 0 ? `; ${grouped(cut_calls)} more not seen whole` : "";
  return `${counted(calls, "call")}, p50 ${p50}, p99 ${p99}, max ${max}${cut}`;
}

export class Calls {
  /** @param {import("./address.js").Range} whole */
  constructor(whole) {
    this.whole = whole;
    this.scatter = new Scatter(whole);
    this.finding = new Task("calls-notice", "No calls to show");
    this.explaining = new Task("explanation-notice", "No explanation");
    addArrowKeys(byId("slowest"), byId("search"));
  }

  /** @param {Address} address */
  show(address) {
    const topic = topicOf(address);
    const [key, { call }] = [encode(topic), address];
    this.scatter.address = address;
    this.markCurrent();
    if (key !== this.finding.key) {
      // If this is a second try, the first left the call unexplained.
      this.explaining.key = undefined;
      this.finding.start(key, async (signal) => {
        byId("calls").hidden = true;
        if (!key) return;
        this.finding.showProgress("Timing its calls", "calls");
        this.showStudy(await askJson("calls", topic, signal), !address.function);
      });
    }
    this.explaining.start(`${key} ${callText(call)}`, async (signal) => {
      byId("explanation").hidden = true;
      await this.finding.ended;
      if (!call || byId("calls").hidden || signal.aborted) return;
      this.explaining.showProgress("Explaining this call", "calls");
      showExplanation(await askJson("explanation", { ...topic, ...call }, signal));
      notify(this.explaining.notice);
    });
  }

  /**
   * @param {Study} study
   * @param {boolean} hasFired then just the calls that fired are listed
   */
  showStudy(study, hasFired) {
    const item = (/** @type {Study["slowest"][0]} */ listed) => {
      const call = parseCall(listed.call);
      const parts = [create("b", duration(call.end - call.start)), create("span", listed.thread)];
      const entry = button(() => openCall(call, this.whole), ...parts, create("small", `${seconds(call.start, 6)} s`));
      entry.value = callText(call) ?? "";
      return create("li", entry);
    };
    notify(this.finding.notice);
    byId("subject").textContent = study.subjects.join(" and ");
    byId("figures").textContent = figures(study) + (hasFired ? ". Listed: those that fired the trigger." : "");
    byId("slowest").replaceChildren(...study.slowest.map(item));
    byId("calls").hidden = false;
    byId("slowest").scrollTop = 0;
    this.scatter.dots = study.dots.map(({ call, calls }) => ({ call: parseCall(call), calls }));
    this.markCurrent();
  }

  markCurrent() {
    for (const entry of byId("slowest").querySelectorAll("button")) {
      if (entry.value === callText(this.scatter.address.call)) entry.setAttribute("aria-current", "true");
      else entry.removeAttribute("aria-current");
    }
    byId("slowest").querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
    this.scatter.draw();
  }
}
