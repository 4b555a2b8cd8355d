//! A task's workspace after its set-up. It is made once, and each episode gets a copy.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use tokio::sync::OnceCell;

use super::{
    Toolbox,
    output::Output,
    sandbox::Call,
    workspace::{Room, blocking, changes::Manifest, repo, tree::Tree},
};
use crate::{
    event::{ToolEnd, ToolResult},
    journal::Digest,
    json,
    plan::{Cell, Program, Task, Workspace},
    process::Keep,
};

/// How much of a script's output is kept.
const SCRIPT_OUTPUT_BYTES: usize = 8 << 10;
/// How much of a workspace is hashed where no sandbox bounds it.
const HOST_DISK_BYTES: u64 = 8 << 30;

/// By task id.
pub type Bases = Mutex<HashMap<String, Arc<OnceCell<Arc<Base>>>>>;

pub struct Base {
    pub room: Room,
    pub manifest: Manifest,
    pub tree: Digest,
    pub setup: Option<ToolResult>,
}

fn room_name(task: &Task) -> String {
    format!("base-{:.16}", Digest::of(task.id.as_bytes()))
}

/// Reads a room of this cell.
pub async fn manifest(cell: &Cell, room: &Room) -> io::Result<Manifest> {
    let ignore = cell.task.workspace.as_ref().map(|workspace| workspace.ignore.clone()).unwrap_or_default();
    let (room, budget) =
        (room.clone(), cell.setup.sandbox.as_ref().map_or(HOST_DISK_BYTES, |sandbox| 2 * sandbox.disk_bytes));
    blocking(move || Manifest::of(&room.tree()?, &ignore, budget)).await
}

impl Toolbox {
    /// A set-up that failed is not remembered, so that the next attempt runs it again.
    pub(super) async fn base(&self, cell: &Cell, workspace: &Workspace) -> Result<Arc<Base>, String> {
        let slot =
            self.bases.lock().unwrap_or_else(PoisonError::into_inner).entry(cell.task.id.clone()).or_default().clone();
        slot.get_or_try_init(|| async {
            let room = self.launcher.scratch.room(&room_name(&cell.task));
            let setup =
                match room.state().and_then(|kept| serde_json::from_str::<Option<(String, u64, bool)>>(&kept).ok()) {
                    Some(kept) => kept.map(|(text, cut_bytes, masked)| ToolResult {
                        cut_bytes,
                        masked,
                        ..ToolResult::new(ToolEnd::Ok, text)
                    }),
                    None => self.set_up(cell, workspace).await?,
                };
            let note = setup.as_ref().map(|done| (done.output.text(), done.cut_bytes, done.masked));
            let read = async { room.mark(&json::to_value(&note).to_string()).and(manifest(cell, &room).await) };
            let manifest = read.await.map_err(|error| format!("the workspace can't be read: {error}"))?;
            Ok(Arc::new(Base { tree: manifest.hash(), room, manifest, setup }))
        })
        .await
        .cloned()
    }

    async fn set_up(&self, cell: &Cell, workspace: &Workspace) -> Result<Option<ToolResult>, String> {
        let failed = |error: io::Error| format!("the workspace can't be made: {error}");
        let (scratch, name, files) =
            (self.launcher.scratch.clone(), room_name(&cell.task), self.files[&workspace.files].clone());
        let mut checkout = None;
        if let Some(source) = &workspace.repo {
            // Git refuses to work in a folder of the sandbox's user.
            let dir = checkout.insert(scratch.make(&format!("{name}.git")).map_err(failed)?);
            let fetched =
                repo::check_out(source, &self.launcher.dir, dir, Duration::from_millis(workspace.timeout_ms)).await;
            fetched.inspect_err(|_| drop(std::fs::remove_dir_all(dir)))?;
        }
        let fill = move || {
            let room = scratch.furnish(&name, None)?;
            if let Some(dir) = checkout {
                Tree::copy(&dir, &room.workspace(), room.owner).and(std::fs::remove_dir_all(dir))?;
            }
            room.tree()?.put_files(&files).map(|()| room)
        };
        let room = blocking(fill).await.map_err(failed)?;
        if workspace.setup.is_empty() {
            return Ok(None);
        }
        match self.script(cell, &room, &workspace.setup, true, Vec::new()).await {
            done if done.end == ToolEnd::Ok => Ok(Some(done)),
            done => Err(format!("the set-up failed ({}): {}", done.end, done.output.text())),
        }
    }

    /// Runs one of a task's shell scripts, which stops at its first error.
    pub(super) async fn script(
        &self,
        cell: &Cell,
        room: &Room,
        script: &str,
        network: bool,
        mut env: Vec<(&str, String)>,
    ) -> ToolResult {
        let program =
            Program { command: ["sh", "-ec", "eval \"$(cat)\""].map(String::from).into(), ..Program::default() };
        env.push(("AUDIT_TASK", cell.task.id.clone()));
        let limit = Duration::from_millis(cell.task.workspace.as_ref().map_or(0, |workspace| workspace.timeout_ms));
        let (call, keep) = (
            Call { network, env, ..Call::new(&program, cell, Some(room)) },
            SCRIPT_OUTPUT_BYTES + self.masker.longest(),
        );
        let (finished, _) = self.launcher.run(&call, script.as_bytes(), limit, Keep::First(keep)).await;
        Output::of_program(finished, true).into_result(SCRIPT_OUTPUT_BYTES, &self.masker)
    }

    /// Forgets a task's workspace and observation, once no episode will need it.
    pub async fn release(&self, task: &Task) {
        self.observations.lock().unwrap_or_else(PoisonError::into_inner).remove(&task.id);
        if task.workspace.is_some() {
            self.bases.lock().unwrap_or_else(PoisonError::into_inner).remove(&task.id);
            self.launcher.scratch.room(&room_name(task)).discard().await;
        }
    }
}
