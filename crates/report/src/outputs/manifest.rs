//! `manifest.json`: where a folder of outputs came from.

use schemars::JsonSchema;
use serde::Serialize;

use crate::StudyDesign;
use sealrun_analysis::analysis::{Analysis, GroupSize};
use sealrun_core::{
    event::Revision,
    journal::{Digest, RunId},
    plan::AnalysisPlan,
    verify::{Stamp, VerifiedRun},
};

/// Where a folder of outputs came from.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Manifest {
    /// The study's name.
    pub study: String,
    /// The run's id.
    pub run: RunId,
    /// The Merkle root that pins the evidence.
    pub root: Digest,
    /// The hash of the run's plan.
    pub plan: Digest,
    /// The hash of the analysis that was carried out.
    pub analysis: Digest,
    /// The fingerprint of the key that sealed the run.
    pub signer: String,
    /// Each code revision that the run or the import was made with.
    pub revisions: Vec<Revision>,
    /// The code that made these outputs. No other file names it.
    pub analyzer: Revision,
    /// The seeds that each task was run with.
    pub seeds: Vec<u64>,
    /// The seed of the bootstrap and of the permutation test.
    pub bootstrap_seed: u64,
    /// The cells of each model and arm.
    pub groups: Vec<GroupSize>,
    /// Attempts that ended in a failure.
    pub failed_attempts: u64,
    /// What a reader must know.
    pub stamps: Vec<Stamp>,
    /// The analysis, with its shorthands written out.
    pub carried_out: AnalysisPlan,
    /// The registration, the deviations, the prompts and the arms. A run under rules version 1 has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub design: Option<StudyDesign>,
}

impl Manifest {
    pub(super) fn new(run: &VerifiedRun, analysis: &Analysis, analyzer: Revision, design: Option<StudyDesign>) -> Self {
        let starts = run.starts().map(|start| &start.revision);
        let mut revisions: Vec<_> = starts.chain(run.importer()).cloned().collect();
        revisions.dedup();
        Self {
            study: analysis.study.clone(),
            run: analysis.run,
            root: analysis.root,
            plan: analysis.plan,
            analysis: analysis.analysis,
            signer: run.key().fingerprint().to_string(),
            revisions,
            analyzer,
            seeds: run.plan().study.seeds.clone(),
            bootstrap_seed: analysis.carried_out().bootstrap.seed,
            groups: analysis.groups.clone(),
            failed_attempts: analysis.failed_attempts,
            stamps: analysis.stamps.clone(),
            carried_out: analysis.carried_out().clone(),
            design,
        }
    }
}
