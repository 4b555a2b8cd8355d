// One cell's steps, with the budget running down beside them.

import { load } from "./data.js";
import { address, count, fill, h, link, show, statusBadge } from "./dom.js";
import { gridState, pick } from "./filter.js";
import { allSteps, mentions, phraseOf } from "./phrase.js";
import { keptOpen } from "./place.js";
import { errataOf, flagWords, stepCard } from "./steps.js";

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

/** @param {HTMLElement} books @param {string} when @param {Meter[]} meters @param {number[]} used */
function readBooks(books, when, meters, used) {
  fill(books, [h("h2", {}, `Budget ${when}`), meters.map((meter, n) => gauge(meter, used[n] ?? 0))]);
}

/**
 * The steps of one journal, each beside the limits that it drew on.
 * @param {{ steps: Step[], meters: Meter[] }} part @param {HTMLElement} books @param {(step: Step, n: number) => Card} cardOf
 */
function lines({ steps, meters }, books, cardOf) {
  return steps.map((step, n) => {
    const about = cardOf(step, n);
    const card = stepCard(step, about);
    const changed = meters.map(
      (meter, m) =>
        step.used[m] > (steps[n - 1]?.used[m] ?? 0) &&
        meter.limit !== null &&
        meter.name !== "seconds" &&
        gauge(meter, step.used[m]),
    );
    card.id = `step-${about.key.replaceAll(" ", "-")}`;
    for (const type of ["focus", "pointerenter"]) {
      card.addEventListener(type, () => readBooks(books, `after event ${step.seq}`, meters, step.used));
    }
    return h("div", { class: "line" }, card, h("div", { class: "margin" }, changed));
  });
}

/** A fork's first request repeats its source's messages, so those are folded. @param {Step[]} steps @param {HTMLElement[]} own @param {string} key */
function withInheritedFolded(steps, own, key) {
  const inherited = own.filter((_, n) => steps[n].mark === "inherited");
  const isOpen = inherited.some((line) => line.querySelector(".found"));
  const summary = h("summary", {}, `${count(inherited.length, "message")} inherited from the source`);
  return own.map((line) => {
    if (!inherited.includes(line)) return line;
    return line === inherited[0] && keptOpen(key, h("details", { open: isOpen && "" }, summary, inherited));
  });
}

/** @param {Transcript} of @param {Attempt} attempt @param {Record<string, string>} state @returns {Child} */
function attemptSteps(of, attempt, state) {
  const [phrase, key] = [phraseOf(state.text), `${of.cell} ${attempt.number}`];
  const books = h("aside", { class: "books", "aria-label": "Budget" });
  readBooks(
    books,
    "at the end",
    attempt.meters,
    attempt.meters.map((meter) => meter.used),
  );
  const wanted = state.seq ? attempt.steps.findLastIndex((step) => step.seq <= Number(state.seq)) : -1;
  const opening = lines({ steps: of.opening, meters: attempt.meters }, books, (_, n) => ({
    key: `${key} opening ${n}`,
    phrase,
  }));
  const earlier = attempt.earlier.map((part, p) => [
    h("h2", { class: "part" }, part.title),
    lines(part, books, (_, n) => ({ key: `${key} earlier ${p} ${n}`, phrase })),
  ]);
  // An event may be several steps, of which the last is the event itself.
  const flagsAt = (/** @type {Step} */ { seq }, /** @type {number} */ n) =>
    of.flags.filter(
      (it) => !it.source && it.attempt === attempt.number && it.seq === seq && attempt.steps[n + 1]?.seq !== seq,
    );
  const own = lines(attempt, books, (step, n) => ({
    flags: flagsAt(step, n),
    key: `${key} ${n}`,
    phrase,
    isWanted: n === wanted,
    href: address(`cell/${of.cell}`, { ...state, attempt: String(attempt.number), seq: String(step.seq) }),
  }));
  const title = attempt.rescores ? "The scores that follow from it" : "The fork goes on from here";
  const steps = [
    opening,
    earlier,
    earlier.length > 0 && h("h2", { class: "part", id: "own" }, title),
    withInheritedFolded(attempt.steps, own, `inherited ${key}`),
  ];
  return h("div", { class: "transcript" }, h("div", {}, steps), attempt.meters.length > 0 && books);
}

/** The one that is asked for, or else the last that has the phrase, or else the last, which counts. @param {Transcript} of @param {Record<string, string>} state */
function attemptToShow({ attempts }, state) {
  const phrase = phraseOf(state.text);
  return (
    attempts.find((it) => String(it.number) === state.attempt) ??
    attempts.findLast((it) => allSteps(it).some((step) => mentions(step, phrase))) ??
    attempts.at(-1)
  );
}

/** As in the grid's `attempts`, scoring an outcome again is no further attempt. @param {Attempt[]} attempts @param {number} n */
function attemptName(attempts, n) {
  const executions = attempts.slice(0, n + 1).filter((it) => !it.rescores).length;
  const name =
    executions === 0 ? "Scored again" : `Attempt ${executions}${attempts[n].rescores ? ", scored again" : ""}`;
  return n === attempts.length - 1 ? `${name} (counts)` : name;
}

/** Each of the scan's flags, with a link to its event. @param {Transcript} of @param {Record<string, string>} state @returns {Child} */
function flagList({ cell, flags }, state) {
  const item = (/** @type {Flag} */ flag) => {
    const place = { ...gridState(state), attempt: String(flag.attempt), seq: String(flag.seq) };
    const event = flag.source
      ? `Event ${flag.seq} of the source`
      : link(address(`cell/${cell}`, place), `Event ${flag.seq}`);
    return h("li", {}, h("p", { class: "flag" }, event, " ", flagWords(flag)), h("pre", {}, flag.evidence));
  };
  return (
    flags.length > 0 && h("section", { class: "card", id: "flags" }, h("h2", {}, "Flags"), h("ul", {}, flags.map(item)))
  );
}

/** @param {string} id @param {Record<string, string>} state @returns {Promise<Child>} */
export async function transcriptScreen(id, state) {
  /** @type {[Transcript, Grid]} */
  const [found, grid] = await Promise.all([load(`cell/${id}`), load("cells")]);
  // The neighbours are those in the grid that led here.
  const rows = await pick(grid, state);
  const beside = (/** @type {number} */ n) => address(`cell/${rows[n][0]}`, gridState(state));
  const attempt = attemptToShow(found, state);
  const n = rows.findIndex((row) => row[0] === id);
  const attempts = found.attempts.map((it, n) => {
    const href = address(`cell/${id}`, { ...gridState(state), attempt: String(it.number) });
    const tab = { href, id: `attempt-${it.number}`, "aria-current": it === attempt && "true" };
    return h("a", tab, attemptName(found.attempts, n));
  });
  return [
    h("h1", {}, found.title, " ", statusBadge(found.status)),
    h(
      "p",
      { class: "bar" },
      h("code", {}, id),
      attempts.length > 1 && attempts,
      link(address(`block/${id}`, gridState(state)), "Side by side", "block"),
      n > 0 && link(beside(n - 1), "← Previous cell", "previous"),
      n + 1 < rows.length && link(beside(n + 1), "Next cell →", "next"),
    ),
    errataOf(found),
    flagList(found, state),
    attempt !== found.attempts.at(-1) &&
      h("p", { class: "warning" }, "This attempt doesn't count. The cell's status and scores are those of its last."),
    attempt ? attemptSteps(found, attempt, state) : h("p", {}, "There is no journal of this cell."),
    found.target !== "" && [h("h2", {}, "Target"), h("pre", { class: "card" }, found.target)],
  ];
}
