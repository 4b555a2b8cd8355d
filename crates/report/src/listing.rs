//! Several runs, each in a line or a few.

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    analysis::numbers::{self, Digits},
    sections,
    table::{align, row},
};
use sealrun_analysis::{Verification, analysis::Summary};
use sealrun_core::{
    text,
    verify::{Stamp, Verdict},
};

/// How many groups of a headline are printed.
const MAX_GROUPS: usize = 4;

/// What `audit ls --json` prints.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Listing {
    /// The runs, the latest last.
    pub runs: Vec<ListedRun>,
}

/// One run, as its verification has found it.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ListedRun {
    /// Its folder or its pack.
    pub path: String,
    /// The worst of its verdicts.
    pub verdict: Verdict,
    /// `closed`, `open` or `paused (REASON)`; or else what keeps it from being read.
    pub state: String,
    /// Its planned cells; null unless its evidence holds.
    pub cells: Option<u64>,
    /// How many of those are scored.
    pub scored: Option<u64>,
    /// The groups of the first summary of its analysis. There are none if the analysis is refused.
    pub headline: Vec<Summary>,
    /// What a reader of those numbers must know.
    pub stamps: Vec<Stamp>,
    #[serde(skip)]
    quantity: String,
}

impl ListedRun {
    /// A run that has been verified, whatever came of that.
    pub fn new(path: String, verification: &Verification) -> Self {
        let report = &verification.report;
        let verdict = report.verdicts.overall();
        let Some(run) = verification.run() else {
            let state = if verdict == Verdict::Fails { "DOESN'T VERIFY" } else { "can't be checked" };
            return Self { verdict, ..Self::unreadable(path, state.into()) };
        };
        let state = match (run.is_closed(), run.pause()) {
            (true, _) => "closed".into(),
            (false, Some(reason)) => format!("paused ({reason})"),
            (false, None) => "open".into(),
        };
        let (mut headline, stamps) = match verification.analyze() {
            Ok(analysis) => (analysis.summaries, analysis.stamps),
            Err(_) => (Vec::new(), report.stamps.clone()),
        };
        let first = headline
            .first()
            .map(|summary| (summary.name.clone(), numbers::quantity(&run.plan().study.analysis, summary)));
        let (name, quantity) = first.unwrap_or_default();
        headline.retain(|summary| summary.name == name);
        Self {
            path,
            verdict,
            state,
            cells: Some(report.cells),
            scored: Some(report.scored),
            headline,
            stamps,
            quantity,
        }
    }

    /// A run that could not be read, for this cause.
    pub fn unreadable(path: String, cause: String) -> Self {
        Self {
            path,
            verdict: Verdict::Unproved,
            state: cause,
            cells: None,
            scored: None,
            headline: Vec::new(),
            stamps: Vec::new(),
            quantity: String::new(),
        }
    }

    fn headline_lines(&self) -> Vec<String> {
        let digits = Digits::of_summaries(&self.headline);
        let line = |summary: &Summary| {
            let levels: Vec<_> = summary.group.values().map(numbers::level).collect();
            let group = if self.headline.len() > 1 { format!(" for {}", levels.join("/")) } else { String::new() };
            let interval = summary.ci_low.map(|_| format!(" {}", digits.interval(summary.ci_low, summary.ci_high)));
            let warning = if summary.warnings.is_empty() { "" } else { ", with a warning" };
            format!(
                "{} {}{}{group}{warning}",
                self.quantity,
                digits.show(summary.estimate),
                interval.unwrap_or_default()
            )
        };
        let more = self.headline.len().saturating_sub(MAX_GROUPS);
        let more = (more > 0).then(|| format!("and {}", text::count(more, "more group")));
        self.headline.iter().take(MAX_GROUPS).map(line).chain(more).collect()
    }
}

/// A table of the runs.
pub fn listing(listed: &Listing) -> String {
    let mut rows = vec![row!["run", "state", "scored", "headline", "stamps"]];
    for run in &listed.runs {
        let scored = run.scored.zip(run.cells).filter(|(_, cells)| *cells > 0);
        let scored = scored.map_or("-".into(), |(scored, cells)| format!("{scored} of {cells}"));
        let stamps = Vec::from_iter(indexmap::IndexSet::<_>::from_iter(run.stamps.iter().map(|stamp| stamp.label())));
        let mut lines = run.headline_lines().into_iter();
        rows.push(row![run.path, run.state, scored, lines.next().unwrap_or("-".into()), stamps.join(", ")]);
        rows.extend(lines.map(|line| row!["", "", "", line, ""]));
    }
    sections([align(&rows)])
}
