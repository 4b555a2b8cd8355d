//! From a study file to a checked plan. Every mistake is found here, before anything is spent.

mod arms;
mod builtin;
mod document;
mod file;
mod jsonl;
mod limits;
mod messages;
mod models;
mod program;
mod sandbox;
mod scorers;
pub(crate) mod script;
mod tasks;
mod tools;

pub(crate) use file::StudyFile;
pub(crate) use models::Connection;

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use indexmap::IndexMap;

use crate::{
    Error, Result,
    analysis::{self, CellTable},
    episode::{Effect, Machine},
    event::Endpoint,
    journal::line::MAX_LINE_BYTES,
    json,
    plan::{Cell, MAX_CELLS, MAX_PLAN_BYTES, Model, Outline, Plan, Setup, Targets, Task},
    text,
};
use document::{Document, Key};
use models::Connections;

/// Seeds above this would be rounded by readers that hold numbers as doubles.
const MAX_SEED: u64 = (1 << 53) - 1;
const MAX_SETUPS: usize = 10_000;

/// A study file, checked and resolved.
#[derive(Debug)]
pub struct Study {
    plan: Plan,
    targets: Targets,
    pub(crate) targets_blob: Vec<u8>,
    /// What answers each model's requests.
    pub(crate) connections: Connections,
    /// The address of each MCP server over HTTP.
    pub(crate) servers: IndexMap<String, Endpoint>,
    /// The files and folders that hold targets or hidden tests.
    pub(crate) sources: Vec<PathBuf>,
    images: sandbox::Images,
    document: Document,
}

impl Study {
    /// Reads a study in TOML, YAML or JSON, and the files that it names. It needs no key and no
    /// server; [`Runner`](crate::run::Runner) checks for those. It fetches a data set that is not
    /// cached, and asks the container engine for the digest of an image that is named without one.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let document = Document::read(path.as_ref())?;
        let (file, root): (StudyFile, _) = (document.parse()?, document.root());
        let name =
            file.name.clone().or_else(|| Some(path.as_ref().file_stem()?.to_string_lossy().into())).unwrap_or_default();
        check_name(&root.at("name"), &name)?;
        check_seeds(&root.at("seeds"), &file.seeds)?;
        root.at("max_attempts").require(
            (1..=100).contains(&file.max_attempts),
            "must be from 1 to 100",
            "3 is the default",
        )?;

        let hint = "add a table such as [models.small], with `api`, `base_url` and `model`";
        root.at("models").require(!file.models.is_empty(), "is missing", hint)?;
        let resolve = |(name, model): (&String, _)| {
            Ok((name.clone(), models::resolve(&root.at("models").at(name), name, model)?))
        };
        let connections: Connections = file.models.iter().map(resolve).collect::<Result<_>>()?;
        let models = agents(&root.at("models"), &file, &connections)?;
        let (sandbox, mut images) = sandbox::resolve(&root.at("sandbox"), file.sandbox.as_ref())?;
        let toolset = tools::Tools::resolve(&root, &file)?;
        let tools = toolset.choose(&root.at("agent").at("tools"), file.agent.tools.as_ref())?;
        let (servers, endpoints) = toolset.servers(&root.at("mcp"), &file.mcp)?;
        let scorers = scorers::resolve(&root.at("scorers"), &file.scorers, &connections, toolset.workspace)?;
        let context = tasks::Context {
            file: &file,
            tools: &toolset,
            offered: &tools,
            scorers: &scorers,
            sandbox: sandbox.as_ref(),
        };
        let tasks::Tasks { tasks: rows, files, source, secrets } = tasks::read(&root, &context, &mut images)?;
        let offered = tools.iter().chain(rows.iter().flat_map(|(task, ..)| task.own_tools())).collect();
        let offered = limits::Offered { tools: offered, servers: &servers, sandbox: sandbox.as_ref() };
        let limits = limits::resolve(&root.at("limits"), &file.limits, &offered, &models)?;
        let names: Vec<_> = offered.tools.iter().map(|tool| tool.name.as_str()).collect();
        let (arms, baseline) = arms::resolve(&root, &file, servers.is_empty().then_some(&names))?;
        root.at("arms").require(
            models.len() * arms.len() <= MAX_SETUPS,
            "and the models make more than 10,000 pairs",
            "split the study",
        )?;
        let setups = models.iter().flat_map(|model| arms.iter().map(move |arm| (model, arm))).map(|(model, arm)| {
            let arms::Arm { name: arm, system, messages, prepend_input, append_input } = arm.clone();
            let (model, tools, scorers, sandbox) = (model.clone(), tools.clone(), scorers.clone(), sandbox.clone());
            let (on_invalid, tell_budget) = (file.agent.on_invalid, file.agent.tell_budget);
            Arc::new(Setup {
                model,
                arm,
                system,
                messages,
                prepend_input,
                append_input,
                tools,
                servers: servers.clone(),
                sandbox,
                limits,
                on_invalid,
                tell_budget,
                scorers,
            })
        });
        let setups: Vec<_> = setups.collect();

