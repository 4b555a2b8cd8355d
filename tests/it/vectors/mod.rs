//! The test vectors in `vectors/`, and the tamper table in `docs/tampering.md`.
//!
//! The valid vectors are real runs, which are made only if they are missing. All else follows from them, and
//! `UPDATE=1 cargo test --test it -- --include-ignored vectors::` writes it again.

mod edits;
mod notarized;
mod rules_2;
mod sweeps;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Once,
};

use sealrun::{
    journal::{Signer, Trust},
    verify::{Expectations, Report, verify_with},
};
use serde_json::{Value, json};

use crate::{
    generated::check,
    support::{Lab, PROJECT, files},
};
use edits::{Edit, WITH_KEY, WITHOUT_KEY};
use notarized::{NOTARIZED, NOTARY_SEED, WITH_NOTARY};
use rules_2::{OF_RULES_2, WITH_NEW_EVENTS};

const STUDY: &str = "valid-study";
/// The seed of the vectors' key, which is no secret.
const SEED: [u8; 32] = [1; 32];
const VALID: [(&str, &str); 8] = [
    ("valid-small", "One cell with one tool call"),
    (STUDY, "Two arms, registered and under a budget, with a denial and a reset"),
    ("valid-again", "The same study, run again without its registration"),
    ("valid-withheld", "valid-study without its targets"),
    ("valid-disclosure", "One cell of valid-study"),
    ("valid-shard", "The second of two shards of three tasks"),
    ("valid-merged", "Both of those shards, merged"),
    (NOTARIZED, "One cell through a notary, with a try that its provider lost, and an abandoned sibling"),
];

fn updating() -> bool {
    std::env::var_os("UPDATE").is_some()
}

fn folder(name: &str) -> PathBuf {
    Path::new(PROJECT).join("vectors").join(name)
}

fn with_key(lab: Lab) -> Lab {
    lab.write("home/signing.key", format!("SEALRUN-PRIVATE-KEY-{}", hex::encode(SEED)));
    lab
}

fn keep(lab: &Lab, run: &str, name: &str) {
    let _ = fs::remove_dir_all(folder(name));
    lab.copy(run, folder(name).to_str().unwrap());
}

fn base(name: &str) -> PathBuf {
    static MADE: Once = Once::new();
    MADE.call_once(|| {
        if updating() && !folder(NOTARIZED).exists() {
            keep(&notarized::make(with_key(Lab::new())), NOTARIZED, NOTARIZED);
        }
        if !updating() || folder(STUDY).exists() {
            return;
        }
        let lab = with_key(Lab::new());
        lab.audit("run study.json --out valid-small").exits(0);
        for words in ["1/2 --out first", "2/2 --out valid-shard"] {
            lab.tasks(3).audit(&format!("run study.json --shard {words}")).exits(0);
        }
        lab.tasks(1).audit("merge first valid-shard --out valid-merged").exits(0);
        let call = |tool: &str, tokens: u64| json!({"tool": tool, "tokens": tokens});
        lab.script(
            json!([call("echo", 9), call("echo", 5), call("restart_session", 5), {"text": "It is 41.", "tokens": 20}]),
        );
        lab.patch(json!({
            "arms": {"plain": {"baseline": true}, "hint": {"system": "Think."}},
            "tools": {"echo": {"verification": true}},
            "limits": {"tokens": 100, "report_tokens": 10, "verification_runs": 1, "sessions": 2},
            "budget": {"tokens": 1000},
        }));
        for words in [
            "register study.json --out registration.json",
            "run study.json --registration registration.json --jobs 1 --out valid-study",
            "run study.json --jobs 1 --out valid-again",
            "pack valid-study --public --withhold-targets --out public.zst",
            "unpack public.zst --out valid-withheld",
            "disclose valid-study --cells t1/hint --out valid-disclosure",
        ] {
            lab.audit(words).exits(0);
        }
        VALID.iter().filter(|(name, _)| *name != NOTARIZED).for_each(|(name, _)| keep(&lab, name, name));
    });
    folder(name)
}

/// A lab with a copy of a valid vector as its run.
fn lab_of(name: &str) -> Lab {
    let lab = with_key(Lab::empty());
    lab.copy(base(name), "run");
    lab
}

fn report(run: &Path) -> Report {
    let mut expected = Expectations::new(Trust::only(Signer::from_seed(&SEED).public()));
    if run.file_name().is_some_and(|name| name.to_string_lossy().contains("notar")) {
        expected.notaries = Trust::only(Signer::from_seed(&NOTARY_SEED).public());
    }
    verify_with(run, &expected).unwrap().report
}

fn expectation(words: &str, report: &Report) -> Value {
    let codes: indexmap::IndexSet<_> = report.findings.iter().map(|finding| finding.code).collect();
    json!({"about": words, "findings": codes, "verdicts": report.verdicts})
}

