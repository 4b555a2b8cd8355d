// The reader's place: how far each screen is scrolled, what is opened, the last filter, and light or dark.
// It is kept in the browser's storage, so that it outlasts a reload.

/** A browser may refuse its storage to a page. @type {Map<string, string>} */
const remembered = new Map();

/** Whose place this is: the page's, or that of one of the runs that a page shows in turn. */
let owner = location.pathname;

/** Leaves all but the theme behind, for a page that now shows another run. */
export function beginAnew() {
  remembered.clear();
  owner = `${location.pathname} ${Date.now()}`;
}

const storedAs = (/** @type {string} */ key) => `${key === "theme" ? location.pathname : owner} ${key}`;

/** @param {string} key @param {string} value */
export function remember(key, value) {
  remembered.set(key, value);
  try {
    sessionStorage.setItem(storedAs(key), value);
  } catch {
    // It then lasts until the page is loaded again.
  }
}

/** @param {string} key @returns {string | null} */
export function recall(key) {
  try {
    return remembered.get(key) ?? sessionStorage.getItem(storedAs(key));
  } catch {
    return null;
  }
}

const scrollers = () => [document.documentElement, ...document.querySelectorAll("main .scroll")];

/** @param {string} hash */
export function keepScroll(hash) {
  remember(`scroll ${hash}`, JSON.stringify(scrollers().map((it) => [it.scrollLeft, it.scrollTop])));
}

/** Tells whether the screen had been seen before. @param {string} hash */
export function restoreScroll(hash) {
  const kept = recall(`scroll ${hash}`);
  /** @type {[number, number][]} */
  const places = JSON.parse(kept ?? "[]");
  scrollers().forEach((it, n) => it.scrollTo(...(places[n] ?? [0, 0])));
  return kept !== null;
}

/** Has a `details` element stay as the reader left it. @param {string} key @param {HTMLDetailsElement} details */
export function keptOpen(key, details) {
  details.open ||= recall(`open ${key}`) === "yes";
  details.addEventListener("toggle", () => remember(`open ${key}`, details.open ? "yes" : "no"));
  return details;
}
