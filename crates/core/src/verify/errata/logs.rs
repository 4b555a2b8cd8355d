//! The cells of imported logs that rules version 1 misread.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::{
    imported::{Row, Samples},
    plan::CellId,
};

/// Gives the cells of the `sealed` logs that `today`'s rules read otherwise. The audit is no part of the evidence, so
/// the sealed logs get today's, which accuses them of nothing that only the old reading made.
pub fn correct_logs(sealed: &mut Samples, mut today: Samples) -> Vec<CellId> {
    let cells: HashSet<_> = sealed.rows.iter().map(|row| row.cell).collect();
    sealed.audit = std::mem::take(&mut today.audit);
    sealed.audit.findings.iter_mut().for_each(|finding| finding.cells.retain(|cell| cells.contains(cell)));
    let rows_today: HashMap<_, _> = today.rows.iter().map(|row| (row.cell, row)).collect();
    let is_misread = |row: &&Row| {
        rows_today
            .get(&row.cell)
            .is_none_or(|now| now.status != row.status || scores(&today, now) != scores(sealed, row))
    };
    sealed.rows.iter().filter(is_misread).map(|row| row.cell).collect()
}

fn scores<'a>(samples: &'a Samples, row: &'a Row) -> HashMap<&'a str, &'a Value> {
    let known = row.scores.iter().filter(|(_, value)| !value.is_null());
    known.map(|(n, value)| (samples.scores[*n].as_str(), value)).collect()
}
