// A page's actions, run one at a time, so that a key pressed twice cannot decide something that nobody has seen.

import { show } from "./dom.js";

const [main, trouble] = ["main", "#trouble"].map((name) => document.querySelector(name));
export let busy = false;

/** Gives the function that runs an action and shows its error. `command` is the one that serves the page. */
export const actionRunner = (command) => async (job) => {
  if (busy) return;
  main.ariaBusy = busy = true;
  try {
    await job();
    trouble.hidden = true;
  } catch (error) {
    const lost = `Proctor did not answer. Start \`${command}\` again, then repeat the key.`;
    show(trouble, error instanceof TypeError ? lost : error.message).hidden = false;
  } finally {
    main.ariaBusy = busy = false;
  }
};
