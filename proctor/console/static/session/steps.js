// Each step shows its keys, and returns what fills the page.

import { html } from "../dom.js";
import { guardedButton } from "../guard.js";
import { keyButton } from "../keys.js";
import { keptImage } from "../live.js";
import { pedalSettings } from "../pedals.js";
import { tablePanel } from "../table/panel.js";
import { promptHeading } from "../text.js";
import { askFor, leaveKey, showKeys, undoKey } from "./controls.js";
import { setUpStudy } from "./questions.js";
import { verdict } from "./verdict.js";

const MAX_NAME = 80;
const NAME_STORED_AS = "proctor.operator";
const LEFT_PEDAL = { "data-pedal": "left" };
const table = tablePanel();

const title = (words, ...beside) => html("div", { class: "title" }, promptHeading(words), beside);
const cameras = (state) => html("div", { class: "cameras fill" }, state.cameras.map(keptImage));
const centred = (heading, ...more) => html("div", { class: "centre" }, html("h1", {}, heading), more);
const line = (words, attributes = {}) => words && html("p", attributes, words);

/** The name that was given in this tab. It outlives a reload, but not a spell of watching. */
export const ownName = () => sessionStorage.getItem(NAME_STORED_AS);
export const forgetOwnName = () => sessionStorage.removeItem(NAME_STORED_AS);

function signIn(state, send) {
  const value = localStorage.getItem(NAME_STORED_AS) ?? "";
  const name = html("input", { "aria-label": "Your name", dir: "auto", maxlength: MAX_NAME, value });
  function begin() {
    if (!name.value.trim()) return name.focus();
    for (const storage of [localStorage, sessionStorage]) storage.setItem(NAME_STORED_AS, name.value.trim());
    send("sign_in", { text: name.value });
  }
  showKeys(keyButton("Enter", "Begin", begin, { class: "go" }));
  queueMicrotask(() => (name.focus(), name.select()));
  return centred(
    "Who is at the table?",
    name,
    line("Your name is stored with your verdicts. Esc stops the arm at any time."),
    pedalSettings(),
  );
}

/** The clock shows that a load of several minutes has not hung. */
function loading({ loading }) {
  showKeys();
  if (!loading) return centred("Getting ready…");
  const clock = line("0 s", { class: "quiet" });
  const started = Date.now();
  const tick = setInterval(() => {
    if (!clock.isConnected) clearInterval(tick);
    clock.textContent = `${Math.round((Date.now() - started) / 1000)} s`;
  }, 1000);
  const bar = html("progress", { value: loading.done, max: loading.total, "aria-label": "Loading" });
  return centred(`${loading.words}…`, bar, clock, line("A large model can take minutes. Nothing moves meanwhile."));
}

const gripperKey = (state, send) => state.has_arm && guardedButton("g", "Open the gripper", () => send("open"));

function held(state, send) {
  const go = state.has_arm ? "Hands clear: send the arm home" : "Go on";
  const keys = () =>
    showKeys(
      guardedButton(" ", go, () => send("home"), { class: "go" }),
      gripperKey(state, send),
      undoKey(state, send, LEFT_PEDAL),
      leaveKey(state, send, keys),
    );
  keys();
  const path = state.has_arm && "It goes home slowly, by the shortest way. Clear that way first.";
  return [title("The arm is holding"), line([state.trouble, path].filter(Boolean).join(" ")), cameras(state)];
}

function setUp(state, send) {
  let reason = "";
  const attempts = `${state.left_in_scene} attempt${state.left_in_scene === 1 ? "" : "s"}`;
  const explainSkip = () =>
    askFor(`Why can it not be built? This drops ${attempts}, for every policy alike.`, "Skip the scene", {
      done: (text) => send("skip", { text }),
      back: keys,
      value: reason,
      oninput: (text) => (reason = text),
    });
  const keys = () =>
    showKeys(
      guardedButton(" ", state.warnings.length ? "Start anyway" : "Hands clear: start", () => send("start"), { class: "go" }),
      gripperKey(state, send),
      keyButton("k", "Skip the scene", explainSkip),
      undoKey(state, send, LEFT_PEDAL),
      leaveKey(state, send, keys),
    );
  keys();
  const others = state.cameras.filter((camera) => camera !== state.table_camera);
  return [title(state.instruction, others.map(keptImage)), html("div", { class: "fill" }, table)];
}

function rollout(state, send) {
  showKeys(guardedButton(" ", "End early", () => send("end"), { class: "go", "data-stops": true }));
  const timer = html("p", { class: "timer" }, html("span", { id: "elapsed" }), html("small", {}, ` of ${state.limit_s} s`));
  return [title(state.instruction, timer), cameras(state)];
}

/** With nothing else to do, a single pedal stops the arm too. */
const moving = (words) => (state, send) => {
  showKeys(guardedButton(" ", "Stop", () => send("stop"), { "data-stops": true }));
  return [title(state.has_arm ? words : "One moment"), cameras(state)];
};

function finish(state, send) {
  const done = state.remaining === 0;
  showKeys(
    guardedButton("Enter", "Finish", () => send("finish"), { class: "go" }),
    undoKey(state, send, LEFT_PEDAL),
    state.has_arm && keyButton("h", "Lift the stop, so that the arm parks", () => send("lift"), { id: "lift" }),
  );
  return centred(
    done ? "The study needs no more attempts" : "This run is done",
    line(done ? "Finishing reveals the policies, and nothing can then be undone here." : "Run Proctor again for the rest."),
    line(state.has_arm && "Hands clear: the arm then parks, unless it is stopped."),
  );
}

function closed(state) {
  showKeys();
  const next = state.remaining ? "Run the same command to go on." : "For the results, see the terminal or run: proctor report";
  return centred(
    state.as_asked ? "The session is over" : "Proctor has ended",
    line(state.as_asked ? next : "Its terminal says why. Every finished attempt is saved."),
    line(state.stopped && state.has_arm && "The arm keeps its torque. Support it before you switch it off."),
  );
}

export const STEPS = {
  loading,
  sign_in: signIn,
  choose_home: setUpStudy,
  held,
  opening: moving("The gripper is opening"),
  homing: moving("Hands clear: the arm is going home"),
  set_up: setUp,
  starting: moving("Hands clear: the arm is about to start"),
  rollout,
  saving: (state) => (showKeys(), [title(state.instruction), cameras(state)]),
  verdict,
  finish,
  parking: moving("Hands clear: the arm is parking"),
  closed,
};

export const MOVING = ["homing", "opening", "starting", "rollout", "parking"];
