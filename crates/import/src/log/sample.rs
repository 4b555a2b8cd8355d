//! One sample, as a format's reader builds it.

use indexmap::IndexMap;
use serde_json::Value;

use super::python::word;
use sealrun_core::{
    event::{GenerationLogged, MessageLogged, NoteLogged, Role, SampleEnded, SampleEvent, ScoreLogged, Status, Usage},
    imported::{AuditCode, Piece},
    plan::ToolCall,
    text,
};

/// The most bytes of one text in an event. The rest is in the original only.
pub const MAX_TEXT_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub struct Sample {
    pub id: String,
    pub seed: u64,
    pub file: String,
    pub input: String,
    pub target: String,
    pub labels: Vec<(String, Value)>,
    pub limits: IndexMap<String, f64>,
    pub events: Vec<SampleEvent>,
    pub end: SampleEnded,
    pub remarks: Vec<(AuditCode, String)>,
    /// Each picture, after the index of its event. No event holds one.
    pub images: Vec<(usize, String)>,
    /// Where it can be read again for those pictures.
    pub pictured_in: Option<Box<Piece>>,
}

impl Sample {
    /// One that completed, and has nothing yet.
    pub fn new(id: String, seed: u64, file: &str) -> Self {
        let end = SampleEnded {
            status: Status::Completed,
            reason: Default::default(),
            answer: Default::default(),
            usage: None,
            cost_nanos: None,
            seconds: None,
            counters: Default::default(),
        };
        Self {
            id,
            seed,
            file: file.to_owned(),
            input: Default::default(),
            target: Default::default(),
            labels: Default::default(),
            limits: Default::default(),
            events: Default::default(),
            end,
            remarks: Default::default(),
            images: Vec::new(),
            pictured_in: None,
        }
    }

    pub fn push(&mut self, event: impl Into<SampleEvent>) {
        self.events.push(event.into());
    }

    pub fn say(&mut self, role: Role, text: String) {
        self.push(MessageLogged { role, text, calls: Vec::new(), answers: String::new() });
    }

    pub fn note(&mut self, about: &str, text: String) {
        self.push(NoteLogged { about: about.into(), text });
    }

    pub fn end_with(&mut self, status: Status, reason: String) {
        self.end.status = status;
        self.end.reason = reason;
    }

    /// `value` is the numeric meaning of `logged`.
    pub fn score(&mut self, name: String, value: Option<f64>, logged: &Value, explanation: String) {
        self.push(ScoreLogged {
            name,
            value: value.filter(|value| value.is_finite()),
            logged: word(logged),
            explanation,
        });
    }

    pub fn generations(&self) -> impl Iterator<Item = &GenerationLogged> + Clone {
        self.events
            .iter()
            .filter_map(|event| if let SampleEvent::GenerationLogged(it) = event { Some(it) } else { None })
    }

    /// Takes the total that the log states, and remarks on it if the generations add up to another.
    pub fn state_usage(&mut self, stated: Option<Usage>, whose: &str) {
        if let Some((stated, summed)) = stated.zip(sum(self.generations().filter_map(|it| it.usage))) {
            // R's vitals leaves the scorers' calls out of a sample's total.
            let of_work = sum(self.generations().filter(|it| !it.scoring).filter_map(|it| it.usage));
            let is_of_work = of_work.is_some_and(|of_work| usage_difference(stated, of_work, "").is_none());
            let difference = usage_shortfall(stated, summed, "its generations").filter(|_| !is_of_work);
            self.remarks.extend(difference.map(|words| (AuditCode::UsageMismatch, format!("{whose} {words}"))));
        }
        self.end.usage = stated.or(self.end.usage);
    }

    /// Remarks on a limit if `used` is past it.
    pub fn hold_to(&mut self, limit: &str, used: f64) {
        if let Some(&most) = self.limits.get(limit).filter(|&&most| used > most) {
            self.remarks.push((AuditCode::LimitOverrun, format!("{used} against a limit of {most} `{limit}`")));
        }
    }

