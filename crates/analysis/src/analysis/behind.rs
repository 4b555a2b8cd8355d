//! From a result back to its cells.

use std::{cmp::Ordering, fmt};

use serde_json::Value;

use super::{Analysis, Contrast, Levels, contrast, shorthand::enclose, units::by_task};
use sealrun_core::json;

/// The cells behind a number.
#[derive(Debug, Clone, PartialEq)]
pub struct Selection {
    /// The condition that the cells meet.
    pub filter: Option<String>,
    /// The levels of factors that the cells have.
    pub levels: Levels,
    /// Which of those cells.
    pub part: Part,
    /// The columns that the number is of.
    pub columns: Vec<String>,
}

/// Which of a group's cells.
#[derive(Debug, Clone, PartialEq)]
pub enum Part {
    /// Those that the statistics saw.
    Analyzed,
    /// Those, and the ones that were dropped.
    Planned,
    /// Those that lack a value.
    Missing,
    /// Those at the two levels of a contrast; with an ordering, of the tasks whose left is so to their right.
    Pairs {
        /// The factor whose levels are compared.
        factor: String,
        /// The two levels.
        levels: [Value; 2],
        /// The column that is compared.
        endpoint: String,
        /// True for the pairs that were dropped, and false for those that were analyzed.
        dropped: bool,
        /// Only the pairs whose values compare in this way, if given.
        order: Option<Ordering>,
    },
}

impl Selection {
    /// The cells that meet this filter and have these levels.
    pub fn new(filter: Option<&String>, levels: &Levels, part: Part) -> Self {
        Self { filter: filter.cloned(), levels: levels.clone(), part, columns: Vec::new() }
    }

    /// Also names the columns that the number was computed from.
    pub fn of_columns<'a>(self, columns: impl IntoIterator<Item = &'a String>) -> Self {
        Self { columns: columns.into_iter().cloned().collect(), ..self }
    }

    /// Those of these cells that have a flag. If the analysis has no such column, none has.
    pub fn flagged(&self, analysis: &Analysis) -> Self {
        self.narrowed(analysis.flagged_column().map_or("0 = 1".into(), |column| format!("{column} = 1")))
    }

    /// Those that have a value in this column of labels.
    pub fn labelled(&self, labels: &str) -> Self {
        let mut labelled = self.narrowed(format!("\"{}\" is not null", labels.replace('"', "\"\"")));
        labelled.columns.push(labels.to_owned());
        labelled
    }

    fn narrowed(&self, condition: String) -> Self {
        let filter =
            self.filter.as_deref().map_or(condition.clone(), |own| format!("{} and {condition}", enclose(own)));
        Self { filter: Some(filter), ..self.clone() }
    }

    /// The pairs of a contrast.
    pub fn of_contrast(of: &Contrast, dropped: bool, order: Option<Ordering>) -> Self {
        let factor = of.factor.clone();
        let levels = [of.left.clone(), of.right.clone()];
        let endpoint = of.endpoint.clone();
        Self::new(of.filter.as_ref(), &Levels::new(), Part::Pairs { factor, levels, endpoint, dropped, order })
            .of_columns([&of.endpoint])
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = match &self.part {
            Part::Analyzed => "analyzed cells".into(),
            Part::Planned => "planned cells".into(),
            Part::Missing => "missing cells".into(),
            Part::Pairs { factor, levels, order, .. } => {
                let [left, right] = levels.each_ref().map(json::plain);
                let how = order.map_or("against", |order| if order.is_gt() { "higher than" } else { "lower than" });
                format!("{factor}={left} {how} {factor}={right}")
            }
        };
        let levels = self.levels.iter().map(|(name, level)| format!("{name}={}", json::plain(level)));
        f.write_str(&[part].into_iter().chain(levels).chain(self.filter.clone()).collect::<Vec<_>>().join(", "))
    }
}

impl Analysis {
    /// The indexes among [`Analysis::rows`], in order. It is `None` if the selection is not one of this analysis.
    pub fn cells_behind(&self, selection: &Selection) -> Option<Vec<usize>> {
        let frame = &self.source.frame;
        let level = |(name, level)| Some((frame.column(String::as_str(name)).ok()?, level));
        let levels: Vec<_> = selection.levels.iter().map(level).collect::<Option<_>>()?;
        let (pair, dropped) = match &selection.part {
            Part::Pairs { factor, levels, dropped, .. } => (Some((frame.column(factor).ok()?, levels)), *dropped),
            part => (None, *part != Part::Analyzed),
        };
        let counts = |&row: &usize| {
            (dropped || !frame.dropped[row])
                && (selection.part != Part::Missing || frame.gaps[row].is_some())
                && levels.iter().all(|(column, level)| column.get(row) == *level)
                && pair.is_none_or(|(factor, levels)| levels.contains(factor.get(row)))
        };
        let rows = frame.filtered((0..frame.len()).filter(counts).collect(), selection.filter.as_deref()).ok()?;
        let (Part::Pairs { endpoint, order: Some(order), .. }, Some((factor, levels))) = (&selection.part, pair) else {
            return Some(rows);
        };
        let sides =
            levels.each_ref().map(|it| by_task(frame, rows.iter().copied().filter(|&row| factor.get(row) == it)));
        let values = frame.numbers(endpoint, []).ok()?;
        let differences = contrast::differences(&sides, |_, row| values.get(row));
        let is_picked =
            |task| sides[0].get_index_of(&task).is_some_and(|n| differences[n].partial_cmp(&0.0) == Some(*order));
        Some(rows.into_iter().filter(|&row| is_picked(frame.tasks[row])).collect())
    }
}
