//! Reading a journal from untrusted bytes.
//!
//! The reader hands out a batch's lines once the batch's seal has been read and the chain holds up
//! to it. Only the last seal's signature is checked, since it covers the whole chain, so what was
//! handed out counts only when [`Reader::finish`] reports no [`Damage`].
//!
//! A crash can leave the last batch in any state: cut short, or with holes where pages were not
//! written. That is a *torn* tail, and the journal stands up to the seal before it. A batch is
//! begun only after the one before is durable, so a flaw with anything after its batch's seal is
//! damage.

use std::{
    collections::VecDeque,
    io::{self, BufRead, Read},
    ops::Range,
};

use serde::Deserialize;

use super::{
    Digest, PublicKey,
    line::{self, Line, MAX_BATCH_BYTES, MAX_LINE_BYTES, Position},
};

/// Most batches are no larger.
const USUAL_BATCH_BYTES: usize = 8192;

/// What the first line of every journal holds, in every format version.
#[derive(Debug, Clone, Copy, Deserialize)]
pub struct Binding {
    pub format: u32,
    pub key: PublicKey,
}

/// What is wrong with a line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Flaw {
    /// The file ends inside a line, or after lines that no seal covers.
    Unsealed,
    Malformed {
        carriage_return: bool,
    },
    TooLong,
    Sequence {
        found: u64,
    },
    /// The line doesn't hash to what the next one holds as `prev`.
    Chain {
        expected: Digest,
        found: Digest,
    },
    /// The first line names no format and key.
    Unbound,
    Signature,
}

/// The first flaw of a journal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Damage {
    pub seq: u64,
    pub flaw: Flaw,
    /// A crash during the last write could have caused it.
    pub torn: bool,
}

/// How a journal ends.
#[derive(Debug)]
pub struct End {
    /// The position after the last seal before any damage.
    pub sealed: Position,
    pub damage: Option<Damage>,
}

pub struct Reader<R> {
    source: R,
    batch: Vec<u8>,
    ready: VecDeque<(Range<usize>, Digest)>,
    sealed: Position,
    binding: Option<Binding>,
    /// The last seal.
    seal: Option<Seal>,
    every_seal: bool,
    damage: Option<Damage>,
    done: bool,
}

/// What a seal signs, and its signature.
struct Seal {
    /// Where the chain stood before it.
    place: Position,
    at: String,
    signature: [u8; 64],
}

impl<R: BufRead> Reader<R> {
    pub fn new(source: R) -> Self {
        Self {
            source,
            batch: Vec::with_capacity(USUAL_BATCH_BYTES),
            ready: VecDeque::new(),
            sealed: Position::START,
            binding: None,
            seal: None,
            every_seal: false,
            damage: None,
            done: false,
        }
    }

    /// Checks every signature, to find the first batch that a forger touched.
    pub fn checking_every_seal(self) -> Self {
        Self { every_seal: true, ..self }
    }

    /// The next line, seals included, with its hash.
    pub fn next_line(&mut self) -> io::Result<Option<(Line<'_>, Digest)>> {
        if self.ready.is_empty() && !self.done {
            self.read_batch()?;
        }
        Ok(self.ready.pop_front().and_then(|(range, hash)| Some((Line::parse(&self.batch[range])?, hash))))
    }

    /// Reads what is left, and checks the last seal.
    pub fn finish(mut self) -> io::Result<End> {
        while !self.done {
            self.read_batch()?;
        }
        let forged = self.forged_seal();
        Ok(End { sealed: self.sealed, damage: forged.or(self.damage) })
    }

    fn forged_seal(&self) -> Option<Damage> {
        let (Seal { place, at, signature }, binding) = self.seal.as_ref().zip(self.binding)?;
        let message = line::seal_message(place.identity, place.lines, place.head, at);
        let forged = !binding.key.verifies(message.as_bytes(), signature);
        forged.then_some(Damage { seq: place.lines, flaw: Flaw::Signature, torn: false })
    }

    fn read_batch(&mut self) -> io::Result<()> {
        self.batch.clear();
        self.ready.clear();
        let mut position = self.sealed;
        loop {
            let start = self.batch.len();
            let room = (MAX_LINE_BYTES + 1).min(MAX_BATCH_BYTES - start);
            let read = self.source.by_ref().take(room as u64).read_until(b'\n', &mut self.batch)?;
            if self.batch.is_empty() {
                self.done = true;
                return Ok(());
            }
            let checked = match self.batch[start..].last() {
                Some(b'\n') => self.check(start..start + read - 1, &mut position),
                _ if read == room => Err((position.lines, Flaw::TooLong)),
                _ => Err((position.lines, Flaw::Unsealed)),
            };
            match checked {
                Ok(false) => {}
                Ok(true) => {
                    self.sealed = position;
                    self.done = self.every_seal && self.forged_seal().is_some();
                    return Ok(());
                }
                Err((seq, flaw)) => {
                    let garbled = matches!(
                        flaw,
                        Flaw::Malformed { carriage_return: false } | Flaw::Chain { .. } | Flaw::Sequence { .. }
                    );
                    let torn = flaw == Flaw::Unsealed || (garbled && self.has_hole_in_last_batch(start)?);
                    self.ready.clear();
                    self.damage = Some(Damage { seq, flaw, torn });
                    self.done = true;
                    return Ok(());
                }
            }
        }
    }

    /// Checks one line and tells whether it is a seal.
    fn check(&mut self, range: Range<usize>, position: &mut Position) -> Result<bool, (u64, Flaw)> {
        let bytes = &self.batch[range.clone()];
        let seq = position.lines;
        let malformed = || (seq, Flaw::Malformed { carriage_return: bytes.ends_with(b"\r") });
        let line = Line::parse(bytes).ok_or_else(malformed)?;
        if line.seq != seq {
            return Err((seq, Flaw::Sequence { found: line.seq }));
        }
        if line.prev != position.head {
            return Err((seq.saturating_sub(1), Flaw::Chain { expected: line.prev, found: position.head }));
        }
        if seq == 0 {
            let hole = bytes.contains(&0);
            let binding = serde_json::from_slice(line.data);
            self.binding = Some(binding.map_err(|_| if hole { malformed() } else { (0, Flaw::Unbound) })?);
        }
        if line.is_seal() {
            let signature = line.signature().ok_or_else(malformed)?;
            self.seal = Some(Seal { place: *position, at: line.at.into(), signature });
        }
        position.advance(bytes);
        self.ready.push_back((range, position.head));
        Ok(line.is_seal())
    }

    /// Whether the flawed batch has unwritten bytes, which read as zeros, and nothing follows its
    /// seal. The flaw showed in the line that starts at `start`.
    fn has_hole_in_last_batch(&mut self, start: usize) -> io::Result<bool> {
        let room = MAX_BATCH_BYTES + 1 - self.batch.len();
        self.source.by_ref().take(room as u64).read_to_end(&mut self.batch)?;
        let mut lines = self.batch[start..].split_inclusive(|&byte| byte == b'\n');
        lines.find(|bytes| Line::parse(bytes.trim_ascii_end()).is_some_and(|line| line.is_seal()));
        Ok(self.batch.len() <= MAX_BATCH_BYTES && lines.next().is_none() && self.batch.contains(&0))
    }
}
