//! Checks against reference data that is not part of the repository. `SHARED` names its folder.

use std::{fs, path::PathBuf};

use sealrun::{
    plan::Api,
    stats,
    wire::{self, Reading, Stop, Trouble},
};
use serde_json::{Value, json};

use crate::support::{Lab, has};

pub fn data(file: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("SHARED").expect("SHARED names the folder of reference data"))
        .join("data")
        .join(file)
}

fn read(file: &str) -> Value {
    fs::read_to_string(data(file)).unwrap().parse().unwrap()
}

#[test]
#[ignore = "needs the reference data"]
fn every_ledger_case_gives_its_caps_and_counts() {
    let cases = read("margin/ledger-cases.json");
    assert_eq!(cases.as_object().unwrap().len(), 9);
    for (name, case) in cases.as_object().unwrap() {
        let tool = |verification| json!({"command": ["cat"], "stateless": true, "verification": verification});
        let lab = Lab::with(json!({
            "max_attempts": 1,
            "models": {"m": {"retries": 0}},
            "limits": case["limits"],
            "tools": {"lookup": tool(false), "check": tool(true)},
        }));
        let script =
            case["script"].to_string().replace(r#""name":"#, r#""tool":"#).replace(r#""final":"#, r#""text":"#);
        lab.script(script.parse().unwrap()).try_run();
        assert_eq!(lab.each("generation_started", "/reserved/output_tokens"), case["caps"], "{name}");
        let (cell, status) = (lab.cell(), case["status"].as_str().unwrap());
        has(&cell, json!({"status": status.replace("submitted_or_stopped", "completed")}));
        for count in ["output_tokens", "tool_calls", "verification_runs", "sessions", "unsettled_tokens"] {
            assert_eq!(cell[count], case[count], "{count} of {name}");
        }
    }
}

#[test]
#[ignore = "needs the reference data"]
fn llama_cpps_chat_replies_are_read() {
    let reading = |name, status| {
        wire::read(Api::OpenaiChat, status, &fs::read(data(&format!("wire/{name}.response.json"))).unwrap())
    };
    for (name, stop, calls) in [
        ("chat_plain", Stop::End, 0),
        ("chat_length", Stop::Cut, 0),
        ("chat_tool_call", Stop::End, 1),
        ("chat_tool_call_cut", Stop::Cut, 1),
    ] {
        let Reading::Reply(reply) = reading(name, 200) else { panic!("{name}") };
        assert_eq!((reply.stop, reply.calls.len()), (stop, calls), "{name}");
        assert_eq!(
            reply.usage.output_tokens,
            read(&format!("wire/{name}.response.json"))["usage"]["completion_tokens"]
        );
    }
    assert!(matches!(reading("error_context", 400), Reading::Trouble(Trouble::ContextFull, _)));
}

#[test]
#[ignore = "needs the reference data"]
fn mcnemar_agrees_with_the_protocol_study() {
    let expected = read("protocol-study/expected.json");
    let contrasts = expected["contrasts"].as_array().unwrap();
    assert_eq!(contrasts.len(), 18);
    for contrast in contrasts {
        let [left, right] = ["left_only", "right_only"].map(|side| contrast[side].as_u64().unwrap());
        assert!((stats::mcnemar(left, right) / contrast["p"].as_f64().unwrap() - 1.0).abs() < 1e-9, "{contrast}");
    }
}
