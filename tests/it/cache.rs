//! The notes that make a second look at a large run quick, and all that must put an end to them.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, sync::atomic::Ordering, thread, time::Duration};

use sealrun::verify::{Expectations, Verification};
use sealrun_core::verify::{Begun, Notes};
use serde_json::json;

use crate::support::{Lab, PROJECT, files};

const RECALLED: &str = "was last verified at 20";
const FOLDER: &str = "cache/sealrun/verified";

/// A run with a flag in each cell. A file that is no evidence makes its folder large, and is quick to verify.
fn large() -> Lab {
    let lab = Lab::with(json!({"analysis": {"flags": {"sure": {"pattern": "It is"}}}}));
    lab.tasks(3).run().write("run/.DS_Store", vec![0; 9 << 20]);
    lab
}

/// A file counts as settled once it is more than two seconds old.
fn settle() {
    thread::sleep(Duration::from_millis(3100));
}

fn is_recalled(lab: &Lab, words: &str, code: i32) -> bool {
    lab.audit(words).exits(code).err.contains(RECALLED)
}

#[test]
fn a_second_look_says_what_it_rests_on_and_shows_the_same() {
    let lab = large();
    settle();
    let before = files(&lab.path("run"));
    ["verify run", "analyze run", "pack run --out run.zst"].iter().for_each(|words| drop(lab.audit(words).exits(0)));
    assert!(!lab.path(FOLDER).exists());
    for words in ["show run", "show run t2", "cells run --format csv", "query run select*from(flags)"] {
        let first = lab.audit(words).exits(0);
        let second = lab.audit(words).exits(0).says(RECALLED);
        assert!(!first.err.contains(RECALLED) && first.out == second.out, "{words}");
        fs::remove_dir_all(lab.path(FOLDER)).unwrap();
    }
    lab.audit("cells run").exits(0);
    assert!(lab.cells().iter().all(|cell| cell["flag_sure"] == 1) && files(&lab.path(FOLDER)).len() == 2);
    for words in ["verify run", "analyze run", "view run --out page.html"] {
        assert!(!is_recalled(&lab, words, 0), "{words}");
    }
    assert_eq!(files(&lab.path("run")), before);
    assert_eq!(fs::metadata(lab.path(FOLDER)).unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn a_change_to_the_evidence_the_keys_or_the_notes_ends_them() {
    let lab = large();
    lab.write("mine.pub", lab.audit("key").exits(0).out);
    settle();
    let renew = || assert_eq!([(); 2].map(|()| is_recalled(&lab, "cells run", 0)), [false, true]);
    renew();

    let notes = format!("{FOLDER}/{}", files(&lab.path(FOLDER)).iter().find(|it| !it.contains("scan")).unwrap());
    let mut bytes = fs::read(lab.path(&notes)).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    lab.write(&notes, bytes);
    renew();

    lab.audit("key revoke mine.pub").exits(0);
    assert!(!is_recalled(&lab, "cells run", 1));
    lab.audit("key trust mine.pub").exits(0);
    lab.audit(&format!("key trust {PROJECT}/journals/signer.pub")).exits(0);
    renew();

    lab.audit(&format!("cells run --root {}", "0".repeat(64))).exits(1).says("wrong_root");

    // The size and the time of writing stay as they were.
    let episode = format!("run/episodes/{}", files(&lab.path("run/episodes"))[0]);
    let written = fs::metadata(lab.path(&episode)).unwrap().modified().unwrap();
    lab.edit(&episode, "Task", "Test");
    fs::File::options().write(true).open(lab.path(&episode)).unwrap().set_modified(written).unwrap();
    settle();
    for _ in 0..2 {
        let said = lab.audit("cells run").exits(1).says("broken_chain");
        assert!(said.out.is_empty() && !said.err.contains(RECALLED));
    }
}

#[test]
fn a_cache_that_cannot_be_written_is_no_error() {
    let lab = large();
    lab.write("cache", "a file");
    settle();
    assert_eq!([(); 2].map(|()| is_recalled(&lab, "cells run", 0)), [false, false]);
}

/// Also gives how many journals were opened.
fn verify_with_notes(run: &Path, notes: &Notes) -> sealrun::Result<(Verification, u64)> {
    let evidence = sealrun_store::files::open_run(run)?;
    let opened = evidence.opened();
    Ok((Expectations::default().finish(Begun::read(evidence)?, notes)?, opened.load(Ordering::Relaxed)))
}

#[test]
fn every_stored_run_is_the_same_from_its_notes_and_fewer_journals_are_opened() {
    let folders =
        ["vectors", "journals/v1", "journals/v2"].map(|folder| fs::read_dir(format!("{PROJECT}/{folder}")).unwrap());
    let mut compared = 0;
    let mut spared = 0;
    for path in folders.into_iter().flatten().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()) {
        let Ok((first, opened)) = verify_with_notes(&path, &Notes::default()) else { continue };
        let Some(run) = first.run() else { continue };
        let mut notes = Vec::new();
        run.write_notes(&mut notes).unwrap();
        let (second, opened_again) = verify_with_notes(&path, &Notes::parse(&notes).unwrap()).unwrap();
        let attempts = |run: &sealrun::verify::VerifiedRun| format!("{:?}", Vec::from_iter(run.attempts()));
        assert_eq!(json!(first.report), json!(second.report), "{path:?}");
        assert!(attempts(&run) == attempts(&second.run().unwrap()), "{path:?}");
        compared += 1;
        spared += opened - opened_again;
    }
    assert!(compared >= 20 && spared >= 100, "{compared} runs, {spared} journals");
}
