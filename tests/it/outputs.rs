//! The folder that `audit analyze` writes, and the check of someone else's.

use std::{fs, process::Command};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    analysis::three_arms,
    support::{Lab, Said, conforms, files, has},
    tables::table,
};

const NAMES: [&str; 3] = ["a_b & 50%", "=1+1 <script>alert(1)</script> \\input{x} ^^M $#~|\"`", "[é] 模型*--"];

/// The usual table with awkward names, and with every kind of result that a table can give.
fn awkward() -> Lab {
    let lab = table();
    let quoted = |name: &str| format!(",\"{}\",", name.replace('"', "\"\""));
    let csv = [",a,", ",b,", ",c,"]
        .into_iter()
        .zip(NAMES)
        .fold(lab.read("t.csv"), |csv, (plain, name)| csv.replace(plain, &quoted(name)));
    let analysis = json!({
        "claims": NAMES[1],
        "bootstrap": {"samples": 200},
        "summaries": [{"name": NAMES[0], "endpoint": "ok", "by": ["model", "arm"], "interval": "bootstrap"}],
        "counts": [{"of": "arm"}],
        "regressions": [{"name": NAMES[1], "endpoint": "ok", "fixed": ["arm"], "method": "variational"}],
    });
    lab.write("t.csv", csv)
        .patch(json!({"name": NAMES[1], "table": {"factors": {"arm": NAMES}}, "analysis": analysis}))
        .import();
    lab
}

fn contents(lab: &Lab, dir: &str) -> Vec<(String, Vec<u8>)> {
    files(&lab.path(dir)).into_iter().map(|file| (file.clone(), fs::read(lab.path(dir).join(file)).unwrap())).collect()
}

#[test]
fn the_same_evidence_gives_the_same_bytes_at_any_thread_count() {
    let mut lab = awkward();
    for threads in ["1", "7"] {
        lab.env = vec![("RAYON_NUM_THREADS".into(), threads.into())];
        lab.audit(&format!("analyze run --out on{threads}")).exits(0);
    }
    let written = contents(&lab, "on1");
    assert!(written == contents(&lab, "on7"));
    let sums: String =
        written[1..].iter().map(|(name, bytes)| format!("{}  {name}\n", hex::encode(Sha256::digest(bytes)))).collect();
    assert_eq!(lab.read("on1/SHA256SUMS"), sums);
    for (ending, start) in [(".svg", &b"<svg"[..]), (".pdf", b"%PDF"), (".png", b"\x89PNG")] {
        assert_eq!(
            written.iter().filter(|(name, bytes)| name.ends_with(ending) && bytes.starts_with(start)).count(),
            3
        );
    }
}

#[test]
fn names_stay_text_in_every_notation() {
    let lab = awkward();
    lab.audit("analyze run --out out").exits(0);
    for file in ["report.html", "report.md", "figures/summary-a_b-50.svg"] {
        assert!(!lab.read(&format!("out/{file}")).contains("<script>"), "{file}");
    }
    assert!(
        lab.read("out/report.html").contains("=1+1 &lt;script&gt;") && !lab.read("out/report.html").contains("src=")
    );
    assert!(lab.read("out/tables/cells.csv").contains("\"'=1+1 <script>"));
    assert!(lab.read("out/latex/summary-a_b-50.tex").contains(r"small & a\_b \& 50\% &"));
    assert!(lab.read("out/figures/summary-a_b-50.svg").contains("[é] 模型"));
}

#[test]
#[ignore = "needs pdflatex, booktabs and pdftotext"]
fn the_latex_compiles_and_its_macros_are_the_results() {
    let lab = awkward();
    lab.audit("analyze run --out out").exits(0);
    let run = |program: &str, arguments: &[&str]| {
        Said::from(Command::new(program).args(arguments).current_dir(lab.path("out/latex")).output().unwrap())
    };
    let spelled = "a_b-U+0026-50U+0025";
    let cite = |name| format!("Solved: \\sealrun{{summary/{spelled}/big/{spelled}/{name}}}.\n\\end{{document}}");
    lab.edit("out/latex/report.tex", "\\end{document}", &cite("estimate"));
    run("pdflatex", &["-halt-on-error", "-no-shell-escape", "report.tex"]).exits(0);
    run("pdftotext", &["report.pdf", "-"])
        .exits(0)
        .says("b & 50%")
        .says("<script>alert(1)</script>")
        .says("Solved: 1.000.");
    lab.edit("out/latex/report.tex", "\\end{document}", &cite("absent"));
    run("pdflatex", &["-halt-on-error", "-no-shell-escape", "report.tex"]).exits(1).says("There is no number");
}

#[test]
fn the_manifest_says_where_the_results_came_from() {
    let lab = three_arms();
    let report = lab.patch(json!({"seeds": [4, 5]})).run().json("verify run", 0);
    lab.audit("analyze run --out out").exits(0);
    let manifest: Value = lab.read("out/manifest.json").parse().unwrap();
    let revision = lab.each("run_started", "/revision");
    conforms("manifest", &manifest);
    has(
        &manifest,
        json!({"root": report["root"], "plan": report["plan"], "revisions": revision, "seeds": [4, 5], "failed_attempts": 0}),
    );
    has(&manifest["groups"][2], json!({"group": {"model": "m", "arm": "c"}, "cells": 24}));
    assert_eq!(manifest["analyzer"]["build"], revision[0]["build"]);
}

