// One step as a card.

import { badge, count, fill, h, prose } from "./dom.js";
import { marked, mentions } from "./phrase.js";
import { recall, remember } from "./place.js";

/** Longer texts are shown when asked for. */
const FOLD = 3000;

/** @param {Step} step @param {Card} card @returns {Child} */
function stepText(step, { key, phrase = "", isWanted }) {
  const { kind, text } = step;
  const tone = (/** @type {string} */ line) => ({ "+": "added", "-": "removed", "@": "hunk" })[line[0]] ?? null;
  const isHit = mentions(step, phrase);
  // A phrase may span a diff's lines, and its mark counts for more than their colours.
  const draw = (/** @type {string} */ part) =>
    kind === "diff" && !isHit
      ? part.split(/(?<=\n)/).map((line) => h("span", { class: tone(line) }, line))
      : marked(part, phrase);
  const isFolded = text.length > FOLD && !isHit && !isWanted && recall(`open ${key}`) !== "yes";
  const block = h("pre", {}, draw(isFolded ? text.slice(0, FOLD) : text));
  const more = h("button", {}, `Show all ${count(text.length, "character")}`);
  more.addEventListener("click", () => {
    remember(`open ${key}`, "yes");
    fill(block, draw(text));
    block.closest("article")?.focus({ preventScroll: true });
    more.remove();
  });
  return text !== "" && [block, isFolded && more];
}

/** @param {Flag} flag @returns {Child} */
export function flagWords({ check, effect, message }) {
  return [badge(effect ? `${check}, ${effect}` : check, "fails"), " ", prose(message)];
}

/** @param {Step} step @param {Card} card */
export function stepCard(step, card) {
  const { href, phrase = "", isWanted, flags = [] } = card;
  const title = href ? "Link to this event" : "An event of another journal";
  const number = step.numbered && h("a", { href: href ?? null, class: "seq", tabindex: "-1", title }, String(step.seq));
  const names = isWanted || mentions(step, phrase) ? "step item found" : "step item";
  return h(
    "article",
    {
      class: names,
      "data-kind": step.kind,
      "data-mark": step.mark,
      "data-flagged": flags.length > 0 && "",
      tabindex: "-1",
    },
    h("h3", {}, number, marked(step.heading, phrase)),
    flags.map((flag) => h("p", { class: "flag" }, flagWords(flag))),
    stepText(step, card),
    step.images.map((src) => h("img", { src, alt: "A picture in this step" })),
  );
}

/** @param {Transcript} cell @returns {Child} */
export function errataOf(cell) {
  return cell.errata.map((description) => h("p", { class: "warning" }, "Erratum: ", prose(description), "."));
}
