// The form for one rollout's label. Pressing a mode's key saves it, with any details entered so far.
// A task with stages asks for the stage first.

import { html, show } from "../dom.js";
import { applyGuard, guardedButton } from "../guard.js";
import { keyButton } from "../keys.js";
import { isolated, textBox } from "../text.js";
import { detailsOf } from "./drafts.js";

const CONFIDENCES = ["", "high", "medium", "low"];
const CHOICE = { "data-choice": true };

/** `saved` is the rater's own label of this rollout, if they have one. `keep` is called after each change. */
export function makeForm({ study, rollout, player, saved, draft: { details: draft, ...stored }, keep, save: send }) {
  const title = (mode) => (mode ? (study.titles[mode] ?? mode) : "Success");
  const chosen = (rollout.opinions ? rollout.opinions.settlement : rollout.own)?.failure_mode;
  const [modes, extras] = [html("div"), html("div", { class: "row" })];
  const note = textBox({ label: "Note", value: draft.note, oninput: (text) => change({ note: text }) });
  const [question, suggested, unsaved] = [html("h2"), html("div"), html("div", { id: "unsaved", class: "row", role: "status" })];
  const stageTitles = ["None", ...rollout.stages];
  let flagging = false;
  let warned = false;

  note.onkeydown = (event) => {
    if (["Enter", "Escape"].includes(event.key) && !event.isComposing && !event.shiftKey) note.blur();
  };

  function change(changes) {
    stored.change(changes);
    warned = false;
    keep();
    draw();
  }

  /** A success is stored without flags or a moment, so the first press only says that they would go. */
  function save(mode, options) {
    if (!note.reportValidity()) return;
    if (mode || warned || (!draft.flags.length && draft.moment_s === null)) return send(mode, options);
    warned = true;
    draw();
  }

  function drawUnsaved(asksStage) {
    const canSave = saved && !(asksStage && saved.failure_mode);
    const words = warned
      ? "A success has no flags or decisive moment. Give it again to save it without them."
      : canSave ? "Your changes are not saved." : "Not saved yet. It is saved with your choice above.";
    const again = () => save(saved.failure_mode, { suggested: saved.suggested, stay: true });
    const discard = () => ((note.value = saved?.note ?? ""), change(detailsOf(saved)));
    show(
      unsaved,
      (warned || stored.isUnsaved()) && [
        html("p", { class: warned || saved ? "warning" : "quiet" }, words),
        canSave && guardedButton("Enter", "Save", again),
        html("button", { type: "button", onclick: discard }, "Discard"),
      ],
    );
  }

  function flag(mode) {
    flagging = false;
    change({ flags: draft.flags.includes(mode) ? draft.flags.filter((other) => other !== mode) : [...draft.flags, mode] });
  }

  function modeButtons({ id, key, title, meaning }) {
    const press = () => (flagging ? flag(id) : save(id));
    const looks = { title: meaning, "aria-pressed": String(id === chosen), "data-guarded": true, ...CHOICE };
    const flagLooks = { "aria-label": `Also seen: ${title}`, "aria-pressed": String(draft.flags.includes(id)) };
    return html(
      "div",
      { class: "mode" },
      key ? keyButton(key, title, press, looks) : html("button", { type: "button", onclick: press, ...looks }, isolated(title)),
      html("button", { type: "button", class: "flag", onclick: () => flag(id), ...flagLooks }, "+"),
    );
  }

  function markMoment() {
    change({ moment_s: draft.moment_s === player.timeS() ? null : player.timeS() });
  }

  function stageButton(title, count) {
    if (count === rollout.stages.length) return guardedButton(`${count}`, `${title} (success)`, () => save(""), CHOICE);
    return guardedButton(`${count}`, title, () => change({ stages_completed: count }), CHOICE);
  }

  function draw() {
    const stage = stageTitles[draft.stages_completed];
    const asksStage = rollout.stages.length > 0 && !stage;
    const asked = asksStage ? "Furthest stage completed?" : "What first put success out of reach?";
    show(question, rollout.opinions ? `Settle it: ${asksStage ? "which stage" : "which label"} counts?` : asked);
    show(suggested, !asksStage && !rollout.opinions && rollout.signs.length > 0 && signs());
    modes.className = asksStage ? "modes stages" : flagging ? "modes flagging" : "modes";
    show(
      modes,
      asksStage ? stageTitles.map(stageButton) : study.codebook.modes.filter((mode) => rollout.offered.includes(mode.id)).map(modeButtons),
      stage && keyButton("Backspace", `Stage: ${stage}`, () => change({ stages_completed: null }), { class: "stage", ...CHOICE }),
      rollout.cameras > 0 &&
        guardedButton("s", "It succeeded", () => save(""), { "data-unavailable": rollout.ended_by_guard || flagging, "aria-pressed": String(chosen === ""), ...CHOICE }),
    );
    const confidence = CONFIDENCES[(CONFIDENCES.indexOf(draft.confidence) + 1) % CONFIDENCES.length];
    show(
      extras,
      guardedButton("a", "Also seen", () => ((flagging = !flagging), draw()), { "data-unavailable": asksStage, "aria-pressed": String(flagging) }),
      rollout.cameras > 0 && guardedButton("m", draft.moment_s === null ? "Moment" : `At ${draft.moment_s.toFixed(2)} s`, markMoment, { "aria-pressed": String(draft.moment_s !== null) }),
      keyButton("c", draft.confidence ? `Confidence: ${draft.confidence}` : "Confidence", () => change({ confidence }), { "aria-pressed": String(!!draft.confidence) }),
    );
    drawUnsaved(asksStage);
    applyGuard();
    player.markS(draft.moment_s);
  }

  const moment = (seconds) => seconds !== null && [" ", html("a", { onclick: () => player.seekS(seconds) }, `${seconds.toFixed(1)} s`)];

  function opinion(label, who = label.author) {
    const stage = stageTitles[label.stages_completed];
    const details = [stage && `stage: ${stage}`, label.flags.length && `also ${label.flags.map(title).join(", ")}`, label.confidence && `${label.confidence} confidence`, label.note];
    return html("p", {}, isolated(who), ": ", html("b", {}, title(label.failure_mode)), details.filter(Boolean).map((text) => [" · ", isolated(text)]), moment(label.moment_s));
  }

  function opinions({ ratings, settlement, verdict_mode }) {
    return html(
      "div",
      { class: "panel opinions" },
      ratings.map((label) => opinion(label)),
      verdict_mode && html("p", { class: "quiet" }, `Given with the first verdict: ${title(verdict_mode)}`),
      settlement && opinion(settlement, `Settled by ${settlement.author}`),
    );
  }

  const signs = () =>
    html(
      "div",
      { class: "panel suggestion" },
      html("p", {}, html("span", { class: "quiet" }, "From the joint log: "), rollout.signs.map((sign) => [sign.text, moment(sign.at_s), " "])),
      rollout.suggestion && guardedButton("g", `Accept the suggestion: ${title(rollout.suggestion)}`, () => save(rollout.suggestion, { suggested: true })),
    );

  draw();
  return [
    question,
    rollout.opinions && opinions(rollout.opinions),
    rollout.ruled && html("p", { class: "warning" }, `A failure here is always “${title(rollout.ruled)}”. Any other mode is saved as a flag.`),
    modes,
    extras,
    html("div", { class: "row" }, keyButton("n", "Note", () => note.focus()), note),
    unsaved,
    suggested,
  ];
}
