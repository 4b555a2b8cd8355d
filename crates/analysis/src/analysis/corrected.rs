//! Summaries and contrasts that labels of a sample correct.

use super::{
    Correction, Refusal, RefusalCode,
    frame::{Column, Frame, Numbers, Role, as_number},
    ranges,
    refusal::invalid,
    samples,
    units::{Tasks, Unit, round, rounded},
};
use sealrun_core::{
    labels::RaterKind,
    plan::{AnalysisPlan, Interval, Missing},
    text,
};
use sealrun_stats::{Corrected, Ends, Judged, LabelDesign, Sample, Tails};

/// A planned sample must be expected to give each group so many labels, or a draw could leave one with too few.
const FEWEST_EXPECTED: usize = 10;
/// A random sample's scores lie this many standard errors from the others' about once in 2,000.
const SUSPICIOUS_GAP: f64 = 3.5;
/// Where no range is known, a label that lies this many times the scores' extent beyond them is taken for a slip.
const STRAY_WIDTHS: f64 = 3.0;

/// The interval of a corrected result. For any other result there is none, unless the plan names one of these by mistake.
pub fn interval(by: Option<&String>, named: Option<Interval>) -> Result<Option<Interval>, Refusal> {
    let is_own = matches!(named, Some(Interval::PredictionPowered | Interval::Normal));
    let refusal = match (by, named) {
        (None, _) if !is_own => return Ok(None),
        (None, _) => invalid("this interval is for a corrected result", "add `corrected_by`, or name another"),
        (Some(_), Some(_)) if !is_own => invalid("this interval would ignore the correction", "leave it out"),
        (Some(_), _) => return Ok(named.or(Some(Interval::PredictionPowered))),
    };
    Err(refusal.at("interval"))
}

/// A corrected mean or difference, with all that its interval needs.
pub struct Fit {
    corrected: Corrected,
    pub correction: Correction,
    interval: Interval,
    /// The range of one label, if it is known.
    range: Option<[f64; 2]>,
    width: f64,
}

/// What is corrected: one group's cells, or a contrast's two sides.
pub struct Subject<'a> {
    pub sides: &'a [Tasks],
    pub scores: Numbers<'a>,
    pub unit: Unit<'a>,
    /// The result in words.
    pub name: &'a str,
}

/// There is no fit before the run, when only the plan is checked.
pub fn fit(
    frame: &Frame,
    plan: &AnalysisPlan,
    subject: &Subject,
    by: &str,
    interval: Interval,
) -> Result<Option<Fit>, Refusal> {
    let column = checked_column(frame, plan, subject, by).map_err(|refusal| refusal.at("corrected_by"))?;
    if frame.made_up {
        return foresee(frame, plan, subject, by).map(|()| None);
    }
    let cell = |(&task, row): (&u32, usize)| Judged {
        task,
        unit: subject.unit.of(row),
        score: subject.scores.get(row),
        label: as_number(column.get(row)),
    };
    let cells = |side: &Tasks| {
        Vec::from_iter(side.iter().flat_map(|(task, rows)| rows.iter().map(move |&row| (task, row))).map(cell))
    };
    let sides: Vec<_> = subject.sides.iter().map(cells).collect();
    let corrected = Corrected::of(&sides).filter(|it| it.labelled_units > 1.0 + 1e-9).ok_or_else(|| {
        let message = format!("`{by}` has labels in fewer than two tasks or clusters of {}", subject.name);
        Refusal::new(RefusalCode::TooFewLabels, message, "label a larger sample, or correct a result with fewer groups")
    })?;
    let all = || sides.iter().flatten();
    let labelled = all().filter(|cell| cell.label.is_some()).count() as u64;
    let spread = corrected.error_of_labels * (labelled as f64).sqrt();
    let correction = Correction {
        by: by.to_owned(),
        labelled,
        uncorrected: f64::NAN,
        weight: round(corrected.weight),
        design: LabelDesign { spread, explained: corrected.explained, cells: all().count() as u64 },
        units: corrected.labelled_units,
        looks_chosen: column.role != Role::Rating && sides.iter().any(|cells| looks_chosen(cells)),
    };
    let range = range(frame, plan, subject.scores.0, column);
    let width = range.map_or_else(|| extent(&[column, subject.scores.0]), |[low, high]| high - low);
    Ok(Some(Fit { corrected, correction, interval, range, width }))
}

