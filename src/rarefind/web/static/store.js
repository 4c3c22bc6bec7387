// The project's status, updated after changes from this tab, another tab or the command line.

import { abortRequests, getJson } from "./api.js";

const POLL_INTERVAL_MS = 2000;

export const createUniqueId = () => crypto.getRandomValues(new Uint32Array(3)).join("-");

/** This tab's id in the project's log. It persists on reload; a duplicated tab gets a new id. */
export const tabId = sessionStorage.getItem("rarefind tab") ?? `page-${createUniqueId()}`;
sessionStorage.removeItem("rarefind tab");
addEventListener("pagehide", () => sessionStorage.setItem("rarefind tab", tabId));

/**
 * Emits "change", whose detail is true for this tab's action, "stale" if that action was rejected
 * as stale, and otherwise false. Emits "connection" after each poll.
 */
export const store = Object.assign(new EventTarget(), {
  status: null,
  isSaving: false,
  error: null,
});

export const emitEvent = (type, detail) => store.dispatchEvent(new CustomEvent(type, { detail }));

/** A string that is equal for two statuses if they have the same project, author and role. */
export const getIdentityKey = ({ project, author, is_guest }) =>
  JSON.stringify([project, author, is_guest]);

export function updateStatus(status, isLocalChange) {
  if (getIdentityKey(status) !== getIdentityKey(store.status ?? status)) return;
  // The advice and a stream's activity can change while `status.version` is constant.
  const isUnchanged = JSON.stringify(status) === JSON.stringify(store.status);
  if (!isLocalChange && (isUnchanged || status.version < store.status?.version)) return;
  store.status = status;
  emitEvent("change", isLocalChange);
}

export const findClass = (name) =>
  store.status.classes.find((classInfo) => classInfo.name === name);

/** Return the labelled classes, followed by those that only a trusted model has proposed. */
export const listClasses = () => [
  ...store.status.classes,
  ...store.status.proposed_classes.map((proposed) => ({ ...proposed, isProposed: true })),
];

export const getClassColour = (name) =>
  (findClass(name) ?? store.status.proposed_classes.find((classInfo) => classInfo.name === name))
    ?.colour ?? "var(--edge)";

/** Return a getter for the current name of class `name`, across later renames and merges. */
export function trackClassName(name) {
  const { id } = findClass(name) ?? {};
  return () =>
    (
      store.status.classes.find((classInfo) => classInfo.id === id) ??
      findClass(store.status.former_names[name]) ??
      (id ? undefined : listClasses().find((classInfo) => classInfo.name === name))
    )?.name;
}

export async function pollStatus() {
  if (!document.hidden || !store.status || store.error) {
    try {
      const status = await getJson("api/status", { tab: tabId });
      store.error = null;
      if (!store.isSaving) updateStatus(status, false);
    } catch (error) {
      store.error = error;
      if (!error.code) abortRequests();
    }
    emitEvent("connection");
  }
  setTimeout(pollStatus, POLL_INTERVAL_MS);
}

/** Preferences in `localStorage`. Labels are never stored here. */
export const preferences = {
  get: (name) => JSON.parse(localStorage.getItem(`rarefind ${name}`)),
  set: (name, value) => localStorage.setItem(`rarefind ${name}`, JSON.stringify(value)),
};
