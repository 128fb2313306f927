// Keys, touch and a gamepad, summed into the axes of collection/teleop.py.

import { html } from "../dom.js";

// By the key's place, so the left hand's block is the same on every layout.
const KEYS = {
  ArrowLeft: ["←", "left", "y", -1],
  ArrowRight: ["→", "right", "y", 1],
  ArrowUp: ["↑", "in", "x", -1],
  ArrowDown: ["↓", "out", "x", 1],
  KeyW: ["W", "raise", "z", 1],
  KeyS: ["S", "lower", "z", -1],
  KeyA: ["A", "turn ↺", "turn", 1],
  KeyD: ["D", "turn ↻", "turn", -1],
  KeyQ: ["Q", "close", "grip", -1],
  KeyE: ["E", "open", "grip", 1],
};
// The W3C's standard gamepad: A, B, X, Y, the bumpers, Back and Start press the buttons that show these keys.
const PAD_KEYS = { 0: " ", 1: "r", 2: "x", 3: "h", 4: "f", 5: "s", 8: "Enter", 9: "Escape" };
const [LEFT_TRIGGER, RIGHT_TRIGGER] = [6, 7];
const DEAD_ZONE = 0.15;
const POLL_MS = 30;

/** Squared beyond the dead zone, for fine control near the middle. */
const shaped = (tilt) => Math.sign(tilt) * (Math.max(0, Math.abs(tilt) - DEAD_ZONE) / (1 - DEAD_ZONE)) ** 2;

function padAxes({ axes, buttons }) {
  const grip = buttons[LEFT_TRIGGER].value - buttons[RIGHT_TRIGGER].value;
  return { y: shaped(axes[0]), x: shaped(axes[1]), turn: -shaped(axes[2]), z: -shaped(axes[3]), grip: shaped(grip) };
}

/** Calls `push(axes)` at each change. Returns the touch buttons, and `repeat`, which pushes again. */
export function steering(push) {
  const held = new Set();
  let sticks = {};
  let pressed = [];
  let sent;

  function tell() {
    const axes = { x: 0, y: 0, z: 0, turn: 0, grip: 0, ...sticks };
    for (const code of held) axes[KEYS[code][2]] += KEYS[code][3];
    for (const name in axes) axes[name] = Math.max(-1, Math.min(1, Math.round(axes[name] * 100) / 100));
    if (JSON.stringify(axes) !== sent) push(axes);
    sent = JSON.stringify(axes);
  }

  function hold(code, down) {
    if (down) held.add(code);
    else held.delete(code);
    buttons[code].setAttribute("aria-pressed", down);
    tell();
  }

  function letGo() {
    sticks = {};
    for (const code in KEYS) hold(code, false);
  }

  function pollPad() {
    const pad = document.hasFocus() && [...(navigator.getGamepads?.() ?? [])].find((each) => each?.mapping === "standard");
    sticks = pad ? padAxes(pad) : {};
    const now = pad ? pad.buttons.map((button) => button.pressed) : [];
    for (const [index, key] of Object.entries(PAD_KEYS)) {
      if (now[index] && !pressed[index]) document.querySelector(`button[data-key="${key}"]`)?.click();
    }
    pressed = now;
    tell();
  }

  const buttons = Object.fromEntries(
    Object.entries(KEYS).map(([code, [cap, label]]) => {
      const up = () => hold(code, false);
      const events = { onpointerdown: () => hold(code, true), onpointerup: up, onpointerleave: up, oncontextmenu: up };
      return [code, html("button", { type: "button", tabindex: -1, ...events }, html("kbd", {}, cap), label)];
    }),
  );
  const pad = html("div", { class: "pad" }, Object.values(buttons));

  addEventListener("keydown", (event) => {
    // macOS sends no keyup for a key that is released under Command.
    if (event.ctrlKey || event.metaKey || event.altKey) return letGo();
    if (!(event.code in KEYS) || !pad.checkVisibility()) return;
    event.preventDefault();
    hold(event.code, true);
  });
  addEventListener("keyup", (event) => event.code in KEYS && hold(event.code, false));
  // A window that has lost the focus is never told that a key came up.
  addEventListener("blur", letGo);
  setInterval(pollPad, POLL_MS);

  return {
    pad,
    repeat() {
      sent = undefined;
      tell();
    },
  };
}
