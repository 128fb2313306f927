// The scene to scale, seen from above and from the operator's side. Lengths here are millimetres.

import { html, svg } from "../dom.js";

document.head.append(html("link", { rel: "stylesheet", href: new URL("table.css", import.meta.url) }));

/** Each turns the table's (x, y) to the screen's (right, down). */
export const SIDES = {
  "facing the robot": ([x, y]) => [y, x],
  "on the robot's left": ([x, y]) => [-x, y],
  "behind the robot": ([x, y]) => [-y, -x],
  "on the robot's right": ([x, y]) => [x, -y],
};
const MARGIN = 40;
const TEXT = 25;
const HALO = 8;
const LETTERS_PER_LINE = 14;
const RULER = html("canvas").getContext("2d");

const seenFrom = (side) => (point) => SIDES[side](point).map((metres) => 1000 * metres);

export const points = (list) => list.map((point) => point.join(",")).join(" ");

/** `nextMark` is the index of the mark to point out, while the table is being registered. */
export function drawing({ mat, items, bowl, own_task }, side, nextMark) {
  const at = seenFrom(side);
  const [xs, ys] = [mat.x_lines, mat.y_lines];
  const corners = [[xs[0], ys[0]], [xs.at(-1), ys.at(-1)]].map(at);
  const rim = bowl ? [-1, 1].map((way) => at([bowl.x_m + way * bowl.radius_m, bowl.y_m + way * bowl.radius_m])) : [];
  const frame = around([...corners, ...rim, ...items.flatMap((item) => item.outline.map(at))]);
  const viewBox = [frame.x - MARGIN, frame.y - MARGIN, frame.width + 2 * MARGIN, frame.height + 2 * MARGIN];
  const base = mat.base.map(at);
  const shown = nextMark === undefined ? items : [];
  const names = labels(shown.toSorted((a, b) => (a.action === "remove") - (b.action === "remove")), at, frame, [around(base)]);
  return svg(
    "svg",
    { class: "plan", viewBox: viewBox.join(" "), role: "img", "aria-label": `The table, for someone ${side}` },
    svg("rect", { class: "mat", ...around(corners) }),
    matGrid(mat, side),
    bowl && circle(at([bowl.x_m, bowl.y_m]), 1000 * bowl.radius_m, "bowl"),
    svg("polygon", { class: "base", points: points(base) }),
    words(middle(around(base)), ["robot"], "edge"),
    mat.marks.map((place, index) => mark(at(place), 1000 * mat.mark_radius, index, nextMark)),
    shown.map((item) => item.from && journey(at(item.from), at(item.centre))),
    names.map(({ leader }) => leader),
    shown.map((item) => figure(item, at, own_task)),
    names.map(({ text }) => text),
  );
}

/** The mat's lines, with its letters and numbers round the edge. */
export function matGrid(mat, side) {
  const [at, xs, ys] = [seenFrom(side), mat.x_lines, mat.y_lines];
  return [
    xs.map((x) => line(at([x, ys[0]]), at([x, ys.at(-1)]), "grid")),
    ys.map((y) => line(at([xs[0], y]), at([xs.at(-1), y]), "grid")),
    [-1, 1].map((end) => edgeLabels(mat, at, end)),
  ];
}

function edgeLabels({ x_lines: xs, y_lines: ys, rows, columns }, at, end) {
  const beyond = (lines) => (end < 0 ? lines[0] : lines.at(-1)) + (end * MARGIN) / 1800;
  const between = (lines, index) => (lines[index] + lines[index + 1]) / 2;
  return [
    rows.map((row, index) => words(at([between(xs, index), beyond(ys)]), [row], "edge")),
    columns.map((column, index) => words(at([beyond(xs), between(ys, index)]), [column], "edge")),
  ];
}

function mark(centre, radius, index, nextMark) {
  if (nextMark === undefined) return circle(centre, radius / 2, "mark");
  const kind = index === nextMark ? "next mark" : "mark";
  return [circle(centre, 1.9 * radius, kind), words(centre, [index + 1], "number")];
}

