//! `audit pack` and `audit unpack`

use std::path::PathBuf;

use super::{
    Exit, Reading,
    output::{self, word},
};
use crate::{
    Error, Result,
    journal::Home,
    pack::{self, Packer},
    text::count,
};

const MAX_LISTED: usize = 100;

#[derive(clap::Args)]
pub struct Pack {
    #[command(flatten)]
    reading: Reading,
    /// The new file, such as run.zst
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// First report likely secrets, home paths and private addresses, and pack nothing if there are any
    #[arg(long)]
    public: bool,
    /// With --public, pack it although there are
    #[arg(long, requires = "public")]
    accept: bool,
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
        let mut packer = Packer::new(run);
        if args.withhold_targets {
            packer = packer.withholding_targets(&Home::locate()?.signer()?)?;
        }
        if args.public {
            review(&packer, args.accept)?;
        }
        let (packed, out) = (packer.write(&args.out)?, word(&args.out));
        let (files, before, after) = (count(packed.files, "file"), packed.bytes, packed.packed_bytes);
        output::print(&format!("Packed {files} of {before} bytes into {after} bytes.\nNext: audit verify {out}"))
    })
}

fn review(packer: &Packer, accept: bool) -> Result<()> {
    let found = packer.exposures()?;
    for it in found.iter().take(MAX_LISTED) {
        output::print(&format!(
            "{}: {} (in {}; first in {}, line {})",
            it.kind,
            it.shown,
            count(it.files, "file"),
            it.file,
            it.line
        ))?;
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
    let out = word(&args.out);
    output::print(&format!("Unpacked into {out}, and checked nothing yet.\nNext: audit verify {out}"))
        .map(|()| Exit::Holds)
}
