//! An outside agent that uses a second model, and one whose cap the proxy must fit.

use serde_json::{Value, json};

use crate::{
    providers::{caps::vllm, stopped},
    support::{
        Lab, has,
        mock::{Act, Mock, answer},
        near,
    },
};

/// Asks each model that its arguments name, in turn.
const AGENT: &str = r#"
import json, os, sys, urllib.request
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
for model in sys.argv[1:]:
    body = json.dumps({"model": model, "messages": [{"role": "user", "content": "Hello"}]}).encode()
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    route = "/embeddings" if model == "embedder" else "/chat/completions"
    opener.open(urllib.request.Request(os.environ["OPENAI_BASE_URL"] + route, body, headers)).read()
"#;

pub fn asking(mock: &Mock, models: &[&str]) -> Lab {
    let lab = Lab::served(&mock.url);
    let command: Value = ["python3", "agent.py"].iter().chain(models).copied().collect();
    lab.write("agent.py", AGENT)
        .patch(json!({"tools": null, "agent": {"command": command}, "sandbox": {"type": "none"}}));
    lab
}

#[test]
#[ignore = "needs Python"]
fn a_role_is_played_by_its_own_model_and_metered_apart() {
    let tested = Mock::start(|_| answer("42"));
    let small = Mock::start(|_| answer("Thank you"));
    let lab = asking(&tested, &["own", "customer", "customer"]);
    let model = json!({"base_url": small.url, "model": "tiny", "agent": false});
    lab.patch(json!({"models": {"small": model}, "agent": {"roles": {"customer": "small"}}})).run();
    has(&lab.cell(), json!({"correct": 1, "output_tokens": 5, "role_output_tokens": 10, "role_input_tokens": 40}));
    assert_eq!((tested.count(), small.count(), &small.seen()[0].json["model"]), (1, 2, &json!("tiny")));
    assert_eq!(lab.json("verify run", 0)["usage"]["output_tokens"], 15);
    lab.audit("replay run --rerun-tools --study study.json").exits(0);
}

#[test]
#[ignore = "needs Python"]
fn a_second_model_without_a_role_is_refused_by_name() {
    let mock = Mock::start(|_| answer("42"));
    let lab = asking(&mock, &["own", "customer"]);
    lab.tasks(3).audit("run study.json --out run -j1").exits(3).says("also for `customer`").says("roles = {");
    assert_eq!(mock.count(), 1);
    assert!(lab.cells().iter().all(|cell| cell["correct"].is_null()));
}

#[test]
#[ignore = "needs Python"]
fn a_programs_cap_is_fitted_without_its_noticing() {
    let mock = vllm(8192, false);
    let lab = asking(&mock, &["own"]);
    has(&lab.run().cell(), json!({"status": "completed", "correct": 1, "attempts": 1, "unsettled_tokens": 0}));
    assert_eq!(lab.each("request_finished", "/resent")[0], true);
    lab.audit("replay run --rerun-tools --study study.json").exits(0);
}

fn with_customer(tested: &Mock, customer: &Mock, models: &[&str]) -> Lab {
    let lab = asking(tested, models);
    let model = json!({"base_url": customer.url, "model": "tiny", "agent": false});
    lab.patch(json!({"models": {"small": model}, "agent": {"roles": {"customer": "small"}}}));
    lab
}

#[test]
#[ignore = "needs Python"]
fn a_filter_or_a_limit_in_a_stop_reason_ends_the_agent_and_fails_a_role() {
    for (reason, status, correct) in [("content_filter", "refused", 0), ("length", "truncated", 1)] {
        let stopping = Mock::start(move |_| stopped("so 42", reason));
        let right = Mock::start(|_| answer("42"));
        has(&asking(&stopping, &["own"]).run().cell(), json!({"status": status, "correct": correct}));

        let lab = with_customer(&right, &stopping, &["customer", "own"]);
        lab.try_run().exits(3).says("the role `customer` can't go on");
        has(&lab.cell(), json!({"status": "program_failure", "correct": null}));
    }
}

#[test]
#[ignore = "needs Python"]
fn a_program_that_asks_only_a_role_is_not_scored() {
    let mock = Mock::start(|_| answer("42"));
    with_customer(&mock, &mock, &["customer"]).try_run().exits(3).says("no call to the model under test");
}

#[test]
#[ignore = "needs Python"]
fn embeddings_are_booked_at_their_own_price() {
    let mock = Mock::start(|seen| match seen.path().ends_with("/embeddings") {
        true => Act::ok(json!({"data": [], "usage": {"prompt_tokens": 100}})),
        false => answer("42"),
    });
    let lab = asking(&mock, &["embedder", "own"]);
    lab.patch(json!({"models": {"m": {"price": {"input": 3, "output": 15}}}}));
    lab.audit("run study.json --out unpriced").exits(3).says("add it to `prices` under [agent]");
    lab.patch(json!({"agent": {"prices": {"embedder": {"input": 1, "output": 0}}}}));
    near(&lab.run().cell()["cost"], (100.0 + 20.0 * 3.0 + 5.0 * 15.0) / 1e6);
}
