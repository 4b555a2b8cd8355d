//! How many cells have each value of a column.

use super::{Count, Refusal, RefusalCode, frame::Frame};
use sealrun_core::plan::CountPlan;

/// Every group gets every value, so that a zero shows. Under `as-worst`, a missing cell may have the value null.
pub fn run(frame: &Frame, entry: usize, wanted: &CountPlan) -> Result<Vec<Count>, Refusal> {
    let column = frame.column(&wanted.of).map_err(|refusal| refusal.at("of"))?;
    let mut groups = frame.select(wanted.filter.as_deref(), &wanted.by)?;
    // Failures are what a count of statuses is for, so it takes the dropped cells too.
    for group in groups.iter_mut().filter(|_| column.name == "status") {
        let hint = "count statuses by factors and labels, which every cell has";
        let untold = || Refusal::new(RefusalCode::MissingValue, "a missing cell can't be given its group", hint);
        group.rows.extend(group.dropped.take().ok_or_else(untold)?);
    }
    let all: Vec<_> = groups.iter().flat_map(|group| &group.rows).copied().collect();
    let codes: Vec<_> = frame.split(&all, &[column]).iter().map(|rows| column.codes[rows[0]] as usize).collect();
    if codes.len() * groups.len() > 1_000_000 {
        return Err(super::refusal::invalid(
            "it has more than a million values and groups",
            "count a column with fewer values",
        ));
    }
    let mut counts = Vec::new();
    for group in groups {
        let mut tally = vec![0; column.levels.len()];
        group.rows.iter().for_each(|&row| tally[column.codes[row] as usize] += 1);
        counts.extend(codes.iter().map(|&code| Count {
            entry,
            of: wanted.of.clone(),
            filter: wanted.filter.clone(),
            group: group.levels.clone(),
            value: column.levels[code].clone(),
            count: tally[code],
            share: tally[code] as f64 / group.rows.len() as f64,
        }));
    }
    Ok(counts)
}
