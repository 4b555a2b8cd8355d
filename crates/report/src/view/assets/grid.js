// The cells, to filter, sort and search. All its state is in the address, so that a link restores it.

import { load } from "./data.js";
import { address, badge, count, h, link, prose, show, statusBadge, table } from "./dom.js";
import { MENUS, pick, problems } from "./filter.js";

const PAGE = 100;

/** The state with what the form now holds, applied or not. @param {HTMLFormElement} form @param {Record<string, string>} state */
function typedState(form, state) {
  const given = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));
  return { ...state, all: "", page: "", ...given };
}

/** Which number of the analysis led here, such as "estimate = 0.583". @param {Record<string, string>} state */
async function numberClicked(state) {
  if (!state.number) return null;
  /** @type {Analysis} */
  const { results } = await load("analysis");
  const sheet = results?.sheets.find((it) => state.of.startsWith(`${it.key}.`));
  const [row, column] = state.number.split(".").map(Number);
  const field = sheet?.rows[row]?.[column];
  return field ? `${sheet?.header[column]} = ${field[0]}` : null;
}

/** @param {Grid} grid @param {Behind} behind @param {Record<string, string>} state @returns {Promise<Child>} */
async function behindCard(grid, behind, state) {
  const number = await numberClicked(state);
  const totals = behind.columns.map((name) => {
    const n = grid.columns.indexOf(name);
    const values = behind.rows.map((row) => grid.rows[row][n]).filter((value) => typeof value === "number");
    const total = values.reduce((sum, value) => sum + value, 0);
    return (
      values.length > 0 && prose(` In \`${name}\`, the total of ${count(values.length, "cell")} is ${show(total)}.`)
    );
  });
  return h(
    "p",
    { class: "card", id: "behind" },
    "Behind ",
    number && [h("strong", {}, number), " in "],
    h("strong", {}, prose(behind.title)),
    ".",
    totals,
    " ",
    link(address("cells"), "Show all cells"),
  );
}

/** @param {Grid} grid @param {Record<string, string>} state */
function controls(grid, state) {
  const field = (/** @type {string} */ name, /** @type {string} */ label, /** @type {string} */ placeholder) =>
    h(
      "label",
      { class: "wide" },
      label,
      h("input", { type: "search", name, id: `field-${name}`, placeholder, value: state[name] ?? "" }),
    );
  const menus = MENUS.map((name) => {
    const n = grid.columns.indexOf(name);
    const values = n < 0 ? [] : [...new Set(grid.rows.map((row) => String(row[n])))];
    const options = values.map((value) => h("option", { value, selected: value === state[name] && "" }, value));
    const isUseful = (values.length > 1 && values.length <= 200) || !!state[name];
    return (
      isUseful &&
      h("label", {}, name, h("select", { name, id: `field-${name}` }, h("option", { value: "" }, "any"), options))
    );
  });
  const form = h(
    "form",
    { class: "controls", role: "search" },
    field("q", "Filter", "a word, or task=t1 seconds>2"),
    grid.transcripts && field("text", "Search transcripts", "any text"),
    menus,
    h(
      "label",
      { class: "check" },
      h("input", { type: "checkbox", name: "all", id: "field-all", checked: !!state.all && "" }),
      "All columns",
    ),
    h("button", { id: "field-apply" }, "Apply"),
  );
  const apply = (/** @type {Event} */ event) => {
    event.preventDefault();
    location.hash = address("cells", typedState(form, state));
  };
  form.addEventListener("submit", apply);
  form.querySelectorAll("select, [type=checkbox]").forEach((control) => control.addEventListener("change", apply));
  return form;
}

/** @param {Record<string, string>} state @returns {Promise<Child>} */
export async function gridScreen(state) {
  /** @type {[Grid, Behind | null]} */
  const [grid, behind] = await Promise.all([load("cells"), state.of ? load(`behind/${state.of}`) : null]);
  const rows = await pick(grid, state);
  const form = controls(grid, state);
  const pages = Math.max(1, Math.ceil(rows.length / PAGE));
  const page = Math.min(pages, Math.max(1, Math.trunc(Number(state.page)) || 1));
  const shown = [...grid.columns.keys()].filter(
    (n) => state.all || grid.main[n] || (behind && ["_use", ...behind.columns].includes(grid.columns[n])),
  );
  const header = shown.map((n) => {
    const [sort, isSorted] = [grid.columns[n], grid.columns[n] === state.sort];
    const sorting = { sort, down: isSorted && !state.down ? "1" : "", page: "" };
    const head = link(
      address("cells", { ...state, ...sorting }),
      [sort, isSorted && (state.down ? " ↓" : " ↑")],
      `sort-${n}`,
    );
    head.addEventListener("click", () => (head.href = address("cells", { ...typedState(form, state), ...sorting })));
    return head;
  });
  const visible = rows.slice((page - 1) * PAGE, page * PAGE);
  const body = visible.map((row) =>
    shown.map((n) => {
      if (!grid.transcripts) return show(row[n]);
      if (n === 0)
        return h("a", { href: address(`cell/${row[0]}`, state), id: `row-${row[0]}`, class: "item" }, show(row[0]));
      if (grid.columns[n] === "flagged for" && row[n] !== null) return badge(String(row[n]), "fails");
      return grid.columns[n] === "status" ? statusBadge(String(row[n])) : show(row[n]);
    }),
  );
  const numeric = shown.map((n) => visible.every((row) => typeof row[n] !== "string"));
  const turn = (/** @type {number} */ to, /** @type {string} */ label, /** @type {string} */ id) =>
    to >= 1 && to <= pages && link(address("cells", { ...state, page: String(to) }), label, id);
  return [
    h("h1", {}, "Cells"),
    behind && (await behindCard(grid, behind, state)),
    form,
    problems(grid, state.q ?? "").map((problem) => h("p", { class: "warning", role: "alert" }, problem)),
    h(
      "p",
      { class: "bar" },
      h(
        "span",
        { id: "tally", role: "status" },
        `${rows.length.toLocaleString("en")} of ${count(grid.rows.length, "cell")}`,
      ),
      turn(page - 1, "← Previous", "previous"),
      pages > 1 && h("span", {}, `Page ${page} of ${pages}`),
      turn(page + 1, "Next →", "next"),
    ),
    h("p", { class: "aside narrow" }, "The table scrolls sideways."),
    table("Cells", header, body, numeric),
  ];
}
