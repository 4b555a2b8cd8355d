//! Runs with the events that rules version 2 has added, and what the key's holder can do to each.
//!
//! `verifier/samples.py` made the valid ones, on its mock and with the vectors' key.

use super::edits::Edit;
use crate::support::{Lab, forge};

pub const OF_RULES_2: [(&str, &str); 5] = [
    ("valid-compacted", "An episode that outgrew its context, and was summarized"),
    ("valid-user", "A simulated user, and a tool whose final state is read"),
    ("valid-model-changed", "A model that changed its id, which an amendment waived"),
    ("valid-given-up", "A request that always failed, until an amendment explained it"),
    ("valid-labelled", "Labels of a sample of another run's cells"),
];

const fn edit(
    base: &'static str,
    name: &'static str,
    finding: &'static str,
    words: &'static str,
    apply: fn(&Lab),
) -> Edit {
    Edit { name, base, words, apply, finding }
}

/// Takes each event of this kind out of every journal.
fn hide(lab: &Lab, kind: &str) {
    for file in lab.episodes().into_iter().chain(["run/run.jsonl".into()]) {
        let text = lab.read(&file);
        let kept = text.split_inclusive('\n').filter(|line| !line.contains(&format!(r#""kind":"{kind}""#)));
        lab.write(&file, kept.collect::<String>());
    }
    forge::reseal(lab);
}

pub const WITH_NEW_EVENTS: [Edit; 5] = [
    edit("valid-compacted", "key-compaction", "replay_mismatch", "A compaction is hidden", |lab| {
        hide(lab, "compacted")
    }),
    edit("valid-user", "key-state", "replay_mismatch", "The final state is hidden", |lab| hide(lab, "state_read")),
    edit("valid-model-changed", "key-model-change", "ledger_mismatch", "A model's change is hidden", |lab| {
        hide(lab, "model_changed")
    }),
    edit("valid-given-up", "key-given-up", "replay_mismatch", "It is hidden that a request was given up", |lab| {
        hide(lab, "given_up")
    }),
    edit("valid-labelled", "key-label", "bad_labels", "A label is outside its scale", |lab| {
        let hash = lab.each("labelled", "/labels")[0].as_str().unwrap().to_owned();
        let labels = lab.read(&format!("run/blobs/{hash}")).replacen(":1.0", ":2.0", 1);
        std::fs::remove_file(lab.path(&format!("run/blobs/{hash}"))).unwrap();
        let new = forge::sha256(&labels);
        forge::reseal(lab.write(&format!("run/blobs/{new}"), labels).edit("run/run.jsonl", &hash, &new));
    }),
];