fn checked_column<'a>(
    frame: &'a Frame,
    plan: &AnalysisPlan,
    subject: &Subject,
    by: &str,
) -> Result<&'a Column, Refusal> {
    let column = frame.column(by)?;
    if plan.missing == Missing::AsWorst {
        let hint = "nobody can label a cell that has failed; use `missing = \"drop-task\"`";
        return Err(invalid("a correction doesn't go with `missing = \"as-worst\"`", hint));
    }
    if column.is_design() || column.role == Role::Name || column.name == subject.scores.0.name {
        return Err(invalid(format!("`{by}` is no column of labels"), "name the one that is empty outside the sample"));
    }
    if column.role == Role::Rating && !frame.made_up && column.levels.iter().all(|level| level.is_null()) {
        let of_models = RaterKind::Model.column(by);
        let hint = match frame.column(&of_models).is_ok_and(|column| !column.ratings.is_empty()) {
            true => format!("only models have labelled it; have people label it, or name `{of_models}` in a --plan"),
            false => "label the sample with `audit label RUN`, seal it with --out, and analyze that run".into(),
        };
        return Err(Refusal::new(RefusalCode::TooFewLabels, format!("this run has no labels in `{by}`"), hint));
    }
    frame.numbers(by, (0..frame.len()).filter(|&row| !column.get(row).is_null()))?;
    check_scale(frame, plan, subject.scores.0, column).map(|()| column)
}

/// The result is a mean of the labels. If they were on another scale than the score, it would bear the score's name and mean
/// something else.
fn check_scale(frame: &Frame, plan: &AnalysisPlan, scores: &Column, labels: &Column) -> Result<(), Refusal> {
    let checked = samples::of_column(plan, &labels.name).and_then(|sample| sample.score.as_ref());
    // A sample's own score is held to its scale before anyone labels it.
    if checked.is_some_and(|score| score.eq_ignore_ascii_case(&scores.name)) {
        return Ok(());
    }
    let outside = |column: &Column, other: &Column, [low, high]: [f64; 2]| {
        let value = column.levels.iter().filter_map(as_number).find(|value| !(low..=high).contains(value))?;
        Some(format!("`{}` can be {value}, and `{}` is from {low} to {high}", column.name, other.name))
    };
    let [of_scores, of_labels] = [scores, labels].map(|column| ranges::of(frame, plan, &column.name));
    let stray = || {
        let values = || scores.levels.iter().filter_map(as_number);
        let slack = Some(STRAY_WIDTHS * extent(&[scores])).filter(|&slack| slack > 0.0)?;
        let near = values().reduce(f64::min)? - slack..=values().reduce(f64::max)? + slack;
        let value = labels.levels.iter().filter_map(as_number).find(|value| !near.contains(value))?;
        Some(format!("`{}` can be {value}, which is far from every value of `{}`", labels.name, scores.name))
    };
    let mismatch = match (of_scores, of_labels) {
        (None, None) => stray(),
        _ => of_scores.and_then(|range| outside(labels, scores, range)).or_else(|| outside(scores, labels, of_labels?)),
    };
    let hint =
        "empty a label that is none; under [endpoints], derive both columns on one scale, or give both their `range`";
    mismatch.map_or(Ok(()), |message| Err(Refusal::new(RefusalCode::OutOfRange, message, hint)))
}

