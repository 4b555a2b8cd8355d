//! The plan's rule for missing cells, and the account of what it did.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::{
    GroupSize, Refusal, RefusalCode,
    frame::{Column, Frame, Gap, Role},
    refusal::{Refusals, invalid},
    sql,
};
use crate::direction::declared;
use sealrun_core::{
    json,
    plan::{AnalysisPlan, Better, EndpointPlan, Missing},
    text,
    verify::{Stamp, StampCode},
};

pub fn apply(frame: &mut Frame, plan: &AnalysisPlan, refusals: &mut Refusals) {
    match plan.missing {
        Missing::AsWorst => return as_worst(frame, plan, refusals),
        // What is certain to be missing before the run is a mistake in the plan.
        Missing::DropTask if !frame.made_up || frame.gaps.iter().any(Option::is_none) => {}
        _ => refuse(frame, refusals),
    }
    // After a refusal, the statistics still look at the rest, so that their problems are listed too.
    drop_tasks(frame, plan);
}

fn refuse(frame: &Frame, refusals: &mut Refusals) {
    let mut by_gap = IndexMap::<_, Vec<_>>::new();
    frame
        .gaps
        .iter()
        .enumerate()
        .filter_map(|(row, gap)| Some((row, (*gap)?)))
        .for_each(|(row, gap)| by_gap.entry(gap).or_default().push(row));
    for (gap, rows) in by_gap {
        let (what, remedy) = match gap {
            Gap::Absent if frame.imported => {
                ("without a row".into(), "complete the table or the log, and import it again")
            }
            Gap::Absent => (
                "not run to the end".into(),
                "unless the run is closed, finish it with `audit run STUDY --out RUN --resume`",
            ),
            Gap::Failed => ("failed, and so without a score".into(), "`audit show RUN CELL` gives the cause"),
            Gap::Empty(index) => match frame.columns[index].name.as_str() {
                "cost" if !frame.imported => ("without a `cost`".into(), "give each model a `price`"),
                name => (
                    format!("without a finite value in `{name}`"),
                    "the plan reads that column, so every cell needs one",
                ),
            },
        };
        let code = if gap == Gap::Failed { RefusalCode::FailedCells } else { RefusalCode::MissingCells };
        let message = format!(
            "{} {what}: {}",
            text::count(rows.len(), "cell"),
            text::list(rows.iter().map(|&row| frame.label(row)))
        );
        refusals.push(Refusal::new(code, message, format!("{remedy}; a plan can allow for such cells with `missing`")));
    }
}

/// Takes a task out at every level of the compared factors, and at every seed. It stays at the other factors' other levels.
fn drop_tasks(frame: &mut Frame, plan: &AnalysisPlan) {
    let named =
        plan.contrasts.iter().map(|contrast| &contrast.factor).chain(plan.gates.iter().flat_map(|gate| &gate.choose));
    let named = named.chain(plan.rankings.iter().flat_map(|ranking| &ranking.by));
    let compared: Vec<_> = named.filter_map(|name| frame.column(name).ok()).collect();
    // If the plan names no factor, or a column that may stand for any of them, all are compared.
    let whole = compared.is_empty() || compared.iter().any(|column| column.role != Role::Factor);
    let stays = |factor: &&Column| {
        let follows = factor.name == "seed" || (frame.model_follows_arm && ["model", "arm"].contains(&&*factor.name));
        // An axis that applies to some levels only may be nested in a compared one.
        let nested = factor.levels.contains(&serde_json::Value::Null);
        !whole && !follows && !nested && compared.iter().all(|column| column.name != factor.name)
    };
    let strata: Vec<_> = frame.factors().filter(stays).collect();
    let block = |row: usize| (frame.tasks[row], strata.iter().map(|factor| factor.codes[row]).collect::<Vec<_>>());
    let broken: HashSet<_> = (0..frame.len()).filter(|&row| frame.gaps[row].is_some()).map(block).collect();
    frame.dropped = (0..frame.len()).map(|row| !broken.is_empty() && broken.contains(&block(row))).collect();
}

