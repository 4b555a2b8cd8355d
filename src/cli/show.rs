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
}

pub fn run(args: &Args) -> Result<Exit> {
    args.reading.show(|run| match &args.cell {
        None => output::print(&report::overview(run)),
        Some(name) => output::print(&report::transcript(run, find(run, name)?)?),
    })
}

fn find<'a>(run: &'a VerifiedRun, name: &str) -> Result<CellResult<'a>> {
    let named = |result: &CellResult| {
        let cell = result.cell;
        let rest = [&cell.setup.model.name, &cell.setup.arm, &cell.seed.to_string()].map(|part| format!("/{part}"));
        // Any of the model, the arm and the seed may be left out.
        let spellings = (0..8)
            .map(|mask| (0..3).filter(|bit| mask & (1 << bit) != 0).map(|bit| rest[bit].as_str()).collect::<String>());
        name.strip_prefix(&cell.task.id).is_some_and(|given| spellings.into_iter().any(|spelling| spelling == given))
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
