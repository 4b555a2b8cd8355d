//! A signed statement that a plan exists, made before its run.
//!
//! ```text
//! {"statement":{"format":1,"plan":"<hash>","key":"<hex>","at":"…","study":{…}},"signature":"<base64>","timestamp":"<base64>"}
//! ```
//!
//! The signature is over `sealrun registration v1\n` and the statement's exact bytes. The timestamp,
//! if any, is an RFC 3161 token for the SHA-256 of those same bytes. A run names the whole file in
//! its first line, so its journals were written after the authority saw the plan.

mod asn1;
mod token;

pub use token::{Algorithms, Token};

use base64::{Engine, prelude::BASE64_STANDARD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    Error, Result,
    journal::{Digest, FORMAT, PublicKey, Sign},
    json,
    plan::{Outline, Plan},
};

pub const MAX_BYTES: u64 = 32 << 20;
const DOMAIN: &str = "sealrun registration v1\n";

/// A registration's file.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RegistrationFile {
    #[schemars(with = "Statement")]
    statement: Box<RawValue>,
    /// Ed25519, in base64.
    signature: String,
    /// An RFC 3161 token, in base64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    timestamp: Option<String>,
}

/// What the author signs.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Statement {
    /// The version of the evidence format.
    format: u32,
    /// The hash of the whole plan, with its tasks, prompts and cells.
    plan: Digest,
    /// The author's key.
    key: PublicKey,
    /// The author's clock, which proves nothing.
    at: String,
    /// The plan's first line: its factors and its analysis.
    study: Outline,
}

/// A registration whose signature holds, and whose timestamp, if it has one, is for it.
#[derive(Debug, Clone)]
pub struct Registered {
    file: RegistrationFile,
    statement: Statement,
    token: Option<Token>,
}

impl Registered {
    /// Signs a plan. `at` is the author's time.
    pub fn sign(plan: &Plan, signer: &impl Sign, at: String) -> Self {
        let hash = plan.hash();
        let statement =
            Statement { format: FORMAT, plan: hash, key: signer.public_key(), at, study: plan.study.clone() };
        let raw = serde_json::value::to_raw_value(&statement).expect("a statement is JSON");
        let signature = BASE64_STANDARD.encode(signer.sign(&message(&raw)));
        Self { file: RegistrationFile { statement: raw, signature, timestamp: None }, statement, token: None }
    }

    /// The statement's exact text.
    pub fn statement(&self) -> &str {
        self.file.statement.get()
    }

    /// The hash that a timestamp must be for.
    pub fn signed_hash(&self) -> Digest {
        Digest::of(&message(&self.file.statement))
    }

    /// Adds a timestamp. `token` is what [`Token::parse`] gave for `bytes` and [`Self::signed_hash`].
    pub fn with_timestamp(mut self, bytes: &[u8], token: Token) -> Self {
        self.file.timestamp = Some(BASE64_STANDARD.encode(bytes));
        self.token = Some(token);
        self
    }

    /// Reads a registration's file, and checks its signatures.
    pub fn parse(bytes: &[u8], algorithms: Algorithms) -> Result<Self, String> {
        let file: RegistrationFile = serde_json::from_slice(bytes).map_err(|error| json::cause(&error))?;
        let statement: Statement = serde_json::from_str(file.statement.get()).map_err(|error| json::cause(&error))?;
        let signed = message(&file.statement);
        let signature = BASE64_STANDARD.decode(&file.signature).ok();
        if statement.format != FORMAT {
            return Err(format!("its format is {}, and this program's is {FORMAT}", statement.format));
        }
        if !signature
            .and_then(|bytes| bytes.try_into().ok())
            .is_some_and(|bytes| statement.key.verifies(&signed, &bytes))
        {
            return Err("its signature doesn't verify".into());
        }
        let token = |text: &String| {
            let bytes = BASE64_STANDARD.decode(text).map_err(|_| "it is not base64")?;
            Token::parse(&bytes, Digest::of(&signed), algorithms)
        };
        let token = file
            .timestamp
            .as_ref()
            .map(token)
            .transpose()
            .map_err(|cause| format!("its timestamp is wrong: {cause}"))?;
        Ok(Self { file, statement, token })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        [json::to_vec(&self.file), b"\n".into()].concat()
    }

    /// The hash of the plan.
    pub fn plan_hash(&self) -> Digest {
        self.statement.plan
    }

    /// The plan's factors and its analysis.
    pub fn study(&self) -> &Outline {
        &self.statement.study
    }

    /// The key that signed it.
    pub fn key(&self) -> PublicKey {
        self.statement.key
    }

    /// The time that its timestamp claims, in RFC 3339.
    pub fn time(&self) -> Option<String> {
        self.token.as_ref().map(|token| token.time.to_string())
    }

    pub(crate) fn token(&self) -> Option<&Token> {
        self.token.as_ref()
    }

    /// Refuses a plan, with this hash, that is not the registered one.
    pub fn require(&self, plan: &Plan, hash: Digest) -> Result<()> {
        let what = match &self.statement.study {
            _ if hash == self.plan_hash() && plan.study == *self.study() => return Ok(()),
            // Several seeds change the default test too.
            study if study.seeds != plan.study.seeds => "its seeds have",
            study if study.analysis != plan.study.analysis => "its analysis has",
            study if study.targets != plan.study.targets || study.tasks != plan.study.tasks => {
                "its tasks or targets have"
            }
            study if *study != plan.study => "its name, levels or labels have",
            _ => "its prompts, tasks, models, limits or tools' files have",
        };
        Err(Error::new(format!("the study is not the registered one: {what} changed")).hint(
            "undo the change, or register the study again; a change after the run has begun is made with `audit amend`",
        ))
    }
}

fn message(statement: &RawValue) -> Vec<u8> {
    [DOMAIN, statement.get()].concat().into_bytes()
}
