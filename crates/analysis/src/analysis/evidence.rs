//! What an analysis asks of the run as a whole, whatever its statistics.

use indexmap::IndexMap;

use super::{EndingCounts, Endings, Refusal, RefusalCode, reads, refusal::Refusals};
use sealrun_core::{
    plan::{AnalysisPlan, Missing, Rules},
    text,
    verify::{FindingCode, Report, Stamp, StampCode, VerifiedRun},
};

/// The findings on evidence that doesn't verify.
pub fn unverified(report: &Report) -> Vec<Refusal> {
    let details = "`audit verify RUN` has the details";
    let again = "no waiver can fix evidence; run the study again";
    let findings = report.findings.iter().filter(|found| !found.code.is_distrust());
    let refusals = findings.map(|finding| {
        let (code, hint) = match finding.code {
            FindingCode::ChangedCode => (RefusalCode::MixedRevisions, again),
            FindingCode::Drift => (RefusalCode::ModelDrift, again),
            FindingCode::NoPreflight => (RefusalCode::BadPreflight, again),
            FindingCode::Unbalanced => {
                (RefusalCode::UnbalancedArms, "declare the difference in `vary`, and run the study again")
            }
            _ => (RefusalCode::UnverifiedEvidence, details),
        };
        let seq = finding.seq.map(|seq| format!(", event {seq}")).unwrap_or_default();
        Refusal::new(code, format!("{}{seq}: {} ({})", finding.file, finding.message, finding.code), hint)
    });
    refusals.collect()
}

/// Refuses each model that was not one and the same throughout, or gives its stamp if the plan waives that.
pub fn drift(run: &VerifiedRun, plan: &AnalysisPlan, refusals: &mut Refusals) -> Vec<Stamp> {
    let stamps = run.model_changes().into_iter().filter_map(|(name, change)| {
        let stamp = Stamp::of_model_change(name, &change, plan.waive.model.as_deref());
        if plan.waive.model.is_none() {
            let hint = "run the study again, or accept it in the plan with `waive = { model = \"why\" }`";
            refusals.push(Refusal::new(RefusalCode::ModelDrift, stamp.message, hint));
            return None;
        }
        Some(stamp).filter(|stamp| !run.stamps().contains(stamp))
    });
    stamps.collect()
}

pub fn wholeness(run: &VerifiedRun) -> Result<(), Vec<Refusal>> {
    let message = |cells| format!("these episodes were chosen, and {} are withheld", text::count(cells, "other cell"));
    let refusal =
        |cells| vec![Refusal::new(RefusalCode::Disclosure, message(cells), "ask the author for the whole run")];
    run.undisclosed().map_or(Ok(()), |cells| Err(refusal(cells)))?;
    let part = |shard| format!("this is only shard {shard} of its study");
    let refusal = |shard| vec![Refusal::new(RefusalCode::Shard, part(shard), "join the shards with `audit merge`")];
    run.shard().map_or(Ok(()), |shard| Err(refusal(shard)))
}

/// A rule for missing cells must not let an author look at a run and then choose where to stop it unseen.
pub fn openness(run: &VerifiedRun, plan: &AnalysisPlan, refusals: &mut Refusals) {
    let unrun = run.cells().any(|cell| cell.status().is_none());
    let failed = run.cells().any(|cell| !cell.is_scored());
    let refused_anyway = failed && plan.missing == Missing::Refuse;
    if !run.is_closed() && !refused_anyway && (unrun || !failed) {
        let hint = "finish it with `audit run STUDY --out RUN --resume`, or give up the rest with `audit close RUN`";
        refusals.push(Refusal::new(RefusalCode::OpenRun, "the run is not closed", hint));
    }
}

/// A pairwise judge needs two finished cells, so only a rescore asks it.
pub fn pairwise_scores(run: &VerifiedRun, plan: &AnalysisPlan) -> Result<(), Vec<Refusal>> {
    let is_pairwise = |name: &String| run.plan().scorer_of(name).is_some_and(|scorer| scorer.kind.against().is_some());
    let Some(name) = reads::names(plan).into_iter().find(is_pairwise).filter(|_| !run.plan().rescores()) else {
        return Ok(());
    };
    let message = format!("`{name}` comes from a pairwise judge, which is asked once the run is finished");
    let hint = "run `audit rescore RUN --study STUDY --out RUN2`, and analyze that run";
    Err(vec![Refusal::new(RefusalCode::AwaitsRescore, message, hint)])
}

/// Samples that a log counts and doesn't name have no cell to take a value, so they can only be left out.
pub fn unlisted(run: &VerifiedRun, plan: &AnalysisPlan, refusals: &mut Refusals) -> Option<Stamp> {
    let lacking =
        Some(run.samples()?.logs.iter().map(|log| log.unlisted).fold(0, u64::saturating_add)).filter(|&n| n > 0)?;
    let message = format!("the logs lack {} that they count and don't name", text::count(lacking, "sample"));
    if plan.missing != Missing::DropTask {
        let hint = "import the whole logs, or leave those out with `missing = \"drop-task\"`";
        refusals.push(Refusal::new(RefusalCode::MissingCells, &message, hint));
    }
    Some(Stamp::new(StampCode::MissingCells, message))
}

pub fn failed_attempts(run: &VerifiedRun) -> u64 {
    let statuses = run.cells().flat_map(|cell| cell.attempts).filter_map(|attempt| attempt.status);
    statuses.filter(|status| !status.is_scored()).count() as u64
}

pub fn endings(run: &VerifiedRun) -> Vec<Endings> {
    // Version 1 doesn't record what a scorer read, and its outputs must stay as they were.
    if run.rules() == Rules::V1 {
        return Vec::new();
    }
    let mut counts = EndingCounts::new(run.plan());
    for result in run.cells() {
        if let Some((status, episode)) = result.status().zip(result.episode()) {
            counts.count(result.cell, status, episode.lacks_answer());
        }
    }
    counts.to_vec()
}

pub fn statuses(run: &VerifiedRun) -> IndexMap<String, u64> {
    let mut statuses = IndexMap::new();
    let logged = run.samples().into_iter().flat_map(|samples| &samples.rows).map(|row| row.status_word());
    for word in run.cells().map(|cell| cell.status_word()).chain(logged) {
        *statuses.entry(word.to_owned()).or_default() += 1;
    }
    statuses.sort_keys();
    statuses
}
