//! How many tasks a contrast needs, or how small a difference it can find.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Analysis, Contrast, Correction};
use sealrun_core::{
    json,
    plan::{Adjust, Hypothesis, Test},
};
use sealrun_stats as stats;
use sealrun_stats::{LabelDesign, power::Design};

/// What is given. The other of the two is solved for.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Given {
    /// The true difference.
    Effect(f64),
    /// The number of tasks, or of clusters.
    Tasks(u64),
}

/// What `audit power --json` prints.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct PowerReport {
    /// The chance of finding the difference.
    pub power: f64,
    /// One for the assumptions, or one for each of a pilot's contrasts.
    pub sizes: Vec<Size>,
    /// Instead of those, the labels that a judge's correction needs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    pub labels: Vec<LabelNeed>,
}

/// How many cells people must label for a corrected interval of some width.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct LabelNeed {
    /// The pilot's result.
    pub result: Option<String>,
    /// Half the width that the interval is to have.
    pub within: f64,
    /// The interval covers 1 - alpha.
    pub alpha: f64,
    /// What is assumed, in words.
    pub assumption: String,
    /// The result's cells, which the judge scores.
    pub cells: u64,
    /// How many of them need a label; null if all would not be enough.
    pub labels: Option<u64>,
    /// The size of the whole run's sample that gives the result so many.
    pub sample: Option<u64>,
}

impl LabelNeed {
    fn solve(result: Option<String>, design: LabelDesign, all_cells: u64, within: f64, alpha: f64) -> Self {
        let [spread, correlation] = [design.spread, design.explained.sqrt()].map(|it| stats::significant(it, 3));
        let labels = design.labels(within, alpha).filter(|_| design.spread > 0.0);
        Self {
            result,
            within,
            alpha,
            assumption: format!("labels with sd {spread}, and a correlation of {correlation} with the judge"),
            cells: design.cells,
            labels,
            sample: labels.map(|labels| labels.saturating_mul(all_cells).div_ceil(design.cells)),
        }
    }
}

/// A number of tasks, and the difference that it can find.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Size {
    /// The pilot's contrast.
    pub contrast: Option<String>,
    /// The two-sided test that this is for.
    pub test: Test,
    /// That test's own level, which is the family's over its number of tests.
    pub alpha: f64,
    /// What is assumed, in words.
    pub assumption: String,
    /// The column whose values `tasks` counts, if it doesn't count tasks.
    pub cluster: Option<String>,
    /// The tasks; null if no number is enough.
    pub tasks: Option<u64>,
    /// The difference; null if none can be found.
    pub effect: Option<f64>,
    /// Why one of those is null.
    pub problem: Option<String>,
}

impl PowerReport {
    /// From assumptions.
    pub fn assuming(design: Design, given: Given, alpha: f64, power: f64) -> Self {
        Self { power, sizes: vec![Size::solve(design, given, alpha, power)], labels: Vec::new() }
    }

    /// The labels that a corrected mean needs, from assumptions. The width is an expected one, which half the samples miss.
    pub fn of_labels(design: LabelDesign, within: f64, alpha: f64) -> Self {
        Self {
            power: 0.5,
            sizes: Vec::new(),
            labels: vec![LabelNeed::solve(None, design, design.cells, within, alpha)],
        }
    }

    /// The same for each corrected result of a pilot, in a study with so many tasks or else with the pilot's.
    pub fn of_labelled_pilot(pilot: &Analysis, tasks: Option<u64>, within: f64, alpha: f64) -> Self {
        let own_tasks = pilot.source.frame.tasks.iter().max().map_or(1.0, |&last| f64::from(last) + 1.0);
        let scale = tasks.map_or(1.0, |tasks| tasks as f64 / own_tasks);
        let of_summaries = pilot.summaries.iter().map(|it| {
            let levels = it.group.values().filter(|level| !level.is_null()).map(json::plain);
            (Vec::from_iter([it.name.clone()].into_iter().chain(levels)).join("/"), &it.correction)
        });
        let all = of_summaries.chain(pilot.contrasts.iter().map(|it| (it.name.clone(), &it.correction)));
        // A whole product may come out just above itself.
        const ROUNDING: f64 = 1e-6;
        let scaled = |cells: u64| (cells as f64 * scale - ROUNDING).ceil() as u64;
        let need = |(name, correction): (String, &Option<Correction>)| {
            let design = correction.as_ref()?.design;
            let design = LabelDesign { cells: scaled(design.cells), ..design };
            Some(LabelNeed::solve(Some(name), design, scaled(pilot.cells), within, alpha))
        };
        Self { power: 0.5, sizes: Vec::new(), labels: all.filter_map(need).collect() }
    }

    /// From the spread that a pilot's contrasts had, each at its family's strictest level. Without
    /// `given`, it solves for the difference that the pilot itself could find.
    pub fn of_pilot(pilot: &Analysis, given: Option<Given>, alpha: f64, power: f64) -> Self {
        let size = |contrast: &Contrast| {
            let tests = pilot.contrasts.iter().filter(|other| other.family == contrast.family).count();
            let alpha = if contrast.adjust == Adjust::None { alpha } else { alpha / tests as f64 };
            let design = match contrast.test {
                Test::Mcnemar => {
                    Design::Discordance((contrast.left_only + contrast.right_only) as f64 / contrast.n as f64)
                }
                _ => Design::Spread(contrast.standard_error.unwrap_or_default() * (contrast.units as f64).sqrt()),
            };
            let mut size = Size::solve(design, given.unwrap_or(Given::Tasks(contrast.units)), alpha, power);
            if contrast.hypothesis != Hypothesis::Difference {
                size.assumption += ", for a difference from zero and not against its margin";
            }
            Size { contrast: Some(contrast.name.clone()), cluster: contrast.cluster.clone(), ..size }
        };
        Self { power, sizes: pilot.contrasts.iter().map(size).collect(), labels: Vec::new() }
    }
}

impl Size {
    fn solve(design: Design, given: Given, alpha: f64, power: f64) -> Self {
        let short = |value| stats::significant(value, 3);
        let (test, assumption) = match design {
            Design::Spread(sd) => (Test::PairedT, format!("differences with sd {}", short(sd))),
            Design::Discordance(share) => (Test::Mcnemar, format!("{} of the pairs discordant", short(share))),
            Design::Rate { rate, correlation } => {
                (Test::Mcnemar, format!("a baseline rate of {rate}, correlation {correlation}"))
            }
        };
        let (tasks, effect) = match given {
            Given::Effect(effect) => (design.tasks(effect, alpha, power), Some(effect)),
            Given::Tasks(tasks) => {
                (Some(tasks), design.effect(tasks, alpha, power).map(|effect| stats::significant(effect, 6)))
            }
        };
        let problem = match (design, given) {
            _ if tasks.is_some() && effect.is_some() => None,
            (Design::Spread(0.0) | Design::Discordance(0.0), _) => Some("without any spread, nothing can be said"),
            (_, Given::Effect(effect)) if design.power(2, effect, alpha).is_none() => {
                Some("the assumptions rule out so large a difference")
            }
            (_, Given::Effect(_)) => Some("it needs more than 100,000,000 tasks"),
            (_, Given::Tasks(_)) => Some("so few tasks can find no difference that the assumptions allow"),
        };
        Self {
            contrast: None,
            test,
            alpha,
            assumption,
            cluster: None,
            tasks,
            effect,
            problem: problem.map(str::to_owned),
        }
    }
}
