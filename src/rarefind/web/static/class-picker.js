// The class picker: selection by digit, by name search, by a new name, or by mouse.
//
// The key 1 is ambiguous with the start of the name "1st", so a character is either a shortcut or
// text, never both. In text mode every character is text. With quick keys on, text mode lasts for
// one name; with them off it is permanent.

import {
  createKeyHint,
  dispatchShortcut,
  focusTextField,
  h,
  isPrintable,
  setChildren,
} from "./dom.js";
import { compareByName, formatInteger, formatPercent, renderChip } from "./format.js";
import { findClass, listClasses, preferences, store, trackClassName } from "./store.js";

export const DIGITS = [..."1234567890"];

/** Return the index of `digit` in keyboard order. A missing digit sorts last. */
const getDigitRank = (digit) => (digit ? DIGITS.indexOf(digit) : DIGITS.length);

let pickerCount = 0;

/** In `onPick(name, event, typedAt)`, `typedAt` is the time of the first keystroke, or null. */
export function createClassPicker({ onPick }) {
  const id = `classes-${++pickerCount}`;
  const input = h("input", {
    role: "combobox",
    "aria-label": "Class",
    "aria-controls": id,
    "aria-expanded": "true",
    "aria-autocomplete": "list",
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    oninput: (event) => {
      typedAt = input.value ? (typedAt ?? event.timeStamp) : null;
      setChildren(statusMessage, !quickKeys.checked && describeQuickKey(input.value));
      render();
    },
    onfocus: updatePlaceholder,
    onblur: updatePlaceholder,
  });
  const preferenceKey = `quick keys ${store.status.project}`;
  const quickKeys = h("input", {
    type: "checkbox",
    checked: preferences.get(preferenceKey) ?? true,
    onchange() {
      preferences.set(preferenceKey, quickKeys.checked);
      clearInput();
      setChildren(statusMessage);
      render();
    },
  });
  const quickKeysLabel = h(
    "label",
    { class: "quick-keys" },
    quickKeys,
    "Quick keys",
    createKeyHint("F2"),
  );
  const list = h("ul", { id, role: "listbox", "aria-label": "Classes", tabindex: -1 });
  const hint = h(
    "p",
    { class: "note" },
    "No classes yet. Type a name for what you see, then Enter.",
  );
  const statusMessage = h("p", { class: "caution", role: "status" });
  let classIdByDigit = {};
  let [classNameByDigit, options, activeIndex, suggestion, typedAt] = [{}, [], -1, null, null];

  const pickClass = (name, event) => name && onPick(name, event, typedAt);

  const isTextMode = () => !quickKeys.checked || document.activeElement === input;

  const resetFocus = () =>
    quickKeys.checked ? list.focus({ preventScroll: true }) : focusTextField(input);

  const describeQuickKey = (key) =>
    Object.hasOwn(classNameByDigit, key) &&
    `For ${key} to give ${classNameByDigit[key]}, turn on the quick keys.`;

  function updatePlaceholder() {
    if (!isTextMode()) input.placeholder = "Press Space to type a name";
    else if (store.status.classes.length) input.placeholder = "Find a class, or name a new one";
    else input.placeholder = "Name the first class";
  }

  /** With `keepHighlight`, the highlight stays on its class, or is cleared if that is absent. */
  function render(keepHighlight) {
    const previousOption = options[activeIndex];
    const query = input.value.trim();
    const findDigit = (name) =>
      Object.keys(classNameByDigit).find((digit) => classNameByDigit[digit] === name);
    const classes = listClasses().map((classInfo) => ({
      ...classInfo,
      digit: findDigit(classInfo.name),
    }));
    classes.sort((a, b) => getDigitRank(a.digit) - getDigitRank(b.digit) || compareByName(a, b));
    const suggestedClass = classes.find(({ name }) => name === suggestion?.name());
    const suggestedOptions = suggestedClass
      ? [{ ...suggestion, id: suggestedClass.id, name: suggestedClass.name, isSuggested: true }]
      : [];
    options = query ? matchClasses(classes, query) : [...suggestedOptions, ...classes];
    setChildren(list, options.map(renderOption));
    updatePlaceholder();
    hint.hidden = options.length > 0;
    const isPreviousOption = (option) =>
      previousOption &&
      option.isSuggested === previousOption.isSuggested &&
      (option.id ?? option.name) === (previousOption.id ?? previousOption.name);
    highlightOption(
      keepHighlight
        ? options.findIndex(isPreviousOption)
        : query || suggestedOptions.length
          ? 0
          : -1,
    );
  }

  const renderOption = (option, index) =>
    h(
      "li",
      {
        id: `${id}-${index}`,
        role: "option",
        title: option.description,
        class: option.isSuggested ? "suggested" : option.isNew && "fresh",
        onmousedown: (event) => event.preventDefault(),
        onclick: (event) => pickClass(option.name, event),
      },
      option.digit && !input.value ? createKeyHint(option.digit) : h("span", { class: "no-key" }),
      option.isNew ? h("bdi", { class: "clip" }, option.name) : renderChip(option.name),
      h("span", { class: "note" }, renderOptionNote(option)),
      option.description && h("bdi", { class: "note described clip" }, option.description),
    );

  function highlightOption(index) {
    activeIndex = index;
    [...list.children].forEach((row, rowIndex) =>
      row.setAttribute("aria-selected", rowIndex === index),
    );
    for (const control of [input, list])
      control.setAttribute("aria-activedescendant", list.children[index]?.id ?? "");
    requestAnimationFrame(() =>
      list.children[Math.max(activeIndex, 0)]?.scrollIntoView({ block: "nearest" }),
    );
  }

  function clearInput() {
    [input.value, typedAt] = ["", null];
    resetFocus();
  }

  /** Focus `input` if the key is text, so that `dispatchShortcut` ignores it. */
  function captureText(event) {
    if (!isPrintable(event) || document.activeElement === input) return;
    const { key, target } = event;
    if (key === " " && target.matches("button, summary, input, audio, video")) return;
    if (key === " " && !input.value) event.preventDefault();
    const startsKnownName = store.status.classes.some(
      ({ name }) => name.startsWith(key) && name !== classNameByDigit[key],
    );
    const isText = isTextMode() || input.value || startsKnownName || key === " ";
    if (isText) input.focus();
  }

  /** Handle a key press. `shortcuts` are the caller's, and apply only if the key is not text. */
  function handleKeydown(event, shortcuts) {
    if (event.defaultPrevented || event.isComposing) return;
    if (event.key === "Escape" && (input.value || (quickKeys.checked && isTextMode()))) {
      event.preventDefault();
      clearInput();
      setChildren(statusMessage);
      return render();
    }
    if (event.key === "F2" && !event.repeat) return quickKeys.click();
    captureText(event);
    const digitShortcuts = Object.keys(classNameByDigit).map((digit) => [
      digit,
      () => pickClass(classNameByDigit[digit], event),
    ]);
    dispatchShortcut(event, { ...shortcuts, ...Object.fromEntries(digitShortcuts) });
    if (!isTextMode() && isUnassignedDigit(event)) {
      event.preventDefault();
      setChildren(
        statusMessage,
        `No class has the key ${event.key}. To begin a name with it, press Space first.`,
      );
    }
    if (event.defaultPrevented || event.ctrlKey || event.metaKey) return;
    const isControlFocused = event.target.matches("button, a, select, summary");
    const offset = { ArrowDown: 1, ArrowUp: activeIndex < 0 ? 0 : -1 }[event.key];
    if (offset !== undefined && options.length) {
      event.preventDefault();
      (isTextMode() || input.value ? input : list).focus();
      highlightOption((activeIndex + offset + options.length) % options.length);
    } else if (event.key === "Enter" && !isControlFocused) {
      event.preventDefault();
      pickClass(event.shiftKey ? input.value.trim() : options[activeIndex]?.name, event);
    } else if (isPrintable(event) && event.key !== " ") {
      input.focus();
    }
  }

  /** Reload the classes, preserving the input. Returns whether any digit was reassigned. */
  function refresh(keepHighlight = true) {
    const previousNames = classNameByDigit;
    const classesWithKey = store.status.classes.filter(({ key }) => key);
    classNameByDigit = Object.fromEntries(classesWithKey.map(({ key, name }) => [key, name]));
    const currentIds = Object.fromEntries(classesWithKey.map(({ key, id }) => [key, id]));
    const reassignedDigits = Object.keys(previousNames).filter(
      (digit) =>
        classIdByDigit[digit] !== currentIds[digit] &&
        (currentIds[digit] || findClass(previousNames[digit])),
    );
    classIdByDigit = currentIds;
    setChildren(
      statusMessage,
      reassignedDigits.map((digit) => `Key ${digit} no longer gives ${previousNames[digit]}. `),
    );
    render(keepHighlight);
    return reassignedDigits.length > 0;
  }

  return {
    element: h("div", { class: "picker" }, input, list, hint, statusMessage, quickKeysLabel),
    handleKeydown,
    /** Clear the input. The list is unchanged until the next `refresh`. */
    clear: clearInput,
    refresh,
    focus: resetFocus,
    /** List the prediction `{name, confidence}` first, so that Enter accepts it. */
    setSuggestion(prediction) {
      suggestion = { ...prediction, name: trackClassName(prediction.name) };
      refresh(false);
    },
    /** Select the text of a rejected answer, so that Enter resubmits it and typing replaces it. */
    selectText() {
      typedAt = null;
      if (input.value) input.focus();
      input.select();
    },
  };
}

