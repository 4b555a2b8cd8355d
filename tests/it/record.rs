//! `audit record`: the proxy, its limits, and its books under faults.

use std::sync::{Arc, Barrier, Mutex, mpsc};

use serde_json::{Value, json};

use crate::support::{
    Lab, eventually, forge, has, holds, is_running,
    mock::{Act, Mock, answer, call, closed_port},
    puppet::{CHAT, KEYS, chat, with},
};

pub fn delta(text: &str) -> String {
    json!({"model": "mock", "choices": [{"index": 0, "delta": {"content": text}}]}).to_string()
}

pub fn stream_end() -> [String; 3] {
    [
        json!({"model": "mock", "choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}).to_string(),
        json!({"model": "mock", "choices": [], "usage": {"prompt_tokens": 20, "completion_tokens": 2}}).to_string(),
        "[DONE]".into(),
    ]
}

pub fn streamed(text: &str) -> Value {
    with(chat(text), json!({"stream": true, "max_tokens": 50}))
}

fn usage(lab: &Lab) -> Value {
    lab.json("verify run", 0)["usage"].take()
}

#[test]
fn each_api_is_forwarded_as_it_is_with_the_real_key_and_metered() {
    let mock = Mock::start(|seen| match seen.path() {
        "/v1/responses" => Act::ok(json!({
            "model": "mock", "status": "completed", "usage": {"input_tokens": 100, "output_tokens": 10},
            "output": [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "r"}]}],
        })),
        "/v1/messages?beta=true" => Act::ok(json!({
            "model": "mock", "stop_reason": "end_turn", "usage": {"input_tokens": 1000, "output_tokens": 100},
            "content": [{"type": "text", "text": "m"}],
        })),
        "/v1/embeddings" => Act::ok(json!({"data": [], "usage": {"prompt_tokens": 3, "total_tokens": 3}})),
        _ => answer("c"),
    });
    let lab = Lab::upstream(&mock.url);
    let program = lab.puppet("record --out run");
    assert!(KEYS.iter().all(|key| !lab.read("env").contains(key)));
    let odd = "{ \"messages\": [], \"model\":\"mock\", \"x\": 1.50 }";
    assert_eq!(program.ask(odd), "c");
    assert_eq!(program.post("/v1/responses", json!({"model": "mock", "input": "hi"})).status, 200);
    let own_header = format!("x-api-key: {}\r\nanthropic-version: 1", program.env["ANTHROPIC_API_KEY"]);
    let body = with(chat("hi"), json!({"max_tokens": 200})).to_string();
    assert_eq!(program.send("POST /anthropic/v1/messages?beta=true", &own_header, &body).finish().status, 200);
    assert_eq!(program.post("/v1/embeddings", json!({"model": "e", "input": "hi"})).status, 200);
    let token = program.env["OPENAI_API_KEY"].clone();
    assert_eq!(program.end_with(7, "hello").exits(7).says("recorded 4 requests").out, "hello\n");

    let seen = mock.seen();
    assert_eq!(seen[0].body, odd);
    assert!(seen[0].head.contains(&format!("Bearer {}", KEYS[0])) && !seen[0].head.contains(KEYS[1]));
    assert!(seen[2].head.contains(&format!("x-api-key: {}", KEYS[1])) && seen[2].head.contains("anthropic-version: 1"));
    assert!(seen.iter().all(|seen| !seen.head.contains(&token)));
    has(&usage(&lab), json!({"input_tokens": 1123, "output_tokens": 115, "unsettled_tokens": 0}));
    has(&lab.cell(), json!({"status": "completed", "exit_status": 7}));
    assert_eq!(lab.each("program_finished", "/result/stdout"), json!(["hello\n"]));
}

#[test]
fn no_key_and_no_token_is_in_the_run_wherever_it_turns_up() {
    let (first, second) = KEYS[0].split_at(9);
    let mock = Mock::start(move |seen| match seen.n {
        0 => Act::Send(401, format!("x-request-id: {}\r\n", KEYS[0]), format!("wrong key {}", KEYS[0])),
        _ => Act::Stream(Box::new([delta(first), delta(second)].into_iter().chain(stream_end()))),
    });
    let lab = Lab::upstream(&mock.url);
    let program = lab.puppet("record --out run");
    let token = program.env["OPENAI_API_KEY"].clone();
    let got = program.post(&format!("{CHAT}?key={token}"), chat(&format!("{} {token}", KEYS[1])));
    assert!(got.status == 401 && !format!("{got:?}").contains(KEYS[0]));
    let spelled = program.post(CHAT, streamed("spell it")).body;
    assert!(spelled.contains("[masked]") && !spelled.contains(first) && !spelled.contains(second), "{spelled}");
    program.end_with(0, KEYS[1]).exits(0);
    let evidence = lab.evidence();
    let shown = lab.audit("show run program").exits(0).out;
    for secret in [KEYS[0], KEYS[1], second, &token] {
        assert!(!evidence.contains(secret) && !shown.contains(secret), "{secret}");
    }
}

