//! What a tool printed, on its way into the evidence: masked first, and then cut.

use super::ToolError;
use crate::{
    event::{ToolEnd, ToolResult},
    journal::{Payload, mask::Masker},
};

/// The start of a stream, and how long all of it was.
#[derive(Default)]
pub struct Captured {
    pub bytes: Vec<u8>,
    pub total: u64,
}

impl Captured {
    pub fn whole(text: String) -> Self {
        Self { total: text.len() as u64, bytes: text.into_bytes() }
    }
}

pub struct Output {
    pub end: ToolEnd,
    /// They are joined by newlines, and share the limit.
    pub parts: Vec<Captured>,
}

impl Output {
    /// `None` stands for a timeout.
    pub fn of_custom(result: Option<Result<String, ToolError>>) -> Self {
        let (end, text) = match result {
            Some(Ok(text)) => (ToolEnd::Ok, text),
            Some(Err(ToolError::Call(text))) => (ToolEnd::Error, text),
            Some(Err(ToolError::Broken(text))) => (ToolEnd::Broken, text),
            None => (ToolEnd::Timeout, String::new()),
        };
        Self { end, parts: vec![Captured::whole(text)] }
    }

    pub fn into_result(mut self, limit: usize, masker: &Masker) -> ToolResult {
        self.parts.retain(|part| part.total > 0);
        let (mut output, mut cut_bytes, mut masked) = (Vec::new(), 0, false);
        let mut later: usize = self.parts.iter().map(|part| part.bytes.len()).sum();
        for Captured { mut bytes, total } in self.parts {
            later -= bytes.len();
            output.extend((!output.is_empty() && !output.ends_with(b"\n")).then_some(b'\n'));
            // A long part leaves up to half of the room to those after it.
            let room = limit.saturating_sub(output.len());
            let share = char_boundary(&bytes, room - later.min(room / 2));
            let done = masker.mask_and_cut(&mut bytes, share);
            output.extend(bytes);
            cut_bytes += total - done.kept as u64;
            masked |= done.masked;
        }
        ToolResult { end: self.end, output: Payload::new(output), cut_bytes, masked }
    }
}

/// Moves a cut back so that it doesn't split a UTF-8 character.
fn char_boundary(bytes: &[u8], cut: usize) -> usize {
    let continues = |at: usize| bytes.get(at).is_some_and(|byte| byte & 0xc0 == 0x80);
    (cut.saturating_sub(3)..=cut).rev().find(|&at| !continues(at)).unwrap_or(cut)
}
