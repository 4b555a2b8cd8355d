//! What a reviewer asks about a study besides its numbers. `report.html` and the manifest both state it.
//!
//! ```text
//! deviations  where the run or its analysis left the plan
//! prompts     what the models were told
//! changes     how two settings differ, field by field
//! html        all of it as sections of the report
//! ```

mod changes;
mod deviations;
mod html;
mod prompts;

pub use changes::Change;
pub use deviations::Deviation;
pub use prompts::PromptText;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

use sealrun_analysis::analysis::Analysis;
use sealrun_core::{
    Result,
    journal::Digest,
    plan::{Plan, Rules},
    verify::{StampCode, VerifiedRun},
};

/// The most entries in one list. A grid can have a prompt for each of its points.
const MAX_ENTRIES: usize = 200;

/// How a study was registered, what it did, and where it left its plan.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct StudyDesign {
    /// How the plan was fixed.
    pub registration: Standing,
    /// Each way in which the run or this analysis left that plan.
    pub deviations: Vec<Deviation>,
    /// Each prompt once. The tasks' own inputs are in the evidence.
    pub prompts: Vec<PromptText>,
    /// What each arm changed, against the baseline.
    pub arms: Vec<ArmChanges>,
    /// How many prompts and changes are left out, since a list has at most 200.
    pub not_listed: usize,
}

/// How a plan was fixed.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Standing {
    /// What the stamps say of it.
    pub standing: String,
    /// The hash of the registration's file, if the run has one.
    pub hash: Option<Digest>,
    /// The hash of the plan that the run began with, before any amendment.
    pub plan: Digest,
    /// The time in a third party's timestamp.
    pub timestamp: Option<String>,
}

/// How one arm differs from the baseline.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ArmChanges {
    /// Its name.
    pub arm: String,
    /// Whether it is the baseline, which changes nothing.
    pub baseline: bool,
    /// `before` is the baseline's value.
    pub changes: Vec<Change>,
}

impl StudyDesign {
    /// There is none for the plain analysis of a run under rules version 1, whose outputs must stay as they were.
    pub(super) fn of(run: &VerifiedRun, analysis: &Analysis) -> Result<Option<Self>> {
        if run.rules() == Rules::V1 && !analysis.is_bounded() {
            return Ok(None);
        }
        let mut design = Self {
            registration: Standing::of(run, analysis),
            deviations: deviations::of(run, analysis)?,
            prompts: prompts::of(run.plan()),
            arms: arms(run.plan()),
            not_listed: 0,
        };
        let changes = design.deviations.iter_mut().map(|it| &mut it.changes);
        let changes = changes.chain(design.arms.iter_mut().map(|it| &mut it.changes));
        design.not_listed = changes.map(cut).sum::<usize>() + cut(&mut design.prompts);
        Ok(Some(design))
    }
}

/// Shortens a list, and tells by how many entries.
fn cut<T>(list: &mut Vec<T>) -> usize {
    list.drain(MAX_ENTRIES.min(list.len())..).count()
}

impl Standing {
    fn of(run: &VerifiedRun, analysis: &Analysis) -> Self {
        use StampCode::*;
        let codes = [SealedByAuthor, Timestamped, UnknownAuthority, RegistrationNotVerifiable, NotPreregistered];
        let stamps = analysis.stamps.iter().filter(|stamp| codes.contains(&stamp.code));
        // A merged run has the registration that all its shards have.
        let hash = run.registration().and_then(|_| run.run_logs().find_map(|log| log.created.registration));
        Self {
            standing: Vec::from_iter(stamps.map(|stamp| stamp.message.as_str())).join("; "),
            hash,
            plan: run.shards().first().unwrap_or(run).created().plan,
            timestamp: run.registration().and_then(|registration| registration.time()),
        }
    }
}

fn arms(plan: &Plan) -> Vec<ArmChanges> {
    let mut found: IndexMap<_, _> = plan.study.arms.iter().map(|arm| (arm, changes::Changes::default())).collect();
    let treated = plan.setups.iter().zip(plan.baselines()).filter(|(setup, _)| setup.arm != plan.study.baseline);
    for (setup, baseline) in treated {
        if let Some((changes, baseline)) = found.get_mut(&setup.arm).zip(baseline) {
            changes.add_setups(&plan.setups[baseline], setup);
        }
    }
    let of_arm = |(arm, changes): (&String, changes::Changes)| ArmChanges {
        arm: arm.clone(),
        baseline: *arm == plan.study.baseline,
        changes: changes.into_list(),
    };
    found.into_iter().map(of_arm).collect()
}
