//! A probe: one small, fixed question to a model, which is journaled in `run.jsonl` and paid from the budget.

use std::sync::Arc;

use super::{bank::Account, session::Session};
use sealrun_core::{
    Result,
    episode::{BLANK, Effect, Input, Known, Machine},
    event::{EnvironmentReady, PictureFile, ProbeFinished, ProbeStarted, Response, Spend},
    journal::{Digest, Payload},
    notary::Place,
    plan::{Cell, Identity, Learned, Limits, MediaType, Model, Requirements, Setup, Task, ToolSpec},
    wire::{Failure, Reading, Trouble},
};
use sealrun_store::random;

const CAP: u64 = 32;

/// The task of a probe.
pub fn task() -> Task {
    Task::plain("probe".into(), ProbeStarted::QUESTION.into())
}

/// The cell of a probe that offers these tools, and a restart if it has several `sessions`.
pub fn cell(model: &Model, tools: Vec<Arc<ToolSpec>>, sessions: u64, cap: u64) -> Cell {
    let limits = Limits { report_tokens: 0, sessions, ..Limits::with_tokens(CAP.max(model.min_cap).max(cap)) };
    let model = Model { require: Requirements::default(), ..model.clone() };
    Cell::new(Arc::new(task()), Arc::new(Setup::bare(model, tools, limits)), 0)
}

impl Session {
    /// The machine of a probe, which knows this of its server.
    pub(super) fn probe_machine(&self, cell: &Cell, learned: &Learned) -> Machine {
        let identity = Identity { learned: learned.clone(), ..Identity::default() };
        let models = [(cell.setup.model.name.clone(), identity)].into();
        let mut machine = Machine::new(cell.clone(), Known { models, ..self.known.clone() });
        if !cell.task.pictures.is_empty() {
            let ready = EnvironmentReady { pictures: vec![picture()], ..EnvironmentReady::default() };
            machine.feed(Input::Prepared(Box::new(ready))).expect("a probe has no other picture");
        }
        machine
    }

    /// Sends the request that is due in a probe's machine, and gives the response and what it means. The inner error
    /// says why nothing was sent.
    pub(super) async fn send_probe(
        &self,
        machine: &mut Machine,
    ) -> Result<Result<(Response, Option<Reading>), String>> {
        let Effect::Ready { model, reserved, .. } = machine.effect() else {
            return Ok(Err("no request fits its limits".into()));
        };
        let served = &self.world.models[&model.name];
        let model = model.name.clone();
        let store = |bytes: &[u8]| self.dir.put_blob(Digest::of(bytes), bytes).map(|()| Digest::of(bytes));
        // The journal pairs the end of a probe with the latest start.
        let _alone = self.probing.lock().await;
        // It takes no turn, since the episode that it is sent for may hold the only one.
        let _ = served.backend.start().await;
        served.pace.wait(reserved).await;
        if let Some(cause) = self.bank.hold_for_probe(reserved.into()) {
            return Ok(Err(cause));
        }
        let before = machine.totals().usage;
        machine.feed(Input::Proceed)?;
        let Effect::Generate(request) = machine.effect() else { unreachable!("a generation that is due starts") };
        let request_hash = store(&request.body())?;
        let salt = random::salt();
        self.journal.append(ProbeStarted { model, reserved, request: request_hash, salt }).await?;
        let (response, masked) = self.generate(request, Place::Probe(salt), None).await;
        let reading = machine.read(&response);
        machine.feed(Input::Response { response: response.clone(), masked, elapsed_ms: 0 })?;
        let stored = match &response {
            Response::Http { status, body, .. } => Some((*status, store(body.bytes())?)),
            _ => None,
        };
        let usage = Spend::between(before, machine.totals().usage);
        self.journal.append(ProbeFinished { response: stored, usage, salt: random::salt() }).await?;
        self.bank.settle(&mut Account::new(reserved.into()), usage.into());
        served.pace.settle(reserved, usage);
        Ok(Ok((response, reading)))
    }

    /// How a model's server fails a probe now, if it does. A model that can't be probed is taken to pass.
    pub(super) async fn check_server(&self, model: &Model) -> Result<Option<(Trouble, String)>> {
        let Some(found) = self.identities.get(&model.name).filter(|_| model.source.is_live()) else { return Ok(None) };
        let cell = cell(model, Vec::new(), 1, found.learned.min_cap.unwrap_or(0));
        let mut machine = Box::new(self.probe_machine(&cell, &found.learned));
        let failure = match Box::pin(self.send_probe(&mut machine)).await? {
            Ok((_, Some(Reading::Trouble(failure)))) => failure,
            Ok((_, Some(Reading::Reply(reply)))) if reply.is_blank() => Failure::new(Trouble::Lost, BLANK),
            _ => return Ok(None),
        };
        use Trouble::{Blocked, Busy, Lost, Unknown, Unreadable};
        let is_failure = matches!(failure.trouble, Blocked | Busy | Lost | Unknown | Unreadable);
        if is_failure {
            self.world.models[&model.name].health.note_failed_probe();
        }
        Ok(is_failure.then_some((failure.trouble, failure.cause)))
    }
}

/// A grey square, 448 pixels wide.
pub fn picture() -> PictureFile {
    PictureFile { media_type: MediaType::Png, data: Payload::as_file(include_bytes!("grey.png").to_vec()) }
}
