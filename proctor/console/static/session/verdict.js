// The verdict: replay and measurements beside the criteria, which give way to the stages or the failure modes.

import { html, show } from "../dom.js";
import { awaitQuiet, guardedButton } from "../guard.js";
import { keyButton } from "../keys.js";
import { chooseNext, takeChosen, usesPedals } from "../pedals.js";
import { asTyped, lengthClass, promptHeading } from "../text.js";
import { inStep, play, silentVideo } from "../videos.js";
import { askFor, leaveKey, showKeys, undoKey } from "./controls.js";

const DRAFTS_STORED_AS = "proctor.drafts";
const MOST_DRAFTS = 100;
const LAST_TRY = "This trial has no retry left. If you void this attempt too, the trial stays without a result for this policy.";

/** What has been typed or ticked for an attempt outlives a reload, a restart and an undo. */
function openDraft(state) {
  const owner = `${state.study} ${state.created_at} ${state.attempt}`;
  const stored = () => JSON.parse(localStorage.getItem(DRAFTS_STORED_AS) ?? "[]");
  const draft = stored().find((each) => each.owner === owner) ?? { owner, note: "", reason: "", unsure: false, ...state.undone };
  function change(changes) {
    const others = stored().filter((each) => each.owner !== owner);
    localStorage.setItem(DRAFTS_STORED_AS, JSON.stringify([Object.assign(draft, changes), ...others].slice(0, MOST_DRAFTS)));
  }
  return [draft, change];
}

function replay(state) {
  const videos = state.videos.map((camera) => {
    const src = `/replay?${new URLSearchParams({ camera, attempt: state.attempt })}`;
    const video = silentVideo(src, { autoplay: true, "aria-label": `Replay: ${camera}` });
    // The controls would cover the last frame, and in full screen the browser keeps Esc for itself.
    video.addEventListener("pointerenter", () => (video.controls = true));
    video.setAttribute("controlslist", "nofullscreen");
    video.classList.toggle("main", camera === state.table_camera);
    video.currentTime = state.replay_from_s;
    return video;
  });
  function again() {
    for (const video of videos) {
      video.currentTime = 0;
      play(video);
    }
  }
  return [html("div", { class: "cameras" }, videos.length ? inStep(videos) : "No video was recorded."), again];
}

const finding = ({ headline, figures }) =>
  html("p", { class: "panel" }, html("strong", {}, headline), html("span", { class: "quiet" }, figures));

export function verdict(state, send) {
  const [draft, change] = openDraft(state);
  const [videos, replayAll] = replay(state);
  const side = html("div", { class: "side" });
  const give = (action, mode) => send(action, { mode, text: draft.note, unsure: draft.unsure });
  const staged = state.stages.length > 0;
  const giveStage = (count) => (count < state.stages.length ? give(`failure_after_${count}`, draft.mode) : give("success"));
  const stageTitles = ["None", ...state.stages.slice(0, -1), `${state.stages.at(-1)} (success)`];
  const stageList = (buttons) => [html("h2", {}, "Furthest stage completed"), html("div", { class: "modes stages" }, buttons)];

  function choose() {
    show(
      side,
      staged && stageList(stageTitles.map((title, count) => guardedButton(`${count}`, title, () => giveStage(count)))),
      html("h2", {}, "Success means"),
      state.expected && html("p", { class: `expected ${lengthClass(state.expected)}` }, asTyped(state.expected)),
      html("ul", {}, state.criteria.map((criterion) => html("li", {}, asTyped(criterion)))),
      draft.note && html("p", { class: "panel note" }, asTyped(draft.note)),
    );
    const fail = staged ? nameTheStage : state.modes.length ? nameTheMode : () => give("failure");
    const mode = state.modes.find(({ id }) => id === draft.mode);
    const option = (kind, pedal) => ({ class: kind, "data-pedal": pedal, "data-choice": true });
    showKeys(
      guardedButton("s", "Success", () => give("success"), option("good", "right")),
      guardedButton("f", "Failure", fail, option("bad", "left")),
      staged && state.modes.length > 0 && keyButton("m", mode?.title ?? "Mode", nameTheMode, { "aria-pressed": `${!!mode}` }),
      keyButton("d", "Unsure", () => (change({ unsure: !draft.unsure }), choose()), { "aria-pressed": `${draft.unsure}` }),
      keyButton("n", "Note", writeNote),
      keyButton("v", "Void", explainVoid),
      state.videos.length > 0 && keyButton("r", "Replay", replayAll),
      undoKey(state, send, { "data-choice": true }),
      leaveKey(state, send, choose),
    );
  }

  const pedalKeys = () => [
    guardedButton("Backspace", "Back", choose, { "data-choice": true }),
    usesPedals() && [guardedButton("ArrowLeft", "Next", chooseNext, { "data-repeats": true }), guardedButton("ArrowRight", "Take it", takeChosen)],
  ];

  function nameTheStage() {
    const stageButton = (title, count) => guardedButton(`${count}`, title, () => giveStage(count), { "data-choice": true });
    show(side, stageList(stageTitles.slice(0, -1).map(stageButton)));
    showKeys(pedalKeys());
    chooseNext();
  }

  /** With stages, the mode waits for the stage's key. They share the digits, so a double press must do nothing. */
  function takeMode(mode) {
    if (!staged) return give("failure", mode);
    change({ mode });
    choose();
    awaitQuiet();
  }

  function nameTheMode() {
    const modeButton = ({ id, key, title, meaning }) => {
      const attributes = { title: meaning, "data-choice": true, "data-guarded": true };
      const press = () => takeMode(id);
      return key ? keyButton(key, title, press, attributes) : html("button", { ...attributes, onclick: press }, title);
    };
    show(
      side,
      html("div", { class: "modes" }, state.modes.map(modeButton)),
      html("p", { class: "rules" }, state.precedence.join(" ")),
    );
    showKeys(
      guardedButton("Enter", staged ? "No mode" : "Failure, mode left for later", () => takeMode(), { class: "bad", "data-choice": true }),
      pedalKeys(),
    );
    document.querySelector("#keys .bad").toggleAttribute("data-chosen");
    side.scrollIntoView({ block: "nearest" });
  }

  function writeNote() {
    askFor("Note", "Done", { done: choose, back: choose, value: draft.note, oninput: (note) => change({ note }) });
  }

  function explainVoid() {
    askFor("Why is it void? What the policy did is never a reason.", "Void", {
      done: (text) => send("void", { text }),
      back: choose,
      value: draft.reason || draft.note, // A void has no note of its own.
      warning: state.last_try && LAST_TRY,
      oninput: (reason) => change({ reason }),
    });
  }

  choose();
  const evidence = html("div", { class: "evidence" }, videos, html("div", { class: "motion" }, state.motion.map(finding)));
  return [html("div", { class: "title" }, promptHeading(state.instruction)), html("div", { class: "verdict fill" }, evidence, side)];
}
