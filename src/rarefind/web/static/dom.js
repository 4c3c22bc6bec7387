// DOM helpers. Strings become text nodes or attribute values, and are never parsed as HTML.

/** Create an element. `props` holds attributes, `on…` listeners and a `style` object. */
export const h = (tag, props, ...children) =>
  initElement(document.createElement(tag), props, children);

export const svg = (tag, props, ...children) =>
  initElement(document.createElementNS("http://www.w3.org/2000/svg", tag), props, children);

/**
 * Replace an element's children. Arrays are flattened; null, undefined and false are omitted. A
 * child that contains the focus, and is among the new `children`, is not detached.
 */
export function setChildren(element, ...children) {
  const nodes = children.flat(Infinity).filter((child) => child != null && child !== false);
  const focusedIndex = nodes.findIndex(
    (node) => node.parentNode === element && node.contains(document.activeElement),
  );
  if (focusedIndex < 0) element.replaceChildren(...nodes);
  else {
    const focusedChild = nodes[focusedIndex];
    for (const child of [...element.childNodes]) if (child !== focusedChild) child.remove();
    focusedChild.before(...nodes.slice(0, focusedIndex));
    focusedChild.after(...nodes.slice(focusedIndex + 1));
  }
  return element;
}

/** Create a shortcut hint. A printable `key` is dimmed while key presses are text input. */
export const createKeyHint = (key) =>
  h("kbd", { "aria-hidden": "true", class: /^[!-~]$/.test(key) && "printable" }, key);

export const isTextField = (element) => ["text", "number"].includes(element?.type);

/** Whether a key press types a character. Ctrl with Alt is AltGr on some keyboards. */
export const isPrintable = ({ key, ctrlKey, metaKey, altKey }) =>
  [...key].length === 1 && !metaKey && (!ctrlKey || altKey);

/** Create a button, with a hint for its shortcut `key`. */
export const createButton = (text, onClick, { key, ...props } = {}) =>
  h("button", { type: "button", onclick: onClick, ...props }, text, key && createKeyHint(key));

/** Whether the focused control consumes `event`, so that it is not a shortcut. */
function isHandledByControl(event) {
  const { key, ctrlKey, metaKey, altKey } = event;
  const target = document.activeElement; // An earlier listener may have moved the focus.
  const isEditingKey = isPrintable(event) || (target.value && !/(Up|Down)$/.test(key));
  if (target.matches("select") || (isTextField(target) && isEditingKey)) return true;
  if (["Enter", " "].includes(key) && target.matches("button, a, summary")) return true;
  return metaKey || (ctrlKey && !altKey); // Ctrl+Alt is AltGr, which types [ and ].
}

/** Run the shortcut for a key press, if `shortcuts` has one. */
export function dispatchShortcut(event, shortcuts) {
  if (event.defaultPrevented || isHandledByControl(event) || !Object.hasOwn(shortcuts, event.key))
    return;
  if (event.altKey && event.key.startsWith("Arrow")) return; // History navigation.
  event.preventDefault();
  shortcuts[event.key](event);
}

/** Focus `input`, except on a touch screen, where that would open the virtual keyboard. */
export function focusTextField(input) {
  if (!matchMedia("(pointer: coarse)").matches) input.focus({ preventScroll: true });
}

function initElement(element, props, children) {
  for (const [name, value] of Object.entries(props ?? {})) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name !== "style") element.setAttribute(name, value === true ? "" : value);
    else for (const declaration of Object.entries(value)) element.style.setProperty(...declaration);
  }
  return setChildren(element, children);
}
