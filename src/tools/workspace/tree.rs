//! A folder that an agent writes to, as the host sees it. Whatever links the agent has made, no
//! operation here leaves the folder.

use std::{
    ffi::OsStr,
    fs,
    io::{self, Read, Write},
    os::unix::fs::{lchown, symlink},
    path::{Component, Path},
};

use cap_std::fs::{Dir, File, Metadata, MetadataExt, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt};
use rustix::fs::{AtFlags, Gid, OFlags, Uid};

use crate::{event::Entry, plan::Files};

/// Folders below this depth are not looked into.
const MAX_DEPTH: usize = 64;

/// The user and group that own a workspace's files, where that is not whoever runs this program.
pub type Owner = Option<u32>;

pub struct Tree {
    dir: Dir,
    owner: Owner,
}

/// An entry that [`Tree::walk`] has come to.
pub struct Visit<'a> {
    pub dir: &'a Dir,
    pub name: &'a OsStr,
    pub path: &'a Path,
    pub metadata: &'a Metadata,
    /// It is a folder whose entries are not visited.
    pub too_deep: bool,
}

impl Tree {
    pub fn open(root: &Path, owner: Owner) -> io::Result<Self> {
        Ok(Self { dir: Dir::open_ambient_dir(root, cap_std::ambient_authority())?, owner })
    }

    /// A regular file's bytes, and whether it may be run.
    pub fn read(&self, path: &Path, limit: u64) -> io::Result<(Vec<u8>, bool)> {
        let (file, mut bytes) = (open_regular(&self.dir, path, OpenOptions::new().read(true))?, Vec::new());
        let metadata = file.metadata()?;
        if metadata.len() > limit {
            return Err(io::Error::other(format!("it is larger than {} MiB", limit >> 20)));
        }
        file.take(limit).read_to_end(&mut bytes)?;
        Ok((bytes, metadata.mode() & 0o100 != 0))
    }

