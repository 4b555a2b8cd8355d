//! Runs or foreign logs against each other, paired by task. No plan fixed this beforehand, and the result says so.
//!
//! As in an analysis, the task is the unit: a task's seeds or epochs are averaged first.

mod confounds;
mod difference;
mod direction;
mod estimate;
mod pooled;
mod ranking;
mod results;
mod scores;
mod tasks;

pub use ranking::is_crowded;
pub use results::*;
pub use scores::Scores;

use crate::analysis::{Refusal, RefusalCode};
use scores::{Score, Side, telling};
use sealrun_core::{
    Error, Result,
    imported::{IDENTICAL_REPLIES, Reduced},
    plan::Missing,
    text,
    verify::{Stamp, StampCode},
};
use sealrun_stats as stats;

/// How sources are compared.
#[derive(Debug, Clone, PartialEq)]
pub struct Options {
    /// The scores, each as its name or as `A=B`; by default all that two sides share.
    pub scores: Vec<String>,
    /// Scores that are better when lower, whatever the sides record.
    pub lower_is_better: Vec<String>,
    /// The same for higher.
    pub higher_is_better: Vec<String>,
    /// The result decides a gate, so a score of unknown direction and a side that didn't finish are refused.
    pub is_gate: bool,
    /// What an unpaired or failed task leads to.
    pub missing: Missing,
    /// The worst value, for a score that is not between 0 and 1.
    pub worst: Option<f64>,
    /// The level of the tests.
    pub alpha: f64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            scores: Vec::new(),
            lower_is_better: Vec::new(),
            higher_is_better: Vec::new(),
            is_gate: false,
            missing: Missing::Refuse,
            worst: None,
            alpha: 0.05,
        }
    }
}

/// A side, in its source.
type Placed<'a> = (&'a Scores, &'a Side);

/// Holds each side of the later sources against its like in the first. One source alone is compared within itself.
pub fn compare(sources: &[Scores], options: &Options) -> Result<Comparison> {
    check_numbers(options)?;
    let mut refusals = Vec::<Refusal>::new();
    let mut notes = Vec::new();
    let mut pairings = Vec::new();
    let (pairs, unused) = pair_up(sources, &mut notes)?;
    if !unused.is_empty() {
        let message = format!("nothing is compared with {}", names(&unused));
        // Within one source, or among sides that the user picked, nothing was meant to be.
        if sources.len() == 1 || sources[1..].iter().any(|it| it.picked) || options.missing == Missing::DropTask {
            notes.push(message);
        } else {
            let hint = "leave such sides out with --missing drop-task, or pick sides by writing a path as PATH#NAME";
            refusals.push(Refusal::new(RefusalCode::UnpairedTasks, message, hint));
        }
    }
    for pair in pairs {
        let [a, b] = pair.map(|(source, side)| source.name_of(side));
        let mut differences = Vec::new();
        let mut found = Vec::new();
        found.extend(pair.iter().filter(|_| options.is_gate).filter_map(|(_, side)| side.unfinished.clone()));
        if options.is_gate && options.scores.is_empty() {
            found.extend(pair.into_iter().flat_map(unknown_reducers));
        }
        if pair[0].1.tasks.keys().all(|task| !pair[1].1.tasks.contains_key(task)) {
            let message = format!("{a} and {b} have no task in common");
            let hint = "tasks are paired by their ids";
            found.push(Refusal::new(RefusalCode::UnpairedTasks, message, hint));
        } else {
            for scores in scores(pair, options, &mut notes, &mut found)? {
                match difference::of(pair, &scores, options) {
                    Ok(difference) => differences.push(difference),
                    Err(refusals) => found.extend(refusals),
                }
            }
        }
        for refusal in found {
            refusals.extend((!refusals.contains(&refusal)).then_some(refusal));
        }
        let warnings =
            Vec::from_iter(confounds::have_same_replies(pair).then(|| format!("two models have {IDENTICAL_REPLIES}")));
        pairings.push(Pairing { a, b, differences, confounds: confounds::of(pair), warnings });
    }
    check_directions(sources, options)?;
    pairings.retain(|_| refusals.is_empty());
    let all: Vec<_> = pairings.iter_mut().flat_map(|pairing| &mut pairing.differences).collect();
    let adjusted = stats::holm(&Vec::from_iter(all.iter().map(|it| it.p)));
    all.into_iter().zip(adjusted).for_each(|(it, p)| it.p_adjusted = stats::significant(p, 12));
    let has_gaps = (!pairings.is_empty() && has_unlisted(sources))
        || pairings.iter().flat_map(|it| &it.differences).any(|it| !it.missing.is_empty());
    notes.extend(renamings(sources));
    let stamps = stamps(sources, has_gaps, options);
    Ok(Comparison {
        refusals,
        alpha: options.alpha,
        pairings,
        rankings: Vec::new(),
        notes,
        unranked: Vec::new(),
        stamps,
    })
}

