//! The plan's own conditions on the cells. They see the table before any task is dropped.

use super::{
    Check, Refusal, RefusalCode,
    frame::{Frame, Gap},
    sql::{self, Expression},
};
use sealrun_core::{plan::CheckPlan, text};

pub fn run(frame: &Frame, wanted: &CheckPlan) -> Result<Check, Refusal> {
    let condition = Expression::parse(frame, &wanted.require).map_err(|refusal| refusal.at("require"))?;
    let picking = wanted.by.iter().cloned().chain(wanted.filter.iter().flat_map(|text| sql::names(text)));
    let picking: Vec<_> = picking.filter_map(|name| frame.index(&name).ok()).collect();
    let read = [&picking[..], &condition.columns].concat();
    // A missing cell counts where it has all that this check reads, or the check is about its nulls. A row that a table
    // lacks never does.
    let needed = if condition.tests_null { &picking } else { &read };
    let lacks = |row: usize| {
        needed.iter().map(|&index| &frame.columns[index]).any(|column| !column.is_design() && column.get(row).is_null())
    };
    let counts = |row: usize| frame.gaps[row].is_none_or(|gap| !(lacks(row) || frame.imported && gap == Gap::Absent));
    let groups = frame.select_among(counts, wanted.filter.as_deref(), &wanted.by)?;
    let foreseen = !frame.made_up || (!frame.imported && read.iter().all(|&index| !frame.columns[index].unknown));
    let verdicts: Vec<(Option<bool>, String)> = if condition.is_aggregate {
        condition.check_grouped(frame, &wanted.by)?;
        let rows: Vec<_> = groups.iter().filter(|_| foreseen).map(|group| &group.rows[..]).collect();
        let values = sql::aggregate(frame, &rows, &[&condition])?.concat();
        values
            .iter()
            .zip(&groups)
            .map(|(value, group)| Ok((condition.truth(value)?, group.describe())))
            .collect::<Result<_, _>>()?
    } else {
        let rows: Vec<_> = groups.iter().filter(|_| foreseen).flat_map(|group| group.rows.clone()).collect();
        let truths = condition.truths(frame, &rows)?.into_iter().zip(rows);
        truths.filter(|found| found.0 != Some(true)).map(|(truth, row)| (truth, frame.label(row))).collect()
    };
    for (verdict, code, what) in
        [(Some(false), RefusalCode::FailedCheck, "doesn't hold"), (None, RefusalCode::MissingValue, "is null")]
    {
        let names: Vec<_> = verdicts.iter().filter(|found| found.0 == verdict).map(|found| &found.1).collect();
        if !names.is_empty() {
            let hint = "these are not the cells that the plan expects; `audit cells RUN` shows them";
            return Err(Refusal::new(code, format!("`{}` {what} for {}", condition.text, text::list(names)), hint));
        }
    }
    Ok(Check { require: condition.text, by: wanted.by.clone(), filter: wanted.filter.clone() })
}
