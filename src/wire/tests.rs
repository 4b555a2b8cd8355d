use serde_json::{Value, json};

use super::*;

fn chat(body: &Value) -> Reading {
    read(Api::OpenaiChat, 200, body.to_string().as_bytes())
}

fn completion(message: Value) -> Value {
    json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": {"prompt_tokens": 9, "completion_tokens": 5}})
}

fn reply(message: Value) -> Reply {
    match chat(&completion(message)) {
        Reading::Reply(reply) => *reply,
        other => panic!("{other:?}"),
    }
}

fn trouble(reading: Reading) -> Trouble {
    match reading {
        Reading::Trouble(trouble, _) => trouble,
        other => panic!("{other:?}"),
    }
}

#[test]
fn reasoning_never_reaches_the_visible_text() {
    for message in [
        json!({"content": "4", "reasoning": "maybe 5"}),
        json!({"content": "4", "reasoning_content": "maybe 5"}),
        json!({"content": "<think>\nmaybe 5\n</think>\n\n4"}),
        json!({"content": "maybe 5</think>4"}),
    ] {
        let reply = reply(message);
        assert_eq!((&*reply.text, &*reply.reasoning), ("4", "maybe 5"));
    }
    assert_eq!(reply(json!({"content": "<think>it is 4"})).text, "");
    assert_eq!(reply(json!({"content": "Use <think> and </think>."})).text, "Use <think> and </think>.");
    let parts = json!([{"type": "thinking", "thinking": [], "text": "5"}, {"type": "text", "text": "4"}]);
    assert_eq!(reply(json!({"content": parts})).text, "4");
}

#[test]
fn arguments_are_kept_as_the_model_wrote_them() {
    for (given, kept) in
        [(json!("{\"a\": 1"), "{\"a\": 1"), (json!({"a": 1}), "{\"a\":1}"), (json!(""), "{}"), (json!(null), "{}")]
    {
        let reply = reply(json!({"content": null, "tool_calls": [{"function": {"name": "f", "arguments": given}}]}));
        assert_eq!(reply.calls[0].arguments, kept);
    }
}

#[test]
fn missing_or_impossible_usage_is_unreadable() {
    for usage in [
        json!(null),
        json!({"prompt_tokens": 9, "completion_tokens": null}),
        json!({"prompt_tokens": 9, "completion_tokens": -1}),
        json!({"prompt_tokens": 9, "completion_tokens": 1.5}),
        json!({"prompt_tokens": 9, "completion_tokens": 0}),
        json!({"prompt_tokens": u64::MAX, "completion_tokens": 1}),
        json!({"prompt_tokens": 9, "completion_tokens": 5, "total_tokens": 50}),
        json!({"prompt_tokens": 9, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 10}}),
        json!({"prompt_tokens": 9, "completion_tokens": 5, "completion_tokens_details": {"reasoning_tokens": 6}}),
    ] {
        let mut body = completion(json!({"content": "4"}));
        body["usage"] = usage.clone();
        assert_eq!(trouble(chat(&body)), Trouble::Unreadable, "{usage}");
    }
}

#[test]
fn each_error_leads_where_the_design_says() {
    for (status, body, expected) in [
        (429, r#"{"error":{"message":"slow down"}}"#, Trouble::Busy),
        (503, "<html>loading</html>", Trouble::Busy),
        (529, "", Trouble::Busy),
        (429, r#"{"error":{"message":"pay","code":"insufficient_quota"}}"#, Trouble::Blocked),
        (401, "", Trouble::Blocked),
        (402, "", Trouble::Blocked),
        (404, "", Trouble::Blocked),
        (400, r#"{"error":{"code":400,"message":"x","type":"exceed_context_size_error"}}"#, Trouble::ContextFull),
        (400, r#"{"message":"This model's maximum context length is 8 tokens"}"#, Trouble::ContextFull),
        (400, r#"{"error":{"message":"x","code":"content_filter"}}"#, Trouble::Filtered),
        (400, r#"{"error":"no"}"#, Trouble::Rejected),
        (500, "", Trouble::Lost),
        (200, r#"{"error":{"code":502,"message":"upstream"}}"#, Trouble::Lost),
        (200, "<html>", Trouble::Unreadable),
        (200, r#"{"choices":[]}"#, Trouble::Unreadable),
    ] {
        assert_eq!(trouble(read(Api::OpenaiChat, status, body.as_bytes())), expected, "{status} {body}");
    }
}
