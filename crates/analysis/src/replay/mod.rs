//! Rebuilding trajectories offline, and showing where they depart from the journal.
//!
//! Replay feeds each journal's replies and tool results to the episode machine, as `verify` does.
//! Given a changed study, it feeds them to that study's machine instead, which shows what the
//! change would touch. It never calls a model or a tool.

pub mod json_diff;
pub mod program;
mod steps;
pub mod text_diff;
mod two_runs;

pub use program::Stray;
pub use two_runs::{CellDifference, Difference, PlanChange, difference, difference_of};

use std::{
    collections::{HashMap, HashSet},
    ops::ControlFlow,
};

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::Verification;
use sealrun_core::{
    Result,
    episode::{Mismatch, Retrace},
    event::{Event, RequestBodies},
    journal::layout,
    json,
    plan::{Cell, CellId, Plan, Targets},
    verify::{Attempt, Finding, FindingCode, Stamp, UnverifiedRun, Verdict, VerifiedRun},
};

/// What `audit replay --json` prints.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Replay {
    /// Nothing diverged, and the evidence verifies.
    pub ok: bool,
    /// `fails` if something diverged or the evidence is wrong.
    pub verdict: Verdict,
    /// Episodes that were rebuilt.
    pub episodes: u64,
    /// The first divergence of each episode that has one; where something was run, each of them.
    pub divergences: Vec<Divergence>,
    /// The rules for what was allowed to differ.
    pub ignored: Vec<String>,
    /// What is no divergence, and worth knowing.
    pub notes: Vec<String>,
    /// What verification found.
    pub findings: Vec<Finding>,
    /// The run's stamps.
    pub stamps: Vec<Stamp>,
}

/// The first place where a replay and a journal part.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Divergence {
    /// The cell.
    pub cell: CellId,
    /// Its coordinates: `task/model/arm/seed`.
    pub label: String,
    /// The attempt; none for a cell that only the changed study has.
    pub attempt: Option<u32>,
    /// The event at which they part; 0 for a cell that only one side has.
    pub seq: u64,
    /// What differs, in a few words.
    pub message: String,
    /// A unified diff, with `-` for what was recorded and `+` for what the replay gives.
    pub diff: String,
    /// Rules to ignore under which the two would be the same, if all that differs looks incidental.
    pub suggestions: Vec<String>,
}

/// Replays a run under its own plan.
pub fn replay(verification: &Verification) -> Result<Replay> {
    // Verification has driven the machine over every journal; only those that it disagreed with need a diff.
    let mismatched = |finding: &&Finding| {
        matches!(finding.code, FindingCode::LedgerMismatch | FindingCode::ReplayMismatch | FindingCode::ScoreMismatch)
    };
    let files: HashSet<_> =
        verification.report.findings.iter().filter(mismatched).map(|finding| &finding.file).collect();
    let mut divergences = Vec::new();
    if let Some(episodes) = verification.episodes.as_ref().filter(|_| !files.is_empty()) {
        for (cell, attempt) in
            episodes.attempts().filter(|(cell, attempt)| files.contains(&layout::episode(cell.id, attempt.number)))
        {
            divergences.extend(first_divergence(episodes, cell, attempt, None)?);
        }
    }
    let mut replay = Replay::new(verification, divergences);
    if let Some(run) = verification.run().filter(|run| run.plan().is_observed()) {
        let is_recording =
            run.plan().setups.iter().filter_map(|setup| setup.agent.as_ref()).any(|agent| agent.recording);
        let how = if is_recording { "give it after `--`" } else { "add --rerun-tools and --study" };
        replay.notes.push(format!("the program was NOT RUN, and only its books were rebuilt; to run it, {how}"));
        if is_recording && replay.ok {
            replay.ok = false;
            replay.verdict = Verdict::Unproved;
        }
    }
    Ok(replay)
}

