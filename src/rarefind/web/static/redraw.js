// Re-rendering that preserves the focus, the caret and unsaved text input.

import { isTextField, setChildren } from "./dom.js";

const getKey = ({ dataset }) => dataset.stop ?? dataset.kept;
const findKeyed = (root) => [...root.querySelectorAll("[data-stop], [data-kept]")];

/**
 * As `setChildren`, but the focus stays on the control with the same `data-stop` or `data-kept`
 * key, or else on the one at the same index. A field that is being edited is never detached.
 */
export function setChildrenKeepingFocus(root, ...children) {
  const focused = document.activeElement;
  const focusedIndex = findKeyed(root).indexOf(focused);
  if (focusedIndex < 0) return setChildren(root, children);
  const newRoot = setChildren(document.createElement("div"), children);
  const counterpart = findKeyed(newRoot).find((control) => getKey(control) === getKey(focused));
  const isUnchangedSelect = focused.matches("select") && focused.isEqualNode(counterpart ?? null);
  if (counterpart && (isTextField(focused) || isUnchangedSelect))
    return replaceSiblings(root, focused, counterpart);
  setChildren(root, [...newRoot.childNodes]);
  const controls = findKeyed(root);
  (counterpart ?? controls[focusedIndex] ?? controls.at(-1))?.focus({ preventScroll: true });
  return root;
}

/** Replace the siblings of `node`, and of its ancestors below `root`, with those of `counterpart`,
 * which has the same depth in the new tree. */
function replaceSiblings(root, node, counterpart) {
  while (node !== root) {
    const siblings = [...counterpart.parentNode.childNodes];
    setChildren(node.parentNode, siblings.with(siblings.indexOf(counterpart), node));
    [node, counterpart] = [node.parentNode, counterpart.parentNode];
  }
  return root;
}
