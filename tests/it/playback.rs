//! A recorded program against its recording: `audit replay RUN -- PROGRAM`, and `audit fork`.

use serde_json::{Value, json};

use crate::{
    record::{delta, stream_end, streamed},
    support::{
        Lab, has, holds,
        mock::{Act, Mock, answer},
        puppet::{CHAT, Puppet, chat, with},
    },
};

/// Each reply is its request's number.
fn recorded(texts: &[&str]) -> (Lab, Mock) {
    let mock = Mock::start(|seen| answer(&seen.n.to_string()));
    let lab = Lab::upstream(&mock.url);
    let program = lab.puppet("record --out run");
    texts.iter().for_each(|text| drop(program.ask(chat(text))));
    program.end().exits(0);
    (lab, mock)
}

#[test]
fn requests_match_by_content_in_any_order_and_equal_ones_in_theirs() {
    let (mut lab, mock) = recorded(&["a", "b", "a"]);
    lab.env.retain(|(name, _)| !name.ends_with("KEY"));
    let program = lab.puppet("replay run --same-output");
    let respelled = r#"{ "messages": [{"content": "\u0061", "role": "user"}], "model": "mock" }"#;
    assert_eq!([program.ask(chat("b")), program.ask(respelled), program.ask(chat("a"))], ["1", "0", "2"]);
    assert_eq!(program.end().exits(0).out, "bye\n");
    assert_eq!(mock.count(), 3);
}

#[test]
fn a_new_or_unused_request_and_another_ending_diverge_and_nothing_goes_live() {
    let (lab, mock) = recorded(&["add 2 and 3", "other"]);
    let program = lab.puppet("replay run");
    program.ask(chat("other"));
    let got = program.post(CHAT, chat("add 2 and 4"));
    assert!(got.status == 403 && got.head.contains("x-should-retry: false"));
    program.end().exits(1).says("nearest").says("add 2 and 3").says("add 2 and 4");

    let replay = |flags: &str, texts: &[&str], code, said| {
        let program = lab.puppet(&format!("replay run{flags}"));
        texts.iter().for_each(|text| drop(program.post(CHAT, chat(text))));
        program.end_with(code, said)
    };
    replay("", &["other"], 0, "bye").exits(1).says("never asked for").says("add 2 and 3");
    replay("", &["other", "add 2 and 3", "other"], 0, "bye").exits(1).says("more often");
    replay("", &["other", "add 2 and 3"], 5, "bye").exits(1);
    replay("", &["other", "add 2 and 3"], 0, "so long").exits(0);
    replay(" --same-output", &["other", "add 2 and 3"], 0, "so long").exits(1).says("bye");
    assert_eq!(mock.count(), 2);
}

#[test]
fn text_that_varies_is_suggested_as_a_rule_which_the_verdict_then_lists() {
    let (lab, _mock) = recorded(&["On 2026-01-02 in /tmp/a1/x"]);
    let replay = |flags: &str, code| {
        let program = lab.puppet(&format!("replay run --json{flags}"));
        program.post(CHAT, chat("On 2027-03-04 in /tmp/b2/x"));
        let found: Value = program.end().exits(code).out.parse().unwrap();
        crate::support::conforms("replay", &found);
        found
    };
    assert_eq!(replay("", 1)["divergences"][0]["suggestions"], json!(["temp", "date"]));
    replay(" --ignore date", 1);
    assert_eq!(replay(" --ignore date --ignore temp", 0)["ignored"], json!(["date", "temp"]));
    lab.audit("replay run --ignore ( -- true").exits(2).says("not a regular expression");
}

#[test]
fn streams_errors_refusals_and_breaks_come_again_as_they_came() {
    let mock = Mock::start(|seen| match seen.n {
        0 => Act::error(429, "slow down"),
        1 => Act::Stream(Box::new([delta("a")].into_iter())),
        _ => Act::Stream(Box::new((0..3000).map(|n| delta(&n.to_string())).chain(stream_end()))),
    });
    let lab = Lab::upstream(&mock.url);
    let [recorded, replayed] = ["record --out run --model-calls 2", "replay run"].map(|words| {
        let program = lab.puppet(words);
        let got = [(); 4].map(|()| program.post(CHAT, streamed("hi"))).map(|got| (got.status, got.whole, got.body));
        program.end().exits(0);
        got
    });
    assert_eq!(recorded.clone().map(|got| (got.0, got.1)), [(429, true), (200, false), (200, true), (403, true)]);
    assert_eq!(recorded, replayed);
}

