//! Single edits to a run. Each one's result is a test vector, and a row of the tamper table.

use std::fs;

use serde_json::Value;

use super::{STUDY, base};
use crate::support::{Lab, files, forge};

pub struct Edit {
    pub name: &'static str,
    /// The valid vector that it starts from.
    pub base: &'static str,
    pub words: &'static str,
    pub apply: fn(&Lab),
    /// The first finding, or nothing if it passes.
    pub finding: &'static str,
}

const fn edit(name: &'static str, finding: &'static str, words: &'static str, apply: fn(&Lab)) -> Edit {
    Edit { name, base: STUDY, words, apply, finding }
}

const fn on(base: &'static str, edit: Edit) -> Edit {
    Edit { base, ..edit }
}

fn episode(lab: &Lab) -> String {
    lab.episodes().remove(0)
}

fn lines(lab: &Lab, file: &str, change: impl FnOnce(&mut Vec<String>)) {
    let mut lines: Vec<_> = lab.read(file).lines().map(|line| format!("{line}\n")).collect();
    change(&mut lines);
    lab.write(file, lines.concat());
}

fn after_seal(lines: &[String], n: usize) -> usize {
    lines.iter().enumerate().filter(|(_, line)| line.contains(r#""kind":"seal""#)).nth(n).unwrap().0 + 1
}

fn remove(lab: &Lab, file: &str) {
    fs::remove_file(lab.path(file)).unwrap();
}

fn targets(lab: &Lab) -> String {
    let study: Value = lab.read(&forge::plan(lab)).lines().next().unwrap().parse().unwrap();
    format!("run/blobs/{}", study["study"]["targets"].as_str().unwrap())
}

fn raise_score(lab: &Lab) {
    lab.edit(&episode(lab), r#""correct":0.0"#, r#""correct":1.0"#);
}

/// Puts back the checkpoint that the run had at its start, and gives that many lines.
fn first_checkpoint(lab: &Lab) -> usize {
    let lines: Vec<_> = lab.read("run/run.jsonl").lines().map(String::from).collect();
    let size = after_seal(&lines, 0);
    forge::checkpoint(lab, &lines[..size]);
    size
}

fn resealed(lab: &Lab, from: &str, to: &str) {
    forge::reseal(lab.edit(&episode(lab), from, to));
}

fn leave_out(lab: &Lab, close: &str) {
    let gone = episode(lab);
    remove(lab, &gone);
    lines(lab, "run/run.jsonl", |lines| lines.retain(|line| !line.contains(&gone[16..32])));
    forge::reseal(lab.edit("run/run.jsonl", r#""scored":2"#, close));
}

pub const WITHOUT_KEY: [Edit; 21] = [
    edit("score-edited", "broken_chain", "A score is changed", raise_score),
    edit("score-rechained", "bad_signature", "A score is changed, and the chain computed again", |lab| {
        raise_score(lab);
        forge::rechain(lab, &episode(lab), None);
    }),
    edit("line-dropped", "broken_chain", "A line is dropped", |lab| lines(lab, &episode(lab), |it| drop(it.remove(3)))),
    edit("line-ends", "malformed_line", "Line ends are converted to CRLF", |lab| {
        lab.write(&episode(lab), lab.read(&episode(lab)).replace('\n', "\r\n"));
    }),
    edit("episode-cut", "changed_journal", "An episode is cut at a seal", |lab| {
        lines(lab, &episode(lab), |it| it.truncate(after_seal(it, 1)))
    }),
    edit("run-cut", "changed_journal", "`run.jsonl` is cut at a seal", |lab| {
        lines(lab, "run/run.jsonl", |it| it.truncate(after_seal(it, 0)))
    }),
    edit("episode-removed", "missing_episode", "An episode is removed", |lab| remove(lab, &episode(lab))),
    edit("episode-added", "unexpected_episode", "An episode is added", |lab| {
        lab.write(&episode(lab).replace(".1.jsonl", ".2.jsonl"), lab.read(&episode(lab)));
    }),
    edit("file-added", "unexpected_file", "Another file is added", |lab| _ = lab.write("run/notes.txt", "")),
    edit("episodes-swapped", "wrong_episode", "Two cells' episodes are swapped", |lab| {
        let [a, b] = <[String; 2]>::try_from(lab.episodes()).unwrap();
        let kept = lab.read(&a);
        lab.write(&a, lab.read(&b)).write(&b, kept);
    }),
    edit("episode-foreign", "wrong_episode", "An episode is replaced by that of another run of the study", |lab| {
        lab.write(&episode(lab), fs::read(base("valid-again").join(&episode(lab)[4..])).unwrap());
    }),
    edit("blob-replaced", "changed_blob", "The targets' blob is replaced", |lab| {
        _ = lab.edit(&targets(lab), r#""42""#, r#""41""#)
    }),
    edit("targets-removed", "missing_file", "The targets are removed", |lab| remove(lab, &targets(lab))),
    edit("checkpoint-old", "stale_checkpoint", "An old checkpoint is put back", |lab| _ = first_checkpoint(lab)),
    edit("checkpoint-foreign", "bad_checkpoint", "The checkpoint is replaced by another run's", |lab| {
        lab.write("run/checkpoint", fs::read(base("valid-again").join("checkpoint")).unwrap());
    }),
    edit("rolled-back", "incomplete_run", "The whole run is put back to its start", |lab| {
        let size = first_checkpoint(lab);
        lines(lab, "run/run.jsonl", |it| it.truncate(size));
        lab.episodes().iter().for_each(|file| remove(lab, file));
    }),
    edit("other-key", "unknown_signer", "The whole run is signed again with another key", |lab| {
        let public = || hex::encode(forge::key(lab).verifying_key().as_bytes());
        let old = public();
        lab.write("home/signing.key", format!("SEALRUN-PRIVATE-KEY-{}", "02".repeat(32)));
        lab.episodes().iter().chain([&"run/run.jsonl".into()]).for_each(|file| _ = lab.edit(file, &old, &public()));
        forge::reseal(lab);
    }),
    on(
        "valid-withheld",
        edit("withheld-unsigned", "missing_file", "The note on withheld targets is removed", |lab| {
            remove(lab, "run/withheld")
        }),
    ),
    on(
        "valid-again",
        edit("withheld-foreign", "bad_signature", "The targets are withheld with another run's note", |lab| {
            remove(lab, &targets(lab));
            lab.write("run/withheld", fs::read(base("valid-withheld").join("withheld")).unwrap());
        }),
    ),
    on(
        "valid-disclosure",
        edit("disclosure-count", "bad_disclosure", "A disclosure claims that nothing is withheld", |lab| {
            lab.edit("run/disclosure.json", r#"\"scored\":2"#, r#"\"scored\":1"#);
        }),
    ),
    on(
        "valid-disclosure",
        edit("disclosure-foreign", "wrong_episode", "A disclosure gets another run's episode", |lab| {
            lab.write(&episode(lab), fs::read(base("valid-again").join(&episode(lab)[4..])).unwrap());
        }),
    ),
];

pub const WITH_KEY: [Edit; 18] = [
    edit("key-score", "score_mismatch", "A built-in score is changed", |lab| {
        raise_score(lab);
        forge::reseal(lab);
    }),
    edit("key-usage", "ledger_mismatch", "Usage is lowered against the stored reply, and in every total", |lab| {
        lab.edit(&episode(lab), r#""output_tokens":9}"#, r#""output_tokens":1}"#);
        for file in [episode(lab), "run/run.jsonl".into()] {
            lab.edit(&file, r#""output_tokens":39"#, r#""output_tokens":31"#);
        }
        forge::reseal(lab);
    }),
    edit("key-cap", "ledger_mismatch", "A cap is raised", |lab| {
        resealed(lab, r#"{"output_tokens":90,"#, r#"{"output_tokens":91,"#)
    }),
    edit("key-denied", "ledger_mismatch", "A denied tool is run", |lab| {
        lines(lab, &episode(lab), |lines| {
            let at =
                |kind: &str| lines.iter().position(|line| line.contains(&format!(r#""kind":"tool_{kind}""#))).unwrap();
            let run = ["admitted", "finished"].map(|kind| lines[at(kind)].replace(r#""call":2"#, r#""call":4"#));
            let denied = at("denied");
            lines.splice(denied..=denied, run);
        });
        forge::reseal(lab);
    }),
    edit("key-counter", "ledger_mismatch", "The tokens are counted anew after a reset", |lab| {
        resealed(lab, r#"{"output_tokens":71,"#, r#"{"output_tokens":90,"#);
    }),
    edit("key-total", "ledger_mismatch", "The tool calls are counted anew after a reset", |lab| {
        resealed(lab, r#""tool_calls":2,"#, r#""tool_calls":0,"#)
    }),
    edit("key-budget", "budget_exceeded", "The budget is lowered below what was granted", |lab| {
        forge::reseal(lab.edit("run/run.jsonl", r#""budget":{"tokens":1000}"#, r#""budget":{"tokens":10}"#));
    }),
    edit("key-cell-hidden", "run_out_of_order", "A cell is left out, and the close counts only the rest", |lab| {
        leave_out(lab, r#""scored":1"#)
    }),
    edit("key-cell-unscored", "incomplete_run", "A cell is left out, and the close admits it", |lab| {
        leave_out(lab, r#""scored":1,"unscored":1"#)
    }),
    edit("key-again", "forbidden_attempt", "A scored cell is tried again", |lab| {
        let first = episode(lab);
        let second = |text: &str| text.replace(r#""attempt":1"#, r#""attempt":2"#);
        lab.write(&first.replace(".1.jsonl", ".2.jsonl"), second(&lab.read(&first)));
        lines(lab, "run/run.jsonl", |lines| {
            let again: Vec<_> =
                lines.iter().filter(|line| line.contains(&first[16..32])).map(|line| second(line)).collect();
            lines.splice(lines.len() - 2..lines.len() - 2, again);
        });
        forge::reseal(lab);
    }),
    edit("key-model", "wrong_episode", "An arm's episode is given another model", |lab| {
        resealed(lab, r#""model":"m""#, r#""model":"better""#)
    }),
    on(
        "valid-again",
        edit("key-model-planned", "unbalanced", "An arm is given another model in the plan too", |lab| {
            let plain = lab.episodes().into_iter().find(|file| lab.read(file).contains(r#""arm":"plain""#)).unwrap();
            forge::replan(
                lab.edit(&plain, r#""model":"m""#, r#""model":"better""#),
                r#""model":"m""#,
                r#""model":"better""#,
            );
        }),
    ),
    edit("key-analysis", "bad_registration", "The analysis is changed after its registration", |lab| {
        forge::replan(lab, r#""alpha":0.05"#, r#""alpha":0.5"#)
    }),
    edit("key-format", "unknown_format", "An episode claims a later format", |lab| {
        resealed(lab, r#""format":1"#, r#""format":99"#)
    }),
    edit("passes-invented", "", "A reply is invented, with the answer and the score that follow from it", |lab| {
        raise_score(lab);
        forge::reseal(lab.write(&episode(lab), lab.read(&episode(lab)).replace("It is 41.", "It is 42.")));
    }),
    on(
        "valid-again",
        edit("passes-unregistered", "", "The analysis of a run that was never registered is changed", |lab| {
            forge::replan(lab, r#""alpha":0.05"#, r#""alpha":0.5"#);
        }),
    ),
    edit("passes-withheld", "", "A built-in score is changed, and the targets are withheld", |lab| {
        raise_score(lab);
        forge::reseal(lab);
        remove(lab, &targets(lab));
        forge::withhold(lab);
    }),
    edit("passes-backdated", "", "The clock in every line is set back", |lab| {
        for file in
            files(&lab.path("run")).iter().filter(|file| file.ends_with(".jsonl")).map(|file| format!("run/{file}"))
        {
            lab.write(&file, lab.read(&file).replace(r#""at":"20"#, r#""at":"19"#));
        }
        forge::reseal(lab);
    }),
];
