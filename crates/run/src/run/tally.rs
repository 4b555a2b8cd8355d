//! What a run's summary says of its cells besides their number.

use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::Serialize;

use sealrun_analysis::analysis::EndingCounts;
use sealrun_core::{
    plan::Plan,
    verify::{Stamp, StampCode},
};

/// More distinct messages than this are not listed.
const MAX_MESSAGES: usize = 10;

/// An error or a stop reason that has no known meaning.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Unexplained {
    /// What the server said.
    pub message: String,
    /// How many cells it has ended.
    pub cells: u64,
}

/// Kept up as cells end, over all of a run's starts.
#[derive(Debug)]
pub struct Tally {
    pub endings: EndingCounts,
    unexplained: IndexMap<String, u64>,
    hosts: IndexMap<String, IndexSet<String>>,
    /// Each model that has answered under another id since this start, with that id.
    pub other_models: IndexSet<(String, String)>,
    /// The scored cells in which a secret was masked.
    pub masked: u64,
}

impl Tally {
    pub fn new(plan: &Plan) -> Self {
        Self {
            endings: EndingCounts::new(plan),
            unexplained: IndexMap::new(),
            hosts: IndexMap::new(),
            other_models: IndexSet::new(),
            masked: 0,
        }
    }

    pub fn count_unexplained(&mut self, message: &str) {
        if self.unexplained.len() < MAX_MESSAGES || self.unexplained.contains_key(message) {
            *self.unexplained.entry(message.to_owned()).or_default() += 1;
        }
    }

    /// Takes each model of an episode with a host that served it.
    pub fn count_hosts(&mut self, hosts: &[(String, String)]) {
        for (model, host) in hosts {
            self.hosts.entry(model.clone()).or_default().insert(host.clone());
        }
    }

    pub fn unexplained(&self) -> Vec<Unexplained> {
        self.unexplained.iter().map(|(message, &cells)| Unexplained { message: message.clone(), cells }).collect()
    }

    /// Brings the stamps about hosts, models and masking up to date.
    pub fn stamp(&self, stamps: &mut Vec<Stamp>) {
        let now =
            self.hosts.iter().filter_map(|(model, hosts)| Stamp::of_hosts(model, hosts.iter().map(String::as_str)));
        let now: Vec<_> = now.collect();
        stamps.retain(|stamp| stamp.code != StampCode::SeveralHosts || now.is_empty());
        stamps.extend(now);
        stamps.retain(|stamp| stamp.code != StampCode::Masked || self.masked == 0);
        stamps.extend((self.masked > 0).then(|| Stamp::of_masking(self.masked)));
        let others = self.other_models.iter().map(|(model, id)| Stamp::of_other_model(model, id));
        let new: Vec<_> = others.filter(|stamp| !stamps.contains(stamp)).collect();
        stamps.extend(new);
    }
}
