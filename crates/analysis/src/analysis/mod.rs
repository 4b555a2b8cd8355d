//! From a verified run and its plan to the numbers, or to every reason why there are none.
//!
//! ```text
//! frame     the cells as columns, matched against the design
//! flags     the scan's columns; if it flags a pass, `strict` takes the later steps again with that as a failure
//! reads     derived columns; a cell that lacks a value which the plan reads is missing
//! checks    the plan's own conditions
//! missing   its rule for missing cells
//! prepare   each statistic picks its cells and checks them, and gives a job
//! bounds    instead of the last two: the worst and the best case, whatever the missing cells hold
//! ```
//!
//! Jobs can't fail, and run only if nothing was refused. A study is loaded by taking the same steps,
//! short of the jobs, on made-up cells.
//!
//! The task is the unit: cells that share a task are averaged first, and a method that would count
//! them as separate observations is refused.

mod agreement;
mod behind;
mod bounds;
mod checks;
mod contrast;
mod corrected;
mod counts;
mod curves;
mod defaults;
mod endings;
mod evidence;
mod failures;
mod flags;
pub(crate) mod frame;
mod gate;
mod missing;
mod power;
pub(crate) mod ranges;
mod ranking;
mod reads;
mod refusal;
mod regression;
mod rehearsal;
mod results;
mod row;
mod rows;
mod sample_table;
mod samples;
mod select;
mod shares;
mod shorthand;
mod sql;
pub(crate) mod standings;
mod strict;
mod summary;
mod table;
mod units;
mod warnings;

pub use behind::{Part, Selection};
pub use bounds::ranges_needed;
pub use bounds::{StatedRange, analyze_bounds};
pub(crate) use contrast::default_interval;
pub use endings::EndingCounts;
pub use endings::Endings;
pub(crate) use evidence::unverified;
pub use flags::{FlaggedScore, ScanSummary};
pub use power::{Given, LabelNeed, PowerReport, Size};
pub use refusal::{Refusal, RefusalCode};
pub use rehearsal::{check_columns, settle, settle_on_logs};
pub use results::*;
pub use row::Row;
pub use rows::{CellName, Rows};
pub use sample_table::SampleTable;
pub use sealrun_stats::{LabelDesign, power::Design};
pub use table::CellTable;
pub(crate) use units::is_binary;
pub(crate) use warnings::interval as interval_warning;

use rayon::prelude::*;

use frame::Frame;
use refusal::Refusals;
use sealrun_core::{
    journal::Digest,
    json,
    labels::RaterKind,
    plan::{AnalysisPlan, LabelPlan},
    verify::{Labelling, Stamp, StampCode, VerifiedRun},
};

/// Runs the analysis that the run's plan fixed, or lists every reason why it gives no results.
pub fn analyze(run: &VerifiedRun) -> Result<Analysis, Vec<Refusal>> {
    carry_out(run, planned(run)?, run.stamps().to_vec())
}

/// A run's planned analysis with a sample that was chosen after the run, and with its score's results corrected by the
/// labels of `kind`.
pub fn planned_with_sample(
    run: &VerifiedRun,
    name: &str,
    sample: LabelPlan,
    kind: RaterKind,
) -> Result<AnalysisPlan, Vec<Refusal>> {
    let plain = planned(run)?;
    let asked = AnalysisPlan { labels: [(name.to_owned(), sample)].into(), ..plain.clone() };
    let sample = settle(run.plan(), asked, Some(run))?.labels.swap_remove(name).unwrap_or_default();
    settle(run.plan(), defaults::with_sample(plain, name, sample, kind), Some(run))
}

/// Refuses to have a sample labelled on another scale than its score has.
pub fn check_samples(run: &VerifiedRun, plan: &AnalysisPlan) -> Result<(), Vec<Refusal>> {
    let mut frame = frame_of(run)?;
    let mut refusals = Refusals::default();
    flags::attach(run, plan, &mut frame, &mut refusals);
    samples::add_columns(&mut frame, plan);
    reads::derive(&mut frame, plan, &mut refusals);
    samples::check_scales(&frame, plan, &mut refusals);
    refusals.into_result()
}

/// The analysis that the plan of a whole run fixed, with its defaults written out.
pub fn planned(run: &VerifiedRun) -> Result<AnalysisPlan, Vec<Refusal>> {
    evidence::wholeness(run)?;
    let given = run.labelling().map_or(&run.plan().study.analysis, Labelling::analysis).clone();
    let is_settled = run.samples().is_none() && run.labelling().is_none_or(Labelling::is_planned);
    let plan = if is_settled { given } else { settle(run.plan(), given, Some(run))? };
    evidence::pairwise_scores(run, &plan).map(|()| plan)
}

/// Runs another analysis than the plan's. Its results are stamped as not preregistered.
pub fn analyze_with(run: &VerifiedRun, other: &AnalysisPlan) -> Result<Analysis, Vec<Refusal>> {
    evidence::wholeness(run)?;
    let mut stamps = run.stamps().to_vec();
    Stamp::unregister(&mut stamps, "this is not the analysis that the run's plan fixed");
    let mut other = other.clone();
    // Sealed labels are answers to the questions that were asked, whatever another plan says.
    run.labelling().into_iter().for_each(|labelling| other.labels.clone_from(&labelling.analysis().labels));
    let other = settle(run.plan(), other, Some(run))?;
    evidence::pairwise_scores(run, &other)?;
    carry_out(run, other, stamps)
}

/// A run's cells as columns, unless it is a table that doesn't fit its design.
pub(crate) fn frame_of(run: &VerifiedRun) -> Result<Frame, Vec<Refusal>> {
    let mut refusals = Refusals::default();
    match (Frame::of_run(run, &mut refusals), refusals.into_list()) {
        (Some(frame), refusals) if refusals.is_empty() => Ok(frame),
        (_, refusals) => Err(refusals),
    }
}

