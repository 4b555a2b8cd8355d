//! `audit key`

use super::{Exit, output};
use crate::{
    Result,
    journal::{Home, Trust},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print your public key, and make the key pair if there is none (the default)
    Show,
    /// Trust runs sealed by someone else's key from now on
    Trust {
        /// A public key, a fingerprint, or a file with one of them on each line
        #[arg(required = true)]
        key: Vec<String>,
    },
    /// Print the fingerprint of every key that you trust
    List,
}

pub fn run(args: &Args) -> Result<Exit> {
    let home = Home::locate()?;
    match &args.action {
        None | Some(Action::Show) => {
            let key = home.signer()?.public();
            output::print(&key.to_openssh())?;
            output::note(&format!(
                "Fingerprint: {}\nPublish either with your results. The private key is in {}",
                key.fingerprint(),
                home.path().display()
            ));
        }
        Some(Action::Trust { key }) => {
            // A public key that was pasted without quotes arrives as several words.
            let given = if key[0] == "ssh-ed25519" { vec![key.join(" ")] } else { key.clone() };
            let mut keys = Trust::default();
            for key in &given {
                keys.extend(Trust::parse(key)?);
            }
            home.add_trust(&keys)?;
            keys.iter().try_for_each(|key| output::print(&format!("Trusted {key}")))?;
        }
        Some(Action::List) => home.trust()?.iter().try_for_each(|key| output::print(&key.to_string()))?,
    }
    Ok(Exit::Holds)
}
