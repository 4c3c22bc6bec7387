// The review lists: history, suspected label errors, skipped items, junk and disagreements.

import { saveAction } from "../actions.js";
import { getJson } from "../api.js";
import { createButton, createKeyHint, dispatchShortcut, h, setChildren } from "../dom.js";
import { formatPercent, renderChip } from "../format.js";
import { handleArrowKeys, renderCard, renderGrid } from "../grid.js";
import { isOwner } from "../identity.js";
import { setChildrenKeepingFocus } from "../redraw.js";
import { buildRoute, navigate, replaceRoute } from "../shell.js";
import { createLoader, renderEmptyState } from "../states.js";
import { findClass, store, trackClassName } from "../store.js";
import { agreementList } from "./disagreements.js";
import { historyList } from "./history.js";

const PAGE_SIZE = 60;

const renderCards = (cards) => renderGrid(cards.map((card) => renderCard(card)));
const createCardFetcher = (labelStatus, label) => (limit) =>
  getJson("api/marked", { standing: labelStatus, label, n: limit });
const renderSuspectedError = (card) =>
  renderCard(
    card,
    {},
    h(
      "span",
      { class: "doubt" },
      renderChip(card.label),
      h(
        "span",
        { class: "note guess" },
        "model:",
        renderChip(card.predicted),
        formatPercent(card.confidence),
      ),
    ),
  );
const restoreSkipped = () => saveAction("api/revisit", {}, "Bring back the skipped items");

const LISTS = {
  history: {
    title: "History",
    ...historyList,
    emptyText: [
      "Nothing has happened yet",
      "Each label and change will be listed here, to alter or undo.",
    ],
  },
  doubts: {
    title: "Doubts",
    fetchEntries: () => getJson("api/doubts"),
    render: (cards) => renderGrid(cards.map(renderSuspectedError)),
    emptyText: [
      "No doubts",
      "A label appears here when the others suggest a different class for it.",
    ],
  },
  skipped: {
    title: "Skipped",
    fetchEntries: createCardFetcher("skipped"),
    render: (cards) => [
      isOwner() && createButton("Return them all to the pool", restoreSkipped),
      renderCards(cards),
    ],
    emptyText: ["Nothing skipped", "Skipping teaches nothing. Skipped items wait here for you."],
  },
  junk: {
    title: "Junk",
    fetchEntries: createCardFetcher("junk"),
    render: renderCards,
    emptyText: [
      "No junk",
      "Junk makes no class, and steers the questions away from items like it.",
    ],
  },
  agreement: agreementList,
};

export const reviewView = {
  name: "review",
  title: "Review",
  open(root, requestedList) {
    const names = Object.keys(LISTS).filter(
      (name) => LISTS[name].isAvailable?.(store.status) ?? true,
    );
    const activeList = names.includes(requestedList) ? requestedList : names[0];
    const renderTab = (name, index) =>
      h(
        "a",
        { href: buildRoute("review", name), "aria-current": name === activeList && "page" },
        createKeyHint(index + 1),
        LISTS[name].title,
      );
    const list = openPagedList(
      root,
      h("nav", { class: "tabs", "aria-label": "Lists" }, names.map(renderTab)),
      LISTS[activeList],
    );
    const shortcuts = Object.fromEntries(
      names.map((name, index) => [index + 1, () => navigate("review", name)]),
    );
    return {
      ...list,
      handleKeydown: (event) => (dispatchShortcut(event, shortcuts), list.handleKeydown(event)),
    };
  },
};

export const membersView = {
  name: "members",
  parent: "classes",
  open(root, label) {
    const [getClassName, title] = [trackClassName(label), h("h2", { class: "large" })];
    function fetchEntries(limit) {
      replaceRoute("members", (label = getClassName() ?? label));
      setChildren(title, "Labelled ", renderChip(label));
      return findClass(label) ? createCardFetcher("labelled", label)(limit) : [];
    }
    return openPagedList(root, title, {
      fetchEntries,
      render: renderCards,
      emptyText: ["No item has this label"],
    });
  },
};

function openPagedList(root, heading, { fetchEntries, render, emptyText }) {
  const body = h("div", { class: "stack" });
  let limit = PAGE_SIZE;
  const loadMore = () => ((limit += PAGE_SIZE), refresh());
  const refresh = createLoader(
    body,
    "Looking",
    () => fetchEntries(limit),
    (entries) => {
      if (!entries.length) return setChildren(body, renderEmptyState(...emptyText));
      setChildrenKeepingFocus(
        body,
        render(entries),
        entries.length >= limit &&
          createButton("Show more", loadMore, { "data-stop": `after ${limit}` }),
      );
    },
  );
  setChildren(root, h("header", {}, heading), body);
  refresh();
  return { refresh, handleKeydown: (event) => handleArrowKeys(body, event) };
}