function figure(item, at, turnMatters) {
  const [[x, y], [length, width]] = [at(item.centre), item.size.map((metres) => 1000 * metres)];
  const yaw = (item.yaw_deg * Math.PI) / 180;
  const [right, down] = at([Math.cos(yaw), Math.sin(yaw)]);
  const turn = item.round ? 0 : (Math.atan2(down, right) * 180) / Math.PI;
  const outline = (attributes) =>
    item.round
      ? svg("circle", { r: length / 2, ...attributes })
      : svg("rect", { x: -length / 2, y: -width / 2, width: length, height: width, ...attributes });
  const [inner, tip] = [0.32 * Math.min(length, width), length / 2];
  return svg(
    "g",
    { class: `item ${item.action}`, transform: `translate(${x} ${y}) rotate(${turn})` },
    outline({ class: "halo" }),
    outline({ class: "body", fill: item.colour }),
    item.states.includes("lid off") && !item.upside_down && circle([0, 0], inner, "opening"),
    item.closed && circle([0, 0], 1.2 * inner, "lid"),
    item.upside_down && svg("polygon", { class: "sign", points: points([[-inner, -0.6 * inner], [inner, -0.6 * inner], [0, inner]]) }),
    (length > width || (turnMatters && item.yaw_deg !== 0)) && svg("polygon", { class: "sign", points: points([[tip - 9, -6], [tip - 9, 6], [tip + 3, 0]]) }),
    item.action === "remove" && [-1, 1].map((way) => line([-16, -16 * way], [16, 16 * way], "cross")),
  );
}

const journey = (from, to) => [line(from, to, "journey"), circle(from, 6, "journey")];

function labels(items, at, frame, taken) {
  const named = items.map((item) => ({
    lines: [...wrap(item.name), ...(item.action === "remove" ? [] : item.states)],
    body: around(item.outline.map(at), HALO),
  }));
  return placeNames(named, TEXT, frame, taken).map(({ centre, leader }, index) => ({
    leader: line(...leader, "leader"),
    text: words(centre, named[index].lines, `name ${items[index].action}`),
  }));
}

/** Each name takes the nearest place round its object's box that covers the least, and above all no object. */
export function placeNames(named, size, frame, taken = []) {
  RULER.font = `700 ${size}px system-ui, sans-serif`;
  return named.map(({ lines, body }) => {
    const width = Math.max(...lines.map((text) => RULER.measureText(text).width)) + size / 2;
    const [height, [x, y]] = [size * (1.1 * lines.length + 0.1), middle(body)];
    const places = [0, 30, 70, 120, 180].flatMap((gap) =>
      [[0, 1], [0, -1], [1, 0], [-1, 0], [1, 1], [-1, 1], [1, -1], [-1, -1]].map(([right, down]) => {
        const box = {
          x: clamp(x + right * ((body.width + width) / 2 + gap) - width / 2, frame.x, frame.x + frame.width - width),
          y: y + down * ((body.height + height) / 2 + gap) - height / 2,
          width,
          height,
        };
        const covered = taken.reduce((sum, other) => sum + overlap(box, other), width * height - overlap(box, frame));
        const hidden = named.reduce((sum, other) => sum + overlap(box, other.body), 0);
        return { box, cost: covered + 100 * hidden + 4 * gap + 60 * Math.abs(right * down) };
      }),
    );
    const { box } = places.reduce((best, place) => (place.cost < best.cost ? place : best));
    taken.push(box);
    return { centre: middle(box), leader: [[x, y], [clamp(x, box.x, box.x + width), clamp(y, box.y, box.y + height)]] };
  });
}

function wrap(text) {
  const lines = [];
  for (const word of text.split(/\s+/)) {
    if (lines.length && lines.at(-1).length + word.length < LETTERS_PER_LINE) lines.push(`${lines.pop()} ${word}`);
    else lines.push(word);
  }
  return lines;
}

function around(list, padding = 0) {
  const [xs, ys] = [0, 1].map((axis) => list.map((point) => point[axis]));
  const [x, y] = [Math.min(...xs) - padding, Math.min(...ys) - padding];
  return { x, y, width: Math.max(...xs) + padding - x, height: Math.max(...ys) + padding - y };
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const middle = ({ x, y, width, height }) => [x + width / 2, y + height / 2];
const shared = (a, aLength, b, bLength) => Math.max(Math.min(a + aLength, b + bLength) - Math.max(a, b), 0);
const overlap = (a, b) => Math.round(shared(a.x, a.width, b.x, b.width) * shared(a.y, a.height, b.y, b.height));

export const line = ([x1, y1], [x2, y2], kind) => svg("line", { class: kind, x1, y1, x2, y2 });
export const circle = ([cx, cy], r, kind) => svg("circle", { class: kind, cx, cy, r });

const words = ([x, y], lines, kind) =>
  svg(
    "text",
    { class: kind, "font-size": TEXT },
    lines.map((text, index) => svg("tspan", { x, y: y + 1.1 * TEXT * (index - (lines.length - 1) / 2) }, `${text}`)),
  );
