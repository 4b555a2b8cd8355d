//! A range of a file, or of what a pack holds, that any number of threads can read at once.

use std::{
    fmt,
    io::{self, Read},
    ops::Range,
    sync::Arc,
};

/// Bytes that can be read from any offset.
pub trait ReadAt: Send + Sync {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
}

impl ReadAt for Vec<u8> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.get(offset as usize..).unwrap_or_default().read(buffer)
    }
}

impl From<Vec<u8>> for Slice {
    fn from(bytes: Vec<u8>) -> Self {
        let range = 0..bytes.len() as u64;
        Self::new(Arc::new(bytes), range)
    }
}

/// Reading it as a stream takes bytes off its start.
#[derive(Clone)]
pub struct Slice {
    source: Arc<dyn ReadAt>,
    range: Range<u64>,
}

impl Slice {
    pub fn new(source: Arc<dyn ReadAt>, range: Range<u64>) -> Self {
        Self { source, range }
    }

    /// Where it is in its source.
    pub fn start(&self) -> u64 {
        self.range.start
    }

    pub fn len(&self) -> u64 {
        self.range.end.saturating_sub(self.range.start)
    }

    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    /// As much of `range` as lies within it.
    pub fn part(&self, range: Range<u64>) -> Self {
        let within = |offset: u64| self.range.start + offset.min(self.len());
        Self::new(self.source.clone(), within(range.start)..within(range.end))
    }

    /// All its bytes. The caller has checked its length.
    pub fn into_bytes(mut self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.len() as usize];
        let mut filled = 0;
        while let n @ 1.. = self.read(&mut bytes[filled..])? {
            filled += n;
        }
        bytes.truncate(filled);
        Ok(bytes)
    }
}

impl ReadAt for Slice {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        match self.len().saturating_sub(offset).min(buffer.len() as u64) as usize {
            0 => Ok(0),
            room => self.source.read_at(&mut buffer[..room], self.range.start + offset),
        }
    }
}

impl Read for Slice {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_at(buffer, 0).inspect(|&n| self.range.start += n as u64)
    }
}

impl fmt::Debug for Slice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.range.fmt(f)
    }
}
