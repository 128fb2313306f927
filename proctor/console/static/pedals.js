// Foot pedals. Of two, each presses the button marked for it. A single pedal is the space bar, and where a step
// has a choice instead, a tap picks the next option and a long press takes it.
//
// The usual pedals send arrow or Page keys, with which people also scroll. So those keys count as pedals only for
// someone who has said that they use one. For anyone, they stop a moving arm.

import { html, show } from "./dom.js";
import { awaitQuiet, prolongQuiet, QUIET_MS } from "./guard.js";
import { isTyping } from "./keys.js";

const HOLD_MS = 800;
const [KEYS_STORED_AS, USE_STORED_AS] = ["proctor.pedals", "proctor.pedals.used"];
const USUAL = { " ": "single", ArrowLeft: "left", PageUp: "left", ArrowRight: "right", PageDown: "right" };
const TITLES = { single: "Single pedal", left: "Left pedal", right: "Right pedal" };

const taught = JSON.parse(localStorage.getItem(KEYS_STORED_AS) ?? "{}");
let used = JSON.parse(localStorage.getItem(USE_STORED_AS)) ?? Object.keys(taught).length > 0;
let learning = null;
let holding = null;
let lastPress = {};

const all = (selector) => [...document.querySelectorAll(selector)].filter((node) => node.checkVisibility());
const choices = () => all("[data-choice]:not([data-unavailable])");
const spaceBar = () => all('[data-key=" "]')[0];

export const usesPedals = () => used;

function pedalOf({ key, shiftKey }) {
  if (used && !shiftKey) return Object.keys(taught).find((pedal) => taught[pedal] === key) ?? USUAL[key];
  return key === " " ? "single" : undefined;
}

export function chooseNext() {
  const options = choices();
  const next = options[(options.findIndex((option) => "chosen" in option.dataset) + 1) % options.length];
  for (const option of options) option.toggleAttribute("data-chosen", option === next);
  next?.scrollIntoView({ block: "nearest" });
}

/** Whatever the button brings up is under the same foot, so it waits for a quiet moment. */
function pressByFoot(button) {
  if (!button || button.disabled) return;
  button.click();
  if (choices().length) awaitQuiet();
}

export const takeChosen = () => pressByFoot(all("[data-chosen]")[0]);

/** Call at each new step. A foot that went down in one step must not act in the next. */
export function resetPedals() {
  clearTimeout(holding);
  holding = learning = null;
}

function press(pedal) {
  const [marked] = all(`[data-pedal=${pedal}]`);
  const button = marked ?? { single: spaceBar(), right: all("[data-chosen]")[0] ?? spaceBar() }[pedal];
  if (button && !button.disabled) return pressByFoot(button);
  if (button?.hasAttribute("data-stops") || prolongQuiet() || button) return;
  if (pedal === "left") chooseNext();
  if (pedal === "single" && choices().length) holding = setTimeout(() => (resetPedals(), takeChosen()), HOLD_MS);
}

/** The right pedal does what Space does, if that is ready. Only a bounce of the pedal that began it all is ignored. */
function pressWhileMoving(pedal, { key, timeStamp }, stop) {
  if (pedal && key === lastPress.key && timeStamp - lastPress.timeStamp < QUIET_MS && pedal !== "left") return;
  lastPress = { key, timeStamp };
  if (pedal === "right" && spaceBar()?.disabled === false) spaceBar().click();
  else stop();
}

/**
 * Starts listening. `isMoving()` says whether the arm may be moving, and `stop()` stops it.
 * `isTaken(event)` says that the page needs a key for something else, such as steering.
 */
export function listenForPedals({ isMoving = () => false, stop, isTaken = () => false } = {}) {
  function hear(event) {
    if (event.key === "Escape" || event.ctrlKey || event.metaKey || event.altKey || (!learning && isTaken(event))) return;
    const pedal = isTyping(event) ? undefined : pedalOf(event);
    const stops = isMoving() && pedal !== "single" && (pedal || /^(Arrow|Page)/.test(event.key));
    const isOnTheSettings = event.key === " " && event.target.closest(".pedals");
    if (!learning && !stops && (!pedal || isOnTheSettings)) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.repeat) return;
    if (learning) return learning(event.key);
    if (stops) return pressWhileMoving(pedal, event, stop);
    lastPress = { key: event.key, timeStamp: event.timeStamp };
    press(pedal);
  }

  addEventListener("keydown", hear, { capture: true });
  addEventListener("keyup", (event) => {
    if (holding === null || pedalOf(event) !== "single") return;
    resetPedals();
    chooseNext();
  });
}

/** Where a person says that they use a pedal, and teaches the page one that sends some other key. */
export function pedalSettings(onChange = () => {}) {
  const keys = html("div");
  const box = html("input", { type: "checkbox", checked: used, onchange: choose });

  function choose() {
    localStorage.setItem(USE_STORED_AS, (used = box.checked));
    learning = null;
    draw();
    onChange();
  }

  function teach(pedal) {
    learning = (key) => {
      for (const other in taught) if (taught[other] === key) delete taught[other];
      localStorage.setItem(KEYS_STORED_AS, JSON.stringify(Object.assign(taught, { [pedal]: key })));
      learning = null;
      draw();
    };
    draw(pedal);
  }

  function button(pedal, waitingFor) {
    const key = taught[pedal] ?? Object.keys(USUAL).find((usual) => USUAL[usual] === pedal);
    const words = pedal === waitingFor ? "press it now" : key === " " ? "Space" : key;
    return html("button", { type: "button", onclick: () => teach(pedal) }, `${TITLES[pedal]}: ${words}`);
  }

  function draw(waitingFor) {
    const advice = html("small", { class: "quiet" }, "If yours sends another key, choose it here and press it.");
    show(keys, used && [Object.keys(TITLES).map((pedal) => button(pedal, waitingFor)), advice]);
  }

  draw();
  // After a choice with the mouse, Space is the page's key again.
  const onpointerup = () => setTimeout(() => box.blur());
  return html("div", { class: "pedals", onpointerup }, html("label", {}, box, "I use a foot pedal"), keys);
}

/** The same settings, folded into a page's header. */
export function pedalMenu() {
  const title = () => `Pedal: ${used ? "on" : "off"}`;
  const summary = html("summary", { onclick: ({ detail }) => detail && summary.blur() }, title());
  const ontoggle = () => (learning = null);
  return html("details", { class: "pedal-menu", ontoggle }, summary, pedalSettings(() => show(summary, title())));
}
