// The form for one rollout's label. Pressing a mode's key saves it, with any details entered so far.
// A task with stages asks for the stage first.

import { html, show } from "../dom.js";
import { keyButton } from "../keys.js";

const CONFIDENCES = ["", "high", "medium", "low"];
const BLANK = { flags: [], confidence: "", note: "", moment_s: null, stages_completed: null };

export const detailsOf = (label) => Object.fromEntries(Object.keys(BLANK).map((name) => [name, label?.[name] ?? BLANK[name]]));

/** `draft` is changed in place, and `keep` is called after each change. */
export function makeForm({ study, rollout, player, draft, keep, save }) {
  const title = (mode) => (mode ? (study.titles[mode] ?? mode) : "Success");
  const chosen = (rollout.opinions ? rollout.opinions.settlement : rollout.own)?.failure_mode;
  const [modes, extras] = [html("div"), html("div", { class: "row" })];
  const note = html("input", { type: "text", maxlength: 2000, "aria-label": "Note", value: draft.note });
  const [question, suggested] = [html("h2"), html("div")];
  const stageTitles = ["None", ...rollout.stages];
  let flagging = false;

  note.oninput = () => change({ note: note.value });
  note.onkeydown = (event) => {
    if (["Enter", "Escape"].includes(event.key) && !event.isComposing) note.blur();
  };

  function change(changes) {
    Object.assign(draft, changes);
    keep();
    draw();
  }

  function flag(mode) {
    flagging = false;
    change({ flags: draft.flags.includes(mode) ? draft.flags.filter((other) => other !== mode) : [...draft.flags, mode] });
  }

  function modeButtons({ id, key, title, meaning }) {
    const press = () => (flagging ? flag(id) : save(id));
    const looks = { title: meaning, "aria-pressed": String(id === chosen) };
    const flagLooks = { "aria-label": `Also seen: ${title}`, "aria-pressed": String(draft.flags.includes(id)) };
    return html(
      "div",
      { class: "mode" },
      key ? keyButton(key, title, press, looks) : html("button", { type: "button", onclick: press, ...looks }, title),
      html("button", { type: "button", class: "flag", onclick: () => flag(id), ...flagLooks }, "+"),
    );
  }

  function markMoment() {
    change({ moment_s: draft.moment_s === player.timeS() ? null : player.timeS() });
  }

  function stageButton(title, count) {
    if (count === rollout.stages.length) return keyButton(`${count}`, `${title} (success)`, () => save(""));
    return keyButton(`${count}`, title, () => change({ stages_completed: count }));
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
      stage && keyButton("Backspace", `Stage: ${stage}`, () => change({ stages_completed: null }), { class: "stage" }),
      keyButton("s", "It succeeded", () => save(""), { disabled: rollout.ended_by_guard, "aria-pressed": String(chosen === "") }),
    );
    const confidence = CONFIDENCES[(CONFIDENCES.indexOf(draft.confidence) + 1) % CONFIDENCES.length];
    show(
      extras,
      keyButton("a", "Also seen", () => ((flagging = !flagging), draw()), { disabled: asksStage, "aria-pressed": String(flagging) }),
      keyButton("m", draft.moment_s === null ? "Moment" : `At ${draft.moment_s.toFixed(2)} s`, markMoment, { "aria-pressed": String(draft.moment_s !== null) }),
      keyButton("c", draft.confidence ? `Confidence: ${draft.confidence}` : "Confidence", () => change({ confidence }), { "aria-pressed": String(!!draft.confidence) }),
    );
    player.markS(draft.moment_s);
  }

  const moment = (seconds) => seconds !== null && [" ", html("a", { onclick: () => player.seekS(seconds) }, `${seconds.toFixed(1)} s`)];

  function opinion(label, who = label.author) {
    const stage = stageTitles[label.stages_completed];
    const details = [stage && `stage: ${stage}`, label.flags.length && `also ${label.flags.map(title).join(", ")}`, label.confidence && `${label.confidence} confidence`, label.note];
    return html("p", {}, `${who}: `, html("b", {}, title(label.failure_mode)), details.filter(Boolean).map((text) => ` · ${text}`), moment(label.moment_s));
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
      rollout.suggestion && keyButton("g", `Accept the suggestion: ${title(rollout.suggestion)}`, () => save(rollout.suggestion, true)),
    );

  draw();
  return [
    question,
    rollout.opinions && opinions(rollout.opinions),
    rollout.ruled && html("p", { class: "warning" }, `A failure here is always “${title(rollout.ruled)}”. Any other mode is saved as a flag.`),
    modes,
    extras,
    html("div", { class: "row" }, keyButton("n", "Note", () => note.focus()), note),
    suggested,
  ];
}
