// Sending actions to the server, one at a time. An action is reported as saved only after the
// server confirms it.

import { getJson, postAction } from "./api.js";
import { showModal } from "./dialogs.js";
import { createButton, h } from "./dom.js";
import { canUndo, isRevoked } from "./identity.js";
import { createUniqueId, emitEvent, findClass, store, tabId, updateStatus } from "./store.js";

const unconfirmedKeys = new Set(); // Keys of abandoned requests that may have been applied.

addEventListener("beforeunload", (event) => store.isSaving && event.preventDefault());

store.addEventListener("change", async () => {
  for (const key of unconfirmedKeys) {
    const action = await getJson("api/outcome", { key }).catch(() => null);
    if (!action || !unconfirmedKeys.delete(key)) continue;
    updateStatus(store.status, true);
    emitEvent("saved", action);
  }
});

/** Build an action's preconditions from the displayed `cards` and the classes in `names`. */
export const buildPreconditions = (cards, ...names) => ({
  items: Object.fromEntries(
    cards.map(({ id, standing: labelStatus, label }) => [id, [labelStatus, label]]),
  ),
  digests: Object.fromEntries(
    cards.filter(({ digest }) => digest).map((card) => [card.id, card.digest]),
  ),
  classes: Object.fromEntries(names.filter(findClass).map((name) => [name, findClass(name).id])),
});

/** Post `body` to `path`. Resolves to the saved action, or to null if it was not saved. */
export async function saveAction(path, body, description, preconditions = {}) {
  if (store.isSaving) return null;
  store.isSaving = true;
  const [key, { project }] = [`${tabId}:${createUniqueId()}`, store.status];
  const { action, status } = await sendWithRetry(
    path,
    { ...body, key, saw: { ...preconditions, project } },
    description,
  );
  store.isSaving = false;
  if (status) updateStatus(status, action ? true : "stale");
  if (action) emitEvent("saved", action);
  emitEvent("idle");
  return action ?? null;
}

/** As `saveAction`, but an in-flight action delays this one and does not discard it. */
export async function saveActionWhenIdle(...saveArguments) {
  while (store.isSaving)
    await new Promise((resolve) => store.addEventListener("idle", resolve, { once: true }));
  return saveAction(...saveArguments);
}

/** Undo the action in `store.status.undo`, which the server derives from the log. */
export async function undoLastAction(event) {
  if (store.isSaving || event?.repeat) return;
  if (!store.status.undo || !canUndo(store.status.undo))
    return emitEvent("notice", "This tab has nothing to undo. Others' actions are in the history.");
  await undoAction(store.status.undo);
}

export const undoAction = ({ number, text }) =>
  saveAction("api/undo", { number }, `Undo “${text}”`);

async function sendWithRetry(path, body, description) {
  for (;;) {
    emitEvent("saving");
    try {
      return await postAction(path, body);
    } catch (error) {
      // Without an HTTP status, the action may have been saved.
      emitEvent(error.code ? "unsaved" : "unconfirmed", `${description}. ${error.message}`);
      if (error.isPermanent || isRevoked(error)) return { status: error.status };
      if (await offerRetry(description, error)) continue;
      unconfirmedKeys.add(body.key);
      return {};
    }
  }
}

/** Show a retry dialog. Resolves to true on confirmation, or when the server reconnects. */
async function offerRetry(description, error) {
  const [listenerController, errorMessage] = [new AbortController(), h("p", {}, error.message)];
  let wasDisconnected = Boolean(store.error) || error.code === 403;
  const title = error.code ? "Not saved" : "Not confirmed";
  const shouldRetry = await showModal(title, { class: "unsaved", role: "alertdialog" }, (close) => {
    const handleConnectionChange = () => {
      if (store.error) errorMessage.textContent = store.error.message;
      else if (wasDisconnected) close(true);
      wasDisconnected ||= Boolean(store.error);
    };
    store.addEventListener("connection", handleConnectionChange, {
      signal: listenerController.signal,
    });
    return [
      h("p", {}, h("b", {}, description)),
      errorMessage,
      h(
        "p",
        { class: "note" },
        "Everything before this is safe. Trying again never saves it twice.",
      ),
      h(
        "div",
        { class: "buttons" },
        createButton("Give it up", () => close(false), { key: "Esc" }),
        createButton("Try again", () => close(true), {
          key: "↵",
          class: "primary",
          autofocus: true,
        }),
      ),
    ];
  });
  listenerController.abort();
  return shouldRetry;
}
