//! A study with a backend, a tool and a scorer of the program's own.
//!
//! ```text
//! cargo run --example custom -- runs/custom
//! ```

use std::path::Path;

use sealrun::{
    Error, Result,
    analysis::Analysis,
    async_trait,
    backend::{Backend, ChatReply, Request, Response},
    journal::{Home, Signer, Trust},
    plan::{Cell, Message},
    replay::replay,
    report,
    run::{Runner, Scorer},
    study::Study,
    tools::{Caller, Tool, ToolError},
    verify::verify,
};
use serde_json::{Value, json};

/// Stands where a model of yours would: it asks the atlas, and repeats the first line it is told.
struct Rules;

#[async_trait]
impl Backend for Rules {
    async fn generate(&self, request: Request<'_>) -> Response {
        let reply = match request.new_messages().last() {
            Some(Message::Tool { content, .. }) => ChatReply::text(content.lines().next().unwrap_or_default()),
            _ => ChatReply::text("").call("atlas", &json!({"country": request.cell.task.input}).to_string()),
        };
        // A real backend reports its tokenizer's counts, and stops at `request.cap`.
        reply.finish(request.body_len() as u64 / 4, 8)
    }
}

struct Atlas;

#[async_trait]
impl Tool for Atlas {
    async fn call(&self, _: Caller<'_>, arguments: Value) -> Result<String, ToolError> {
        match arguments["country"].as_str() {
            Some("Peru") => Ok("Lima".into()),
            Some("Malaysia") => Ok("Kuala Lumpur".into()),
            _ => Err(ToolError::Call("the atlas has no such page".into())),
        }
    }
}

/// The share of the target's words that the answer has.
struct Overlap;

#[async_trait]
impl Scorer for Overlap {
    async fn score(&self, _: &Cell, answer: &str, target: &Value) -> Result<f64, String> {
        let words: Vec<_> = target.as_str().ok_or("the target is not text")?.split_whitespace().collect();
        Ok(words.iter().filter(|word| answer.contains(**word)).count() as f64 / words.len() as f64)
    }
}

/// Runs the study into `out`, and then checks it as a stranger would.
pub async fn run(out: &Path, signer: Signer) -> Result<Analysis> {
    let study = Study::load(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/custom/study.toml"))?;
    let trust = Trust::only(signer.public());
    Runner::new(&study, signer)
        .backend("rules", Rules)
        .tool("atlas", Atlas)
        .scorer("overlap", Overlap)
        .run(out)
        .await?;

    let verification = verify(out, &trust)?;
    println!("{}\n", report::verification(&verification.report));
    println!("{}\n", report::replay(&replay(&verification)?));
    verification.analyze().map_err(|refusals| Error::new(report::refusals(&refusals)))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let out = std::env::args().nth(1).ok_or_else(|| Error::new("name a new folder for the run"))?;
    println!("{}", report::analysis(&run(out.as_ref(), Home::locate()?.signer()?).await?));
    Ok(())
}
