//! What answers a generation: a server, a worker, a script, an earlier run, or your own code.

mod describe;
mod errors;
mod function;
mod http;
mod logged;
mod recorded;
mod scripted;
mod worker;

pub(crate) use errors::{mask_errors, mask_errors_in_payload};
pub(crate) use function::Function;
pub(crate) use http::{Http, retry_after_ms};
pub(crate) use logged::Logged;
pub(crate) use recorded::Recorded;
pub(crate) use scripted::Scripted;
pub(crate) use worker::{TRANSFORMERS, Worker};

pub use sealrun_core::{
    episode::Request,
    event::Response,
    wire::{ChatReply, Stop},
};
use sealrun_core::{
    notary::Place,
    plan::{Api, Identity},
};

/// The largest reply that is stored. A larger one counts as lost.
pub(crate) const MAX_REPLY_BYTES: usize = 64 << 20;

/// Answers the requests of a model whose `api` is `"custom"`.
///
/// Requests and replies are in OpenAI's chat shape; [`ChatReply`] builds
/// a reply. A backend makes one try and reports what happened. Retries, limits and masking are the
/// executor's, so that every try is journaled. The future is dropped at the episode's deadline.
#[async_trait::async_trait]
pub trait Backend: Send + Sync {
    /// Generates at most `request.cap` tokens.
    async fn generate(&self, request: Request<'_>) -> Response;

    /// The same for a call that a notary may ask the place of.
    #[doc(hidden)]
    async fn generate_at(&self, request: Request<'_>, _place: Place) -> Response {
        self.generate(request).await
    }

    /// Does whatever slow work must come before a generation, outside the episode's clock. It is
    /// called before the run, where an error refuses it, and again before each generation.
    async fn start(&self) -> Result<(), String> {
        Ok(())
    }

    /// Stops the generation whose future was just dropped, and tells whether it is known to have stopped.
    async fn cancel(&self) -> bool {
        false
    }

    /// What it knows of its model.
    async fn describe(&self) -> Identity {
        Identity::default()
    }

    /// Whether its server would silently leave out some of this request's messages, to make it fit. An error is why
    /// the server could not be asked.
    async fn would_drop_input(&self, _api: Api, _request: &[u8]) -> Result<bool, String> {
        Ok(false)
    }

    /// The size of the context of a server that cuts its input to that, and doesn't say what it is.
    async fn measure_context(&self) -> Option<u64> {
        None
    }

    /// How many generations it takes at once, if that is bounded. Waiting is not on an episode's clock.
    fn concurrency(&self) -> Option<usize> {
        None
    }
}
