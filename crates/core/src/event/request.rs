//! The events of a request that an outside program sends to the proxy.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Reservation, Settlement, Usage};
use crate::{
    journal::{Digest, Payload},
    json::{self, RawJson, is_default},
};

/// A request as the program sent it, without its headers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Asked {
    /// The HTTP method.
    pub method: String,
    /// The path and the query. It begins with `/v1` for OpenAI's APIs, and with `/anthropic` for Anthropic's.
    pub path: String,
    /// The body.
    pub body: BodyDelta,
    /// The body was too large, and is not stored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub oversized: bool,
    /// The program left while it waited for its turn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub abandoned: bool,
    /// A secret in the request was masked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub masked: bool,
}

/// A body: `text`, with ranges of an earlier body put into it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct BodyDelta {
    /// The call with that earlier body.
    #[serde(default, skip_serializing_if = "is_default")]
    pub base: Option<u64>,
    /// For each range in order: the byte of `text` that it goes before, its start in the earlier body, and its length.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ranges: Vec<[u64; 3]>,
    /// What is new.
    pub text: Payload,
    /// The hash of the whole body.
    pub sha256: Digest,
}

/// A request is about to be forwarded.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RequestStarted {
    /// The call's number.
    pub call: u64,
    /// The request.
    pub request: Asked,
    /// The role whose model it goes to, if it is not the agent's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub role: Option<String>,
    /// The fields of the body that the proxy adds or changes, such as a cap.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
    pub edits: IndexMap<String, RawJson>,
    /// Which of a fork's edits were put into it, counted from 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replaced: Vec<usize>,
    /// The hash of the body that is forwarded, if that is not the program's own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sent: Option<Digest>,
    /// Its worst case.
    pub reserved: Reservation,
}

words! {
    /// Why a request was not forwarded.
    Rejection {
        /// It doesn't fit `tokens`.
        Tokens = "tokens",
        /// No model call is left.
        ModelCalls = "model_calls",
        /// It doesn't fit `input_tokens`.
        InputTokens = "input_tokens",
        /// It doesn't fit `cost`.
        Cost = "cost",
        /// There is a limit, and nothing bounds what the request may spend.
        Unmeterable = "unmeterable",
        /// Its body is larger than 32 MiB.
        TooLarge = "too_large",
        /// A fork's program sent another request than the recorded ones, before the place of the fork.
        Diverged = "diverged",
        /// The program left before the request could be admitted.
        Abandoned = "abandoned",
        /// The episode has failed already.
        Failed = "failed",
        /// It asks for a second model, and the study gives that no role.
        UndeclaredModel = "undeclared_model",
    }
}

/// A request is answered with an error, and not forwarded.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RequestRefused {
    /// The call's number.
    pub call: u64,
    /// The request.
    pub request: Asked,
    /// Why.
    pub reason: Rejection,
    /// What the program is told.
    pub message: String,
}

/// In a fork, a request gets the answer that it had in the source.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RequestInherited {
    /// The call's number.
    pub call: u64,
    /// The request.
    pub request: Asked,
    /// Its number in the source.
    pub from: u64,
    /// Its answer there.
    pub answer: Answer,
}

words! {
    /// How an exchange with the upstream ended.
    AnswerEnd {
        /// The answer is whole.
        Whole = "whole",
        /// There was no connection, so nothing was generated.
        NotSent = "not_sent",
        /// The connection broke or timed out, or the answer is too large.
        Lost = "lost",
        /// The program stopped listening.
        HungUp = "hung_up",
        /// The run itself died while it waited.
        Crashed = "crashed",
    }
}

/// What came from the upstream, as far as it came.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Answer {
    /// How it ended.
    pub end: AnswerEnd,
    /// Why, if it was not sent or was lost.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: String,
    /// The status code, if that came.
    pub status: Option<u16>,
    /// The headers that a client acts on.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
    pub headers: IndexMap<String, String>,
    /// The body.
    pub body: Payload,
    /// The proxy asked for the stream's usage, and kept that event from the program.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage_withheld: bool,
    /// A secret in it was masked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub masked: bool,
    /// It is an unknown error, from a server that was failing a probe too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outage: bool,
    /// The request was not sent. This is the answer that an earlier attempt at the cell got to it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reused: bool,
}

impl Answer {
    /// One of which nothing came.
    pub fn none(end: AnswerEnd, error: impl Into<String>) -> Self {
        Self {
            end,
            error: error.into(),
            status: None,
            headers: Default::default(),
            body: Default::default(),
            usage_withheld: Default::default(),
            masked: Default::default(),
            outage: Default::default(),
            reused: Default::default(),
        }
    }
}

/// A request that was forwarded is over.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RequestFinished {
    /// The call's number.
    pub call: u64,
    /// The episode's clock.
    pub elapsed_ms: u64,
    /// What came back.
    pub answer: Answer,
    /// What became of the reservation.
    pub settlement: Settlement,
    /// The usage in the answer, if it settled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
    /// The server refused a cap or a field of the proxy's. The program never got this answer: its request was fixed, and
    /// sent again as another call.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resent: bool,
}
