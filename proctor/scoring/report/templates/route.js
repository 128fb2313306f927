"use strict";
// A route on its map. The drawing's units are metres, with y negated so that north is up.
const LEAST_SPAN_M = 12;
// Fewer of a map's pixels than this are a blur. On a coarse map the view widens, up to a limit.
const [LEAST_MAP_PX, WIDEST_LEAST_SPAN_M] = [240, 70];

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const spots = (places) => places.map(({ x_m, y_m }) => `${x_m},${-y_m}`).join(" ");

// Every place that the agent had been in when it took a step. One past the last step is the whole route.
function walked(trajectory, step) {
  const before = trajectory.steps.slice(0, step).flatMap(({ place, via = [] }) => [place, ...via]);
  const current = step < trajectory.steps.length ? trajectory.steps[step].place : trajectory.last_place;
  return [...before, current].filter(Boolean);
}

function square(places, least_m = LEAST_SPAN_M) {
  const [xs, ys] = [places.map(({ x_m }) => x_m), places.map(({ y_m }) => -y_m)];
  const [west, east, top, bottom] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
  const span = Math.max(least_m, 1.2 * Math.max(east - west, bottom - top));
  return [(west + east - span) / 2, (top + bottom - span) / 2, span];
}

function ground([left, top, span], map) {
  const decade = 10 ** Math.floor(Math.log10(span / 4));
  const pitch = [5, 2, 1].map((times) => times * decade).find((metres) => metres <= span / 4);
  const lines = [];
  for (let along = 0; along <= span + pitch; along += pitch) {
    const [x, y] = [left, top].map((edge) => Math.floor(edge / pitch) * pitch + along);
    lines.push(`M${x},${top}v${span}M${left},${y}h${span}`);
  }
  const layers = [shape("path", { class: "grid", d: lines.join("") })];
  if (map) {
    const picture = shape("image", {
      href: map.href, preserveAspectRatio: "none",
      x: map.west_m, y: -map.north_m, width: map.east_m - map.west_m, height: map.north_m - map.south_m,
    });
    picture.onload = () => layers[0].remove();
    picture.onerror = () => picture.remove();
    layers.push(picture);
  }
  const corner = `translate(${left + span / 30} ${top + span - span / 30}) scale(${span / 100})`;
  return [...layers, shape("g", { class: "scale", transform: corner },
    shape("path", { d: `M0,0h${100 * pitch / span}` }), shape("text", { y: -1.5 }, `${pitch} m`))];
}

const MARKS = {
  start: "M-1.3,0a1.3,1.3 0 1 0 2.6,0a1.3,1.3 0 1 0 -2.6,0",
  goal: "M0,-3L.8,-1L2.9,-.9L1.2,.5L1.8,2.5L0,1.3L-1.8,2.5L-1.2,.5L-2.9,-.9L-.8,-1Z",
  end: "M-1.3,-1.3h2.6v2.6h-2.6Z",
  refined: "M0,-2L2,0L0,2L-2,0Z",
  agent: "M3.2,0L-2,2.2L-.8,0L-2,-2.2Z",
};

// The agent is a dot if its pose has no heading.
const outline = (kind, pointed) => MARKS[kind === "agent" && !pointed ? "start" : kind];

function mark(kind, place, span) {
  const pointed = kind === "agent" && typeof place.heading_deg === "number";
  const transform = `translate(${spots([place])}) scale(${span / 100}) rotate(${pointed ? -place.heading_deg : 0})`;
  return shape("path", { class: kind, transform, d: outline(kind, pointed) });
}

function key(kinds, pointed) {
  const names = { start: "start", goal: "goal", end: "end", refined: "refined pose", agent: "now", shortest: "shortest route" };
  return kinds.map((kind) => element("span", {},
    shape("svg", { viewBox: "-3.5 -3.5 7 7" }, shape("path", { class: kind, d: outline(kind, pointed) ?? "M-4,0h8" })), names[kind]));
}

// Returns the figure, and the function that moves it to a step.
function routeFigure(trajectory, map) {
  const route = walked(trajectory, trajectory.steps.length);
  const { goal, refined, shortest = [], radii_m = [] } = trajectory;
  const marks = Object.entries({ goal, start: route[0], end: route.at(-1), refined }).filter(([, place]) => place);
  const reach = Math.max(0, ...radii_m);
  const around = goal ? [-reach, reach].map((by) => ({ x_m: goal.x_m + by, y_m: goal.y_m + by })) : [];
  const held = [...route, ...shortest, ...around, ...marks.map(([, place]) => place)];
  let near = square(held);
  const far = map && square([{ x_m: map.west_m, y_m: map.south_m }, { x_m: map.east_m, y_m: map.north_m }]);
  const drawing = shape("svg", { class: "route", role: "img", "aria-label": "The route" });
  const progress = shape("g", {});
  const whole = element("input", { type: "checkbox" });
  const view = () => (whole.checked ? far : near);
  let now = 0;

  function moveTo(step) {
    now = step;
    const past = walked(trajectory, step);
    const agent = past.length ? [mark("agent", past.at(-1), view()[2])] : [];
    progress.replaceChildren(shape("polyline", { class: "past", points: spots(past) }), ...agent);
  }

  function draw() {
    const [left, top, span] = view();
    drawing.setAttribute("viewBox", `${left} ${top} ${span} ${span}`);
    drawing.replaceChildren(...ground(view(), map),
      ...(goal ? radii_m : []).map((r) => shape("circle", { class: "radius", cx: goal.x_m, cy: -goal.y_m, r })),
      shape("polyline", { class: "ahead", points: spots(route) }),
      shape("polyline", { class: "shortest", points: spots(shortest) }),
      ...marks.map(([kind, place]) => mark(kind, place, span)), progress);
    moveTo(now);
  }

  if (map) {
    const picture = element("img", { src: map.href });
    picture.onload = () => {
      const sharp_m = LEAST_MAP_PX * (map.east_m - map.west_m) / picture.naturalWidth;
      near = square(held, Math.max(LEAST_SPAN_M, Math.min(sharp_m, WIDEST_LEAST_SPAN_M, far[2])));
      draw();
    };
  }
  whole.onchange = draw;
  draw();
  const caption = element("figcaption", {},
    ...key([...marks.map(([kind]) => kind), "agent", ...shortest.length ? ["shortest"] : []], "heading_deg" in route[0]),
    ...goal && reach ? [element("span", {}, `radius ${radii_m.join(" and ")} m`)] : [],
    ...map ? [element("label", {}, whole, "whole map")] : []);
  return [element("figure", { className: "map" }, drawing, caption), moveTo];
}
