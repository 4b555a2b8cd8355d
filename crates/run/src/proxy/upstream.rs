//! Forwarding one request, with the real key, and passing its answer on as it arrives.

use std::{
    sync::{Arc, LazyLock, OnceLock},
    time::Duration,
};

use hyper::{
    HeaderMap,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderName, HeaderValue},
};
use regex::bytes::Regex;
use url::Url;

use super::{
    Exchange,
    holdback::Holdback,
    reply::{self, KEPT, Streaming, whole_events, without_usage},
    scripted,
    spool::Spool,
};
use crate::{
    backend::{MAX_REPLY_BYTES, Scripted, mask_errors},
    net::{self, Deadline, ModelClient},
    notary::{self, Ticket},
};
use sealrun_core::{
    episode::Outgoing,
    event::{Answer, AnswerEnd, Endpoint},
    journal::Payload,
    plan::{Api, Cell, Model},
    text,
    wire::{
        self,
        outside::{ANTHROPIC, OPENAI, Route},
        providers,
    },
};
use sealrun_store::{exposure, secrets::mask::Masker};

/// Headers that are about one connection, that would make a body unreadable or lead a client elsewhere, or that are credentials.
const DROPPED: [&str; 16] = [
    "accept-encoding",
    "api-key",
    "authorization",
    "connection",
    "content-length",
    "cookie",
    "expect",
    "host",
    "keep-alive",
    "location",
    "proxy-authorization",
    "set-cookie",
    "te",
    "transfer-encoding",
    "upgrade",
    "x-api-key",
];

const SLICE_BYTES: usize = 8 << 10;
const USAGE_WAIT: Duration = Duration::from_secs(5);
/// The event that says why a reply has ended.
static STOP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(finish|stop)_reason": ?""#).expect("the pattern is fixed"));

/// What answers an outside program.
pub enum Upstream {
    /// Where OpenAI's routes lead, and where Anthropic's do.
    Servers(Box<[Target; 2]>),
    Scripted(Scripted),
}

pub struct Target {
    /// What a route's own path is replaced with.
    base: Url,
    key: Option<String>,
    /// The header that the key goes in, if that is not `Authorization`.
    key_header: Option<&'static str>,
    timeout: Option<Duration>,
    /// Made when it is first needed, since loading the system's roots takes a while.
    client: OnceLock<Result<ModelClient, String>>,
}

impl Target {
    /// `path` changes the path of the endpoint's address, which the study has checked.
    fn new(
        endpoint: &Endpoint,
        key: Option<String>,
        key_header: Option<&'static str>,
        path: impl Fn(&str) -> String,
    ) -> Self {
        let mut base = Url::parse(&endpoint.base_url).expect("an endpoint has an address");
        base.set_path(&path(base.path().trim_end_matches('/')));
        let timeout = (endpoint.timeout_ms > 0).then(|| Duration::from_millis(endpoint.timeout_ms));
        Self { base, key, key_header, timeout, client: OnceLock::new() }
    }

    fn client(&self) -> Result<&ModelClient, String> {
        self.client.get_or_init(|| ModelClient::new(&self.base)).as_ref().map_err(String::clone)
    }

    /// `path` is below the route.
    fn request(&self, exchange: &Exchange, path: &str, body: bytes::Bytes) -> Result<reqwest::RequestBuilder, String> {
        let mut url = self.base.clone();
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/')));
        let query: Vec<_> = self.base.query().into_iter().chain([query]).filter(|part| !part.is_empty()).collect();
        url.set_query(Some(&*query.join("&")).filter(|query| !query.is_empty()));
        let mut headers = passed_on(&exchange.headers);
        if let Some(key) = &self.key {
            let (name, value) = match self.key_header {
                Some(name) => (HeaderName::from_static(name), key.clone()),
                None => (AUTHORIZATION, format!("Bearer {key}")),
            };
            let mut value = HeaderValue::from_str(&value).map_err(|error| error.to_string())?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let client = self.client()?;
        let request =
            client.request(exchange.method.parse().map_err(|_| "the method is unknown")?, url).headers(headers);
        Ok(if body.is_empty() && exchange.method != "POST" { request } else { request.body(body) })
    }
}

fn passed_on(headers: &HeaderMap) -> HeaderMap {
    let passed = headers.iter().filter(|(name, _)| !DROPPED.contains(&name.as_str()));
    passed.map(|(name, value)| (name.clone(), value.clone())).collect()
}

impl Upstream {
    /// One server for all routes. Its address is as a study gives it for this API.
    pub fn of_server(model: &Model, endpoint: &Endpoint, key: &Option<String>) -> Self {
        let is_anthropic = model.api == Api::Anthropic;
        let own_header = key.as_deref().and_then(|key| providers::dialect(model.provider).key_header(key));
        let key_header = own_header.or(is_anthropic.then_some("x-api-key"));
        let base = |path: &str| {
            ["/chat/completions", "/responses", "/messages"]
                .iter()
                .fold(path, |path, route| path.trim_end_matches(route))
                .to_owned()
        };
        let root = |path: &str| base(path).trim_end_matches(OPENAI).to_owned();
        Self::Servers(Box::new([
            Target::new(
                endpoint,
                key.clone(),
                key_header,
                |path| {
                    if is_anthropic { root(path) + OPENAI } else { base(path) }
                },
            ),
            Target::new(endpoint, key.clone(), key_header, root),
        ]))
    }

