// A tab's identity: its display, its permissions, and its token after a server restart.

import { getToken, sendRequest, setForbiddenMessage, setToken } from "./api.js";
import { h, setChildren } from "./dom.js";
import { getIdentityKey, store } from "./store.js";

const RESTARTED_MESSAGE =
  "The server was started again. Open its new address in another tab. " +
  "This tab carries on if that one has the same project and the same name.";
const REVOKED_MESSAGE =
  "Your link no longer works. Ask the project's owner for a new one. Your saved answers are kept.";

export const isOwner = () => !store.status.is_guest;

/** A guest can undo only the actions whose `author` is that guest. */
export const canUndo = ({ author, author_role }) =>
  isOwner() || (author_role === "guest" && author === store.status.author);

/** Whether `error` rejects a guest's token. Such a token survives restarts, so it was revoked. */
export const isRevoked = (error) => error?.code === 403 && Boolean(store.status?.is_guest);

/** Bind the tab to the identity in its first status, and display that in `badge`. */
export function startIdentity(badge) {
  const bindIdentity = () => {
    document.body.classList.toggle("is-owner", isOwner());
    setForbiddenMessage(isOwner() ? RESTARTED_MESSAGE : REVOKED_MESSAGE);
    if (isOwner()) shareOwnerToken();
  };
  store.addEventListener("change", bindIdentity, { once: true });
  store.addEventListener("change", () => renderBadge(badge, store.status));
}

function renderBadge(badge, { author, is_guest, is_shared }) {
  const role = is_guest ? "guest" : "owner";
  badge.hidden = !author && !is_shared;
  badge.title = `You work as ${author ? `${author} (${role})` : "the owner"}`;
  setChildren(
    badge,
    h("bdi", { class: "clip" }, author || "Owner"),
    author && h("small", {}, role),
  );
}

/** The owner's token changes at each restart. A tab whose token is rejected requests the new one
 * on a channel that only the owner's tabs with the same project and author subscribe to. */
function shareOwnerToken() {
  const identityKey = getIdentityKey(store.status);
  const channel = new BroadcastChannel(`rarefind ${identityKey}`);
  const needsToken = () => store.error?.code === 403;
  store.addEventListener("connection", () => needsToken() && channel.postMessage({}));
  channel.onmessage = async ({ data: { token } }) => {
    if (!token && !store.error) channel.postMessage({ token: getToken() });
    // A hidden tab does not poll, so it may offer a token that has expired.
    if (token && needsToken() && (await fetchIdentityKey(token)) === identityKey) setToken(token);
  };
}

/** Resolve to the identity that the server assigns to `token`, or to null if it assigns none. */
const fetchIdentityKey = (token) =>
  sendRequest("api/status", { headers: { Authorization: `token ${token}` } })
    .then((response) => response.json())
    .then(getIdentityKey, () => null);
