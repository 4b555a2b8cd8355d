//! Servers that fail for a while, and models that change.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use serde_json::json;

use crate::{
    providers::stamps,
    support::{
        Lab, has,
        mock::{Act, Mock, Seen, answer, call, completion},
    },
};

fn three_turns(seen: &Seen) -> Act {
    if seen.turn() < 2 { call("echo", json!({})) } else { answer("42") }
}

/// A server that goes down at its fifth request, and is up again once it has failed three probes.
fn with_outage(failure: impl Fn() -> Act + Clone + Send + Sync + 'static) -> Mock {
    let probes_left = Arc::new(AtomicUsize::new(0));
    let fail_probe = failure.clone();
    let left = probes_left.clone();
    Mock::with_preflight(
        move |seen| match seen.body.is_empty() {
            true => Act::error(404, ""),
            false if left.fetch_update(SeqCst, SeqCst, |n| n.checked_sub(1)).is_ok() => fail_probe(),
            false => answer("OK"),
        },
        move |seen| {
            if seen.n == 4 {
                probes_left.store(3, SeqCst);
            }
            if probes_left.load(SeqCst) > 0 { failure() } else { three_turns(seen) }
        },
    )
}

#[test]
fn an_outage_of_any_status_is_waited_out_by_a_probe() {
    for status in [200, 400, 410, 418, 500, 502, 503, 504, 522] {
        let mock = with_outage(move || Act::Send(status, "retry-after: 0\r\n".into(), "<html>Down</html>".into()));
        let lab = Lab::served(&mock.url);
        lab.tasks(3).patch(json!({"max_attempts": 1, "models": {"m": {"retries": 1}}}));
        has(&lab.json("run study.json --out run -j1", 0), json!({"scored": 3, "failed_attempts": 0}));
        assert_eq!(mock.count(), 3 * 3 + 1, "{status}");
        assert!(lab.cells().iter().all(|cell| cell["correct"] == 1));
        lab.audit("replay run").exits(0);
    }
}

#[test]
fn an_outage_of_blank_replies_is_no_score() {
    let blank = || Act::ok(completion(json!({"content": ""}), 0));
    let mock = with_outage(blank);
    let lab = Lab::served(&mock.url);
    assert_eq!(lab.tasks(3).run().query("select sum(correct) from cells"), json!([[3]]));
    lab.audit("replay run").exits(0);

    // If the probe gets a reply, the silence was the model's.
    let mock = Mock::start(move |_| blank());
    has(&Lab::served(&mock.url).run().cell(), json!({"correct": 0, "attempts": 1}));
    assert_eq!(mock.count(), 1);
}

#[test]
fn one_garbled_reply_costs_one_request_and_not_the_episode() {
    let mock = Mock::start(|seen| if seen.n == 2 { Act::ok("{}") } else { three_turns(seen) });
    has(&Lab::served(&mock.url).run().cell(), json!({"correct": 1, "attempts": 1}));
    assert_eq!(mock.count(), 3 + 1);
}

#[test]
fn while_a_server_fails_only_the_requests_in_flight_are_lost() {
    let mock = with_outage(|| Act::error(500, "down"));
    let lab = Lab::served(&mock.url);
    lab.tasks(8).patch(json!({"budget": {"tokens": 200_000}})).run();
    assert!((25..=28).contains(&mock.count()), "{}", mock.count());
}

#[test]
fn an_outage_past_the_patience_pauses_the_run_and_uses_no_attempt() {
    let is_down = Arc::new(AtomicBool::new(false));
    let down = is_down.clone();
    let goes_down = is_down.clone();
    let mock = Mock::with_preflight(
        move |seen| if seen.body.is_empty() || down.load(SeqCst) { Act::error(502, "") } else { answer("OK") },
        move |seen| {
            goes_down.fetch_or(seen.n == 2, SeqCst);
            if goes_down.load(SeqCst) { Act::error(502, "") } else { three_turns(seen) }
        },
    );
    let lab = Lab::served(&mock.url);
    lab.patch(json!({"max_attempts": 1, "models": {"m": {"patience": 0.3}}}));
    has(&lab.json("run study.json --out run", 3), json!({"pause": "unavailable", "failed_attempts": 0}));
    is_down.store(false, SeqCst);
    lab.resume().exits(0);
    assert_eq!(mock.count(), 4);
    lab.audit("verify run").exits(0);
}

#[test]
fn a_request_that_always_fails_is_set_aside_and_the_others_go_on() {
    for jobs in [1, 4] {
        let is_cured = Arc::new(AtomicBool::new(false));
        let cured = is_cured.clone();
        let mock = Mock::start(move |seen| match seen.body.contains("Task 1?") && seen.turn() == 2 {
            true if !cured.load(SeqCst) => Act::error(500, "poison"),
            _ => three_turns(seen),
        });
        let lab = Lab::served(&mock.url);
        lab.tasks(6).patch(json!({"models": {"m": {"patience": 0.5}}}));
        let summary = lab.json(&format!("run study.json --out run -j{jobs}"), 3);
        has(&summary, json!({"pause": "unavailable", "scored": 5, "failed_attempts": 0}));
        let before = mock.count();
        is_cured.store(true, SeqCst);
        lab.resume().exits(0);
        assert_eq!(mock.count(), before + 1);
    }
}

