//! Verifying a run that lies on a disk. This reads files and nothing else: it writes nothing, runs no command and opens
//! no socket.

use std::path::{Path, PathBuf};

use sealrun_analysis::Verification;
use sealrun_core::{
    Result,
    journal::{Digest, RunId, evidence::Evidence},
    verify::{self, Begun, Expected, Notes, Plugins},
};

use crate::{
    files,
    keys::{Home, Roots, Trust},
    registry::{memory, read_log},
};

/// The importers and the signature algorithms of this program.
pub const PLUGINS: Plugins =
    Plugins { importer: &sealrun_import::Importers, signatures: webpki::ALL_VERIFICATION_ALGS };

/// Checks the run in the folder or the pack `run`. An error means that it could not be read at all.
pub fn verify(run: impl AsRef<Path>, trust: &Trust) -> Result<Verification> {
    verify_with(run, &Expectations::new(trust.clone()))
}

/// The same for a reader who also has roots for timestamps, an evidence root, or a registry.
pub fn verify_with(run: impl AsRef<Path>, expected: &Expectations) -> Result<Verification> {
    expected.check(files::open_run(run.as_ref())?)
}

/// What a reader trusts, and expects of a run.
#[derive(Debug, Clone, Default)]
pub struct Expectations {
    /// The keys.
    pub trust: Trust,
    /// The certificates that vouch for timestamps.
    pub tsa_roots: Roots,
    /// The evidence root that the run must have, as a paper prints it.
    pub root: Option<Digest>,
    /// The notaries that may vouch for replies. If there is any, one must.
    pub notaries: Trust,
    /// A clone of the registry that the run must be in.
    pub registry: Option<PathBuf>,
    /// Where [`Expectations::remember_registry`] has kept what the registry held, so that a rewriting shows.
    pub memory: Option<Home>,
}

impl Expectations {
    /// Nothing but these keys.
    pub fn new(trust: Trust) -> Self {
        Self { trust, ..Self::default() }
    }

    /// Verifies a run that has been opened.
    pub fn check(&self, evidence: Evidence) -> Result<Verification> {
        self.finish(Begun::read_with_plan(evidence)?, &Notes::default())
    }

    /// Goes on from the reading of `run.jsonl`. Journals that `notes` cover are not read.
    #[doc(hidden)]
    pub fn finish(&self, begun: Begun, notes: &Notes) -> Result<Verification> {
        let notaries = &Vec::from_iter(self.notaries.iter());
        let expected = Expected { keys: &self.trust, tsa_roots: &self.tsa_roots.0, root: self.root, notaries };
        let mut checked = verify::check_with_notes(begun, expected, PLUGINS, notes)?;
        if let Some((folder, run)) = self.registry.as_ref().zip(checked.run()) {
            let log = read_log(folder)?;
            let rewriting = match (&self.memory, &log) {
                (Some(home), Ok(log)) => memory::rewriting(home, folder, log, Some(run.id()))?,
                _ => None,
            };
            checked.compare_with_registry(log, rewriting)?;
        }
        Ok(checked.into())
    }

    /// Keeps what the registry holds now in `memory`, after this run was looked up in it. A log that is damaged or
    /// rewritten is not kept. Without a `registry` or a `memory`, this does nothing.
    pub fn remember_registry(&self, run: RunId) -> Result<()> {
        if let Some((folder, home)) = self.registry.as_ref().zip(self.memory.as_ref())
            && let Ok(log) = read_log(folder)?
        {
            memory::remember(home, folder, &log, Some(run))?;
        }
        Ok(())
    }
}
