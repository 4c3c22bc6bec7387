// The field for a class's description, which every labeller and a language model are shown.

import { saveActionWhenIdle } from "../actions.js";
import { h } from "../dom.js";
import { isOwner } from "../identity.js";
import { findClass, trackClassName } from "../store.js";

/** Text that is typed and not yet saved, by class id. It survives redraws and failed saves. */
const drafts = new Map();

export function createDescriptionField(label) {
  const classId = findClass(label)?.id ?? label;
  const getName = trackClassName(label);
  const getSavedText = () => findClass(getName())?.description ?? "";
  if (!isOwner()) return h("bdi", { class: "note" }, getSavedText());

  async function saveDraft() {
    const draft = drafts.get(classId);
    if (!draft || draft.isSubmitted) return;
    draft.isSubmitted = true;
    const name = getName() ?? label;
    const body = { label: name, text: draft.text };
    const preconditions = { classes: { [name]: classId } };
    const action = await saveActionWhenIdle(
      "api/describe",
      body,
      `Description of ${name}`,
      preconditions,
    );
    draft.isSubmitted = false;
    if (action && drafts.get(classId) === draft) drafts.delete(classId);
  }

  return h("input", {
    class: "description",
    value: drafts.get(classId)?.text ?? getSavedText(),
    oninput: ({ target }) => drafts.set(classId, { text: target.value }),
    onkeydown: ({ key, isComposing }) => key === "Enter" && !isComposing && saveDraft(),
    // A focused field is not re-rendered, so it takes remote changes on blur.
    onblur: ({ target }) => (drafts.has(classId) ? saveDraft() : (target.value = getSavedText())),
    maxlength: 200,
    placeholder: "Describe it in a line",
    "aria-label": `Description of ${label}`,
    "data-kept": `Description ${classId}`,
  });
}
