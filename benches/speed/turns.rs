//! A turn costs the same, however many came before it.

use std::num::NonZeroU32;

use sealrun::{
    async_trait,
    backend::{Backend, ChatReply, Request, Response},
    journal::{Signer, Trust},
    run::Runner,
    study::Study,
    tools::{Caller, Tool, ToolError},
    verify::verify,
};
use serde_json::{Value, json};

use crate::{
    mock,
    support::{self, Figure, audit, bytes_below, cpu_seconds, figure, median},
};

/// Each measurement has this many turns in all.
const TURNS: usize = 3000;
const ROUNDS: usize = 5;
const RESULT_BYTES: usize = 1024;

fn reply(last: bool) -> ChatReply {
    if last { ChatReply::text("42") } else { ChatReply::text("").call("lookup", r#"{"key":"a"}"#) }
}

/// Answers without looking at the request, so that no sending is measured.
struct Turns(u64);

#[async_trait]
impl Backend for Turns {
    async fn generate(&self, request: Request<'_>) -> Response {
        reply(request.turn + 1 == self.0).finish(request.body_len() as u64 / 4, 8)
    }
}

struct Lookup;

#[async_trait]
impl Tool for Lookup {
    async fn call(&self, _: Caller<'_>, _: Value) -> Result<String, ToolError> {
        Ok("x".repeat(RESULT_BYTES))
    }
}

/// Bytes, and microseconds of CPU to run and to verify, for each turn of episodes this long.
fn measure(turns: usize) -> [f64; 3] {
    let dir = support::study(
        TURNS / turns,
        json!({
            "models": {"m": {"api": "custom"}},
            "tools": {"lookup": {"type": "custom", "stateless": true}},
            "limits": {"tool_calls": turns},
        }),
    );
    let study = Study::load(dir.path().join("study.json")).unwrap();
    let out = dir.path().join("run");
    let signer = Signer::generate();
    let began = cpu_seconds();
    let runner = Runner::new(&study, signer.clone()).backend("m", Turns(turns as u64)).tool("lookup", Lookup);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(runner.jobs(NonZeroU32::new(10).unwrap()).run(&out)).unwrap();
    let ran = cpu_seconds();
    let report = verify(&out, &Trust::only(signer.public())).unwrap().report;
    let verified = cpu_seconds();
    assert!(report.ok && report.usage.model_calls == TURNS as u64);
    [bytes_below(&out) as f64, (ran - began) * 1e6, (verified - ran) * 1e6].map(|total| total / TURNS as f64)
}

pub fn per_turn() -> Vec<Figure> {
    let rounds: Vec<_> = (0..ROUNDS).map(|_| [measure(10), measure(300)]).collect();
    let names = ["bytes", "µs of CPU to run", "µs of CPU to verify"];
    let figures = names.into_iter().enumerate().flat_map(|(n, name)| {
        let [short, long] = [0, 1].map(|side| median(rounds.iter().map(|round| round[side][n]).collect()));
        [
            figure(format!("{name}, a turn, at 10 turns"), short, None),
            figure(format!("{name}, a turn, at 300 turns"), long, None),
            figure("  ratio", long / short, 1.5),
        ]
    });
    figures.collect()
}

/// The whole program, over HTTP and with a command tool.
pub fn long_episode() -> Vec<Figure> {
    const LONG: usize = 2000;
    let url = mock::start(|request| reply(request.matches(r#""role":"tool""#).count() + 1 == LONG));
    let dir = support::study(
        1,
        json!({
            "models": {"m": {"api": "openai-chat", "base_url": url, "model": "mock"}},
            "tools": {"lookup": {"command": ["printf", "x".repeat(RESULT_BYTES)], "stateless": true}},
            "limits": {"tool_calls": LONG, "tokens": 1_000_000},
        }),
    );
    vec![
        figure("peak MiB to run 2,000 turns", audit(dir.path(), "run study.json --out run"), 64.0),
        figure("peak MiB to verify them", audit(dir.path(), "verify run"), 64.0),
        figure("MiB on disk", bytes_below(&dir.path().join("run")) as f64 / f64::from(1 << 20), 64.0),
    ]
}
