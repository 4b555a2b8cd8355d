//! The one writer of `run.jsonl` and its checkpoint. Events that arrive while a sync is under way
//! share the next one.

use std::{
    sync::mpsc,
    thread::JoinHandle,
    time::{Duration, Instant},
};

use tokio::sync::oneshot;

use sealrun_core::{
    Error, Result,
    event::RunEvent,
    journal::{Digest, RunId, checkpoint::Checkpoint, line::Position, merkle::Tree},
};
use sealrun_store::{
    disk::{JournalFile, RunDir},
    keys::Signer,
    writer::Chain,
};

/// A checkpoint costs two more syncs, so an open run's may be this far behind.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);

pub struct RunJournal {
    requests: Option<mpsc::Sender<Request>>,
    writer: Option<JoinHandle<()>>,
}

struct Request {
    events: Vec<RunEvent>,
    checkpoint: bool,
    /// Gets the Merkle root once the events are durable.
    done: oneshot::Sender<Result<Digest>>,
}

struct Writer {
    dir: RunDir,
    file: JournalFile,
    chain: Chain,
    tree: Tree,
    signer: Signer,
    run: RunId,
    checkpointed: Instant,
}

impl RunJournal {
    /// Goes on from `position`; `tree` holds the lines before it.
    pub fn start(dir: RunDir, file: JournalFile, signer: Signer, run: RunId, position: Position, tree: Tree) -> Self {
        let (requests, inbox) = mpsc::channel();
        let writer = Writer {
            dir,
            file,
            chain: Chain::new(signer.clone(), position),
            tree,
            signer,
            run,
            checkpointed: Instant::now(),
        };
        Self { requests: Some(requests), writer: Some(std::thread::spawn(move || writer.serve(&inbox))) }
    }

    /// Takes the event's place in the journal at once. The result is ready when it is durable.
    pub fn append<E: Into<RunEvent>>(&self, event: E) -> impl Future<Output = Result<()>> + use<E> {
        let durable = self.request(vec![event.into()], false);
        async { durable.await.map(drop) }
    }

    /// Returns the Merkle root, when the events and a checkpoint that covers them are durable.
    pub async fn append_checkpointed(&self, events: Vec<RunEvent>) -> Result<Digest> {
        self.request(events, true).await
    }

    fn request(&self, events: Vec<RunEvent>, checkpoint: bool) -> impl Future<Output = Result<Digest>> + use<> {
        let (done, result) = oneshot::channel();
        // If the writer is gone, `done` is dropped, which the wait below reports.
        let _ = self.requests.as_ref().map(|requests| requests.send(Request { events, checkpoint, done }));
        async { result.await.unwrap_or_else(|_| Err(Error::new("the writer of run.jsonl has stopped"))) }
    }
}

impl Drop for RunJournal {
    /// Waits for the writer, so that nothing is written after the run's lock is given up.
    fn drop(&mut self) {
        self.requests = None;
        let _ = self.writer.take().map(JoinHandle::join);
    }
}

impl Writer {
    fn serve(mut self, inbox: &mpsc::Receiver<Request>) {
        let mut result = Ok(self.tree.root());
        while let Ok(first) = inbox.recv() {
            let batch: Vec<_> = std::iter::once(first).chain(inbox.try_iter()).collect();
            // After a failed write the file's end is unknown, so nothing more may follow it.
            result = result.and_then(|_| self.write(&batch));
            batch.into_iter().for_each(|request| drop(request.done.send(result.clone())));
        }
    }

    fn write(&mut self, batch: &[Request]) -> Result<Digest> {
        batch.iter().flat_map(|request| &request.events).for_each(|event| self.chain.push_event(event));
        if let Some(bytes) = self.chain.seal() {
            self.file.append(&bytes)?;
            bytes[..bytes.len() - 1].split(|&byte| byte == b'\n').for_each(|line| self.tree.push(line));
        }
        let checkpoint = Checkpoint { run: self.run, size: self.tree.size(), root: self.tree.root() };
        if batch.iter().any(|request| request.checkpoint) || self.checkpointed.elapsed() >= CHECKPOINT_INTERVAL {
            self.dir.put_checkpoint(&checkpoint.sign(&self.signer))?;
            self.checkpointed = Instant::now();
        }
        Ok(checkpoint.root)
    }
}