/// Replays a run under the plan of a changed study. Evidence that is wrong is not compared with it.
pub fn replay_changed(verification: &Verification, plan: &Plan, targets: &Targets) -> Result<Replay> {
    let Some((run, episodes)) = verification.run().zip(verification.episodes.as_ref()) else {
        return replay(verification);
    };
    let plan = &plan.counterpart_of(run.shard());
    let changed: HashMap<CellId, &Cell> = plan.cells.iter().map(|cell| (cell.id, cell)).collect();
    let alone = |cell: &Cell, attempt, message: &str, sign| {
        Divergence::new(cell, attempt, 0, message.into(), format!("{sign}cell {}\n", cell.label()))
    };
    let attempts: Vec<_> = run.attempts().collect();
    let compared = attempts.into_par_iter().map(|(cell, attempt)| match changed.get(&cell.id) {
        Some(changed) => first_divergence(episodes, cell, attempt, Some((changed, targets))),
        None => Ok(Some(alone(cell, Some(attempt.number), "the changed study has no such cell", '-'))),
    });
    let mut divergences: Vec<_> = compared.filter_map(Result::transpose).collect::<Result<_>>()?;
    divergences
        .extend(run.cells().filter_map(|result| in_borrowed_work(&run, result.cell, changed.get(&result.cell.id)?)));
    let recorded: HashSet<CellId> = run.plan().cells.iter().map(|cell| cell.id).collect();
    let added = plan.cells.iter().filter(|cell| !recorded.contains(&cell.id));
    divergences.extend(added.map(|cell| alone(cell, None, "the run has no such cell", '+')));
    Ok(Replay::new(verification, divergences))
}

/// A rescored or a reused cell has only its scoring in this run's journals, and of a reused one not even the scores that
/// stand. So any change to the rest counts, whether or not it would have made a difference.
fn in_borrowed_work(run: &VerifiedRun, cell: &Cell, changed: &Cell) -> Option<Divergence> {
    run.work_of(cell)?;
    let found = |message, diff| Some(Divergence::new(cell, None, 0, message, diff));
    if let Some(what) = cell.why_not_work_of(changed) {
        return found(
            format!("its work is an earlier run's, and the study has changed {what}"),
            work_diff(cell, changed),
        );
    }
    let mut scorers = cell.setup.scorers.iter().filter(|it| it.kind.may_stand()).filter(|_| run.source().is_none());
    let scorer = scorers.find(|scorer| !cell.scores_alike(changed, scorer))?;
    let [before, after] = [cell, changed].map(|it| json!({"scorers": it.setup.scorers, "task": it.task}));
    found(format!("the scorer `{}` or its target has changed", scorer.name), json_diff::brief(&before, &after))
}

/// How two cells differ, apart from their scorers and their targets.
pub fn work_diff(before: &Cell, after: &Cell) -> String {
    let [before, after] = [before, after].map(|cell| {
        let mut whole = json::to_value(cell);
        whole["setup"]["scorers"] = Value::Null;
        whole["task"]["target"] = Value::Null;
        whole
    });
    json_diff::brief(&before, &after)
}

impl Replay {
    /// The result of a replay that found these divergences.
    pub fn new(verification: &Verification, divergences: Vec<Divergence>) -> Self {
        let report = &verification.report;
        let verdict = if divergences.is_empty() { report.verdicts.overall() } else { Verdict::Fails };
        let findings = report.findings.clone();
        let stamps = report.stamps.clone();
        Self {
            ok: verdict == Verdict::Holds,
            verdict,
            episodes: report.episodes,
            divergences,
            ignored: Vec::new(),
            notes: Vec::new(),
            findings,
            stamps,
        }
    }
}

impl Divergence {
    /// A divergence at event `seq` of an attempt.
    pub fn new(cell: &Cell, attempt: Option<u32>, seq: u64, message: String, diff: String) -> Self {
        Self { cell: cell.id, label: cell.label(), attempt, seq, message, diff, suggestions: Vec::new() }
    }
}

