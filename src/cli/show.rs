//! `audit show`

use super::{Exit, Reading, output};
use sealrun_analysis::analysis::CellName;
use sealrun_core::{
    Error, Result, text,
    verify::{CellResult, VerifiedRun},
};
use sealrun_report as report;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    reading: Reading,
    /// A cell's id or the start of it, or enough of task/model/arm/seed to tell it apart, such as t1/hint
    cell: Option<String>,
    /// List every block's differences from its baseline, and not only the first 40
    #[arg(long, conflicts_with = "cell")]
    blocks: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    args.reading.show(|run| match &args.cell {
        None => output::print(&report::overview(run, if args.blocks { usize::MAX } else { 40 })),
        Some(name) => output::print(&report::transcript(run, cell_id(run, name)?)?),
    })
}

/// The id of the one cell of this name.
pub fn cell_id(run: &VerifiedRun, name: &str) -> Result<sealrun_core::plan::CellId> {
    Ok(CellName::at(run, position(run, name)?).id)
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

/// For a run that has cells of its own.
pub fn find<'a>(run: &'a VerifiedRun, name: &str) -> Result<CellResult<'a>> {
    position(run, name).map(|n| run.cell(n))
}

/// The index of the one cell of this name.
fn position(run: &VerifiedRun, name: &str) -> Result<usize> {
    match &positions(run, name)?[..] {
        [only] => Ok(*only),
        several => Err(ambiguous(run, name, several)),
    }
}

fn ambiguous(run: &VerifiedRun, name: &str, fitting: &[usize]) -> Error {
    Error::new(format!("`{name}` fits {} cells", fitting.len()))
        .hint(format!("choose one of {}", text::list(fitting.iter().map(|&n| CellName::at(run, n).label()))))
}

/// The index of each cell with these coordinates, or of the one whose id begins so.
pub fn positions(run: &VerifiedRun, name: &str) -> Result<Vec<usize>> {
    let named = |cell: &CellName| {
        // Any of the model, the arm, the seed and the axes may be left out.
        let rest = cell.parts.iter().fold(name.strip_prefix(cell.task), |rest, part| {
            let after = rest.and_then(|rest| rest.strip_prefix('/')?.strip_prefix(part));
            after.filter(|after| after.is_empty() || after.starts_with('/')).or(rest)
        });
        rest == Some("")
    };
    let fitting = |fits: &dyn Fn(&CellName) -> bool| {
        Vec::from_iter(CellName::all(run).enumerate().filter(|(_, it)| fits(it)).map(|(n, _)| n))
    };
    if let found @ [_, ..] = &fitting(&named)[..] {
        return Ok(found.to_vec());
    }
    match &fitting(&|cell| cell.id.to_string().starts_with(&name.to_lowercase()))[..] {
        [only] => Ok(vec![*only]),
        [] if run.imported().is_some() => {
            Err(Error::new("a table has no transcripts").hint("`audit cells RUN` prints its rows"))
        }
        [] => Err(Error::new(format!("the run has no cell `{name}`"))
            .hint(text::suggest(name, CellName::all(run).map(|cell| cell.label())))),
        several => Err(ambiguous(run, name, several)),
    }
}
