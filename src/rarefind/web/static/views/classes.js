// Each class, with examples and its predicted count.

import { buildPreconditions, saveActionWhenIdle } from "../actions.js";
import { getJson } from "../api.js";
import { DIGITS } from "../class-picker.js";
import { createButton, h, setChildren } from "../dom.js";
import {
  compareByName,
  formatCount,
  formatInteger,
  formatPercent,
  renderChip,
  renderMeter,
} from "../format.js";
import { handleArrowKeys, renderCard, renderGrid } from "../grid.js";
import { isOwner } from "../identity.js";
import { setChildrenKeepingFocus } from "../redraw.js";
import { navigate } from "../shell.js";
import { createLoader, renderEmptyState } from "../states.js";
import { findClass, getClassColour, store } from "../store.js";
import { createDescriptionField } from "./description.js";
import { showRenameDialog } from "./rename.js";

export default { name: "classes", title: "Classes", open: openView };

const COMPARATORS = {
  "As found": () => 0,
  "Largest first": (a, b) => b.predicted - a.predicted,
  "Rarest first": (a, b) => a.predicted - b.predicted,
  "By name": compareByName,
};
const INTRO_TEXT = "Counts are the model's guess, drawn on a log scale. An audit checks them.";

function openView(root) {
  const title = h("h2", { class: "large" });
  const filterInput = h("input", {
    "aria-label": "Find a class",
    placeholder: "Find a class",
    oninput: render,
  });
  const sortOptions = Object.keys(COMPARATORS).map((name) => h("option", {}, name));
  const sortSelect = h("select", { "aria-label": "Order", onchange: render }, sortOptions);
  const header = h(
    "header",
    {},
    h("div", {}, title, h("p", { class: "note" }, INTRO_TEXT)),
    h("div", { class: "sift" }, filterInput, sortSelect),
  );
  const list = h("div", { class: "stack" });
  let classes = [];

  function render() {
    const query = filterInput.value.trim().toLowerCase();
    const visibleClasses = classes.filter(({ name }) => name.toLowerCase().includes(query));
    setChildrenKeepingFocus(
      list,
      visibleClasses.length
        ? visibleClasses.sort(COMPARATORS[sortSelect.value]).map(renderClassSection)
        : renderEmptyState("No class has that name"),
    );
  }

  const refresh = createLoader(
    root,
    "Classifying the pool",
    () => getJson("api/classes"),
    (fetchedClasses) => {
      classes = fetchedClasses;
      const startButton = createButton("Start labelling", () => navigate("label"), {
        class: "primary",
      });
      if (!classes.length)
        return setChildren(
          root,
          renderEmptyState(
            "No classes yet",
            "Each class that you name appears here, with examples.",
            startButton,
          ),
        );
      setChildren(title, formatCount(classes.length, "class", "classes"));
      if (!list.isConnected) setChildren(root, header, list);
      render();
    },
  );

  function handleKeydown(event) {
    if (
      /^\p{L}$/u.test(event.key) &&
      !event.ctrlKey &&
      !event.metaKey &&
      !event.target.matches("select, .description")
    )
      filterInput.focus();
    if (!event.target.matches(".description")) handleArrowKeys(list, event);
  }

  refresh();
  return { refresh, handleKeydown };
}

/**
 * Create the select for the shortcut digit of `label`. Digits that start a class name are excluded,
 * because they are needed as text input.
 */
function createKeySelect(label) {
  const [currentKey, preconditions] = [findClass(label)?.key ?? "", buildPreconditions([], label)];
  const availableDigits = DIGITS.filter(
    (digit) => !store.status.classes.some(({ name }) => name[0] === digit),
  );
  if (/^\d/.test(label) || !availableDigits.length) return null;
  const renderOption = (value) =>
    h("option", { value, selected: value === currentKey }, `Key ${value}`);
  async function handleChange({ target }) {
    const body = { label, digit: target.value };
    if (!(await saveActionWhenIdle("api/assign-key", body, `Key of ${label}`, preconditions)))
      target.value = currentKey;
  }
  return h(
    "select",
    { "aria-label": `Key of ${label}`, onchange: handleChange, "data-kept": `Key ${label}` },
    !currentKey && h("option", { value: "" }, "No key"),
    availableDigits.map(renderOption),
  );
}

function renderClassSection({ name, labelled, model_labelled, predicted, estimated, examples }) {
  const { items } = store.status;
  const createActionButton = (text, onClick) =>
    createButton(text, onClick, { "data-stop": `${text} ${name}`, "aria-description": name });
  return h(
    "section",
    { class: "class panel" },
    h(
      "header",
      {},
      h("h2", {}, renderChip(name)),
      labelled
        ? createDescriptionField(name)
        : h("p", { class: "note" }, "Proposed by the model. Label one of its items to confirm it."),
      h(
        "div",
        { class: "size" },
        renderMeter(0, Math.log1p(predicted) / Math.log1p(items), getClassColour(name)),
        h(
          "span",
          {},
          estimated && "about ",
          h("b", {}, formatInteger(predicted)),
          " predicted ",
          h("span", { class: "note" }, formatPercent(predicted / items)),
        ),
      ),
      h(
        "div",
        { class: "buttons" },
        model_labelled > 0 &&
          h("span", { class: "note" }, `${formatInteger(model_labelled)} model-labelled`),
        labelled > 0 && [
          isOwner() && createKeySelect(name),
          createActionButton("More like this", () => navigate("more", name)),
          createActionButton("Collect", () => navigate("label", name)),
          createActionButton(formatCount(labelled, "label"), () => navigate("members", name)),
          isOwner() && createActionButton("Rename or merge", () => showRenameDialog(name)),
        ],
      ),
    ),
    renderGrid(examples.map((card) => renderCard(card, {}, null))),
  );
}