/** Whether the key is an unhandled digit, and classes exist of which none starts with a digit. */
function isUnassignedDigit({ key, ctrlKey, metaKey, defaultPrevented }) {
  const { classes } = store.status;
  const hasNoNumericNames = classes.length > 0 && !classes.some(({ name }) => /^\d/.test(name));
  return hasNoNumericNames && DIGITS.includes(key) && !(ctrlKey || metaKey || defaultPrevented);
}

function renderOptionNote({ isNew, isSuggested, confidence, count, isProposed }) {
  if (isProposed) return "proposed by the model";
  if (!isSuggested) return isNew ? ["new class", createKeyHint("Shift ↵")] : formatInteger(count);
  return confidence == null
    ? "suggested"
    : confidence < 0.5
      ? "best guess, unsure"
      : `${formatPercent(confidence)} likely`;
}

/** Return the `classes` that match `query`, best first, and `query` itself as a new class. */
function matchClasses(classes, query) {
  const normalise = (text) => text.toLowerCase().replaceAll(/[\s_-]+/g, " ");
  const normalisedQuery = normalise(query);
  const predicates = [
    (name) => name.toLowerCase() === query.toLowerCase(),
    (name) => normalise(name) === normalisedQuery,
    (name) => normalise(name).startsWith(normalisedQuery),
    (name) =>
      normalisedQuery.split(" ").every((word) => ` ${normalise(name)}`.includes(` ${word}`)),
    (name) => normalise(name).includes(normalisedQuery),
  ];
  const matches = classes
    .map((classInfo) => ({
      ...classInfo,
      rank: predicates.findIndex((predicate) => predicate(classInfo.name)),
    }))
    .filter(({ rank }) => rank >= 0);
  // "normal" does not abbreviate "abnormal", nor -1 -12, so there the new class ranks first.
  const newClassOption = { name: query, isNew: true, rank: /\p{L}/u.test(query) ? 3.5 : 0.5 };
  if (!matches.some(({ rank }) => rank === 0)) matches.push(newClassOption);
  return matches.sort((a, b) => a.rank - b.rank || b.count - a.count);
}
