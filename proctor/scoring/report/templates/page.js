"use strict";
const MOST_DRIFT_S = 0.1;
const data = JSON.parse(document.getElementById("data").textContent);
const dialog = document.querySelector("dialog");
const [filter, order] = dialog.querySelectorAll("select");
const list = document.getElementById("browser-list");

function measured(number, metrics) {
  return metrics.filter(({ values }) => values[number] !== null).map(({ title, unit, binary, values }) =>
    [title, binary ? (values[number] ? "yes" : "no") : values[number] + (unit.length && unit !== "%" ? " " : "") + unit]);
}

function summary(number, metrics) {
  const attempt = data.attempts[number];
  const trial = data.trials[attempt.trial];
  return element("span", { className: "attempt" },
    element("span", { className: `result ${attempt.result}` }, attempt.result,
      ...(attempt.unsure ? [element("i", { className: "unsure" }, "unsure")] : [])),
    element("span", {},
      element("b", {}, trial.instruction || trial.id),
      element("span", { className: "value" }, measured(number, metrics).map((fact) => fact.join(": ")).join(" · ")),
      element("small", {}, [attempt.policy, data.replays && trial.instruction && trial.id, trial.task, trial.condition, attempt.why].filter(Boolean).join(" · ")),
      ...(attempt.note ? [element("span", { className: "remark" }, attempt.note)] : [])));
}

function film([camera, source]) {
  const caption = element("figcaption", {}, element("a", { href: source }, camera));
  const video = element("video", { src: source, controls: true, muted: true, autoplay: true, playsInline: true });
  video.onerror = () => video.replaceWith(element("p", { className: "note" },
    "This video cannot be played. The report finds videos by their place in the study's folder."));
  return element("figure", {}, video, caption);
}

// An attempt's cameras play as one: the video that was last played or moved leads, and the others follow.
function inStep(films) {
  const videos = [...films.querySelectorAll("video")];
  const moved = new Set(); // Seeks made here, which must not be taken for the reader's.
  let leader = videos[0];
  function follow() {
    for (const video of videos.filter((other) => other !== leader && other.readyState && leader.readyState)) {
      const time = Math.min(leader.currentTime, video.duration);
      if (Math.abs(video.currentTime - time) > (leader.paused ? 0.01 : MOST_DRIFT_S) && !(video.seeking && !leader.paused)) {
        moved.add(video);
        video.currentTime = time;
      }
      video.playbackRate = leader.playbackRate;
      if (leader.paused && !leader.ended) video.pause();
      // Playing a video that has ended would rewind it. A pause may overtake the request, which then fails.
      if (!leader.paused && video.paused && !video.ended && time < video.duration) video.play().catch(() => {});
    }
  }
  for (const video of videos) {
    const leadIf = (isReaders) => {
      if (isReaders) leader = video;
      if (video === leader) follow();
    };
    video.onseeking = () => leadIf(!moved.delete(video));
    video.onplay = video.onpause = () => leadIf(!video.ended && video.paused !== leader.paused);
    video.onratechange = () => leadIf(video.playbackRate !== leader.playbackRate);
    video.ontimeupdate = () => leadIf(false);
  }
  return films;
}

function recording(attempt, trial) {
  if (attempt.videos) return inStep(element("div", { className: "films" }, ...attempt.videos.map(film)));
  if (attempt.replay) return replay(attempt, data.maps[trial.map]);
  const absence = attempt.unreadable ? "Its trace is missing or damaged, so there is no replay."
    : data.replays ? "No steps were recorded." : "No video was recorded.";
  return element("p", { className: "note" }, absence);
}

function particulars(number) {
  const attempt = data.attempts[number];
  const trial = data.trials[attempt.trial];
  const facts = [["trial", trial.id], ...trial.facts, ...attempt.facts ?? [], ...measured(number, data.metrics)];
  return element("div", { className: "particulars" }, recording(attempt, trial), terms(facts));
}

// Videos and replays exist only while their row is open, so a list of thousands loads none.
function row(numbers, metrics, open) {
  const attempts = numbers.map((number) => data.attempts[number]);
  const verb = attempts.some(({ videos }) => videos) ? "Watch" : attempts.some(({ replay }) => replay) ? "Replay" : "Details";
  const body = element("div", { className: "sides" });
  const opener = element("span", { className: "opener" }, verb);
  const heading = element("summary", {}, element("span", { className: "sides" }, ...numbers.map((number) => summary(number, metrics))), opener);
  const node = element("details", { open }, heading, body);
  node.dataset.results = attempts.map((attempt) => attempt.result).join(" / ");
  // One value, or the difference of two.
  const [first, second = 0] = numbers.flatMap((number) => metrics.map(({ values }) => values[number]));
  node.rank = first - second;
  node.ontoggle = () => body.replaceChildren(...(node.open ? numbers.map(particulars) : []));
  return node;
}

function show(address) {
  const [title, members, columns] = data.links[address];
  const groups = data.lists[members];
  const metrics = columns.map((column) => data.metrics[column]);
  const rows = groups.map((group) => row(group, metrics, groups.length === 1));
  Object.assign(order, { value: "0", hidden: !metrics.length });
  order.onchange = () => list.replaceChildren(...rows.toSorted((a, b) => order.value * (a.rank - b.rank)));
  const counts = new Map();
  list.replaceChildren();
  for (const node of rows) {
    counts.set(node.dataset.results, (counts.get(node.dataset.results) ?? 0) + 1);
    list.append(node);
  }
  document.getElementById("browser-title").textContent = title;
  filter.replaceChildren(new Option(`All (${rows.length})`, ""),
    ...[...counts].sort().reverse().map(([results, count]) => new Option(`${results} (${count})`, results)));
  dialog.showModal();
  list.scrollTop = 0;
}

filter.onchange = () => {
  for (const node of list.children) {
    node.hidden = filter.value !== "" && node.dataset.results !== filter.value;
    node.open &&= !node.hidden;
  }
};

// The address says which list is open, so that it can be shared and Back closes it.
const namesAList = (address) => Object.hasOwn(data.links, address);
window.onpopstate = () => namesAList(location.hash) ? show(location.hash) : dialog.close();
dialog.onclose = () => {
  if (dialog.open) return;
  list.replaceChildren();
  if (namesAList(location.hash)) history.pushState(null, "", location.href.split("#")[0]);
};
document.addEventListener("click", (event) => {
  const anchor = event.target.closest("a");
  const target = anchor?.getAttribute("href") ?? anchor?.getAttribute("xlink:href");
  if (namesAList(target) && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    history.pushState(null, "", target);
    show(target);
  } else if (event.target === dialog) {
    dialog.close();
  } else if (anchor?.closest("nav")) {
    anchor.closest("nav").hidePopover();
  }
});
// The replay's script comes after this one.
document.addEventListener("DOMContentLoaded", () => namesAList(location.hash) && show(location.hash));
