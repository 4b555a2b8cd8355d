//! All that episodes reach outside themselves: backends, tools and scorers, and the secrets that
//! must stay out of what they give.

use std::{
    collections::HashMap,
    env,
    io::{BufRead, BufReader, Read},
    path::Path,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use indexmap::IndexMap;
use tokio::sync::Semaphore;

use super::{EpisodeScorer, Extensions, pace::Pace, served::Served};
use crate::{
    backend::{Backend, Function, Http, Logged, Recorded, Scripted, TRANSFORMERS, Worker},
    notary::{TOKEN_VARIABLE, Witness},
    proxy::Upstream,
    study::{Connection, Launch, Study},
    tools::Toolbox,
};
use sealrun_core::{
    Error, Result,
    error::IoContext,
    event::Endpoint,
    journal::{RunId, layout},
    json,
    plan::{Model, ModelSource, Program, Rules, ScorerKind, ToolKind},
};
use sealrun_store::{
    keys::Signer,
    random,
    secrets::{
        mask::{self, Masker},
        opaque_segments,
    },
};

pub struct World {
    pub models: IndexMap<String, Served>,
    /// By model, what answers an outside program.
    pub upstreams: HashMap<String, Upstream>,
    pub toolbox: Toolbox,
    pub scorers: HashMap<String, Arc<dyn EpisodeScorer>>,
    pub masker: Arc<Masker>,
    /// In a recording, how its program is started.
    pub launch: Option<Arc<Launch>>,
    /// The address of each model, and of each MCP server as `mcp.<name>`, as it is journaled.
    pub endpoints: IndexMap<String, Endpoint>,
    /// The notary that every call goes through.
    pub witness: Option<Arc<Witness>>,
    /// The version of the program behind the sandbox.
    pub sandbox: Option<String>,
}

impl World {
    /// Checks that everything the study needs is there. `plan` is the plan's bytes.
    pub(super) fn new(
        study: &Study,
        (run, out): (RunId, &Path),
        signer: &Signer,
        extensions: &Extensions,
        plan: impl Read,
        witness: Option<Arc<Witness>>,
    ) -> Result<Self> {
        let launch = study.connections.values().find_map(|(_, connection)| match connection {
            Connection::Forwarded(_, launch) => Some(launch.clone()),
            _ => None,
        });
        let mut secrets = launch.as_deref().map_or_else(mask::secrets_in_environment, Launch::secrets);
        secrets.push(("the signing key".into(), signer.secret()));
        secrets.extend(witness.iter().map(|witness| (TOKEN_VARIABLE.to_owned(), witness.notary.token.clone())));
        let mut key = |table: &str, name: &str, endpoint: &Endpoint| {
            if table == "models" && witness.as_ref().is_some_and(|witness| !witness.notary.gets_keys) {
                return Ok(None);
            }
            let read = |variable: &String| api_key(study, [table, name], variable, launch.as_deref());
            let key = endpoint.api_key_env.as_ref().map(read).transpose()?;
            secrets.extend(endpoint.api_key_env.clone().zip(key.clone()));
            Ok::<_, Error>(key)
        };
        let mut models = IndexMap::new();
        let mut endpoints = IndexMap::new();
        let mut addresses = HashMap::new();
        let mut upstreams = HashMap::new();
        for (name, (model, connection)) in &study.connections {
            let backend: Arc<dyn Backend> = match connection {
                Connection::Live(endpoint) => {
                    endpoints.insert(name.clone(), endpoint.clone());
                    let key = key("models", name, endpoint)?;
                    upstreams.insert(name.clone(), Upstream::of_server(model, endpoint, &key));
                    Arc::new(Http::new(model, endpoint, key, witness.clone())?)
                }
                Connection::Forwarded(both, _) => {
                    let [openai, anthropic] = both.each_ref().map(|endpoint| key("models", name, endpoint));
                    upstreams.insert(name.clone(), Upstream::of_providers(both, [openai?, anthropic?]));
                    endpoints.extend(["openai", "anthropic"].map(String::from).into_iter().zip((**both).clone()));
                    continue;
                }
                Connection::Worker { python, timeout_ms } => Arc::new(worker(study, model, python, *timeout_ms)),
                Connection::Scripted(script) => {
                    upstreams.insert(name.clone(), Upstream::Scripted(Scripted(script.clone())));
                    Arc::new(Scripted(script.clone()))
                }
                Connection::Recorded(run, cells) => Arc::new(Recorded::new(run.clone(), cells.clone())),
                Connection::Logged(cells) => Arc::new(Logged::new(cells.clone())),
                Connection::Custom => supplied(study, &extensions.backends, ["models", name], "backend")?,
                Connection::Function { program, timeout_ms } => Arc::new(Function {
                    calls: study.python(),
                    program: (**program).clone(),
                    timeout: Duration::from_millis(*timeout_ms),
                }),
            };
            let endpoint = endpoints.get(name).map(sealrun_store::secrets::shown_endpoint);
            let rate = study.rates.get(name).copied().unwrap_or_default();
            let at_once = backend.concurrency().into_iter().chain(rate.concurrency.map(|n| n.get() as usize)).min();
            let gate = at_once.map(Semaphore::new);
            let pace = Pace::new(rate);
            models.insert(
                name.clone(),
                Served { backend, endpoint, gate, pace, reached: AtomicBool::new(false), health: Default::default() },
            );
        }
        for (name, endpoint) in &study.servers {
            addresses.insert(name.clone(), (endpoint.base_url.clone(), key("mcp", name, endpoint)?));
            endpoints.insert(format!("mcp.{name}"), endpoint.clone());
        }
        check_extensions(study, extensions)?;
        // An open run under rules version 1 has stored its plan already, when fewer values counted as secrets.
        let is_stored = study.plan().study.rules == Rules::V1 && out.join(layout::RUN_JOURNAL).exists();
        let in_files = study.secrets_in_files();
        let refused = Masker::new(secrets.iter().chain(&in_files).cloned());
        refuse_secrets(study, &refused, &json::to_vec(&endpoints))?;
        let mut further = further_secrets(study, in_files, endpoints.values());
        each_piece(study, plan, |piece| {
            drop_stated(&mut further, piece);
            if is_stored { Ok(()) } else { refuse_secrets(study, &refused, piece) }
        })?;
        secrets.extend(further);
        endpoints.values_mut().for_each(|endpoint| *endpoint = sealrun_store::secrets::shown_endpoint(endpoint));
        let masker = Arc::new(Masker::new(secrets));
        let toolbox = Toolbox::new(study, (run, Some(out)), extensions.tools.clone(), addresses, masker.clone())?;
        Ok(Self {
            models,
            upstreams,
            toolbox,
            scorers: extensions.scorers.clone(),
            masker,
            launch,
            endpoints,
            witness,
            sandbox: None,
        })
    }

    /// The part of the preflight that costs nothing: sandboxes, servers and workers start.
    pub(super) async fn start(mut self, study: &Study) -> Result<Self> {
        let started = async {
            self.sandbox = self.toolbox.probe(study, !study.plan().rescores()).await?;
            for (name, served) in &self.models {
                served.backend.start().await.map_err(|cause| {
                    let hint = "a worker needs its program; the one for Transformers needs a `python` with torch and transformers";
                    study.error(&["models", name], &format!("doesn't start: {}", self.toolbox.tidy(cause).0), hint)
                })?;
            }
            Ok(())
        };
        if let Err(error) = started.await {
            self.toolbox.close(true).await;
            return Err(error);
        }
        Ok(self)
    }
}

/// The tools of a study, checked, for work outside any run. It needs no model's key.
pub async fn toolbox(study: &Study) -> Result<Toolbox> {
    let tools = study.plan().cells.iter().flat_map(|cell| cell.tools().chain(&cell.setup.state_tools));
    if let Some(tool) = { tools }.find(|tool| tool.kind == ToolKind::Custom) {
        return Err(study.error(
            &["tools", &tool.name],
            "is custom, and can't be run again here",
            "replay without running the tools",
        ));
    }
    let mut secrets = mask::secrets_in_environment();
    let mut addresses = HashMap::new();
    secrets.extend(study.connections.values().filter_map(|(_, connection)| connection.key()));
    let mut further = further_secrets(study, study.secrets_in_files(), study.servers.values());
    drop_stated(&mut further, &study.plan().to_bytes());
    drop_stated(&mut further, &study.targets_blob);
    secrets.extend(further);
    for (name, endpoint) in &study.servers {
        let key =
            endpoint.api_key_env.as_ref().map(|variable| api_key(study, ["mcp", name], variable, None)).transpose()?;
        secrets.extend(endpoint.api_key_env.clone().zip(key.clone()));
        addresses.insert(name.clone(), (endpoint.base_url.clone(), key));
    }
    let mut toolbox =
        Toolbox::new(study, (random::run_id(), None), HashMap::new(), addresses, Arc::new(Masker::new(secrets)))?;
    if let Err(error) = toolbox.probe(study, false).await {
        toolbox.close(false).await;
        return Err(error);
    }
    Ok(toolbox)
}

/// Gives `take` the plan's bytes in pieces of whole lines, so that a large plan needs little memory, and then the targets.
fn each_piece(study: &Study, plan: impl Read, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    const PIECE_BYTES: usize = 1 << 20;
    let mut lines = BufReader::new(plan);
    let mut piece = Vec::new();
    while lines.read_until(b'\n', &mut piece).context("read the plan of", &study.path())? > 0 {
        if piece.len() >= PIECE_BYTES {
            take(&piece)?;
            piece.clear();
        }
    }
    take(&piece)?;
    take(&study.targets_blob)
}

/// Refuses a study that would put a secret into the run.
fn refuse_secrets(study: &Study, masker: &Masker, stored: &[u8]) -> Result<()> {
    let Some(name) = masker.find_distinct(stored) else { return Ok(()) };
    let problem = format!("or its tasks hold the value of {name}, which would be stored in the run");
    Err(study.error(
        &[],
        &problem,
        "take the secret out; a model's key belongs in the variable that `api_key_env` names",
    ))
}

/// What is masked as a precaution: the secrets `in_files` such as `.env`, which a tool may print, and the opaque parts of
/// addresses, which an error may quote.
fn further_secrets<'a>(
    study: &Study,
    in_files: Vec<(String, String)>,
    endpoints: impl Iterator<Item = &'a Endpoint>,
) -> Vec<(String, String)> {
    let segments = endpoints.flat_map(|endpoint| opaque_segments(&endpoint.base_url));
    let mut found: Vec<_> = segments.map(|segment| ("a part of an address".to_owned(), segment.to_owned())).collect();
    found.extend(in_files);
    // A variable that a Harbor task asks for is most often a key, whatever its name.
    found.extend(
        study
            .passed_variables
            .iter()
            .filter_map(|name| Some((name.clone(), env::var(name).ok()?)))
            .filter(|(_, value)| value.len() >= 16),
    );
    found
}

