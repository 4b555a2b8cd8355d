//! The build script of each crate here, whose `build.rs` is a link to this file. It hashes the crate's source, so that
//! a run can say which code made it.

#![allow(clippy::disallowed_methods, reason = "a build script reads files, even that of a crate which reads none")]

use std::{fs, io, path::Path};

use sha2::{Digest, Sha256};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src");
    let mut hasher = Sha256::new();
    add(Path::new("src"), &mut hasher)?;
    let build: String = hasher.finalize().iter().take(8).map(|byte| format!("{byte:02x}")).collect();
    println!("cargo::rustc-env=SOURCE_HASH={build}");
    Ok(())
}

fn add(path: &Path, hasher: &mut Sha256) -> io::Result<()> {
    if path.is_dir() {
        let mut entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        entries.sort();
        return entries.iter().try_for_each(|entry| add(entry, hasher));
    }
    if path.extension().is_some_and(|extension| extension == "rs" || extension == "py") {
        hasher.update(Sha256::digest(path.as_os_str().as_encoded_bytes()));
        hasher.update(Sha256::digest(fs::read(path)?));
    }
    Ok(())
}
