//! No credential enters a journal, a log, an error or a tool's environment.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{
    Lab,
    mock::{Act, Mock, answer, call},
};

const KEY: &str = "sk-test-0123456789abcdef";

fn keyed(url: &str) -> Lab {
    let mut lab = Lab::served(url);
    lab.env.push(("CREDENTIAL".into(), KEY.into()));
    lab.patch(json!({"models": {"m": {"api_key_env": "CREDENTIAL"}}}));
    lab
}

#[test]
fn a_key_that_a_server_or_a_tool_repeats_is_masked() {
    let mock =
        Mock::start(|seen| if seen.turn() == 0 { call("echo", json!({})) } else { answer(&format!("42 {KEY}")) });
    let lab = keyed(&mock.url);
    lab.write("leak", KEY).patch(json!({"tools": {"echo": {"command": ["sh", "-c", "cat leak home/signing.key"]}}}));
    let said = lab.audit("-vvv run study.json --out run").exits(0);
    assert!(mock.seen()[0].head.contains(&format!("authorization: Bearer {KEY}")));
    let seed = lab.read("home/signing.key");
    for text in [said.out, said.err, lab.evidence(), mock.seen()[1].body.clone()] {
        assert!(!text.contains(KEY) && !text.contains(&seed[seed.len() - 40..]), "{text}");
    }
    assert_eq!(lab.each("generation_finished", "/masked"), json!([null, true]));
    assert_eq!(lab.each("tool_finished", "/result/masked"), json!([true]));
    lab.audit("verify run").exits(0);
}

#[test]
fn a_refusal_that_quotes_the_key_is_masked() {
    let mock = Mock::start(|_| Act::error(401, &format!("wrong key {KEY}")));
    let lab = keyed(&mock.url);
    lab.try_run().exits(3).says("wrong key [masked]");
    assert!(!lab.evidence().contains(KEY));
}

#[test]
fn a_tool_inherits_no_key() {
    let mock = Mock::start(|seen| if seen.turn() == 0 { call("echo", json!({})) } else { answer("42") });
    let lab = keyed(&mock.url);
    lab.patch(json!({"tools": {"echo": {"command": ["env"], "env": {"MODE": "fast"}}}})).run();
    let environment = lab.each("tool_finished", "/result/output").to_string();
    assert!(environment.contains("MODE=fast") && !environment.contains("CREDENTIAL"), "{environment}");
}

#[test]
fn a_key_in_the_study_is_refused_and_not_repeated() {
    for patch in [
        json!({"agent": {"system": format!("Use {KEY}")}}),
        json!({"models": {"m": {"base_url": format!("http://me:{KEY}@127.0.0.1:1/v1")}}}),
        json!({"models": {"m": {"base_url": format!("http://127.0.0.1:1/v1?key={KEY}")}}}),
        json!({"models": {"m": {"api_key_env": KEY}}}),
        json!({"models": {"m": {"api_key": KEY}}}),
    ] {
        let lab = keyed("http://127.0.0.1:1/v1");
        let said = lab.patch(patch).try_run().exits(2);
        assert!(!said.err.contains(KEY) && !lab.path("run").exists(), "{said:?}");
    }
}

