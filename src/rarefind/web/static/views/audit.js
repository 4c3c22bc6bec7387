// The audit panel: the form that starts an audit, and the estimates from its random sample.

import { saveAction } from "../actions.js";
import { getJson } from "../api.js";
import { createButton, h, setChildren } from "../dom.js";
import {
  formatCount,
  formatInteger,
  formatPercent,
  renderChip,
  renderMeter,
  renderStatistic,
} from "../format.js";
import { isOwner } from "../identity.js";
import { setChildrenKeepingFocus } from "../redraw.js";
import { navigate } from "../shell.js";
import { createLoader } from "../states.js";
import { getClassColour, store } from "../store.js";

const INTRO_TEXT =
  "Questions seek out the unusual, so they cannot say how good the predictions are. An audit asks " +
  "about a random sample of each predicted class. You can end it early: the intervals are just wider.";
const LEGEND_TEXT =
  "Precision is the share of the items predicted to be in a class that really were. Items is how " +
  "many of the class the whole pool holds. Each interval holds the true figure 95 times in 100.";

/** The form persists across `refresh` calls, which preserves the value of `sizeInput`. */
export function createAuditPanel() {
  const sizeInput = h("input", {
    type: "number",
    min: 1,
    max: 100_000,
    value: 200,
    required: true,
  });
  const startButton = h("button", { "data-stop": "start" }, "Start an audit");
  async function handleSubmit(event) {
    event.preventDefault();
    if (await saveAction("api/start-audit", { size: sizeInput.valueAsNumber }, "Start an audit"))
      navigate("label");
  }
  const form = h(
    "form",
    { class: "buttons", onsubmit: handleSubmit },
    h("label", {}, "Items to check", sizeInput),
    startButton,
  );
  const [runningControls, reports] = [h("div", { class: "buttons" }), h("div", { class: "stack" })];
  const loadAudits = createLoader(
    reports,
    "Adding up",
    () => getJson("api/audits"),
    (audits) =>
      setChildren(
        reports,
        audits.length
          ? [audits.map(renderAuditReport), h("p", { class: "note" }, LEGEND_TEXT)]
          : h("p", { class: "note" }, INTRO_TEXT),
      ),
  );

  function refresh() {
    const { audit, classes_found } = store.status;
    [form.hidden, runningControls.hidden, startButton.disabled] = [
      Boolean(audit?.running),
      !audit?.running,
      !classes_found,
    ];
    setChildrenKeepingFocus(runningControls, audit?.running && renderRunningControls(audit));
    loadAudits();
  }

  const header = h("header", {}, h("h2", {}, "Audit"), isOwner() && form, runningControls);
  return { element: h("section", { class: "panel audit" }, header, reports), refresh };
}

const renderRunningControls = ({ left: remainingCount }) => [
  createButton(`Go on: ${formatInteger(remainingCount)} left`, () => navigate("label"), {
    class: "primary",
    "data-stop": "on",
  }),
  isOwner() &&
    createButton("End the audit", () => saveAction("api/end-audit", {}, "End the audit"), {
      "data-stop": "end",
    }),
];

function renderAuditReport({ answered, classes, new_classes, unfound_share, labels, time }) {
  const { items, labelled } = store.status;
  const timestamp = new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const renderInterval = ({ low, high }, formatValue) =>
    h("td", { class: "note" }, `${formatValue(low)} to ${formatValue(high)}`);
  const renderClassRow = ({ name, checked, precision, count: classSize, estimated }) =>
    h(
      "tr",
      {},
      h(
        "th",
        { scope: "row" },
        renderChip(name),
        new_classes.includes(name) && h("mark", {}, "New"),
      ),
      h("td", { class: "n", "data-name": "Checked" }, formatInteger(checked)),
      precision
        ? [
            h("td", { class: "n", "data-name": "Precision" }, formatPercent(precision.estimate)),
            renderInterval(precision, formatPercent),
            h("td", {}, renderMeter(precision.low, precision.high, getClassColour(name))),
          ]
        : h("td", { class: "note", colspan: 3 }, "None was checked"),
      h(
        "td",
        { class: estimated ? "n" : "n note", "data-name": "Items" },
        estimated ? formatInteger(classSize.estimate) : "not estimated",
      ),
      renderInterval(classSize, formatInteger),
    );
  const headings = [
    ["Class"],
    ["Checked", "n"],
    ["Precision", "n"],
    ["95% interval"],
    [],
    ["Items", "n"],
    ["95% interval"],
  ];
  return [
    h(
      "h3",
      {},
      `${timestamp}: ${formatCount(answered, "answer")}, on the model of ${formatCount(labels, "label")}. Today's has ${formatInteger(labelled)}.`,
    ),
    renderStatistic(
      `At most ${formatPercent(unfound_share)}`,
      `of the pool is in classes unknown when the audit began, with 95% confidence. That is up to ${formatInteger(Math.ceil(unfound_share * items))} of its ${formatCount(items, "item")}.`,
    ),
    h(
      "div",
      { class: "scroll" },
      h(
        "table",
        { class: "estimates" },
        h(
          "thead",
          {},
          h(
            "tr",
            {},
            headings.map(([text, className]) => h(text ? "th" : "td", { class: className }, text)),
          ),
        ),
        h("tbody", {}, classes.map(renderClassRow)),
      ),
    ),
  ];
}
