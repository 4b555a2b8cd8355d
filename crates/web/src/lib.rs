//! The verifier as the page calls it. It is the same code as `audit verify`'s, given the files that the reader chose.

#![cfg(target_arch = "wasm32")]

mod memory;
mod pasted;
mod signatures;

use std::{path::Path, sync::Arc};

use rustls_pki_types::CertificateDer;
use sealrun_analysis::Verification;
use sealrun_core::{
    json,
    verify::{self, Expected, Plugins},
};
use sealrun_import::{Importers, input};
use sealrun_report::view::snapshot::Snapshot;
use wasm_bindgen::prelude::*;

use memory::Memory;

const PLUGINS: Plugins = Plugins { importer: &Importers, signatures: signatures::ALL };

/// What the reader has given to the page.
#[wasm_bindgen]
#[derive(Default)]
pub struct Given {
    files: Memory,
    tsa_roots: Vec<CertificateDer<'static>>,
}

#[wasm_bindgen]
impl Given {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a pack, or one file of a folder. The path begins with the pack's or the folder's name.
    pub fn add_file(&mut self, path: &str, bytes: Vec<u8>) {
        self.files.add(Path::new(path), bytes);
    }

    /// Adds a file of root certificates for timestamps.
    pub fn add_tsa_roots(&mut self, name: &str, bytes: Vec<u8>) -> Result<(), JsError> {
        self.tsa_roots.extend(input::certificates(Path::new(name), bytes)?);
        Ok(())
    }

    /// Verifies the pack or the folder called `name`, with the keys, the root and the notaries as they were pasted. `now` is only shown.
    pub fn verify(self, name: &str, keys: &str, root: &str, notaries: &str, now: String) -> Result<Verified, JsError> {
        let notaries = &pasted::keys(notaries)?;
        let expected =
            Expected { keys: &pasted::keys(keys)?, tsa_roots: &self.tsa_roots, root: pasted::root(root)?, notaries };
        let files = Arc::new(self.files);
        let name = Path::new(name).to_owned();
        let open = move || files.open_run(&name);
        let verification = Verification::from(verify::check(open()?, expected, PLUGINS)?);
        Ok(Verified(Snapshot::new(&verification, now, Box::new(open))))
    }
}

/// One verification, whatever its verdict.
#[wasm_bindgen]
pub struct Verified(Snapshot);

#[wasm_bindgen]
impl Verified {
    /// The JSON at one of the viewer's addresses. That of `report` is what `audit verify --json` prints.
    pub fn get(&self, address: &str) -> Result<Vec<u8>, JsError> {
        if address == "report" {
            return Ok(json::to_vec(&self.0.report));
        }
        self.0.get(address)?.ok_or_else(|| JsError::new("The run has no such thing."))
    }
}
