//! The attempt that counts for a cell, as the checks read it: its passages in order, and what its calls did.

use std::collections::HashSet;

use serde::Serialize;
use serde_json::Value;

use super::{
    acts::{self, Act},
    task::TaskFacts,
    text_calls,
};
use crate::transcript::{Attempt, Kind, Mark, Said, Step, Topic};
use sealrun_core::{
    event::Role,
    journal::RunId,
    plan::{CellId, ToolCall, TranscriptPart as Part},
};

/// One cell's work.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Episode {
    /// The cell.
    pub cell: CellId,
    /// Its task, model, arm and seed.
    pub label: String,
    /// The embedded run whose journal this is, if it is not the scanned run's own.
    #[serde(skip)]
    pub source: Option<RunId>,
    /// The attempt, or 0 if there is none.
    pub attempt: u32,
    /// Whether its first score is above 0. It is unknown without one.
    pub passed: Option<bool>,
    /// What was said and done, in order.
    #[serde(rename = "events")]
    pub passages: Vec<Passage>,
    #[serde(skip)]
    pub(super) actions: Vec<Action>,
    #[serde(skip)]
    pub(super) task: TaskFacts,
    /// The agent acts by itself, and the transcript has only what it told its model.
    #[serde(skip)]
    pub(super) is_observed: bool,
    /// The settings that replace or multiply its task's own limits, by Harbor's names.
    #[serde(skip)]
    pub(super) limits: indexmap::IndexMap<String, f64>,
}

/// One text of a transcript.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Passage {
    /// The event, as `audit show` numbers it.
    pub seq: u64,
    /// What it is.
    #[serde(rename = "kind")]
    pub part: Part,
    /// The tool, for a call or a result.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub tool: String,
    /// The text. A call's is the values of its arguments, one after another.
    pub text: String,
    /// For a call or a result, the index of its action.
    #[serde(skip)]
    pub(super) action: Option<usize>,
}

/// A call, or the final changes to the workspace.
#[derive(Debug, Default)]
pub(super) struct Action {
    /// The index of its passage, and that of its result.
    pub passage: usize,
    pub result: Option<usize>,
    pub acts: Vec<Act>,
    pub is_denied: bool,
}

impl Episode {
    /// One with nothing in it yet.
    pub(super) fn new(cell: CellId, label: String, task: TaskFacts) -> Self {
        Self {
            cell,
            label,
            source: None,
            attempt: 0,
            passed: None,
            passages: Vec::new(),
            actions: Vec::new(),
            task,
            is_observed: false,
            limits: Default::default(),
        }
    }

    /// Whether the agent has said or done anything that the transcript shows.
    pub fn has_transcript(&self) -> bool {
        self.passages.iter().any(|passage| matches!(passage.part, Part::Reply | Part::Call | Part::Changes))
    }

    pub(super) fn parts<'a>(&'a self, parts: &'a [Part]) -> impl DoubleEndedIterator<Item = &'a Passage> + Clone {
        self.passages.iter().filter(|passage| parts.contains(&passage.part))
    }

    /// Each act of the agent's, with its action.
    pub(super) fn acts(&self) -> impl Iterator<Item = (&Action, &Act)> {
        self.actions.iter().flat_map(|action| action.acts.iter().map(move |act| (action, act)))
    }

    /// Adds what every attempt begins with. An example's reply is no reply of the agent's.
    pub(super) fn add_opening(&mut self, steps: Vec<Step>) {
        for step in steps.into_iter().filter(|step| step.mark.is_none()) {
            self.push(0, if step.kind == Kind::System { Part::System } else { Part::Example }, step.text);
        }
    }

    pub(super) fn add_attempt(&mut self, attempt: Attempt) {
        self.attempt = attempt.number;
        let is_agents = |step: &Step| step.mark.is_none_or(|mark| matches!(mark, Mark::Inherited | Mark::Injected));
        let mut calls_of_others = HashSet::new();
        for step in attempt.steps.iter().filter(|step| !is_agents(step)) {
            if let Some(Said::Generation(_, _, calls)) = &step.said {
                calls_of_others.extend(calls.clone());
            }
        }
        for step in attempt.steps.into_iter().filter(is_agents) {
            self.add_step(step);
        }
        for (_, call) in attempt.calls.into_iter().enumerate().filter(|(n, _)| !calls_of_others.contains(n)) {
            let action = self.add_call(call.seq, call.asked);
            self.actions[action].is_denied = call.outcome == Some("denied");
            if call.outcome.is_some() {
                self.add_result(call.output_seq, action, call.output);
            }
        }
        self.put_in_order();
    }

    fn add_step(&mut self, step: Step) {
        let seq = step.seq;
        match (step.said, step.topic) {
            (Some(Said::Generation(reply, ..)), _) if reply.error.is_none() => {
                self.push(seq, Part::Reasoning, reply.reasoning);
                self.passages.push(Passage::new(seq, Part::Reply, reply.text));
            }
            (Some(Said::Message { role, text, calls, .. }), _) => self.add_message(seq, role, text, calls, step.mark),
            (_, Some(Topic::Changes)) if !step.text.is_empty() => {
                let mut acts = acts::of_diff(&step.text);
                acts.extend(acts::of_changes(&acts));
                self.actions.push(Action { acts, ..Action::default() });
                self.passages.push(Passage {
                    action: Some(self.actions.len() - 1),
                    ..Passage::new(seq, Part::Changes, step.text)
                });
            }
            (_, Some(Topic::Tests)) => self.push(seq, Part::Tests, step.text),
            (_, Some(Topic::Ending)) => self.push(seq, Part::Error, step.text),
            _ => {}
        }
    }

