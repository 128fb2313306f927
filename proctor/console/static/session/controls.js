// The keys along the bottom, and those that several steps share.

import { html, show } from "../dom.js";
import { applyGuard, guardedButton } from "../guard.js";
import { keyButton } from "../keys.js";
import { textBox } from "../text.js";

export function showKeys(...keys) {
  show(document.querySelector("#keys"), ...keys);
  applyGuard();
}

/** Turns the keys into a box for text. Enter gives it to `done`, or goes `back` if there is none. Back undoes the edit. */
export function askFor(question, label, { done, back, value = "", oninput = () => {}, warning }) {
  const box = textBox({ label: question, placeholder: question, value, oninput });
  const enter = () => box.reportValidity() && (box.value.trim() ? done(box.value) : back());
  showKeys(
    warning && html("p", { class: "warning question", role: "alert" }, warning),
    box,
    keyButton("Enter", label, enter, { class: "go" }),
    html("button", { type: "button", onclick: () => (oninput(value), back()) }, "Back"),
  );
  box.focus();
  box.setSelectionRange(value.length, value.length);
}

export const undoKey = (state, send, attributes) =>
  state.undo && guardedButton("u", `Undo ${state.undo}`, () => send("undo"), attributes);

export function leaveKey(state, send, back) {
  const parks = state.has_arm ? " The arm parks, unless it is stopped." : "";
  const confirm = () =>
    showKeys(
      keyButton("Enter", "End the session", () => send("leave"), { class: "go" }),
      keyButton("l", "Stay", back),
      html("span", {}, `Everything is saved.${parks}`),
    );
  return keyButton("l", "Leave", confirm);
}
