//! Asking a model: one try with its secrets masked, and the wait before a further one.

use std::{sync::atomic::Ordering, time::Duration};

use super::{backoff::Backoff, session::Session};
use crate::{
    awake,
    backend::{MAX_REPLY_BYTES, mask_errors_in_payload},
};
use sealrun_core::{
    episode::Request,
    event::{Pause, Response},
    journal::Payload,
    json,
    notary::Place,
    plan::{Api, Identity, Learned, Model},
    wire::Trouble,
};
use sealrun_store::{exposure, secrets::mask::Masker};

impl Session {
    /// One try, with its secrets masked, and whether it had any.
    pub(super) async fn generate(
        &self,
        request: Request<'_>,
        place: Place,
        time_left: Option<Duration>,
    ) -> (Response, bool) {
        let served = &self.world.models[&request.model.name];
        let masker = &self.world.masker;
        let asked = async {
            if !request.may_lose_messages() {
                return served.backend.generate_at(request, place).await;
            }
            match served.would_drop_input(request.model.api, &request.body()).await {
                Ok(false) => served.backend.generate_at(request, place).await,
                Ok(true) => Response::WouldDropInput,
                Err(cause) => Response::not_sent(cause),
            }
        };
        let Some(mut response) = awake::timeout(time_left.unwrap_or(Duration::MAX), asked).await else {
            return (Response::Cancelled { confirmed: served.backend.cancel().await }, false);
        };
        self.heed_notary();
        served.reached.fetch_or(!matches!(response, Response::NotSent { .. }), Ordering::Relaxed);
        let masked = match &mut response {
            Response::Http { body, .. } if body.bytes().len() > MAX_REPLY_BYTES => {
                return (Response::Lost { error: "the reply is larger than 64 MiB".into() }, false);
            }
            Response::Http { status, body, attachments, .. } => {
                let in_error = mask_errors_in_payload(masker, *status, body);
                let in_stream = request.model.stream && mask_stream(masker, request.model.api, body);
                let payloads = attachments.values_mut().chain([body]);
                payloads.fold(in_error || in_stream, |masked, payload| mask(masker, payload) | masked)
            }
            Response::NotSent { error } | Response::Rejected { error } | Response::Lost { error } => {
                let masked;
                (*error, masked) = self.world.toolbox.tidy(std::mem::take(error));
                masked
            }
            Response::WouldDropInput => false,
            Response::Cancelled { .. } | Response::Crashed => {
                return (Response::Lost { error: "the backend gave up".into() }, false);
            }
        };
        (response, masked)
    }

    /// Pauses the run if its notary has turned a call down for good, as when the client's budget is spent.
    pub(super) fn heed_notary(&self) {
        if let Some(cause) = self.world.witness.as_ref().and_then(|witness| witness.take_refusal()) {
            self.pauser.pause_for(Pause::Blocked, Some(self.world.toolbox.tidy(cause).0));
        }
    }

    /// What a model's server says now. `id` is what its replies call it, which counts for more than a list.
    pub(super) async fn describe(&self, model: &Model, id: Option<String>) -> Identity {
        // A fork doesn't call the model of its source's intervention, and so takes it as it was.
        let Some(served) = self.world.models.get(&model.name) else {
            let earlier =
                self.source.as_ref().and_then(|source| source.run.preflight()?.models.get(&model.name).cloned());
            return earlier.unwrap_or_default();
        };
        let mut said = json::to_vec(&served.backend.describe().await);
        self.world.masker.mask(&mut said);
        // No honest server needs more, and it has to fit in a line.
        let found: Identity = serde_json::from_slice(&said).ok().filter(|_| said.len() <= 64 << 10).unwrap_or_default();
        let learned =
            if self.created.rules.book().conduct().learns_from_servers { found.learned } else { Learned::default() };
        Identity { model: id.or(found.model), learned, ..found }
    }

    /// Waits out the trouble of a try, and tells whether there may be another. If not, the run pauses.
    pub(super) async fn wait_out(
        &self,
        model: &str,
        (trouble, cause): &(Trouble, String),
        backoff: &mut Backoff,
    ) -> bool {
        let served = &self.world.models[model];
        let (reason, wait) = match trouble {
            Trouble::Blocked => (Pause::Blocked, None),
            Trouble::OtherModel => (Pause::ModelChanged, None),
            _ => (Pause::Unavailable, backoff.next(*trouble, served.patience())),
        };
        let Some(wait) = wait else {
            self.pauser.pause_for(reason, Some(served.describe_trouble(model, cause)));
            return false;
        };
        tracing::info!(cause, wait_ms = wait.as_millis() as u64, "trying again");
        tokio::time::timeout(wait, self.pauser.asked()).await.is_err()
    }
}

fn mask_stream(masker: &Masker, api: Api, payload: &mut Payload) -> bool {
    let mut bytes = payload.bytes().to_vec();
    let masked = exposure::mask_stream(masker, Some(api), &mut bytes);
    if masked {
        *payload = Payload::new(bytes);
    }
    masked
}

fn mask(masker: &Masker, payload: &mut Payload) -> bool {
    let found = masker.find(payload.bytes()).is_some();
    if found {
        let mut bytes = payload.bytes().to_vec();
        masker.mask(&mut bytes);
        *payload = Payload::new(bytes);
    }
    found
}
