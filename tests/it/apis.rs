//! Anthropic's Messages, OpenAI's Responses, streams and receipts, on mocks. `live.rs` has a real server.

use serde_json::{Value, json};

use crate::support::{
    Lab, has,
    mock::{Act, Mock, answer, completion},
};

fn events(events: &[Value]) -> Act {
    Act::ok(events.iter().map(|event| format!(": keep-alive\r\nevent: x\r\ndata: {event}\r\n\r\n")).collect::<String>())
}

fn served(api: &str, probe: Value, replies: impl Fn(usize) -> Act + Send + Sync + 'static) -> (Lab, Mock) {
    let mock = Mock::with_preflight(move |_| Act::ok(&probe), move |seen| replies(seen.n));
    let mut lab = Lab::served(&mock.url);
    lab.env.push(("CREDENTIAL".into(), "k".repeat(20)));
    let price = json!({"input": 2, "output": 10, "cached_input": 0.2, "cache_write": 2.5});
    let model = json!({"api": api, "api_key_env": "CREDENTIAL", "price": price});
    lab.patch(json!({"models": {"m": model}, "agent": {"system": "Be brief.", "tell_budget": false}, "limits": {"tool_calls": 2}}));
    (lab, mock)
}

fn message(content: Value, stop: &str) -> Value {
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 40,
                       "output_tokens": 30, "output_tokens_details": {"thinking_tokens": 20}});
    json!({"model": "mock", "content": content, "stop_reason": stop, "usage": usage})
}

fn blocks() -> Value {
    json!([
        {"type": "thinking", "thinking": "It is 41?", "signature": "c2ln"},
        {"type": "tool_use", "id": "a", "name": "echo", "input": {"n": 1}},
        {"type": "redacted_thinking", "data": "xyz"},
        {"type": "tool_use", "id": "b", "name": "echo", "input": {}},
    ])
}

fn check_anthropic(first: fn() -> Act, stream: bool) {
    let last = message(json!([{"type": "text", "text": "42"}]), "end_turn");
    let (lab, mock) = served("anthropic", last.clone(), move |n| if n == 0 { first() } else { Act::ok(&last) });
    let cell = lab.patch(json!({"models": {"m": {"stream": stream}}})).run().cell();
    has(
        &cell,
        json!({"correct": 1, "input_tokens": 300, "cached_tokens": 200, "reasoning_tokens": 40, "cost": 0.00088}),
    );
    let seen = &mock.seen()[1];
    assert!(
        seen.path() == "/v1/messages"
            && seen.head.contains("x-api-key: kkk")
            && seen.head.contains("anthropic-version")
    );
    has(
        &seen.json,
        json!({"system": "Be brief.", "cache_control": {"type": "ephemeral"}, "tool_choice": {"type": "none"}}),
    );
    assert_eq!((seen.json.get("seed"), seen.json["stream"] == true), (None, stream));
    assert_eq!(seen.json["messages"][1], json!({"role": "assistant", "content": blocks()}));
    let results = &seen.json["messages"][2]["content"];
    assert_eq!(
        [&results[0]["tool_use_id"], &results[0]["content"], &results[1]["tool_use_id"]],
        ["a", r#"{"n":1}"#, "b"]
    );
}

#[test]
fn anthropics_thinking_goes_back_untouched_and_its_cache_is_priced() {
    check_anthropic(|| Act::ok(message(blocks(), "tool_use")), false);
}

#[test]
fn anthropics_stream_gives_the_same() {
    fn stream() -> Act {
        let start =
            |index: u8, block: Value| json!({"type": "content_block_start", "index": index, "content_block": block});
        let delta = |index: u8, delta: Value| json!({"type": "content_block_delta", "index": index, "delta": delta});
        let mut opening = message(json!([]), "");
        opening["usage"]["output_tokens"] = 1.into();
        events(&[
            json!({"type": "message_start", "message": opening}),
            json!({"type": "ping"}),
            start(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
            delta(0, json!({"thinking": "It is "})),
            delta(0, json!({"thinking": "41?"})),
            delta(0, json!({"signature": "c2ln"})),
            start(1, json!({"type": "tool_use", "id": "a", "name": "echo", "input": {}})),
            delta(1, json!({"partial_json": "{\"n\""})),
            delta(1, json!({"partial_json": ":1}"})),
            start(2, blocks()[2].take()),
            start(3, blocks()[3].take()),
            json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 30, "input_tokens": null}}),
            json!({"type": "message_stop"}),
        ])
    }
    check_anthropic(stream, true);
}

