//! What an author may not want to publish. Everything that makes a run shareable searches for secrets here first.

pub use sealrun_store::exposure::{Exposure, OnSecret};
