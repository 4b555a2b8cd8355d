//! A notarized run, and what its author can do to it.
//!
//! The notary is honest in each edit. Its key is used only to sign what it would have seen, had the author done this
//! while the run was open: the calls that it was sent, and the root that it was told.

use std::fs;

use base64::{Engine, prelude::BASE64_STANDARD};
use ed25519_dalek::SigningKey;
use serde_json::{Value, json};

use super::edits::Edit;
use crate::support::{
    Lab, forge,
    mock::{Act, Mock, answer},
    notary::{said, sign},
};

pub const NOTARIZED: &str = "valid-notarized";
/// The seed of the notary's key, which is no secret.
pub const NOTARY_SEED: [u8; 32] = [2; 32];

/// The indexes of the receipts of the episode's two tries, each of which follows a probe's, and of one that is added.
const LOST: usize = 1;
const ANSWERED: usize = 3;
const FURTHER: usize = 4;

/// Makes the run in the lab. Its first try is lost at the provider, and an earlier run was abandoned.
pub fn make(mut lab: Lab) -> Lab {
    let mock = Mock::start(|seen| if seen.n == 1 { Act::Drop } else { answer("It is 41.") });
    lab.patch(json!({"tools": null, "models": {"m": {"api": "openai-chat", "path": null, "base_url": mock.url, "model": "mock"}}}));
    lab.write("desk/signing.key", format!("SEALRUN-PRIVATE-KEY-{}", hex::encode(NOTARY_SEED)));
    let notary = lab.join_notary(&mock.url, "--name author");
    lab.tasks(2).audit(&format!("run study.json --notary-url {} --out abandoned --stop-after 1", notary.url)).exits(3);
    lab.tasks(1).audit(&format!("run study.json --notary-url {} --out {NOTARIZED}", notary.url)).exits(0);
    lab
}

const fn edit(name: &'static str, finding: &'static str, words: &'static str, apply: fn(&Lab)) -> Edit {
    Edit { name, base: NOTARIZED, words, apply, finding }
}

pub const WITH_NOTARY: [Edit; 11] = [
    edit("notary-invented", "unreceipted_reply", "A reply is invented", |lab| {
        improve(lab);
        close(lab, &lab.receipts(), &notary());
    }),
    edit("notary-dropped", "bad_receipt", "A call is dropped, with its receipt", |lab| {
        let kept = lab.read(&lab.receipts_file());
        close(lab, &with_further_draw(lab, 3), &notary());
        lab.put_receipts(&kept);
        forge::reseal(lab);
        amend_closing(lab, &notary(), |closing| closing["closed"]["root"] = root(lab).into());
    }),
    edit(
        "notary-unjournaled",
        "unjournaled_call",
        "A call is left out of its journal, and its receipt is kept",
        |lab| {
            close(lab, &with_further_draw(lab, 3), &notary());
        },
    ),
    edit("notary-two-draws", "unjournaled_call", "A request is sent twice, and the better reply is kept", |lab| {
        let mut receipts = with_further_draw(lab, 2);
        receipts[FURTHER]["reply"] = improve(lab);
        close(lab, &receipts, &notary());
    }),
    edit("notary-called-lost", "second_draw", "The same, and the worse reply is journaled as lost", |lab| {
        let mut receipts = lab.receipts();
        receipts[LOST]["end"] = "whole".into();
        receipts[LOST]["reply"] = receipts[ANSWERED]["reply"].clone();
        receipts[ANSWERED]["earlier"] = (LOST + 1).into();
        receipts[ANSWERED]["reply"] = improve(lab);
        close(lab, &receipts, &notary());
    }),
    edit("notary-other-run", "bad_receipt", "A reply is taken from another run, with its receipt", |lab| {
        let mut receipts = lab.receipts();
        receipts[ANSWERED]["run"] = said("closing", &lab.read("run/notary"))["siblings"][0]["run"].take();
        receipts[ANSWERED]["reply"] = improve(lab);
        close(lab, &receipts, &notary());
    }),
    edit(
        "notary-other-model",
        "unjournaled_call",
        "A stronger model is asked in the place of the planned one",
        |lab| {
            let mut receipts = lab.receipts();
            receipts[ANSWERED]["model"] = "stronger".into();
            receipts[ANSWERED]["request"] = forge::sha256("the request with that model's name").into();
            receipts[ANSWERED]["reply"] = improve(lab);
            close(lab, &receipts, &notary());
        },
    ),
    edit("notary-copied", "bad_receipt", "A run is copied, and a second copy is closed", |lab| {
        lab.edit("run/run.jsonl", lab.each("run_closed", "/salt")[0].as_str().unwrap(), &"0".repeat(32));
        forge::reseal(lab);
    }),
    edit("notary-sibling", "bad_receipt", "A sibling is taken out of the closing", |lab| {
        amend_closing(lab, &forge::key(lab), |closing| closing["siblings"] = json!([]));
    }),
    edit("notary-no-closing", "no_receipts", "The closing, which names a sibling, is removed", |lab| {
        fs::remove_file(lab.path("run/notary")).unwrap();
    }),
    edit("notary-own", "own_notary", "The author is the notary, and signs for an invented reply", |lab| {
        let own = forge::key(lab);
        let [from, to] = [&notary(), &own].map(|key| hex::encode(key.verifying_key()));
        let mut receipts = lab.receipts();
        receipts[ANSWERED]["reply"] = improve(lab.edit("run/run.jsonl", &from, &to));
        close(lab, &receipts, &own);
    }),
];

