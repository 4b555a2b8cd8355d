//! From a folder of evidence to a [`VerifiedRun`], or to findings.
//!
//! Verification reads files and nothing else: it runs no command and opens no socket. It checks
//! the bytes and signatures, matches the journals against the plan and `run.jsonl`, and then feeds
//! each episode's inputs to the episode machine, which recomputes every request, every decision,
//! the ledger and the built-in scores.
//!
//! ```
//! use sealrun::{journal::Trust, verify::verify};
//!
//! let verification = verify("journals/v1/calculator", &Trust::parse("journals/signer.pub")?)?;
//! let run = verification.run().expect("nothing in the evidence is wrong");
//! assert!(verification.report.ok);
//! assert!(run.cells().all(|result| result.score("correct").is_some()));
//! # Ok::<_, sealrun::Error>(())
//! ```

mod attempts;
mod cells;
mod deferred;
mod disclosure;
mod disturbances;
mod episode;
mod errata;
mod expectations;
mod explain;
mod finding;
mod fold;
mod grants;
mod import;
mod journals;
mod logs;
mod plans;
mod preflight;
mod reading;
mod registration;
mod registry;
mod report;
mod requests;
mod reuse;
mod run_log;
mod shards;
mod source;
mod stamp;
mod verified;

pub use crate::foreign::log::{Audit, AuditCode, AuditFinding, Headline};
pub use attempts::{Attempt, CellResult, Episode, ToolUse};
pub(crate) use deferred::{Begun, Deferred, verify_for_resume};
pub(crate) use disclosure::{DisclosureFile, Proven};
pub use errata::{Erratum, ErratumCode};
pub use expectations::Expectations;
pub use finding::{Finding, FindingCode, Property, Verdict};
pub(crate) use reading::Journal;
pub use registry::{RegistryReport, Sibling};
pub use report::{RegistrationReport, Report, SignerReport, Verdicts};
pub use requests::Requests;
pub(crate) use reuse::stored_events;
pub(crate) use run_log::RunLog;
pub(crate) use source::{MAX_DEPTH as MAX_SOURCES, Source, prefix};
pub use stamp::{Stamp, StampCode};
pub(crate) use verified::Contents;
pub use verified::VerifiedRun;

use std::{collections::HashSet, path::Path, sync::Arc};

use crate::{
    Result,
    event::{Origin, RunCreated},
    journal::{Digest, Trust, evidence::Evidence, layout, withheld},
    plan::{AnalysisPlan, Plan, Rules, Targets},
    registration::Roots,
    text,
};
use cells::Version;
use episode::Context;

/// The result of [`verify`].
#[derive(Debug)]
pub struct Verification {
    /// The verdicts and the findings.
    pub report: Report,
    /// All that could be read, right or wrong.
    pub(crate) contents: Option<Arc<Contents>>,
    /// Every journal was followed to its end.
    checked: bool,
    deferred: Option<Deferred>,
}

impl Verification {
    /// The run, if all its evidence was checked and none of it is wrong. It may still be
    /// incomplete, or signed by a key that the reader doesn't know; its stamps say so.
    pub fn run(&self) -> Option<VerifiedRun> {
        let contents =
            self.contents.clone().filter(|_| self.checked && self.report.verdicts.overall() != Verdict::Fails)?;
        Some(VerifiedRun::new(contents, self.report.stamps.clone()))
    }
}

/// Checks the run in the folder or the pack `run`. An error means that it could not be read at all.
pub fn verify(run: impl AsRef<Path>, trust: &Trust) -> Result<Verification> {
    verify_with(run, &Expectations::new(trust.clone()))
}

/// The same for a reader who also has roots for timestamps, an evidence root, or a registry.
pub fn verify_with(run: impl AsRef<Path>, expected: &Expectations) -> Result<Verification> {
    expected.check(Evidence::open(run.as_ref())?)
}

/// What `run.jsonl` says, if it is whole and signed by its own key. Nothing else is read.
pub(crate) fn glance(evidence: &Evidence) -> Result<Result<RunLog, Vec<Finding>>> {
    let mut tally = Tally::default();
    let log = run_log::read(evidence, &mut tally)?;
    let is_sound = !tally.unchecked && tally.findings.iter().all(|finding| finding.verdict != Verdict::Fails);
    Ok(log.filter(|_| is_sound).ok_or(tally.findings))
}

