//! Raters' labels of a sample of a closed run's cells.
//!
//! The sample follows from the run's evidence root, which nobody knows before the run is closed. Each scored cell, in the
//! order of the ids, draws a ticket from ChaCha20, and the sample is the cells with the lowest tickets.

use std::collections::HashSet;

// This is the generator that `rand` offers under that name, and whose output it promises never to change.
use chacha20::{
    ChaCha20Rng,
    rand_core::{Rng, SeedableRng},
};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    journal::Digest,
    json::{self, is_default},
    plan::{AnalysisPlan, CellId, LabelPlan},
    text, words,
};

/// The most bytes of a [`LabelFile`].
pub const MAX_BYTES: u64 = 64 << 20;
/// The most cells in one sample.
pub const MAX_SAMPLE: u64 = 100_000;

/// The cells in the order of their tickets. A sample of any size is the start of this list.
pub fn draw(root: Digest, mut scored: Vec<CellId>) -> Vec<CellId> {
    let seed = Digest::of(format!("sealrun sample v1\n{root}\n").as_bytes());
    let mut generator = ChaCha20Rng::from_seed(*seed.as_bytes());
    scored.sort();
    let mut tickets: Vec<_> = scored.into_iter().map(|cell| (generator.next_u64(), cell)).collect();
    tickets.sort();
    tickets.into_iter().map(|(_, cell)| cell).collect()
}

/// The blob that a `labelled` event names.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LabelFile {
    /// The analysis that has the samples, unless it is the one that the labelled run's plan fixed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub analysis: Option<AnalysisPlan>,
    /// Who has labelled, and what.
    pub raters: Vec<Rater>,
}

/// One rater's labels.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rater {
    /// The name that the rater gave.
    pub name: String,
    /// What the rater declared itself to be.
    pub kind: RaterKind,
    /// For each sample, by its name, the label of each cell that this rater has labelled.
    #[serde(deserialize_with = "json::map")]
    pub labels: IndexMap<String, CellLabels>,
}

/// Labels by the ids of their cells.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct CellLabels(#[serde(deserialize_with = "json::map")] pub IndexMap<String, f64>);

words! {
    /// What a rater is.
    RaterKind {
        /// A human being.
        Person = "person",
        /// A model, or any other program.
        Model = "model",
    }
}

impl RaterKind {
    /// Both kinds.
    pub const ALL: [Self; 2] = [Self::Person, Self::Model];

    /// The column with this kind's labels of a sample. The two kinds never share one.
    pub fn column(self, sample: &str) -> String {
        match self {
            Self::Person => sample.to_owned(),
            Self::Model => format!("{sample}_by_model"),
        }
    }
}

/// Whether a rater may have this name.
pub fn is_rater_name(name: &str) -> bool {
    (1..=100).contains(&name.chars().count()) && name.trim() == name && !name.contains(char::is_control)
}

impl LabelFile {
    /// The raters of this kind who have labelled some cell of a sample, each with those labels.
    pub fn of_sample<'a>(
        &'a self,
        sample: &'a str,
        kind: RaterKind,
    ) -> impl Iterator<Item = (&'a str, &'a CellLabels)> {
        let raters = self.raters.iter().filter(move |rater| rater.kind == kind);
        raters.filter_map(move |rater| Some((&*rater.name, rater.labels.get(sample).filter(|it| !it.0.is_empty())?)))
    }

    /// Why these are not the labels of `samples`, if they aren't. `drawn` is what [`draw`] gives.
    ///
    /// Raters may share the work, but those of one kind must cover the whole sample. Otherwise the cells that were left
    /// out could have been chosen.
    pub fn flaw(&self, samples: &IndexMap<String, LabelPlan>, drawn: &[CellId]) -> Option<String> {
        let mut names = HashSet::new();
        for rater in &self.raters {
            let name = text::shorten(&rater.name, 100);
            if !is_rater_name(&rater.name) || !names.insert(&rater.name) {
                return Some(format!("the rater's name `{name}` is unusable, or is there twice"));
            }
            if let Some(other) = rater.labels.keys().find(|sample| !samples.contains_key(*sample)) {
                return Some(format!("{name} has labels of `{}`, which is no sample", text::shorten(other, 100)));
            }
        }
        let lacking = samples.is_empty().then(|| "the analysis has no sample to label".to_owned());
        lacking.or_else(|| samples.iter().find_map(|(name, plan)| self.flaw_in_sample(name, plan, drawn)))
    }

    fn flaw_in_sample(&self, name: &str, plan: &LabelPlan, drawn: &[CellId]) -> Option<String> {
        let sample: HashSet<_> =
            drawn.iter().take(plan.cells.min(MAX_SAMPLE) as usize).map(CellId::to_string).collect();
        let mut is_labelled = false;
        for kind in RaterKind::ALL {
            let mut covered = HashSet::new();
            for (rater, labels) in self.of_sample(name, kind) {
                for (cell, &label) in &labels.0 {
                    if !sample.contains(cell) {
                        let cell = text::shorten(cell, 40);
                        return Some(format!(
                            "{rater} has labelled the cell {cell}, which is not in the sample `{name}`"
                        ));
                    }
                    if !plan.allows(label) {
                        return Some(format!("{rater} has given the label {label}, which `{name}` doesn't allow"));
                    }
                    covered.insert(cell);
                }
            }
            is_labelled |= !covered.is_empty();
            if (1..sample.len()).contains(&covered.len()) {
                let lacking = sample.len() - covered.len();
                return Some(format!("no {kind} has labelled {lacking} of the {} cells of `{name}`", sample.len()));
            }
        }
        (!is_labelled).then(|| format!("no cell of `{name}` is labelled"))
    }
}
