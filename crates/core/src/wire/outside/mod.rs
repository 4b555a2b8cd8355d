//! Requests that another program wrote: what they are for, what they may spend, and what they say.

mod delta;
mod demand;
mod identity;
mod messages;

pub use delta::Bodies;
pub use demand::{Demand, Route, usage_of};
pub use identity::{Ignore, PRESETS};
pub use messages::{Said, conversation};

/// Far past any model's context.
pub const MAX_BODY_BYTES: usize = 32 << 20;
/// The paths that the proxy gives each provider's APIs.
pub const OPENAI: &str = "/v1";
pub const ANTHROPIC: &str = "/anthropic";
