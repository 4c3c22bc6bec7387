// Item cards, and arrow-key navigation in lists and grids.

import { dispatchShortcut, h } from "./dom.js";
import { formatPercent, renderChip } from "./format.js";
import { openInspector } from "./inspector.js";
import { getRenderer } from "./items/index.js";

export const DIRECTIONS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

export function renderLabelStatus({ standing: labelStatus, label, predicted, confidence }) {
  if (label != null) return renderChip(label);
  if (labelStatus !== "unlabelled") return h("span", { class: "note" }, labelStatus);
  if (predicted == null) return null;
  return h(
    "span",
    { class: "note guess" },
    renderChip(predicted),
    confidence != null && (confidence < 0.5 ? "unsure" : formatPercent(confidence)),
  );
}

/** Render `card` as a button that opens the inspector, unless `props` overrides `onclick`. */
export const renderCard = (card, props = {}, footer = renderLabelStatus(card)) =>
  h(
    "button",
    {
      type: "button",
      class: "tile",
      "data-stop": card.id,
      onclick: () => openInspector(card.id),
      ...props,
    },
    getRenderer(card).renderTile(card),
    h(
      "span",
      { class: "foot" },
      footer,
      h("bdi", { class: "note clip id", title: card.title }, card.title.replace(/^item /, "")),
    ),
  );

export const renderGrid = (tiles) => h("div", { class: "grid" }, tiles);

/** Return the nearest candidate in direction `[dx, dy]`. `getPosition` returns an `[x, y]`. */
export function findNextInDirection([dx, dy], [x, y], candidates, getPosition) {
  let [best, minCost] = [null, Infinity];
  for (const candidate of candidates) {
    const [cx, cy] = getPosition(candidate);
    const projection = (cx - x) * dx + (cy - y) * dy;
    const cost = projection + 3 * Math.abs((cx - x) * dy + (cy - y) * dx);
    if (projection > 1 && cost < minCost) [best, minCost] = [candidate, cost];
  }
  return best;
}

/** Move the focus among the elements of `root` that have `data-stop`. */
export function handleArrowKeys(root, event) {
  const getTopLeft = (element) => {
    const { left, top } = element.getBoundingClientRect();
    return [left, top];
  };
  const moveFocus = () => {
    const controls = [...root.querySelectorAll("[data-stop]")];
    const focused = controls.find((control) => control === document.activeElement);
    if (!focused) return controls[0]?.focus();
    const [origin, direction] = [getTopLeft(focused), DIRECTIONS[event.key]];
    const candidates = direction[0]
      ? controls.filter((control) => Math.abs(getTopLeft(control)[1] - origin[1]) < 20)
      : controls;
    const fallback = direction[0] ? controls[controls.indexOf(focused) + direction[0]] : null;
    (findNextInDirection(direction, origin, candidates, getTopLeft) ?? fallback)?.focus();
  };
  dispatchShortcut(
    event,
    Object.fromEntries(Object.keys(DIRECTIONS).map((key) => [key, moveFocus])),
  );
}
