//! A run as one file, in zstd's seekable format.
//!
//! Decompressed, a pack is a listing and then the files' bytes, one after the other:
//!
//! ```text
//! sealrun pack 1\n
//! <bytes> <path>\n     for each file
//! \n
//! ```
//!
//! Each frame holds 1 MiB of that, and the last holds the rest. A skippable frame at the end gives
//! each frame's size. There is no time, owner or mode, so the same files give the same pack.

use std::{
    collections::{BTreeMap, VecDeque},
    io::{self, BufRead, BufReader, Read, Write},
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

use rayon::prelude::*;

use super::slice::{ReadAt, Slice};

const TITLE: &str = "sealrun pack ";
const VERSION: &str = "1";
const FRAME_BYTES: u64 = 1 << 20;
const ZSTD_MAGIC: u32 = 0xFD2F_B528;
const TABLE_MAGIC: u32 = 0x184D_2A5E;
const FOOTER_MAGIC: u32 = 0x8F92_EAB1;
/// The number of frames, a byte of flags, and the magic number.
const FOOTER_BYTES: u64 = 9;
/// How many frames are kept decompressed, and at most how many are compressed at once.
const FRAMES_AT_HAND: usize = 16;
const MAX_LINE_BYTES: u64 = 4096;

/// Each file's place among the decompressed bytes.
pub type Listing = BTreeMap<String, Slice>;

/// Makes one zstd frame of these bytes. The caller brings zstd, since its library is written in C.
pub type Compress = fn(&[u8]) -> io::Result<Vec<u8>>;
/// Gives the bytes of one zstd frame, which may be at most so many.
pub type Decompress = fn(&[u8], usize) -> io::Result<Vec<u8>>;

/// Whether a pack of this size holds more than it may.
fn is_bomb(plain_bytes: u64, packed_bytes: u64) -> bool {
    plain_bytes > packed_bytes.saturating_mul(1000).max(1 << 30)
}

/// Whether a path can be unpacked anywhere without leaving its folder or passing for a file of Git's.
fn is_plain(path: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    path.split('/').all(|part| !part.is_empty() && !part.starts_with('.') && part.bytes().all(allowed))
}

fn damaged(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}

/// Writes files of these paths and sizes, and gives the pack's size. `open` gives the file of each index in turn.
pub fn write(
    files: &[(&str, u64)],
    mut open: impl FnMut(usize) -> io::Result<Slice>,
    compress: Compress,
    out: &mut impl Write,
) -> io::Result<u64> {
    let mut frames = Frames { out, compress, pending: Vec::new(), sizes: Vec::new() };
    writeln!(frames, "{TITLE}{VERSION}")?;
    files.iter().try_for_each(|(path, bytes)| writeln!(frames, "{bytes} {path}"))?;
    writeln!(frames)?;
    for (n, (path, bytes)) in files.iter().enumerate() {
        if io::copy(&mut open(n)?.part(0..*bytes), &mut frames)? != *bytes {
            return Err(io::Error::other(format!("{path} changed while it was packed")));
        }
    }
    frames.flush()?;
    let count = frames.sizes.len() as u32;
    let sum = |side| frames.sizes.iter().map(move |it| u64::from(it[side])).sum();
    let mut table = [TABLE_MAGIC, 8 * count + FOOTER_BYTES as u32].map(u32::to_le_bytes).concat();
    table.extend(frames.sizes.iter().flatten().chain([&count]).flat_map(|number| number.to_le_bytes()));
    table.extend([0].into_iter().chain(FOOTER_MAGIC.to_le_bytes()));
    let packed: u64 = table.len() as u64 + sum(0);
    let plain: u64 = sum(1);
    if is_bomb(plain, packed) {
        return Err(io::Error::other("it shrinks more than a thousandfold, so a reader would take it for a bomb"));
    }
    frames.out.write_all(&table).map(|()| packed)
}

struct Frames<'a, W> {
    out: &'a mut W,
    compress: Compress,
    pending: Vec<u8>,
    /// Each frame's size, compressed and not.
    sizes: Vec<[u32; 2]>,
}

impl<W: Write> Write for Frames<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let full = FRAMES_AT_HAND.min(4 * rayon::current_num_threads()) * FRAME_BYTES as usize;
        let taken = bytes.len().min(full - self.pending.len());
        self.pending.extend_from_slice(&bytes[..taken]);
        if self.pending.len() == full {
            self.flush()?;
        }
        Ok(taken)
    }

    /// Ends the frames that are pending, of which only the pack's last may be short.
    fn flush(&mut self) -> io::Result<()> {
        let compress_frame = self.compress;
        let compress = |plain: &[u8]| Ok((compress_frame(plain)?, plain.len()));
        let frames: io::Result<Vec<_>> = self.pending.par_chunks(FRAME_BYTES as usize).map(compress).collect();
        for (frame, plain) in frames? {
            self.out.write_all(&frame)?;
            self.sizes.push([frame.len() as u32, plain as u32]);
        }
        self.pending.clear();
        Ok(())
    }
}