/// What is left to compute of one result.
type Job<T> = Box<dyn FnOnce() -> T + Send>;

fn work<T: Send>(jobs: Vec<Job<T>>) -> Vec<T> {
    jobs.into_par_iter().with_max_len(1).map(|job| job()).collect()
}

/// All that was checked and is ready.
#[derive(Default)]
struct Prepared {
    checks: Vec<Check>,
    summaries: Vec<Job<Summary>>,
    contrasts: Vec<Job<Contrast>>,
    rankings: Vec<Job<Ranking>>,
    agreements: Vec<Agreement>,
    counts: Vec<Count>,
    gates: Vec<Gate>,
    regressions: Vec<Job<Regression>>,
    curves: Vec<Curve>,
}

/// Takes every step short of the statistics themselves. A frame of made-up cells has no `run`.
fn prepare(frame: &mut Frame, plan: &AnalysisPlan, run: Option<&VerifiedRun>, refusals: &mut Refusals) -> Prepared {
    let mut ready = Prepared::default();
    reads::settings(plan, refusals);
    samples::add_columns(frame, plan);
    reads::derive(frame, plan, refusals);
    reads::mark_missing(frame, plan, refusals);
    ready.checks = refusals.each("checks", &plan.checks, |_, wanted| checks::run(frame, wanted));
    missing::apply(frame, plan, refusals);
    let frame = &*frame;
    let names = summary::names(&plan.summaries);
    let summaries =
        refusals.each("summaries", &plan.summaries, |n, wanted| summary::prepare(frame, plan, wanted, &names[n]));
    ready.summaries = summaries.into_iter().flatten().collect();
    ready.contrasts = refusals.each("contrasts", &plan.contrasts, |_, wanted| contrast::prepare(frame, plan, wanted));
    ready.rankings = refusals.each("rankings", &plan.rankings, |_, wanted| ranking::prepare(frame, plan, wanted));
    ready.agreements = agreement::all(frame, plan, refusals);
    ready.counts = refusals.each("counts", &plan.counts, |n, wanted| counts::run(frame, n, wanted)).concat();
    ready.gates = refusals.each("gates", &plan.gates, |_, wanted| gate::run(frame, wanted)).concat();
    ready.regressions =
        refusals.each("regressions", &plan.regressions, |_, wanted| regression::prepare(frame, plan, wanted));
    ready.curves =
        refusals.each("curves", &plan.curves, |n, wanted| curves::run(frame, plan, (n, wanted), run)).concat();
    ready
}

fn carry_out(run: &VerifiedRun, plan: AnalysisPlan, mut stamps: Vec<Stamp>) -> Result<Analysis, Vec<Refusal>> {
    let mut refusals = Refusals::default();
    let mut own_stamps = evidence::drift(run, &plan, &mut refusals);
    evidence::openness(run, &plan, &mut refusals);
    own_stamps.extend(evidence::unlisted(run, &plan, &mut refusals));
    let Some(mut frame) = Frame::of_run(run, &mut refusals) else { return Err(refusals.into_list()) };
    let flagged = flags::attach(run, &plan, &mut frame, &mut refusals);
    let ready = prepare(&mut frame, &plan, Some(run), &mut refusals);
    refusals.into_result()?;

    let ((summaries, mut contrasts), regressions) =
        rayon::join(|| (work(ready.summaries), work(ready.contrasts)), || work(ready.regressions));
    contrast::adjust(&mut contrasts, &plan);
    own_stamps.extend(missing::stamp(&missing::groups(&frame), &plan));
    own_stamps.extend(samples::stamp(&frame, &plan));
    let is_all_corrected = plan.corrections().count() == plan.statistics();
    stamps.retain(|stamp| stamp.code != StampCode::UncorrectedJudge || !is_all_corrected);
    // Those that depend on the reader stay last.
    stamps.splice(0..0, own_stamps);
    let mut analysis = Analysis {
        checks: ready.checks,
        summaries,
        contrasts,
        rankings: work(ready.rankings),
        agreements: ready.agreements,
        counts: ready.counts,
        gates: ready.gates,
        regressions,
        curves: ready.curves,
        ..Analysis::empty(run, plan, frame, stamps)
    };
    analysis.add_warnings(run);
    if let Some(flagged) = flagged {
        analysis.add_strict_results(flagged);
    }
    Ok(analysis)
}

impl Analysis {
    /// All that is said of the run itself, with no result yet.
    fn empty(run: &VerifiedRun, plan: AnalysisPlan, frame: Frame, stamps: Vec<Stamp>) -> Self {
        Self {
            study: run.plan().study.name.clone(),
            run: run.id(),
            root: run.root(),
            plan: run.plan_hash(),
            analysis: Digest::of(&json::to_vec(&plan)),
            stamps,
            alpha: plan.alpha,
            claims: plan.claims.clone(),
            cells: frame.len() as u64,
            failed_attempts: evidence::failed_attempts(run),
            statuses: evidence::statuses(run),
            missing: plan.missing,
            groups: missing::groups(&frame),
            endings: evidence::endings(run),
            checks: Vec::new(),
            summaries: Vec::new(),
            contrasts: Vec::new(),
            rankings: Vec::new(),
            agreements: Vec::new(),
            counts: Vec::new(),
            gates: Vec::new(),
            regressions: Vec::new(),
            curves: Vec::new(),
            warnings: Vec::new(),
            source: Source { frame, plan, is_bounded: false, flagged_column: None },
        }
    }
}
