//! Runs that are made to hang a reader, to exhaust it, or to lead it out of the run. Each is refused within 512 MiB of
//! memory and 20 s of the processor, which are limits of the operating system and no measure of speed.

use std::{fs, io::Write, os::unix::fs::symlink, process::Command};

use serde_json::{Value, json};

use crate::support::{
    Lab, Said, forge,
    logs::{members, scored, zip},
};

fn capped(lab: &Lab, words: &str) -> Said {
    let mut command = Command::new("sh");
    command.args(["-c", "ulimit -d 524288 && ulimit -t 20 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_audit")]);
    command.args(words.split(' ')).current_dir(lab.path("")).env("AUDIT_HOME", lab.path("home"));
    Said::from(command.env("RAYON_NUM_THREADS", "2").output().unwrap())
}

fn fresh() -> Lab {
    let lab = Lab::new();
    lab.run();
    lab
}

#[track_caller]
fn fails(lab: &Lab, code: &str) {
    capped(lab, "verify run").exits(1).says(code);
}

/// Makes a file this long without using the disk.
fn stretch(lab: &Lab, file: &str, bytes: u64) {
    fs::File::options().write(true).open(lab.path(file)).unwrap().set_len(bytes).unwrap();
}

/// Puts `bytes` in a blob, and gives the payload that names it.
fn blob(lab: &Lab, bytes: &str) -> Value {
    let name = forge::sha256(bytes);
    lab.write(&format!("run/blobs/{name}"), bytes);
    json!({"blob": name, "bytes": bytes.len()})
}

fn with_reply(body: &str) -> Lab {
    let lab = fresh();
    let file = &lab.episodes()[0];
    let stored = lab.each("generation_finished", "/response/http/body")[0].to_string();
    forge::reseal(lab.edit(file, &stored, &blob(&lab, body).to_string()));
    lab
}

/// A pack of these frames, each of 1 MiB but the last.
fn pack(frames: &[(&[u8], usize)]) -> Vec<u8> {
    let mut out = Vec::new();
    let mut table = Vec::new();
    for &(plain, times) in frames {
        let frame = zstd::bulk::compress(plain, 1).unwrap();
        (0..times).for_each(|_| out.write_all(&frame).unwrap());
        table.extend([frame.len() as u32, plain.len() as u32].repeat(times));
    }
    let count = table.len() as u32 / 2;
    out.extend([&[0x184D_2A5E, 8 * count + 9][..], &table, &[count]].concat().into_iter().flat_map(u32::to_le_bytes));
    [out, vec![0], 0x8F92_EAB1_u32.to_le_bytes().into()].concat()
}

#[test]
fn no_link_or_pipe_is_opened() {
    for file in ["run.jsonl", "checkpoint", "episodes", "blobs", "sources", "withheld"] {
        for is_pipe in [false, true] {
            let lab = fresh();
            let path = format!("run/{file}");
            let _ = fs::rename(lab.path(&path), lab.path("moved"));
            match is_pipe {
                true => assert!(Command::new("mkfifo").arg(lab.path(&path)).status().unwrap().success()),
                false => symlink(lab.path("moved"), lab.path(&path)).unwrap(),
            }
            fails(&lab, "irregular_file");
        }
    }
}

