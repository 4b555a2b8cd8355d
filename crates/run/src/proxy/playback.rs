//! Answering a program from a journal. Nothing here has an upstream, so nothing can go live.

use std::{sync::Arc, time::Duration};

use hyper::{HeaderMap, header::HeaderValue};

use super::{
    Arrival, Proxy,
    reply::{self, KEPT, Replier, without_usage},
};
use sealrun_analysis::replay::Stray;
use sealrun_core::{
    episode::{Recorded, Recording},
    event::{Answer, AnswerEnd},
    plan::ToolSpec,
};

/// How much longer than in the recording a program is given to leave a call that it left there.
const PATIENCE: Duration = Duration::from_secs(10);
const UNRECORDED: &str = "this request is not in the recording, and a replay never goes live";
/// Of further strays, only the number is kept.
const MAX_STRAYS: usize = 20;

pub struct Playback {
    pub recording: Recording,
    pub tools: Vec<Arc<ToolSpec>>,
    /// The first of the requests that were not recorded, and how many there were.
    pub strays: (Vec<Stray>, u64),
}

impl Playback {
    /// Answers until `program` is done.
    pub async fn serve<T>(&mut self, proxy: &mut Proxy, program: impl Future<Output = T>) -> T {
        tokio::pin!(program);
        loop {
            tokio::select! {
                biased;
                Some(arrival) = proxy.arrivals.recv() => self.answer(arrival),
                done = &mut program => return done,
            }
        }
    }

    pub fn answer(&mut self, arrival: Arrival) {
        let recording = &mut self.recording;
        let view = match arrival {
            Arrival::Request(exchange) => {
                let method = &exchange.method;
                let path = &exchange.path;
                let body = exchange.body.as_deref().unwrap_or_default();
                match recording.take(recording.ignore.key(method, path, body)).map(|n| &recording.entries[n].what) {
                    Some(Recorded::Answer { answer, elapsed_ms }) => {
                        return exchange.replier.repeat(answer, *elapsed_ms);
                    }
                    Some(Recorded::Refusal(reason, message)) => return exchange.replier.refuse(*reason, message),
                    _ => {
                        let view = recording.ignore.view(method, path, body);
                        exchange.replier.send(reply::error(403, "diverged", UNRECORDED));
                        view
                    }
                }
            }
            Arrival::Tool(call) => {
                match recording.take_call(&call.name, call.arguments.as_bytes()).map(|n| &recording.entries[n].what) {
                    Some(Recorded::Tool(result)) => return call.answer(result),
                    Some(Recorded::Denial(reason)) => return call.deny(*reason, &self.tools),
                    _ => {
                        let view = recording.view_call(&call.name, call.arguments.as_bytes());
                        call.fail(format!("audit: {UNRECORDED}"));
                        view
                    }
                }
            }
        };
        self.strays.1 += 1;
        if self.strays.0.len() < MAX_STRAYS && self.strays.0.iter().all(|stray| stray.0 != view) {
            self.strays.0.push(Stray(view));
        }
    }
}

/// The evidence is untrusted, so only the headers that would have been journaled are sent. Nobody need wait for a retry.
fn headers(answer: &Answer) -> HeaderMap {
    let kept = KEPT.into_iter().filter(|name| !name.starts_with("retry-after"));
    let kept =
        kept.filter_map(|name| Some((name.parse().ok()?, HeaderValue::from_str(answer.headers.get(name)?).ok()?)));
    kept.chain([("retry-after-ms".parse().expect("the name is fixed"), HeaderValue::from_static("1"))]).collect()
}

fn body(answer: &Answer) -> Vec<u8> {
    if answer.usage_withheld { without_usage(answer.body.bytes()) } else { answer.body.bytes().to_vec() }
}

pub(super) fn send_whole(replier: Replier, answer: &Answer) {
    replier.send(reply::whole(answer.status.unwrap_or_default(), headers(answer), body(answer)));
}

impl Replier {
    /// Gives an answer as it was given then, and breaks off where it broke off. `elapsed_ms` is when it ended.
    pub fn repeat(mut self, answer: &Answer, elapsed_ms: u64) {
        let streams = answer.headers.get("content-type").is_some_and(|kind| kind.starts_with("text/event-stream"));
        let wait = match answer.end {
            AnswerEnd::Whole => return send_whole(self, answer),
            AnswerEnd::HungUp => Duration::from_millis(elapsed_ms).saturating_add(PATIENCE),
            _ => Duration::ZERO,
        };
        let headers = headers(answer);
        let body = body(answer);
        let cause = answer.error.clone();
        tokio::spawn(async move {
            if streams {
                let stream = self.stream(200, headers);
                stream.send(body).await;
                let _ = tokio::time::timeout(wait, stream.left()).await;
                stream.abort().await;
            } else {
                let _ = tokio::time::timeout(wait, self.left()).await;
                self.fail(if cause.is_empty() { "the recording has no answer to this request" } else { &cause });
            }
        });
    }
}
