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
  const head = h(
    "tr",
    {},
    header.map((name, n) => h("th", { scope: "col", class: aligned(n) }, name)),
  );
  const body = rows.map((row) =>
    h(
      "tr",
      {},
      row.map((field, n) => h("td", { class: aligned(n) }, field)),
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
  if (typeof value === "number" && !Number.isInteger(value)) return String(Number(value.toPrecision(6)));
  return value === null ? "–" : String(value);
}
