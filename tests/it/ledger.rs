//! Each limit, through the real program.

use serde_json::{Value, json};

use crate::support::{Lab, has};

fn run(patch: Value, replies: Value) -> Lab {
    let lab = Lab::with(patch);
    lab.script(replies).run();
    lab
}

fn caps(lab: &Lab) -> Value {
    lab.each("generation_started", "/reserved/output_tokens")
}

#[test]
fn spent_work_tokens_lead_to_the_report() {
    let lab = run(
        json!({"limits": {"tokens": 100, "report_tokens": 20, "per_call_tokens": 50}}),
        json!([{"tool": "echo", "tokens": 50}, {"tool": "echo", "tokens": 30}, {"text": "42", "tokens": 4}]),
    );
    assert_eq!(caps(&lab), json!([50, 30, 20]));
    assert_eq!(lab.each("report_started", "/limit"), json!(["tokens"]));
    has(&lab.cell(), json!({"status": "completed", "output_tokens": 84, "correct": 1}));
}

#[test]
fn without_a_report_a_spent_limit_ends_the_episode() {
    let lab = run(json!({"limits": {"tokens": 10, "report_tokens": 0}}), json!([{"tool": "echo", "tokens": 10}]));
    has(&lab.cell(), json!({"status": "tokens_exhausted", "correct": 0}));
}

#[test]
fn calls_past_the_limit_in_one_reply_are_denied() {
    let three = json!([{"name": "echo"}, {"name": "echo"}, {"name": "echo"}]);
    let lab = run(json!({"limits": {"tool_calls": 2}}), json!([{"calls": three}, "42"]));
    assert_eq!(lab.each("tool_denied", "/reason"), json!(["tool_calls"]));
    has(&lab.cell(), json!({"status": "completed", "tool_calls": 2, "calls_echo": 2}));
}

#[test]
fn a_cut_reply_never_runs_its_call() {
    let lab = run(json!({"limits": {"tokens": 32}}), json!([{"tool": "echo", "tokens": 99}]));
    has(&lab.cell(), json!({"status": "truncated", "calls_echo": 0, "violations": 1, "output_tokens": 30}));
}

#[test]
fn invalid_output_ends_the_episode_and_is_not_tried_again() {
    let arguments = |text: &str| json!({"tool": "echo", "arguments": text});
    for reply in [json!(" "), json!({"tool": "nope"}), arguments("{"), arguments("[]"), arguments(r#"{"a":1,"a":2}"#)] {
        let lab = run(json!({}), json!([reply]));
        has(&lab.cell(), json!({"status": "invalid_output", "attempts": 1, "tool_calls": 0, "correct": 0}));
    }
}

#[test]
fn a_model_that_is_told_of_its_mistakes_pays_for_them() {
    let replies = json!([{"tool": "nope"}, {"tool": "echo", "arguments": "{"}, "42"]);
    let lab = run(json!({"agent": {"on_invalid": "tell"}}), replies);
    has(&lab.cell(), json!({"status": "completed", "tool_calls": 2, "violations": 2, "calls_echo": 0}));
    lab.audit("show run t1").says("there is no such tool. The tools are: echo.");
}

#[test]
fn a_denied_verification_costs_no_tool_call() {
    let patch = json!({"limits": {"verification_runs": 1}, "tools": {"echo": {"verification": true}}});
    let lab = run(patch, json!([{"tool": "echo"}, {"tool": "echo"}, "42"]));
    has(&lab.cell(), json!({"tool_calls": 1, "verification_runs": 1, "calls_echo": 1}));
}

#[test]
fn a_restart_clears_the_messages_and_no_counter() {
    let restart = json!({"tool": "restart_session", "tokens": 5});
    let replies = json!([{"tool": "echo", "tokens": 10}, restart, restart, {"text": "42", "tokens": 1}]);
    let lab = run(json!({"limits": {"sessions": 2, "tokens": 160}}), replies);
    has(&lab.cell(), json!({"sessions": 2, "tool_calls": 3, "output_tokens": 21}));
    assert_eq!(caps(&lab), json!([150, 140, 135, 130]));
    let requests = lab.each("generation_started", "/request");
    assert!(requests[2]["keep"].as_u64() < requests[1]["keep"].as_u64());
}

#[test]
fn model_calls_input_and_cost_each_end_the_work() {
    let price = json!({"m": {"price": {"input": 1, "output": 100}}});
    for (limit, amount) in [("model_calls", json!(3)), ("input_tokens", json!(1500)), ("cost", json!(0.02))] {
        let lab = run(
            json!({"models": price, "limits": {limit: amount, "per_call_tokens": 50, "report_tokens": 0}}),
            vec![json!({"tool": "echo", "tokens": 50}); 40].into(),
        );
        assert_eq!(lab.each("outcome", "/reason"), json!([format!("the `{limit}` limit ran out")]));
        let used = lab.cell()[limit].as_f64().unwrap();
        assert!(used <= amount.as_f64().unwrap() && used > amount.as_f64().unwrap() / 2.0, "{limit}: {used}");
    }
}

#[test]
fn scorers_see_no_reasoning_and_no_earlier_reply() {
    let lab = run(json!({}), json!([{"text": "42", "tool": "echo"}, {"text": "41", "reasoning": "42"}]));
    has(&lab.cell(), json!({"status": "completed", "correct": 0}));
}

#[test]
fn a_long_episode_grows_its_journal_linearly() {
    let size = |turns: usize| {
        let replies = [vec![json!({"tool": "echo"}); turns], vec![json!("42")]].concat();
        run(json!({"limits": {"tool_calls": 999}}), replies.into()).evidence().len() as f64
    };
    let short = size(10);
    let middle = size(30);
    let long = size(50);
    assert!((long - middle) / (middle - short) < 1.02, "{short} {middle} {long}");
}
