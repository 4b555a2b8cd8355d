//! `audit amend` and `audit close`

use std::path::PathBuf;

use super::{
    Exit,
    output::{self, quote_path},
    run::runtime,
};
use sealrun_core::{Result, text::count};
use sealrun_run::{run, study::Study};
use sealrun_store::keys::Home;

#[derive(clap::Args)]
pub struct Amend {
    /// The folder of an open run
    run: PathBuf,
    /// The study whose plan is in force from now on
    #[arg(long, value_name = "NEW")]
    study: PathBuf,
    /// Why; every output of the run will show it
    #[arg(long, value_name = "TEXT")]
    reason: String,
}

#[derive(clap::Args)]
pub struct Close {
    /// The folder of an open run
    run: PathBuf,
    /// Why it will stay incomplete
    #[arg(long, value_name = "TEXT", default_value = "by its author")]
    reason: String,
    #[command(flatten)]
    announcing: super::registry::Announcing,
    /// The address of the run's notary, which gives its receipts; the token is in AUDIT_NOTARY_TOKEN
    #[arg(long, value_name = "URL")]
    notary_url: Option<String>,
}

pub fn amend(args: &Amend) -> Result<Exit> {
    let study = Study::load_under(&args.study, run::stored_rules(&args.run).unwrap_or_default())?;
    let study = study.trial(&run::stored_trial(&args.run))?.reusing_as_stored(&args.run)?;
    let signer = Home::locate()?.signer()?;
    let done = runtime()?.block_on(run::amend(&args.run, &study, &args.reason, &signer))?;
    output::print(&format!(
        "{}\n\nAmended after {}; the plan now has {}.{}\nNext: audit run {}{} --out {} --resume{}",
        done.change,
        count(done.outcomes, "outcome"),
        count(done.cells, "cell"),
        if done.rescores { " The resume scores every outcome again, and keeps both scores." } else { "" },
        quote_path(&args.study),
        done.shard.map(|shard| format!(" --shard {shard}")).unwrap_or_default(),
        quote_path(&args.run),
        if done.has_notary { " --notary-url URL" } else { "" }
    ))
    .map(|()| Exit::Holds)
}

pub fn close(args: &Close) -> Result<Exit> {
    let registry = args.announcing.open()?;
    let signer = Home::locate()?.signer()?;
    let announce = || registry.iter().try_for_each(|registry| run::announce(&args.run, registry, &signer));
    announce()?;
    let notary = super::notarizing::open(args.notary_url.as_deref(), false)?;
    let closed = runtime()?.block_on(run::close_at_notary(&args.run, &args.reason, &signer, notary.as_ref()))?;
    let scored = closed.scored;
    let cells = closed.scored + closed.unscored;
    announce()?;
    output::print(&format!("Closed with {scored} of {} scored. The run never changes again.", count(cells, "cell")))
        .map(|()| Exit::Holds)
}