        let count = rows.len().saturating_mul(setups.len()).saturating_mul(file.seeds.len());
        root.at("tasks").require(
            count <= MAX_CELLS,
            &format!("make {count} cells, above the limit of {MAX_CELLS}"),
            "split the study",
        )?;
        let (tasks, hidden): (Vec<_>, _) =
            rows.into_iter().map(|(task, target, hidden)| (task.clone(), (task.id, target, hidden))).unzip();
        let (targets, targets_blob, hashes) = Targets::seal(hidden);
        let mut cells = Vec::with_capacity(count);
        for (task, target) in tasks.into_iter().zip(hashes) {
            let task = Arc::new(Task { target, ..task });
            for setup in &setups {
                cells.extend(file.seeds.iter().map(|&seed| Cell::new(task.clone(), setup.clone(), seed)));
            }
        }
        let study = Outline {
            name,
            models: models.into_iter().map(|model| model.name).collect(),
            tasks: source,
            arms: arms.into_iter().map(|arm| arm.name).collect(),
            baseline,
            seeds: file.seeds,
            labels: file.tasks.labels,
            max_attempts: file.max_attempts,
            targets: crate::journal::Digest::of(&targets_blob),
            analysis: file.analysis,
        };
        let mut plan = Plan { study, setups, cells, files };
        let fits = plan.to_bytes().len().max(targets_blob.len()) as u64 <= MAX_PLAN_BYTES;
        root.at("tasks").require(
            fits,
            "and their files take more than 1 GiB",
            "split the study, or give large projects as `repo`",
        )?;
        check_columns(&root, &plan)?;
        check_cells(&root, &plan, &connections)?;
        program::check_scripts(&root, &plan, &targets)?;
        plan.study.analysis = analysis::settle(&plan).map_err(|(part, refusal)| {
            let key =
                part.split('.').filter(|step| !step.is_empty()).fold(root.at("analysis"), |key, step| key.at(step));
            key.error(&format!("can't be carried out: {}", refusal.message), refusal.hint)
        })?;
        Ok(Self { plan, targets, targets_blob, connections, servers: endpoints, sources: secrets, images, document })
    }

    /// The plan.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The targets.
    pub fn targets(&self) -> &Targets {
        &self.targets
    }

    /// The folder that the study's paths are relative to.
    pub fn dir(&self) -> PathBuf {
        self.document.root().path(Path::new("."))
    }

    /// The container engine's program and its own options.
    pub(crate) fn engine(&self) -> Result<Vec<String>> {
        self.images.engine(&self.document.root().at("sandbox").at("type"))
    }

    /// An error that points at a key of the study file. `problem` goes on from the key's name.
    pub(crate) fn error(&self, key: &[&str], problem: &str, hint: impl Into<String>) -> Error {
        key.iter().fold(self.document.root(), |key, step| key.at(step)).error(problem, hint)
    }
}

