//! The writer of one attempt's journal.

use sealrun_core::{
    Error, Result,
    event::Event,
    journal::{Digest, Payload, line::Position},
};
use sealrun_store::{
    disk::{JournalFile, RunDir},
    keys::Signer,
    writer::Chain,
};

pub struct EpisodeJournal {
    dir: RunDir,
    name: String,
    /// Opened by the first commit.
    file: Option<JournalFile>,
    chain: Chain,
    /// The blobs that the open batch names.
    blobs: Vec<(Digest, Payload)>,
    sealed_bytes: u64,
}

impl EpisodeJournal {
    pub fn new(dir: RunDir, name: String, signer: Signer, position: Position) -> Self {
        Self {
            dir,
            name,
            file: None,
            chain: Chain::new(signer, position),
            blobs: Vec::new(),
            sealed_bytes: position.bytes,
        }
    }

    /// Adds an event to the open batch.
    pub fn push(&mut self, mut event: Event) {
        self.blobs.extend(
            event.payloads_mut().into_iter().filter_map(|payload| Some((payload.blob()?.blob, payload.clone()))),
        );
        self.chain.push_event(&event);
    }

    /// Seals the open batch, and returns when it and the blobs that it names are durable.
    pub async fn commit(&mut self) -> Result<()> {
        let Some(batch) = self.chain.seal() else { return Ok(()) };
        self.sealed_bytes = self.position().bytes;
        let dir = self.dir.clone();
        let name = self.name.clone();
        let file = self.file.take();
        let blobs = std::mem::take(&mut self.blobs);
        let write = tokio::task::spawn_blocking(move || {
            blobs.iter().try_for_each(|(digest, payload)| dir.put_blob(*digest, payload.bytes()))?;
            let mut file = file.map_or_else(|| dir.journal(&name), Ok)?;
            file.append(&batch).map(|()| file)
        });
        self.file =
            Some(write.await.map_err(|error| Error::new(format!("writing {} was cut short: {error}", self.name)))??);
        Ok(())
    }

    /// The size of the open batch, with its blobs.
    pub fn unsealed_bytes(&self) -> u64 {
        self.position().bytes - self.sealed_bytes
            + self.blobs.iter().map(|(_, blob)| blob.bytes().len() as u64).sum::<u64>()
    }

    pub fn position(&self) -> Position {
        self.chain.position()
    }
}
