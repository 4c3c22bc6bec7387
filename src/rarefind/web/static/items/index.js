// One renderer for each kind of item. Each exports `renderFull(item)` and `renderTile(card)`.

import { store } from "../store.js";
import * as clip from "./clip.js";
import * as image from "./image.js";
import * as logEntry from "./log-entry.js";
import * as signal from "./signal.js";
import * as table from "./table.js";
import * as text from "./text.js";

const RENDERERS_BY_VIEW = { clip, signal };

/** Return the renderer that `store.status.view` names, or else select one by the item's content. */
export function getRenderer(item) {
  const kindRenderer = RENDERERS_BY_VIEW[store.status.view];
  if (kindRenderer) return kindRenderer;
  if (item.has_picture) return image;
  if (item.cells?.some(logEntry.isLogMessage)) return logEntry;
  return item.cells?.some(text.isFreeText) ? text : table;
}
