//! The client of a notary. `gateway` is the service, and `sealrun_core::notary` has what it signs.

mod client;
pub(crate) mod protocol;
mod standing;
mod witness;

pub use client::{Notary, TOKEN_VARIABLE};
pub use standing::{Standing, standing};
pub(crate) use witness::{Ticket, Witness, send};
