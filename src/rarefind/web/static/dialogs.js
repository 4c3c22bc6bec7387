// Modal dialogs. The browser traps the focus, closes on Esc and restores the focus.

import { createButton, h, setChildren } from "./dom.js";

/** Show the result of `renderContent(close)`. Resolves to the argument of `close`, if any. */
export function showModal(title, props, renderContent) {
  const dialog = h("dialog", { "aria-label": title, tabindex: -1, ...props });
  return new Promise((resolve) => {
    const close = (value) => {
      resolve(value);
      dialog.close();
    };
    const closeButton = createButton("×", () => close(), {
      class: "quiet cross",
      "aria-label": "Close",
    });
    setChildren(dialog, h("h2", { class: "title" }, title), renderContent(close), closeButton);
    dialog.addEventListener("keydown", (event) => event.stopPropagation());
    dialog.addEventListener("close", () => {
      resolve();
      dialog.remove();
    });
    document.body.append(dialog);
    dialog.showModal();
  });
}
