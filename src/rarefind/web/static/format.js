// Formatting of numbers and class names.

import { h } from "./dom.js";
import { getClassColour } from "./store.js";

const INTEGER_FORMAT = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const PERCENT_FORMAT = new Intl.NumberFormat("en", {
  style: "percent",
  maximumSignificantDigits: 2,
});
const COLLATOR = new Intl.Collator(undefined, { numeric: true });

export const formatInteger = (number) => INTEGER_FORMAT.format(number);

export const pluralise = (count, singular, plural = `${singular}s`) =>
  count === 1 ? singular : plural;

export const formatCount = (count, ...nounForms) =>
  `${formatInteger(count)} ${pluralise(count, ...nounForms)}`;

/** Format a `fraction` in [0, 1] with two significant digits, never rounding up to 100%. */
export function formatPercent(fraction) {
  if (fraction > 0.99 && fraction < 1) return `${Math.min(100 * fraction, 99.9).toFixed(1)}%`;
  return PERCENT_FORMAT.format(fraction);
}

export const compareByName = (a, b) => COLLATOR.compare(a.name, b.name);

export const capitalise = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** An item's title for the start of a line. The name of a key column keeps its letter case. */
export const formatHeading = ({ title }) => title.replace(/^(item|row) /, capitalise);

export const renderSwatch = (name) =>
  h("span", { class: "swatch", style: { "--colour": getClassColour(name) } });

export const renderChip = (name) =>
  h("span", { class: "chip", title: name }, renderSwatch(name), h("bdi", { class: "clip" }, name));

export const renderStatistic = (value, caption) =>
  h("div", { class: "figure" }, h("b", {}, value), h("span", {}, caption));

/** Render a bar from `low` to `high`, both in [0, 1]. */
export const renderMeter = (low, high, colour = "var(--accent)") =>
  h(
    "span",
    { class: "meter", "aria-hidden": "true", style: { "--colour": colour } },
    h("span", { style: { left: `${100 * low}%`, width: `${100 * (high - low)}%` } }),
  );
