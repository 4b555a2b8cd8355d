//! The reader's files, held in the page's memory.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use sealrun_core::{
    Result,
    journal::{
        evidence::{EntryKind, Evidence, NoRun, Storage, TELLING_PARTS},
        pack_format,
        slice::Slice,
    },
};

#[derive(Debug, Default)]
pub struct Memory {
    files: HashMap<PathBuf, Slice>,
    /// What each folder holds.
    folders: HashMap<PathBuf, BTreeMap<OsString, EntryKind>>,
}

impl Memory {
    pub fn add(&mut self, path: &Path, bytes: Vec<u8>) {
        self.files.insert(path.to_owned(), bytes.into());
        for entry in path.ancestors() {
            if let Some((folder, name)) = entry.parent().zip(entry.file_name()) {
                let kind = if entry == path { EntryKind::File } else { EntryKind::Folder };
                self.folders.entry(folder.to_owned()).or_default().insert(name.to_owned(), kind);
            }
        }
    }

    /// Lists the run in the pack or the folder of this name.
    pub fn open_run(self: &Arc<Self>, name: &Path) -> Result<Evidence> {
        let has_part =
            |part: &&str| self.folders.get(name).is_some_and(|held| held.contains_key(&OsString::from(part)));
        match self.files.get(name) {
            Some(file) if pack_format::is_zstd(file) => Evidence::of_pack(name, file.clone(), zstd::bulk::decompress),
            Some(_) => Err(NoRun::NeitherFolderNorPack.error(name)),
            None if TELLING_PARTS.iter().any(has_part) => Evidence::of_folder(self.clone(), name),
            None => Err(NoRun::NoJournal.error(name)),
        }
    }
}

impl Storage for Memory {
    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, EntryKind)>> {
        Ok(self.folders.get(folder).ok_or(io::ErrorKind::NotFound)?.clone().into_iter().collect())
    }

    fn is_file(&self, path: &Path) -> bool {
        self.files.contains_key(path)
    }

    fn open(&self, path: &Path) -> io::Result<Slice> {
        Ok(self.files.get(path).ok_or(io::ErrorKind::NotFound)?.clone())
    }
}