fn as_worst(frame: &mut Frame, plan: &AnalysisPlan, refusals: &mut Refusals) {
    let worst = |endpoint: &EndpointPlan| Some(endpoint.range?[usize::from(endpoint.better? == Better::Lower)]);
    let summarized = plan.summaries.iter().flat_map(|entry| entry.per.iter().chain([&entry.endpoint]));
    let endpoints = summarized
        .chain(plan.contrasts.iter().map(|entry| &entry.endpoint))
        .chain(plan.rankings.iter().map(|entry| &entry.endpoint))
        .chain(plan.regressions.iter().map(|entry| &entry.endpoint));
    let gated =
        plan.gates.iter().flat_map(|gate| gate.require.iter().chain([&gate.order])).flat_map(|text| sql::names(text));
    let gated = gated.filter(|name| {
        frame.column(name).is_ok_and(|column| matches!(column.role, Role::Score { .. } | Role::Measure))
    });
    for name in endpoints.cloned().chain(gated).filter(|name| declared(plan, name).and_then(worst).is_none()) {
        let hint =
            format!("under [analysis.endpoints], add such as: {name} = {{ better = \"higher\", range = [0, 1] }}");
        refusals
            .push(invalid(format!("`as-worst` needs the `better` and the `range` of `{name}`"), hint).at("missing"));
    }
    for (name, endpoint) in &plan.endpoints {
        let Some((index, worst)) = frame.index(name).ok().zip(worst(endpoint)) else { continue };
        let column = &mut frame.columns[index];
        for row in (0..frame.gaps.len()).filter(|&row| frame.gaps[row].is_some()) {
            column.codes[row] = column.code(json::number(worst));
        }
    }
}

/// The values that a missing cell could have had in a column.
pub fn range(frame: &Frame, plan: &AnalysisPlan, name: &str) -> Option<[f64; 2]> {
    let binary = frame.column(name).is_ok_and(|column| column.role == Role::Score { binary: true });
    declared(plan, name).and_then(|endpoint| endpoint.range).or(binary.then_some([0.0, 1.0]))
}

/// The model and the arm, or a table's factors but `seed`.
pub fn shown_factors(frame: &Frame) -> impl Iterator<Item = &Column> {
    frame
        .factors()
        .filter(|factor| if frame.imported { factor.name != "seed" } else { ["model", "arm"].contains(&&*factor.name) })
}

/// The cells of each combination of those.
pub fn groups(frame: &Frame) -> Vec<GroupSize> {
    let factors: Vec<_> = shown_factors(frame).collect();
    let all: Vec<_> = (0..frame.len()).collect();
    let size = |rows: Vec<usize>| GroupSize {
        group: factors.iter().map(|factor| (factor.name.clone(), factor.get(rows[0]).clone())).collect(),
        cells: rows.len() as u64,
        missing: rows.iter().filter(|&&row| frame.gaps[row].is_some()).count() as u64,
        analyzed: rows.iter().filter(|&&row| !frame.dropped[row]).count() as u64,
    };
    frame.split(&all, &factors).into_iter().map(size).collect()
}

pub fn stamp(groups: &[GroupSize], plan: &AnalysisPlan) -> Option<Stamp> {
    let sum = |count: fn(&GroupSize) -> u64| groups.iter().map(count).sum::<u64>();
    let missing = sum(|group| group.missing);
    let cells = sum(|group| group.cells);
    let treated = match plan.missing {
        Missing::AsWorst => "each is given the worst value".into(),
        _ => format!("dropping their tasks leaves {}", text::count(sum(|group| group.analyzed), "cell")),
    };
    (missing > 0)
        .then(|| Stamp::new(StampCode::MissingCells, format!("missing: {missing} of {cells} cells; {treated}")))
}
