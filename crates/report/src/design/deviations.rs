//! Where a run or its analysis left the plan that the run began with.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::changes::{Change, Changes};
use sealrun_analysis::analysis::Analysis;
use sealrun_core::{
    Error, Result,
    event::Amended,
    journal::Digest,
    json,
    plan::{MAX_PLAN_BYTES, Plan, Task},
    text,
    verify::{StampCode, VerifiedRun},
};

/// The stamps that tell of a deviation. Amendments have stamps too, but are described in full here.
const STAMPS: [StampCode; 7] = [
    StampCode::MixedScorers,
    StampCode::RevisionWaived,
    StampCode::ModelWaived,
    StampCode::DeclaredMeanings,
    StampCode::Forked,
    StampCode::Rescored,
    StampCode::NotPreregistered,
];

/// One way in which a run or its analysis left the plan.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Deviation {
    /// What kind, as the code of its stamp.
    pub code: StampCode,
    /// What happened, with any reason for a waiver.
    pub summary: String,
    /// The author's reason for an amendment.
    pub reason: Option<String>,
    /// What changed in the plan.
    pub changes: Vec<Change>,
}

/// Every deviation: the amendments in their order, and then the rest.
pub fn of(run: &VerifiedRun, analysis: &Analysis) -> Result<Vec<Deviation>> {
    let mut deviations = Vec::new();
    // The shards of a merged run each have the same amendment.
    let mut seen = HashSet::new();
    for (_, part) in run.without_labels().with_sources() {
        let log = part.run_log();
        for ((_, amended), before) in log.amendments.iter().zip(log.plans()) {
            if seen.insert((before, amended.plan, &amended.reason)) {
                deviations.push(of_amendment(part, before, amended)?);
            }
        }
    }
    // Missing cells are a deviation unless the plan's own rule dealt with them.
    let is_deviation = |code| STAMPS.contains(&code) || (code == StampCode::MissingCells && analysis.is_bounded());
    for stamp in analysis.stamps.iter().filter(|stamp| is_deviation(stamp.code)) {
        let mut changes = Changes::default();
        if stamp.code == StampCode::NotPreregistered {
            changes.add(
                "analysis",
                &json::to_value(&run.plan().study.analysis),
                &json::to_value(analysis.carried_out()),
            );
        }
        let summary = stamp.message.clone();
        deviations.push(Deviation { code: stamp.code, summary, reason: None, changes: changes.into_list() });
    }
    Ok(deviations)
}

fn of_amendment(run: &VerifiedRun, before: Digest, amended: &Amended) -> Result<Deviation> {
    let again = if amended.rescores { ", and all were scored again" } else { "" };
    Ok(Deviation {
        code: StampCode::Amended,
        summary: format!("the plan was amended after {}{again}", text::count(amended.outcomes, "outcome")),
        reason: Some(amended.reason.clone()),
        changes: between(&stored_plan(run, before)?, &stored_plan(run, amended.plan)?),
    })
}

fn stored_plan(run: &VerifiedRun, hash: Digest) -> Result<Plan> {
    let read = run.evidence().stream_blob(hash, MAX_PLAN_BYTES, Plan::read)?;
    let changed = || Error::new("the run has changed since it was verified").hint("see `audit verify`");
    read.ok().and_then(Result::ok).ok_or_else(changed)
}

/// Targets and hidden tests appear only as the hash of them all, since outputs are published and those may be withheld.
fn between(before: &Plan, after: &Plan) -> Vec<Change> {
    let mut changes = Changes::default();
    changes.add("", &json::to_value(&before.study), &json::to_value(&after.study));

    let earlier: HashMap<_, _> = before.setups.iter().map(|setup| (setup.coordinates(), setup)).collect();
    for setup in &after.setups {
        earlier.get(&setup.coordinates()).into_iter().for_each(|earlier| changes.add_setups(earlier, setup));
    }
    let setups = [before, after].map(|plan| plan.setups.iter().map(|setup| setup.coordinates()).collect());
    add_members(&mut changes, "set-ups", setups);

    let shown = |task: &Task| {
        let mut fields = json::to_value(task);
        fields["target"] = Value::Null;
        fields
    };
    let earlier: HashMap<_, _> = before.tasks().map(|task| (&task.id, task)).collect();
    for (earlier, task) in after.tasks().filter_map(|task| Some((*earlier.get(&task.id)?, task))) {
        changes.add(&format!("task {}", task.id), &shown(earlier), &shown(task));
    }
    add_members(&mut changes, "tasks", [before, after].map(|plan| plan.tasks().map(|task| task.id.clone()).collect()));
    changes.into_list()
}

/// Adds the names that only one side has.
fn add_members(changes: &mut Changes, what: &str, [before, after]: [IndexSet<String>; 2]) {
    let removed = Vec::from_iter(before.difference(&after));
    let added = Vec::from_iter(after.difference(&before));
    changes.add(&format!("{what} (removed and added)"), &json!(removed), &json!(added));
}