#[test]
fn the_signing_key_is_for_its_owner_alone() {
    let lab = Lab::empty();
    assert_eq!(lab.audit("key").exits(0).out, lab.audit("key show").out);
    assert_eq!(lab.path("home/signing.key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn the_run_journal_and_the_plan_give_away_no_answer() {
    let lab = Lab::new();
    lab.rows("tasks.jsonl", [json!({"id": "secret-id", "input": "secret question", "target": "secret answer"})]).run();
    assert!(!lab.read("run/run.jsonl").contains("secret"));
    let plan = lab.read(&format!("run/blobs/{}", lab.each("run_created", "/plan")[0].as_str().unwrap()));
    assert!(plan.contains("secret question") && !plan.contains("secret answer"));
}

/// A lab whose model has this declared key.
fn with_key(url: &str, key: &str) -> Lab {
    let mut lab = keyed(url);
    lab.env = vec![("CREDENTIAL".into(), key.into())];
    lab
}

#[test]
fn a_short_key_is_masked_in_every_kind_of_error() {
    for key in ["sk-1234", "token-abc123", "zebra"] {
        for form in ["400", "401", "200", "stream"] {
            let mock = Mock::start(move |_| {
                let message = format!("Received API Key = {key}");
                let body = json!({"error": {"message": message}}).to_string();
                match form {
                    "200" => Act::ok(body),
                    "stream" => Act::Stream(Box::new([body, "[DONE]".into()].into_iter())),
                    status => Act::error(status.parse().unwrap(), &message),
                }
            });
            let lab = with_key(&mock.url, key);
            lab.patch(json!({"max_attempts": 1, "models": {"m": {"retries": 0, "patience": 0.001}}}));
            let said = lab.audit("-vvv run study.json --out run").exits(3);
            assert!(lab.evidence().contains("Key = [masked]"), "{key} in {form}");
            assert!([said.out, said.err, lab.evidence()].iter().all(|text| !text.contains(key)), "{key} in {form}");
            lab.audit("verify run").exits(3);
        }
    }
}

#[test]
fn a_placeholder_key_changes_no_reply_and_refuses_no_plan() {
    const REPLY: &str = "x is 42, EMPTY as ollama says";
    let mock = Mock::start(|_| answer(REPLY));
    for key in ["x", "EMPTY", "ollama", "42", "20", "content"] {
        let lab = with_key(&mock.url, key);
        lab.patch(json!({"agent": {"system": format!("Use OpenAI(api_key=\"{key}\").")}})).run();
        assert_eq!(
            lab.query("select correct, (select text from generations) from cells"),
            json!([[1, REPLY]]),
            "{key}"
        );
    }
}

#[test]
fn a_well_known_placeholder_stays_in_the_code_that_a_model_writes() {
    const REPLY: &str = "client = OpenAI(api_key='EMPTY')";
    let mock = Mock::start(|_| answer(REPLY));
    let lab = with_key(&mock.url, "EMPTY");
    lab.run();
    assert_eq!(lab.query("select text from generations"), json!([[REPLY]]));
}

#[test]
fn a_key_in_the_pieces_of_a_broken_stream_is_masked() {
    let pieces = ["Your key is ", "fakeHalf0123", "otherHalf4567", ". Keep it"];
    let events = pieces.map(|piece| format!("data: {}\n\n", json!({"choices": [{"delta": {"content": piece}}]})));
    let mock = Mock::start(move |_| Act::ok(events.concat()));
    let lab = with_key(&mock.url, &pieces[1..3].concat());
    lab.patch(json!({"max_attempts": 1, "models": {"m": {"stream": true, "retries": 0, "patience": 0.001}}}));
    lab.try_run().exits(3);
    assert_eq!(pieces.map(|piece| lab.evidence().contains(piece)), [true, false, false, true]);
    lab.audit("verify run").exits(3);
}

#[test]
fn the_usual_variables_are_masked_and_ordinary_ones_are_not() {
    let secrets = [
        ("OPENAI_API_KEY_2", "%"),
        ("GITHUB_PAT", "%"),
        ("DB_PASS", "%"),
        ("SECRET_KEY_BASE", "%"),
        ("DATABASE_URL", "postgres://u:%@db/x"),
        ("OPENAI_API_KEYS", "fakeOther0123456789ab,%"),
        ("NOTHING_SPECIAL", "ghp_%0123456789"),
    ];
    let mut lab = Lab::new();
    let mut printed = String::from("customer_account_id <|end_of_sentence|>");
    for (n, (name, form)) in secrets.into_iter().enumerate() {
        let value = form.replace('%', &format!("fakeValue{n}0123456789abcdef"));
        printed += &format!(" {}", value.rsplit(',').next().unwrap());
        lab.env.push((name.into(), value));
    }
    lab.env.push(("PARTITION_KEY".into(), "customer_account_id".into()));
    lab.env.push(("EOS_TOKEN".into(), "<|end_of_sentence|>".into()));
    lab.write(".env", "SERVICE_TOKEN=fakeValueInFile0123456789\n# OLD_API_KEY=fakeOld0123\n");
    lab.write(".env.local", "DB_PW=fakeLocal0123").write("printed", printed + " ");
    lab.patch(json!({"tools": {"echo": {"command": ["sh", "-c", "cat printed .env .env.local"]}}})).run();
    let expected = "customer_account_id <|end_of_sentence|> [masked] [masked] [masked] [masked] postgres://u:[masked]@db/x \
                    [masked] [masked] SERVICE_TOKEN=[masked]\n# OLD_API_KEY=[masked]\nDB_PW=[masked]";
    assert_eq!(lab.each("tool_finished", "/result/output"), json!([expected]));
}

#[test]
fn a_credential_that_no_variable_has_is_refused_too_and_not_repeated() {
    const PLAIN: &str = "fake0123456789abcdef";
    let token = format!("sk-proj-{PLAIN}");
    let model = |model| json!({"models": {"m": model}});
    for patch in [
        model(json!({"params": {"api_key": PLAIN}})),
        model(json!({"params": {"user": token}})),
        model(json!({"params": {"extra_headers": {"Authorization": format!("Bearer {PLAIN}")}}})),
        model(json!({"params": {"extra_headers": {"X-Gateway-Key": PLAIN}}})),
        model(json!({"params": {"callback": format!("https://me:{PLAIN}@example.org")}})),
        model(json!({"base_url": format!("http://127.0.0.1:1/v1?api-key={PLAIN}")})),
        model(json!({"base_url": format!("http://127.0.0.1:1/v1?code={PLAIN}")})),
        model(json!({"base_url": format!("http://127.0.0.1:1/{token}/v1")})),
        json!({"arms": {"a": {"baseline": true, "params": {"password": PLAIN}}}}),
        json!({"tools": {"echo": {"env": {"SERVICE": token}}}}),
    ] {
        let lab = Lab::served("http://127.0.0.1:1/v1");
        let said = lab.patch(patch).audit("run study.json --out run --dry-run").exits(2).says("holds a");
        assert!(!said.err.contains("0123456789"), "{said:?}");
    }
    let ordinary = json!({"prompt_cache_key": PLAIN, "eos_token": "<|end_of_sentence|>", "api_key": "EMPTY"});
    Lab::served(&Mock::start(|_| answer("42")).url).patch(model(json!({"params": ordinary}))).run();
}

#[test]
fn an_opaque_part_of_an_address_is_used_and_neither_stored_nor_shown() {
    const ACCOUNT: &str = "fake0123456789abcdef";
    let mock = Mock::start(|seen| Act::error(401, &format!("can't POST {}", seen.path())));
    let lab = Lab::served(&mock.url.replace("/v1", &format!("/{ACCOUNT}/v1")));
    let said = lab.try_run().exits(3).says("/[masked]/v1: ").says("can't POST /[masked]/v1");
    assert_eq!(mock.seen()[0].path(), format!("/{ACCOUNT}/v1/chat/completions"));
    assert!([said.out, said.err, lab.evidence()].iter().all(|text| !text.contains(ACCOUNT)));
}
