//! `audit merge`

use std::path::PathBuf;

use super::{
    Exit, Trusting,
    output::{self, quote_path},
};
use crate::merge::merge;
use sealrun_core::{Result, text::count};
use sealrun_report as report;
use sealrun_store::keys::Home;

const REGISTRY_HELP: &str =
    "Require the shards to be in the registry of which this folder is a clone; they stand there for the merged run";

#[derive(clap::Args)]
#[command(mut_arg("registry", |flag| flag.help(REGISTRY_HELP)))]
pub struct Args {
    /// The folder or the pack of each shard, in any order
    #[arg(required = true, value_name = "SHARD")]
    shards: Vec<PathBuf>,
    /// The folder for the merged run; one that holds anything is never overwritten
    #[arg(long, value_name = "RUN")]
    out: PathBuf,
    /// Merge although the shards' code differs, for this reason, which every output will show
    #[arg(long, value_name = "REASON")]
    accept_revision: Option<String>,
    #[command(flatten)]
    trusting: Trusting,
    /// Print the merged run's verdicts as one JSON object (schemas/verify.json)
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    let signer = Home::locate()?.signer()?;
    let reader = args.trusting.expectations()?;
    let found = merge(&args.shards, args.accept_revision.as_deref(), &reader, &signer, &args.out)?;
    if args.json {
        output::print_json(&found)?;
    } else {
        let shards = count(args.shards.len(), "shard");
        let out = quote_path(&args.out);
        output::print(&format!(
            "Merged {shards} into {out}.\n\n{}\nNext: audit analyze {out}",
            report::verification(&found)
        ))?;
    }
    Ok(found.verdicts.overall().into())
}
