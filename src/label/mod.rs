//! Having a sample of a run labelled, and sealing the labels.
//!
//! ```text
//! work      the sample's cells, and their labels so far, which `progress` keeps in a file
//! site      the page on which raters label them
//! sheet     the same as a spreadsheet
//! ```

mod progress;
mod sheet;
mod site;
mod work;

pub use work::Work;

use std::path::Path;

use crate::import::seal;
use sealrun_core::{
    Error, Result,
    event::{Labelled, Origin, RunClosed, RunCreated},
    journal::{Digest, FORMAT, layout},
    json,
    plan::Rules,
};
use sealrun_run::revision;
use sealrun_store::{
    device::Device,
    disk::{self, RunDir},
    keys::{Signer, Trust},
    random,
    verify::verify,
};

impl Work {
    /// Writes a new run at `out`, which holds the labelled run and the labels. It appears whole or not at all.
    pub fn seal(&self, signer: &Signer, out: &Path) -> Result<()> {
        RunDir::check_unused(out)?;
        let labels = json::to_vec(&self.finished()?);
        let source = &self.run;
        let run = random::run_id();
        let created = RunCreated {
            format: FORMAT,
            rules: Rules::CURRENT,
            key: signer.public(),
            run,
            plan: source.plan_hash(),
            registration: None,
            origin: Origin::Imported,
            shard: None,
            notary: None,
            salt: random::salt(),
        };
        let labelled = Labelled {
            run: source.id(),
            root: source.root(),
            labels: Digest::of(&labels),
            revision: revision::of_program(),
            salt: random::salt(),
        };
        let closed = RunClosed { scored: 0, unscored: 0, reason: None, salt: random::salt() };
        disk::publish(out, |draft| {
            let dir = RunDir::existing(draft, Device::default());
            dir.embed(source.evidence(), &mut source.kept_files(), &layout::source(source.id()))?;
            seal(&dir, (run, signer), &[labels], [created.into(), labelled.into(), closed.into()])?;
            // The copy is what is checked, so a run that has changed meanwhile can't slip through.
            let copy = verify(draft, &Trust::default())?;
            let findings = || sealrun_report::findings(&copy.report.findings);
            copy.run()
                .map(drop)
                .ok_or_else(|| Error::new(format!("the sealed labels don't verify\n{}", findings())).of_evidence())
        })
    }
}
