//! How many cells of each model and arm gave no answer, or were ended by a limit.
//!
//! Such a cell scores 0 whatever the model knew. If that happens more often to one of the things compared, their
//! difference is partly one of format or of limits.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

use sealrun_core::{
    event::Status,
    plan::{Cell, Plan},
};

/// Shares that are this far apart get a warning.
const WIDE_GAP: f64 = 0.05;

/// The counts of one model and arm.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Endings {
    /// The model.
    pub model: String,
    /// The arm.
    pub arm: String,
    /// Its cells that are scored.
    pub scored: u64,
    /// Those in whose reply a built-in scorer found no answer.
    pub no_answer: u64,
    /// Those that a limit on tokens, context, calls, cost or time ended. They may have no answer too.
    pub at_limit: u64,
}

/// The counts of each model and arm, by their names.
#[derive(Debug, Clone, Default)]
pub struct EndingCounts(IndexMap<(String, String), Endings>);

impl EndingCounts {
    /// Counts that are all zero, for the groups of this plan.
    pub fn new(plan: &Plan) -> Self {
        let names = plan.setups.iter().map(|setup| (setup.model.name.clone(), setup.arm.clone()));
        let zero = |(model, arm): (String, String)| Endings { model, arm, scored: 0, no_answer: 0, at_limit: 0 };
        Self(names.map(|names| (names.clone(), zero(names))).collect())
    }

    /// Counts an attempt that has ended, if it is scored.
    pub fn count(&mut self, cell: &Cell, status: Status, no_answer: bool) {
        let names = (cell.setup.model.name.clone(), cell.setup.arm.clone());
        if let Some(endings) = self.0.get_mut(&names).filter(|_| status.is_scored()) {
            endings.scored += 1;
            endings.no_answer += u64::from(no_answer);
            endings.at_limit += u64::from(status.is_at_limit());
        }
    }

    /// The counts of each group.
    pub fn to_vec(&self) -> Vec<Endings> {
        self.0.values().cloned().collect()
    }
}

impl Endings {
    /// Whether any cell gave no answer or met a limit.
    pub fn any(all: &[Self]) -> bool {
        all.iter().any(|endings| endings.no_answer + endings.at_limit > 0)
    }

    /// A warning for each count whose share differs much between two of these.
    pub fn warnings(all: &[Self]) -> Vec<String> {
        let no_answer = widest_gap(all, |endings| endings.no_answer)
            .map(|gap| format!("no answer was found in {gap}, so a difference in their scores may be one of format"));
        let at_limit = widest_gap(all, |endings| endings.at_limit)
            .map(|gap| format!("a limit ended {gap}, so a difference in their scores may come from the limits"));
        no_answer.into_iter().chain(at_limit).collect()
    }
}

/// The two groups whose shares are furthest apart, in words, if that is far.
fn widest_gap(all: &[Endings], count: fn(&Endings) -> u64) -> Option<String> {
    let share = |endings: &Endings| count(endings) as f64 / endings.scored as f64;
    let scored = || all.iter().filter(|endings| endings.scored > 0);
    let most = scored().max_by(|a, b| share(a).total_cmp(&share(b)))?;
    let least = scored().min_by(|a, b| share(a).total_cmp(&share(b)))?;
    let words = |it: &Endings| format!("{} of {} cells of {}/{}", count(it), it.scored, it.model, it.arm);
    // Rounding must not decide a gap of exactly that width.
    (share(most) - share(least) > WIDE_GAP - 1e-9).then(|| format!("{} and {}", words(most), words(least)))
}