/// Whether a file begins as a pack does.
pub fn is_zstd(file: &Slice) -> bool {
    file.part(0..4).into_bytes().is_ok_and(|start| start == ZSTD_MAGIC.to_le_bytes())
}

/// Reads a pack's table of frames and its listing. An error of the kind `InvalidData` says what is wrong with it.
pub fn open(file: Slice, decompress: Decompress) -> io::Result<Listing> {
    let packed = file.len();
    let (frames, plain) = read_table(&file)?;
    if is_bomb(plain, packed) {
        return Err(damaged("it would grow more than a thousandfold and past 1 GiB, as a decompression bomb does"));
    }
    let stream = Slice::new(Arc::new(Stream { file, decompress, frames, plain, at_hand: Mutex::default() }), 0..plain);
    // Names are hashes, which don't compress, so a true listing is never much larger than its pack.
    let mut lines = BufReader::new(stream.part(0..packed.saturating_mul(20).max(FRAME_BYTES)));
    let mut offset = 0;
    let mut next = || {
        let mut line = Vec::new();
        offset += lines.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64;
        let text = line.strip_suffix(b"\n").and_then(|line| str::from_utf8(line).ok());
        io::Result::Ok(text.map(str::to_owned))
    };
    match next()?.as_deref().and_then(|title| title.strip_prefix(TITLE)) {
        Some(VERSION) => {}
        Some(_) => return Err(damaged("its version is newer than this program")),
        None => return Err(damaged("it is a zstd file with other contents")),
    }
    let mut entries = Vec::new();
    let malformed = || damaged("its listing is malformed");
    while let line = next()?.ok_or_else(malformed)?
        && !line.is_empty()
    {
        let entry = line.split_once(' ').and_then(|(bytes, path)| Some((bytes.parse::<u64>().ok()?, path.to_owned())));
        entries.push(entry.filter(|(_, path)| is_plain(path)).ok_or_else(malformed)?);
    }
    let mut listing = Listing::new();
    for (bytes, path) in entries {
        let end = offset.checked_add(bytes).ok_or_else(malformed)?;
        if listing.insert(path, stream.part(offset..end)).is_some() {
            return Err(damaged("it lists a file twice"));
        }
        offset = end;
    }
    if offset == plain { Ok(listing) } else { Err(damaged("its listing doesn't add up to its contents")) }
}

/// Each frame's place in the file, and how many bytes they all hold.
fn read_table(file: &Slice) -> io::Result<(Vec<Range<u64>>, u64)> {
    let cut = || damaged("it is cut short, or is a zstd file with other contents");
    let word = |bytes: &[u8], at: usize| u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]]);
    let footer = file.part(file.len().checked_sub(FOOTER_BYTES).ok_or_else(cut)?..file.len()).into_bytes()?;
    if footer.len() as u64 != FOOTER_BYTES || footer[4] != 0 || word(&footer, 5) != FOOTER_MAGIC {
        return Err(cut());
    }
    let count = u64::from(word(&footer, 0));
    let start = file.len().checked_sub(8 + 8 * count + FOOTER_BYTES).ok_or_else(cut)?;
    let table = file.part(start..file.len() - FOOTER_BYTES).into_bytes()?;
    let mut holds = table.len() as u64 == 8 + 8 * count
        && (word(&table, 0), u64::from(word(&table, 4))) == (TABLE_MAGIC, 8 * count + FOOTER_BYTES);
    let mut frames = Vec::new();
    let mut offset = 0;
    let mut plain = 0;
    for entry in table.chunks_exact(8).skip(1) {
        let [packed, size] = [0, 4].map(|at| u64::from(word(entry, at)));
        holds &= plain % FRAME_BYTES == 0 && (1..=FRAME_BYTES).contains(&size) && packed <= 2 * FRAME_BYTES;
        frames.push(offset..offset + packed);
        offset += packed;
        plain += size;
    }
    if holds && offset == start { Ok((frames, plain)) } else { Err(damaged("its table of frames is damaged")) }
}

/// The decompressed bytes.
struct Stream {
    file: Slice,
    decompress: Decompress,
    frames: Vec<Range<u64>>,
    plain: u64,
    /// The latest used is last.
    at_hand: Mutex<VecDeque<(u64, Arc<Vec<u8>>)>>,
}

