// The status bar: the latest action and its save state.

import { undoLastAction } from "./actions.js";
import { createButton, h, setChildren } from "./dom.js";
import { canUndo, isRevoked } from "./identity.js";
import { store } from "./store.js";

export function startStatusBar(bar) {
  const message = h("p", { class: "message", role: "status" });
  const connectionAlert = h("p", { class: "offline", role: "alert" });
  const dialogAlert = h("p", { class: "warning echo", role: "alert" });
  const undoHint = h("span", { class: "note clip next-undo" });
  const undoButton = createButton("Undo", undoLastAction, {
    class: "quiet",
    key: "Ctrl Z",
    disabled: true,
  });
  setChildren(bar, message, connectionAlert, undoHint, undoButton);

  const subscribe = (type, listener) =>
    store.addEventListener(type, ({ detail }) => listener(detail));
  const showMessage = (state, prefix, ...text) => {
    bar.dataset.state = state;
    setChildren(message, prefix && h("b", {}, prefix), text);
    dialogAlert.remove();
    // A modal dialog covers the bar, so the message is repeated inside the dialog.
    if (state !== "saving")
      document
        .querySelector("dialog[open]:not(.unsaved)")
        ?.append(
          setChildren(
            dialogAlert,
            [prefix, message.querySelector("span").textContent].filter(Boolean).join(": "),
          ),
        );
  };
  subscribe("saving", () => showMessage("saving", "Saving…"));
  subscribe("saved", ({ text, new_class }) =>
    showMessage("saved", "Saved", h("span", {}, text), new_class && h("mark", {}, "New class")),
  );
  subscribe("unsaved", (text) => showMessage("unsaved", "Not saved", h("span", {}, text)));
  subscribe("unconfirmed", (text) => showMessage("unsaved", "Not confirmed", h("span", {}, text)));
  subscribe("notice", (text) => showMessage("notice", null, h("span", {}, text)));
  subscribe("change", () => {
    const action = store.status.undo;
    const text = action && canUndo(action) ? action.text : null;
    undoButton.disabled = !text;
    undoButton.title = undoHint.title = text ? `Undo “${text}”` : "";
  });
  subscribe("connection", () => {
    undoButton.hidden = undoHint.hidden = isRevoked(store.error);
    const text = (!isRevoked(store.error) && store.error?.message) || "";
    if (connectionAlert.textContent !== text) setChildren(connectionAlert, text);
  });
  showMessage("idle", null, h("span", {}, "Each answer is saved as you give it."));
}
