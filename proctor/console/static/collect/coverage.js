// How far each task, and each cell of its concept matrix, has been demonstrated.

import { html } from "../dom.js";
import { isolated } from "../text.js";

const LEGEND = "Kept / planned. Dashed cells are withheld: they are shown only under masked prompts.";

function cell(each, now) {
  const attributes = { class: `${each.status} ${each.id === now ? "now" : ""}`, title: each.id };
  const node = html("td", attributes, each.planned ? `${each.kept}/${each.planned}` : "–");
  node.style.setProperty("--share", `${each.planned && (100 * each.kept) / each.planned}%`);
  return node;
}

function matrix(cells, now) {
  const rows = [...Map.groupBy(cells, (each) => each.row).values()];
  return html(
    "table",
    {},
    html("tr", {}, html("th"), rows[0].map((each) => html("th", { scope: "col" }, each.column))),
    rows.map((row) =>
      html("tr", {}, html("th", { scope: "row" }, row[0].row_title || row[0].row), row.map((each) => cell(each, now))),
    ),
  );
}

/** With `choose`, each other unfinished task gets a button that turns to it. */
export function coverage(tasks, trial, choose) {
  const panels = tasks.map(({ task, title, kept, planned, cells }) => {
    const isNow = task === trial?.task;
    const next = choose && !isNow && kept < planned && html("button", { type: "button", onclick: () => choose(task) }, "Do this next");
    return html(
      "section",
      { class: "panel" },
      html("h2", {}, html("span", {}, isolated(title), `: ${kept}${planned ? ` of ${planned}` : ""}`), next),
      cells?.length > 0 && matrix(cells, isNow && trial.cell),
    );
  });
  return [panels, tasks.some((task) => task.cells?.length) && html("p", { class: "quiet" }, LEGEND)];
}
