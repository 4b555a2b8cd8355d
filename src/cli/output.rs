//! Results go to standard output; progress, logs and errors go to standard error.

use std::{
    io::{self, BufWriter, IsTerminal, Write},
    path::Path,
    sync::LazyLock,
};

use indicatif::{ProgressBar, ProgressDrawTarget};
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

use sealrun_core::{Error, ErrorKind, Result, text};
use sealrun_store::secrets::{mask::Masker, tokens};

/// The program's one progress bar. It is hidden until a run shows it.
pub static BAR: LazyLock<ProgressBar> =
    LazyLock::new(|| ProgressBar::with_draw_target(None, ProgressDrawTarget::hidden()));

/// Writes a result. A reader that has seen enough, such as `head`, is no error.
pub fn write(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::within(&cause).unwrap_or_else(|| Error::new(format!("can't write the output: {cause}"))))
        }
        _ => Ok(()),
    }
}

pub fn print(text: &str) -> Result<()> {
    write(|out| writeln!(out, "{}", text::printable(text)))
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    write(|out| serde_json::to_writer_pretty(&mut *out, value).map_err(io::Error::from).and_then(|()| writeln!(out)))
}

pub fn note(text: &str) {
    // There is nowhere left to report that standard error is closed.
    let _ = BAR.suspend(|| writeln!(io::stderr(), "{}", text::printable(text)));
}

/// Shows the error, and gives the exit code.
pub fn fail(error: &Error) -> u8 {
    note(&format!("error: {}", error_text(error)));
    if error.kind() == ErrorKind::Evidence { 1 } else { 2 }
}

/// The error as it may be shown, without any secret.
pub fn error_text(error: &Error) -> String {
    let mut message = error.to_string();
    Masker::of_surroundings().mask_text(&mut message);
    // The quoted line of a study may hold a key that no variable has.
    let tokens = tokens::find(message.as_bytes()).into_iter().map(|place| (String::new(), message[place].to_owned()));
    Masker::new(tokens).mask_text(&mut message);
    message
}

/// A path as a word of a shell command that the user may paste.
pub fn quote_path(path: &Path) -> String {
    text::shell_quote(&path.to_string_lossy())
}

/// Only this program's own logs are shown: a library's could hold a request's headers.
pub fn start_logs(verbosity: u8) {
    let level = match verbosity {
        0 => return,
        1 => Level::INFO,
        2 => Level::DEBUG,
        _ => Level::TRACE,
    };
    let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let layer = tracing_subscriber::fmt::layer().with_target(false).with_ansi(colour).with_writer(|| AboveBar);
    tracing_subscriber::registry().with(layer).with(Targets::new().with_target("sealrun", level)).init();
}

struct AboveBar;

impl Write for AboveBar {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        BAR.suspend(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
