// The video clip renderer. Frames arrive as a vertical sprite sheet, so no codec is needed.

import { buildUrl, getJson } from "../api.js";
import { createButton, createKeyHint, h, setChildren, svg } from "../dom.js";
import { renderChip } from "../format.js";

/** Format `seconds` as m:ss, or h:mm:ss. */
export function formatDuration(seconds) {
  const [wholeSeconds, minutes, hours] = [seconds % 60, (seconds / 60) % 60, seconds / 3600].map(
    Math.floor,
  );
  const padTwoDigits = (value) => String(value).padStart(2, "0");
  return hours
    ? `${hours}:${padTwoDigits(minutes)}:${padTwoDigits(wholeSeconds)}`
    : `${minutes}:${padTwoDigits(wholeSeconds)}`;
}

export const renderTile = ({ id }) =>
  h("img", {
    class: "still",
    src: buildUrl("api/picture", { id, size: 256 }),
    alt: "",
    loading: "lazy",
  });

export function renderFull({ id, neighbours = [] }) {
  const spriteSheet = h("img", {
    class: "subject",
    src: buildUrl("api/media", { id }),
    alt: `The frames of clip ${id}`,
  });
  const frameViewport = h("div", { class: "screen", hidden: true }, spriteSheet);
  const controls = h("div", { class: "controls" });
  const player = h("div", { class: "player" }, frameViewport, controls);
  Promise.all([getJson("api/details", { id }), spriteSheet.decode()]).then(
    ([clip]) => startPlayer(clip, spriteSheet, frameViewport, controls),
    () =>
      setChildren(
        player,
        h("p", { class: "warning" }, "The frames of this clip can no longer be read."),
      ),
  );
  const renderNeighbour = (neighbour) =>
    h("li", {}, renderTile(neighbour), renderChip(neighbour.label));
  const neighbourList =
    neighbours.length > 0 &&
    h("div", {}, h("h3", {}, "Nearest labelled"), h("ul", {}, neighbours.map(renderNeighbour)));
  return h("div", { class: "footage" }, player, neighbourList);
}

function startPlayer(
  { file, start, end, box, path = [], frames },
  spriteSheet,
  frameViewport,
  controls,
) {
  const seekSlider = h("input", {
    type: "range",
    min: 0,
    max: frames - 1,
    value: 0,
    "aria-label": "Frame",
    tabindex: -1,
  });
  const playButton = createButton("", () => setPlaying(!isPlaying), { class: "quiet enlarge" });
  const renderFrame = () =>
    spriteSheet.style.setProperty("translate", `0 ${(-100 * seekSlider.value) / frames}%`);
  let isPlaying;

  function setPlaying(shouldPlay) {
    isPlaying = shouldPlay;
    setChildren(playButton, shouldPlay ? "Pause" : "Play", createKeyHint("+"));
  }

  const timer = setInterval(
    () => {
      if (!frameViewport.isConnected) return clearInterval(timer);
      if (isPlaying) seekSlider.value = (Number(seekSlider.value) + 1) % frames;
      renderFrame();
    },
    (1000 * (end - start)) / frames,
  );
  seekSlider.addEventListener("input", () => (setPlaying(false), renderFrame()));
  setPlaying(!matchMedia("(prefers-reduced-motion: reduce)").matches);

  if (box) {
    const [left, top, right, bottom] = box;
    const bounds = { left, top, width: right - left, height: bottom - top };
    const style = Object.fromEntries(
      Object.entries(bounds).map(([property, fraction]) => [property, `${100 * fraction}%`]),
    );
    frameViewport.append(h("span", { class: "outline", title: "The most unusual motion", style }));
  }
  if (path.length > 2) {
    const svgProps = { class: "path", viewBox: "0 0 1 1", preserveAspectRatio: "none" };
    frameViewport.append(svg("svg", svgProps, svg("polyline", { points: path.join(" ") })));
  }
  frameViewport.style.setProperty(
    "--shape",
    (spriteSheet.naturalWidth * frames) / spriteSheet.naturalHeight,
  );
  frameViewport.hidden = false;
  setChildren(
    controls,
    playButton,
    seekSlider,
    h(
      "bdi",
      { class: "note clip", title: file },
      `${formatDuration(start)} to ${formatDuration(Math.ceil(end))} in ${file}`,
    ),
  );
}
