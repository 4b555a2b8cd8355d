//! The verifier in a browser, against `audit`. `CHECK_PAGE` names the page that `crates/web/build.sh` built.

use std::fs;

use serde_json::{Value, json};

use crate::{
    registration::{EC, authority},
    support::{Lab, PROJECT},
};

/// What the page makes of each case.
fn in_browser(lab: &Lab, cases: &[Value]) -> Vec<Value> {
    let page = std::env::var("CHECK_PAGE").expect("CHECK_PAGE names the built page");
    lab.write("cases.json", json!(cases).to_string());
    let mut results: Vec<Value> =
        serde_json::from_str(&lab.script_of("node", "check.cjs", &[&page, "cases.json"]).exits(0).out).unwrap();
    assert_eq!(results.len(), cases.len());
    // The report stays text until here, since JavaScript would write `1.0` as `1`.
    for report in results.iter_mut().filter_map(|result| result.get_mut("report")) {
        *report = serde_json::from_str(report.as_str().unwrap()).unwrap();
    }
    results
}

fn report(lab: &Lab, words: &str) -> Value {
    serde_json::from_str(&lab.audit(&format!("verify {words} --json")).out).unwrap()
}

/// Checks that the page gives `audit`'s report for each run in `folder`, and the screens of `audit view` for those that are sound.
fn agrees_on_each_run(folder: &str, keys: &str, least: usize) {
    let lab = Lab::empty();
    lab.write("keys", fs::read_to_string(format!("{PROJECT}/{keys}")).unwrap());
    let mut cases = Vec::new();
    for entry in fs::read_dir(format!("{PROJECT}/{folder}")).unwrap().flatten().filter(|it| it.path().is_dir()) {
        let name = entry.file_name().into_string().unwrap();
        lab.copy(entry.path(), &name);
        lab.audit(&format!("view {name} --trust keys --out {name}.html"));
        cases.push(json!({"run": name, "keys": lab.read("keys"), "saved": format!("{name}.html")}));
        lab.audit(&format!("pack {name} --trust keys --out {name}.zst"));
        if lab.path(&format!("{name}.zst")).exists() {
            cases.push(json!({"run": format!("{name}.zst"), "keys": lab.read("keys"), "dropped": true}));
        }
    }
    assert!(cases.len() >= least, "{}", cases.len());
    for (case, found) in cases.iter().zip(in_browser(&lab, &cases)) {
        let run = case["run"].as_str().unwrap();
        let expected = report(&lab, &format!("{run} --trust keys"));
        assert_eq!(found["report"], expected, "{run}");
        let fails = expected["verdicts"].as_object().unwrap().values().any(|verdict| verdict == "fails");
        assert_eq!(found["headline"].as_str().unwrap().starts_with("Failed"), fails, "{run}");
        if let Some(saved) = found.get("saved") {
            let is_withheld =
                |screens: &Value| screens["cells"].as_str().unwrap().contains("Nothing else of the run is shown");
            assert_eq!(is_withheld(&found["screens"]), is_withheld(saved), "{run}");
            assert!(is_withheld(saved) || found["screens"] == *saved, "{run}: {} against {saved}", found["screens"]);
        }
    }
}

#[test]
#[ignore = "needs Chromium and the built page"]
fn the_page_agrees_with_audit_on_every_vector() {
    agrees_on_each_run("vectors", "vectors/signer.pub", 46);
}

#[test]
#[ignore = "needs Chromium and the built page"]
fn the_page_agrees_with_audit_on_provenance() {
    let lab = Lab::empty();
    lab.copy(format!("{PROJECT}/vectors"), ".");
    let runs = ["valid-notarized", "notary-invented", "notary-called-lost", "valid-small"];
    let cases = runs.map(|run| json!({"run": run, "keys": lab.read("signer.pub"), "notary": lab.read("notary.pub")}));
    for ((run, found), verdict) in
        runs.iter().zip(in_browser(&lab, &cases)).zip(["holds", "fails", "fails", "unproved"])
    {
        assert_eq!(found["report"], report(&lab, &format!("{run} --trust signer.pub --notary notary.pub")));
        assert_eq!(found["report"]["verdicts"]["provenance"], verdict);
    }
}

