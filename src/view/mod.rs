//! The viewer, served on loopback or saved as one file.

mod save;
mod server;
mod watch;

pub use save::{save, save_with};
pub use server::Viewer;
