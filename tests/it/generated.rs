//! Files that are made from the code, and rules about the code itself.
//! `UPDATE=1 cargo test generated` writes the files again.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use sealrun::{analysis::RefusalCode, verify::FindingCode};

use crate::support::{Lab, PROJECT, Said, files};

pub fn check(file: &str, expected: &str) {
    let path = Path::new(PROJECT).join(file);
    if std::env::var_os("UPDATE").is_some() {
        fs::write(&path, expected).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == expected, "{file} is stale: run this test with UPDATE=1");
}

#[test]
fn the_schemas_are_those_of_the_types() {
    let schemas = sealrun::internals::schema::all();
    for (name, schema) in &schemas {
        check(&format!("schemas/{name}.json"), &format!("{schema:#}\n"));
    }
    assert_eq!(files(&Path::new(PROJECT).join("schemas")).len(), schemas.len());
}

/// The help of a command, and then of each below it. `words` are empty or end in a space.
fn help_pages(lab: &Lab, words: &str) -> String {
    let help = lab.audit(&format!("{words}-h")).exits(0).out;
    let below_usage = help.lines().skip_while(|line| !line.starts_with("Usage:"));
    let groups = below_usage.take_while(|line| !["Arguments:", "Options:"].contains(line));
    let listed = groups.filter(|line| line.starts_with("  "));
    let names = listed.filter_map(|line| line[2..].split(' ').next()).filter(|name| !["", "help"].contains(name));
    let below =
        names.map(|name| format!("\n## audit {words}{name}\n\n{}", help_pages(lab, &format!("{words}{name} "))));
    format!("```text\n{help}```\n{}", below.collect::<String>())
}

#[test]
fn the_command_reference_is_the_programs_help() {
    let mut lab = Lab::empty();
    lab.env.push(("COLUMNS".into(), "100".into()));
    let overview = help_pages(&lab, "");
    let intro = "Results go to standard output; progress, logs and errors go to standard error. \
                 This page is generated from the program's help.";
    check("docs/commands.md", &format!("# Commands\n\n{intro}\n\n{overview}"));
}

#[test]
fn the_list_of_findings_is_the_verifiers() {
    let mut page =
        "# Findings\n\nEach finding of `audit verify` has one of these codes. `fails` gives exit code 1, and \
                    `unproved` gives 3. This page is generated from the verifier.\n\n\
                    | Code | Property | Verdict | Meaning |\n|---|---|---|---|\n"
            .to_owned();
    for entry in schemars::schema_for!(FindingCode).to_value()["oneOf"].as_array().unwrap() {
        let code: FindingCode = serde_json::from_value(entry["const"].clone()).unwrap();
        let (property, verdict) = code.bearing();
        let meaning = entry["description"].as_str().unwrap();
        page += &format!("| `{code}` | {property} | {verdict} | {meaning} |\n");
    }
    check("docs/findings.md", &page);
}

#[test]
fn the_list_of_refusals_is_the_analyzers() {
    let mut page = "# Refusals\n\n`audit analyze` lists every reason why there are no results, each with one of these codes and a way \
                    out. It then writes nothing, and exits with 1. This page is generated from the analyzer.\n\n\
                    | Code | Meaning |\n|---|---|\n"
        .to_owned();
    for entry in schemars::schema_for!(RefusalCode).to_value()["oneOf"].as_array().unwrap() {
        page += &format!("| `{}` | {} |\n", entry["const"].as_str().unwrap(), entry["description"].as_str().unwrap());
    }
    check("docs/refusals.md", &page);
}

#[test]
fn imports_point_one_way_and_the_core_is_pure() {
    const PURE: [&str; 5] = ["core", "stats", "import", "analysis", "report"];
    for name in ["core", "analysis", "store", "run"] {
        check_order(&Path::new(PROJECT).join("crates").join(name).join("src"));
    }
    check_order(&Path::new(PROJECT).join("src"));
    for name in PURE {
        let src = Path::new(PROJECT).join("crates").join(name).join("src");
        for file in files(&src).iter().filter(|file| file.ends_with(".rs")) {
            let code = code_of(&src.join(file));
            for word in ["tokio", "fs::", "Instant", "SystemTime", "::random", "getrandom", "rand::"] {
                assert!(!code.contains(word), "{name}/{file} is pure, and uses {word}");
            }
        }
    }
}

#[test]
fn the_core_rests_on_few_crates_and_on_no_c() {
    let arguments = ["tree", "--locked", "--package", "sealrun-core", "--edges", "no-dev", "--prefix", "none"];
    let tree = Said::from(Command::new(env!("CARGO")).args(arguments).current_dir(PROJECT).output().unwrap()).exits(0);
    let crates: BTreeSet<Vec<_>> = tree.out.lines().skip(1).map(|line| line.split(' ').take(2).collect()).collect();
    assert!((1..=80).contains(&crates.len()), "{crates:?}");
    for name in ["cc", "cmake", "tokio", "getrandom", "jiff", "rustix"] {
        assert!(!crates.iter().any(|found| found[0] == name), "the core rests on {name}");
    }
}

/// A file of Rust without its comments.
fn code_of(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

/// Each module of a crate imports only from those that its `lib.rs` lists before it.
fn check_order(src: &Path) {
    let lib = fs::read_to_string(src.join("lib.rs")).unwrap();
    let order: Vec<_> = lib
        .lines()
        .filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';'))
        .collect();
    for file in files(src).iter().filter(|file| file.ends_with(".rs") && !["lib.rs", "main.rs"].contains(&&***file)) {
        let module = file.split(['/', '.']).next().unwrap();
        let imported = roots_after_crate(&code_of(&src.join(file)));
        let later = order.iter().skip_while(|name| **name != module).skip(1);
        later.for_each(|name| assert!(!imported.iter().any(|root| root == name), "{file} imports {name}"));
    }
}

/// The `a` of `crate::a::b`, and the `a` and `c` of `crate::{a::{b}, c}`.
fn roots_after_crate(code: &str) -> Vec<String> {
    let word = |text: &str| text.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    let mut roots = Vec::new();
    for rest in code.split("crate::").skip(1) {
        roots.push(word(rest));
        let mut depth = 0;
        for (at, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (..=0, _) => break,
                (1, '{' | ',') => roots.push(word(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    roots
}
