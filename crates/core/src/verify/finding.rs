//! What verification can find, and which property each finding bears on.

use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::Serialize;

use crate::{text, words};

words! {
    /// Something that a reader wants to be true of a run.
    Property {
        /// No byte has changed since it was sealed.
        Integrity = "integrity",
        /// The reader trusts the key that sealed it.
        Signer = "signer",
        /// Every planned cell is there and scored, and nothing else is.
        Completeness = "completeness",
        /// The books follow from the replies, and every limit held.
        Accounting = "accounting",
        /// Every request, decision and built-in score follows from the recorded inputs.
        Replay = "replay",
        /// A registration fixed the plan before the run.
        Registration = "registration",
        /// A notary that the reader trusts saw every reply, and the journals have every call that it saw.
        Provenance = "provenance",
    }
}

words! {
    /// How a property stands. Worse verdicts compare greater.
    Verdict {
        /// The run never claimed it.
        NotApplicable = "not_applicable",
        /// It was checked, and is true.
        Holds = "holds",
        /// Nothing is known to be wrong, but it could not be shown.
        Unproved = "unproved",
        /// The evidence is wrong.
        Fails = "fails",
    }
}

macro_rules! codes {
    ($($(#[$doc:meta])* $variant:ident = $word:literal, $property:ident $verdict:ident,)*) => {
        words! {
            /// The stable name of a kind of finding.
            FindingCode { $($(#[$doc])* $variant = $word,)* }
        }

        impl FindingCode {
            /// The property that such a finding bears on, and what it makes of it.
            pub fn bearing(self) -> (Property, Verdict) {
                match self { $(Self::$variant => (Property::$property, Verdict::$verdict),)* }
            }
        }
    };
}

codes! {
    /// A line is not spelled as the format requires, or is too long.
    MalformedLine = "malformed_line", Integrity Fails,
    /// A line was changed, dropped, repeated or moved.
    BrokenChain = "broken_chain", Integrity Fails,
    /// A seal, the checkpoint or the note on withheld targets is not signed by the run's key.
    BadSignature = "bad_signature", Integrity Fails,
    /// An event's data doesn't have its kind's shape.
    MalformedEvent = "malformed_event", Integrity Fails,
    /// The plan or the targets don't make sense.
    MalformedPlan = "malformed_plan", Integrity Fails,
    /// `run.jsonl`, the checkpoint or a blob is not there.
    MissingFile = "missing_file", Integrity Fails,
    /// A blob doesn't hash to its name.
    ChangedBlob = "changed_blob", Integrity Fails,
    /// The checkpoint is malformed, or describes other lines than those of `run.jsonl`.
    BadCheckpoint = "bad_checkpoint", Integrity Fails,
    /// A journal is shorter than it was, or ends otherwise.
    ChangedJournal = "changed_journal", Integrity Fails,
    /// The run holds a file that nothing names.
    UnexpectedFile = "unexpected_file", Integrity Fails,
    /// The run holds a link, a device or a folder that is too deep.
    IrregularFile = "irregular_file", Integrity Fails,
    /// An open journal ends in a batch that a crash left unsealed.
    TornTail = "torn_tail", Integrity Unproved,
    /// `run.jsonl` is closed, and the checkpoint doesn't cover all of it.
    StaleCheckpoint = "stale_checkpoint", Integrity Unproved,
    /// The format is newer than this program.
    UnknownFormat = "unknown_format", Integrity Unproved,
    /// The reader doesn't trust the run's key.
    UnknownSigner = "unknown_signer", Signer Unproved,
    /// The reader has marked the run's key as no longer trusted.
    RevokedSigner = "revoked_signer", Signer Fails,
    /// The evidence root is not the one that the reader gave.
    WrongRoot = "wrong_root", Integrity Fails,
    /// A disclosure's file is malformed, or a line in it is not proven to be in the run.
    BadDisclosure = "bad_disclosure", Integrity Fails,
    /// This is a disclosure of some episodes, and not a whole run.
    Disclosure = "disclosure", Completeness Unproved,
    /// This is one shard of a study, and not a whole run.
    Shard = "shard", Completeness Unproved,
    /// An attempt that `run.jsonl` records has no journal.
    MissingEpisode = "missing_episode", Completeness Fails,
    /// A journal or an attempt belongs to no planned cell.
    UnexpectedEpisode = "unexpected_episode", Completeness Fails,
    /// A journal is that of another run, cell, attempt or key.
    WrongEpisode = "wrong_episode", Completeness Fails,
    /// A cell was tried again after an outcome, or more often than the plan allows.
    ForbiddenAttempt = "forbidden_attempt", Completeness Fails,
    /// The events of `run.jsonl` contradict each other.
    RunOutOfOrder = "run_out_of_order", Completeness Fails,
    /// An amendment dropped or changed a cell that had been run, or understates what was known.
    ForbiddenAmendment = "forbidden_amendment", Completeness Fails,
    /// Not every cell is scored, or the run is not closed.
    IncompleteRun = "incomplete_run", Completeness Unproved,
    /// A cap, a usage, an admission or a total is not what the ledger gives.
    LedgerMismatch = "ledger_mismatch", Accounting Fails,
    /// A request didn't fit its grant, or the grants don't fit the budget.
    BudgetExceeded = "budget_exceeded", Accounting Fails,
    /// A provider billed more than a request's worst case, and that took the run past its budget.
    BudgetOverrun = "budget_overrun", Accounting Unproved,
    /// Arms differ in what the plan doesn't declare, or didn't start from the same state.
    Unbalanced = "unbalanced", Replay Fails,
    /// A request or a decision is not what the recorded inputs lead to.
    ReplayMismatch = "replay_mismatch", Replay Fails,
    /// A built-in score is not what its scorer gives.
    ScoreMismatch = "score_mismatch", Replay Fails,
    /// Episodes ran with a model or with tools that the preflight didn't find, or that the plan doesn't allow.
    Drift = "drift", Replay Fails,
    /// The run went on with other code, and without a waiver.
    ChangedCode = "changed_code", Replay Fails,
    /// An attempt follows no preflight that passed since the latest start or amendment.
    NoPreflight = "no_preflight", Completeness Fails,
    /// An import's rows or events are not what its original bytes give.
    ImportMismatch = "import_mismatch", Integrity Fails,
    /// A run that a fork, a rescore or a merge builds on is missing, is another one, or doesn't fit its plan.
    BadSource = "bad_source", Integrity Fails,
    /// The labels are not of the sample that the run's root gives, leave some of it out, or can't be read.
    BadLabels = "bad_labels", Completeness Fails,
    /// The registration is for another plan, or its signature or its timestamp is wrong.
    BadRegistration = "bad_registration", Registration Fails,
    /// None of the reader's roots vouches for the registration's timestamp.
    UnknownAuthority = "unknown_authority", Registration Unproved,
    /// The registry lacks the run's start or its close.
    NotInRegistry = "not_in_registry", Registration Unproved,
    /// The registry has another history of this run.
    RegistryMismatch = "registry_mismatch", Registration Fails,
    /// The registry's log is damaged, or is not a continuation of what the reader saw before.
    BadRegistry = "bad_registry", Registration Fails,
    /// A receipt or the closing is not the notary's word on this run, or the numbers don't run from 1 to its count.
    BadReceipt = "bad_receipt", Provenance Fails,
    /// The notary never gave this reply to this request.
    UnreceiptedReply = "unreceipted_reply", Provenance Fails,
    /// The notary saw a call that the journals don't have.
    UnjournaledCall = "unjournaled_call", Provenance Fails,
    /// A request was sent again although the reply to it could still be fetched.
    SecondDraw = "second_draw", Provenance Fails,
    /// The reader asked for receipts, and the run claims no notary.
    NotNotarized = "not_notarized", Provenance Unproved,
    /// The run claims a notary, but no receipts can vouch for some of its replies.
    NoReceipts = "no_receipts", Provenance Unproved,
    /// The reader doesn't trust the notary's key.
    UnknownNotary = "unknown_notary", Provenance Unproved,
    /// The notary's key is the author's own.
    OwnNotary = "own_notary", Provenance Unproved,
    /// An episode or an import follows rules that are newer than this program.
    UnknownRules = "unknown_rules", Replay Unproved,
    /// A journal has a kind of event that this program doesn't know.
    UnknownKind = "unknown_kind", Replay Unproved,
}

impl FindingCode {
    /// Whether it says only that nobody whom the reader trusts vouches for something. The run can still be read.
    pub fn is_distrust(self) -> bool {
        matches!(self, Self::UnknownSigner | Self::UnknownAuthority)
            || self.bearing() == (Property::Provenance, Verdict::Unproved)
    }
}

/// Something wrong or unproved, with its evidence.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Finding {
    /// What kind of finding.
    pub code: FindingCode,
    /// The property that it bears on.
    pub property: Property,
    /// `fails` or `unproved`.
    pub verdict: Verdict,
    /// The file, relative to the run.
    pub file: String,
    /// The event's `seq`, which is its line counted from 0.
    pub seq: Option<u64>,
    /// What is the matter.
    pub message: String,
    /// What should be there.
    pub expected: Option<Box<str>>,
    /// What is there.
    pub found: Option<Box<str>>,
    /// What the reader can do.
    pub hint: Option<Box<str>>,
}

impl Finding {
    pub(super) fn new(code: FindingCode, file: impl Into<String>, seq: Option<u64>, message: impl AsRef<str>) -> Self {
        let (property, verdict) = code.bearing();
        let message = text::shorten(message.as_ref(), 500).into_owned();
        Self { code, property, verdict, file: file.into(), seq, message, expected: None, found: None, hint: None }
    }

    pub(super) fn comparing(self, expected: impl Display, found: impl Display) -> Self {
        let short = |value: &dyn Display| Some(text::shorten(&value.to_string(), 200).into());
        Self { expected: short(&expected), found: short(&found), ..self }
    }

    pub(super) fn hint(self, hint: impl Into<Box<str>>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Parts come from the evidence, and must not be able to start a line of their own.
        let flat = |text: &str| text.replace('\n', "\\n");
        write!(f, "[{}] {}", self.code, flat(&self.file))?;
        if let Some(seq) = self.seq {
            write!(f, ", event {seq}")?;
        }
        write!(f, "\n  {}", flat(&self.message))?;
        for (label, value) in [("expected:", &self.expected), ("found:   ", &self.found), ("hint:", &self.hint)] {
            if let Some(value) = value {
                write!(f, "\n  {label} {}", flat(value))?;
            }
        }
        Ok(())
    }
}
