//! The readers of users' files. An input is some files, each after a line `==> path`.

use std::{collections::BTreeMap, fs, path::Path};

use sealrun::{
    event::LogFormat,
    import::{self, LogFiles},
    journal::{Signer, Trust},
    study::{Study, TableStudy},
    verify::verify,
};
use serde_json::Value;
use tempfile::TempDir;

use crate::{evidence::read_all, first_line, forge, sha256};

pub type Files = BTreeMap<String, Vec<u8>>;

const MARK: &[u8] = b"\n==> ";

fn split(bytes: &[u8]) -> Files {
    let mut ends: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(MARK)).collect();
    ends.push(bytes.len());
    let is_plain = |part: &str| !part.is_empty() && !part.starts_with('.');
    let file = |ends: &[usize]| {
        let (path, content) = first_line(&bytes[ends[0] + MARK.len()..ends[1]]);
        Some((str::from_utf8(path).ok().filter(|path| path.split('/').all(is_plain))?.to_owned(), content.to_vec()))
    };
    ends.windows(2).filter_map(file).collect()
}

pub fn read(dir: &Path) -> Files {
    let mut files = Files::new();
    for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        let path = entry.path();
        match path.is_dir() {
            true => files.extend(read(&path).into_iter().map(|(file, bytes)| (format!("{name}/{file}"), bytes))),
            false if name.starts_with('.') => {}
            false => drop(files.insert(name, fs::read(path).unwrap())),
        }
    }
    files
}

/// A path that the system refuses is left out.
pub fn write(files: &Files) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (path, bytes) in files.iter().map(|(path, bytes)| (dir.path().join(path), bytes)) {
        let _ = fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, bytes));
    }
    dir
}

/// A study that loads has the same plan each time.
pub fn study(bytes: &[u8]) {
    let files = split(bytes);
    let Some((name, text)) = files.iter().find(|(name, _)| name.starts_with("study.")) else { return };
    // These start a program or a download.
    if ["container", "hub", "hf:"].iter().any(|word| String::from_utf8_lossy(text).contains(word)) {
        return;
    }
    let dir = write(&files);
    let load = || Study::load(dir.path().join(name)).map(|study| study.plan().to_bytes());
    if let Ok(plan) = load().map_err(|error| error.to_string()) {
        assert!(load().is_ok_and(|again| again == plan));
    }
}

/// What is imported must verify, and what is refused must leave nothing.
fn check_import<T>(import: impl FnOnce(&Signer, &Path) -> sealrun::Result<T>) {
    let signer = Signer::from_seed(&forge::SEED);
    let dir = tempfile::tempdir().unwrap();
    let out = dir.path().join("run");
    match import(&signer, &out).map_err(|error| error.to_string()) {
        Ok(_) => {
            let found = verify(&out, &Trust::only(signer.public())).unwrap();
            assert!(found.report.ok, "{:?}", found.report.findings);
            read_all(&found);
        }
        Err(_) => assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0),
    }
}

pub fn logs(format: LogFormat, bytes: &[u8]) {
    let mut files = split(bytes);
    for (_, journal) in files.iter_mut().filter(|(path, _)| path.ends_with("events.jsonl")) {
        *journal = chain_margin(journal).unwrap_or_else(|| journal.clone());
    }
    let dir = write(&files);
    check_import(|signer, out| import::logs(&LogFiles::find(Some(format), &[dir.path()])?, None, signer, out));
}

/// Mends the hash chain of a margin-arena trial, so that its ledger is reached.
fn chain_margin(journal: &[u8]) -> Option<Vec<u8>> {
    let mut text = String::new();
    let mut previous = None::<Value>;
    for line in str::from_utf8(journal).ok()?.lines() {
        let mut row: Value = line.parse().ok()?;
        let hash = row.as_object_mut()?.remove("sha256")?;
        row["previous_sha256"] = previous.unwrap_or_else(|| row["previous_sha256"].take());
        row.sort_all_objects();
        // Python spells a small number otherwise, and such a row keeps its hash.
        row["sha256"] = if line.contains("e-0") { hash } else { sha256(row.to_string()).into() };
        previous = Some(row["sha256"].clone());
        text += &format!("{row}\n");
    }
    Some(text.into())
}

/// `study.toml`, and a table whose name begins with `table`.
pub fn table(bytes: &[u8]) {
    let files = split(bytes);
    let Some(name) = files.keys().find(|name| name.starts_with("table")) else { return };
    let dir = write(&files);
    check_import(|signer, out| {
        import::table(dir.path().join(name), &TableStudy::load(dir.path().join("study.toml"))?, None, signer, out)
    });
}
