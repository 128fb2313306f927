// The page at which a person plays. console/play.py holds all of its state, so a reload shows the same step again.

import { html, show } from "../dom.js";
import { keyButton } from "../keys.js";
import { connect } from "../link.js";
import { promptView } from "./prompt.js";
import { replyKeys } from "./reply.js";

const DOUBLE_PRESS_MS = 300;
const [header, main, footer] = ["header", "main", "footer"].map((name) => document.querySelector(name));
const link = connect(render, { movesAnArm: false });
let shown = { step: null, state: {}, controlling: false };
let [sentAt, pressedAt, drawn] = [null, -Infinity, false];
let [keys, view, leaving, timer] = [null, null, false, null];

function send(action, details) {
  [sentAt, pressedAt] = [shown.step, performance.now()];
  link(action, details);
  guard();
}

/** A reply is possible once its pictures are on the screen, and not as the second half of a double press. */
function guard() {
  const waitMs = pressedAt + DOUBLE_PRESS_MS - performance.now();
  clearTimeout(timer);
  if (waitMs > 0) timer = setTimeout(guard, waitMs);
  const attended = shown.controlling && document.body.dataset.link === "controlling";
  const ready = attended && drawn && sentAt !== shown.step && waitMs <= 0;
  for (const button of document.querySelectorAll("button[data-sends]")) button.disabled = !ready;
  for (const button of document.querySelectorAll("button[data-leaves]")) button.disabled = !attended;
  document.body.dataset.ready = ready;
}

// A press that was made as the connection broke may never have arrived. If it did, the step has changed.
new MutationObserver(() => {
  if (document.body.dataset.link === "lost") sentAt = null;
  guard();
}).observe(document.body, { attributeFilter: ["data-link"] });

function render(state, { step, controlling }) {
  const before = shown;
  shown = { step, state, controlling };
  if (step !== before.step) begin(state, step);
  if (step === before.step && state.refusals !== before.state.refusals) {
    sentAt = null;
    keys.refuse(state.refusal);
  }
  if (controlling !== before.controlling) sentAt = null;
  guard();
}

function begin(state, step) {
  const goesOn = document.body.dataset.phase === "playing" && state.phase === "playing" && !state.is_question;
  Object.assign(document.body.dataset, { phase: state.phase, step });
  [keys, view, leaving, drawn] = [null, null, false, state.phase !== "playing"];
  if (state.phase === "playing") {
    view = promptView(state, main, goesOn);
    keys = replyKeys(state, goesOn, (choice) => send("reply", choice), drawFooter);
    view.loaded.then(() => shown.step === step && ((drawn = true), guard()));
  } else {
    show(main, html("div", { class: "notice" }, NOTICES[state.phase](state), !!state.notice && html("p", { class: "warning" }, state.notice)));
  }
  drawHeader(state);
  drawFooter();
}

const sender = (key, label, action, details) => keyButton(key, label, () => send(action, details), { class: "go", "data-sends": true });

const NOTICES = {
  loading: () => html("p", { class: "quiet" }, "Loading…"),
  who: ({ names }) => [
    html("h1", {}, "Who is playing?"),
    html("div", { class: "row" }, names.map((name, place) => sender(`${place + 1}`, name, "choose", { name }))),
  ],
  ready: ({ played, total }) => [
    html("h1", {}, `Trial ${played + 1} of ${total}`),
    html("p", {}, "You are shown what a model is sent: its pictures on the left, and its text on the right. Each move that you make is one reply. There is no time limit, and you are not told how you did."),
    html("p", { class: "quiet" }, "You can leave at any step, and go on from there later."),
    html("div", { class: "row" }, sender(" ", "Start", "start")),
  ],
  closed: ({ played, total, study }) =>
    played === total && total
      ? [html("h1", {}, "You have played every trial."), html("p", {}, "For the results, run ", html("code", {}, `proctor report ${study}`), ".")]
      : [html("h1", {}, "This run has ended."), html("p", {}, "To go on playing, run the same command again.")],
};

function drawHeader({ title, person, played, total }) {
  show(
    header,
    html("span", {}, title),
    person && html("span", {}, person),
    total > 0 && [html("progress", { class: "grow", value: played, max: total }), html("strong", { id: "progress" }, `${played} of ${total} played`)],
  );
}

function drawFooter() {
  const toggle = () => ((leaving = !leaving), drawFooter());
  const mayLeave = !shown.state.closed && !keys?.isConfirming();
  if (leaving) {
    show(
      footer,
      html("strong", {}, "Leave now? Run the same command to go on from here."),
      keyButton("Enter", "Leave", () => link("leave"), { class: "go", "data-leaves": true }),
      keyButton("Escape", "Stay", toggle),
    );
  } else {
    show(footer, keys?.nodes(), html("span", { class: "end" }, view?.enlargeButton, mayLeave && keyButton("Escape", "Leave", toggle, { "data-leaves": true })));
  }
  (footer.querySelector("input") ?? view?.text)?.focus({ preventScroll: true });
  guard();
}
