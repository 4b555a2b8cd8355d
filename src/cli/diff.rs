//! `audit diff`

use std::path::PathBuf;

use super::{Exit, Trusting, output, show};
use sealrun_analysis::replay;
use sealrun_core::{Error, Result, verify::Verdict};
use sealrun_report as report;

#[derive(clap::Args)]
pub struct Args {
    /// A run's folder or pack
    a: PathBuf,
    /// Another's; by default the same
    #[arg(required_unless_present = "with")]
    b: Option<PathBuf>,
    /// Compare only this cell, as `audit show` takes it
    #[arg(long)]
    cell: Option<String>,
    /// Compare it with this cell of B, and not with the same one
    #[arg(long, value_name = "CELL", requires = "cell")]
    with: Option<String>,
    #[command(flatten)]
    trusting: Trusting,
    /// Print one JSON object (schemas/diff.json)
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    let mut runs = Vec::new();
    let mut verdict = Verdict::Holds;
    for run in [&args.a, args.b.as_ref().unwrap_or(&args.a)] {
        runs.extend(args.trusting.one_of_several(run, &mut verdict)?);
    }
    let [a, b] = &runs[..] else {
        output::note("Nothing is compared, since the evidence doesn't verify.");
        return Ok(verdict.into());
    };
    if a.plan().is_import() || b.plan().is_import() {
        return Err(Error::new("an import has no episodes to align").hint("`audit compare A B` pairs their tasks"));
    }
    let found = match &args.cell {
        Some(cell) => replay::difference_of(
            [a, b],
            &[[show::find(a, cell)?, show::find(b, args.with.as_ref().unwrap_or(cell))?]],
        )?,
        None => replay::difference(a, b)?,
    };
    if args.json { output::print_json(&found) } else { output::print(&report::difference(&found)) }?;
    Ok(verdict.into())
}
