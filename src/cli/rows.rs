//! Where rows go, and in which notation.

use std::{
    fs::File,
    io::{self, BufWriter, IsTerminal, Write},
    path::PathBuf,
};

use super::output;
use sealrun_core::{Error, Result, error::IoContext, text};
use sealrun_report::CellFormat;
use sealrun_store::disk;

#[derive(clap::Args)]
pub struct Destination {
    /// How to write the rows; by default as the ending of --out says, or else as a table
    #[arg(long, value_enum)]
    format: Option<CellFormat>,
    /// Write them to this new file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Destination {
    pub fn is_set(&self) -> bool {
        self.format.is_some() || self.out.is_some()
    }

    fn format(&self) -> Result<CellFormat> {
        let by_ending = |out: &PathBuf| {
            let ending = out.extension().and_then(|it| clap::ValueEnum::from_str(it.to_str()?, true).ok());
            let unknown = Error::new(format!("the ending of {} names no format", out.display()));
            ending.ok_or(unknown.hint("end it in .csv, .jsonl or .parquet, or give --format"))
        };
        self.format.map(Ok).or(self.out.as_ref().map(by_ending)).unwrap_or(Ok(CellFormat::Table))
    }

    pub fn write(&self, write: impl FnOnce(CellFormat, &mut dyn Write) -> io::Result<()>) -> Result<()> {
        let format = self.format()?;
        match &self.out {
            Some(out) => disk::publish_file(out, |draft| {
                let mut file = BufWriter::new(File::create(draft).context("write", out)?);
                write(format, &mut file).and_then(|()| file.flush()).context("write", out)
            }),
            None if format == CellFormat::Parquet && io::stdout().is_terminal() => {
                Err(Error::new("Parquet is not for a terminal").hint("give --out FILE"))
            }
            None if io::stdout().is_terminal() => output::write(|out| {
                // A model's reply may hold escape sequences. A file or a pipe gets them as they are.
                let mut rows = Vec::new();
                write(format, &mut rows)?;
                out.write_all(text::printable(&String::from_utf8_lossy(&rows)).as_bytes())
            }),
            None => output::write(|out| write(format, out)),
        }
    }
}
