//! Bodies as ranges of earlier ones, so that a conversation's journal grows with its length, and not with its square.
//!
//! Which bodies can be built on is part of the rules: the latest 256, as far as they fit in 32 MiB, less each one of
//! which a later body took all but 1 KiB. How ranges are found is not.

use std::collections::{HashMap, VecDeque};

use bytes::Bytes;

use super::MAX_BODY_BYTES;
use crate::{
    event::BodyDelta,
    journal::{Digest, Payload},
};

const KEPT_BODIES: usize = 256;
const SUPERSEDED_BYTES: u64 = 1 << 10;
/// A shorter range takes more room than its bytes would.
const BLOCK: usize = 32;

/// The bodies that a further one may build on, each with its call's number.
#[derive(Default)]
pub struct Bodies {
    kept: VecDeque<(u64, Bytes)>,
    bytes: usize,
}

impl Bodies {
    fn find(&self, call: u64) -> Option<usize> {
        self.kept.binary_search_by_key(&call, |(call, _)| *call).ok()
    }

    /// The body, unless the delta makes no sense. Its hash is not looked at.
    pub fn rebuild(&self, delta: &BodyDelta) -> Option<Bytes> {
        let base = delta.base.map_or(Some(&[][..]), |call| Some(&self.kept[self.find(call)?].1[..]))?;
        let text = delta.text.bytes();
        let mut body = Vec::new();
        let mut taken = 0;
        for range in &delta.ranges {
            let [at, start, length] = range.map(|n| usize::try_from(n).unwrap_or(usize::MAX));
            body.extend_from_slice(text.get(std::mem::replace(&mut taken, at)..at)?);
            body.extend_from_slice(base.get(start..start.checked_add(length)?)?);
            if body.len() > MAX_BODY_BYTES {
                return None;
            }
        }
        body.extend_from_slice(&text[taken..]);
        body.shrink_to_fit();
        (body.len() <= MAX_BODY_BYTES).then(|| body.into())
    }

    /// Takes in the body that `delta` gave.
    pub fn keep(&mut self, call: u64, delta: &BodyDelta, body: Bytes) {
        let taken: u64 = delta.ranges.iter().map(|range| range[2]).sum();
        let base = delta.base.and_then(|call| self.find(call));
        let superseded = base.filter(|&n| self.kept[n].1.len() as u64 <= taken + SUPERSEDED_BYTES);
        self.bytes -= superseded.and_then(|n| self.kept.remove(n)).map_or(0, |(_, body)| body.len());
        self.bytes += body.len();
        self.kept.push_back((call, body));
        while self.kept.len() > KEPT_BODIES || self.bytes > MAX_BODY_BYTES {
            self.bytes -= self.kept.pop_front().map_or(0, |(_, body)| body.len());
        }
    }

    /// Both, for a journal that has been verified.
    pub fn follow(&mut self, call: u64, delta: &BodyDelta) -> Bytes {
        let body = self.rebuild(delta).unwrap_or_default();
        self.keep(call, delta, body.clone());
        body
    }

    /// `body` in terms of the kept one that has the most in common with it at its ends.
    pub fn delta(&self, body: &[u8]) -> BodyDelta {
        let shared = self.kept.iter().map(|(call, base)| (ends(base, body), *call, base));
        let best = shared.max_by_key(|&((start, end), ..)| start + end);
        let found = best.map(|(ends, _, base)| matches(base, body, ends)).unwrap_or_default();
        let mut text = Vec::new();
        let mut ranges = Vec::new();
        let mut done = 0;
        for (mut at, mut start, length) in found {
            // What is left must stay UTF-8, or it would need a blob.
            let inside = |at: usize| body.get(at).is_some_and(|byte| byte & 0xc0 == 0x80);
            let mut end = at + length;
            while at < end && inside(at) {
                at += 1;
                start += 1;
            }
            while at < end && inside(end) {
                end -= 1;
            }
            if end - at >= BLOCK {
                text.extend_from_slice(&body[std::mem::replace(&mut done, end)..at]);
                ranges.push([text.len(), start, end - at].map(|n| n as u64));
            }
        }
        text.extend_from_slice(&body[done..]);
        let base = best.filter(|_| !ranges.is_empty()).map(|(_, call, _)| call);
        BodyDelta { base, ranges, text: Payload::in_line(text), sha256: Digest::ZERO }
    }
}

/// How many bytes two texts begin with alike.
fn prefix(a: &[u8], b: &[u8]) -> usize {
    let whole = a.chunks_exact(256).zip(b.chunks_exact(256)).take_while(|(a, b)| a == b).count() * 256;
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}

/// That, and how many of the rest they end with alike.
fn ends(a: &[u8], b: &[u8]) -> (usize, usize) {
    let start = prefix(a, b);
    let a = &a[start..];
    let b = &b[start..];
    let whole = a.rchunks_exact(256).zip(b.rchunks_exact(256)).take_while(|(a, b)| a == b).count() * 256;
    (start, whole + a.iter().rev().zip(b.iter().rev()).skip(whole).take_while(|(a, b)| a == b).count())
}