#[test]
fn the_proxy_serves_no_stranger_and_forwards_nowhere_else() {
    let mock = Mock::start(|_| answer(""));
    let other = Mock::start(|_| answer(""));
    let location = format!("location: {}/chat/completions\r\n", other.url);
    let redirecting = Mock::start(move |_| Act::Send(307, location.clone(), String::new()));
    let lab = Lab::upstream(&mock.url);
    let program = lab.puppet("record --out run");
    let body = chat("hi").to_string();
    for header in ["accept: */*", "authorization: Bearer audit-0", &format!("x-api-key: {}", KEYS[0])] {
        assert_eq!(program.send(&format!("POST {CHAT}"), header, &body).finish().status, 401);
    }
    for path in ["/admin", "/v1/../admin", "/v1/%2e%2E/admin", "/v1x/a", &format!("{}/chat/completions", other.url)] {
        assert_eq!(program.post(path, &body).status, 404, "{path}");
    }
    program.end().exits(3).says("NO CALL").says("3 requests came without the proxy's key");
    lab.audit("verify run").says("NO CALL");

    let lab = Lab::upstream(&redirecting.url);
    let program = lab.puppet("record --out run");
    let got = program.post(CHAT, &body);
    assert!(got.status == 307 && !got.head.contains("location"));
    program.end().exits(0);
    assert_eq!(mock.count() + other.count(), 0);
}

#[test]
fn a_stream_passes_as_it_arrives_and_its_usage_is_asked_for_unseen() {
    let (go_on, wait) = mpsc::channel::<()>();
    let wait = Arc::new(Mutex::new(wait));
    let mock = Mock::start(move |_| {
        let wait = wait.clone();
        let later = std::iter::once_with(move || wait.lock().unwrap().recv().map(|()| delta("b")).unwrap());
        Act::Stream(Box::new([delta("a")].into_iter().chain(later).chain(stream_end())))
    });
    let lab = Lab::upstream(&mock.url);
    let program = lab.puppet("record --out run");
    let mut pending = program.begin(CHAT, streamed("hi"));
    assert_eq!(pending.piece().unwrap(), format!("data: {}\n\n", delta("a")));
    go_on.send(()).unwrap();
    let rest = pending.finish();
    assert!(rest.whole && rest.body.ends_with("data: [DONE]\n\n") && !rest.body.contains("usage"), "{rest:?}");
    go_on.send(()).unwrap();
    let asking = with(streamed("hi"), json!({"stream_options": {"include_usage": true}}));
    assert!(program.post(CHAT, asking).body.contains("usage"));
    program.end().exits(0);
    assert_eq!(lab.each("request_started", "/edits"), json!([{"stream_options": {"include_usage": true}}, null]));
    has(&usage(&lab), json!({"output_tokens": 4, "unsettled_tokens": 0}));
}

#[test]
fn a_limit_adds_or_lowers_the_cap_and_then_refuses_for_good() {
    let spend = |tokens: u64| Act::ok(crate::support::mock::completion(json!({"content": "x"}), tokens));
    let mock = Mock::start(move |seen| spend(seen.json["max_tokens"].as_u64().unwrap().min(8)));
    let lab = Lab::upstream(&mock.url);
    let program = lab.puppet("record --out run --tokens 20");
    for cap in [json!({}), json!({"max_tokens": 9}), json!({"max_tokens": 9})] {
        program.ask(with(chat("hi"), cap));
    }
    let got = program.post(CHAT, chat("more"));
    assert!(got.status == 403 && got.head.contains("x-should-retry: false") && got.body.contains("`tokens` limit"));
    let got = program.post("/v1/images/generations", json!({"prompt": "a seal"}));
    assert!(got.status == 403 && got.body.contains("can't be metered"), "{got:?}");
    program.end().exits(0).says("2 of them REFUSED");
    assert_eq!(lab.each("request_started", "/edits/max_tokens"), json!([20, null, 4]));
    assert_eq!(mock.count(), 3);
    has(&lab.cell(), json!({"status": "tokens_exhausted", "output_tokens": 20}));
    lab.audit("verify run").exits(0);
}

