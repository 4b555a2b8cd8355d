//! A file to which lines are only ever added. It is opened for each use, so an idle run holds no descriptor.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use sealrun_core::{Error, Result, error::IoContext};

pub struct Lines {
    path: PathBuf,
    /// The length of its whole lines.
    bytes: u64,
}

impl Lines {
    /// Makes the file if it is not there, and gives each line to `take`, which tells whether it could read it. What a
    /// crash has left at the end is cut off.
    pub fn open(path: PathBuf, take: impl FnMut(&[u8]) -> bool) -> Result<Self> {
        let file = File::options().create(true).truncate(false).write(true).open(&path).context("open", &path)?;
        let bytes = read(&path, take)?;
        file.set_len(bytes).and_then(|()| file.sync_data()).context("write", &path)?;
        File::open(path.with_file_name(".")).and_then(|folder| folder.sync_all()).context("write", &path)?;
        Ok(Self { path, bytes })
    }

    /// A file that is known to have this length.
    pub fn of_length(path: PathBuf, bytes: u64) -> Self {
        Self { path, bytes }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Adds a line, which outlasts this process at once, and the machine once the result is synced. After an error,
    /// the next line takes its place.
    pub fn add(&mut self, line: &[u8]) -> Result<File> {
        let file = File::options().write(true).open(&self.path).context("write", &self.path)?;
        file.write_all_at(line, self.bytes).context("write", &self.path)?;
        self.bytes += line.len() as u64;
        Ok(file)
    }

    /// At most `most` bytes, from this one on.
    pub fn page(&self, from: u64, most: usize) -> Result<Vec<u8>> {
        let mut page = vec![0; self.bytes.saturating_sub(from).min(most as u64) as usize];
        File::open(&self.path).and_then(|file| file.read_exact_at(&mut page, from)).context("read", &self.path)?;
        Ok(page)
    }
}

pub fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_data()).context("write", path)
}

/// Gives each whole line to `take`, and returns their length. It changes nothing.
pub fn read(path: &Path, mut take: impl FnMut(&[u8]) -> bool) -> Result<u64> {
    let mut reader = BufReader::new(File::open(path).context("read", path)?);
    let mut line = Vec::new();
    let mut bytes = 0;
    for number in 1.. {
        line.clear();
        reader.read_until(b'\n', &mut line).context("read", path)?;
        // A loss of power leaves zeros where lines were not synced yet.
        if !line.ends_with(b"\n") || line.contains(&0) {
            break;
        }
        if !take(&line) {
            let error = Error::new("the notary's file is damaged").at(path, Some(number));
            return Err(error.hint("restore it from a copy that is as recent; an older one would use numbers twice"));
        }
        bytes += line.len() as u64;
    }
    Ok(bytes)
}
