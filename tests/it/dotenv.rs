//! The secrets in a `.env`, and the key in a recorded program's arguments.

use serde_json::json;

use crate::support::{
    Lab,
    mock::{Mock, answer},
    puppet::{CHAT, chat},
};

const KEY: &str = "sk-proj-fake0123456789abcdefghijkl";
const PASSWORD: &str = "fakePass0123456789";

/// A lab with no key in its environment, and a `.env` that names the mock.
fn with_dotenv(mock: &Mock, key: &str) -> Lab {
    let mut lab = Lab::empty();
    lab.env = ["OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_API_BASE"].map(|name| (name.into(), String::new())).into();
    lab.write(".env", format!("OPENAI_API_KEY=\"{key}\"\nexport OPENAI_BASE_URL={}\nDB_PASS={PASSWORD}\n", mock.url));
    lab
}

fn bearer(key: &str) -> String {
    format!("authorization: Bearer {key}")
}

#[test]
fn a_key_from_dotenv_is_used_with_or_without_override_and_its_secrets_are_masked() {
    let mock = Mock::start(|_| answer("ok"));
    let lab = with_dotenv(&mock, KEY);
    for words in ["record --out run", "replay run"] {
        let program = lab.puppet(words);
        program.ask(chat(PASSWORD));
        let overriding = program.send(&format!("POST {CHAT}"), &bearer(KEY), &chat("hi").to_string());
        assert_eq!(overriding.finish().status, 200);
        program.end().exits(0);
    }
    assert!(mock.count() == 2 && mock.seen().iter().all(|seen| seen.head.contains(&bearer(KEY))));
    assert!(!lab.evidence().contains(KEY) && !lab.evidence().contains(PASSWORD));
}

#[test]
fn a_key_that_the_program_prints_in_pieces_is_neither_shown_nor_stored() {
    let lab = with_dotenv(&Mock::start(|_| answer("ok")), KEY);
    lab.write("tell.sh", "head -c 25 .env; tail -c +26 .env; printf sk");
    let said = lab.audit("record --out run -- sh tell.sh").exits(3).says("OPENAI_API_KEY is taken from");
    assert!(said.out.starts_with("OPENAI_API_KEY=\"[masked]\"") && said.out.ends_with("=[masked]\nsk"), "{said:?}");
    assert!(!lab.evidence().contains(KEY));
    said.says("NO CALL").says(".env sets OPENAI_BASE_URL").says("Remove `override`");
}

#[test]
fn a_key_that_the_proxy_cannot_take_gets_the_way_out() {
    let mock = Mock::start(|_| answer("ok"));
    let mut other = with_dotenv(&mock, KEY);
    other.env = vec![("OPENAI_API_KEY".into(), format!("{KEY}2")), ("OPENAI_BASE_URL".into(), mock.url.clone())];
    for (lab, key, advice) in
        [(with_dotenv(&mock, "EMPTY"), "EMPTY", "Remove `override`"), (other, KEY, "`unset OPENAI_API_KEY`")]
    {
        let program = lab.puppet("record --out run");
        assert_eq!(program.send(&format!("POST {CHAT}"), &bearer(key), &chat("hi").to_string()).finish().status, 401);
        program.end().exits(3).says(advice);
    }
    assert_eq!(mock.count(), 0);
}

#[test]
fn a_dotenv_never_decides_where_an_exported_key_goes() {
    let mut lab = with_dotenv(&Mock::start(|_| answer("ok")), "");
    lab.env.push(("OPENAI_API_KEY".into(), KEY.into()));
    lab.audit("record --out run -- true").exits(2).says("export OPENAI_BASE_URL=");
}

#[test]
fn a_key_in_the_arguments_reaches_the_program_and_not_the_run() {
    let lab = Lab::upstream(&Mock::start(|_| answer("ok")).url);
    lab.write("keep.sh", "echo \"$@\" >given");
    let arguments = format!("--api-key {PASSWORD} --db-password=zebras {KEY} --sort-key customer_account_id");
    lab.audit(&format!("record --out run -- sh keep.sh {arguments}")).exits(3);
    assert_eq!(lab.read("given").trim(), arguments);
    let stored =
        json!(["--api-key", "[masked]", "--db-password=[masked]", "[masked]", "--sort-key", "customer_account_id"]);
    assert!(lab.evidence().contains(&stored.to_string()[1..]));
    assert!([KEY, PASSWORD, "zebras"].iter().all(|secret| !lab.evidence().contains(secret)));
}

