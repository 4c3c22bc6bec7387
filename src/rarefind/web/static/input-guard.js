// Rejecting input that cannot have been intended for the displayed item.

const MIN_REACTION_MS = 150; // Lower bound on human reaction time.
const TRAILING_ENTER_MS = 500; // An Enter this soon after a digit ends "3, Enter".

/** Resolves just before the first frame that contains the decoded `images` is painted. */
export async function waitForPaint(images) {
  for (const image of images) image.loading = "eager";
  await Promise.allSettled([...images].map((image) => image.decode()));
  await new Promise(requestAnimationFrame);
}

/** Suppress the second click of a double click, and key auto-repeat, on all controls. */
export function suppressRepeatedInput() {
  const createSuppressor = (isRepeated) => (event) => {
    if (
      !isRepeated(event) ||
      !event.target.closest?.("button, a, label, input[type=checkbox], [role=option]")
    )
      return;
    event.preventDefault();
    event.stopImmediatePropagation();
  };
  const isKeyRepeat = ({ repeat, key }) => repeat && ["Enter", " "].includes(key);
  addEventListener(
    "click",
    createSuppressor(({ detail }) => detail > 1),
    { capture: true },
  );
  addEventListener("keydown", createSuppressor(isKeyRepeat), { capture: true });
}

export function createInputGuard() {
  let [shownAt, enabledAt, lastDigitAt] = [Infinity, Infinity, -Infinity];
  return {
    disable() {
      shownAt = enabledAt = Infinity;
    },

    /** Mark the item as displayed, and accept input after `MIN_REACTION_MS + delayMs`. */
    enable(delayMs = 0) {
      shownAt = performance.now();
      enabledAt = shownAt + MIN_REACTION_MS + delayMs;
    },

    /** Whether to accept a key press or click, by its `timeStamp` and not its handling time. */
    acceptsEvent({ key, repeat, timeStamp }, typedAt) {
      const isTrailingEnter =
        key === "Enter" && typedAt == null && timeStamp - lastDigitAt < TRAILING_ENTER_MS;
      const isEarly = timeStamp < enabledAt || (typedAt ?? Infinity) < shownAt;
      if (repeat || isTrailingEnter || isEarly) {
        enabledAt = Math.max(enabledAt, timeStamp + MIN_REACTION_MS); // Debounce rapid presses.
        return false;
      }
      if (/^\d$/.test(key)) lastDigitAt = timeStamp;
      return true;
    },
  };
}
