// The project's log, newest first. An item can be opened to relabel it, and any action undone.

import { undoAction } from "../actions.js";
import { getJson } from "../api.js";
import { createButton, h } from "../dom.js";
import { renderSwatch } from "../format.js";
import { canUndo } from "../identity.js";
import { openInspector } from "../inspector.js";
import { getRenderer } from "../items/index.js";
import { store } from "../store.js";

export const historyList = {
  async fetchEntries(limit) {
    const actions = await getJson("api/history", { n: limit });
    const ids = actions.flatMap(({ ids }) => (ids.length === 1 ? ids : []));
    const cards = new Map((await fetchCards(ids)).map((card) => [card.id, card]));
    return actions.map((action) => ({
      ...action,
      card: action.ids.length === 1 && cards.get(action.ids[0]),
    }));
  },
  render: (actions) => h("ol", { class: "history panel" }, actions.map(renderHistoryEntry)),
};

/** Fetch the cards for `ids` in batches, omitting those that the source no longer provides. */
async function fetchCards(ids) {
  const pendingIds = ids.filter((id) => !store.status.unmatched.includes(id));
  const cards = [];
  while (pendingIds.length) {
    cards.push(...(await getJson("api/cards", { id: pendingIds.splice(0, 50) }).catch(() => [])));
  }
  return cards;
}

function renderHistoryEntry(action) {
  const { number, time, kind, text, ids, card, label, reason, new_class, withdrawn } = action;
  const { author, author_role } = action;
  const isUndone = action.undone || withdrawn;
  const authorText = author_role === "owner" ? author : `${author} (${author_role})`;
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  const timeText = date.toLocaleString(
    [],
    isToday ? { timeStyle: "short" } : { dateStyle: "medium" },
  );
  const createActionButton = (name, onClick) =>
    createButton(name, onClick, {
      class: "quiet",
      "data-stop": `${name} ${number}`,
      "aria-description": text,
    });
  return h(
    "li",
    { class: isUndone && "undone" },
    h("time", { class: "note", datetime: time }, timeText),
    renderSwatch(label),
    h(
      "p",
      {},
      h(isUndone ? "s" : "span", {}, text),
      new_class && h("mark", {}, "New class"),
      h(
        "span",
        { class: "note" },
        [authorText, withdrawn && "withdrawn", reason].filter(Boolean).join(" · "),
      ),
    ),
    h(
      "div",
      { class: "glimpse clip" },
      card && (card.has_picture ? getRenderer(card).renderTile(card) : card.summary),
    ),
    h("span", {}, ids.length === 1 && createActionButton("Relabel", () => openInspector(ids[0]))),
    h(
      "span",
      {},
      !isUndone &&
        canUndo(action) &&
        action.reversible &&
        createActionButton(kind === "undo" ? "Redo" : "Undo", () => undoAction({ number, text })),
    ),
  );
}
