//! Text that a plain search would miss: in base64, or spread over a stream's events.

use std::{ops::Range, sync::LazyLock};

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use indexmap::IndexMap;
use regex::bytes::Regex;

use super::shapes;
use crate::secrets::{
    mask::{self, Masker},
    tokens::{self, Alphabet},
};
use sealrun_core::{plan::Api, wire};

/// The base64 of the shortest secret that is worth searching for.
const MIN_BASE64_BYTES: usize = 24;
static BASE64: Alphabet = Alphabet::new(26, b"+/");

/// The start of a piece of a reply, in the event of any API. The groups are the field's name and the backslashes before
/// its quotes, of which a stream has one within a journal's line and none in a blob.
static PIECE: LazyLock<Regex> = LazyLock::new(|| {
    shapes::compile(r#""(content|text|delta|arguments|partial_json|reasoning|reasoning_content|thinking)(\\?)": ?\\?""#)
});

/// Text that was put together from parts of a source.
#[derive(Default)]
pub struct Revealed {
    pub text: Vec<u8>,
    /// Where each part starts in the text, and where in the source.
    starts: Vec<(usize, usize)>,
}

impl Revealed {
    /// The place in the source of the part that has this place of the text.
    pub fn origin(&self, at: usize) -> usize {
        self.starts[self.starts.partition_point(|(start, _)| *start <= at) - 1].1
    }

    fn push(&mut self, part: &[u8], origin: usize, continues: bool) {
        self.text.extend((!continues).then_some(b'\n'));
        self.starts.push((self.text.len() - usize::from(!continues), origin));
        self.text.extend_from_slice(part);
    }
}

/// What each stretch of base64 stands for. A stretch may be wrapped over several lines.
pub fn in_base64(source: &[u8]) -> Revealed {
    let mut revealed = Revealed::default();
    let mut decoded_to = 0;
    for run in tokens::runs(source, MIN_BASE64_BYTES, &BASE64) {
        if run.start < decoded_to {
            continue;
        }
        let mut stretch = source[run.clone()].to_vec();
        decoded_to = run.end;
        while stretch.len().is_multiple_of(4)
            && let Some(next) = after_line_break(source, decoded_to)
            && source.get(next).is_some_and(|&byte| BASE64.has(byte))
        {
            decoded_to = next + BASE64.span(&source[next..]);
            stretch.extend_from_slice(&source[next..decoded_to]);
        }
        // A source that is one piece of a file may begin at any place in a group of four.
        for skipped in 0..if run.start == 0 { 4 } else { 1 } {
            revealed.push(&decode(&stretch[skipped..]), run.start, false);
        }
    }
    revealed
}

/// The place after a line break at `at`, be it plain or escaped for JSON.
fn after_line_break(source: &[u8], at: usize) -> Option<usize> {
    let breaks: [&[u8]; 5] = [b"\n", b"\r\n", br"\n", br"\r\n", br"\\n"];
    breaks.into_iter().find(|it| source[at..].starts_with(it)).map(|it| at + it.len())
}

/// A last group that doesn't decode is left out.
fn decode(encoded: &[u8]) -> Vec<u8> {
    let whole_groups = || BASE64_STANDARD_NO_PAD.decode(&encoded[..encoded.len() / 4 * 4]);
    BASE64_STANDARD_NO_PAD.decode(encoded).or_else(|_| whole_groups()).unwrap_or_default()
}

/// The pieces of each streamed reply, joined field by field.
pub fn in_streams(source: &[u8]) -> Revealed {
    let mut fields = IndexMap::<&[u8], (Revealed, usize)>::new();
    let has_stream = memchr::memmem::find(source, b"data:").is_some();
    for found in has_stream.then(|| PIECE.captures_iter(source)).into_iter().flatten() {
        let start = found.get_match().end();
        let is_in_line = !found[2].is_empty();
        let piece = string_content(&source[start..], is_in_line);
        let name = found.get(1).map_or(&[][..], |name| name.as_bytes());
        let (joined, last_start) = fields.entry(name).or_default();
        // Each line of a journal has a reply of its own.
        let continues = !is_in_line || memchr::memchr(b'\n', &source[*last_start..start]).is_none();
        joined.push(piece, start, continues);
        *last_start = start;
    }
    let mut all = Revealed::default();
    for (joined, _) in fields.into_values() {
        all.starts.extend(joined.starts.iter().map(|(start, origin)| (all.text.len() + start, *origin)));
        all.text.extend(joined.text.into_iter().chain([b'\n']));
    }
    all
}

/// Masks the secrets that a stream gives in pieces, and tells whether there were any. Such a reply is stored put together.
/// If it broke off, it stays a stream, and each piece with a part of a secret is masked.
pub fn mask_stream(masker: &Masker, api: Option<Api>, stream: &mut Vec<u8>) -> bool {
    match api.and_then(|api| wire::assemble(api.into(), stream).ok()) {
        Some(whole) if masker.find(&whole).is_some() => {
            *stream = whole.into_owned();
            masker.mask(stream)
        }
        Some(_) => false,
        None => mask_pieces(masker, stream),
    }
}

/// Where the events of a stream have the pieces of a reply, in order.
pub fn pieces_of_text(events: &[u8]) -> Vec<Range<usize>> {
    let mut pieces: Vec<_> = named_pieces(events).map(|(_, piece)| piece).collect();
    pieces.dedup_by(|later, earlier| later.start < earlier.end);
    pieces
}

/// Each piece with the name of its field.
fn named_pieces(stream: &[u8]) -> impl Iterator<Item = (&[u8], Range<usize>)> {
    PIECE.captures_iter(stream).filter(|found| found[2].is_empty()).map(|found| {
        let start = found.get_match().end();
        let name = found.get(1).map_or(&[][..], |name| name.as_bytes());
        (name, start..start + string_content(&stream[start..], false).len())
    })
}

fn mask_pieces(masker: &Masker, stream: &mut Vec<u8>) -> bool {
    let mut fields = IndexMap::<&[u8], Vec<Range<usize>>>::new();
    for (name, piece) in named_pieces(stream) {
        fields.entry(name).or_default().push(piece);
    }
    let mut places = Vec::new();
    for pieces in fields.into_values() {
        let joined: Vec<u8> = pieces.iter().flat_map(|piece| &stream[piece.clone()]).copied().collect();
        let secrets = masker.find_all(&joined);
        let mut start = 0;
        for piece in pieces {
            let end = start + piece.len();
            let next = secrets.partition_point(|(_, secret)| secret.end <= start);
            places.extend(secrets.get(next).is_some_and(|(_, secret)| secret.start < end).then_some(piece));
            start = end;
        }
    }
    places.sort_by_key(|place| place.start);
    // In a damaged stream, one piece may seem to begin within another.
    places.dedup_by(|later, earlier| later.start < earlier.end);
    mask::replace(stream, &places)
}

/// `rest` up to the quote that ends its JSON string. If `is_nested`, that JSON is itself within a JSON string.
fn string_content(rest: &[u8], is_nested: bool) -> &[u8] {
    let (own, period) = if is_nested { (1, 4) } else { (0, 2) };
    let backslashes = |at: usize| rest[..at].iter().rev().take_while(|&&byte| byte == b'\\').count();
    let end = memchr::memchr_iter(b'"', rest).find(|&at| backslashes(at) % period == own);
    end.map_or(rest, |at| &rest[..at - own])
}
