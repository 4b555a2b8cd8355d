//! `[models]`: what goes into the plan, and the connection, which stays outside it.

use std::{collections::HashMap, sync::Arc};

use serde_json::{Value, json};
use url::Url;

use super::{
    Launch, check_name,
    document::Key,
    file::{ApiFile, ModelFile, Positions},
    functions,
    limits::milliseconds,
    prices::{self, DefaultRates},
    program,
    script::Script,
    versions::{Versions, first_cap_field},
};
use crate::{net, python::Role};
use sealrun_core::{
    Error, Result,
    event::Endpoint,
    json::{Object, RawJson},
    plan::{Api, Cell, CellId, Model, ModelSource, Program, Provider},
    text,
    verify::VerifiedRun,
    wire::providers,
};
use sealrun_store::{keys::Trust, secrets::tokens, verify::verify};

/// Request fields that the ledger or the machine must control, with what to use instead.
const RESERVED_PARAMS: [(&[&str], &str); 6] = [
    (
        &["max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens", "n_predict", "num_predict"],
        "the ledger sets each request's cap; use `per_call_tokens` under [limits]",
    ),
    (&["n", "n_cmpl", "best_of"], "each request gives one reply; use `seeds` for more"),
    (&["seed"], "each cell sends its own seed; use `seeds` at the top of the study"),
    (&["stream", "stream_options"], "set `stream` beside `params`"),
    (
        &["model", "messages", "input", "instructions", "system", "tools", "functions"],
        "it comes from the study's own keys; remove it",
    ),
    (
        &["previous_response_id", "conversation", "prompt", "background"],
        "a reply must follow from its own request alone; remove it",
    ),
];

/// Where `params` can ask for a number of tokens that the cap must exceed.
const THINKING_BUDGETS: [&str; 3] = ["/thinking/budget_tokens", "/reasoning/max_tokens", "/min_tokens"];

/// What answers a model's requests.
#[derive(Debug, Clone)]
pub enum Connection {
    Live(Endpoint),
    Worker {
        python: Vec<String>,
        timeout_ms: u64,
    },
    Scripted(Arc<Script>),
    /// The run, and the index of each of its cells.
    Recorded(VerifiedRun, Arc<HashMap<CellId, usize>>),
    Logged(Arc<super::LoggedCells>),
    Custom,
    Function {
        program: Box<Program>,
        timeout_ms: u64,
    },
    /// In a recording, where OpenAI's APIs are, and where Anthropic's is, and how the program is started.
    Forwarded(Box<[Endpoint; 2]>, Arc<Launch>),
}

/// Each of a study's models by its name, with what answers it.
pub type Connections = indexmap::IndexMap<String, (Model, Connection)>;

impl Connection {
    /// The name and the value of its key's variable, if that is set.
    pub fn key(&self) -> Option<(String, String)> {
        let Self::Live(Endpoint { api_key_env: Some(name), .. }) = self else { return None };
        Some((name.clone(), std::env::var(name).ok()?.trim().to_owned()))
    }

    pub fn can_answer(&self, cell: &Cell) -> bool {
        match self {
            Self::Scripted(script) => script.replies(cell).is_some(),
            Self::Recorded(_, cells) => cells.contains_key(&cell.id),
            Self::Logged(cells) => cells.journal(cell).is_some(),
            Self::Live(_) | Self::Worker { .. } | Self::Custom | Self::Function { .. } | Self::Forwarded(..) => true,
        }
    }
}

