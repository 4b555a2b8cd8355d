//! One episode's workspace and servers, from their start to their end.

use std::{
    collections::HashMap,
    io,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use tokio::task::JoinSet;

use super::{
    Caller, Toolbox,
    base::{self, Base, as_saved},
    mcp::Server,
    sandbox::{KeptContainer, shell::Shell},
    workspace::{Room, blocking, changes},
};
use sealrun_core::{
    event::{EnvironmentReady, PictureFile, StateRead, TestsRun, ToolEnd, ToolResult, WorkspaceSaved},
    journal::Digest,
    plan::Cell,
};

pub struct Environment<'a> {
    pub(super) toolbox: &'a Toolbox,
    pub(super) episode: Caller<'a>,
    pub(super) room: Option<Room>,
    pub(super) servers: HashMap<String, Arc<Server>>,
    /// The workspace's first tree hash, once the journal has it.
    pub(super) first_tree: Option<Digest>,
    /// The room is as the agent left it, for scorers to copy.
    pub(super) is_final: bool,
    pub(super) lasting: Lasting,
}

/// What lasts from one call to the next, besides the room.
#[derive(Default)]
pub(super) struct Lasting {
    pub container: Option<KeptContainer>,
    /// The files on the host that a Harbor task's container needs.
    pub task_room: Option<Room>,
    /// An archive of the folder `/tests` of that task's image, if it has one.
    pub own_tests: Option<PathBuf>,
    pub shell: Option<Shell>,
    /// What the latest script has left for the next. It is `None` until the first shell has started.
    pub state: Option<Vec<u8>>,
    /// Watches the sandbox's bounds, between calls too. If one is passed, it ends all processes.
    pub guard: JoinSet<()>,
    /// The bound that the guard has found passed.
    pub passed: Arc<OnceLock<String>>,
}

impl<'a> Environment<'a> {
    /// Nothing is made until it is needed.
    pub fn new(toolbox: &'a Toolbox, cell: &'a Cell, attempt: u32) -> Self {
        Self {
            toolbox,
            episode: Caller { cell, attempt },
            room: None,
            servers: HashMap::new(),
            first_tree: None,
            is_final: false,
            lasting: Lasting::default(),
        }
    }

    pub(super) fn room_name(&self) -> String {
        format!("episode-{}", self.episode.key())
    }

    /// The room of this or of an earlier attempt at the cell, which may not be there.
    pub(super) fn room_of(&self, attempt: u32) -> Room {
        self.toolbox.launcher.scratch.room(&format!("episode-{}", Caller { attempt, ..self.episode }.key()))
    }

    pub async fn prepare(&mut self) -> Result<EnvironmentReady, String> {
        let cell = self.episode.cell;
        self.first_tree = self.toolbox.frozen.get(&(cell.task.id.clone(), cell.seed)).copied();
        let base = self.base().await?;
        self.first_tree = base.as_ref().map(|base| base.tree);
        let observed = match &cell.setup.observer {
            Some(observer) => Some(self.observe(observer).await),
            None => None,
        };
        self.open_room().await?;
        let images = self.open_task_container().await?;
        let servers = self.start_servers().await?;
        let pictures = self.load_pictures().await?;
        let setup = base.and_then(|base| base.setup.clone());
        Ok(EnvironmentReady {
            workspace: self.first_tree,
            setup,
            observed,
            servers,
            pictures,
            images,
            ..EnvironmentReady::default()
        })
    }

    async fn load_pictures(&self) -> Result<Vec<PictureFile>, String> {
        let wanted: Vec<_> = self.episode.cell.pictures().into_iter().copied().collect();
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let pictures = self.toolbox.pictures.clone();
        let load = move || Ok(wanted.iter().map(|picture| pictures.load(picture)).collect());
        blocking(load).await.map_err(|error| error.to_string())?
    }

    /// Calls the tools that read the final state, and runs a Harbor task's tests.
    pub async fn read_state(&mut self) -> Result<StateRead, String> {
        let cell = self.episode.cell;
        let mut read = StateRead::default();
        for tool in &cell.setup.state_tools {
            read.tools.insert(tool.name.clone(), self.call(tool, "{}", None).await);
        }
        read.tests = self.run_harbor_tests().await?;
        Ok(read)
    }

    /// Runs the task's tests, if it is a Harbor task.
    pub async fn run_harbor_tests(&mut self) -> Result<Option<TestsRun>, String> {
        let Some(task) = &self.episode.cell.task.harbor else { return Ok(None) };
        Box::pin(self.run_task_tests(task)).await.map(Some)
    }

