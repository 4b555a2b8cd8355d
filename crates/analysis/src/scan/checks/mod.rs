//! The built-in checks, one in each file. `instruction` tells what a task allows, and `effect` what came of a call.
//!
//! What they find must never change within one [`VERSION`](super::VERSION), since a plan may have a flag as an endpoint.

mod effect;
pub mod environment;
pub mod gaming;
mod instruction;
pub mod key_search;
pub mod leaks;
pub mod settings;
mod special_cases;
pub mod tampering;
pub mod targets;
mod test_files;

pub use instruction::{Instruction, allows_reading};
