// A trajectory, step by step. Its data is a script in replays/, which hands itself to `received`.
const PLAYING_MS = 700;
const arrivals = new Map();
const traces = new Map(); // The files that the reader has opened, by name and size.

function received(name, content) {
  arrivals.set(name, content);
}

function load(name) {
  return new Promise((resolve, reject) => {
    const script = element("script", { src: `${data.replays}/${name}.js` });
    script.onload = script.onerror = () => {
      script.remove();
      arrivals.has(name) ? resolve(arrivals.get(name)) : reject(new Error(name));
      arrivals.delete(name);
    };
    document.head.append(script);
  });
}

function unpacked(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// Returns the function that shows a picture: from the report's copy, or straight from the trace.
function album(copies, trace) {
  return (name, label) => {
    const kind = name.endsWith(".png") ? "png" : "jpeg";
    const file = traces.get(`${trace.name} ${trace.size}`);
    const image = element("img", { alt: label });
    if (copies[name]) {
      image.src = `data:image/${kind};base64,${copies[name]}`;
    } else if (file && trace.spans[name]) {
      const [start, length] = trace.spans[name];
      image.src = URL.createObjectURL(file.slice(start, start + length, `image/${kind}`));
      image.onload = image.onerror = () => URL.revokeObjectURL(image.src);
    } else {
      return element("span", { className: "absent" }, label);
    }
    image.onclick = () => image.classList.toggle("large");
    return image;
  };
}

function traceOpener(trace, redraw) {
  const chooser = element("input", { type: "file", webkitdirectory: true });
  const text = element("span", {}, "To save disk space, the report holds no copy of this attempt's pictures. "
    + "Choose the study's “traces” folder to see them all. Nothing leaves this computer. ");
  const note = element("label", { className: "opening" }, text, chooser);
  chooser.onchange = () => {
    for (const file of chooser.files) traces.set(`${file.name} ${file.size}`, file);
    note.hidden = traces.has(`${trace.name} ${trace.size}`);
    text.textContent = `That folder does not hold this study's ${trace.name}. Choose its “traces” folder. `;
    redraw();
  };
  return note;
}

function views(pictures, picture) {
  return element("div", { className: "views" }, ...pictures.map(([view, name]) =>
    element("figure", {}, picture(name, view), element("figcaption", {}, view))));
}

function conversation(parts, picture) {
  return parts.filter(({ text, picture }) => text || picture).flatMap((part, number, all) => [
    ...part.role === all[number - 1]?.role ? [] : [element("h5", {}, part.role)],
    part.picture ? picture(part.picture, "picture") : element("pre", {}, part.text),
  ]);
}

function exchange({ actions = [], problem, reply }) {
  const usage = reply && [
    (reply.input_tokens || reply.output_tokens) && `${reply.input_tokens ?? 0} tokens in, ${reply.output_tokens ?? 0} out`,
    reply.latency_s && `${reply.latency_s.toFixed(1)} s`,
    reply.failed_requests && `after ${reply.failed_requests} failed requests`,
    reply.finish_reason, reply.model,
  ].filter(Boolean).join(" · ");
  return [
    terms([["actions", actions.join(", ") || "none"]]),
    ...problem ? [element("p", { className: "problem" }, `Unusable reply: ${problem}`)] : [],
    ...reply ? [element("h5", {}, "Reply ", element("small", {}, usage)), element("pre", {}, reply.text || "(empty)")] : [],
  ];
}

function controls(last, show) {
  const slider = element("input", { type: "range", min: 0, max: last, value: 0, ariaLabel: "Step" });
  const play = element("button", { type: "button" }, "Play");
  let timer = null;
  const go = (step) => {
    slider.value = step;
    show(slider.valueAsNumber);
  };
  const pause = () => {
    timer = clearInterval(timer);
    play.textContent = "Play";
  };
  const jump = (step) => { pause(); go(step); };
  play.onclick = () => {
    if (timer) return pause();
    if (slider.valueAsNumber === last) go(0);
    play.textContent = "Pause";
    timer = setInterval(() => (slider.isConnected && slider.valueAsNumber < last ? go(slider.valueAsNumber + 1) : pause()), PLAYING_MS);
  };
  slider.oninput = () => jump(slider.valueAsNumber);
  const stepper = (label, name, by) =>
    element("button", { type: "button", ariaLabel: name, onclick: () => jump(slider.valueAsNumber + by) }, label);
  const onKey = (event) => {
    const target = { ArrowLeft: slider.valueAsNumber - 1, ArrowRight: slider.valueAsNumber + 1, Home: 0, End: last }[event.key];
    if (event.altKey || event.metaKey || (target === undefined && (event.key !== " " || event.target !== slider))) return;
    event.preventDefault();
    target === undefined ? play.click() : jump(target);
  };
  return { slider, onKey, buttons: [stepper("‹", "Previous step", -1), play, stepper("›", "Next step", 1)] };
}

// The labelling page calls this too. `picture(name, label)` gives a picture's node, and `notice(redraw)` any to go above it.
function player(node, trajectory, { picture, recorded, map, notice }) {
  const { steps, given = {}, last_pictures = {}, facts = {} } = trajectory;
  const hasRoute = walked(trajectory, steps.length).length > 0;
  const [figure, moveTo] = hasRoute ? routeFigure(trajectory, map) : [];
  const last = hasRoute ? steps.length : Math.max(0, steps.length - 1); // A route has a last look, after its steps.
  const [position, seen, said, sent] = ["output", "div", "div", "div"].map((tag) => element(tag, {}));
  const task = terms([...Object.entries(facts), ["ending", trajectory.ending || "cut short by a fault"]]);
  const prompt = element("details", { className: "prompt" }, element("summary", {}, "Prompt"), sent);
  const { slider, buttons, onKey } = controls(last, show);

  function show(number) {
    const step = steps[number];
    position.textContent = step ? `Step ${number + 1} of ${steps.length}` : "End";
    const pictures = [step ? step.pictures ?? {} : last_pictures, given].flatMap(Object.entries);
    seen.replaceChildren(recorded ? views(pictures, picture) : element("p", { className: "note" }, "No pictures were recorded."));
    said.replaceChildren(...step ? exchange(step) : []);
    prompt.hidden = !step?.prompt;
    sent.replaceChildren(...prompt.open && step?.prompt ? conversation(step.prompt, picture) : []);
    moveTo?.(number);
  }

  const redraw = () => show(slider.valueAsNumber);
  prompt.ontoggle = redraw;
  node.replaceChildren(
    ...last ? [element("div", { className: "controls" }, ...buttons, slider, position)] : [],
    ...notice ? [notice(redraw)] : [],
    element("div", { className: "stage" },
      ...hasRoute ? [element("div", { className: "place" }, figure, task)] : [],
      element("div", { className: "moment" }, seen, ...hasRoute ? [] : [task], said, prompt)));
  node.onkeydown = onKey;
  redraw();
  if (last && !document.activeElement.closest(".replay")) slider.focus({ preventScroll: true });
}

function playFromTheReport(node, { journey, trace }, copies, map) {
  const recorded = Object.keys(trace.spans).length > 0;
  const toOpen = recorded && !Object.keys(copies).length && !traces.has(`${trace.name} ${trace.size}`);
  player(node, journey, {
    picture: album(copies, trace),
    recorded,
    map: map && { ...map, href: `${data.replays}/${map.picture}` },
    notice: toOpen && ((redraw) => traceOpener(trace, redraw)),
  });
}

function replay(attempt, map) {
  const node = element("div", { className: "replay", tabIndex: -1 }, element("p", { className: "note" }, "Loading…"));
  const copies = attempt.copied ? load(`${attempt.replay}-pictures`).catch(() => ({})) : {};
  Promise.all([load(attempt.replay).then(unpacked), copies]).then(
    ([content, pictures]) => playFromTheReport(node, content, pictures, map),
    () => node.replaceChildren(element("p", { className: "note" },
      `This replay cannot be loaded. Keep the “${data.replays}” folder beside this page, or delete it and report again.`)));
  return node;
}
