// The page's end of console/table.

import { html, request, show } from "../dom.js";
import { keyButton } from "../keys.js";
import { asTyped, isolated, lengthClass } from "../text.js";
import { cameraView } from "./camera.js";
import { drawing, SIDES } from "./drawing.js";

const PERIOD_MS = 300;
const SIDE_SETTING = "proctor-table-side";
const VERBS = { remove: "Remove", move: "Move", turn: "Turn", restore: "Put back", add: "Add" };
const PAPERS = { a1: "A1", a4: "A4", letter: "Letter" };

/** Make one and keep it. It fills its parent, and asks for news only while it is on the screen. */
export function tablePanel() {
  const [plan, steps, view, status, tools] = ["drawing", "steps", "view", "status", "tools"].map((name) =>
    html("div", { class: name }),
  );
  const panel = html("section", { class: "table-panel" }, html("div", {}, plan, steps), html("div", {}, view, status, tools));
  const drawn = new Map();
  let state, camera;
  let side = localStorage.getItem(SIDE_SETTING) ?? Object.keys(SIDES)[0];
  let [clicks, overlaid, replacing, refusal] = [null, true, false, ""];

  /** Parts are redrawn only when their inputs change, or a button could be replaced under a finger. */
  function changed(node, inputs) {
    const before = drawn.get(node);
    return drawn.set(node, JSON.stringify(inputs)).get(node) !== before;
  }

  const fill = (node, inputs, make) => changed(node, inputs) && show(node, make());

  function render() {
    const watching = document.body.dataset.link === "watching";
    if (watching) [clicks, replacing] = [null, false];
    const hasPlan = state.items.length > 0 || clicks !== null;
    plan.hidden = !hasPlan;
    fill(plan, [state.items, state.bowl, side, clicks?.length], () => hasPlan && drawing(state, side, clicks?.length));
    fill(steps, [state.items, state.words, state.follows_attempt, state.own_task], () => stepList(state));
    const summary = statusLine(state, clicks, refusal);
    fill(status, summary, () => html("p", { class: summary.kind, role: "status" }, summary.words));
    fill(tools, [clicks?.length, overlaid, replacing, side, hasPlan, watching, state.mismatch === null, state.camera_moved, !state.grid_px], () =>
      clicks ? registrationTools() : setUpTools(hasPlan, watching),
    );
    if (state.camera && !camera) show(view, (camera = cameraView(state.camera, state.size, click)).node);
    if (camera && changed(view, [state, clicks, overlaid])) camera.update(state, { clicks, overlaid });
  }

  const act = (change) => async () => {
    refusal = "";
    try {
      await change();
    } catch (error) {
      refusal = error.message;
    }
    render();
  };

  function hear(news) {
    if (state?.showing !== news.showing) [clicks, replacing, refusal] = [null, false, ""];
    state = news;
  }

  async function register(points) {
    clicks = [];
    hear(await request("/table/registration", { clicks_px: points }));
    clicks = null;
  }

  function click(point) {
    if (clicks) act(() => clicks.push(point) === state.mat.marks.length && register(clicks))();
  }

  async function replacePhotograph() {
    replacing = !replacing;
    if (!replacing) hear(await request("/table/photograph", { showing: state.showing }));
  }

  function nextSide() {
    const sides = Object.keys(SIDES);
    side = sides[(sides.indexOf(side) + 1) % sides.length];
    localStorage.setItem(SIDE_SETTING, side);
  }

  function setUpTools(hasPlan, watching) {
    const hasPhotograph = state.mismatch !== null && !state.camera_moved;
    return [
      hasPlan && keyButton("v", `You are ${side}`, act(nextSide)),
      state.camera && !watching && keyButton("m", state.grid_px ? "Register again" : "Register the table", act(() => (clicks = []))),
      (hasPhotograph || state.camera_moved) && keyButton("o", "Overlay", act(() => (overlaid = !overlaid)), { "aria-pressed": `${overlaid}` }),
      hasPhotograph && !watching && keyButton("p", replacing ? "Again, if the table is right" : "New photograph", act(replacePhotograph), { "aria-pressed": `${replacing}` }),
      (!state.camera || !state.grid_px) && matLinks(),
    ];
  }

  const registrationTools = () => [
    keyButton("m", "Cancel", act(() => (clicks = null))),
    keyButton("Backspace", "Undo", act(() => clicks.pop()), { disabled: !clicks.length }),
    state.camera_moved && keyButton("p", "No mat: accept this view", act(() => register(null))),
    matLinks(),
  ];

  async function keepFresh() {
    // A lost connection is the link's to announce.
    const news = panel.checkVisibility() && !document.hidden && (await request("/table/state").catch(() => null));
    setTimeout(keepFresh, news ? PERIOD_MS : PERIOD_MS / 6);
    if (!news) return;
    hear(news);
    render();
  }

  keepFresh();
  return panel;
}

function stepList({ items, words, follows_attempt, own_task }) {
  if (!items.length) return html("p", { class: `scene ${lengthClass(words)}` }, asTyped(words || "Set the table as the task needs it."));
  if (own_task) return measuredList(items, words);
  const changes = items.filter((item) => item.action !== "keep");
  const step = (item) =>
    html("li", {}, html("b", { class: item.action }, VERBS[item.action]), " ", html("b", {}, isolated(item.name)), ` ${item.words}`);
  const unchanged = changes.length ? "The rest as before" : "The same scene again";
  return html(
    "ul",
    { class: changes.length > 4 && "many" },
    changes.map(step),
    follows_attempt && changes.length < items.length && html("li", { class: "quiet" }, `${unchanged}: put back whatever the arm moved.`),
  );
}

/** Every object's place, also those that stay, so that someone with only a ruler can put them back. */
function measuredList(items, words) {
  const cell = (item) => (/^\w+$/.test(item.cell) ? ` in ${item.cell}` : "");
  const step = (item) =>
    html(
      "li",
      {},
      html("b", { class: item.action }, VERBS[item.action] ?? "Check"),
      " ",
      html("b", {}, isolated(item.name)),
      item.action !== "remove" && `${cell(item)}: ${item.measures}`,
    );
  return [
    html("ul", { class: items.length > 4 && "many" }, words && html("li", {}, asTyped(words)), items.map(step)),
    html("p", { class: "quiet origin" }, "From the axis of the robot's base to each object's centre. Left and right are the robot's."),
  ];
}

function statusLine({ camera, mismatch, warnings, recurs, mat }, clicks, refusal) {
  if (refusal) return { kind: "warning", words: refusal };
  if (clicks) return { kind: "asking", words: `Click mark ${clicks.length + 1} of ${mat.marks.length} in the picture.` };
  const score = mismatch === null ? "" : ` Mismatch ${mismatch.toFixed(2)}`;
  if (warnings.length) return { kind: "warning", words: warnings.join(" ") + score };
  if (score) return { kind: "matching", words: `Matches the first photograph.${score}` };
  if (!camera) return { kind: "quiet", words: "This rig has no fixed camera, so resets are not checked." };
  return { kind: "quiet", words: recurs ? "A new scene: it is photographed as you start." : "" };
}

const matLinks = () =>
  html(
    "span",
    { class: "quiet" },
    "Print the mat:",
    Object.entries(PAPERS).map(([paper, name]) => [" ", html("a", { href: `/table/mat-${paper}.pdf`, download: true }, name)]),
  );
