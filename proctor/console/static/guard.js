// Makes a double press act once, whether it is of a key, a bouncing pedal or a finger.
//
// A guarded button works only after a quiet moment in its step, so a press meant for the step before does nothing.
// Within a step, a key rests for a moment after its own press, whichever button shows it next.

import { buttonsFor, keyButton } from "./keys.js";

export const QUIET_MS = 700;
const SAME_SPOT_PX = 30;
const BUTTONS = ":is(#keys button, .modes button, button[data-guarded])";
let quiet = null;
let resting = {};
let lastTap = null;
let controlling = true;

/** With the attribute `data-unavailable` it stays disabled. */
export const guardedButton = (key, label, press, attributes = {}) =>
  keyButton(key, label, press, { "data-guarded": true, ...attributes });

/** Call after drawing buttons. A page that only watches has none but the stop. */
export function applyGuard(isControlling = controlling) {
  controlling = isControlling;
  for (const button of document.querySelectorAll(BUTTONS)) {
    const { dataset } = button;
    const waits = (quiet !== null && "guarded" in dataset) || ("key" in resting && dataset.key === resting.key);
    const disabled = !controlling || waits || "unavailable" in dataset;
    if (disabled) button.blur(); // Firefox sends no key, not even Esc, while a disabled button has the focus.
    button.disabled = disabled;
  }
}

export function awaitQuiet() {
  clearTimeout(quiet);
  quiet = setTimeout(() => ((quiet = null), applyGuard()), QUIET_MS);
  applyGuard();
}

/** Call at a press that the guard may have refused. Returns whether it did, and then the wait begins again. */
export const prolongQuiet = () => quiet !== null && (awaitQuiet(), true);

function rest(key) {
  clearTimeout(resting.timer);
  resting = { key, timer: setTimeout(() => ((resting = {}), applyGuard()), QUIET_MS) };
}

/** The second tap of a double tap lands on whatever the first one brought up. */
function isSecondTap({ detail, clientX, clientY, timeStamp }) {
  if (!detail) return false; // It came from a key.
  const near = lastTap && Math.hypot(clientX - lastTap.clientX, clientY - lastTap.clientY) < SAME_SPOT_PX;
  if (near && timeStamp - lastTap.timeStamp < QUIET_MS) return true;
  lastTap = { clientX, clientY, timeStamp };
  return false;
}

function hearClick(event) {
  const button = event.target.closest(`${BUTTONS}:not([data-repeats])`);
  if (!button) return;
  if (isSecondTap(event)) event.stopPropagation();
  else if (button.dataset.key) rest(button.dataset.key);
}

// Someone who stamps again and again on a key that stops the arm must get through.
const prolongs = ({ dataset }) => "guarded" in dataset && !("stops" in dataset);
addEventListener("keydown", (event) => buttonsFor(event).some(prolongs) && prolongQuiet(), { capture: true });
addEventListener("click", hearClick, { capture: true });
addEventListener("click", () => applyGuard());