    /// OpenAI's address and Anthropic's, as their SDKs take them.
    pub fn of_providers([openai, anthropic]: &[Endpoint; 2], [first, second]: [Option<String>; 2]) -> Self {
        let is_key = anthropic.api_key_env.as_ref().is_some_and(|name| name.ends_with("_KEY"));
        Self::Servers(Box::new([
            Target::new(openai, first, None, str::to_owned),
            Target::new(anthropic, second, is_key.then_some("x-api-key"), str::to_owned),
        ]))
    }

    /// Answers the program, and gives what came. `turn` is how many generations this model has had in the episode. A
    /// refusal of a request that may be resent is held back instead.
    pub async fn forward(
        &self,
        mut exchange: Exchange,
        sent: Outgoing,
        (cell, turn): (&Cell, u64),
        mut ticket: Option<Ticket>,
        masker: &Arc<Masker>,
    ) -> (Answer, Option<Held>) {
        exchange.room = None;
        exchange.body.take_if(|_| !sent.may_be_resent);
        let targets = match self {
            Self::Servers(targets) => targets,
            Self::Scripted(script) => return (scripted::answer(script, exchange, &sent, cell, turn), None),
        };
        let (target, path) = match exchange.path.strip_prefix(ANTHROPIC) {
            Some(path) => (&targets[1], path),
            None => (&targets[0], exchange.path.strip_prefix(OPENAI).unwrap_or_default()),
        };
        let request = target.request(&exchange, path, sent.body);
        let route = Route::of(&exchange.method, &exchange.path);
        let failed = |end, mut cause: String| {
            let masked = masker.mask_error_text(&mut cause);
            Answer { masked, ..Answer::none(end, text::shorten(&cause, 2000)) }
        };
        let deadline = Deadline::after(target.timeout);
        let response = async {
            let request = request.map_err(|cause| failed(AnswerEnd::NotSent, cause))?;
            let client = target.client().map_err(|cause| failed(AnswerEnd::NotSent, cause))?;
            notary::send(client, request, ticket.as_mut(), &deadline).await.map_err(|error| match error {
                net::Failed::NotSent(cause) => failed(AnswerEnd::NotSent, cause),
                other => failed(AnswerEnd::Lost, lost(other)),
            })
        };
        let response = tokio::select! {
            response = response => response,
            () = exchange.replier.left() => Err(Answer::none(AnswerEnd::HungUp, "")),
        };
        let response = match response {
            Ok(response) => response,
            Err(answer) if sent.may_be_resent && answer.end != AnswerEnd::HungUp => {
                let held = exchange.hold(answer.error.clone());
                return (answer, Some(held));
            }
            Err(answer) => {
                exchange.replier.fail(&answer.error);
                return (answer, None);
            }
        };
        let status = response.status().as_u16();
        let mut headers = passed_on(response.headers());
        let secret: Vec<_> = headers
            .iter()
            .filter(|(_, value)| masker.find(value.as_bytes()).is_some())
            .map(|(name, _)| name.clone())
            .collect();
        secret.iter().for_each(|name| drop(headers.remove(name)));
        let kept = KEPT
            .iter()
            .filter_map(|&name| Some((name.into(), text::shorten(headers.get(name)?.to_str().ok()?, 200).into())));
        let kept = kept.collect();
        let streams = status == 200
            && headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
        let response = Slices::new(response, deadline);
        let mut body = Vec::new();
        let usage_withheld = streams && sent.withhold_usage;
        let mut held = None;
        let (ended, mut masked) = if streams {
            drop((exchange.headers, exchange.body));
            let mut spool = Spool::default();
            let stream = exchange.replier.stream(200, headers);
            let ended = pass_events(response, stream, (&mut spool, &mut body), usage_withheld, masker).await;
            body = spool.join(&body);
            let masked = masker.mask(&mut body) | exposure::mask_stream(masker, route.api(), &mut body);
            (ended, masked | mask_errors(masker, status, &mut body))
        } else {
            let ended = tokio::select! {
                ended = read_all(response, &mut body) => ended,
                () = exchange.replier.left() => Err(None),
            };
            // Another route's success may be any file.
            let may_be_error = status >= 300 || route.api().is_some();
            let masked = masker.mask(&mut body) | (may_be_error && mask_errors(masker, status, &mut body));
            match &ended {
                Ok(()) if sent.may_be_resent && status != 200 => {
                    held = Some(Held { exchange: Box::new(exchange), refusal: Ok((status, headers, body.clone())) });
                }
                Ok(()) => exchange.replier.send(reply::whole(status, headers, body.clone())),
                Err(cause) => exchange.replier.fail(cause.as_deref().unwrap_or_default()),
            }
            (ended, masked)
        };
        ticket.filter(|_| ended.is_ok()).into_iter().for_each(Ticket::answered);
        let answer = match ended {
            Ok(()) => Answer::none(AnswerEnd::Whole, ""),
            Err(None) => Answer::none(AnswerEnd::HungUp, ""),
            Err(Some(cause)) => failed(AnswerEnd::Lost, cause),
        };
        masked |= answer.masked || !secret.is_empty();
        let body = Payload::in_line(body);
        (Answer { status: Some(status), headers: kept, body, usage_withheld, masked, ..answer }, held)
    }
}

/// A refusal that the program has not been given yet, with its request.
pub struct Held {
    pub exchange: Box<Exchange>,
    /// The status, the headers and the body, or why none came.
    refusal: Result<(u16, HeaderMap, Vec<u8>), String>,
}

impl Held {
    pub fn pass_on(self) {
        match self.refusal {
            Ok((status, headers, body)) => self.exchange.replier.send(reply::whole(status, headers, body)),
            Err(cause) => self.exchange.replier.fail(&cause),
        }
    }
}

impl Exchange {
    /// Keeps the program waiting for a request that got no answer, for this cause.
    pub fn hold(self, cause: String) -> Held {
        Held { exchange: Box::new(self), refusal: Err(cause) }
    }