#[test]
#[ignore = "needs Chromium and the built page"]
fn the_page_agrees_with_audit_on_every_stored_run() {
    agrees_on_each_run("journals/v1", "journals/signer.pub", 20);
    agrees_on_each_run("journals/v2", "journals/signer.pub", 100);
}

#[test]
#[ignore = "needs Chromium and the built page"]
fn the_key_and_the_root_are_taken_as_a_paper_prints_them_and_never_taken_on_trust() {
    let lab = Lab::new();
    lab.run().audit("pack run --out run.zst").exits(0);
    let expected = report(&lab, "run");
    let key = expected["signer"]["fingerprint"].as_str().unwrap();
    let root = expected["root"].as_str().unwrap();
    let broken = |text: &str| format!(" {}\n{} \n", &text[..20], &text[20..]);
    let printed = lab.audit("key").exits(0);
    let public = printed.out.lines().next().unwrap();
    let other = fs::read_to_string(format!("{PROJECT}/vectors/signer.pub")).unwrap();
    let whole = fs::read(lab.path("run.zst")).unwrap();
    lab.write("cut.zst", &whole[..whole.len() - 3]).write("notes/a.txt", "no run");
    let cases = [
        (json!({"run": "run.zst", "keys": broken(key), "root": broken(&root.to_uppercase())}), "Verified"),
        (json!({"run": "run", "keys": key, "root": root}), "Verified"),
        (json!({"run": "run.zst", "keys": broken(&format!("{public} a comment"))}), "Verified"),
        (json!({"run": "run.zst", "keys": format!("{public}\nFingerprint: {key}")}), "Verified"),
        (json!({"run": "run.zst", "root": root}), "Unproved"),
        (json!({"run": "run.zst", "keys": other}), "The key that you gave did not seal this run"),
        (json!({"run": "run.zst", "keys": lab.read("home/signing.key")}), "this is a private key"),
        (json!({"run": "run.zst", "keys": key, "root": "0".repeat(64)}), "Failed"),
        (json!({"run": "run.zst", "keys": key, "root": &root[1..]}), "not 64 hex digits"),
        (json!({"run": "run.zst", "keys": &key[..30]}), "line 1 of the key"),
        (json!({"run": "cut.zst", "keys": key}), "can't be opened as a pack"),
        (json!({"run": "study.json", "keys": key}), "neither a folder nor a pack"),
        (json!({"run": "notes", "keys": key}), "holds no journal"),
    ];
    for ((case, words), found) in cases.iter().zip(in_browser(&lab, &cases.clone().map(|(case, _)| case))) {
        let said = found["headline"].as_str().or(found["problem"].as_str()).unwrap();
        assert!(said.contains(words), "{case}: {said}");
    }
}

#[test]
#[ignore = "needs Chromium, OpenSSL and the built page"]
fn the_page_agrees_with_audit_on_timestamps_of_each_kind() {
    let [p384, p521] = ["ec -pkeyopt ec_paramgen_curve:P-384", "ec -pkeyopt ec_paramgen_curve:P-521"];
    for kind in [EC, (p384, "sha512"), (p521, "sha256"), ("rsa:2048", "sha512"), ("rsa:4096", "sha384")] {
        let lab = Lab::new();
        lab.audit(&format!("register study.json --out plan.json --tsa {}", authority(&lab, kind, |reply| reply)))
            .exits(0);
        lab.audit("run study.json --registration plan.json --out run").exits(0);
        let key = report(&lab, "run")["signer"]["fingerprint"].clone();
        let roots = ["root.pem", "other.pem"];
        let found = in_browser(&lab, &roots.map(|file| json!({"run": "run", "keys": key, "tsa": [file]})));
        for (file, found) in roots.into_iter().zip(found) {
            assert_eq!(found["report"], report(&lab, &format!("run --tsa-roots {file}")), "{kind:?}");
            assert_eq!(found["report"]["registration"]["trusted"], file == "root.pem");
        }
    }
}
