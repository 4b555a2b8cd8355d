//! From a study file to a checked plan. Every mistake is found here, before anything is spent.

mod agent;
mod arms;
mod builtin;
pub(crate) mod checks;
mod conversation;
mod counterpart;
mod credentials;
pub(crate) mod document;
mod file;
mod functions;
mod grid;
pub(crate) mod harbor;
mod imports;
mod judges;
mod launch;
pub(crate) mod limits;
mod logged;
mod messages;
mod models;
mod pictures;
mod prices;
mod program;
mod prompt_files;
mod recording;
mod sandbox;
mod scorers;
pub mod script;
mod setups;
mod table;
mod tasks;
mod tools;
mod trial;
mod versions;

pub use document::GivenStudy;
pub use file::GivenLimits;
pub use file::StudyFile;
pub(crate) use functions::refuse_any as refuse_functions;
pub use harbor::known::known_tasks;
pub use launch::{KEY_VARIABLES, Launch};
pub(crate) use logged::LoggedCells;
pub(crate) use models::Connection;
pub(crate) use pictures::Pictures;
pub use recording::{Recording, TokenPrices};
pub use table::TableStudyFile;
pub use table::{LogStudy, TableStudy, load_analysis, load_plan};

use std::{
    collections::{HashMap, HashSet},
    num::NonZeroU32,
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use indexmap::{IndexMap, IndexSet};

use crate::python::Calls;
use document::{Document, Key};
use models::Connections;
use sealrun_analysis::analysis;
use sealrun_core::{
    Error, Result,
    event::{Budget, Endpoint, Rate},
    journal::Digest,
    plan::{Cell, MAX_PLAN_BYTES, Meanings, Outline, Plan, Rules, Setup, Targets, each_line},
    verify,
};
use sealrun_store::secrets::mask::{self, Masker};
use tasks::Draft;

pub use versions::Versions;

/// Seeds above this would be rounded by readers that hold numbers as doubles.
const MAX_SEED: u64 = (1 << 53) - 1;
const FAILURE_STREAK: NonZeroU32 = NonZeroU32::new(10).unwrap();

/// A study file, checked and resolved.
#[derive(Debug)]
pub struct Study {
    pub(crate) plan: Plan,
    pub(crate) targets: Targets,
    pub(crate) targets_blob: Vec<u8>,
    /// What answers each model's requests.
    pub(crate) connections: Connections,
    /// The address of each MCP server over HTTP.
    pub(crate) servers: IndexMap<String, Endpoint>,
    pub(crate) rates: IndexMap<String, Rate>,
    pub(crate) budget: Budget,
    pub(crate) max_failure_streak: NonZeroU32,
    /// The files and folders that hold targets or hidden tests.
    pub(crate) sources: Vec<PathBuf>,
    /// The bytes of the plan's pictures.
    pub(crate) pictures: Pictures,
    /// The folder of each Harbor task, by its id.
    pub(crate) task_folders: HashMap<String, PathBuf>,
    /// The host's variables that those tasks may read.
    pub(crate) passed_variables: Vec<String>,
    /// The run that it builds on.
    pub(crate) source: Option<Arc<verify::Source>>,
    /// The runs whose cells it reuses.
    pub(crate) reused: Arc<[verify::Source]>,
    /// The run whose transcripts its model reads.
    pub(crate) scanned: Option<verify::VerifiedRun>,
    /// Where the cells of each task are, once that was asked.
    pub(crate) blocks: OnceLock<HashMap<String, Range<usize>>>,
    images: sandbox::Images,
    pub(crate) versions: Versions,
    pub(crate) document: Document,
}

impl Study {
    /// Reads a study in TOML, YAML or JSON, and the files that it names. It needs no key and no
    /// server; [`Runner`](crate::run::Runner) checks for those. It fetches a data set that is not
    /// cached, and asks the container engine for the digest of an image that is named without one.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_under(path, Rules::CURRENT)
    }

    /// The same for a run that began under these rules, whose plan has the defaults of that version.
    pub fn load_under(path: impl AsRef<Path>, rules: Rules) -> Result<Self> {
        Self::load_with(path.as_ref(), rules.into())
    }

    /// The same study under other versions, or `None` if it is under those. A recording has no defaults that differ.
    pub fn reloaded(&self, versions: Versions) -> Result<Option<Self>> {
        let is_recording = self.plan.setups[0].agent.as_ref().is_some_and(|agent| agent.recording);
        let is_other = versions != self.versions && !is_recording && self.source.is_none();
        is_other
            .then(|| Self::of_document(self.document.clone(), versions)?.trial(&self.plan.trial_choice()))
            .transpose()
    }

    /// The secrets of the `.env` files beside the study and in the working folder, each after its name.
    pub(crate) fn secrets_in_files(&self) -> Vec<(String, String)> {
        [&*self.dir(), Path::new(".")].into_iter().flat_map(sealrun_store::secrets::dotenv::secrets_in_folder).collect()
    }

    /// Knows those secrets, and the environment's.
    pub(crate) fn masker(&self) -> Masker {
        Masker::new(mask::secrets_in_environment().into_iter().chain(self.secrets_in_files()))
    }

    /// Loads a study under these versions of the rules and of the defaults.
    pub fn load_with(path: &Path, versions: Versions) -> Result<Self> {
        Self::of_document(Document::read(path)?, versions)
    }

    /// Loads a study whose Python functions this interpreter is to serve.
    #[doc(hidden)]
    pub fn load_for(path: &Path, interpreter: PathBuf, versions: Versions) -> Result<Self> {
        Self::of_document(Document::read_for(path, Some(interpreter))?, versions)
    }

    /// Checks a study that has no file.
    #[doc(hidden)]
    pub fn given(study: GivenStudy, versions: Versions) -> Result<Self> {
        Self::of_document(Document::given(study), versions)
    }

    pub(crate) fn of_document(mut document: Document, versions: Versions) -> Result<Self> {
        document.hashes_imports = !versions.has_first_defaults();
        let mut tree = document.tree()?;
        let root = document.root();
        prompt_files::read_all(&root, &mut tree)?;
        harbor::add_defaults(&root, &mut tree)?;
        functions::add_defaults(&root, &mut tree, versions)?;
        let hint = "seal its results with `audit import table FILE --study STUDY --out RUN`";
        root.at("table").require(
            tree.get("table").is_none(),
            "makes this a study of a table, which runs nothing",
            hint,
        )?;
        // The plan of a run under rules version 1 is stored already, and that run must still resume.
        if versions.rules != Rules::V1 {
            credentials::check(&root, &tree)?;
        }
        let names = grid::names(&tree);
        let file: StudyFile = root.read(grid::fill(&root, tree.clone(), &names, None)?)?;
        let name = name_of(&root, file.name.clone())?;
        versions.check(&root, &file)?;
        check_seeds(&root.at("seeds"), &file.seeds)?;
        check_meanings(&root.at("meanings"), &file)?;
        root.at("max_attempts").require(
            (1..=100).contains(&file.max_attempts),
            "must be from 1 to 100",
            "3 is the default",
        )?;
        let of_agents = ["models", "agent", "user", "tools", "mcp", "scorers", "limits", "budget"];
        root.forbid(
            &of_agents.map(|table| (table, file.program.is_some() && tree.get(table).is_some())),
            "where cells are programs",
        )?;

        let (pairs, baseline) = arms::cross(&root, &file)?;
        let grid = grid::resolve(&root, &file, pairs, versions)?;
        let resolve = |(name, model): (&String, _)| {
            Ok((name.clone(), models::resolve(&root.at("models").at(name), name, model, versions)?))
        };
        let connections: Connections = file.models.iter().map(resolve).collect::<Result<_>>()?;
        let (sandbox, mut images) = sandbox::resolve(&root.at("sandbox"), file.sandbox.as_ref())?;
        let (servers, endpoints) = tools::Tools::none(&file).servers(&root.at("mcp"), &file.mcp)?;
        let connected = &connections;
        let sandbox = sandbox.as_ref();
        let pictures = Pictures::default();
        let folders = [root.path(Path::new("."))];
        let common = setups::Common {
            root: root.clone(),
            tree: &tree,
            file: &file,
            names: &names,
            connections: connected,
            sandbox,
            servers: &servers,
            versions,
            pictures: pictures::PictureReader { pictures: &pictures, folders: &folders },
        };
        let (first, tools) = common.resolve(&grid.levels[0])?;
        let rest = grid.levels[1..].iter().map(|level| common.resolve(level).map(|(setup, _)| Arc::new(setup)));
        let setups: Vec<_> = std::iter::once(Ok(Arc::new(first))).chain(rest).collect::<Result<_>>()?;

        let read = tasks::read(
            &root,
            &tasks::Context { file: &file, tools: &tools, setups: &setups, versions, pictures: &pictures },
            &mut images,
        )?;
        let (cells, targets, targets_blob) = cells(read.tasks, &setups, &file.seeds);
        let distinct = |name: fn(&Setup) -> &String| {
            setups.iter().map(|setup| name(setup).clone()).collect::<IndexSet<_>>().into_iter().collect()
        };
        let study = Outline {
            name,
            rules: versions.rules,
            meanings: Meanings(file.meanings.clone()),
            models: distinct(|setup| &setup.model.name),
            arms: distinct(|setup| &setup.arm),
            baseline,
            vary: file.vary.clone(),
            order_seed: file.order_seed,
            parameters: grid.names,
            selected: grid.selected,
            seeds: file.seeds.clone(),
            tasks: read.source,
            labels: file.tasks.as_ref().map(|tasks| tasks.labels.clone()).unwrap_or_default(),
            max_attempts: file.max_attempts,
            targets: Digest::of(&targets_blob),
            table: None,
            logs: false,
            derived: None,
            reuse: Default::default(),
            scan: None,
            analysis: file.analysis.clone(),
        };
        let mut plan = Plan { study, setups, cells, files: read.files };
        let fits = |blob: &[u8]| blob.len() as u64 <= MAX_PLAN_BYTES && each_line(&mut &*blob, |_| Ok(())).is_ok();
        let check = || {
            checks::balance(&root, &file, &plan)?;
            limits::check(&root.at("limits"), &plan)?;
            checks::columns(&root, &file, &plan)?;
            judges::check_references(&root, &plan)?;
            agent::check(&root, &plan)?;
            harbor::check_programs(&root, &plan)?;
            checks::cells(&root, &plan, &connections)?;
            checks::interventions(&root, &plan, &read.secrets)?;
            checks::placement(&root, &file, &plan)?;
            program::check_scripts(&root, &plan, &targets)?;
            if !versions.has_first_defaults() {
                program::check_twins(&root, &file, &plan)?;
                program::check_imports(&root, &plan, &targets)?;
            }
            analysis::settle(&plan, file.analysis.clone(), None).map_err(|refusals| document.refuse(&refusals))
        };
        // The checks stay on this thread, where they reuse the memory of the rows.
        let (settled, fit) = std::thread::scope(|scope| {
            let fit = scope.spawn(|| plan.fits() && fits(&targets_blob));
            (check(), fit.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        root.at("tasks").require(
            fit,
            "and their files take more than 1 GiB, or one of them 192 MiB or 4,194,304 values",
            "split the study, or give large projects as `repo`",
        )?;
        plan.study.analysis = settled?;
        Ok(Self {
            budget: limits::budget(&root.at("budget"), &file.budget, &plan)?,
            rates: file.models.iter().filter_map(|(name, model)| Some((name.clone(), model.rate?))).collect(),
            max_failure_streak: file.max_failure_streak.unwrap_or(FAILURE_STREAK),
            servers: endpoints,
            sources: read.secrets,
            pictures,
            task_folders: read.folders,
            passed_variables: file.tasks.as_ref().map(|tasks| tasks.pass_env.clone()).unwrap_or_default(),
            source: None,
            reused: Arc::default(),
            scanned: None,
            blocks: OnceLock::new(),
            plan,
            targets,
            targets_blob,
            connections,
            images,
            versions,
            document,
        })
    }

    /// What the whole run may spend.
    pub fn budget(&self) -> Budget {
        self.budget
    }

    /// The study file.
    pub fn path(&self) -> PathBuf {
        self.document.root().file().to_owned()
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

    /// A way to call its Python functions, with no state of any episode yet.
    pub(crate) fn python(&self) -> Calls {
        Calls::new(self.document.root().functions().clone())
    }

    /// The container engine's program and its own options.
    pub(crate) fn engine(&self) -> Result<Vec<String>> {
        self.images.engine(&self.document.root().at("sandbox").at("type"))
    }

    /// An error that points at a key of the study file. `problem` goes on from the key's name.
    pub(crate) fn error(&self, key: &[&str], problem: &str, hint: impl Into<String>) -> Error {
        self.document.root().below(key).error(problem, hint)
    }
}

/// Every cell, task by task, with the targets and their blob.
fn cells(mut drafts: Vec<Draft>, setups: &[Arc<Setup>], seeds: &[u64]) -> (Vec<Cell>, Targets, Vec<u8>) {
    let hidden = drafts.iter_mut().map(|draft| (draft.task.id.clone(), std::mem::take(&mut draft.secret)));
    let (targets, blob, hashes) = Targets::seal(hidden.collect());
    let mut cells = Vec::with_capacity(drafts.len() * setups.len() * seeds.len());
    for (Draft { mut task, texts, .. }, target) in drafts.into_iter().zip(hashes) {
        Arc::make_mut(&mut task).target = target;
        for (n, setup) in setups.iter().enumerate() {
            let texts = texts.get(n).cloned().flatten();
            cells.extend(
                seeds.iter().map(|&seed| Cell { texts: texts.clone(), ..Cell::new(task.clone(), setup.clone(), seed) }),
            );
        }
    }
    (cells, targets, blob)
}

/// The study's name, which is by default its file's.
fn name_of(root: &Key, given: Option<String>) -> Result<String> {
    let name = given.or_else(|| Some(root.file().file_stem()?.to_string_lossy().into())).unwrap_or_default();
    check_name(&root.at("name"), &name).map(|()| name)
}

/// The name of a study, a model, an arm or a scorer.
fn check_name(key: &Key, name: &str) -> Result<()> {
    let fine = !name.is_empty() && name.len() <= 200 && name.trim() == name && !name.contains(char::is_control);
    key.require(fine, "is not a usable name", "use 1 to 200 printable characters, with no space at either end")
}

fn check_meanings(key: &Key, file: &StudyFile) -> Result<()> {
    let is_usable = |phrase: &String| !phrase.trim().is_empty() && phrase.len() <= 500;
    let fine = file.meanings.len() <= 100 && file.meanings.keys().all(is_usable);
    key.require(fine, "may have up to 100 phrases, each of 1 to 500 bytes", "copy a few words of the message")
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