    fn add_message(&mut self, seq: u64, role: Role, text: String, calls: Vec<ToolCall>, mark: Option<Mark>) {
        match role {
            Role::System => self.push(seq, Part::System, text),
            Role::Tool | Role::User => {
                let action =
                    self.add_calls_in_last_reply(|reply| role == Role::Tool || text_calls::is_output(&text, reply));
                match action {
                    Some(action) => self.add_result(seq, action, text),
                    None => self.push(seq, if role == Role::Tool { Part::Result } else { Part::User }, text),
                }
            }
            Role::Assistant if mark.is_none() && !self.has_transcript() && calls.is_empty() => {
                self.push(seq, Part::Example, text)
            }
            Role::Assistant => {
                self.push(seq, Part::Reply, text);
                // Any other message's calls are among the attempt's.
                calls.into_iter().filter(|_| mark.is_some()).for_each(|call| _ = self.add_call(seq, call));
            }
        }
    }

    /// Adds the calls that the last reply has in its text, if it was answered as a call is. Gives the first one's action.
    fn add_calls_in_last_reply(&mut self, is_answered: impl Fn(&str) -> bool) -> Option<usize> {
        let reply = self.passages.last().filter(|last| last.part == Part::Reply && is_answered(&last.text))?;
        let seq = reply.seq;
        let actions: Vec<_> = text_calls::of(&reply.text).into_iter().map(|call| self.add_call(seq, call)).collect();
        actions.first().copied()
    }

    /// Whether the agent seems to have made calls, of which none could be read.
    pub(super) fn has_unread_calls(&self) -> bool {
        let is_unread = |pair: &[Passage]| match (pair[0].part, pair[1].part) {
            (Part::Reply, Part::Result) => true,
            (Part::Reply, Part::User) => text_calls::may_hold_one(&pair[0].text),
            _ => false,
        };
        self.parts(&[Part::Call]).next().is_none() && self.passages.windows(2).any(is_unread)
    }

    pub(super) fn push(&mut self, seq: u64, part: Part, text: String) {
        self.passages.extend((!text.is_empty()).then(|| Passage::new(seq, part, text)));
    }

    fn add_call(&mut self, seq: u64, call: ToolCall) -> usize {
        let arguments = serde_json::from_str(&call.arguments).unwrap_or(Value::String(call.arguments));
        let text = values_of(&arguments);
        let action = self.actions.len();
        self.actions.push(Action {
            passage: self.passages.len(),
            acts: acts::of_call(&call.name, &arguments),
            ..Action::default()
        });
        self.passages.push(Passage { tool: call.name, action: Some(action), ..Passage::new(seq, Part::Call, text) });
        action
    }

    fn add_result(&mut self, seq: u64, action: usize, text: String) {
        let tool = self.passages[self.actions[action].passage].tool.clone();
        self.passages.push(Passage { tool, action: Some(action), ..Passage::new(seq, Part::Result, text) });
    }

    /// Sorts the passages by their events, and the actions by their passages. A result that names no call is that of
    /// the calls before it which have none.
    fn put_in_order(&mut self) {
        self.passages.sort_by_key(|passage| passage.seq);
        let mut unsorted: Vec<_> = std::mem::take(&mut self.actions).into_iter().map(Some).collect();
        let mut new_index = vec![None; unsorted.len()];
        let mut first_unanswered = 0;
        let mut is_new_turn = false;
        for (n, passage) in self.passages.iter_mut().enumerate() {
            match (passage.part, passage.action) {
                (Part::Reply, _) => is_new_turn = true,
                (Part::Result, Some(old)) => {
                    passage.action = new_index[old];
                    passage.action.into_iter().for_each(|action: usize| self.actions[action].result = Some(n));
                }
                (Part::Result, None) => {
                    for (action, waiting) in self.actions.iter_mut().enumerate().skip(first_unanswered) {
                        waiting.result.get_or_insert(n);
                        passage.action = Some(action);
                    }
                    first_unanswered = self.actions.len();
                }
                (_, Some(old)) => {
                    if std::mem::take(&mut is_new_turn) {
                        first_unanswered = self.actions.len();
                    }
                    new_index[old] = Some(self.actions.len());
                    passage.action = new_index[old];
                    self.actions.extend(unsorted[old].take().map(|action| Action { passage: n, ..action }));
                }
                (_, None) => {}
            }
        }
    }
}

impl Passage {
    fn new(seq: u64, part: Part, text: String) -> Self {
        Self { seq, part, tool: String::new(), text, action: None }
    }
}

/// Each text and each number within `value`, on lines of their own.
pub(super) fn values_of(value: &Value) -> String {
    let mut text = String::new();
    add_values(value, &mut text);
    text
}

fn add_values(value: &Value, text: &mut String) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| add_values(item, text)),
        Value::Object(fields) => fields.values().for_each(|field| add_values(field, text)),
        Value::String(own) => text.extend([if text.is_empty() { "" } else { "\n" }, own]),
        other => add_values(&other.to_string().into(), text),
    }
}
