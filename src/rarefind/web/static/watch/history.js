// The stream's log of answers.

import { h, setChildren } from "../dom.js";
import { handleArrowKeys } from "../grid.js";
import { setChildrenKeepingFocus } from "../redraw.js";
import { createLoader, renderEmptyState } from "../states.js";
import { store } from "../store.js";
import { historyList } from "../views/history.js";

export default { name: "history", title: "History", open: openView };

function openView(root) {
  const body = h("div", { class: "stack" });
  const renderNoActions = () =>
    renderEmptyState(
      "Nothing has happened yet",
      "Each answer will be listed here, to alter or undo.",
    );
  const loadHistory = createLoader(
    body,
    "Looking",
    () => historyList.fetchEntries(200),
    (actions) =>
      setChildrenKeepingFocus(
        body,
        actions.length ? historyList.render(actions) : renderNoActions(),
      ),
  );
  let loadedVersion;
  const refresh = () => loadedVersion !== (loadedVersion = store.status.version) && loadHistory();
  setChildren(root, body);
  refresh();
  return { refresh, handleKeydown: (event) => handleArrowKeys(body, event) };
}
