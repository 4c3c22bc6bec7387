// The application shell: routing, theme, global shortcuts and the status bar.

import { undoLastAction } from "./actions.js";
import { createButton, dispatchShortcut, h, isTextField, setChildren } from "./dom.js";
import { showHelp } from "./help.js";
import { isRevoked, startIdentity } from "./identity.js";
import { suppressRepeatedInput } from "./input-guard.js";
import { renderEmptyState, renderErrorState, renderLoadingState } from "./states.js";
import { startStatusBar } from "./status-bar.js";
import { pollStatus, preferences, store } from "./store.js";

const main = document.getElementById("view");

export const buildRoute = (name, argument) =>
  argument === undefined ? `#${name}` : `#${name}/${encodeURIComponent(argument)}`;

/** Unlike `decodeURIComponent`, this does not throw on a malformed `segment`. */
const decodeSegment = (segment) => new URLSearchParams(`part=${segment}`).get("part");

/** Replace the URL hash without reopening the active view. */
export const replaceRoute = (...segments) =>
  history.replaceState(null, "", buildRoute(...segments));

export const navigate = (...segments) => (location.hash = buildRoute(...segments));

/**
 * Run the page, from the status at `api/status`.
 *
 * A view is `{name, title, isAvailable(status), open(root, argument)}`; one without a title has no
 * tab, and names its `parent`. `open` may return `refresh(isLocalChange)`, called when the project
 * changes, and `handleKeydown(event, shellShortcuts)`. A view that captures text input dispatches
 * those shortcuts itself.
 */
export function startShell({ views, tools = [], shortcuts = {} }) {
  let activeView, viewHandlers, isCycling;
  const listTabViews = () =>
    views.filter((view) => view.title && (view.isAvailable?.(store.status) ?? true));

  function openView() {
    if (!store.status || isRevoked(store.error)) return;
    const [name, argument] = location.hash.slice(1).split("/").map(decodeSegment);
    activeView = views.find((view) => view.name === name) ?? views[0];
    const renderTab = (view) => {
      const isCurrent = view.name === (activeView.parent ?? activeView.name);
      return h(
        "a",
        { href: buildRoute(view.name), "aria-current": isCurrent && "page" },
        view.title,
      );
    };
    setChildren(document.getElementById("views"), listTabViews().map(renderTab));
    setChildren(document.getElementById("project"), store.status.name);
    document.title = `${store.status.name} · rarefind`;
    document.querySelectorAll("dialog:not(.unsaved)").forEach((dialog) => dialog.close());
    const root = h("div", { class: `view ${activeView.name}-view` });
    main.focus(); // A field of the previous view saves its text on blur.
    setChildren(main, root).scrollTo(0, 0);
    viewHandlers = activeView.open(root, argument) ?? {};
    if (isCycling) main.focus(); // In a text field, the next [ or ] would be text input.
    isCycling = false;
  }

  /** Show the connection error, or open a view when the server accepts the token again. */
  function handleConnectionChange() {
    if (isRevoked(store.error)) {
      if (!viewHandlers) return;
      viewHandlers = null;
      document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
      setChildren(document.getElementById("views"));
      setChildren(main, renderEmptyState("No access", store.error.message)).firstChild.role =
        "alert";
    } else if (!viewHandlers) {
      if (store.error) setChildren(main, renderErrorState(store.error));
      else openView();
    }
  }

  function cycleView(offset) {
    const names = listTabViews().map((view) => view.name);
    isCycling = true;
    navigate(
      names.at((names.indexOf(activeView.parent ?? activeView.name) + offset) % names.length),
    );
  }

  startIdentity(document.getElementById("identity"));
  suppressRepeatedInput();
  document.addEventListener("keydown", (event) => viewHandlers && handleUndoKey(event), {
    capture: true,
  });
  document.addEventListener("keydown", (event) => {
    if (!viewHandlers || document.querySelector("dialog[open]")) return;
    const shellShortcuts = {
      "[": () => cycleView(-1),
      "]": () => cycleView(1),
      "?": showHelp,
      ...shortcuts,
    };
    viewHandlers.handleKeydown?.(event, shellShortcuts);
    dispatchShortcut(event, shellShortcuts);
    dispatchShortcut(event, { Escape: () => navigate(activeView.parent ?? views[0].name) });
  });
  addEventListener("hashchange", openView);
  store.addEventListener("change", ({ detail }) =>
    viewHandlers ? viewHandlers.refresh?.(detail) : openView(),
  );
  store.addEventListener("connection", handleConnectionChange);

  const helpButton = createButton("Keys", showHelp, { class: "quiet", key: "?" });
  setChildren(document.getElementById("tools"), tools, helpButton, createThemeButton());
  setChildren(main, renderLoadingState("Opening the project"));
  startStatusBar(document.getElementById("bar"));
  pollStatus();
}

/** Undo on Ctrl+Z, except in a non-empty text field. */
function handleUndoKey(event) {
  const { key, ctrlKey, metaKey, shiftKey, target } = event;
  if (key.toLowerCase() !== "z" || !(ctrlKey || metaKey) || shiftKey) return;
  if (isTextField(target) && target.value) return;
  event.preventDefault();
  undoLastAction(event);
}

function createThemeButton() {
  const { dataset } = document.documentElement;
  dataset.theme = preferences.get("theme") ?? "";
  const toggleTheme = () => {
    const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const nextTheme = (dataset.theme || systemTheme) === "dark" ? "light" : "dark";
    preferences.set("theme", (dataset.theme = nextTheme === systemTheme ? "" : nextTheme));
  };
  const title = "Switch between light and dark";
  return createButton(h("span", { class: "moon" }), toggleTheme, {
    class: "quiet",
    title,
    "aria-label": title,
  });
}
