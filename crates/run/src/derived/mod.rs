//! Runs that build on another run: forks, rescores and model scans. Each is a study, which [`Runner`](crate::run::Runner) runs like any other.

mod fork;
mod reuse;
mod scan;
mod study;

pub use fork::{ForkOptions, fork};
pub use scan::ScanModel;
