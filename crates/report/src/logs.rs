//! Imported logs at a glance, and their audit.

use std::collections::BTreeMap;

use super::{
    sections, stamps,
    table::{align, row},
    usage,
};
use sealrun_core::{
    imported::Samples,
    text::{self, count},
    verify::{Audit, VerifiedRun},
};
use sealrun_stats as stats;

/// More than this is left to `--json`.
const MAX_LISTED: usize = 40;

/// Each figure of the logs beside what their rows give, and then each flaw.
pub fn audit(audit: &Audit) -> String {
    let number = |value: Option<f64>| value.map_or("-".into(), |value| stats::significant(value, 4).to_string());
    let rows = audit.headlines.iter().take(MAX_LISTED).map(|it| {
        let verdict = match (it.follows, it.usual) {
            (Some(true), _) => "follows".into(),
            (Some(false), _) => "DOES NOT FOLLOW".into(),
            (None, None) => "not recomputed".into(),
            (None, usual) => format!("not recomputed; the usual rule gives {}", number(usual)),
        };
        let log = text::shorten_start(&it.log, 40);
        let over = format!("{} of {}", it.counted, it.planned);
        row![log, it.score, it.metric, number(it.claimed), number(it.recomputed), over, verdict]
    });
    let more = |all: usize, noun| {
        let more = all.checked_sub(MAX_LISTED).filter(|&more| more > 0);
        more.map(|more| format!("… and {}; `audit verify --json` lists them all.", count(more, noun)))
            .unwrap_or_default()
    };
    let headlines = match audit.headlines.len() {
        0 => "The logs state no result.".into(),
        all => {
            let header = row!["log", "score", "figure", "stated", "from rows", "over"];
            align(&[vec![header], rows.collect()].concat()) + &more(all, "more figure")
        }
    };
    let findings = audit.findings.iter().take(MAX_LISTED).map(ToString::to_string);
    let conclusion = match audit.findings.len() {
        0 => "The audit of the logs found no flaw.".into(),
        n => format!("The audit of the logs has {}.", count(n, "finding")),
    };
    sections([headlines].into_iter().chain(findings).chain([more(audit.findings.len(), "more finding"), conclusion]))
}

pub fn overview(run: &VerifiedRun, samples: &Samples) -> String {
    let files = run.original_count();
    let mut facts = vec![
        row!["study", run.plan().study.name],
        row!["run", format!("{}, imported from {} of {}", run.id(), count(files, "file"), samples.format)],
        row!["cells", format!("{} of {} ended in an outcome", run.scored(), samples.rows.len())],
        row!["usage", usage(&run.usage())],
        row!["signer", run.key().fingerprint()],
        row!["root", run.root()],
    ];
    facts.extend(run.importer().map(|revision| row!["code", revision]));
    let mut statuses = vec![BTreeMap::new(); samples.logs.len()];
    samples.rows.iter().for_each(|row| *statuses[row.log].entry(row.status_word()).or_insert(0) += 1);
    let logs = samples.logs.iter().zip(statuses).map(|(log, statuses)| {
        let statuses: Vec<_> = statuses.iter().map(|(status, n)| format!("{n} {status}")).collect();
        row![
            text::shorten_start(&log.name, 40),
            log.eval,
            log.model,
            text::shorten_start(&log.arm, 40),
            statuses.join(", ")
        ]
    });
    let logs = align(&[vec![row!["log", "eval", "model", "arm", "statuses"]], logs.collect()].concat());
    sections([align(&facts), logs, audit(&samples.audit), stamps(run.stamps())])
}
