//! What a program printed, on its way into the evidence: masked first, and then cut.

use super::ToolError;
use crate::process::{Captured, Ending, Finished};
use sealrun_core::{
    event::{ProgramResult, ToolEnd, ToolResult},
    journal::Payload,
};
use sealrun_store::secrets::mask::Masker;

pub struct Output {
    pub end: ToolEnd,
    /// They are joined by newlines, and share the limit.
    pub parts: Vec<Captured>,
}

impl Output {
    pub fn text(end: ToolEnd, text: impl Into<String>) -> Self {
        Self { end, parts: vec![Captured::whole(text.into())] }
    }

    /// `None` stands for a timeout.
    pub fn of_call(result: Option<Result<String, ToolError>>) -> Self {
        match result {
            Some(Ok(text)) => Self::text(ToolEnd::Ok, text),
            Some(Err(ToolError::Call(text))) => Self::text(ToolEnd::Error, text),
            Some(Err(ToolError::Broken(text))) => Self::text(ToolEnd::Broken, text),
            None => Self::text(ToolEnd::Timeout, ""),
        }
    }

    /// Both streams and how the program ended. After a success, standard error is left out unless `chatty`.
    pub fn of_program(Finished { ending, out, err }: Finished, chatty: bool) -> Self {
        let (end, note) = end_of(ending);
        let err = if end == ToolEnd::Ok && !chatty { Captured::default() } else { err };
        Self { end, parts: vec![out, err, Captured::whole(note)] }
    }

    pub fn into_result(mut self, limit: usize, masker: &Masker) -> ToolResult {
        self.parts.retain(|part| part.total > 0);
        let mut output = Vec::new();
        let mut cut_bytes = 0;
        let mut masked = false;
        let mut later: usize = self.parts.iter().map(|part| part.bytes.len() + 1).sum();
        for Captured { mut bytes, total } in self.parts {
            later -= bytes.len() + 1;
            output.extend((!output.is_empty() && !output.ends_with(b"\n")).then_some(b'\n'));
            // A long part leaves up to half of the room to those after it.
            let room = limit.saturating_sub(output.len());
            let share = char_boundary(&bytes, room - later.min(room / 2));
            let done = masker.mask_and_cut(&mut bytes, share);
            output.extend(bytes);
            cut_bytes += total - done.kept as u64;
            masked |= done.masked;
        }
        ToolResult { cut_bytes, masked, ..ToolResult::new(self.end, output) }
    }
}

/// How a call ended, and the words that say so.
fn end_of(ending: Ending) -> (ToolEnd, String) {
    match ending {
        Ending::Exited(status) if status.success() => (ToolEnd::Ok, String::new()),
        Ending::Exited(status) => (ToolEnd::Error, format!("({status})")),
        Ending::TimedOut => (ToolEnd::Timeout, String::new()),
        Ending::Stopped(reason) => (ToolEnd::Limit, format!("({reason})")),
        Ending::Broken(cause) => (ToolEnd::Broken, cause),
    }
}

/// For a program of whose streams the ends were kept, each with [`Masker::longest`] bytes to spare.
pub fn program_result(Finished { ending, out, err }: Finished, masker: &Masker) -> ProgramResult {
    let code = if let Ending::Exited(status) = ending { status.code() } else { None };
    let (end, note) = end_of(ending);
    let mut cut_bytes = 0;
    let mut masked = false;
    let note = if matches!(end, ToolEnd::Limit | ToolEnd::Broken) { format!("\n{note}") } else { String::new() };
    let [stdout, stderr] = [(out, String::new()), (err, note)].map(|(Captured { mut bytes, total }, note)| {
        let lost = total - bytes.len() as u64;
        bytes.extend(note.bytes());
        masked |= masker.mask(&mut bytes);
        // What is left of a secret at the cut is too short to be recognized.
        let spare = if lost > 0 { masker.longest().min(bytes.len()) } else { 0 };
        cut_bytes += lost + spare as u64;
        Payload::new(bytes.split_off(spare))
    });
    ProgramResult { end, code, stdout, stderr, cut_bytes, masked }
}

/// Moves a cut back so that it doesn't split a UTF-8 character.
fn char_boundary(bytes: &[u8], cut: usize) -> usize {
    let continues = |at: usize| bytes.get(at).is_some_and(|byte| byte & 0xc0 == 0x80);
    (cut.saturating_sub(3)..=cut).rev().find(|&at| !continues(at)).unwrap_or(cut)
}
