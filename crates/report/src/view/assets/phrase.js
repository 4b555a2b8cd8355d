// The phrase that a reader searches for. The server's search, in snapshot.rs, matches the same texts.

import { h } from "./dom.js";

/** Without the quotes that people put around a phrase. @param {string | undefined} typed */
export function phraseOf(typed = "") {
  return (/^["“'‘](.+)["”'’]$/s.exec(typed.trim())?.[1] ?? typed).trim().split(/\s+/).join(" ");
}

/** Any letter case, and any spaces or line breaks. Those and quotes may be as JSON writes them. @param {string} phrase */
function patternOf(phrase) {
  const escaped = (/** @type {string} */ sign) => ({ '"': '\\\\?"', "\\": "\\\\{1,2}" })[sign] ?? `\\${sign}`;
  const words = phrase.split(" ").map((word) => word.replace(/["\\^$.*+?()[\]{}|/]/g, escaped));
  return new RegExp(`(${words.join("(?:\\s|\\\\[nt])+")})`, "iu");
}

/** @param {Step} step @param {string} phrase */
export function mentions(step, phrase) {
  return phrase !== "" && [step.heading, step.text].some((part) => patternOf(phrase).test(part));
}

/** The text, with the phrase marked wherever it is. @param {string} text @param {string} phrase @returns {Child} */
export function marked(text, phrase) {
  return phrase === "" ? text : text.split(patternOf(phrase)).map((part, n) => (n % 2 ? h("mark", {}, part) : part));
}

/** An attempt's steps, after those that it goes on from. @param {Attempt} attempt */
export function allSteps(attempt) {
  return [...attempt.earlier.flatMap((part) => part.steps), ...attempt.steps];
}
