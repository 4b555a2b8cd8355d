// The plan's analysis. Every number is a link to the cells behind it.

import { load } from "./data.js";
import { address, badge, count, h, link, prose, table } from "./dom.js";
import { banner } from "./verdict.js";

/** @param {Sheet} sheet @returns {Child} */
function sheetSection({ key, title, header, rows, note, warnings }) {
  const fields = rows.map((row, r) =>
    row.map(([text, n], c) =>
      n === null
        ? text
        : h(
            "a",
            {
              href: address("cells", { of: `${key}.${n}`, number: `${r}.${c}` }),
              class: "item",
              id: `${key}-${r}-${c}`,
            },
            text,
          ),
    ),
  );
  const numeric = header.map((_, n) => rows.every((row) => row[n][1] !== null));
  return [
    h("h2", {}, prose(title)),
    rows.length > 0 && table(title, header, fields, numeric),
    warnings.map((warning) => h("p", { class: "warning" }, prose(warning))),
    note && h("p", { class: "aside" }, prose(note)),
  ];
}

/** @returns {Promise<Child>} */
export async function analysisScreen() {
  /** @type {Analysis} */
  const { refusals, results } = await load("analysis");
  if (!results) {
    const cards = refusals.map((it) =>
      h(
        "article",
        { class: "card" },
        h("h3", {}, badge(it.code, "unproved")),
        h("p", {}, prose(it.message)),
        h("p", { class: "aside" }, prose(it.hint)),
      ),
    );
    return [
      banner("unproved", "No results", `The analysis is refused for ${count(refusals.length, "reason")}.`),
      cards,
    ];
  }
  const list = (/** @type {string} */ title, /** @type {Child[]} */ items) =>
    items.length > 0 && [
      h("h2", {}, title),
      h(
        "ul",
        {},
        items.map((item) => h("li", {}, item)),
      ),
    ];
  const figures = results.figures.map((it) => h("div", { class: "scroll" }, figureImage(it)));
  return [
    h("h1", {}, "Analysis"),
    h("p", {}, link(address("cells"), results.extent), ". Each number leads to the cells behind it."),
    results.claims && h("p", { class: "card" }, h("strong", {}, "Claims: "), results.claims),
    results.warnings.map((warning) => h("p", { class: "warning" }, "Warning: ", prose(warning))),
    results.sheets.map(sheetSection),
    list(
      "Curves",
      results.curves.map((name, n) => link(address("cells", { of: `curves.${n}` }), name)),
    ),
    list("What a reader should know", results.stamps.map(prose)),
    figures.length > 0 && [
      h("h2", {}, "Figures"),
      h("p", { class: "aside narrow" }, "A wide figure scrolls sideways."),
      h("div", { class: "figures" }, figures),
    ],
  ];
}

/**
 * A figure. It has its size before it has loaded, so that the page can be scrolled to the reader's place at once.
 * @param {{ title: string, svg: string }} figure
 */
function figureImage({ title, svg }) {
  const points = /width="(\d+)pt" height="(\d+)pt"/.exec(atob(svg.slice(0, 200)))?.slice(1) ?? [];
  const [width, height] = points.map((length) => String(Math.round((Number(length) * 4) / 3)));
  return h("img", { src: `data:image/svg+xml;base64,${svg}`, alt: title, width, height });
}
