//! All that episodes reach outside themselves: backends, tools and scorers, and the secrets that
//! must stay out of what they give.

use std::{
    collections::HashMap,
    env,
    sync::{Arc, atomic::AtomicBool},
};

use indexmap::IndexMap;

use super::{Extensions, Scorer};
use crate::{
    Error, Result,
    backend::{Backend, Http, Recorded, Scripted},
    event::Endpoint,
    journal::{
        Signer,
        mask::{self, Masker},
    },
    json,
    plan::{ScorerKind, ToolKind},
    study::{Connection, Study},
    tools::{Toolbox, process},
};

pub struct World {
    pub models: IndexMap<String, Served>,
    pub toolbox: Toolbox,
    pub scorers: HashMap<String, Arc<dyn Scorer>>,
    pub masker: Arc<Masker>,
}

/// A model's backend.
pub struct Served {
    pub backend: Arc<dyn Backend>,
    pub endpoint: Option<Endpoint>,
    /// Something has answered at its address since this program started.
    pub reached: AtomicBool,
}

impl World {
    /// `plan` is the plan's bytes.
    pub(super) fn new(study: &Study, signer: &Signer, extensions: &Extensions, plan: &[u8]) -> Result<Self> {
        let mut secrets = mask::secrets_in_environment();
        secrets.push(("the signing key".into(), signer.secret()));
        let mut models = IndexMap::new();
        for (name, connection) in &study.connections {
            let (backend, endpoint): (Arc<dyn Backend>, _) = match connection {
                Connection::Live(endpoint) => {
                    let key =
                        endpoint.api_key_env.as_ref().map(|variable| api_key(study, name, variable)).transpose()?;
                    secrets.extend(endpoint.api_key_env.clone().zip(key.clone()));
                    (Arc::new(Http::new(endpoint, key)?), Some(endpoint.clone()))
                }
                Connection::Scripted(script) => (Arc::new(Scripted(script.clone())), None),
                Connection::Recorded(run, cells) => (Arc::new(Recorded::new(run.clone(), cells.clone())), None),
                Connection::Custom => (supplied(study, &extensions.backends, ["models", name], "backend")?, None),
            };
            models.insert(name.clone(), Served { backend, endpoint, reached: AtomicBool::new(false) });
        }
        check_tools_and_scorers(study, extensions)?;
        let masker = Arc::new(Masker::new(secrets));
        let toolbox = Toolbox { dir: study.dir(), custom: extensions.tools.clone(), masker: masker.clone() };
        let world = Self { models, toolbox, scorers: extensions.scorers.clone(), masker };
        let stored = [plan, &study.targets_blob, &json::to_vec(&world.endpoints())];
        if let Some(name) = stored.iter().find_map(|bytes| world.masker.find(bytes)) {
            let problem = format!("or its tasks hold the value of {name}, which would be stored in the run");
            return Err(study.error(
                &[],
                &problem,
                "take the secret out; a model's key belongs in the variable that `api_key_env` names",
            ));
        }
        Ok(world)
    }

    pub fn endpoints(&self) -> IndexMap<String, Endpoint> {
        self.models.iter().filter_map(|(name, served)| Some((name.clone(), served.endpoint.clone()?))).collect()
    }
}

fn api_key(study: &Study, model: &str, variable: &str) -> Result<String> {
    let wrong = |problem: &str| {
        study.error(
            &["models", model, "api_key_env"],
            &format!("names {variable}, which {problem}"),
            format!("run `export {variable}=…` first"),
        )
    };
    let key = env::var(variable)
        .ok()
        .map(|key| key.trim().to_owned())
        .filter(|key| !key.is_empty())
        .ok_or_else(|| wrong("is not set"))?;
    if key.bytes().all(|byte| byte.is_ascii_graphic()) {
        Ok(key)
    } else {
        Err(wrong("holds a space or a character that no key has"))
    }
}

fn supplied<T: Clone>(study: &Study, given: &HashMap<String, T>, key: [&str; 2], method: &str) -> Result<T> {
    let hint = || format!("run the study from a Rust program that calls `Runner::{method}(\"{}\", …)`", key[1]);
    given.get(key[1]).cloned().ok_or_else(|| study.error(&key, "is custom, and nothing supplies it", hint()))
}

fn check_tools_and_scorers(study: &Study, extensions: &Extensions) -> Result<()> {
    let mut custom = Vec::new();
    for setup in &study.plan().setups {
        for tool in &setup.tools {
            let ToolKind::Command { command, reset, .. } = &tool.kind else {
                supplied(study, &extensions.tools, ["tools", &tool.name], "tool")?;
                custom.push(("tool", &tool.name));
                continue;
            };
            for (key, program) in [("command", command.first()), ("reset", reset.first())] {
                if let Some(program) = program.filter(|program| process::find(program, &study.dir()).is_none()) {
                    let hint = "install it; a script beside the study is written \"./name\" and must be executable, or comes after its interpreter";
                    return Err(study.error(
                        &["tools", &tool.name, key],
                        &format!("runs `{program}`, and there is no such program"),
                        hint,
                    ));
                }
            }
        }
        for scorer in setup.scorers.iter().filter(|scorer| scorer.kind == ScorerKind::Custom) {
            supplied(study, &extensions.scorers, ["scorers", &scorer.name], "scorer")?;
            custom.push(("scorer", &scorer.name));
        }
        custom.extend(
            matches!(study.connections[&setup.model.name], Connection::Custom)
                .then_some(("backend", &setup.model.name)),
        );
    }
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
