//! A run as one compressed file, which every reader takes in its folder's place.
//!
//! ```no_run
//! # fn example(run: sealrun::verify::VerifiedRun) -> sealrun::Result<()> {
//! let packer = sealrun::pack::Packer::new(&run);
//! if packer.exposures()?.is_empty() {
//!     packer.write("run.zst")?;
//! }
//! # Ok(())
//! # }
//! ```

mod leaks;

pub use sealrun_store::exposure::{Exposure, ExposureKind};

use std::{
    collections::VecDeque,
    fs,
    io::{self, BufWriter},
    ops::Range,
    path::Path,
};

use rayon::prelude::*;

use sealrun_core::{
    Error, Result,
    error::IoContext,
    journal::{
        batches::{Batch, batches},
        layout, pack_format,
        slice::Slice,
        withheld,
    },
    verify::VerifiedRun,
};
use sealrun_store::{
    device::Device,
    disk::{self, RunDir},
    exposure::{self, Breadth, OnSecret, Scanner},
    files,
    keys::{Signer, Trust},
    verify::verify,
};

/// Files of this size in all are held in memory between their search and their compression. A larger one is read twice.
const BYTES_AT_ONCE: u64 = 4 << 20;

/// The size of a pack.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Packed {
    /// The files in it.
    pub files: u64,
    /// Their bytes.
    pub bytes: u64,
    /// Its own bytes.
    pub packed_bytes: u64,
}

/// The files of a run that go into a pack.
#[derive(Debug)]
pub struct Packer<'a> {
    run: &'a VerifiedRun,
    /// Each by its path in the pack, with the run that has it and the length of that run's folder.
    files: Vec<(String, &'a VerifiedRun, usize)>,
    /// The note on withheld targets, which comes last.
    note: Option<String>,
    on_secret: OnSecret,
}

impl<'a> Packer<'a> {
    /// All of a run, with the runs within it.
    pub fn new(run: &'a VerifiedRun) -> Self {
        let mut files = Vec::new();
        for (folder, run) in run.with_sources() {
            files.extend(in_reading_order(run).map(|file| ([&*folder, &file].concat(), run, folder.len())));
        }
        Self { run, files, note: None, on_secret: OnSecret::Stop }
    }

    /// Says whether a likely secret stops [`Packer::write`], as it does by default.
    pub fn on_secret(self, on_secret: OnSecret) -> Self {
        Self { on_secret, ..self }
    }

    /// Leaves out the targets and the hidden tests. Only the run's own key can.
    pub fn withholding_targets(mut self, signer: &Signer) -> Result<Self> {
        let run = self.run;
        let refuse = |cause: &str, hint| Err(Error::new(format!("the targets can't be withheld: {cause}")).hint(hint));
        run.require_whole("packed without its targets")?;
        match () {
            _ if run.targets().are_withheld() => return Ok(self),
            _ if run.plan().is_import() => return refuse("an import has them in its originals", "pack it whole"),
            _ if !run.is_closed() => return refuse("the run is not closed", "finish it, or end it with `audit close`"),
            _ if run.key() != signer.public() => {
                return refuse("only the key that sealed the run can say so", "ask its author");
            }
            _ if with_sources(run).any(|run| run.quotes_targets()) => {
                return refuse(
                    "the requests to its judge quote them, or a field that is kept with them",
                    "pack it whole, or share some cells with `audit disclose`",
                );
            }
            _ if with_sources(run).any(leaks::has_target_as_label) => {
                return refuse("one of the tasks' labels is their target", "pack it whole");
            }
            _ => {}
        }
        self.files
            .retain(|(path, run, folder)| !run.answer_keys().iter().any(|&blob| layout::blob(blob) == path[*folder..]));
        Ok(Self { note: Some(withheld::sign(run.id(), run.root(), signer)), ..self })
    }

    fn open(&self, n: usize) -> Result<Slice> {
        match self.files.get(n) {
            Some((path, run, folder)) => run.evidence().present(&path[*folder..]),
            None => Ok(self.note.clone().unwrap_or_default().into_bytes().into()),
        }
    }

    /// Asks the disk for the files at these indices.
    fn read_ahead(&self, files: Range<usize>) {
        let files = self.files[files].iter().map(|(path, run, folder)| (run.evidence(), path[*folder..].to_owned()));
        self.run.evidence().read_ahead(files);
    }

    /// Opens and searches a file. A small one stays in memory.
    fn fetch(&self, n: usize, scanner: Option<&Scanner>) -> Result<(Slice, Vec<Exposure>)> {
        let file = self.open(n)?;
        let Some((path, ..)) = self.files.get(n) else { return Ok((file, Vec::new())) };
        let read = || {
            let file = if file.len() <= BYTES_AT_ONCE { file.into_bytes()?.into() } else { file };
            let found = scanner.map(|scanner| scanner.scan_stored(path, file.clone())).transpose()?;
            io::Result::Ok((file, found.unwrap_or_default()))
        };
        read().context("read", &self.run.path().join(path))
    }

