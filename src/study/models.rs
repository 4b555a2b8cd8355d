//! `[models]`: what goes into the plan, and the connection, which stays outside it.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;
use url::Url;

use super::{
    check_name,
    document::Key,
    file::{ApiFile, ModelFile, PriceFile},
    limits::{milliseconds, nanos},
    script::Script,
};
use crate::{
    Result,
    event::Endpoint,
    journal::Trust,
    json::{Object, RawJson},
    plan::{Api, CapField, Cell, CellId, Model, Price, Source},
    text,
    verify::{self, VerifiedRun},
};

/// Request fields that the ledger or the machine must control, with what to use instead.
const RESERVED_PARAMS: [(&[&str], &str); 5] = [
    (
        &["max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens", "n_predict", "num_predict"],
        "the ledger sets each request's cap; use `per_call_tokens` under [limits]",
    ),
    (&["n", "n_cmpl", "best_of"], "each request gives one reply; use `seeds` for more"),
    (&["seed"], "each cell sends its own seed; use `seeds` at the top of the study"),
    (&["stream", "stream_options"], "replies are stored whole; remove it"),
    (&["model", "messages", "tools", "functions"], "it comes from the study's own keys; remove it"),
];

/// Where `params` can ask for a number of tokens that the cap must exceed.
const THINKING_BUDGETS: [&str; 3] = ["/thinking/budget_tokens", "/reasoning/max_tokens", "/min_tokens"];

/// What answers a model's requests.
#[derive(Debug, Clone)]
pub enum Connection {
    Live(Endpoint),
    Scripted(Arc<Script>),
    /// The run, and the index of each of its cells.
    Recorded(VerifiedRun, Arc<HashMap<CellId, usize>>),
    Custom,
}

impl Connection {
    pub fn can_answer(&self, cell: &Cell) -> bool {
        match self {
            Self::Scripted(script) => script.replies(cell).is_some(),
            Self::Recorded(_, cells) => cells.contains_key(&cell.id),
            Self::Live(_) | Self::Custom => true,
        }
    }
}

pub fn resolve(key: &Key, name: &str, file: &ModelFile) -> Result<(Model, Connection)> {
    check_name(key, name)?;
    let mut model = Model {
        name: name.to_owned(),
        source: Source::Custom,
        api: Api::OpenaiChat,
        model: name.to_owned(),
        params: Default::default(),
        cap_field: CapField::MaxTokens,
        min_cap: 1,
        send_seed: true,
        retries: 2,
        price: None,
    };
    if file.api != ApiFile::OpenaiChat {
        let given = [
            ("base_url", file.base_url.is_some()),
            ("api_key_env", file.api_key_env.is_some()),
            ("timeout", file.timeout.is_some()),
            ("patience", file.patience.is_some()),
        ];
        key.forbid(&given, "without a server")?;
    }
    let path =
        |hint| file.path.as_ref().map(|path| key.path(path)).ok_or_else(|| key.at("path").error("is missing", hint));
    let connection = match file.api {
        ApiFile::OpenaiChat => {
            key.forbid(&[("path", file.path.is_some())], "for a server")?;
            key.at("model").require(
                file.model.as_ref().is_some_and(|model| !model.is_empty()),
                "is missing",
                "give the server's name for the model",
            )?;
            let (endpoint, host) = endpoint(key, file)?;
            if host == "api.openai.com" || host.ends_with(".api.openai.com") || host.ends_with(".openai.azure.com") {
                model.cap_field = CapField::MaxCompletionTokens;
            }
            model.source = Source::Live;
            Connection::Live(endpoint)
        }
        ApiFile::Scripted => {
            let script = Script::read(&path("name a JSONL file of replies")?)?;
            model.source = Source::Scripted { script: script.hash };
            Connection::Scripted(Arc::new(script))
        }
        ApiFile::Recorded => recorded(&key.at("path"), &path("name the folder of an earlier run")?, &mut model)?,
        ApiFile::Custom => {
            key.forbid(&[("path", file.path.is_some())], "for a custom backend").map(|()| Connection::Custom)?
        }
    };
    if let Some(params) = &file.params {
        model.min_cap = check_params(&key.at("params"), params)?;
        model.params = params.iter().map(|(name, value)| (name.clone(), RawJson::new(value))).collect();
    }
    key.at("retries").require(
        file.retries.is_none_or(|retries| retries <= 100),
        "must be at most 100",
        "2 is the default",
    )?;
    model.model = file.model.clone().unwrap_or(model.model);
    model.cap_field = file.cap_field.unwrap_or(model.cap_field);
    model.send_seed = file.send_seed.unwrap_or(model.send_seed);
    model.retries = file.retries.unwrap_or(model.retries);
    model.price = file.price.as_ref().map(|given| price(&key.at("price"), given)).transpose()?.or(model.price);
    Ok((model, connection))
}

