//! Sealing the logs of another harness.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
};

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;
use sha2::{Digest as _, Sha256};

use super::{BATCH_BYTES, LogFiles, discover::open, seal};
use sealrun_analysis::analysis;
use sealrun_analysis::analysis::SampleTable;
use sealrun_core::{
    Error, Result,
    event::{LogFormat, LogsImported, Origin, Original, RunClosed, RunCreated, RunEvent, SampleSealed},
    imported::{Entry, OriginalFiles},
    journal::{
        Digest, FORMAT, RunId, layout,
        line::{MAX_LINE_BYTES, Position},
        slice::Slice,
    },
    json,
    plan::{AnalysisPlan, Plan},
    text,
    verify::{Audit, Stamp},
};
use sealrun_import::log::{self, Originals};
use sealrun_run::{revision, study::LogStudy};
use sealrun_store::{
    device::Device,
    disk::{self, RunDir},
    keys::Signer,
    random,
    secrets::mask::Masker,
    writer::Chain,
};

/// What `audit import --json` prints for logs.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ImportSummary {
    /// The new run's id.
    pub run: RunId,
    /// The harness.
    pub harness: LogFormat,
    /// The files that it keeps.
    pub files: u64,
    /// What the folders also hold, and it doesn't keep.
    pub skipped: Vec<String>,
    /// Each file that it went on without, and why that can't be read.
    pub broken: Vec<String>,
    /// Each score or label whose column has another name than the logs give it, in words.
    pub renamed: Vec<String>,
    /// The logs' samples, and those that they name and lack.
    pub cells: u64,
    /// Those that ended in an outcome.
    pub scored: u64,
    /// What the logs say of themselves, against what their rows give.
    pub audit: Audit,
    /// What a reader should know of the logs.
    pub stamps: Vec<Stamp>,
}

/// Seals logs into a new run at `out`, which appears whole or not at all, and audits them.
pub fn logs(
    files: &LogFiles,
    study: Option<&LogStudy>,
    signer: &Signer,
    out: impl AsRef<Path>,
) -> Result<ImportSummary> {
    RunDir::check_unused(out.as_ref())?;
    let plan = study.map_or_else(|| Plan::of_logs(files.name.clone(), AnalysisPlan::default()), |it| it.plan().clone());
    let blob = plan.to_bytes();
    let masker = Masker::of_surroundings();
    let key = signer.public();
    let run = random::run_id();
    let origin = Origin::Imported;
    let salt = random::salt();
    let created = RunCreated {
        format: FORMAT,
        rules: plan.study.rules,
        key,
        run,
        plan: Digest::of(&blob),
        registration: None,
        origin,
        shard: None,
        notary: None,
        salt,
    };
    disk::publish(out.as_ref(), |draft| {
        let dir = RunDir::existing(draft, Device::default());
        let kept: Vec<_> = files.files.par_iter().enumerate().map(|(n, file)| keep(&dir, n, file, &masker)).collect();
        let originals = kept.into_iter().collect::<Result<Vec<_>>>()?;
        let mut list = Vec::new();
        originals.iter().for_each(|original| list.extend(json::to_vec(original).into_iter().chain(*b"\n")));
        if let Some(name) = masker.find(&blob).or(masker.find(&list)) {
            return Err(
                Error::new(format!("the study or a file's name holds the value of {name}")).hint("take the secret out")
            );
        }
        // The copies are read, so that a log which is still being written gives the events of the bytes that are kept.
        let copy = |n: usize| open(&draft.join(layout::blob(originals[n].sha256)));
        let find_secret = |bytes: &[u8]| masker.find(bytes).map(str::to_owned);
        let copies = Originals::new(OriginalFiles {
            list: &originals,
            open: &copy,
            rules: created.rules,
            fields: files.fields(),
        })
        .refusing_secrets(&find_secret);
        let read = log::read(files.format, &copies, |entry| write(&dir, (&created, signer), entry));
        let (samples, sealed) = read.map_err(|error| files.explain(error))?;
        if let Some(study) = study {
            analysis::settle_on_logs(&samples, plan.study.analysis.clone()).map_err(|found| study.refuse(&found))?;
        }
        let harness = files.format;
        let revision = revision::of_program();
        let imported = LogsImported {
            harness,
            rules: created.rules.into(),
            originals: Digest::of(&list),
            fields: files.fields().cloned().map(Box::new),
            revision,
            salt: random::salt(),
        };
        let scored = samples.rows.iter().filter(|row| row.is_scored()).count() as u64;
        let closed =
            RunClosed { scored, unscored: samples.rows.len() as u64 - scored, reason: None, salt: random::salt() };
        let opening = [created.clone().into(), imported.into()].into_iter();
        seal(
            &dir,
            (run, signer),
            &[blob, list],
            opening.chain(sealed.into_iter().map(RunEvent::from)).chain([closed.into()]),
        )?;
        Ok(ImportSummary {
            run,
            harness,
            files: originals.len() as u64,
            skipped: files.skipped().iter().map(|path| path.display().to_string()).collect(),
            broken: files.broken().to_vec(),
            renamed: SampleTable::new(&samples).renamings(),
            cells: samples.rows.len() as u64,
            scored,
            stamps: Stamp::of_samples(&samples),
            audit: samples.audit,
        })
    })
}

