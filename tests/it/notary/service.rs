//! What a notary refuses.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{PROVIDERS_KEY, Setting};
use crate::support::{
    Lab, Said, has,
    mock::{Act, Mock, answer},
    notary::Notary,
};

const RUN: &str = "0123456789abcdef0123456789abcdef";
const PLACE: &str = "0123456789abcdef.1.1.1";
const BODY: &str = r#"{"model":"mock","max_tokens":9,"messages":[]}"#;

/// A client that writes its own requests.
struct Raw<'a> {
    setting: &'a Setting,
    token: String,
}

impl Raw<'_> {
    fn ask(&self, start: &str, body: &str) -> u16 {
        self.setting.notary.ask(start, &[("sealrun-token", &self.token)], body).0
    }

    fn open(&self) -> u16 {
        let opening = json!({"run": RUN, "key": "1".repeat(64), "study": "raw", "plan": "2".repeat(64), "registration": null, "shard": null});
        self.ask("POST /runs", &opening.to_string())
    }

    /// `more` are further headers, of which a later one takes an earlier one's place.
    fn call(&self, more: &[(&str, &str)], body: &str) -> (u16, String, String) {
        let address = format!("{}/chat/completions", self.setting.mock.url);
        let usual = [("sealrun-token", &*self.token), ("sealrun-address", &address), ("sealrun-place", PLACE)];
        let headers: indexmap::IndexMap<_, _> = usual.iter().chain(more).copied().collect();
        self.setting.notary.ask(&format!("POST /runs/{RUN}/call"), &Vec::from_iter(headers), body)
    }
}

fn opened(setting: &Setting) -> Raw<'_> {
    let raw = Raw { setting, token: setting.lab.env[0].1.clone() };
    assert_eq!(raw.open(), 200);
    raw
}

#[test]
fn only_its_log_is_public_and_no_client_can_touch_anothers_run() {
    let mut setting = Setting::new(|_| answer("42"));
    let token = setting.lab.become_client("--name other");
    let own = opened(&setting);
    let close = json!({"root": "3".repeat(64)}).to_string();
    let of_run = ["POST /runs/@/call", "POST /runs/@/end", "GET /runs/@/receipts/0", "POST /runs/@/close"]
        .map(|it| it.replace('@', RUN));
    let other = Raw { setting: &setting, token };
    for token in ["", "notary.author.", "notary../clients/author.x", &own.token[..own.token.len() - 1]] {
        let stranger = Raw { setting: &setting, token: token.into() };
        for start in of_run.iter().map(String::as_str).chain(["GET /about", "GET /page", "POST /runs", "GET /"]) {
            assert_eq!(stranger.ask(start, ""), 401, "{start}");
        }
        assert_eq!(
            ["GET /log/checkpoint", "GET /log/entries/0", "GET /log/consistency/1/1"].map(|it| stranger.ask(it, "")),
            [200; 3]
        );
    }
    assert!(of_run.iter().all(|start| other.ask(start, &close) == 404) && other.open() == 409);
    assert_eq!(
        (own.call(&[], BODY).0, own.ask(&of_run[3], &close), own.ask("GET /log/consistency/0/9", "")),
        (200, 409, 400)
    );
    setting.lab.audit("notary revoke --dir desk --name author").exits(0);
    assert_eq!(own.call(&[], BODY).0, 401);
    let token = setting.lab.audit("notary token --dir desk --name author").exits(0).out.trim().into();
    assert_eq!(Raw { token, ..own }.call(&[], BODY).0, 200);
    setting.lab.audit("notary token --dir desk --name author").exits(2).says("has a token already");
}

#[test]
fn it_forwards_only_to_its_upstreams_and_their_known_routes() {
    let setting = Setting::new(|_| answer("42"));
    let elsewhere = Mock::with_preflight(|_| panic!("it was reached"), |_| answer("42"));
    let own = opened(&setting);
    let root = setting.mock.url.trim_end_matches("/v1");
    let other = elsewhere.url.trim_start_matches("http://");
    for (address, status) in [
        (format!("{}/chat/completions", elsewhere.url), 403),
        (format!("{root}@{other}/chat/completions"), 403),
        (format!("{root}0/v1/chat/completions"), 403),
        (format!("{root}/v1/files"), 404),
        (format!("{root}/admin/../v1/chat/completions"), 404),
        (format!("{root}/v1/files?/chat/completions"), 404),
    ] {
        assert_eq!(own.call(&[("sealrun-address", &address)], BODY).0, status, "{address}");
    }
    assert_eq!(own.call(&[("sealrun-place", "check")], BODY).0, 400);
    assert_eq!(own.call(&[("sealrun-place", "anywhere")], BODY).0, 400);
    assert_eq!(own.call(&[("content-length", "40000000")], "").0, 413);
    for body in [
        r#"{"max_tokens":1,"MAX_TOKENS":5000}"#,
        r#"{"model":"weak","model":"strong"}"#,
        r#"{"previous_response_id":"resp_1"}"#,
        r#"{"input":[{"id":"msg_1"}]}"#,
        r#"{"messages":[{"content":[{"file":{"file_id":"file-0123456789abcdef"}}]}]}"#,
    ] {
        assert_eq!(own.call(&[], body).0, 403, "{body}");
    }
    assert_eq!((setting.mock.count(), elsewhere.count()), (0, 0));
    own.call(&[("x-upstream-model", "stronger"), ("authorization", "Bearer own")], BODY);
    assert!(["stronger", "Bearer own"].iter().all(|word| !setting.mock.seen()[0].head.contains(word)));
}

