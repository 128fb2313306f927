// The demonstration page. console/collect.py names its stages.

import { html, request, show } from "../dom.js";
import { applyGuard, awaitQuiet, guardedButton } from "../guard.js";
import { homeKeys, homeTable } from "../home.js";
import { keyButton } from "../keys.js";
import { connect } from "../link.js";
import { keptImage } from "../live.js";
import { listenForPedals, pedalMenu, resetPedals } from "../pedals.js";
import { tablePanel } from "../table/panel.js";
import { isolated, promptHeading } from "../text.js";
import { inStep, silentVideo } from "../videos.js";
import { aboveView, drawAbove } from "./above.js";
import { coverage } from "./coverage.js";
import { steering } from "./steering.js";
import { drawOffsets, offsetsView, takeoverAdvice, takeoverKeys, TURNS } from "./takeover.js";

const TITLES = {
  choose_home: "Where should every episode start?",
  loading: "Getting ready",
  held: "The arm is holding",
  gripper: "The gripper is moving",
  homing: "Going home",
  set_up: "Set up",
  joining: "Joining the leader",
  positioning: "Take the start pose",
  recording: "Recording",
  policy: "The policy has the arm",
  aligning: "Paused: the leader is moving",
  paused: "Paused",
  correcting: "You have the arm",
  review: "Keep it?",
  parking: "Finishing",
  closed: "Finished",
};
const ADVICE = {
  choose_home:
    "This is the home pose, for the whole dataset. Choosing it moves nothing. For another pose: end the session, move the arm there, and run the command again.",
  held: "Make the table safe. The arm will go slowly home.",
  joining: "Hold the leader still, near the follower's pose. The follower comes to it slowly.",
  positioning: "The follower now copies the leader.",
  parking: "The arm is parking.",
  closed: "What you kept is saved. Run the same command to carry on.",
};
const ENDED_EARLY = "Proctor has ended, and its terminal says why. What you kept is saved.";

const LEADER_HOLDS = "The leader is holding itself up. Take hold of it: it goes limp when the arm goes home or parks.";
const TIMED = ["recording", "policy", "correcting"];
const MOVING = ["gripper", "homing", "joining", "positioning", "recording", ...TURNS, "parking"];
const STEERED = ["recording", "paused", "correcting"];
const DRAWN = ["set_up", "recording", ...TURNS];

const [header, main, footer] = ["header", "main", "footer"].map((tag) => document.querySelector(tag));
const timer = html("span", { id: "timer" });
const problem = html("p", { class: "warning", role: "alert" });
const above = aboveView();
const offsets = offsetsView();
let panel, state, shownStep, wasControlling;
let tasks = [];
let showingAll = false;

const send = connect(render);
const { pad, repeat } = steering((axes) => state?.twin && STEERED.includes(state.stage) && send("steer", { axes }));
listenForPedals({
  isMoving: () => MOVING.includes(state?.stage),
  stop: () => send("stop"),
  isTaken: ({ key }) => state?.twin && key.startsWith("Arrow"), // They steer the twin.
});

function render(now, { step, controlling }) {
  state = now;
  if (!state.stage) return;
  if (step !== shownStep || controlling !== wasControlling) {
    [shownStep, wasControlling, showingAll] = [step, controlling, false];
    resetPedals();
    awaitQuiet();
    layOut();
    repeat();
    if (["set_up", "review"].includes(state.stage)) refreshCoverage();
  }
  if (state.above) drawAbove(above, state.mat, state.above, state.trial.object);
  drawOffsets(offsets, state);
  timer.textContent = TIMED.includes(state.stage) ? `${Math.floor(state.elapsed_s)} s of ${state.limit_s}` : "";
  problem.textContent = [state.stopped && "Stopped. The arm holds.", state.problem].filter(Boolean).join(" ");
  problem.hidden = !problem.textContent;
}

async function refreshCoverage() {
  tasks = await request("/coverage").catch(() => tasks);
  document.querySelectorAll(".coverage").forEach(fillCoverage);
}

function fillCoverage(node) {
  const choose = state.stage === "set_up" && wasControlling && ((task) => send("choose", { task }));
  const own = tasks.filter(({ task }) => !task || task === state.trial.task);
  return show(node, coverage(showingAll ? tasks : own, state.trial, choose));
}

function layOut() {
  const { stage, trial, kept, planned, episode } = state;
  document.body.dataset.stage = stage;
  show(
    header,
    html("span", { id: "stage" }, TITLES[stage]),
    timer,
    html("span", { class: "grow" }, trial && `Episode ${episode}${planned ? ` · trial ${trial.id}` : ""}`),
    planned > 0 && html("progress", { value: kept, max: planned }),
    html("span", { id: "count" }, planned ? `${kept} of ${planned} kept` : `${kept} kept`),
    pedalMenu(),
  );
  const steered = state.twin && !showingAll && DRAWN.includes(stage);
  show(
    main,
    trial && stage !== "held" && promptHeading(trial.instruction),
    html("div", { class: "notes" }, notes()),
    problem,
    html("div", { class: steered ? "work steered" : "work" }, work()),
    steered && pad,
  );
  const stop = keyButton("Escape", "Stop", () => send("stop"), { class: "bad" });
  show(footer, wasControlling && keys(), stage !== "closed" && stop);
  applyGuard(wasControlling);
}

