//! The error of every step that could not be carried out.
//!
//! Evidence that is wrong is not an error: the verifier reports it as findings.

use std::{fmt, io, path::Path, path::PathBuf};

use crate::text;

/// The result of a step that can meet bad input or I/O trouble.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Bad input or I/O trouble: the cause, where it is, and the way out.
#[derive(Debug, Clone)]
pub struct Error(Box<Inner>);

#[derive(Debug, Clone)]
struct Inner {
    message: String,
    place: Option<Place>,
    hint: Option<String>,
    kind: ErrorKind,
}

/// What sort of trouble an [`Error`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The step can't be carried out as it was asked for. A study, a file or an argument is wrong, for example.
    Refused,
    /// The operating system failed to read or write a file, for this reason.
    Io(io::ErrorKind),
    /// Evidence is wrong in a way that stops the step, such as a damaged frame in a pack or a foreign log's broken chain.
    Evidence,
}

/// A place in a user's file.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Place {
    /// The file, as the user named it.
    pub file: PathBuf,
    /// Counted from 1.
    pub line: Option<usize>,
    /// The text of that line, shortened.
    pub excerpt: Option<String>,
}

impl Error {
    /// An error with this cause.
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Inner { message: message.into(), place: None, hint: None, kind: ErrorKind::Refused }))
    }

    /// The failure to `action` (a verb, such as "read") a file.
    pub fn io(action: &str, path: &Path, cause: &io::Error) -> Self {
        if let Some(own) = Self::within(cause) {
            return own;
        }
        let mut error = Self::new(format!("can't {action} {}: {cause}", path.display()));
        error.0.kind = ErrorKind::Io(cause.kind());
        match cause.kind() {
            io::ErrorKind::NotFound => error.hint("check the path"),
            io::ErrorKind::PermissionDenied => error.hint("check its permissions"),
            io::ErrorKind::StorageFull => error.hint("free some space; all that was sealed is safe"),
            _ => error,
        }
    }

    /// The error that a writer passed on as an I/O error, if it is one.
    pub fn within(cause: &io::Error) -> Option<Self> {
        cause.get_ref()?.downcast_ref().cloned()
    }

    /// Adds the way out.
    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Says that the input is evidence, and wrong.
    #[must_use]
    pub fn of_evidence(mut self) -> Self {
        self.0.kind = ErrorKind::Evidence;
        self
    }

    /// What sort of trouble this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Adds to the cause what was being done.
    #[must_use]
    pub fn during(mut self, circumstance: &str) -> Self {
        self.0.message += &format!(" ({circumstance})");
        self
    }

    /// Adds the file and the line.
    #[must_use]
    pub fn at(mut self, file: &Path, line: Option<usize>) -> Self {
        self.0.place = Some(Place { file: file.to_owned(), line, excerpt: None });
        self
    }

    /// Shows the line itself, taken from the file's whole text.
    #[must_use]
    pub fn quoting(mut self, source: &str) -> Self {
        if let Some(place) = &mut self.0.place {
            let line = place.line.and_then(|n| source.lines().nth(n.checked_sub(1)?));
            // A mistaken line may well be one with a credential in it.
            let risky = [
                "key", "secret", "password", "auth", "bearer", "://", "env", "_token ", "_token\"", "_token:",
                "_token=",
            ];
            let line = line.filter(|line| !risky.iter().any(|word| line.to_lowercase().contains(word)));
            place.excerpt = line.map(|line| text::shorten(line.trim(), 120).into_owned());
        }
        self
    }

    /// Shows nothing of its line, which holds a credential.
    pub fn without_excerpt(mut self) -> Self {
        self.0.place.iter_mut().for_each(|place| place.excerpt = None);
        self
    }

    /// The cause.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Where the cause is, if it is in a file.
    pub fn place(&self) -> Option<&Place> {
        self.0.place.as_ref()
    }

    /// What to do about it.
    pub fn way_out(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = self.place() {
            write!(f, "{}", place.file.display())?;
            if let Some(line) = place.line {
                write!(f, ", line {line}")?;
            }
            f.write_str(": ")?;
        }
        f.write_str(self.message())?;
        if let Some(Place { line: Some(line), excerpt: Some(excerpt), .. }) = self.place() {
            write!(f, "\n  {line} | {excerpt}")?;
        }
        if let Some(hint) = self.way_out() {
            write!(f, "\nhint: {hint}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

/// Names the file and the action in an I/O error.
pub trait IoContext<T> {
    fn context(self, action: &str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn context(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::io(action, path, &cause))
    }
}

/// Runs a library's parser that is known to panic on some damaged input, and makes that an error.
pub fn without_panic<T>(parse: impl FnOnce() -> T + std::panic::UnwindSafe) -> Result<T, &'static str> {
    thread_local!(static QUIET: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    static HOOK: std::sync::Once = std::sync::Once::new();
    HOOK.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if !QUIET.get() {
                usual(panic);
            }
        }));
    });
    QUIET.set(true);
    let result = std::panic::catch_unwind(parse);
    QUIET.set(false);
    result.map_err(|_| "it is damaged, or has a type that can't be read")
}