/// What to say of the scores that have other names here than in their logs, each once.
fn renamings(sources: &[Scores]) -> indexmap::IndexSet<String> {
    sources.iter().flat_map(|source| source.renamings.iter().cloned()).collect()
}

/// Puts the sides of all sources in order, on each benchmark and in each score.
pub fn rank(sources: &[Scores], options: &Options) -> Result<Comparison> {
    check_numbers(options)?;
    check_directions(sources, options)?;
    let ranking::Ranked { mut rankings, refusals, mut notes } = ranking::of_all(sources, options)?;
    notes.extend(renamings(sources));
    rankings.retain(|_| refusals.is_empty());
    let has_gaps = rankings.iter().any(|it| has_unlisted(sources) || !it.missing.is_empty());
    let stamps = stamps(sources, has_gaps, options);
    Ok(Comparison {
        refusals,
        alpha: options.alpha,
        pairings: Vec::new(),
        rankings,
        notes: Vec::new(),
        unranked: notes,
        stamps,
    })
}

/// The pairs and the rankings. If only one of the two can be had, it is that one.
pub fn compare_and_rank(sources: &[Scores], options: &Options) -> Result<Comparison> {
    match (compare(sources, options), rank(sources, options)) {
        // A ranking needs no baseline for each side, and has its own refusals for tasks.
        (Ok(paired), Ok(ranked)) if ranked.refusals.is_empty() && is_only_unpaired(&paired) => Ok(ranked),
        (Ok(paired), _) if !paired.refusals.is_empty() => Ok(paired),
        (Ok(mut paired), Ok(ranked)) if ranked.refusals.is_empty() => {
            paired.stamps.extend(Vec::from_iter(ranked.stamps.into_iter().filter(|it| !paired.stamps.contains(it))));
            Ok(Comparison { rankings: ranked.rankings, unranked: ranked.unranked, ..paired })
        }
        (Ok(mut paired), _) => {
            paired.unranked.push("the sides can't be ranked, and --rank says why".into());
            Ok(paired)
        }
        (Err(error), ranked) => ranked.map_err(|_| error),
    }
}

fn is_only_unpaired(paired: &Comparison) -> bool {
    !paired.refusals.is_empty() && paired.refusals.iter().all(|refusal| refusal.code == RefusalCode::UnpairedTasks)
}

fn check_numbers(options: &Options) -> Result<()> {
    if !stats::is_level(options.alpha) || options.worst.is_some_and(|worst| !worst.is_finite()) {
        return Err(Error::new("alpha must be between 0 and 1, and the worst value a finite number")
            .hint("0.05 is the default"));
    }
    Ok(())
}

fn has_unlisted(sources: &[Scores]) -> bool {
    sources.iter().flat_map(|it| &it.sides).any(|side| side.unlisted > 0)
}

