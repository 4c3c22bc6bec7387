// Renaming a class. Giving it another class's name merges the two.

import { buildPreconditions, saveAction } from "../actions.js";
import { showModal } from "../dialogs.js";
import { createButton, h, setChildren } from "../dom.js";
import { formatCount } from "../format.js";
import { findClass, store } from "../store.js";

export async function showRenameDialog(oldName) {
  const labelCountText = formatCount(findClass(oldName).count, "label");
  const preconditions = buildPreconditions([], oldName);
  const otherClasses = store.status.classes.filter(({ name }) => name !== oldName);
  const input = h("input", {
    value: oldName,
    list: "other-classes",
    "aria-label": "New name",
    autofocus: true,
  });
  const preview = h("p", { role: "status" });
  const confirmButton = h("button", { class: "primary" });

  function prepareRequest() {
    const name = input.value.trim();
    const mergeTarget = otherClasses.find(
      (other) => other.name.toLowerCase() === name.toLowerCase(),
    );
    confirmButton.disabled = !name || name === oldName;
    setChildren(confirmButton, mergeTarget ? "Merge" : "Rename");
    if (mergeTarget) {
      setChildren(
        preview,
        `Its ${labelCountText} will join the ${formatCount(mergeTarget.count, "label")} of `,
        h("b", {}, mergeTarget.name),
        ".",
      );
      return [
        "api/merge",
        { old: oldName, into: mergeTarget.name },
        `Merge ${oldName} into ${mergeTarget.name}`,
        { classes: { ...preconditions.classes, [mergeTarget.name]: mergeTarget.id } },
      ];
    }
    setChildren(
      preview,
      `This changes ${labelCountText}. To merge two classes, type the other one's name.`,
    );
    return [
      "api/rename",
      { old: oldName, new: name },
      `Rename ${oldName} to ${name}`,
      preconditions,
    ];
  }

  prepareRequest();
  const dialogResult = showModal(`Rename or merge ${oldName}`, {}, (close) =>
    h(
      "form",
      {
        oninput: prepareRequest,
        onsubmit: (event) => (event.preventDefault(), close(prepareRequest())),
      },
      input,
      h(
        "datalist",
        { id: "other-classes" },
        otherClasses.map(({ name }) => h("option", { value: name })),
      ),
      preview,
      h("p", { class: "note" }, "Either can be undone."),
      h(
        "div",
        { class: "buttons" },
        createButton("Cancel", () => close(), { key: "Esc" }),
        confirmButton,
      ),
    ),
  );
  input.select();
  const request = await dialogResult;
  if (request) await saveAction(...request);
}
