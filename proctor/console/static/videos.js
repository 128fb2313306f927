// Recorded videos, one for each camera.

import { html } from "./dom.js";

const IN_STEP_S = 0.2;

export function silentVideo(src, attributes) {
  const video = html("video", { src, playsinline: true, ...attributes });
  video.muted = true; // The attribute counts only in parsed markup, and no other video may play by itself.
  return video;
}

/** A browser refuses if the page has moved on meanwhile. */
export const play = (video) => video.play().catch(() => {});

/** Whichever one is played, paused or moved brings the others along. */
export function inStep(videos) {
  for (const leader of videos) {
    function bringAlong({ type }) {
      for (const video of videos) {
        if (Math.abs(video.currentTime - leader.currentTime) > IN_STEP_S) video.currentTime = leader.currentTime;
        if (type === "seeked" || video.paused === leader.paused) continue;
        if (leader.paused) video.pause();
        else play(video);
      }
    }
    for (const event of ["play", "pause", "seeked"]) leader.addEventListener(event, bringAlong);
  }
  return videos;
}
