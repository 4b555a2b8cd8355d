//! One trial's journal: its chain, and its rows as events.

use std::path::Path;

use serde_json::Value;

use super::{Margin, ledger::Ledger};
use crate::log::{
    Harness, Originals,
    python::{self, fields, items, word},
    sample::{self, Sample},
    split,
};
use sealrun_core::{
    Error, Result,
    event::{GenerationLogged, MessageLogged, ResetLogged, SampleEvent, Status, ToolLogged},
    imported::{AuditCode, Piece},
    journal::Digest,
    plan::ToolCall,
    text,
};

/// The error for a trial that fails margin-arena's own checks.
pub fn refusal(originals: &Originals, file: usize, row: Option<&Piece>, cause: &str) -> Error {
    let line = row.and_then(|row| row.place.strip_prefix("line ")?.parse().ok());
    Error::new(format!("the trial's own evidence is wrong: {}", text::shorten(cause, 700)))
        .at(Path::new(originals.path(file)), line)
        .hint("get the folder as margin-arena wrote it; without this trial's folder, it imports as a failed cell")
        .of_evidence()
}

/// The data of the first row.
pub fn start(originals: &Originals, file: usize) -> Result<Value> {
    let first = originals.lines(file)?.first().map(|(line, _)| originals.json::<Value>(line)).transpose()?;
    match first.filter(|row| row["kind"] == "trial_start") {
        Some(row) => Ok(row["data"].clone()),
        None => Err(originals
            .wrong(file, "it has an unknown layout: its first row is no `trial_start`")
            .hint(Margin.layout())),
    }
}

pub fn read(originals: &Originals, file: usize, seed: u64) -> Result<Sample> {
    let start = start(originals, file)?;
    let path = originals.path(file);
    let mut ledger = Ledger::new(&start["limits"]).map_err(|cause| refusal(originals, file, None, &cause))?;
    let mut sample = Sample::new(word(&start["sample_id"]), seed, path);
    sample.limits =
        fields(&start["limits"]).filter_map(|(name, limit)| Some((name.clone(), limit.as_f64()?))).collect();
    sample.end_with(Status::Interrupted, "its journal has no end".into());
    let mut head = Digest::ZERO.to_string();
    let mut canonical = Vec::new();
    let mut end = None;
    let result = originals.find(split(path).0, "result.json");
    for (seq, (line, whole)) in originals.lines(file)?.iter().enumerate() {
        let wrong = |cause: &str| refusal(originals, file, Some(line), cause);
        let mut row: Value = match sealrun_core::json::parse(&originals.read(line)?) {
            Ok(row) => row,
            // A crash may tear the last row.
            Err(_) if !whole && result.is_none() => break,
            Err(error) => return Err(wrong(&format!("the row is not JSON: {}", sealrun_core::json::cause(&error)))),
        };
        let hash = row.as_object_mut().and_then(|row| row.shift_remove("sha256")).unwrap_or_default();
        canonical.clear();
        python::write_canonical(&mut canonical, &row);
        if row["seq"] != seq || row["previous_sha256"] != head {
            return Err(wrong("the chain is broken: a row before this one was dropped, repeated or moved"));
        }
        head = Digest::of(&canonical).to_string();
        if hash != head {
            return Err(wrong("the chain is broken: the row doesn't hash to its `sha256`"));
        }
        let kind = word(&row["kind"]);
        let data = &row["data"];
        ledger
            .take(&kind, data)
            .map_err(|cause| wrong(&format!("the ledger doesn't hold at `{kind:.40}`: {cause}")))?;
        follow(&kind, data, (&start, ledger.sessions), &mut sample).map_err(wrong)?;
        end = (kind == "trial_end").then(|| row["data"].take());
    }
    match (result, end) {
        (Some(result), end) => {
            let mut stated: Value = originals.json(&originals.whole(result))?;
            let named = stated.as_object_mut().and_then(|stated| stated.shift_remove("journal_sha256"));
            if named != Some(head.into()) || Some(stated) != end {
                return Err(refusal(originals, result, None, "it is not the last row of its journal"));
            }
        }
        (None, _) => sample.remarks.push((AuditCode::MissingFile, "it has no `result.json`".into())),
    }
    sample.end.counters = ledger.counters();
    Ok(sample)
}

