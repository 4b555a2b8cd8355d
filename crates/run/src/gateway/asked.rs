//! What a request to the notary asks for. Nothing here has an effect, so that it can be fuzzed.

use hyper::{HeaderMap, Method};

use super::{bodies, refusal::Refusal, upstreams::Upstream};
use crate::notary::protocol;
use sealrun_core::{
    event::{Amount, Budget},
    journal::{Digest, RunId},
    notary::{Opening, Place},
    text,
    wire::outside::{Demand, OPENAI, Route},
};

/// The routes that are forwarded. Any other, such as that of files, would let one client see another's data.
const POSTED: [&str; 8] = [
    "/chat/completions",
    "/embeddings",
    "/messages",
    "/messages/count_tokens",
    "/moderations",
    "/responses",
    "/responses/compact",
    "/responses/input_tokens",
];
/// The pages on which servers describe themselves.
const PAGES: [&str; 6] = ["/api/ps", "/api/version", "/model/info", "/models", "/props", "/version"];
const MAX_NAME_BYTES: usize = 200;

/// A request, by its method and its path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Asked {
    /// It needs no token.
    Public(OfLog),
    About,
    Page,
    Open,
    Of(RunId, OfRun),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OfLog {
    Checkpoint,
    Entries { from: usize },
    Consistency { old: usize, new: usize },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OfRun {
    Call,
    End,
    Receipts { from: u64 },
    Close,
}

impl Asked {
    pub fn parse(method: &Method, path: &str) -> Option<Self> {
        Some(match (method.as_str(), &Vec::from_iter(path.splitn(6, '/'))[..]) {
            ("GET", ["", "log", "checkpoint"]) => Self::Public(OfLog::Checkpoint),
            ("GET", ["", "log", "entries", from]) => Self::Public(OfLog::Entries { from: from.parse().ok()? }),
            ("GET", ["", "log", "consistency", old, new]) => {
                Self::Public(OfLog::Consistency { old: old.parse().ok()?, new: new.parse().ok()? })
            }
            ("GET", ["", "about"]) => Self::About,
            ("GET", ["", "page"]) => Self::Page,
            ("POST", ["", "runs"]) => Self::Open,
            (_, ["", "runs", run, "call"]) => Self::Of(RunId::parse(run)?, OfRun::Call),
            ("POST", ["", "runs", run, "end"]) => Self::Of(RunId::parse(run)?, OfRun::End),
            ("GET", ["", "runs", run, "receipts", from]) => {
                Self::Of(RunId::parse(run)?, OfRun::Receipts { from: from.parse().ok()? })
            }
            ("POST", ["", "runs", run, "close"]) => Self::Of(RunId::parse(run)?, OfRun::Close),
            _ => return None,
        })
    }
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub fn opening(body: &[u8]) -> Result<Opening, Refusal> {
    let opening =
        serde_json::from_slice::<Opening>(body).map_err(|_| Refusal::new(400, "this is no opening of a run"))?;
    let is_plain = opening.study.len() <= MAX_NAME_BYTES && !opening.study.contains(char::is_control);
    is_plain.then_some(opening).ok_or_else(|| Refusal::new(400, "a study's name has at most 200 bytes, on one line"))
}

/// Where a request is meant to go.
#[derive(Debug)]
pub struct Target {
    /// Its index among the upstreams.
    pub upstream: usize,
    /// What follows the upstream's root, if the notary forwards that.
    pub path: Option<String>,
    pub route: Route,
}

impl Target {
    pub fn parse(method: &Method, headers: &HeaderMap, upstreams: &[Upstream]) -> Result<Self, Refusal> {
        let unknown =
            || Refusal::new(403, format!("it forwards only to {}", text::list(upstreams.iter().map(Upstream::shown))));
        let (upstream, path) = Upstream::find(upstreams, header(headers, protocol::ADDRESS)).ok_or_else(unknown)?;
        let path = path.trim_end_matches('/');
        let allowed = match *method {
            Method::POST => &POSTED[..],
            Method::GET => &PAGES,
            _ => &[],
        };
        let known = POSTED.into_iter().find(|route| path.ends_with(route)).unwrap_or_default();
        Ok(Self {
            upstream,
            path: allowed.contains(&path.strip_prefix(OPENAI).unwrap_or(path)).then(|| path.to_owned()),
            route: Route::of(method.as_str(), &format!("{OPENAI}{known}")),
        })
    }
}

/// A call, with its body read.
#[derive(Debug)]
pub struct AskedCall {
    pub target: Target,
    pub place: Place,
    pub lost: Vec<Place>,
    pub request: Digest,
    pub model: Option<String>,
    /// What is the matter with its body, if that is not forwarded.
    pub denial: Option<&'static str>,
    /// The most that it can spend, as far as that is bounded.
    pub worst: Amount,
}

impl AskedCall {
    pub fn parse(
        target: Target,
        headers: &HeaderMap,
        body: &[u8],
        (budget, upstream): (Budget, &Upstream),
    ) -> Result<Self, Refusal> {
        let place = |text| Place::parse(text).ok_or_else(|| Refusal::new(400, "a call must name its place in its run"));
        let lost = header(headers, protocol::LOST).split(',').filter(|text| !text.is_empty()).map(place);
        let lost = lost.collect::<Result<_, _>>()?;
        let place = place(header(headers, protocol::PLACE))?;
        let has_body = target.path.is_some() && (target.route != Route::Free || !body.is_empty());
        let denial = has_body.then(|| bodies::denial(body, upstream.has_key())).flatten();
        let demand =
            Demand::new(if target.path.is_some() && denial.is_none() { target.route } else { Route::Free }, body);
        if place == Place::Check && (demand.cap() != Some(1) || demand.open_ended().is_some()) {
            return Err(Refusal::new(400, "a check may ask for only one token"));
        }
        let model =
            demand.get("model").as_str().map(|name| text::printable(&text::shorten(name, MAX_NAME_BYTES)).into_owned());
        Ok(Self {
            place,
            lost,
            request: Digest::of(body),
            model,
            denial,
            worst: worst_case(&demand, body, budget)?,
            target,
        })
    }
}

fn worst_case(demand: &Demand, body: &[u8], budget: Budget) -> Result<Amount, Refusal> {
    if demand.route == Route::Free {
        return Ok(Amount::default());
    }
    let has_no_cap = demand.route.generates() && demand.cap().is_none();
    let unbounded = demand.open_ended().or_else(|| match () {
        _ if has_no_cap && budget.tokens.is_some() => Some("it has no cap; give one, as with --per-call-tokens"),
        _ if demand.refers() && budget.input_tokens.is_some() => Some("it brings in input that is not in its body"),
        _ => None,
    });
    match unbounded.filter(|_| budget.is_set()) {
        Some(cause) => Err(Refusal::new(402, format!("you have a budget, and nothing bounds this call: {cause}"))),
        // No token is shorter than a byte.
        None => Ok(Amount { tokens: demand.cap().unwrap_or(0), input_tokens: body.len() as u64, cost_nanos: 0 }),
    }
}

/// Reads a request as the notary does. If it would be forwarded, gives the address.
pub fn parse_for_fuzzing(request: &hyper::Request<&[u8]>, upstreams: &[Upstream], budget: Budget) -> Option<url::Url> {
    let method = request.method();
    let headers = request.headers();
    let target = match Asked::parse(method, request.uri().path())? {
        Asked::Of(_, OfRun::Call) => {
            let target = Target::parse(method, headers, upstreams).ok()?;
            let upstream = &upstreams[target.upstream];
            AskedCall::parse(target, headers, request.body(), (budget, upstream))
                .ok()
                .filter(|call| call.denial.is_none())?
                .target
        }
        Asked::Page => Target::parse(method, headers, upstreams).ok()?,
        Asked::Open => return opening(request.body()).ok().and(None),
        _ => return None,
    };
    Some(upstreams[target.upstream].request(method.clone(), &target.path?, headers).0.build().ok()?.url().clone())
}
