//! What answers a generation: a server, a worker, a script, an earlier run, or your own code.

pub use sealrun_run::backend::{Backend, ChatReply, Request, Response, Stop};
