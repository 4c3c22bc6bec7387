// The table row renderer. It compares the most anomalous cells with the pool and the nearest
// labelled rows, and then lists all cells in source order, so that column positions are stable.

import { createButton, createKeyHint, h, setChildren } from "../dom.js";
import { formatCount, formatInteger, renderChip } from "../format.js";
import { renderHistogram } from "./histogram.js";

const [MAX_NARROW_COLUMNS, TOP_COLUMN_COUNT, MAX_LISTED_COLUMNS] = [14, 8, 300]; // columns
const RARITY_THRESHOLD = 0.45;
let compareAll = false;

export function renderTile({ highlights, summary }) {
  if (!highlights?.length) return h("span", { class: "summary", dir: "auto" }, summary);
  const renderHighlight = ([column, value]) => [
    h("bdi", { class: "clip" }, column),
    h("b", { class: "clip" }, renderValue(value)),
  ];
  return h("span", { class: "highlights" }, highlights.map(renderHighlight));
}

export function renderFull({ cells, neighbours = [] }) {
  if (!cells.some((cell) => cell.histogram?.length)) return renderCellList(cells);
  if (cells.length <= MAX_NARROW_COLUMNS) return renderComparison(cells, neighbours);
  const element = h("div", { class: "wide-row" });
  function render() {
    const toggleText = compareAll
      ? "Compare only the unusual"
      : `Compare all ${formatCount(cells.length, "column")}`;
    const toggleButton = createButton(
      [toggleText, createKeyHint("+")],
      () => render((compareAll = !compareAll)),
      {
        class: "quiet enlarge",
      },
    );
    const title =
      cells.length > MAX_LISTED_COLUMNS
        ? `The first ${formatInteger(MAX_LISTED_COLUMNS)} columns`
        : "The whole row";
    const heading = h("header", {}, h("h3", {}, !compareAll && title), toggleButton);
    if (compareAll) return setChildren(element, renderComparison(cells, neighbours), heading);
    return setChildren(
      element,
      renderComparison(cells.slice(0, TOP_COLUMN_COUNT), neighbours),
      heading,
      renderCellList(cells),
    );
  }
  return render();
}

/** Render a compact list of column names and values. */
export function renderCellList(cells) {
  const renderCell = (cell) =>
    h(
      "div",
      { class: getEmphasisClass(cell), title: `${cell.column}: ${cell.value ?? ""}` },
      h("dt", { class: "clip" }, h("bdi", {}, cell.column)),
      h("dd", { class: "clip" }, renderValue(cell.value)),
    );
  const sortedCells = cells
    .toSorted((a, b) => a.position - b.position)
    .slice(0, MAX_LISTED_COLUMNS);
  return h(
    "dl",
    { class: cells.length <= MAX_NARROW_COLUMNS ? "listed few" : "listed" },
    sortedCells.map(renderCell),
  );
}

function renderComparison(cells, neighbours) {
  const renderNeighbourHeader = ({ label }, index) =>
    h(
      "th",
      { class: "near" },
      h("span", { class: "ordinal" }, index ? "then" : "Nearest"),
      renderChip(label),
    );
  const headerRow = h(
    "tr",
    {},
    h("th", { class: "column" }, "Most unusual first"),
    h("th", { class: "value" }, "This item"),
    h("th", { class: "pool" }, "Against the pool"),
    neighbours.map(renderNeighbourHeader),
  );
  const rows = cells.map((cell) => renderComparisonRow(cell, neighbours));
  const maxValueLength = cells.reduce(
    (maxLength, { value }) => Math.max(maxLength, value?.length ?? 0),
    0,
  );
  const table = h(
    "table",
    { style: { "--longest": maxValueLength } },
    h("thead", {}, headerRow),
    h("tbody", {}, rows),
  );
  return h("div", { class: "cells scroll" }, table);
}

function renderComparisonRow(cell, neighbours) {
  const renderNeighbourCell = ({ values }) => {
    const value = values[cell.column];
    return h(
      "td",
      { class: value === cell.value ? "near same" : "near", title: value },
      renderValue(value),
    );
  };
  const typicalText =
    cell.typical != null &&
    !isTypical(cell) &&
    `${cell.role === "category" ? "usually" : "median"} ${cell.typical}`;
  const notes = [cell.note, typicalText]
    .filter(Boolean)
    .map((text) => h("span", { class: "clip", title: text }, text));
  return h(
    "tr",
    { class: getEmphasisClass(cell) },
    h("th", { class: "column", scope: "row", title: cell.column }, h("bdi", {}, cell.column)),
    h("td", { class: "value" }, renderValue(cell.value)),
    h(
      "td",
      { class: "pool" },
      h("div", {}, renderHistogram(cell), h("span", { class: "note" }, notes)),
    ),
    neighbours.map(renderNeighbourCell),
  );
}

const isTypical = ({ value, typical }) =>
  typical != null && (value === typical || parseFloat(value) === Number(typical));

const getEmphasisClass = (cell) =>
  cell.rarity >= RARITY_THRESHOLD ? "striking" : isTypical(cell) && "typical";

const renderValue = (value) =>
  value == null || value === "" ? h("i", { class: "note" }, "empty") : h("bdi", {}, value);
