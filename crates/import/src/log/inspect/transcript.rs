//! A sample's events, with each message once.
//!
//! Every model event has its whole input. A message in it is new if it is there more often than
//! it has been told, so that a subagent or a rewritten history adds only what differs.

use std::{borrow::Cow, cell::Cell, collections::HashMap};

use serde::{Deserialize, de::Error as _};
use serde_json::{Value, value::RawValue};

use crate::log::{
    python::{items, word},
    sample::{self, Sample},
};
use sealrun_core::{
    event::{GenerationLogged, MessageLogged, Role, ToolLogged, Usage},
    imported::images,
    plan::ToolCall,
};

/// How much more than itself a sample's references may stand for: bytes of attachments, and messages.
const MAX_EXPANSION: usize = 256 << 20;
/// Pictures past this much in one sample are not shown.
const MAX_IMAGE_BYTES: usize = 32 << 20;
/// Subtasks within tools within subtasks.
const MAX_DEPTH: usize = 32;

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Said {
    role: String,
    content: Value,
    tool_calls: Value,
    tool_call_id: Value,
    error: Value,
}

/// An event of any kind. Its fields mean different things in each, and so are parsed once that is known.
#[derive(Deserialize)]
pub struct Happening<'a> {
    #[serde(borrow)]
    event: Cow<'a, str>,
    #[serde(borrow, rename = "type")]
    kind: Raw<'a>,
    id: Raw<'a>,
    action: Raw<'a>,
    model: Raw<'a>,
    input: Raw<'a>,
    input_refs: Raw<'a>,
    config: Raw<'a>,
    output: Raw<'a>,
    cache: Raw<'a>,
    function: Raw<'a>,
    arguments: Raw<'a>,
    result: Raw<'a>,
    error: Raw<'a>,
    message: Raw<'a>,
    events: Raw<'a>,
    scorer: Raw<'a>,
    score: Raw<'a>,
    intermediate: Raw<'a>,
}

type Raw<'a> = Option<&'a RawValue>;

fn parse<'a, T: Deserialize<'a> + Default>(raw: Raw<'a>) -> serde_json::Result<T> {
    raw.map_or_else(|| Ok(T::default()), |raw| serde_json::from_str(raw.get()))
}

/// What makes two messages the same: the role, the parts of the text, and the ids of the calls.
type Key = (Role, Vec<usize>, Vec<String>);

pub struct Transcriber<'a> {
    attachments: &'a HashMap<String, String>,
    pool: &'a [Said],
    /// The index of each pooled message's key, once it is known.
    pooled: Vec<Option<usize>>,
    /// A number for each text, be it written out or attached.
    texts: HashMap<String, usize>,
    keys: HashMap<Key, usize>,
    /// By the message's key.
    counts: Vec<Heard>,
    inputs: u64,
    room: Cell<Option<usize>>,
    scoring: bool,
    depth: usize,
    image_bytes: usize,
    /// The value in each scorer's last event. Older events don't name their scorer.
    scores: HashMap<String, Value>,
    pub has_cached: bool,
}

/// How often one message has come up.
#[derive(Clone, Default)]
struct Heard {
    /// How often the transcript has it so far.
    told: u64,
    /// The latest input that had it, and how often that input did.
    input: u64,
    times: u64,
}

impl<'a> Transcriber<'a> {
    pub fn new(attachments: &'a HashMap<String, String>, pool: &'a [Said], bytes: usize) -> Self {
        let pooled = vec![None; pool.len()];
        let room = Cell::new(Some(MAX_EXPANSION + bytes));
        Self {
            attachments,
            pool,
            pooled,
            texts: Default::default(),
            keys: Default::default(),
            counts: Default::default(),
            inputs: Default::default(),
            room,
            scoring: Default::default(),
            depth: Default::default(),
            image_bytes: 0,
            scores: HashMap::new(),
            has_cached: Default::default(),
        }
    }

    /// Tells whether there is room for this much more.
    fn spend(&self, amount: usize) -> bool {
        self.room.set(self.room.get().and_then(|room| room.checked_sub(amount)));
        self.room.get().is_some()
    }

    /// What a scorer gave when it ran, if an event says.
    pub fn first_score(&self, scorer: &str) -> Option<&Value> {
        self.scores.get(scorer)
    }

    pub fn check(&self) -> serde_json::Result<()> {
        let bomb =
            || serde_json::Error::custom("its references stand for more than 256 MiB, as a decompression bomb's do");
        self.room.get().map(drop).ok_or_else(bomb)
    }

