// The latest alarms. Confirming or correcting one in the inspector trains the model.

import { getJson } from "../api.js";
import { createButton, h, setChildren } from "../dom.js";
import { formatCount, formatPercent } from "../format.js";
import { handleArrowKeys, renderCard, renderGrid, renderLabelStatus } from "../grid.js";
import { setChildrenKeepingFocus } from "../redraw.js";
import { createLoader, renderEmptyState } from "../states.js";
import { store } from "../store.js";

export default { name: "alarms", title: "Alarms", open: openView };

function openView(root) {
  const body = h("div", { class: "stack" });
  const showNewButton = createButton("", () => loadAlarms(), { class: "primary", hidden: true });
  let displayedCount = 0;

  const loadAlarms = createLoader(
    body,
    "Looking",
    () => getJson("api/alarms"),
    (alarms) => {
      [displayedCount, showNewButton.hidden] = [store.status.activity.counts.alarms, true];
      setChildrenKeepingFocus(
        body,
        alarms.length ? renderGrid(alarms.map(renderAlarm)) : renderNoAlarms(),
      );
    },
  );

  /** New alarms load only on request, so that the tiles do not move under the pointer. */
  function refresh(isLocalChange) {
    const newCount = store.status.activity.counts.alarms - displayedCount;
    if (isLocalChange || (newCount > 0 && !displayedCount)) return loadAlarms();
    setChildren(showNewButton, `Show ${formatCount(newCount, "new alarm")}`).hidden = newCount <= 0;
  }

  const hint = h(
    "p",
    { class: "note" },
    "The latest first. Open a false alarm and give its true class: the model learns at once. " +
      "A new class that you name here raises no alarms, unless you tick it under Questions.",
  );
  setChildren(root, h("header", { class: "alarms" }, hint, showNewButton), body);
  loadAlarms();
  return { refresh, handleKeydown: (event) => handleArrowKeys(body, event) };
}

function renderAlarm(alarm) {
  const { time, where: sourceLocation, fields, p_unusual } = alarm;
  const isUnlabelled = alarm.standing === "unlabelled";
  const footer = isUnlabelled && alarm.new ? h("mark", {}, "New kind") : renderLabelStatus(alarm);
  const element = renderCard(alarm, {}, footer);
  const details = [
    [new Date(time).toLocaleString(), sourceLocation].filter(Boolean).join(" · "),
    alarm.count > 1 && `${formatCount(alarm.count, "item")} in a burst`,
    fields.length > 0 && `Because of ${fields.join(", ")}`,
    !alarm.new && `${formatPercent(p_unusual)} likely to be unusual`,
  ];
  const lines = details.filter(Boolean).map((detail) => h("bdi", {}, detail));
  element.append(h("span", { class: "facts note" }, lines));
  return element;
}

function renderNoAlarms() {
  const hasUnusualClass = store.status.classes.some(({ unusual }) => unusual);
  return renderEmptyState(
    "No alarms",
    hasUnusualClass
      ? "Nothing has looked like an unusual class yet."
      : "Nothing new has come up, and no class is marked unusual.",
  );
}
