// The stream's question queue, its counts, and the classes that raise alarms.

import { buildPreconditions, saveAction, undoLastAction } from "../actions.js";
import { getJson } from "../api.js";
import { createButton, dispatchShortcut, h, setChildren } from "../dom.js";
import { capitalise, formatInteger, renderChip, renderStatistic } from "../format.js";
import { isOwner } from "../identity.js";
import { createLabellingPanel, UNEXPECTED_CHANGE_DELAY_MS } from "../labelling-panel.js";
import { setChildrenKeepingFocus } from "../redraw.js";
import { renderEmptyState, renderErrorState } from "../states.js";
import { store } from "../store.js";
import { showRenameDialog } from "../views/rename.js";

export default { name: "questions", title: "Questions", open: openView };

function openView(root) {
  const [counts, classList] = [h("div", { class: "stack" }), h("ul", { class: "marks" })];
  const streamPanel = h("div", { class: "stream panel" }, counts, classList);
  const asideContainer = h("div", { class: "holder" });
  const labellingPanel = createLabellingPanel({ aside: asideContainer });
  let [currentQuestion, latestRequestId, renderedClassesJson, version] = [null, 0, null, null];

  function showPlaceholder(placeholder) {
    setChildren(
      root,
      h(
        "div",
        { class: "desk" },
        h("section", { class: "stage panel" }, placeholder),
        h("aside", {}, streamPanel),
      ),
    );
  }

  async function loadNextQuestion(delayMs) {
    const requestId = ++latestRequestId;
    labellingPanel.disableInput();
    const { question, item, error } = await getJson("api/question").catch((error) => ({ error }));
    if (requestId !== latestRequestId) return;
    currentQuestion = question;
    if (error) return showPlaceholder(renderErrorState(error, () => loadNextQuestion()));
    if (!question)
      return showPlaceholder(
        renderEmptyState(
          "No question is waiting",
          "The next will appear here by itself. The stream does not wait for you.",
        ),
      );
    if (!labellingPanel.element.isConnected) setChildren(root, labellingPanel.element);
    if (streamPanel.parentNode !== asideContainer) setChildren(asideContainer, streamPanel);
    const suggestion = { name: question.suggested, confidence: question.confidence };
    labellingPanel.showItem(item, {
      heading: h("h2", { class: "large" }, capitalise(question.reason)),
      suggestion,
      delayMs,
    });
  }

  /** Advance if another tab or a script has answered the displayed question, for item `id`. */
  async function advanceIfAnswered(id) {
    const [card] = await getJson("api/cards", { id }).catch(() => []);
    if (card && card.standing !== "unlabelled" && currentQuestion?.id === id)
      loadNextQuestion(UNEXPECTED_CHANGE_DELAY_MS);
  }

  function refresh(isLocalChange) {
    const { status } = store;
    setChildren(counts, renderSummary(status.activity));
    if (renderedClassesJson !== (renderedClassesJson = JSON.stringify(status.classes))) {
      setChildrenKeepingFocus(classList, status.classes.map(renderClassRow));
      labellingPanel.refresh();
    }
    const isRemoteChange =
      version !== (version = status.version) && !isLocalChange && currentQuestion;
    if (isRemoteChange) advanceIfAnswered(currentQuestion.id);
    if (isLocalChange || (!currentQuestion && status.activity.counts.waiting > 0))
      loadNextQuestion(isLocalChange === "stale" ? UNEXPECTED_CHANGE_DELAY_MS : 0);
  }

  function handleKeydown(event, shellShortcuts) {
    const shortcuts = { ...shellShortcuts, ArrowLeft: undoLastAction };
    if (labellingPanel.element.isConnected) labellingPanel.handleKeydown(event, shortcuts);
    else dispatchShortcut(event, shortcuts);
  }

  refresh(true);
  return { refresh, handleKeydown };
}

const renderSummary = ({ counts, news: activityMessage }) => [
  h(
    "div",
    { class: "figures" },
    renderStatistic(formatInteger(counts.seen), "seen"),
    renderStatistic(formatInteger(counts.alarms), "alarms"),
    renderStatistic(formatInteger(counts.waiting), "waiting"),
  ),
  h("p", { class: "note" }, activityMessage),
];

function renderClassRow({ id, name, unusual }) {
  const [className, text] = unusual ? ["unusual", "unusual"] : ["note", "normal"];
  if (!isOwner()) return h("li", {}, renderChip(name), h("span", { class: className }, text));
  async function handleChange({ target }) {
    const body = { label: name, unusual: target.checked };
    if (!(await saveAction("api/mark", body, `Mark ${name}`, buildPreconditions([], name))))
      target.checked = unusual;
  }
  const checkbox = h("input", {
    type: "checkbox",
    checked: unusual,
    onchange: handleChange,
    "data-stop": id,
    "aria-label": `${name} is unusual`,
  });
  return h(
    "li",
    {},
    createButton(renderChip(name), () => showRenameDialog(name), {
      class: "quiet",
      title: "Rename or merge",
    }),
    h("label", { class: className }, text, checkbox),
  );
}
