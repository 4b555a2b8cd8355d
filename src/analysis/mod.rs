//! From a verified run and its plan to the numbers, or to every reason why there are none.
//!
//! The task is the unit: cells that share a task are averaged first, and a method that would count
//! them as separate observations is refused.

mod contrast;
mod rehearsal;
mod results;
mod sql;
mod summary;
mod table;

pub(crate) use rehearsal::settle;
pub use results::{Analysis, Contrast, Decision, Refusal, RefusalCode, Summary};
pub use table::CellTable;

use indexmap::IndexMap;

use crate::{
    plan::{Adjust, AnalysisPlan},
    stats, text,
    verify::{Code, Verification, VerifiedRun},
};
use sql::Cells;

/// Runs the analysis that the run's plan fixed. It gives results only if the run is closed and
/// every cell is scored; otherwise it lists every problem.
pub fn analyze(run: &VerifiedRun) -> Result<Analysis, Vec<Refusal>> {
    let refusals = incomplete(run);
    if !refusals.is_empty() {
        return Err(refusals);
    }
    let (plan, table) = (&run.plan().study.analysis, CellTable::of_run(run));
    check_alpha(plan).map_err(|refusal| vec![refusal])?;
    let cells =
        Cells::load(table.columns(), run.cells().map(|cell| table.row(cell))).map_err(|refusal| vec![refusal])?;
    let (mut summaries, mut contrasts, mut refusals) = (Vec::new(), Vec::new(), Vec::new());
    for wanted in &plan.summaries {
        match summary::compute(&cells, wanted, plan.alpha) {
            Ok(groups) => summaries.extend(groups),
            Err(refusal) => refusals.push(refusal.within(&format!("the summary of `{}`", wanted.endpoint))),
        }
    }
    for wanted in &plan.contrasts {
        match contrast::compute(&cells, wanted, plan) {
            Ok(contrast) => contrasts.push(contrast),
            Err(refusal) => refusals.push(refusal.within(&format!("the contrast `{}`", wanted.name))),
        }
    }
    if !refusals.is_empty() {
        return Err(refusals);
    }
    adjust(&mut contrasts, plan);
    let mut statuses = IndexMap::new();
    run.cells().for_each(|cell| *statuses.entry(cell.status_word().to_owned()).or_default() += 1);
    statuses.sort_keys();
    Ok(Analysis {
        study: run.plan().study.name.clone(),
        run: run.id(),
        root: run.root(),
        plan: run.plan_hash(),
        stamps: run.stamps().to_vec(),
        alpha: plan.alpha,
        claims: plan.claims.clone(),
        cells: run.cells().len() as u64,
        failed_attempts: run.cells().map(|cell| cell.attempts.len() as u64 - 1).sum(),
        statuses,
        warnings: contrasts.iter().filter_map(contrast::warning).collect(),
        summaries,
        contrasts,
    })
}

impl Verification {
    /// [`analyze`]s the run if its evidence holds, and otherwise gives the findings as refusals.
    pub fn analyze(&self) -> Result<Analysis, Vec<Refusal>> {
        let findings = self.report.findings.iter().filter(|finding| finding.code != Code::UnknownSigner);
        let refusals = findings.map(|finding| {
            let seq = finding.seq.map(|seq| format!(", event {seq}")).unwrap_or_default();
            let message = format!("{}{seq}: {} ({})", finding.file, finding.message, finding.code);
            Refusal::new(RefusalCode::UnverifiedEvidence, message, "`audit verify RUN` has the details")
        });
        self.run().ok_or_else(|| refusals.collect()).and_then(|run| analyze(&run))
    }
}

fn incomplete(run: &VerifiedRun) -> Vec<Refusal> {
    let resume = "finish the run with `audit run STUDY --out RUN --resume`";
    let mut refusals = Vec::new();
    for (failed, code, what, hint) in [
        (false, RefusalCode::MissingCells, "not run to the end", resume),
        (true, RefusalCode::FailedCells, "failed, and so without a score", "`audit show RUN CELL` gives the cause"),
    ] {
        let unscored = run.cells().filter(|cell| !cell.is_scored() && cell.status().is_some() == failed);
        let labels: Vec<_> = unscored.map(|result| result.cell.label()).collect();
        let message = format!("{} {what}: {}", text::count(labels.len(), "cell"), text::list(&labels));
        refusals.extend((!labels.is_empty()).then(|| Refusal::new(code, message, hint)));
    }
    if refusals.is_empty() && !run.is_closed() {
        refusals.push(Refusal::new(RefusalCode::OpenRun, "the run is not closed", resume));
    }
    refusals
}

fn check_alpha(plan: &AnalysisPlan) -> Result<(), Refusal> {
    let refusal = || {
        Refusal::new(
            RefusalCode::InvalidPlan,
            format!("`alpha` is {}", plan.alpha),
            "give a level between 0 and 1, such as 0.05",
        )
    };
    if stats::is_level(plan.alpha) { Ok(()) } else { Err(refusal()) }
}

/// A test without a p-value still counts towards its family's size.
fn adjust(contrasts: &mut [Contrast], plan: &AnalysisPlan) {
    for (name, family) in &plan.families {
        let members: Vec<_> = contrasts.iter_mut().filter(|contrast| contrast.family == *name).collect();
        let raw: Vec<_> = members.iter().map(|contrast| contrast.p.unwrap_or(1.0)).collect();
        let adjusted = match family.adjust {
            Adjust::Holm => stats::holm(&raw),
            Adjust::None => raw,
        };
        for (contrast, p) in members.into_iter().zip(adjusted) {
            contrast.p_adjusted = contrast.p.map(|_| p);
            contrast.significant = p <= plan.alpha;
        }
    }
}
