//! Appending to a journal: lines are chained as they come, and sealed in batches.

use crate::keys::Signer;
use sealrun_core::{
    event::Journaled,
    journal::{
        Sign,
        line::{self, Position},
    },
};

/// The growing end of a journal. It makes bytes; [`disk`](crate::disk) makes them durable.
pub struct Chain {
    signer: Signer,
    position: Position,
    batch: Vec<u8>,
}

impl Chain {
    /// Goes on from `position`, which is [`Position::START`] for a new journal.
    pub fn new(signer: Signer, position: Position) -> Self {
        Self { signer, position, batch: Vec::new() }
    }

    /// Adds a line to the open batch. `data` appends its JSON object.
    pub fn push(&mut self, kind: &str, data: impl FnOnce(&mut Vec<u8>)) {
        self.push_at(&now(), kind, data);
    }

    /// Adds an event to the open batch.
    pub fn push_event(&mut self, event: &impl Journaled) {
        self.push(event.line_kind(), |out| event.write_data(out));
    }

    fn push_at(&mut self, at: &str, kind: &str, data: impl FnOnce(&mut Vec<u8>)) {
        let start = self.batch.len();
        line::write(&mut self.batch, self.position.lines, self.position.head, at, kind, data);
        self.position.advance(&self.batch[start..]);
        self.batch.push(b'\n');
    }

    /// Ends the open batch with a seal and returns its bytes, or `None` if it is empty.
    pub fn seal(&mut self) -> Option<Vec<u8>> {
        if self.batch.is_empty() {
            return None;
        }
        let Position { identity, head, lines, .. } = self.position;
        let at = now();
        let signature = self.signer.sign(line::seal_message(identity, lines, head, &at).as_bytes());
        self.push_at(&at, line::SEAL, |out| out.extend(line::seal_data(&signature).bytes()));
        Some(std::mem::take(&mut self.batch))
    }

    /// How many bytes the open batch has.
    pub fn unsealed_bytes(&self) -> usize {
        self.batch.len()
    }

    /// The position after every line so far, sealed or not.
    pub fn position(&self) -> Position {
        self.position
    }
}

fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}
