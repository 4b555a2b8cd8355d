//! Sending one run's calls through its notary.
//!
//! A call whose reply never came is remembered, and named with the next call of that cell and request. The notary then
//! gives the reply that it has kept, so a lost reply is no new draw.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use reqwest::{RequestBuilder, Response};

use super::{Notary, client::said, protocol};
use crate::{
    locks::locked,
    net::{self, Deadline, Failed, ModelClient},
};
use sealrun_core::{
    Result,
    journal::{Digest, PublicKey, RunId},
    notary::Place,
    plan::CellId,
};

/// More places than these would not fit in a header.
const MAX_LOST: usize = 256;

type Unanswered = HashMap<(CellId, Digest), Vec<Place>>;

/// A notary, for one run.
pub struct Witness {
    pub notary: Notary,
    pub key: PublicKey,
    /// The providers that it forwards to.
    pub upstreams: Vec<String>,
    run: RunId,
    unanswered: Mutex<Unanswered>,
    /// Why it has turned a call down for good, until the run has heard of that.
    refusal: Mutex<Option<String>>,
}

impl Witness {
    /// Asks the notary who it is. `unanswered` are the run's calls so far whose replies never came.
    pub async fn meet(notary: Notary, run: RunId, unanswered: Unanswered) -> Result<Self> {
        let protocol::About { key, upstreams } = notary.about().await?;
        Ok(Self { notary, key, upstreams, run, unanswered: unanswered.into(), refusal: Mutex::default() })
    }

    pub fn ticket(self: &Arc<Self>, place: Place) -> Ticket {
        Ticket { witness: self.clone(), place, lost: None }
    }

    /// The reason to pause the run, if the notary has given one.
    pub fn take_refusal(&self) -> Option<String> {
        locked(&self.refusal).take()
    }

    /// Asks for one of the pages on which a server describes itself. That is no call, and gets no receipt.
    pub fn page(&self, address: &url::Url) -> RequestBuilder {
        self.notary.client.get(self.notary.url_of("page")).header(protocol::ADDRESS, without_query(address))
    }
}

fn without_query(address: &url::Url) -> &str {
    &address[..url::Position::AfterPath]
}

/// One call's way through the notary. Unless it is [`Ticket::answered`], its reply counts as lost.
pub struct Ticket {
    witness: Arc<Witness>,
    place: Place,
    /// The cell and the request, and the places whose reply this call may fetch. No other call may meanwhile.
    lost: Option<((CellId, Digest), Vec<Place>)>,
}

impl Ticket {
    /// The whole reply has come.
    pub fn answered(mut self) {
        self.lost = None;
    }

    async fn send(&mut self, request: RequestBuilder, deadline: &Deadline) -> Result<Response, Failed> {
        let witness = self.witness.clone();
        let notary = &witness.notary;
        let mut meant = request.build().map_err(|error| Failed::NotSent(net::root_cause(&error)))?;
        let hash = Digest::of(meant.body().and_then(reqwest::Body::as_bytes).unwrap_or_default());
        let question = self.place.cell().map(|cell| (cell, hash));
        let earlier = question.and_then(|question| locked(&witness.unanswered).remove(&question)).unwrap_or_default();
        let named = Vec::from_iter(earlier.iter().rev().take(MAX_LOST).map(Place::to_string)).join(",");
        self.lost = question.map(|question| (question, [earlier, vec![self.place]].concat()));
        let mut headers = std::mem::take(meant.headers_mut());
        for name in [protocol::TOKEN, protocol::ADDRESS, protocol::PLACE, protocol::LOST] {
            headers.remove(name);
        }
        let request =
            notary.client.request(meant.method().clone(), notary.url_of(&format!("runs/{}/call", witness.run)));
        let request = request
            .headers(headers)
            .header(protocol::ADDRESS, without_query(meant.url()))
            .header(protocol::PLACE, self.place.to_string())
            .header(protocol::LOST, named)
            .body(meant.body_mut().take().unwrap_or_default());
        let failed = match deadline.meet(request.send()).await {
            Ok(response) if response.headers().contains_key(protocol::NUMBER) => return Ok(response),
            Ok(response) => self.no_reply(response, deadline).await,
            Err(Failed::NotSent(cause)) => Failed::NotSent(notary.error(&format!("is down: {cause}")).message().into()),
            Err(other) => other,
        };
        if let (Failed::NotSent(_), Some((_, places))) = (&failed, &mut self.lost) {
            places.pop();
        }
        Err(failed)
    }

    /// What an answer means that is not a provider's. It must never pass for one, since it has no receipt.
    async fn no_reply(&self, response: Response, deadline: &Deadline) -> Failed {
        let notary = &self.witness.notary;
        let status = response.status().as_u16();
        let refused = response.headers().get(protocol::REFUSED).cloned();
        let words = said(&deadline.meet(net::body(response, 4 << 10)).await.unwrap_or_default());
        let Some(refused) = refused else {
            return Failed::Lost(notary.error(&format!("has no reply: HTTP {status}: {words}")).message().into());
        };
        let cause = notary.error(&format!("refuses: {words}")).message().to_owned();
        if refused != protocol::FOR_NOW {
            *locked(&self.witness.refusal) = Some(cause.clone());
        }
        Failed::NotSent(cause)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if let Some((question, places)) = self.lost.take().filter(|(_, places)| !places.is_empty()) {
            locked(&self.witness.unanswered).entry(question).or_default().extend(places);
        }
    }
}

/// Sends a request to its provider, or with a ticket only through the notary.
pub async fn send(
    client: &ModelClient,
    request: RequestBuilder,
    ticket: Option<&mut Ticket>,
    deadline: &Deadline,
) -> Result<Response, Failed> {
    match ticket {
        Some(ticket) => Box::pin(ticket.send(request, deadline)).await,
        None => client.send(request, deadline).await,
    }
}
