//! Rules versions 1 and 2 are released, and so must give the same events for the same inputs for ever.
//!
//! Each hash here was computed by the released code. None may be changed: if a test fails, a stored run may no longer
//! verify, and it is the code that must be put back.

use sealrun::{internals::episode::Known, journal::Digest, plan::Rules};
use serde_json::{Value, json};

use crate::{
    rules::{game, played},
    support::moves::Game,
};

const EPISODES: &str = include_str!("fixtures/rules-1/episodes.json");

fn version_1() -> Known {
    Known::under(Rules::V1, &Default::default())
}

fn version_2() -> Known {
    Known::under(Rules::V2, &Default::default())
}

fn hash(text: &str) -> String {
    format!("{:.12}", Digest::of(text.as_bytes()))
}

fn events(game: &Game) -> String {
    serde_json::to_string(&game.events).unwrap()
}

#[test]
fn the_machine_emits_what_it_did_when_it_was_released() {
    assert_eq!(played(EPISODES, version_1), include_str!("fixtures/rules-1/episodes.hashes"));
    let episodes = include_str!("fixtures/rules-2/episodes.json");
    assert_eq!(played(episodes, version_2), include_str!("fixtures/rules-2/episodes.hashes"));
}

#[test]
fn responses_are_read_and_sent_back_as_they_were() {
    assert_eq!([version_1, version_2].map(responses_under), ["76058a07a988", "5b0e8f040961"]);
}

fn responses_under(known: fn() -> Known) -> String {
    let file = EPISODES.parse().unwrap();
    let mut seen = String::new();
    for line in include_str!("fixtures/rules-1/responses.jsonl").lines() {
        let response: Value = line.parse().unwrap();
        let model = json!({"setup": {"model": {"api": response["api"], "stream": true, "cache": true}}});
        let mut game = game(&file, &["priced".into(), model], known());
        game.play(&json!({"reply": response["body"], "status": response["status"]})).unwrap();
        // This answers a tool call or scores an outcome, so that the reply shows in a request or in a score.
        let _ = game.play(&json!({"text": "result"}));
        game.proceed();
        seen += &events(&game);
    }
    hash(&seen)
}

#[test]
fn answers_and_verdicts_are_scored_as_they_were() {
    assert_eq!([version_1, version_2].map(scores_under), ["a2063925ece7", "a332ad3788fc"]);
}

fn scores_under(known: fn() -> Known) -> String {
    let file = EPISODES.parse().unwrap();
    let answers: Vec<String> = serde_json::from_str(include_str!("fixtures/rules-1/answers.json")).unwrap();
    let texts = json!(["A", "5", "no", "new york", "école", "i̇stanbul", "οδος", "paris", 1e20, 2.5]);
    let numbers = json!([-7, -5, -0.75, 0.25, 2, 3, 4, 5, 7, 12, 34, 1000, 1234.5, 1500, "9007199254740992", "$2n$"]);
    let scorers = [
        (json!({"match": {"location": "exact", "ignore_case": true}}), &texts),
        (json!({"match": {"location": "begin", "ignore_case": false}}), &texts),
        (json!({"match": {"location": "end", "ignore_case": true}}), &texts),
        (json!({"includes": {"ignore_case": true}}), &texts),
        (json!({"regex": {"pattern": r"city:\s(\w+)\b", "ignore_case": true}}), &texts),
        (json!({"numeric": {"tolerance": 0, "relative_tolerance": 0}}), &numbers),
        (json!({"numeric": {"tolerance": 0.5, "relative_tolerance": 0.1}}), &numbers),
        (json!({"choice": {"first": 1}}), &json!(["A", "(b)", 3, "D.", "I", "AB"])),
    ];
    let mut seen = String::new();
    for (kind, targets) in scorers {
        let kind = serde_json::from_value(kind).unwrap();
        for answer in &answers {
            for target in targets.as_array().unwrap() {
                seen += &format!(
                    "{:?}",
                    sealrun::internals::score::score(known().rules, &kind, answer.as_str().into(), target)
                );
            }
        }
    }
    for verdict in &answers {
        let mut game = game(&file, &["judged".into()], known());
        game.play(&json!({"text": "42"})).unwrap();
        game.play(&json!({"text": verdict})).unwrap();
        seen += &events(&game);
    }
    hash(&seen)
}

/// Every character of the planes in which Unicode assigns any.
fn characters() -> impl Iterator<Item = char> {
    ('\0'..'\u{40000}').chain('\u{e0000}'..'\u{e1000}')
}

/// The scorers ask the compiler, `unicode-normalization` and `regex` about characters, and each has its own Unicode tables.
/// If an upgrade changes one, those versions need a copy of the table as it was.
#[test]
fn the_unicode_tables_are_those_of_the_release() {
    let all: String = characters().collect();
    let having = |property: fn(char) -> bool| hash(&characters().filter(|&c| property(c)).collect::<String>());
    let matching = |class: &str| {
        let runs = regex::Regex::new(&format!("(?:{class})+")).unwrap();
        hash(&runs.find_iter(&all).map(|run| run.as_str()).collect::<String>())
    };
    let accented: String = characters().flat_map(|c| [c, '\u{301}']).collect();
    let found = [
        ("white space, by the compiler", having(char::is_whitespace)),
        ("letters and digits, by the compiler", having(char::is_alphanumeric)),
        ("lower case, by the compiler", hash(&all.to_lowercase())),
        (
            "NFC, by unicode-normalization",
            hash(&unicode_normalization::UnicodeNormalization::nfc(&*accented).collect::<String>()),
        ),
        ("word characters, by regex", matching(r"\w")),
        ("digits, by regex", matching(r"\d")),
        ("white space, by regex", matching(r"\s")),
        ("letter case, by regex", matching(r"(?i)\p{Lu}")),
    ];
    let released = [
        "c15308e40d85",
        "f609f2c72e84",
        "35b593cfd938",
        "ba3499c75aca",
        "b4858236c657",
        "a9e3198e0dc8",
        "c15308e40d85",
        "fa8f173c85f7",
    ];
    for ((table, found), released) in found.into_iter().zip(released) {
        assert_eq!(found, released, "{table}");
    }
}
