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
  return task.start(JSON.stringify([search, isHidden]), async (signal) => {
    list.hidden = isHidden;
    if (isHidden) return;
    /** @type {{ count: number, functions: { name: string, short_name: string, calls: number }[] }} */
    const { count, functions } = await askJson("functions", { search }, signal);
    const item = (/** @type {typeof functions[0]} */ { name, short_name, calls }) => {
      const entry = button(() => choose(name), create("span", short_name), create("small", counted(calls, "call")));
      entry.title = name;
      return create("li", entry);
    };
    list.replaceChildren(...functions.map(item));
    const shown = functions.length < count ? `${functions.length} of ${grouped(count)} functions` : counted(count, "function");
    notify(task.notice, "", search ? `${shown} with that name.` : `${shown}, worst outliers first.`);
  });
}

export function addSearch() {
  let refreshed = Promise.resolve();
  box.addEventListener("input", () => (refreshed = refresh()));
  box.addEventListener("keydown", async (event) => {
    if (event.key === "ArrowDown") list.querySelector("button")?.focus();
    if (event.key !== "Enter" || !box.value.trim()) return;
    await refreshed;
    // What matches no name may be a span, or else gets the server's suggestions.
    choose(list.querySelector("button")?.title ?? box.value.trim());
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
