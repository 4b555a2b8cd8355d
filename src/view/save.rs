//! Saving the viewer with all its data as one HTML file.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
};

use jiff::Timestamp;
use rayon::prelude::*;

use sealrun_analysis::Verification;
use sealrun_core::{Error, Result, error::IoContext};
use sealrun_report::view::{page, snapshot::Snapshot};
use sealrun_store::{
    disk,
    exposure::{self, OnSecret},
    files,
};

/// What a browser still opens as one file.
const MAX_PAGE_BYTES: usize = 256 << 20;
const BATCH: usize = 64;
/// How the time of a verification is shown.
pub(crate) const TIME_FORMAT: &str = "%Y-%m-%d %H:%M:%S UTC";

/// A snapshot of the run at `path`, which was verified at this time.
pub(super) fn snapshot(path: &Path, verification: &Verification, verified_at: Timestamp) -> Snapshot {
    let checked = verified_at.strftime(TIME_FORMAT).to_string();
    let path = path.to_owned();
    Snapshot::new(verification, checked, Box::new(move || files::open_run(&path)))
}

/// Writes the viewer, with all that it can show of the run at `run`, to the new file `out`. It opens offline.
/// A likely secret in it is an error.
pub fn save(run: impl AsRef<Path>, verification: &Verification, out: impl AsRef<Path>) -> Result<()> {
    save_with(run, verification, out, OnSecret::Stop)
}

/// The same, with a choice of what a likely secret leads to.
pub fn save_with(
    run: impl AsRef<Path>,
    verification: &Verification,
    out: impl AsRef<Path>,
    on_secret: OnSecret,
) -> Result<()> {
    let scanner = on_secret.scanner();
    let snapshot = snapshot(run.as_ref(), verification, Timestamp::now());
    let out = out.as_ref();
    let (head, tail) = page::saved();
    // An address has no sign that HTML reads, and JSON has none but `<`.
    let element = |address: &String| {
        let data = String::from_utf8_lossy(&snapshot.get(address)?.unwrap_or_default()).replace('<', "\\u003c");
        let secrets = scanner.as_ref().map(|scanner| scanner.scan_text(address, &data)).unwrap_or_default();
        Ok((format!("<script type=\"application/json\" id=\"data:{address}\">{data}</script>\n"), secrets))
    };
    disk::publish_file(out, |draft| {
        let mut file = BufWriter::new(File::create(draft).context("write", out)?);
        let mut bytes = 0;
        file.write_all(head.as_bytes()).context("write", out)?;
        let mut secrets = Vec::new();
        for addresses in snapshot.addresses().chunks(BATCH) {
            let (elements, found): (String, Vec<_>) = addresses.par_iter().map(element).collect::<Result<_>>()?;
            secrets.extend(found.concat());
            bytes += elements.len();
            if bytes > MAX_PAGE_BYTES {
                return Err(Error::new("the page would be larger than the limit of 256 MiB")
                    .hint("send the file that `audit pack` writes; `audit view` serves that"));
            }
            file.write_all(elements.as_bytes()).context("write", out)?;
        }
        exposure::refuse(secrets, "written")?;
        file.write_all(tail.as_bytes()).and_then(|()| file.flush()).context("write", out)
    })
}
