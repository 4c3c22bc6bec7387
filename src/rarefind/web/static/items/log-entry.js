// The log entry renderer: highlighted parameters, the template's occurrences and context lines.

import { getJson } from "../api.js";
import { h, setChildren, svg } from "../dom.js";
import { formatInteger, renderChip } from "../format.js";
import * as table from "./table.js";

const [WIDTH, HEIGHT] = [600, 40];

export const isLogMessage = (cell) => cell.role === "message";

export const { renderTile } = table;

export function renderFull({ id, cells, neighbours = [] }) {
  const { column, value } = cells.find(isLogMessage);
  const fields = cells.filter((cell) => cell.column !== column);
  const [entry, context] = [h("p", { class: "log-text entry" }, value), h("div")];
  const renderDetails = (details) => {
    const renderPart = ([text, className]) =>
      className ? h("mark", { class: className }, text) : text;
    if (details.parts) setChildren(entry, details.parts.map(renderPart));
    if (details.bars) setChildren(context, renderOccurrences(details), renderContextLines(details));
  };
  getJson("api/details", { id }).then(renderDetails, () => {}); // The entry is already displayed.
  const renderNeighbour = ({ label, values }) =>
    h("li", {}, renderChip(label), h("p", { class: "log-text" }, values[column]));
  return [
    h("div", { class: "log" }, entry, context),
    neighbours.length > 0 &&
      h(
        "div",
        { class: "near-texts" },
        h("h3", {}, "Nearest labelled"),
        h("ul", {}, neighbours.map(renderNeighbour)),
      ),
    table.renderFull({ cells: fields, neighbours }),
  ];
}

function renderOccurrences({ alike: templateCount, bars, bar: currentBin, times }) {
  const [barWidth, maxCount] = [WIDTH / bars.length, Math.max(...bars)];
  const barPaths = bars.map((count, index) => {
    const height = count && Math.max(HEIGHT * Math.sqrt(count / maxCount), 3);
    return `M${index * barWidth} ${HEIGHT}v${-height}h${barWidth - 1}v${height}z`;
  });
  const timeRange = times.first && times.last ? `, from ${times.first} to ${times.last}` : "";
  return [
    h(
      "h3",
      {},
      templateCount > 1
        ? `${formatInteger(templateCount)} entries have this shape${timeRange}`
        : "No other entry has this shape",
    ),
    svg(
      "svg",
      {
        class: "histogram",
        viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
        preserveAspectRatio: "none",
        "aria-hidden": "true",
      },
      svg("path", { d: barPaths.join("") }),
      svg("path", { class: "here", d: barPaths[currentBin] }),
    ),
    h(
      "p",
      { class: "note ends" },
      h("span", {}, times.start ?? "Start of the log"),
      h("span", {}, times.end ?? "End"),
    ),
  ];
}

const renderContextLines = (details) => [
  h("h3", {}, "The lines around it"),
  h(
    "ol",
    { class: "log-text around" },
    details.around.map(({ text, here: isCurrent }) =>
      h("li", { "aria-current": isCurrent && "true" }, text),
    ),
  ),
];