/// A gate can't vouch for a log's figure that it can't compute.
fn unknown_reducers((source, side): Placed) -> impl Iterator<Item = Refusal> {
    let unknown = side.reduced.iter().filter(|(name, reduced)| source.reduced_score(name, reduced).is_none());
    unknown.map(|(_, Reduced { score, reducer, .. })| {
        let message =
            format!("the log joins the epochs of `{score}` by `{reducer}`, which can't be computed from its rows");
        Refusal::new(
            RefusalCode::MissingValue,
            message,
            "to gate on the mean of the epochs, name the score with --score",
        )
    })
}

fn check_directions(sources: &[Scores], options: &Options) -> Result<()> {
    let known = sources.iter().flat_map(|it| it.sides.iter().flat_map(|side| it.scores(side)));
    let known: indexmap::IndexSet<_> = known.map(|score| score.name).collect();
    let mut named = options.lower_is_better.iter().chain(&options.higher_is_better);
    if let Some(name) = named.find(|name| !known.contains(name.as_str())) {
        return Err(Error::new(format!("there is no score `{name}`")).hint(text::suggest(name, known)));
    }
    match options.lower_is_better.iter().find(|name| options.higher_is_better.contains(name)) {
        Some(name) => Err(Error::new(format!("`{name}` is given both directions")).hint("give it one")),
        None => Ok(()),
    }
}

fn names(sides: &[Placed]) -> String {
    text::list(sides.iter().map(|(source, side)| source.name_of(side)))
}

/// The pairs, and the baselines that are in none.
fn pair_up<'a>(sources: &'a [Scores], notes: &mut Vec<String>) -> Result<(Vec<[Placed<'a>; 2]>, Vec<Placed<'a>>)> {
    let placed = |source: &'a Scores| source.sides.iter().map(move |side| (source, side));
    let (baselines, others): (Vec<_>, Vec<_>) = match sources {
        [first, rest @ ..] if !rest.is_empty() => (placed(first).collect(), rest.iter().flat_map(placed).collect()),
        _ => sources.iter().flat_map(placed).partition(|&(source, side)| is_baseline(source, side)),
    };
    if others.is_empty() {
        return Err(Error::new("there is only one model and arm, and nothing to compare it with")
            .hint("name a second run or log"));
    }
    // A benchmark that was added has no baseline. If none is shared, the user means them to be compared.
    let is_known = |(_, b): &Placed| baselines.iter().any(|(_, a)| a.levels.get("eval") == b.levels.get("eval"));
    let is_new = |b: &Placed| !is_known(b) && b.0.sides.iter().any(|side| is_known(&(b.0, side)));
    let (new, others): (Vec<_>, Vec<_>) = others.into_iter().partition(is_new);
    notes.extend((!new.is_empty()).then(|| format!("the baseline lacks the benchmark of {}", names(&new))));
    let keys = telling(&Vec::from_iter(baselines.iter().map(|(_, side)| *side)));
    let pair = |b: Placed<'a>| {
        let a = baselines.iter().find(|(_, a)| keys.iter().all(|key| a.levels.get(key) == b.1.levels.get(key)));
        let alone = || {
            Error::new(format!(
                "nothing to compare {} with: none of {} matches it",
                b.0.name_of(b.1),
                names(&baselines)
            ))
        };
        a.map(|&a| [a, b]).ok_or_else(|| alone().hint("pick sides by writing a path as PATH#NAME"))
    };
    let pairs: Vec<_> = others.into_iter().map(pair).collect::<Result<_>>()?;
    let unused =
        Vec::from_iter(baselines.iter().copied().filter(|a| !pairs.iter().any(|it| std::ptr::eq(it[0].1, a.1))));
    Ok((pairs, unused))
}

