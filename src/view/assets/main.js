// From the address to a screen, the keys, and following the run.

import { analysisScreen } from "./analysis.js";
import { blockScreen } from "./block.js";
import { forget, isCarried, load, readStatus } from "./data.js";
import { badge, count, fill, h } from "./dom.js";
import { gridScreen } from "./grid.js";
import { transcriptScreen } from "./transcript.js";
import { HEADLINES, banner, checkingScreen, findingScreen, verdictScreen } from "./verdict.js";

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const main = byId("main");
/** @type {Status} */
let latest = { version: 0, checking: null, preview: null, live: false };
/** Counts the screens that were begun, so that a slow one doesn't replace a later one. */
let turn = 0;
let drawn = "";

/** @param {string} kind @param {string} name @param {Record<string, string>} state @returns {Promise<Child>} */
async function screenFor(kind, name, state) {
  if (latest.version === 0) {
    fill(byId("study"), latest.preview?.study);
    fill(byId("state"), badge("verifying", "open"));
    return checkingScreen(latest);
  }
  /** @type {Verdict} */
  const verdict = await load("verdict");
  const progress = latest.live && badge(`live: ${verdict.scored} of ${count(verdict.cells, "cell")} scored`, "open");
  document.title = `${verdict.study ?? "A run"} · audit view`;
  fill(byId("study"), verdict.study);
  fill(byId("state"), [badge(HEADLINES[verdict.overall][0], verdict.overall), progress]);
  fill(byId("stamps"), [...new Set(verdict.stamps.map((stamp) => stamp.label))].join(" · "));
  if (kind === "finding") return findingScreen(name);
  if (!verdict.sound) return verdictScreen();
  if (kind === "cells") return gridScreen(state);
  if (kind === "cell") return transcriptScreen(name, state);
  if (kind === "block") return blockScreen(name, state);
  return kind === "analysis" ? analysisScreen() : verdictScreen();
}

async function render() {
  const [mine, hash, [path, ...query]] = [++turn, location.hash, location.hash.slice(2).split("?")];
  const [kind, name] = path.split("/");
  main.setAttribute("aria-busy", "true");
  const content = await screenFor(kind, name, Object.fromEntries(new URLSearchParams(query.join("?")))).catch(
    (error) => {
      return banner("fails", "This can't be shown", h("span", { class: "lines" }, String(error.message)));
    },
  );
  if (mine !== turn) return;
  const [focused, isRefresh, isSameScreen] = [
    document.activeElement,
    hash === drawn,
    path === drawn.slice(2).split("?")[0],
  ];
  const typed = isRefresh ? [...main.querySelectorAll("input")].map((input) => [input.id, input.value]) : [];
  const [opened, caret] = [
    isRefresh && main.querySelector("details")?.open,
    focused instanceof HTMLInputElement && focused.selectionStart,
  ];
  fill(main, content);
  main.removeAttribute("aria-busy");
  // A new verification must not take away what the reader was doing.
  for (const [id, value] of typed) document.getElementById(id)?.setAttribute("value", value);
  if (opened) main.querySelector("details")?.setAttribute("open", "");
  const tab =
    { finding: "verdict", cell: "cells", block: "cells", cells: "cells", analysis: "analysis" }[kind] ?? "verdict";
  for (const it of document.querySelectorAll("nav a"))
    it.setAttribute("aria-current", it.id === `tab-${tab}` ? "page" : "false");
  const cameFrom = document.getElementById(`row-${/^#\/cell\/(\w+)/.exec(drawn)?.[1]}`);
  const [kept, found] = [
    isSameScreen ? focused?.id && document.getElementById(focused.id) : cameFrom,
    main.querySelector(".found"),
  ];
  if (found instanceof HTMLElement && !isRefresh) {
    found.focus({ preventScroll: true });
    found.scrollIntoView({ block: "center" });
  } else if (kept) {
    kept.focus({ preventScroll: isSameScreen });
    if (kept instanceof HTMLInputElement && typeof caret === "number") kept.setSelectionRange(caret, caret);
  } else if (!isRefresh) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  drawn = latest.version > 0 ? hash : "";
}

async function follow() {
  try {
    const [before, now] = [latest.version, await readStatus()];
    latest = now;
    fill(
      byId("notice"),
      now.version > 0 && now.checking && !now.live && "The run has changed, and is being verified again.",
    );
    if (now.version !== before) forget();
    if (now.version !== before || now.version === 0) await render();
  } catch {
    fill(byId("notice"), "The viewer's server doesn't answer. What is shown may be out of date.");
  }
  if (!isCarried) setTimeout(follow, latest.version === 0 ? 100 : 700);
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
  const isTyping = event.target instanceof Element && event.target.matches("input[type=search], select");
  if (isTyping && event.key === "Escape") main.focus({ preventScroll: true });
  else if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(KEYS, event.key)) return;
  else KEYS[event.key]();
  event.preventDefault();
});
addEventListener("hashchange", render);
byId("theme").addEventListener("click", switchTheme);
byId("help").addEventListener("click", showKeys);
follow();
