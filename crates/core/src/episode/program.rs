//! A cell that is a program, and has no agent.

use indexmap::IndexMap;

use super::Machine;
use crate::{
    event::{Outcome, ProgramFinished, ProgramResult, Scored, Status, ToolEnd},
    journal::Payload,
    plan::Reporter,
    score::reports::Reports,
};

impl Machine {
    pub(super) fn finish_program(
        &mut self,
        program: &Reporter,
        result: ProgramResult,
        artifacts: IndexMap<String, Payload>,
        elapsed_ms: u64,
    ) {
        self.ledger.advance_clock(elapsed_ms);
        let read = Reports::read(&result.stdout.text()).and_then(|reports| {
            match reports.artifacts.iter().find(|path| !artifacts.contains_key(*path)) {
                Some(path) => Err(format!("its artifact `{path}` is not a file of its workspace, or is too large")),
                None => reports.scores(&program.metrics),
            }
        });
        let end = result.end;
        let trouble = result.trouble();
        self.emit(ProgramFinished { elapsed_ms: self.ledger.totals().elapsed_ms, result, artifacts });
        match (end, read) {
            (ToolEnd::Crashed, _) => self.interrupt(),
            (ToolEnd::Ok, Ok(scores)) => {
                self.emit(Outcome { status: Status::Completed, reason: String::new(), answer: Payload::default() });
                self.emit(Scored { scorer: self.cell.setup.model.name.clone(), r#try: 1, scores, extracted: None });
                self.end(Status::Completed, String::new());
            }
            // What it reported is final: another attempt would be a second draw.
            (ToolEnd::Ok, Err(cause)) => self.end(Status::ProgramFailure, format!("the program failed: {cause}")),
            _ => self.fail(format!("the program failed: {trouble}")),
        }
    }
}
