// Searching for items, to label them outside the question order.

import { getJson } from "../api.js";
import { createButton, h, isPrintable, setChildren } from "../dom.js";
import { formatCount, formatInteger } from "../format.js";
import { handleArrowKeys, renderCard, renderGrid } from "../grid.js";
import { setChildrenKeepingFocus } from "../redraw.js";
import { replaceRoute } from "../shell.js";
import { createLoader, renderEmptyState } from "../states.js";

const [PAGE_SIZE, MAX_RESULTS] = [60, 9960];
const QUERY_EXAMPLES = ["words", "an id", "column=value", "column>number"];

export default { name: "search", title: "Search", open: openView };

function openView(root, query = "") {
  const input = h("input", {
    "aria-label": "Search",
    placeholder: "Search the items, then Enter",
    value: query,
  });
  const results = h("div", { class: "stack" });
  let limit = PAGE_SIZE;

  const refresh = createLoader(
    results,
    "Searching",
    () => (query ? getJson("api/search", { text: query, n: limit }) : null),
    (matches) => {
      const syntaxHint = [
        "Look for ",
        QUERY_EXAMPLES.map((example, index) => [
          h("code", {}, example),
          [", ", ", ", " or ", "."][index],
        ]),
      ];
      if (!matches?.total)
        return setChildren(
          results,
          renderEmptyState(matches ? "Nothing matches" : "Find any item", syntaxHint),
        );
      const { cards, total } = matches;
      const truncationText = cards.length < total && `The first ${formatInteger(cards.length)} of `;
      const loadMore = () => ((limit += PAGE_SIZE), refresh());
      setChildrenKeepingFocus(
        results,
        h(
          "p",
          { class: "note found", role: "status" },
          truncationText,
          formatCount(total, "match", "matches"),
        ),
        renderGrid(cards.map((card) => renderCard(card))),
        truncationText &&
          limit < MAX_RESULTS &&
          createButton("Show more", loadMore, { "data-stop": `after ${limit}` }),
      );
    },
  );

  async function handleSubmit(event) {
    event.preventDefault();
    [query, limit] = [input.value.trim(), PAGE_SIZE];
    replaceRoute("search", query);
    setChildren(results);
    await refresh();
    if (input.value.trim() === query) results.querySelector(".tile")?.focus();
  }

  function handleKeydown(event) {
    if (event.target === input && event.key === "Escape") {
      event.preventDefault();
      (results.querySelector(".tile") ?? root.parentElement).focus();
    }
    if (isPrintable(event) && /[\p{L}\p{N}]/u.test(event.key)) input.focus();
    handleArrowKeys(results, event);
  }

  setChildren(
    root,
    h("form", { role: "search", onsubmit: handleSubmit }, input, h("button", {}, "Search")),
    results,
  );
  input.focus();
  refresh();
  return { refresh, handleKeydown };
}