#[test]
fn a_study_gives_limits_a_budget_and_prices() {
    let mock = Mock::start(|_| answer("x"));
    let lab = Lab::upstream(&mock.url);
    let study =
        "[budget]\ncost = 1\n[limits]\nmodel_calls = 1\n[models.mock]\nprice = { input = 1, output = 1000 }\n[arms]";
    let program = lab.write("s.toml", study).puppet("record --out run --study s.toml");
    holds(&program.post(CHAT, with(chat("hi"), json!({"model": "dear"}))).body.into(), "has no price");
    program.ask(chat("hi"));
    holds(&program.post(CHAT, chat("hi")).body.into(), "`model_calls` limit");
    program.end().exits(0).says("takes nothing from the study's `arms`");
    assert!(mock.seen()[0].json["max_tokens"].as_u64().unwrap() < 1000);
    has(&usage(&lab), json!({"cost_nanos": 5_020_000}));
    lab.audit("record --out r2 --cost 1 -- true").exits(2).says("needs a price");
    lab.audit("record --out r2 -- no-such-program").exits(2).says("there is no program");
    lab.audit("record --out run -- true").exits(2);
    assert!(!lab.path("r2").exists());
}

#[test]
fn calls_run_at_once_and_one_that_only_reservations_block_waits_for_them() {
    let both = Barrier::new(3);
    let both = Arc::new(both);
    let held = both.clone();
    let mock = Mock::start(move |seen| {
        if seen.n < 2 {
            held.wait();
        }
        answer("x")
    });
    let lab = Lab::upstream(&mock.url);
    let program = lab.puppet("record --out run --tokens 100");
    let ask = |text: &str| program.begin(CHAT, with(chat(text), json!({"max_tokens": 45})));
    let open = [ask("a"), ask("b")];
    eventually(|| mock.count() == 2);
    let third = ask("c");
    // Gives a wrong admission its chance. The journal's order below is the check.
    std::thread::sleep(std::time::Duration::from_millis(100));
    both.wait();
    assert!(open.into_iter().chain([third]).all(|pending| pending.finish().status == 200));
    program.end().exits(0);
    let journal = lab.read(&lab.episodes()[0]);
    assert!(journal.find("request_finished").unwrap() < journal.rfind("request_started").unwrap());
    assert_eq!(lab.each("request_started", "/reserved/output_tokens"), json!([45, 45, 45]));
    lab.audit("verify run").exits(0);
}

/// The mock bills 30 tokens for each request that it takes, whether or not its answer arrives.
#[test]
fn the_books_bracket_the_bill_under_each_fault() {
    let bill = Arc::new(Mutex::new(0));
    let billed = bill.clone();
    let mock = Mock::start(move |seen| {
        let text = seen.json["messages"][0]["content"].as_str().unwrap();
        if text == "storm" && seen.n < 20 {
            return Act::error(429, "slow down");
        }
        *billed.lock().unwrap() += 30;
        match text {
            "hang" => Act::Hang,
            "drop" => Act::Drop,
            "break" => Act::Stream(Box::new([delta("a")].into_iter())),
            "endless" => Act::Stream(Box::new(std::iter::repeat_with(|| {
                std::thread::sleep(std::time::Duration::from_millis(5));
                delta("a")
            }))),
            _ => Act::ok(crate::support::mock::completion(json!({"content": "x"}), 30)),
        }
    });
    let lab = Lab::upstream(&mock.url);
    let program = lab.puppet("record --out run --tokens 1000");
    let capped = |text| with(chat(text), json!({"max_tokens": 50}));
    let statuses: Vec<_> = (0..21).map(|_| program.post(CHAT, capped("storm")).status).collect();
    assert_eq!(statuses, [[429; 20].as_slice(), &[200]].concat());
    assert_eq!(program.post(CHAT, capped("drop")).status, 502);
    let broken = program.post(CHAT, streamed("break"));
    assert!(!broken.whole && broken.body.contains(&delta("a")), "{broken:?}");
    program.begin(CHAT, streamed("endless")).piece().unwrap();
    let hanging = program.begin(CHAT, capped("hang"));
    eventually(|| mock.count() == 25);
    drop(hanging);
    let got = program.post(CHAT, chat(&"x".repeat(33 << 20)));
    assert!(got.status == 413 && got.head.contains("x-should-retry: false"));
    program.end().exits(0);

    assert_eq!((mock.count(), *bill.lock().unwrap()), (25, 150));
    has(&usage(&lab), json!({"output_tokens": 30, "unsettled_tokens": 200}));
    let ends = lab.each("request_finished", "/answer/end");
    assert_eq!(ends.as_array().unwrap()[21..], ["lost", "lost", "hung_up", "hung_up"]);
    assert!(lab.evidence().len() < 1 << 20);
}

