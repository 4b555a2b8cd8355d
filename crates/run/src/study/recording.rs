//! The study of `audit record`: one cell, whose agent is the user's command.

use std::{fs::File, path::PathBuf, sync::Arc};

use indexmap::IndexMap;
use serde_json::Value;

use super::{
    Connection, FAILURE_STREAK, Launch, Study, StudyFile, cells, credentials,
    document::{Document, Key},
    file::{BudgetFile, GivenLimits, PriceFile},
    limits, models, name_of,
    prices::{self, DefaultRates},
    program::is_script,
    tasks::Draft,
    tools::Tools,
};
use crate::process;
use sealrun_analysis::analysis;
use sealrun_core::{
    Error, Result,
    event::Endpoint,
    journal::{Digest, evidence},
    json::Object,
    plan::{
        Agent, Api, EXIT_STATUS, Limits, Model, ModelSource, Outline, Plan, Price, Program, Rules, ScorerKind,
        ScorerSpec, Setup, Task,
    },
    text,
    wire::providers,
};

const NAME: &str = "recording";
/// The name in the place of a model's.
const UPSTREAM: &str = "upstream";
/// The parts of a study file that a recording takes.
const TAKEN: [&str; 5] = ["name", "limits", "budget", "models", "mcp"];
/// A program's tools have no reason to be cut short.
const TOOL_OUTPUT_BYTES: u64 = 4 << 20;

/// What to record, and under which limits.
#[derive(Debug, Clone, Default)]
pub struct Recording {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// A study file, of which `name`, `[limits]`, `[budget]`, `[mcp]` and the models' prices are taken.
    pub study: Option<PathBuf>,
    /// Limits that replace that file's.
    pub limits: GivenLimits,
    /// The price of any model that the file gives none.
    pub price: Option<TokenPrices>,
    /// Further MCP servers: each one's name and command.
    pub mcp: Vec<(String, Vec<String>)>,
}

/// What a million tokens cost, in dollars.
#[derive(Debug, Clone, Copy)]
pub struct TokenPrices {
    /// For input tokens.
    pub input: f64,
    /// For output tokens.
    pub output: f64,
}

impl Recording {
    /// A recording of this command, without any limit.
    pub fn new(command: Vec<String>) -> Self {
        Self { command, ..Self::default() }
    }
}

impl Study {
    /// The study that records a program. Its models are wherever `OPENAI_BASE_URL` and `ANTHROPIC_BASE_URL` say,
    /// in the environment or else in the `.env` that the program would load.
    /// The list has the parts of the recording's study file that play no part.
    pub fn recording(recording: &Recording) -> Result<(Self, Vec<String>)> {
        let document = recording.study.as_deref().map_or_else(|| Ok(Document::of_flags()), Document::read)?;
        let mut tree = document.tree()?;
        let root = document.root();
        root.require(tree.is_object(), "is not a table of keys", "write such as [limits] with `tokens = 1000`")?;
        let unused = tree.as_object().into_iter().flatten().map(|(name, _)| name.clone());
        let unused: Vec<_> = unused.filter(|name| !TAKEN.contains(&name.as_str())).collect();
        let schema = schemars::schema_for!(StudyFile);
        for name in &unused {
            let is_known = schema.get("properties").is_some_and(|keys| keys.get(name).is_some());
            root.at(name).require(is_known, "is not a key of a study", &text::suggest(name, TAKEN))?;
        }
        for table in ["limits", "budget", "models", "mcp"] {
            tree[table] = root.at(table).read::<Option<Object>>(tree[table].take())?.unwrap_or_default().into();
        }
        let given = sealrun_core::json::to_value(&recording.limits);
        for (name, value) in given.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            tree["limits"][name] = value.clone();
        }
        for (name, command) in &recording.mcp {
            tree["mcp"][name] = serde_json::json!({"command": command});
        }
        for server in tree["mcp"].as_object_mut().into_iter().flatten().filter_map(|(_, server)| server.as_object_mut())
        {
            server.entry("max_output_bytes").or_insert(TOOL_OUTPUT_BYTES.into());
        }
        credentials::check(&root.at("mcp"), &tree["mcp"])?;
        let (servers, endpoints) =
            Tools::default().servers(&root.at("mcp"), &root.at("mcp").read(tree["mcp"].take())?)?;
        for server in &servers {
            let given = [("finish", !server.finish.is_empty()), ("state", !server.state.is_empty())];
            root.at("mcp").at(&server.name).forbid(&given, "in a recording")?;
        }

