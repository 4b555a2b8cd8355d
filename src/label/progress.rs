//! The file that keeps raters' labels until they are sealed. It lies beside the run, and is no evidence.
//!
//! Lines are only ever added, each on disk before a rater is told so. Several programs may share the file.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use sealrun_core::{
    Error, Result,
    error::IoContext,
    journal::{Digest, RunId},
    json,
    labels::{MAX_BYTES, Rater, RaterKind, is_rater_name},
    plan::{CellId, LabelPlan},
    verify::VerifiedRun,
};
use sealrun_store::disk::RunDir;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Line {
    /// The first line.
    Of { run: RunId, root: Digest },
    /// A sample that the run's plan doesn't have. The last such line counts.
    Sample(LabelPlan),
    /// A later label of a cell replaces that rater's earlier one.
    Label { rater: String, kind: RaterKind, sample: String, cell: CellId, label: f64 },
}

pub struct Progress {
    path: PathBuf,
    /// What its first line must be.
    first: Line,
    /// How much of the file has been read.
    bytes: u64,
    lines: usize,
    pub sample: Option<LabelPlan>,
    /// By their names in lower case.
    pub raters: IndexMap<String, Rater>,
}

impl Progress {
    /// Reads the file, if it is there.
    pub fn open(path: &Path, run: &VerifiedRun) -> Result<Self> {
        RunDir::check_outside_runs(path)?;
        let first = Line::Of { run: run.id(), root: run.root() };
        let mut progress = Self { path: path.into(), first, bytes: 0, lines: 0, sample: None, raters: IndexMap::new() };
        progress.refresh().map(|()| progress)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Takes in what other programs have added.
    pub fn refresh(&mut self) -> Result<()> {
        if !self.path.exists() {
            return Ok(());
        }
        let mut file = File::open(&self.path).context("read", &self.path)?;
        file.lock_shared().context("read", &self.path)?;
        self.read_on(&mut file).map(drop)
    }

    /// The rater of this name, in any letter case. It is an error if that one has declared another kind.
    pub fn rater(&self, name: &str, kind: RaterKind) -> Result<Option<&Rater>> {
        if !is_rater_name(name) {
            return Err(Error::new("a rater's name has 1 to 100 printable characters, with no space at either end"));
        }
        match self.raters.get(&name.to_lowercase()) {
            Some(known) if known.kind != kind => {
                Err(Error::new(format!("{} is declared as a {} already", known.name, known.kind))
                    .hint("use another name"))
            }
            known => Ok(known),
        }
    }

    /// Adds all of these lines or none.
    pub fn add(&mut self, lines: Vec<Line>) -> Result<()> {
        let path = self.path.clone();
        let mut file = File::options().read(true).append(true).create(true).open(&path).context("write", &path)?;
        file.lock().context("write", &path)?;
        let has_loose_end = self.read_on(&mut file)?;
        for line in &lines {
            if let Line::Label { rater, kind, .. } = line {
                self.rater(rater, *kind)?;
            }
        }
        let is_new = self.lines == 0;
        let mut bytes = Vec::new();
        for line in is_new.then_some(&self.first).into_iter().chain(&lines) {
            json::write(&mut bytes, line);
            bytes.push(b'\n');
        }
        if has_loose_end {
            file.set_len(self.bytes).context("write", &path)?;
        }
        let written = file.write_all(&bytes).and_then(|()| file.sync_all());
        written.inspect_err(|_| drop(file.set_len(self.bytes))).context("write", &path)?;
        if is_new {
            let folder = std::path::absolute(&path).context("find", &path)?.with_file_name("");
            File::open(folder).and_then(|folder| folder.sync_all()).context("write", &path)?;
        }
        self.read_on(&mut file).map(drop)
    }

    /// Reads the new lines. Tells whether the start of a line follows them, as a crash may leave it.
    fn read_on(&mut self, file: &mut File) -> Result<bool> {
        if !(self.bytes..=4 * MAX_BYTES).contains(&file.metadata().context("read", &self.path)?.len()) {
            let error = Error::new("the file has become shorter, or is larger than 256 MiB").at(&self.path, None);
            return Err(error.hint("check that it is the right file, and start again"));
        }
        let mut new = Vec::new();
        file.seek(SeekFrom::Start(self.bytes)).and_then(|_| file.read_to_end(&mut new)).context("read", &self.path)?;
        for line in new.split_inclusive(|&byte| byte == b'\n') {
            let is_whole = line.ends_with(b"\n");
            let parsed = serde_json::from_slice(line);
            // Only what can be the start of one of our own lines is ever cut off.
            let is_torn = parsed.as_ref().map_or_else(serde_json::Error::is_eof, |_| true) && line.starts_with(b"{");
            if !is_whole && is_torn && (self.lines > 0 || json::to_vec(&self.first).starts_with(line)) {
                return Ok(true);
            }
            let wrong = |cause: &str| Error::new(cause).at(&self.path, Some(self.lines + 1));
            let parsed = parsed.map_err(|error| {
                wrong(&format!("this is no line of `audit label`: {}", json::cause(&error)))
                    .hint("mend it, or remove it")
            })?;
            if (self.lines == 0) != (parsed == self.first) {
                return Err(wrong("these are the labels of another run").hint("name another file with --progress"));
            }
            self.take(parsed).map_err(|error| error.at(&self.path, Some(self.lines + 1)))?;
            self.bytes += line.len() as u64;
            self.lines += 1;
        }
        Ok(false)
    }

    fn take(&mut self, line: Line) -> Result<()> {
        match line {
            Line::Of { .. } if self.lines == 0 => {}
            Line::Of { .. } => return Err(Error::new("the labels of another run begin here").hint("split the file")),
            Line::Sample(sample) => self.sample = Some(sample),
            Line::Label { rater: name, kind, sample, cell, label } => {
                self.rater(&name, kind)?;
                let rater =
                    self.raters.entry(name.to_lowercase()).or_insert(Rater { name, kind, labels: IndexMap::new() });
                rater.labels.entry(sample).or_default().0.insert(cell.to_string(), label);
            }
        }
        Ok(())
    }
}
