//! The viewer's server, which only reads.

use std::{convert::Infallible, path::Path, sync::Arc};

use hyper::StatusCode;

use super::watch::{Reader, Watch};
use crate::loopback::{Answer, Asked, Listener, Site, problem};
use sealrun_core::Result;
use sealrun_report::view::{page, snapshot::encode};
use sealrun_store::{cache::Cache, files, verify::Expectations};

/// A server of the viewer for one run.
pub struct Viewer {
    listener: Listener,
    watch: Arc<Watch>,
}

impl Viewer {
    /// Listens on this port, or with 0 on a free one, and begins to verify the run.
    pub fn bind(run: impl AsRef<Path>, port: u16, expected: Expectations) -> Result<Self> {
        Self::bind_with(run, port, move || Ok(expected.clone()))
    }

    /// The same for a reader whose trust may change. When `reader` gives other keys, the run is verified again.
    pub fn bind_with(
        run: impl AsRef<Path>,
        port: u16,
        reader: impl Fn() -> Result<Expectations> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::bind_cached(run.as_ref(), port, Box::new(reader), None)
    }

    /// The same, where the first verification may rest on the notes in a cache.
    pub(crate) fn bind_cached(run: &Path, port: u16, reader: Reader, cache: Option<Cache>) -> Result<Self> {
        reader()?;
        files::is_pack(run)?;
        Ok(Self { listener: Listener::bind(port)?, watch: Watch::start(run.to_owned(), reader, cache) })
    }

    /// The address to open in a browser. Whoever has it can read the run.
    pub fn url(&self) -> String {
        self.listener.url()
    }

    /// Serves until the future is dropped.
    pub async fn serve(self) -> Result<Infallible> {
        self.listener.serve(self.watch).await
    }
}

impl Site for Watch {
    const COMMAND: &'static str = "audit view";
    const WRITES: bool = false;

    fn page(&self) -> String {
        page::served()
    }

    fn answer(&self, asked: &Asked) -> Answer {
        let Some(address) = asked.get("at").filter(|_| asked.path == "/data") else {
            return problem(StatusCode::NOT_FOUND, "there is no such page");
        };
        if ["status", "status/new"].contains(&address) {
            return (StatusCode::OK, encode(self.status(address != "status")));
        }
        match self.latest().map(|snapshot| snapshot?.get(address)) {
            None => problem(StatusCode::SERVICE_UNAVAILABLE, "the run is still being verified"),
            Some(Ok(Some(found))) => (StatusCode::OK, found),
            Some(Ok(None)) => problem(StatusCode::NOT_FOUND, "The run has no such thing."),
            Some(Err(error)) => {
                if address.starts_with("cell/") || address.starts_with("search/") {
                    self.doubt();
                }
                problem(StatusCode::CONFLICT, &error.to_string())
            }
        }
    }
}
