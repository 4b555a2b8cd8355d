// The cells of one task side by side, from where they part.

import { align, isAlike } from "./align.js";
import { load } from "./data.js";
import { address, count, h, link, show, statusBadge } from "./dom.js";
import { gridState, pick } from "./filter.js";
import { keptOpen } from "./place.js";
import { errataOf, stepCard } from "./steps.js";

const MAX_COLUMNS = 4;

/** The task's other cells, those that differ in the fewest coordinates and in the arm first. @param {Grid} grid @param {string} id */
function siblings({ rows }, id) {
  const own = rows.find((row) => row[0] === id) ?? [];
  // The columns begin with cell, task, model, arm and seed.
  const distance = (/** @type {Field[]} */ row) => 2 * Number(row[2] !== own[2]) + 3 * Number(row[4] !== own[4]);
  const all = rows.filter((row) => row[1] === own[1]);
  const least = all.reduce((least, row) => (row === own ? least : Math.min(least, distance(row))), Infinity);
  const nearest = all.filter((row) => row !== own && distance(row) === least).slice(0, MAX_COLUMNS - 1);
  return { all, usual: all.filter((row) => row === own || nearest.includes(row)).map((row) => String(row[0])) };
}

/** Without the old scores that follow its outcome. @param {{ steps: Step[] }} part */
function workOf({ steps }) {
  const outcome = steps.findIndex((step) => step.kind === "score" && step.heading.startsWith("outcome"));
  return steps
    .slice(0, outcome + 1 || steps.length)
    .filter((step) => !step.heading.startsWith("score:") && step.mark !== "judge");
}

/** The steps of the attempt that counts, without notes that say nothing of the work. @param {Transcript} cell @param {Record<string, string>} state @returns {Placed[]} */
function stepsOf(cell, state) {
  const attempt = cell.attempts.at(-1);
  if (!attempt) return [];
  const place = (/** @type {Step} */ step, /** @type {boolean} */ isOpening, /** @type {boolean} */ isOwn) => {
    const to = { ...gridState(state), attempt: String(attempt.number), seq: String(step.seq) };
    return { step, isOpening, href: isOwn ? address(`cell/${cell.cell}`, to) : undefined };
  };
  const all = [
    ...cell.opening.map((step) => place(step, true, false)),
    ...attempt.earlier.flatMap(workOf).map((step) => place(step, false, false)),
    ...attempt.steps.map((step) => place(step, false, true)),
  ];
  return all.filter(
    ({ step }) => step.mark !== "inherited" && (step.kind !== "note" || step.text || step.images.length),
  );
}

/** @param {Transcript[]} cells @param {Row[]} rows @param {number} shared @param {string[]} endings */
function parting(cells, rows, shared, endings) {
  if (cells.length < 2) return "No other cell is shown.";
  const unrun = cells.filter((cell) => cell.attempts.length === 0).length;
  if (unrun > 0) return `${unrun} of these ${cells.length} cells ${unrun === 1 ? "has" : "have"} not run`;
  if (shared < rows.length) return shared ? "They part here" : "They part at the start";
  return new Set(endings).size > 1 ? "Their steps are alike, and their results differ" : "They never part";
}

/** The first cells of the tasks before and after this one, in the grid that led here. @param {Grid} grid @param {Field} task @param {Record<string, string>} state */
async function neighbours(grid, task, state) {
  const firsts = new Map((await pick(grid, state)).map((row) => [row[1], row[0]]));
  const [tasks, ids] = [[...firsts.keys()], [...firsts.values()]];
  const n = tasks.indexOf(task);
  const to = (/** @type {number} */ n) => address(`block/${ids[n]}`, gridState(state));
  return [
    n > 0 && link(to(n - 1), "← Previous task", "previous"),
    n + 1 < ids.length && link(to(n + 1), "Next task →", "next"),
  ];
}

/** @param {string} id @param {Record<string, string>} state @returns {Promise<Child>} */
export async function blockScreen(id, state) {
  /** @type {Grid} */
  const grid = await load("cells");
  const { all, usual } = siblings(grid, id);
  const ids = state.cells?.split(",").slice(0, MAX_COLUMNS) ?? (usual.length ? usual : [id]);
  /** @type {Transcript[]} */
  const cells = await Promise.all(ids.map((id) => load(`cell/${id}`)));
  const axes = [...grid.columns.keys()]
    .slice(5, grid.columns.indexOf("status"))
    .filter((n) => all.some((row) => row[n] !== all[0][n]));
  const nameOf = (/** @type {Field[]} */ row) =>
    [...row.slice(2, 5), ...axes.map((n) => `${grid.columns[n]} ${row[n]}`)].join(" / ");
  const shown = ids.map((id) => grid.rows.find((row) => row[0] === id) ?? []);
  const scores = shown.map((row) =>
    grid.scores.map((name) => `${name} = ${show(row[grid.columns.indexOf(name)])}`).join(", "),
  );
  const rows = align(cells.map((cell) => stepsOf(cell, state)));
  const parts = rows.findIndex((row) => !isAlike(row));
  const shared = parts < 0 ? rows.length : parts;
  const card = (/** @type {Placed | null} */ placed, /** @type {number} */ side, /** @type {number} */ n) =>
    placed && stepCard(placed.step, { key: `block ${ids[side]} ${n}`, href: placed.href });
  const line = (/** @type {Child[]} */ fields, /** @type {string} */ names) =>
    h(
      "div",
      { class: names },
      fields.map((field, side) => h("div", { "data-label": !!field && nameOf(shown[side]) }, field)),
    );
  const choices = all.slice(0, 200).map((row) => {
    const [cell, isShown] = [String(row[0]), ids.includes(String(row[0]))];
    const next = isShown ? ids.filter((other) => other !== cell) : [...ids.slice(0, MAX_COLUMNS - 1), cell];
    const href = address(`block/${id}`, { ...gridState(state), cells: next.join(",") });
    return h("a", { href, class: "chip", id: `choice-${cell}`, "aria-current": isShown && "true" }, nameOf(row));
  });
  const common = rows.slice(0, shared).map((row, n) => card(row[0], 0, n));
  const heads = cells.map((cell, side) => [
    link(address(`cell/${cell.cell}`, gridState(state)), cell.title),
    " ",
    statusBadge(cell.status),
    h("p", { class: "scores" }, scores[side]),
    errataOf(cell),
  ]);
  const endings = cells.map((cell, side) => `${cell.status} ${scores[side]}`);
  return [
    h("h1", {}, `Task ${all[0]?.[1] ?? ""}, side by side`),
    h("p", { class: "bar" }, choices, await neighbours(grid, all[0]?.[1], state)),
    shared > 0 &&
      keptOpen(
        `shared ${id}`,
        h("details", { id: "shared" }, h("summary", {}, `${count(shared, "step")} in common`), common),
      ),
    h("h2", { id: "parting" }, parting(cells, rows, shared, endings)),
    h("div", { class: "heads" }, line(heads, "columns")),
    rows.slice(shared).map((row, n) =>
      line(
        row.map((placed, side) => card(placed, side, shared + n)),
        isAlike(row) ? "columns alike" : "columns",
      ),
    ),
  ];
}
