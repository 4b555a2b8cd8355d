//! `audit import`

use std::path::PathBuf;

use clap::builder::TypedValueParser;

use super::{
    Exit,
    chat_fields::{self, FieldFlags},
    output::{self, quote_path},
};
use crate::import::{self, LogFiles, ReadOptions};
use sealrun_core::{
    Error, Result,
    event::{DecimalMark, LogFormat, Quoting},
    text::{self, count},
};
use sealrun_report as report;
use sealrun_run::{
    registration::Registration,
    study::{LogStudy, TableStudy},
};
use sealrun_store::{disk::RunDir, keys::Home};

#[derive(clap::Args)]
pub struct Args {
    /// What is imported
    #[arg(value_enum)]
    format: Format,
    /// One table; or logs, and folders with logs in them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The study: [table] and [analysis] for a table, and for logs, if you like, [analysis]
    #[arg(long, required_if_eq("format", "table"))]
    study: Option<PathBuf>,
    /// The folder for the evidence; one that holds anything is never overwritten
    #[arg(long, value_name = "RUN")]
    out: PathBuf,
    /// Commit to this registration of a table's study
    #[arg(long, value_name = "FILE")]
    registration: Option<PathBuf>,
    /// The sheet with the table, if a workbook has several
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// Whether quotes in CSV or TSV enclose fields (double) or are plain text (none), if the file doesn't show it
    #[arg(long, value_parser = one_of([Quoting::Double, Quoting::None]))]
    quoting: Option<Quoting>,
    /// The decimal mark of a table's numbers (point or comma), if the file doesn't show it
    #[arg(long, value_name = "MARK", value_parser = one_of([DecimalMark::Point, DecimalMark::Comma]))]
    decimal: Option<DecimalMark>,
    /// Go on without the files of logs that can't be read
    #[arg(long)]
    skip_broken: bool,
    /// For logs, print one JSON object (schemas/import.json)
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    fields: FieldFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One row for each cell, in CSV, TSV, JSON, JSONL, Excel or Parquet
    Table,
    /// Inspect AI's .eval and .json logs
    Inspect,
    /// margin-arena's folders
    Margin,
    /// Harbor's jobs and trials, and ATIF trajectories
    Harbor,
    /// lm-evaluation-harness's results and samples
    LmEval,
    /// OpenAI's or Anthropic's messages in JSON or JSONL, as tau-bench and mini-swe-agent save them
    Chat,
}

/// Parses one of these values by its word.
fn one_of<T: Copy + Send + Sync + std::fmt::Display + 'static>(values: [T; 2]) -> impl TypedValueParser<Value = T> {
    let words = values.map(|value| value.to_string());
    move |word: &str| -> std::result::Result<T, String> {
        let found = words.iter().position(|known| known == word);
        found.map(|n| values[n]).ok_or_else(|| text::suggest(word, &words))
    }
}

impl Args {
    fn read_options(&self) -> ReadOptions {
        ReadOptions { sheet: self.sheet.clone(), quoting: self.quoting, decimal: self.decimal }
    }
}

pub fn run(args: &Args) -> Result<Exit> {
    if args.fields.given().is_some() && !matches!(args.format, Format::Chat) {
        return Err(Error::new("only a chat log's fields can be named").hint("remove those options"));
    }
    match args.format {
        Format::Table => table(args),
        Format::Inspect => logs(args, LogFormat::Inspect),
        Format::Margin => logs(args, LogFormat::Margin),
        Format::Harbor => logs(args, LogFormat::Harbor),
        Format::LmEval => logs(args, LogFormat::LmEval),
        Format::Chat => logs(args, LogFormat::Chat),
    }?;
    Ok(Exit::Holds)
}

fn table(args: &Args) -> Result<()> {
    let ([path], Some(study), false) = (&args.paths[..], &args.study, args.json) else {
        return Err(Error::new("a table is one file, and its import has no --json").hint("join the tables first"));
    };
    if args.skip_broken {
        return Err(Error::new("--skip-broken is for logs, not for a table").hint("remove it"));
    }
    let study = TableStudy::load(study)?;
    let registration = args.registration.as_ref().map(Registration::load).transpose()?;
    let signer = Home::locate()?.signer()?;
    let options = import::TableOptions { read: args.read_options(), registration: registration.as_ref() };
    let rows = import::table_with(path, &study, &options, &signer, &args.out)?.rows;
    let rows = count(rows, "row");
    let path = quote_path(path);
    let out = quote_path(&args.out);
    output::print(&format!("Sealed {rows} of {path} into {out}.\nNext: audit analyze {out} --out results"))
}

fn logs(args: &Args, format: LogFormat) -> Result<()> {
    if args.registration.is_some() {
        return Err(Error::new("logs take no registration, since no plan names their cells")
            .hint("to register a study of another harness, run it under [agent]"));
    }
    if args.read_options() != ReadOptions::default() {
        return Err(Error::new("--sheet, --quoting and --decimal are for a table, not for logs").hint("remove them"));
    }
    RunDir::check_unused(&args.out)?;
    let study = args.study.as_ref().map(LogStudy::load).transpose()?;
    let files = args.fields.find(Some(format), &args.paths)?;
    let files = if args.skip_broken { files.without_broken()? } else { files };
    let summary = import::logs(&files, study.as_ref(), &Home::locate()?.signer()?, &args.out)?;
    if args.json {
        return output::print_json(&summary);
    }
    note_skipped(&files);
    summary.renamed.iter().for_each(|it| output::note(&format!("Note: {it}")));
    let cells = count(summary.cells, "cell");
    let files = count(summary.files, "file");
    let out = quote_path(&args.out);
    output::print(&format!(
        "Sealed {cells} of {files} into {out}; {} ended in an outcome.\n\n{}\n{}Next: audit view {out}",
        summary.scored,
        report::audit(&summary.audit),
        report::stamps(&summary.stamps)
    ))
}

/// Says which files are left out, and which fields of a chat log are read.
pub fn note_skipped(files: &LogFiles) {
    files.fields().into_iter().for_each(|fields| output::note(&chat_fields::describe(fields)));
    if let skipped @ [_, ..] = files.skipped() {
        let names = skipped.iter().map(|path| text::shorten_start(&path.to_string_lossy(), 50).into_owned());
        output::note(&format!("Left out, as no part of {}'s logs: {}", files.format(), text::list(names)));
    }
    files.broken().iter().for_each(|why| output::note(&format!("Left out, as broken: {why}")));
}
