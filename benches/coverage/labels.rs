//! How often corrected intervals cover the people's value, and how often those of kappa and alpha cover theirs.
//!
//! With `ALT_TEST` set to the folder `data` of the AltTest repository, real labels are sampled too.

use std::{collections::BTreeMap, fs, path::Path};

use indexmap::IndexMap;
use rayon::prelude::*;
use sealrun::internals::stats::{Corrected, Ends, Judged, Sample, Stream, kappa, krippendorff_alpha, mean};
use serde_json::Value;

use crate::{
    ALPHA,
    worlds::{normal, toss},
};

const LEAST_PERCENT: f64 = 93.0;
const ROUNDS: u64 = 1000;
const LABELS: [usize; 3] = [30, 100, 300];
/// A smaller data set would be mostly labelled by a sample of 100.
const FEWEST_ITEMS: usize = 500;

fn covers(ends: Option<Ends>, truth: f64) -> bool {
    ends.is_some_and(|(low, high)| low <= truth && truth <= high)
}

/// The share of the rounds in which each of a trial's checks holds, in percent.
fn percents<const N: usize>(trial: impl Fn(&mut Stream) -> [bool; N] + Sync) -> [f64; N] {
    let trials: Vec<_> =
        (0..ROUNDS).into_par_iter().map(|round| trial(&mut Stream::new(Stream::new(round).bits()))).collect();
    std::array::from_fn(|n| 100.0 * trials.iter().filter(|trial| trial[n]).count() as f64 / ROUNDS as f64)
}

/// Keeps the labels of so many cells, drawn at random.
fn keep_labels(stream: &mut Stream, sides: &mut [Vec<Judged>], labels: usize) {
    let mut cells: Vec<_> = sides.iter_mut().flatten().collect();
    (0..labels).for_each(|n| {
        let other = n + stream.below(cells.len() - n);
        cells.swap(n, other);
    });
    cells[labels..].iter_mut().for_each(|cell| cell.label = None);
}

/// People's rate, and how often the judge passes a failure and fails a pass.
#[derive(Clone, Copy)]
struct World {
    rate: f64,
    errors: [f64; 2],
}

fn worlds() -> impl Iterator<Item = World> {
    let errors = [[0.02, 0.0], [0.1, 0.0], [0.05, 0.05], [0.3, 0.1], [0.5, 0.5]];
    [0.05, 0.3, 0.5, 0.9].into_iter().flat_map(move |rate| errors.map(|errors| World { rate, errors }))
}

impl World {
    /// A task's cells pass or fail together half the time.
    fn cells(self, stream: &mut Stream, luck: &[f64], seeds: usize) -> Vec<Judged> {
        let mut cells = Vec::new();
        for (task, &luck) in (0..).zip(luck) {
            for _ in 0..seeds {
                let luck = if stream.fraction() < 0.5 { luck } else { stream.fraction() };
                let label = f64::from(luck < self.rate);
                let score = (label - toss(stream, self.errors[label as usize])).abs();
                cells.push(Judged { task, unit: task, score, label: Some(label) });
            }
        }
        cells
    }

    /// Whether the default and the normal interval cover. A second side has a lower rate, and a judge that favours it.
    fn trial(self, stream: &mut Stream, sides: usize, seeds: usize, labels: usize) -> [bool; 2] {
        let luck: Vec<_> = (0..2000 / seeds).map(|_| stream.fraction()).collect();
        let other = Self { rate: 0.8 * self.rate, errors: [self.errors[0] + 0.1, self.errors[1]] };
        let mut cells: Vec<_> = [self, other][..sides].iter().map(|world| world.cells(stream, &luck, seeds)).collect();
        keep_labels(stream, &mut cells, labels);
        let truth = if sides == 1 { self.rate } else { self.rate - other.rate };
        let found = Corrected::of(&cells);
        let ends =
            [found.as_ref().and_then(|it| it.interval(1.0, ALPHA)), found.and_then(|it| it.normal_interval(ALPHA))];
        ends.map(|ends| covers(ends, truth))
    }

