use serde_json::{Value, json};

use super::*;
use crate::plan::{Api, Carried, Meanings, Message, Provider};

fn chat(body: &Value) -> Reading {
    read(Api::OpenaiChat.into(), 200, body.to_string().as_bytes())
}

fn completion(message: Value) -> Value {
    json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": {"prompt_tokens": 9, "completion_tokens": 5}})
}

fn read_as(api: Api, body: &Value) -> Reply {
    match read(api.into(), 200, body.to_string().as_bytes()) {
        Reading::Reply(reply) => *reply,
        other => panic!("{other:?}"),
    }
}

fn reply(message: Value) -> Reply {
    read_as(Api::OpenaiChat, &completion(message))
}

fn trouble(reading: Reading) -> Trouble {
    match reading {
        Reading::Trouble(failure) => failure.trouble,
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
        json!({"prompt_tokens": 9, "completion_tokens": 5, "total_tokens": 13}),
        json!({"prompt_tokens": 9, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 10}}),
        json!({"prompt_tokens": 9, "completion_tokens": 5, "completion_tokens_details": {"reasoning_tokens": 6}}),
    ] {
        let mut body = completion(json!({"content": "4"}));
        body["usage"] = usage.clone();
        assert_eq!(trouble(chat(&body)), Trouble::Unreadable, "{usage}");
    }
}

fn stream(events: &[Value]) -> Vec<u8> {
    events.iter().map(|event| format!("data: {event}\n\n")).collect::<String>().into()
}

fn streamed(deltas: &[Value]) -> Reply {
    let chunks = deltas.iter().map(|delta| json!({"choices": [{"index": 0, "delta": delta}]}));
    let usage = json!({"prompt_tokens": 9, "completion_tokens": 5});
    let end = json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage});
    match read(Api::OpenaiChat.into(), 200, &stream(&chunks.chain([end]).collect::<Vec<_>>())) {
        Reading::Reply(reply) => *reply,
        other => panic!("{other:?}"),
    }
}

/// The message that a reply goes back as.
fn sent_back(reply: Reply) -> Value {
    let mut out = Vec::new();
    let message = Message::Assistant { content: reply.content, calls: reply.calls, carried: reply.carried };
    write_messages(&mut out, Api::OpenaiChat, true, &[message]);
    crate::json::parse(&out).unwrap()
}

#[test]
fn an_error_means_the_same_as_a_status_code_in_a_200_body_and_in_a_stream() {
    for line in include_str!("errors.tsv").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let [status, code, meant, message] = line.splitn(4, '\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let status: u16 = status.parse().unwrap();
        let error = json!({"error": {"message": message, "code": code.trim_matches('-'), "status_code": status}});
        let listed = json!([error]);
        let failed = json!({"type": "response.failed", "response": error});
        for (api, status, body) in [
            (Api::OpenaiChat, status, error.to_string().into()),
            (Api::OpenaiChat, status, listed.to_string().into()),
            (Api::OpenaiChat, status, error["error"].to_string().into()),
            (Api::OpenaiChat, 200, error.to_string().into()),
            (Api::Anthropic, 200, error.to_string().into()),
            (Api::OpenaiChat, 200, stream(&[json!({"choices": [{"delta": {"content": "4"}}]}), error.clone()])),
            (Api::OpenaiResponses, 200, stream(&[failed])),
            (Api::Anthropic, 200, stream(&[json!({"type": "ping"}), error.clone()])),
        ] {
            let found = format!("{:?}", trouble(read(api.into(), status, &body))).replace(' ', "");
            assert_eq!(found, meant, "{api:?} {status}: {line}");
        }
    }
}

#[test]
fn an_error_in_a_stream_needs_no_status_code() {
    for (kind, expected) in [
        ("overloaded_error", Trouble::Busy),
        ("rate_limit_exceeded", Trouble::Busy),
        ("insufficient_quota", Trouble::Blocked),
        ("authentication_error", Trouble::Blocked),
        ("server_error", Trouble::Lost),
        ("api_error", Trouble::Lost),
        ("cyber_policy", Trouble::Filtered),
        ("context_length_exceeded", Trouble::ContextFull),
        ("invalid_request_error", Trouble::Unknown),
    ] {
        for event in [json!({"type": "error", "error": {"type": kind}}), json!({"type": "error", "code": kind})] {
            assert_eq!(trouble(read(Api::OpenaiResponses.into(), 200, &stream(&[event]))), expected, "{kind}");
        }
    }
}

