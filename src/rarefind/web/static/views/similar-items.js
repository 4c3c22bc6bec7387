// The "More like this" view: likely members of one class, for batch labelling.

import { buildPreconditions, saveAction } from "../actions.js";
import { getJson } from "../api.js";
import { createButton, createKeyHint, dispatchShortcut, h, setChildren } from "../dom.js";
import { formatCount, formatPercent, renderChip } from "../format.js";
import { handleArrowKeys, renderCard, renderGrid } from "../grid.js";
import { createInputGuard, waitForPaint } from "../input-guard.js";
import { openInspector } from "../inspector.js";
import { navigate, replaceRoute } from "../shell.js";
import { createLoader, renderEmptyState } from "../states.js";
import { findClass, trackClassName } from "../store.js";

const BATCH_SIZE = 16;

export default { name: "more", parent: "classes", open: openView };

function openView(root, label) {
  const [dismissedIds, selectedIds] = [new Set(), new Set()];
  const body = h("div");
  const confirmButton = createButton("", submitBatch, { class: "primary" });
  const examplesContainer = h("div", { class: "known" });
  const inputGuard = createInputGuard();
  const [getClassName, title] = [trackClassName(label), h("h2", { class: "large" })];
  let [cards, submittedBatches] = [[], []];

  const fetchBatch = () => getJson("api/more-like", { label, n: BATCH_SIZE + dismissedIds.size });
  const loadBatch = createLoader(body, "Looking for more", fetchBatch, (candidates) =>
    renderBatch(candidates.filter(({ id }) => !dismissedIds.has(id)).slice(0, BATCH_SIZE)),
  );

  async function renderBatch(batch) {
    inputGuard.disable();
    cards = batch;
    const backButton = createButton("Back to labelling", () => navigate("label"), {
      class: "primary",
    });
    setChildren(
      body,
      cards.length
        ? [h("h3", {}, "Candidates"), renderGrid(cards.map(renderCandidate))]
        : renderEmptyState("No more candidates", null, backButton),
    );
    body.querySelector("button").focus({ preventScroll: true });
    renderSelection();
    await waitForPaint(body.querySelectorAll("img"));
    inputGuard.enable();
  }

  function renderCandidate(card) {
    const footer = [
      h("span", { class: "tick" }),
      h(
        "span",
        { class: "note clip" },
        card.predicted === label ? formatPercent(card.confidence) : ["likelier: ", card.predicted],
      ),
    ];
    let wasSelected = null;
    const setSelected = (isSelected) => {
      if (isSelected) selectedIds.add(card.id);
      else selectedIds.delete(card.id);
      renderSelection();
    };
    const handleClick = () => setSelected(!(wasSelected = selectedIds.has(card.id)));
    // The first click of a double click has toggled the tile, unless it hit another element.
    const handleDoubleClick = () => {
      if (wasSelected === null) return;
      setSelected(wasSelected);
      openInspector(card.id);
    };
    return renderCard(
      card,
      { role: "checkbox", onclick: handleClick, ondblclick: handleDoubleClick },
      footer,
    );
  }

  function renderSelection() {
    for (const element of body.querySelectorAll(".tile")) {
      element.setAttribute("aria-checked", selectedIds.has(element.dataset.stop));
    }
    setChildren(
      confirmButton,
      selectedIds.size ? `Label ${formatCount(selectedIds.size, "item")}` : "None of these",
      createKeyHint("↵"),
    );
    confirmButton.disabled = !cards.length;
  }

  /**
   * Toggle the selection of the cards in the viewport only, since the user has not seen the rest.
   */
  function toggleVisibleCards(event) {
    if (!inputGuard.acceptsEvent(event)) return;
    const [top, bottom] = [root.firstChild, root.parentElement].map(
      (element) => element.getBoundingClientRect().bottom,
    );
    const visibleTiles = [...body.querySelectorAll(".tile")].filter((element) => {
      const { y, height } = element.getBoundingClientRect();
      return y + height / 4 > top && y + (3 * height) / 4 < bottom;
    });
    const ids = visibleTiles.map((element) => element.dataset.stop);
    if (ids.every((id) => selectedIds.has(id))) selectedIds.clear();
    else ids.forEach((id) => selectedIds.add(id));
    renderSelection();
    if (event.type === "click") confirmButton.focus();
  }

  /**
   * Label the selected items. The others stay unlabelled, and are excluded until the view reopens.
   */
  async function submitBatch(event) {
    if (event.repeat || !cards.length || (!selectedIds.size && !inputGuard.acceptsEvent(event)))
      return;
    const [ids, displayedCards] = [[...selectedIds], cards];
    cards = [];
    const description = `Label ${formatCount(ids.length, "item")} as ${label}`;
    const preconditions = buildPreconditions(
      displayedCards.filter(({ id }) => selectedIds.has(id)),
      label,
    );
    if (!findClass(label)) return (cards = displayedCards);
    if (
      ids.length &&
      !(await saveAction("api/teach-many", { ids, label }, description, preconditions))
    ) {
      cards = displayedCards;
      return refresh();
    }
    if (ids.length) submittedBatches.push({ ids, displayedCards });
    for (const { id } of displayedCards) if (!selectedIds.delete(id)) dismissedIds.add(id);
    setChildren(body);
    loadBatch();
  }

  /** Keep the current batch, and remove from it any item that has been answered. */
  async function refresh() {
    replaceRoute("more", (label = getClassName() ?? label));
    setChildren(title, "More like ", renderChip(label));
    loadExamples();
    if (cards.length || !body.querySelector(".tile")) await restoreUndoneBatch();
    if (!cards.length) return;
    for (const { id, standing: labelStatus } of await getJson("api/cards", {
      id: cards.map((card) => card.id),
    })) {
      if (labelStatus === "unlabelled") continue;
      cards = cards.filter((card) => card.id !== id);
      selectedIds.delete(id);
      [...body.querySelectorAll(".tile")].find((element) => element.dataset.stop === id)?.remove();
    }
    renderSelection();
    if (!cards.length) loadBatch();
  }

  async function restoreUndoneBatch() {
    const batch = submittedBatches.at(-1);
    const [firstCard] = batch ? await getJson("api/cards", { id: batch.ids[0] }) : [];
    if (firstCard?.standing !== "unlabelled" || submittedBatches.at(-1) !== batch) return;
    submittedBatches.pop();
    selectedIds.clear();
    batch.displayedCards.forEach(({ id }) => dismissedIds.delete(id));
    batch.ids.forEach((id) => selectedIds.add(id));
    renderBatch(batch.displayedCards);
  }

  function handleKeydown(event) {
    const { stop: focusedId } = event.target.dataset;
    if (event.key === "Enter" && focusedId !== undefined) {
      event.preventDefault();
      return submitBatch(event);
    }
    dispatchShortcut(event, {
      a: toggleVisibleCards,
      o: () => focusedId && openInspector(focusedId),
      Enter: submitBatch,
      Escape: () => navigate("label"),
    });
    handleArrowKeys(body, event);
  }

  const intro = [
    "Tick those that belong with ",
    h("kbd", {}, "Space"),
    " or a click. ",
    h("kbd", {}, "O"),
    " opens one.",
  ];
  setChildren(
    root,
    h(
      "header",
      { class: "sticky" },
      h("div", {}, title, h("p", { class: "note" }, intro)),
      h(
        "div",
        { class: "buttons" },
        createButton("Tick all in view", toggleVisibleCards, { key: "A" }),
        confirmButton,
      ),
    ),
    examplesContainer,
    body,
  );
  const renderExamples = (cards) => [
    h("h3", {}, "Labelled so far"),
    renderGrid(cards.map((card) => renderCard(card, { "data-stop": null }, null))),
  ];
  const loadExamples = () =>
    getJson("api/marked", { standing: "labelled", label, n: 4 }).then(
      (cards) => setChildren(examplesContainer, renderExamples(cards)),
      () => setChildren(examplesContainer),
    );
  refresh();
  renderSelection();
  loadBatch();
  return { refresh, handleKeydown };
}
