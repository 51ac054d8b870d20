// Starts the page: a timeline goes straight to Perfetto, and a recording gets its overview.
import { around, current, hashOf, parseCall } from "./address.js";
import { Calls } from "./calls.js";
import { Controls, topicOfTrigger } from "./controls.js";
import { byId, notify } from "./dom.js";
import { addSearch, showSearch } from "./functions.js";
import { passOnKeys, showInPerfetto } from "./perfetto.js";
import { Task, ask, askJson, watchServer } from "./server.js";
import { showStrips, stretchUntil, wholeOf } from "./strips.js";
import { showWindow } from "./window.js";

/** @typedef {import("./address.js").Address} Address */
/** @typedef {import("./strips.js").Overview} Overview */

/**
 * For an address without a window: the call that `explain` chose, the span that fired, or the end.
 * @param {Overview} overview
 * @param {Address} given
 * @returns {Address}
 */
function complete(overview, given) {
  const [whole, [trigger], { opening }] = [wholeOf(overview), overview.triggers, overview];
  let address = given;
  if (!given.function && !given.fired && !given.call) {
    if (opening) address = { function: opening.function ?? undefined, fired: !opening.function, call: parseCall(opening.call) };
    else if (trigger?.name) address = { ...topicOfTrigger(overview, trigger), call: parseCall(trigger) };
  }
  const end = trigger ? around(parseCall(trigger), whole).to : whole.to;
  return { ...address, window: address.call ? around(address.call, whole) : stretchUntil(overview, end) };
}

/**
 * @param {Overview} overview
 * @param {{ ui: string, title: string }} settings
 */
function explore(overview, settings) {
  for (const part of document.querySelectorAll(".of-overview")) part.removeAttribute("hidden");
  const [summary, lines] = byId("trust").children;
  summary.textContent = overview.is_sampled ? "Sampled: times are estimates" : overview.is_whole ? "Nothing lost" : "Gaps or warnings";
  lines.textContent = overview.trust.join("\n");
  byId("trust").classList.toggle("doubtful", !overview.is_whole);
  byId("title").textContent = settings.title;
  showStrips(overview);
  // Samples do not show single calls.
  byId("functions-panel").hidden = overview.is_sampled;
  addSearch();
  passOnKeys();
  const [controls, calls] = [new Controls(overview), new Calls(wholeOf(overview))];
  const show = () => {
    /** @type {Address} */
    let address = {};
    try {
      address = current();
      notify("address-notice");
    } catch (error) {
      notify("address-notice", "warning", `The address was ignored: ${/** @type {Error} */ (error).message}.`);
    }
    if (!address.window) {
      address = complete(overview, address);
      history.replaceState(null, "", hashOf(address));
    }
    controls.show(address.window ?? wholeOf(overview));
    showWindow(address, settings, overview);
    if (overview.is_sampled) return;
    showSearch(address);
    calls.show(address);
  };
  addEventListener("hashchange", show);
  show();
}

const task = new Task("overview-notice", "Nothing could be loaded");
task.start("", async (signal) => {
  const settings = await askJson("settings");
  document.title = settings.title;
  if (settings.is_recording) {
    watchServer();
    task.showProgress(`Indexing ${settings.title}`, "overview");
    explore(await askJson("overview"), settings);
  } else {
    notify(task.notice, "", "Loading the timeline");
    const buffer = await (await ask("trace")).arrayBuffer();
    (await showInPerfetto(settings.ui, { buffer, title: settings.title }, {}, signal)).focus();
  }
  notify(task.notice);
});