#[test]
fn no_path_climbs_out() {
    let lab = fresh();
    for path in ["../outside", "/outside", "blobs/../../outside"] {
        lab.write("run.zst", pack(&[(format!("sealrun pack 1\n1 {path}\n\nx").as_bytes(), 1)]));
        capped(&lab, "unpack run.zst --out in/run").exits(2).says("listing is malformed");
        assert!(!lab.path("in/outside").exists());
    }
    let stored = lab.each("generation_finished", "/response/http/body")[0].to_string();
    forge::reseal(lab.edit(&lab.episodes()[0], &stored, r#"{"blob":"../../study.json","bytes":1}"#));
    fails(&lab, "malformed_event");
}

#[test]
fn no_huge_file_or_line_is_held() {
    let files =
        |lab: &Lab| ["run/run.jsonl".into(), lab.episodes().remove(0), "run/checkpoint".into(), forge::plan(lab)];
    for (n, code) in ["malformed_line", "malformed_line", "bad_checkpoint", "changed_blob"].into_iter().enumerate() {
        for bytes in [600 << 20, 1 << 40] {
            let lab = fresh();
            stretch(&lab, &files(&lab)[n], bytes);
            fails(&lab, code);
        }
    }
}

#[test]
fn deep_nesting_is_refused() {
    let deep = "[".repeat(1 << 20) + &"]".repeat(1 << 20);
    fails(&with_reply(&format!(r#"{{"choices":[{{"message":{{"content":{deep}}}}}]}}"#)), "ledger_mismatch");
    let lab = fresh();
    forge::replan(&lab, r#""analysis":{"#, &format!(r#""analysis":{{"contrasts":[{{"left":{deep}}}],"#));
    fails(&lab, "malformed_plan");
    let lab = fresh();
    fs::create_dir_all(lab.path(&format!("run/{}", "sources/a/".repeat(300)))).unwrap();
    fails(&lab, "unexpected_file");
}

#[test]
fn a_wide_list_is_refused() {
    for (item, times) in [("0,", 30 << 20), ("{},", 2_000_000)] {
        let items = item.repeat(times) + "0";
        fails(&with_reply(&format!(r#"{{"choices":[{items}]}}"#)), "ledger_mismatch");
    }
    let lab = fresh();
    let wide = format!(r#""analysis":{{"contrasts":[{{"left":[{}0]}}],"#, "0,".repeat(10 << 20));
    let old = forge::plan(&lab);
    let text = lab.read(&forge::plan(&lab)).replace(r#""analysis":{"#, &wide);
    forge::reseal(lab.edit("run/run.jsonl", &old[10..], blob(&lab, &text)["blob"].as_str().unwrap()));
    fails(&lab, "4,194,304 values");
}

#[test]
fn a_bomb_is_refused() {
    let lab = fresh();
    let zeros = vec![0; 1 << 20];
    for (frames, code, cause) in [(1_000, 1, "malformed_line"), (100_000, 2, "bomb")] {
        let mut first = format!("sealrun pack 1\n{:020} run.jsonl\n\n", ((frames + 1) << 20) - 47).into_bytes();
        first.resize(1 << 20, 0);
        capped(lab.write("run.zst", pack(&[(&first, 1), (&zeros, frames)])), "verify run.zst").exits(code).says(cause);
    }
    let lab = Lab::empty();
    let log = members(scored("m", json!([1])));
    lab.write("log.eval", zip(&log)).audit("import inspect log.eval --out run").exits(0);
    let bomb = zip(&[log, vec![("samples/t2_epoch_1.json".into(), vec![b' '; 100 << 20])]].concat());
    let name = hex::encode(<sha2::Sha256 as sha2::Digest>::digest(&bomb));
    let list = blob(&lab, &format!("{}\n", json!({"path": "log.eval", "sha256": name, "bytes": bomb.len()})));
    let old = lab.read("run/run.jsonl").split(r#""originals":""#).nth(1).unwrap()[..64].to_owned();
    lab.write(&format!("run/blobs/{name}"), bomb).edit("run/run.jsonl", &old, list["blob"].as_str().unwrap());
    forge::reseal(&lab);
    fails(&lab, "decompression bomb");
}

#[test]
fn a_plan_that_would_never_end_is_refused() {
    let forever = "(with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n) > 0";
    let summary = |more: &str| format!(r#""summaries":[{{{more},"#);
    for (from, to) in [
        (r#""summaries":[{"#, summary(&format!(r#""where":"{forever}""#))),
        (r#""summaries":[{"#, summary(r#""where":"length(zeroblob(2000000000)) > 0""#)),
        (r#""summaries":[{"#, summary(&format!(r#""where":"{}1{}""#, "(".repeat(100_000), ")".repeat(100_000)))),
        (r#""analysis":{"#, r#""analysis":{"bootstrap":{"samples":4000000000,"seed":0},"#.into()),
    ] {
        let lab = fresh();
        forge::replan(&lab, from, &to);
        capped(&lab, "analyze run").exits(1).says("invalid_plan");
    }
}
