// A small histogram of a column, with the item's bin highlighted.

import { svg } from "../dom.js";
import { formatPercent } from "../format.js";

const [WIDTH, HEIGHT, BASELINE] = [80, 24, 19];

export function renderHistogram({ histogram: fractions = [], bars: binLabels, bar: currentBin }) {
  const [barWidth, maxFraction] = [Math.min(WIDTH / fractions.length, 16), Math.max(...fractions)];
  const barPaths = fractions.map((fraction, index) => {
    // The square-root scale keeps low-frequency bins visible.
    const height = fraction > 0 ? Math.max(BASELINE * Math.sqrt(fraction / maxFraction), 1.5) : 0;
    return `M${index * barWidth + 0.5} ${BASELINE}v${-height}h${barWidth - 1}v${height}z`;
  });
  const markerPath = `M${(currentBin + 0.5) * barWidth} ${BASELINE + 1}l3.5 4h-7z`;
  return svg(
    "svg",
    { class: "histogram", width: WIDTH, height: HEIGHT, "aria-hidden": "true" },
    svg(
      "title",
      {},
      fractions
        .map((fraction, index) => `${binLabels[index]}: ${formatPercent(fraction)}`)
        .join("\n"),
    ),
    svg("path", { d: barPaths.join("") }),
    currentBin != null && svg("path", { class: "here", d: barPaths[currentBin] + markerPath }),
  );
}
