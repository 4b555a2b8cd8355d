//! Reading logs where they are, and finding those of their files that can't be read.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::{LogFiles, discover::open};
use sealrun_analysis::compare::Scores;
use sealrun_core::{
    Error, Result,
    event::{ChatFields, LogFormat, Original},
    imported::{Entry, OriginalFiles, Samples},
    journal::Digest,
    plan::Rules,
};
use sealrun_import::log::{self, Originals};

/// A file's name in the import, and its path.
type File = (String, PathBuf);

impl LogFiles {
    /// Reads them where they are, to be compared under this name.
    pub fn scores(&self, name: &str) -> Result<Scores> {
        self.read(&self.files).map(|samples| Scores::of_samples(name, &samples)).map_err(|error| self.explain(error))
    }

    /// Leaves out each file that can't be read. [`Self::broken`] then names them.
    pub fn without_broken(mut self) -> Result<Self> {
        let mut runs = IndexMap::<_, Vec<_>>::new();
        for file in std::mem::take(&mut self.files) {
            runs.entry(log::harness(self.format).run_of(&file.0)).or_default().push(file);
        }
        for mut files in runs.into_values() {
            while let Some((n, error)) =
                self.read(&files).err().and_then(|error| Some((blamed(&files, &error)?, error)))
            {
                self.broken.push(format!("{}: {}", files.remove(n).1.display(), error.message()));
            }
            self.files.extend(files);
        }
        self.files.sort_by(|a, b| Path::new(&a.0).cmp(Path::new(&b.0)));
        match self.broken.first().filter(|_| self.files.is_empty()) {
            Some(first) => Err(Error::new(format!("no log can be read; {first}")).hint("get whole copies of the logs")),
            None => Ok(self),
        }
    }

    /// Each file that was left out as broken, and why.
    pub fn broken(&self) -> &[String] {
        &self.broken
    }

    /// Settles which fields are read, if the files are chat logs.
    pub(super) fn with_fields(mut self, given: &ChatFields) -> Result<Self> {
        if self.format == LogFormat::Chat {
            let settled = self.with_originals(&self.files, |originals| log::settle_chat_fields(originals, given));
            self.fields = Some(settled.map_err(|error| self.at_users_path(error))?);
        }
        Ok(self)
    }

    /// Reads every sample where it is, and gives what `each` makes of them in their order.
    pub(crate) fn read_each<T: Send>(&self, each: impl Fn(Entry) -> Result<T> + Sync) -> Result<(Samples, Vec<T>)> {
        let read = self.with_originals(&self.files, |originals| log::read(self.format, originals, each));
        read.map_err(|error| self.explain(error))
    }

    fn read(&self, files: &[File]) -> Result<Samples> {
        self.with_originals(files, |originals| log::read(self.format, originals, |_| Ok(())).map(|read| read.0))
    }

    fn with_originals<T>(&self, files: &[File], read: impl FnOnce(&Originals) -> Result<T>) -> Result<T> {
        let sized =
            |(name, path): &File| Ok(Original { path: name.clone(), sha256: Digest::ZERO, bytes: open(path)?.len() });
        let listed: Vec<_> = files.iter().map(sized).collect::<Result<_>>()?;
        let bytes = |n: usize| open(&files[n].1);
        let files = OriginalFiles { list: &listed, open: &bytes, rules: Rules::CURRENT, fields: self.fields.as_ref() };
        read(&Originals::new(files))
    }

    /// Has an error name its file as the user would, and say how to go on without it.
    pub(super) fn explain(&self, error: Error) -> Error {
        let error = self.at_users_path(error);
        if blamed(&self.files, &error).is_none() || self.files.len() == 1 || self.read(&self.files).is_ok() {
            return error;
        }
        let hint = error.way_out().map_or(String::new(), |hint| format!("{hint}; or "));
        error.hint(format!("{hint}pass --skip-broken to go on without this file"))
    }

    fn at_users_path(&self, error: Error) -> Error {
        let Some(n) = blamed(&self.files, &error) else { return error };
        let line = error.place().and_then(|place| place.line);
        error.at(&self.files[n].1, line)
    }
}

/// The file that an error is about.
fn blamed(files: &[File], error: &Error) -> Option<usize> {
    let place = &error.place()?.file;
    files.iter().position(|(name, path)| Path::new(name) == place || path == place)
}
