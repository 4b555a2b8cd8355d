//! The arguments of every command whose calls can go through a notary.

use sealrun_core::{Result, text::shell_quote};
use sealrun_run::notary::Notary;

#[derive(clap::Args)]
pub struct Notarizing {
    /// Send every call through the notary at this address, with the token in AUDIT_NOTARY_TOKEN
    #[arg(long, value_name = "URL")]
    notary_url: Option<String>,
    /// Give that notary your own providers' keys, if it holds none
    #[arg(long, requires = "notary_url")]
    send_keys: bool,
}

impl Notarizing {
    pub fn open(&self) -> Result<Option<Notary>> {
        open(self.notary_url.as_deref(), self.send_keys)
    }

    /// The flags, for a command that is given next.
    pub fn flags(&self) -> String {
        let keys = if self.send_keys { " --send-keys" } else { "" };
        self.notary_url
            .as_ref()
            .map(|address| format!(" --notary-url {}{keys}", shell_quote(address)))
            .unwrap_or_default()
    }
}

pub fn open(address: Option<&str>, send_keys: bool) -> Result<Option<Notary>> {
    address.map(|address| Ok(Notary::from_environment(address)?.gets_keys(send_keys))).transpose()
}
