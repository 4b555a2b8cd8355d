//! Deliberate changes to an open run: another plan, or an early end.

use std::{collections::HashMap, path::Path};

use super::{
    notarizing,
    reopen::{Reopened, device_for},
};
use crate::{notary::Notary, revision, study::Study, tools};
use sealrun_analysis::replay::json_diff;
use sealrun_core::{
    Error, Result,
    event::{Amended, AttemptPaused, RunClosed, RunEvent},
    journal::{Digest, line::Position},
    notary::Opening,
    plan::{Cell, Rules, Shard, Targets, Task},
    verify::CellResult,
};
use sealrun_store::{keys::Signer, random, secrets::mask::Masker};

/// What an amendment did.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Amendment {
    /// The first thing that changed, with its diff.
    pub change: String,
    /// How many cells had an outcome.
    pub outcomes: u64,
    /// The next resume scores them all again.
    pub rescores: bool,
    /// How many cells the plan has now.
    pub cells: u64,
    /// Which part of its study the run is, if it is a shard.
    pub shard: Option<Shard>,
    /// The run has a notary, which its resume needs too.
    pub has_notary: bool,
}

/// Puts the plan of `study` in force for the rest of the open run in `out`. A cell that has been run
/// must stay, with its scores' names and all but its scorers, its target and its labels. If those change, all cells
/// are scored again.
pub async fn amend(out: impl AsRef<Path>, study: &Study, reason: &str, signer: &Signer) -> Result<Amendment> {
    let opened = Reopened::open(out.as_ref(), signer, device_for(out.as_ref()).await?, "amended")?;
    require_open(&opened)?;
    let earlier = study.reloaded(opened.run.rules().into())?;
    let study = earlier.as_ref().unwrap_or(study);
    let plan = study.plan().to_bytes();
    let run = &opened.run;
    let reason = checked_reason(reason, Some(study))?;
    if run.source().is_some() || run.plan().is_observed() != study.plan().is_observed() {
        return Err(opened.refuse("it builds on another run, or has another kind of agent").hint("make a new run"));
    }
    if run.plan().study.reuse.runs != study.plan().study.reuse.runs {
        return Err(opened.refuse("an amendment can't change which runs it reuses").hint("make a new run"));
    }
    let keys = study.connections.values().filter_map(|(_, connection)| connection.key());
    if let Some(name) = [study.masker(), Masker::new(keys)]
        .iter()
        .find_map(|masker| masker.find_distinct(&plan).or(masker.find_distinct(&study.targets_blob)))
    {
        return Err(opened.refuse(&format!("the study holds the value of {name}")).hint("take the secret out"));
    }
    let unchanged = || {
        opened
            .refuse("the study has the plan that is in force")
            .hint("`audit run --resume` goes on with it; a budget or an address needs no amendment")
    };
    let change = describe_change(&opened, study).ok_or_else(unchanged)?;
    if let Some(shard) = run.shard()
        && (shard.why_it_cannot_split(study.plan()).is_some()
            || !run.plan().has_only_attempts_changed_in(&study.plan().part(Some(shard))))
    {
        let hint = "all shards must keep one plan; after their merge, `audit rescore` can repair a scorer";
        return Err(opened
            .refuse(&format!("a shard can change only `max_attempts` and `meanings`\n{change}"))
            .hint(hint));
    }
    let amended: HashMap<_, _> = study.plan().cells.iter().map(|cell| (cell.id, cell)).collect();
    for (cell, attempt) in run.attempts() {
        let hint =
            "an amendment can add cells, attempts or an analysis, and repair a scorer; anything else is a new run";
        let refuse =
            |what: String| opened.refuse(&format!("{} has been run, and {what}\n{change}", cell.label())).hint(hint);
        let now = amended.get(&cell.id).ok_or_else(|| refuse("the study no longer has it".into()))?;
        let binding = attempt.status.is_none_or(|status| !status.earns_attempt());
        if let Some(what) = run.began(cell, attempt).1.changed_in(now).filter(|_| binding) {
            return Err(refuse(format!("the study changes {what}")));
        }
    }
    let outcomes =
        run.cells().filter(|cell| cell.attempts.iter().any(|attempt| attempt.episode.has_outcome)).count() as u64;
    let changes_scores = |result: CellResult| {
        // A scorer that has only ever failed is simply repaired.
        let has_scores = result.attempts.iter().any(|it| it.status.is_none() || !it.episode.scores.is_empty());
        has_scores && !is_scored_alike([(result.cell, run.targets()), (amended[&result.cell.id], study.targets())])
    };
    let rescores = run.rules() != Rules::V1 && run.cells().any(changes_scores);
    let journal = opened.repair()?;
    let hash = Digest::of(&plan);
    opened.dir.put_blob(study.plan().study.targets, &study.targets_blob)?;
    opened.dir.put_blob(hash, &plan)?;
    journal
        .append_checkpointed(vec![
            Amended {
                plan: hash,
                reason,
                outcomes,
                rescores,
                revision: revision::of_study(&study.dir(), &study.path()),
                salt: random::salt(),
            }
            .into(),
        ])
        .await?;
    Ok(Amendment {
        change,
        outcomes,
        rescores,
        cells: study.plan().part(run.shard()).cells.len() as u64,
        shard: run.shard(),
        has_notary: run.created().notary.is_some(),
    })
}

