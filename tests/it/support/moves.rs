//! Plays an episode machine with moves that are written as JSON. The fuzz targets use this file too.

use sealrun::{
    backend::ChatReply,
    event::{Event, ProgramResult, Response},
    internals::episode::{Effect, Input, Known, Machine, Retrace, ScorerRun},
    journal::{Digest, Payload},
    plan::Cell,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn shaped<T: DeserializeOwned>(value: Value) -> Option<T> {
    serde_json::from_str(&value.to_string()).ok()
}

/// The input for a move, which is an object with whichever of these fields it needs.
fn input(machine: &Machine, it: &Value) -> Option<Input> {
    let elapsed_ms = machine.totals().elapsed_ms.saturating_add(it["ms"].as_u64().unwrap_or(0));
    let text = it["text"].as_str().unwrap_or_default();
    let fails = it["fails"] == true;
    // A reply is spelled out as JSON, so that it can be changed as such.
    let spelled = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let end = it["end"].as_str().unwrap_or("ok");
    let status = it["status"].as_u64().unwrap_or(200) as u16;
    let result = || shaped(json!({"end": end, "output": text, "cut_bytes": it["cut"].as_u64().unwrap_or(0)}));
    let program =
        || shaped(json!({"end": end, "code": u8::from(end != "ok"), "stdout": spelled(&it["stdout"]), "stderr": ""}));
    let finished = || {
        let artifacts = it["artifacts"].as_object().into_iter().flatten();
        let artifacts = artifacts.map(|(name, content)| (name.clone(), Payload::new(spelled(content)))).collect();
        let mut result: ProgramResult = program()?;
        if it["bytes"] == true {
            result.stdout = Payload::new(vec![0xff]);
        }
        Some(Input::Finished { result, artifacts, elapsed_ms })
    };
    let tree = Digest::of(b"tree");
    let error = text.to_owned();
    Some(match machine.effect() {
        _ if it["interrupt"] == true => Input::Interrupt,
        _ if it["reset"] == true => Input::Reset { before: None, after: None, elapsed_ms },
        _ if it["give_up"] == true => Input::GiveUp,
        _ if it["changed"].is_string() => Input::ModelChanged(shaped(json!({"model": it["changed"], "id": "other"}))?),
        Effect::Prepare | Effect::Save if fails => Input::Broken { error, masked: false },
        Effect::Prepare => Input::Prepared(shaped(it.get("ready").cloned().unwrap_or(json!({"workspace": tree})))?),
        Effect::Save => Input::Saved(shaped(json!({"tree": tree, "diff": text, "changes": ""}))?),
        Effect::Ready { .. } => Input::Proceed,
        Effect::Generate(request) => {
            let reply = match it["tool"].as_str() {
                Some(tool) => ChatReply::text(text).call(tool, &spelled(&it["arguments"])),
                None => ChatReply::text(text),
            };
            let response = match (it.get("response"), it.get("reply")) {
                (Some(response), _) => shaped(response.clone())?,
                (_, Some(body)) => Response::http(status, spelled(body)),
                _ => reply.finish(10, it["tokens"].as_u64().unwrap_or(request.cap.min(5)).min(1 << 40)),
            };
            let masked = it["masked"] == true;
            match () {
                _ if it["reused"] == true => Input::Reused { response, masked, elapsed_ms },
                _ if it["outage"] == true => Input::Outage { response, masked },
                _ => Input::Response { response, masked, elapsed_ms },
            }
        }
        Effect::Reset if it.get("end").is_none() => Input::Reset { before: None, after: None, elapsed_ms },
        Effect::Tool { .. } | Effect::Reset => Input::Tool { result: result()?, state: None, elapsed_ms },
        Effect::Agent { .. } if it["path"].is_string() => {
            let body = spelled(&it["body"]);
            let body = json!({"sha256": Digest::of(body.as_bytes()), "text": body});
            Input::Asked(shaped(
                json!({"method": it["method"].as_str().unwrap_or("POST"), "path": it["path"], "body": body, "abandoned": it["abandoned"] == true, "oversized": it["oversized"] == true}),
            )?)
        }
        Effect::Agent { .. } if it["call"].is_u64() => {
            let answer = json!({
                "end": it["end"].as_str().unwrap_or("whole"),
                "status": Some(status).filter(|&status| status > 0),
                "body": spelled(&it["reply"]),
                "reused": it["reused"] == true,
                "outage": it["outage"] == true,
            });
            Input::Answered { call: it["call"].as_u64()?, answer: shaped(answer)?, elapsed_ms }
        }
        Effect::Agent { .. } if it["tool"].is_string() => {
            Input::ToolAsked { name: spelled(&it["tool"]), arguments: Some(Payload::new(spelled(&it["arguments"]))) }
        }
        Effect::Agent { .. } if it.get("text").is_some() => Input::Tool { result: result()?, state: None, elapsed_ms },
        Effect::Agent { .. } | Effect::Intervene { .. } | Effect::Program(_) => finished()?,
        Effect::Score { scorer, work } => match machine.built_in_score(scorer, work) {
            Some(Ok(value)) => Input::Score([(scorer.name.clone(), value)].into()),
            Some(Err(error)) => Input::ScoringFailed { error: error.into(), masked: false },
            None if fails => Input::ScoringFailed { error, masked: false },
            None if it.get("stdout").is_some() => Input::Ran(ScorerRun { result: program()?, tests: None }),
            None => Input::Score(shaped(it.get("scores").cloned().unwrap_or(json!({&scorer.name: 1})))?),
        },
        Effect::Teardown => Input::TornDown(result()?),
        _ => return None,
    })
}

/// A machine, all that it has emitted, and a second one that checks that.
pub struct Game {
    pub machine: Machine,
    pub events: Vec<Event>,
    retrace: Retrace,
}

impl Game {
    /// The target is 42.
    pub fn new(cell: Cell, mut known: Known) -> Self {
        known.target = "42".into();
        let machine = Machine::new(cell.clone(), known.clone());
        let retrace = Retrace::new(cell, known);
        let mut game = Self { machine, events: Vec::new(), retrace };
        game.check();
        game
    }

    /// Starts a generation that is due.
    pub fn proceed(&mut self) {
        if matches!(self.machine.effect(), Effect::Ready { .. }) {
            self.machine.feed(Input::Proceed).unwrap();
            self.check();
        }
    }

    /// An error is what the machine would have taken instead.
    pub fn play(&mut self, next: &Value) -> Result<(), &'static str> {
        if next["interrupt"] != true && next["give_up"] != true {
            self.proceed();
        }
        let fed = self.machine.feed(input(&self.machine, next).ok_or("a move that makes sense")?);
        self.check();
        fed.map_err(|error| error.expected)
    }

    /// Whatever the machine emits must read back as it was written, and verify.
    fn check(&mut self) {
        while let Some(event) = self.machine.next_event() {
            let line = serde_json::to_string(&event).unwrap();
            let (_, data) = line.strip_suffix('}').and_then(|line| line.split_once(r#""data":"#)).unwrap();
            let read = Event::decode(event.kind(), data.as_bytes()).unwrap().unwrap();
            assert!(read == event || line.contains(r#"{"blob":"#), "{line}");
            assert_eq!(self.retrace.step(&event), Ok(()), "{line}");
            self.events.push(event);
        }
        let totals = self.machine.totals();
        assert!(self.retrace.overdue().is_none() && self.retrace.machine().totals() == totals);
        assert!(totals.tool_calls <= self.machine.cell().setup.limits.tool_calls);
    }
}
