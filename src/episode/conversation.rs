//! The bytes of the requests, built and hashed as they grow.

use std::sync::Arc;

use sha2::{Digest as _, Sha256};

use super::texts;
use crate::{
    event::{Phase, RequestDelta},
    journal::Payload,
    json,
    ledger::RequestSize,
    plan::{Cell, Message, Model, ToolSpec},
    wire::{self, Offer, Tail},
};

/// No tail is longer, apart from a `tool_choice` of the study's, which isn't billed as input.
const MAX_TAIL_BYTES: u64 = 96;

pub struct Conversation {
    pub model: Model,
    /// The model that the first reply named.
    pub served_by: Option<String>,
    seed: u64,
    has_tools: bool,
    has_examples: bool,
    /// The latest request without its tail.
    body: Vec<u8>,
    hasher: Sha256,
    tail: Vec<u8>,
    /// The length and the hash of the head and the worked examples, where each session begins.
    start: (usize, Sha256),
    /// How much of `body` and `tail` the latest journaled request has too.
    journaled: usize,
    /// Messages that no request has held yet.
    pending: Vec<Message>,
    /// The messages that were new in the latest request.
    told: Vec<Message>,
    /// All that this session's requests have held, if a fork will want it.
    history: Option<Vec<Message>>,
}

/// The pending messages with a note, not yet part of the conversation.
pub struct Draft {
    messages: Vec<Message>,
    bytes: Vec<u8>,
    pub size: RequestSize,
}

impl Conversation {
    /// A conversation up to where its task is put.
    pub fn new(model: &Model, system: &str, tools: &[Offer], examples: &[Message], seed: u64) -> Self {
        let mut body = Vec::new();
        wire::write_head(&mut body, model, system, tools);
        wire::write_messages(&mut body, model.api, true, examples);
        let hasher = Sha256::new_with_prefix(&body);
        Self {
            model: model.clone(),
            served_by: None,
            seed,
            has_tools: !tools.is_empty(),
            has_examples: !examples.is_empty(),
            start: (body.len(), hasher.clone()),
            body,
            hasher,
            tail: Vec::new(),
            journaled: 0,
            pending: Vec::new(),
            told: Vec::new(),
            history: None,
        }
    }

    pub fn of_agent(cell: &Cell, system: &str, tools: &[Arc<ToolSpec>], remembers: bool) -> Self {
        let (setup, task) = (&*cell.setup, &*cell.task);
        let offers = tools.iter().map(|tool| Offer {
            name: &tool.name,
            description: &tool.description,
            parameters: tool.parameters.get(),
        });
        let offers: Vec<_> = offers.chain(setup.can_restart().then_some(texts::RESTART)).collect();
        let examples = [&setup.messages[..], &task.messages].concat();
        Self { history: remembers.then(Vec::new), ..Self::new(&setup.model, system, &offers, &examples, cell.seed) }
    }

    /// The session's messages, of a conversation that remembers them.
    pub fn messages(&self) -> Vec<Message> {
        self.history.iter().flatten().chain(&self.pending).cloned().collect()
    }

    /// Goes back to where the task is put.
    pub fn restart(&mut self) {
        self.body.truncate(self.start.0);
        self.hasher = self.start.1.clone();
        self.pending.clear();
        self.history.iter_mut().for_each(Vec::clear);
    }

    pub fn push(&mut self, message: Message) {
        self.pending.push(message);
    }

    /// The note joins the last message. A message of its own would be refused by the chat
    /// templates that allow no user message after a tool's or after another user's.
    pub fn draft(&self, note: &str) -> Draft {
        let mut messages = self.pending.clone();
        if let Some(Message::User { content } | Message::Tool { content, .. }) = messages.last_mut() {
            content.push_str(note);
        }
        let (mut bytes, first) = (Vec::new(), self.body.len() == self.start.0 && !self.has_examples);
        wire::write_messages(&mut bytes, self.model.api, first, &messages);
        let new_bytes = bytes.len() as u64;
        Draft {
            messages,
            bytes,
            size: RequestSize { bytes: self.body.len() as u64 + new_bytes + MAX_TAIL_BYTES, new_bytes },
        }
    }

    /// Makes the draft the next request.
    pub fn accept(&mut self, draft: Draft, phase: Phase, cap: u64) {
        self.journaled = self.journaled.min(self.body.len());
        self.hasher.update(&draft.bytes);
        self.body.extend(draft.bytes);
        self.pending.clear();
        self.history.iter_mut().for_each(|history| history.extend_from_slice(&draft.messages));
        self.told = draft.messages;
        self.tail.clear();
        wire::write_tail(&mut self.tail, &self.model, &Tail { cap, seed: self.seed, phase, has_tools: self.has_tools });
    }

    /// The request as the journal stores it. A further try at it has nothing new.
    pub fn journal(&mut self) -> RequestDelta {
        let keep = std::mem::replace(&mut self.journaled, self.body.len() + self.tail.len());
        let append = self.body.get(keep..).map(|new| [new, &self.tail].concat()).unwrap_or_default();
        RequestDelta {
            keep: keep as u64,
            append: Payload::new(append),
            sha256: self.hasher.clone().chain_update(&self.tail).into(),
        }
    }

    pub fn told(&self) -> &[Message] {
        &self.told
    }
}

/// A request for a generation.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The cell that asks.
    pub cell: &'a Cell,
    /// The model that is asked: the agent's, an intervention's or a judge's.
    pub model: &'a Model,
    /// The generation's number among the episode's calls.
    pub call: u64,
    /// The most tokens that the reply may have.
    pub cap: u64,
    /// How many generations of this conversation have settled.
    pub turn: u64,
    /// How many tries of this episode the model's backend has answered, errors included.
    pub answered: u64,
    pub(super) conversation: &'a Conversation,
}

impl Request<'_> {
    /// The exact bytes to send.
    pub fn body(&self) -> Vec<u8> {
        [&self.conversation.body[..], &self.conversation.tail].concat()
    }

    /// The length of [`Request::body`].
    pub fn body_len(&self) -> usize {
        self.conversation.body.len() + self.conversation.tail.len()
    }

    /// The body as a tree.
    pub fn json(&self) -> serde_json::Value {
        json::parse(&self.body()).unwrap_or_default()
    }

    /// The messages that the previous request didn't have.
    pub fn new_messages(&self) -> &[Message] {
        self.conversation.told()
    }
}