    /// The same for kappa and for alpha. A sample that has only one value gives neither, and so claims nothing.
    fn agreement_trial(self, stream: &mut Stream, labels: usize) -> [bool; 2] {
        let luck: Vec<_> = (0..labels).map(|_| stream.fraction()).collect();
        let pairs: Vec<_> =
            self.cells(stream, &luck, 1).iter().map(|it| (it.unit, [it.score, it.label.unwrap()])).collect();
        let items: Vec<_> = pairs.iter().map(|(unit, pair)| (*unit, pair.to_vec())).collect();
        let [lenient, harsh] = [(1.0 - self.rate) * self.errors[0], self.rate * self.errors[1]];
        let judged = self.rate + lenient - harsh;
        let pooled = judged.midpoint(self.rate);
        let by_chance = [judged + self.rate - 2.0 * judged * self.rate, 2.0 * pooled * (1.0 - pooled)];
        let found = [kappa(&pairs, ALPHA), krippendorff_alpha(&items, Some(1.0), ALPHA)];
        [0, 1].map(|n| found[n].is_none_or(|it| covers(it.ends, 1.0 - (lenient + harsh) / by_chance[n])))
    }
}

/// Ratings from 1 to 5 that are mostly 5, as those of consistency are.
fn rating_trial(stream: &mut Stream, labels: usize) -> [bool; 2] {
    let rate = |stream: &mut Stream| if stream.fraction() < 0.88 { 5.0 } else { 1.0 + stream.below(4) as f64 };
    let cell = |task| {
        let label = rate(stream);
        let score = (label - 0.6 + normal(stream)).round().clamp(1.0, 5.0);
        Judged { task, unit: task, score, label: Some(label) }
    };
    let mut cells = [Vec::from_iter((0..2000).map(cell))];
    keep_labels(stream, &mut cells, labels);
    let found = Corrected::of(&cells).unwrap();
    [found.interval(4.0, ALPHA), found.normal_interval(ALPHA)].map(|ends| covers(ends, 0.88 * 5.0 + 0.12 * 2.5))
}

/// Prints the tables, and tells whether all met the target.
pub fn print_rows() -> bool {
    let worst = |trial: &(dyn Fn(World, &mut Stream) -> [bool; 2] + Sync)| {
        let all = worlds().map(|world| percents(|stream| trial(world, stream)));
        all.fold([100.0f64; 2], |least, own| [least[0].min(own[0]), least[1].min(own[1])])
    };
    let sizes = LABELS.map(|labels| format!("{labels} labels")).join(" | ");
    println!("\n| Corrected intervals cover, in %, at worst: default (`normal`) | {sizes} |\n|---|---:|---:|---:|");
    let mut is_met = true;
    let mut row = |name: &str, found: [[f64; 2]; 3], checked: usize| {
        let is_row_met = found.iter().flat_map(|both| &both[..checked]).all(|&percent| percent >= LEAST_PERCENT);
        let cells = found.map(|[first, second]| format!("{first:.1} ({second:.1})")).join(" | ");
        println!("| {name} | {cells} |{}", if is_row_met { "" } else { " MISSED" });
        is_met &= is_row_met;
    };
    for (name, sides, seeds) in [("A rate", 1, 1), ("A rate over 4 seeds", 1, 4), ("A difference of rates", 2, 1)] {
        row(name, LABELS.map(|labels| worst(&|world, stream| world.trial(stream, sides, seeds, labels))), 1);
    }
    row("Ratings that are mostly 5 of 5", LABELS.map(|labels| percents(|stream| rating_trial(stream, labels))), 1);
    row("Kappa (alpha)", LABELS.map(|labels| worst(&|world, stream| world.agreement_trial(stream, labels))), 2);
    match std::env::var_os("ALT_TEST") {
        Some(folder) => is_met &= print_real_rows(folder.as_ref()),
        None => println!("\nSkipped: real labels, since ALT_TEST is not set."),
    }
    is_met
}

/// Each rater's answer to each item.
type Answers = BTreeMap<String, BTreeMap<String, Value>>;

