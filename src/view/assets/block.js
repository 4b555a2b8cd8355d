// The cells of one task side by side, from where they part.

import { load } from "./data.js";
import { address, count, h, link, statusBadge } from "./dom.js";
import { stepCard } from "./transcript.js";

const MAX_COLUMNS = 4;

/** Headings hold times and counts, so two steps are alike if their texts are. @param {Step} a @param {Step} [b] */
function alike(a, b) {
  return a.kind === b?.kind && a.text === b.text && (a.text !== "" || a.heading === b.heading);
}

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

/** @param {string} id @param {Record<string, string>} state @returns {Promise<Child>} */
export async function blockScreen(id, state) {
  /** @type {Grid} */
  const grid = await load("cells");
  const { all, usual } = siblings(grid, id);
  const ids = state.cells?.split(",").slice(0, MAX_COLUMNS) ?? (usual.length ? usual : [id]);
  /** @type {Transcript[]} */
  const cells = await Promise.all(ids.map((id) => load(`cell/${id}`)));
  const attempts = cells.map((cell) => cell.attempts.findLast((it) => !it.rescores) ?? cell.attempts.at(-1));
  const sides = cells.map((cell, n) =>
    [...cell.opening, ...(attempts[n]?.steps ?? [])].filter((step) => step.kind !== "note"),
  );
  const longest = Math.max(...sides.map((side) => side.length));
  const parts = sides[0].findIndex((step, n) => !sides.every((side) => alike(step, side[n])));
  const shared = parts < 0 ? sides[0].length : parts;
  const line = (/** @type {Child[]} */ fields) =>
    h(
      "div",
      { class: "columns" },
      fields.map((field) => h("div", {}, field)),
    );
  const rows = Array.from({ length: longest - shared }, (_, n) => {
    const found = sides.map((side) => side.at(shared + n));
    const row = line(found.map((step, side) => step && stepCard(cells[side], attempts[side], step)));
    row.classList.toggle(
      "alike",
      found.every((step) => step && alike(step, found[0])),
    );
    return row;
  });
  const axes = [...grid.columns.keys()]
    .slice(5, grid.columns.indexOf("status"))
    .filter((n) => all.some((row) => row[n] !== all[0][n]));
  const choices = all.slice(0, 200).map((row) => {
    const [cell, isShown] = [String(row[0]), ids.includes(String(row[0]))];
    const next = isShown ? ids.filter((other) => other !== cell) : [...ids.slice(0, MAX_COLUMNS - 1), cell];
    const href = address(`block/${id}`, { cells: next.join(",") });
    return h(
      "a",
      { href, class: "chip", id: `choice-${cell}`, "aria-current": isShown && "true" },
      [...row.slice(2, 5), ...axes.map((n) => `${grid.columns[n]} ${row[n]}`)].join(" / "),
    );
  });
  const common = sides[0].slice(0, shared).map((step) => stepCard(cells[0], attempts[0], step));
  const verdict =
    cells.length < 2
      ? "No other cell is shown."
      : rows.length
        ? shared
          ? "They part here"
          : "They part at the start"
        : "They never part";
  return [
    h("h1", {}, `Task ${all[0]?.[1] ?? ""}, side by side`),
    h("p", { class: "bar" }, choices),
    shared > 0 && h("details", { id: "shared" }, h("summary", {}, `${count(shared, "step")} in common`), common),
    h("h2", { id: "parting" }, verdict),
    h(
      "div",
      { class: "heads" },
      line(cells.map((cell) => [link(address(`cell/${cell.cell}`), cell.title), " ", statusBadge(cell.status)])),
    ),
    rows,
  ];
}