/// Whether a cell has the same scorers and the same answer key in both plans. The hashes of targets can't tell, since
/// one more task changes them all.
fn is_scored_alike(sides: [(&Cell, &Targets); 2]) -> bool {
    let [before, after] =
        sides.map(|(cell, targets)| (targets.exact(cell.task.target), targets.hidden(cell.task.target)));
    let [(old, _), (new, _)] = sides;
    let new = Cell { task: Task { target: old.task.target, ..(*new.task).clone() }.into(), ..new.clone() };
    before == after && old.setup.scorers.iter().all(|scorer| old.scores_alike(&new, scorer))
}

/// Ends the open run in `out` as it stands, and returns its last event.
pub async fn close(out: impl AsRef<Path>, reason: &str, signer: &Signer) -> Result<RunClosed> {
    close_at_notary(out, reason, signer, None).await
}

/// The same for a run that has a notary. If the run is closed and only lacks the notary's closing, this fetches that.
pub async fn close_at_notary(
    out: impl AsRef<Path>,
    reason: &str,
    signer: &Signer,
    notary: Option<&Notary>,
) -> Result<RunClosed> {
    let opened = Reopened::open(out.as_ref(), signer, device_for(out.as_ref()).await?, "closed")?;
    let run = &opened.run;
    if let Some((_, closed)) = run.run_log().closed.as_ref().filter(|_| run.awaits_closing()) {
        return notarizing::complete_close(&opened, notary).await.map(|_| closed.clone());
    }
    require_open(&opened)?;
    let reason = checked_reason(reason, None)?;
    let notary = notarizing::own_notary(&opened, notary).await?;
    if let Some(notary) = notary {
        notary.open(&Opening::of(run.created(), run.first_name())).await?;
    }
    let journal = opened.repair()?;
    let notarized = notarizing::store_receipts(notary, run.created(), &opened.dir).await?.map(RunEvent::from);
    let open = run.attempts().filter(|(_, attempt)| attempt.status.is_none() && attempt.sealed.lines > 0);
    let pins = open.map(|(cell, attempt)| {
        let Position { lines, head, .. } = attempt.sealed;
        RunEvent::from(AttemptPaused { cell: cell.id, attempt: attempt.number, lines, head, salt: random::salt() })
    });
    let scored = run.scored() as u64;
    let unscored = run.cells().len() as u64 - scored;
    let closed = RunClosed { scored, unscored, reason: Some(reason), salt: random::salt() };
    let root = journal.append_checkpointed(pins.chain(notarized).chain([closed.clone().into()]).collect()).await?;
    tools::forget(run.id());
    notarizing::store_closing(notary, run.created(), &opened.dir, root).await.map(|()| closed)
}

fn require_open(opened: &Reopened) -> Result<()> {
    if opened.has_close() {
        Err(opened.refuse("it is closed, and so never changes").hint("start a new run"))
    } else {
        Ok(())
    }
}

/// A reason for the journal, with any secret masked. A study adds the secrets of the `.env` files beside it.
pub fn checked_reason(reason: &str, study: Option<&Study>) -> Result<String> {
    let mut reason = reason.trim().to_owned();
    study.map_or_else(Masker::of_surroundings, Study::masker).mask_text(&mut reason);
    let wrong = || {
        Error::new("the reason is empty, or longer than 2,000 bytes")
            .hint("say why in a sentence; every reader of the run will see it")
    };
    (1..=2000).contains(&reason.len()).then_some(reason).ok_or_else(wrong)
}

/// The first thing in which the study differs from the plan in force, as a diff.
pub(super) fn describe_change(opened: &Reopened, study: &Study) -> Option<String> {
    let now = study.plan().counterpart_of(opened.run.shard());
    json_diff::plans([(opened.run.plan(), opened.run.targets()), (&now, study.targets())], ["in the run", "now"])
}