/// The model has no `params` yet, since those may depend on the grid.
pub fn resolve(key: &Key, name: &str, file: &ModelFile, versions: Versions) -> Result<(Model, Connection)> {
    check_name(key, name)?;
    let host = file.base_url.as_deref().and_then(|address| Some(Url::parse(address).ok()?.host_str()?.to_owned()));
    let at_host = host.as_deref().and_then(providers::at_host).filter(|_| !versions.has_first_defaults());
    let provider = file.provider.or(at_host);
    let kind = kind_of(key, file, provider)?;
    check_keys(key, file, kind)?;
    let api = match kind {
        ApiFile::OpenaiResponses => Api::OpenaiResponses,
        ApiFile::Anthropic => Api::Anthropic,
        _ => Api::OpenaiChat,
    };
    let mut rates = DefaultRates::NONE;
    let mut model = Model {
        api,
        send_seed: api == Api::OpenaiChat,
        cache: file.cache.unwrap_or(api == Api::Anthropic),
        receipts: file.receipts,
        require: file.require.clone().unwrap_or_default(),
        ..Model::named(name, ModelSource::Custom)
    };
    let named = || {
        let given = file.model.as_ref().is_some_and(|model| !model.is_empty());
        key.at("model").require(given, "is missing", "give the server's or the hub's name for the model")
    };
    let path =
        |hint| file.path.as_ref().map(|path| key.path(path)).ok_or_else(|| key.at("path").error("is missing", hint));
    let connection = match kind {
        ApiFile::OpenaiChat | ApiFile::OpenaiResponses | ApiFile::Anthropic => {
            named()?;
            let (endpoint, host) = server(key, file, provider)?;
            model.source = ModelSource::Live;
            model.provider = provider;
            model.stream = file.stream.unwrap_or(!versions.has_first_defaults());
            model.cap_field = providers::dialect(provider).cap_field();
            if versions.has_first_defaults() && provider.is_none() {
                model.cap_field = first_cap_field(&host);
            } else {
                rates = DefaultRates::of_server(api, &host, file.model.as_deref().unwrap_or_default());
                rates.reports_cost |= providers::dialect(provider).reports_cost();
            }
            Connection::Live(endpoint)
        }
        ApiFile::Worker => {
            file.command.as_ref().map_or_else(named, |_| Ok(()))?;
            model.source = worker(key, file)?;
            let python = file.interpreter().cloned().unwrap_or_else(|| vec!["python3".into()]);
            key.at("python").require(!python.is_empty(), "is empty", "give the interpreter, such as [\"python3\"]")?;
            Connection::Worker { python, timeout_ms: milliseconds(&key.at("timeout"), file.timeout.unwrap_or(600.0))? }
        }
        ApiFile::Scripted => {
            let script = Script::read(&path("name a JSONL file of replies")?)?;
            model.source = ModelSource::Scripted { script: script.hash };
            Connection::Scripted(Arc::new(script))
        }
        ApiFile::Recorded => recorded(&key.at("path"), &path("name the folder of an earlier run")?, &mut model)?,
        ApiFile::Custom => match file.function() {
            Some(name) => {
                let files = file.files.as_deref().unwrap_or_default();
                let program = Box::new(functions::resolve(key, Role::Backend, name, files)?);
                model.function = Some(program.clone());
                Connection::Function {
                    program,
                    timeout_ms: milliseconds(&key.at("timeout"), file.timeout.unwrap_or(600.0))?,
                }
            }
            None => Connection::Custom,
        },
    };
    key.at("retries").require(
        file.retries.is_none_or(|retries| retries <= 100),
        "must be at most 100",
        "2 is the default",
    )?;
    model.model = file.model.clone().unwrap_or(model.model);
    model.cap_field = file.cap_field.unwrap_or(model.cap_field);
    model.send_seed = file.send_seed.unwrap_or(model.send_seed);
    model.retries = file.retries.unwrap_or(model.retries);
    model.price =
        file.price.as_ref().map(|given| prices::resolve(&key.at("price"), given, rates)).transpose()?.or(model.price);
    Ok((model, connection))
}

/// What answers the model's requests.
fn kind_of(key: &Key, file: &ModelFile, provider: Option<Provider>) -> Result<ApiFile> {
    let missing = || {
        key.at("provider").error("is missing", "give one such as \"openai\" or \"ollama\", or a server's `base_url`")
    };
    match (file.api, providers::dialect(provider).api()) {
        (Some(given), _) => Ok(given),
        (None, _) if provider.is_none() && file.base_url.is_none() => Err(missing()),
        (None, Api::Anthropic) => Ok(ApiFile::Anthropic),
        (None, _) => Ok(ApiFile::OpenaiChat),
    }
}

/// The model's endpoint, and its host.
fn server(key: &Key, file: &ModelFile, provider: Option<Provider>) -> Result<(Endpoint, String)> {
    let dialect = providers::dialect(provider);
    let address = file.base_url.as_deref().or(dialect.address());
    let (mut endpoint, host) = endpoint(key, "base_url", address, file.api_key_env.as_deref())?;
    let is_set = |variable: &str| std::env::var(variable).is_ok_and(|key| !key.trim().is_empty());
    let usual = address.and_then(|address| usual_key_variable(provider, &Url::parse(address).ok()?, is_set));
    endpoint.api_key_env = endpoint.api_key_env.or(usual.map(str::to_owned));
    endpoint.timeout_ms = milliseconds(&key.at("timeout"), file.timeout.unwrap_or(600.0))?;
    endpoint.patience_ms = milliseconds(&key.at("patience"), file.patience.unwrap_or(60.0))?;
    Ok((endpoint, host))
}

