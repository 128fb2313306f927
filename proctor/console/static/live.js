// A camera's live picture, from console/live_view.py.

import { html } from "./dom.js";

const PERIOD_MS = 100;
const kept = new Map();

/** The same element at every call, so that a new step shows a picture at once. */
export function keptImage(camera) {
  if (!kept.has(camera)) kept.set(camera, liveImage(camera));
  return kept.get(camera);
}

/** Make one and keep it. It asks for pictures only while it is on the screen. */
export function liveImage(camera) {
  const image = html("img", { class: "live", alt: `Live view: ${camera}` });

  async function refresh() {
    const response = await fetch(`/live?${new URLSearchParams({ camera })}`);
    if (response.status !== 200) return;
    const before = image.src;
    image.src = URL.createObjectURL(await response.blob());
    await image.decode().finally(() => URL.revokeObjectURL(before));
  }

  async function keepFresh() {
    // A lost connection is the link's to announce.
    if (image.checkVisibility() && !document.hidden) await refresh().catch(() => {});
    setTimeout(keepFresh, PERIOD_MS);
  }

  keepFresh();
  return image;
}
