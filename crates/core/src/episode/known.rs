//! What the machine knows of a cell from outside the cell.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::work::Unscored;
use crate::{
    event::{Event, Identities},
    plan::{Cell, Fork, Learned, Meanings, Model, Rules, Targets},
    wire::Reader,
};

/// What the machine knows of a cell from outside the cell.
#[derive(Debug, Clone, Default)]
pub struct Known {
    /// The version of the rules.
    pub rules: Rules,
    /// What the plan says that unknown errors and stop reasons mean.
    pub meanings: Meanings,
    /// The task's target, with the exact digits of its numbers. Only scorers are given it.
    pub target: Value,
    /// The task's fields that only judges are given.
    pub fields: BTreeMap<String, String>,
    /// The target is not known, so a built-in score is taken as it was recorded.
    pub blind: bool,
    /// What the preflight found of the cell's live models.
    pub models: Identities,
    /// The outcome that the attempt before could not score or explain. Then only that is left to do.
    pub unscored: Option<Arc<Unscored>>,
    /// An amendment will have the outcome scored again, so it is kept.
    pub keeps_work: bool,
    /// The episode that a fork goes on from.
    pub prefix: Option<Arc<Prefix>>,
    /// The episode is another's source: all that was said is kept, and the machine stops before the generation of this number.
    pub halt: Option<u64>,
}

impl Known {
    /// What is known of every cell of a run with these rules and meanings.
    pub fn under(rules: Rules, meanings: &Meanings) -> Self {
        Self { rules, meanings: meanings.clone(), ..Self::default() }
    }

    /// Adds what concerns this cell, from a run's targets and from its preflights.
    pub fn of(self, cell: &Cell, targets: &Targets, models: &Identities) -> Self {
        let found = |model: &Model| Some((model.name.clone(), models.get(&model.name)?.clone()));
        Self {
            target: targets.exact(cell.task.target).cloned().unwrap_or_default(),
            fields: targets.hidden(cell.task.target).map(|hidden| hidden.fields.clone()).unwrap_or_default(),
            blind: targets.are_withheld(),
            models: cell.setup.models().filter_map(found).collect(),
            ..self
        }
    }

    /// What the preflight learned of a model's server.
    pub(crate) fn learned(&self, model: &Model) -> Learned {
        self.models.get(&model.name).map(|found| found.learned.clone()).unwrap_or_default()
    }

    /// How to read a model's responses.
    pub fn reader(&self, model: &Model) -> Reader<'_> {
        let provider = model.provider.or_else(|| self.models.get(&model.name)?.learned.provider);
        Reader { api: model.api, provider, meanings: Some(&self.meanings) }
    }
}

/// The episode that a fork goes on from.
#[derive(Debug)]
pub struct Prefix {
    pub fork: Fork,
    /// The source's cell, and what its machine knew.
    pub cell: Cell,
    pub known: Known,
    /// All of the source's events.
    pub events: Vec<(u64, Event)>,
}
