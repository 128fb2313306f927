// The verdict: replay and measurements beside the criteria, which give way to the failure modes.

import { html, show } from "../dom.js";
import { guardedButton } from "../guard.js";
import { keyButton } from "../keys.js";
import { inStep, play, silentVideo } from "../videos.js";
import { askFor, leaveKey, showKeys, undoKey } from "./controls.js";
import { chooseNext, takeChosen } from "./pedals.js";

/** What has been typed or ticked outlives a reload and a restart. */
function openDraft(state) {
  const owner = `${state.study} ${state.created_at} ${state.attempt}`;
  const stored = JSON.parse(localStorage.getItem("proctor.draft") ?? "{}");
  const draft = stored.owner === owner ? stored : { owner, note: "", reason: "", unsure: false };
  const change = (changes) => localStorage.setItem("proctor.draft", JSON.stringify(Object.assign(draft, changes)));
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
  const homing = () =>
    state.then_home && state.has_arm && html("p", { class: "warning" }, "Hands clear: the arm goes home at your verdict.");

  function choose() {
    show(
      side,
      html("h2", {}, "Success means"),
      state.expected && html("p", { class: "expected" }, state.expected),
      html("ul", {}, state.criteria.map((criterion) => html("li", {}, criterion))),
      draft.note && html("p", { class: "panel note" }, draft.note),
      homing(),
    );
    const option = (kind, pedal) => ({ class: kind, "data-pedal": pedal, "data-choice": true });
    showKeys(
      guardedButton("s", "Success", () => give("success"), option("good", "right")),
      guardedButton("f", "Failure", state.modes.length ? nameTheMode : () => give("failure"), option("bad", "left")),
      keyButton("d", "Unsure", () => (change({ unsure: !draft.unsure }), choose()), { "aria-pressed": `${draft.unsure}` }),
      keyButton("n", "Note", writeNote),
      keyButton("v", "Void", explainVoid),
      state.videos.length > 0 && keyButton("r", "Replay", replayAll),
      undoKey(state, send, { "data-choice": true }),
      leaveKey(state, send, choose),
    );
  }

  function nameTheMode() {
    const modeButton = ({ id, key, title, meaning }) => {
      const attributes = { title: meaning, "data-choice": true };
      const press = () => give("failure", id);
      return key ? keyButton(key, title, press, attributes) : html("button", { ...attributes, onclick: press }, title);
    };
    show(
      side,
      html("div", { class: "modes" }, state.modes.map(modeButton)),
      html("p", { class: "rules" }, state.precedence.join(" ")),
    );
    showKeys(
      keyButton("Enter", "Failure, mode left for later", () => give("failure"), { class: "bad", "data-choice": true }),
      keyButton("Backspace", "Back", choose, { "data-choice": true }),
      keyButton("ArrowLeft", "Next", chooseNext),
      keyButton("ArrowRight", "Take it", takeChosen),
    );
    document.querySelector("#keys .bad").toggleAttribute("data-chosen");
  }

  function writeNote() {
    askFor("Note", "Done", { done: choose, back: choose, value: draft.note, oninput: (note) => change({ note }) });
  }

  function explainVoid() {
    askFor("Why is it void? What the policy did is never a reason.", "Void", {
      done: (text) => send("void", { text }),
      back: choose,
      value: draft.reason,
      oninput: (reason) => change({ reason }),
    });
  }

  choose();
  const evidence = html("div", { class: "evidence" }, videos, html("div", { class: "motion" }, state.motion.map(finding)));
  return [html("div", { class: "title" }, html("h1", {}, state.instruction)), html("div", { class: "verdict fill" }, evidence, side)];
}
