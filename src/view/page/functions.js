// The search for a function.
import { go } from "./address.js";
import { addArrowKeys, button, byId, create, notify, typed } from "./dom.js";
import { Task, askJson } from "./server.js";
import { counted, grouped } from "./units.js";

const task = new Task("search-notice", "The search failed");
const [box, list] = [typed("search", HTMLInputElement), byId("functions")];
let hasTopic = false;

/** @param {string} name */
function choose(name) {
  box.value = "";
  box.focus();
  go({ function: name, fired: false, call: undefined });
}

/** With no words, the list makes way for the calls of a function that has been chosen. */
function refresh() {
  const search = box.value.trim();
  const isHidden = hasTopic && !search;
  task.start(JSON.stringify([search, isHidden]), async (signal) => {
    list.hidden = isHidden;
    if (isHidden) return;
    const asked = askJson("functions", { search }, signal);
    // The last search's matches must not pass for this one's.
    asked.catch(() => signal.aborted || list.replaceChildren());
    /** @type {{ count: number, functions: { name: string, short_name: string, calls: number }[] }} */
    const { count, functions } = await asked;
    const item = (/** @type {typeof functions[0]} */ { name, short_name, calls }) => {
      const entry = button(() => choose(name), create("span", short_name), create("small", counted(calls, "call")));
      entry.title = name;
      return create("li", entry);
    };
    list.replaceChildren(...functions.map(item));
    list.scrollTop = 0;
    const shown = functions.length < count ? `${functions.length} of ${grouped(count)} functions` : counted(count, "function");
    notify(task.notice, "", search ? `${shown} with that name.` : `${shown}, worst outliers first.`);
  });
}

export function addSearch() {
  box.addEventListener("input", refresh);
  box.addEventListener("keydown", async (event) => {
    if (event.isComposing || !["ArrowDown", "Enter"].includes(event.key)) return;
    event.preventDefault();
    // Until the answer is there, the list is that of earlier words.
    const search = box.value.trim();
    await task.ended;
    if (search !== box.value.trim()) return;
    const first = (list.hidden ? byId("slowest") : list).querySelector("button");
    if (event.key === "ArrowDown") first?.focus();
    // What matches no name may be a span, or else gets the server's suggestions.
    else if (search) choose(first?.title ?? search);
  });
  addArrowKeys(list, box);
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    box.focus();
  });
}

/** @param {import("./address.js").Address} address */
export function showSearch(address) {
  hasTopic = Boolean(address.function || address.fired);
  refresh();
}