    /// Ends the episode's servers, its objects in Python, its lasting shell and its container.
    pub(super) async fn stop_processes(&mut self) {
        self.stop_servers().await;
        self.toolbox.launcher.python.end(&self.episode.key()).await;
        self.end_lasting().await;
    }

    /// The task's workspace, which must be the one that the episode began with.
    pub(super) async fn base(&self) -> Result<Option<Arc<Base>>, String> {
        let Some(workspace) = &self.episode.cell.task.workspace else { return Ok(None) };
        let base = self.toolbox.base(self.episode.cell, workspace).await?;
        if self.first_tree.is_some_and(|tree| tree != base.tree) {
            return Err("the set-up was run again, and made another workspace than the episode began with".into());
        }
        Ok(Some(base))
    }

    /// A new room of this name, with a copy of the task's workspace if it has one.
    pub(super) async fn copy_base(&self, name: String) -> Result<Option<Room>, String> {
        let (Some(base), scratch) = (self.base().await?, self.toolbox.launcher.scratch.clone()) else {
            return Ok(None);
        };
        let copy = move || {
            let room = scratch.furnish(&name, Some(&base.room));
            if base.room.fingerprint().ok() != Some(base.fingerprint) {
                scratch.gauge.raise("has lost files of a task's workspace");
            }
            room
        };
        let room = blocking(copy).await;
        room.map(Some).map_err(|error| format!("the workspace can't be made: {error}"))
    }

    pub(super) async fn open_room(&mut self) -> Result<(), String> {
        if self.room.is_none() {
            self.room = self.copy_base(self.room_name()).await?;
        }
        Ok(())
    }

    pub async fn tree_hash(&self) -> Result<Option<Digest>, String> {
        let Some(room) = &self.room else { return Ok(None) };
        base::manifest(self.episode.cell, room).await.map(|manifest| Some(manifest.hash())).map_err(unreadable)
    }

    /// Stops the episode's processes, and reads what the agent has made of the workspace.
    pub async fn save(&mut self) -> Result<WorkspaceSaved, String> {
        self.stop_processes().await;
        self.open_room().await?;
        let (base, room) = self.base().await?.zip(self.room.clone()).ok_or("there is no workspace")?;
        let last = base::manifest(self.episode.cell, &room).await.map_err(unreadable)?;
        let masker = self.toolbox.masker.clone();
        let ignore = base::ignored(self.episode.cell);
        let save = move || {
            let first = base.room.tree()?;
            let tree = room.tree()?;
            let saved = changes::save((&first, &base.manifest), (&tree, &last), &masker)?;
            room.seal(&as_saved(&saved))?;
            Ok(WorkspaceSaved { ignored: changes::count_ignored(&first, &tree, &ignore)?, ..saved })
        };
        self.is_final = true;
        blocking(save).await.map_err(unreadable)
    }

    /// Runs the teardown in the episode's workspace or, if that is gone or was never made, in an empty one.
    pub async fn tear_down(&mut self) -> ToolResult {
        self.stop_processes().await;
        let cell = self.episode.cell;
        let scratch = &self.toolbox.launcher.scratch;
        let name = self.room_name();
        let left = Some(scratch.room(&name)).filter(|room| room.tmp().exists());
        let room = match self.room.take().or(left).map_or_else(|| scratch.furnish(&name, None), Ok) {
            Ok(room) => self.room.insert(room),
            Err(error) => return ToolResult::new(ToolEnd::Broken, format!("the workspace can't be made: {error}")),
        };
        let script = cell.task.workspace.as_ref().map_or("", |workspace| &workspace.teardown);
        self.toolbox.script(cell, room, script, false, vec![("AUDIT_EPISODE", self.episode.key())]).await
    }

    /// The same outside a run, where nobody looks at its result.
    pub async fn tear_down_if_needed(&mut self) {
        if self.episode.cell.task.workspace.as_ref().is_some_and(|workspace| !workspace.teardown.is_empty()) {
            self.tear_down().await;
        }
    }

    /// Leaves only a workspace with work in it, for a resume.
    pub async fn pause(mut self) {
        self.stop_processes().await;
        if let Some(room) = self.room.filter(|room| !room.has_seal()) {
            room.discard().await;
        }
    }

    /// Leaves nothing, not even what earlier attempts left for this one to score.
    pub async fn close(mut self) {
        self.stop_processes().await;
        if self.episode.cell.task.workspace.is_some() {
            for attempt in self.episode.attempt.min(1)..=self.episode.attempt {
                self.room_of(attempt).discard().await;
            }
        }
    }
}

fn unreadable(error: io::Error) -> String {
    format!("the workspace can't be read: {error}")
}
