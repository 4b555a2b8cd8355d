//! `audit completions`, `audit man` and `audit schema`

use std::{fs, path::PathBuf};

use clap::CommandFactory;

use super::{Cli, Exit, output};
use crate::schema;
use sealrun_core::{Error, Result, error::IoContext, text};
use sealrun_store::disk::RunDir;

#[derive(clap::Args)]
pub struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
pub struct Man {
    /// Write a page for each command into this folder, such as ~/.local/share/man/man1
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Schema {
    /// The file or the output, by its name in schemas/
    #[arg(default_value = "study")]
    name: String,
}

pub fn completions(args: &Completions) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "audit", &mut script);
    output::write(|out| out.write_all(&script)).map(|()| Exit::Holds)
}

pub fn man(args: &Man) -> Result<Exit> {
    let Some(dir) = &args.out else {
        return output::write(|out| clap_mangen::Man::new(Cli::command()).render(out)).map(|()| Exit::Holds);
    };
    RunDir::check_outside_runs(dir)?;
    fs::create_dir_all(dir).and_then(|()| clap_mangen::generate_to(Cli::command(), dir)).context("write", dir)?;
    output::print(&format!("Wrote audit.1 and a page for each command in {}", output::quote_path(dir)))
        .map(|()| Exit::Holds)
}

pub fn schema(args: &Schema) -> Result<Exit> {
    let all = schema::all();
    let unknown = || {
        let hint = text::suggest(&args.name, all.iter().map(|(name, _)| name));
        Error::new(format!("there is no schema {}", text::list([&args.name]))).hint(hint)
    };
    let (_, found) = all.iter().find(|(name, _)| *name == args.name).ok_or_else(unknown)?;
    output::print_json(found).map(|()| Exit::Holds)
}
