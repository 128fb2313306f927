// A dataset's episodes, one at a time in the labelling page's player. The URL holds the position.

import { actionRunner, busy } from "../actions.js";
import { html, request, show } from "../dom.js";
import { applyGuard, awaitQuiet, guardedButton } from "../guard.js";
import { keyButton } from "../keys.js";
import { makePlayer } from "../label/player.js";
import { isolated, promptHeading, textBox } from "../text.js";

const ORDERS = { suspect: "Most suspect first", number: "By number", dropped: "Dropped only" };
const DECISIONS = { keep: "Kept", drop: "Dropped", prompt: "Corrected" };
const REFRESH_MS = 1000;
const [header, main, footer] = ["header", "main", "footer"].map((name) => document.querySelector(name));
const asked = new URLSearchParams(location.hash.slice(1));
const [reasons, list, counts] = [html("div"), html("div", { class: "listed" }), html("span", { id: "progress", class: "grow" })];
let order = Object.hasOwn(ORDERS, asked.get("order")) ? asked.get("order") : "suspect";
let queue, player, refresher;
let said = "";

const current = () => queue.listed.find(({ index }) => index === queue.episode);
const getQueue = (query) => request(`/queue?${new URLSearchParams({ order, ...query })}`);
const number = (count) => count.toLocaleString("en");

const act = actionRunner("proctor review");

/** Shows the wanted episode or, without one, the next to decide. */
async function go(episode) {
  const next = await getQueue(episode == null ? { after: queue?.episode ?? -1 } : { episode });
  const entry = next.listed.find(({ index }) => index === next.episode);
  const path = entry && `/episodes/${entry.index}/${entry.digest}`;
  const shown = entry && (await request(path));
  if (episode != null && next.episode !== episode) said = next.complete ? `There is no episode ${episode}.` : `Episode ${episode} is not ranked yet.`;
  queue = next;
  history.replaceState(null, "", `#${new URLSearchParams({ order, episode: queue.episode ?? "" })}`);
  player?.close();
  show(main, shown ? episodePanel(entry, shown, path) : html("div", { class: "notice" }));
  drawHeader();
  drawRanking();
  list.querySelector("[aria-pressed=true]")?.scrollIntoView({ block: "nearest" });
}

/** While the ranking runs, the list and the reasons change, but never the episode that a key would decide. */
async function refresh() {
  const before = queue;
  const next = await getQueue(before.episode === null ? {} : { episode: before.episode }).catch(() => before);
  if (queue !== before) return;
  if (before.episode === null && next.episode !== null && !busy) return act(go);
  const entry = next.listed.find(({ index }) => index === next.episode);
  if (entry?.digest === current()?.digest) queue = next;
  drawRanking();
}

function drawHeader() {
  const options = Object.entries(ORDERS).map(([value, text]) => html("option", { value, selected: value === order }, text));
  const jump = html("input", { type: "number", min: 0, required: true, placeholder: "Episode", "aria-label": "Go to episode" });

  function choose({ target }) {
    const wanted = target.value;
    target.value = order;
    act(() => ((order = wanted), (queue = { ...queue, episode: null }), go()));
  }

  show(
    header,
    html("b", {}, queue.name),
    html("select", { "aria-label": "Order", onchange: choose }, options),
    html("form", { onsubmit: (event) => (event.preventDefault(), act(() => ((said = ""), go(jump.valueAsNumber)))) }, jump),
    counts,
  );
}

function drawRanking() {
  const facts = [
    queue.complete ? `${number(queue.measured)} episodes` : `Ranking: ${number(queue.measured)} of ${number(queue.total)}`,
    `${number(queue.suspects)} suspect, ${number(queue.suspects_left)} of them left`,
    `${number(queue.kept)} kept`,
    `${number(queue.dropped)} dropped`,
    queue.corrected > 0 && `${number(queue.corrected)} corrected`,
  ];
  show(counts, facts.filter(Boolean).join(" · "));
  show(list, queue.listed.map(listedButton));
  if (current()) drawReasons(current());
  else show(main.firstChild, finished());
  drawFooter();
  applyGuard(true);
  clearTimeout(refresher);
  if (!queue.complete) refresher = setTimeout(refresh, REFRESH_MS);
}

const moment = (seconds, text = `${seconds.toFixed(1)} s`) => html("a", { onclick: () => player.seekS(seconds) }, text);
const warnings = () => queue.warnings.map((text) => html("p", { class: "warning" }, text));