/// The models that run the tasks. Whether one that also helps does so too is never guessed.
fn agents(key: &Key, file: &StudyFile, connections: &Connections) -> Result<Vec<Model>> {
    let mut agents = Vec::new();
    for (name, model) in &file.models {
        let helps = file.scorers.values().any(|scorer| scorer.model.as_ref() == Some(name));
        let hint = "give it `agent = false` if it only judges, or `agent = true` if it runs the tasks too";
        key.at(name).require(
            !helps || model.agent.is_some() || file.models.len() == 1,
            "is a judge, and may or may not be an agent",
            hint,
        )?;
        key.at(name).at("agent").require(
            helps || model.agent != Some(false),
            "is false, and nothing else uses the model",
            "remove the model",
        )?;
        agents.extend((model.agent != Some(false)).then(|| connections[name].0.clone()));
    }
    key.require(!agents.is_empty(), "has no agent", "add the model that runs the tasks").map(|()| agents)
}

/// The name of a study, a model, an arm or a scorer.
fn check_name(key: &Key, name: &str) -> Result<()> {
    let fine = !name.is_empty() && name.len() <= 200 && name.trim() == name && !name.contains(char::is_control);
    key.require(fine, "is not a usable name", "use 1 to 200 printable characters, with no space at either end")
}

fn check_seeds(key: &Key, seeds: &[u64]) -> Result<()> {
    key.require(!seeds.is_empty(), "is empty", "give at least one seed, or leave the key out for [0]")?;
    let mut seen = HashSet::new();
    for &seed in seeds {
        key.require(seed <= MAX_SEED, &format!("holds {seed}, which is above 2^53 - 1"), "use smaller seeds")?;
        key.require(
            seen.insert(seed),
            &format!("holds {seed} twice"),
            "each seed makes one cell for each task, model and arm",
        )?;
    }
    Ok(())
}

/// SQL doesn't tell letter cases apart, so neither does this.
fn check_columns(root: &Key, plan: &Plan) -> Result<()> {
    let (table, mut seen) = (CellTable::new(plan), HashMap::new());
    root.require(
        table.columns().len() <= 1000,
        "has more than 1,000 columns in its cell table",
        "use fewer labels, tools or scorers",
    )?;
    for column in table.columns() {
        let Some(first) = seen.insert(column.to_ascii_lowercase(), column) else { continue };
        let key = match [column, first].into_iter().find(|name| plan.score_names().contains(&name.as_str())) {
            Some(score) => {
                let gives = plan.setups[0].scorers.iter().find(|scorer| scorer.columns().contains(score));
                root.at("scorers").at(gives.map_or(score, |scorer| &scorer.name))
            }
            None if plan.study.labels.contains(column) || plan.study.labels.contains(first) => {
                root.at("tasks").at("labels")
            }
            None => root.at("tools"),
        };
        return Err(key.error(&format!("would give the cell table a second column `{column}`"), "choose another name"));
    }
    Ok(())
}

/// Refuses cells that could never have a first reply.
fn check_cells(root: &Key, plan: &Plan, connections: &Connections) -> Result<()> {
    for setup in &plan.setups {
        let small = json::to_vec(setup).len() <= MAX_LINE_BYTES / 4;
        root.at("agent").require(
            small,
            "and the tools take more than 4 MiB",
            "shorten the prompts and the examples",
        )?;
    }
    let mut ids = HashSet::new();
    for cell in &plan.cells {
        let limits = cell.setup.limits;
        if !ids.insert(cell.id) {
            return Err(root
                .at("tasks")
                .error(&format!("give two cells the id {}", cell.id), format!("rename the task `{}`", cell.task.id)));
        }
        if let Some(model) =
            cell.setup.models().map(|model| &model.name).find(|name| !connections[*name].1.can_answer(cell))
        {
            let problem =
                format!("has no replies for task `{}` in arm `{}`", text::shorten(&cell.task.id, 80), cell.setup.arm);
            return Err(root
                .at("models")
                .at(model)
                .at("path")
                .error(&problem, "it must cover every cell of the study"));
        }
        if limits.input_tokens.or(limits.cost_nanos).is_some() {
            let machine = Machine::unprepared(cell.clone());
            if !matches!(machine.effect(), Effect::Ready { .. })
                || machine.ledger().phase() != crate::event::Phase::Work
            {
                let problem = format!("leave no room for the first request of {}", cell.label());
                let hint = "a request reserves its size in bytes plus about 600 as input tokens, and its whole cap as output; \
                            raise `input_tokens` or `cost`, or lower `per_call_tokens`";
                return Err(root.at("limits").error(&problem, hint));
            }
        }
    }
    Ok(())
}
