//! `audit pack` and `audit unpack`

use std::path::PathBuf;

use super::{
    Exit, Reading,
    output::{self, quote_path},
    sharing::Accepting,
};
use crate::pack::{self, Packer};
use sealrun_core::{Error, Result, text::count};
use sealrun_store::{exposure::OnSecret, keys::Home};

#[derive(clap::Args)]
pub struct Pack {
    #[command(flatten)]
    reading: Reading,
    /// The new file, such as run.zst
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Search more widely: also for anything that could be a secret, for home paths and for private addresses
    #[arg(long)]
    public: bool,
    #[command(flatten)]
    accepting: Accepting,
    /// With --public, leave out the targets and the hidden tests; it needs the run's own key
    #[arg(long, requires = "public")]
    withhold_targets: bool,
}

#[derive(clap::Args)]
pub struct Unpack {
    /// The file that `audit pack` wrote
    pack: PathBuf,
    /// The folder for the evidence; one that holds anything is never overwritten
    #[arg(long, value_name = "RUN")]
    out: PathBuf,
}

pub fn pack(args: &Pack) -> Result<Exit> {
    args.reading.checked("packed", |run| {
        let mut packer = Packer::new(run).on_secret(args.accepting.on_secret());
        if args.withhold_targets {
            packer = packer.withholding_targets(&Home::locate()?.signer()?)?;
        }
        if args.public {
            review(&packer, args.accepting.accept)?;
            // That search has covered the default one.
            packer = packer.on_secret(OnSecret::Accept);
        }
        let packed = packer.write(&args.out)?;
        let out = quote_path(&args.out);
        let files = count(packed.files, "file");
        let before = packed.bytes;
        let after = packed.packed_bytes;
        output::print(&format!("Packed {files} of {before} bytes into {after} bytes.\nNext: audit verify {out}"))
    })
}

fn review(packer: &Packer, accept: bool) -> Result<()> {
    let found = packer.exposures()?;
    for it in &found {
        output::print(&it.to_string())?;
    }
    match found.len() {
        0 => output::print("Nothing in it has the shape of a secret, a home path or a private address."),
        n if accept => output::print(&format!("Accepted {}.", count(n, "finding"))),
        n => Err(Error::new(format!("nothing is packed, because of {}", count(n, "finding"))).hint(
            "evidence can't be edited; replace any real secret and add --accept, or `audit disclose` other cells and pack those",
        )),
    }
}

pub fn unpack(args: &Unpack) -> Result<Exit> {
    pack::unpack(&args.pack, &args.out)?;
    let out = quote_path(&args.out);
    output::print(&format!("Unpacked into {out}, and checked nothing yet.\nNext: audit verify {out}"))
        .map(|()| Exit::Holds)
}