impl Stream {
    fn frame(&self, n: u64) -> io::Result<Arc<Vec<u8>>> {
        let at_hand = || self.at_hand.lock().unwrap_or_else(PoisonError::into_inner);
        let known = at_hand().iter().find(|(known, _)| *known == n).map(|(_, frame)| frame.clone());
        let frame = known.map_or_else(|| self.read_frame(n).map(Arc::new), Ok)?;
        let mut frames = at_hand();
        frames.retain(|(known, _)| *known != n);
        frames.push_back((n, frame.clone()));
        if frames.len() > FRAMES_AT_HAND {
            frames.pop_front();
        }
        Ok(frame)
    }

    fn read_frame(&self, n: u64) -> io::Result<Vec<u8>> {
        let size = FRAME_BYTES.min(self.plain - n * FRAME_BYTES) as usize;
        let packed = self.file.part(self.frames[n as usize].clone()).into_bytes()?;
        let frame = (self.decompress)(&packed, size).ok().filter(|frame| frame.len() == size);
        frame.ok_or_else(|| damaged(format!("frame {n} of the pack is damaged")))
    }
}

impl ReadAt for Stream {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        (&self.frame(offset / FRAME_BYTES)?[(offset % FRAME_BYTES) as usize..]).read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slice(bytes: &[u8]) -> Slice {
        bytes.to_vec().into()
    }

    fn compress(plain: &[u8]) -> io::Result<Vec<u8>> {
        let mut compressor = zstd::bulk::Compressor::new(1)?;
        compressor.include_checksum(true)?;
        compressor.compress(plain)
    }

    fn pack(files: &[(&str, Vec<u8>)]) -> Vec<u8> {
        let listed: Vec<_> = files.iter().map(|(path, bytes)| (*path, bytes.len() as u64)).collect();
        let mut out = Vec::new();
        assert_eq!(write(&listed, |n| Ok(slice(&files[n].1)), compress, &mut out).unwrap(), out.len() as u64);
        out
    }

    fn unpack(bytes: &[u8]) -> io::Result<Vec<(String, Vec<u8>)>> {
        open(slice(bytes), zstd::bulk::decompress)?
            .into_iter()
            .map(|(path, file)| Ok((path, file.into_bytes()?)))
            .collect()
    }

    #[test]
    fn files_come_back_whole_across_frames() {
        let long: Vec<u8> = (0..17 * FRAME_BYTES + 5).map(|n| (n % 251) as u8).collect();
        let files = [("a", long), ("b/empty", Vec::new()), ("c", b"end".to_vec())];
        assert!(unpack(&pack(&files)).unwrap() == files.map(|(path, bytes)| (path.to_owned(), bytes)));
    }

    #[test]
    fn no_flipped_byte_or_cut_gives_other_files() {
        let whole = pack(&[("run.jsonl", b"some evidence".to_vec()), ("checkpoint", b"more".to_vec())]);
        for n in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[n] ^= 1;
            assert!(unpack(&flipped).map_or(true, |files| files == unpack(&whole).unwrap()), "byte {n}");
            assert!(unpack(&whole[..n]).is_err(), "cut at {n}");
        }
    }

    #[test]
    fn a_path_that_leaves_the_run_or_repeats_is_refused() {
        for path in ["../x", "/x", "a//b", "a/./b", ".git/config", "a\\b", "a b", "twice"] {
            assert!(unpack(&pack(&[("twice", Vec::new()), (path, Vec::new())])).is_err(), "{path}");
        }
    }

    #[test]
    fn a_pack_may_hold_a_gibibyte_or_a_thousand_times_its_size() {
        for (most, packed) in [(1 << 30, 1), (1000 << 30, 1 << 30)] {
            assert!(!is_bomb(most - 1, packed) && !is_bomb(most, packed) && is_bomb(most + 1, packed));
        }
    }

    #[test]
    fn a_bomb_is_refused_before_it_is_decompressed() {
        let frame = zstd::bulk::compress(&[0; FRAME_BYTES as usize], 1).unwrap();
        let count = 2000;
        let mut bomb = frame.repeat(count);
        let entries = [frame.len() as u32, FRAME_BYTES as u32].repeat(count);
        let words = [&[TABLE_MAGIC, 8 * count as u32 + 9][..], &entries, &[count as u32]].concat();
        bomb.extend(words.into_iter().flat_map(u32::to_le_bytes).chain([0]).chain(FOOTER_MAGIC.to_le_bytes()));
        assert!(unpack(&bomb).unwrap_err().to_string().contains("bomb"));
    }
}
