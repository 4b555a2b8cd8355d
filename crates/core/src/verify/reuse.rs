//! A reply that is reused costs nothing, so it must be one that an earlier attempt at the cell has paid for.

use std::collections::HashMap;

use super::journals;
use crate::{
    Result,
    event::Event,
    journal::{Digest, evidence::Evidence, layout},
    plan::CellId,
};

/// The events of an attempt's journal, as far as they can be read. Checking that journal is left to its own turn.
pub fn stored_events(evidence: &Evidence, cell: CellId, attempt: u32) -> Result<Vec<(u64, Event)>> {
    let file = layout::episode(cell, attempt);
    let Some(mut reader) = evidence.journal(&file)? else { return Ok(Vec::new()) };
    let mut events = Vec::new();
    while let Some((line, _)) = evidence.reading(&file, reader.next_line())? {
        if line.is_seal() {
            continue;
        }
        let Ok(mut event) = journals::decode(&file, &line, Event::decode) else { break };
        for payload in event.payloads_mut() {
            if evidence.fill(payload)?.is_err() {
                return Ok(events);
            }
        }
        events.push((line.seq, event));
    }
    Ok(events)
}

/// How often each reply of a cell's earlier attempts can still be reused, by the hash of its body.
pub(super) struct Reusable(HashMap<Digest, u64>);

impl Reusable {
    pub fn before(evidence: &Evidence, cell: CellId, attempt: u32) -> Result<Self> {
        let mut counts = HashMap::new();
        for earlier in 1..attempt {
            for (_, event) in stored_events(evidence, cell, earlier)? {
                if let Some(body) = event.settled_body().filter(|_| !event.is_reused()) {
                    *counts.entry(Digest::of(body)).or_default() += 1;
                }
            }
        }
        Ok(Self(counts))
    }

    /// Uses up the reply of this event, and tells whether there was one.
    pub fn take(&mut self, event: &Event) -> bool {
        let count = event.settled_body().and_then(|body| self.0.get_mut(&Digest::of(body)));
        count.filter(|count| **count > 0).map(|count| *count -= 1).is_some()
    }
}