/// The plan of this hash in a run, with its targets, if both are sound.
pub(crate) fn stored_plan(evidence: &Evidence, hash: Digest) -> Result<Option<(Plan, Targets)>> {
    Ok(plans::read(evidence, (hash, None), Within::default(), &mut Tally::default())?.map(|it| (it.plan, it.targets)))
}

/// Where a run lies, and what it is read for.
#[derive(Clone, Copy, Default)]
struct Within<'a> {
    /// How many runs it lies within.
    depth: usize,
    /// It or one of those withholds the targets.
    withheld: bool,
    /// A plan that need not be parsed again, if the run has it.
    known: Option<&'a Version>,
    /// See [`Deferred`].
    defers: bool,
}

fn check_run(evidence: Evidence, reader: (&Trust, &Roots), within: Within) -> Result<Verification> {
    let mut tally = Tally::default();
    if within.depth == 0 && evidence.has(layout::DISCLOSURE) && !evidence.has(layout::RUN_JOURNAL) {
        tally.findings.extend(irregular(&evidence));
        let (created, contents) = disclosure::check(evidence, &mut tally)?;
        return Ok(conclude(created, contents, tally, reader));
    }
    let log = run_log::read(&evidence, &mut tally)?;
    check_logged(evidence, (log, tally), reader, within)
}

/// Goes on from the reading of `run.jsonl`.
fn check_logged(
    evidence: Evidence,
    (log, mut tally): (Option<RunLog>, Tally),
    reader: (&Trust, &Roots),
    within: Within,
) -> Result<Verification> {
    tally.findings.splice(..0, irregular(&evidence));
    let Some(log) = log else { return Ok(conclude(None, None, tally, reader)) };
    let withheld = check_withheld(&evidence, &log, &mut tally)? || within.withheld;
    let created = log.created.clone();
    let contents = check_contents(evidence, log, Within { withheld, ..within }, &mut tally)?;
    Ok(conclude(Some(created), contents, tally, reader))
}

fn irregular(evidence: &Evidence) -> impl Iterator<Item = Finding> {
    let finding =
        |file| Finding::new(FindingCode::IrregularFile, file, None, "this is a link, a device or a folder too deep");
    evidence.irregular().iter().map(finding)
}

fn conclude(
    created: Option<RunCreated>,
    contents: Option<Contents>,
    mut tally: Tally,
    reader: (&Trust, &Roots),
) -> Verification {
    tally.unchecked |= contents.is_none();
    let checked = !tally.unchecked;
    let deferred = tally.deferred.take();
    let report = Report::new(created.as_ref(), contents.as_ref(), tally, reader);
    Verification { report, contents: contents.map(Arc::new), checked, deferred }
}

/// Whether the run has a note that withholds its targets.
fn check_withheld(evidence: &Evidence, log: &RunLog, tally: &mut Tally) -> Result<bool> {
    let Some(note) = evidence.read(layout::WITHHELD, withheld::MAX_BYTES)? else { return Ok(false) };
    if !withheld::holds(&note, log.created.run, log.root, &log.created.key) {
        tally.stop(Finding::new(
            FindingCode::BadSignature,
            layout::WITHHELD,
            None,
            "this is not the signer's note for this evidence",
        ));
    }
    Ok(true)
}

/// What the checks have come up with so far.
#[derive(Debug, Default)]
struct Tally {
    findings: Vec<Finding>,
    /// Lines read, seals aside.
    events: u64,
    /// Episode journals read.
    episodes: u64,
    /// The blobs that something names.
    blobs: HashSet<Digest>,
    /// Some evidence could not be followed to its end.
    unchecked: bool,
    deferred: Option<Deferred>,
}

impl Tally {
    /// Records a finding that stops a check halfway.
    fn stop(&mut self, finding: Finding) {
        self.findings.push(finding);
        self.unchecked = true;
    }

