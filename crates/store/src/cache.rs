//! Keeping notes on a large run that has verified, so that looking at it again is quick.
//!
//! The notes are in the user's own cache folder, and may be deleted at any time. They are used only while the run's files,
//! the reader's keys and this program are all as they were. Trouble with the cache is never an error: the run is verified.

use std::{
    cmp::Reverse,
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::Timestamp;

use crate::{files, mark::Mark, verify::Expectations};
use sealrun_analysis::Verification;
use sealrun_core::{
    Result,
    error::IoContext,
    journal::{Digest, evidence::Evidence},
    verify::{Begun, Notes, Shelf},
};

/// A smaller run is verified in a moment, and so every time.
const LEAST_BYTES: u64 = 8 << 20;
/// Some file systems keep times to two seconds, so a file that is younger could change again without a trace.
const SETTLED_S: i64 = 2;
/// A run has one for its notes, and may have one for its scan. The oldest go first.
const MOST_FILES: usize = 64;

/// The folder with the notes.
#[derive(Debug, Clone)]
pub struct Cache(PathBuf);

/// A verification that may rest on an earlier one.
pub struct Recalled {
    pub verification: Verification,
    /// When the journals were read, unless that was just now.
    pub verified_at: Option<Timestamp>,
}

/// One file of the cache. Decompressed, it has a line with its key, and then its contents.
#[derive(Debug, Clone)]
struct Entry {
    file: PathBuf,
    /// Stands for the run's files, the reader's keys and this program.
    key: String,
}

impl Cache {
    /// `sealrun/verified` in the platform's cache folder, if it has one.
    pub fn locate() -> Option<Self> {
        Some(Self(dirs::cache_dir()?.join("sealrun/verified")))
    }

    /// Like [`crate::verify::verify_with`], for a reader who only wants to look.
    pub fn verify(&self, run: &Path, expected: &Expectations) -> Result<Recalled> {
        self.check(run, || files::open_run(run), expected)
    }

    /// The same, where `open` lists the run's files.
    pub fn check(
        &self,
        run: &Path,
        open: impl FnOnce() -> Result<Evidence> + Send,
        expected: &Expectations,
    ) -> Result<Recalled> {
        let began = Timestamp::now();
        let place = fs::canonicalize(run).context("open", run)?;
        let look_up = || {
            let mark = Mark::of(&place);
            let entry = self.entry(&place, mark, expected);
            let kept = entry.get();
            (mark, entry, kept)
        };
        let (begun, (mark, entry, kept)) = rayon::join(|| Begun::read_with_plan(open()?), look_up);
        let (verified_at, notes) = kept.as_deref().and_then(time_and_notes).unzip();
        let verification = expected.finish(begun?, &notes.unwrap_or_default())?;
        let is_worth_keeping = mark.bytes >= LEAST_BYTES && mark.changed_s + SETTLED_S < began.as_second();
        // Notes spare no reading of an import, so nothing may be said to rest on them.
        let Some(verified) = verification.run().filter(|run| is_worth_keeping && !run.plan().is_import()) else {
            return Ok(Recalled { verification, verified_at });
        };
        if verified_at.is_none() {
            if Mark::of(&place) != mark {
                return Ok(Recalled { verification, verified_at });
            }
            let _ = entry.write(|out| writeln!(out, "{began}").and_then(|()| verified.write_notes(out)));
            let _ = self.drop_oldest();
        }
        let scan =
            Entry { file: entry.file.with_extension("scan.zst"), key: format!("{} {}", entry.key, verified.root()) };
        Ok(Recalled { verification: verification.with_shelf(Arc::new(scan)), verified_at })
    }

    /// The file with the time of a run's verification, on one line, and then its notes.
    fn entry(&self, place: &Path, mark: Mark, expected: &Expectations) -> Entry {
        let program = [sealrun_core::SOURCE_HASH, sealrun_analysis::SOURCE_HASH, crate::SOURCE_HASH];
        let mut hasher = DefaultHasher::new();
        (mark, &expected.trust, &expected.notaries, program).hash(&mut hasher);
        let name = Digest::of(place.as_os_str().as_encoded_bytes());
        Entry { file: self.0.join(format!("{name}.zst")), key: format!("{:016x}", hasher.finish()) }
    }

    fn drop_oldest(&self) -> io::Result<()> {
        let mut all: Vec<_> = fs::read_dir(&self.0)?.collect::<io::Result<_>>()?;
        all.sort_by_cached_key(|it| Reverse(it.metadata().and_then(|found| found.modified()).ok()));
        all.iter().skip(MOST_FILES).try_for_each(|old| fs::remove_file(old.path()))
    }
}

fn time_and_notes(kept: &[u8]) -> Option<(Timestamp, Notes<'_>)> {
    let (time, notes) = kept.split_at(memchr::memchr(b'\n', kept)? + 1);
    Some((str::from_utf8(time).ok()?.trim_end().parse().ok()?, Notes::parse(notes)?))
}

impl Entry {
    fn write(&self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let folder = self.file.parent().expect("it is in the cache's folder");
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let draft = tempfile::NamedTempFile::new_in(folder)?;
        let mut encoder = zstd::Encoder::new(draft.as_file(), 1)?;
        encoder.include_checksum(true)?;
        let mut out = BufWriter::new(encoder);
        writeln!(out, "{}", self.key)?;
        contents(&mut out)?;
        out.into_inner()?.finish()?;
        draft.persist(&self.file)?;
        Ok(())
    }
}

impl Shelf for Entry {
    fn get(&self) -> Option<Vec<u8>> {
        let mut kept = BufReader::new(zstd::Decoder::new(File::open(&self.file).ok()?).ok()?);
        let mut key = String::new();
        kept.read_line(&mut key).ok().filter(|_| key.trim_end() == self.key)?;
        let mut contents = Vec::new();
        kept.read_to_end(&mut contents).ok().map(|_| contents)
    }

    fn put(&self, bytes: &[u8]) {
        let _ = self.write(|out| out.write_all(bytes));
    }
}