/// What the study itself says is left alone, as a model's name may be.
fn drop_stated(further: &mut Vec<(String, String)>, stated: &[u8]) {
    further.retain(|(_, value)| memchr::memmem::find(stated, value.as_bytes()).is_none());
}

fn worker(study: &Study, model: &Model, python: &[String], timeout_ms: u64) -> Worker {
    let ModelSource::Worker { program, settings } = &model.source else { unreachable!("a worker's model says so") };
    let transformers =
        || Program { command: [python, &["-c".into(), TRANSFORMERS.into()]].concat(), ..Program::default() };
    let program = program.as_deref().cloned().unwrap_or_else(transformers);
    Worker::new(program, study.dir(), &model.model, settings, Duration::from_millis(timeout_ms))
}

/// Only a recording, which has a `launch`, takes a key from a `.env`.
fn api_key(study: &Study, [table, name]: [&str; 2], variable: &str, launch: Option<&Launch>) -> Result<String> {
    let wrong = |problem: &str| {
        let hint = format!("run `export {variable}=…` first");
        study.error(&[table, name, "api_key_env"], &format!("names {variable}, which {problem}"), hint)
    };
    let key = env::var(variable).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
    let key = key.or_else(|| Some(launch?.setting(variable)?.value));
    match key.ok_or_else(|| wrong("is not set"))? {
        key if key.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(key),
        _ => Err(wrong("holds a space or a character that no key has")),
    }
}

