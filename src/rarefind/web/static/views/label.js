// The main view, which presents questions in sequence.

import { saveAction, undoLastAction } from "../actions.js";
import { getJson } from "../api.js";
import { createButton, dispatchShortcut, h, setChildren } from "../dom.js";
import {
  capitalise,
  formatCount,
  formatHeading,
  formatInteger,
  pluralise,
  renderChip,
  renderMeter,
  renderStatistic,
} from "../format.js";
import { isOwner } from "../identity.js";
import { createLabellingPanel, UNEXPECTED_CHANGE_DELAY_MS } from "../labelling-panel.js";
import { buildRoute, navigate, replaceRoute } from "../shell.js";
import { renderErrorState, renderFinishedState, renderLoadingState } from "../states.js";
import { emitEvent, findClass, store, trackClassName } from "../store.js";
import { renderDiscoveryCurve } from "./discovery-curve.js";
import { showExportDialog } from "./export.js";

let getLastLabel = () => null;

export default { name: "label", title: "Label", open: openView };

/** With a `targetClass`, questions come from active search for that class. */
function openView(root, targetClass) {
  const summaryLink = h("a", { class: "tally panel", href: buildRoute("progress") });
  let isAuditing = store.status.audit?.running;
  const onAnswer = ({ label }) => {
    if (label) getLastLabel = trackClassName(label);
    if (isAuditing && !store.status.audit.running) navigate("progress");
  };
  const targetPanel = h("div", { class: "aim panel" });
  const labellingPanel = createLabellingPanel({
    aside: [targetClass && targetPanel, summaryLink],
    onAnswer,
  });
  const getTargetName = trackClassName(targetClass);
  let [currentQuestion, latestRequestId] = [null, 0];

  async function loadNextQuestion(delayMs) {
    const requestId = ++latestRequestId;
    labellingPanel.disableInput();
    currentQuestion = null;
    const { question, item, error } = await getJson(
      "api/question",
      targetClass ? { collect: targetClass } : {},
    ).catch((error) => ({ error }));
    if (requestId !== latestRequestId) return;
    if (error)
      return setChildren(
        root,
        renderErrorState(
          error,
          startLabelling,
          isOwner() && createButton("Export labels", showExportDialog),
        ),
      );
    if (!question) return setChildren(root, renderCompletion()).querySelector("button").focus();
    if (!labellingPanel.element.isConnected) setChildren(root, labellingPanel.element);
    [currentQuestion, isAuditing] = [question, store.status.audit?.running];
    const suggestion = { name: question.suggested, confidence: question.confidence };
    labellingPanel.showItem(item, {
      heading: h("h2", { class: "large" }, capitalise(question.reason)),
      suggestion,
      delayMs,
    });
  }

  function startLabelling() {
    const explanation =
      "Reading the data and warming up the model. A large file takes longest the first time.";
    setChildren(root, renderLoadingState("Choosing a question", explanation));
    refresh(true);
  }

  /** A remote action keeps the displayed item, unless it answered that item. */
  async function refresh(isLocalChange) {
    setChildren(summaryLink, renderSummary(store.status));
    if (targetClass) replaceRoute("label", (targetClass = getTargetName() ?? targetClass));
    if (targetClass) setChildren(targetPanel, renderTargetStatus(targetClass));
    if (isLocalChange || !currentQuestion)
      return loadNextQuestion(isLocalChange === "stale" ? UNEXPECTED_CHANGE_DELAY_MS : 0);
    labellingPanel.refresh();
    const { id } = currentQuestion;
    const [card] = await getJson("api/cards", { id }).catch(() => []);
    if (
      currentQuestion?.id !== id ||
      store.isSaving ||
      (card?.standing ?? "unlabelled") === "unlabelled"
    )
      return;
    emitEvent("notice", `${formatHeading(card)} was answered elsewhere, so here is the next.`);
    loadNextQuestion(UNEXPECTED_CHANGE_DELAY_MS);
  }

  function handleKeydown(event, shellShortcuts) {
    const shortcuts = {
      ...shellShortcuts,
      ArrowLeft: undoLastAction,
      ".": () => (getLastLabel() ? navigate("more", getLastLabel()) : navigate("classes")),
    };
    if (labellingPanel.element.isConnected) labellingPanel.handleKeydown(event, shortcuts);
    else dispatchShortcut(event, shortcuts);
  }

  startLabelling();
  return { refresh, handleKeydown };
}

function renderTargetStatus(name) {
  const labelCount = findClass(name)?.count;
  const statusText = labelCount
    ? `${formatInteger(labelCount)} so far.`
    : "No item has this label now.";
  return [
    h(
      "div",
      {},
      h("p", {}, "Collecting ", renderChip(name)),
      h("p", { class: "note" }, statusText),
    ),
    createButton("Stop collecting", () => navigate("label")),
  ];
}

function renderSummary(status) {
  const { audit, classes_found, labelled } = status;
  if (audit?.running) {
    return [
      renderStatistic(
        `${formatInteger(audit.answered)} of ${formatInteger(audit.size)}`,
        "audit answers",
      ),
      renderMeter(0, audit.answered / audit.size),
      h("p", { class: "note" }, "A random sample, shown without the model's guess."),
    ];
  }
  return [
    h(
      "div",
      { class: "figures" },
      renderStatistic(
        formatInteger(classes_found),
        `${pluralise(classes_found, "class", "classes")} found`,
      ),
      renderStatistic(formatInteger(labelled), pluralise(labelled, "label")),
      renderDiscoveryCurve(status, { isCompact: true }),
    ),
    h("p", { class: "note" }, status.advice),
  ];
}

function renderCompletion() {
  const { labelled, classes_found, skipped } = store.status;
  const restoreSkipped = () => saveAction("api/revisit", {}, "Bring back the skipped items");
  return renderFinishedState(
    "Nothing is left to ask",
    `You found ${formatCount(classes_found, "class", "classes")} with ${formatCount(labelled, "label")}.`,
    isOwner() && createButton("Export", showExportDialog, { class: "primary" }),
    isOwner() &&
      skipped > 0 &&
      createButton(`Revisit ${formatCount(skipped, "skipped item")}`, restoreSkipped),
    createButton("See the classes", () => navigate("classes")),
  );
}
