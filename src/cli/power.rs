//! `audit power`

use std::{num::NonZeroU32, path::PathBuf};

use super::{Exit, Reading, Trusting, output};
use sealrun_analysis::analysis::{Analysis, Given, LabelDesign, PowerReport};
use sealrun_core::{Error, Result};
use sealrun_report as report;
use sealrun_stats::{
    is_level,
    power::{Design, MAX_TASKS},
};

#[derive(clap::Args)]
#[group(id = "spread", required = true, multiple = false, args = ["rate", "discordance", "sd", "pilot"])]
pub struct Args {
    /// The difference to find, such as 0.1 for ten points; gives the tasks needed
    #[arg(long, allow_negative_numbers = true, conflicts_with = "tasks", required_unless_present_any = ["tasks", "pilot", "within"])]
    effect: Option<f64>,
    /// The tasks that you have; gives the smallest difference that they can find
    #[arg(long, value_parser = clap::value_parser!(u64).range(2..=MAX_TASKS))]
    tasks: Option<u64>,
    /// Instead, give the labels that make a judge's corrected interval this wide on each side
    #[arg(long, value_name = "HALF_WIDTH", conflicts_with_all = ["effect", "discordance", "power", "tests"])]
    within: Option<f64>,
    /// Assume a binary score with this rate in the baseline
    #[arg(long)]
    rate: Option<f64>,
    /// How a task's two outcomes correlate, or with --within the judge and the labels; 0 is the safe guess
    #[arg(long, default_value_t = 0.0, conflicts_with_all = ["discordance", "pilot"])]
    correlation: f64,
    /// Assume a binary score, with this share of tasks solved in one arm only
    #[arg(long, value_name = "SHARE")]
    discordance: Option<f64>,
    /// Assume any score whose differences between arms have this standard deviation over tasks
    #[arg(long)]
    sd: Option<f64>,
    /// Take the spread from each contrast of this run, or with --within from its corrected results
    #[arg(long, value_name = "RUN")]
    pilot: Option<PathBuf>,
    /// The chance of finding the difference
    #[arg(long, default_value_t = 0.8)]
    power: f64,
    /// The family's level [default: 0.05, or the pilot's]
    #[arg(long)]
    alpha: Option<f64>,
    /// How many tests share that level
    #[arg(long, value_name = "N", default_value = "1", conflicts_with = "pilot")]
    tests: NonZeroU32,
    #[command(flatten)]
    trusting: Trusting,
    /// Print one JSON object (schemas/power.json)
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    let share = "between 0 and 1, such as 0.2 for 20%";
    for (flag, holds, range) in [
        ("effect", args.effect.is_none_or(|effect| effect.is_normal()), "a number other than 0"),
        (
            "within",
            args.within.is_none_or(|within| within > 0.0 && within < 1e100),
            "above 0, such as 0.05 for 5 points",
        ),
        ("rate", args.rate.is_none_or(|rate| (0.0..=1.0).contains(&rate)), share),
        ("correlation", (0.0..1.0).contains(&args.correlation), "at least 0, and below 1"),
        ("discordance", args.discordance.is_none_or(|share| share > 0.0 && share <= 1.0), share),
        ("sd", args.sd.is_none_or(|sd| sd > 0.0 && sd < 1e100), "above 0"),
        ("alpha", args.alpha.is_none_or(is_level), share),
        (
            "power",
            args.power > args.alpha.unwrap_or(0.05) && args.power <= 0.9999,
            "above alpha and at most 0.9999, such as 0.8",
        ),
    ] {
        if !holds {
            return Err(Error::new(format!("--{flag} is out of its range")).hint(format!("it must be {range}")));
        }
    }
    if args.sd.is_some() && args.within.is_none() && args.correlation != 0.0 {
        return Err(Error::new("--sd is of the differences, so --correlation has no meaning").hint("leave it out"));
    }
    let (found, exit) = match &args.pilot {
        None => (args.assumed()?, Exit::Holds),
        Some(run) => {
            let reading = Reading { run: run.clone(), trusting: args.trusting.clone(), root: None };
            let pilot = match reading.verify()?.analyze() {
                Ok(pilot) => pilot,
                Err(refusals) => {
                    output::note(&report::refusals(&refusals));
                    return Ok(Exit::Fails);
                }
            };
            let found = args.piloted(&pilot)?;
            output::note(report::stamps(&pilot.stamps).trim_end());
            (
                found,
                if pilot.stamps.iter().any(|stamp| stamp.code.is_distrust()) { Exit::Unproved } else { Exit::Holds },
            )
        }
    };
    if args.json { output::print_json(&found) } else { output::print(&report::power(&found)) }.map(|()| exit)
}

impl Args {
    fn given(&self) -> Option<Given> {
        self.effect.map(Given::Effect).or(self.tasks.map(Given::Tasks))
    }

    fn assumed(&self) -> Result<PowerReport> {
        let alpha = self.alpha.unwrap_or(0.05) / f64::from(self.tests.get());
        if let Some(within) = self.within {
            let untold =
                || Error::new("the labels needed depend on how many tasks the judge scores").hint("add --tasks");
            let spread = self.sd.or(self.rate.map(|rate| (rate * (1.0 - rate)).sqrt())).unwrap_or_default();
            let design =
                LabelDesign { spread, explained: self.correlation.powi(2), cells: self.tasks.ok_or_else(untold)? };
            return Ok(PowerReport::of_labels(design, within, alpha));
        }
        let design = self.rate.map(|rate| Design::Rate { rate, correlation: self.correlation });
        let design = design.or(self.discordance.map(Design::Discordance)).or(self.sd.map(Design::Spread));
        let (design, given) = design.zip(self.given()).ok_or_else(|| Error::new("give --effect or --tasks"))?;
        let found = PowerReport::assuming(design, given, alpha, self.power);
        match &found.sizes[0].problem {
            Some(problem) => Err(Error::new(problem).hint("change the assumptions; write ten points as 0.1")),
            None => Ok(found),
        }
    }

    fn piloted(&self, pilot: &Analysis) -> Result<PowerReport> {
        let alpha = self.alpha.unwrap_or(pilot.alpha);
        let found = match self.within {
            Some(within) => PowerReport::of_labelled_pilot(pilot, self.tasks, within, alpha),
            None => PowerReport::of_pilot(pilot, self.given(), alpha, self.power),
        };
        let lacking = if self.within.is_some() { "corrected result" } else { "contrast" };
        match found.sizes.is_empty() && found.labels.is_empty() {
            true => Err(Error::new(format!("the pilot's analysis has no {lacking}"))
                .hint("give --rate, --discordance or --sd instead")),
            false => Ok(found),
        }
    }
}
