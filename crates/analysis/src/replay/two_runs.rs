//! Two runs side by side: what changed in the plan, which cells flipped, and where each pair of episodes first parts.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::{json_diff, steps};
use sealrun_core::{
    Result, json,
    plan::{CellId, whole_task},
    verify::{CellResult, Stamp, VerifiedRun},
};

/// What `audit diff --json` prints. Each pair has the first run's value first.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Difference {
    /// What differs in the plans of the cells that were paired.
    pub plan: Vec<PlanChange>,
    /// How many pairs of cells there are.
    pub pairs: u64,
    /// Those that differ, the ones that flipped first.
    pub cells: Vec<CellDifference>,
    /// The coordinates of the cells that only one run has.
    pub unpaired: [Vec<String>; 2],
    /// Each run's stamps.
    pub stamps: [Vec<Stamp>; 2],
}

/// One difference between two plans.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct PlanChange {
    /// The parts that have it.
    pub parts: Vec<String>,
    /// A unified diff, with `-` for the first run and `+` for the second.
    pub diff: String,
}

/// Two episodes that differ.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct CellDifference {
    /// The cells.
    pub cells: [CellId; 2],
    /// Their coordinates.
    pub labels: [String; 2],
    /// Their statuses.
    pub statuses: [String; 2],
    /// Each score that differs; null where a cell lacks it.
    pub scores: IndexMap<String, [Option<f64>; 2]>,
    /// A score that both runs have differs, or only one of the cells is scored.
    pub flipped: bool,
    /// The events at which they first part; null for an episode that has ended by then, or for a step of its source.
    pub seq: [Option<u64>; 2],
    /// A unified diff of those steps.
    pub diff: String,
}

/// Pairs the cells of two runs: by their coordinates; a fork's with the one that it was forked from; or the only two.
pub fn difference(a: &VerifiedRun, b: &VerifiedRun) -> Result<Difference> {
    let forked = |fork: &VerifiedRun, from: &VerifiedRun| {
        fork.plan().fork().filter(|_| fork.source().is_some_and(|it| it.id() == from.id())).map(|it| it.cell)
    };
    let by_id = |run| VerifiedRun::cells(run).map(|result| (result.cell.id, result)).collect::<HashMap<_, _>>();
    let firsts = by_id(a);
    let seconds = by_id(b);
    let pairs: Vec<_> = match (forked(b, a), forked(a, b)) {
        (Some(cell), _) => b.cells().filter_map(|result| Some([*firsts.get(&cell)?, result])).collect(),
        (_, Some(cell)) => a.cells().filter_map(|result| Some([result, *seconds.get(&cell)?])).collect(),
        _ if firsts.len() == 1 && seconds.len() == 1 => a.cells().zip(b.cells()).map(<[_; 2]>::from).collect(),
        _ => a.cells().filter_map(|result| Some([result, *seconds.get(&result.cell.id)?])).collect(),
    };
    let mut found = difference_of([a, b], &pairs)?;
    if forked(b, a).or(forked(a, b)).is_none() {
        found.unpaired = [(0, a), (1, b)].map(|(side, run)| {
            let paired: HashSet<_> = pairs.iter().map(|pair| pair[side].cell.id).collect();
            run.cells().filter(|result| !paired.contains(&result.cell.id)).map(|result| result.cell.label()).collect()
        });
        let outlines = [a, b].map(|run| {
            let mut outline = json::to_value(&run.plan().study);
            outline
                .as_object_mut()
                .into_iter()
                .for_each(|keys| keys.retain(|key, _| key != "targets" && key != "derived"));
            outline
        });
        let diff = json_diff::brief(&outlines[0], &outlines[1]);
        found.plan.splice(..0, (!diff.is_empty()).then(|| PlanChange { parts: vec!["the study".into()], diff }));
    }
    Ok(found)
}

/// The same for chosen pairs of cells, one from each run.
pub fn difference_of(runs: [&VerifiedRun; 2], pairs: &[[CellResult; 2]]) -> Result<Difference> {
    let mut changes = IndexMap::<_, IndexSet<_>>::new();
    let mut seen = HashSet::new();
    let mut compare = |part: String, sides: &dyn Fn(usize) -> Value| {
        if let Some(diff) =
            seen.insert(part.clone()).then(|| json_diff::brief(&sides(0), &sides(1))).filter(|diff| !diff.is_empty())
        {
            changes.entry(diff).or_default().insert(part);
        }
    };
    compare("the fork's texts".into(), &|side| {
        let mut lineage = std::iter::successors(Some(runs[side]), |run| run.source());
        json!(lineage.find_map(|run| run.plan().fork()).map(|fork| &fork.edits).filter(|edits| !edits.is_empty()))
    });
    for pair in pairs {
        compare(format!("the set-up {}", pair[0].cell.setup.coordinates()), &|side| {
            json::to_value(&pair[side].cell.setup)
        });
        let task =
            |side: usize| whole_task((runs[side].plan(), runs[side].targets()), std::slice::from_ref(pair[side].cell));
        compare(format!("the task {}", pair[0].cell.task.id), &task);
    }
    let names = runs.map(|run| run.plan().score_names());
    let of_pair = |pair: &[CellResult; 2]| {
        let [a, b] = [steps::of(runs[0], pair[0])?, steps::of(runs[1], pair[1])?];
        let all = names.iter().flatten().map(|&name| (name.to_owned(), pair.map(|result| result.score(name))));
        let scores: IndexMap<_, _> = all.filter(|(_, [a, b])| a != b).collect();
        let Some(parting) = steps::parting(&a, &b) else { return Ok(None) };
        let [before, after] = parting.map(|step| step.map_or(&Value::Null, |step| &step.what));
        Ok(Some(CellDifference {
            cells: pair.map(|result| result.cell.id),
            labels: pair.map(|result| result.cell.label()),
            statuses: pair.map(|result| result.status_word().to_owned()),
            flipped: pair[0].is_scored() != pair[1].is_scored()
                || scores.values().any(|[a, b]| a.is_some() && b.is_some()),
            scores,
            seq: parting.map(|step| step?.seq),
            diff: json_diff::brief(before, after),
        }))
    };
    let mut cells: Vec<_> = pairs.par_iter().map(of_pair).filter_map(Result::transpose).collect::<Result<_>>()?;
    cells.sort_by_key(|found| !found.flipped);
    let plan =
        changes.into_iter().map(|(diff, parts)| PlanChange { parts: parts.into_iter().collect(), diff }).collect();
    Ok(Difference {
        plan,
        pairs: pairs.len() as u64,
        cells,
        unpaired: Default::default(),
        stamps: runs.map(|run| run.stamps().to_vec()),
    })
}
