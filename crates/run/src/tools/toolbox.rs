//! What all the episodes of a run share.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use indexmap::IndexMap;
use tokio::sync::OnceCell;

use super::{
    Tool,
    base::Bases,
    mcp::Server,
    sandbox::{Bubblewrap, Confiner, Engine, Launcher, NOBODY},
    task_images::TaskImages,
    workspace::Scratch,
};
use crate::{
    process,
    study::{Pictures, Study},
};
use sealrun_core::{
    Result,
    event::{EnvironmentReady, ProgramResult},
    journal::{Digest, Payload, RunId},
    plan::{Cell, Files, SandboxKind, Targets},
};
use sealrun_store::{keys::Home, secrets::mask::Masker};

pub struct Toolbox {
    pub(super) launcher: Launcher,
    pub(super) custom: HashMap<String, Arc<dyn Tool>>,
    pub(super) masker: Arc<Masker>,
    pub(super) files: HashMap<Digest, Arc<Files>>,
    pub(super) targets: Targets,
    pub(super) pictures: Pictures,
    /// The folder of each Harbor task, by its id.
    pub(super) task_folders: HashMap<String, PathBuf>,
    /// The host's variables that those may read.
    pub(super) passed_variables: Vec<String>,
    pub(super) task_images: TaskImages,
    /// The study has the defaults of rules version 1: only the start of a long output is kept, and no picture is shown.
    pub(super) has_first_defaults: bool,
    pub(super) bases: Bases,
    pub(super) observations: Observations,
    pub(super) passed_references: PassedReferences,
    /// By task and seed, the workspace that an earlier start began their episodes with.
    pub(super) frozen: HashMap<(String, u64), Digest>,
    /// The address and the key of each MCP server over HTTP.
    pub(super) addresses: HashMap<String, (String, Option<String>)>,
    /// The stateless servers.
    pub(super) shared: tokio::sync::Mutex<HashMap<String, Arc<Server>>>,
    /// Each server's tools, as the preflight found them.
    pub lists: IndexMap<String, Payload>,
}

impl Toolbox {
    /// `out` is the run's folder, which no sandbox may show.
    pub fn new(
        study: &Study,
        (run, out): (RunId, Option<&Path>),
        custom: HashMap<String, Arc<dyn Tool>>,
        addresses: HashMap<String, (String, Option<String>)>,
        masker: Arc<Masker>,
    ) -> Result<Self> {
        let sandbox = study.plan().setups.iter().find_map(|setup| setup.sandbox.as_ref());
        // Only its root can install packages in a lasting container, whose engine bounds root's processes too.
        let as_nobody = sandbox.filter(|sandbox| !(sandbox.lasting && sandbox.kind == SandboxKind::Container));
        let scratch = Scratch::new(run, as_nobody.and(rustix::process::geteuid().is_root().then_some(NOBODY)));
        let places = [Some(study.dir()), out.map(Path::to_owned), Home::locate().ok().map(|home| home.path().into())];
        let secrets = places.into_iter().flatten().chain(study.sources.clone()).chain([scratch.root().into()]);
        // What isn't there yet will be made in the folder above it.
        let real = |path: PathBuf| std::path::absolute(path).ok()?.ancestors().find_map(|dir| dir.canonicalize().ok());
        let secrets: Vec<_> = secrets.filter_map(real).collect();
        for mount in sandbox.iter().flat_map(|sandbox| &sandbox.mounts) {
            let wrong = |problem: String| {
                study.error(&["sandbox", "mounts"], &problem, "mount only the folders that programs need")
            };
            let shown = Path::new(mount).canonicalize().map_err(|error| wrong(format!("names {mount}: {error}")))?;
            let is_of_tasks = |secret: &PathBuf| {
                !study.task_folders.is_empty() && study.sources.contains(secret) && shown.starts_with(secret)
            };
            if let Some(secret) = secrets.iter().find(|secret| secret.starts_with(&shown) || is_of_tasks(secret)) {
                return Err(wrong(format!(
                    "would show the agent {}, with the study, its run or a key",
                    secret.display()
                )));
            }
        }
        let confiner = match sandbox.map(|sandbox| sandbox.kind) {
            None => None,
            Some(SandboxKind::Container) => Some(Confiner::Container(Engine::new(study.engine()?, run))),
            Some(SandboxKind::Bubblewrap) => {
                let hint = "install it (Linux only): `apt install bubblewrap` or `dnf install bubblewrap`; or use type = \"container\"";
                let missing = || study.error(&["sandbox", "type"], "needs `bwrap`, which is not on the PATH", hint);
                Some(Confiner::Bubblewrap(Bubblewrap::new(
                    process::find("bwrap", Path::new(".")).ok_or_else(missing)?,
                    &secrets,
                )))
            }
        };
        Ok(Self {
            launcher: Launcher {
                dir: study.dir(),
                scratch,
                confiner,
                fingerprints: Default::default(),
                python: study.python(),
                staged: Mutex::default(),
            },
            custom,
            masker,
            files: study.plan().files.clone(),
            targets: study.targets().clone(),
            pictures: study.pictures.clone(),
            task_folders: study.task_folders.clone(),
            passed_variables: study.passed_variables.clone(),
            task_images: TaskImages::default(),
            has_first_defaults: study.versions.has_first_defaults(),
            bases: Bases::default(),
            observations: Observations::default(),
            passed_references: PassedReferences::default(),
            frozen: HashMap::new(),
            addresses,
            shared: Default::default(),
            lists: IndexMap::new(),
        })
    }

    /// Holds the rest of a block to what one of its episodes began with, before a stop.
    pub fn freeze(&mut self, cell: &Cell, began: &EnvironmentReady) {
        self.frozen.extend(began.workspace.map(|tree| ((cell.task.id.clone(), cell.seed), tree)));
        let observed = began.observed.clone().map(|result| (cell.task.id.clone(), Arc::new(result.into())));
        self.observations.get_mut().unwrap_or_else(std::sync::PoisonError::into_inner).extend(observed);
    }

    /// Says which file behind the cell's programs is no longer the plan's, if any is.
    pub fn changed_file(&self, cell: &Cell) -> Option<String> {
        cell.programs().find_map(|(_, program)| self.launcher.fingerprints.changed(&self.launcher.dir, program))
    }

    pub fn masker(&self) -> Arc<Masker> {
        self.masker.clone()
    }

    /// Masks and shortens an error, and tells whether it held a secret.
    pub fn tidy(&self, mut error: String) -> (String, bool) {
        let masked = self.masker.mask_error_text(&mut error);
        (sealrun_core::text::shorten(&error, 2000).into_owned(), masked)
    }

    /// Stops the shared servers, and removes the run's temporary files.
    pub async fn close(&self, keep_rooms: bool) {
        let shared = std::mem::take(&mut *self.shared.lock().await);
        for server in shared.into_values().filter_map(Arc::into_inner) {
            server.stop().await;
        }
        let scratch = self.launcher.scratch.clone();
        let _ = tokio::task::spawn_blocking(move || scratch.clear(keep_rooms)).await;
    }
}

/// Removes the temporary files of a run that will never go on.
pub fn forget(run: RunId) {
    Scratch::new(run, None).clear(false);
}

/// The tasks and scorers whose reference has passed, so that it is run once and not for each cell.
#[derive(Default)]
pub struct PassedReferences(pub Mutex<HashSet<Digest>>);

/// By task id.
pub type Observations = Mutex<HashMap<String, Arc<OnceCell<ProgramResult>>>>;
