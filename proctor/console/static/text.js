// Users' text, shown whole and as typed: with its line breaks, and each line in its own direction.

import { html } from "./dom.js";

const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/u;
const MAX_TEXT = 2000;
const LETTERS_PER_LINE = 50;

/** That of most of its words. A browser goes by the first, which may be a brand's name in Latin letters. */
function direction(text) {
  const words = text.match(/\p{L}[\p{L}\p{M}]*/gu) ?? [];
  const lead = 2 * words.filter((word) => RIGHT_TO_LEFT.test(word)).length - words.length;
  return lead > 0 ? "rtl" : lead < 0 ? "ltr" : "auto";
}

/** The content of a block, such as a paragraph. */
export const asTyped = (text) => text.split(/(?<=\n)/).map((line) => html("span", { class: "typed", dir: direction(line) }, line));

/** For text inside one of the page's own sentences, whose order it must not change. */
export const isolated = (text) => html("bdi", { dir: direction(text) }, text);

/** A class by which a longer text is set smaller. */
export function lengthClass(text) {
  const lines = text.split("\n").reduce((sum, line) => sum + Math.ceil((line.length || 1) / LETTERS_PER_LINE), 0);
  return lines > 6 ? "very-long" : lines > 2 ? "long" : "";
}

export const promptHeading = (text) => html("h1", { class: lengthClass(text) }, asTyped(text));

/**
 * A box that grows with its text. Shift+Enter breaks a line, and Enter is left to the page.
 * A text that is too long is never cut: the box says so, and `reportValidity()` is false.
 */
export function textBox({ label, value = "", placeholder, oninput = () => {} }) {
  const box = html("textarea", { rows: 1, "aria-label": label, placeholder }, value);

  function fit() {
    box.dir = direction(box.value);
    box.rows = box.value.split("\n").length; // For browsers without `field-sizing`.
    box.setCustomValidity(box.value.length > MAX_TEXT ? `This has ${box.value.length} characters. Shorten it to ${MAX_TEXT}.` : "");
  }

  box.addEventListener("input", () => {
    fit();
    if (box.reportValidity()) oninput(box.value);
  });
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    // Enter also confirms a word in Chinese or Japanese.
    if (event.shiftKey || event.isComposing) event.stopPropagation();
    else event.preventDefault();
  });
  fit();
  return box;
}
