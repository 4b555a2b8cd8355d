// The verdict, a finding's event, and what stands in for them while the run is verified.

import { isCarried, load } from "./data.js";
import { address, badge, count, h, link, prose, show, table } from "./dom.js";

const HEADLINES = {
  holds: ["Verified", "Every property that this run claims holds."],
  unproved: ["Unproved", "Nothing is wrong, but not everything could be shown."],
  fails: ["Failed", "The evidence is wrong."],
};

/** The verdict in a word, its colour, and a sentence. It is green only if nothing speaks against the numbers. @param {Verdict} verdict */
export function headline({ overall, audit, errata, facts }) {
  const [title, text] = HEADLINES[overall];
  const wrong = audit?.headlines.filter((it) => it.follows === false).length ?? 0;
  if (overall !== "fails" && wrong > 0) {
    const text = `The logs state ${count(wrong, "figure")} that their own rows don't give.`;
    return { title: "A stated figure doesn't follow", tone: "fails", text };
  }
  if (overall !== "holds") return { title, tone: overall, text };
  const isImport = facts.some((it) => it.join() === "Origin,imported");
  const claim = isImport ? "It is unchanged since its import. An import claims no more than that." : text;
  if (errata.length > 0) return { title: `${title}, with errata`, tone: "unproved", text: claim };
  if (audit?.headlines.some((it) => it.usual !== undefined)) {
    const text = `${claim} A stated figure is not what its rows give by the usual rule, and its own rule is not known.`;
    return { title: `${title}, with a figure in doubt`, tone: "unproved", text };
  }
  const hasFlaws = !!audit?.findings.length;
  return { title: hasFlaws ? `${title}, with flawed logs` : title, tone: hasFlaws ? "unproved" : overall, text: claim };
}

/** @param {string} tone @param {string} title @param {Child} text */
export function banner(tone, title, text) {
  return h("section", { class: "banner", "data-tone": tone }, h("h1", {}, title), h("p", {}, text));
}

/** @param {Status} status @returns {Child} */
export function checkingScreen({ version, checking, preview }) {
  const [done, all] = checking ?? [0, 0];
  const why = version > 0 ? "The run or the keys that you trust have changed" : "Verification is still going on";
  const progress = all ? ` ${done.toLocaleString("en")} of ${count(all, "journal")} read.` : "";
  return [
    banner("open", "Verifying…", `${why}, and there is no verdict yet.${progress}`),
    h("progress", { "aria-label": "Verification", max: String(all || 1), value: all > 0 && String(done) }),
    !!preview?.cells.length && [
      h("h2", {}, "The plan's first cells ", badge("not verified yet", "open")),
      table("First cells", ["cell", "task", "model", "arm", "seed"], preview.cells),
    ],
  ];
}

/** @returns {Promise<Child>} */
export async function verdictScreen() {
  /** @type {Verdict} */
  const found = await load("verdict");
  const { title, tone, text } = headline(found);
  const isAuditFirst = tone === "fails" && found.overall !== "fails";
  const flaws = found.audit?.findings.length ?? 0;
  const properties = found.properties.map((it) => [it.property, badge(it.verdict), prose(it.detail)]);
  const findings = found.findings.map((it, n) =>
    it.code === "incomplete_run" && found.sound
      ? findingCard(it, link(address("cells", { of: "unscored.0" }), "the cells without a score", `finding-${n}`))
      : findingCard(it, link(address(`finding/${n}`), place(it), `finding-${n}`)),
  );
  return [
    banner(isCarried && tone === "holds" ? "said" : tone, isCarried ? `This copy says: ${title}` : title, [
      text,
      flaws > 0 && ` The audit of its logs has ${count(flaws, "finding")}, below.`,
      !found.sound && " Nothing else of the run is shown.",
    ]),
    isCarried &&
      h(
        "p",
        { class: "aside" },
        "This page is a copy, and its maker could have edited it. Where it says “you”, it means its maker. To check for yourself, run ",
        h("code", {}, "audit verify"),
        " on the run, and compare the evidence root.",
      ),
    isAuditFirst && found.audit && auditSection(found.audit),
    table("Properties", ["property", "verdict", "on what grounds"], properties),
    findings.length > 0 && [h("h2", {}, count(findings.length + found.more, "finding")), findings],
    found.more > 0 && h("p", {}, `And ${found.more} more; audit verify --json lists them all.`),
    found.errata.length > 0 && [h("h2", {}, "Errata"), found.errata.map(erratumCard)],
    !isAuditFirst && found.audit && auditSection(found.audit),
    found.stamps.length > 0 && [
      h("h2", {}, "What a reader should know"),
      h(
        "ul",
        {},
        found.stamps.map((it) => h("li", {}, prose(it.message))),
      ),
    ],
    found.siblings.length > 0 && [
      h("h2", {}, count(found.siblings.length, "sibling")),
      table("Other runs of this study or author", ["run", "began", "by", "has the same", "end"], found.siblings),
    ],
    h("h2", {}, "Identity"),
    terms(found.facts),
  ];
}

