//! `audit init`

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use super::{
    Exit,
    output::{self, quote_path},
};
use crate::schema;
use sealrun_core::{Error, Result, error::IoContext};

pub const TASKS: (&str, &str) = ("tasks.jsonl", include_str!("templates/tasks.jsonl"));
pub const TOOL: (&str, &str) = ("calculator.sh", include_str!("templates/calculator.sh"));

#[derive(clap::Args)]
pub struct Args {
    /// The folder for the study, its tasks and its tool
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// The address of a server with OpenAI's Chat Completions
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:8080/v1")]
    base_url: String,
    /// The server's name for the model
    #[arg(long, value_name = "NAME", default_value = "my-model")]
    model: String,
}

pub fn run(args: &Args) -> Result<Exit> {
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let study = include_str!("templates/init.toml")
        .replace("\"<model>\"", &quoted(&args.model))
        .replace("\"<base_url>\"", &quoted(&args.base_url));
    let schema = format!("{:#}\n", schema::study());
    write_new(&args.dir, &[("study.toml", &study), TASKS, TOOL, ("study.schema.json", &schema)])?;
    let study = quote_path(&args.dir.join("study.toml"));
    let out = quote_path(&args.dir.join("runs/first"));
    output::print(&format!(
        "Wrote study.toml, its schema, {} and {} in {}\n\nCheck `base_url` and `model` in the study, then:\n  audit run {study} --out {out}\n  audit analyze {out}",
        TASKS.0,
        TOOL.0,
        quote_path(&args.dir)
    ))?;
    Ok(Exit::Holds)
}

/// Writes all of these files, or none if one of them is there already.
pub fn write_new(dir: &Path, files: &[(&str, &str)]) -> Result<()> {
    if let Some(path) = files.iter().map(|(name, _)| dir.join(name)).find(|path| path.symlink_metadata().is_ok()) {
        return Err(Error::new(format!("{} already exists, and is never overwritten", path.display()))
            .hint("name another folder"));
    }
    fs::create_dir_all(dir).context("create", dir)?;
    files.iter().try_for_each(|(name, text)| {
        let path = dir.join(name);
        File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())).context("write", &path)
    })
}
