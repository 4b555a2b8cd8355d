//! Looking a run up in its notary's public log. A closing can't name the runs that opened after it.

use indexmap::IndexMap;
use reqwest::Method;
use schemars::JsonSchema;
use serde::Serialize;

use super::Notary;
use sealrun_core::{
    Error, Result,
    journal::{
        Digest, PublicKey,
        checkpoint::{Checkpoint, Note},
        merkle::{self, Tree},
    },
    notary::{Entry, OtherRun, PublicLog, log_id},
    verify::VerifiedRun,
};

/// No notary's log is as long.
const MAX_ENTRIES: u64 = 10_000_000;

/// What a notary's log says of a run today.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Standing {
    /// The log's checkpoint. Readers who compare theirs would notice if they were shown different logs.
    pub checkpoint: String,
    /// How many entries it has.
    pub entries: u64,
    /// The run's siblings, those that opened after its close included.
    pub siblings: Vec<OtherRun>,
}

/// Checks that the notary's log has only grown since the run closed, and lists the run's siblings in it.
pub async fn standing(run: &VerifiedRun, notary: &Notary) -> Result<Standing> {
    let closings = run.closings();
    if closings.is_empty() {
        return Err(Error::new(format!("{} has no notary's closing", run.path().display())).hint("see `audit verify`"));
    }
    let text = notary.ask(Method::GET, "log/checkpoint", Vec::new()).await?;
    let signed = closings.iter().find_map(|(key, _)| Some((*key, signed_checkpoint(&text, key)?)));
    let (key, now) =
        signed.ok_or_else(|| notary.error("has another key than this run's notary").hint("check its address"))?;
    let rewritten = || notary.error("has rewritten its log since this run closed").of_evidence();
    let entries = read_log(notary, now).await?.ok_or_else(rewritten)?;
    let own = run.own_runs();
    let mut siblings = IndexMap::new();
    for (_, closing) in closings.iter().filter(|(own, _)| *own == key) {
        let then =
            signed_checkpoint(closing.checkpoint.as_bytes(), &key).filter(|then| (1..=now.size).contains(&then.size));
        let then = then.ok_or_else(rewritten)?;
        let proof: Vec<Digest> =
            notary.ask_json(Method::GET, &format!("log/consistency/{}/{}", then.size, now.size), Vec::new()).await?;
        let follows = PublicLog(&entries[..then.size as usize]).closing(closing.checkpoint.clone());
        if !merkle::is_consistent((then.size, then.root), (now.size, now.root), &proof)
            || follows.as_ref() != Some(closing)
        {
            return Err(rewritten());
        }
        let others = PublicLog(&entries).siblings(&closing.opened).into_iter();
        siblings.extend(others.filter(|other| !own.contains(&other.run)).map(|other| (other.run, other)));
    }
    let checkpoint = String::from_utf8_lossy(&text).into();
    Ok(Standing { checkpoint, entries: now.size, siblings: siblings.into_values().collect() })
}

fn signed_checkpoint(text: &[u8], key: &PublicKey) -> Option<Checkpoint> {
    Note::parse(text).filter(|note| note.claim.run == log_id(key) && note.is_signed_by(key)).map(|note| note.claim)
}

/// The entries that a checkpoint covers, if they have its root.
async fn read_log(notary: &Notary, checkpoint: Checkpoint) -> Result<Option<Vec<Entry>>> {
    let mut tree = Tree::default();
    let mut entries = Vec::new();
    while tree.size() < checkpoint.size.min(MAX_ENTRIES) {
        let page = notary.ask(Method::GET, &format!("log/entries/{}", tree.size()), Vec::new()).await?;
        let lines = page.strip_suffix(b"\n").unwrap_or_default().split(|&byte| byte == b'\n');
        for line in lines.take((checkpoint.size - tree.size()) as usize) {
            let Ok(entry) = serde_json::from_slice(line) else { return Ok(None) };
            entries.push(entry);
            tree.push(line);
        }
    }
    Ok((tree.root() == checkpoint.root).then_some(entries))
}
