//! Forwarding one call, and signing for it.
//!
//! The provider's reply is read to its end even if the client leaves, and the client's own body ends only once the
//! receipt is written. So leaving hides no reply, and a whole reply always has its receipt.

use std::{fs::File, sync::Arc, time::Duration};

use bytes::Bytes;
use hyper::{
    HeaderMap, Method, Response,
    header::{CONTENT_TYPE, HeaderName},
};
use tokio::sync::{OwnedSemaphorePermit, oneshot, watch};

use super::{
    accounts::Hold,
    asked::AskedCall,
    clients::Client,
    kept::{Question, Reply},
    refusal::{self, Refusal},
    run_book::{Begun, RunBook},
    state::{self, State},
};
use crate::{
    backend::{MAX_REPLY_BYTES, mask_errors},
    locks::locked,
    net::{Deadline, Failed},
    notary::protocol,
    proxy::reply::{self, Body, KEPT, Replier, Streaming, whole_events},
};
use sealrun_core::{
    event::Usage,
    journal::RunId,
    notary::{CallEnd, Receipt, Replied},
    wire::{
        self, Reading,
        outside::{Route, usage_of},
    },
};
use sealrun_store::secrets::mask::Masker;

/// How long a provider may take for its answer, or for the next event of a stream.
pub const PROVIDER_TIMEOUT: Duration = Duration::from_secs(3600);
/// A client that takes nothing of a stream for this long is left behind.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(60);
const SLICE_BYTES: usize = 8 << 10;

/// A client's call, as it came.
pub struct Incoming {
    pub run: RunId,
    pub book: Arc<RunBook>,
    pub client: Client,
    pub asked: AskedCall,
    pub method: Method,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// Its body's share of the client's memory.
    pub room: OwnedSemaphorePermit,
}

/// A call that has its number.
struct Numbered {
    state: Arc<State>,
    book: Arc<RunBook>,
    begun: Begun,
    route: Route,
    hold: Hold,
    /// Where a client that has lost the reply waits for it.
    slot: Option<(Question, watch::Sender<Option<Arc<Reply>>>)>,
    is_over: watch::Receiver<bool>,
}

/// The way back to the client.
enum Receiver {
    Waiting(Replier),
    Streaming(Streaming),
    Gone,
}

/// Answers with the reply to an earlier call that the client has lost, or else makes a new call.
pub async fn answer(state: &Arc<State>, call: Incoming) -> Result<Response<Body>, Refusal> {
    let question = call.asked.place.cell().map(|cell| (call.run, cell, call.asked.request));
    while let Some(mut slot) = question.and_then(|question| locked(&state.kept).find(&question, &call.asked.lost)) {
        if let Some(kept) = slot.reply.wait_for(Option::is_some).await.ok().and_then(|reply| reply.clone()) {
            return Ok(reply::whole(kept.status, kept.headers.clone(), kept.body()));
        }
    }
    let (numbered, file) = number(state, &call, question)?;
    let (sender, response) = oneshot::channel();
    tokio::spawn(numbered.carry_out(call, file, Receiver::Waiting(Replier(sender))));
    Ok(response.await.unwrap_or_else(|_| refusal::text(502, "the call was cut")))
}

fn number(state: &Arc<State>, call: &Incoming, question: Option<Question>) -> Result<(Numbered, File), Refusal> {
    let asked = &call.asked;
    let hold = state.account(&call.client.name).hold(&call.client.limits, asked.worst)?;
    // Held throughout, so that of two calls with one question, the later names the earlier.
    let mut kept = locked(&state.kept);
    let receipt = Receipt {
        run: call.run,
        number: 0,
        place: asked.place,
        upstream: state.upstreams[asked.target.upstream].shown(),
        api: asked.target.route.api(),
        model: asked.model.clone(),
        request: asked.request,
        earlier: question.and_then(|question| kept.latest(&question)),
        time: state::now(),
        end: CallEnd::Cut,
        reply: None,
        usage: None,
    };
    let mut begun = Begun { receipt, worst: hold.worst };
    let (file, is_over) = call.book.number(&mut begun)?;
    let slot = question.map(|question| (question, kept.expect(question, begun.receipt.number, asked.place)));
    Ok((
        Numbered {
            state: state.clone(),
            book: call.book.clone(),
            begun,
            route: asked.target.route,
            hold,
            slot,
            is_over,
        },
        file,
    ))
}

