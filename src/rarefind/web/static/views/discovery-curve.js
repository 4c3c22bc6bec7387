// The discovery curve: classes found against labels given.

import { h, svg } from "../dom.js";
import { formatCount, formatInteger } from "../format.js";

export function renderDiscoveryCurve(
  { curve: { path, dots: points, across: xTicks, up: yTicks }, classes, labelled },
  { isCompact } = {},
) {
  const chart = svg(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
    !isCompact && svg("path", { class: "rule", d: yTicks.map(([, y]) => `M0 ${y}H100`).join("") }),
    svg("path", { class: "area", d: `${path}V100z` }),
    svg("path", { class: "stairs", d: path }),
  );
  if (isCompact) return h("div", { class: "curve small", "aria-hidden": "true" }, chart);
  const renderPoint = ([x, y], index) => {
    const { name, colour, found_at } = classes[index];
    const style = { left: `${x}%`, top: `${y}%`, "--colour": colour };
    return h("span", { class: "swatch", style, title: `${name}: found at label ${found_at}` });
  };
  const ariaLabel = `${formatCount(classes.length, "class", "classes")} found in ${formatCount(labelled, "label")}`;
  return h(
    "div",
    { class: "curve", role: "img", "aria-label": ariaLabel },
    chart,
    xTicks.map(([tick, x]) =>
      h("span", { class: "across", style: { left: `${x}%` } }, formatInteger(tick)),
    ),
    yTicks.map(([tick, y]) =>
      h("span", { class: "up", style: { top: `${y}%` } }, formatInteger(tick)),
    ),
    points.map(renderPoint),
    h("span", { class: "axis" }, "labels given"),
  );
}
