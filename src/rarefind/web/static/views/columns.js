// The column roles view. Changing a role preserves all answers.

import { saveAction } from "../actions.js";
import { getJson } from "../api.js";
import { createButton, h, setChildren } from "../dom.js";
import { isOwner } from "../identity.js";
import { createLoader } from "../states.js";
import { store } from "../store.js";

export default {
  name: "columns",
  title: "Columns",
  isAvailable: (status) => !status.view,
  open: openView,
};

const ROLE_DESCRIPTIONS = {
  number: "A measurement, compared by size.",
  category: "A code or a name, which is the same or not.",
  date: "A moment, with its weekday and time of day.",
  text: "Free text, compared by its words.",
  message: "The message of a log, compared by its shape.",
  embedding: "A vector of numbers.",
  image: "The path of a picture.",
  identifier: "It names the item. The model does not see it.",
  ignored: "It is shown and exported. The model does not see it.",
};
const INTRO_TEXT = "Your labels stay when a role changes, and the change can be undone.";

function openView(root) {
  const body = h("div", { class: "stack" });
  const list = h("ul", { class: "columns panel" });
  let rows = new Map();

  /** Reuse each row whose column and role are unchanged, which preserves its unsaved selection. */
  function render(columns) {
    const previousRows = rows;
    rows = new Map();
    for (const column of columns) {
      const key = JSON.stringify(column);
      rows.set(key, previousRows.get(key) ?? renderColumnRow(column));
    }
    setChildren(body, setChildren(list, [...rows.values()]));
  }

  const loadColumns = createLoader(body, "Reading the columns", () => getJson("api/roles"), render);
  let version;
  const refresh = () => version !== (version = store.status.version) && loadColumns();
  const title = h("h2", { class: "large" }, "Columns");
  const intro = isOwner() && h("p", { class: "note" }, INTRO_TEXT);
  setChildren(root, h("header", {}, h("div", {}, title, intro)), body);
  refresh();
  return { refresh };
}

function renderColumnRow({ column, role }) {
  const description = h("span", { class: "note" }, ROLE_DESCRIPTIONS[role]);
  if (!isOwner()) return h("li", {}, h("bdi", {}, column), h("b", {}, role), description);
  const options = Object.keys(ROLE_DESCRIPTIONS).map((name) =>
    h("option", { selected: name === role }, name),
  );
  const applyButton = createButton("Change", saveRole, { class: "primary", hidden: true });
  const roleSelect = h(
    "select",
    { "aria-label": `Role of ${column}`, onchange: handleRoleSelection },
    options,
  );

  function handleRoleSelection() {
    applyButton.hidden = roleSelect.value === role;
    setChildren(description, ROLE_DESCRIPTIONS[roleSelect.value]);
  }

  async function saveRole() {
    if (await saveAction("api/set-role", { column, role: roleSelect.value }, `Change ${column}`))
      return;
    roleSelect.value = role;
    handleRoleSelection();
  }

  return h("li", {}, h("bdi", {}, column), roleSelect, description, applyButton);
}
