//! `audit show`

use super::{Exit, Reading, output};
use crate::{
    Error, Result, report, text,
    verify::{CellResult, VerifiedRun},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    reading: Reading,
    /// A cell's id or the start of it, or enough of task/model/arm/seed to tell it apart, such as t1/hint
    cell: Option<String>,
    /// List every block's differences from its baseline, and not only the first
    #[arg(long, conflicts_with = "cell")]
    blocks: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    args.reading.show(|run| match &args.cell {
        None => output::print(&report::overview(run, if args.blocks { usize::MAX } else { 40 })),
        Some(name) => output::print(&report::transcript(run, find(run, name)?)?),
    })
}

/// The cell of this name, or else the only one.
pub fn chosen<'a>(run: &'a VerifiedRun, name: Option<&str>) -> Result<CellResult<'a>> {
    let several = || {
        Error::new("the run has several cells")
            .hint(format!("give --cell, with one of {}", text::list(run.cells().map(|it| it.cell.label()))))
    };
    name.map_or_else(
        || run.cells().next().filter(|_| run.cells().len() == 1).ok_or_else(several),
        |name| find(run, name),
    )
}

pub fn find<'a>(run: &'a VerifiedRun, name: &str) -> Result<CellResult<'a>> {
    let named = |result: &CellResult| {
        let cell = result.cell;
        let point = cell.setup.point_label();
        let parts = [&cell.setup.model.name, &cell.setup.arm, &cell.seed.to_string()].map(|part| format!("/{part}"));
        let axes = point.split('/').skip(1).map(|axis| format!("/{axis}"));
        // Any of the model, the arm, the seed and the axes may be left out.
        let rest = parts.into_iter().chain(axes).fold(name.strip_prefix(&cell.task.id), |rest, part| {
            rest.map(|rest| {
                rest.strip_prefix(&part).filter(|after| after.is_empty() || after.starts_with('/')).unwrap_or(rest)
            })
        });
        rest == Some("")
    };
    let mut found: Vec<_> = run.cells().filter(named).collect();
    if found.is_empty() {
        found = run.cells().filter(|result| result.cell.id.to_string().starts_with(&name.to_lowercase())).collect();
    }
    match found[..] {
        [only] => Ok(only),
        [] => Err(Error::new(format!("the run has no cell `{name}`"))
            .hint(text::suggest(name, run.cells().map(|result| result.cell.label())))),
        _ => Err(Error::new(format!("`{name}` fits {} cells", found.len()))
            .hint(format!("choose one of {}", text::list(found.iter().map(|result| result.cell.label()))))),
    }
}
