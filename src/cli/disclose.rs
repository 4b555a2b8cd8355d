//! `audit disclose`

use std::path::PathBuf;

use super::{
    Exit, Reading,
    output::{self, quote_path},
    sharing::Accepting,
    show,
};
use crate::disclose::disclose_with;
use sealrun_analysis::analysis::CellName;
use sealrun_core::{Result, text::count};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    reading: Reading,
    /// Each as `audit show` takes it; a task, or a task and an arm, stands for all its cells
    #[arg(long, required = true, num_args = 1.., value_name = "CELL")]
    cells: Vec<String>,
    /// The folder for the disclosure; one that holds anything is never overwritten
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    accepting: Accepting,
}

pub fn run(args: &Args) -> Result<Exit> {
    args.reading.checked("disclosed", |run| {
        let found = args.cells.iter().map(|name| show::positions(run, name)).collect::<Result<Vec<_>>>()?;
        let cells: indexmap::IndexSet<_> = found.into_iter().flatten().map(|n| CellName::at(run, n).id).collect();
        disclose_with(run, &Vec::from_iter(cells.iter().copied()), &args.out, args.accepting.on_secret())?;
        let all = count(run.cells().len(), "cell");
        let out = quote_path(&args.out);
        output::print(&format!(
            "Disclosed {} of {all}, with their targets and hidden tests.\nNext: audit verify {out}",
            cells.len()
        ))
    })
}