/// Refuses a sample that is too small for its groups, before anyone has labelled it.
fn foresee(frame: &Frame, plan: &AnalysisPlan, subject: &Subject, by: &str) -> Result<(), Refusal> {
    let Some(sample) = samples::of_column(plan, by) else { return Ok(()) };
    let cells = subject.sides.iter().map(|side| side.values().map(Vec::len).sum::<usize>()).min().unwrap_or(0).max(1);
    let needed = (FEWEST_EXPECTED.min(cells) * frame.len()).div_ceil(cells) as u64;
    if sample.cells >= needed {
        return Ok(());
    }
    let expected = text::count(sample.cells * cells as u64 / frame.len() as u64, "label");
    let message =
        format!("a sample of {} cells gives about {expected} to each group of a corrected result", sample.cells);
    Err(Refusal::new(RefusalCode::TooFewLabels, message, format!("sample {needed} cells or more")))
}

/// The range of the labels: their own, or else the score's if they all lie in it.
pub fn range(frame: &Frame, plan: &AnalysisPlan, scores: &Column, labels: &Column) -> Option<[f64; 2]> {
    let holds =
        |[low, high]: &[f64; 2]| labels.levels.iter().filter_map(as_number).all(|it| (*low..=*high).contains(&it));
    let of_scores = || ranges::of(frame, plan, &scores.name).filter(holds);
    ranges::stated(frame, plan, &labels.name).or_else(of_scores)
}

/// How far the greatest value of these columns lies from the least.
fn extent(columns: &[&Column]) -> f64 {
    let values = || columns.iter().flat_map(|column| &column.levels).filter_map(as_number);
    values().fold(f64::NEG_INFINITY, f64::max) - values().fold(f64::INFINITY, f64::min)
}

fn looks_chosen(cells: &[Judged]) -> bool {
    let scores = |is_in: fn(&Judged) -> bool| Vec::from_iter(cells.iter().filter(|it| is_in(it)).map(|it| it.score));
    let labelled = scores(|cell| cell.label.is_some());
    let Some(all) = Sample::of(&scores(|_| true)).student() else { return false };
    // Whole tasks may have been drawn, and then those are what chance acts on.
    let tasks: std::collections::HashSet<_> = cells.iter().filter(|it| it.label.is_some()).map(|it| it.task).collect();
    let undrawn = 1.0 - labelled.len() as f64 / cells.len() as f64;
    let error = all.error * (undrawn * cells.len() as f64 / tasks.len() as f64).sqrt();
    error > 0.0 && (sealrun_stats::mean(&labelled) - all.estimate).abs() > SUSPICIOUS_GAP * error
}

impl Fit {
    /// What the result can be. The published method knows no range.
    fn limits(&self) -> [f64; 2] {
        match (self.range.filter(|_| self.interval != Interval::Normal), self.corrected.means.len()) {
            (None, _) => [f64::NEG_INFINITY, f64::INFINITY],
            (Some(range), 1) => range,
            (Some([low, high]), _) => [low - high, high - low],
        }
    }

    pub fn estimate(&self) -> f64 {
        let [low, high] = self.limits();
        self.corrected.estimate.clamp(low, high)
    }

    /// Each side's corrected mean.
    pub fn means(&self) -> &[f64] {
        &self.corrected.means
    }

    pub fn standard_error(&self) -> f64 {
        self.corrected.error
    }

    pub fn ends(&self, alpha: f64) -> Option<Ends> {
        let [least, most] = self.limits();
        let (low, high) = match self.interval {
            Interval::Normal => self.corrected.normal_interval(alpha),
            _ => self.corrected.interval(self.width, alpha),
        }?;
        // An estimate outside the range takes its interval along, which would otherwise lose its width.
        let moved = self.estimate() - self.corrected.estimate;
        rounded(Some(((low + moved.min(0.0)).max(least), (high + moved.max(0.0)).min(most))))
    }

    pub fn test(&self, null: f64) -> Option<Tails> {
        match self.interval {
            Interval::Normal => self.corrected.normal_test(null),
            _ => (self.width > 0.0).then(|| self.corrected.test(null, self.width)),
        }
    }
}
