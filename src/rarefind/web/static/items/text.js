// The free text renderer, with the nearest labelled texts.

import { createButton, h } from "../dom.js";
import { renderChip } from "../format.js";
import * as table from "./table.js";

const [SHORT_TEXT_LENGTH, COLLAPSE_LENGTH] = [240, 1600]; // characters

export const isFreeText = (cell) => cell.role === "text";

export const { renderTile } = table;

export function renderFull({ cells, neighbours = [] }) {
  const [textCells, otherCells] = [
    cells.filter(isFreeText),
    cells.filter((cell) => !isFreeText(cell)),
  ];
  const textBlocks = textCells.map(({ column, value }) =>
    h(
      "div",
      {},
      h("h3", {}, column),
      h("p", { dir: "auto", class: value?.length < SHORT_TEXT_LENGTH && "brief" }, value),
    ),
  );
  const isLong = textCells.some(({ value }) => value?.length > COLLAPSE_LENGTH);
  const textContainer = h("div", { class: isLong ? "prose folded" : "prose" }, textBlocks);
  const toggleCollapsed = () => textContainer.classList.toggle("folded");
  const renderNeighbour = ({ label, values }) =>
    h(
      "li",
      {},
      renderChip(label),
      h("p", { dir: "auto" }, textCells.map(({ column }) => values[column]).join(" ")),
    );
  return [
    textCells.length > 0 && textContainer,
    isLong &&
      createButton("Show or fold the whole text", toggleCollapsed, {
        class: "quiet enlarge",
        key: "+",
      }),
    textCells.length > 0 &&
      neighbours.length > 0 &&
      h(
        "div",
        { class: "near-texts" },
        h("h3", {}, "Nearest labelled"),
        h("ul", {}, neighbours.map(renderNeighbour)),
      ),
    table.renderFull({ cells: otherCells, neighbours }),
  ];
}
