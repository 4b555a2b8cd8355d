//! From cells to independent units, and from those to an interval.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::{
    Refusal, RefusalCode,
    frame::{Column, Frame, Numbers, Role},
    refusal::invalid,
};
use sealrun_core::plan::{AnalysisPlan, Interval, Resampling};
use sealrun_stats as stats;
use sealrun_stats::{Ends, Sample, Student};

/// The most draws in one interval or test.
const MAX_DRAWS: u64 = 20_000_000_000;

/// Each task's rows, in the order of the cells.
pub type Tasks = IndexMap<u32, Vec<usize>>;

pub fn by_task(frame: &Frame, rows: impl IntoIterator<Item = usize>) -> Tasks {
    let mut tasks = Tasks::new();
    rows.into_iter().for_each(|row| tasks.entry(frame.tasks[row]).or_default().push(row));
    tasks.sort_keys();
    tasks
}

pub fn mean(rows: &[usize], value: impl Fn(usize) -> f64) -> f64 {
    rows.iter().map(|&row| value(row)).sum::<f64>() / rows.len() as f64
}

/// What the independent units are: tasks, or the clusters of a column.
#[derive(Clone, Copy)]
pub struct Unit<'a> {
    frame: &'a Frame,
    pub cluster: Option<&'a Column>,
}

impl<'a> Unit<'a> {
    /// Refuses a cluster that would split one of `rows`' tasks.
    pub fn new(
        frame: &'a Frame,
        name: Option<&String>,
        rows: impl IntoIterator<Item = usize>,
    ) -> Result<Self, Refusal> {
        let column = name.map(|name| frame.column(name)).transpose()?;
        let cluster = column.filter(|column| column.role != Role::Name || column.name == "cell");
        let mut spellings = HashMap::new();
        for rows in cluster.map(|_| by_task(frame, rows)).unwrap_or_default().values() {
            let label = cluster.filter(|column| frame.imported && column.role == Role::Label);
            if let Some(name) = label.and_then(|column| column.get(rows[0]).as_str())
                && let Some(other) = spellings.insert(name.to_lowercase(), name).filter(|&other| other != name)
            {
                let message = format!("the clusters `{other}` and `{name}` differ only in letter case");
                let hint = "spell them alike if they are one cluster, and otherwise rename one";
                return Err(Refusal::new(RefusalCode::RepeatedTasks, message, hint));
            }
            if let Some(column) =
                cluster.filter(|column| rows.iter().any(|&row| column.codes[row] != column.codes[rows[0]]))
            {
                let message = format!(
                    "`{}` differs within the task `{}`, so its parts would count as independent",
                    column.name,
                    frame.task(rows[0])
                );
                return Err(Refusal::new(
                    RefusalCode::RepeatedTasks,
                    message,
                    "name a label that has one value for each task",
                ));
            }
        }
        Ok(Self { frame, cluster })
    }

    pub fn name(self) -> Option<String> {
        self.cluster.map(|column| column.name.clone())
    }

    /// The unit of a cell.
    pub fn of(self, row: usize) -> u32 {
        self.cluster.map_or(self.frame.tasks[row], |column| column.codes[row])
    }

    /// Takes each task as one of its rows, its value and its weight.
    pub fn sample(self, tasks: impl IntoIterator<Item = (usize, f64, f64)>) -> Sample {
        let mut units = IndexMap::<u32, (f64, f64, f64)>::new();
        for (row, value, weight) in tasks {
            let unit = units.entry(self.of(row)).or_default();
            *unit = (unit.0 + value, unit.1 + weight, unit.2.max(value.abs()));
        }
        // Values that cancel leave only their rounding, which a test of signs would take for a difference.
        let unit =
            |(total, weight, size): (f64, f64, f64)| (if total.abs() < 1e-12 * size { 0.0 } else { total }, weight);
        units.into_values().map(unit).collect()
    }