fn follow(kind: &str, data: &Value, (start, session): (&Value, u64), sample: &mut Sample) -> Result<(), &'static str> {
    let tool = |output: String| {
        let action = &data["action"];
        let [id, name, arguments] = ["id", "name", "arguments"].map(|key| word(&action[key]));
        ToolLogged { id, name, arguments, output, error: None, denial: None }
    };
    let restart = |denial: Option<&str>| ToolLogged {
        name: "restart_session".into(),
        denial: denial.map(Into::into),
        ..tool(String::new())
    };
    let open = sample.events.iter_mut().rev().find_map(|event| match event {
        SampleEvent::GenerationLogged(generation) => Some(generation),
        _ => None,
    });
    match (kind, open) {
        ("trial_start", _) => {
            for message in items(&data["initial_messages"]) {
                let role = sample::role(&word(&message["role"]));
                let text = word(&message["content"]);
                sample.input.clone_from(&text);
                sample.push(MessageLogged {
                    role,
                    text,
                    calls: calls(message),
                    answers: word(&message["tool_call_id"]),
                });
            }
        }
        ("generation_start", _) => {
            let messages = items(&data["messages"]);
            sample.note("controller", messages.last().map(|told| word(&told["content"])).unwrap_or_default());
            sample.push(GenerationLogged {
                model: word(start["model"].pointer("/config/name").unwrap_or(&start["model"]["kind"])),
                messages: Some(messages.len() as u64),
                cap: data["cap"].as_u64(),
                error: Some("no reply was settled".into()),
                ..GenerationLogged::default()
            });
        }
        ("raw_response", Some(generation)) => {
            let choice = &data["response"]["choices"][0];
            generation.text = word(&choice["message"]["content"]);
            generation.reasoning = word(&choice["message"]["reasoning"]);
            generation.calls = calls(&choice["message"]);
            generation.stop = word(&choice["finish_reason"]);
        }
        ("generation_end", Some(generation)) => {
            generation.usage = sample::usage(&data["usage"], ["prompt_tokens", "completion_tokens", ""]);
            generation.error = None;
            sample.end.answer = if generation.calls.is_empty() { generation.text.clone() } else { String::new() };
        }
        ("tool_result", _) => {
            let replies = items(&data["replies"]);
            let error = replies.iter().find_map(|reply| reply["error"].get("message")).map(word);
            let output = replies.iter().map(|reply| word(&reply["content"])).collect::<Vec<_>>().join("\n");
            sample.push(ToolLogged { error, ..tool(output) });
        }
        ("tool_denied", _) => {
            sample.push(ToolLogged { denial: Some(word(&data["response"]["resource"])), ..tool(String::new()) })
        }
        ("tool_cancelled", _) => {
            sample.push(ToolLogged { error: Some("cancelled at the deadline".into()), ..tool(String::new()) })
        }
        ("session_denied", _) => sample.push(restart(Some("sessions"))),
        ("session_start", _) => sample.events.extend([restart(None).into(), ResetLogged { session }.into()]),
        ("finalization", _) => sample.note("report phase", format!("`{}` ran out", word(&data["reason"]))),
        ("invalid_output" | "infrastructure_failure", _) => {
            let error = word(data.get("error").unwrap_or(&data["traceback"]));
            sample.note("error", error);
        }
        ("trial_end", _) => {
            let status = match data["status"].as_str() {
                Some("submitted_or_stopped") => Status::Completed,
                Some("truncated") => Status::Truncated,
                Some("invalid_output") => Status::InvalidOutput,
                Some("tokens_exhausted") => Status::TokensExhausted,
                Some("time_exhausted") => Status::TimeExhausted,
                Some("infrastructure_failure") => Status::InfrastructureFailure,
                Some("running") => Status::Interrupted,
                _ => return Err("its status is unknown"),
            };
            let error = match sample.events.last() {
                Some(SampleEvent::NoteLogged(note)) if note.about == "error" => note.text.trim().lines().last(),
                _ => None,
            };
            sample.end_with(status, error.unwrap_or_default().to_owned());
            sample.end.seconds = data["counters"]["elapsed_seconds"].as_f64();
            sample.hold_to("seconds", sample.end.seconds.unwrap_or_default());
        }
        _ => {}
    }
    Ok(())
}

fn calls(message: &Value) -> Vec<ToolCall> {
    let call = |call: &Value| {
        let function = &call["function"];
        ToolCall { id: word(&call["id"]), name: word(&function["name"]), arguments: word(&function["arguments"]) }
    };
    items(&message["tool_calls"]).iter().map(call).collect()
}
