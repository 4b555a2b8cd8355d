//! Command scorers. Each runs on its own copy of the final workspace.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    Environment,
    output::program_result,
    sandbox::{Call, watch},
    testing::Tests,
    workspace::{Room, blocking},
};
use crate::process::{Finished, Keep};
use sealrun_core::{
    episode::{ScorerRun, Work},
    event::{Entry, FileChange, ProgramResult, TestReport, ToolEnd, WorkspaceSaved},
    json,
    plan::{CommandScorer, Hidden, Material},
};

/// How much of the end of each stream is kept.
const OUTPUT_BYTES: usize = 16 << 10;

impl Environment<'_> {
    /// `name` is the scorer's name in the study.
    pub async fn score(&mut self, name: &str, scorer: &CommandScorer, work: &Work) -> ScorerRun {
        let run = self.score_on_copy(name, scorer, work).await;
        if work.workspace.is_some() {
            self.toolbox.launcher.scratch.room(&self.scoring_room_name()).discard().await;
        }
        run.unwrap_or_else(|cause| ScorerRun {
            result: program_result(Finished::broken(cause), &self.toolbox.masker),
            tests: scorer.tests.as_ref().map(|_| TestReport::default()),
        })
    }

    fn scoring_room_name(&self) -> String {
        format!("scoring-{}", self.episode.key())
    }

    async fn score_on_copy(&mut self, name: &str, scorer: &CommandScorer, work: &Work) -> Result<ScorerRun, String> {
        let changes = work.workspace.as_ref().map(WorkspaceSaved::changes).transpose();
        let changes = changes.map_err(|error| error.to_string())?.unwrap_or_default();
        let input = self.scorer_input(scorer, work, &changes);
        let mut room = None;
        if let Some(saved) = &work.workspace {
            let last = self.final_room(scorer, saved, work).await?;
            let scratch = self.toolbox.launcher.scratch.clone();
            let name = self.scoring_room_name();
            let copy = blocking(move || {
                let copy = scratch.furnish(&name, Some(&last))?;
                watch::exempt_contents(&copy).map(|()| copy)
            })
            .await;
            room = Some(copy.map_err(|error| format!("the final workspace can't be copied: {error}"))?);
        }
        match (&scorer.tests, &room) {
            (Some(rules), Some(room)) => {
                let tests = Tests { scorer, expected: self.episode.cell.task.tests_of(name), input: &input };
                self.run_tests(&tests, rules, room).await
            }
            (Some(_), None) => Err("there is no workspace".into()),
            (None, room) => {
                if let Some(room) = room {
                    self.put_hidden_files(room).await?;
                }
                let result = self.run_scorer(scorer, room.as_ref(), &json::to_vec(&input), Vec::new()).await;
                Ok(ScorerRun { result, tests: None })
            }
        }
    }

    pub(super) async fn put_hidden_files(&self, room: &Room) -> Result<(), String> {
        let Some(hidden) = self.hidden() else { return Ok(()) };
        let room = room.clone();
        let files = hidden.files.clone();
        let placed = blocking(move || room.tree()?.put_files(&files)).await;
        placed.map_err(|error| format!("the hidden files can't be written: {error}"))
    }

    /// Runs the scorer's program in the room, with these further variables.
    pub(super) async fn run_scorer(
        &self,
        scorer: &CommandScorer,
        room: Option<&Room>,
        input: &[u8],
        variables: Vec<(&str, String)>,
    ) -> ProgramResult {
        let mut call = Call { room, ..self.call_of(&scorer.program) };
        call.env.extend(variables);
        let limit = Duration::from_millis(scorer.timeout_ms);
        let keep = Keep::Last(OUTPUT_BYTES + self.toolbox.masker.longest());
        let (finished, _) = self.toolbox.launcher.run(&call, input, limit, keep).await;
        program_result(finished, &self.toolbox.masker)
    }

    pub(super) fn hidden(&self) -> Option<&Hidden> {
        self.toolbox.targets.hidden(self.episode.cell.task.target)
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
        let is_given = |material| scorer.program.function.is_some() || scorer.give.contains(&material);
        if is_given(Material::Trajectory) {
            input["trajectory"] = json::to_value(&work.trajectory);
        }
        if is_given(Material::State) {
            input["state"] = work.state.of_tools();
        }
        if is_given(Material::Diff) {
            input["diff"] = work.workspace.as_ref().map(|saved| saved.diff.text()).unwrap_or_default().into();
        }
        input
    }

    /// Does to the workspace what the task's reference solution does.
    pub async fn solve(&mut self) -> Result<(), String> {
        if let Some(task) = &self.episode.cell.task.harbor {
            return Box::pin(self.run_task_solution(task)).await;
        }
        self.open_room().await?;
        match &self.room {
            Some(room) => self.solve_in(room).await,
            None => Ok(()),
        }
    }

    /// Runs a shell script where the agent would work and with its rights, and gives what that prints.
    pub async fn run_as_agent(&mut self, script: &str) -> Result<String, String> {
        if let Some(task) = &self.episode.cell.task.harbor {
            return Box::pin(self.run_in_task_container(task, script)).await;
        }
        self.open_room().await?;
        let room = self.room.as_ref().ok_or("there is no workspace")?;
        match self.toolbox.script(self.episode.cell, room, script, false, Vec::new()).await {
            done if done.end == ToolEnd::Ok => Ok(done.output.text().into()),
            done => Err(format!("its script failed ({}): {}", done.end, done.output.text())),
        }
    }

    pub(super) async fn solve_in(&self, room: &Room) -> Result<(), String> {
        let Some(hidden) = self.hidden() else { return Ok(()) };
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
