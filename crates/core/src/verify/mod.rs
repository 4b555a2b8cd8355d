//! From a folder of evidence to a [`VerifiedRun`], or to findings.
//!
//! Verification checks the bytes and signatures, matches the journals against the plan and `run.jsonl`, and then feeds
//! each episode's inputs to the episode machine, which recomputes every request, every decision,
//! the ledger and the built-in scores.

mod attempts;
mod calls;
mod cells;
mod claim;
mod contents;
mod deferred;
mod disclosure;
mod disturbances;
mod earlier_runs;
mod episode;
mod errata;
mod erratum;
mod expected;
mod explain;
mod finding;
mod fold;
mod grants;
mod import;
mod journals;
mod labelled;
mod logs;
mod notes;
mod plans;
mod preflight;
mod provenance;
mod reading;
mod receipts;
mod registration;
mod registry;
mod report;
mod requests;
mod reuse;
mod run_log;
mod shards;
mod source;
mod stamp;
mod stamping;
mod unanswered;
mod unverified;
mod verified;

pub use crate::imported::{Audit, AuditCode, AuditFinding, Headline};
pub use attempts::{Attempt, CellResult, Episode, Journal, ToolUse};
pub(crate) use contents::Contents;
pub use contents::{Labelling, Source, VerifiedRun};
pub use deferred::{Deferred, verify_for_resume};
pub use disclosure::{DisclosureFile, Proven};
pub use earlier_runs::{Reused, idle_models, reused_from, why_not_reusable};
pub use erratum::{Erratum, ErratumCode};
pub use expected::{Expected, KeyStanding, Keys, Plugins};
pub use finding::{Finding, FindingCode, Property, Verdict};
pub use notes::{Notes, Shelf};
pub use provenance::{NotaryReport, ProvenanceReport, Served};
pub use report::{RegistrationReport, Report, SignerReport, Verdicts};
pub use report::{RegistryReport, Sibling};
pub use requests::Requests;
pub use reuse::stored_events;
pub use run_log::RunLog;
pub use source::MAX_DEPTH as MAX_SOURCES;
pub use stamp::{Stamp, StampCode};
pub use unverified::UnverifiedRun;
pub use verified::RunKind;

use std::{collections::HashSet, sync::Arc};

use crate::{
    Result,
    event::{Origin, RunCreated},
    journal::{Digest, evidence::Evidence, layout, withheld},
    plan::{AnalysisPlan, Plan, Rules, Targets},
    registry::{Damage, Log},
    text,
};
use cells::Version;
use contents::Kind;
use episode::Context;
use notes::Counts;

/// The result of [`check`].
#[derive(Debug)]
pub struct Checked {
    /// The verdicts and the findings.
    report: Report,
    /// All that could be read, right or wrong.
    contents: Option<Arc<Contents>>,
    /// The labels, if the run seals some. `contents` are then those of the run that was labelled.
    labelling: Option<Arc<Labelling>>,
    /// True if every journal was followed to its end.
    is_whole: bool,
    deferred: Option<Deferred>,
}

impl Checked {
    /// The run, if all its evidence was checked and none of it is wrong. It may still be
    /// incomplete, or signed by a key that the reader doesn't know; its stamps say so.
    pub fn run(&self) -> Option<VerifiedRun> {
        let is_sound = self.is_whole && self.report.verdicts.overall() != Verdict::Fails;
        let contents = self.contents.clone().filter(|_| is_sound)?;
        Some(VerifiedRun {
            contents,
            stamps: self.report.stamps.clone(),
            labelling: self.labelling.clone(),
            shelf: None,
        })
    }

    /// The episodes that could be read, whether or not they are right.
    pub fn unverified(&self) -> Option<UnverifiedRun> {
        self.contents.clone().map(UnverifiedRun::new)
    }

    /// The verdicts and the findings.
    pub fn into_report(self) -> Report {
        self.report
    }

    /// Looks the run up in a registry's log, unless its own evidence is wrong. `rewriting` says how the log differs from
    /// what the reader saw of it before, if it does.
    pub fn compare_with_registry(&mut self, log: Result<Log, Damage>, rewriting: Option<String>) -> Result<()> {
        self.run().map_or(Ok(()), |run| registry::check(run.without_labels(), log, rewriting, &mut self.report))
    }
}

/// Checks a run. An error means that it could not be read at all.
pub fn check(evidence: Evidence, expected: Expected, plugins: Plugins) -> Result<Checked> {
    check_with_notes(Begun::read(evidence)?, expected, plugins, &Notes::default())
}