/** @param {Verdict["errata"][number]} erratum @param {number} n */
function erratumCard({ code, description, extent, cells }, n) {
  const where = cells > 0 ? link(address("cells", { of: `errata.${n}` }), extent, `erratum-${n}`) : extent;
  const text = `The evidence is as its rules made it, but they had a fault: ${description}.`;
  return h("article", { class: "card" }, h("h3", {}, badge(code, "unproved"), " ", where), h("p", {}, prose(text)));
}

/** @param {Finding} finding */
function place({ file, seq }) {
  return seq === null ? file : `${file}, event ${seq}`;
}

/** @param {[string, string | null][]} pairs */
function terms(pairs) {
  return h(
    "dl",
    {},
    pairs.map(
      ([name, value]) => value !== null && [h("dt", {}, name), h("dd", {}, name === "Hint" ? prose(value) : value)],
    ),
  );
}

/** @param {Finding} finding @param {Child} where */
function findingCard(finding, where) {
  const details = terms([
    ["Expected", finding.expected],
    ["Found", finding.found],
    ["Hint", finding.hint],
  ]);
  return h(
    "article",
    { class: "card" },
    h("h3", {}, badge(finding.code, finding.verdict), " ", where),
    h("p", {}, prose(finding.message)),
    details,
  );
}

/** @param {Audit} audit @returns {Child} */
function auditSection({ headlines, findings }) {
  const wrongFirst = headlines.toSorted((a, b) => Number(b.follows === false) - Number(a.follows === false));
  const rows = wrongFirst.map((it) => [
    it.log,
    it.score,
    it.metric,
    show(it.claimed),
    show(it.recomputed),
    `${it.counted} of ${it.planned}`,
    it.follows === null
      ? [badge("not recomputed", "open"), it.usual !== undefined && ` The usual rule gives ${show(it.usual)}.`]
      : it.follows
        ? badge("follows", "holds")
        : badge("does not follow", "fails"),
  ]);
  const header = ["log", "score", "figure", "stated", "from rows", "over", "result"];
  const cards = findings.map((it, n) =>
    h(
      "article",
      { class: "card" },
      h("h3", {}, badge(it.code, "unproved"), " ", it.log),
      h("p", {}, prose(it.message)),
      it.cells > 0 && link(address("cells", { of: `audit.${n}` }), `Show ${count(it.cells, "cell")}`, `audit-${n}`),
    ),
  );
  return [
    h("h2", {}, `Audit of the logs: ${count(findings.length, "finding")}`),
    rows.length > 0 && table("The logs' figures", header, rows, [false, false, false, true, true, true]),
    cards,
  ];
}

/** @param {string} n @returns {Promise<Child>} */
export async function findingScreen(n) {
  /** @type {Excerpt} */
  const { finding, lines, cell } = await load(`finding/${n}`);
  const shown = lines.map(([seq, text]) =>
    h(
      "article",
      {
        class: seq === finding.seq ? "step found" : "step",
        "data-kind": seq === finding.seq ? "failure" : "note",
        tabindex: "-1",
      },
      h("h3", {}, `event ${seq}`, seq === finding.seq && " ← the finding"),
      h("pre", {}, text),
    ),
  );
  const to = cell && address(`cell/${cell[0]}`, { attempt: String(cell[1]), seq: String(finding.seq ?? "") });
  return [
    h("h1", {}, "Finding"),
    findingCard(finding, place(finding)),
    to && h("p", {}, link(to, "Open its transcript")),
    shown.length
      ? [h("h2", {}, "The file's own bytes ", badge("not vouched for", "open")), shown]
      : h("p", {}, "There are no lines to show: the file is absent, or is no journal."),
  ];
}
