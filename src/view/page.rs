//! The viewer's assets as one HTML file.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rayon::prelude::*;

use super::snapshot::Snapshot;
use crate::{
    Error, Result,
    error::IoContext,
    exposure::{self, OnSecret},
    journal::{Digest, disk},
    verify::Verification,
};

const STYLE: &str = include_str!("assets/style.css");
const BODY: &str = include_str!("assets/body.html");
/// Each after those that it imports from.
const MODULES: [&str; 14] = [
    include_str!("assets/dom.js"),
    include_str!("assets/place.js"),
    include_str!("assets/phrase.js"),
    include_str!("assets/data.js"),
    include_str!("assets/verdict.js"),
    include_str!("assets/header.js"),
    include_str!("assets/filter.js"),
    include_str!("assets/grid.js"),
    include_str!("assets/steps.js"),
    include_str!("assets/transcript.js"),
    include_str!("assets/align.js"),
    include_str!("assets/block.js"),
    include_str!("assets/analysis.js"),
    include_str!("assets/main.js"),
];
/// What a browser still opens as one file.
const MAX_PAGE_BYTES: usize = 256 << 20;
const BATCH: usize = 64;

/// The modules as one. They share no top-level name, and each import is on one line.
fn script() -> String {
    let lines = MODULES.iter().flat_map(|module| module.lines()).filter(|line| !line.starts_with("import "));
    lines.flat_map(|line| [line.strip_prefix("export ").unwrap_or(line), "\n"]).collect()
}

/// What comes before the data, and what comes after. `connect` is whom the page may ask.
fn frame(connect: &str) -> (String, String) {
    let script = script();
    let hash = |text: &str| BASE64_STANDARD.encode(Digest::of(text.as_bytes()).as_bytes());
    let policy = format!(
        "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; img-src data:; connect-src {connect}; \
         base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'",
        hash(&script),
        hash(STYLE)
    );
    let head = format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{policy}\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>audit view</title>\n<link rel=\"icon\" href=\"data:,\">\n<style>{STYLE}</style>\n{BODY}"
    );
    (head, format!("<script type=\"module\">{script}</script>\n</html>\n"))
}

pub(super) fn served() -> String {
    let (head, tail) = frame("'self'");
    head + &tail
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
    let snapshot = Snapshot::new(run.as_ref().to_owned(), verification);
    let out = out.as_ref();
    let (head, tail) = frame("'none'");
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