/// The same, but journals that `notes` cover are not read. The caller vouches that no file has changed since they were written.
pub fn check_with_notes(begun: Begun, expected: Expected, plugins: Plugins, notes: &Notes) -> Result<Checked> {
    let mut checked = check_begun(begun, expected, Within { notes: Some(notes), ..Within::top(plugins) })?;
    if let Some((wanted, root)) = expected.root.zip(checked.report.root).filter(|(wanted, root)| wanted != root) {
        let message = "this is not the evidence with that root";
        checked
            .report
            .add(Finding::new(FindingCode::WrongRoot, layout::CHECKPOINT, None, message).comparing(wanted, root));
    }
    Ok(checked)
}

/// What `run.jsonl` says, if it is whole and signed by its own key. Nothing else is read.
pub fn glance(evidence: &Evidence) -> Result<Result<RunLog, Vec<Finding>>> {
    let mut tally = Tally::default();
    let log = fold::read(evidence, &mut tally)?;
    let is_sound = !tally.unchecked && tally.findings.iter().all(|finding| finding.verdict != Verdict::Fails);
    Ok(log.filter(|_| is_sound).ok_or(tally.findings))
}

/// The plan of this hash in a run, with its targets, if both are sound.
pub fn stored_plan(evidence: &Evidence, hash: Digest, plugins: Plugins) -> Result<Option<(Plan, Targets)>> {
    Ok(plans::read(evidence, (hash, None), Within::top(plugins), &mut Tally::default())?
        .map(|it| (it.plan, it.targets)))
}

/// Where a run lies, and what it is read for.
#[derive(Clone, Copy)]
struct Within<'a> {
    plugins: Plugins,
    /// How many runs embed this one.
    depth: usize,
    /// True if this run, or a run that embeds it, withholds its targets.
    withheld: bool,
    /// A plan that need not be parsed again, if the run has it.
    known: Option<&'a Version>,
    /// See [`Deferred`].
    defers: bool,
    notes: Option<&'a Notes<'a>>,
}

impl Within<'_> {
    /// For a run that no other embeds.
    fn top(plugins: Plugins) -> Self {
        Self { plugins, depth: 0, withheld: false, known: None, defers: false, notes: None }
    }
}

/// The first part of a run's check, which needs neither a plan nor a reader: its list of files, and `run.jsonl`.
pub struct Begun {
    evidence: Evidence,
    log: Option<RunLog>,
    tally: Tally,
}

impl Begun {
    /// Reads `run.jsonl`.
    pub fn read(evidence: Evidence) -> Result<Self> {
        let mut tally = Tally::default();
        Ok(Self { log: fold::read(&evidence, &mut tally)?, evidence, tally })
    }

    /// The same, while another core parses the plan.
    pub fn read_with_plan(evidence: Evidence) -> Result<Self> {
        let mut tally = Tally::default();
        let mut read_ahead = None;
        // The claims are read on this thread, so that it can reuse their memory for the attempts.
        let log = rayon::in_place_scope(|scope| {
            scope.spawn(|_| read_ahead = plans::read_ahead(&evidence));
            fold::read(&evidence, &mut tally)
        });
        Ok(Self { log: log?, evidence, tally: Tally { read_ahead, ..tally } })
    }
}

fn check_run(evidence: Evidence, expected: Expected, within: Within) -> Result<Checked> {
    check_begun(Begun::read(evidence)?, expected, within)
}

fn check_begun(Begun { evidence, log, mut tally }: Begun, expected: Expected, within: Within) -> Result<Checked> {
    if within.depth == 0 && evidence.has(layout::DISCLOSURE) && !evidence.has(layout::RUN_JOURNAL) {
        // A disclosure has no `run.jsonl`, so what was said of its absence is dropped.
        let mut tally = Tally { findings: irregular(&evidence).collect(), ..Tally::default() };
        let (created, contents) = disclosure::check(evidence, &mut tally)?;
        return Ok(conclude(created, contents, tally, expected));
    }
    tally.findings.splice(..0, irregular(&evidence));
    let Some(log) = log else { return Ok(conclude(None, None, tally, expected)) };
    let withheld = check_withheld(&evidence, &log, &mut tally)? || within.withheld;
    if let Some(event) = log.labelled.clone() {
        return labelled::check(evidence, (log, tally), event, expected, Within { withheld, ..within });
    }
    let created = log.created.clone();
    let contents = check_contents(evidence, log, Within { withheld, ..within }, &mut tally)?;
    Ok(conclude(Some(created), contents, tally, expected))
}

fn irregular(evidence: &Evidence) -> impl Iterator<Item = Finding> {
    let finding =
        |file| Finding::new(FindingCode::IrregularFile, file, None, "this is a link, a device or a folder too deep");
    evidence.irregular().iter().map(finding)
}

