// A modal dialog for viewing or labelling any item, outside the question order.

import { buildPreconditions, saveAction } from "./actions.js";
import { getJson } from "./api.js";
import { showModal } from "./dialogs.js";
import { createButton, h, setChildren } from "./dom.js";
import { renderChip } from "./format.js";
import { createLabellingPanel, UNEXPECTED_CHANGE_DELAY_MS } from "./labelling-panel.js";
import { createLoader } from "./states.js";
import { store } from "./store.js";

const LABEL_STATUS_TITLES = {
  unlabelled: "Not labelled yet",
  skipped: "Skipped",
  junk: "Marked as junk",
};

export async function openInspector(id) {
  const body = h("div");
  const listenerController = new AbortController();
  let labellingPanel, displayedItem;
  const handleKeydown = (event) =>
    labellingPanel.element.isConnected && labellingPanel.handleKeydown(event);
  await showModal(
    store.status.has_key_column ? `Row ${id}` : `Item ${id}`,
    { class: "inspector", onkeydown: handleKeydown },
    (close) => {
      const aside = h("div", { class: "stack" });
      labellingPanel = createLabellingPanel({ onAnswer: close, onLeave: close, aside });
      const render = (item) => {
        if (!labellingPanel.element.isConnected) setChildren(body, labellingPanel.element);
        const isUnchanged = ["standing", "label", "digest"].every(
          (field) => displayedItem?.[field] === item[field],
        );
        if (isUnchanged) return labellingPanel.refresh();
        const clearAnswer = async () =>
          (await saveAction(
            "api/clear",
            { ids: [id] },
            `Unmark ${item.title}`,
            buildPreconditions([item]),
          )) && close();
        const canClear = item.standing !== "unlabelled" && item.is_removable;
        setChildren(aside, canClear && createButton("Return it to the pool", clearAnswer));
        labellingPanel.showItem(item, {
          heading: h(
            "h2",
            {},
            LABEL_STATUS_TITLES[item.standing] ?? ["Labelled ", renderChip(item.label)],
          ),
          suggestion: { name: item.predicted, confidence: item.confidence },
          delayMs: displayedItem && UNEXPECTED_CHANGE_DELAY_MS,
        });
        displayedItem = item;
      };
      const loadItem = createLoader(
        body,
        "Opening the item",
        () => getJson("api/item", { id }),
        render,
      );
      store.addEventListener("change", loadItem, { signal: listenerController.signal });
      loadItem();
      return body;
    },
  );
  listenerController.abort();
}
