// The trial session. The program holds all of its state, so a reload shows the same step again.

import { html, show } from "../dom.js";
import { applyGuard, awaitQuiet } from "../guard.js";
import { keyButton } from "../keys.js";
import { connect } from "../link.js";
import { forgetHold, stopLearning } from "./pedals.js";
import { MOVING, STEPS } from "./steps.js";

const STOPPED_ROLLOUT = "This rollout was stopped. If the policy made that necessary, it is a failure and not a void.";
const WITH_A_TRIAL = ["set_up", "starting", "rollout", "saving", "verdict"];

let shown = { step: null, state: {} };
const send = connect(render);
const stop = keyButton("Escape", "Stop", () => send("stop"), { id: "stop" });
document.querySelector("footer").append(stop);

function render(state, { step, controlling }) {
  if (step !== shown.step) {
    forgetHold();
    stopLearning();
    awaitQuiet();
    Object.assign(document.body.dataset, { phase: state.phase, step });
    stop.dataset.pedal = MOVING.includes(state.phase) ? "left" : "";
    show(document.querySelector("main"), STEPS[state.phase](state, send));
    showHeading(state);
  }
  shown = { step, state };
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
    [study, operator, WITH_A_TRIAL.includes(phase) && trial].map((words) => words && html("span", {}, words)),
    total > 0 && [
      html("progress", { value: scored, max: total }),
      html("strong", { id: "progress" }, `${scored} of ${atMost ? "at most " : ""}${total}`),
      remaining > 0 && html("span", {}, `${atMost ? "at most" : "about"} ${duration(left_s)} left`),
    ],
  );
}

function showAlerts() {
  const { state } = shown;
  const deaf = !document.hasFocus() && !state.closed && "Keys and pedals do not reach this page. Click on it.";
  const warnings = [deaf, state.notice, state.problem, state.refusal, state.warnings, state.was_stopped && STOPPED_ROLLOUT];
  show(
    document.querySelector("#alerts"),
    state.stopped && !state.closed && html("p", { class: "warning stopped" }, "Stopped. The arm will not move until you say so."),
    warnings.flat().map((words) => (words ? html("p", { class: "warning" }, words) : null)),
  );
}

addEventListener("focus", showAlerts);
addEventListener("blur", showAlerts);