/// Each stretch of `body` that `base` has too: its place in both, and its length.
fn matches(base: &[u8], body: &[u8], (start, end): (usize, usize)) -> Vec<(usize, usize, usize)> {
    // Bounds the number of ranges, and so the length of a line.
    let block = BLOCK.max(body.len() >> 16);
    let middle = &base[start..base.len() - end];
    let stop = body.len() - end;
    let mut blocks = HashMap::new();
    middle
        .chunks_exact(block)
        .zip((start..).step_by(block))
        .for_each(|(bytes, at)| _ = blocks.entry(bytes).or_insert(at));
    let mut found = vec![(0, 0, start)];
    let mut at = start;
    let mut done = start;
    while !blocks.is_empty() && at + block <= stop {
        let Some(&from) = blocks.get(&body[at..at + block]) else {
            at += 1;
            continue;
        };
        let before = body[done..at].iter().rev().zip(base[..from].iter().rev()).take_while(|(a, b)| a == b).count();
        let length = prefix(&base[from..], &body[at..stop]);
        found.push((at - before, from - before, before + length));
        at += length;
        done = at;
    }
    found.push((stop, base.len() - end, end));
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conversations_that_take_turns_and_change_at_their_start_are_stored_once() {
        let mut bodies = Bodies::default();
        let mut stored = 0;
        let mut histories = [1, 2, 3, 4, 5].map(|n| format!("task {n}"));
        for call in 0..500 {
            let history = &mut histories[call as usize % 5];
            *history += &(0..25)
                .map(|n| format!("é{:.16}模", Digest::of(format!("{call} {n}").as_bytes())))
                .collect::<String>();
            let body = format!(r#"{{"messages":"{history}","tools":"{}"}}"#, "tool ".repeat(100));
            let delta = bodies.delta(body.as_bytes());
            assert!(delta.text.blob().is_none());
            stored += delta.text.bytes().len();
            assert_eq!(bodies.follow(call, &delta), body);
        }
        assert!(stored < 500 * 525 * 11 / 10, "{stored}");
        let dated = |time: &str| format!(r#"{{"now":"{time}","messages":"{}","call":"{time}"}}"#, histories[0]);
        let mut bodies = Bodies::default();
        bodies.follow(1, &bodies.delta(dated("12:00").as_bytes()));
        let delta = bodies.delta(dated("13:15").as_bytes());
        assert!(delta.text.bytes().len() < 64);
        assert_eq!(bodies.rebuild(&delta).unwrap(), dated("13:15"));
    }

    #[test]
    fn a_delta_that_reaches_outside_its_base_gives_nothing() {
        let mut bodies = Bodies::default();
        bodies.follow(1, &bodies.delta(b"abc"));
        for (base, range) in [(2, [0, 0, 1]), (1, [0, 1, 3]), (1, [9, 0, 1]), (1, [0, u64::MAX, 2])] {
            let delta = BodyDelta { base: Some(base), ranges: vec![range], ..bodies.delta(b"x") };
            assert_eq!(bodies.rebuild(&delta), None);
        }
    }

    fn whole(bytes: usize) -> BodyDelta {
        Bodies::default().delta(&vec![b'x'; bytes])
    }

    fn kept(bodies: &Bodies) -> Vec<u64> {
        bodies.kept.iter().map(|(call, _)| *call).collect()
    }

    #[test]
    fn the_latest_256_bodies_are_kept_as_far_as_they_fit() {
        let mut bodies = Bodies::default();
        (0..=256).for_each(|call| drop(bodies.follow(call, &whole(1))));
        assert_eq!(kept(&bodies), Vec::from_iter(1..=256));
        bodies.follow(257, &whole(MAX_BODY_BYTES - 2));
        assert_eq!(kept(&bodies), [255, 256, 257]);
        bodies.follow(258, &whole(2));
        assert_eq!(kept(&bodies), [257, 258]);
        let repeating = |more: u64| {
            let ranges = vec![[0, 0, MAX_BODY_BYTES as u64 - 2], [0, 0, more]];
            bodies.rebuild(&BodyDelta { base: Some(257), ranges, ..whole(0) }).is_some()
        };
        assert_eq!([2, 3].map(repeating), [true, false]);
    }

    #[test]
    fn a_body_goes_once_a_later_one_has_taken_all_but_a_kibibyte() {
        for (taken, left) in [(975, &[1, 2][..]), (976, &[2])] {
            let mut bodies = Bodies::default();
            bodies.follow(1, &whole(2000));
            bodies.follow(2, &BodyDelta { base: Some(1), ranges: vec![[0, 0, taken]], ..whole(0) });
            assert_eq!(kept(&bodies), left);
            assert_eq!(bodies.bytes, bodies.kept.iter().map(|(_, body)| body.len()).sum::<usize>());
        }
    }

    #[test]
    fn no_range_ends_within_a_character() {
        // Each pair of characters shares the bytes that are next to the common text.
        let body = |before, after| format!("{before}{}{after}", "the same text, ".repeat(4));
        let mut bodies = Bodies::default();
        bodies.follow(1, &bodies.delta(body('é', 'é').as_bytes()));
        for other in [body('ĩ', 'é'), body('é', 'è')] {
            let delta = bodies.delta(other.as_bytes());
            assert_eq!(str::from_utf8(delta.text.bytes()).unwrap().chars().count(), 1);
            assert_eq!(bodies.rebuild(&delta).unwrap(), other);
        }
    }
}
