//! The viewer, served on loopback or saved as one file.

mod save;
mod server;
mod watch;

pub(crate) use save::TIME_FORMAT;
pub use save::{save, save_with};
pub use server::Viewer;
