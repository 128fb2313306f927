// The one screen before the first attempt: the home pose, and what the checkpoints' files leave open.

import { html } from "../dom.js";
import { guardedButton } from "../guard.js";
import { homeKeys, homeTable } from "../home.js";
import { keyButton } from "../keys.js";
import { keptImage } from "../live.js";
import { isolated } from "../text.js";
import { showKeys } from "./controls.js";

const MOST_NAMES_SHOWN = 4;
const WHERE = "Where should every attempt start?";
const LATER = "Until the first rollout, you can change your answers by running the command again.";
const HOME =
  "This is the home pose, for every policy and the whole study. Choosing it moves nothing. For another pose: leave, move the arm there, and run the command again.";

/** It starts empty, unless it was answered before, so that no key press can accept a guess. */
function field({ key, title, hint, choices }, answer = "") {
  const options = [["", "Choose…"], ...choices].map(([value, label]) => html("option", { value, selected: value === answer }, label));
  const input = choices.length
    ? html("select", { name: key, required: true }, options)
    : html("input", { name: key, required: true, type: "number", min: 1, step: 1, placeholder: "Frames a second", value: answer });
  // After a choice with the mouse, Space is the page's key again. Arrow keys change it too, and keep the focus.
  let byPointer = false;
  input.addEventListener("pointerdown", () => (byPointer = choices.length > 0));
  input.addEventListener("change", () => byPointer && input.blur());
  return html("label", {}, html("span", {}, title), input, html("small", { class: "quiet" }, hint));
}

function form({ policies, questions }, answers) {
  const more = policies.length - MOST_NAMES_SHOWN;
  const names = policies.slice(0, MOST_NAMES_SHOWN).join(", ") + (more > 0 ? ` and ${more} more` : "");
  return html(
    "form",
    { class: "questions panel", onsubmit: (event) => (event.preventDefault(), document.activeElement.blur()) },
    html("h2", {}, isolated(names)),
    questions.map((question) => field(question, answers[question.key])),
  );
}

export function setUpStudy(state, send) {
  const forms = state.groups.map((group, place) => form(group, state.answers[place]));
  function choose(source) {
    if (!forms.every((each) => each.reportValidity())) return;
    send("choose", { source, text: JSON.stringify(forms.map((each) => Object.fromEntries(new FormData(each)))) });
  }
  const asksHome = state.options.length > 0;
  showKeys(
    asksHome ? homeKeys(state, choose) : guardedButton(" ", "Go on", () => choose(""), { class: "go" }),
    keyButton("l", "Leave", () => send("leave")),
  );
  const title = (words) => html("div", { class: "title" }, html("h1", {}, words));
  const named = (camera) => html("figure", {}, keptImage(camera), html("figcaption", {}, camera));
  const cameras = html("div", { class: "cameras fill named" }, state.cameras.map(named));
  if (!forms.length) return [title(WHERE), html("p", {}, HOME), homeTable(state), cameras];
  // The home comes first. A key accepts it unseen, while an empty field scrolls itself into view.
  return [
    title("Before the first attempt"),
    html(
      "div",
      { class: "before" },
      html("section", {}, asksHome && [html("strong", {}, WHERE), homeTable(state), html("small", { class: "quiet" }, HOME)], cameras),
      html("section", {}, html("strong", {}, "What the checkpoints do not record"), forms, html("small", { class: "quiet" }, LATER)),
    ),
  ];
}
