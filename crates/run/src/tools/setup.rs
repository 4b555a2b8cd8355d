//! Making a task's workspace, once for all its episodes, and running the task's scripts.

use std::{
    io,
    sync::{Arc, PoisonError},
    time::Duration,
};

use super::{
    Toolbox,
    base::{Base, manifest},
    output::Output,
    sandbox::Call,
    tells_of_full_disk,
    workspace::{Room, blocking, repo, tree::Tree},
};
use crate::process::Keep;
use sealrun_core::{
    event::{ToolEnd, ToolResult},
    journal::Digest,
    json,
    plan::{Cell, Program, Task, Workspace},
};

impl Toolbox {
    /// A set-up that failed is not remembered, so that the next attempt runs it again.
    pub(super) async fn base(&self, cell: &Cell, workspace: &Workspace) -> Result<Arc<Base>, String> {
        let slot =
            self.bases.lock().unwrap_or_else(PoisonError::into_inner).entry(cell.task.id.clone()).or_default().clone();
        slot.get_or_try_init(|| Box::pin(self.find_or_make_base(cell, workspace))).await.cloned()
    }

    async fn find_or_make_base(&self, cell: &Cell, workspace: &Workspace) -> Result<Arc<Base>, String> {
        let unreadable = |error: io::Error| format!("the workspace can't be read: {error}");
        let room = self.launcher.scratch.room(&room_name(&cell.task));
        let left = room.clone();
        let kept = blocking(move || Ok(left.sealed_state())).await.map_err(unreadable)?;
        let setup = match kept.and_then(|kept| serde_json::from_str::<Option<(String, u64, bool)>>(&kept).ok()) {
            Some(kept) => kept.map(|(text, cut_bytes, masked)| ToolResult {
                cut_bytes,
                masked,
                ..ToolResult::new(ToolEnd::Ok, text)
            }),
            None => {
                let complains = |done: &Result<Option<ToolResult>, String>| match done {
                    Ok(done) => done.as_ref().is_some_and(|done| tells_of_full_disk(done.output.bytes())),
                    Err(cause) => tells_of_full_disk(cause.as_bytes()),
                };
                self.mind_host(cell, Box::pin(self.set_up(cell, workspace)), complains).await??
            }
        };
        let note = json::to_value(&setup.as_ref().map(|done| (done.output.text(), done.cut_bytes, done.masked)));
        let manifest = manifest(cell, &room).await.map_err(unreadable)?;
        let sealed = room.clone();
        let seal = move || sealed.seal(&note.to_string()).and_then(|()| sealed.fingerprint());
        let fingerprint = blocking(seal).await.map_err(unreadable)?;
        Ok(Arc::new(Base { tree: manifest.hash(), room, manifest, fingerprint, setup }))
    }

    async fn set_up(&self, cell: &Cell, workspace: &Workspace) -> Result<Option<ToolResult>, String> {
        let failed = |error: io::Error| format!("the workspace can't be made: {error}");
        let scratch = self.launcher.scratch.clone();
        let name = room_name(&cell.task);
        let files = self.files[&workspace.files].clone();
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
        match self.script(cell, &room, &workspace.setup, !workspace.offline_setup, Vec::new()).await {
            done if done.end == ToolEnd::Ok => Ok(Some(done)),
            done if workspace.offline_setup => Err(format!(
                "the set-up failed ({}), and had no network, which `setup_network = true` under [sandbox] gives it: {}",
                done.end,
                done.output.text()
            )),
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
        let call = Call { network, env, ..Call::new(&program, cell, Some(room)) };
        let keep = SCRIPT_OUTPUT_BYTES + self.masker.longest();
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

/// How much of a script's output is kept.
pub(super) const SCRIPT_OUTPUT_BYTES: usize = 8 << 10;

pub(super) fn room_name(task: &Task) -> String {
    format!("base-{:.16}", Digest::of(task.id.as_bytes()))
}