    fn merge(&mut self, other: Self) {
        self.findings.extend(other.findings);
        self.events += other.events;
        self.episodes += other.episodes;
        self.blobs.extend(other.blobs);
        self.unchecked |= other.unchecked;
    }
}

fn check_contents(evidence: Evidence, mut log: RunLog, within: Within, tally: &mut Tally) -> Result<Option<Contents>> {
    let mut versions = Vec::new();
    for hash in log.plans() {
        let Some(version) = plans::read(&evidence, (hash, log.created.shard), within, tally)? else { return Ok(None) };
        let rules = version.plan.study.rules.into();
        if let Err(finding) = journals::require_rules(log.created.rules, rules, &layout::blob(hash), 0) {
            tally.stop(finding);
            return Ok(None);
        }
        versions.push(version);
    }
    if !shards::narrow(&mut versions, &log, tally) {
        return Ok(None);
    }
    let mut preflight_usage =
        preflight::check(&evidence, &log, &versions.iter().map(|version| &version.plan).collect::<Vec<_>>(), tally)?;
    let first = &versions[0].plan;
    let is_observed = log.created.origin == Origin::Observed;
    if versions
        .iter()
        .any(|it| it.plan.is_observed() != is_observed || (versions.len() > 1 && it.plan.study.derived.is_some()))
    {
        let message = "the run's origin is not its plan's, or a plan that builds on another run was amended";
        tally.stop(Finding::new(FindingCode::RunOutOfOrder, layout::RUN_JOURNAL, Some(0), message));
        return Ok(None);
    }
    let (source, shards) = match &log.merged {
        Some(merged) => (None, shards::check(&evidence, (&log, merged), &versions[0], within, tally)?),
        None => (source::check(&evidence, first, within, tally)?, Some(Vec::new())),
    };
    let Some(shards) = shards.filter(|_| source.is_some() == first.study.derived.is_some()) else { return Ok(None) };
    shards.iter().for_each(|shard| preflight_usage += shard.preflight_usage());
    let attempts = if shards.is_empty() {
        check_cells((&evidence, source.as_ref()), &mut log, &versions, within, tally)?
    } else {
        Vec::new()
    };
    let registration = registration::check(&evidence, &log.created, &versions[0].plan, tally)?;
    // A waiver changes no statistic, and has a stamp of its own.
    let statistics = |version: &Version| match log.created.rules {
        Rules::V1 => version.plan.study.analysis.clone(),
        _ => AnalysisPlan { waive: Default::default(), ..version.plan.study.analysis.clone() },
    };
    let changes =
        versions.windows(2).zip(&log.amendments).filter(|(pair, _)| statistics(&pair[0]) != statistics(&pair[1]));
    let analysis_changed = changes.into_iter().any(|(_, (_, amended))| registration.is_some() || amended.outcomes > 0);
    let first_name = versions[0].plan.study.name.clone();
    let answer_keys = versions.iter().map(|version| version.plan.study.targets).collect();
    let quotes_targets = versions.iter().any(|version| version.plan.quotes_targets());
    let Some(Version { plan, targets, .. }) = versions.pop() else { return Ok(None) };
    let (table, misread_rows) = match import::check(&evidence, &log, &plan, tally)? {
        Some(checked) => (Some(checked.table), checked.misread),
        None => (None, Vec::new()),
    };
    let logs = if tally.unchecked { None } else { logs::check(&evidence, &mut log, tally)? };
    let mut contents = Contents {
        evidence,
        log,
        plan,
        targets,
        first_name,
        answer_keys,
        quotes_targets,
        registration,
        analysis_changed,
        table,
        misread_rows,
        logs,
        source,
        shards,
        attempts,
        preflight_usage,
        leftovers: Vec::new(),
    };
    contents.leftovers = check_other_files(&contents, tally)?;
    check_completeness(&contents, tally);
    tally.findings.extend(contents.overrun());
    tally.deferred.iter_mut().for_each(|deferred| deferred.named = tally.blobs.clone());
    Ok(Some(contents))
}

