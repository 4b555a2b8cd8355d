//! Our cap fits the server, and is never blamed on the model.

use serde_json::{Value, json};

use super::{cap, error, lab, response, right_answer, server, stopped, strict_server};
use crate::support::{
    Lab, has,
    mock::{Act, Mock, Seen},
};

/// vLLM refuses a request whose input and cap together pass its window. Here a token has four bytes.
pub fn vllm(window: u64, lists_its_window: bool) -> Mock {
    let generate = move |seen: &Seen| {
        let input = seen.json["messages"].to_string().len() as u64 / 4;
        let cap = cap(seen);
        if input + cap <= window {
            return right_answer(seen);
        }
        let message = format!(
            "This model's maximum context length is {window} tokens. However, you requested {cap} output tokens and \
             your prompt contains at least {input} input tokens, for a total of at least {} tokens.",
            input + cap
        );
        error(400, json!({"error": {"message": message, "type": "BadRequestError", "code": 400}}))
    };
    let describe = move |seen: &Seen| match seen.path() {
        "/v1/models" if lists_its_window => {
            Act::ok(json!({"data": [{"id": "mock", "owned_by": "vllm", "max_model_len": window}]}))
        }
        _ if seen.body.is_empty() => Act::error(404, ""),
        _ => generate(seen),
    };
    Mock::with_preflight(describe, generate)
}

fn task(id: &str, bytes: usize) -> Value {
    json!({"id": id, "input": "note ".repeat(bytes / 5), "target": "42"})
}

#[test]
fn only_an_input_that_fills_the_window_is_a_full_context() {
    for lists_its_window in [true, false] {
        let mock = vllm(8192, lists_its_window);
        let lab = Lab::served(&mock.url);
        lab.rows("tasks.jsonl", [task("short", 10), task("long", 30_000), task("over", 40_000)]).run();
        let cells = lab.cells();
        has(&cells[0], json!({"status": "completed", "correct": 1, "attempts": 1, "unsettled_tokens": 0}));
        has(&cells[1], json!({"status": "completed", "correct": 1, "attempts": 1, "unsettled_tokens": 0}));
        has(&cells[2], json!({"status": "context_exhausted", "correct": 0}));
        lab.audit("replay run").exits(0);
    }
}

#[test]
fn the_models_largest_output_is_learned_from_a_refusal() {
    let mock = strict_server(|seen| match cap(seen) {
        ..=8192 => right_answer(seen),
        _ => Act::error(400, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]"),
    });
    has(&Lab::served(&mock.url).run().cell(), json!({"correct": 1, "attempts": 1, "unsettled_tokens": 0}));
    assert_eq!(cap(mock.seen().last().unwrap()), 8192);
}

#[test]
fn a_remainder_below_the_smallest_cap_ends_the_work_and_is_no_failure() {
    let mock = strict_server(|seen| {
        if cap(seen) < 16 {
            let message =
                "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16, but got 10";
            return Act::error(400, message);
        }
        if seen.json["tool_choice"] == "none" || seen.body.contains("test of the connection") {
            return right_answer(seen);
        }
        response(json!({"type": "function_call", "call_id": "c", "name": "echo", "arguments": "{}"}), 470)
    });
    let lab = lab(&mock, json!({"api": "openai-responses"}));
    lab.patch(json!({"limits": {"tokens": 512, "report_tokens": 32}}));
    has(&lab.run().cell(), json!({"correct": 1, "attempts": 1, "unsettled_tokens": 0}));
    // The server names its smallest cap only when it refuses the remainder.
    assert_eq!(lab.each("generation_started", "/phase"), json!(["work", "work", "report"]));
    assert_eq!(lab.each("generation_finished", "/settlement"), json!(["settled", "released", "settled"]));
}

#[test]
fn a_cap_that_ends_in_an_error_passes_the_preflight_and_truncates_an_episode() {
    let message = "Could not finish the message because max_tokens or model output limit was reached.";
    let mock = strict_server(move |seen| if cap(seen) < 64 { Act::error(400, message) } else { right_answer(seen) });
    has(&Lab::served(&mock.url).run().cell(), json!({"status": "completed", "correct": 1}));

    let mock = server(move |seen| if seen.n == 0 { Act::error(400, message) } else { stopped("42", "stop") });
    let lab = Lab::served(&mock.url);
    lab.patch(json!({"tools": null}));
    has(&lab.run().cell(), json!({"status": "truncated", "correct": 0, "attempts": 1}));
}
