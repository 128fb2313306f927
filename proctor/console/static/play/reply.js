// The keys of a reply. A move is sent at once, and whatever ends the trial waits for Enter.

import { html } from "../dom.js";
import { keyButton } from "../keys.js";

const MEMORY = { key: "m", label: "Write in memory", asks: "Your new memory. It is sent with your next move, and replaces the old one." };
let chosenSize = 1;
// The memory that was last sent, from which to start the next.
let memory = "";

/** `redraw` is called whenever `nodes()` would give something else. */
export function replyKeys({ keys, sizes, has_memory, is_question, longest_text }, goesOn, send, redraw) {
  const field = html("input", { type: "text", maxlength: longest_text, autocomplete: "off" });
  let [pending, refusal, draft] = [null, "", ""];
  const size = () => (chosenSize < sizes.length ? chosenSize : 0);
  if (!goesOn) memory = "";

  function choose(key) {
    [pending, refusal] = [key, ""];
    field.value = key === MEMORY ? draft || memory : "";
    redraw();
  }

  function reply(key, text = "") {
    memory = draft || memory;
    send({ key, text, size: size(), memory: draft });
  }

  function confirm() {
    if (pending !== MEMORY) return reply(pending.key, field.value);
    draft = field.value;
    choose(null);
  }

  const replyButton = (key) =>
    keyButton(key.key, key.label, () => (key.confirmed ? choose(key) : reply(key.key)), { "data-sends": true, "aria-pressed": key.confirmed && String(key === pending) });
  const sizeButton = (label, place) => keyButton(`${place + 1}`, label, () => ((chosenSize = place), redraw()), { "aria-pressed": String(place === size()) });

  function nodes() {
    const warning = refusal && html("p", { class: "warning", role: "alert" }, refusal);
    const confirmation = (label) => [keyButton("Enter", label, confirm, { class: "go", "data-sends": true }), keyButton("Escape", "Cancel", () => choose(null))];
    if (is_question) return [keys.map(replyButton), pending && confirmation(`Answer ${pending.key.toUpperCase()}`)];
    if (pending) {
      field.ariaLabel = pending.asks;
      return [warning || null, pending.asks ? html("label", { class: "grow" }, pending.asks, field) : html("strong", {}, "This ends the trial."), confirmation(pending.label)];
    }
    return [
      warning || null,
      keys.map(replyButton),
      has_memory && keyButton(MEMORY.key, MEMORY.label, () => choose(MEMORY), { "aria-pressed": String(!!draft) }),
      sizes.length > 1 && html("span", { class: "row" }, sizes.map(sizeButton)),
    ];
  }

  return { nodes, isConfirming: () => pending !== null, refuse: (why) => ((refusal = why), redraw()) };
}