/// The endpoint and its host. No error repeats what was given, since it may be a credential.
fn endpoint(key: &Key, file: &ModelFile) -> Result<(Endpoint, String)> {
    let (at, example) = (key.at("base_url"), "give an address such as \"http://127.0.0.1:8080/v1\"");
    let given = file.base_url.as_deref().ok_or_else(|| at.error("is missing", example))?;
    let url = Url::parse(given).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.fragment().is_none());
    let url = url.ok_or_else(|| at.error("is not an http or https address", example))?;
    let bare = url.username().is_empty()
        && url.password().is_none()
        && url.query_pairs().all(|(name, _)| name == "api-version");
    at.require(
        bare,
        "holds a user, a password or a query, and addresses are journaled",
        "keep the key in an environment variable, and name that in `api_key_env`",
    )?;
    if let Some(variable) = &file.api_key_env {
        let is_name = variable.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') && !variable.is_empty();
        let looks_like_key =
            variable.len() >= 24 && variable.contains(char::is_lowercase) && variable.contains(char::is_numeric);
        key.at("api_key_env").require(
            is_name && !looks_like_key,
            "is not the name of a variable",
            "give a name such as \"OPENAI_API_KEY\", and not the key itself",
        )?;
    }
    let endpoint = Endpoint {
        base_url: url.to_string(),
        api_key_env: file.api_key_env.clone(),
        timeout_ms: milliseconds(&key.at("timeout"), file.timeout.unwrap_or(600.0))?,
        patience_ms: milliseconds(&key.at("patience"), file.patience.unwrap_or(60.0))?,
    };
    Ok((endpoint, url.host_str().unwrap_or_default().to_owned()))
}

/// Makes `model` that of the same name in an earlier run.
fn recorded(key: &Key, path: &std::path::Path, model: &mut Model) -> Result<Connection> {
    let unsound =
        || key.error("is a run whose evidence doesn't verify", format!("see `audit verify {}`", path.display()));
    let run = verify::verify(path, &Trust::default())?.run().ok_or_else(unsound)?;
    let Some(original) =
        run.plan().setups.iter().map(|setup| &setup.model).find(|original| original.name == model.name)
    else {
        return Err(key.error(
            &format!("is a run without a model `{}`", model.name),
            text::suggest(&model.name, &run.plan().study.models),
        ));
    };
    *model = Model {
        source: Source::Recorded { run: run.id(), scripted: original.source.is_scripted() },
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

/// Returns the smallest cap that the parameters allow.
fn check_params(key: &Key, params: &Object) -> Result<u64> {
    for name in params.keys() {
        if let Some((_, hint)) = RESERVED_PARAMS.iter().find(|(names, _)| names.contains(&name.as_str())) {
            return Err(key.at(name).error("can't be set here", *hint));
        }
    }
    let params = Value::Object(params.clone());
    Ok(THINKING_BUDGETS
        .iter()
        .filter_map(|pointer| params.pointer(pointer)?.as_u64())
        .max()
        .unwrap_or(0)
        .saturating_add(1))
}

fn price(key: &Key, file: &PriceFile) -> Result<Price> {
    Ok(Price {
        input: nanos(&key.at("input"), file.input)?,
        cached_input: nanos(&key.at("cached_input"), file.cached_input.unwrap_or(file.input))?,
        cache_write: nanos(&key.at("cache_write"), file.cache_write.unwrap_or(file.input))?,
        output: nanos(&key.at("output"), file.output)?,
    })
}