#[test]
fn a_log_that_holds_a_key_from_the_dotenv_is_not_imported() {
    let lab = Lab::empty();
    lab.write("log.json", crate::support::logs::scored("m", json!([1])).to_string().replace("hello", PASSWORD));
    lab.audit("import inspect log.json --out before").exits(0);
    lab.write(".env", format!("DB_PASS={PASSWORD}\n"))
        .audit("import inspect log.json --out run")
        .exits(2)
        .says("DB_PASS");
    assert!(!lab.path("run").exists());
}

#[test]
fn a_study_that_holds_a_secret_of_the_dotenv_is_refused() {
    let lab = Lab::with(json!({"agent": {"system": "Log in with Zq81vKp0xLm37TwA."}}));
    lab.write(".env", "DB_PASS=Zq81vKp0xLm37TwA\n");
    lab.try_run().exits(2).says("the value of DB_PASS");
    assert!(!lab.path("run").exists());
}

#[test]
fn an_error_does_not_repeat_a_secret_of_the_dotenv() {
    let lab = Lab::empty();
    lab.write(".env", format!("DB_PASS={PASSWORD}\n"));
    let said = lab.audit(&format!("verify {PASSWORD}")).exits(2).says("[masked]");
    assert!(!said.err.contains(PASSWORD), "{said:?}");
}

#[test]
fn a_check_does_not_repeat_a_secret_of_the_dotenv_that_a_scorer_prints() {
    let lab = Lab::new();
    lab.write(".env", format!("DB_PASS={PASSWORD}\n"));
    let script = format!("cat {} >&2; exit 2", lab.path(".env").display());
    let scorer = json!({"type": "command", "command": ["sh", "-c", script], "fail_codes": [1]});
    lab.patch(json!({"workspace": {}, "scorers": {"correct": null, "s": scorer}}));
    let said = lab.audit("check study.json").exits(1).says("DB_PASS=[masked]");
    assert!(!said.out.contains(PASSWORD), "{said:?}");
}

/// Copies the study to the folder `other`, and puts a `.env` beside it there.
fn copy_study_beside_a_secret(lab: &Lab) {
    for file in ["study.json", "tasks.jsonl", "replies.jsonl"] {
        lab.write(&format!("other/{file}"), lab.read(file));
    }
    lab.write("other/.env", format!("DB_PASS={PASSWORD}\n"));
}

#[test]
fn a_reason_does_not_keep_a_secret_of_the_dotenv_beside_the_study() {
    let lab = Lab::new();
    lab.tasks(2).audit("run study.json --out run --stop-after 1").exits(3);
    lab.patch(json!({"max_attempts": 5}));
    copy_study_beside_a_secret(&lab);
    lab.audit(&format!("amend run --study other/study.json --reason {PASSWORD}")).exits(0);
    assert!(lab.evidence().contains("[masked]") && !lab.evidence().contains(PASSWORD));
}

#[test]
#[ignore = "needs Git"]
fn a_waiver_does_not_keep_a_secret_of_the_dotenv_beside_the_study() {
    let lab = Lab::new();
    copy_study_beside_a_secret(lab.tasks(2));
    lab.write("other/helper.py", "");
    for words in ["init -q", "add study.json helper.py", "commit -qm one"] {
        lab.git("other", words);
    }
    lab.audit("run other/study.json --out run --stop-after 1").exits(3);
    lab.write("other/helper.py", "changed");
    lab.audit(&format!("run other/study.json --out run --resume --accept-revision {PASSWORD}")).exits(0);
    assert!(lab.evidence().contains("[masked]") && !lab.evidence().contains(PASSWORD));

    lab.audit(&format!("submit slurm other/study.json --shards 2 --dry-run --out big --accept-revision {PASSWORD}"))
        .exits(0);
    for script in ["shard.sh", "merge.sh"].map(|name| lab.read(&format!("big.shards/{name}"))) {
        assert!(script.contains("[masked]") && !script.contains(PASSWORD), "{script}");
    }
}

#[test]
fn a_secret_is_found_wherever_it_stands_in_a_large_plan_by_a_run_and_by_a_resume() {
    let filler = "word ".repeat(150_000);
    for holder in [0, 2, 4] {
        let lab = Lab::new();
        let input = |n| if n == holder { PASSWORD } else { &filler };
        lab.rows("tasks.jsonl", (0..5).map(|n| json!({"id": format!("t{n}"), "input": input(n), "target": "42"})));
        lab.audit("run study.json --out run --stop-after 1").exits(3);
        lab.write(".env", format!("DB_PASS={PASSWORD}\n"));
        for words in ["run study.json --out other", "run study.json --out run --resume"] {
            lab.audit(words).exits(2).says("its tasks hold the value of DB_PASS");
        }
    }
}
