// Making elements. A text only ever becomes a text node or an attribute's value.

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Record<string, string | false | null>} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "string") element.setAttribute(name, value);
  }
  fill(element, children);
  return element;
}

export const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** One of the program's own messages, with what it has in backticks as code. @param {string} text @returns {Child} */
export function prose(text) {
  return text.split(/`([^`]*)`/).map((part, n) => (n % 2 ? h("code", {}, part) : part));
}

/** @param {Element} element @param {Child} content */
export function fill(element, content) {
  /** @param {Child} child */
  const add = (child) => (Array.isArray(child) ? child.forEach(add) : child && element.append(child));
  element.replaceChildren();
  add(content);
}

/** An address within the page. @param {string} path @param {Record<string, string>} parameters */
export function address(path, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();
  return `#/${path}${query && "?"}${query}`;
}

/** @param {string} href @param {Child} content @param {string} [id] */
export function link(href, content, id) {
  return h("a", { href, id: id ?? null }, content);
}

/** @param {string} label @param {Child[]} header @param {Child[][]} rows @param {boolean[]} numeric */
export function table(label, header, rows, numeric = []) {
  /** @param {number} n */
  const aligned = (n) => numeric[n] === true && "number";
  // A narrow screen puts each field under its heading, and a field that is cut has its whole text as a tooltip.
  const labels = (/** @type {number} */ n, /** @type {Child} */ field) => ({
    "data-label": typeof header[n] === "string" && header[n],
    title: typeof field === "string" && field.length > 30 && field,
  });
  const head = h(
    "tr",
    {},
    header.map((name, n) => h("th", { scope: "col", class: aligned(n) }, name)),
  );
  const body = rows.map((row) =>
    h(
      "tr",
      {},
      row.map((field, n) => h("td", { class: aligned(n), ...labels(n, field) }, field)),
    ),
  );
  const whole = h("table", {}, h("thead", {}, head), h("tbody", {}, body));
  return h("div", { class: "scroll", role: "region", "aria-label": label }, whole);
}

/** @param {string} word @param {string} tone */
export function badge(word, tone = word) {
  return h("span", { class: "badge", "data-tone": tone }, word.replaceAll("_", " "));
}

/** @param {string} status */
export function statusBadge(status) {
  const failed = /failure|interrupted|missing/.test(status);
  const open = /pending|unfinished/.test(status);
  return badge(status, failed ? "fails" : open ? "open" : status === "completed" ? "holds" : "unproved");
}

/** @param {number} n @param {string} noun */
export function count(n, noun) {
  return `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
}

/** @param {Field} value */
export function show(value) {
  if (typeof value === "number" && !Number.isInteger(value)) {
    // Six digits, and never fewer than three decimals.
    return String(Number(Math.abs(value) < 1000 ? value.toPrecision(6) : value.toFixed(3)));
  }
  return value === null ? "–" : String(value);
}
