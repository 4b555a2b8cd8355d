//! Sending an outside program's admitted requests, many at once. One that a server fails waits and is sent again.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::sync::mpsc::UnboundedReceiver;

use super::{outage::Passage, served::Served, session::Session, tries::Tries};
use crate::{
    awake,
    proxy::{Exchange, Held},
};
use sealrun_core::{
    Result,
    episode::Outgoing,
    event::{Answer, AnswerEnd, Pause, Reservation},
    notary::Place,
    plan::{Cell, Model},
    wire::{Reading, Trouble},
};

pub struct Forward {
    pub call: u64,
    pub place: Place,
    pub exchange: Exchange,
    pub sent: Outgoing,
    pub reserved: Reservation,
    pub turn: u64,
    pub tries: Tries,
    /// The model whose trouble it waits out, unless the program deals with that itself.
    pub patient_with: Option<Model>,
    /// The answer that an earlier attempt got to it, and how long from now that came.
    pub paid: Option<(Answer, Duration)>,
}

pub struct Answered {
    pub call: u64,
    pub answer: Answer,
    pub held: Option<Held>,
    pub reserved: Reservation,
    /// The study's name for the model.
    pub model: String,
    pub tries: Tries,
    /// The run has stopped waiting for the server.
    pub gave_up: bool,
}

/// Forwards each request that comes, and hands over its answer.
pub async fn forward_all(
    session: &Session,
    cell: &Cell,
    mut admitted: UnboundedReceiver<Forward>,
    hand_over: impl Fn(Result<Answered>),
) {
    let mut open = FuturesUnordered::new();
    loop {
        tokio::select! {
            Some(next) = admitted.recv() => open.push(forward(session, cell, next)),
            Some(answered) = open.next() => hand_over(answered),
            else => return,
        }
    }
}

async fn forward(session: &Session, cell: &Cell, request: Forward) -> Result<Answered> {
    let Forward { call, place, mut exchange, sent, reserved, turn, mut tries, patient_with, paid } = request;
    let world = &session.world;
    let model = sent.model.clone();
    if let Some((answer, wait)) = paid {
        // The program gains no time by it, and gets its answers in the order in which they came.
        let _ = tokio::time::timeout(wait, exchange.replier.left()).await;
        exchange.replier.repeat(&answer, 0);
        let answer = Answer { reused: true, ..answer };
        return Ok(Answered { call, answer, held: None, reserved, model, tries, gave_up: false });
    }
    let served = world.models.get(&model);
    let passage = match served.zip(patient_with.as_ref()) {
        Some((served, model)) => wait_out_trouble(session, served, model, &mut tries).await?,
        None => Passage::Open(None),
    };
    let Passage::Open(_first_in_line) = passage else {
        let answer = Answer::none(AnswerEnd::NotSent, "the run is pausing");
        return Ok(Answered { call, answer, held: None, reserved, model, tries, gave_up: true });
    };
    let paced = async {
        let permit = served?.turn(reserved).await;
        match sent.may_lose_messages {
            Some(api) => Some((permit, served?.would_drop_input(api, &sent.body).await)),
            None => Some((permit, Ok(false))),
        }
    };
    let ready = tokio::select! {
        biased;
        ready = paced => Some(ready),
        () = exchange.replier.left() => None,
    };
    let sent_at = Instant::now();
    let (mut answer, held) = match ready {
        Some(Some((_, Ok(true)))) => (exchange.refuse_as_too_long(), None),
        Some(Some((_, Err(cause)))) => (Answer::none(AnswerEnd::NotSent, &cause), Some(exchange.hold(cause))),
        Some(_permit) => {
            let ticket = world.witness.as_ref().map(|witness| witness.ticket(place));
            world.upstreams[&model].forward(exchange, sent, (cell, turn), ticket, &world.masker).await
        }
        None => (Answer::none(AnswerEnd::NotSent, "the program left while the request waited for its `rate`"), None),
    };
    session.heed_notary();
    if let (Some(model), Some(status)) = (&patient_with, answer.status.filter(|_| held.is_some())) {
        let reading = session.known.rules.book().read(session.known.reader(model), status, answer.body.bytes());
        answer.outage = matches!(reading, Reading::Trouble(failure) if failure.trouble == Trouble::Unknown)
            && session.is_outage(model, sent_at).await?;
    }
    Ok(Answered { call, answer, held, reserved, model, tries, gave_up: false })
}

/// A program can't be set aside and go on later, so the whole run pauses instead.
async fn wait_out_trouble<'a>(
    session: &'a Session,
    served: &Served,
    model: &Model,
    tries: &mut Tries,
) -> Result<Passage<'a>> {
    if !awake::off_the_clock(tries.wait_out_refusal(session, model)).await {
        return Ok(Passage::Paused);
    }
    let passage = session.await_server(model, &tries.setbacks).await?;
    if let Passage::SetAside(cause) = &passage {
        session.pauser.pause_for(Pause::Unavailable, Some(served.describe_trouble(&model.name, cause)));
    }
    Ok(passage)
}