impl Numbered {
    async fn carry_out(self, call: Incoming, file: File, mut receiver: Receiver) {
        let book = self.book.clone();
        let is_durable = tokio::task::spawn_blocking(move || book.sync(&file).map_err(Refusal::from)).await;
        let mut reply = Reply::default();
        let mut is_over = self.is_over.clone();
        let ended = match is_durable {
            Ok(Ok(())) => tokio::select! {
                ended = self.exchange(call, &mut reply, &mut receiver) => ended,
                _ = is_over.wait_for(|&is_over| is_over) => Err((CallEnd::Cut, "the run has ended".into())),
            },
            _ => Err((CallEnd::NotSent, "it can't use its own files now".into())),
        };
        drop(is_over);
        let end = ended.as_ref().err().map_or(CallEnd::Whole, |(end, _)| *end);
        let signed = self.sign(end, reply).map_err(|error| tracing::error!("{error}"));
        match (receiver, ended, signed) {
            (Receiver::Waiting(replier), Ok(()), Ok(reply)) => {
                replier.send(reply::whole(reply.status, reply.headers.clone(), reply.body()));
            }
            (Receiver::Waiting(replier), Err((CallEnd::NotSent, cause)), _) => {
                replier.send(Refusal::new(503, cause).into_response());
            }
            (Receiver::Waiting(replier), ended, _) => {
                replier.send(refusal::text(
                    502,
                    ended.err().map_or("it can't write its receipt".into(), |(_, cause)| cause),
                ));
            }
            (Receiver::Streaming(_), Ok(()), Ok(_)) | (Receiver::Gone, ..) => {}
            (Receiver::Streaming(stream), ..) => stream.abort().await,
        }
    }

    /// Sends the request, and reads the answer into `reply`. A stream is passed on meanwhile.
    async fn exchange(
        &self,
        call: Incoming,
        reply: &mut Reply,
        receiver: &mut Receiver,
    ) -> Result<(), (CallEnd, String)> {
        let Incoming { asked, method, headers, body, room, .. } = call;
        reply.headers.insert(HeaderName::from_static(protocol::NUMBER), self.begun.receipt.number.into());
        let Some(path) = asked.target.path.as_ref().filter(|_| asked.denial.is_none()) else {
            // A program must be told, and its journal needs a receipt for what it is told.
            let (status, cause) = asked.denial.map_or((404, "this route"), |cause| (403, cause));
            reply.status = status;
            reply.headers.insert(CONTENT_TYPE, "application/json".parse().expect("it is fixed"));
            reply.tail = reply::error_body("notary", &format!("the notary doesn't forward {cause}")).to_string().into();
            return Ok(());
        };
        let upstream = &self.state.upstreams[asked.target.upstream];
        let (request, masker) = upstream.request(method.clone(), path, &headers);
        drop(headers);
        let request = if method == Method::POST { request.body(body) } else { request };
        let failed = |failed| match failed {
            Failed::NotSent(cause) => (CallEnd::NotSent, format!("its provider has {cause}")),
            Failed::Lost(cause) => (CallEnd::Broken, format!("at its provider, {cause}")),
            Failed::Late => (CallEnd::Broken, "its provider gave no answer within an hour".into()),
        };
        let mut deadline = Deadline::after(Some(PROVIDER_TIMEOUT));
        let mut response = upstream.client.send(request, &deadline).await.map_err(failed)?;
        drop(room);
        reply.status = response.status().as_u16();
        // A copy, since a header would keep its connection's whole buffer in memory.
        let passed =
            |name| Some((HeaderName::from_static(name), response.headers().get(name)?.to_str().ok()?.parse().ok()?));
        let is_clean = |(_, value): &(_, hyper::header::HeaderValue)| masker.find(value.as_bytes()).is_none();
        reply.headers.extend(KEPT.into_iter().filter_map(passed).filter(is_clean));
        let streams = reply.status == 200
            && reply.headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream"));
        if streams && let Receiver::Waiting(replier) = std::mem::replace(receiver, Receiver::Gone) {
            *receiver = Receiver::Streaming(replier.stream(200, reply.headers.clone()));
        }
        response.headers_mut().clear();
        let mut pending = Vec::new();
        let mut total = 0;
        while let Some(chunk) = deadline.chunk(&mut response).await.map_err(failed)? {
            total += chunk.len();
            if total > MAX_REPLY_BYTES {
                return Err((CallEnd::Broken, "the reply is larger than 64 MiB".into()));
            }
            for slice in chunk.chunks(SLICE_BYTES) {
                pending.extend_from_slice(slice);
                if let end @ 1.. = if streams { whole_events(&pending, pending.len() - slice.len()) } else { 0 } {
                    let rest = pending.split_off(end);
                    pass_on(std::mem::replace(&mut pending, rest), reply, receiver, &masker).await;
                }
            }
        }
        pass_on(pending, reply, receiver, &masker).await;
        Ok(())
    }

