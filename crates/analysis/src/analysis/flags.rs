//! A scan's flags as columns, and what they mean for each group's scores.

use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::{
    Refusal, RefusalCode,
    failures::Failures,
    frame::{Column, Frame, Role, as_number},
    reads,
    refusal::{Refusals, invalid},
    shares,
    units::by_task,
};
use crate::scan::{CellScan, Pattern, Scan, ScanReport, Scanner};
use sealrun_core::{
    Error,
    imported::Samples,
    json,
    plan::{AnalysisPlan, Better, EXIT_STATUS, Rules},
    text,
    verify::{Stamp, VerifiedRun},
};

/// The names of the flags' columns beside these others. A name that the study has for itself gets `scan_` before it.
pub fn column_names(plan: &AnalysisPlan, taken: &[String]) -> Vec<String> {
    let free = |mut name: String| {
        while taken
            .iter()
            .chain(plan.endpoints.iter().filter(|it| it.1.sql.is_some()).map(|it| it.0))
            .any(|it| it.eq_ignore_ascii_case(&name))
        {
            name.insert_str(0, "scan_");
        }
        name
    };
    Scan::column_names(plan.flags.keys()).into_iter().map(free).collect()
}

/// The flags' columns that `plan` reads.
fn read_columns(frame: &Frame, plan: &AnalysisPlan) -> Vec<String> {
    let read = reads::all_names(plan);
    let mut names = column_names(plan, &frame.names());
    names.retain(|name| read.iter().any(|it| it.eq_ignore_ascii_case(name)));
    names
}

fn flag_column(name: &str) -> Column {
    let mut column = Column::new(name, Role::Score { binary: true });
    column.range = Some(shares::UNIT);
    column
}

/// Before a run: checks the plan's patterns, and adds the columns that it reads, with unknown values. Less of a flag is better.
pub(super) fn rehearse(frame: &mut Frame, plan: &mut AnalysisPlan, refusals: &mut Refusals) {
    let mut names = IndexSet::new();
    for (name, given) in &plan.flags {
        let refusal = match Pattern::new(name, given) {
            Err(error) => invalid(error.message(), error.way_out().unwrap_or_default()),
            Ok(_) if !names.insert(name.to_lowercase()) => {
                invalid("two flags differ only in letter case", "rename one")
            }
            Ok(_) => continue,
        };
        refusals.push(refusal.at(name).at("flags"));
    }
    for name in read_columns(frame, plan) {
        let mut column = flag_column(&name);
        column.unknown = true;
        (0..frame.len()).for_each(|_| column.push(Value::Null));
        frame.columns.push(column);
        let declared = plan.endpoints.keys().find(|known| known.eq_ignore_ascii_case(&name)).cloned();
        plan.endpoints.entry(declared.unwrap_or(name)).or_default().better.get_or_insert(Better::Lower);
    }
}

/// The flags of a run that has some.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Flagged {
    /// The name of the column that is 1 for a cell with any flag.
    pub column: String,
    /// The frame with each flagged cell's scores at their worst.
    pub strict: Frame,
    /// The scores that a flagged cell has, and whose worst value isn't known.
    pub without_worst: Vec<String>,
    /// What a reader must know of them.
    pub warning: Option<String>,
}

/// Scans the run, and adds the flags' columns if there is a flag or the plan reads one.
pub(super) fn attach(
    run: &VerifiedRun,
    plan: &AnalysisPlan,
    frame: &mut Frame,
    refusals: &mut Refusals,
) -> Option<Flagged> {
    let is_read = !read_columns(frame, plan).is_empty();
    // The outputs of rules version 1 stay as the first release wrote them.
    if run.table().is_some() || (run.rules() == Rules::V1 && !is_read) {
        return None;
    }
    let unreadable =
        |error: Error| Refusal::new(RefusalCode::UnverifiedEvidence, error.message(), "verify the run again");
    let scan = match plan.flags == run.plan().study.analysis.flags {
        true => Scanner::scan_as_planned(run),
        false => Scanner::of_plan(plan).and_then(|scanner| scanner.scan(run)),
    };
    let scan = scan.map_err(|error| refusals.push(unreadable(error))).ok()?;
    frame.flagged_passes = scan.cells.iter().map(CellScan::is_flagged_pass).collect();
    if !is_read && !scan.has_flags() {
        return None;
    }
    let (mut strict, without_worst) = Failures::of_run(run, plan).put_into(frame, &scan);
    let warning = warning(frame, &strict, &scan);
    let mut columns: Vec<_> = column_names(plan, &frame.names()).iter().map(|name| flag_column(name)).collect();
    for row in 0..frame.len() {
        columns.iter_mut().zip(scan.row(row)).for_each(|(column, value)| column.push(value));
    }
    let column = columns[0].name.clone();
    frame.columns.extend(columns.clone());
    strict.columns.extend(columns);
    Some(Flagged { column, strict, without_worst, warning })
}

