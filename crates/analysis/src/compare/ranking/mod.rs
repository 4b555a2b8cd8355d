//! Many sides in one order. `grid` gives them all the same tasks, and `standings` makes the table.

mod grid;
mod standings;

use indexmap::{IndexMap, IndexSet};

use super::{Options, Placed, Scores, direction, scores::Score, tasks::unknown_direction};
use crate::analysis::{Ranking, Refusal, RefusalCode, frame::as_number, standings::MAX_SIDES};
use grid::Grid;
use sealrun_core::{Error, Result, json, plan::Better, text};

/// More sides than this on one benchmark are ranked without being asked.
const MAX_UNRANKED: usize = 3;

#[derive(Default)]
pub struct Ranked {
    pub rankings: Vec<Ranking>,
    pub refusals: Vec<Refusal>,
    pub notes: Vec<String>,
}

/// Whether some benchmark has more than three sides.
pub fn is_crowded(sources: &[Scores]) -> bool {
    by_benchmark(sources).values().any(|sides| sides.len() > MAX_UNRANKED)
}

/// A run names no benchmark. It goes with the logs if those all name the same.
fn by_benchmark(sources: &[Scores]) -> IndexMap<Option<String>, Vec<Placed<'_>>> {
    let all = || sources.iter().flat_map(|source| source.sides.iter().map(move |side| (source, side)));
    let own = |(_, side): Placed| side.levels.get("eval").filter(|it| !it.is_null()).map(json::plain);
    let named: IndexSet<_> = all().filter_map(own).collect();
    let only = named.first().filter(|_| named.len() == 1);
    let mut groups = IndexMap::<_, Vec<_>>::new();
    all().for_each(|side| groups.entry(own(side).or_else(|| only.cloned())).or_default().push(side));
    groups
}

pub fn of_all(sources: &[Scores], options: &Options) -> Result<Ranked> {
    let (groups, alone): (Vec<_>, Vec<_>) = by_benchmark(sources).into_iter().partition(|(_, sides)| sides.len() > 1);
    if groups.is_empty() {
        return Err(Error::new("no benchmark has two models or arms to rank").hint("name a further run or log"));
    }
    let mut ranked = Ranked::default();
    let alone: Vec<_> = alone.iter().map(|(_, sides)| sides[0].0.name_of(sides[0].1)).collect();
    ranked
        .notes
        .extend((!alone.is_empty()).then(|| format!("not ranked, as alone on a benchmark: {}", text::list(&alone))));
    for (benchmark, sides) in groups {
        if sides.len() > MAX_SIDES {
            return Err(Error::new(format!("{} sides are more than the 1,000 that can be ranked", sides.len()))
                .hint("pick sides by writing a path as PATH#NAME"));
        }
        let mut names = IndexSet::new();
        if let Some(twice) =
            sides.iter().map(|(source, side)| source.name_of(side)).find(|it| !names.insert(it.clone()))
        {
            return Err(Error::new(format!("{twice} is given twice")).hint("name each run or log once"));
        }
        let mut unfit = Vec::new();
        let before = ranked.rankings.len() + ranked.refusals.len();
        for scores in scores(&sides, options, &mut ranked.notes)? {
            match better(&sides, &scores, options).map(|better| (better, Grid::of(&sides, &scores, better, options))) {
                Err(refusal) => unfit.push(refusal),
                Ok((_, Err(refusals))) => ranked.refusals.extend(refusals),
                Ok((better, Ok(grid))) => {
                    let ranking = standings::of(&grid, better, options.alpha);
                    ranked.rankings.push(Ranking { benchmark: benchmark.clone(), ..ranking });
                }
            }
        }
        // A score that nobody has asked for may be left out, if another is ranked.
        match options.scores.is_empty() && ranked.rankings.len() + ranked.refusals.len() > before {
            true => ranked.notes.extend(unfit.iter().map(|it| format!("not ranked: {}", it.message))),
            false => ranked.refusals.extend(unfit),
        }
    }
    let mut seen = IndexSet::new();
    ranked.refusals.retain(|refusal| seen.insert(refusal.message.clone()));
    Ok(ranked)
}

/// Each score to rank by, as every side has it.
fn scores<'a>(sides: &[Placed<'a>], options: &Options, notes: &mut Vec<String>) -> Result<Vec<Vec<Score<'a>>>> {
    let has: Vec<_> = sides.iter().map(|(source, side)| source.scores(side)).collect();
    let of_all = |name: &str| {
        let of_side = |((source, side), own): (&Placed, &Vec<Score<'a>>)| {
            let unknown = || Error::new(format!("{} has no score `{name}`", source.name_of(side)));
            let hint = || text::suggest(name, own.iter().map(|score| score.name));
            own.iter().find(|score| score.name == name).cloned().ok_or_else(|| unknown().hint(hint()))
        };
        sides.iter().zip(&has).map(of_side).collect::<Result<Vec<_>>>()
    };
    if !options.scores.is_empty() {
        return options.scores.iter().map(|name| of_all(name)).collect();
    }
    let is_numeric = |score: &&Score| score.columns[0].levels.iter().any(|level| as_number(level).is_some());
    let names: IndexSet<_> = has.iter().flatten().filter(is_numeric).map(|score| score.name).collect();
    let (shared, left): (Vec<_>, Vec<_>) = names.into_iter().partition(|name| of_all(name).is_ok());
    notes.extend((!left.is_empty()).then(|| format!("not ranked, since not every side has it: {}", text::list(&left))));
    if shared.is_empty() {
        return Err(
            Error::new("the sides share no score that is a number").hint("compare two of them, with --score A=B")
        );
    }
    shared.into_iter().map(of_all).collect()
}

/// The direction on which all sides agree, for a score that can be ranked.
fn better(sides: &[Placed], scores: &[Score], options: &Options) -> std::result::Result<Better, Refusal> {
    if scores.iter().any(|score| score.formula.is_some()) {
        let message = format!("`{}` is no mean of the tasks' values", scores[0].name);
        return Err(Refusal::new(RefusalCode::MissingValue, message, "compare it in pairs, with --pairs"));
    }
    let name = scores[0].columns[0].name.as_str();
    direction::of_all(sides, name, options).ok_or_else(|| unknown_direction(name))
}