#[test]
fn a_providers_key_that_an_error_quotes_is_masked_before_it_is_signed_for() {
    let setting = Setting::new(|seen| match seen.n {
        0 => Act::error(429, &format!("Slow down, {PROVIDERS_KEY}")),
        _ => answer("42"),
    });
    setting.audit("run study.json --out run").exits(0);
    assert!(setting.lab.evidence().contains("Slow down, [masked]"));
    setting.report("run", 0);
}

#[test]
fn a_second_draw_names_the_first_and_a_lost_reply_is_given_again() {
    let setting = Setting::new(|seen| answer(&format!("Draw {}", seen.n)));
    let own = opened(&setting);
    let next = "0123456789abcdef.1.1.2";
    own.call(&[], BODY);
    let (_, head, body) = own.call(&[("sealrun-place", next), ("sealrun-lost", PLACE)], BODY);
    assert!(head.contains("sealrun-number: 1") && body.contains("Draw 0"));
    assert!(own.call(&[("sealrun-place", next)], BODY).2.contains("Draw 1"));
    let receipts = setting.lab.read(&format!("desk/runs/{RUN}.receipts"));
    let second: Value = crate::support::notary::said("receipt", receipts.lines().nth(1).unwrap());
    has(&second, json!({"number": 2, "earlier": 1, "place": next}));
}

#[test]
fn a_clients_budget_holds_over_runs_and_restarts() {
    let mut setting = Setting::with_client("--name author --tokens 59", |_| answer("42"));
    setting.lab.tasks(9).patch(json!({"limits": {"tokens": 40, "report_tokens": 0}}));
    setting.audit("run study.json --out run --jobs 1").exits(3).says("doesn't fit your budget");
    assert_eq!(setting.mock.count(), 3);
    setting.notary.restart(&setting.lab, &setting.mock.url);
    setting.audit("run study.json --out other --jobs 1").exits(3).says("doesn't fit your budget");
    assert_eq!(setting.mock.count(), 3);
    let own = opened(&setting);
    assert!(own.call(&[], r#"{"messages":[]}"#).2.contains("nothing bounds this call"));
    setting.lab.audit("notary limit --dir desk --name author --tokens 1000").exits(0);
    setting.audit("run study.json --out run --resume").exits(0);
    setting.report("run", 0);
    setting.lab.audit("notary limit --dir desk --name author --per-second 1").exits(0);
    assert!((0..100).any(|_| own.ask("GET /about", "") == 429));
}

#[test]
fn it_does_not_start_in_the_clear_twice_or_with_files_missing() {
    let mut setting = Setting::new(|_| answer("42"));
    let serve = format!("notary serve --dir desk --upstream {} --listen", setting.mock.url);
    let refused = |lab: &Lab, more: &str, says| drop(lab.audit(&format!("{serve} {more}")).exits(2).says(says));
    refused(&setting.lab, "0.0.0.0:0", "in the clear");
    refused(&setting.lab, "127.0.0.1:0", "another notary is serving");
    refused(&setting.lab, &format!("127.0.0.1:0 --upstream NOT_SET={}", setting.mock.url), "NOT_SET, which is not set");
    opened(&setting).call(&[], BODY);
    setting.notary.kill();
    let calls = format!("desk/runs/{RUN}.calls");
    setting.lab.write(&calls, "");
    refused(&setting.lab, "127.0.0.1:0", "damaged");
    std::fs::remove_file(setting.lab.path("desk/signing.key")).unwrap();
    refused(&setting.lab, "127.0.0.1:0", "its key is gone");
}

#[test]
#[ignore = "needs OpenSSL"]
fn it_serves_over_tls() {
    let mock = Mock::start(|_| answer("42"));
    let mut lab = Lab::served(&mock.url);
    let words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=notary \
                 -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    Said::from(Command::new("openssl").args(words.split_whitespace()).current_dir(lab.path("")).output().unwrap())
        .exits(0);
    lab.become_client("");
    let serve = format!(
        "notary serve --dir desk --upstream {} --listen 127.0.0.1:0 --tls-certificate cert.pem --tls-key key.pem",
        mock.url
    );
    let notary = Notary::of(lab.command(&serve).stderr(Stdio::null()));
    assert!(notary.url.starts_with("https://"));
    let run = format!("run study.json --out run --notary-url {}", notary.url);
    lab.audit(&run).exits(2).says("certificate");
    // As a model's server it refuses every call, which only shows once its certificate has been accepted.
    let direct = Lab::served(&format!("{}/v1", notary.url));
    direct.patch(json!({"models": {"m": {"patience": 0.001}}})).try_run().says("certificate");
    let said = Said::from(
        direct.command("run study.json --out trusting").env("SSL_CERT_FILE", lab.path("cert.pem")).output().unwrap(),
    );
    assert!(!said.says("HTTP 40").err.contains("certificate"));
    lab.env.push(("SSL_CERT_FILE".into(), "cert.pem".into()));
    lab.audit(&run).exits(0);
    lab.audit(&format!("verify run --notary {}", notary.fingerprint)).exits(0);
}