fn supplied<T: Clone>(study: &Study, given: &HashMap<String, T>, key: [&str; 2], method: &str) -> Result<T> {
    let hint = || format!("run the study from a Rust program that calls `Runner::{method}(\"{}\", …)`", key[1]);
    given.get(key[1]).cloned().ok_or_else(|| study.error(&key, "is custom, and nothing supplies it", hint()))
}

/// Each custom part is supplied, and nothing else is.
fn check_extensions(study: &Study, extensions: &Extensions) -> Result<()> {
    let plan = study.plan();
    let models = study.connections.iter().filter(|(_, (_, connection))| matches!(connection, Connection::Custom));
    let mut custom: Vec<_> = models.map(|(name, _)| ("backend", name)).collect();
    let tools = plan
        .setups
        .iter()
        .flat_map(|setup| setup.tools.iter().chain(&setup.state_tools))
        .chain(plan.tasks().flat_map(|task| task.own_tools()));
    for tool in tools.filter(|tool| tool.kind == ToolKind::Custom && !plan.rescores()) {
        supplied(study, &extensions.tools, ["tools", &tool.name], "tool")?;
        custom.push(("tool", &tool.name));
    }
    for scorer in plan.setups.iter().flat_map(|setup| &setup.scorers).filter(|scorer| scorer.kind == ScorerKind::Custom)
    {
        supplied(study, &extensions.scorers, ["scorers", &scorer.name], "scorer")?;
        custom.push(("scorer", &scorer.name));
    }
    custom.extend(plan.study.reuse.idle.iter().map(|name| ("backend", name)));
    let given = extensions.tools.keys().map(|name| ("tool", name));
    let given = given.chain(extensions.scorers.keys().map(|name| ("scorer", name)));
    match given.chain(extensions.backends.keys().map(|name| ("backend", name))).find(|part| !custom.contains(part)) {
        Some((kind, name)) => {
            Err(Error::new(format!("the {kind} `{name}` was supplied, but the study has no custom one of that name"))
                .hint("declare it in the study file, with \"custom\" as its `type` or `api`"))
        }
        None => Ok(()),
    }
}
