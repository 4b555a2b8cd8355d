//! Servers that misbehave give a recorded failure or a pause, and never a score.

use serde_json::{Value, json};

use crate::support::{
    Lab, has,
    mock::{Act, Mock, answer, call, closed_port, completion},
};

#[test]
fn the_journal_holds_each_request_exactly_as_it_was_sent() {
    let mock = Mock::start(|seen| if seen.turn() < 3 { call("echo", json!({"n": seen.n})) } else { answer("42") });
    let lab = Lab::served(&mock.url);
    lab.patch(json!({"seeds": [7], "models": {"m": {"params": {"temperature": 0.1}}}})).run();
    let mut body = String::new();
    let seen = mock.seen();
    assert_eq!(seen.len(), 4);
    for (request, seen) in lab.each("generation_started", "/request").as_array().unwrap().iter().zip(&seen) {
        body.truncate(request["keep"].as_u64().unwrap() as usize);
        body += request["append"].as_str().unwrap();
        assert_eq!(body, seen.body);
        has(&seen.json, json!({"seed": 7, "temperature": 0.1, "max_tokens": 15360 - 7 * seen.n}));
    }
    for pair in seen.windows(2) {
        let [before, after] = [0, 1].map(|n| pair[n].json["messages"].as_array().unwrap());
        assert!(after.starts_with(before), "a prompt cache needs each conversation to extend the last");
    }
    assert!(seen[1].body.contains("tokens: 15353; tool calls: 39"), "the model is told what it has left");
}

#[test]
fn a_reply_that_cannot_be_believed_is_never_scored() {
    let with_usage = |usage: Value| json!({"choices": [{"message": {"content": "42"}}], "usage": usage}).to_string();
    for (body, cause, status, attempts) in [
        ("<html>42</html>".to_owned(), "not a chat completion", "unfinished", 1),
        (with_usage(Value::Null), "no usage", "unfinished", 1),
        (with_usage(json!({"prompt_tokens": 1, "completion_tokens": 0})), "impossible", "unfinished", 1),
        (completion(json!({"content": "42"}), 99_999).to_string(), "above its cap", "infrastructure_failure", 3),
    ] {
        let mock = Mock::start(move |_| Act::ok(&body));
        let lab = Lab::served(&mock.url);
        lab.patch(json!({"models": {"m": {"patience": 1}}})).try_run().exits(3).says(cause);
        has(&lab.cell(), json!({"status": status, "attempts": attempts, "correct": null}));
        assert_eq!(lab.findings("run", 3), ["incomplete_run"]);
        lab.audit("analyze run").exits(1).says(if status == "unfinished" { "missing_cells" } else { "failed_cells" });
    }
}

#[test]
fn a_request_of_unknown_fate_is_repeated_and_stays_on_the_books() {
    let mock = Mock::start(|seen| match seen.n {
        0 => Act::Drop,
        1 => Act::error(500, "oops"),
        _ => answer("42"),
    });
    let lab = Lab::served(&mock.url);
    has(&lab.run().cell(), json!({"correct": 1, "attempts": 1, "output_tokens": 5, "unsettled_tokens": 2 * 15360}));
    assert_eq!(lab.each("generation_finished", "/try"), json!([1, 2, 3]));
    assert!(mock.seen().iter().all(|seen| seen.body == mock.seen()[0].body));
}

#[test]
fn a_server_that_hangs_leaves_the_cell_open() {
    let mock = Mock::start(|_| Act::Hang);
    let lab = Lab::served(&mock.url);
    lab.patch(json!({"max_attempts": 1, "models": {"m": {"timeout": 0.2, "retries": 0}}}));
    lab.try_run().exits(3).says("no answer within 0.2 seconds");
    has(&lab.cell(), json!({"status": "unfinished", "correct": null, "unsettled_tokens": 15360}));
}

#[test]
fn the_episodes_deadline_is_an_outcome_and_its_call_stays_unsettled() {
    let mock = Mock::start(|_| Act::Hang);
    let lab = Lab::served(&mock.url);
    lab.patch(json!({"limits": {"seconds": 0.2}})).run();
    has(&lab.cell(), json!({"status": "time_exhausted", "correct": 0, "unsettled_tokens": 15360}));
    assert_eq!(lab.each("generation_finished", "/response/cancelled/confirmed"), json!([false]));
}

#[test]
fn a_busy_server_is_tried_again_at_no_cost() {
    let mock = Mock::start(|seen| [429, 503, 529].get(seen.n).map_or_else(|| answer("42"), |&s| Act::error(s, "busy")));
    let lab = Lab::served(&mock.url);
    has(&lab.run().cell(), json!({"correct": 1, "attempts": 1, "unsettled_tokens": 0}));
    assert_eq!(lab.each("generation_finished", "/settlement"), json!(["released", "released", "released", "settled"]));
}

#[test]
fn a_server_that_is_down_pauses_the_run_until_it_is_up() {
    let (_socket, url) = closed_port();
    let lab = Lab::served(&url);
    lab.tasks(9).patch(json!({"models": {"m": {"patience": 0.1}}}));
    has(&lab.json("run study.json --out run", 3), json!({"pause": "unavailable", "scored": 0, "failed": 0}));
    lab.audit("analyze run").exits(1).says("missing_cells");
    let mock = Mock::start(|_| answer("42"));
    lab.patch(json!({"models": {"m": {"base_url": mock.url}}})).resume().exits(0);
    assert!(lab.cells().iter().all(|cell| cell["attempts"] == 1 && cell["correct"] == 1));
    lab.audit("verify run").exits(0);
}

#[test]
fn a_refused_key_pauses_the_run_at_once() {
    let mock = Mock::start(|_| Act::error(401, "bad key"));
    let lab = Lab::served(&mock.url);
    lab.tasks(9).audit("run study.json --out run -j1").exits(3).says("PAUSED (blocked)").says("HTTP 401: bad key");
    assert_eq!(mock.seen().len(), 1);
}

#[test]
fn a_redirect_is_not_followed() {
    let elsewhere = Mock::start(|_| answer("42"));
    let location = format!("location: {}/chat/completions\r\n", elsewhere.url);
    let mock = Mock::start(move |_| Act::Send(307, location.clone(), String::new()));
    Lab::served(&mock.url).try_run().exits(3).says("HTTP 307");
    assert_eq!(elsewhere.seen().len(), 0);
}

#[test]
fn a_full_context_is_an_outcome() {
    let mock = Mock::start(|_| Act::error(400, "This model's maximum context length is 8 tokens"));
    has(&Lab::served(&mock.url).run().cell(), json!({"status": "context_exhausted", "correct": 0, "attempts": 1}));
}

#[test]
fn jobs_run_at_once() {
    // No reply comes before all six requests have.
    let barrier = std::sync::Barrier::new(6);
    let mock = Mock::start(move |_| {
        barrier.wait();
        answer("42")
    });
    let lab = Lab::served(&mock.url);
    lab.tasks(12).patch(json!({"models": {"m": {"timeout": 20, "retries": 0}}, "max_attempts": 1}));
    lab.audit("-v run study.json --out run --jobs 6").exits(0).says("t12/m/default/0");
}
