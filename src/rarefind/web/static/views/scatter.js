// A canvas scatter plot with zoom, hover and arrow-key navigation.

import { dispatchShortcut, h } from "../dom.js";
import { DIRECTIONS, findNextInDirection } from "../grid.js";
import { store } from "../store.js";
import { createViewport } from "../viewport.js";

const [MARGIN_PX, HIT_RADIUS_PX] = [18, 14]; // pixels
const UNCLASSIFIED_COLOUR = "#98a0ab";

const getPointClass = (point) => point.label ?? point.predicted;

export function createScatterPlot({ onHover, onOpen }) {
  const canvas = h("canvas", { tabindex: 0, role: "application", "aria-label": "Map of the pool" });
  const view = createViewport(canvas, drawCanvas);
  let [points, activePoint, selectedClass, width, height] = [[], null, null, 0, 0];

  const listSelectablePoints = () =>
    points.filter((point) => selectedClass === null || getPointClass(point) === selectedClass);
  const toCanvasPosition = ({ x, y }) => [
    (MARGIN_PX + x * (width - 2 * MARGIN_PX)) * view.scale + view.x,
    (MARGIN_PX + y * (height - 2 * MARGIN_PX)) * view.scale + view.y,
  ];

  function drawCanvas() {
    [width, height] = [canvas.clientWidth, canvas.clientHeight];
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const context = canvas.getContext("2d");
    const colours = new Map(store.status.classes.map(({ name, colour }) => [name, colour]));
    const traceCircle = (point, radius) => (
      context.beginPath(), context.arc(...toCanvasPosition(point), radius, 0, 2 * Math.PI)
    );
    context.scale(devicePixelRatio, devicePixelRatio);
    context.strokeStyle = getComputedStyle(canvas).color;
    for (const point of points) {
      const isLabelled = point.label != null;
      context.globalAlpha =
        selectedClass !== null && getPointClass(point) !== selectedClass
          ? 0.06
          : isLabelled
            ? 1
            : 0.7;
      context.fillStyle = colours.get(getPointClass(point)) ?? UNCLASSIFIED_COLOUR;
      traceCircle(point, isLabelled ? 4.5 : 2.6);
      context.fill();
      if (isLabelled) context.stroke();
    }
    if (!activePoint) return;
    [context.globalAlpha, context.lineWidth] = [1, 2];
    traceCircle(activePoint, 9);
    context.stroke();
  }

  function activatePoint(point) {
    if (!point || point === activePoint) return;
    activePoint = point;
    onHover(point.id);
    drawCanvas();
  }

  function findNearestPoint([x, y], maxDistance) {
    let best = null;
    for (const candidate of listSelectablePoints()) {
      const [px, py] = toCanvasPosition(candidate);
      const distance = Math.hypot(px - x, py - y);
      if (distance <= maxDistance) [best, maxDistance] = [candidate, distance];
    }
    return best;
  }

  /** Move at least 6 px, so that dense clusters can be crossed. Zooming in gives finer steps. */
  function moveActivePoint({ key }) {
    canvas.focus();
    if (!activePoint) return activatePoint(findNearestPoint([width / 2, height / 2], Infinity));
    const [[x, y], [dx, dy]] = [toCanvasPosition(activePoint), DIRECTIONS[key]];
    activatePoint(
      findNextInDirection(
        [dx, dy],
        [x + 6 * dx, y + 6 * dy],
        listSelectablePoints(),
        toCanvasPosition,
      ),
    );
    const computePanOffset = (position, size) =>
      Math.min(Math.max(position, MARGIN_PX), size - MARGIN_PX) - position;
    view.pan(
      computePanOffset(toCanvasPosition(activePoint)[0], width),
      computePanOffset(toCanvasPosition(activePoint)[1], height),
    );
  }

  canvas.addEventListener("pointermove", ({ offsetX, offsetY }) =>
    activatePoint(findNearestPoint([offsetX, offsetY], HIT_RADIUS_PX)),
  );
  canvas.addEventListener("click", ({ offsetX, offsetY }) => {
    const hit = !view.wasDragged && findNearestPoint([offsetX, offsetY], HIT_RADIUS_PX);
    if (hit) onOpen(hit.id);
  });
  new ResizeObserver(drawCanvas).observe(canvas);

  const createZoomHandler = (factor) => () =>
    view.zoom(factor, activePoint ? toCanvasPosition(activePoint) : undefined);
  return {
    element: canvas,
    /** Draw large classes first and labelled items last, so that rare classes stay visible. */
    render(allPoints) {
      const groups = [...Map.groupBy(allPoints, getPointClass).values()].sort(
        (a, b) => b.length - a.length,
      );
      points = groups.flat().sort((a, b) => (a.label != null) - (b.label != null));
      drawCanvas();
    },
    highlightClass(name) {
      selectedClass = name;
      drawCanvas();
    },
    handleKeydown: (event) =>
      dispatchShortcut(event, {
        ...Object.fromEntries(Object.keys(DIRECTIONS).map((key) => [key, moveActivePoint])),
        "+": createZoomHandler(1.5),
        "=": createZoomHandler(1.5),
        "-": createZoomHandler(1 / 1.5),
        Enter: () => activePoint && onOpen(activePoint.id),
      }),
  };
}