#[test]
fn another_plan_is_stamped_on_every_table_and_figure() {
    let lab = three_arms();
    lab.run().patch(json!({"analysis": {"alpha": 0.1}}));
    lab.audit("analyze run --plan study.json --out out").exits(0).says("90% interval").says("Stamp: not preregistered");
    for (name, bytes) in
        contents(&lab, "out").iter().filter(|(name, _)| ![".pdf", ".png", "SUMS"].iter().any(|end| name.ends_with(end)))
    {
        let text = String::from_utf8_lossy(bytes);
        assert!(text.contains("not preregistered") && !text.contains("sealed by the author"), "{name}");
    }
    lab.audit("analyze run --check out").exits(1).says("give the same `--plan`");
    lab.audit("analyze run --check out --plan study.json").exits(0);
    lab.audit("analyze run --out out").exits(2).says("another analysis of this run");
}

#[test]
fn an_amended_analysis_is_not_preregistered() {
    let lab = three_arms();
    lab.audit("run study.json --out run --stop-after 1").exits(3);
    lab.patch(json!({"analysis": {"alpha": 0.1}})).audit("amend run --study study.json --reason looser").exits(0);
    lab.resume().exits(0);
    lab.audit("analyze run").exits(0).says("not preregistered: an amendment changed the analysis");
}

#[test]
fn a_check_finds_each_file_that_is_not_the_true_one() {
    let lab = table();
    lab.import().audit("analyze run --out true").exits(0);
    lab.write("true/.DS_Store", "").audit("analyze run --check true").exits(0).says("are the true outputs");
    lab.copy("true", "out").edit("out/latex/summary-ok.tex", "0.250", "0.750").write("out/tables/more.csv", "");
    fs::remove_file(lab.path("out/figures/summary-ok.png")).unwrap();
    let found = lab.json("analyze run --check out", 1);
    let wrong: Vec<_> = found["check"]["mismatches"].as_array().unwrap().iter().map(|wrong| &wrong["file"]).collect();
    assert_eq!(wrong, ["figures/summary-ok.png", "latex/summary-ok.tex", "tables/more.csv"]);
    // The stamps that don't depend on the reader can't be dropped.
    lab.copy("true", "bare").edit("bare/manifest.json", r#""code": "imported""#, r#""code": "timestamped""#);
    lab.audit("analyze run --check bare").exits(1).says("manifest.json: line");
}

#[test]
fn the_version_and_the_readers_trust_are_no_mismatch() {
    let mut lab = table();
    lab.import().audit("analyze run --out authors").exits(0);
    let hash = |lab: &Lab| hex::encode(Sha256::digest(lab.read("authors/manifest.json")));
    let before = hash(&lab);
    let analyzer = "\"analyzer\": {\n    \"version\": \"";
    lab.edit("authors/manifest.json", analyzer, &format!("{analyzer}9")).edit(
        "authors/SHA256SUMS",
        &before,
        &hash(&lab),
    );
    lab.audit("analyze run --check authors").exits(0).says("made by sealrun 90.");
    lab.env.push(("AUDIT_HOME".into(), "stranger".into()));
    lab.audit("analyze run --check authors")
        .exits(3)
        .says("are the true outputs")
        .says("their maker trusted the signer");
    lab.audit("analyze run --out strangers").exits(3);
    assert!(lab.read("strangers/figures/summary-ok.svg").contains("unknown signer"));
    lab.env.clear();
    lab.audit("analyze run --check strangers").exits(0).says("you trust the signer");
}

#[test]
fn outputs_replace_nothing_but_themselves() {
    let lab = Lab::new();
    lab.run().audit("analyze run --out results").exits(0);
    let first = contents(&lab, "results");
    lab.audit("analyze run --out results").exits(0);
    lab.audit("run study.json --out other").exits(0);
    lab.audit("analyze other --out results").exits(2).says("another run");
    assert!(contents(&lab, "results") == first);
    lab.edit("results/report.md", "#", "# My")
        .audit("analyze run --out results")
        .exits(2)
        .says("report.md, which is not as");
    lab.write("paper/main.tex", "").audit("analyze run --out paper").exits(2).says("would be lost");
    lab.audit("analyze run --out run/results").exits(2).says("inside the run");
}

#[test]
fn a_write_that_fails_leaves_no_outputs() {
    let lab = table();
    let before = files(&lab.import().path("."));
    // The first figure is larger than this limit on a file's size.
    let script = format!("trap '' XFSZ; ulimit -f 40; exec '{}' analyze run --out out", env!("CARGO_BIN_EXE_audit"));
    let output = Command::new("sh").args(["-c", &script]).current_dir(lab.path(".")).env("AUDIT_HOME", "home").output();
    Said::from(output.unwrap()).exits(2).says("can't write out/");
    assert!(files(&lab.path(".")) == before && !lab.path("out").exists());
}