/// A study's baseline arm, or else the first side on each benchmark.
fn is_baseline(source: &Scores, side: &Side) -> bool {
    let in_baseline = |it: &Side| it.levels.get("arm").and_then(|arm| arm.as_str()) == source.frame.baseline.as_deref();
    match source.frame.baseline.is_some() && source.sides.iter().any(|it| in_baseline(it) != in_baseline(side)) {
        true => in_baseline(side),
        false => source
            .sides
            .iter()
            .find(|it| it.levels.get("eval") == side.levels.get("eval"))
            .is_some_and(|it| std::ptr::eq(it, side)),
    }
}

/// The scores to compare. A number that the baseline has and the other side lacks may be just what got worse.
fn scores<'a>(
    pair: [Placed<'a>; 2],
    options: &Options,
    notes: &mut Vec<String>,
    refusals: &mut Vec<Refusal>,
) -> Result<Vec<[Score<'a>; 2]>> {
    let names = pair.map(|(source, side)| source.name_of(side));
    let has = pair.map(|(source, side)| source.scores(side));
    let find = |side: usize, name: &str| {
        let unknown = || Error::new(format!("{} has no score `{name}`", names[side]));
        let known = has[side].iter().map(|score| score.name);
        has[side].iter().find(|it| it.name == name).cloned().ok_or_else(|| unknown().hint(text::suggest(name, known)))
    };
    let both = |[a, b]: [&str; 2]| Ok([find(0, a)?, find(1, b)?]);
    if !options.scores.is_empty() {
        let named = |name: &String| {
            both([name, name]).or_else(|error| name.split_once('=').map_or(Err(error), |(a, b)| both([a, b])))
        };
        return options.scores.iter().map(named).collect();
    }
    let is_numeric = |score: &&Score| {
        let column = score.columns[0];
        column.levels.iter().any(|level| !level.is_null() && !level.is_string())
            || column.levels.len() == 1 && column.levels[0].is_null()
    };
    let shared = has[0]
        .iter()
        .filter_map(|it| both([it.name, it.name]).ok())
        .filter(|both| both.iter().all(|score| is_numeric(&score)));
    let shared: Vec<_> = shared.collect();
    let lost = has[0].iter().filter(is_numeric).filter(|it| shared.iter().all(|both| both[0].name != it.name));
    let lost: Vec<_> = lost.map(|it| it.name).collect();
    refusals.extend((!lost.is_empty()).then(|| {
        let message = format!("{} has no number for {}, which {} has", names[1], text::list(lost), names[0]);
        Refusal::new(RefusalCode::MissingValue, message, "name the scores to compare with --score")
    }));
    for (n, name) in names.iter().enumerate() {
        let left = Vec::from_iter(
            has[n].iter().map(|it| it.name).filter(|name| shared.iter().all(|both| both[n].name != *name)),
        );
        let note =
            format!("not compared, since the two don't both have it as a number: {} of {name}", text::list(&left));
        notes.extend((!left.is_empty() && !notes.contains(&note)).then_some(note));
    }
    let [a, b] = has.map(|scores| text::list(scores.iter().map(|score| score.name)));
    let none =
        || Error::new(format!("{} and {} share no score that is a number: they have {a} and {b}", names[0], names[1]));
    if shared.is_empty() { Err(none().hint("pair two scores with --score A=B")) } else { Ok(shared) }
}

fn stamps(sources: &[Scores], has_gaps: bool, options: &Options) -> Vec<Stamp> {
    let mut stamps = Vec::new();
    for source in sources {
        let named = |it: &Stamp| Stamp::new(it.code, format!("{}: {}", source.name, it.message));
        stamps.extend(Vec::from_iter(source.stamps.iter().map(named).filter(|it| !stamps.contains(it))));
    }
    if has_gaps {
        let how = if options.missing == Missing::AsWorst { "are given the worst value" } else { "are dropped" };
        stamps.push(Stamp::new(StampCode::MissingCells, format!("unpaired and failed tasks {how}")));
    }
    Stamp::unregister(&mut stamps, "no plan fixed this comparison before the results were known");
    stamps
}