        let launch = Arc::new(Launch::of(&recording.command));
        let upstreams = [
            upstream(&launch, "OPENAI", "https://api.openai.com/v1")?,
            upstream(&launch, "ANTHROPIC", "https://api.anthropic.com")?,
        ];
        let price = recording.price.map(|TokenPrices { input, output }| PriceFile {
            input,
            output,
            cached_input: None,
            cache_write: None,
            long: None,
        });
        let any_price =
            |rates| price.as_ref().map(|given| prices::resolve(&root.at("price"), given, rates)).transpose();
        let anthropic_rates = |model: &str| DefaultRates::of_server(Api::Anthropic, &upstreams[1].1, model);
        let openai_rates = DefaultRates::of_server(Api::OpenaiChat, &upstreams[0].1, "");
        let mut anthropic_prices = named_prices(&root, &tree, anthropic_rates)?;
        anthropic_prices.extend(any_price(anthropic_rates(""))?.map(|price| ("*".into(), price)));
        let model = Model {
            model: String::new(),
            send_seed: false,
            cap_field: providers::dialect(providers::at_host(&upstreams[0].1)).cap_field(),
            price: any_price(openai_rates)?,
            ..Model::named(UPSTREAM, ModelSource::Forwarded)
        };
        let agent = Agent {
            program: Program { command: launch.masked_command(), ..program(&recording.command)? },
            recording: true,
            prices: named_prices(&root, &tree, |_| openai_rates)?,
            anthropic_prices,
            ..Agent::default()
        };
        let limits = limits_of(&root, &mut tree, &model, !servers.is_empty())?;
        root.at("limits").at("cost").require(
            limits.cost_nanos.is_none() || model.price.is_some() || !agent.prices.is_empty(),
            "needs a price",
            "give --price INPUT,OUTPUT in dollars for a million tokens, or each model's `price` in the study",
        )?;
        let scorers = vec![ScorerSpec { name: EXIT_STATUS.into(), metrics: Vec::new(), kind: ScorerKind::Reported }];
        let setup = Setup {
            arm: NAME.into(),
            agent: Some(Box::new(agent)),
            servers,
            scorers,
            ..Setup::bare(model.clone(), Vec::new(), limits)
        };
        let setups = vec![Arc::new(setup)];
        let task = Task::plain("program".into(), String::new());
        let (cells, targets, targets_blob) =
            cells(vec![Draft { task: Arc::new(task), secret: Default::default(), texts: Vec::new() }], &setups, &[0]);
        let study = Outline {
            models: vec![UPSTREAM.into()],
            arms: vec![NAME.into()],
            baseline: NAME.into(),
            seeds: vec![0],
            max_attempts: 1,
            targets: Digest::of(&targets_blob),
            ..Outline::empty(name_of(
                &root,
                Some(root.at("name").read::<Option<String>>(tree["name"].take())?.unwrap_or(NAME.into())),
            )?)
        };
        let mut plan = Plan { study, setups, cells, files: Default::default() };
        plan.study.analysis =
            analysis::settle(&plan, Default::default(), None).map_err(|refusals| document.refuse(&refusals))?;
        let connection = Connection::Forwarded(Box::new(upstreams.map(|(endpoint, _)| endpoint)), launch);
        let study = Self {
            pictures: Default::default(),
            task_folders: Default::default(),
            passed_variables: Vec::new(),
            plan,
            targets,
            targets_blob,
            connections: [(UPSTREAM.to_owned(), (model, connection))].into(),
            servers: endpoints,
            rates: IndexMap::new(),
            budget: Default::default(),
            max_failure_streak: FAILURE_STREAK,
            sources: Vec::new(),
            source: None,
            reused: Arc::default(),
            scanned: None,
            blocks: Default::default(),
            images: Default::default(),
            versions: Rules::CURRENT.into(),
            document,
        };
        Ok((study, unused))
    }
}

