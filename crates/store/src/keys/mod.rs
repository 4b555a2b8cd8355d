//! The user's own key, and the keys and certificates that they trust. Nothing here comes from a run.

mod home;
mod roots;
mod signer;
mod ssh;
mod trust;

pub use home::Home;
pub use roots::Roots;
pub use signer::Signer;
pub use trust::Trust;
