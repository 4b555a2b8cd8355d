//! Nothing that makes a run shareable writes a likely secret unless it is told to.

use serde_json::json;

use crate::{
    record::delta,
    support::{
        Lab, files,
        logs::{members, scored, zip},
        mock::{Act, Mock, answer},
    },
};

const TOKEN: &str = "ghp_Fake0123Fake0123Fake0123Fake0123abcd";
const COMMANDS: [&str; 4] = ["pack run", "view run", "export atif run", "disclose run --cells t1"];

#[track_caller]
fn stops(lab: &Lab, command: &str) {
    let before = files(&lab.path(""));
    let said = lab.audit(&format!("{command} --out shared")).exits(2).says("likely secret: ghp_").says("--accept");
    assert!(!said.err.contains(TOKEN) && !lab.path("shared").exists(), "{said:?}");
    assert_eq!(files(&lab.path("")), before);
}

#[test]
fn each_command_stops_at_a_secret_until_it_is_accepted() {
    let lab = Lab::new();
    lab.script(json!([format!("42, with {TOKEN}")])).run();
    for (n, command) in COMMANDS.iter().enumerate() {
        stops(&lab, command);
        lab.audit(&format!("{command} --out accepted{n} --accept")).exits(0);
    }
    lab.audit("query run --db run.db").exits(2).says("likely secret: ghp_");
    assert!(!lab.path("run.db").exists());
    lab.audit("query run --db run.db --accept").exits(0);
}

#[test]
fn every_secret_is_listed_however_many_there_are() {
    let lab = Lab::new();
    let tokens = Vec::from_iter((1000..1150).map(|n| TOKEN.replacen("0123", &n.to_string(), 1)));
    lab.script(json!([{"reasoning": tokens.join(" "), "text": "42"}])).run();
    let said = lab.audit("pack run --out shared").exits(2).says("150 likely secrets");
    assert_eq!(said.err.matches("likely secret: ghp_").count(), 150);
    let said = lab.audit("pack run --public --out shared").exits(2);
    assert_eq!(said.out.matches("likely secret: ghp_").count(), 150);
}

#[test]
fn the_outputs_of_an_analysis_stop_at_a_secret_in_a_prompt() {
    let lab = Lab::with(json!({"agent": {"system": format!("Use the token {TOKEN}.")}}));
    stops(lab.run(), "analyze run");
    lab.audit("analyze run --out shared --accept").exits(0);
}

#[test]
fn a_secret_that_a_stream_spells_in_pieces_is_found() {
    // The stream ends in an error, so that no event has the reply in one piece.
    let mock = Mock::start(|seen| {
        let pieces = TOKEN.as_bytes().chunks(5).map(|piece| delta(str::from_utf8(piece).unwrap()));
        if seen.n > 0 {
            answer("42")
        } else {
            Act::Stream(Box::new(
                pieces.chain([json!({"error": {"message": "overloaded", "code": 503}}).to_string(), "[DONE]".into()]),
            ))
        }
    });
    let lab = Lab::served(&mock.url);
    assert!(!lab.run().evidence().contains(TOKEN));
    stops(&lab, "pack run");
    stops(&lab, "disclose run --cells t1");
}

#[test]
fn a_secret_in_a_binary_file_is_found() {
    let lab = Lab::with(json!({"workspace": {}, "sandbox": {"type": "none"}}));
    lab.write("make.sh", format!(r"printf '\377\376 {TOKEN}' >settings.bin"));
    lab.patch(json!({"tools": {"echo": {"command": ["sh", lab.path("make.sh")]}}})).run();
    assert!(!lab.evidence().contains(TOKEN));
    stops(&lab, "pack run");
    stops(&lab, "disclose run --cells t1");
}

#[test]
fn a_secret_in_an_imported_archive_is_found() {
    let lab = Lab::empty();
    let mut log = scored("m", json!(["C"]));
    log["eval"]["unread"] = format!("{TOKEN} {}", "padding ".repeat(100)).into();
    lab.write("log.eval", zip(&members(log))).audit("import inspect log.eval --out run").exits(0);
    stops(&lab, "pack run");
}

#[test]
fn ordinary_code_is_shared_and_only_a_public_pack_asks_about_it() {
    let lab = Lab::new();
    let code = "42\nURL = 'postgres://user:password@10.0.0.5/db'\napi_key = os.environ['OPENAI_API_KEY']  # /home/someone/a.py";
    lab.script(json!([code])).run();
    for (n, command) in COMMANDS.iter().enumerate() {
        lab.audit(&format!("{command} --out shared{n}")).exits(0);
    }
    lab.audit("pack run --public --out public").exits(2).says("home path").says("private address");
}

#[test]
fn a_sheet_for_raters_is_searched_too() {
    let lab = Lab::new();
    lab.tasks(2).script(json!([format!("It is 42, and {TOKEN}.")])).run();
    let words = "label run --cells 2 --score correct --to sheet.csv";
    lab.audit(words).exits(2).says("likely secret: ghp_").says("--accept");
    assert!(!lab.path("sheet.csv").exists());
    lab.audit(&format!("{words} --accept")).exits(0);
    assert!(lab.read("sheet.csv").contains(TOKEN));
}

#[test]
fn a_secret_in_any_of_many_files_stops_a_pack() {
    let mock = Mock::start(|seen| answer(if seen.body.contains("Task 299?") { TOKEN } else { "42" }));
    stops(Lab::served(&mock.url).tasks(300).run(), "pack run");
}
