// What stands above every screen: the verdict, when it was reached, and whose word it is.

import { isCarried } from "./data.js";
import { badge, byId, count, fill } from "./dom.js";
import { headline } from "./verdict.js";

/** @param {Verdict} verdict @param {Status} status */
export function showHeader(verdict, status) {
  const { title, tone } = headline(verdict);
  const progress = status.live && badge(`live: ${verdict.scored} of ${count(verdict.cells, "cell")} scored`, "open");
  const [reader, trusts] = isCarried ? ["its maker", "trusts"] : ["you", "trust"];
  const signer = verdict.trusted ? `${reader} ${trusts} the signer` : `the signer is not one that ${reader} ${trusts}`;
  document.title = `${verdict.study ?? "A run"} · audit view`;
  fill(byId("study"), verdict.study);
  fill(byId("state"), [
    isCarried && badge("A saved copy", "unproved"),
    isCarried ? badge(`says: ${title}`, tone === "holds" ? "said" : tone) : badge(title, tone),
    progress,
  ]);
  fill(byId("checked"), [`Checked ${verdict.checked}`, verdict.trusted !== null && `; ${signer}`]);
  fill(byId("stamps"), [...new Set(verdict.stamps.map((stamp) => stamp.label))].join(" · "));
}

/** Takes away the verdict. @param {string} word @param {string} tone */
export function showNoVerdict(word, tone) {
  fill(byId("state"), badge(word, tone));
  fill(byId("checked"), null);
  fill(byId("stamps"), null);
}