#[test]
fn each_vector_is_its_edit_and_has_its_finding() {
    let mut expected = serde_json::Map::new();
    for (name, words) in VALID.into_iter().chain(OF_RULES_2) {
        let found = report(&base(name));
        assert_eq!(
            found.findings.iter().map(|it| it.code.as_str()).collect::<String>(),
            name.strip_prefix("valid-").filter(|it| ["disclosure", "shard"].contains(it)).unwrap_or("")
        );
        expected.insert(name.into(), expectation(words, &found));
    }
    for Edit { name, base, words, apply, finding } in
        WITHOUT_KEY.iter().chain(&WITH_KEY).chain(&WITH_NEW_EVENTS).chain(&WITH_NOTARY)
    {
        let lab = lab_of(base);
        apply(&lab);
        if updating() {
            keep(&lab, "run", name);
        }
        let contents = |run: PathBuf| {
            files(&run).into_iter().map(|file| (fs::read(run.join(&file)).unwrap(), file)).collect::<Vec<_>>()
        };
        assert!(
            contents(lab.path("run")) == contents(folder(name)),
            "vectors/{name} is stale: run this test with UPDATE=1"
        );
        let found = report(&folder(name));
        assert_eq!(found.findings.first().map_or("", |it| it.code.as_str()), *finding, "{name}: {:#?}", found.findings);
        assert_eq!(found.ok, finding.is_empty());
        if found.ok {
            let root = report(&folder(base)).root.unwrap();
            assert_eq!(lab.findings(&format!("run --root {root}"), 1), ["wrong_root"]);
        }
        expected.insert((*name).into(), expectation(words, &found));
    }
    check("vectors/expected.json", &format!("{:#}\n", Value::Object(expected)));
    check("vectors/notary.pub", &format!("{}\n", Signer::from_seed(&NOTARY_SEED).public().to_openssh()));
    check("vectors/signer.pub", &format!("{}\n", Signer::from_seed(&SEED).public().to_openssh()));
}

#[test]
#[ignore = "needs a minute"]
fn the_tamper_table_shows_no_edit_without_the_key_passing() {
    let row = |edit: &Edit| {
        let verdict = report(&folder(edit.name)).verdicts.overall();
        format!("| {} | `{}` | {verdict} | `{}` |\n", edit.words, edit.finding, edit.name)
    };
    let table = |edits: &[Edit]| {
        let rows: String = edits.iter().filter(|edit| !edit.finding.is_empty()).map(row).collect();
        format!("| Edit | First finding | Verdict | Vector |\n|---|---|---|---|\n{rows}")
    };
    let passing = WITH_KEY.iter().filter(|edit| edit.finding.is_empty());
    let passing: String =
        passing.map(|edit| format!("| {} | `--root`, or `--registry` | `{}` |\n", edit.words, edit.name)).collect();
    let (total, sweeps) = sweeps::all();
    let page = include_str!("tampering.md").replace("{total}", &(total + WITHOUT_KEY.len()).to_string());
    let parts = [
        ("{sweeps}", sweeps),
        ("{without}", table(&WITHOUT_KEY)),
        ("{with}", table(&WITH_KEY)),
        ("{new}", table(&WITH_NEW_EVENTS)),
        ("{notarized}", table(&WITH_NOTARY)),
        ("{passing}", passing),
    ];
    check("docs/tampering.md", &parts.iter().fold(page, |page, (place, part)| page.replace(place, part.trim_end())));
}

#[test]
#[ignore = "needs Go and golang.org/x/mod"]
fn gos_transparency_packages_accept_the_checkpoints_and_proofs() {
    let lab = Lab::new();
    lab.tasks(13).run().audit("disclose run --cells t1 t7 t13 --out some").exits(0);
    let key = lab.each("run_created", "/key")[0].as_str().unwrap().to_owned();
    let program = lab.path("tlog");
    let mut build = std::process::Command::new("go");
    build.args(["build", "-o"]).arg(&program).arg(format!("{PROJECT}/tests/it/fixtures/tlog.go"));
    crate::support::Said::from(build.env("GO111MODULE", "off").env("GOPATH", "/usr/share/gocode").output().unwrap())
        .exits(0);
    let go = |run: &str| {
        crate::support::Said::from(std::process::Command::new(&program).arg(&key).arg(lab.path(run)).output().unwrap())
    };
    go("run").exits(0).says("the root of");
    go("some").exits(0).says("5 proofs");
    lab.edit("run/run.jsonl", "completed", "refused").edit("some/disclosure.json", "completed", "refused");
    go("run").exits(1).says("another root");
    go("some").exits(1).says("invalid transparency proof");
    lab.edit("run/checkpoint", "\n", "\n1");
    go("run").exits(1).says("invalid signature");
}