#[test]
fn bodies_of_other_shapes_are_read_too() {
    let field = json!({"type": "extra_forbidden", "loc": ["body", "seed"], "input": "maximum context length"});
    let passed_on = json!({"message": "Provider returned error", "metadata": {"raw": "prompt is too long"}});
    for (status, body, expected) in [
        (503, "<html>loading</html>".into(), Trouble::Busy),
        (401, String::new(), Trouble::Blocked),
        (400, json!({"error": "no"}).to_string(), Trouble::Unknown),
        (400, json!({"code": "invalid-argument", "error": "Incorrect API key provided"}).to_string(), Trouble::Blocked),
        (422, json!({"object": "error", "message": {"detail": [field]}}).to_string(), Trouble::Unsupported("seed")),
        (400, json!({"error": passed_on}).to_string(), Trouble::ContextFull),
        (200, "\n  \n{\"error\":{\"code\":429}}".into(), Trouble::Busy),
        (200, "data: {}\n\n[{\"error\":\n{\"code\":503}}]\n".into(), Trouble::Busy),
        (200, "<html>".into(), Trouble::Unreadable),
        (200, r#"{"choices":[]}"#.into(), Trouble::Unreadable),
    ] {
        assert_eq!(trouble(read(Api::OpenaiChat.into(), status, body.as_bytes())), expected, "{status} {body}");
    }
}

#[test]
fn what_came_before_an_error_may_be_billed() {
    let busy = json!({"error": {"code": 429}});
    for (events, billed) in [(vec![busy.clone()], false), (vec![json!({"choices": [{"delta": {}}]}), busy], true)] {
        let Reading::Trouble(failure) = read(Api::OpenaiChat.into(), 200, &stream(&events)) else { panic!() };
        assert_eq!((failure.trouble, failure.may_be_billed), (Trouble::Busy, billed));
    }
}

#[test]
fn a_stream_without_an_end_is_the_servers_failure_unless_the_server_hides_its_errors() {
    let half = stream(&[json!({"choices": [{"delta": {"content": "4"}}]})]);
    for (provider, expected) in [(None, Trouble::Lost), (Some(Provider::Ollama), Trouble::Unknown)] {
        assert_eq!(trouble(read(Reader { provider, ..Api::OpenaiChat.into() }, 200, &half)), expected);
    }
}

#[test]
fn each_stop_reason_is_someones_doing_or_unknown() {
    let stop = |choice: Value| {
        let mut body = completion(json!({"content": "half"}));
        body["choices"][0].as_object_mut().unwrap().extend(choice.as_object().unwrap().clone());
        match chat(&body) {
            Reading::Reply(reply) => reply.stop,
            other => panic!("{other:?}"),
        }
    };
    for (reasons, expected) in [
        ("stop,eos,end_turn,tool_calls,STOP", Stop::End),
        ("length,model_length,max_tokens,model_context_window_exceeded", Stop::Cut),
        ("content_filter,content_filter: RECITATION,sensitive,refusal,SAFETY", Stop::Refused),
        ("function_call_filter: MALFORMED_FUNCTION_CALL,schema_enforcement_failed", Stop::Malformed),
        ("insufficient_system_resource,aborted,abort,error,network_error", Stop::Interrupted),
        ("pause_turn", Stop::Paused),
        ("stopped_by_gremlins,", Stop::Unknown),
    ] {
        reasons.split(',').for_each(|reason| assert_eq!(stop(json!({"finish_reason": reason})), expected, "{reason}"));
    }
    assert_eq!(stop(json!({"finish_reason": null})), Stop::Unknown);
    // A gateway keeps its upstream's word beside its own.
    assert_eq!(stop(json!({"native_finish_reason": "MALFORMED_FUNCTION_CALL"})), Stop::Malformed);
    assert_eq!(stop(json!({"native_finish_reason": "finished"})), Stop::End);
    assert_eq!(stop(json!({"provider_specific_fields": {"native_finish_reason": "error"}})), Stop::Interrupted);
    assert_eq!(stop(json!({"provider_specific_fields": {"native_finish_reason": "gremlins"}})), Stop::Unknown);
}

#[test]
fn a_filters_verdict_stands_without_a_message_or_usage() {
    let body = json!({"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]});
    assert_eq!(trouble(chat(&body)), Trouble::Filtered);
}

#[test]
fn a_declared_meaning_applies_only_to_what_is_unknown() {
    let meanings: Meanings = serde_json::from_value(json!({"GREMLIN": "refused", "too long": "retry"})).unwrap();
    let reader = Reader { meanings: Some(&meanings), ..Api::OpenaiChat.into() };
    let error =
        |message: &str| trouble(read(reader, 400, json!({"error": {"message": message}}).to_string().as_bytes()));
    assert_eq!(
        ["a gremlin", "an imp", "prompt is too long"].map(error),
        [Trouble::Filtered, Trouble::Unknown, Trouble::ContextFull]
    );
}

#[test]
fn reasoning_that_is_only_in_the_total_is_output() {
    for details in [json!({"reasoning_tokens": 20}), json!(null)] {
        let mut body = completion(json!({"content": "4"}));
        body["usage"] = json!({"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 31, "completion_tokens_details": details});
        let Reading::Reply(reply) = chat(&body) else { panic!() };
        assert_eq!((reply.usage.output_tokens, reply.usage.reasoning_tokens), (22, 20));
    }
}

#[test]
fn a_stream_that_turns_from_parts_to_strings_keeps_all_its_text_and_its_thinking_goes_back() {
    let think = |text: &str| json!({"type": "thinking", "thinking": [{"type": "text", "text": text}]});
    let deltas = [json!(""), json!([think("h")]), json!([think("m"), {"type": "text", "text": "4"}]), json!("2")];
    let reply = streamed(&deltas.map(|content| json!({"content": content})));
    assert_eq!((&*reply.text, &*reply.reasoning), ("42", "hm"));
    assert_eq!(sent_back(reply)["content"], json!([think("hm"), {"type": "text", "text": "42"}]));
}

#[test]
fn streamed_calls_with_one_index_stay_apart_and_keep_their_signatures() {
    let signature = json!({"google": {"thought_signature": "c2ln"}});
    let first = json!({"index": 0, "id": "a", "function": {"name": "f", "arguments": "{"}, "extra_content": signature});
    let rest = json!({"index": 0, "function": {"arguments": "}"}});
    let second = json!({"index": 0, "id": "b", "function": {"name": "g", "arguments": "{}"}});
    let message = sent_back(streamed(&[first, rest, second].map(|call| json!({"tool_calls": [call]}))));
    let call = |id, name| json!({"id": id, "type": "function", "function": {"name": name, "arguments": "{}"}});
    let mut signed = call("a", "f");
    signed["extra_content"] = signature;
    assert_eq!(message["tool_calls"], json!([signed, call("b", "g")]));
}

#[test]
fn streamed_reasoning_is_joined_so_that_its_signature_holds() {
    let piece = |more: Value| json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": more["text"], "signature": more["signature"]}]});
    let reply = streamed(&[json!({"text": "a"}), json!({"text": "b"}), json!({"signature": "s"})].map(piece));
    let whole = json!([{"type": "reasoning.text", "index": 0, "text": "ab", "signature": "s"}]);
    assert_eq!(sent_back(reply)["reasoning_details"], whole);
    assert_eq!(streamed(&[json!({"content": "4"})]).carried, Carried::default());
}

#[test]
fn tools_get_distinct_names_that_every_provider_takes() {
    let long = "x".repeat(100);
    let offered = offered_names(&["notes.read", "notes_read", "a/b", &long, &long[1..]]);
    assert_eq!(offered[..3], ["notes_read_2", "notes_read", "a_b"]);
    assert!(offered[3] != offered[4] && offered.iter().all(|name| name.len() <= 64));
}

#[test]
fn a_host_belongs_to_a_provider_only_within_its_domain() {
    let hosts = ["eu.api.openai.com", "a.cognitiveservices.azure.com", "notopenrouter.ai", "api.x.ai.example"];
    assert_eq!(hosts.map(providers::at_host), [Some(Provider::Openai), Some(Provider::Azure), None, None]);
}

#[test]
fn every_api_names_its_model_and_commentary_is_no_answer() {
    let usage = json!({"input_tokens": 9, "output_tokens": 5});
    let said =
        |phase, text| json!({"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]});
    let output = [said("commentary", "Perhaps 5."), said("final_answer", "4")];
    let response = json!({"model": "m", "status": "completed", "output": output, "usage": usage});
    let message =
        json!({"model": "m", "content": [{"type": "text", "text": "4"}], "stop_reason": "end_turn", "usage": usage});
    for reply in [read_as(Api::OpenaiResponses, &response), read_as(Api::Anthropic, &message)] {
        assert_eq!((reply.model.as_deref(), &*reply.text), (Some("m"), "4"));
    }
    let cancelled = json!({"status": "cancelled", "output": output, "usage": usage});
    assert_eq!(read_as(Api::OpenaiResponses, &cancelled).stop_reason, "cancelled");
}

#[test]
fn a_choice_with_an_error_and_a_stream_of_two_choices_are_no_replies() {
    let mut failed = completion(json!({"content": "4"}));
    failed["choices"][0]["error"] = json!({"code": 502, "message": "The host went away."});
    assert!(matches!(chat(&failed), Reading::Trouble(_)));
    let mut second = completion(Value::Null);
    second["choices"] = json!([{"index": 1, "delta": {"content": "4"}, "finish_reason": "stop"}]);
    assert_eq!(trouble(read(Api::OpenaiChat.into(), 200, &stream(&[second]))), Trouble::Unreadable);
}

#[test]
fn streamed_text_stays_when_parts_follow_it_and_a_call_goes_on_under_its_repeated_name() {
    let parts = json!({"content": [{"type": "text", "text": "2"}]});
    assert_eq!(streamed(&[json!({"content": "4"}), parts]).text, "42");
    let piece =
        |arguments| json!({"tool_calls": [{"index": 0, "id": "a", "function": {"name": "f", "arguments": arguments}}]});
    let calls = streamed(&[piece("{"), piece("}")]).calls;
    assert_eq!(Vec::from_iter(calls.iter().map(|call| &*call.arguments)), ["{}"]);
}

#[test]
fn a_built_reply_reads_back_with_its_reasoning_and_its_stop() {
    use Stop::*;
    for stop in [End, Cut, Refused, Malformed, ContextFull, Interrupted, Paused, Unknown] {
        let built = ChatReply::text("4").reasoning("so").stop(stop).finish(9, 5);
        let crate::event::Response::Http { body, .. } = built else { panic!("{built:?}") };
        let reply = read_as(Api::OpenaiChat, &crate::json::parse(body.bytes()).unwrap());
        assert_eq!((reply.stop, &*reply.reasoning), (stop, "so"));
    }
}

#[test]
fn calls_and_results_among_the_input_of_a_response_are_read() {
    let input = json!([
        {"role": "user", "content": "?"},
        {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"},
        {"type": "custom_tool_call", "call_id": "b", "name": "g", "input": "ls"},
        {"type": "function_call_output", "call_id": "a", "output": "ok"},
    ]);
    let said = Vec::from_iter(outside::conversation(&json!({"input": input})).into_iter().map(|it| it.message));
    let [_, Message::Assistant { calls, .. }, Message::Tool { content, .. }] = &said[..] else { panic!("{said:?}") };
    assert_eq!((Vec::from_iter(calls.iter().map(|call| &*call.arguments)), &**content), (vec!["{}", "ls"], "ok"));
}