    /// Refuses anything but one independent 0 or 1 for each task. `instead` is the setting that needs less.
    ///
    /// In a `vague` group, only a task's seeds are known to be repeats.
    pub fn require_trials(
        self,
        (tasks, vague): (&Tasks, bool),
        values: Numbers,
        method: &str,
        instead: &str,
    ) -> Result<(), Refusal> {
        if let Some(column) = self.cluster {
            let message = format!("{method} would count the tasks of one `{}` as independent", column.name);
            return Err(Refusal::new(RefusalCode::RepeatedTasks, message, format!("use {instead}")));
        }
        let seed = self.frame.factors().find(|factor| factor.name == "seed");
        let seeded =
            |rows: &[usize]| seed.is_some_and(|seed| rows.iter().any(|&row| seed.get(row) != seed.get(rows[0])));
        if let Some(rows) = tasks.values().find(|rows| if vague { seeded(rows) } else { rows.len() > 1 }) {
            let task = self.frame.task(rows[0]);
            let cells = rows.len();
            let message =
                format!("the task `{task}` has {cells} cells here, which {method} would count as separate tasks");
            let hint = format!("pick one cell for each task with `where` or `by`, or average them with {instead}");
            return Err(Refusal::new(RefusalCode::RepeatedTasks, message, hint));
        }
        let rows: Vec<_> = tasks.values().map(|rows| rows[0]).collect();
        require_binary(self.frame, values, &rows, method, &format!("use {instead}"))
    }
}

/// Whether a whole column is of zeros and ones. A default method goes by that, so that no part of it passes for a rate by chance.
pub fn is_binary(column: &Column) -> bool {
    column.levels.iter().filter_map(|level| level.as_f64()).all(|value| value == 0.0 || value == 1.0)
}

/// Refuses any value but 0 and 1 among `rows`.
pub fn require_binary(frame: &Frame, values: Numbers, rows: &[usize], method: &str, hint: &str) -> Result<(), Refusal> {
    let is_amount = ["_tokens", "seconds", "cost"].iter().any(|ending| values.0.name.ends_with(ending));
    if values.0.unknown && values.0.role == Role::Measure && is_amount {
        let message = format!("`{}` is an amount, and {method} takes only 0 and 1", values.0.name);
        return Err(Refusal::new(RefusalCode::NotBinary, message, hint));
    }
    match rows.iter().find(|&&row| ![0.0, 1.0].contains(&values.get(row))) {
        Some(&row) => {
            let name = &values.0.name;
            let cell = frame.label(row);
            let message = format!("`{name}` is {} for {cell}, and {method} takes only 0 and 1", values.get(row));
            Err(Refusal::new(RefusalCode::NotBinary, message, format!("fix that value, or {hint}")))
        }
        None => Ok(()),
    }
}

/// Refuses a sample that has no finite estimate or would take too many draws, and gives its estimate.
pub fn estimate(sample: &Sample, plan: &AnalysisPlan, resampled: bool, of: &str) -> Result<f64, Refusal> {
    if resampled && sample.units() as u64 * u64::from(plan.bootstrap.samples) > MAX_DRAWS {
        return Err(invalid(
            "the units times `bootstrap.samples` are more than 20 billion",
            "draw fewer samples, or use t",
        ));
    }
    let hint = "a ratio needs a denominator that isn't zero, and a mean needs values of a smaller scale";
    let refusal =
        || Refusal::new(RefusalCode::MissingValue, format!("the estimate for {of} is not a finite number"), hint);
    Some(sample.estimate()).filter(|estimate| estimate.is_finite()).ok_or_else(refusal)
}

/// An interval that needs only the sample: the bootstrap's, or one of Student's.
pub fn ends(sample: &Sample, interval: Interval, alpha: f64, draws: Resampling) -> Option<Ends> {
    match interval {
        Interval::Bootstrap => sample.bootstrap(alpha, draws.samples as usize, draws.seed),
        Interval::SkewedT => rounded(sample.skewed_interval(alpha)),
        _ => rounded(student(sample, interval).and_then(|student| student.interval(alpha))),
    }
}

/// The t that goes with an interval.
pub fn student(sample: &Sample, interval: Interval) -> Option<Student> {
    if interval == Interval::ClusterRobust { sample.cluster_robust() } else { sample.student() }
}

/// Twelve digits of a result that came through a logarithm or the like.
pub fn round(value: f64) -> f64 {
    stats::significant(value, 12)
}

pub fn rounded(ends: Option<Ends>) -> Option<Ends> {
    ends.map(|(low, high)| (round(low), round(high))).filter(|(low, high)| low.is_finite() && high.is_finite())
}
