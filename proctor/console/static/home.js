// Choosing the home pose, on the trial page and the collecting page. console/home_page.py gives the state.

import { html } from "./dom.js";
import { guardedButton } from "./guard.js";

const TITLES = { training: "Where the training episodes start", rest: "Where the arm is now" };
const SIGNS = { degrees: "°", percent: "%", radians: " rad" };

/** Space takes the suggested pose, and H the other, if there is one. */
export const homeKeys = ({ options }, choose) =>
  options.map(({ source }, place) =>
    guardedButton(place ? "h" : " ", `Home is ${TITLES[source].toLowerCase()}`, () => choose(source), {
      class: place ? "" : "go",
    }),
  );

export function homeTable({ joints, options }) {
  const row = (heading, cells) => html("tr", {}, html("th", { scope: "row" }, heading), cells);
  const warned = [...new Set(options.flatMap(({ warnings }) => warnings))];
  function warning(words) {
    const about = options.filter(({ warnings }) => warnings.includes(words));
    const prefix = about.length < options.length ? `${TITLES[about[0].source]}. ` : "";
    return html("p", { class: "warning" }, prefix + words);
  }
  return html(
    "div",
    { class: "home" },
    html(
      "table",
      {},
      html("tr", {}, html("td"), joints.map(({ name }) => html("th", { scope: "col" }, name.replace(/\.pos$/, "")))),
      options.map(({ source, pose }) =>
        row(TITLES[source], joints.map(({ name, unit }) => html("td", {}, pose[name].toFixed(1) + (SIGNS[unit] ?? "")))),
      ),
    ),
    warned.map(warning),
  );
}
