//! A run's dealings with its notary: before its first call, and as it closes.

use std::{collections::HashMap, sync::Arc};

use url::Url;

use super::reopen::Reopened;
use crate::{
    notary::{Notary, Witness, protocol},
    study::{Connection, Study},
};
use sealrun_core::{
    Error, Result,
    event::{Endpoint, Notarized, RunCreated},
    journal::{Digest, RunId},
    notary::Place,
    plan::{CellId, Rules},
    text,
};
use sealrun_store::{disk::RunDir, random};

/// Reaches the notary, if there is one, and checks that all of the study's replies can come through it.
pub async fn meet(
    notary: Option<&Notary>,
    study: &Study,
    run: RunId,
    unanswered: HashMap<(CellId, Digest), Vec<Place>>,
) -> Result<Option<Arc<Witness>>> {
    let Some(notary) = notary else { return Ok(None) };
    if study.plan().study.rules == Rules::V1 {
        return Err(Error::new("a run under rules version 1 has no notary").hint("register the study again"));
    }
    let witness = Witness::meet(notary.clone(), run, unanswered).await?;
    let is_served = |endpoint: &Endpoint| {
        Url::parse(&endpoint.base_url).is_ok_and(|url| witness.upstreams.contains(&protocol::shown_root(&url)))
    };
    let served = format!("it forwards only to {}", text::printable(&text::list(&witness.upstreams)));
    for (name, (_, connection)) in &study.connections {
        match connection {
            Connection::Live(endpoint) if is_served(endpoint) => {}
            Connection::Forwarded(both, _) if both.iter().any(is_served) => {}
            Connection::Live(_) => {
                return Err(study.error(
                    &["models", name],
                    "is at a provider that the notary lacks",
                    format!("{served}; give one as `base_url`"),
                ));
            }
            Connection::Forwarded(..) => {
                let hint = format!("{served}; put one in OPENAI_BASE_URL or ANTHROPIC_BASE_URL");
                return Err(Error::new("the program's providers are not the notary's").hint(hint));
            }
            _ => {
                let hint = "give it a provider, or leave out --notary-url";
                return Err(study.error(&["models", name], "has no server, so no notary can see its replies", hint));
            }
        }
    }
    Ok(Some(Arc::new(witness)))
}

/// The notary of a run that is opened again. It must be given exactly if the run has one.
pub async fn own_notary<'a>(opened: &Reopened, given: Option<&'a Notary>) -> Result<Option<&'a Notary>> {
    match (opened.run.created().notary, given) {
        (None, None) => Ok(None),
        (None, Some(_)) => {
            Err(opened.refuse("it began without a notary").hint("leave out --notary-url, or start a new run"))
        }
        (Some(_), None) => {
            Err(opened.refuse("it began with a notary").hint("give that one's address with --notary-url"))
        }
        (Some(key), Some(notary)) if notary.about().await?.key == key => Ok(given),
        (Some(key), Some(_)) => {
            let cause = format!("its notary has the key {}, and this one has another", key.fingerprint());
            Err(opened.refuse(&cause).hint("give the address of the notary that it began with"))
        }
    }
}

/// Ends the run's calls, stores their receipts, and gives the event that names them.
pub async fn store_receipts(notary: Option<&Notary>, created: &RunCreated, dir: &RunDir) -> Result<Option<Notarized>> {
    let Some((notary, key)) = notary.zip(created.notary) else { return Ok(None) };
    let lines = notary.receipts(created.run, key).await?;
    let receipts = Digest::of(&lines);
    dir.put_blob(receipts, &lines)?;
    Ok(Some(Notarized { receipts, salt: random::salt() }))
}

/// Tells the notary the root of the closed run, and stores its closing.
pub async fn store_closing(notary: Option<&Notary>, created: &RunCreated, dir: &RunDir, root: Digest) -> Result<()> {
    let Some((notary, key)) = notary.zip(created.notary) else { return Ok(()) };
    let run = text::shell_quote(&dir.root().to_string_lossy());
    let hint = format!("the run is safe; `audit close {run} --notary-url {}` fetches the closing", notary.address());
    let closing = notary.close(created.run, root, key).await;
    dir.put_closing(&closing.map_err(|error| error.during("for the closing of the run").hint(hint))?)
}

/// Does what a crash has left undone of a run whose journal has its close, and gives its root.
pub async fn complete_close(opened: &Reopened, notary: Option<&Notary>) -> Result<Digest> {
    let run = &opened.run;
    let root = if run.is_closed() { run.root() } else { opened.repair()?.append_checkpointed(Vec::new()).await? };
    if run.awaits_closing() {
        let notary = own_notary(opened, notary).await?;
        run.leftovers().iter().filter(|_| run.is_closed()).try_for_each(|file| opened.dir.remove(file))?;
        store_closing(notary, run.created(), &opened.dir, root).await?;
    }
    Ok(root)
}
