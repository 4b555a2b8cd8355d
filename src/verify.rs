//! From a folder of evidence to a [`VerifiedRun`], or to findings.
//!
//! Verification reads files and nothing else: it runs no command and opens no socket. It checks
//! the bytes and signatures, matches the journals against the plan and `run.jsonl`, and then feeds
//! each episode's inputs to the episode machine, which recomputes every request, every decision,
//! the ledger and the built-in scores.
//!
//! ```
//! use sealrun::{journal::Trust, verify::verify};
//!
//! let verification = verify("journals/v2/calculator", &Trust::parse("journals/signer.pub")?)?;
//! let run = verification.run().expect("nothing in the evidence is wrong");
//! assert!(verification.report.ok);
//! assert!(run.cells().all(|result| result.score("correct").is_some()));
//! # Ok::<_, sealrun::Error>(())
//! ```

pub use sealrun_analysis::Verification;
pub use sealrun_core::verify::{
    Attempt, Audit, AuditCode, AuditFinding, CellResult, Episode, Erratum, ErratumCode, Finding, FindingCode, Headline,
    NotaryReport, Property, ProvenanceReport, RegistrationReport, RegistryReport, Report, Requests, Reused, RunKind,
    Served, Sibling, SignerReport, Stamp, StampCode, ToolUse, Verdict, Verdicts, VerifiedRun,
};
pub use sealrun_store::verify::{Expectations, verify, verify_with};
