// The player of the labelling and review pages: an episode's cameras and plots, kept on one frame.
// The first video that can play is the clock.

import { html, show } from "../dom.js";
import { keyButton } from "../keys.js";
import { silentVideo } from "../videos.js";
import { jointPlots } from "./plots.js";

const SPEEDS = [0.25, 0.5, 1, 2, 4, 8];
const LARGEST_LAG_S = 0.25;
const CANNOT_PLAY = "This video is missing or cut short, or this browser cannot play it. AV1 needs Chrome, Firefox or a recent Safari.";
let speed = Number(localStorage.speed) || 1;

/** Camera N's video is at `videosPath`/N. */
export function makePlayer({ cameras, frames, fps, joints }, videosPath) {
  let frame = 0;
  let playing = false;
  let ticker;
  const all = Array.from({ length: cameras }, (_, camera) => {
    const video = silentVideo(`${videosPath}/${camera}`, { preload: "auto" });
    video.onclick = toggle;
    video.onerror = () => video.replaceWith(html("p", { class: "panel" }, CANNOT_PLAY));
    // Unless its frames are being watched, Chromium may keep an old one on the screen after a pause and a jump.
    const watchFrames = () => video.requestVideoFrameCallback?.(watchFrames);
    watchFrames();
    return video;
  });
  const videos = () => all.filter((video) => !video.error);
  const plots = jointPlots(joints, frames, seek);
  const scrubber = html("input", { type: "range", max: frames - 1, "aria-label": "Frame", oninput: () => seek(+scrubber.value) });
  const [clock, action, rate] = [html("span", { class: "clock" }), html("span"), html("span", { id: "speed" })];

  function draw() {
    scrubber.value = frame;
    clock.textContent = `${(frame / fps).toFixed(2)} / ${(frames / fps).toFixed(1)} s`;
    show(action, playing ? "Pause" : "Play");
    show(rate, `${speed}×`);
    plots.showFrame(frame);
  }

  function seek(wanted) {
    playing = false;
    cancelAnimationFrame(ticker);
    frame = Math.max(0, Math.min(frames - 1, wanted));
    for (const video of videos()) {
      video.pause();
      video.currentTime = (frame + 0.5) / fps; // Its middle, so that rounding never shows the frame before.
    }
    draw();
  }

  function follow() {
    const [leader, ...others] = videos();
    if (!leader || leader.ended) return seek(leader ? frames - 1 : frame);
    frame = Math.min(frames - 1, Math.floor(leader.currentTime * fps));
    leader.playbackRate = speed;
    for (const video of others) {
      // A jump stalls a video, so a small lag is made up by playing a little faster.
      const lag = (leader.currentTime - video.currentTime) / speed;
      if (Math.abs(lag) > LARGEST_LAG_S && !video.seeking) video.currentTime = leader.currentTime;
      video.playbackRate = speed * (Math.abs(lag) * speed * fps < 0.5 ? 1 : 1 + 0.15 * Math.sign(lag));
    }
    draw();
    ticker = requestAnimationFrame(follow);
  }

  function play() {
    seek(frame === frames - 1 ? 0 : frame);
    playing = true;
    // A pause before the first frame rejects the promise, and so does a tablet that is saving power.
    for (const video of videos()) video.play().catch((error) => error.name === "NotAllowedError" && seek(frame));
    follow();
  }

  function toggle() {
    if (playing) seek(frame);
    else play();
  }

  function changeSpeed(by) {
    localStorage.speed = speed = SPEEDS[SPEEDS.indexOf(speed) + by] ?? speed;
    draw();
  }

  const stepper = (key, label, by) => keyButton(key, "", () => seek(frame + by), { "data-repeats": true, "aria-label": label, title: label });
  const nodes = [
    html("div", { class: "videos" }, all.map((video) => html("div", {}, video))),
    html(
      "div",
      { class: "row" },
      keyButton(" ", action, toggle),
      stepper("ArrowLeft", "Back one frame", -1),
      stepper("ArrowRight", "On one frame", 1),
      scrubber,
      clock,
      keyButton(",", "Slower", () => changeSpeed(-1)),
      rate,
      keyButton(".", "Faster", () => changeSpeed(1)),
    ),
    plots.node,
  ];
  play();

  return {
    nodes,
    timeS: () => frame / fps,
    seekS: (seconds) => seek(Math.round(seconds * fps)),
    markS: (seconds) => plots.showMoment(seconds === null ? null : seconds * fps),
    /** A browser keeps few connections to one server, and a video that is left loading holds one. */
    close() {
      cancelAnimationFrame(ticker);
      for (const video of all) {
        video.onerror = null;
        video.removeAttribute("src");
        video.load();
      }
    },
  };
}