    fn resolve<'t>(&self, text: &'t str) -> &'t str
    where
        'a: 't,
    {
        attached(self.attachments, text).filter(|whole| self.spend(whole.len())).unwrap_or(text)
    }

    /// The visible text and the reasoning in a string or a list of parts.
    pub fn text(&self, content: &Value) -> (String, String) {
        let mut visible = Vec::<Cow<str>>::new();
        let mut reasoning = Vec::new();
        for part in parts(content) {
            match (part.as_str().or(part["text"].as_str()), part["type"].as_str()) {
                (Some(text), _) => visible.push(self.resolve(text).into()),
                (_, Some("reasoning")) => {
                    let shown = if part["redacted"] == true { &part["summary"] } else { &part["reasoning"] };
                    reasoning.extend(shown.as_str().map(|text| self.resolve(text)));
                }
                (_, Some(kind)) => visible.push(format!("[{kind}]").into()),
                _ => visible.push(word(part).into()),
            }
        }
        (visible.join("\n"), reasoning.join("\n"))
    }

    /// Keeps the pictures in `content` for the sample's next event.
    fn keep_images(&mut self, content: &Value, sample: &mut Sample) {
        let attachments = self.attachments;
        for part in parts(content).iter().filter(|part| part["type"] == "image") {
            if self.image_bytes < MAX_IMAGE_BYTES {
                let found = images::within(part, &|text| attached(attachments, text).unwrap_or(text));
                self.image_bytes += found.iter().map(String::len).sum::<usize>();
                sample.images.extend(found.into_iter().map(|image| (sample.events.len(), image)));
            }
        }
    }

    fn arguments(&self, mut arguments: Value) -> String {
        let mut open = vec![&mut arguments];
        while let Some(value) = open.pop() {
            match value {
                Value::String(text) => *text = self.resolve(text).to_owned(),
                Value::Array(items) => open.extend(items),
                Value::Object(fields) => open.extend(fields.values_mut()),
                _ => {}
            }
        }
        word(&arguments)
    }

    fn calls(&self, said: &Said) -> Vec<ToolCall> {
        let call = |call: &Value| ToolCall {
            id: word(&call["id"]),
            name: word(&call["function"]),
            arguments: self.arguments(call["arguments"].clone()),
        };
        items(&said.tool_calls).iter().map(call).collect()
    }

    /// The index of a message's key. A result is known by its call alone.
    fn key(&mut self, said: &Said) -> usize {
        let role = sample::role(&said.role);
        let key = if role == Role::Tool {
            (role, Vec::new(), vec![word(&said.tool_call_id)])
        } else {
            let texts = parts(&said.content).iter().filter_map(|part| part.as_str().or(part["text"].as_str()));
            let texts = texts.filter(|text| !text.is_empty()).map(|text| self.number(text)).collect();
            (role, texts, items(&said.tool_calls).iter().map(|call| word(&call["id"])).collect())
        };
        let next = self.keys.len();
        self.counts.resize(next + 1, Heard::default());
        *self.keys.entry(key).or_insert(next)
    }

    fn number(&mut self, text: &str) -> usize {
        if let Some(&known) = self.texts.get(text) {
            return known;
        }
        let whole = self.resolve(text);
        let next = self.texts.len();
        let number = *self.texts.entry(whole.to_owned()).or_insert(next);
        if whole != text {
            self.texts.insert(text.to_owned(), number);
        }
        number
    }

    /// Takes the next message of the current input.
    fn hear(&mut self, key: usize, said: &Said, sample: &mut Sample) {
        let Heard { told, input, times } = &mut self.counts[key];
        *times = if *input == self.inputs { *times + 1 } else { 1 };
        *input = self.inputs;
        if *times > *told {
            *told = *times;
            let error = said.error.get("message").map(|message| self.text(message).0);
            let text = Some(self.text(&said.content).0).filter(|text| !text.is_empty()).or(error).unwrap_or_default();
            self.spend(text.len() + 100);
            self.keep_images(&said.content, sample);
            sample.push(MessageLogged {
                role: sample::role(&said.role),
                text,
                calls: self.calls(said),
                answers: word(&said.tool_call_id),
            });
        }
    }

    /// Counts a message that an event has told in another form.
    fn count(&mut self, said: &Said) {
        let key = self.key(said);
        self.counts[key].told += 1;
    }

    pub fn follow(&mut self, events: &[Happening], sample: &mut Sample) -> serde_json::Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(serde_json::Error::custom("its events are nested too deep"));
        }
        for event in events {
            let field = |raw| parse(raw).map(|value: Value| word(&value));
            let mut nested = Vec::new();
            match &*event.event {
                "model" => self.generation(event, sample)?,
                "tool" => {
                    self.follow(&parse::<Vec<_>>(event.events)?, sample)?;
                    self.tool(event, sample)?;
                }
                "score" if event.scorer.is_some() && field(event.intermediate)? != "true" => {
                    let value = parse::<Value>(event.score)?.get("value").cloned();
                    self.scores.insert(field(event.scorer)?, value.unwrap_or_default());
                }
                "subtask" => nested = parse(event.events)?,
                "span_begin" => self.scoring |= ["scorers", "scorer"].contains(&&*field(event.kind)?),
                "step" => self.scoring |= field(event.kind)? == "scorer" && field(event.action)? == "begin",
                "sample_limit" => sample.note("limit", self.text(&parse(event.message)?).0),
                "compaction" => sample.note("compaction", field(event.kind)?),
                _ => {}
            }
            self.follow(&nested, sample)?;
            self.check()?;
        }
        self.depth -= 1;
        Ok(())
    }

    fn generation(&mut self, event: &Happening, sample: &mut Sample) -> serde_json::Result<()> {
        let input: Vec<Said> = parse(event.input)?;
        let ranges: Vec<(usize, usize)> = parse(event.input_refs)?;
        let mut messages = self.hear_all(&input, sample);
        for (start, end) in ranges.into_iter().filter(|_| input.is_empty()) {
            let outside = || serde_json::Error::custom("a model event's `input_refs` lie outside the pool of messages");
            for (n, said) in (start..).zip(self.pool.get(start..end).ok_or_else(outside)?) {
                let key = self.pooled[n].unwrap_or_else(|| self.key(said));
                self.pooled[n] = Some(key);
                self.hear(key, said, sample);
            }
            messages += end - start;
            self.spend(end - start);
            self.check()?;
        }
        let mut output: Value = parse(event.output)?;
        let config: Value = parse(event.config)?;
        let error: Value = parse(event.error)?;
        let reply =
            output.pointer_mut("/choices/0/message").map(|message| Said::deserialize(message.take())).transpose()?;
        reply.iter().for_each(|reply| self.count(reply));
        let reply = reply.unwrap_or_default();
        let (text, reasoning) = self.text(&reply.content);
        self.keep_images(&reply.content, sample);
        self.has_cached |= parse::<Value>(event.cache)? == "read";
        sample.push(GenerationLogged {
            model: word(&parse(event.model)?),
            scoring: self.scoring,
            messages: Some(messages as u64),
            // The cap of a model that reasons may leave that out.
            cap: config["max_tokens"]
                .as_u64()
                .filter(|_| output["usage"]["reasoning_tokens"].as_u64().unwrap_or(0) == 0),
            text,
            reasoning,
            calls: self.calls(&reply),
            stop: word(&output["choices"][0]["stop_reason"]),
            usage: usage(&output["usage"]),
            cost_nanos: sample::nanos(&output["usage"]["total_cost"]),
            error: [&error, &output["error"]].into_iter().find(|it| !it.is_null()).map(|error| self.text(error).0),
        });
        Ok(())
    }

    /// Begins an input with these messages, and gives their number.
    fn hear_all(&mut self, input: &[Said], sample: &mut Sample) -> usize {
        self.inputs += 1;
        for said in input {
            let key = self.key(said);
            self.hear(key, said, sample);
        }
        input.len()
    }

    fn tool(&mut self, event: &Happening, sample: &mut Sample) -> serde_json::Result<()> {
        let id: Value = parse(event.id)?;
        let error: Value = parse(event.error)?;
        let message = error.get("message").map(|message| self.text(message).0);
        let (denial, error) = if error["type"] == "approval" { (message, None) } else { (None, message) };
        let result: Value = parse(event.result)?;
        let arguments = self.arguments(parse(event.arguments)?);
        let output = self.text(&result).0;
        self.keep_images(&result, sample);
        sample.push(ToolLogged {
            id: word(&id),
            name: word(&parse(event.function)?),
            arguments,
            output,
            error,
            denial,
        });
        self.count(&Said { role: "tool".into(), tool_call_id: id, ..Said::default() });
        Ok(())
    }

    /// Adds those of the final messages that no event had, which is all of them in a log without events.
    pub fn close(&mut self, messages: &[Said], sample: &mut Sample) -> serde_json::Result<()> {
        self.hear_all(messages, sample);
        self.check()
    }
}

