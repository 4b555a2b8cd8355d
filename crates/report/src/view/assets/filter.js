// Picking and ordering the cells, by the state in the address.

import { load, search } from "./data.js";
import { phraseOf } from "./phrase.js";

/** Columns that get a menu, if they have few values. */
export const MENUS = ["model", "arm", "status"];
const COMPARISON = /^(.+?)(!=|<=|>=|=|<|>)(.*)$/;
const collator = new Intl.Collator("en", { numeric: true });

/** Numbers, then text, then nothing. @param {Field} a @param {Field} b */
function order(a, b) {
  /** @param {Field} value */
  const rank = (value) => (value === null ? 2 : typeof value === "string" ? 1 : 0);
  return rank(a) - rank(b) || (typeof a === "string" ? collator.compare(a, String(b)) : Number(a) - Number(b));
}

/** @param {Grid} grid @param {string | undefined} name */
const columnOf = (grid, name) => grid.columns.findIndex((column) => column.toLowerCase() === name);

/**
 * A word that some field holds, or a comparison such as `correct=0` or `seconds>2.5`.
 * @param {string} term @param {Grid} grid @returns {(row: Field[]) => boolean}
 */
function condition(term, grid) {
  const [, name, sign, wanted] = COMPARISON.exec(term) ?? [];
  const n = columnOf(grid, name);
  if (n < 0) return (row) => row.some((field) => field !== null && String(field).toLowerCase().includes(term));
  return ({ [n]: field }) => {
    if (field === null || wanted === "") {
      return /^!?=$/.test(sign) && (field === null && wanted === "") === (sign === "=");
    }
    // The collator takes `t1` and `t01` for equal, so it only orders.
    const text = String(field).toLowerCase();
    const isEqual = typeof field === "number" ? field === Number(wanted) : text === wanted;
    const rank = typeof field === "number" ? field - Number(wanted) : collator.compare(text, wanted);
    if (sign === "!=") return !isEqual;
    return (sign.includes("=") && isEqual) || (sign[0] === "<" && rank < 0) || (sign[0] === ">" && rank > 0);
  };
}

/** @param {string} filter @returns {string[]} */
function termsOf(filter) {
  const tight = filter.replace(/"[^"]*"|\s*(==|!=|<=|>=|=|<|>)(?:\s+(?![^\s=<>]+[=<>]))?/g, (all, sign) =>
    sign ? sign.replace("==", "=") : all,
  );
  return (tight.toLowerCase().match(/(?:"[^"]*"|[^\s"])+/g) ?? []).map((term) => term.replaceAll('"', ""));
}

/** What is wrong with each comparison that can't mean what the reader intends. @param {Grid} grid @param {string} filter */
export function problems(grid, filter) {
  return termsOf(filter).flatMap((term) => {
    const [, name, , wanted] = COMPARISON.exec(term) ?? [];
    const n = columnOf(grid, name);
    if (!name) return [];
    if (n < 0) return [`There is no column ${name}, so that term is looked for as text.`];
    const kinds = new Set(grid.rows.flatMap((row) => (row[n] === null ? [] : [typeof row[n]])));
    if (wanted === "" || kinds.size !== 1) return [];
    if (kinds.has("number") && Number.isNaN(Number(wanted))) {
      return [`${name} holds numbers, and ${wanted} is not one. Write a plain number, such as 0 or 2.5.`];
    }
    const isNoTruth = kinds.has("boolean") && !["true", "false"].includes(wanted);
    return isNoTruth ? [`${name} holds true and false, and ${wanted} is neither.`] : [];
  });
}

/** @param {Grid} grid @param {Record<string, string>} state @returns {Promise<Field[][]>} */
export async function pick(grid, state) {
  /** @type {Behind | null} */
  const behind = state.of ? await load(`behind/${state.of}`) : null;
  const tests = termsOf(state.q ?? "").map((term) => condition(term, grid));
  for (const name of MENUS.filter((name) => state[name])) {
    const n = grid.columns.indexOf(name);
    tests.push((row) => String(row[n]) === state[name]);
  }
  const phrase = phraseOf(state.text);
  const found = phrase && grid.transcripts ? new Set(await search(grid, phrase)) : null;
  const all = behind?.rows ?? [...grid.rows.keys()];
  const rows = all
    .filter((n) => found?.has(n) !== false)
    .map((n) => grid.rows[n])
    .filter((row) => tests.every((test) => test(row)));
  const [by, sign] = [grid.columns.indexOf(state.sort), state.down ? -1 : 1];
  if (by >= 0) rows.sort((a, b) => Number(a[by] === null) - Number(b[by] === null) || sign * order(a[by], b[by]));
  return rows;
}

/** The part of an address's state that is the grid's. Every link between cells carries it. @param {Record<string, string>} state */
export function gridState(state) {
  return { ...state, attempt: "", seq: "", cells: "" };
}
