//! `audit power`

use std::{num::NonZeroU32, path::PathBuf};

use super::{Exit, Reading, Trusting, output};
use sealrun_analysis::analysis::{Given, PowerReport};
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
    #[arg(long, allow_negative_numbers = true, conflicts_with = "tasks", required_unless_present_any = ["tasks", "pilot"])]
    effect: Option<f64>,
    /// The tasks that you have; gives the smallest difference that they can find
    #[arg(long, value_parser = clap::value_parser!(u64).range(2..=MAX_TASKS))]
    tasks: Option<u64>,
    /// Assume a binary score with this rate in the baseline
    #[arg(long)]
    rate: Option<f64>,
    /// With --rate, how a task's two outcomes correlate; 0 is the safe guess
    #[arg(long, default_value_t = 0.0, conflicts_with_all = ["discordance", "sd", "pilot"])]
    correlation: f64,
    /// Assume a binary score, with this share of tasks solved in one arm only
    #[arg(long, value_name = "SHARE")]
    discordance: Option<f64>,
    /// Assume any score whose differences between arms have this standard deviation over tasks
    #[arg(long)]
    sd: Option<f64>,
    /// Take the spread from each contrast of this run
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
    let given = args.effect.map(Given::Effect).or(args.tasks.map(Given::Tasks));
    let design = args.rate.map(|rate| Design::Rate { rate, correlation: args.correlation });
    let design = design.or(args.discordance.map(Design::Discordance)).or(args.sd.map(Design::Spread));
    let (found, exit) = match (design.zip(given), args.pilot.clone()) {
        (Some((design, given)), _) => {
            let alpha = args.alpha.unwrap_or(0.05) / f64::from(args.tests.get());
            let found = PowerReport::assuming(design, given, alpha, args.power);
            if let Some(problem) = &found.sizes[0].problem {
                return Err(Error::new(problem).hint("change the assumptions; write ten points as 0.1"));
            }
            (found, Exit::Holds)
        }
        (None, pilot) => {
            let pilot = match (Reading { run: pilot.unwrap_or_default(), trusting: args.trusting.clone(), root: None })
                .verify()?
                .analyze()
            {
                Ok(pilot) if pilot.contrasts.is_empty() => {
                    return Err(Error::new("the pilot's analysis has no contrast")
                        .hint("give --rate, --discordance or --sd instead"));
                }
                Ok(pilot) => pilot,
                Err(refusals) => {
                    output::note(&report::refusals(&refusals));
                    return Ok(Exit::Fails);
                }
            };
            output::note(report::stamps(&pilot.stamps).trim_end());
            let exit =
                if pilot.stamps.iter().any(|stamp| stamp.code.is_distrust()) { Exit::Unproved } else { Exit::Holds };
            (PowerReport::of_pilot(&pilot, given, args.alpha.unwrap_or(pilot.alpha), args.power), exit)
        }
    };
    if args.json { output::print_json(&found) } else { output::print(&report::power(&found)) }.map(|()| exit)
}
