//! The run's budget, and the bill after crashes.

use std::{
    collections::HashMap,
    process::Stdio,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{
    Lab, forge, has,
    mock::{Act, Mock, Seen, answer, call, completion},
};

/// A seeded number below `n`.
fn draw(seed: impl std::fmt::Display, n: u64) -> u64 {
    u64::from_le_bytes(Sha256::digest(seed.to_string())[..8].try_into().unwrap()) % n
}

/// A provider that bills each request which reaches it, be its reply heard or not.
#[derive(Default)]
struct Provider {
    output: AtomicU64,
    input: AtomicU64,
    /// How often each request was billed.
    bodies: Mutex<HashMap<String, u64>>,
}

impl Provider {
    /// With `faults`, some requests are refused for free, and some are billed and then lost.
    fn start(turns: usize, faults: bool) -> (Arc<Self>, Mock) {
        let provider = Arc::new(Self::default());
        let books = provider.clone();
        let probed = provider.clone();
        let preflight = move |seen: &Seen| {
            if seen.body.is_empty() { Act::error(404, "") } else { probed.bill(json!({"content": "OK"}), 2) }
        };
        let mock = Mock::with_preflight(preflight, move |seen| {
            let fate = if faults { draw(seen.n, 12) } else { 2 };
            if fate == 0 {
                return Act::error(429, "busy");
            }
            *books.bodies.lock().unwrap().entry(seen.body.clone()).or_default() += 1;
            let calls = json!([{"id": "c", "function": {"name": "echo", "arguments": "{}"}}]);
            let message = if seen.turn() + 1 < turns { json!({"tool_calls": calls}) } else { json!({"content": "42"}) };
            let reply = books.bill(message, 1 + draw(&seen.body, seen.json["max_tokens"].as_u64().unwrap()));
            std::thread::sleep(Duration::from_millis(draw(seen.n, 20)));
            if fate == 1 { Act::Drop } else { reply }
        });
        (provider, mock)
    }

    fn bill(&self, message: Value, tokens: u64) -> Act {
        self.output.fetch_add(tokens, Relaxed);
        self.input.fetch_add(20, Relaxed);
        Act::ok(completion(message, tokens))
    }
}

/// Starts or resumes the run, and kills it at a drawn moment. Tells whether it was still going.
fn kill_once(lab: &Lab, jobs: u32, round: u64, mock: &Mock) -> bool {
    let resume = if lab.path("run").exists() { " --resume" } else { "" };
    let before = mock.count();
    let mut command = lab.command(&format!("run study.json --out run -j{jobs}{resume}"));
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    // Three kills in four wait for the work to be under way. The others fall into the start or the recovery.
    while !round.is_multiple_of(4) && mock.count() == before && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(1));
    }
    std::thread::sleep(Duration::from_micros(draw(round, 60_000)));
    child.kill().unwrap();
    let status = child.wait().unwrap();
    assert!(matches!(status.code(), None | Some(0 | 3)), "round {round}: {status}");
    status.code().is_none()
}

/// The settled and the unsettled output tokens of the episodes and the probes.
fn books(report: &Value) -> [u64; 2] {
    ["output_tokens", "unsettled_tokens"]
        .map(|kind| ["usage", "preflight_usage"].iter().map(|part| report[part][kind].as_u64().unwrap()).sum())
}

fn survive_kills(kills: u64) {
    let (provider, mock) = Provider::start(4, false);
    let lab = Lab::served(&mock.url);
    lab.tasks(3 * kills as usize).patch(json!({"limits": {"per_call_tokens": 50}, "max_attempts": 1}));
    assert!((0..kills).all(|round| kill_once(&lab, 3, round, &mock)), "the run was done before its last kill");
    lab.resume().exits(0);
    let report = lab.json("verify run", 0);
    let bill = provider.output.load(Relaxed);
    let [settled, unsettled] = books(&report);
    assert!((settled..=settled + unsettled).contains(&bill), "{settled} {bill} {unsettled}");
    let bodies = provider.bodies.lock().unwrap();
    let repeats = bodies.values().map(|n| n - 1).sum::<u64>();
    let in_flight = report["usage"]["unsettled_calls"].as_u64().unwrap();
    assert_eq!([bodies.len() as u64, report["usage"]["model_calls"].as_u64().unwrap()], [12 * kills; 2]);
    assert!(0 < repeats && repeats <= in_flight && in_flight <= 3 * kills, "{repeats} {in_flight}");
    assert!(lab.cells().iter().all(|cell| cell["correct"] == 1 && cell["attempts"] == 1));
    println!(
        "{kills} kills: settled {settled} <= bill {bill} <= {}; {repeats} repeats of {in_flight} calls in flight",
        settled + unsettled
    );
}

#[test]
fn after_kills_the_books_bracket_the_bill_and_only_calls_in_flight_are_repeated() {
    survive_kills(16);
}

#[test]
#[ignore = "takes minutes"]
fn the_same_after_two_hundred_kills() {
    survive_kills(200);
}