#[test]
fn responses_reasoning_goes_back_encrypted_and_nothing_is_stored_there() {
    let usage = json!({"input_tokens": 50, "output_tokens": 30, "input_tokens_details": {"cached_tokens": 40},
                       "output_tokens_details": {"reasoning_tokens": 20}});
    let response = move |output: Value| json!({"model": "mock", "status": "completed", "error": null, "output": output, "usage": usage});
    let items = json!([
        {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "42"}], "encrypted_content": "ZW5j"},
        {"type": "function_call", "call_id": "a", "id": "fc_1", "name": "echo", "arguments": "{}"},
    ]);
    let last = response(json!([items[0], {"type": "message", "content": [{"type": "output_text", "text": "41"}]}]));
    for stream in [false, true] {
        let first = response(items.clone());
        let last = last.clone();
        let (lab, mock) = served("openai-responses", last.clone(), move |n| match (n, stream) {
            (0, false) => Act::ok(&first),
            (0, true) => {
                events(&[json!({"type": "response.created"}), json!({"type": "response.completed", "response": first})])
            }
            _ => Act::ok(&last),
        });
        lab.patch(json!({"models": {"m": {"stream": stream}}})).run();
        has(&lab.cell(), json!({"status": "completed", "correct": 0, "cached_tokens": 80, "reasoning_tokens": 40}));
        let seen = &mock.seen()[1];
        assert_eq!(seen.path(), "/v1/responses");
        has(
            &seen.json,
            json!({"store": false, "include": ["reasoning.encrypted_content"], "max_output_tokens": 15330}),
        );
        let result = json!({"type": "function_call_output", "call_id": "a", "output": "{}"});
        assert_eq!(seen.json["input"].as_array().unwrap()[1..], [items[0].clone(), items[1].clone(), result]);
    }
}

fn chunks(pieces: &[&str]) -> Vec<Value> {
    let delta = |piece| json!({"choices": [{"index": 0, "delta": {"content": piece}}]});
    let end = [
        json!({"choices": [{"delta": {}, "finish_reason": "stop"}]}),
        json!({"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 3}}),
    ];
    pieces.iter().map(delta).chain(end).collect()
}

fn streamed(replies: impl Fn(usize) -> Act + Send + Sync + 'static) -> (Lab, Mock) {
    let (lab, mock) = served("openai-chat", completion(json!({"content": "OK"}), 1), replies);
    lab.patch(json!({"models": {"m": {"stream": true}}}));
    (lab, mock)
}

#[test]
fn a_stream_that_breaks_off_is_unsettled_and_repeated() {
    let (lab, mock) = streamed(|n| match n {
        0 => events(&chunks(&["4", "2"])[..2]),
        1 => events(&[chunks(&["4"]).remove(0), json!({"error": {"message": "overloaded"}})]),
        _ => events(&chunks(&["4", "2"])),
    });
    has(&lab.run().cell(), json!({"correct": 1, "output_tokens": 3, "unsettled_tokens": 2 * 15360}));
    assert_eq!(mock.seen()[0].json["stream_options"]["include_usage"], true);
}

#[test]
fn a_key_that_is_streamed_in_pieces_is_masked() {
    let (lab, _mock) = streamed(|_| events(&chunks(&["42 ", "kkkkkkkkkk", "kkkkkkkkkk"])));
    assert!(!lab.run().evidence().contains("kkkk"));
    assert_eq!(lab.each("outcome", "/answer"), json!(["42 [masked]"]));
}

#[test]
fn token_receipts_must_agree_with_the_usage() {
    let with_ids = |ids: Value| {
        let mut body = completion(json!({"content": "42"}), 2);
        body["prompt_token_ids"] = vec![7; 20].into();
        body["choices"][0]["token_ids"] = ids;
        body
    };
    for (ids, code, says) in [
        (json!([4, 2]), 0, "Closed"),
        (json!([4, 2, 0]), 3, "3 output token ids"),
        (Value::Null, 3, "lacks the token ids"),
    ] {
        let reply = with_ids(ids);
        let (lab, mock) = served("openai-chat", with_ids(json!([1, 2])), move |_| Act::ok(&reply));
        lab.patch(json!({"models": {"m": {"receipts": "token-ids"}}})).try_run().exits(code).says(says);
        assert_eq!(mock.seen()[0].json["return_token_ids"], true);
    }
}

#[test]
fn a_proxy_in_the_environment_carries_the_calls_to_another_host() {
    let proxy = Mock::start(|_| answer("42"));
    let mut lab = Lab::served("http://model.invalid/v1");
    lab.env.extend(["http_proxy", "HTTP_PROXY"].map(|name| (name.into(), proxy.url.trim_end_matches("/v1").into())));
    lab.run();
    assert_eq!(proxy.seen()[0].path(), "http://model.invalid/v1/chat/completions");
}
