// The labelling page's player for an agent's attempt. It is the report's own replay, which the server makes a module of.

import { html, request, show } from "../dom.js";

const KEYS = ["ArrowLeft", " ", "ArrowRight"];

export function makeReplay({ handle }) {
  const node = html("div", { class: "replay" }, "Loading…");
  if (!document.querySelector("#replay-style")) {
    document.head.append(html("link", { id: "replay-style", rel: "stylesheet", href: "/static/label/replay.css" }));
  }

  async function load() {
    const [{ player }, { trajectory, pictures, map }] = await Promise.all([import("/replay.js"), request(`/rollouts/${handle}/replay`)]);
    const picture = (name, label) =>
      pictures[name]
        ? html("img", { src: pictures[name], alt: label, onclick: ({ target }) => target.classList.toggle("large") })
        : html("span", { class: "absent" }, label);
    player(node, trajectory, { picture, recorded: Object.keys(pictures).length > 0, map });
    // The page's keys press these buttons wherever the focus is.
    node.onkeydown = null;
    node.querySelectorAll(".controls button").forEach((button, place) => {
      button.dataset.key = KEYS[place];
      button.toggleAttribute("data-repeats", KEYS[place] !== " ");
    });
  }

  load().catch((error) => show(node, html("p", { class: "warning" }, `This replay cannot be loaded. ${error.message}`)));
  return { nodes: [node], markS() {}, seekS() {}, close() {} };
}