fn first_divergence(
    episodes: &UnverifiedRun,
    cell: &Cell,
    attempt: &Attempt,
    changed: Option<(&Cell, &Targets)>,
) -> Result<Option<Divergence>> {
    let (ref cell, known) = episodes.began(cell, attempt);
    let mut retrace = match changed {
        Some((changed, targets)) => Retrace::new(changed.clone(), episodes.known_with(changed, attempt, targets)),
        None => Retrace::new(cell.clone(), known),
    };
    let mut requests = RequestBodies::default();
    let mut found = None;
    episodes.visit_events(cell, attempt, |seq, event| {
        let parted = match retrace.step(&event) {
            Err(mismatch) => Some(describe(&mismatch, &event, &requests)),
            Ok(()) => changed.and_then(|changed| replaced_source(&event, [(cell, episodes.targets()), changed])),
        };
        if let Event::GenerationStarted(started) = &event {
            requests.follow(started);
        }
        found = parted.map(|(message, diff)| Divergence::new(cell, Some(attempt.number), seq, message, diff));
        if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    let overdue = retrace.overdue().filter(|_| attempt.sealed.lines > 0).map(|event| {
        let diff = json_diff::values(&Value::Null, &json::to_value(event));
        Divergence::new(
            cell,
            Some(attempt.number),
            attempt.sealed.lines,
            "the replay goes on past the journal's end".into(),
            diff,
        )
    });
    Ok(found.or(overdue))
}

/// `requests` are those before this event.
fn describe(mismatch: &Mismatch, recorded: &Event, requests: &RequestBodies) -> (String, String) {
    let kind = recorded.kind();
    let replayed = match mismatch {
        Mismatch::Event(replayed) => &**replayed,
        Mismatch::Input(expected) => {
            let diff = json_diff::values(&json::to_value(recorded), &Value::Null);
            return (format!("the replay expects {expected}, where the journal has `{kind}`"), diff);
        }
    };
    if let (Event::GenerationStarted(recorded), Event::GenerationStarted(replayed)) = (recorded, replayed) {
        let [before, after] = [recorded, replayed].map(|started| {
            let body = requests.clone().follow(started).to_vec();
            json::parse(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into())
        });
        let diff = json_diff::values(&before, &after);
        if !diff.is_empty() {
            return ("the request differs".into(), diff);
        }
    }
    let message = match replayed.kind() {
        same if same == kind => format!("`{kind}` differs"),
        other => format!("the replay gives `{other}`, where the journal has `{kind}`"),
    };
    (message, json_diff::values(&json::to_value(recorded), &json::to_value(replayed)))
}

/// A recorded input can't stand for what another script, tool or scorer would have given.
fn replaced_source(event: &Event, sides: [(&Cell, &Targets); 2]) -> Option<(String, String)> {
    let source = |(cell, targets): (&Cell, &Targets)| {
        let setup = &cell.setup;
        let workspace = &cell.task.workspace;
        Some(match event {
            Event::GenerationStarted(_) => {
                let sources: Vec<_> = setup
                    .models()
                    .map(|model| model.function.as_ref().map_or(json!(model.source), |it| json!(it)))
                    .collect();
                ("source of the replies".to_owned(), json!(sources))
            }
            Event::EnvironmentReady(_) => (
                "environment".into(),
                json!({"workspace": workspace, "sandbox": setup.sandbox, "servers": setup.servers, "observer": setup.observer, "harbor": cell.task.harbor}),
            ),
            Event::StateRead(_) => ("reading of the state".into(), json!(setup.state_tools)),
            Event::InterventionFinished(_) => (
                "intervention".into(),
                json!({"intervention": setup.intervention, "system": cell.system(), "input": cell.input()}),
            ),
            Event::ProgramStarted(_) if setup.agent.is_some() => (
                "agent".into(),
                json!({"agent": setup.agent, "system": cell.system(), "input": cell.input(), "source": setup.model.source}),
            ),
            Event::ProgramStarted(_) => {
                let task = json!({"input": cell.asked(), "labels": cell.task.labels});
                ("program".into(), json!({"program": setup.program, "settings": setup.settings, "task": task}))
            }
            Event::ToolAdmitted(admitted) => {
                let tool = cell.tools().find(|tool| tool.name == admitted.name);
                let runner = tool.map(|tool| {
                    json!({"kind": tool.kind, "timeout_ms": tool.timeout_ms, "max_output_bytes": tool.max_output_bytes})
                });
                (format!("tool `{}`", admitted.name), json!(runner))
            }
            Event::ScorerFinished(finished) => {
                let scorer = setup.scorers.iter().find(|spec| spec.name == finished.scorer);
                let hash = cell.task.target;
                let given = json!({"scorer": scorer, "target": targets.get(hash), "hidden": targets.hidden(hash), "tests": cell.task.tests});
                (format!("scorer `{}`", finished.scorer), given)
            }
            _ => return None,
        })
    };
    let (what, before) = source(sides[0])?;
    let (_, after) = source(sides[1])?;
    (before != after).then(|| {
        (
            format!("the {what} has changed, so the recorded result may no longer be true"),
            json_diff::values(&before, &after),
        )
    })
}