    /// Refuses a request that the server would shorten without a word, as any other server would have refused it.
    pub fn refuse_as_too_long(self) -> Answer {
        let body = reply::error_body("context_length_exceeded", wire::dropped::FORESEEN).to_string();
        let headers = [("content-type".into(), "application/json".into())].into();
        let answer =
            Answer { status: Some(400), headers, body: Payload::new(body), ..Answer::none(AnswerEnd::Whole, "") };
        super::playback::send_whole(self.replier, &answer);
        answer
    }
}

/// An error is why the body broke off, or none if the program left.
type Ended = Result<(), Option<String>>;

fn lost(error: net::Failed) -> String {
    match error {
        net::Failed::Late => "no whole answer came within the model's `timeout`".into(),
        net::Failed::NotSent(cause) | net::Failed::Lost(cause) => cause,
    }
}

/// A body, in slices that are small enough to copy for each of many streams.
struct Slices {
    response: reqwest::Response,
    deadline: Deadline,
    rest: bytes::Bytes,
    total: usize,
}

impl Slices {
    fn new(response: reqwest::Response, deadline: Deadline) -> Self {
        Self { response, deadline, rest: bytes::Bytes::new(), total: 0 }
    }

    /// Adds the next one to `body`, and tells whether there was one.
    async fn read(&mut self, body: &mut Vec<u8>) -> Result<bool, Option<String>> {
        if self.rest.is_empty() {
            let Some(chunk) = self.deadline.chunk(&mut self.response).await.map_err(lost)? else { return Ok(false) };
            self.total += chunk.len();
            self.rest = chunk;
        }
        if self.total > MAX_REPLY_BYTES {
            return Err(Some("the answer is larger than 64 MiB".into()));
        }
        body.extend_from_slice(&self.rest.split_to(self.rest.len().min(SLICE_BYTES)));
        Ok(true)
    }
}

async fn read_all(mut response: Slices, body: &mut Vec<u8>) -> Ended {
    while response.read(body).await? {}
    Ok(())
}

/// Passes each event on as soon as it is whole.
async fn pass_events(
    mut response: Slices,
    stream: Streaming,
    (spool, body): (&mut Spool, &mut Vec<u8>),
    withhold_usage: bool,
    masker: &Masker,
) -> Ended {
    let mut passed = 0;
    let mut has_stopped = false;
    let mut holdback = Holdback::default();
    loop {
        let before = body.len();
        let more = tokio::select! {
            biased;
            more = response.read(body) => more,
            () = stream.left() => break,
        };
        let end = if more == Ok(true) { passed + whole_events(&body[passed..], before - passed) } else { body.len() };
        let events = &body[std::mem::replace(&mut passed, end)..end];
        has_stopped |= STOP.is_match(events);
        let mut events = if withhold_usage { without_usage(events) } else { events.to_vec() };
        masker.mask(&mut events);
        mask_errors(masker, 200, &mut events);
        let events = holdback.sift(events, more != Ok(true), masker);
        passed = spool.take(body, passed);
        match (stream.send(events).await, more) {
            (true, Ok(true)) => {}
            (_, Ok(false)) => return Ok(()),
            (false, Ok(true)) => break,
            (_, Err(cause)) => {
                stream.abort().await;
                return Err(cause);
            }
        }
    }
    // A program may leave once it has the whole text, and the usage comes after that.
    let is_whole = has_stopped && tokio::time::timeout(USAGE_WAIT, read_all(response, body)).await == Ok(Ok(()));
    if is_whole { Ok(()) } else { Err(None) }
}
