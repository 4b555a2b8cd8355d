//! `audit key`

use std::path::PathBuf;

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
    /// Mark a key as no longer trusted, whatever else trusts it; `trust` undoes that
    Revoke {
        /// As for `trust`
        #[arg(required = true)]
        key: Vec<String>,
    },
    /// Sign with an OpenSSH Ed25519 key from now on
    Use {
        /// Its private half, such as ~/.ssh/id_ed25519; without one, go back to your first key
        file: Option<PathBuf>,
    },
    /// Print the fingerprint of every key that you trust or have revoked
    List,
}

pub fn run(args: &Args) -> Result<Exit> {
    let home = Home::locate()?;
    match &args.action {
        None | Some(Action::Show) => show(&home),
        Some(Action::Use { file }) => home.use_ssh_key(file.as_deref()).and_then(|()| show(&home)),
        Some(Action::Trust { key }) => change(key, "Trusted", |keys| home.add_trust(keys)),
        Some(Action::Revoke { key }) => change(key, "Revoked", |keys| home.revoke(keys)),
        Some(Action::List) => {
            let trust = home.trust()?;
            let revoked = trust.revoked().map(|key| format!("# revoked: {key}"));
            trust.iter().map(|key| key.to_string()).chain(revoked).try_for_each(|line| output::print(&line))
        }
    }?;
    Ok(Exit::Holds)
}

fn show(home: &Home) -> Result<()> {
    let (key, place) = (home.public()?, home.ssh_key()?.unwrap_or(home.path().to_owned()));
    output::print(&key.to_openssh())?;
    let (fingerprint, place) = (key.fingerprint(), place.display());
    output::note(&format!(
        "Fingerprint: {fingerprint}\nPublish either with your results. The private key is in {place}"
    ));
    Ok(())
}

fn change(words: &[String], done: &str, apply: impl FnOnce(&Trust) -> Result<()>) -> Result<()> {
    // A public key that was pasted without quotes arrives as several words.
    let (given, mut keys) =
        (if words[0] == "ssh-ed25519" { vec![words.join(" ")] } else { words.to_vec() }, Trust::default());
    for key in &given {
        keys.extend(Trust::parse(key)?);
    }
    apply(&keys)?;
    keys.iter().try_for_each(|key| output::print(&format!("{done} {key}")))
}
