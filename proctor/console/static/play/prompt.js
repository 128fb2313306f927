// A prompt: all of it in order, and beside that the pictures that are still current, as large as they fit.

import { html, show } from "../dom.js";
import { keyButton } from "../keys.js";
import { asTyped } from "../text.js";

const LONGEST_CAPTION = 60;
const [CAPTION_PX, GAP_PX] = [26, 8];
const ROLES = { system: "Instructions", user: "Shown to you", assistant: "You replied" };
const VIEW_SHARE = 0.7;
const RETRY_MS = 500;
let fit = () => {};
new ResizeObserver(() => fit()).observe(document.querySelector("main"));

const isCaption = (part) => part?.text && part.text.length <= LONGEST_CAPTION && /^[^\n]*:$/.test(part.text);
const image = (name, alt) => html("img", { src: `/pictures/${name}`, alt });

/** The last message's pictures, then those of earlier ones that no later picture has replaced, such as a goal. */
function currentPictures(prompt, lastStart) {
  const all = prompt.flatMap(({ picture }, place) =>
    picture ? [{ picture, caption: isCaption(prompt[place - 1]) ? prompt[place - 1].text : "", isLast: place >= lastStart }] : [],
  );
  const stands = (shown, place) => !shown.isLast && !all.slice(place + 1).some(({ caption }) => caption === shown.caption);
  return [...all.filter(({ isLast }) => isLast), ...all.filter(stands)];
}

/** The height of each row. It is as tall as its width allows, and rows shrink together if they must. */
function heightsPx(rows, box) {
  const ratio = (figure) => figure.lastChild.naturalWidth / figure.lastChild.naturalHeight || 1;
  const tallest = rows.map((row) => (box.width - GAP_PX * row.length) / row.reduce((sum, figure) => sum + ratio(figure), 0));
  const heights = [];
  let room = box.height - rows.length * (CAPTION_PX + GAP_PX);
  [...tallest.entries()].sort((a, b) => a[1] - b[1]).forEach(([row, height], done) => (room -= heights[row] = Math.min(height, room / (rows.length - done))));
  return heights;
}

function column(rows, box) {
  heightsPx(rows, box).forEach((height, row) => rows[row].forEach((figure) => (figure.lastChild.style.height = `${Math.floor(height)}px`)));
  return html("div", {}, rows.map((row) => html("div", {}, row)));
}

/** Of the ways to break the figures into two rows, or none, the one whose smallest picture is largest. */
function bestRows(figures, box) {
  const ways = figures.map((_, cut) => [figures.slice(0, cut), figures.slice(cut)].filter((row) => row.length));
  const smallest = (rows) => Math.min(...heightsPx(rows, box));
  return ways.reduce((best, rows) => (smallest(rows) > smallest(best) ? rows : best), ways[0] ?? []);
}

function whenLoaded(picture) {
  return picture.decode().catch(async () => {
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    if (!picture.isConnected) return;
    picture.src = picture.src;
    await whenLoaded(picture);
  });
}

function conversation(prompt, lastStart) {
  return prompt.map((part, place) => [
    part.role !== prompt[place - 1]?.role && html("h2", { class: place === lastStart && "now" }, place === lastStart ? "Now" : ROLES[part.role]),
    part.picture ? image(part.picture, "A picture") : html("p", { class: place >= lastStart && "now" }, asTyped(part.text)),
  ]);
}

/** Draws the prompt in `main`. While an episode goes on, the last step's pictures stay until the new ones have loaded. */
export function promptView({ prompt, task, top_row }, main, goesOn) {
  const lastStart = prompt.findLastIndex(({ role }) => role !== "user") + 1;
  const pictures = currentPictures(prompt, lastStart);
  const figures = pictures.map(({ picture, caption }, place) =>
    html("figure", { onclick: () => enlarge(enlarged === place ? -1 : place) }, html("figcaption", {}, caption.replace(/:$/, "")), image(picture, caption || "The view")),
  );
  const top = top_row.map((wanted) => figures[pictures.findIndex(({ caption }) => caption === wanted)]).filter(Boolean);
  const stage = html("div", { class: "pictures" });
  const text = html("aside", { tabindex: 0, "aria-label": "The prompt" }, conversation(prompt, lastStart));
  let enlarged = -1;

  function columns(box) {
    const [first, ...rest] = figures;
    if (enlarged >= 0) return column([[figures[enlarged]]], box);
    if (top.length) {
      const below = figures.filter((figure) => !top.includes(figure));
      const [node, view] = [column([top, below].filter((row) => row.length), box), top[0].lastChild];
      // A goal is matched by the size of things in it, so it is drawn at the scale of the views.
      for (const { lastChild: picture } of below) {
        if (picture.naturalWidth === view.naturalWidth && picture.naturalHeight === view.naturalHeight) picture.style.height = view.style.height;
      }
      return node;
    }
    if (!rest.length || pictures[0].caption) return column(bestRows(figures, box), box);
    // A first picture with no caption is the view, and the others stand beside it.
    const part = (share) => ({ width: share * box.width - GAP_PX, height: box.height });
    return [column([[first]], part(VIEW_SHARE)), column(rest.map((figure) => [figure]), part(1 - VIEW_SHARE))];
  }

  const arrange = () => show(stage, columns(stage.getBoundingClientRect()));

  function enlarge(place) {
    enlarged = place < figures.length ? place : -1;
    arrange();
  }

  const waiting = html("div", { hidden: true }, figures);
  if (goesOn) main.querySelector(":scope > [hidden]")?.remove();
  else show(main);
  main.append(waiting);
  const loaded = Promise.all(figures.map((figure) => whenLoaded(figure.lastChild))).then(() => {
    if (!waiting.isConnected) return; // A later step has taken its place.
    show(main, html("section", {}, task ? html("h1", {}, asTyped(task)) : null, stage), text);
    (fit = arrange)();
    text.scrollTop = goesOn ? text.scrollHeight : 0;
    if (!document.activeElement.matches("input")) text.focus({ preventScroll: true });
  });
  const enlargeButton = figures.length > 0 && keyButton(".", "Enlarge", () => enlarge(enlarged + 1));
  return { loaded, text, enlargeButton };
}
