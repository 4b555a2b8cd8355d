//! The integration tests share one binary, since each further one is another slow link step.
//!
//! Tests that need more than Rust and a POSIX shell are `#[ignore]`d, with what they need as the
//! reason. `.ci/run` provides that, and runs them.

mod amend;
mod analysis;
mod apis;
mod arms;
mod bad_input;
mod budget;
mod commands;
mod compare;
mod derived;
mod examples;
mod faults;
mod forgeries;
mod generated;
mod grid;
mod harnesses;
mod hostile;
mod imports;
mod journals;
mod keys;
mod ledger;
mod library;
mod live;
mod mcp;
mod outputs;
mod outside;
mod pack;
mod playback;
mod preflight;
mod query;
mod record;
mod reference;
mod refusals;
mod registration;
mod registry;
mod replay;
mod resume;
mod rules;
mod sandboxed;
mod scorers;
mod secrets;
mod shards;
mod shared;
mod sharing;
mod slurm;
mod support;
mod tables;
mod tamper;
mod tasks;
mod tools;
mod vectors;
mod view;
mod worker;
mod workspace;
