// The keyboard shortcuts dialog.

import { showModal } from "./dialogs.js";
import { h } from "./dom.js";

const SHORTCUT_GROUPS = {
  Labelling: [
    ["a … z", "Find a class, or name a new one"],
    ["Enter", "Give the highlighted class"],
    ["Shift Enter", "Give the name exactly as typed"],
    ["↑ ↓", "Move the highlight"],
    ["→", "Skip for now"],
    ["Del", "Mark as junk"],
    ["←", "Undo"],
    ["F2", "Turn the quick keys on or off"],
  ],
  "Quick keys": [
    ["1 … 0", "Give the class with that digit"],
    ["Space", "Open the box, to type any name"],
    ["+", "Zoom in, or show everything"],
    [".", "More like the last one labelled"],
  ],
  "Outside a text box": [
    ["[ ]", "Previous and next view"],
    ["/", "Search"],
    ["Ctrl Z", "Undo"],
    ["Esc", "Close, or go back"],
  ],
  "Lists, grids and the map": [
    ["← ↑ ↓ →", "Move"],
    ["Enter", "Open; or label the ticked items"],
    ["Space", "Tick an item; A ticks all in view"],
    ["+ -", "Zoom the map"],
  ],
};

const renderShortcutGroup = ([title, shortcuts]) =>
  h(
    "section",
    {},
    h("h3", {}, title),
    h(
      "dl",
      {},
      shortcuts.map(([keyNames, description]) => [
        h(
          "dt",
          {},
          keyNames.split(" ").map((name) => (name === "…" ? name : h("kbd", {}, name))),
        ),
        h("dd", {}, description),
      ]),
    ),
  );

export const showHelp = () =>
  showModal("Keys", { class: "help" }, () =>
    h("div", { class: "keys" }, Object.entries(SHORTCUT_GROUPS).map(renderShortcutGroup)),
  );
