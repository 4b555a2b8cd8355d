// From the address to a screen, the keys, and following the run.

import { analysisScreen } from "./analysis.js";
import { blockScreen } from "./block.js";
import { forget, isCarried, load, noteDrawn, readStatus } from "./data.js";
import { address, byId, fill, h, prose } from "./dom.js";
import { gridState } from "./filter.js";
import { gridScreen } from "./grid.js";
import { showHeader, showNoVerdict } from "./header.js";
import { keepScroll, recall, remember, restoreScroll } from "./place.js";
import { transcriptScreen } from "./transcript.js";
import { banner, checkingScreen, findingScreen, verdictScreen } from "./verdict.js";

const main = byId("main");
/** @type {Record<string, string>} */
const TABS = { cell: "cells", block: "cells", cells: "cells", analysis: "analysis" };
/** It is null while the server doesn't answer. @type {Status | null} */
let latest = { version: 0, outdated: false, checking: null, preview: null, live: false };
/** Counts the screens that were begun, so that a slow one doesn't replace a later one. */
let turn = 0;
/** The address of the screen that is shown. It is null while something stands in for it. @type {string | null} */
let drawn = null;

/** A running study always has more than was verified. Any other change takes the verdict away. @param {Status | null} status */
const hasVerdict = (status) => status !== null && status.version > 0 && (!status.outdated || status.live);

/** @param {string} kind @param {string} name @param {Record<string, string>} state @returns {Promise<Child>} */
async function screenFor(kind, name, state) {
  const status = latest;
  if (!status) {
    showNoVerdict("No verdict", "fails");
    const text =
      "The viewer that checked this run has stopped, so what it showed may no longer hold. " +
      "If you started `audit view` again, open the address that it printed.";
    return banner("fails", "No verdict", prose(text));
  }
  if (!hasVerdict(status)) {
    if (status.preview) fill(byId("study"), status.preview.study);
    showNoVerdict("verifying", "open");
    return checkingScreen(status);
  }
  /** @type {Verdict} */
  const verdict = await load("verdict").catch((error) => {
    showNoVerdict("No verdict", "fails");
    throw error;
  });
  if (hasVerdict(latest)) showHeader(verdict, status);
  if (kind === "finding") return findingScreen(name);
  if (!verdict.sound) return verdictScreen();
  if (kind === "cells") return gridScreen(state);
  if (kind === "cell") return transcriptScreen(name, state);
  if (kind === "block") return blockScreen(name, state);
  return kind === "analysis" ? analysisScreen() : verdictScreen();
}

/** Marks the screen's tab. That of the cells leads back to the grid as it was left. @param {string} kind @param {Record<string, string>} state */
function showTabs(kind, state) {
  const tab = TABS[kind] ?? "verdict";
  if (tab === "cells") remember("grid", address("cells", gridState(state)));
  byId("tab-cells").setAttribute("href", recall("grid") ?? address("cells"));
  for (const it of document.querySelectorAll("nav a")) {
    it.setAttribute("aria-current", it.id === `tab-${tab}` ? "page" : "false");
  }
}

/** Shows a screen without taking away what the reader was doing. @param {string} hash @param {Child} content */
function replaceScreen(hash, content) {
  const pathOf = (/** @type {string | null} */ hash) => hash?.split("?")[0];
  const [focused, isRefresh, isSameScreen] = [document.activeElement, hash === drawn, pathOf(hash) === pathOf(drawn)];
  const typed = isRefresh ? [...main.querySelectorAll("input")].map((input) => [input.id, input.value]) : [];
  const caret = focused instanceof HTMLInputElement ? focused.selectionStart : null;
  if (drawn !== null) keepScroll(drawn);
  fill(main, content);
  for (const [id, value] of typed) document.getElementById(id)?.setAttribute("value", value);
  const cameFrom = document.getElementById(`row-${/^#\/cell\/(\w+)/.exec(drawn ?? "")?.[1]}`);
  const kept = isSameScreen ? focused?.id && document.getElementById(focused.id) : cameFrom;
  // An entry of the history is new once. Back, reload and a refresh return to where the reader was.
  const found = history.state === null && main.querySelector(".found");
  const wasSeen = restoreScroll(hash);
  if (found instanceof HTMLElement) {
    found.focus({ preventScroll: true });
    const target = found.querySelector("mark") ?? found.querySelector("h3");
    target?.scrollIntoView({ block: "center" });
  } else if (kept) {
    kept.focus({ preventScroll: wasSeen });
    if (kept instanceof HTMLInputElement && caret !== null) kept.setSelectionRange(caret, caret);
  } else if (!isRefresh) {
    main.focus({ preventScroll: true });
  }
  history.replaceState("seen", "");
  drawn = hash;
}

async function render() {
  const mine = ++turn;
  const hash = location.hash;
  const status = latest;
  const isStandIn = !hasVerdict(status);
  const [path, ...query] = hash.slice(2).split("?");
  const [[kind, name], state] = [path.split("/"), Object.fromEntries(new URLSearchParams(query.join("?")))];
  main.setAttribute("aria-busy", "true");
  const content = await screenFor(kind, name, state).catch((error) =>
    banner("fails", "This can't be shown", h("span", { class: "lines" }, prose(String(error.message)))),
  );
  if (mine !== turn) return;
  showTabs(kind, state);
  if (isStandIn) {
    if (drawn !== null) keepScroll(drawn);
    drawn = null;
    fill(main, content);
  } else {
    replaceScreen(hash, content);
  }
  main.removeAttribute("aria-busy");
  noteDrawn(status);
}

/** @param {boolean} isNew */
async function follow(isNew) {
  const before = latest;
  latest = await readStatus(isNew).catch(() => null);
  const isOther = latest?.version !== before?.version;
  if (isOther) forget();
  const isChecking = latest !== null && !hasVerdict(latest);
  if (isOther || isChecking || hasVerdict(latest) !== hasVerdict(before)) await render();
  if (!isCarried) setTimeout(() => follow(latest === null), isChecking ? 100 : 700);
}

/** Moves the focus among the rows, steps or numbers. @param {number} by */
function move(by) {
  const items = [.../** @type {NodeListOf<HTMLElement>} */ (main.querySelectorAll(".item"))].filter((it) =>
    it.checkVisibility(),
  );
  const at = items.findIndex((item) => item.contains(document.activeElement));
  items[Math.max(0, Math.min(items.length - 1, at + by))]?.focus();
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  remember("theme", dataset.theme);
}

const press = (/** @type {string} */ id) => () => document.getElementById(id)?.click();
const showKeys = () => /** @type {HTMLDialogElement} */ (byId("keys")).showModal();
/** @type {Record<string, () => void>} */
const KEYS = {
  1: press("tab-verdict"),
  2: press("tab-cells"),
  3: press("tab-analysis"),
  j: () => move(1),
  k: () => move(-1),
  "[": press("previous"),
  "]": press("next"),
  b: press("block"),
  "/": () => document.getElementById("field-q")?.focus(),
  t: switchTheme,
  "?": showKeys,
};

addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.matches("input[type=search], select, textarea");
  if (isTyping && event.key === "Escape") main.focus({ preventScroll: true });
  else if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(KEYS, event.key)) return;
  else KEYS[event.key]();
  event.preventDefault();
});
addEventListener("hashchange", render);
byId("theme").addEventListener("click", switchTheme);
byId("help").addEventListener("click", showKeys);
addEventListener("pagehide", () => drawn !== null && keepScroll(drawn));
history.scrollRestoration = "manual";
const theme = recall("theme");
if (theme) document.documentElement.dataset.theme = theme;
follow(true);
