//! The flag that `pack`, `view --out`, `export`, `disclose` and `label --to` share.

use sealrun_store::exposure::OnSecret;

#[derive(clap::Args)]
pub struct Accepting {
    /// Write it even if it holds a likely secret
    #[arg(long)]
    pub accept: bool,
}

impl Accepting {
    pub fn on_secret(&self) -> OnSecret {
        if self.accept { OnSecret::Accept } else { OnSecret::Stop }
    }
}
