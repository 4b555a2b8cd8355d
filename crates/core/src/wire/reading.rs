//! What a response can mean.

use super::caps::CapProblem;
use crate::{
    event::Usage,
    plan::{Api, Carried, Meanings, Provider, ToolCall},
};

/// What is known of a response before it is read.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Reader<'a> {
    /// Its shape.
    pub api: Api,
    /// Who sent it, if that is known.
    pub provider: Option<Provider>,
    /// What the study says that unknown errors and stop reasons mean.
    pub meanings: Option<&'a Meanings>,
}

impl From<Api> for Reader<'_> {
    fn from(api: Api) -> Self {
        Self { api, provider: None, meanings: None }
    }
}

/// What a response means.
#[derive(Debug, Clone, PartialEq)]
pub enum Reading {
    /// A generation, with its usage.
    Reply(Box<Reply>),
    /// Anything else.
    Trouble(Failure),
}

/// A response that is not a generation.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Failure {
    /// What kind.
    pub trouble: Trouble,
    /// What the server said, for people.
    pub cause: String,
    /// The model may have generated tokens before it.
    pub may_be_billed: bool,
}

impl Failure {
    /// A failure that is billed only if its kind comes after a generation.
    pub fn new(trouble: Trouble, cause: impl Into<String>) -> Self {
        let may_be_billed = matches!(
            trouble,
            Trouble::Malformed | Trouble::CapEnded | Trouble::Lost | Trouble::Unreadable | Trouble::OtherModel
        );
        Self { trouble, cause: cause.into(), may_be_billed }
    }

    pub(super) fn unreadable(cause: &str) -> Self {
        Self::new(Trouble::Unreadable, cause)
    }
}

/// The kinds of failure, by whose doing they are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trouble {
    /// The model's: its conversation doesn't fit its context.
    ContextFull,
    /// The model's: a filter declined the request or the reply.
    Filtered,
    /// The model's: it wrote a tool call or other output that the server can't parse.
    Malformed,
    /// The model's: it used its whole cap before it wrote any text.
    CapEnded,
    /// Our request's: the cap doesn't fit.
    CapRefused(CapProblem),
    /// Our request's: the server doesn't take this field.
    Unsupported(&'static str),
    /// The server's: it can't serve the request now.
    Busy,
    /// The server's: it serves nothing until someone fixes the key, the credit or the address.
    Blocked,
    /// The server's: it will never take this request.
    Rejected,
    /// The server's: it failed, perhaps after generating.
    Lost,
    /// The server's: it claims success, but this is no reply with possible usage.
    Unreadable,
    /// The server's: another model has written the reply.
    OtherModel,
    /// Nothing says whose.
    Unknown,
}

/// A generation.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Reply {
    /// The model that the provider says answered.
    pub model: Option<String>,
    /// The host that a router says served it.
    pub host: Option<String>,
    /// The visible text, without reasoning.
    pub text: String,
    /// The reasoning, where the provider shows it.
    pub reasoning: String,
    /// The calls, in order. An id is empty where the provider gave none.
    pub calls: Vec<ToolCall>,
    /// Why the generation stopped.
    pub stop: Stop,
    /// The provider's word for that.
    pub stop_reason: String,
    /// The reported tokens.
    pub usage: Usage,
    /// The part of the output that the provider counts apart from the reply, and that its cap may not bind.
    pub(crate) uncapped_tokens: u64,
    /// The input and the output of earlier model calls, which the server made to shorten the conversation.
    pub(crate) compaction_tokens: u64,
    /// The text as it goes back into the conversation.
    pub content: String,
    pub(crate) carried: Carried,
    /// How many token ids it has for the input and for the output, if it has both.
    pub(crate) receipt: Option<Receipt>,
}

impl Reply {
    pub(crate) fn empty(stop: Stop, usage: Usage) -> Self {
        Self {
            model: None,
            host: None,
            text: String::new(),
            reasoning: String::new(),
            calls: Vec::new(),
            stop,
            stop_reason: String::new(),
            usage,
            uncapped_tokens: 0,
            compaction_tokens: 0,
            content: String::new(),
            carried: Carried::default(),
            receipt: None,
        }
    }

    /// Whether not one token was generated. A model may end so, and so may a gateway whose upstream has failed.
    pub fn is_blank(&self) -> bool {
        self.usage.output_tokens == 0 && matches!(self.stop, Stop::End | Stop::Cut)
    }

    /// Its stop reason, for people.
    pub(crate) fn cause(&self) -> String {
        match self.stop_reason.as_str() {
            "" => "the reply has no stop reason".into(),
            reason => format!("the reply's stop reason is `{}`", crate::text::shorten(reason, 200)),
        }
    }
}

/// Why a generation stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The model was done.
    End,
    /// It reached its cap or the end of the context.
    Cut,
    /// The model or a filter declined.
    Refused,
    /// The model wrote a tool call or other output that the server can't use.
    Malformed,
    /// The conversation doesn't fit the model's context.
    ContextFull,
    /// The server broke it off.
    Interrupted,
    /// The server handed back an unfinished turn, for the client to continue.
    Paused,
    /// The reason is not known.
    Unknown,
}

/// How many token ids a reply lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Receipt {
    pub input: u64,
    pub output: u64,
}
