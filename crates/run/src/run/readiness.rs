//! What a dry run checks on this machine: that the study's keys, programs and mounts are there.

use std::path::Path;

use super::{Extensions, notarizing, world::World};
use crate::{
    notary::Notary,
    process,
    study::{Connection, Study},
};
use sealrun_core::{Result, plan::ModelSource};
use sealrun_store::{keys::Signer, random};

/// Gives the error with which a run into `out` would fail to start. It starts a sandbox, but none of the study's
/// programs, and it sends no request but one that asks the notary for its providers.
pub async fn check_readiness(study: &Study, out: Option<&Path>, notary: Option<&Notary>) -> Result<()> {
    let dir = study.dir();
    // Nothing is signed, so the user's key is neither read nor made.
    let signer = Signer::generate();
    let place = (random::run_id(), out.unwrap_or(&dir));
    let witness = notarizing::meet(notary, study, place.0, Default::default()).await?;
    let mut world =
        World::new(study, place, &signer, &Extensions::default(), study.plan().to_bytes().as_slice(), witness)?;
    let found = world.toolbox.find_programs(study).await;
    world.toolbox.close(false).await;
    found?;
    for (name, (model, connection)) in &study.connections {
        let (ModelSource::Worker { program, .. }, Connection::Worker { python, .. }) = (&model.source, connection)
        else {
            continue;
        };
        let program = program.as_ref().map_or(python, |program| &program.command).first();
        if let Some(program) = program.filter(|program| process::find(program, &dir).is_none()) {
            let problem = format!("runs `{program}`, and there is no such program");
            return Err(study.error(&["models", name], &problem, "install it, or give its path"));
        }
    }
    Ok(())
}
