// One key per step. A key presses the visible button that shows it, so keys and touch never differ.

import { html } from "./dom.js";
import { isolated } from "./text.js";

const CAPS = { " ": "Space", Escape: "Esc", ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓" };
const PUNCTUATION = { Comma: ",", Period: "." };

/** `key` is a KeyboardEvent.key, with letters in lower case. */
export function keyButton(key, label, press, attributes = {}) {
  const cap = CAPS[key] ?? (key.length === 1 ? key.toUpperCase() : key);
  const words = label && typeof label === "string" ? isolated(label) : label;
  return html("button", { type: "button", "data-key": key, onclick: press, ...attributes }, html("kbd", {}, cap), words);
}

export const isTyping = (event) => event.target.matches("textarea, select, input:not([type=checkbox], [type=range])");

/** A Russian layout has no S and a French one no digit without Shift, so those keys go by their place. */
function keyOf({ key, code, shiftKey }) {
  if (/^Digit/.test(code) && !shiftKey) return code.at(-1);
  if (/^[ -~]$/.test(key)) return key.toLowerCase();
  return /^Key/.test(code) && !/^[A-Z][a-z]/.test(key) ? code.at(-1).toLowerCase() : (PUNCTUATION[code] ?? key);
}

/** The visible buttons that show the key which was pressed, ready or not. */
export function buttonsFor(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return [];
  if (isTyping(event) && event.key !== "Escape" && event.key !== "Enter") return [];
  const key = keyOf(event);
  return [...document.querySelectorAll("button[data-key]")].filter((button) => button.dataset.key === key && button.checkVisibility());
}

addEventListener("keydown", (event) => {
  const buttons = buttonsFor(event);
  const button = buttons.find((each) => !each.disabled);
  // Enter and Space must not also press whichever button was last touched.
  if (buttons.length || (event.target.matches("button[data-key]") && [" ", "Enter"].includes(event.key))) event.preventDefault();
  // A foot left on a pedal repeats its key.
  if (button && (!event.repeat || "repeats" in button.dataset)) button.click();
});