function notes() {
  const { stage, trial, twin, takeover, takeovers } = state;
  const line = (kind, text) => text && html("p", { class: kind }, text);
  const beforeStart = !takeover && ["set_up", "joining", "positioning"].includes(stage);
  const ownStart = twin ? "" : "Start with the leader at home.";
  return [
    line("lead", state.why),
    line("lead", state.as_asked === false ? ENDED_EARLY : ADVICE[stage]),
    line("lead start", takeoverAdvice(state)),
    state.leader_holds && !TURNS.includes(stage) && line("lead start", LEADER_HOLDS),
    stage === "review" && takeover && line("lead", `Did it end in success? Takeovers: ${takeovers}.`),
    stage === "set_up" && twin && line("lead quiet", trial.scene && ["Scene: ", isolated(trial.scene)]),
    stage !== "held" && line("lead quiet", trial?.answer && ["To show: ", isolated(trial.answer)]),
    beforeStart && line("lead start", trial.start_words || ownStart),
    stage === "review" && !twin && line("lead start", "Hands clear: the arm may go home or park as soon as you decide."),
    state.passed && line("lead passed", "The twin counts it as a success."),
    stage === "choose_home" && homeTable(state),
    line("warning", state.refusal),
    state.warnings?.map((warning) => line("warning", warning)),
  ].flat().filter(Boolean);
}

function work() {
  const matrix = () => fillCoverage(html("div", { class: showingAll ? "coverage all" : "coverage" }));
  if (showingAll) return matrix();
  if (state.stage === "review") return [inStep(Object.entries(state.videos).map(replay)), matrix()];
  if (state.stage === "set_up" && !state.twin) return (panel ??= tablePanel());
  return [state.cameras?.map(keptImage), state.twin ? DRAWN.includes(state.stage) && above : state.stage === "paused" && offsets];
}

function replay([name, path]) {
  const source = `/video?${new URLSearchParams({ path })}`;
  return silentVideo(source, { autoplay: true, loop: true, controls: true, "aria-label": name });
}

function keys() {
  const { stage, twin, planned, warnings, takeover, last_episode: last } = state;
  const key = (name, label, action, attributes) => guardedButton(name, label, () => send(action), attributes);
  const go = (label, kind = "go") => key(" ", label, "go", { class: kind });
  const andHome = !twin && stage !== "review" ? ", arm goes home" : "";
  const dropping = [
    key("r", `Redo${andHome}`, "redo", { "data-pedal": !takeover && stage === "review" && "left" }),
    key("x", `${planned ? "Discard, do later" : "Discard"}${andHome}`, "discard"),
  ];
  const leave = keyButton("End", !twin && MOVING.includes(stage) ? "End session, arm parks" : "End session", () => send("quit"));
  const all = keyButton("c", "Coverage", toggleCoverage, { "aria-pressed": String(showingAll) });
  const open = !twin && key("g", "Open the gripper", "open");
  const outcomes = [
    key("s", "Keep as a success", "success", { class: "good", "data-pedal": "right", "data-choice": true }),
    key("f", "Keep as a failure", "failure", { "data-pedal": "left", "data-choice": true }),
  ];
  if (TURNS.includes(stage)) return [takeoverKeys(state, send), stage !== "aligning" && dropping, leave];
  switch (stage) {
    case "choose_home":
      return [homeKeys(state, (source) => send("choose", { source })), leave];
    case "held":
      return [go("Go home"), open, leave];
    case "set_up":
      return [
        go(twin ? (takeover ? "Start the policy" : "Record") : warnings.length ? "Start anyway" : "Hands clear: start"),
        (planned > 0 || twin) && key("x", planned ? "Do later" : "Another scene", "discard"),
        Number.isInteger(last) && key("u", `Withdraw episode ${last}`, "withdraw"),
        open,
        all,
        leave,
      ];
    case "joining":
      return [key("r", `Back${andHome}`, "redo"), leave];
    case "positioning":
      return [go("Record"), key("r", `Back${andHome}`, "redo"), leave];
    case "recording":
      return [key(" ", "Finish", "go", { class: "go", "data-stops": true }), twin && keyButton("h", "Go home", () => send("home")), dropping, leave];
    case "review":
      return [takeover ? outcomes : go("Keep", "good"), dropping, all, leave];
  }
}

function toggleCoverage() {
  showingAll = !showingAll;
  layOut();
}