#[test]
fn sixty_four_jobs_with_retries_and_kills_never_pass_the_budget() {
    // $1 for a million input tokens, and $1,000 for a million output tokens.
    for (budget, bound) in [(json!({"tokens": 15_000}), 15_000), (json!({"cost": 15.0}), 15_000_000)] {
        let (provider, mock) = Provider::start(3, true);
        let lab = Lab::served(&mock.url);
        let model = json!({"price": {"input": 1, "output": 1000}, "retries": 9});
        lab.tasks(400).patch(json!({"limits": {"per_call_tokens": 50}, "models": {"m": model}, "budget": budget}));
        assert!((1..=3).all(|round| kill_once(&lab, 64, round, &mock)));
        assert_eq!(lab.json("run study.json --out run --resume -j64", 3)["pause"], "budget");
        let output = provider.output.load(Relaxed);
        let input = provider.input.load(Relaxed);
        let bill = if budget.get("cost").is_some() { output * 1000 + input } else { output };
        assert!(bill <= bound, "{bill}");
        assert_eq!(lab.findings("run", 3), ["incomplete_run"]);
        let [settled, unsettled] = books(&lab.json("verify run", 3));
        assert!(settled + unsettled > 14_500, "the run paused with much of its budget idle: {settled} + {unsettled}");
    }
}

fn paused_by_budget() -> (Lab, Mock) {
    let mock = Mock::start(|seen| if seen.turn() == 0 { call("echo", json!({})) } else { answer("42") });
    let lab = Lab::served(&mock.url);
    lab.tasks(4).patch(json!({"limits": {"per_call_tokens": 10}, "budget": {"tokens": 44}}));
    lab.audit("run study.json --out run -j1")
        .exits(3)
        .says("the budget's `tokens` is 44, and the next request could take the run to 46");
    (lab, mock)
}

#[test]
fn a_spent_budget_pauses_and_a_raised_one_goes_on_inside_the_episode() {
    let (lab, mock) = paused_by_budget();
    lab.resume().exits(3).says("PAUSED (budget)");
    assert_eq!(mock.count(), 5);
    lab.patch(json!({"budget": {"tokens": 1000}})).resume().exits(0);
    assert_eq!((mock.count(), lab.json("verify run", 0)["usage"]["output_tokens"].take()), (8, 48.into()));
}

#[test]
fn verify_finds_a_budget_or_a_grant_that_did_not_hold() {
    for (from, to) in [
        (r#""budget":{"tokens":44}"#, r#""budget":{"tokens":38}"#),
        (r#""total":{"tokens":2"#, r#""total":{"tokens":"#),
        (r#""spent":{"tokens":7"#, r#""spent":{"tokens":0"#),
    ] {
        let (lab, _mock) = paused_by_budget();
        forge::reseal(lab.edit("run/run.jsonl", from, to));
        assert_eq!(lab.findings("run", 1)[0], "budget_exceeded", "{to}");
    }
}

#[test]
fn a_models_concurrency_is_kept_whatever_the_jobs() {
    let now = AtomicU64::new(0);
    let most = Arc::new(AtomicU64::new(0));
    let peak = most.clone();
    let mock = Mock::start(move |_| {
        peak.fetch_max(now.fetch_add(1, Relaxed) + 1, Relaxed);
        std::thread::sleep(Duration::from_millis(20));
        now.fetch_sub(1, Relaxed);
        answer("42")
    });
    let lab = Lab::served(&mock.url);
    lab.tasks(16).patch(json!({"models": {"m": {"rate": {"concurrency": 2, "requests_per_minute": 60_000}}}}));
    lab.audit("run study.json --out run -j16").exits(0);
    assert!(most.load(Relaxed) <= 2);
}

#[test]
fn a_dry_run_bounds_what_the_real_one_spends() {
    let lab = Lab::with(
        json!({"models": {"m": {"price": {"input": 1, "output": 5}}}, "limits": {"tokens": 320, "tool_calls": 3}}),
    );
    let replies = [vec![json!({"tool": "echo", "tokens": 100}); 3], vec![json!({"text": "42", "tokens": 20})]].concat();
    lab.tasks(2)
        .script(replies.into())
        .patch(json!({"tools": {"echo": {"command": ["sh", "-c", "yes | head -c 99999"]}}}));
    let worst = lab.audit("run study.json --dry-run --json").exits(0).out.parse::<Value>().unwrap()["worst"].take();
    assert!(!lab.path("run").exists());
    let usage = lab.run().json("verify run", 0)["usage"].take();
    has(&worst, json!({"tokens": 640}));
    assert_eq!(usage["output_tokens"], 640);
    assert!(["input_tokens", "cost_nanos"].iter().all(|kind| usage[kind].as_u64() < worst[kind].as_u64()));
}

#[test]
fn a_dry_run_counts_the_requests_of_an_episode_that_must_first_make_its_workspace() {
    let lab = Lab::with(json!({"workspace": {"files": {"a": "b"}}}));
    let forecast: serde_json::Value = lab.audit("run study.json --dry-run --json").exits(0).out.parse().unwrap();
    assert_eq!(forecast["worst"]["tokens"], 16384);
}

#[test]
fn a_dry_run_refuses_a_budget_that_allows_no_request() {
    let lab = Lab::with(json!({"budget": {"tokens": 1000}}));
    lab.audit("run study.json --dry-run").exits(2).says("per_call_tokens");
    lab.patch(json!({"limits": {"per_call_tokens": 1000}})).audit("run study.json --dry-run").exits(0);
}
