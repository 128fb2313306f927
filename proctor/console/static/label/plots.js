// Each joint over time, with a cursor. Touching a plot goes to that frame.

import { html, svg } from "../dom.js";

const HEIGHT = 100;

function path(values, low, high, kind) {
  const y = (value) => (HEIGHT * (0.92 - (0.84 * (value - low)) / (high - low))).toFixed(1);
  const steps = values.map((value, frame) =>
    value === null ? "" : `${values[frame - 1] == null ? "M" : "L"}${frame} ${y(value)}`,
  );
  return svg("path", { class: kind, d: steps.join("") });
}

function extent(values) {
  const known = values.filter((value) => value !== null);
  return [known.reduce((a, b) => Math.min(a, b), Infinity), known.reduce((a, b) => Math.max(a, b), -Infinity)];
}

export function jointPlots(joints, frames, seek) {
  const extents = joints.map((joint) => extent([...joint.measured, ...joint.sent]));
  // A joint at rest is drawn flat, not with its noise blown up to look like movement.
  const leastSpan = Math.max(...extents.flat().filter(Number.isFinite).map(Math.abs), 1e-6) / 5;

  function point(event) {
    if (!event.buttons) return;
    const box = event.currentTarget.getBoundingClientRect();
    seek(Math.round(((event.clientX - box.left) / box.width) * (frames - 1)));
  }

  const rows = joints.map((joint, index) => {
    const [least, most] = extents[index];
    const margin = Math.max(0, leastSpan - (most - least)) / 2;
    const [cursor, moment] = ["cursor", "moment"].map((kind) => svg("line", { class: kind, y2: HEIGHT }));
    const size = { viewBox: `0 0 ${Math.max(1, frames - 1)} ${HEIGHT}`, preserveAspectRatio: "none" };
    const lines = ["sent", "measured"].map((kind) => path(joint[kind], least - margin, most + margin, kind));
    const plot = svg("svg", { ...size, onpointerdown: point, onpointermove: point }, lines, moment, cursor);
    return { joint, cursor, moment, plot, value: html("output") };
  });
  const place = (line, frame) => line.setAttribute("transform", `translate(${frame ?? -frames})`);

  return {
    node: html(
      "div",
      { class: "plots" },
      rows.map((row) => [html("span", {}, row.joint.name), row.plot, row.value]),
      html("p", {}, rows.length ? "Solid: measured. Dashed: commanded." : "There is no joint log."),
    ),
    showFrame(frame) {
      for (const { joint, cursor, value } of rows) {
        place(cursor, frame);
        value.textContent = joint.measured[frame]?.toFixed(leastSpan < 2 ? 2 : 1) ?? "";
      }
    },
    showMoment: (frame) => rows.forEach((row) => place(row.moment, frame)),
  };
}