    /// Writes a file as a program in the workspace would, and makes its folders.
    pub fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let missing = path.ancestors().skip(1).take_while(|dir| *dir != Path::new("") && !self.dir.is_dir(dir));
        for dir in missing.collect::<Vec<_>>().into_iter().rev() {
            let parent = self.dir.open_dir(Path::new(".").join(dir.parent().unwrap_or(dir)))?;
            self.make_dir(&parent, dir.file_name().ok_or(io::ErrorKind::InvalidInput)?)?;
        }
        let mut file = open_regular(&self.dir, path, OpenOptions::new().write(true).create(true).truncate(true))?;
        std::os::unix::fs::fchown(&file, self.owner, self.owner)?;
        file.write_all(bytes)
    }

    pub fn exists(&self, path: &Path) -> bool {
        self.dir.symlink_metadata(path).is_ok()
    }

    pub fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.dir.remove_file(path)
    }

    pub fn put_files(&self, files: &Files) -> io::Result<()> {
        files.0.iter().try_for_each(|(path, content)| self.put(path.as_ref(), &Entry::File(content.clone())))
    }

    /// Makes `path` hold `entry`, whatever is there or in the way. No link is followed.
    pub fn put(&self, path: &Path, entry: &Entry) -> io::Result<()> {
        let plain = |part| if let Component::Normal(name) = part { Ok(name) } else { Err(io::ErrorKind::InvalidInput) };
        let mut names = path.components().map(plain).collect::<Result<Vec<_>, _>>()?;
        let (name, mut dir) = (names.pop().ok_or(io::ErrorKind::InvalidInput)?, self.dir.try_clone()?);
        let is_dir = |dir: &Dir, name| dir.symlink_metadata(name).is_ok_and(|found| found.is_dir());
        for parent in names {
            if !is_dir(&dir, parent) {
                if matches!(entry, Entry::Deleted | Entry::Omitted) {
                    return Ok(());
                }
                clear(&dir, parent)?;
                self.make_dir(&dir, parent)?;
            }
            dir = dir.open_dir(parent)?;
        }
        if *entry == Entry::Folder && is_dir(&dir, name) {
            return Ok(());
        }
        clear(&dir, name)?;
        match entry {
            Entry::File(content) => {
                let mode = if content.executable { 0o755 } else { 0o644 };
                let mut file = dir.open_with(name, OpenOptions::new().write(true).create_new(true).mode(mode))?;
                file.write_all(&content.bytes().ok_or(io::ErrorKind::InvalidData)?)?;
            }
            Entry::Link(target) => dir.symlink_contents(target, name)?,
            Entry::Folder => dir.create_dir(name)?,
            Entry::Deleted | Entry::Omitted => return Ok(()),
        }
        self.hand_over(&dir, name)
    }

    fn make_dir(&self, parent: &Dir, name: &OsStr) -> io::Result<()> {
        parent.create_dir(name).and_then(|()| self.hand_over(parent, name))
    }

    fn hand_over(&self, parent: &Dir, name: &OsStr) -> io::Result<()> {
        let Some(id) = self.owner else { return Ok(()) };
        Ok(rustix::fs::chownat(
            parent,
            name,
            Some(Uid::from_raw(id)),
            Some(Gid::from_raw(id)),
            AtFlags::SYMLINK_NOFOLLOW,
        )?)
    }

    /// Visits every entry whose name is not in `ignore`, folders before their entries. What
    /// vanishes meanwhile is passed over.
    pub fn walk(&self, ignore: &[String], visit: &mut dyn FnMut(Visit) -> io::Result<()>) -> io::Result<()> {
        walk(&self.dir, Path::new(""), 0, ignore, visit)
    }

    /// Copies a folder that nothing is writing to into the empty folder `to`.
    pub fn copy(from: &Path, to: &Path, owner: Owner) -> io::Result<()> {
        Self::open(from, None)?.walk(&[], &mut |Visit { path, metadata, too_deep, .. }| {
            let (from, to) = (from.join(path), to.join(path));
            match metadata.file_type() {
                _ if too_deep => return Err(io::Error::other(format!("folders are nested deeper than {MAX_DEPTH}"))),
                kind if kind.is_dir() => fs::create_dir(&to)?,
                kind if kind.is_symlink() => symlink(fs::read_link(from)?, &to)?,
                // Build tools and compiled Python go by the times.
                kind if kind.is_file() => {
                    fs::copy(from, &to)?;
                    fs::File::open(&to)?.set_modified(metadata.modified()?.into_std())?;
                }
                _ => return Ok(()),
            }
            owner.map_or(Ok(()), |_| lchown(to, owner, owner))
        })
    }
}

fn walk(
    dir: &Dir,
    prefix: &Path,
    depth: usize,
    ignore: &[String],
    visit: &mut dyn FnMut(Visit) -> io::Result<()>,
) -> io::Result<()> {
    for entry in dir.entries()? {
        let name = entry?.file_name();
        let Ok(metadata) = dir.symlink_metadata(&name) else { continue };
        if ignore.iter().any(|ignored| name == **ignored) {
            continue;
        }
        let (path, too_deep) = (prefix.join(&name), metadata.is_dir() && depth == MAX_DEPTH);
        visit(Visit { dir, name: &name, path: &path, metadata: &metadata, too_deep })?;
        if metadata.is_dir() && !too_deep {
            unlock(dir, &name, &metadata);
            match dir.open_dir(&name).and_then(|inner| walk(&inner, &path, depth + 1, ignore, visit)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                other => other?,
            }
        }
    }
    Ok(())
}

/// Gives back to the owner the right to read, so that nothing can hide behind its permissions.
pub fn unlock(dir: &Dir, name: &OsStr, metadata: &Metadata) {
    let needed = if metadata.is_dir() { 0o500 } else { 0o400 };
    if metadata.mode() & needed != needed {
        let _ = dir.set_permissions(name, Permissions::from_mode(metadata.mode() & 0o777 | needed));
    }
}

/// Opening a pipe would otherwise wait for ever.
pub fn open_regular(dir: &Dir, path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let file = dir.open_with(path, options.custom_flags(OFlags::NONBLOCK.bits() as i32))?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a file")) }
}

fn clear(dir: &Dir, name: &OsStr) -> io::Result<()> {
    match dir.symlink_metadata(name) {
        Ok(found) if found.is_dir() => dir.remove_dir_all(name),
        Ok(_) => dir.remove_file(name),
        Err(_) => Ok(()),
    }
}
