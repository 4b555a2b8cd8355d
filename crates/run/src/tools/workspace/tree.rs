//! A folder that an agent writes to, as the host sees it. Whatever links the agent has made, no
//! operation here leaves the folder.

use std::{
    ffi::OsStr,
    io::{self, Read, Write},
    path::{Component, Path},
};

use cap_std::fs::{Dir, File, Metadata, MetadataExt, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt};
use rustix::fs::{AtFlags, Gid, OFlags, Uid};

use sealrun_core::{event::Entry, plan::Files};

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
        let file = open_regular(&self.dir, path, OpenOptions::new().read(true))?;
        let mut bytes = Vec::new();
        let metadata = file.metadata()?;
        if metadata.len() > limit {
            return Err(io::Error::other(format!("it is larger than {} MiB", limit >> 20)));
        }
        file.take(limit).read_to_end(&mut bytes)?;
        Ok((bytes, metadata.mode() & 0o100 != 0))
    }

    /// The first `limit` bytes of a regular file, whatever its permissions.
    pub fn read_locked(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        open_locked(&self.dir, path.as_os_str(), &self.dir.symlink_metadata(path)?)?
            .take(limit)
            .read_to_end(&mut bytes)?;
        Ok(bytes)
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
        let name = names.pop().ok_or(io::ErrorKind::InvalidInput)?;
        let mut dir = self.dir.try_clone()?;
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
            make_writable(&dir)?;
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

    /// Sets the permissions of a file or a folder, and of nothing else.
    pub fn set_mode(&self, path: &Path, mode: u32) -> io::Result<()> {
        match self.dir.symlink_metadata(path)? {
            found if found.is_file() || found.is_dir() => self.dir.set_permissions(path, Permissions::from_mode(mode)),
            _ => Ok(()),
        }
    }

    /// When the file at this path was last written, if it is a file.
    pub fn modified(&self, path: &Path) -> Option<std::time::SystemTime> {
        let found = self.dir.symlink_metadata(path).ok().filter(Metadata::is_file)?;
        Some(found.modified().ok()?.into_std())
    }

    pub fn set_modified(&self, path: &Path, time: std::time::SystemTime) -> io::Result<()> {
        open_regular(&self.dir, path, OpenOptions::new().read(true))?.into_std().set_modified(time)
    }

    /// Removes each entry that has one of these names, wherever it is.
    pub fn remove_all_named(&self, names: &[&str]) -> io::Result<()> {
        self.walk(&[], &mut |Visit { dir, name, .. }| {
            if names.iter().any(|named| name == *named) { clear(dir, name) } else { Ok(()) }
        })
    }

    /// Copies a folder that nothing is writing to into the empty folder `to`, with its permissions and its files' times.
    /// Sockets, pipes and what is nested too deep are left out.
    pub fn copy(from: &Path, to: &Path, owner: Owner) -> io::Result<()> {
        let mut folders = Vec::new();
        let target = Self::open(to, owner)?;
        Self::open(from, None)?.walk(&[], &mut |Visit { dir, name, path, metadata, .. }| {
            let permissions = Permissions::from_mode(metadata.mode() & 0o1777);
            match metadata.file_type() {
                kind if kind.is_dir() => {
                    target.dir.create_dir(path)?;
                    folders.push((path.to_owned(), permissions));
                }
                kind if kind.is_symlink() => target.dir.symlink_contents(dir.read_link_contents(name)?, path)?,
                kind if kind.is_file() => {
                    let mut copy =
                        target.dir.open_with(path, OpenOptions::new().write(true).create_new(true))?.into_std();
                    io::copy(&mut open_locked(dir, name, metadata)?.into_std(), &mut copy)?;
                    copy.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(permissions.mode()))?;
                    // Build tools and compiled Python go by the times.
                    copy.set_modified(metadata.modified()?.into_std())?;
                }
                _ => return Ok(()),
            }
            match owner {
                Some(_) => {
                    target.hand_over(&target.dir.open_dir(Path::new(".").join(path.parent().unwrap_or(path)))?, name)
                }
                None => Ok(()),
            }
        })?;
        folders.into_iter().rev().try_for_each(|(path, permissions)| target.dir.set_permissions(path, permissions))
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
        let path = prefix.join(&name);
        let too_deep = metadata.is_dir() && depth == MAX_DEPTH;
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

/// Gives back to the owner the right to read, so that nothing can hide behind its permissions. Tells whether it did.
fn unlock(dir: &Dir, name: &OsStr, metadata: &Metadata) -> bool {
    let needed = if metadata.is_dir() { 0o500 } else { 0o400 };
    let is_locked = metadata.mode() & needed != needed && !rustix::process::geteuid().is_root();
    is_locked && dir.set_permissions(name, Permissions::from_mode(metadata.mode() & 0o777 | needed)).is_ok()
}

/// Opens a file for reading whatever its permissions, and leaves those as they were.
pub fn open_locked(dir: &Dir, name: &OsStr, metadata: &Metadata) -> io::Result<File> {
    let was_locked = unlock(dir, name, metadata);
    let file = open_regular(dir, name.as_ref(), OpenOptions::new().read(true));
    if was_locked {
        dir.set_permissions(name, metadata.permissions())?;
    }
    file
}

/// Opening a pipe would otherwise wait for ever.
fn open_regular(dir: &Dir, path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let file = dir.open_with(path, options.custom_flags(OFlags::NONBLOCK.bits() as i32))?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a file")) }
}

/// An agent's read-only folder must not keep the hidden files out.
fn make_writable(dir: &Dir) -> io::Result<()> {
    let mode = dir.dir_metadata()?.mode() & 0o1777;
    if mode & 0o700 == 0o700 { Ok(()) } else { dir.set_permissions(".", Permissions::from_mode(mode | 0o700)) }
}

fn clear(dir: &Dir, name: &OsStr) -> io::Result<()> {
    make_writable(dir)?;
    match dir.symlink_metadata(name) {
        Ok(found) if found.is_dir() => {
            let inner = |Visit { dir, name, metadata, .. }: Visit| match metadata.is_dir() {
                true => dir.set_permissions(name, Permissions::from_mode(0o700)),
                false => Ok(()),
            };
            dir.set_permissions(name, Permissions::from_mode(0o700))?;
            walk(&dir.open_dir(name)?, Path::new(""), 0, &[], &mut { inner })?;
            dir.remove_dir_all(name)
        }
        Ok(_) => dir.remove_file(name),
        Err(_) => Ok(()),
    }
}
