//! Rules that qualify, rank and select.

use std::cmp::Ordering;

use indexmap::IndexSet;
use serde_json::Value;

use super::{
    Candidate, Gate, Levels, Refusal, RefusalCode,
    frame::{Frame, compare},
    refusal::invalid,
    sql::{self, Expression},
};
use sealrun_core::{json, plan::GatePlan};

pub fn run(frame: &Frame, wanted: &GatePlan) -> Result<Vec<Gate>, Refusal> {
    let keys = [&wanted.by[..], &wanted.choose].concat();
    if wanted.choose.is_empty() || keys.iter().collect::<IndexSet<_>>().len() < keys.len() {
        return Err(invalid(
            "`choose` must name columns that `by` doesn't",
            "`by` makes the groups, and `choose` the candidates in each",
        )
        .at("choose"));
    }
    wanted.choose.iter().try_for_each(|name| frame.column(name).map(drop)).map_err(|refusal| refusal.at("choose"))?;
    let grouped = |expression: Expression| expression.check_grouped(frame, &keys).map(|()| expression);
    let require = Expression::parse(frame, wanted.require.as_deref().unwrap_or("1"))
        .and_then(grouped)
        .map_err(|r| r.at("require"))?;
    let order = Expression::order(frame, &wanted.order).map_err(|refusal| refusal.at("order"))?;
    order.iter().try_for_each(|(term, _)| term.check_grouped(frame, &keys)).map_err(|refusal| refusal.at("order"))?;
    let expressions: Vec<_> = std::iter::once(&require).chain(order.iter().map(|(term, _)| term)).collect();
    let read: IndexSet<_> = expressions
        .iter()
        .flat_map(|expression| &expression.columns)
        .map(|&index| &frame.columns[index].name)
        .collect();

    let candidates = frame.select(wanted.filter.as_deref(), &keys)?;
    let rows: Vec<_> = candidates.iter().filter(|_| !frame.made_up).map(|candidate| &candidate.rows[..]).collect();
    let values = sql::aggregate(frame, &rows, &expressions)?;
    let mut gates = Vec::<Gate>::new();
    for (n, candidate) in candidates.iter().enumerate().take(rows.len()) {
        let null = |term: &Expression| {
            let hint = "a division by zero gives null; rule it out first, as in `sum(b) > 0 and sum(a) / sum(b) > 0.5`";
            Refusal::new(
                RefusalCode::MissingValue,
                format!("`{}` is null for {}", term.text, candidate.describe()),
                hint,
            )
        };
        let qualifies = require.truth(&values[0][n])?.ok_or_else(|| null(&require))?;
        let ranks: Vec<_> = values[1..].iter().map(|term| term[n].clone()).collect();
        if let Some(term) = ranks.iter().position(Value::is_null).filter(|_| qualifies) {
            return Err(null(&order[term].0));
        }
        let mut group = candidate.levels.clone();
        let level = one_or_all(group.split_off(wanted.by.len()));
        if gates.last().is_none_or(|last| last.group != group) {
            gates.push(Gate {
                warnings: Vec::new(),
                name: wanted.name.clone(),
                filter: wanted.filter.clone(),
                group,
                choose: wanted.choose.clone(),
                require: wanted.require.clone(),
                order: wanted.order.clone(),
                terms: order.iter().map(|(term, _)| term.text.clone()).collect(),
                columns: read.iter().map(|&name| name.clone()).collect(),
                candidates: Vec::new(),
                qualifying: Vec::new(),
                selected: Value::Null,
                tied: false,
            });
        }
        let candidate = Candidate { level, qualifies, cells: candidate.rows.len() as u64, values: ranks };
        gates.last_mut().into_iter().for_each(|gate| gate.candidates.push(candidate.clone()));
    }
    gates.iter_mut().for_each(|gate| rank(gate, &order));
    Ok(gates)
}

/// The level itself, or an object of them if several columns are chosen together.
fn one_or_all(levels: Levels) -> Value {
    if levels.len() == 1 { levels[0].clone() } else { json::to_value(&levels) }
}

/// The sort is stable, so a tie goes to the level that the plan has first.
fn rank(gate: &mut Gate, order: &[(Expression, bool)]) {
    let versus = |a: &Candidate, b: &Candidate| {
        let terms = order.iter().zip(a.values.iter().zip(&b.values));
        let mut orders = terms.map(|((_, descends), (a, b))| if *descends { compare(b, a) } else { compare(a, b) });
        b.qualifies.cmp(&a.qualifies).then_with(|| orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal))
    };
    gate.candidates.sort_by(versus);
    gate.qualifying = gate.candidates.iter().filter(|found| found.qualifies).map(|found| found.level.clone()).collect();
    gate.selected = gate.qualifying.first().cloned().unwrap_or_default();
    gate.tied = gate.qualifying.len() > 1 && versus(&gate.candidates[0], &gate.candidates[1]).is_eq();
}
