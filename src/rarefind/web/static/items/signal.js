// The signal renderer: a window plotted in its context. Audio adds a spectrogram and a player.

import { buildUrl, getJson } from "../api.js";
import { h, setChildren, svg } from "../dom.js";
import { renderChip } from "../format.js";

const renderImage = (id, size, props) =>
  h("img", { src: buildUrl("api/picture", { id, size }), alt: "", ...props });

export const renderTile = ({ id }) => renderImage(id, 256, { class: "still", loading: "lazy" });

export function renderFull({ id, cells, neighbours = [] }) {
  const plots = h("div", { class: "traces" });
  const locationCells = cells.filter(({ column }) =>
    ["file", "series", "start", "end"].includes(column),
  );
  const caption = locationCells.map(({ column, value }) => `${column} ${value}`).join(", ");
  getJson("api/details", { id }).then(
    ({ channels, own: windowBounds, sound }) =>
      setChildren(
        plots,
        (sound || !channels) && renderImage(id, 1024, { class: "subject", alt: `Stretch ${id}` }),
        Object.entries(channels ?? {}).map(([name, envelope]) =>
          renderChannel(name, envelope, windowBounds),
        ),
        sound && h("audio", { controls: true, src: buildUrl("api/media", { id }) }),
        h("bdi", { class: "note" }, caption),
      ),
    () => setChildren(plots, h("p", { class: "warning" }, "This stretch can no longer be read.")),
  );
  const renderNeighbour = (neighbour) =>
    h("li", {}, renderTile(neighbour), renderChip(neighbour.label));
  const neighbourList =
    neighbours.length > 0 &&
    h("div", {}, h("h3", {}, "Nearest labelled"), h("ul", {}, neighbours.map(renderNeighbour)));
  return h("div", { class: "footage" }, plots, neighbourList);
}

/** `envelope` holds `[min, max]` for each point. The window `[start, end]` is shaded. */
function renderChannel(name, envelope, [start, end]) {
  const [low, high] = [Math.min(...envelope.flat()), Math.max(...envelope.flat())];
  const scaleY = (value) => 0.97 - (0.94 * (value - low)) / (high - low || 1);
  const scaleX = (index) => index / Math.max(envelope.length - 1, 1);
  const points = envelope.flatMap((pair, index) =>
    pair.map((value) => `${scaleX(index)},${scaleY(value)}`),
  );
  const roundValue = (value) => Number(value.toPrecision(4));
  return h(
    "figure",
    {},
    h(
      "figcaption",
      { class: "note" },
      h("bdi", {}, name),
      `, ${roundValue(low)} to ${roundValue(high)}`,
    ),
    svg(
      "svg",
      { viewBox: "0 0 1 1", preserveAspectRatio: "none", role: "img", "aria-label": name },
      svg("rect", { x: start, width: end - start, height: 1 }),
      svg("polyline", { points: points.join(" ") }),
    ),
  );
}
