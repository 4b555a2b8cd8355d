//! What a reader brings from outside the run.

use std::path::PathBuf;

use super::{Finding, FindingCode, Verification, Within, check_run, registry};
use crate::{
    Result,
    journal::{Digest, Home, Trust, evidence::Evidence, layout},
    registration::Roots,
};

/// What a reader trusts, and expects of a run.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Expectations {
    /// The keys.
    pub trust: Trust,
    /// The certificates that vouch for timestamps.
    pub tsa_roots: Roots,
    /// The evidence root that the run must have, as a paper prints it.
    pub root: Option<Digest>,
    /// A clone of the registry that the run must be in.
    pub registry: Option<PathBuf>,
    /// Where the state of that registry is remembered, so that a later rewriting shows.
    pub memory: Option<Home>,
}

impl Expectations {
    /// Nothing but these keys.
    pub fn new(trust: Trust) -> Self {
        Self { trust, ..Self::default() }
    }

    pub(crate) fn check(&self, evidence: Evidence) -> Result<Verification> {
        let mut found = check_run(evidence, (&self.trust, &self.tsa_roots), Within::default())?;
        if let Some((expected, root)) = self.root.zip(found.report.root).filter(|(expected, root)| expected != root) {
            let finding = Finding::new(
                FindingCode::WrongRoot,
                layout::CHECKPOINT,
                None,
                "this is not the evidence with that root",
            );
            found.report.add(finding.comparing(expected, root));
        }
        if let Some((folder, run)) = self.registry.as_ref().zip(found.run()) {
            registry::check(&run, folder, self.memory.as_ref(), &mut found.report)?;
        }
        Ok(found)
    }
}
