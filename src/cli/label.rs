//! `audit label`

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Exit, Reading,
    output::{self, quote_path},
    run::runtime,
    sharing::Accepting,
};
use crate::{import::ReadOptions, label::Work, loopback::Listener};
use sealrun_core::{
    Result,
    error::IoContext,
    labels::RaterKind,
    plan::LabelPlan,
    text::{self, count},
};
use sealrun_store::{disk, exposure, keys::Home};

#[derive(clap::Args)]
#[command(mut_arg("accept", |flag| flag.requires("to")))]
#[command(group = clap::ArgGroup::new("rater").args(["person", "model"]).requires("from"))]
pub struct Args {
    #[command(flatten)]
    reading: Reading,
    /// Seal the labels, with the run, into this new folder
    #[arg(long, value_name = "RUN2")]
    out: Option<PathBuf>,
    /// The port of the page on 127.0.0.1; by default a free one
    #[arg(long, conflicts_with_all = ["out", "to", "from"])]
    port: Option<u16>,
    /// The file that keeps the labels until they are sealed [default: RUN.labels.jsonl]
    #[arg(long, value_name = "FILE")]
    progress: Option<PathBuf>,
    #[command(flatten)]
    sheets: Sheets,
    #[command(flatten)]
    unplanned: Unplanned,
}

#[derive(clap::Args)]
#[command(next_help_heading = "A spreadsheet instead of the page")]
struct Sheets {
    /// Write the sample as a new CSV file, for a rater to fill in
    #[arg(long, value_name = "FILE", conflicts_with_all = ["from", "out"])]
    to: Option<PathBuf>,
    #[command(flatten)]
    accepting: Accepting,
    /// Take the labels of a filled sheet, in CSV or Excel
    #[arg(long, value_name = "FILE", requires = "rater")]
    from: Option<PathBuf>,
    /// The person who has filled it in
    #[arg(long, value_name = "NAME")]
    person: Option<String>,
    /// Or the model that has
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Let the sheet change labels that this rater has given
    #[arg(long, requires = "from")]
    replace: bool,
    /// The sheet of a workbook
    #[arg(long, value_name = "NAME", requires = "from")]
    sheet: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "A sample for a run whose plan has none, which is then remembered")]
struct Unplanned {
    /// How many cells it has
    #[arg(long, value_name = "N")]
    cells: Option<u64>,
    /// The score or the flag that the labels check [default: the only judged score]
    #[arg(long, value_name = "NAME", requires = "cells")]
    score: Option<String>,
    /// What raters are asked
    #[arg(long, value_name = "TEXT", requires = "cells")]
    question: Option<String>,
    /// The least and the greatest label [default: the judge's own, or else yes and no]
    #[arg(long, value_name = "LOW,HIGH", requires = "cells", value_parser = range, allow_hyphen_values = true)]
    range: Option<[f64; 2]>,
}

fn range(text: &str) -> Result<[f64; 2], &'static str> {
    let number = |text: &str| text.trim().parse().ok().filter(|number: &f64| number.is_finite());
    let ends = text.split_once(',').and_then(|(low, high)| Some([number(low)?, number(high)?]));
    ends.ok_or("give two numbers, such as 1,5")
}

pub fn run(args: &Args) -> Result<Exit> {
    args.reading.checked("labelled", |run| {
        let Unplanned { cells, score, question, range } = &args.unplanned;
        let sample = |cells| LabelPlan {
            cells,
            score: score.clone(),
            question: question.clone(),
            range: *range,
            ..Default::default()
        };
        let work = Work::open(run.clone(), &args.progress_file()?, cells.map(sample))?;
        match (&args.sheets.to, &args.sheets.from, &args.out) {
            (Some(file), ..) => args.write_sheet(&work, file),
            (None, None, None) => args.serve(work),
            (None, from, out) => {
                from.iter().try_for_each(|file| args.take_sheet(&work, file))?;
                match out {
                    Some(out) => seal(&work, out),
                    None => output::print(&args.state(&work)?),
                }
            }
        }
    })
}

impl Args {
    fn progress_file(&self) -> Result<PathBuf> {
        let run = &self.reading.run;
        // A path such as `.` has no name to add to.
        let mut beside = if run.file_name().is_some() {
            run.components().collect()
        } else {
            run.canonicalize().context("find", run)?
        };
        beside.as_mut_os_string().push(".labels.jsonl");
        Ok(self.progress.clone().unwrap_or(beside))
    }

    /// The start of a further command on the same labels.
    fn again(&self) -> String {
        let progress = self.progress.as_ref().map(|file| format!(" --progress {}", quote_path(file)));
        format!("audit label {}{}", quote_path(&self.reading.run), progress.unwrap_or_default())
    }

    /// Who has labelled how much, and what comes next.
    fn state(&self, work: &Work) -> Result<String> {
        let of_rater = |rater: &sealrun_core::labels::Rater| {
            let done: usize = rater.labels.values().map(|labels| labels.0.len()).sum();
            format!("{} ({}) has labelled {done} of {}.\n", rater.name, rater.kind, work.items.len())
        };
        let raters: String = work.raters()?.iter().map(of_rater).collect();
        let file = quote_path(work.progress().path());
        let next =
            format!("Labels are kept in {file}. Once every cell has one, `{} --out RUN2` seals them.", self.again());
        Ok(text::printable(&(raters + &next)).into_owned())
    }

    fn serve(&self, work: Work) -> Result<()> {
        let listener = Listener::bind(self.port.unwrap_or(0))?;
        // A file that can't be written must show now, and not at the first label.
        work.progress().add(Vec::new())?;
        output::print(&listener.url())?;
        let cells = count(work.items.len(), "cell");
        output::note(&format!(
            "Open that in a browser to label {cells}. Ctrl-C stops the page.\n{}",
            self.state(&work)?
        ));
        match runtime()?.block_on(listener.serve(Arc::new(work)))? {}
    }

    fn write_sheet(&self, work: &Work, file: &Path) -> Result<()> {
        let bytes = work.sheet()?;
        if let Some(scanner) = self.sheets.accepting.on_secret().scanner() {
            exposure::refuse(scanner.scan_text("the sheet", &String::from_utf8_lossy(&bytes)), "written")?;
        }
        disk::publish_file(file, |draft| fs::write(draft, bytes).context("write", file))?;
        let file = quote_path(file);
        output::print(&format!(
            "Wrote {} to {file}, as CSV. Once its column `label` is filled in, run `{} --from {file} --person NAME`.",
            count(work.items.len(), "cell"),
            self.again()
        ))
    }

    fn take_sheet(&self, work: &Work, file: &Path) -> Result<()> {
        let Sheets { person, model, sheet, replace, .. } = &self.sheets;
        let kind = if person.is_some() { RaterKind::Person } else { RaterKind::Model };
        let name = person.as_deref().or(model.as_deref()).unwrap_or_default().trim();
        let taken =
            work.take_sheet(file, &ReadOptions { sheet: sheet.clone(), ..Default::default() }, (name, kind), *replace)?;
        output::print(&format!("Took {} from {}.", count(taken, "label"), quote_path(file)))
    }
}

fn seal(work: &Work, out: &Path) -> Result<()> {
    work.seal(&Home::locate()?.signer()?, out)?;
    if let left @ 1.. = work.labels_beyond_the_sample()? {
        output::note(&format!("Not sealed: {} beyond this sample. A larger --cells takes them.", count(left, "label")));
    }
    let raters = count(work.raters()?.len(), "rater");
    output::print(&format!("Sealed the labels of {raters}.\nNext: audit analyze {}", quote_path(out)))
}
