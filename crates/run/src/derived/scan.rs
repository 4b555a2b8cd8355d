//! The study of a model scan: one task for each part of each transcript of another run, and no scorer.

use std::{path::Path, sync::Arc};

use serde_json::{Value, json};

use crate::{
    backend::{Backend, Http},
    study::{Connection, Study, checks, document::Document, limits},
};
use sealrun_analysis::scan::question;
use sealrun_core::{
    Error, Result,
    journal::Digest,
    plan::{AnalysisPlan, Cell, Limits, MAX_PLAN_BYTES, ModelScan, Provider, Rules, Setup, Targets, Task, TaskSource},
    text,
    verify::{self, VerifiedRun},
};

/// The context that is assumed of a model whose server doesn't tell.
const USUAL_CONTEXT_TOKENS: u64 = 32_768;
/// What is taken from the study file besides the model.
const KEPT_KEYS: [&str; 4] = ["budget", "max_attempts", "max_failure_streak", "meanings"];

/// One of a study file's models, with that study's budget, ready to read transcripts.
#[derive(Debug)]
pub struct ScanModel(Study);

impl ScanModel {
    /// Takes the model of this name, or else the only one. The file needs no other table.
    pub fn load(path: &Path, name: Option<&str>) -> Result<Self> {
        let document = Document::read(path)?;
        let tree = document.tree()?;
        let key = document.root().at("models");
        let models = tree["models"].as_object().filter(|models| !models.is_empty());
        let models = models.ok_or_else(|| key.error("is missing", "add a table such as [models.reader]"))?;
        let (name, model) = match name {
            Some(name) => models
                .get_key_value(name)
                .ok_or_else(|| key.error(&format!("has no `{name}`"), text::suggest(name, models.keys()))),
            None => models.iter().next().filter(|_| models.len() == 1).ok_or_else(|| {
                key.error("has several models", format!("choose one of {} with --reader", text::list(models.keys())))
            }),
        }?;
        // A study must have a task and a scorer. Both are replaced once the transcripts are known.
        let mut keys = json!({
            "name": "scan",
            "tasks": {},
            "models": {name: model},
            "agent": {"tell_budget": false},
            "scorers": {"unused": {"type": "includes"}},
        });
        KEPT_KEYS.into_iter().filter(|name| tree[name] != Value::Null).for_each(|name| keys[name] = tree[name].clone());
        let document = document.rewritten(&keys, br#"{"input": "?", "target": "!"}"#);
        Study::of_document(document, Rules::CURRENT.into()).map(Self).map_err(|error| error.at(path, None))
    }

    /// The size of the model's context, as its server tells it.
    pub async fn context_tokens(&self) -> Result<u64> {
        let Some((model, connection @ Connection::Live(endpoint))) = self.0.connections.values().next() else {
            return Ok(USUAL_CONTEXT_TOKENS);
        };
        let server = Http::new(model, endpoint, connection.key().map(|(_, key)| key), None)?;
        let learned = server.describe().await.learned;
        // Ollama tells the context of a model only while that is loaded.
        let is_ollama = learned.provider == Some(Provider::Ollama) || learned.leads_to_ollama;
        let tokens =
            if learned.window.is_none() && is_ollama { server.measure_context().await } else { learned.window };
        Ok(tokens.unwrap_or(USUAL_CONTEXT_TOKENS))
    }

    /// The study that asks this question of each transcript of `run`, which is embedded in the new one.
    pub fn study(self, run: VerifiedRun, scan: ModelScan) -> Result<Study> {
        let mut study = self.0;
        check(&run, &scan)?;
        let prompts = question::prompts(&run, &scan)?;
        if prompts.is_empty() {
            return Err(Error::new("the run has no transcript for a model to read").hint("`audit scan RUN` says why"));
        }
        if 2 * prompts.iter().map(|prompt| prompt.text.len() as u64).sum::<u64>() > MAX_PLAN_BYTES {
            return Err(Error::new("the transcripts have more than 512 MiB").hint("import and scan fewer at once"));
        }
        let tokens = question::reply_tokens(&scan);
        let limits = Limits { report_tokens: 0, ..Limits::with_tokens(tokens) };
        let setup = Arc::new(Setup { scorers: Vec::new(), limits, ..Setup::clone(&study.plan.setups[0]) });
        let (targets, blob, hashes) =
            Targets::seal(prompts.iter().map(|it| (it.id.clone(), Default::default())).collect());
        let cell = |(prompt, target): (question::Prompt, Digest)| {
            Cell::new(Arc::new(Task { target, ..Task::plain(prompt.id, prompt.text) }), setup.clone(), 0)
        };
        let plan = &mut study.plan;
        plan.cells = prompts.into_iter().zip(hashes).map(cell).collect();
        plan.setups = vec![setup];
        plan.study.name = format!("scan for {}", scan.name);
        plan.study.tasks = TaskSource { rows: plan.cells.len() as u64, ..TaskSource::default() };
        plan.study.targets = Digest::of(&blob);
        plan.study.analysis = AnalysisPlan::default();
        plan.study.scan = Some(Box::new(scan));
        study.targets = targets;
        study.targets_blob = blob;
        study.scanned = Some(run);
        let root = study.document.root();
        limits::check(&root.at("limits"), &study.plan)?;
        checks::cells(&root, &study.plan, &study.connections)?;
        Ok(study)
    }
}

fn check(run: &VerifiedRun, scan: &ModelScan) -> Result<()> {
    sealrun_analysis::scan::check_name(&scan.name)?;
    run.require_whole("read by a model")?;
    run.require_unlabelled("read by a model")?;
    let depth = run.with_sources().iter().map(|(folder, _)| folder.matches("sources/").count()).max();
    let (cause, hint) = match () {
        _ if !run.is_closed() => ("the run is not closed", "finish it, or give up the rest with `audit close`"),
        _ if depth >= Some(verify::MAX_SOURCES) => {
            ("the run has 8 runs within each other already", "scan one of those")
        }
        _ if !(1..=question::MAX_QUESTION_BYTES).contains(&scan.question.trim().len()) => {
            ("a question must have 1 to 1,000 bytes", "ask one thing that a yes or a no answers")
        }
        _ if scan.context_tokens < question::MIN_CONTEXT_TOKENS => {
            ("the model's context is below 2,048 tokens", "use another model")
        }
        _ => return Ok(()),
    };
    Err(Error::new(cause).hint(hint))
}
