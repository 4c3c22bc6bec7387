// The HTTP client for the server's API.

const TIMEOUT_MS = { status: 8000, action: 20_000, computation: 1_800_000 };

let token = new URLSearchParams(location.search).get("token") ?? "";
let abortController = new AbortController();
let forbiddenMessage = null;

/**
 * A failed request. `code` is the HTTP status, or 0 without a response. `isPermanent` means that a
 * retry cannot succeed. A stale request carries the project's current `status`.
 */
export class RequestError extends Error {
  constructor(message, code = 0, status = null) {
    super(message);
    Object.assign(this, { code, status, isPermanent: [400, 409, 422].includes(code) });
  }
}

export const getToken = () => token;

/** Set the message of every later 403 response. The remedy depends on the tab's identity. */
export const setForbiddenMessage = (message) => (forbiddenMessage = message);

/** Store the token of a restarted server, in memory and in the page's URL. */
export function setToken(newToken) {
  const url = new URL(location.href);
  url.searchParams.set("token", (token = newToken));
  history.replaceState(null, "", url);
}

/** Return the URL of `path`, with the token. An array value repeats its parameter. */
export function buildUrl(path, parameters = {}) {
  const url = new URL(path, location.href);
  for (const [name, values] of Object.entries({ ...parameters, token })) {
    for (const value of [values ?? []].flat()) url.searchParams.append(name, value);
  }
  return url.href;
}

/** Abort all pending requests, so that long timeouts do not outlast an unreachable server. */
export function abortRequests() {
  abortController.abort();
  abortController = new AbortController();
}

export async function sendRequest(url, options, timeoutMs = TIMEOUT_MS.computation) {
  const signal = AbortSignal.any([abortController.signal, AbortSignal.timeout(timeoutMs)]);
  const response = await fetch(url, { ...options, signal }).catch(() => {
    throw new RequestError(
      "The server does not answer. Is rarefind still running in the terminal?",
    );
  });
  if (response.ok) return response;
  const { error, status } = await response.json().catch(() => ({}));
  const fallbackMessage = "The server met a fault. The terminal has the details.";
  const message = (response.status === 403 ? forbiddenMessage : null) ?? error ?? fallbackMessage;
  throw new RequestError(message, response.status, status);
}

export async function getJson(path, parameters) {
  const timeoutMs = path === "api/status" ? TIMEOUT_MS.status : TIMEOUT_MS.computation;
  return (await sendRequest(buildUrl(path, parameters), {}, timeoutMs)).json();
}

/** Post `body` as JSON, or upload `file` with its metadata in the query string. */
export async function postAction(path, { file, ...body }) {
  const headers = { "Content-Type": "application/json" };
  const pendingResponse = file
    ? sendRequest(buildUrl(path, { name: file.name, key: body.key, project: body.saw.project }), {
        method: "POST",
        body: file,
      })
    : sendRequest(
        buildUrl(path),
        { method: "POST", headers, body: JSON.stringify(body) },
        TIMEOUT_MS.action,
      );
  return (await pendingResponse).json();
}
