//! A third party that sees every call of a run, so that even its author can't invent, pick or hide replies.
//!
//! A client gives a [`Notary`] to [`Runner::notary`](crate::run::Runner::notary), and a reader names the notary's key in
//! [`Expectations`](crate::verify::Expectations). The service is `audit notary serve`.

pub use sealrun_core::notary::{Kinship, OtherRun};
pub use sealrun_run::notary::{Notary, Standing, standing};
