//! From a folder of evidence to a [`VerifiedRun`], or to findings.
//!
//! Verification reads files and nothing else: it runs no command and opens no socket. It checks
//! the bytes and signatures, matches the journals against the plan and `run.jsonl`, and then feeds
//! each episode's inputs to the episode machine, which recomputes every request, every decision,
//! the ledger and the built-in scores.

mod cells;
mod disclosure;
mod episode;
mod expectations;
mod explain;
mod finding;
mod fold;
mod grants;
mod import;
mod journals;
mod logs;
mod preflight;
mod reading;
mod registration;
mod registry;
mod report;
mod requests;
mod run_log;
mod source;
mod stamp;
mod verified;

pub use crate::foreign::log::{Audit, AuditCode, AuditFinding, Headline};
pub(crate) use disclosure::{DisclosureFile, Proven};
pub use expectations::Expectations;
pub use finding::{Code, Finding, Property, Verdict};
pub(crate) use reading::Journal;
pub use registry::{RegistryReport, Sibling};
pub use report::{RegistrationReport, Report, SignerReport, Verdicts};
pub use requests::Requests;
pub(crate) use source::{MAX_DEPTH as MAX_SOURCES, Source, prefix};
pub use stamp::{Stamp, StampCode};
pub(crate) use verified::Contents;
pub use verified::{Attempt, CellResult, Episode, ToolUse, VerifiedRun};

use std::{collections::HashSet, io::BufRead, path::Path, sync::Arc};

use crate::{
    Result,
    event::Origin,
    journal::{Digest, Trust, evidence::Evidence, layout, withheld},
    plan::{MAX_PLAN_BYTES, Plan, Targets},
    registration::Roots,
    text,
};
use cells::Version;
use run_log::RunLog;

