"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const dialog = document.querySelector("dialog");
const filter = dialog.querySelector("select");
const list = document.getElementById("browser-list");

// Children are appended as nodes or as text, never parsed as markup.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function summary(attempt) {
  const trial = data.trials[attempt.trial];
  return element("span", { className: "attempt" },
    element("span", { className: `result ${attempt.result}` }, attempt.result),
    element("span", {},
      element("b", {}, trial.instruction || trial.id),
      element("small", {}, [attempt.policy, trial.task, trial.condition, attempt.why].filter(Boolean).join(" · "))));
}

function film([camera, source]) {
  const caption = element("figcaption", {}, element("a", { href: source }, camera));
  const video = element("video", { src: source, controls: true, muted: true, autoplay: true, playsInline: true });
  video.onerror = () => video.replaceWith(element("p", { className: "note" },
    "This video cannot be played. The report finds videos by their place in the study's folder."));
  return element("figure", {}, video, caption);
}

function particulars(attempt) {
  const trial = data.trials[attempt.trial];
  const facts = [["trial", trial.id], ...trial.facts, ...attempt.facts].filter(([, value]) => value !== "");
  return element("div", {},
    attempt.videos ? element("div", { className: "films" }, ...attempt.videos.map(film))
      : element("p", { className: "note" }, "No video was recorded."),
    element("dl", {}, ...facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, String(value))])));
}

// Videos exist only while their row is open, so a list of thousands loads none.
function row(attempts, open) {
  const body = element("div", { className: "sides" });
  const opener = element("span", { className: "opener" }, attempts.some((attempt) => attempt.videos) ? "Watch" : "Details");
  const heading = element("summary", {}, element("span", { className: "sides" }, ...attempts.map(summary)), opener);
  const node = element("details", { open }, heading, body);
  node.dataset.results = attempts.map((attempt) => attempt.result).join(" / ");
  node.ontoggle = () => body.replaceChildren(...(node.open ? attempts.map(particulars) : []));
  return node;
}

function show(number) {
  const [title, groups] = data.links[number];
  const rows = groups.map((group) => row(group.map((index) => data.attempts[index]), groups.length === 1));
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
dialog.onclose = () => dialog.open || list.replaceChildren();
document.addEventListener("click", (event) => {
  const anchor = event.target.closest("a");
  const target = anchor?.getAttribute("href") ?? anchor?.getAttribute("xlink:href");
  if (target?.startsWith("#trials-")) {
    event.preventDefault();
    show(Number(target.slice("#trials-".length)));
  } else if (event.target === dialog) {
    dialog.close();
  }
});
