//! A forger, written from the format's description and not from the library: it mends the chains,
//! and with the key also the seals and the checkpoint, of a run that was edited.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use ed25519_dalek::{Signer, SigningKey};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::{Lab, merkle};

#[derive(serde::Deserialize)]
struct Line {
    at: String,
    kind: String,
    data: Box<RawValue>,
}

pub fn key(lab: &Lab) -> SigningKey {
    let seed = lab.read("home/signing.key");
    SigningKey::from_bytes(&hex::decode(seed.trim().rsplit('-').next().unwrap()).unwrap().try_into().unwrap())
}

/// Numbers and chains a journal's lines again, and signs its seals if there is a key.
pub fn rechain(lab: &Lab, file: &str, key: Option<&SigningKey>) -> Vec<String> {
    let mut lines = Vec::new();
    let mut prev = "0".repeat(64);
    let mut identity = String::new();
    for (seq, line) in lab.read(file).lines().enumerate() {
        let Line { at, kind, data } = serde_json::from_str(line).unwrap();
        let data = match key.filter(|_| kind == "seal") {
            Some(key) => {
                let signature = key.sign(format!("sealrun seal v1\n{identity}\n{seq}\n{prev}\n{at}\n").as_bytes());
                format!(r#"{{"sig":"{}"}}"#, BASE64_STANDARD.encode(signature.to_bytes()))
            }
            None => data.get().to_owned(),
        };
        lines.push(format!(r#"{{"seq":{seq},"prev":"{prev}","at":"{at}","kind":"{kind}","data":{data}}}"#));
        prev = hex::encode(Sha256::digest(&lines[seq]));
        if seq == 0 {
            identity = prev.clone();
        }
    }
    lab.write(file, lines.join("\n") + "\n");
    lines
}

/// Does all that the key's holder can to hide edits to `run`.
pub fn reseal(lab: &Lab) {
    let key = key(lab);
    let mut heads = HashMap::new();
    for file in lab.episodes() {
        let lines = rechain(lab, &file, Some(&key));
        let name = file.rsplit('/').next().unwrap().to_owned();
        heads.insert(name, lines);
    }
    let log = lab.read("run/run.jsonl");
    let mended = log.lines().map(|line| {
        let mut line: serde_json::Value = serde_json::from_str(line).unwrap();
        if ["attempt_ended", "attempt_paused", "sample_sealed"].iter().any(|kind| line["kind"] == *kind) {
            let is_pause = line["kind"] == "attempt_paused";
            let data = &mut line["data"];
            let lines = &heads[&format!("{}.{}.jsonl", data["cell"].as_str().unwrap(), data["attempt"])];
            let count = if is_pause { data["lines"].as_u64().unwrap() as usize } else { lines.len() };
            data["lines"] = count.into();
            data["head"] = sha256(&lines[count - 1]).into();
        }
        line
    });
    lab.rows("run/run.jsonl", mended);
    checkpoint(lab, &rechain(lab, "run/run.jsonl", Some(&key)));
}

/// Signs the checkpoint of these lines.
pub fn checkpoint(lab: &Lab, lines: &[String]) {
    let key = key(lab);
    let origin = lab.read("run/checkpoint").lines().next().unwrap().to_owned();
    let body = format!("{origin}\n{}\n{}\n", lines.len(), BASE64_STANDARD.encode(merkle::root(lines)));
    let id = Sha256::digest([origin.as_bytes(), b"\n\x01", key.verifying_key().as_bytes()].concat());
    let signed = BASE64_STANDARD.encode([&id[..4], &key.sign(body.as_bytes()).to_bytes()].concat());
    lab.write("run/checkpoint", format!("{body}\n— {origin} {signed}\n"));
}

/// Signs the note on withheld targets.
pub fn withhold(lab: &Lab) {
    let note = lab.read("run/checkpoint");
    let lines: Vec<_> = note.lines().collect();
    let run = &lines[0]["sealrun/".len()..];
    let root = hex::encode(BASE64_STANDARD.decode(lines[2]).unwrap());
    let body = format!("sealrun withheld v1\n{run}\n{root}\n");
    lab.write("run/withheld", format!("{body}{}\n", BASE64_STANDARD.encode(key(lab).sign(body.as_bytes()).to_bytes())));
}

pub fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

/// The plan's blob, as a path from the lab.
pub fn plan(lab: &Lab) -> String {
    let first: serde_json::Value = lab.read("run/run.jsonl").lines().next().unwrap().parse().unwrap();
    format!("run/blobs/{}", first["data"]["plan"].as_str().unwrap())
}

/// Edits the plan, gives it its new name everywhere, and seals the run again.
pub fn replan(lab: &Lab, from: &str, to: &str) {
    let blob = plan(lab);
    let old = blob[10..].to_owned();
    let mut text = lab.edit(&blob, from, to).read(&blob);
    let mut setups = Vec::new();
    let mut task = String::new();
    for line in text.clone().lines() {
        let parsed: serde_json::Value = line.parse().unwrap_or_default();
        setups.extend(parsed.get("setup").map(|_| sha256(line)));
        task = parsed.get("task").map_or(task, |_| sha256(line));
        if let Some(cell) = parsed.get("cell") {
            let setup = &setups[cell["setup"].as_u64().unwrap() as usize];
            let texts = cell.get("texts").map(ToString::to_string);
            let fingerprint = sha256(&format!("{setup}\n{task}\n{}\n{}", cell["seed"], texts.unwrap_or_default()));
            text = text.replace(cell["fingerprint"].as_str().unwrap(), &fingerprint);
        }
    }
    let new = sha256(&text);
    lab.write(&blob, text);
    std::fs::rename(lab.path(&blob), lab.path(&format!("run/blobs/{new}"))).unwrap();
    for file in lab.episodes().into_iter().chain(["run/run.jsonl".into()]) {
        lab.edit(&file, &old, &new);
    }
    reseal(lab);
}