    /// What looks like a secret, a home folder or a private address in those files, and what they show of withheld targets.
    pub fn exposures(&self) -> Result<Vec<Exposure>> {
        let scanner = Scanner::new(Breadth::Public);
        let mut found = Vec::new();
        for Batch { now, ahead } in batches(self.files.len()) {
            self.read_ahead(ahead);
            let in_each = now.into_par_iter().map(|n| Ok(self.fetch(n, Some(&scanner))?.1));
            found.extend(in_each.collect::<Result<Vec<_>>>()?.concat());
        }
        for (folder, run) in self
            .run
            .with_sources()
            .iter()
            .filter(|(_, run)| self.note.is_some() && run.shards().is_empty() && run.labelling().is_none())
        {
            found.extend(leaks::in_scorers_output(run, folder)?);
        }
        Ok(exposure::merge(found))
    }

    /// Writes the new file `out`. The same evidence always gives the same bytes.
    pub fn write(&self, out: impl AsRef<Path>) -> Result<Packed> {
        let paths =
            self.files.iter().map(|(path, ..)| path.as_str()).chain(self.note.as_ref().map(|_| layout::WITHHELD));
        let sized = |(n, path)| Ok((path, self.open(n)?.len()));
        let listed: Vec<_> = Vec::from_iter(paths).into_par_iter().enumerate().map(sized).collect::<Result<_>>()?;
        let packed_bytes = disk::publish_file(out.as_ref(), |draft| {
            let scanner = self.on_secret.scanner();
            let mut secrets = Vec::new();
            let mut fetched = VecDeque::new();
            let mut batches = batches(self.files.len()).peekable();
            let mut search_and_open = |n: usize| -> Result<Slice> {
                if let Some(batch) = batches.next_if(|batch| batch.now.start == n) {
                    self.read_ahead(batch.ahead);
                }
                if fetched.is_empty() {
                    let group = group_from(n, &listed).into_par_iter().map(|n| self.fetch(n, scanner.as_ref()));
                    fetched = group.collect::<Result<_>>()?;
                }
                let (file, found) = fetched.pop_front().expect("a group has its first file");
                secrets.extend(found);
                Ok(file)
            };
            let mut file = BufWriter::new(fs::File::create(draft).context("write", out.as_ref())?);
            let written = pack_format::write(
                &listed,
                |n| search_and_open(n).map_err(io::Error::other),
                files::compress,
                &mut file,
            );
            let bytes =
                written.and_then(|bytes| io::Write::flush(&mut file).map(|()| bytes)).context("write", out.as_ref())?;
            exposure::refuse(secrets, "packed")?;
            if !self.run.is_closed() && verify(draft, &Trust::default())?.run().is_none() {
                return Err(Error::new("the run changed while it was packed").hint("pause it first, with Ctrl-C"));
            }
            Ok(bytes)
        })?;
        Ok(Packed { files: listed.len() as u64, bytes: listed.iter().map(|(_, bytes)| bytes).sum(), packed_bytes })
    }
}

/// The indices of the files that are fetched together with this one.
fn group_from(first: usize, listed: &[(&str, u64)]) -> Range<usize> {
    let mut bytes = 0;
    let fitting = listed[first..].iter().take_while(|(_, size)| {
        bytes += size;
        bytes <= BYTES_AT_ONCE
    });
    first..first + fitting.count().max(1)
}

fn with_sources(run: &VerifiedRun) -> impl Iterator<Item = &VerifiedRun> {
    run.with_sources().into_iter().map(|(_, run)| run)
}

/// Episodes are in the plan's order, in which a reader then finds many in each frame.
fn in_reading_order(run: &VerifiedRun) -> impl Iterator<Item = String> {
    let others = run.kept_files().filter(|file| !file.starts_with(layout::EPISODES));
    let journals = run.journals().map(|journal| journal.file()).filter(|file| run.evidence().has(file));
    let note = run.evidence().has(layout::WITHHELD).then(|| layout::WITHHELD.to_owned());
    others.filter(|&file| file != layout::WITHHELD).map(str::to_owned).chain(journals).chain(note)
}

/// Restores a pack's files in the new folder `out`, whether or not they verify.
pub fn unpack(pack: impl AsRef<Path>, out: impl AsRef<Path>) -> Result<()> {
    let evidence = files::open_run(pack.as_ref())?;
    let out = out.as_ref();
    if !evidence.is_packed() {
        return Err(Error::new(format!("{} is a folder already", evidence.root().display()))
            .hint("give a file that `audit pack` wrote"));
    }
    RunDir::check_unused(out)?;
    disk::publish(out, |draft| {
        let dir = RunDir::existing(draft, Device::default());
        evidence.packed_files().into_iter().try_for_each(|(file, mut bytes)| dir.put_unsynced(file, &mut bytes))?;
        dir.finish_draft()
    })
}
