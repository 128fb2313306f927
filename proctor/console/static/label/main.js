// The queue: who is rating, which rollouts, and where they are in it. The URL holds the position.

import { actionRunner } from "../actions.js";
import { html, request, show } from "../dom.js";
import { applyGuard, awaitQuiet, guardedButton } from "../guard.js";
import { keyButton } from "../keys.js";
import { listenForPedals, pedalMenu, pedalSettings, resetPedals, usesPedals } from "../pedals.js";
import { drawing } from "../table/drawing.js";
import { asTyped, isolated, promptHeading } from "../text.js";
import { detailsOf, hasDraft, openDraft } from "./drafts.js";
import { makeForm } from "./form.js";
import { makePlayer } from "./player.js";
import { makeReplay } from "./replay.js";

const QUEUES = { failed: "Failed", unsure: "Unsure verdicts", unscored: "Not scored", all: "All rollouts", disagreements: "Disagreements" };
const [header, main, footer] = ["header", "main", "footer"].map((name) => document.querySelector(name));
const place = { queue: "", task: "", condition: "", rollout: "", ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
let study, queue, player;
let said = "";
let showsScene = false;

const get = (path, query) => request(`${path}?${new URLSearchParams({ rater: sessionStorage.rater, ...query })}`);
const handles = () => queue.rollouts.map(([handle]) => handle);
const titleOf = (pairs, id) => pairs.find(([other]) => other === id)?.[1] ?? id;

const act = actionRunner("proctor label");
listenForPedals({ isTaken: ({ key }) => key === " " || !usesPedals() }); // Space plays and pauses.

/** Shows the wanted rollout if it is in the queue, or else the first one to do after the present one. */
async function go(wanted) {
  queue = await get("/queue", { queue: place.queue || "failed", task: place.task, condition: place.condition });
  if (!place.queue) {
    place.queue = queue.left.unscored && !queue.left.failed ? "unscored" : "failed";
    if (place.queue !== "failed") return go(wanted);
  }
  const after = handles().indexOf(place.rollout) + 1;
  const next = [...queue.rollouts.slice(after), ...queue.rollouts.slice(0, after)].find(([, done]) => !done);
  const handle = handles().includes(wanted) ? wanted : (next?.[0] ?? "");
  const rollout = handle && (await get(`/rollouts/${handle}`, { queue: place.queue }));
  place.rollout = handle;
  history.replaceState(null, "", `#${new URLSearchParams(place)}`);
  player?.close();
  resetPedals();
  drawHeader();
  show(main, rollout ? rolloutPanel(rollout) : finished());
  drawFooter();
}

function chooser(name, label, options) {
  function choose({ target }) {
    target.blur(); // Keys must go back to labelling.
    const wanted = target.value;
    target.value = place[name];
    act(() => (Object.assign(place, { [name]: wanted, rollout: "" }), go()));
  }
  const items = options.map(([value, text]) => html("option", { value, selected: value === place[name] }, text));
  return html("select", { "aria-label": label, onchange: choose }, items);
}

function drawHeader() {
  const done = queue.rollouts.filter(([, isDone]) => isDone).length;
  const queues = Object.entries(QUEUES).map(([name, text]) => [name, name in queue.left ? `${text} (${queue.left[name]} left)` : text]);
  show(
    header,
    chooser("queue", "Queue", queues),
    chooser("task", "Task", [["", "Every task"], ...study.tasks]),
    chooser("condition", "Condition", [["", "Every condition"], ...study.conditions]),
    html("progress", { class: "grow", value: done, max: queue.rollouts.length || 1 }),
    html("span", { id: "progress" }, `${done} of ${queue.rollouts.length} done`),
    html("button", { type: "button", title: "Change rater", onclick: askName }, isolated(queue.rater)),
    pedalMenu(),
  );
}

function drawFooter() {
  const at = handles().indexOf(place.rollout);
  const mover = (key, label, handle) => keyButton(key, label, () => act(() => go(handle)), { disabled: !handle });
  const role = place.queue === "disagreements" ? "settlement" : "rating";
  const unsaved = handles().filter((handle) => handle !== place.rollout && hasDraft(queue.rater, role, handle));
  const toUnsaved = { type: "button", class: "warning", onclick: () => act(() => go(unsaved[0])) };
  show(
    footer,
    mover("ArrowUp", "Previous", at < 0 ? handles().at(-1) : handles()[at - 1]),
    mover("ArrowDown", "Next", handles()[at + 1]),
    guardedButton("u", "Undo", () => act(undo), { "data-unavailable": queue.undo === null }),
    unsaved.length > 0 && html("button", toUnsaved, `Unsaved changes: ${unsaved.length}`),
    html("span", { id: "said", class: "quiet", role: "status" }, said),
    keyButton("h", "Codebook", codebook),
  );
  applyGuard();
}

function rolloutPanel(rollout) {
  const role = rollout.opinions ? "settlement" : "rating";
  // Another rater's settlement is no starting point, or their note would be saved under this name.
  const { settlement, settlement_id: settlement_seen } = rollout.opinions ?? {};
  const saved = rollout.opinions ? (settlement?.author === queue.rater ? settlement : null) : rollout.own;
  const draft = openDraft(queue.rater, role, rollout.handle, saved);

  async function save(failure_mode, { suggested = false, stay = false } = {}) {
    const label = { ...draft.details, handle: rollout.handle, rater: queue.rater, role, failure_mode, suggested, settlement_seen };
    await request("/labels", label).catch(async (error) => {
      if (error instanceof TypeError) throw error;
      said = "";
      if (rollout.opinions) await goUnseen(rollout.handle); // Someone else may have settled it meanwhile.
      throw new Error(`Not saved. ${error.message}`);
    });
    draft.forget();
    said = `Saved: ${failure_mode ? study.titles[rollout.ruled || failure_mode] : "Success"}`;
    // A rater who is new to a disagreement rates it blind, then sees the other ratings and settles it.
    await goUnseen(stay || (place.queue === "disagreements" && role === "rating") ? rollout.handle : undefined);
  }

  player = rollout.cameras ? makePlayer(rollout, `/rollouts/${rollout.handle}/videos`) : makeReplay(rollout);
  const keep = () => ((said = ""), drawFooter());
  const form = makeForm({ study, rollout, player, saved, draft, keep, save: (...choice) => act(() => save(...choice)) });
  const facts = [
    study.tasks.length > 1 && titleOf(study.tasks, rollout.task),
    study.conditions.length > 1 && titleOf(study.conditions, rollout.condition),
    rollout.scored ? `scored as a ${rollout.scored}${rollout.unsure ? ", unsure" : ""}` : "not scored",
    rollout.ended_by_guard && "ended by the safety guard",
    rollout.answer && ["expected: ", isolated(rollout.answer)],
  ];
  const about = [
    promptHeading(rollout.instruction),
    html("p", { class: "quiet" }, facts.filter(Boolean).map((fact, at) => [at > 0 && " · ", fact])),
    (rollout.scene || rollout.has_plan) && scenePanel(rollout),
  ];
  return html(
    "div",
    { class: "rollout", "data-rollout": rollout.handle },
    html("section", { class: "watch" }, about, player.nodes),
    html("section", { class: "judge" }, form, agreement()),
  );
}

/** As `go`, after a key that saved or undid. A second press must not decide what nobody has seen yet. */
const goUnseen = (wanted) => go(wanted).finally(awaitQuiet);

/** It stays open from one rollout to the next. */
function scenePanel({ handle, scene, has_plan }) {
  const plan = html("div");
  async function ontoggle({ target }) {
    showsScene = target.open;
    if (!showsScene || !has_plan || plan.firstChild) return;
    show(plan, await request(`/rollouts/${handle}/plan`).then((state) => drawing(state, "facing the robot"), (error) => error.message));
  }
  const summary = html("summary", {}, has_plan ? "Scene, on the mat's grid" : "Scene");
  return html("details", { class: "scene quiet", open: showsScene, ontoggle }, summary, html("div", {}, has_plan && plan, html("p", {}, asTyped(scene))));
}

const agreement = () => queue.agreement.map((line) => html("p", { class: "quiet" }, line));

async function undo() {
  const { handle, label } = await request("/undo", { rater: queue.rater, label: queue.undo });
  // What was entered with it comes back, unless the rater has entered something newer.
  if (!hasDraft(queue.rater, label.role, handle)) openDraft(queue.rater, label.role, handle).change(detailsOf(label));
  said = `Undone: ${study.titles[label.failure_mode] ?? "Success"}`;
  if (!handles().includes(handle) || (label.role === "rating" && place.queue === "disagreements")) {
    Object.assign(place, { queue: label.role === "rating" ? "all" : "disagreements", task: "", condition: "" });
  }
  await goUnseen(handle);
}

function finished() {
  const title = queue.rollouts.length ? "This queue is done." : "This queue is empty.";
  const next = "Choose another above, or run `proctor report` to see the labels in every table.";
  return html("div", { class: "notice" }, html("h1", {}, title), html("p", {}, next), agreement());
}

function codebook() {
  const { edition, modes, precedence } = study.codebook;
  const open = main.querySelector(".codebook");
  for (const part of main.children) part.hidden = !open;
  if (open) return open.remove();
  const row = ({ key, title, meaning }) => html("tr", {}, html("td", {}, key && html("kbd", {}, key.toUpperCase())), html("td", {}, html("b", {}, title)), html("td", {}, meaning));
  const rules = html("ol", {}, precedence.map((rule) => html("li", {}, rule)));
  main.append(html("div", { class: "codebook" }, html("h1", {}, `Codebook: ${edition}`), rules, html("table", {}, modes.map(row))));
}

function askName() {
  player?.close();
  const name = html("input", { type: "text", required: true, dir: "auto", maxlength: 60, "aria-label": "Your name", value: localStorage.rater ?? "" });

  function begin(event) {
    event.preventDefault();
    act(async () => {
      await get("/queue", { rater: name.value }); // A name that is refused is not remembered.
      localStorage.rater = sessionStorage.rater = name.value;
      said = place.rollout = "";
      await go();
    });
  }

  const advice = "Use the same name each time. You will not see the policy, nor anyone's label before giving your own.";
  const entry = html("div", { class: "row" }, name, html("button", { class: "go" }, "Start"));
  show(header, study.title);
  show(footer);
  show(main, html("form", { class: "notice", onsubmit: begin }, html("h1", {}, "Who is labelling?"), html("p", {}, advice), entry, pedalSettings()));
  name.focus();
  name.select();
}

act(async () => {
  study = await request("/study");
  if (sessionStorage.rater?.trim()) await go(place.rollout);
  else askName();
});
