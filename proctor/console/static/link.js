// The page's end of console/channel.py.

import { html, PAGE, show } from "./dom.js";

const RETRY_MS = 300;
const SILENCE_MS = 3000;

/**
 * Calls `render(state, { step, controlling })` at each change, and returns `send(action, details)`.
 * A banner says when the page is cut off or only watching. A state with `closed` is the program's last.
 */
export function connect(render, { movesAnArm = true } = {}) {
  const banner = html("div", { class: "banner", role: "alert", hidden: true });
  document.body.prepend(banner);
  let socket, step, closed, watchdog;

  function announce(link, ...words) {
    document.body.dataset.link = link;
    show(banner, ...words).hidden = !words.length;
  }

  function send(action, details = {}) {
    if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ ...details, do: action, step }));
  }

  /** Nobody can press stop on a tab that is behind another, or on a tablet that has gone to sleep. */
  function tellPresence() {
    if (document.hidden) send("away");
    else if (socket.readyState === WebSocket.OPEN) socket.send("{}");
  }

  function reopen() {
    clearTimeout(watchdog);
    socket.onclose = socket.onmessage = null;
    socket.close();
    if (closed) announce("closed");
    else announce("lost", `No connection to Proctor. ${movesAnArm ? "The arm holds" : "Nothing is lost"}. Trying again…`);
    setTimeout(openIfAnswered, RETRY_MS);
  }

  /** A websocket cannot tell why it was refused, and Firefox waits up to a minute after each one that fails. */
  async function openIfAnswered() {
    const answer = await fetch("/favicon.ico", { signal: AbortSignal.timeout(SILENCE_MS) }).catch(() => null);
    if (answer?.ok) return open();
    if (answer?.status === 403) announce("lost", await answer.text().catch(() => ""));
    setTimeout(openIfAnswered, answer ? SILENCE_MS : RETRY_MS);
  }

  function hear({ data }) {
    tellPresence();
    clearTimeout(watchdog);
    watchdog = setTimeout(reopen, SILENCE_MS);
    const news = JSON.parse(data);
    if (!news.state) return;
    step = news.step;
    closed = news.state.closed;
    const takeOver = html("button", { type: "button", onclick: () => send("take_control") }, "Take control");
    if (news.controlling) announce("controlling");
    else announce("watching", `This page only watches${movesAnArm ? ", and can stop the arm" : ""}.`, takeOver);
    render(news.state, news);
  }

  function open() {
    socket = new WebSocket(`ws://${location.host}/link?page=${PAGE}`);
    socket.onmessage = hear;
    socket.onclose = reopen;
  }

  open();
  document.addEventListener("visibilitychange", tellPresence);
  // Whatever has the focus, and whichever other keys are down.
  if (movesAnArm) addEventListener("keydown", ({ key, repeat }) => key === "Escape" && !repeat && send("stop"), { capture: true });
  return send;
}
