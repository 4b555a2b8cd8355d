//! Command scorers. Each runs on a workspace of its own, which is rebuilt from the evidence.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    Environment,
    output::program_result,
    sandbox::Call,
    workspace::{Room, blocking, changes},
};
use crate::{
    episode::Work,
    event::{Entry, FileChange, ProgramResult, ToolEnd, WorkspaceSaved},
    json,
    plan::{CommandScorer, Hidden, Material},
    process::{Finished, Keep},
};

/// How much of the end of each stream is kept.
const OUTPUT_BYTES: usize = 16 << 10;

impl Environment<'_> {
    pub async fn score(&self, scorer: &CommandScorer, work: &Work) -> ProgramResult {
        let finished = self.run_scorer(scorer, work).await.unwrap_or_else(Finished::broken);
        program_result(finished, &self.toolbox.masker)
    }

    async fn run_scorer(&self, scorer: &CommandScorer, work: &Work) -> Result<Finished, String> {
        let changes = work.workspace.as_ref().map(WorkspaceSaved::changes).transpose();
        let changes = changes.map_err(|error| error.to_string())?.unwrap_or_default();
        let input = json::to_vec(&self.scorer_input(scorer, work, &changes));
        let room = self.rebuild(changes).await?;
        let call = Call { room: room.as_ref(), ..self.call_of(&scorer.program) };
        let (limit, keep) =
            (Duration::from_millis(scorer.timeout_ms), Keep::Last(OUTPUT_BYTES + self.toolbox.masker.longest()));
        let (finished, _) = self.toolbox.launcher.run(&call, &input, limit, keep).await;
        if let Some(room) = room {
            room.discard().await;
        }
        Ok(finished)
    }

    pub(super) fn hidden(&self) -> Option<&Hidden> {
        self.toolbox.targets.hidden(self.episode.cell.task.target)
    }

    /// The first workspace, the agent's changes over it, and the hidden files over those.
    async fn rebuild(&self, changes: Vec<FileChange>) -> Result<Option<Room>, String> {
        let Some(room) = self.copy_base(format!("scoring-{}", self.episode.key())).await? else { return Ok(None) };
        let hidden = self.hidden().map(|hidden| hidden.files.clone()).unwrap_or_default();
        let fill = move || {
            let filled =
                room.tree().and_then(|tree| changes::apply(&tree, &changes).and_then(|()| tree.put_files(&hidden)));
            filled.inspect_err(|_| room.remove()).map(|()| Some(room))
        };
        blocking(fill).await.map_err(|error| format!("the final workspace can't be rebuilt: {error}"))
    }

    fn scorer_input(&self, scorer: &CommandScorer, work: &Work, changes: &[FileChange]) -> Value {
        let task = &self.episode.cell.task;
        let changed: Vec<_> =
            changes.iter().filter(|change| change.now != Entry::Folder).map(|change| &change.path).collect();
        let reference: Vec<_> = self.hidden().iter().flat_map(|hidden| hidden.solution_files.0.keys()).collect();
        // Nothing here tells the arm or the model, so that a scorer is blind to them.
        let mut input = json!({
            "task": task.id,
            "input": self.episode.cell.asked(),
            "labels": task.labels,
            "target": self.toolbox.targets.get(task.target),
            "status": work.status,
            "answer": work.answer.text(),
            "changed_files": changed,
            "solution_files": reference,
        });
        if scorer.give.contains(&Material::Trajectory) {
            input["trajectory"] = json::to_value(&work.trajectory);
        }
        if scorer.give.contains(&Material::Diff) {
            input["diff"] = work.workspace.as_ref().map(|saved| saved.diff.text()).unwrap_or_default().into();
        }
        input
    }

    /// Does to the workspace what the task's reference solution does.
    pub async fn solve(&mut self) -> Result<(), String> {
        self.open_room().await?;
        let (Some(room), Some(hidden)) = (&self.room, self.hidden()) else { return Ok(()) };
        room.tree().and_then(|tree| tree.put_files(&hidden.solution_files)).map_err(|error| error.to_string())?;
        if hidden.solution_script.is_empty() {
            return Ok(());
        }
        match self.toolbox.script(self.episode.cell, room, &hidden.solution_script, false, Vec::new()).await {
            done if done.end == ToolEnd::Ok => Ok(()),
            done => Err(format!("its script failed ({}): {}", done.end, done.output.text())),
        }
    }
}
