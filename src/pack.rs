//! A run as one compressed file, which every reader takes in its folder's place.

use std::{
    collections::HashSet,
    fs,
    io::{self, BufWriter},
    path::Path,
};

use indexmap::IndexSet;

use crate::{
    Error, Result,
    error::IoContext,
    journal::{
        Trust,
        device::Device,
        disk::{self, RunDir},
        evidence::Evidence,
        layout, pack,
    },
    verify::{VerifiedRun, verify},
};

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

/// Writes a run to the new file `out`. The same evidence always gives the same bytes.
pub fn pack(run: &VerifiedRun, out: impl AsRef<Path>) -> Result<Packed> {
    let (out, mut files, mut folder) = (out.as_ref(), Vec::new(), String::new());
    for run in std::iter::successors(Some(run), |run| run.source()) {
        files.extend(in_reading_order(run).into_iter().map(|file| (folder.clone() + &file, run, file)));
        folder.extend(run.source().map(|source| layout::source(source.id()) + "/"));
    }
    let open = |n: usize| files[n].1.contents.evidence.present(&files[n].2);
    let listed: Vec<_> = (0..files.len()).map(|n| Ok((files[n].0.clone(), open(n)?.len()))).collect::<Result<_>>()?;
    let packed_bytes = disk::publish_file(out, |draft| {
        let mut file = BufWriter::new(fs::File::create(draft).context("write", out)?);
        let written = pack::write(&listed, |n| open(n).map_err(io::Error::other), &mut file);
        let bytes = written.and_then(|bytes| io::Write::flush(&mut file).map(|()| bytes)).context("write", out)?;
        if !run.is_closed() && verify(draft, &Trust::default())?.run().is_none() {
            return Err(Error::new("the run changed while it was packed").hint("pause it first, with Ctrl-C"));
        }
        Ok(bytes)
    })?;
    Ok(Packed { files: listed.len() as u64, bytes: listed.iter().map(|(_, bytes)| bytes).sum(), packed_bytes })
}

/// Episodes are in the plan's order, in which a reader then finds many in each frame.
fn in_reading_order(run: &VerifiedRun) -> IndexSet<String> {
    let contents = &run.contents;
    let leftovers: HashSet<_> = contents.leftovers.iter().map(String::as_str).collect();
    let others =
        contents.evidence.files().filter(|file| !file.starts_with(layout::EPISODES) && !leftovers.contains(file));
    let journals = contents.journals().map(|journal| journal.file()).filter(|file| contents.evidence.has(file));
    others.map(str::to_owned).chain(journals).collect()
}

/// Restores a pack's files in the new folder `out`, whether or not they verify.
pub fn unpack(pack: impl AsRef<Path>, out: impl AsRef<Path>) -> Result<()> {
    let (evidence, out) = (Evidence::open(pack.as_ref())?, out.as_ref());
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
