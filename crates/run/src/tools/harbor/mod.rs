//! A Harbor task's container, from its start until its tests have run.
//!
//! | File | Job |
//! |---|---|
//! | `options` | What the engine is told |
//! | `archive` | Files on their way into a container |
//! | `start` | The agent's container, with its health check, and the reference solution |
//! | `verifier` | The tests, and their reward |

mod archive;
mod downloads;
mod options;
mod start;
mod verifier;

pub(super) use options::{SHARED, check_variables};