#[test]
fn a_changed_recording_is_not_replayed() {
    let (lab, _mock) = recorded(&["a"]);
    lab.edit(&lab.episodes()[0], "stop", "st0p").audit("replay run -- touch ran").exits(1);
    assert!(!lab.path("ran").exists());
}

/// Three turns, each of which follows from the one before.
fn converse(program: &Puppet) -> Vec<String> {
    let mut messages =
        vec![json!({"role": "system", "content": "Be brief."}), json!({"role": "user", "content": "Go."})];
    let mut turn = |n: usize| {
        let reply = program.ask(with(chat(""), json!({"messages": messages})));
        messages.extend([
            json!({"role": "assistant", "content": reply}),
            json!({"role": "user", "content": format!("And {n}?")}),
        ]);
        reply
    };
    (0..3).map(&mut turn).collect()
}

#[test]
fn a_fork_of_a_recording_inherits_the_earlier_answers_and_goes_on_with_the_change() {
    let mock = Mock::start(|seen| answer(&seen.n.to_string()));
    let lab = Lab::upstream(&mock.url);
    let program = lab.puppet("record --out source");
    converse(&program);
    program.end().exits(0);
    let at = crate::derived::seq(&lab, "source", "request_started", 1);

    let program = lab.puppet(&format!("fork source --at {at} --out run --model big --system Ramble."));
    assert_eq!(converse(&program), ["0", "3", "4"]);
    program.end().exits(0);
    for seen in &mock.seen()[3..] {
        assert!(seen.json["model"] == "big" && seen.json["messages"][0]["content"] == "Ramble.", "{}", seen.body);
    }
    has(&lab.json("verify run", 0)["usage"], json!({"model_calls": 2, "output_tokens": 10}));
    let program = lab.puppet("replay run");
    assert_eq!(converse(&program), ["0", "3", "4"]);
    program.end().exits(0);
    let found = lab.json("diff source run", 0);
    holds(&found["plan"].to_string().into(), "Ramble.");
    holds(&found["cells"][0]["diff"], "Ramble.");
    lab.audit("show run program").says("Ramble.").says("with the fork's text");

    let program = lab.puppet(&format!("fork source --at {at} --out other"));
    assert_eq!(program.post(CHAT, chat("something else")).status, 403);
    program.end().exits(3).says("not among the recorded ones");
    assert_eq!(mock.count(), 5);

    // A program must come to the place of the fork, and need not go on from there.
    lab.puppet(&format!("fork source --at {at} --out idle")).end().exits(3).says("never sent the source's request 1");
    let program = lab.puppet(&format!("fork source --at {at} --out brief"));
    program.ask(&mock.seen()[0].body);
    program.end().exits(0);
    let reserved = lab.each("request_started", "/reserved/input_tokens")[0].as_u64().unwrap() as usize;
    assert_eq!(reserved, mock.seen()[1].body.len() + 512 + "Ramble.".len());
}

#[test]
fn a_request_that_was_given_up_while_it_waited_is_recorded_too() {
    let mock = Mock::start(|_| Act::Hang);
    let lab = Lab::upstream(&mock.url);
    for words in ["record --out run --tokens 100", "replay run"] {
        let program = lab.puppet(words);
        let first = program.begin(CHAT, chat("a"));
        crate::support::eventually(|| mock.count() == 1);
        let waiting = program.begin(CHAT, chat("b"));
        // The proxy reads its connections in their order, so this one's answer comes after those were read.
        assert_eq!(program.post("/nowhere", "").status, 404);
        program.end().exits(0);
        drop((first, waiting));
    }
    assert_eq!(lab.each("request_refused", "/reason"), json!(["abandoned"]));
}

#[test]
fn a_difference_deep_in_a_long_line_is_shown() {
    let long = "Some words. ".repeat(1000);
    let (lab, _mock) = recorded(&[&format!("{long}Add.{long}")]);
    let program = lab.puppet("replay run");
    program.post(CHAT, chat(&format!("{long}Subtract.{long}")));
    assert!(program.end().exits(1).says("Add.").says("Subtract.").err.len() < 3000);
}

#[test]
fn a_call_with_another_key_diverges_and_a_replay_without_the_program_proves_nothing() {
    let (lab, _mock) = recorded(&["a"]);
    let program = lab.puppet("replay run");
    program.ask(chat("a"));
    program.send(&format!("POST {CHAT}"), "authorization: Bearer mine", "{}").finish();
    program.end().exits(1).says("without the proxy's key");
    lab.audit("replay run --").exits(3).says("NOT RUN");
}