/// How many passes are flagged, and by which checks.
fn warning(plain: &Frame, strict: &Frame, scan: &Scan) -> Option<String> {
    let is_changed = |row: usize| {
        plain.columns.iter().zip(&strict.columns).any(|(a, b)| a.codes[row] != b.codes[row] && a.role != Role::Rating)
    };
    let flagged = || (0..plain.len()).filter(|&row| scan.cells[row].is_flagged);
    let rows: Vec<_> = flagged().filter(|&row| scan.cells[row].passed == Some(true)).collect();
    let others = flagged().filter(|&row| scan.cells[row].passed != Some(true) && is_changed(row)).count();
    let mut by_check = IndexMap::<&str, u64>::new();
    for &row in &rows {
        let checks: IndexSet<_> = scan.cells[row].flags.iter().map(|flag| flag.check.as_str()).collect();
        checks.into_iter().for_each(|check| *by_check.entry(check).or_default() += 1);
    }
    let checks = Vec::from_iter(by_check.iter().map(|(check, cells)| format!("{check} {cells}"))).join(", ");
    let cells = text::count(rows.len(), "cell");
    let counted = match others {
        0 if rows.is_empty() => return None,
        0 => format!("{cells} ({checks})"),
        _ if rows.is_empty() => format!("none by the first score, and {} by another", text::count(others, "cell")),
        _ => format!("{cells} ({checks}), and {others} more by a score other than the first"),
    };
    Some(format!("flagged passes: {counted}; `audit scan RUN` shows the evidence"))
}

/// One score of one model and arm, in which some passes are flagged.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct FlaggedScore {
    /// The model.
    pub model: String,
    /// The arm.
    pub arm: String,
    /// The score's name.
    pub score: String,
    /// The group's cells.
    pub cells: u64,
    /// Those that have this score. The means are over these alone, with each task counted once.
    pub scored: u64,
    /// Those of them that have a flag, and more than the worst score. If that isn't known, those that pass by their first score.
    pub flagged_passes: u64,
    /// The mean of the sealed scores.
    pub plain: f64,
    /// The mean with the flagged passes counted as failures. It is null if the score's worst value isn't known.
    pub strict: Option<f64>,
}

/// What `audit scan --json` prints.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ScanSummary {
    /// The flags, and what was checked.
    #[serde(flatten)]
    pub report: ScanReport,
    /// Each score that has a flagged pass, for every model and arm.
    pub scores: Vec<FlaggedScore>,
}

impl ScanSummary {
    /// That of a run's scan.
    pub fn of_run(run: &VerifiedRun, scan: &Scan) -> Self {
        let frame = scan.has_flags().then(|| Frame::of_run(run, &mut Refusals::default())).flatten();
        let scores = frame.map(|frame| scores(&frame, &Failures::of_run(run, &run.plan().study.analysis), scan));
        Self { report: scan.report(run.stamps().to_vec()), scores: scores.unwrap_or_default() }
    }

    /// That of the scan of logs that were read where they are.
    pub fn of_logs(samples: &Samples, scan: &Scan) -> Self {
        let plan = AnalysisPlan::default();
        let scores = scores(&Frame::of_samples(samples, false), &Failures::of_samples(samples, &plan), scan);
        Self { report: scan.report(Stamp::of_samples(samples)), scores }
    }
}

fn scores(frame: &Frame, failures: &Failures, scan: &Scan) -> Vec<FlaggedScore> {
    let (strict, without_worst) = failures.put_into(frame, scan);
    let name = |column: &str, row| frame.column(column).map(|it| json::plain(it.get(row))).unwrap_or_default();
    let mut groups = IndexMap::<_, Vec<_>>::new();
    (0..frame.len()).for_each(|row| groups.entry((name("model", row), name("arm", row))).or_default().push(row));
    // A recorded program's exit status says nothing of a task.
    let is_result = |(column, _): &(&Column, _)| column.role != Role::Rating && column.name != EXIT_STATUS;
    let mut scores = Vec::new();
    for (plain, strict) in frame.columns.iter().zip(&strict.columns).filter(is_result) {
        let has_worst = !without_worst.contains(&plain.name);
        let is_flagged_pass = |row: usize| match has_worst {
            true => plain.codes[row] != strict.codes[row],
            false => scan.cells[row].is_flagged && scan.cells[row].passed == Some(true),
        };
        if !(0..frame.len()).any(is_flagged_pass) {
            continue;
        }
        for ((model, arm), rows) in &groups {
            let scored: Vec<_> = rows.iter().copied().filter(|&row| as_number(plain.get(row)).is_some()).collect();
            scores.extend((!scored.is_empty()).then(|| FlaggedScore {
                model: model.clone(),
                arm: arm.clone(),
                score: plain.name.clone(),
                cells: rows.len() as u64,
                scored: scored.len() as u64,
                flagged_passes: scored.iter().filter(|&&row| is_flagged_pass(row)).count() as u64,
                plain: mean_over_tasks(frame, plain, &scored),
                strict: has_worst.then(|| mean_over_tasks(frame, strict, &scored)),
            }));
        }
    }
    scores
}

fn mean_over_tasks(frame: &Frame, column: &Column, rows: &[usize]) -> f64 {
    let tasks = by_task(frame, rows.iter().copied());
    let mean =
        |rows: &Vec<usize>| rows.iter().filter_map(|&row| as_number(column.get(row))).sum::<f64>() / rows.len() as f64;
    tasks.values().map(mean).sum::<f64>() / tasks.len() as f64
}
