//! What all the episodes of a run share, and the check that it is all there.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use indexmap::IndexMap;

use super::{
    Environment, Tool,
    base::Bases,
    control::PassedReferences,
    mcp::Server,
    output::Output,
    programs::Observations,
    sandbox::{Bubblewrap, Call, Confiner, Engine, Launcher, NOBODY, Unusable},
    workspace::Scratch,
};
use crate::{
    process::{self, Keep},
    study::Study,
};
use sealrun_core::{
    Error, Result,
    episode::all_tools,
    event::{EnvironmentReady, ToolEnd},
    journal::{Digest, Payload, RunId},
    json,
    plan::{Builtin, Cell, Files, Program, SandboxKind, ScorerKind, Targets, ToolKind},
};
use sealrun_store::{keys::Home, secrets::mask::Masker};

const PROBE_LIMIT: Duration = Duration::from_secs(120);
/// A sandbox whose user is mapped to another one starts, and then fails every tool that writes.
const CAN_WRITE: &str = ": >/workspace/probe && : >/tmp/probe";
const HAS_PROGRAM: &str = r#"case $1 in /*) test -x "$1" ;; */*) ;; *) command -v "$1" ;; esac"#;

pub struct Toolbox {
    pub(super) launcher: Launcher,
    pub(super) custom: HashMap<String, Arc<dyn Tool>>,
    pub(super) masker: Arc<Masker>,
    pub(super) files: HashMap<Digest, Arc<Files>>,
    pub(super) targets: Targets,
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
        let scratch = Scratch::new(run, sandbox.and(rustix::process::geteuid().is_root().then_some(NOBODY)));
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
            if let Some(secret) = secrets.iter().find(|secret| secret.starts_with(&shown)) {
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
                staged: Mutex::default(),
            },
            custom,
            masker,
            files: study.plan().files.clone(),
            targets: study.targets().clone(),
            bases: Bases::default(),
            observations: Observations::default(),
            passed_references: PassedReferences::default(),
            frozen: HashMap::new(),
            addresses,
            shared: Default::default(),
            lists: IndexMap::new(),
        })
    }

    /// Checks that each sandbox starts and has its programs, and starts none of those. Returns the sandbox's version.
    pub async fn find_programs(&mut self, study: &Study) -> Result<Option<String>> {
        let failed = |Unusable { cause, remedy }| {
            study.error(&["sandbox"], &format!("doesn't work: {}", cause.trim().replace('\n', " ")), remedy)
        };
        let version = match &mut self.launcher.confiner {
            Some(confiner) => Some(confiner.inspect().await.map_err(failed)?),
            None => None,
        };
        let mut images = HashSet::new();
        let mut checked = HashSet::new();
        for cell in distinct_cells(study) {
            let image = cell.image().map(|image| &*image.pinned);
            if let Some(confiner) = self.launcher.confiner.as_ref().filter(|_| cell.setup.sandbox.is_some())
                && images.insert(image)
                && let Err(cause) = self.try_in_sandbox(cell, CAN_WRITE, "").await
            {
                return Err(failed(Unusable { remedy: confiner.remedy(&cause), cause }));
            }
            for (key, program, on_host) in programs(cell) {
                if checked.insert((image, program, on_host)) && self.find(cell, program, on_host).await.is_err() {
                    return Err(no_program(study, &key, program, on_host || cell.setup.sandbox.is_none()));
                }
            }
        }
        Ok(version)
    }

    /// Finds the programs, starts each command scorer, and lists each server's tools. No task's files or text are
    /// involved. Returns the sandbox's version.
    pub async fn probe(&mut self, study: &Study, with_servers: bool) -> Result<Option<String>> {
        let version = self.find_programs(study).await?;
        let mut started = HashSet::new();
        for cell in distinct_cells(study) {
            let image = cell.image().map(|image| &*image.pinned);
            for spec in &cell.setup.scorers {
                if let ScorerKind::Command(scorer) = &spec.kind
                    && !scorer.unprobed
                    && started.insert((image, json::to_vec(&scorer.program)))
                {
                    let hint = "fix its `command`, install what it lacks, or list that under its `files`; if the agent is \
                                to write it, or the scorer can't take a made-up episode, add `probe = false`";
                    self.start_scorer(study.plan(), cell, scorer).await.map_err(|cause| {
                        study.error(&["scorers", &spec.name, "command"], &format!("doesn't start: {cause}"), hint)
                    })?;
                }
            }
            if with_servers && !cell.setup.servers.is_empty() {
                let listed = self.list_servers(study, cell).await?;
                let hint = "choose its tools with `tools`, or rename the other one";
                all_tools(cell, &listed)
                    .map_err(|problem| study.error(&["mcp"], &format!("can't be offered: {problem}"), hint))?;
            }
        }
        Ok(version)
    }

    async fn find(&self, cell: &Cell, program: &str, on_host: bool) -> Result<(), String> {
        // A relative path is the study's file, which was found at load, or a workspace's.
        let is_relative = |program: &str| program.contains('/') && !program.starts_with('/');
        if on_host || cell.setup.sandbox.is_none() {
            if !on_host && cell.task.workspace.is_some() && is_relative(program) {
                return Ok(());
            }
            return process::find(program, &self.launcher.dir).map(drop).ok_or_else(String::new);
        }
        self.try_in_sandbox(cell, HAS_PROGRAM, program).await
    }

    /// Runs a shell script with one argument, in an empty workspace. An error is what it said.
    async fn try_in_sandbox(&self, cell: &Cell, script: &str, argument: &str) -> Result<(), String> {
        let check =
            Program { command: ["sh", "-c", script, "sh", argument].map(String::from).into(), ..Program::default() };
        let room = self.launcher.scratch.furnish("probe", None).map_err(|error| error.to_string())?;
        let (finished, _) =
            self.launcher.run(&Call::new(&check, cell, Some(&room)), b"", PROBE_LIMIT, Keep::First(4096)).await;
        room.remove();
        let result = Output::of_program(finished, false).into_result(2000, &self.masker);
        if result.end == ToolEnd::Ok { Ok(()) } else { Err(result.output.text().into_owned()) }
    }

    async fn list_servers(&mut self, study: &Study, cell: &Cell) -> Result<EnvironmentReady> {
        let known =
            cell.setup.servers.iter().map(|server| Some((server.name.clone(), self.lists.get(&server.name)?.clone())));
        if let Some(servers) = known.collect() {
            return Ok(EnvironmentReady { servers, ..EnvironmentReady::default() });
        }
        let mut environment = Environment::new(self, cell, 0);
        let listed = environment.probe_servers().await;
        environment.close().await;
        let hint = "run its `command` by hand, or check its `url`";
        let servers =
            listed.map_err(|cause| study.error(&["mcp"], &format!("doesn't work: {}", self.tidy(cause).0), hint))?;
        self.lists.extend(servers.clone());
        Ok(EnvironmentReady { servers, ..EnvironmentReady::default() })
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

/// Most tasks bring no tools or image of their own, and one of those stands for them all.
fn distinct_cells(study: &Study) -> impl Iterator<Item = &Cell> {
    let mut seen = HashSet::new();
    study.plan().cells.iter().filter(move |cell| {
        let image = cell.image().map(|image| &*image.pinned);
        seen.insert((Arc::as_ptr(&cell.setup) as usize, image, cell.task.tools.as_ref().map(|_| &cell.task.id)))
    })
}

/// Each program that a cell may start: its key in the study, its name, and whether it runs on the host.
fn programs(cell: &Cell) -> Vec<(Vec<&str>, &str, bool)> {
    let mut found: Vec<_> =
        cell.programs().map(|(key, program)| (key, &*program.command[0], program.on_host)).collect();
    for tool in cell.tools() {
        found.extend(match &tool.kind {
            ToolKind::Command { program, reset } => {
                reset.first().map(|word| (vec!["tools", &tool.name, "reset"], &**word, program.on_host))
            }
            ToolKind::Builtin(Builtin::Bash) => Some((vec!["tools", &tool.name], "bash", false)),
            ToolKind::Builtin(Builtin::Python) => Some((vec!["tools", &tool.name], "python3", false)),
            _ => None,
        });
    }
    // The relay to the proxy is written in it.
    found.extend(
        cell.setup
            .agent
            .as_ref()
            .and(cell.setup.sandbox.as_ref())
            .map(|_| (vec!["agent", "command"], "python3", false)),
    );
    found.extend(
        cell.task
            .workspace
            .iter()
            .filter(|workspace| workspace.repo.is_some())
            .map(|_| (vec!["workspace"], "git", true)),
    );
    found
}

/// Removes the temporary files of a run that will never go on.
pub fn forget(run: RunId) {
    Scratch::new(run, None).clear(false);
}

fn no_program(study: &Study, key: &[&str], program: &str, on_host: bool) -> Error {
    let (place, hint) = if on_host {
        (
            "",
            "install it; a script beside the study is written \"./name\" and must be executable, or comes after its interpreter",
        )
    } else {
        (
            " in the sandbox",
            "install it under /usr or in the image, or add its folder to `mounts` and to PATH in the sandbox's `env`",
        )
    };
    study.error(key, &format!("runs `{program}`, and there is no such program{place}"), hint)
}
