// The stages in which a policy and a person take turns at the arm.

import { html, show } from "../dom.js";
import { guardedButton } from "../guard.js";
import { keyButton } from "../keys.js";

export const TURNS = ["policy", "aligning", "paused", "correcting"];
const NEAR = 5;

export function takeoverAdvice({ stage, twin, takeover, leader_moves, leader_holds }) {
  if (stage === "set_up" && takeover && !twin) return "The policy moves the arm as soon as you start.";
  if (stage === "policy" && leader_moves) return "Keep your hand off the leader. It moves when you take over.";
  if (stage === "aligning") return "The follower holds, and the leader is going slowly to its pose. Esc stops it.";
  if (stage !== "paused") return "";
  if (twin) return "Steer to take the arm. Nothing is recorded until then.";
  if (leader_holds) return "Take hold of the leader. It goes limp at your next key.";
  return "Bring the leader to the follower's pose by hand. The follower will go slowly the rest of the way.";
}

/** Space goes round the whole cycle, so one pedal is enough. Only the key that pauses works at once. */
export function takeoverKeys({ stage, twin, leader_moves }, send) {
  const go = { class: "go" };
  const finish = guardedButton("Enter", "Finish", () => send("go"));
  const resume = guardedButton("p", "Let the policy go on", () => send("hand_back"));
  switch (stage) {
    case "policy":
      return [keyButton(" ", leader_moves ? "Take over: the leader moves" : "Take over", () => send("pause"), go), finish];
    case "aligning":
      return finish;
    case "paused":
      return [guardedButton(" ", "Take the arm", () => send("correct"), go), resume, finish];
    case "correcting":
      return [
        guardedButton(" ", "Hand back to the policy", () => send("hand_back"), go),
        twin && keyButton("h", "Go home", () => send("home")),
        finish,
      ];
  }
}

export const offsetsView = () => html("table", { class: "offsets" });

export function drawOffsets(view, { offsets }) {
  const row = ([joint, offset]) =>
    html(
      "tr",
      {},
      html("th", { scope: "row" }, joint.replace(/\.pos$/, "")),
      html("td", { class: Math.abs(offset) > NEAR ? "far" : "" }, offset > 0 ? `+${offset}` : `${offset}`),
    );
  show(view, offsets && [html("caption", {}, "Leader minus follower"), Object.entries(offsets).map(row)]);
}
