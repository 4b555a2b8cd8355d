// The cells, to filter, sort and search. All its state is in the address, so that a link restores it.

import { load, search } from "./data.js";
import { address, count, h, link, show, statusBadge, table } from "./dom.js";

const PAGE = 100;
/** Columns that get a menu, if they have few values. */
const MENUS = ["model", "arm", "status"];
const COMPARISON = /^(.+?)(!=|<=|>=|=|<|>)(.*)$/;
const collator = new Intl.Collator("en", { numeric: true });

/** Numbers, then text, then nothing. @param {Field} a @param {Field} b */
function order(a, b) {
  /** @param {Field} value */
  const rank = (value) => (value === null ? 2 : typeof value === "string" ? 1 : 0);
  return rank(a) - rank(b) || (typeof a === "string" ? collator.compare(a, String(b)) : Number(a) - Number(b));
}

/**
 * A word that some field holds, or a comparison such as `correct=0` or `seconds>2.5`.
 * @param {string} term @param {string[]} columns @returns {(row: Field[]) => boolean}
 */
function condition(term, columns) {
  const [, name, sign, wanted] = COMPARISON.exec(term) ?? [];
  const n = columns.findIndex((column) => column.toLowerCase() === name);
  if (n < 0) return (row) => row.some((field) => field !== null && String(field).toLowerCase().includes(term));
  return ({ [n]: field }) => {
    if (field === null || wanted === "")
      return (field === null && wanted === "") === (sign === "=") && /^!?=$/.test(sign);
    const is =
      typeof field === "number" ? field - Number(wanted) : collator.compare(String(field).toLowerCase(), wanted);
    return sign === "!="
      ? is !== 0
      : (sign.includes("=") && is === 0) || (sign[0] === "<" && is < 0) || (sign[0] === ">" && is > 0);
  };
}

/** @param {string} filter @returns {string[]} */
function termsOf(filter) {
  const tight = filter.replace(/"[^"]*"|\s*(==|!=|<=|>=|=|<|>)(?:\s+(?![^\s=<>]+[=<>]))?/g, (all, sign) =>
    sign ? sign.replace("==", "=") : all,
  );
  return (tight.toLowerCase().match(/(?:"[^"]*"|[^\s"])+/g) ?? []).map((term) => term.replaceAll('"', ""));
}

/** @param {Grid} grid @param {Record<string, string>} state @returns {Promise<Field[][]>} */
export async function pick(grid, state) {
  /** @type {Behind | null} */
  const behind = state.of ? await load(`behind/${state.of}`) : null;
  const tests = termsOf(state.q ?? "").map((term) => condition(term, grid.columns));
  for (const name of MENUS.filter((name) => state[name])) {
    const n = grid.columns.indexOf(name);
    tests.push((row) => String(row[n]) === state[name]);
  }
  const found = state.text && grid.transcripts ? new Set(await search(grid, state.text)) : null;
  const all = behind?.rows ?? [...grid.rows.keys()];
  const rows = all
    .filter((n) => found?.has(n) !== false)
    .map((n) => grid.rows[n])
    .filter((row) => tests.every((test) => test(row)));
  const [by, sign] = [grid.columns.indexOf(state.sort), state.down ? -1 : 1];
  if (by >= 0) rows.sort((a, b) => Number(a[by] === null) - Number(b[by] === null) || sign * order(a[by], b[by]));
  return rows;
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
    const given = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));
    location.hash = address("cells", { ...state, all: "", page: "", ...given });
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
  const unknown = termsOf(state.q ?? "")
    .map((term) => COMPARISON.exec(term)?.[1])
    .find((name) => name && !grid.columns.some((column) => column.toLowerCase() === name));
  const pages = Math.max(1, Math.ceil(rows.length / PAGE));
  const page = Math.min(pages, Math.max(1, Math.trunc(Number(state.page)) || 1));
  const shown = [...grid.columns.keys()].filter(
    (n) => state.all || grid.main[n] || (behind && grid.columns[n] === "_use"),
  );
  const header = shown.map((n) => {
    const [sort, isSorted] = [grid.columns[n], grid.columns[n] === state.sort];
    const to = address("cells", { ...state, sort, down: isSorted && !state.down ? "1" : "", page: "" });
    return link(to, [sort, isSorted && (state.down ? " ↓" : " ↑")], `sort-${n}`);
  });
  const visible = rows.slice((page - 1) * PAGE, page * PAGE);
  const body = visible.map((row) =>
    shown.map((n) => {
      if (!grid.transcripts) return show(row[n]);
      if (n === 0)
        return h(
          "a",
          { href: address(`cell/${row[0]}`, { ...state, page: "", all: "" }), id: `row-${row[0]}`, class: "item" },
          show(row[0]),
        );
      return grid.columns[n] === "status" ? statusBadge(String(row[n])) : show(row[n]);
    }),
  );
  const numeric = shown.map((n) => visible.every((row) => typeof row[n] !== "string"));
  const turn = (/** @type {number} */ to, /** @type {string} */ label, /** @type {string} */ id) =>
    to >= 1 && to <= pages && link(address("cells", { ...state, page: String(to) }), label, id);
  return [
    h("h1", {}, "Cells"),
    behind &&
      h(
        "p",
        { class: "card", id: "behind" },
        "Behind ",
        h("strong", {}, behind.title),
        ". ",
        link(address("cells"), "Show all cells"),
      ),
    controls(grid, state),
    !!unknown &&
      h("p", { class: "aside", id: "unknown" }, `There is no column ${unknown}, so that term is looked for as text.`),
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
    table("Cells", header, body, numeric),
  ];
}
