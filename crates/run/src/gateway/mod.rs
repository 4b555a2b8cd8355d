//! The notary's service: a gateway in front of providers, which numbers each call and signs a receipt for it.
//!
//! ```text
//! listen → routes → call → a provider
//!            │        └─ accounts (a client's limits), kept (replies that can be fetched again), run_book (receipts)
//!            └─ public_log (openings and closes)
//! ```
//!
//! Its folder holds all that lasts, and never a prompt or a reply:
//!
//! ```text
//! signing.key           its key
//! clients/<name>.json   the hash of a client's token, and its limits
//! log.jsonl             the public log
//! runs/<id>.calls       each call as it was numbered, on disk before it went out
//! runs/<id>.receipts    each call's receipt
//! runs/<id>.ended       once a run takes no more calls, its totals
//! ```

mod accounts;
mod asked;
mod bodies;
mod call;
mod clients;
mod kept;
mod lines;
mod listen;
mod public_log;
mod refusal;
mod routes;
mod run_book;
mod state;
mod upstreams;

#[doc(hidden)]
pub use asked::parse_for_fuzzing;
pub use clients::{ClientLimits, Clients};
pub use listen::{Gateway, Settings, Tls};
pub use state::{ListedRun, list_runs};
pub use upstreams::Upstream;
