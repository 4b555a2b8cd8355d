//! Entering a run in a registry.

use std::path::Path;

use sealrun_core::{
    Error, Result,
    journal::{
        checkpoint::{self, Checkpoint},
        layout,
    },
    registry::{Entry, Stage},
};
use sealrun_store::{
    keys::{Signer, Trust},
    registry::Registry,
    verify::verify,
};

/// Adds what the registry lacks of the run in `out`: its start, which must come before any attempt, and its close.
pub fn announce(out: impl AsRef<Path>, registry: &Registry, signer: &Signer) -> Result<()> {
    let refuse =
        |cause: &str| Error::new(format!("{} can't be entered in the registry: {cause}", out.as_ref().display()));
    let run = verify(&out, &Trust::only(signer.public()))?.run().filter(|run| run.key() == signer.public());
    let run = run.ok_or_else(|| refuse("it doesn't verify under your key").hint("see `audit verify`"))?;
    let created = run.created();
    let note = run.evidence().read(layout::CHECKPOINT, checkpoint::MAX_BYTES)?;
    let entry = |stage| Entry {
        checkpoint: note.as_ref().map(|note| String::from_utf8_lossy(note).into()),
        ..Entry::new(stage, run.key(), run.first_name(), created.plan, created.registration)
    };
    for stage in [Stage::Started].into_iter().chain(run.is_closed().then_some(Stage::Closed)) {
        // A copy of the run that closed otherwise is entered too, for all to see.
        let is_own = |claim: Checkpoint| stage == Stage::Started || claim.root == run.root();
        registry.add(
            signer,
            &|log| match log.of_run(run.id(), run.key(), stage).find(|(_, claim)| is_own(*claim)) {
                Some(_) => Ok(None),
                None if stage == Stage::Started && (run.attempts().next().is_some() || note.is_none()) => {
                    Err(refuse("it began outside of it, so its results may be known")
                        .hint("go on without --registry, or start a new run"))
                }
                None => Ok(Some(entry(stage))),
            },
        )?;
    }
    Ok(())
}
