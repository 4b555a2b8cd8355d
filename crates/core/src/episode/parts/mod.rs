//! The parts of the [`Machine`](super::Machine). Each part owns its state, and knows nothing of the others.

mod agent;
mod counts;
mod dialogue;
mod draws;
mod host;
mod origins;
mod outbox;
mod scorecard;
mod toolset;

pub(super) use agent::Agent;
pub(super) use counts::Counts;
pub(super) use dialogue::Dialogue;
pub use draws::Draws;
pub use host::Outgoing;
pub(super) use host::{Host, Limited, Line, Open, Replied, Role};
pub use origins::Origins;
pub(super) use outbox::Outbox;
pub(super) use scorecard::Scorecard;
pub(super) use toolset::{Queued, Toolset};