/// Returns the attempts at each cell of the last of `versions`.
fn check_cells(
    (evidence, source): (&Evidence, Option<&Source>),
    log: &mut RunLog,
    versions: &[Version],
    within: Within,
    tally: &mut Tally,
) -> Result<Vec<Vec<Attempt>>> {
    let mut claims = cells::claims(log, versions, tally);
    let last = &versions[versions.len() - 1].plan;
    if within.defers && versions.len() == 1 && log.closed.is_none() {
        tally.deferred = Deferred::of(last, &mut claims);
    }
    let versions: Vec<_> = versions.iter().map(|it| (it.hash, &it.plan, &it.targets)).collect();
    cells::check(&Context { evidence, log, source }, &versions, (&last.cells, claims), tally)
}

/// Reports each file that nothing names, and returns those that a crash may have left.
fn check_other_files(contents: &Contents, tally: &mut Tally) -> Result<Vec<String>> {
    let evidence = &contents.evidence;
    let log = &contents.log;
    let journals: HashSet<_> =
        contents.journals().filter(|_| contents.shards.is_empty()).map(|journal| journal.file()).collect();
    let mut leftovers = Vec::new();
    let open = !log.is_final();
    let own = match log.undisclosed {
        Some(_) => &[layout::DISCLOSURE, layout::CHECKPOINT][..],
        None => &[layout::RUN_JOURNAL, layout::CHECKPOINT, layout::WITHHELD],
    };
    let unread: HashSet<_> = tally.deferred.iter().flat_map(|rest| rest.journals(&contents.plan)).collect();
    let unread_logs = log.logs.is_some() && contents.logs.is_none();
    for file in evidence.files() {
        let blob = layout::blob_digest(file);
        let named = blob.is_some_and(|digest| tally.blobs.contains(&digest))
            || journals.contains(file)
            || unread.contains(file);
        if named || own.contains(&file) {
            continue;
        }
        match blob {
            Some(_) if tally.deferred.is_some() => {}
            // A journal that could not be read to its end may well name it.
            Some(digest) if open || tally.unchecked => {
                match evidence.check_blob(digest, evidence.present(file)?.len())? {
                    Ok(()) => leftovers.push(file.to_owned()),
                    Err(flaw) => tally.findings.push(journals::blob_finding(digest, &flaw)),
                }
            }
            None if open && file.ends_with(layout::PARTIAL) => leftovers.push(file.to_owned()),
            None if file.starts_with(layout::EPISODES) && (log.damaged || unread_logs) => {}
            _ => {
                let code = if file.starts_with(layout::EPISODES) {
                    FindingCode::UnexpectedEpisode
                } else {
                    FindingCode::UnexpectedFile
                };
                let finding = Finding::new(code, file, None, "no journal names this file");
                tally.findings.push(finding.hint("a run holds evidence only; keep notes and outputs beside it"));
            }
        }
    }
    Ok(leftovers)
}

fn check_completeness(contents: &Contents, tally: &mut Tally) {
    let cells = contents.plan.cells.len();
    let scored = contents.scored();
    let counts = [scored, contents.cell_count() - scored].map(|n| n as u64);
    if let Some((seq, closed)) =
        contents.log.closed.as_ref().filter(|_| contents.logs.is_some() || !contents.plan.study.logs)
        && [closed.scored, closed.unscored] != counts
    {
        let words = |[scored, unscored]: [u64; 2]| format!("{scored} scored and {unscored} not");
        let finding =
            Finding::new(FindingCode::RunOutOfOrder, layout::RUN_JOURNAL, Some(*seq), "the close miscounts the cells");
        tally.findings.push(finding.comparing(words(counts), words([closed.scored, closed.unscored])));
    }
    if (scored < cells || contents.log.closed.is_none()) && !contents.log.damaged {
        let state = match (&contents.log.closed, contents.log.paused) {
            (Some((_, closed)), _) => format!("was closed ({})", closed.reason.as_deref().unwrap_or("no reason")),
            (None, Some(reason)) => format!("is paused ({reason})"),
            (None, None) => "is still open".to_owned(),
        };
        let message = format!("the run {state}, with {scored} of {} scored", text::count(cells, "cell"));
        let finding = Finding::new(FindingCode::IncompleteRun, layout::RUN_JOURNAL, None, message);
        tally.findings.push(finding.hint("`audit cells RUN` gives each cell's status"));
    }
}