/// For each question of a data set and each judge, the items that both that judge and people have answered.
fn panels(folder: &Path) -> Option<Vec<Vec<Judged>>> {
    let read = |name: &str| serde_json::from_slice::<Answers>(&fs::read(folder.join(name)).ok()?).ok();
    let people = read("human_annotations.json")?;
    let judges = read("llm_annotations.json")?;
    let mut counts = IndexMap::<&Value, usize>::new();
    people.values().flat_map(BTreeMap::values).for_each(|answer| *counts.entry(answer).or_default() += 1);
    let commonest = counts.iter().max_by_key(|(_, count)| **count)?.0;
    // Words are scored by whether they are people's commonest answer. Free text has no such answer.
    let value = |answer: &Value| answer.as_f64().or((counts.len() <= 12).then(|| f64::from(answer == *commonest)));
    let mut items = BTreeMap::<&String, Vec<f64>>::new();
    for (item, answer) in people.values().flatten() {
        items.entry(item).or_default().push(value(answer)?);
    }
    // SummEval ends an item's name with the quality that is rated.
    let question =
        |item: &str| item.rsplit_once("__").filter(|_| folder.ends_with("summeval")).map(|it| it.1.to_owned());
    let mut panels = BTreeMap::<_, Vec<_>>::new();
    for (judge, answers) in &judges {
        for (task, (item, labels)) in (0..).zip(&items) {
            let cell = |score| Judged { task, unit: task, score, label: Some(mean(labels)) };
            panels.entry((judge, question(item))).or_default().extend(answers.get(*item).and_then(value).map(cell));
        }
    }
    Some(panels.into_values().filter(|cells| cells.len() >= FEWEST_ITEMS).collect())
}

/// The coverage of the default and of the normal interval over samples of 100, and whether the judge's own interval covers.
fn real_coverage(cells: &[Judged]) -> ([f64; 2], bool) {
    let labels: Vec<_> = cells.iter().filter_map(|cell| cell.label).collect();
    let scores: Vec<_> = cells.iter().map(|cell| cell.score).collect();
    let range = [f64::min, f64::max].map(|pick| labels.iter().chain(&scores).copied().reduce(pick).unwrap());
    let truth = mean(&labels);
    let corrected = percents(|stream| {
        let mut sides = [cells.to_vec()];
        keep_labels(stream, &mut sides, 100);
        let found = Corrected::of(&sides).unwrap();
        [found.interval(range[1] - range[0], ALPHA), found.normal_interval(ALPHA)].map(|ends| covers(ends, truth))
    });
    (corrected, covers(Sample::of(&scores).bounded_interval(range, ALPHA), truth))
}

fn print_real_rows(data: &Path) -> bool {
    println!(
        "\n| Data set | Panels | Corrected, in % (at worst) | `normal` | Judge alone covers |\n|---|---:|---:|---:|---:|"
    );
    let mut folders: Vec<_> = fs::read_dir(data).expect("ALT_TEST is a folder").flatten().map(|it| it.path()).collect();
    folders.sort();
    let mut worst = Vec::new();
    for folder in folders {
        let found: Vec<_> = panels(&folder).unwrap_or_default().iter().map(|cells| real_coverage(cells)).collect();
        if found.is_empty() {
            continue;
        }
        let [default, normal] = [0, 1].map(|n| Vec::from_iter(found.iter().map(|(percents, _)| percents[n])));
        let least = |percents: &[f64]| percents.iter().copied().fold(100.0, f64::min);
        let [shown, of_normal] = [&default, &normal].map(|it| format!("{:.1} ({:.1})", mean(it), least(it)));
        let alone = found.iter().filter(|(_, covers)| *covers).count();
        let missed = if least(&default) < LEAST_PERCENT { " MISSED" } else { "" };
        let name = folder.file_name().unwrap_or_default().display();
        println!("| {name} | {} | {shown} | {of_normal} | {alone} |{missed}", found.len());
        worst.push(least(&default));
    }
    !worst.is_empty() && worst.iter().all(|&percent| percent >= LEAST_PERCENT)
}
