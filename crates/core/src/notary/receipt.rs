//! A notary's word on one call.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Place, Statement};
use crate::{
    event::Usage,
    journal::{Digest, RunId},
    plan::Api,
    words,
};

/// A notary's word on one call. It has no part of the prompt or of the reply.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    /// The run.
    pub run: RunId,
    /// The call's number in that run, from 1.
    pub number: u64,
    /// Where the client has said that it belongs.
    pub place: Place,
    /// The address of the provider that it went to.
    pub upstream: String,
    /// The API that it was sent to, if it asks for a generation.
    pub api: Option<Api>,
    /// The model that the request names.
    pub model: Option<String>,
    /// The hash of the request's body.
    pub request: Digest,
    /// The latest call of this cell with the same request, if the client could still have fetched that one's reply.
    pub earlier: Option<u64>,
    /// When it was numbered, by the notary's clock, in RFC 3339.
    pub time: String,
    /// How it ended.
    pub end: CallEnd,
    /// What came back, as far as it came.
    pub reply: Option<Replied>,
    /// The tokens that the reply reports.
    pub usage: Option<Usage>,
}

impl Statement for Receipt {
    const KIND: &str = "receipt";
}

/// What tells one reply from another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Replied {
    /// Its status code.
    pub status: u16,
    /// The hash of its body.
    pub sha256: Digest,
}

impl Replied {
    /// That of a reply with this status code and body.
    pub fn of(status: u16, body: &[u8]) -> Self {
        Self { status, sha256: Digest::of(body) }
    }
}

words! {
    /// How a call ended at the notary.
    CallEnd {
        /// The reply is whole.
        Whole = "whole",
        /// There was no connection to the provider.
        NotSent = "not_sent",
        /// The provider's connection broke or timed out, or the reply is too large.
        Broken = "broken",
        /// The notary was stopped, or the client ended its run, while the call was open.
        Cut = "cut",
    }
}
