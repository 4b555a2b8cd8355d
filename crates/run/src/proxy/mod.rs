//! The endpoint that outside programs take for their provider.
//!
//! ```text
//! program → server → whoever keeps the books → upstream, or a recording
//! ```
//!
//! The server only checks the token and reads requests. Nothing is forwarded until its receiver says so, which is what
//! lets an event be durable first.

mod arrival;
mod foreground;
mod holdback;
mod mcp;
mod offspring;
mod playback;
pub(crate) mod reply;
mod screen;
mod scripted;
mod server;
pub(crate) mod spool;
mod upstream;

pub use arrival::ToolRequest;
pub use arrival::{Arrival, Exchange};
pub use foreground::{BRIDGE, Foreground};
pub use mcp::bridge;
pub use playback::Playback;
pub use server::Proxy;
pub use upstream::{Held, Upstream};
