//! `audit pack` and `audit unpack`

use std::path::PathBuf;

use super::{
    Exit, Reading,
    output::{self, word},
};
use crate::{Result, pack, text::count};

#[derive(clap::Args)]
pub struct Pack {
    #[command(flatten)]
    reading: Reading,
    /// The new file, such as run.zst
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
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
        let (packed, out) = (pack::pack(run, &args.out)?, word(&args.out));
        let (files, before, after) = (count(packed.files, "file"), packed.bytes, packed.packed_bytes);
        output::print(&format!("Packed {files} of {before} bytes into {after} bytes.\nNext: audit verify {out}"))
    })
}

pub fn unpack(args: &Unpack) -> Result<Exit> {
    pack::unpack(&args.pack, &args.out)?;
    let out = word(&args.out);
    output::print(&format!("Unpacked into {out}, and checked nothing yet.\nNext: audit verify {out}"))
        .map(|()| Exit::Holds)
}
