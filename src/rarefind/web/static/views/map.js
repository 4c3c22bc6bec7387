// The map of the pool, with a legend and a preview of the hovered item.

import { getJson } from "../api.js";
import { h, setChildren } from "../dom.js";
import { formatCount, formatInteger, renderChip } from "../format.js";
import { renderCard } from "../grid.js";
import { openInspector } from "../inspector.js";
import { setChildrenKeepingFocus } from "../redraw.js";
import { createLoader } from "../states.js";
import { listClasses, store, trackClassName } from "../store.js";
import { createScatterPlot } from "./scatter.js";

const HOVER_DEBOUNCE_MS = 60;

export default { name: "map", title: "Map", open: openView };

function openView(root) {
  const preview = h("div", { class: "preview", "aria-live": "polite" });
  const legend = h("div", {
    class: "legend panel",
    role: "group",
    "aria-label": "Pick out a class",
  });
  const caption = h("p", { class: "note" });
  const plot = createScatterPlot({ onOpen: openInspector, onHover: handleHover });
  const layout = [
    h("div", { class: "plot panel" }, plot.element, caption),
    h("aside", {}, preview, legend),
  ];
  let [timer, getSelectedClass] = [null, () => null];

  function handleHover(id) {
    clearTimeout(timer);
    const timerId = (timer = setTimeout(async () => {
      const [card] = await getJson("api/cards", { id });
      if (timerId === timer) setChildren(preview, renderCard(card));
    }, HOVER_DEBOUNCE_MS));
  }

  function toggleClass(name) {
    getSelectedClass = getSelectedClass() === name ? () => null : trackClassName(name);
    renderSelection();
  }

  function renderSelection() {
    for (const legendButton of legend.children)
      legendButton.setAttribute("aria-pressed", legendButton.value === getSelectedClass());
    plot.highlightClass(getSelectedClass() ?? null);
  }

  const refresh = createLoader(
    root,
    "Drawing the map",
    () => getJson("api/map"),
    (points) => {
      const [classes, { items }] = [listClasses(), store.status];
      const sampleText =
        points.length < items
          ? `${formatInteger(points.length)} of ${formatCount(items, "item")}`
          : formatCount(items, "item");
      const renderLegendButton = ({ name }) =>
        h(
          "button",
          {
            class: "quiet",
            value: name,
            "data-stop": name,
            onclick: () => toggleClass(name),
          },
          renderChip(name),
        );
      setChildren(
        caption,
        `${sampleText}, coloured by predicted class, with rare classes over-represented. Similar items lie close, and labelled ones are ringed.`,
      );
      setChildrenKeepingFocus(legend, classes.map(renderLegendButton));
      legend.hidden = !classes.length;
      setChildren(
        preview,
        h(
          "p",
          { class: "note" },
          "Point at an item, or move with the arrow keys. A click or Enter opens it. Zoom with the wheel, or + and -.",
        ),
      );
      if (!plot.element.isConnected) setChildren(root, layout);
      plot.render(points);
      renderSelection();
    },
  );
  refresh();
  return { refresh, handleKeydown: plot.handleKeydown };
}