/// The variable whose key goes to `url` when the study names none.
fn usual_key_variable(provider: Option<Provider>, url: &Url, is_set: impl Fn(&str) -> bool) -> Option<&'static str> {
    let dialect = providers::dialect(provider);
    let is_hosted = !dialect.domains().is_empty();
    dialect.key_variable().filter(|variable| match providers::at_host(url.host_str().unwrap_or_default()) {
        // A provider's own host needs its key, and never gets another provider's.
        Some(owner) => Some(owner) == provider,
        // Many servers speak a hosted provider's dialect. Only `api_key_env` sends them that provider's key.
        None => is_set(variable) && (net::is_loopback(url) || !is_hosted),
    })
}

/// Refuses the keys that mean nothing for this `api`.
fn check_keys(key: &Key, file: &ModelFile, kind: ApiFile) -> Result<()> {
    let is = |apis: &[ApiFile]| apis.contains(&kind);
    let server = is(&[ApiFile::OpenaiChat, ApiFile::OpenaiResponses, ApiFile::Anthropic]);
    let worker = is(&[ApiFile::Worker]);
    let own = worker && file.command.is_some();
    let transformers = worker && file.command.is_none();
    let function = is(&[ApiFile::Custom]) && file.function().is_some();
    let chat = !is(&[ApiFile::OpenaiResponses, ApiFile::Anthropic]);
    let keys = [
        ("provider", file.provider.is_some(), server),
        ("base_url", file.base_url.is_some(), server),
        ("api_key_env", file.api_key_env.is_some(), server),
        ("patience", file.patience.is_some(), server),
        ("stream", file.stream.is_some(), server),
        ("timeout", file.timeout.is_some(), server || worker || function),
        ("require", file.require.is_some(), server || worker),
        ("receipts", file.receipts.is_some(), is(&[ApiFile::OpenaiChat, ApiFile::Worker, ApiFile::Custom])),
        ("cache", file.cache.is_some(), is(&[ApiFile::Anthropic])),
        ("cap_field", file.cap_field.is_some(), chat && !worker),
        ("send_seed", file.send_seed.is_some(), chat),
        ("path", file.path.is_some(), is(&[ApiFile::Scripted, ApiFile::Recorded])),
        ("command", file.command.is_some(), worker),
        ("files", file.files.is_some(), own || function),
        ("settings", file.settings.is_some(), own),
        ("python", file.python.is_some(), function || (transformers && file.interpreter().is_some())),
        ("revision", file.revision.is_some(), transformers),
        ("device", file.device.is_some(), transformers),
        ("dtype", file.dtype.is_some(), transformers),
        ("activations", file.activations.is_some(), transformers),
        ("activation_positions", file.activation_positions.is_some(), transformers),
    ];
    key.forbid(&keys.map(|(name, given, meant)| (name, given && !meant)), "for this kind of model")
}

fn worker(key: &Key, file: &ModelFile) -> Result<ModelSource> {
    if let Some(command) = &file.command {
        let program =
            program::resolve(key, Some(command), &Default::default(), file.files.as_deref().unwrap_or_default(), true)?;
        let settings = RawJson::new(&file.settings.clone().unwrap_or_default().into());
        return Ok(ModelSource::Worker { program: Some(Box::new(program)), settings });
    }
    let settings = json!({
        "revision": file.revision.as_deref().unwrap_or("main"),
        "device": file.device.as_deref().unwrap_or("cpu"),
        "dtype": file.dtype.as_deref().unwrap_or("float32"),
        "activations": file.activations.as_deref().unwrap_or_default(),
        "activation_positions": file.activation_positions.unwrap_or(Positions::All),
    });
    Ok(ModelSource::Worker { program: None, settings: RawJson::new(&settings) })
}

