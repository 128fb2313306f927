// The trial session. The program holds all of its state, so a reload shows the same step again.

import { html, show } from "../dom.js";
import { applyGuard, awaitQuiet } from "../guard.js";
import { keyButton } from "../keys.js";
import { connect } from "../link.js";
import { listenForPedals, pedalMenu, resetPedals } from "../pedals.js";
import { isolated } from "../text.js";
import { forgetOwnName, MOVING, ownName, STEPS } from "./steps.js";

const STOPPED_ROLLOUT = "This rollout was stopped. If the policy made that necessary, it is a failure and not a void.";
const WITH_A_TRIAL = ["set_up", "starting", "rollout", "saving", "verdict"];

let shown = { screen: null, state: {} };
const send = connect(render);
const stop = keyButton("Escape", "Stop", () => send("stop"), { id: "stop" });
document.querySelector("footer").append(stop);
listenForPedals({ isMoving: () => MOVING.includes(shown.state.phase), stop: () => send("stop") });

/** The name may be the one that the program has already, and then the program has no news to send. */
function answer(action, details) {
  send(action, details);
  if (action === "sign_in") render(shown.state, shown);
}

function render(state, { step, controlling }) {
  // Whoever takes control says who they are, before they can decide anything.
  if (!controlling) forgetOwnName();
  const isUnknown = controlling && state.operator && state.operator !== ownName() && !state.closed;
  const phase = isUnknown ? "sign_in" : state.phase;
  const screen = isUnknown ? "unknown" : step;
  Object.assign(document.body.dataset, { phase, step });
  if (screen !== shown.screen) {
    resetPedals();
    awaitQuiet();
    stop.dataset.pedal = phase === "saving" ? "left" : "";
    show(document.querySelector("main"), STEPS[phase](state, answer)).scrollTop = 0;
  }
  if (screen !== shown.screen || state.operator !== shown.state.operator) showHeading({ ...state, phase });
  shown = { screen, state, step, controlling };
  applyGuard(controlling);
  showAlerts();
  document.querySelector("#elapsed")?.replaceChildren(state.elapsed_s);
  document.querySelector("#lift")?.toggleAttribute("hidden", !state.stopped);
}

function duration(seconds) {
  const minutes = Math.max(1, Math.round(seconds / 60));
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function showHeading({ study, operator, phase, trial, scored, remaining, left_s, may_stop_early }) {
  const total = scored + remaining;
  const atMost = may_stop_early && remaining > 0;
  show(
    document.querySelector("header"),
    [study, operator, WITH_A_TRIAL.includes(phase) && trial].map((words) => words ? html("span", {}, isolated(words)) : null),
    total > 0 && [
      html("progress", { value: scored, max: total }),
      html("strong", { id: "progress" }, `${scored} of ${atMost ? "at most " : ""}${total}`),
      remaining > 0 && html("span", {}, `${atMost ? "at most" : "about"} ${duration(left_s)} left`),
    ],
    phase !== "sign_in" && pedalMenu(),
  );
}

function showAlerts() {
  const { state } = shown;
  const deaf = !document.hasFocus() && !state.closed && "Keys and pedals do not reach this page. Click on it.";
  const homes = state.then_home && state.has_arm && !state.stopped && "Hands clear: the arm goes home at your verdict.";
  const warnings = [deaf, state.notice, state.problem, state.refusal, state.warnings, state.was_stopped && STOPPED_ROLLOUT, homes];
  show(
    document.querySelector("#alerts"),
    state.stopped && !state.closed && html("p", { class: "warning stopped" }, "Stopped. The arm will not move until you say so."),
    warnings.flat().map((words) => (words ? html("p", { class: "warning" }, words) : null)),
  );
}

addEventListener("focus", showAlerts);
addEventListener("blur", showAlerts);
