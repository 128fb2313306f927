// The twin from above, turned as its fixed camera sees it: the robot is at the top, and its left is on the right.

import { show, svg } from "../dom.js";
import { line, matGrid, placeNames } from "../table/drawing.js";

const FIXED_PAD_MM = 8;
const FINGER_MM = 12;
const TEXT_MM = 18;
const MAT_MM = { x: -350, y: -100, width: 700, height: 450 };

const mm = (metres) => metres * 1000;
const at = ({ x_m, y_m }) => `translate(${mm(y_m)} ${mm(x_m)})`;
const turned = (degrees) => `rotate(${90 - degrees})`;
const box = (kind, x, length, width, rx = 2) => svg("rect", { class: kind, x, y: -width / 2, width: length, height: width, rx });

function named({ name, x_m, y_m, length_m, width_m }) {
  const across = mm(Math.max(length_m, width_m)) + 8;
  return { lines: [name], body: { x: mm(y_m) - across / 2, y: mm(x_m) - across / 2, width: across, height: across } };
}

function item(seen, target, [x, y]) {
  const [length, width] = [mm(seen.length_m), mm(seen.width_m)];
  const kind = `item ${seen.id === target ? "target" : ""} ${seen.held ? "held" : ""}`;
  const shape = box(kind, -length / 2, length, width, seen.round ? width / 2 : 2);
  return svg(
    "g",
    { transform: at(seen) },
    svg("g", { transform: turned(seen.yaw_deg) }, shape),
    svg("text", { x: x - mm(seen.y_m), y: y - mm(seen.x_m), "font-size": TEXT_MM }, seen.name),
  );
}

function fingers(hand) {
  const moving = mm(hand.opening_m) - FIXED_PAD_MM;
  return svg(
    "g",
    { transform: `${at(hand)} ${turned(hand.heading_deg)}` },
    svg("line", { class: "span", x1: -FIXED_PAD_MM, x2: moving }),
    box("finger", -FIXED_PAD_MM - FINGER_MM, FINGER_MM, 1.5 * FINGER_MM),
    box("finger", moving, FINGER_MM, FINGER_MM),
  );
}

export const aboveView = () =>
  svg("svg", { class: "above", viewBox: "-390 -140 780 560", role: "img", "aria-label": "The table from above" }, svg("g"), svg("g"));

export function drawAbove(view, mat, { bowl, hand, items }, target) {
  const [grid, scene] = view.children;
  if (!grid.children.length) show(grid, matGrid(mat, "facing the robot"));
  const names = placeNames(items.map(named), TEXT_MM, MAT_MM);
  show(
    scene,
    svg("rect", { class: "base", x: -45, y: -60, width: 90, height: 100, rx: 12 }),
    ...(bowl ? [svg("circle", { class: "bowl", transform: at(bowl), r: mm(bowl.radius_m) })] : []),
    svg("line", { class: "arm", x2: mm(hand.y_m), y2: mm(hand.x_m) }),
    names.map(({ leader }) => line(...leader, "leader")),
    items.map((seen, index) => item(seen, target, names[index].centre)),
    fingers(hand),
    svg("text", { class: "reading", x: 200, y: -65 }, `Fingers ${(hand.z_m * 100).toFixed(1)} cm up`),
    svg("text", { class: "side", x: -280, y: 405 }, "← robot's right"),
    svg("text", { class: "side", x: 280, y: 405 }, "robot's left →"),
  );
}
