//! The columns of a labelled run's labels.

use std::collections::HashMap;

use serde_json::Value;

use super::{Column, Frame, Role};
use sealrun_core::{json, labels::RaterKind, plan::CellId, verify::VerifiedRun};

/// The labels that raters of one kind have given in one sample.
pub struct RatedColumn {
    pub name: String,
    range: [f64; 2],
    /// Each rater's label, by the index of the cell.
    ratings: HashMap<usize, Vec<f64>>,
}

impl RatedColumn {
    /// One for each sample and each kind of rater that has labelled it.
    pub fn all(run: &VerifiedRun) -> Vec<Self> {
        let Some(labelling) = run.labelling() else { return Vec::new() };
        let logged = run.samples().into_iter().flat_map(|samples| &samples.rows).map(|row| row.cell);
        let ids = run.plan().cells.iter().map(|cell| cell.id).chain(logged);
        let rows: HashMap<CellId, usize> = ids.zip(0..).collect();
        let mut columns = Vec::new();
        for (name, sample) in &labelling.analysis().labels {
            for kind in RaterKind::ALL {
                let mut ratings = HashMap::<_, Vec<_>>::new();
                for (cell, &label) in labelling.labels().of_sample(name, kind).flat_map(|(_, labels)| &labels.0) {
                    let row = CellId::parse(cell).and_then(|cell| rows.get(&cell));
                    row.into_iter().for_each(|&row| ratings.entry(row).or_default().push(label));
                }
                columns.extend((!ratings.is_empty()).then(|| Self {
                    name: kind.column(name),
                    range: sample.ends(),
                    ratings,
                }));
            }
        }
        columns
    }

    /// The mean of a cell's labels, or null.
    pub fn value(&self, row: usize) -> Value {
        self.ratings.get(&row).map_or(Value::Null, |labels| json::number(sealrun_stats::mean(labels)))
    }
}

impl Frame {
    pub(super) fn with_labels(mut self, run: &VerifiedRun) -> Self {
        for rated in RatedColumn::all(run) {
            let mut column = Column::new(&rated.name, Role::Rating);
            (0..self.len()).for_each(|row| column.push(rated.value(row)));
            self.columns.push(Column { range: Some(rated.range), ratings: rated.ratings, ..column });
        }
        self
    }
}