    /// Writes the receipt, books what was spent, and keeps a whole reply.
    fn sign(self, end: CallEnd, mut reply: Reply) -> sealrun_core::Result<Arc<Reply>> {
        let mut receipt = Receipt { end, ..self.begun.receipt.clone() };
        if reply.status != 0 {
            let body = reply.body();
            receipt.reply = Some(Replied::of(reply.status, &body));
            receipt.usage = usage(self.route, reply.status, &body);
        }
        let written = self.book.finish(&receipt, &self.state.signer);
        self.hold.account.add_spent(self.begun.spent(&receipt));
        tracing::info!(client = self.book.client, run = %receipt.run, call = receipt.number, status = reply.status, "{end}");
        reply.tail.shrink_to_fit();
        let reply = Arc::new(reply);
        if let Some((question, waiting)) = self.slot {
            let mut kept = locked(&self.state.kept);
            if end == CallEnd::Whole && written.is_ok() {
                waiting.send_replace(Some(reply.clone()));
                kept.keep(question, receipt.number, &reply);
            } else {
                kept.forget(&question, receipt.number);
            }
        }
        written.map(|()| reply)
    }
}

/// Adds whole events, or a whole body, to the reply. The provider's key is masked first, so that the receipt is of what
/// the client gets.
async fn pass_on(mut bytes: Vec<u8>, reply: &mut Reply, receiver: &mut Receiver, masker: &Masker) {
    masker.mask(&mut bytes);
    mask_errors(masker, reply.status, &mut bytes);
    reply.tail.extend_from_slice(&bytes);
    if matches!(receiver, Receiver::Waiting(_)) {
        return;
    }
    let done = reply.tail.len();
    reply.start.take(&mut reply.tail, done);
    if let Receiver::Streaming(stream) = receiver
        && tokio::time::timeout(CLIENT_TIMEOUT, stream.send(bytes)).await != Ok(true)
        && let Receiver::Streaming(stream) = std::mem::replace(receiver, Receiver::Gone)
    {
        tokio::spawn(stream.abort());
    }
}

fn usage(route: Route, status: u16, body: &[u8]) -> Option<Usage> {
    match route.api().map(|api| wire::read(api.into(), status, body)) {
        Some(Reading::Reply(reply)) => Some(reply.usage),
        _ if status == 200 && route != Route::Free => usage_of(route, body),
        _ => None,
    }
}
