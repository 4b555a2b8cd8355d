//! What both kinds of journal have in common: decoding a line, and wording their damage.

use super::{Finding, FindingCode};
use crate::{
    Result,
    journal::{
        Digest, FORMAT,
        evidence::{BlobFlaw, Evidence},
        layout,
        line::{Line, MAX_BATCH_BYTES, MAX_LINE_BYTES},
        reader::{Binding, Damage, Flaw},
    },
    json,
    plan::Rules,
};

pub const UPGRADE: &str = "check it with a newer version of `audit`";

/// Decodes a line with a vocabulary's `decode`.
pub fn decode<T>(
    file: &str,
    line: &Line,
    decode: impl FnOnce(&str, &[u8]) -> Option<serde_json::Result<T>>,
) -> Result<T, Finding> {
    let finding = |code, message: String| Finding::new(code, file, Some(line.seq), message);
    if line.seq == 0
        && let Ok(Binding { format, .. }) = serde_json::from_slice(line.data)
        && format != FORMAT
    {
        return Err(finding(FindingCode::UnknownFormat, "this format version is unknown".into())
            .comparing(FORMAT, format)
            .hint(UPGRADE));
    }
    if line.seq == 0
        && let Ok(Versioned { rules }) = serde_json::from_slice(line.data)
    {
        known_rules(rules, file, 0)?;
    }
    if json::is_too_wide(line.data) {
        return Err(finding(FindingCode::MalformedEvent, format!("`{}` is malformed: {}", line.kind, json::TOO_WIDE)));
    }
    match decode(line.kind, line.data) {
        Some(Ok(event)) => Ok(event),
        Some(Err(error)) => {
            Err(finding(FindingCode::MalformedEvent, format!("`{}` is malformed: {}", line.kind, json::cause(&error))))
        }
        None => Err(finding(FindingCode::UnknownKind, format!("the kind `{}` is unknown", line.kind)).hint(UPGRADE)),
    }
}

/// What a first line says of its rules. Later rules may have events that this program can't decode.
#[derive(serde::Deserialize)]
struct Versioned {
    rules: u32,
}

fn known_rules(number: u32, file: &str, seq: u64) -> Result<Rules, Finding> {
    let unknown = || Finding::new(FindingCode::UnknownRules, file, Some(seq), "this rules version is unknown");
    Rules::try_from(number).map_err(|_| unknown().comparing(Rules::CURRENT, number).hint(UPGRADE))
}

/// Requires the version that an event or a plan names to be the run's.
pub fn require_rules(run: Rules, named: u32, file: &str, seq: u64) -> Result<(), Finding> {
    if known_rules(named, file, seq)? == run {
        return Ok(());
    }
    let message = "this is not the rules version that the run began with";
    Err(Finding::new(FindingCode::RunOutOfOrder, file, Some(seq), message).comparing(run, named))
}

/// Words the damage of a journal that should have none.
pub fn damage_finding(evidence: &Evidence, file: &str, damage: Damage) -> Result<Finding> {
    let mut damage = damage;
    if damage.flaw == Flaw::Signature
        && let Some(reader) = evidence.journal(file)?
    {
        damage = evidence.reading(file, reader.checking_every_seal().finish())?.damage.unwrap_or(damage);
    }
    let finding = |code, message: &str| Finding::new(code, file, Some(damage.seq), message);
    let whole = "a line that ends in a newline, in a batch that ends in a seal";
    Ok(match damage.flaw {
        Flaw::Unsealed => finding(FindingCode::ChangedJournal, "the journal was cut or added to")
            .comparing(whole, "the end of the file"),
        Flaw::Malformed { carriage_return: true } => {
            finding(FindingCode::MalformedLine, "the line ends were converted")
                .comparing("LF", "CRLF")
                .hint("copy the run again in binary mode, or check it out with its .gitattributes")
        }
        Flaw::Malformed { .. } => finding(FindingCode::MalformedLine, "this is not a journal's line")
            .comparing(r#"{"seq":…,"prev":"…","at":"…","kind":"…","data":{…}}, or a seal"#, "other bytes"),
        Flaw::TooLong => finding(FindingCode::MalformedLine, "the line or its batch is too long")
            .comparing(format!("at most {} and {} MiB", MAX_LINE_BYTES >> 20, MAX_BATCH_BYTES >> 20), "more"),
        Flaw::Unbound => finding(FindingCode::MalformedLine, "the first line binds nothing")
            .comparing("`format` and `key`", "other data"),
        Flaw::Sequence { found } => finding(FindingCode::BrokenChain, "a line was dropped, repeated or moved")
            .comparing(format!("seq {}", damage.seq), format!("seq {found}")),
        Flaw::Chain { expected, found } => finding(
            FindingCode::BrokenChain,
            "this line's hash is not the `prev` of the next: one of the two was changed",
        )
        .comparing(expected, found),
        Flaw::Signature => {
            finding(FindingCode::BadSignature, "the batch that ends here was changed, and its chain computed again")
                .comparing("a signature by the key in the first line", "a signature that doesn't verify")
        }
    })
}

pub fn torn_finding(file: &str, seq: u64) -> Finding {
    Finding::new(FindingCode::TornTail, file, Some(seq), "from here on no seal covers the journal, as after a crash")
        .hint("`audit run --resume` goes on from the last seal")
}

pub fn blob_finding(digest: Digest, flaw: &BlobFlaw) -> Finding {
    let finding = |code, message| Finding::new(code, layout::blob(digest), None, message);
    match *flaw {
        BlobFlaw::Missing => missing(FindingCode::MissingFile, &layout::blob(digest), "the evidence names this blob"),
        BlobFlaw::TooLarge { limit } => finding(FindingCode::ChangedBlob, "the blob is too large")
            .comparing(format!("at most {limit} bytes"), "more"),
        BlobFlaw::Changed { found } => {
            finding(FindingCode::ChangedBlob, "the blob doesn't hash to its name").comparing(digest, found)
        }
        BlobFlaw::WrongSize { expected, found } => {
            finding(FindingCode::ChangedBlob, "an event gives the blob another size").comparing(expected, found)
        }
    }
}

pub fn missing(code: FindingCode, file: &str, why: &str) -> Finding {
    Finding::new(code, file, None, format!("{why}, and it is not there")).comparing("a file", "none")
}