#[test]
fn an_upstream_that_is_down_costs_nothing() {
    let (_socket, url) = closed_port();
    let lab = Lab::upstream(&url);
    let program = lab.puppet("record --out run");
    holds(&program.post(CHAT, chat("hi")).body.into(), "no connection");
    program.end_with(1, "").exits(1);
    has(&usage(&lab), json!({"output_tokens": 0, "unsettled_tokens": 0}));
}

#[test]
fn a_request_is_on_the_books_before_it_is_sent() {
    let mock = Mock::start(|_| Act::Hang);
    let lab = Lab::upstream(&mock.url);
    let program = lab.puppet("record --out run");
    let _open = program.begin(CHAT, with(chat("hi"), json!({"max_tokens": 50})));
    eventually(|| mock.count() == 1);
    program.crash();
    has(&lab.json("verify run", 3)["usage"], json!({"unsettled_tokens": 50}));
}

#[test]
fn a_program_is_stopped_at_the_time_limit() {
    let lab = Lab::upstream(&Mock::start(|_| answer("")).url);
    lab.audit("record --out run --seconds 0.2 -- sleep 600").exits(124).says("`seconds` limit");
    has(&lab.cell(), json!({"status": "time_exhausted"}));
}

#[test]
fn the_time_limit_stops_children_and_orphans_and_those_that_ignore_it() {
    let lab = Lab::upstream(&Mock::start(|_| answer("")).url);
    let marker = format!("600.{}", std::process::id());
    let script = [
        format!("sleep {marker}1 &"),
        format!("sleep 0.3; (env -i sleep {marker}4 &)"),
        format!("(setsid sleep {marker}2 &)"),
        format!("env -i sh -c 'trap \"\" TERM; sleep {marker}3' &"),
        "touch started; wait".into(),
    ];
    lab.write("program.sh", script.join("\n")).audit("record --out run --seconds 2 -- sh program.sh").exits(124);
    assert!(lab.path("started").exists() && !is_running(&marker));
}

#[test]
fn a_transcript_marks_the_programs_own_tools_as_observed() {
    let mock =
        Mock::start(|seen| if seen.turn() == 0 { call("weather", json!({"city": "Oslo"})) } else { answer("Cold.") });
    let lab = Lab::upstream(&mock.url);
    let program = lab.puppet("record --out run");
    let mut body = chat("How is Oslo?");
    let mut reply = program.post(CHAT, &body).body.parse::<Value>().unwrap()["choices"][0]["message"].take();
    reply["role"] = "assistant".into();
    body["messages"]
        .as_array_mut()
        .unwrap()
        .extend([reply, json!({"role": "tool", "tool_call_id": "c", "content": "-3 C"})]);
    program.ask(body);
    program.end().exits(0);
    let shown = lab.audit("show run program").exits(0).says("observed, not admitted").says("-3 C").says("Cold.").out;
    assert_eq!(["How is Oslo?", "weather"].map(|text| shown.matches(text).count()), [1, 1]);
    has(&lab.cell(), json!({"tool_calls": 0}));
}

