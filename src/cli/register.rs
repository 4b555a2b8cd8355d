//! `audit register`

use std::path::PathBuf;

use super::{
    Exit,
    output::{self, quote_path},
    run::runtime,
};
use sealrun_core::Result;
use sealrun_run::{registration::Registration, study};
use sealrun_store::keys::Home;

#[derive(clap::Args)]
pub struct Args {
    /// The study file
    study: PathBuf,
    /// The registration's file, which is never overwritten
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Add a timestamp from this RFC 3161 authority, which is sent only a hash
    #[arg(long, value_name = "URL")]
    tsa: Option<String>,
    #[command(flatten)]
    announcing: super::registry::Announcing,
}

pub fn run(args: &Args) -> Result<Exit> {
    let plan = study::load_plan(&args.study)?;
    Registration::check_unused(&args.out)?;
    let registry = args.announcing.open()?;
    let signer = Home::locate()?.signer()?;
    let mut registration = Registration::sign(&plan, &signer)?;
    if let Some(url) = &args.tsa {
        registration = runtime()?.block_on(registration.timestamp(url))?;
    }
    registry.iter().try_for_each(|registry| registry.register(&registration, &signer))?;
    registration.save(&args.out)?;
    let time = registration.time().unwrap_or("none; only you vouch for when it was made (--tsa adds one)".into());
    let study = quote_path(&args.study);
    let file = quote_path(&args.out);
    let next = if plan.study.table.is_some() {
        format!("import table TABLE --study {study}")
    } else {
        format!("run {study}{}", args.announcing.flag())
    };
    output::print(&format!(
        "Registered `{}`. Its analysis runs on made-up cells.\n\nPlan:      {}\nSigner:    {}\nTimestamp: {time}\n\n\
         Next: publish {file}, then audit {next} --registration {file} --out RUN",
        plan.study.name,
        registration.plan_hash(),
        registration.key().fingerprint(),
    ))?;
    Ok(Exit::Holds)
}
