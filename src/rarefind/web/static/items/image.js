// The image renderer: a preview, the nearest labelled images and the other columns.

import { buildUrl, getJson } from "../api.js";
import { createKeyHint, h } from "../dom.js";
import { renderChip } from "../format.js";
import * as text from "./text.js";
import { showZoomDialog } from "./zoom.js";

const [THUMBNAIL_SIZE, PREVIEW_SIZE, ZOOM_SIZE] = [256, 1024, 4096]; // Longest side, px.
const MAX_MAGNIFICATION = 24; // Greater upscaling makes a small image harder to read.

const buildImageUrl = (id, size) => buildUrl("api/picture", { id, size });

export const renderTile = ({ id }) =>
  h("img", { src: buildImageUrl(id, THUMBNAIL_SIZE), alt: "", loading: "lazy" });

/** Keep `overlay` on a region, given as fractions of an `image` that is scaled to fit its box. */
function trackRegion(overlay, image, [left, top, right, bottom]) {
  new ResizeObserver(() => {
    const { naturalWidth, naturalHeight, offsetWidth, offsetHeight } = image;
    const scale = Math.min(offsetWidth / naturalWidth, offsetHeight / naturalHeight);
    const [width, height] = [scale * naturalWidth, scale * naturalHeight];
    Object.assign(overlay.style, {
      left: `${image.offsetLeft + (offsetWidth - width) / 2 + left * width}px`,
      top: `${image.offsetTop + (offsetHeight - height) / 2 + top * height}px`,
      width: `${(right - left) * width}px`,
      height: `${(bottom - top) * height}px`,
    });
    overlay.hidden = false;
  }).observe(image.parentElement ?? image);
}

export function renderFull({ id, cells, neighbours = [] }) {
  const image = h("img", {
    class: "subject",
    src: buildImageUrl(id, PREVIEW_SIZE),
    alt: `Picture of item ${id}`,
    onload: () =>
      image.style.setProperty(
        "--most",
        `${MAX_MAGNIFICATION * Math.max(image.naturalWidth, image.naturalHeight)}px`,
      ),
    onerror: () => image.replaceWith(h("span", { class: "bad" }, "The picture could not be read.")),
  });
  const overlay = h("span", { class: "region", hidden: true, title: "The most unusual region" });
  Promise.all([getJson("api/details", { id }), image.decode()]).then(
    ([{ region }]) => region && trackRegion(overlay, image, region),
    () => {}, // The image is already displayed.
  );
  const handleClick = () => showZoomDialog(buildImageUrl(id, ZOOM_SIZE), `Item ${id}`);
  const hint = h("span", { class: "hint" }, "Zoom", createKeyHint("+"));
  const isInformative = ({ value, histogram }) => histogram?.length || (value && value !== id);
  const renderNeighbour = (neighbour) =>
    h("li", {}, renderTile(neighbour), renderChip(neighbour.label));
  return [
    h(
      "div",
      { class: "pictures" },
      h("button", { type: "button", class: "enlarge", onclick: handleClick }, image, overlay, hint),
      neighbours.length > 0 &&
        h("div", {}, h("h3", {}, "Nearest labelled"), h("ul", {}, neighbours.map(renderNeighbour))),
    ),
    text.renderFull({ cells: cells.filter(isInformative), neighbours }),
  ];
}
