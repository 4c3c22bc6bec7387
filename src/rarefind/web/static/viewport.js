// Zooming and panning an element's contents, by wheel, drag or key.

/** Call `onChange()` after each pan or zoom. A content point `p` maps to `p * scale + (x, y)`. */
export function createViewport(element, onChange) {
  const view = { x: 0, y: 0, scale: 1, wasDragged: false, pan, zoom };

  function pan(dx, dy) {
    const clampOffset = (offset, size) => Math.min(0, Math.max(size * (1 - view.scale), offset));
    view.x = clampOffset(view.x + dx, element.clientWidth);
    view.y = clampOffset(view.y + dy, element.clientHeight);
    onChange();
  }

  /** Zoom by `factor` about the fixed point `(x, y)`. */
  function zoom(factor, [x, y] = [element.clientWidth / 2, element.clientHeight / 2]) {
    const clampedFactor = Math.min(64, Math.max(1, view.scale * factor)) / view.scale;
    view.scale *= clampedFactor;
    pan((x - view.x) * (1 - clampedFactor), (y - view.y) * (1 - clampedFactor));
  }

  let dragDistance = 0;
  element.addEventListener("pointerdown", () => (dragDistance = 0));
  element.addEventListener("pointermove", ({ buttons, movementX, movementY }) => {
    if (buttons !== 1) return;
    dragDistance += Math.hypot(movementX, movementY);
    pan(movementX, movementY);
  });
  element.addEventListener("pointerup", () => (view.wasDragged = dragDistance > 4));
  element.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      zoom(Math.exp(-event.deltaY / 400), [event.offsetX, event.offsetY]);
    },
    { passive: false },
  );
  return view;
}
