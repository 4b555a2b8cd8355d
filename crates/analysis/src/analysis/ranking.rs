//! A plan's leaderboards.

use indexmap::{IndexMap, IndexSet};

use super::{
    Job, Ranking, Refusal, RefusalCode, contrast,
    frame::{Column, Frame, Role, as_number},
    ranges,
    refusal::invalid,
    select::Group,
    standings::{Board, MAX_SIDES, Side, Spent, flagged_passes},
    units::{Tasks, Unit, by_task, mean},
};
use sealrun_core::{
    json,
    plan::{AnalysisPlan, Better, RankingPlan},
    text,
};

/// Writes a ranking's defaults out. `known` is the endpoint's direction, if anything tells it.
pub fn settle(frame: &Frame, wanted: &mut RankingPlan, known: Option<Better>) {
    if wanted.name.is_empty() {
        wanted.name.clone_from(&wanted.endpoint);
    }
    wanted.better = wanted.better.or(known);
    if wanted.by.is_empty() {
        let rows =
            frame.select(wanted.filter.as_deref(), &[]).map(|mut groups| groups.remove(0).rows).unwrap_or_default();
        let varies = |factor: &&Column| {
            factor.name != "seed" && rows.iter().any(|&row| factor.codes[row] != factor.codes[rows[0]])
        };
        wanted.by = frame.factors().filter(varies).map(|factor| factor.name.clone()).collect();
    }
}

pub fn prepare(frame: &Frame, plan: &AnalysisPlan, wanted: &RankingPlan) -> Result<Job<Ranking>, Refusal> {
    wanted
        .by
        .iter()
        .try_for_each(|name| contrast::factor(frame, name).map(drop))
        .map_err(|refusal| refusal.at("by"))?;
    let groups = frame.select(wanted.filter.as_deref(), &wanted.by)?;
    if !(2..=MAX_SIDES).contains(&groups.len()) {
        let message = format!("it has {} to rank", text::count(groups.len(), "side"));
        return Err(invalid(message, "name factors under `by` that make from 2 to 1,000"));
    }
    let rows = || groups.iter().flat_map(|group| group.rows.iter().copied());
    let values = frame.numbers(&wanted.endpoint, rows())?;
    let unit = Unit::new(frame, wanted.cluster.as_ref().or(plan.cluster.as_ref()), rows())?;
    let unknown = || {
        let message = format!("nothing tells whether a higher or a lower `{}` is better", wanted.endpoint);
        Refusal::new(RefusalCode::UnknownDirection, message, "add `better = \"higher\"` or `better = \"lower\"`")
    };
    let better = wanted.better.ok_or_else(unknown)?;
    let tasks: Vec<_> = groups.iter().map(|group| by_task(frame, group.rows.iter().copied())).collect();
    require_same_tasks(frame, &groups, &tasks)?;
    let named_cost = wanted.cost.as_ref().map(|name| frame.numbers(name, rows()).map(|it| it.0));
    let cost = named_cost.transpose().map_err(|refusal| refusal.at("cost"))?.or_else(|| measure(frame, "cost"));
    let side = |(group, tasks): (&Group, &Tasks)| {
        let mean_of = |column: Option<&Column>| {
            let known: Option<Vec<_>> = group.rows.iter().map(|&row| as_number(column?.get(row))).collect();
            known.map(|known| sealrun_stats::mean(&known))
        };
        let output = measure(frame, "output_tokens");
        let spent = |&row: &usize| Some(Spent { tokens: as_number(output?.get(row))?, value: values.get(row) });
        Side {
            name: Vec::from_iter(group.levels.values().filter(|it| !it.is_null()).map(json::plain)).join("/"),
            group: group.levels.clone(),
            values: tasks.values().map(|rows| mean(rows, |row| values.get(row))).collect(),
            cost: mean_of(cost),
            tokens: mean_of(measure(frame, "input_tokens")).zip(mean_of(output)).map(|(input, output)| input + output),
            flagged_passes: flagged_passes(
                group.rows.iter().map(|&row| frame.flagged_passes.get(row).copied().flatten()),
            ),
            episodes: tasks.values().map(|rows| rows.iter().map(spent).collect()).collect(),
        }
    };
    let sides: Vec<_> = groups.iter().zip(&tasks).map(side).collect();
    if !sides.iter().all(|side| side.values.iter().sum::<f64>().is_finite()) {
        let message = format!("the mean of `{}` is not a finite number", wanted.endpoint);
        return Err(Refusal::new(RefusalCode::MissingValue, message, "a mean needs values of a smaller scale"));
    }
    let mut units = IndexSet::new();
    let board = Board {
        clusters: unit.cluster.map(|_| tasks[0].values().map(|rows| units.insert_full(unit.of(rows[0])).0).collect()),
        range: ranges::of(frame, plan, &wanted.endpoint),
        has_single_cells: tasks.iter().flat_map(IndexMap::values).all(|rows| rows.len() == 1),
        better,
        alpha: plan.alpha,
    };
    let cost = cost.filter(|_| sides.iter().all(|side| side.cost.is_some())).map(|column| column.name.clone());
    let RankingPlan { name, filter, endpoint: score, .. } = wanted.clone();
    let n = tasks[0].len() as u64;
    let cluster = unit.name();
    let missing = missing_tasks(frame, &groups);
    Ok(Box::new(move || {
        let table = board.rank(sides);
        Ranking {
            name,
            filter,
            benchmark: None,
            score,
            better,
            n,
            cluster,
            cost_column: cost,
            interval: table.interval,
            standings: table.standings,
            missing,
            confounds: Vec::new(),
            warnings: table.warnings.into_iter().collect(),
        }
    }))
}

/// A counter of the ledger's. A table's own column of that name has no known unit.
fn measure<'a>(frame: &'a Frame, name: &str) -> Option<&'a Column> {
    frame.column(name).ok().filter(|column| column.role == Role::Measure)
}

fn require_same_tasks(frame: &Frame, groups: &[Group], tasks: &[Tasks]) -> Result<(), Refusal> {
    let all: IndexMap<_, _> = tasks.iter().flatten().map(|(task, rows)| (task, rows[0])).collect();
    let Some((group, own)) = groups.iter().zip(tasks).find(|(_, own)| own.len() < all.len()) else { return Ok(()) };
    let lacking: Vec<_> =
        all.iter().filter(|(task, _)| !own.contains_key(**task)).map(|(_, &row)| frame.task(row)).collect();
    let count = text::count(lacking.len(), "task");
    let message = format!("{} lacks {count} that others have: {}", group.describe(), text::list(lacking));
    Err(Refusal::new(RefusalCode::UnpairedTasks, message, "all sides need the same tasks; pick those with `where`"))
}

/// The tasks that were dropped, or in which a cell was given the worst value.
fn missing_tasks(frame: &Frame, groups: &[Group]) -> Vec<String> {
    let rows = groups.iter().flat_map(|group| group.rows.iter().chain(group.dropped.iter().flatten()));
    let tasks = by_task(frame, rows.copied().filter(|&row| frame.dropped[row] || frame.gaps[row].is_some()));
    tasks.values().map(|rows| frame.task(rows[0]).to_owned()).collect()
}