/// The text that a reference stands for.
fn attached<'a>(attachments: &'a HashMap<String, String>, text: &str) -> Option<&'a str> {
    let key = text.strip_prefix("attachment://").or(text.strip_prefix("tc://"))?;
    attachments.get(key).map(String::as_str)
}

fn parts(content: &Value) -> &[Value] {
    content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice)
}

/// Some providers' input leaves out the cache, and some's output the reasoning. The total tells which.
pub fn usage(logged: &Value) -> Option<Usage> {
    let mut usage = sample::usage(logged, ["input_tokens", "output_tokens", "input_tokens_cache_read"])?;
    let count = |name: &str| logged[name].as_u64().unwrap_or(0);
    usage.cache_write_tokens = count("input_tokens_cache_write");
    usage.reasoning_tokens = count("reasoning_tokens");
    let mut unexplained = count("total_tokens").saturating_sub(usage.input_tokens.saturating_add(usage.output_tokens));
    let cache = usage.cached_tokens.saturating_add(usage.cache_write_tokens);
    if unexplained == cache || unexplained == cache.saturating_add(usage.reasoning_tokens) {
        usage.input_tokens = usage.input_tokens.saturating_add(cache);
        unexplained -= cache;
    }
    if unexplained == usage.reasoning_tokens {
        usage.output_tokens = usage.output_tokens.saturating_add(unexplained);
    }
    Some(usage)
}
