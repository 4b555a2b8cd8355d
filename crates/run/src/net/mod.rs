//! HTTP clients that send exactly the requests that they are told to.

mod deadline;
mod general;
mod model_client;

pub use deadline::{Deadline, Failed, root_cause};
pub use general::{body, client, is_loopback};
pub use model_client::ModelClient;
