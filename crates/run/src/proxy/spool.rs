//! Holding an open stream in little memory. Its events repeat nearly all of their bytes.

use std::io::Read;

use flate2::{
    Compression,
    bufread::{DeflateDecoder, DeflateEncoder},
};

const PIECE_BYTES: usize = 24 << 10;

/// The start of a stream, in compressed pieces.
#[derive(Default)]
pub struct Spool {
    pieces: Vec<Box<[u8]>>,
    bytes: usize,
}

impl Spool {
    /// Takes the first `done` bytes out of `tail` if they are many, and gives how many of them it left there.
    pub fn take(&mut self, tail: &mut Vec<u8>, done: usize) -> usize {
        if done < PIECE_BYTES {
            return done;
        }
        let mut piece = Vec::new();
        DeflateEncoder::new(&tail[..done], Compression::fast()).read_to_end(&mut piece).expect("it is all in memory");
        self.pieces.push(piece.into());
        self.bytes += done;
        *tail = tail[done..].to_vec();
        0
    }

    /// How much memory it takes.
    pub fn held_bytes(&self) -> usize {
        self.pieces.iter().map(|piece| piece.len()).sum()
    }

    /// The whole stream.
    pub fn join(&self, tail: &[u8]) -> Vec<u8> {
        let mut whole = Vec::with_capacity(self.bytes + tail.len());
        for piece in &self.pieces {
            DeflateDecoder::new(&piece[..]).read_to_end(&mut whole).expect("it was compressed here");
        }
        whole.extend_from_slice(tail);
        whole
    }
}
