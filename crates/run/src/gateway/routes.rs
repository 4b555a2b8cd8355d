//! Answering one request: whose it is, and what it asks for.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::{
    Method, Request, Response,
    body::{Body as _, Incoming},
    http::request::Parts,
};

use super::{
    asked::{self, Asked, AskedCall, OfLog, OfRun, Target, header},
    call,
    clients::Client,
    refusal::{Refusal, text},
    state::State,
    upstreams::Upstream,
};
use crate::{
    backend::mask_errors,
    locks::locked,
    net,
    notary::protocol::{self, About, Close},
    proxy::reply::{self, Body},
};
use sealrun_core::{journal::RunId, json, wire::outside::MAX_BODY_BYTES};

const PUBLIC_PER_SECOND: u32 = 50;
/// For a body that is not a call's.
const SMALL_BYTES: usize = 4 << 10;
const PAGE_BYTES: usize = 16 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(120);
const PAGE_TIMEOUT: Duration = Duration::from_secs(10);

type Answer = Result<Response<Body>, Refusal>;

pub async fn serve(state: Arc<State>, request: Request<Incoming>) -> Response<Body> {
    route(state, request).await.unwrap_or_else(Refusal::into_response)
}

async fn route(state: Arc<State>, request: Request<Incoming>) -> Answer {
    let (head, body) = request.into_parts();
    let asked = Asked::parse(&head.method, head.uri.path());
    if let Some(Asked::Public(asked)) = asked {
        state.public.admit(PUBLIC_PER_SECOND)?;
        return blocking(move || of_log(&state, asked)).await;
    }
    let client = state.clients.with_token(header(&head.headers, protocol::TOKEN))?;
    let client =
        client.ok_or_else(|| Refusal::new(401, "the token in AUDIT_NOTARY_TOKEN is not one of its clients'"))?;
    state.account(&client.name).pace.admit(client.limits.per_second.get())?;
    match asked {
        Some(Asked::About) => {
            let upstreams = state.upstreams.iter().map(Upstream::shown).collect();
            Ok(of_json(&About { key: state.signer.public(), upstreams }))
        }
        Some(Asked::Page) => page(&state, &head).await,
        Some(Asked::Open) => {
            let opening = asked::opening(&read(body, SMALL_BYTES).await?)?;
            blocking(move || state.open(&client, opening).map(|()| text(200, ""))).await
        }
        Some(Asked::Of(run, asked)) => of_run(state, client, (run, asked), head, body).await,
        Some(Asked::Public(_)) | None => Err(Refusal::new(404, "it has no such route")),
    }
}

fn of_log(state: &State, asked: OfLog) -> Answer {
    let log = locked(&state.log);
    Ok(match asked {
        OfLog::Checkpoint => text(200, log.checkpoint(log.log().0.len(), &state.signer)),
        OfLog::Entries { from } => text(200, log.page(from)),
        OfLog::Consistency { old, new } => of_json(&log.consistency(old, new)?),
    })
}

async fn of_run(
    state: Arc<State>,
    client: Client,
    (run, asked): (RunId, OfRun),
    head: Parts,
    body: Incoming,
) -> Answer {
    let book = state.run_of(&client, run)?;
    match asked {
        OfRun::Call => {
            let target = Target::parse(&head.method, &head.headers, &state.upstreams)?;
            let size = body.size_hint().upper().unwrap_or(u64::MAX).min(MAX_BODY_BYTES as u64) as u32;
            let room = state.account(&client.name).room.clone().acquire_many_owned(size).await;
            let room = room.expect("the semaphore is never closed");
            let body = read(body, MAX_BODY_BYTES).await?;
            let upstream = &state.upstreams[target.upstream];
            let asked = AskedCall::parse(target, &head.headers, &body, (client.limits.budget(), upstream))?;
            let Parts { method, headers, .. } = head;
            call::answer(&state, call::Incoming { run, book, client, asked, method, headers, body, room }).await
        }
        OfRun::End => {
            book.stop_calls().await;
            blocking(move || Ok(of_json(&book.end(&state.signer)?))).await
        }
        OfRun::Receipts { from } => blocking(move || Ok(text(200, book.page_of_receipts(from)?))).await,
        OfRun::Close => {
            let close = serde_json::from_slice::<Close>(&read(body, SMALL_BYTES).await?);
            let root = close.map_err(|_| Refusal::new(400, "a close must give its run's root"))?.root;
            blocking(move || Ok(text(200, state.close(run, &book, root)?))).await
        }
    }
}

/// Fetches a page on which a provider describes itself.
async fn page(state: &State, head: &Parts) -> Answer {
    let target = Target::parse(&Method::GET, &head.headers, &state.upstreams)?;
    let path = target.path.ok_or_else(|| Refusal::new(404, "it doesn't forward this page"))?;
    let (request, masker) = state.upstreams[target.upstream].request(Method::GET, &path, &head.headers);
    let fetched = async {
        let response = request.timeout(PAGE_TIMEOUT).send().await?;
        Ok::<_, reqwest::Error>((response.status().as_u16(), net::body(response, PAGE_BYTES).await?))
    };
    let (status, mut body) = fetched.await.map_err(|_| Refusal::new(503, "its provider doesn't answer"))?;
    masker.mask(&mut body);
    mask_errors(&masker, status, &mut body);
    Ok(text(status, body))
}

async fn read(body: Incoming, most: usize) -> Result<Bytes, Refusal> {
    if body.size_hint().lower() > most as u64 {
        return Err(Refusal::new(413, format!("the request is larger than {most} bytes")));
    }
    let read = tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, most).collect()).await;
    let whole = read.ok().and_then(Result::ok).map(|body| body.to_bytes());
    whole.ok_or_else(|| Refusal::new(503, "the request's body broke off, took too long or is too large"))
}

fn of_json(value: &impl serde::Serialize) -> Response<Body> {
    reply::of_json(200, &json::to_value(value))
}

/// Keeps work that waits for the disk off the thread that passes streams on.
async fn blocking(work: impl FnOnce() -> Answer + Send + 'static) -> Answer {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err(Refusal::new(503, "it is stopping")))
}
