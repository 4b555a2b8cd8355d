//! Seals a changed run as its key's holder would, so that the checks behind the signatures are reached.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use ed25519_dalek::{Signer, SigningKey};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{files::Files, merkle::root, sha256};

/// That of the test vectors.
pub const SEED: [u8; 32] = [1; 32];

/// `mend` changes a line's data. Only the last seal is signed, since no other is checked.
fn chain(text: &[u8], key: &SigningKey, mend: impl Fn(&str) -> Option<String>) -> Option<Vec<String>> {
    let given = Vec::from_iter(str::from_utf8(text).ok()?.lines());
    let mut lines = Vec::<String>::new();
    for (seq, line) in given.iter().enumerate() {
        let (kind, data) = line.split_once(r#""kind":""#)?.1.strip_suffix('}')?.split_once(r#"","data":"#)?;
        let prev = lines.last().map_or("0".repeat(64), sha256);
        let at = "2000-01-01T00:00:00Z";
        let data = match data.split_once(r#""key":""#) {
            Some((before, after)) if seq == 0 => {
                format!(r#"{before}"key":"{}{}"#, hex::encode(key.verifying_key().as_bytes()), after.get(64..)?)
            }
            _ if seq + 1 == given.len() && kind == "seal" => {
                let message = format!("sealrun seal v1\n{}\n{seq}\n{prev}\n{at}\n", sha256(lines.first()?));
                format!(r#"{{"sig":"{}"}}"#, BASE64_STANDARD.encode(key.sign(message.as_bytes()).to_bytes()))
            }
            _ => mend(data).unwrap_or_else(|| data.to_owned()),
        };
        lines.push(format!(r#"{{"seq":{seq},"prev":"{prev}","at":"{at}","kind":"{kind}","data":{data}}}"#));
    }
    Some(lines).filter(|lines| !lines.is_empty())
}

/// None if a line has lost its envelope.
pub fn seal(files: &mut Files) -> Option<()> {
    let key = SigningKey::from_bytes(&SEED);
    let mut episodes = HashMap::new();
    for (path, text) in files.iter_mut().filter(|(path, _)| path.starts_with("episodes/")) {
        let lines = chain(text, &key, |_| None)?;
        *text = (lines.join("\n") + "\n").into();
        episodes.insert(path.rsplit('/').next()?.to_owned(), lines);
    }
    let mend = |data: &str| {
        let mut data: Value = data.contains(r#""head":"#).then(|| data.parse().ok())??;
        let lines = episodes.get(&format!("{}.{}.jsonl", data["cell"].as_str()?, data["attempt"]))?;
        let count = data["status"].as_str().map_or(data["lines"].as_u64()? as usize, |_| lines.len());
        data["lines"] = count.into();
        data["head"] = sha256(lines.get(count.checked_sub(1)?)?).into();
        Some(data.to_string())
    };
    let lines = chain(files.get("run.jsonl")?, &key, mend)?;
    let origin = str::from_utf8(files.get("checkpoint")?).ok()?.lines().next()?.to_owned();
    let body = format!("{origin}\n{}\n{}\n", lines.len(), BASE64_STANDARD.encode(root(&lines)));
    let id = Sha256::digest([origin.as_bytes(), b"\n\x01", key.verifying_key().as_bytes()].concat());
    let signed = BASE64_STANDARD.encode([&id[..4], &key.sign(body.as_bytes()).to_bytes()].concat());
    files.insert("checkpoint".into(), format!("{body}\n— {origin} {signed}\n").into());
    files.insert("run.jsonl".into(), (lines.join("\n") + "\n").into());
    Some(())
}
