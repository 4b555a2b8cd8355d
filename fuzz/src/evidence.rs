//! The readers of journals and of packs.

use std::{collections::HashMap, fs, io, path::Path, sync::LazyLock};

use sealrun::{
    journal::{Signer, Trust},
    replay::replay,
    report::{self, CellFormat},
    verify::{Verification, verify},
};

use crate::{
    files::{self, Files},
    first_line, forge, sha256,
};

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

static TRUST: LazyLock<Trust> = LazyLock::new(|| Trust::only(Signer::from_seed(&forge::SEED).public()));

/// The stored runs, by their folders.
static RUNS: LazyLock<HashMap<String, Files>> = LazyLock::new(|| {
    let within = |parent: &'static str| {
        let entries = fs::read_dir(Path::new(PROJECT).join(parent)).unwrap().map(Result::unwrap);
        let folders = entries.filter(|entry| entry.path().is_dir());
        folders.map(move |it| (format!("{parent}/{}", it.file_name().display()), files::read(&it.path())))
    };
    within("vectors").chain(within("journals/v1")).collect()
});

/// Does all that a reader does with a run. What verifies must replay.
pub fn read_all(found: &Verification) {
    report::verification(&found.report);
    let Some(run) = found.run() else { return };
    assert!(replay(found).iter().all(|replayed| replayed.divergences.is_empty()));
    let _ = found.analyze().map(|analysis| report::analysis(&analysis));
    report::overview(&run, 10);
    let _ = report::write_cells(&run, CellFormat::Csv, &mut io::sink());
    run.cells().for_each(|result| drop(report::transcript(&run, result.cell.id).unwrap()));
}

/// The first line is `raw` or `sealed`, a stored run, and one of its files. The rest takes that file's place.
///
/// Without the key, no change may pass.
pub fn journal(bytes: &[u8]) {
    let (head, content) = first_line(bytes);
    let words = Vec::from_iter(str::from_utf8(head).unwrap_or_default().split(' '));
    let [mode, run, file] = words[..] else { return };
    let Some(mut files) = RUNS.get(run).filter(|files| files.contains_key(file)).cloned() else { return };
    let is_changed = files.insert(file.to_owned(), content.to_vec()).unwrap() != content;
    if mode == "sealed" {
        if let Some(name) = file.strip_prefix("blobs/") {
            rename_blob(&mut files, name);
        }
        let Some(()) = forge::seal(&mut files) else { return };
    }
    let dir = files::write(&files);
    let Ok(found) = verify(dir.path(), &TRUST) else { return };
    assert!(mode == "sealed" || !(is_changed && found.report.ok), "an edit without the key passes");
    read_all(&found);
}

/// Names a blob for its content, in every file and so on upwards.
fn rename_blob(files: &mut Files, old: &str) {
    let Some(content) = files.remove(&format!("blobs/{old}")) else { return };
    let (new, mut changed) = (sha256(&content), Vec::new());
    for (path, bytes) in files.iter_mut().filter(|(path, _)| new != old && !path.starts_with("sources/")) {
        if let Some(text) = str::from_utf8(bytes).ok().filter(|text| text.contains(old)) {
            *bytes = text.replace(old, &new).into();
            changed.extend(path.strip_prefix("blobs/").map(str::to_owned));
        }
    }
    changed.iter().for_each(|name| rename_blob(files, name));
    files.insert(format!("blobs/{new}"), content);
}

/// A pack, or what one holds. Unpacked, it must get the same verdicts.
pub fn pack(bytes: &[u8]) {
    let mut packed = bytes.to_vec();
    if bytes.starts_with(b"sealrun") {
        packed = zstd::bulk::compress(bytes, 1).unwrap();
        let table = [0x184D_2A5E, 17, packed.len() as u32, bytes.len() as u32, 1];
        packed.extend(table.into_iter().flat_map(u32::to_le_bytes).chain([0]).chain(0x8F92_EAB1_u32.to_le_bytes()));
    }
    let dir = files::write(&[("run.zst".to_owned(), packed)].into());
    let file = dir.path().join("run.zst");
    let folder = dir.path().join("run");
    let Ok(found) = verify(&file, &TRUST) else { return };
    read_all(&found);
    if let Ok(again) = sealrun::pack::unpack(&file, &folder).and_then(|()| verify(&folder, &TRUST)) {
        assert_eq!(found.report.verdicts, again.report.verdicts);
    }
    assert!(fs::read_dir(dir.path()).unwrap().count() <= 2);
}