#[test]
fn a_rehearsal_that_is_journaled_as_a_probe_is_counted_as_a_lost_reply() {
    let lab = super::lab_of(NOTARIZED);
    let verify = format!("verify run --notary {}", hex::encode(notary().verifying_key()));
    assert_eq!(lab.json(&verify, 0)["provenance"]["lost"], 0);
    let mut receipts = lab.receipts();
    let probe = receipts[0]["request"].as_str().unwrap().to_owned();
    let rehearsal = lab.read(&format!("run/blobs/{probe}")).replace("This is a test of the connection.", "Task 1?");
    let hash = forge::sha256(&rehearsal);
    lab.write(&format!("run/blobs/{hash}"), rehearsal).edit("run/run.jsonl", &probe, &hash);
    receipts[0]["request"] = hash.into();
    close(&lab, &receipts, &notary());
    assert_eq!(lab.json(&verify, 0)["provenance"]["lost"], 1);
}

fn notary() -> SigningKey {
    SigningKey::from_bytes(&NOTARY_SEED)
}

/// Makes the journal's answer the right one, and gives that reply as a receipt has it.
fn improve(lab: &Lab) -> Value {
    let episode = lab.episodes().remove(0);
    lab.write(&episode, lab.read(&episode).replace("It is 41", "It is 42")).edit(
        &episode,
        r#""correct":0.0"#,
        r#""correct":1.0"#,
    );
    json!({"status": 200, "sha256": forge::sha256(lab.each("generation_finished", "/response/http/body")[1].as_str().unwrap())})
}

/// The receipts, and one more of the episode's request at this try.
fn with_further_draw(lab: &Lab, r#try: u64) -> Vec<Value> {
    let mut receipts = lab.receipts();
    let mut further = receipts[ANSWERED].clone();
    further["number"] = (FURTHER + 1).into();
    further["earlier"] = (ANSWERED + 1).into();
    further["place"] = format!("{}.{}", further["place"].as_str().unwrap().rsplit_once('.').unwrap().0, r#try).into();
    receipts.push(further);
    receipts
}

fn root(lab: &Lab) -> String {
    hex::encode(BASE64_STANDARD.decode(lab.read("run/checkpoint").lines().nth(2).unwrap()).unwrap())
}

fn amend_closing(lab: &Lab, key: &SigningKey, change: impl FnOnce(&mut Value)) {
    let mut closing = said("closing", &lab.read("run/notary"));
    change(&mut closing);
    lab.write("run/notary", sign(key, "closing", &closing));
}

/// Seals the run with these receipts, and has the notary close it.
fn close(lab: &Lab, receipts: &[Value], notary: &SigningKey) {
    let lines: String = receipts.iter().map(|receipt| sign(notary, "receipt", receipt)).collect();
    lab.put_receipts(&lines);
    forge::reseal(lab);
    amend_closing(lab, notary, |closing| {
        closing["closed"]["root"] = root(lab).into();
        closing["closed"]["calls"] = receipts.len().into();
        closing["closed"]["receipts"] = forge::sha256(&lines).into();
    });
}
