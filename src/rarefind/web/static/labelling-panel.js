// The labelling panel: the item, the class picker, and the Skip and Junk buttons.

import { buildPreconditions, saveAction } from "./actions.js";
import { createClassPicker } from "./class-picker.js";
import { createButton, h, setChildren } from "./dom.js";
import { formatHeading } from "./format.js";
import { createInputGuard, waitForPaint } from "./input-guard.js";
import { getRenderer } from "./items/index.js";
import { store } from "./store.js";

export const UNEXPECTED_CHANGE_DELAY_MS = 1000; // Extra input delay after an unexpected change.

/**
 * Create the panel, with `aside` below the class picker. `onAnswer(action)` is called after each
 * saved answer. Skipping a labelled item only calls `onLeave`.
 */
export function createLabellingPanel({ onAnswer, onLeave, aside } = {}) {
  const inputGuard = createInputGuard();
  const picker = createClassPicker({
    onPick: (label, event, typedAt) =>
      submitAnswer("teach", `Label ${item?.title} as ${label}`, event, { label }, typedAt),
  });
  const skipItem = (event) =>
    item?.standing === "labelled"
      ? onLeave?.()
      : submitAnswer("skip", `Skip ${item?.title}`, event);
  const markJunk = (event) => submitAnswer("junk", `Mark ${item?.title} as junk`, event);
  const itemSection = h("section", { class: "stage panel", "aria-label": "Item", tabindex: 0 });
  const earlyInputWarning = h("p", { class: "caution early", role: "status" });
  const junkButton = createButton("Junk", markJunk, {
    key: "Del",
    title: "Makes no class, and steers away from the like",
  });
  const actionButtons = h(
    "div",
    { class: "buttons" },
    createButton("Skip", skipItem, { key: "→", title: "Teaches nothing; you can come back to it" }),
    junkButton,
  );
  const answerControls = h(
    "div",
    { class: "answers panel" },
    picker.element,
    earlyInputWarning,
    actionButtons,
  );
  const element = h("div", { class: "desk" }, itemSection, h("aside", {}, answerControls, aside));
  let [item, isPaused] = [null, false];

  async function submitAnswer(route, description, event, body, typedAt) {
    if (store.isSaving || !inputGuard.acceptsEvent(event, typedAt)) {
      setChildren(
        earlyInputWarning,
        typedAt
          ? "Typed before this item appeared. Enter again to use it."
          : "Too quick: not taken.",
      );
      return picker.selectText();
    }
    const [answeredItem, preconditions] = [item, buildPreconditions([item], body?.label)];
    inputGuard.disable();
    setChildren(earlyInputWarning);
    picker.clear();
    element.setAttribute("aria-busy", "true");
    const action = await saveAction(
      `api/${route}`,
      { id: item.id, ...body },
      description,
      preconditions,
    );
    if (action) onAnswer?.(action);
    else if (item === answeredItem && !isPaused) {
      picker.refresh();
      enableInput();
    }
  }

  function enableInput(delayMs) {
    inputGuard.enable(delayMs);
    element.setAttribute("aria-busy", "false");
    element.dataset.item = item.id;
  }

  /** Display `nextItem`. Input is enabled only after its image has loaded and been painted. */
  async function showItem(nextItem, { heading, suggestion, delayMs }) {
    inputGuard.disable();
    [item, isPaused] = [nextItem, false];
    const itemTitle = h("bdi", { class: "note clip", title: item.title }, formatHeading(item));
    setChildren(
      itemSection,
      h("header", { "aria-live": "polite" }, heading, itemTitle),
      getRenderer(item).renderFull(item),
    );
    junkButton.hidden = item.is_removable === false;
    picker.setSuggestion(suggestion);
    if (!element.contains(document.activeElement) || document.activeElement.matches("button")) {
      picker.focus();
    }
    await waitForPaint(itemSection.querySelectorAll("img.subject"));
    itemSection.scrollTop = 0;
    if (item === nextItem) enableInput(delayMs);
  }

  /** Handle a key press, with the `viewShortcuts` of the containing view. */
  function handleKeydown(event, viewShortcuts) {
    const clickEnlarge = () => itemSection.querySelector(".enlarge")?.click();
    const createPageScroller = (direction) => () =>
      itemSection.scrollBy(0, 0.8 * direction * itemSection.clientHeight);
    picker.handleKeydown(event, {
      ArrowRight: skipItem,
      Delete: markJunk,
      "+": clickEnlarge,
      "=": clickEnlarge,
      PageDown: createPageScroller(1),
      PageUp: createPageScroller(-1),
      ...viewShortcuts,
    });
  }

  /** Reject answers until the next `showItem`. */
  function disableInput() {
    isPaused = true;
    inputGuard.disable();
    element.setAttribute("aria-busy", "true");
  }

  /** Refresh the picker, and delay input if a digit was reassigned to another class. */
  function refresh() {
    if (picker.refresh() && element.getAttribute("aria-busy") === "false")
      enableInput(UNEXPECTED_CHANGE_DELAY_MS);
  }

  return { element, showItem, disableInput, handleKeydown, refresh };
}
