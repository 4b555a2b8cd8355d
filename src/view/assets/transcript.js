// One cell's steps, with the budget running down beside them.

import { load, mentions } from "./data.js";
import { address, count, fill, h, link, show, statusBadge } from "./dom.js";
import { pick } from "./grid.js";

/** Longer texts are shown when asked for. */
const FOLD = 3000;

/** @param {Step} step @param {boolean} unfolded @returns {Child} */
function stepText({ kind, text }, unfolded) {
  const tone = (/** @type {string} */ line) => ({ "+": "added", "-": "removed", "@": "hunk" })[line[0]] ?? null;
  const draw = (/** @type {string} */ part) =>
    kind === "diff" ? part.split(/(?<=\n)/).map((line) => h("span", { class: tone(line) }, line)) : part;
  const isFolded = text.length > FOLD && !unfolded;
  const block = h("pre", {}, draw(isFolded ? text.slice(0, FOLD) : text));
  const more = h("button", {}, `Show all ${count(text.length, "character")}`);
  more.addEventListener("click", () => {
    fill(block, draw(text));
    block.closest("article")?.focus({ preventScroll: true });
    more.remove();
  });
  return text !== "" && [block, isFolded && more];
}

/** @param {Transcript} of @param {Attempt | undefined} attempt @param {Step} step @param {boolean} found */
export function stepCard(of, attempt, step, found = false) {
  const to = address(`cell/${of.cell}`, { attempt: String(attempt?.number ?? ""), seq: String(step.seq) });
  const number =
    step.numbered && h("a", { href: to, class: "seq", tabindex: "-1", title: "Link to this event" }, String(step.seq));
  return h(
    "article",
    { class: found ? "step item found" : "step item", "data-kind": step.kind, tabindex: "-1" },
    h("h3", {}, number, step.heading),
    stepText(step, found),
  );
}

/** @param {Meter} meter @param {number} used */
function gauge({ name, limit }, used) {
  const left = limit === null ? null : Math.max(0, limit - used);
  const text = limit === null ? `${show(used)} used` : `${show(left)} of ${show(limit)} left`;
  const bar = limit !== null && h("meter", { max: String(limit || 1), value: String(left), "aria-hidden": "true" });
  return h(
    "div",
    { class: "gauge" },
    h("span", {}, name.replaceAll("_", " ")),
    h("span", { class: "reading" }, text),
    bar,
  );
}

/** @param {Transcript} of @param {Attempt} attempt @param {Record<string, string>} state @returns {Child} */
function steps(of, attempt, state) {
  const [all, { meters }] = [[...of.opening, ...attempt.steps], attempt];
  const books = h("aside", { class: "books", "aria-label": "Budget" });
  const read = (/** @type {string} */ when, /** @type {number[]} */ used) =>
    fill(books, [h("h2", {}, `Budget ${when}`), meters.map((meter, n) => gauge(meter, used[n] ?? 0))]);
  read(
    "at the end",
    meters.map((meter) => meter.used),
  );
  const wanted = state.seq ? all.findLastIndex((step) => step.seq <= Number(state.seq)) : -1;
  const rows = all.map((step, n) => {
    const card = stepCard(of, attempt, step, n === wanted || (!!state.text && mentions(step, state.text)));
    const changed = meters.map(
      (meter, m) =>
        step.used[m] > (all[n - 1]?.used[m] ?? 0) &&
        meter.limit !== null &&
        meter.name !== "seconds" &&
        gauge(meter, step.used[m]),
    );
    card.id = `step-${n}`;
    for (const type of ["focus", "pointerenter"])
      card.addEventListener(type, () => read(`after event ${step.seq}`, step.used));
    return h("div", { class: "line" }, card, h("div", { class: "margin" }, changed));
  });
  return h("div", { class: "transcript" }, h("div", {}, rows), meters.length > 0 && books);
}

/** @param {string} id @param {Record<string, string>} state @returns {Promise<Child>} */
export async function transcriptScreen(id, state) {
  /** @type {[Transcript, Grid]} */
  const [found, grid] = await Promise.all([load(`cell/${id}`), load("cells")]);
  // The neighbours are those in the grid that led here.
  const rows = await pick(grid, state);
  const beside = (/** @type {number} */ n) => address(`cell/${rows[n][0]}`, { ...state, attempt: "", seq: "" });
  const attempt =
    found.attempts.find((it) => String(it.number) === state.attempt) ??
    found.attempts.findLast((it) => !it.rescores) ??
    found.attempts.at(-1);
  const n = rows.findIndex((row) => row[0] === id);
  const attempts = found.attempts.map((it) =>
    h(
      "a",
      { href: address(`cell/${id}`, { attempt: String(it.number) }), "aria-current": it === attempt && "true" },
      `Attempt ${it.number}`,
      it.rescores && " (scores only)",
    ),
  );
  return [
    h("h1", {}, found.title, " ", statusBadge(found.status)),
    h(
      "p",
      { class: "bar" },
      h("code", {}, id),
      attempts.length > 1 && attempts,
      link(address(`block/${id}`), "Side by side", "block"),
      n > 0 && link(beside(n - 1), "← Previous cell", "previous"),
      n + 1 < rows.length && link(beside(n + 1), "Next cell →", "next"),
    ),
    attempt ? steps(found, attempt, state) : h("p", {}, "There is no journal of this cell."),
    found.target !== "" && [h("h2", {}, "Target"), h("pre", { class: "card" }, found.target)],
  ];
}