/// The endpoint under the key `name`, and its host. No error repeats what was given, since it may be a credential.
pub fn endpoint(key: &Key, name: &str, given: Option<&str>, variable: Option<&str>) -> Result<(Endpoint, String)> {
    let at = key.at(name);
    let example = "give an address such as \"http://127.0.0.1:8080/v1\"";
    let given = given.ok_or_else(|| at.error("is missing", example))?;
    let url = Url::parse(given).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.fragment().is_none());
    let url = url.ok_or_else(|| at.error("is not an http or https address", example))?;
    let bare = url.username().is_empty()
        && url.password().is_none()
        && url.query_pairs().all(|(name, _)| name == "api-version")
        && tokens::find(url.as_str().as_bytes()).is_empty();
    at.require(
        bare,
        "holds a user, a password, a key or a query, and addresses are journaled",
        "keep the key in an environment variable, and name that in `api_key_env`",
    )
    .map_err(Error::without_excerpt)?;
    if let Some(variable) = variable {
        let is_name = variable.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') && !variable.is_empty();
        let looks_like_key =
            variable.len() >= 24 && variable.contains(char::is_lowercase) && variable.contains(char::is_numeric);
        key.at("api_key_env").require(
            is_name && !looks_like_key,
            "is not the name of a variable",
            "give a name such as \"OPENAI_API_KEY\", and not the key itself",
        )?;
    }
    let endpoint =
        Endpoint { base_url: url.to_string(), api_key_env: variable.map(str::to_owned), timeout_ms: 0, patience_ms: 0 };
    Ok((endpoint, url.host_str().unwrap_or_default().to_owned()))
}

/// Makes `model` that of the same name in an earlier run, or that of imported logs.
fn recorded(key: &Key, path: &std::path::Path, model: &mut Model) -> Result<Connection> {
    let unsound =
        || key.error("is a run whose evidence doesn't verify", format!("see `audit verify {}`", path.display()));
    let run = verify(path, &Trust::default())?.run().ok_or_else(unsound)?;
    if let Some(samples) = run.samples() {
        model.source = ModelSource::Recorded { run: run.id(), scripted: samples.logs.iter().any(|log| log.scripted) };
        return Ok(Connection::Logged(Arc::new(super::LoggedCells::new(run))));
    }
    let Some(original) = run.plan().model(&model.name) else {
        return Err(key.error(
            &format!("is a run without a model `{}`", model.name),
            text::suggest(&model.name, &run.plan().study.models),
        ));
    };
    *model = Model {
        source: ModelSource::Recorded { run: run.id(), scripted: original.source.is_scripted() },
        require: Default::default(),
        function: None,
        ..original.clone()
    };
    let cells = run
        .cells()
        .enumerate()
        .filter(|(_, result)| result.is_scored())
        .map(|(index, result)| (result.cell.id, index))
        .collect();
    Ok(Connection::Recorded(run, Arc::new(cells)))
}

/// The model with these further parameters, and with the smallest cap that they all allow.
pub fn with_params(key: &Key, model: &Model, params: Option<&Object>) -> Result<Model> {
    let mut model = model.clone();
    for (name, value) in params.into_iter().flatten() {
        if let Some((_, hint)) = RESERVED_PARAMS.iter().find(|(names, _)| names.contains(&name.as_str())) {
            return Err(key.at(name).error("can't be set here", *hint));
        }
        model.params.insert(name.clone(), RawJson::new(value));
    }
    let all: Value = model.params.iter().map(|(name, value)| (name.clone(), value.value())).collect();
    let budgets = THINKING_BUDGETS.iter().filter_map(|pointer| all.pointer(pointer)?.as_u64());
    Ok(Model { min_cap: budgets.max().unwrap_or(0).saturating_add(1), ..model })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hosted_providers_key_goes_only_to_its_own_host_or_to_this_machine() {
        for (provider, address, is_set, expected) in [
            (Provider::Groq, "https://api.groq.com/openai/v1", false, Some("GROQ_API_KEY")),
            (Provider::Groq, "https://api.openai.com/v1", true, None),
            (Provider::Groq, "https://api.groq.com.example.org/v1", true, None),
            (Provider::Openai, "https://gateway.example.org/v1", true, None),
            (Provider::Openai, "http://127.0.0.1:4000/v1", true, Some("OPENAI_API_KEY")),
            (Provider::Openai, "http://127.0.0.1:4000/v1", false, None),
            (Provider::Vllm, "https://cluster.example.org/v1", true, Some("VLLM_API_KEY")),
        ] {
            assert_eq!(
                usual_key_variable(Some(provider), &address.parse().unwrap(), |_| is_set),
                expected,
                "{address}"
            );
        }
    }
}
