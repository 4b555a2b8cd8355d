//! Runs that build on another run: forks and rescores. Each is a study, which [`Runner`](crate::run::Runner) runs like any other.

mod fork;
mod reuse;
mod study;

pub use fork::{ForkOptions, fork};
