// Labelling a sample, one cell at a time. The page moves on only once its server has the label on disk.

import { byId, count, fill, h, prose } from "./dom.js";
import { recall, remember } from "./place.js";
import { stepCard } from "./steps.js";

const token = new URLSearchParams(location.search).get("token") ?? "";
/** @type {Rater | null} */
let rater = JSON.parse(recall("rater") ?? "null");
/** The rater's label of each cell. @type {(number | null)[]} */
let labels = [];
/** The cell that is shown, or the number of cells once all are labelled. */
let current = 0;
/** What each key does to the cell that is shown. It is empty while the page waits. @type {Map<string, () => void>} */
let keys = new Map();
/** A decimal mark was typed where a digit is a whole label, so the digits after it are meant for no cell. */
let isInFraction = false;

/** @param {string} path @param {Record<string, string>} parameters */
async function request(path, parameters, method = "GET") {
  const response = await fetch(`${path}?${new URLSearchParams({ token, ...parameters })}`, { method }).catch(() => {
    throw new Error("`audit label` doesn't answer. Start it again, and open its new address");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** Takes one step at a time, so that no key acts on a cell that isn't shown. @param {string} failure @param {() => Promise<void>} step */
async function attempt(failure, step) {
  if (byId("main").hasAttribute("aria-busy")) return;
  const before = keys;
  keys = new Map();
  byId("main").setAttribute("aria-busy", "true");
  try {
    await step();
  } catch (error) {
    keys = before;
    const cause = error instanceof Error ? error.message : String(error);
    fill(byId("state"), h("span", { class: "warning" }, prose(`${failure}: ${cause}.`)));
  }
  byId("main").removeAttribute("aria-busy");
}

function showProgress() {
  const done = labels.filter((label) => label !== null).length;
  Object.assign(byId("progress"), { max: labels.length, value: done });
  fill(byId("state"), `${done} of ${labels.length} saved`);
}

/** The first cell after this one that has no label, or else the first of all. @param {number} after */
function nextOpen(after) {
  const later = labels.indexOf(null, after + 1);
  return [later, labels.indexOf(null), labels.length].find((n) => n >= 0) ?? 0;
}

/** @param {number} label */
function give(label) {
  const n = current;
  return attempt("Not saved", async () => {
    await request("/label", { ...rater, n: String(n), label: String(label) }, "POST");
    labels[n] = label;
    await attemptToShow(nextOpen(n));
  });
}

/** The label is saved by now, so a failure here must not say otherwise. @param {number} n */
async function attemptToShow(n) {
  showProgress();
  await showCell(n).catch((error) => {
    fill(
      byId("state"),
      h("span", { class: "warning" }, prose(`Saved, but the next cell can't be shown: ${error.message}.`)),
    );
  });
}

const go = (/** @type {number} */ n) => attempt("The cell can't be shown", () => showCell(n));

/** A button for each choice; or a field, if they are too many for the digits. @param {BlindCell} cell @returns {Child} */
function controls({ choices, range }) {
  const [low, high] = range ?? [0, 0];
  const hasDigits = range !== null && Number.isInteger(low) && low >= 0 && high - low > 1 && high <= 9;
  const digits = hasDigits ? Array.from({ length: Math.floor(high) - low + 1 }, (_, n) => low + n) : [];
  const offered = [
    ...choices.map(([word, label], n) => ({ key: n < 9 ? String(n + 1) : "", word, label })),
    ...digits.map((label) => ({ key: String(label), word: "", label })),
  ];
  const buttons = offered.map(({ key, word, label }) => {
    const attributes = { "aria-pressed": String(labels[current] === label), "aria-keyshortcuts": key };
    const button = h("button", attributes, word ? [h("kbd", {}, key), word] : key);
    button.addEventListener("click", () => give(label));
    keys.set(key, () => give(label));
    return button;
  });
  return offered.length > 0 ? h("p", {}, buttons) : numberField(low, high);
}

/** @param {number} low @param {number} high */
function numberField(low, high) {
  // A field of the type `number` drops a decimal comma in some languages, which turns 7,5 into 75.
  const pattern = " *-?[0-9]+([.][0-9]+|,[0-9]{1,2})? *";
  const value = String(labels[current] ?? "");
  const field = h("input", { inputmode: "decimal", required: "", id: "number", autocomplete: "off", pattern, value });
  const form = h("form", {}, h("label", {}, `From ${low} to ${high}: `, field), h("button", {}, "Save"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    give(Number(field.value.replace(",", ".")));
  });
  return form;
}

/** @param {number} n */
async function showCell(n) {
  /** @type {BlindCell | null} */
  const cell = n < labels.length ? await request("/cell", { n: String(n) }) : null;
  current = n;
  keys = new Map();
  for (const key of n > 0 ? ["[", "ArrowLeft"] : []) keys.set(key, () => go(n - 1));
  for (const key of n + 1 < labels.length ? ["]", "ArrowRight"] : []) keys.set(key, () => go(n + 1));
  keys.set("j", () => scrollBy(0, innerHeight / 3)).set("k", () => scrollBy(0, -innerHeight / 3));
  showProgress();
  byId("asking").hidden = cell === null;
  if (cell) {
    const cards = cell.parts.map((part, p) =>
      stepCard({ ...part, seq: 0, numbered: false, used: [], mark: null }, { key: `${n} ${p}`, isWanted: false }),
    );
    const told = cell.instructions !== null && h("pre", { class: "card" }, cell.instructions);
    fill(byId("main"), [
      h("h1", {}, `Cell ${n + 1} of ${labels.length}`),
      told && h("details", { open: n === 0 && "" }, h("summary", {}, "What the judge was asked"), told),
      cards,
    ]);
    const move = (/** @type {string} */ key, /** @type {string} */ word) => {
      const button = h("button", { disabled: !keys.has(key) && "" }, h("kbd", {}, key), word);
      button.addEventListener("click", () => keys.get(key)?.());
      return button;
    };
    fill(byId("asking"), [
      h("p", {}, h("strong", {}, prose(cell.question))),
      controls(cell),
      h("p", { class: "aside" }, move("[", "Previous"), move("]", "Next"), "j and k scroll."),
    ]);
  } else {
    fill(byId("main"), [
      h("h1", {}, `All ${count(labels.length, "cell")} have your label`),
      h(
        "p",
        {},
        prose("You can close this page, or press [ to go back. `audit label RUN --out RUN2` seals the labels."),
      ),
    ]);
  }
  scrollTo(0, 0);
  (document.getElementById("number") ?? byId("main")).focus({ preventScroll: true });
}

/** @param {Rater} who */
async function begin(who) {
  labels = await request("/labels", { ...who });
  rater = who;
  remember("rater", JSON.stringify(who));
  const change = h("button", {}, `${who.name} (${who.kind}): change`);
  change.addEventListener("click", askWho);
  fill(byId("rater"), change);
  await showCell(nextOpen(-1));
}

/** No kind is chosen beforehand, so that a model's labels never pass for a person's by default. */
function askWho() {
  const name = h("input", { id: "name", required: "", maxlength: "100", autocomplete: "off" });
  const kind = (/** @type {string} */ value, /** @type {string} */ words) =>
    h("label", {}, h("input", { type: "radio", name: "kind", value, required: "" }), ` ${words}`);
  const form = h(
    "form",
    { class: "card" },
    h("label", {}, "Your name, which is sealed with your labels: ", name),
    h("fieldset", {}, kind("person", "I am a person"), kind("model", "I am a model, or I enter a model's answers")),
    h("button", {}, "Begin"),
  );
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const who = { name: name.value.trim(), kind: String(new FormData(form).get("kind")) };
    attempt("Not begun", () => begin(who));
  });
  keys = new Map();
  byId("asking").hidden = true;
  fill(byId("main"), [h("h1", {}, "Who is labelling?"), form]);
  name.focus();
}

addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof HTMLInputElement && !"[]".includes(event.key);
  isInFraction = !isTyping && (".,".includes(event.key) || (isInFraction && /^[0-9]$/.test(event.key)));
  if (isInFraction) {
    const words = "Only a whole number was saved. Press [ to change it, or Escape to go on.";
    fill(byId("state"), h("span", { class: "warning" }, words));
    return;
  }
  // A key that is held down would label cells unseen.
  const isHeld = event.repeat && !"jk".includes(event.key);
  const act = isTyping || isHeld || event.ctrlKey || event.metaKey ? undefined : keys.get(event.key);
  if (!act) return;
  event.preventDefault();
  act();
});

askWho();
const known = rater;
if (known) attempt("Not begun", () => begin(known));
