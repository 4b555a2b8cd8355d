//! `audit pack` and `audit unpack`

use std::fs;

use serde_json::json;

use crate::{
    derived::seq,
    support::{Lab, files, logs::scored},
};

fn contents(lab: &Lab, run: &str) -> Vec<(String, Vec<u8>)> {
    files(&lab.path(run)).into_iter().map(|file| (file.clone(), fs::read(lab.path(run).join(file)).unwrap())).collect()
}

#[test]
fn a_pack_is_deterministic_plain_zstd_and_restores_every_byte() {
    let lab = Lab::new();
    lab.tasks(3).run().audit("rescore run --study study.json --out rescored").exits(0);
    lab.write("log.json", scored("m", json!([1, 0])).to_string()).audit("import inspect log.json --out logs").exits(0);
    for run in ["run", "rescored", "logs"] {
        lab.audit(&format!("pack {run} --out {run}.zst")).exits(0);
        lab.audit(&format!("unpack {run}.zst --out {run}.again")).exits(0);
        assert!(contents(&lab, run) == contents(&lab, &format!("{run}.again")), "{run}");
        let packed = fs::read(lab.path(&format!("{run}.zst"))).unwrap();
        for from in ["again", "zst"] {
            lab.audit(&format!("pack {run}.{from} --out {run}.{from}.zst")).exits(0);
            assert!(fs::read(lab.path(&format!("{run}.{from}.zst"))).unwrap() == packed);
        }
        assert!(zstd::decode_all(&packed[..]).unwrap().starts_with(b"sealrun pack 1\n"));
    }
    lab.audit("pack run --out run.zst").exits(2).says("never overwritten");
    lab.audit("unpack run.zst --out run").exits(2).says("never overwritten");
}

#[test]
fn every_reading_command_takes_a_pack() {
    let lab = Lab::with(json!({"arms": {"plain": {"baseline": true}, "hint": {"system": "Think."}}}));
    lab.tasks(2).run().audit("pack run --out run.zst").exits(0);
    let at = seq(&lab, "run", "generation_started", 1);
    let same = [
        "verify RUN --json",
        "replay RUN",
        "analyze RUN --json",
        "cells RUN",
        "show RUN",
        "show RUN t1/hint",
        "diff RUN run",
        "query RUN select(count(*))from[events]",
    ];
    for words in same {
        let [folder, pack] = ["run", "run.zst"].map(|run| lab.audit(&words.replace("RUN", run)).exits(0).out);
        assert_eq!(folder, pack, "{words}");
    }
    for words in [
        "compare run run.zst",
        "export atif run.zst --out atif",
        "view run.zst --out page.html",
        "replay run.zst --study study.json --rerun-tools",
        "rescore run.zst --study study.json --out rescored",
        &format!("fork run.zst --cell t1/plain --at {at} --study study.json --out fork"),
        "verify fork",
    ] {
        lab.audit(words).exits(0);
    }
    lab.patch(json!({"models": {"m": {"api": "recorded", "path": "run.zst"}}}))
        .audit("run study.json --out again")
        .exits(0);
    lab.audit("run study.json --out run.zst --resume").exits(2).says("audit unpack");
    assert!(lab.litter().is_empty());
}

#[test]
fn wrong_evidence_is_not_packed_and_a_damaged_pack_never_verifies() {
    let lab = Lab::new();
    lab.run().audit("pack run --out run.zst").exits(0);
    let mut bytes = fs::read(lab.path("run.zst")).unwrap();
    lab.write("cut.zst", &bytes[..bytes.len() - 3]).audit("verify cut.zst").exits(2).says("cut short");
    bytes[700] ^= 1;
    lab.write("flipped.zst", bytes).audit("verify flipped.zst").exits(2).says("damaged");
    lab.audit("unpack flipped.zst --out half").exits(2);
    lab.edit(&lab.episodes()[0], "hello", "hullo").audit("pack run --out bad.zst").exits(1).says("Nothing is packed");
    assert!(!lab.path("half").exists() && !lab.path("bad.zst").exists());
}

#[test]
fn a_file_too_large_to_be_held_is_searched_and_packed_like_the_small_ones() {
    const SECRET: &str = "fakePass0123456789";
    let lab = Lab::empty();
    let mut log = scored("m", json!([1, 0]));
    log["padding"] = json!(format!("{} {SECRET}", (0..800_000).map(|n| format!("{n} ")).collect::<String>()));
    lab.write("log.json", log.to_string()).audit("import inspect log.json --out run").exits(0);
    assert!(contents(&lab, "run").iter().any(|(_, bytes)| bytes.len() > 4 << 20));
    lab.write(".env", format!("DB_PASS={SECRET}\n")).audit("pack run --out run.zst").exits(2).says("DB_PASS");
    lab.audit("pack run --out run.zst --accept").exits(0);
    lab.audit("unpack run.zst --out again").exits(0);
    assert!(contents(&lab, "run") == contents(&lab, "again"));
}