function drawReasons(entry) {
  const lines = entry.reasons.map(({ text, at_s }) => html("p", {}, text, at_s !== null && [" See ", moment(at_s), "."]));
  const ordinary = queue.complete ? "Its motion and cameras are ordinary." : "Nothing unusual so far. The order will change until all are ranked.";
  const panel = html("div", { class: `panel reasons${lines.length ? " suspect" : ""}` }, lines.length ? lines : html("p", { class: "quiet" }, ordinary));
  show(reasons, warnings(), panel);
}

function listedButton({ index, reasons, decision }) {
  return html(
    "button",
    { type: "button", "aria-pressed": String(index === queue.episode), onclick: () => act(() => go(index)) },
    html("b", {}, `${index}`),
    html("span", { class: "quiet" }, reasons[0]?.text ?? "Nothing unusual."),
    html("span", { "data-decision": decision }, DECISIONS[decision] ?? ""),
  );
}

function drawFooter() {
  const at = queue.listed.indexOf(current());
  const mover = (key, label, entry) => keyButton(key, label, () => act(() => go(entry.index)), { disabled: at < 0 || !entry });
  show(
    footer,
    mover("ArrowUp", "Previous", queue.listed[at - 1]),
    mover("ArrowDown", "Next", queue.listed[at + 1]),
    queue.undo !== null && guardedButton("u", "Undo", () => act(undo)),
    html("span", { id: "said", class: "quiet", role: "status" }, said),
  );
}

/** Saves, then shows what comes next. Its keys wait for a quiet moment, so a double press decides only one. */
async function save(path, body, next) {
  const answer = await request(path, body).catch((error) => {
    throw error instanceof TypeError ? error : new Error(`Not saved. ${error.message}`);
  });
  try {
    await next(answer);
  } finally {
    awaitQuiet();
  }
}

const undo = () =>
  save("/undo", { decision: queue.undo }, ({ episode, action }) => {
    said = `Undone: ${DECISIONS[action].toLowerCase()}${episode === null ? "" : ` episode ${episode}`}`;
    return go(episode);
  });

function episodePanel({ index, digest, decision, prompt }, shown, path) {
  const recorded = shown.instructions.join(" → ");
  const text = Object.assign(textBox({ label: "Prompt", value: prompt || (shown.instructions[0] ?? "") }), { required: true });
  const editor = html("div", { class: "row", hidden: true }, text, keyButton("Escape", "Cancel", () => edit(false)), keyButton("Enter", "Save", correct, { class: "go" }));
  const keys = html(
    "div",
    { id: "keys", class: "row" },
    guardedButton("k", "Keep", () => decide("keep"), { class: "good" }),
    guardedButton("d", "Drop", () => decide("drop"), { class: "bad" }),
    guardedButton("p", "Correct the prompt", () => edit(true)),
  );

  function decide(action, prompt = "") {
    act(() => save("/decisions", { episode: index, digest, action, prompt }, () => ((said = `Saved: ${DECISIONS[action].toLowerCase()} episode ${index}`), go())));
  }

  function edit(editing) {
    [editor.hidden, keys.hidden] = [!editing, editing];
    if (editing) text.select(), text.focus();
    else text.blur();
  }

  function correct() {
    if (!text.reportValidity()) return;
    if (!prompt && text.value === recorded) decide("keep");
    else decide("prompt", text.value);
  }

  player = makePlayer(shown, `${path}/videos`);
  player.markS(null);
  const takeovers = shown.takeovers_s.map(([from, to], at) => [at ? ", " : "", moment(from, `${from.toFixed(1)} to ${to.toFixed(1)} s`)]);
  return html(
    "div",
    { class: "rollout", "data-episode": index },
    html(
      "section",
      { class: "watch" },
      promptHeading(prompt || recorded || "No prompt"),
      prompt && html("p", { class: "quiet" }, "Recorded as: ", isolated(recorded)),
      player.nodes,
    ),
    html(
      "section",
      { class: "judge" },
      html("h2", {}, `Episode ${index} `, html("span", { id: "decision", "data-decision": decision }, DECISIONS[decision] ?? "")),
      reasons,
      takeovers.length > 0 && html("p", { class: "quiet" }, "Taken over from ", takeovers, "."),
      keys,
      editor,
      list,
    ),
  );
}

function finished() {
  if (!queue.complete) return html("h1", {}, "Ranking the other episodes.");
  const next = "`proctor train` leaves the dropped episodes out. For other trainers, `proctor dataset merge DATASET NEW` writes a clean copy.";
  return [html("h1", {}, order === "dropped" ? "No episode is dropped." : "Every episode is decided."), warnings(), html("p", {}, next)];
}

act(() => go(/^\d+$/.test(asked.get("episode")) ? Number(asked.get("episode")) : null));