    /// Fills in the totals that the log doesn't state, and shortens what is too long.
    pub fn finish(mut self) -> Self {
        self.end.usage = self.end.usage.or(sum(self.generations().filter_map(|it| it.usage)));
        let costs = self.generations().filter_map(|it| it.cost_nanos);
        self.end.cost_nanos = self.end.cost_nanos.or(costs.reduce(u64::saturating_add));
        let over =
            self.generations().find_map(|it| it.usage.zip(it.cap).filter(|(usage, cap)| usage.output_tokens > *cap));
        self.remarks.extend(over.map(|(usage, cap)| {
            (AuditCode::LimitOverrun, format!("a reply of {} tokens against a cap of {cap}", usage.output_tokens))
        }));
        fn arguments(calls: &mut [ToolCall]) -> impl Iterator<Item = &mut String> {
            calls.iter_mut().map(|call| &mut call.arguments)
        }
        let mut texts = vec![&mut self.input, &mut self.target, &mut self.end.reason, &mut self.end.answer];
        for event in &mut self.events {
            match event {
                SampleEvent::MessageLogged(it) => texts.extend(arguments(&mut it.calls).chain([&mut it.text])),
                SampleEvent::GenerationLogged(it) => {
                    texts
                        .extend(arguments(&mut it.calls).chain([&mut it.text, &mut it.reasoning]).chain(&mut it.error));
                }
                SampleEvent::ToolLogged(it) => {
                    texts.extend(it.error.iter_mut().chain([&mut it.arguments, &mut it.output]))
                }
                SampleEvent::NoteLogged(it) => texts.push(&mut it.text),
                SampleEvent::ScoreLogged(it) => texts.extend([&mut it.logged, &mut it.explanation]),
                _ => {}
            }
        }
        for text in texts.into_iter().filter(|text| text.len() > MAX_TEXT_BYTES) {
            let end = (0..=MAX_TEXT_BYTES).rfind(|&end| text.is_char_boundary(end)).unwrap_or_default();
            *text = format!("{}\n[… and {} more in the original]", &text[..end], text::count(text.len() - end, "byte"));
        }
        self
    }
}

pub fn sum(usages: impl Iterator<Item = Usage>) -> Option<Usage> {
    usages.reduce(|a, b| Usage {
        input_tokens: a.input_tokens.saturating_add(b.input_tokens),
        output_tokens: a.output_tokens.saturating_add(b.output_tokens),
        cached_tokens: a.cached_tokens.saturating_add(b.cached_tokens),
        cache_write_tokens: a.cache_write_tokens.saturating_add(b.cache_write_tokens),
        reasoning_tokens: a.reasoning_tokens.saturating_add(b.reasoning_tokens),
        ..Usage::default()
    })
}

/// The usage of an object with these names for its input, its output and its cached input, if it has any.
pub fn usage(of: &Value, names: [&str; 3]) -> Option<Usage> {
    let [input, output, cached] = names.map(|name| of[name].as_u64());
    let [input_tokens, output_tokens, cached_tokens] = [input, output, cached].map(Option::unwrap_or_default);
    input.or(output).map(|_| Usage { input_tokens, output_tokens, cached_tokens, ..Usage::default() })
}

/// A total may be more than its parts, since a log may lack failed attempts and the calls of an earlier scoring.
pub fn usage_shortfall(stated: Usage, summed: Usage, parts: &str) -> Option<String> {
    let is_short = stated.input_tokens < summed.input_tokens || stated.output_tokens < summed.output_tokens;
    usage_difference(stated, summed, parts).filter(|_| is_short)
}

pub fn usage_difference(stated: Usage, summed: Usage, parts: &str) -> Option<String> {
    let [stated, summed] = [stated, summed].map(|usage| (usage.input_tokens, usage.output_tokens));
    (stated != summed).then(|| {
        format!(
            "states {} input and {} output tokens, and {parts} add up to {} and {}",
            stated.0, stated.1, summed.0, summed.1
        )
    })
}

pub fn nanos(dollars: &Value) -> Option<u64> {
    dollars.as_f64().map(|dollars| (dollars * 1e9).round() as u64)
}

/// A number or a truth value as a number.
pub fn number(value: &Value) -> Option<f64> {
    value.as_f64().or(value.as_bool().map(|truth| f64::from(u8::from(truth))))
}

/// A figure that a log states, also if it is written as text. None for NaN and the infinities.
pub fn stated(value: &Value) -> Option<f64> {
    number(value).or_else(|| value.as_str()?.trim().parse().ok()).filter(|figure| figure.is_finite())
}

pub fn role(word: &str) -> Role {
    match word {
        "system" | "developer" => Role::System,
        "assistant" | "agent" => Role::Assistant,
        "tool" => Role::Tool,
        _ => Role::User,
    }
}
