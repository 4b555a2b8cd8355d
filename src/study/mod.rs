//! From a study file to a checked plan. Every mistake is found here, before anything is spent.

mod arms;
mod document;
mod file;
mod jsonl;
mod limits;
mod messages;
mod models;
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
    journal::line::MAX_LINE_BYTES,
    json,
    plan::{Cell, MAX_CELLS, Outline, Plan, Sandbox, Setup, Targets, Task},
    text,
};
use document::{Document, Key};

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
    pub(crate) connections: IndexMap<String, Connection>,
    document: Document,
}

impl Study {
    /// Reads a study in TOML, YAML or JSON, and the files that it names. It needs no key and no
    /// server; [`Runner`](crate::run::Runner) checks for those.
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

        let (mut models, mut connections) = (Vec::new(), IndexMap::new());
        root.at("models").require(
            !file.models.is_empty(),
            "is missing",
            "add a table such as [models.small], with `api`, `base_url` and `model`",
        )?;
        for (name, model) in &file.models {
            let (model, connection) = models::resolve(&root.at("models").at(name), name, model)?;
            connections.insert(name.clone(), connection);
            models.push(model);
        }
        let tools = tools::resolve(&root.at("tools"), &file.tools)?;
        let scorers = scorers::resolve(&root.at("scorers"), &file.scorers)?;
        let limits = limits::resolve(&root.at("limits"), &file.limits, &tools, &models)?;
        let (arms, baseline) = arms::resolve(&root, &file)?;
        root.at("arms").require(
            models.len() * arms.len() <= MAX_SETUPS,
            "and the models make more than 10,000 pairs",
            "split the study",
        )?;
        let setups = models.iter().flat_map(|model| arms.iter().map(move |arm| (model, arm))).map(|(model, arm)| {
            let arms::Arm { name: arm, system, messages, prepend_input, append_input } = arm.clone();
            let (model, tools, scorers, sandbox) = (model.clone(), tools.clone(), scorers.clone(), Sandbox::None);
            let (on_invalid, tell_budget) = (file.agent.on_invalid, file.agent.tell_budget);
            Arc::new(Setup {
                model,
                arm,
                system,
                messages,
                prepend_input,
                append_input,
                tools,
                sandbox,
                limits,
                on_invalid,
                tell_budget,
                scorers,
            })
        });
        let setups: Vec<_> = setups.collect();

        let rows = tasks::read(&root.at("tasks"), &file.tasks, &scorers)?;
        let count = rows.len().saturating_mul(setups.len()).saturating_mul(file.seeds.len());
        root.at("tasks").require(
            count <= MAX_CELLS,
            &format!("make {count} cells, above the limit of {MAX_CELLS}"),
            "split the study",
        )?;
        let (targets, targets_blob, hashes) =
            Targets::seal(rows.iter().map(|row| (row.id.clone(), row.target.clone())).collect());
        let mut cells = Vec::with_capacity(count);
        for (row, target) in rows.into_iter().zip(hashes) {
            let task = Arc::new(Task { id: row.id, input: row.input, labels: row.labels, target });
            for setup in &setups {
                cells.extend(file.seeds.iter().map(|&seed| Cell::new(task.clone(), setup.clone(), seed)));
            }
        }
        let study = Outline {
            name,
            models: file.models.keys().cloned().collect(),
            arms: arms.into_iter().map(|arm| arm.name).collect(),
            baseline,
            seeds: file.seeds,
            labels: file.tasks.labels,
            max_attempts: file.max_attempts,
            targets: crate::journal::Digest::of(&targets_blob),
            analysis: file.analysis,
        };
        let mut plan = Plan { study, setups, cells };
        check_columns(&root, &plan)?;
        check_cells(&root, &plan, &connections)?;
        plan.study.analysis = analysis::settle(&plan).map_err(|(part, refusal)| {
            let key =
                part.split('.').filter(|step| !step.is_empty()).fold(root.at("analysis"), |key, step| key.at(step));
            key.error(&format!("can't be carried out: {}", refusal.message), refusal.hint)
        })?;
        Ok(Self { plan, targets, targets_blob, connections, document })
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

    /// An error that points at a key of the study file. `problem` goes on from the key's name.
    pub(crate) fn error(&self, key: &[&str], problem: &str, hint: impl Into<String>) -> Error {
        key.iter().fold(self.document.root(), |key, step| key.at(step)).error(problem, hint)
    }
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
            Some(score) => root.at("scorers").at(score),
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
fn check_cells(root: &Key, plan: &Plan, connections: &IndexMap<String, Connection>) -> Result<()> {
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
        let (model, limits) = (&cell.setup.model.name, cell.setup.limits);
        if !ids.insert(cell.id) {
            return Err(root
                .at("tasks")
                .error(&format!("give two cells the id {}", cell.id), format!("rename the task `{}`", cell.task.id)));
        }
        if !connections[model].can_answer(cell) {
            let problem =
                format!("has no replies for task `{}` in arm `{}`", text::shorten(&cell.task.id, 80), cell.setup.arm);
            return Err(root
                .at("models")
                .at(model)
                .at("path")
                .error(&problem, "it must cover every cell of the study"));
        }
        if limits.input_tokens.or(limits.cost_nanos).is_some() {
            let machine = Machine::new(cell.clone());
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