/// The result of [`verify`].
#[derive(Debug)]
pub struct Verification {
    /// The verdicts and the findings.
    pub report: Report,
    /// All that could be read, right or wrong.
    pub(crate) contents: Option<Arc<Contents>>,
    /// Every journal was followed to its end.
    checked: bool,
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

/// Where a run lies.
#[derive(Debug, Clone, Copy, Default)]
struct Within {
    /// How many runs it lies within.
    depth: usize,
    /// It or one of those withholds the targets.
    withheld: bool,
}

fn check_run(evidence: Evidence, reader: (&Trust, &Roots), within: Within) -> Result<Verification> {
    let irregular =
        |file: &String| Finding::new(Code::IrregularFile, file, None, "this is a link, a device or a folder too deep");
    let mut tally = Tally { findings: evidence.irregular().iter().map(irregular).collect(), ..Tally::default() };
    let (created, contents) =
        if within.depth == 0 && evidence.has(layout::DISCLOSURE) && !evidence.has(layout::RUN_JOURNAL) {
            disclosure::check(evidence, &mut tally)?
        } else if let Some(log) = run_log::read(&evidence, &mut tally)? {
            let withheld = check_withheld(&evidence, &log, &mut tally)? || within.withheld;
            (Some(log.created.clone()), check_contents(evidence, log, Within { withheld, ..within }, &mut tally)?)
        } else {
            (None, None)
        };
    tally.unchecked |= contents.is_none();
    let checked = !tally.unchecked;
    let report = Report::new(created.as_ref(), contents.as_ref(), tally, reader);
    Ok(Verification { report, contents: contents.map(Arc::new), checked })
}

/// Whether the run has a note that withholds its targets.
fn check_withheld(evidence: &Evidence, log: &RunLog, tally: &mut Tally) -> Result<bool> {
    let Some(note) = evidence.read(layout::WITHHELD, withheld::MAX_BYTES)? else { return Ok(false) };
    if !withheld::holds(&note, log.created.run, log.root, &log.created.key) {
        tally.stop(Finding::new(
            Code::BadSignature,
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
        let Some(version) = read_plan(&evidence, hash, within.withheld, tally)? else { return Ok(None) };
        versions.push(version);
    }
    let preflight_usage =
        preflight::check(&evidence, &log, &versions.iter().map(|version| &version.plan).collect::<Vec<_>>(), tally)?;
    let first = &versions[0].plan;
    let is_observed = log.created.origin == Origin::Observed;
    if versions
        .iter()
        .any(|it| it.plan.is_observed() != is_observed || (versions.len() > 1 && it.plan.study.derived.is_some()))
    {
        let message = "the run's origin is not its plan's, or a plan that builds on another run was amended";
        tally.stop(Finding::new(Code::RunOutOfOrder, layout::RUN_JOURNAL, Some(0), message));
        return Ok(None);
    }
    let source = source::check(&evidence, first, within, tally)?;
    if source.is_none() && first.study.derived.is_some() {
        tally.unchecked = true;
        return Ok(None);
    }
    let attempts = cells::check((&evidence, source.as_ref()), &mut log, &versions, tally)?;
    let registration = registration::check(&evidence, &log.created, &versions[0].plan, tally)?;
    let changes = versions
        .windows(2)
        .zip(&log.amendments)
        .filter(|(pair, _)| pair[0].plan.study.analysis != pair[1].plan.study.analysis);
    let analysis_changed = changes.into_iter().any(|(_, (_, amended))| registration.is_some() || amended.outcomes > 0);
    let first_name = versions[0].plan.study.name.clone();
    let answer_keys = versions.iter().map(|version| version.plan.study.targets).collect();
    let quotes_targets = versions.iter().any(|version| version.plan.quotes_targets());
    let Some(Version { plan, targets, .. }) = versions.pop() else { return Ok(None) };
    let (table, leftovers) = (import::check(&evidence, &log, &plan, tally)?, Vec::new());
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
        logs,
        source,
        attempts,
        preflight_usage,
        leftovers,
    };
    contents.leftovers = check_other_files(&contents, tally)?;
    check_completeness(&contents, tally);
    Ok(Some(contents))
}

fn read_plan(evidence: &Evidence, hash: Digest, withheld: bool, tally: &mut Tally) -> Result<Option<Version>> {
    let Some(plan) = read_blob(evidence, hash, Plan::read, tally)? else { return Ok(None) };
    if plan.is_import() {
        return Ok(Some(Version { hash, plan, targets: Targets::default() }));
    }
    let targets = if withheld {
        Some(Targets::withheld())
    } else {
        read_blob(evidence, plan.study.targets, Targets::read, tally)?
    };
    let Some(targets) = targets else { return Ok(None) };
    if let Some(task) = plan.tasks().find(|task| !withheld && targets.get(task.target).is_none()) {
        let message = format!("the targets lack the one of task `{}`", text::shorten(&task.id, 80));
        tally.stop(Finding::new(Code::MalformedPlan, layout::blob(plan.study.targets), None, message));
        return Ok(None);
    }
    if let Some(found) = plan.imbalance() {
        let message = format!("the arm `{}` {}", found.arm, found.problem);
        tally.findings.push(Finding::new(Code::Unbalanced, layout::blob(hash), None, message));
    }
    Ok(Some(Version { hash, plan, targets }))
}

fn read_blob<T>(
    evidence: &Evidence,
    digest: Digest,
    parse: impl FnOnce(&mut dyn BufRead) -> Result<T, (u64, String)>,
    tally: &mut Tally,
) -> Result<Option<T>> {
    tally.blobs.insert(digest);
    let read =
        evidence.stream_blob(digest, MAX_PLAN_BYTES, parse)?.map_err(|flaw| journals::blob_finding(digest, &flaw));
    let malformed = |(line, cause)| Finding::new(Code::MalformedPlan, layout::blob(digest), Some(line), cause);
    Ok(read.and_then(|parsed| parsed.map_err(malformed)).map_err(|finding| tally.stop(finding)).ok())
}

/// Reports each file that nothing names, and returns those that a crash may have left.
fn check_other_files(contents: &Contents, tally: &mut Tally) -> Result<Vec<String>> {
    let (evidence, log) = (&contents.evidence, &contents.log);
    let journals: HashSet<String> = contents.journals().map(|journal| journal.file()).collect();
    let (mut leftovers, open) = (Vec::new(), !log.is_final());
    let own = match log.undisclosed {
        Some(_) => &[layout::DISCLOSURE, layout::CHECKPOINT][..],
        None => &[layout::RUN_JOURNAL, layout::CHECKPOINT, layout::WITHHELD],
    };
    let unread_logs = log.logs.is_some() && contents.logs.is_none();
    for file in evidence.files() {
        let blob = layout::blob_digest(file);
        let named = blob.is_some_and(|digest| tally.blobs.contains(&digest)) || journals.contains(file);
        if named || own.contains(&file) {
            continue;
        }
        match blob {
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
                let code =
                    if file.starts_with(layout::EPISODES) { Code::UnexpectedEpisode } else { Code::UnexpectedFile };
                let finding = Finding::new(code, file, None, "no journal names this file");
                tally.findings.push(finding.hint("a run holds evidence only; keep notes and outputs beside it"));
            }
        }
    }
    Ok(leftovers)
}

fn check_completeness(contents: &Contents, tally: &mut Tally) {
    let (cells, scored) = (contents.plan.cells.len(), contents.scored());
    let counts = [scored, contents.cell_count() - scored].map(|n| n as u64);
    if let Some((seq, closed)) =
        contents.log.closed.as_ref().filter(|_| contents.logs.is_some() || !contents.plan.study.logs)
        && [closed.scored, closed.unscored] != counts
    {
        let words = |[scored, unscored]: [u64; 2]| format!("{scored} scored and {unscored} not");
        let finding =
            Finding::new(Code::RunOutOfOrder, layout::RUN_JOURNAL, Some(*seq), "the close miscounts the cells");
        tally.findings.push(finding.comparing(words(counts), words([closed.scored, closed.unscored])));
    }
    if (scored < cells || contents.log.closed.is_none()) && !contents.log.damaged {
        let state = match (&contents.log.closed, contents.log.paused) {
            (Some((_, closed)), _) => format!("was closed ({})", closed.reason.as_deref().unwrap_or("no reason")),
            (None, Some(reason)) => format!("is paused ({reason})"),
            (None, None) => "is still open".to_owned(),
        };
        let message = format!("the run {state}, with {scored} of {} scored", text::count(cells, "cell"));
        let finding = Finding::new(Code::IncompleteRun, layout::RUN_JOURNAL, None, message);
        tally.findings.push(finding.hint("`audit cells RUN` gives each cell's status"));
    }
}