/// Where a provider's SDK would have gone, with the variable of its key, and that address's host.
fn upstream(launch: &Launch, provider: &str, usual: &str) -> Result<(Endpoint, String)> {
    // A variable of the environment wins over any in a `.env`.
    let first =
        |names: &[String]| names.iter().filter_map(|name| launch.setting(name)).min_by_key(|it| it.file.is_some());
    let address = first(&[format!("{provider}_BASE_URL"), format!("{provider}_API_BASE")]);
    let mut key_names = vec![format!("{provider}_API_KEY"), format!("{provider}_AUTH_TOKEN")];
    key_names.extend((provider == "OPENAI").then(|| "CODEX_API_KEY".into()));
    let key = first(&key_names);
    // A `.env` may be anyone's, so it never decides where a key of the user's goes.
    if let Some((address, key)) = address.as_ref().zip(key.as_ref())
        && let Some(file) = address.file.filter(|_| address.value.trim_end_matches('/') != usual)
        && launch.in_file(&key.name).is_none_or(|in_file| in_file.value != key.value || in_file.file != Some(file))
    {
        let file = file.display();
        let address = &address.name;
        let key = &key.name;
        return Err(Error::new(format!(
            "{file} sets {address}, but {key} comes from elsewhere, and may be for another server"
        ))
        .hint(format!("run `export {address}=…` with the address that this key is for, such as {usual}")));
    }
    let (name, address) = address.map_or((String::new(), usual.into()), |it| (it.name, it.value));
    models::endpoint(&Document::of_flags().root(), &name, Some(&address), key.as_ref().map(|key| &*key.name))
}

/// The command, with the hashes of the scripts that it names.
fn program(command: &[String]) -> Result<Program> {
    let name = command.first().ok_or_else(|| Error::new("there is no program").hint("give it after `--`"))?;
    let absent =
        || Error::new(format!("there is no program `{name}`")).hint("check its name, and that it is executable");
    process::find(name, ".".as_ref()).ok_or_else(absent)?;
    let scripts = command.iter().filter(|word| is_script(word) && std::path::Path::new(word).is_file());
    let files =
        scripts.filter_map(|word| Some((word.clone(), File::open(word).and_then(evidence::hash).ok()?))).collect();
    Ok(Program { command: command.to_vec(), files, on_host: true, ..Program::default() })
}

/// `rates` gives the cache rates for a provider's name for a model.
fn named_prices(root: &Key, tree: &Value, rates: impl Fn(&str) -> DefaultRates) -> Result<IndexMap<String, Price>> {
    let priced = tree["models"].as_object().into_iter().flatten().filter(|(_, model)| !model["price"].is_null());
    let read = |(name, model): (&String, &Value)| {
        let key = root.at("models").at(name).at("price");
        let name = model["model"].as_str().unwrap_or(name);
        Ok((name.to_owned(), prices::resolve(&key, &key.read(model["price"].clone())?, rates(name))?))
    };
    priced.map(read).collect()
}

/// A recording is one episode, so its budget is a limit like the others.
fn limits_of(root: &Key, tree: &mut Value, model: &Model, has_tools: bool) -> Result<Limits> {
    let key = root.at("limits");
    let given: GivenLimits = key.read(tree["limits"].take())?;
    let budget: BudgetFile = root.at("budget").read(tree["budget"].take())?;
    key.forbid(
        &[("report_tokens", given.report_tokens.is_some()), ("sessions", given.sessions.is_some())],
        "in a recording",
    )?;
    key.at("tool_calls").require(
        given.tool_calls.is_none() || has_tools,
        "limits nothing: it counts calls to MCP servers behind the recorder, and not to the program's own tools",
        "limit `model_calls` instead",
    )?;
    fn least<T: PartialOrd>(a: Option<T>, b: Option<T>) -> Option<T> {
        a.into_iter().chain(b).reduce(|a, b| if b < a { b } else { a })
    }
    let given = GivenLimits {
        tokens: least(given.tokens, budget.tokens),
        input_tokens: least(given.input_tokens, budget.input_tokens),
        cost: least(given.cost, budget.cost),
        report_tokens: Some(0),
        ..given
    };
    limits::resolve_over(&key, &given, model, Limits::none())
}