/// Hashes what it passes on, and looks for secrets in it.
struct Watched<'a> {
    source: Slice,
    hasher: Sha256,
    masker: &'a Masker,
    /// The end of what has passed, in which a secret may begin.
    window: Vec<u8>,
    secret: Option<&'a str>,
}

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let n = self.source.read(buffer)?;
        self.hasher.update(&buffer[..n]);
        self.window.drain(..self.window.len().saturating_sub(self.masker.longest()));
        self.window.extend_from_slice(&buffer[..n]);
        self.secret = self.secret.or(self.masker.find(&self.window));
        Ok(n)
    }
}

/// Copies the `n`th file to its blob.
fn keep(dir: &RunDir, n: usize, (name, path): &(String, PathBuf), masker: &Masker) -> Result<Original> {
    let source = open(path)?;
    let partial = format!("{}/{n}{}", layout::BLOBS, layout::PARTIAL);
    let bytes = source.len();
    let window = Vec::new();
    let mut watched = Watched { source, hasher: Sha256::new(), masker, window, secret: None };
    dir.put_unsynced(&partial, &mut io::BufReader::with_capacity(256 << 10, &mut watched))?;
    if !watched.source.is_empty() {
        return Err(Error::new("it was cut while it was read").at(path, None).hint("wait for the harness to end"));
    }
    watched.secret.map_or(Ok(()), |secret| Err(Originals::refuse_secret(path, secret)))?;
    let sha256 = watched.hasher.into();
    dir.rename_unsynced(&partial, &layout::blob(sha256)).map(|()| Original { path: name.clone(), sha256, bytes })
}

/// Writes a sample's journal.
fn write(dir: &RunDir, (created, signer): (&RunCreated, &Signer), entry: Entry) -> Result<SampleSealed> {
    let cell = entry.cell;
    let attempt = entry.attempt;
    let file = entry.file.clone();
    let id = entry.id.clone();
    let mut chain = Chain::new(signer.clone(), Position::START);
    let mut batches = Vec::new();
    for event in entry.into_events(created) {
        let before = chain.unsealed_bytes();
        chain.push_event(&event);
        if chain.unsealed_bytes() - before > MAX_LINE_BYTES {
            let cause = format!("a `{}` of the sample `{}` has more than 16 MiB", event.kind(), text::shorten(&id, 80));
            return Err(Error::new(cause).at(Path::new(&file), None).hint("leave that sample out"));
        }
        batches.extend((chain.unsealed_bytes() >= BATCH_BYTES).then(|| chain.seal()).flatten());
    }
    batches.extend(chain.seal());
    let Position { lines, head, .. } = chain.position();
    let bytes = batches.concat();
    dir.put_unsynced(&layout::episode(cell, attempt), &mut &bytes[..])?;
    Ok(SampleSealed { cell, attempt, lines, head, salt: random::salt() })
}
