// The progress view: the discovery forecast, the discovery curve and the audit.

import { createButton, h, setChildren } from "../dom.js";
import {
  formatCount,
  formatInteger,
  formatPercent,
  pluralise,
  renderMeter,
  renderStatistic,
} from "../format.js";
import { handleArrowKeys } from "../grid.js";
import { isOwner } from "../identity.js";
import { setChildrenKeepingFocus } from "../redraw.js";
import { store } from "../store.js";
import { createAuditPanel } from "./audit.js";
import { renderDiscoveryCurve } from "./discovery-curve.js";
import { showExportDialog } from "./export.js";

export default { name: "progress", title: "Progress", open: openView };

function openView(root) {
  const [overview, auditPanel] = [h("div", { class: "stack" }), createAuditPanel()];
  const refresh = () => (
    setChildrenKeepingFocus(overview, renderOverview(store.status)), auditPanel.refresh()
  );
  setChildren(root, overview, auditPanel.element);
  refresh();
  return { refresh, handleKeydown: (event) => handleArrowKeys(root, event) };
}

function renderOverview(status) {
  const { classes_found, labelled, items, skipped, junk, unmatched } = status;
  const unmatchedWarning = `The source no longer has ${formatCount(unmatched.length, "labelled item")}. Their labels are kept and exported, and teach nothing: `;
  return [
    h(
      "header",
      {},
      h(
        "div",
        { class: "figures" },
        renderStatistic(
          formatInteger(classes_found),
          `${pluralise(classes_found, "class", "classes")} found`,
        ),
        renderStatistic(formatInteger(labelled), pluralise(labelled, "label")),
        renderStatistic(formatInteger(items), pluralise(items, "item")),
        skipped > 0 && renderStatistic(formatInteger(skipped), "skipped"),
        junk > 0 && renderStatistic(formatInteger(junk), "junk"),
      ),
      isOwner() && createButton("Export or report", showExportDialog, { "data-stop": "export" }),
    ),
    unmatched.length > 0 &&
      h(
        "p",
        { class: "warning" },
        unmatchedWarning,
        unmatched.slice(0, 20).join(", "),
        unmatched.length > 20 && "…",
      ),
    h(
      "div",
      { class: "pair" },
      renderForecast(status),
      h("section", { class: "panel" }, h("h2", {}, "Classes found"), renderDiscoveryCurve(status)),
    ),
  ];
}

function renderForecast({ chance_of_new_class: probability, advice, classes, labelled }) {
  const latestClass = classes.at(-1);
  const labelsSinceDiscovery = latestClass && labelled - latestClass.found_at;
  return h(
    "section",
    { class: "panel outlook" },
    h("h2", {}, "Am I done?"),
    h("p", { class: "advice" }, advice),
    probability != null && [
      renderStatistic(
        formatPercent(probability),
        "chance that the next 25 questions reveal a new class",
      ),
      renderMeter(0, probability),
      h("p", { class: "note" }, "It is judged from how often your recent answers brought one."),
    ],
    latestClass &&
      h(
        "p",
        { class: "note" },
        "The latest class, ",
        h("b", {}, latestClass.name),
        `, was found ${labelsSinceDiscovery ? `${formatCount(labelsSinceDiscovery, "label")} ago` : "just now"}.`,
      ),
  );
}
