//! A signed statement that a plan exists, made before its run.
//!
//! ```text
//! {"statement":{"format":1,"plan":"<hash>","key":"<hex>","at":"…","study":{…}},"signature":"<base64>","timestamp":"<base64>"}
//! ```
//!
//! The signature is over `sealrun registration v1\n` and the statement's exact bytes. The timestamp,
//! if any, is an RFC 3161 token for the SHA-256 of those same bytes. A run names the whole file in
//! its first line, so its journals were written after the authority saw the plan.
//!
//! ```no_run
//! use sealrun::{registration::Registration, run::Runner};
//!
//! # async fn example(study: sealrun::study::Study, signer: sealrun::journal::Signer) -> sealrun::Result<()> {
//! let registration = Registration::sign(study.plan(), &signer)?;
//! registration.save("registration.json")?;
//! Runner::new(&study, signer).registration(Some(registration)).run("runs/first").await?;
//! # Ok(())
//! # }
//! ```

mod authority;
mod token;

pub use token::Roots;
pub(crate) use token::Token;

use std::path::Path;

use base64::{Engine, prelude::BASE64_STANDARD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    Error, Result, input,
    journal::{
        Digest, FORMAT, PublicKey, Signer,
        disk::{self, RunDir},
        mask::{self, Masker},
    },
    json,
    plan::{Outline, Plan},
};

pub(crate) const MAX_BYTES: u64 = 32 << 20;
const DOMAIN: &str = "sealrun registration v1\n";

/// A registration's file.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RegistrationFile {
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
pub struct Registration {
    file: RegistrationFile,
    statement: Statement,
    token: Option<Token>,
}

impl Registration {
    /// Signs a plan.
    pub fn sign(plan: &Plan, signer: &Signer) -> Result<Self> {
        let at = format!("{:.0}", jiff::Timestamp::now());
        let hash = Digest::of(&plan.to_bytes());
        let statement = Statement { format: FORMAT, plan: hash, key: signer.public(), at, study: plan.study.clone() };
        let raw = serde_json::value::to_raw_value(&statement).expect("a statement is JSON");
        if let Some(name) = Masker::new(mask::secrets_in_environment()).find(raw.get().as_bytes()) {
            return Err(Error::new(format!("the study holds the value of {name}")).hint("take the secret out"));
        }
        let signature = BASE64_STANDARD.encode(signer.sign(&message(&raw)));
        Ok(Self { file: RegistrationFile { statement: raw, signature, timestamp: None }, statement, token: None })
    }

    /// Adds a timestamp from the RFC 3161 authority at `url`, which is sent only a hash.
    pub async fn timestamp(mut self, url: &str) -> Result<Self> {
        let (bytes, token) = authority::ask(url, Digest::of(&message(&self.file.statement))).await?;
        self.file.timestamp = Some(BASE64_STANDARD.encode(bytes));
        self.token = Some(token);
        Ok(self)
    }

    /// Reads a file that [`Registration::save`] wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let hint = "give the file as `audit register` wrote it; reformatting it breaks its signature";
        let wrong =
            |cause| Error::new(format!("this is not a valid registration: {cause}")).at(path.as_ref(), None).hint(hint);
        Self::parse(input::read_text(path.as_ref(), MAX_BYTES)?.as_bytes()).map_err(wrong)
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, String> {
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
            Token::parse(&bytes, Digest::of(&signed))
        };
        let token = file
            .timestamp
            .as_ref()
            .map(token)
            .transpose()
            .map_err(|cause| format!("its timestamp is wrong: {cause}"))?;
        Ok(Self { file, statement, token })
    }

    /// Writes the file, and never over another.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Self::check_unused(path.as_ref())?;
        let path = path.as_ref();
        let write = || {
            path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| disk::replace(path, &self.to_bytes()))
        };
        write().map_err(|cause| Error::io("write", path, &cause))
    }

    pub(crate) fn check_unused(path: &Path) -> Result<()> {
        if path.symlink_metadata().is_ok() {
            return Err(Error::new(format!("{} already exists, and is never overwritten", path.display()))
                .hint("choose another --out"));
        }
        RunDir::check_outside_runs(path)
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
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
    pub(crate) fn require(&self, plan: &Plan, hash: Digest) -> Result<()> {
        let what = match &self.statement.study {
            _ if hash == self.plan_hash() && plan.study == *self.study() => return Ok(()),
            study if study.analysis != plan.study.analysis => "its analysis has",
            study if study.targets != plan.study.targets || study.tasks != plan.study.tasks => {
                "its tasks or targets have"
            }
            study if *study != plan.study => "its name, levels, seeds or labels have",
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
