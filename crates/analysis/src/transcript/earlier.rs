//! The steps that an attempt goes on from: those before a fork, or the work that it only scores.
//!
//! They are another journal's, so a query or an export, which count each step once, leave them out. The exception is a
//! reused cell's work: without it, a count over the run would cover only its new cells.

use super::{Attempt, Earlier, Kind, Transcript, executed};
use sealrun_core::{
    Result,
    event::Event,
    plan::Fork,
    verify::{CellResult, VerifiedRun},
};

/// Gives each attempt of the cell what came before it.
pub fn add(run: &VerifiedRun, result: CellResult, transcript: &mut Transcript) -> Result<()> {
    let inherited = match (run.source(), run.plan().fork()) {
        (Some(source), Some(fork)) => before_fork(source, fork)?,
        _ => before_rescore(run, result)?,
    };
    let mut work = None;
    for attempt in &mut transcript.attempts {
        attempt.earlier = inherited.clone();
        attempt.earlier.extend(work.clone().filter(|_| attempt.rescores));
        if !attempt.rescores {
            let end =
                attempt.steps.iter().position(|step| step.kind == Kind::Score && step.heading.starts_with("outcome"));
            let steps = attempt.steps[..end.map_or(attempt.steps.len(), |end| end + 1)].to_vec();
            let title = format!("The work of attempt {}", attempt.number);
            work = Some(Earlier { title, is_source: false, steps, meters: attempt.meters.clone() });
        }
    }
    Ok(())
}

/// The cell's own attempts. If it is reused, those that did its work come first, and its own are numbered on from them.
pub fn with_reused_work(run: &VerifiedRun, result: CellResult) -> Result<Transcript> {
    fn with_work(run: &VerifiedRun, result: CellResult) -> Result<Transcript> {
        let mut transcript = executed::transcript(run, result)?;
        if let Some((source, theirs)) = run.work_of(result.cell) {
            let before = with_work(source, theirs)?.attempts;
            transcript.attempts.iter_mut().for_each(|attempt| attempt.number += before.len() as u32);
            transcript.attempts.splice(..0, before);
        }
        Ok(transcript)
    }
    if run.source().is_some() { executed::transcript(run, result) } else { with_work(run, result) }
}

fn before_fork(source: &VerifiedRun, fork: &Fork) -> Result<Vec<Earlier>> {
    let Some(result) = source.cells().find(|result| result.cell.id == fork.cell) else { return Ok(Vec::new()) };
    let Some(forked) = result.attempts.iter().find(|attempt| attempt.number == fork.attempt) else {
        return Ok(Vec::new());
    };
    let is_made_anew = |(_, event): &(u64, Event)| match event {
        Event::GenerationStarted(started) => started.call >= fork.call,
        event => event.asked().is_some_and(|(call, _)| call >= fork.call),
    };
    let cut = source.events(result.cell, forked)?.into_iter().find(is_made_anew).map_or(u64::MAX, |(seq, _)| seq);
    let Some(mut attempt) = whole(source, result)?.into_iter().find(|attempt| attempt.number == fork.attempt) else {
        return Ok(Vec::new());
    };
    // The messages within that request are the last that the source's model was told.
    attempt.steps.retain(|step| step.seq < cut || (step.seq == cut && !step.numbered));
    Ok(parts(attempt, format!("Before the fork at event {}, in run {}", fork.at, source.id())))
}

fn before_rescore(run: &VerifiedRun, ours: CellResult) -> Result<Vec<Earlier>> {
    let Some((source, result)) = run.work_of(ours.cell) else { return Ok(Vec::new()) };
    let title = format!("The work and its old scores, in run {}", source.id());
    Ok(whole(source, result)?.pop().map(|last| parts(last, title)).unwrap_or_default())
}

fn whole(run: &VerifiedRun, result: CellResult) -> Result<Vec<Attempt>> {
    let mut transcript = executed::transcript(run, result)?;
    add(run, result, &mut transcript).map(|()| transcript.attempts)
}

/// An attempt of a source, after all that came before it there.
fn parts(attempt: Attempt, title: String) -> Vec<Earlier> {
    let own = Earlier { title, is_source: true, steps: attempt.steps, meters: attempt.meters };
    attempt.earlier.into_iter().map(|part| Earlier { is_source: true, ..part }).chain([own]).collect()
}