fn conclude(created: Option<RunCreated>, contents: Option<Contents>, mut tally: Tally, expected: Expected) -> Checked {
    tally.unchecked |= contents.is_none();
    let is_whole = !tally.unchecked;
    let deferred = tally.deferred.take();
    let report = Report::new(created.as_ref(), contents.as_ref(), tally, expected);
    Checked { report, contents: contents.map(Arc::new), labelling: None, is_whole, deferred }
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
    read_ahead: Option<plans::ReadAhead>,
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
    let plans: Vec<_> = versions.iter().map(|version| &version.plan).collect();
    let mut preflight_usage = preflight::check(&evidence, &log, &plans, tally)?;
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
    let reused = earlier_runs::check(&evidence, &plans, within, tally)?;
    if reused.len() < first.study.reuse.runs.len() {
        return Ok(None);
    }
    let Some(scanned) = source::check_scanned(&evidence, &plans, within, tally)? else { return Ok(None) };
    shards.iter().for_each(|shard| preflight_usage += shard.preflight_usage());
    let (attempts, counts) = if shards.is_empty() {
        check_cells(&evidence, (source.as_ref(), &reused), &mut log, &versions, within, tally)?
    } else {
        (Vec::new(), None)
    };
    let registration =
        registration::check(&evidence, &log.created, &versions[0].plan, within.plugins.signatures, tally)?;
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
    let importer = within.plugins.importer;
    let kind = match import::check(&evidence, &log, &plan, importer, tally)? {
        Some(table) => Kind::Table(table),
        None if tally.unchecked => Kind::Episodes,
        None => {
            logs::check(&evidence, &mut log, importer, tally)?.map_or(Kind::Episodes, |logs| Kind::Logs(Box::new(logs)))
        }
    };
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
        kind,
        source,
        reused,
        scanned,
        shards,
        attempts,
        counts,
        preflight_usage,
        receipted: None,
        leftovers: Vec::new(),
    };
    contents.receipted = receipts::check(&contents, tally)?;
    contents.leftovers = check_other_files(&contents, tally)?;
    check_completeness(&contents, tally);
    tally.findings.extend(contents.overrun());
    tally.deferred.iter_mut().for_each(|deferred| deferred.named = tally.blobs.clone());
    Ok(Some(contents))
}

/// Returns the attempts at each cell of the last of `versions`, and their counts if nothing was found in them.
fn check_cells(
    evidence: &Evidence,
    (source, reused): (Option<&Source>, &[Source]),
    log: &mut RunLog,
    versions: &[Version],
    within: Within,
    tally: &mut Tally,
) -> Result<(Vec<Vec<Attempt>>, Option<Counts>)> {
    let mut claims = cells::claims(log, versions, tally);
    let last = &versions[versions.len() - 1].plan;
    if within.defers && versions.len() == 1 && log.closed.is_none() {
        tally.deferred = Deferred::of(last, &mut claims);
    }
    let versions: Vec<_> = versions.iter().map(|it| (it.hash, &it.plan, &it.targets)).collect();
    let notes = within.notes.and_then(|notes| notes.of_run(log.root));
    let context = Context { evidence, log, source, reused, notes };
    let mut own = Tally::default();
    let attempts = cells::check(&context, &versions, (&last.cells, claims), &mut own)?;
    if let Some(notes) = notes {
        own.events = notes.counts.events;
        own.episodes = notes.counts.episodes;
        own.blobs.extend(&notes.counts.blobs);
    }
    let counts = || Counts { events: own.events, episodes: own.episodes, blobs: own.blobs.iter().copied().collect() };
    let counts = own.findings.is_empty().then(counts);
    tally.merge(own);
    Ok((attempts, counts))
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
    let is_notarized = log.notarized.is_some() && log.closed.is_some();
    let is_being_written = open || (is_notarized && !evidence.has(layout::NOTARY));
    let unread: HashSet<_> = tally.deferred.iter().flat_map(|rest| rest.journals(&contents.plan)).collect();
    let unread_logs = log.logs.is_some() && contents.samples().is_none();
    for file in evidence.files() {
        let blob = layout::blob_digest(file);
        let named = blob.is_some_and(|digest| tally.blobs.contains(&digest))
            || journals.contains(file)
            || unread.contains(file);
        if named || own.contains(&file) || (file == layout::NOTARY && is_notarized) {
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
            None if is_being_written && file.ends_with(layout::PARTIAL) => leftovers.push(file.to_owned()),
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
        contents.log.closed.as_ref().filter(|_| contents.samples().is_some() || !contents.plan.study.logs)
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
