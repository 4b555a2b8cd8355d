//! One sample of an Inspect log: its task, its end, its scores and its limits.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use super::transcript::{Happening, Said, Transcriber, usage};
use crate::log::{
    Originals,
    python::{fields, items, word},
    sample::{self, Sample, sum},
};
use sealrun_core::{
    Result,
    event::Status,
    imported::{AuditCode, Piece},
    text,
};

/// The longest text among a sample's metadata that becomes a label.
const MAX_LABEL_BYTES: usize = 200;
const GRACE_SECONDS: f64 = 10.0;

/// What a header says of all its samples.
pub struct Defaults {
    config: Value,
    /// The name of the one scorer of the oldest logs.
    scorer: String,
}

impl Defaults {
    pub fn of(header: &Value) -> Self {
        let scorer = header["results"]["scorer"]["name"].as_str().unwrap_or("score").to_owned();
        Self { config: header["eval"]["config"].clone(), scorer }
    }
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Logged<'a> {
    id: Value,
    epoch: Option<u64>,
    input: Value,
    choices: Value,
    target: Value,
    metadata: Value,
    messages: Vec<Said>,
    output: Value,
    scores: Value,
    score: Value,
    #[serde(borrow)]
    events: Vec<Happening<'a>>,
    attachments: HashMap<String, String>,
    /// Where older logs have those two.
    #[serde(borrow)]
    transcript: Option<Transcript<'a>>,
    events_data: Option<Pool>,
    message_pool: Vec<Said>,
    model_usage: Value,
    total_time: Option<f64>,
    working_time: Option<f64>,
    error: Value,
    error_retries: Option<Vec<IgnoredAny>>,
    invalidation: Option<IgnoredAny>,
    limit: Value,
    token_limit: Value,
    token_limit_type: Option<String>,
    message_limit: Value,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Transcript<'a> {
    #[serde(borrow)]
    events: Vec<Happening<'a>>,
    content: HashMap<String, String>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Pool {
    messages: Vec<Said>,
}

pub fn read(originals: &Originals, piece: &Piece, defaults: &Defaults) -> Result<Sample> {
    let sample = originals.parse_scores(piece, |bytes| {
        // One check of the whole is faster than one of each string.
        let text = str::from_utf8(bytes).map_err(|_| serde::de::Error::custom("it is not UTF-8"))?;
        // Serde would take a list for the fields in their order.
        if text.trim_start().starts_with('[') {
            return Err(serde::de::Error::custom("it is a list, and a sample is an object"));
        }
        convert(serde_json::from_str(text)?, (originals.path(piece.file), bytes.len()), defaults)
    })?;
    Ok(Sample { pictured_in: (!sample.images.is_empty()).then(|| Box::new(piece.clone())), ..sample })
}

fn convert(mut logged: Logged, (file, bytes): (&str, usize), defaults: &Defaults) -> serde_json::Result<Sample> {
    if !logged.id.is_string() && !logged.id.is_number() {
        return Err(serde::de::Error::missing_field("id"));
    }
    if let Some(Transcript { events, content }) = logged.transcript.take() {
        logged.events.extend(events);
        logged.attachments.extend(content);
    }
    logged.message_pool.extend(logged.events_data.take().into_iter().flat_map(|pool| pool.messages));
    let mut sample = Sample::new(word(&logged.id), logged.epoch.unwrap_or(1), file);
    let mut transcriber = Transcriber::new(&logged.attachments, &logged.message_pool, bytes);
    transcriber.follow(&logged.events, &mut sample)?;
    transcriber.close(&logged.messages, &mut sample)?;
    let input = items(&logged.input).iter().map(|message| &message["content"]);
    let input = input.chain(Some(&logged.input).filter(|input| input.is_string())).chain(items(&logged.choices));
    sample.input = input.map(|content| transcriber.text(content).0).collect::<Vec<_>>().join("\n");
    sample.target = word(&logged.target);
    sample.end.answer = transcriber.text(&logged.output["choices"][0]["message"]["content"]).0;
    let is_label =
        |value: &Value| value.as_str().map_or(sample::number(value).is_some(), |it| it.len() <= MAX_LABEL_BYTES);
    let labels = fields(&logged.metadata).filter(|(_, value)| is_label(value));
    sample.labels = labels.map(|(name, value)| (name.clone(), value.clone())).collect();
    let only = logged.score.is_object().then_some((&defaults.scorer, &logged.score));
    for (scorer, score) in fields(&logged.scores).chain(only) {
        let value = &score["value"];
        let mut explanation = transcriber.text(&score["explanation"]).0;
        let name = |key: &str| part_name(scorer, key, |name| logged.scores.get(name).is_some());
        let parts: Vec<_> = match value {
            Value::Object(parts) => parts.iter().map(|(key, part)| (name(key), part)).collect(),
            Value::Array(parts) => parts.iter().enumerate().map(|(n, part)| (name(&n.to_string()), part)).collect(),
            _ => vec![(scorer.clone(), value)],
        };
        // An edit may be of the explanation alone.
        let first = score["history"].get(0).map(|first| &first["value"]).or(transcriber.first_score(scorer));
        if let Some(first) = first.filter(|first| !is_same_score(first, value)) {
            let words = format!("`{scorer}` was {:.40} and is {:.40}", word(first), word(value));
            sample.remarks.push((AuditCode::EditedScores, words));
        }
        for (name, part) in parts {
            sample.score(name, meaning(part), part, std::mem::take(&mut explanation));
        }
    }
    transcriber.check()?;
    account(&logged, defaults, transcriber.has_cached, &mut sample);
    end(&logged, &mut sample);
    Ok(sample)
}

/// `1` and `1.0` are one score.
fn is_same_score(first: &Value, second: &Value) -> bool {
    match (first, second) {
        (Value::Object(first), Value::Object(second)) => {
            first.iter().all(|(key, part)| second.get(key).is_some_and(|other| is_same_score(part, other)))
        }
        (Value::Array(first), Value::Array(second)) => first.iter().zip(second).all(|(a, b)| is_same_score(a, b)),
        // A long text is an attachment in one place only.
        (Value::String(first), _) if first.starts_with("attachment://") => true,
        _ => first == second || meaning(first).is_some_and(|number| Some(number) == meaning(second)),
    }
}

/// The name of one of the values that a scorer gives.
pub fn part_name(scorer: &str, key: &str, is_scorer: impl Fn(&str) -> bool) -> String {
    Some(format!("{scorer}_{key}")).filter(|name| !is_scorer(name)).unwrap_or_else(|| format!("{scorer}.{key}"))
}

/// The number that Inspect takes a score for. It takes any other text for 0, with a warning.
pub fn meaning(value: &Value) -> Option<f64> {
    let Some(text) = value.as_str() else { return sample::number(value) };
    match (text, text.to_lowercase().as_str()) {
        ("C", _) | (_, "yes" | "true") => Some(1.0),
        ("P", _) => Some(0.5),
        ("I" | "N", _) | (_, "no" | "false") => Some(0.0),
        _ => text.trim().parse().ok(),
    }
}

fn account(logged: &Logged, defaults: &Defaults, has_cached: bool, sample: &mut Sample) {
    let by_model = || fields(&logged.model_usage).map(|(_, of_model)| of_model);
    let stated = sum(by_model().filter_map(usage));
    // A reply from Inspect's cache keeps its usage, which no total has.
    if has_cached {
        sample.end.usage = stated.or(Some(Default::default()))
    } else {
        sample.state_usage(stated, "it")
    }
    sample.end.cost_nanos = by_model().filter_map(|it| sample::nanos(&it["total_cost"])).reduce(u64::saturating_add);
    let of_tokens = match logged.token_limit_type.as_deref().or(defaults.config["token_limit_type"].as_str()) {
        None | Some("all") => "total_tokens",
        Some("output") => "tokens",
        Some(_) => "weighted_tokens",
    };
    let own = [(of_tokens, &logged.token_limit, "token_limit"), ("messages", &logged.message_limit, "message_limit")];
    let shared = [("seconds", &Value::Null, "time_limit"), ("cost", &Value::Null, "cost_limit")];
    let limit = |(name, own, key): (&str, &Value, &str)| {
        Some((name.to_owned(), own.as_f64().or(defaults.config[key].as_f64())?))
    };
    sample.limits = own.into_iter().chain(shared).filter_map(limit).collect::<IndexMap<_, _>>();
    let work = || sample.generations().filter(|it| !it.scoring && !has_cached);
    let spent = sum(work().filter_map(|it| it.usage)).unwrap_or_default();
    let cost = work().filter_map(|it| it.cost_nanos).fold(0, u64::saturating_add);
    sample.hold_to("total_tokens", spent.input_tokens as f64 + spent.output_tokens as f64);
    sample.hold_to("tokens", spent.output_tokens as f64);
    sample.hold_to("messages", logged.messages.len() as f64);
    sample.hold_to("cost", cost as f64 / 1e9);
    // The total includes the scoring, to which Inspect gives half the limit again, and the clean-up.
    let limit = ["time_limit", "working_limit"].map(|key| defaults.config[key].as_f64());
    let mut times =
        [logged.total_time, logged.working_time].into_iter().zip(limit).filter_map(|(took, limit)| took.zip(limit));
    if let Some((took, limit)) = times.find(|(took, limit)| *took > 1.5 * limit + GRACE_SECONDS) {
        sample.remarks.push((AuditCode::LimitOverrun, format!("{took} against a limit of {limit} `seconds`")));
    }
    for of_model in by_model() {
        let [input, output, total] =
            ["input_tokens", "output_tokens", "total_tokens"].map(|key| of_model[key].as_u64().unwrap_or(0));
        let words = || format!("it states {total} tokens in all, of which {input} are input and {output} output");
        sample
            .remarks
            .extend((1..input.saturating_add(output)).contains(&total).then(|| (AuditCode::UsageMismatch, words())));
    }
}

fn end(logged: &Logged, sample: &mut Sample) {
    sample.end.seconds = logged.total_time;
    if let Some(retries @ 1..) = logged.error_retries.as_ref().map(Vec::len) {
        let words = format!("it was run again after {}", text::count(retries, "error"));
        sample.note("retries", words.clone());
        sample.remarks.push((AuditCode::DuplicateSamples, words));
    }
    if logged.invalidation.is_some() {
        return sample.end_with(Status::InfrastructureFailure, "it is marked as invalidated".into());
    }
    if !logged.error.is_null() {
        return sample
            .end_with(Status::InfrastructureFailure, word(logged.error.get("message").unwrap_or(&logged.error)));
    }
    let limit = logged.limit["type"].as_str();
    let stop = logged.output["choices"][0]["stop_reason"].as_str();
    let status = match (limit, stop) {
        (Some("time" | "working"), _) => Status::TimeExhausted,
        (Some("context"), _) | (None, Some("model_length")) => Status::ContextExhausted,
        (Some(_), _) => Status::TokensExhausted,
        (None, Some("max_tokens" | "length")) => Status::Truncated,
        (None, Some("content_filter")) => Status::Refused,
        (None, _) => Status::Completed,
    };
    let reason =
        limit.map(|kind| format!("the {kind} limit of {}", logged.limit["limit"].as_f64().unwrap_or_default()));
    sample.end_with(status, reason.unwrap_or_default());
}
