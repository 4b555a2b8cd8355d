//! How long an answer may take, and why a request has none.

use std::time::Duration;

use crate::awake::Stopwatch;

/// Why a request has no whole answer.
pub enum Failed {
    Late,
    /// It never reached its provider, for this cause.
    NotSent(String),
    /// It may have, and this came of it.
    Lost(String),
}

impl Failed {
    pub(super) fn of(error: &dyn std::error::Error, was_connecting: bool) -> Self {
        match was_connecting {
            true => Self::NotSent(format!("no connection: {}", root_cause(error))),
            false => Self::Lost(format!("the connection was lost: {}", root_cause(error))),
        }
    }
}

/// The time that an answer may take. Each event of a stream starts it anew, so a long reply is never cut short, while
/// one that only keeps its connection alive is.
pub struct Deadline {
    allowed: Option<Duration>,
    since: Stopwatch,
}

impl Deadline {
    /// `None` allows any time.
    pub fn after(allowed: Option<Duration>) -> Self {
        Self { allowed, since: Stopwatch::start() }
    }

    /// Waits for one step of a request.
    pub async fn meet<T>(&self, step: impl Future<Output = reqwest::Result<T>>) -> Result<T, Failed> {
        self.within(step).await?.map_err(|error| Failed::of(&error, error.is_connect()))
    }

    pub(super) async fn within<T>(&self, step: impl Future<Output = T>) -> Result<T, Failed> {
        match self.allowed {
            Some(allowed) => self.since.within(allowed, step).await.ok_or(Failed::Late),
            None => Ok(step.await),
        }
    }

    /// The next part of a body.
    pub async fn chunk(&mut self, response: &mut reqwest::Response) -> Result<Option<bytes::Bytes>, Failed> {
        let chunk = self.meet(response.chunk()).await?;
        let is_event = |line: &[u8]| line.starts_with(b"data:") && memchr::memmem::find(line, br#""ping""#).is_none();
        if chunk.as_ref().is_some_and(|chunk| chunk.split(|&byte| byte == b'\n').any(is_event)) {
            self.since = Stopwatch::start();
        }
        Ok(chunk)
    }
}

/// The innermost cause, which names no address.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
