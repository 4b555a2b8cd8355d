//! Picking cells by a filter, and grouping them.

use std::cmp::Ordering;

use indexmap::IndexMap;
use serde_json::Value;

use super::{Column, Frame};
use crate::analysis::{Refusal, RefusalCode, results::Levels, sql::Expression};

/// The picked cells that share their values in some columns.
#[derive(Debug, Clone, Default)]
pub struct Group {
    pub levels: Levels,
    pub rows: Vec<usize>,
    /// Those that the rule for missing cells has taken out; none if it can't be told which they are.
    pub dropped: Option<Vec<usize>>,
}

impl Frame {
    /// The groups, in the order of their levels. Every one has a cell.
    pub fn select(&self, filter: Option<&str>, by: &[String]) -> Result<Vec<Group>, Refusal> {
        self.select_among(0..self.len(), filter, by, false)
    }

    /// The same among `rows`. With `loose`, a null is a level like any other.
    pub fn select_among(
        &self,
        rows: impl Iterator<Item = usize>,
        filter: Option<&str>,
        by: &[String],
        loose: bool,
    ) -> Result<Vec<Group>, Refusal> {
        let columns = by.iter().map(|name| self.column(name)).collect::<Result<Vec<_>, _>>().map_err(|r| r.at("by"))?;
        let condition =
            filter.map(|filter| Expression::of_cell(self, filter)).transpose().map_err(|r| r.at("where"))?;
        let truths =
            condition.as_ref().map(|condition| condition.truths(self)).transpose().map_err(|r| r.at("where"))?;
        // Before the run, a cell that may be picked is.
        let uncertain = condition.is_some_and(|condition| condition.is_unknown(self));
        let (mut groups, mut untold) = (IndexMap::<Vec<u32>, (Vec<_>, Vec<_>)>::new(), false);
        for row in rows {
            let truth = truths.as_ref().map_or(Some(true), |truths| truths[row]).or(uncertain.then_some(true));
            let lacks =
                |column: &&&Column| !loose && !column.unknown && !column.is_design() && column.get(row).is_null();
            let null = match truth {
                Some(false) => continue,
                None => filter,
                Some(true) => columns.iter().find(lacks).map(|column| column.name.as_str()),
            };
            match null {
                Some(_) if self.dropped[row] => untold = true,
                Some(what) => {
                    let hint = "no cell is dropped in silence; for a parameter that some cells lack, compare with IS";
                    let message = format!("`{what}` is null for {}", self.label(row));
                    return Err(Refusal::new(RefusalCode::MissingValue, message, hint));
                }
                None => {
                    let group = groups.entry(columns.iter().map(|column| column.codes[row]).collect()).or_default();
                    if self.dropped[row] { &mut group.1 } else { &mut group.0 }.push(row);
                }
            }
        }
        groups.sort_by(|a, _, b, _| order(&columns, a, b));
        let none = || {
            let message = filter.map_or("no cell is left".into(), |filter| format!("no cell has `{filter}`"));
            Refusal::new(RefusalCode::EmptySelection, message, "check the names in it; text is compared exactly")
        };
        let group = |(codes, (rows, dropped)): (Vec<u32>, (Vec<_>, Vec<_>))| {
            let level = |(column, code): (&&Column, u32)| (column.name.clone(), column.levels[code as usize].clone());
            let levels: Levels = columns.iter().zip(codes).map(level).collect();
            if rows.is_empty() {
                let message = format!("every task of {} has a missing cell, so none is left", describe(&levels));
                return Err(Refusal::new(RefusalCode::EmptySelection, message, "supply the missing cells"));
            }
            Ok(Group { levels, rows, dropped: (!untold).then_some(dropped) })
        };
        if groups.is_empty() { Err(none()) } else { groups.into_iter().map(group).collect() }
    }

    /// Splits rows by their values in `columns`, in the order of those.
    pub fn split(&self, rows: &[usize], columns: &[&Column]) -> Vec<Vec<usize>> {
        let mut parts = IndexMap::<Vec<u32>, Vec<_>>::new();
        rows.iter().for_each(|&row| parts.entry(columns.iter().map(|c| c.codes[row]).collect()).or_default().push(row));
        parts.sort_by(|a, _, b, _| order(columns, a, b));
        parts.into_values().collect()
    }
}

fn order(columns: &[&Column], a: &[u32], b: &[u32]) -> Ordering {
    let mut orders = columns.iter().zip(a.iter().zip(b)).map(|(column, (&a, &b))| column.order(a, b));
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

impl Group {
    /// Its levels in words.
    pub fn describe(&self) -> String {
        describe(&self.levels)
    }
}

fn describe(levels: &Levels) -> String {
    let named = levels.iter().filter(|(_, level)| **level != Value::Null);
    let words: Vec<_> = named.map(|(name, level)| format!("{name}={}", crate::json::plain(level))).collect();
    if words.is_empty() { "all cells".into() } else { words.join(", ") }
}
