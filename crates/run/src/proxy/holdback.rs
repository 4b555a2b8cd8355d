//! Keeping a secret from the program when a stream spells it over several events.

use sealrun_store::{
    exposure,
    secrets::mask::{self, Masker},
};

/// Any word may begin as a secret does, so events wait only once more bytes than these agree.
const HARMLESS_BYTES: usize = 3;
/// Keeps the work linear, even if a stream goes on without any more text.
const MOST_HELD_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Holdback {
    /// The end of the text that has been passed on.
    passed: Vec<u8>,
    held: Vec<u8>,
}

impl Holdback {
    /// Takes whole events, and gives those that can be passed on now. Those that spell a secret have their text masked.
    pub fn sift(&mut self, events: Vec<u8>, is_last: bool, masker: &Masker) -> Vec<u8> {
        self.held.extend(events);
        let pieces = exposure::pieces_of_text(&self.held);
        let mut text = self.passed.clone();
        pieces.iter().for_each(|piece| text.extend_from_slice(&self.held[piece.clone()]));
        let secrets = masker.find_all(&text);
        if !is_last && masker.unfinished(&text) > HARMLESS_BYTES && self.held.len() < MOST_HELD_BYTES {
            return Vec::new();
        }
        let mut start = self.passed.len();
        let mut places = Vec::new();
        for piece in pieces {
            let end = start + piece.len();
            places.extend(secrets.iter().any(|(_, it)| it.start < end && start < it.end).then_some(piece));
            start = end;
        }
        mask::replace(&mut self.held, &places);
        self.passed = text.split_off(text.len().saturating_sub(HARMLESS_BYTES));
        std::mem::take(&mut self.held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passed(pieces: &[&str]) -> Vec<String> {
        let masker = Masker::new([("KEY".into(), "sk-0123456789abcdef".into())]);
        let mut holdback = Holdback::default();
        let sift = |(n, piece)| {
            let event = format!("data: {{\"content\":\"{piece}\"}}\n\n").into_bytes();
            let events = holdback.sift(event, n + 1 == pieces.len(), &masker);
            exposure::pieces_of_text(&events)
                .into_iter()
                .map(|it| String::from_utf8_lossy(&events[it]).into_owned())
                .collect()
        };
        pieces.iter().enumerate().map(sift).collect()
    }

    #[test]
    fn events_wait_while_they_may_spell_a_secret() {
        assert_eq!(passed(&["It is s", "k-0123", "456789abcdef", "."]), ["It is s", "", "[masked][masked]", "."]);
        assert_eq!(passed(&["sk-0123", " is short", "sk-01"]), ["", "sk-0123 is short", "sk-01"]);
    }
}
