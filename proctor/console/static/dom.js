// Building pages. Strings only ever become text nodes, so markup in a prompt or a note stays text.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return show(node, ...children);
}

/** Replace a node's children. Lists are flattened, and false, null and undefined are left out. */
export function show(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return node;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** How the server tells this page's requests from those of another that is open. */
export const PAGE = crypto.getRandomValues(new Uint32Array(4)).join("-");

/** GET, or POST if there is a body. A refusal throws the server's message. */
export async function request(path, body) {
  const headers = { "content-type": "application/json", "proctor-page": PAGE };
  const post = { method: "POST", headers, body: JSON.stringify(body) };
  const response = await fetch(path, body === undefined ? {} : post);
  if (response.ok) return response.json();
  const isPlain = response.status === 403 && response.headers.get("content-type").startsWith("text/plain");
  const { detail } = isPlain ? { detail: await response.text() } : await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : `Proctor refused the request (${response.status}).`);
}
