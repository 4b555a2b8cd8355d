//! `audit key`

use std::path::{Path, PathBuf};

use super::{Exit, output};
use sealrun_core::{Result, journal::Fingerprint};
use sealrun_store::keys::{Home, Trust};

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
    /// Mark a key as no longer trusted, whatever else trusts it; `trust` of that key alone undoes it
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
        Some(Action::Trust { key }) => trust(&home, key),
        Some(Action::Revoke { key }) => revoke(&home, key),
        Some(Action::List) => {
            let trust = home.trust()?;
            let revoked = trust.revoked().map(|key| format!("# revoked: {key}"));
            trust.iter().map(|key| key.to_string()).chain(revoked).try_for_each(|line| output::print(&line))
        }
    }?;
    Ok(Exit::Holds)
}

fn show(home: &Home) -> Result<()> {
    let key = home.public()?;
    let place = home.ssh_key()?.unwrap_or(home.path().to_owned());
    output::print(&key.to_openssh())?;
    let fingerprint = key.fingerprint();
    let place = place.display();
    output::note(&format!(
        "Fingerprint: {fingerprint}\nPublish either with your results. The private key is in {place}"
    ));
    Ok(())
}

/// A public key may arrive as several words, or in one argument with others.
fn apart(arguments: &[String]) -> Vec<String> {
    let mut given = Vec::<String>::new();
    let mut is_pasted = false;
    for argument in arguments {
        let is_file = Path::new(argument).exists();
        for word in if is_file { vec![argument.as_str()] } else { argument.split_whitespace().collect() } {
            let begins = is_file || word == "ssh-ed25519" || Fingerprint::parse(word).is_some();
            match given.last_mut() {
                Some(key) if is_pasted && !begins => *key += &format!(" {word}"),
                _ => given.push(word.to_owned()),
            }
            is_pasted = word == "ssh-ed25519" || (is_pasted && !begins);
        }
    }
    given
}

fn trust(home: &Home, arguments: &[String]) -> Result<()> {
    let known = home.trust()?;
    let mut keys = Trust::default();
    for given in apart(arguments) {
        let mut found = Trust::parse(&given)?;
        // A team's file is taken in again and again, and must not undo a revocation.
        for key in if found.iter().count() > 1 { found.heed(&known) } else { Vec::new() } {
            output::print(&format!("Still revoked: {key}; to undo that, trust it alone"))?;
        }
        keys.extend(found);
    }
    home.add_trust(&keys)?;
    keys.iter().try_for_each(|key| output::print(&format!("Trusted {key}")))
}

fn revoke(home: &Home, arguments: &[String]) -> Result<()> {
    let mut keys = Trust::default();
    apart(arguments).iter().try_for_each(|given| Trust::parse_all(given).map(|found| keys.extend(found)))?;
    home.revoke(&keys)?;
    keys.iter().try_for_each(|key| output::print(&format!("Revoked {key}")))
}
