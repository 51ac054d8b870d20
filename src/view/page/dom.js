// The few ways in which the page is written to. Text is only ever set as text.

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function typed(id, type) {
  const found = document.getElementById(id);
  if (found instanceof type) return found;
  throw new Error(`the page has no ${id}`);
}

/** @param {string} id */
export const byId = (id) => typed(id, HTMLElement);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {(string | Node)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function create(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

/**
 * @param {() => void} action
 * @param {(string | Node)[]} children
 */
export function button(action, ...children) {
  const element = create("button", ...children);
  element.addEventListener("click", action);
  return element;
}

/**
 * A notice without children is hidden.
 * @param {string} id
 * @param {"" | "warning" | "error"} kind
 * @param {(string | Node)[]} children
 */
export function notify(id, kind = "", ...children) {
  byId(id).className = `notice ${kind}`;
  byId(id).replaceChildren(...children);
}

/**
 * Lets the arrow keys go through a list's buttons.
 * @param {HTMLElement} list
 * @param {HTMLElement} [above] takes the focus from the first
 */
export function addArrowKeys(list, above) {
  list.addEventListener("keydown", (event) => {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const buttons = [...list.querySelectorAll("button")];
    const next = buttons.findIndex((item) => item === document.activeElement) + step;
    (next < 0 ? above : buttons[next])?.focus();
  });
}
