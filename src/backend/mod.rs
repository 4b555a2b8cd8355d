//! What answers a generation: a server, a script, an earlier run, or your own code.

mod http;
mod recorded;
mod scripted;

pub(crate) use http::Http;
pub(crate) use recorded::Recorded;
pub(crate) use scripted::Scripted;

pub use crate::{episode::Request, event::Response};

/// The largest reply that is stored. A larger one counts as lost.
pub(crate) const MAX_REPLY_BYTES: usize = 16 << 20;

/// Answers the requests of a model whose `api` is `"custom"`.
///
/// Requests and replies are in OpenAI's chat shape; [`ChatReply`](crate::wire::ChatReply) builds
/// a reply. A backend makes one try and reports what happened. Retries, limits and masking are the
/// executor's, so that every try is journaled. The future is dropped at the episode's deadline.
#[async_trait::async_trait]
pub trait Backend: Send + Sync {
    /// Generates at most `request.cap` tokens.
    async fn generate(&self, request: Request<'_>) -> Response;
}
