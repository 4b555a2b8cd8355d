//! Reading a journal again after it was verified. If it has changed since, that is an error, and
//! what was read must be thrown away.

use std::ops::{ControlFlow, Range};

use super::{Attempt, Contents, attempts::Journal};
use crate::{
    Error, Result,
    event::{Event, SampleEvent},
    imported::OriginalFiles,
    journal::{layout, line::Line},
    plan::Cell,
};

impl Contents {
    /// The journals of the cell at this index, in order.
    pub fn journals_at(&self, n: usize) -> Vec<Journal> {
        match self.imported_logs() {
            Some(logs) => logs.journals[n].clone(),
            None => self.result(n).attempts.iter().map(|attempt| Journal::of(&self.plan.cells[n], attempt)).collect(),
        }
    }

    /// How many cells have an id. The rows of a table have none.
    pub fn cell_count(&self) -> usize {
        self.samples().map_or(self.plan.cells.len(), |samples| samples.rows.len())
    }

    pub fn journals(&self) -> impl Iterator<Item = Journal> {
        (0..self.cell_count()).flat_map(|n| self.journals_at(n))
    }

    /// See [`VerifiedRun::read_ahead`](super::VerifiedRun::read_ahead).
    pub fn read_ahead(&self, cells: Range<usize>) {
        let journals = cells.flat_map(|n| self.journals_at(n));
        self.evidence.read_ahead(journals.map(|journal| (&self.holder(journal.shard).evidence, journal.file())));
    }

    fn changed(&self, file: &str) -> Error {
        Error::new("the journal has changed since it was verified").at(&self.evidence.root().join(file), None)
    }

    /// Visits each line but the seals: of a journal, or else of `run.jsonl`.
    pub fn visit_lines(&self, journal: Option<&Journal>, mut visit: impl FnMut(Line) -> Result<()>) -> Result<()> {
        if let Some(shard) = journal.and_then(|journal| self.shards.get(journal.shard as usize)) {
            return shard.contents.visit_lines(journal, visit);
        }
        let (file, sealed) = journal.map_or((layout::RUN_JOURNAL.into(), self.log.sealed), |it| (it.file(), it.sealed));
        if sealed.lines == 0 {
            return Ok(());
        }
        let mut reader = self.evidence.journal(&file)?.ok_or_else(|| self.changed(&file))?;
        while let Some((line, hash)) = self.evidence.reading(&file, reader.next_line())? {
            if line.seq + 1 == sealed.lines {
                return if hash == sealed.head { Ok(()) } else { Err(self.changed(&file)) };
            }
            if !line.is_seal() {
                visit(line)?;
            }
        }
        Err(self.changed(&file))
    }

    /// See [`VerifiedRun::visit_events`](super::VerifiedRun::visit_events).
    pub fn visit_events(
        &self,
        cell: &Cell,
        attempt: &Attempt,
        mut visit: impl FnMut(u64, Event) -> ControlFlow<()>,
    ) -> Result<()> {
        let journal = Journal::of(cell, attempt);
        let mut visiting = true;
        let holder = self.holder(attempt.shard);
        let changed = || holder.changed(&journal.file());
        holder.visit_lines(Some(&journal), |line| {
            if visiting && line.seq > 0 {
                let mut event = Event::decode(line.kind, line.data).and_then(Result::ok).ok_or_else(changed)?;
                for payload in event.payloads_mut() {
                    holder.evidence.fill(payload)?.map_err(|_| changed())?;
                }
                visiting = visit(line.seq, event).is_continue();
            }
            Ok(())
        })
    }

    /// The pictures of the imported cell at this index, each after the index of its event.
    pub fn sample_images(&self, n: usize) -> Result<Vec<(usize, String)>> {
        let Some(logs) = self.imported_logs().filter(|logs| logs.samples.rows[n].has_images()) else {
            return Ok(Vec::new());
        };
        let open = |file: usize| self.evidence.present(&layout::blob(logs.originals[file].sha256));
        let files = OriginalFiles { list: &logs.originals, open: &open, rules: logs.samples.rules, fields: None };
        logs.importer.images(files, &logs.samples.rows[n])
    }

    /// The events of an imported sample, each with its `seq`.
    pub fn sample_events(&self, journal: &Journal) -> Result<Vec<(u64, SampleEvent)>> {
        let mut events = Vec::new();
        self.visit_lines(Some(journal), |line| {
            let event = SampleEvent::decode(line.kind, line.data).and_then(Result::ok);
            events.push((line.seq, event.ok_or_else(|| self.changed(&journal.file()))?));
            Ok(())
        })?;
        Ok(events)
    }
}
