//! What a notary signs. It stands between a run and its providers, so that even the run's author can't invent, pick or
//! hide a reply.
//!
//! ```text
//! the run opens      →  an entry in the notary's public log
//! each call          →  a Receipt, numbered from 1
//! the run's last line names the blob with all receipts
//! the run closes     →  another entry, and a Closing: the count, the root and the run's siblings
//! ```
//!
//! `verify/receipts.rs` holds a run's journals to these. The service and its client are in `sealrun-run`.

mod log;
mod place;
mod receipt;
mod statement;

pub use log::{Closed, Closing, Entry, Kinship, Opened, Opening, OtherRun, PublicLog, log_id};
pub use place::Place;
pub use receipt::{CallEnd, Receipt, Replied};
pub use statement::Statement;

/// The most calls of one run.
pub const MAX_CALLS: u64 = 1_000_000;
/// The most bytes of all of a run's receipts.
pub const MAX_RECEIPTS_BYTES: u64 = 2 << 30;
/// The most bytes of a [`Closing`].
pub const MAX_CLOSING_BYTES: u64 = 1 << 20;
