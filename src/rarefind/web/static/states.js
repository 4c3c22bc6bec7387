// Placeholders for a view that is empty, loading or failed.

import { createButton, h, isTextField, setChildren } from "./dom.js";
import { emitEvent } from "./store.js";

const renderDots = (variant) =>
  h(
    "div",
    { class: `dots ${variant}`, "aria-hidden": "true" },
    [1, 2, 3, 4, 5].map(() => h("i")),
  );

const renderState = (variant, role, title, text, actions) =>
  h(
    "div",
    { class: `state ${variant}`, role },
    renderDots(variant),
    h("h2", {}, title),
    text && h("p", {}, text),
    actions.length > 0 && h("div", { class: "buttons" }, actions),
  );

export const renderEmptyState = (title, text, ...actions) =>
  renderState("empty", null, title, text, actions);

export const renderFinishedState = (title, text, ...actions) =>
  renderState("finished", "status", title, text, actions);

export const renderLoadingState = (title, text) =>
  renderState("loading", "status", title, text, []);

export const renderErrorState = (error, retry, ...actions) =>
  renderState("failed", "alert", "That did not work", error.message, [
    retry && createButton("Try again", retry, { class: "primary" }),
    ...actions,
  ]);

/**
 * Return a function that calls `fetchData` and then `render`. The results of superseded calls are
 * discarded, and a failure shows a retry button.
 */
export function createLoader(root, title, fetchData, render) {
  let latestRequestId = 0;
  return async function load() {
    const requestId = ++latestRequestId;
    if (!root.firstChild || root.querySelector(".failed"))
      setChildren(root, renderLoadingState(title));
    try {
      const data = await fetchData();
      if (requestId === latestRequestId && root.isConnected) render(data);
    } catch (error) {
      if (requestId !== latestRequestId) return;
      const focused = document.activeElement;
      if (isTextField(focused) && root.contains(focused)) emitEvent("notice", error.message);
      else setChildren(root, renderErrorState(error, load));
    }
  };
}
