//! A public, append-only list of registrations and runs, which shows a study that was run until it worked.

pub use sealrun_store::registry::Registry;