#[test]
fn the_key_holder_cannot_lower_the_usage_raise_a_cap_or_change_a_request() {
    let mock = Mock::start(|_| answer("x"));
    let lab = Lab::upstream(&mock.url);
    let program = lab.puppet("record --out run --tokens 100");
    program.ask(chat("the question"));
    program.end_with(1, "").exits(1);
    lab.copy("run", "kept");
    for (from, to) in [
        (r#""output_tokens":5"#, r#""output_tokens":4"#),
        (r#""max_tokens":100"#, r#""max_tokens":900"#),
        ("the question", "another text"),
        (r#""exit_status":1"#, r#""exit_status":0"#),
    ] {
        forge::reseal(lab.copy("kept", "run").edit(&lab.episodes()[0], from, to));
        assert!(!lab.findings("run", 1).is_empty(), "{from}");
    }
    forge::reseal(lab.copy("kept", "run"));
    lab.audit("verify run").exits(0);
}

#[test]
fn an_answer_of_a_kind_that_we_do_not_read_is_settled_by_its_usage() {
    let custom = json!({"tool_calls": [{"id": "c", "type": "custom", "custom": {"name": "sql", "input": "select 1"}}]});
    let mock = Mock::start(move |_| Act::ok(crate::support::mock::completion(custom.clone(), 9)));
    let lab = Lab::upstream(&mock.url);
    let program = lab.puppet("record --out run --tokens 100 --per-call-tokens 20");
    program.ask(with(chat("hi"), json!({"max_tokens": 10, "max_completion_tokens": 50})));
    let hosted =
        json!({"model": "m", "input": "", "tools": [{"type": "shell", "environment": {"type": "container_auto"}}]});
    assert_eq!(program.post("/v1/responses", hosted).status, 403);
    program.end().exits(0);
    has(&mock.seen()[0].json, json!({"max_tokens": 10, "max_completion_tokens": 20}));
    has(&usage(&lab), json!({"output_tokens": 9, "unsettled_tokens": 0}));
    lab.audit("show run program").says("select 1");
}

#[test]
fn a_cost_that_leaves_a_model_out_says_so() {
    let mock = Mock::start(|_| answer("x"));
    let lab = Lab::upstream(&mock.url);
    lab.write("s.toml", "[limit]").audit("record --out run --study s.toml -- true").exits(2).says("`limits`");
    let program = lab
        .write("s.toml", "[models.mock]\nprice = { input = 1, output = 1 }")
        .puppet("record --out run --study s.toml");
    program.ask(chat("hi"));
    program.ask(with(chat("hi"), json!({"model": "other"})));
    program.end().exits(0).says("sets no limit").says("the cost leaves out 1 call");
    lab.audit("verify run").exits(0).says("the cost leaves out 1 call");
}

#[test]
fn a_list_of_models_is_no_call_and_a_key_within_a_variable_is_replaced() {
    let mut lab = Lab::upstream(&Mock::start(|_| answer("")).url);
    lab.env.push(("HEADER".into(), format!("Bearer {}", KEYS[0])));
    let program = lab.puppet("record --out run");
    assert_eq!(program.env["HEADER"], format!("Bearer {}", program.env["OPENAI_API_KEY"]));
    program.send("GET /v1/models", &program.bearer(), "").finish();
    program.end().exits(3).says("recorded 1 request").says("NO CALL");
}

#[test]
fn a_transcript_shows_a_call_that_the_model_never_made() {
    let lab = Lab::upstream(&Mock::start(|_| answer("Hello.")).url);
    let program = lab.puppet("record --out run");
    let mut body = chat("Hi.");
    program.ask(&body);
    let call = json!({"id": "c", "function": {"name": "delete_all", "arguments": "{}"}});
    body["messages"].as_array_mut().unwrap().push(json!({"role": "assistant", "tool_calls": [call]}));
    program.ask(body);
    program.end().exits(0);
    lab.audit("show run program").says("delete_all");
}

#[test]
fn the_usage_is_waited_for_if_the_program_leaves_with_the_whole_text() {
    let mock = Mock::start(|_| {
        let [stop, usage, done] = stream_end();
        let late = [usage, done].into_iter().inspect(|_| std::thread::sleep(std::time::Duration::from_millis(200)));
        Act::Stream(Box::new([stop].into_iter().chain(late)))
    });
    let lab = Lab::upstream(&mock.url);
    let program = lab.puppet("record --out run");
    program.begin(CHAT, streamed("hi")).piece().unwrap();
    program.end().exits(0);
    has(&usage(&lab), json!({"output_tokens": 2, "unsettled_tokens": 0}));
}

#[test]
fn requests_in_which_a_secret_was_masked_are_counted() {
    let mock = Mock::start(|_| answer("ok"));
    let lab = Lab::upstream(&mock.url);
    let program = lab.puppet("record --out run");
    ["plain", KEYS[0]].iter().for_each(|text| drop(program.ask(chat(text))));
    program.end().exits(0);
    let run = sealrun::verify::verify(lab.path("run"), &Default::default()).unwrap().run().unwrap();
    assert_eq!(run.cells().next().unwrap().episode().unwrap().requests.masked, 1);
}

#[test]
fn a_signal_is_passed_on_to_the_program_and_the_recording_closes() {
    use rustix::process::Signal;

    use crate::bad_day::{finish, signal, start};
    for (sent, name) in [(Signal::TERM, "TERM"), (Signal::HUP, "HUP")] {
        let mock = Mock::start(|_| answer("42"));
        let lab = Lab::upstream(&mock.url);
        lab.write("wait.sh", format!("trap 'exit 7' {name}; touch begun; while :; do sleep 0.05; done"));
        let child = start(&lab, "record --out run -- sh wait.sh");
        eventually(|| lab.path("begun").exists());
        signal(&child, sent);
        finish(child).exits(7);
        lab.audit("verify run").exits(0);
    }
}
