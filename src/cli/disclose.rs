//! `audit disclose`

use std::path::{Path, PathBuf};

use super::{
    Exit, Reading, Trusting,
    output::{self, quote_path},
    sharing::Accepting,
    show,
};
use crate::disclose::disclose_with;
use sealrun_analysis::analysis::CellName;
use sealrun_core::{Error, Result, journal::Digest, text::count};

#[derive(clap::Args)]
#[command(override_usage = "audit disclose [OPTIONS] <RUN> --cells <CELL>... --out <DIR>")]
pub struct Args {
    /// The run's folder or pack
    run: Option<PathBuf>,
    #[command(flatten)]
    trusting: Trusting,
    /// Require this evidence root, as a paper prints it
    #[arg(long, value_name = "HASH", value_parser = super::digest)]
    root: Option<Digest>,
    /// Each as `audit show` takes it; a task, or a task and an arm, stands for all its cells
    #[arg(long, required = true, num_args = 1.., value_name = "CELL")]
    cells: Vec<String>,
    /// The folder for the disclosure; one that holds anything is never overwritten
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    accepting: Accepting,
}

impl Args {
    /// The run and the cells. `--cells` takes every word after it, so a run that is named there is its last word.
    fn run_and_cells(&self) -> Result<(PathBuf, &[String])> {
        match (&self.run, &self.cells[..]) {
            (Some(run), cells) => Ok((run.clone(), cells)),
            (None, [cells @ .., run]) if !cells.is_empty() && Path::new(run).exists() => Ok((run.into(), cells)),
            (None, _) => Err(Error::new("no run is named").hint("as in: audit disclose RUN --cells t1 t2 --out DIR")),
        }
    }
}

pub fn run(args: &Args) -> Result<Exit> {
    let (run, cells) = args.run_and_cells()?;
    let reading = Reading { run, trusting: args.trusting.clone(), root: args.root };
    reading.checked("disclosed", |run| {
        let found = cells.iter().map(|name| show::positions(run, name)).collect::<Result<Vec<_>>>()?;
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