#[test]
fn an_amendment_can_explain_a_request_that_always_fails() {
    let mock = Mock::start(|_| Act::error(500, "the grammar broke"));
    let lab = Lab::served(&mock.url);
    lab.patch(json!({"models": {"m": {"patience": 0.1}}})).try_run().exits(3).says("keeps failing");
    let before = mock.count();
    lab.patch(json!({"meanings": {"grammar broke": "invalid_output"}}));
    lab.audit("amend run --study study.json --reason grammar").exits(0);
    lab.resume().exits(0);
    has(&lab.cell(), json!({"status": "invalid_output", "correct": 0}));
    assert_eq!(mock.count(), before);
    lab.audit("verify run").exits(0);
}

#[test]
#[ignore = "needs Python"]
fn an_outside_agent_never_sees_an_outage() {
    for status in [400, 500] {
        let mock = with_outage(move || Act::error(status, "down"));
        let lab = crate::roles::asking(&mock, &["own"; 6]);
        has(&lab.run().cell(), json!({"status": "completed", "attempts": 1, "model_calls": 6}));
        assert_eq!(mock.count(), 7);
    }
    for status in [429, 502] {
        let mock =
            Mock::start(move |seen| if (1..4).contains(&seen.n) { Act::error(status, "") } else { answer("42") });
        let lab = crate::roles::asking(&mock, &["own", "own"]);
        has(&lab.run().cell(), json!({"status": "completed", "correct": 1, "attempts": 1, "model_calls": 2}));
        lab.audit("replay run --rerun-tools --study study.json").exits(0);
    }
}

/// A server whose model is called `other` while the flag is set, which its second request does.
fn with_moving_alias() -> (Mock, Arc<AtomicBool>) {
    let has_moved = Arc::new(AtomicBool::new(false));
    let named = |moved: &AtomicBool, act| match act {
        Act::Send(status, head, body) if moved.load(SeqCst) => Act::Send(status, head, body.replace("mock", "other")),
        act => act,
    };
    let moved = has_moved.clone();
    let moves = has_moved.clone();
    let mock = Mock::with_preflight(
        move |seen| match seen.body.is_empty() {
            true => Act::error(404, ""),
            false => named(&moved, Act::ok(completion(json!({"content": "OK"}), 1))),
        },
        move |seen| {
            moves.fetch_or(seen.n == 1, SeqCst);
            named(&moves, three_turns(seen))
        },
    );
    (mock, has_moved)
}

#[test]
fn an_alias_that_moves_pauses_the_run_at_once_and_costs_one_call() {
    for is_waived in [false, true] {
        let (mock, has_moved) = with_moving_alias();
        let lab = Lab::served(&mock.url);
        let summary = lab.tasks(2).json("run study.json --out run -j1", 3);
        has(&summary, json!({"pause": "model_changed", "failed_attempts": 0}));
        lab.resume().exits(3).says("has changed");
        if is_waived {
            lab.patch(json!({"analysis": {"waive": {"model": "the alias has moved"}}}));
            lab.audit("amend run --study study.json --reason alias").exits(0);
        } else {
            has_moved.store(false, SeqCst);
        }
        let stamp = if is_waived { "model_waived" } else { "model_changed" };
        for command in ["run study.json --out run --resume", "verify run", "analyze run"] {
            let output = lab.json(command, 0);
            let about_it =
                stamps(&output).into_iter().filter(|code| code.starts_with("model_") || code.starts_with("not_"));
            assert_eq!(Vec::from_iter(about_it), [stamp], "{command}");
        }
        assert_eq!(mock.count(), 2 * 3 + 1);
    }
}

#[test]
fn masking_never_turns_an_answer_into_a_zero() {
    let mock = Mock::start(|seen| match seen.body.contains("Task 1?") {
        true => answer("It is fake-42-a1b2c3d4e5f6g7"),
        false => answer("It is 42, not fake-42-a1b2c3d4e5f6g7"),
    });
    let mut lab = Lab::served(&mock.url);
    lab.env.push(("MY_API_KEY".into(), "fake-42-a1b2c3d4e5f6g7".into()));
    lab.tasks(2).try_run().exits(3).says("a secret was masked in the answer").says("wrote or read in 1 cell");
    let cells = lab.cells();
    has(&cells[0], json!({"status": "scoring_failure", "correct": null}));
    has(&cells[1], json!({"correct": 1}));
    assert!(stamps(&lab.json("verify run", 3)).contains(&"masked"));
}
