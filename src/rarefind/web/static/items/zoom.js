// A dialog for zooming and panning a full-size image.

import { showModal } from "../dialogs.js";
import { dispatchShortcut, h } from "../dom.js";
import { createViewport } from "../viewport.js";

const PAN_STEP_PX = 80;

export function showZoomDialog(src, title) {
  const image = h("img", { src, alt: title });
  const frame = h("div", { class: "frame", tabindex: 0, autofocus: true }, image);
  const view = createViewport(frame, () => {
    image.style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.scale})`;
  });
  const handleKeydown = (event) =>
    dispatchShortcut(event, {
      "+": () => view.zoom(1.5),
      "=": () => view.zoom(1.5),
      "-": () => view.zoom(1 / 1.5),
      ArrowLeft: () => view.pan(PAN_STEP_PX, 0),
      ArrowRight: () => view.pan(-PAN_STEP_PX, 0),
      ArrowUp: () => view.pan(0, PAN_STEP_PX),
      ArrowDown: () => view.pan(0, -PAN_STEP_PX),
    });
  const hint = h(
    "p",
    { class: "note" },
    "Zoom with + and - or the wheel. Move with the arrows, or drag.",
  );
  return showModal(title, { class: "zoom", onkeydown: handleKeydown }, () => [frame, hint]);
}
