//! `make-page VERIFIER.wasm PAGE.html` puts the verifier and the viewer into one file.

use std::{env, error::Error, fs, io::Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};
use sealrun_report::view::page::{self, Additions};
use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let [verifier, out] = &arguments[..] else { return Err("usage: make-page VERIFIER.wasm PAGE.html".into()) };
    let mut bound =
        Bindgen::new().input_path(verifier).remove_name_section(true).no_modules(true)?.generate_output()?;
    let worker = [bound.js(), include_str!("../assets/worker.js")].concat();
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(&bound.wasm_mut().emit_wasm())?;

    let (head, tail) = page::frame(&Additions {
        title: "Check a run",
        policy: "connect-src 'none'; worker-src blob:; trusted-types worker",
        runs_wasm: true,
        style: include_str!("../assets/check.css"),
        body: &include_str!("../assets/check.html").replace("{{ version }}", env!("CARGO_PKG_VERSION")),
        module: include_str!("../assets/check.js"),
    });
    let data = |id: &str, bytes: &[u8]| {
        format!("<script type=\"text/plain\" id=\"{id}\">{}</script>\n", BASE64_STANDARD.encode(bytes))
    };
    fs::write(out, [head, data("worker", worker.as_bytes()), data("verifier", &packed.finish()?), tail].concat())?;
    Ok(())
}
