//! How an episode ends: its outcome, its saved workspace, its teardown and its last event.

use std::sync::Arc;

use super::{
    Machine, Unexpected, Work,
    state::{Scoring, State},
    texts,
};
use crate::{
    event::{EpisodeEnded, Interrupted, Outcome, StateRead, Status, ToolEnd, WorkspaceSaved},
    journal::{MASK, Payload},
    text,
};

impl Machine {
    /// Refuses a cancellation that claims a deadline which has not come.
    pub(super) fn require_deadline(&self, elapsed_ms: u64) -> Result<(), Unexpected> {
        let due = self.ledger().limits().time_ms.is_some_and(|limit| elapsed_ms >= limit);
        if due { Ok(()) } else { Err(Unexpected { expected: "no cancellation before the episode's deadline" }) }
    }

    /// Ends the episode if its time is up, and tells whether it did.
    pub(super) fn ends_on_time(&mut self) -> bool {
        let up = self.ledger().time_left_ms() == Some(0);
        if up {
            self.conclude(Status::TimeExhausted, "the `seconds` limit ran out", String::new());
        }
        up
    }

    /// Ends the agent's work. The state is read and the workspace is saved first, so that an outcome can always be scored.
    pub(super) fn conclude(&mut self, status: Status, reason: &str, answer: String) {
        self.close_aside();
        self.abandon_calls();
        let outcome = Outcome { status, reason: reason.to_owned(), answer: Payload::new(answer) };
        if self.cell.task.harbor.is_some() || !self.cell.setup.state_tools.is_empty() {
            self.state = State::Reading(outcome);
        } else {
            self.save(outcome);
        }
    }

    pub(super) fn take_state(&mut self, outcome: Outcome, read: StateRead) -> Result<(), Unexpected> {
        let names = self.cell.setup.state_tools.iter().map(|tool| &tool.name);
        if !read.tools.keys().eq(names) || read.tests.is_some() != self.cell.task.harbor.is_some() {
            return Err(self.unexpected());
        }
        self.emit(read.clone());
        // A scorer would take a part of the state, or an error's text, for the state.
        match read.tools.iter().find(|(_, result)| result.end != ToolEnd::Ok || result.cut_bytes > 0) {
            Some((name, result)) if result.end == ToolEnd::Ok => {
                self.fail(format!("the state that `{name}` gives is longer than its `max_output_bytes`"))
            }
            Some((name, result)) => {
                self.fail(format!("`{name}` gave no state: {}", text::shorten(&texts::result(result), 300)))
            }
            None => {
                self.scorecard.note_state(read);
                self.save(outcome);
            }
        }
        Ok(())
    }

    fn save(&mut self, outcome: Outcome) {
        if self.cell.task.workspace.is_some() { self.state = State::Saving(outcome) } else { self.reach(outcome, None) }
    }

    /// Whether an outside program has ended, and what it has left is not in the journal yet.
    pub fn depends_on_program(&self) -> bool {
        self.cell.setup.agent.is_some() && matches!(self.state, State::Reading(_) | State::Saving(_))
    }

    /// Whether there is state whose loss interrupts the attempt. Rules version 1 knows only that of tools.
    pub fn can_be_interrupted(&self) -> bool {
        self.tool_state().next().is_some() || (self.depends_on_program() && self.book().conduct().outlasts_trouble)
    }

    pub(super) fn reach(&mut self, outcome: Outcome, mut workspace: Option<WorkspaceSaved>) {
        let may_lack_ignored = !self.book().conduct().outlasts_trouble;
        if may_lack_ignored {
            workspace.iter_mut().for_each(|saved| saved.ignored = 0);
        }
        if let Some(saved) = &workspace {
            self.emit(saved.clone());
        }
        let can_rebuild = self.can_rebuild();
        let trail = Some(self.tools.release_state()).filter(|_| can_rebuild);
        let work = Arc::new(Work {
            status: outcome.status,
            answer: outcome.answer.clone(),
            trajectory: self.agent.trajectory.take().unwrap_or_default(),
            workspace,
            state: self.scorecard.take_state(),
            gallery: self.gallery.clone(),
            reported: self.scorecard.take_reported(),
            trail,
            may_lack_ignored,
            is_masked: self.has_masked() && outcome.answer.text().contains(MASK),
            unknown: self.unknown.take(),
            rivals: Vec::new(),
        });
        if outcome.status == Status::Unexplained {
            self.scorecard.keep_for_later(work);
            return self.end(outcome.status, outcome.reason);
        }
        self.emit(outcome);
        self.begin_scoring(Scoring { work, scorer: 0, r#try: 1 });
    }

    pub(super) fn interrupt(&mut self) {
        self.emit(Interrupted {});
        self.end(Status::Interrupted, "the run stopped, and what the tools had done can't be restored".into());
    }

    pub(super) fn fail(&mut self, reason: String) {
        self.end(Status::InfrastructureFailure, reason);
    }

    pub(super) fn end(&mut self, status: Status, reason: String) {
        self.abandon_calls();
        self.tools.release_state();
        match &self.cell.task.workspace {
            Some(workspace) if !workspace.teardown.is_empty() && self.known.unscored.is_none() => {
                self.state = State::TearingDown { status, reason }
            }
            _ => self.close(status, reason),
        }
    }

    pub(super) fn close(&mut self, status: Status, reason: String) {
        self.emit(EpisodeEnded { status, reason, totals: *self.ledger.totals() });
        self.state = State::Ended(status);
    }
}
