//! A data set on Hugging Face: the files of one split at one commit, kept in a cache.

mod splits;
mod splits_v1;

use std::{
    env, fs,
    path::{Path, PathBuf},
    time::Duration,
};

use url::Url;

use crate::{
    net,
    study::{document::Key, file::TasksFile, versions::Versions},
};
use sealrun_core::{Error, Result, error::IoContext, journal::Digest, json};
use sealrun_import::rows::MAX_FILE_BYTES;
use sealrun_store::disk;

/// The split's files in the cache, and the words that name them for the plan. Once a commit's
/// files are cached, a study that names that commit needs no network.
pub fn fetch(key: &Key, name: &str, file: &TasksFile, versions: Versions) -> Result<(Vec<PathBuf>, String)> {
    let plain = name.split('/').all(|part| part.starts_with(char::is_alphanumeric)) && name.split('/').count() <= 2;
    key.at("dataset").require(plain, "is not the name of a data set", "give one such as \"openai/gsm8k\"")?;
    let split =
        file.split.as_deref().ok_or_else(|| key.at("split").error("is missing", "name one, such as \"test\""))?;
    let hub = Hub { key: key.at("dataset"), name, cache: cache_dir()? };
    let revision = file.revision.as_deref().unwrap_or("main");
    let route: Vec<_> = ["api", "datasets"].into_iter().chain(name.split('/')).chain(["revision", revision]).collect();
    let listing = if is_commit(revision) { fs::read(hub.cached(revision, "")).ok() } else { None };
    let listing = listing.map_or_else(|| hub.get(&route), Ok)?;
    let info = json::parse(&listing).unwrap_or_default();
    let commit =
        info["sha"].as_str().filter(|commit| is_commit(commit) && (!is_commit(revision) || *commit == revision));
    let commit = commit.ok_or_else(|| hub.error("the hub's answer doesn't name that revision's commit"))?;
    hub.store(&hub.cached(commit, ""), &listing)?;
    let choose = if versions.has_first_defaults() { splits_v1::choose } else { splits::choose };
    let (subset, files) = choose(key, &info, file.subset.as_deref(), split)?;
    let mut paths = Vec::new();
    for file in files {
        let path = hub.cached(commit, file);
        if !path.exists() {
            let route =
                ["datasets"].into_iter().chain(name.split('/')).chain(["resolve", commit]).chain(file.split('/'));
            hub.store(&path, &hub.get(&route.collect::<Vec<_>>())?)?;
        }
        paths.push(path);
    }
    Ok((paths, format!("{name} ({subset}, {split}) at {commit}")))
}

fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn cache_dir() -> Result<PathBuf> {
    let dir =
        dirs::cache_dir().ok_or_else(|| Error::new("there is no folder for a cache").hint("set XDG_CACHE_HOME"))?;
    Ok(dir.join("sealrun/datasets"))
}

struct Hub<'a> {
    key: Key<'a>,
    name: &'a str,
    cache: PathBuf,
}

impl Hub<'_> {
    fn error(&self, cause: &str) -> Error {
        self.key.error(
            &format!("can't be fetched: {cause}"),
            "check its name and `revision`, HF_ENDPOINT, and for a gated set HF_TOKEN",
        )
    }

    /// No part of a name from the hub becomes a folder here.
    fn cached(&self, commit: &str, file: &str) -> PathBuf {
        let hash = Digest::of(format!("{}\n{commit}\n{file}", self.name).as_bytes());
        self.cache.join(format!("{hash:.32}-{}", file.rsplit('/').next().unwrap_or_default()))
    }

    fn store(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        if path.exists() {
            return Ok(());
        }
        fs::create_dir_all(&self.cache).and_then(|()| disk::replace(path, bytes)).context("write", path)
    }

    fn get(&self, route: &[&str]) -> Result<Vec<u8>> {
        let endpoint = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
        let mut url = Url::parse(&endpoint).map_err(|_| self.error("HF_ENDPOINT is not an address"))?;
        url.path_segments_mut().map_err(|()| self.error("HF_ENDPOINT is not an address"))?.pop_if_empty().extend(route);
        let download = async {
            // Files are served from another host, to which the client doesn't pass the token.
            let client = net::client(&url)
                .redirect(reqwest::redirect::Policy::limited(5))
                .read_timeout(Duration::from_secs(60))
                .build()?;
            let request = env::var("HF_TOKEN")
                .into_iter()
                .fold(client.get(url.clone()), |request, token| request.bearer_auth(token.trim()));
            net::body(request.send().await?.error_for_status()?, MAX_FILE_BYTES as usize).await
        };
        // The caller may be on a runtime of its own, which must not be blocked from inside.
        let fetched = std::thread::scope(|scope| {
            let fetch = scope.spawn(|| {
                let runtime = tokio::runtime::Builder::new_current_thread()
                    .enable_all()
                    .build()
                    .map_err(|error| error.to_string())?;
                runtime.block_on(download).map_err(|error| {
                    error.status().map_or_else(|| net::root_cause(&error), |status| format!("HTTP {status}"))
                })
            });
            fetch.join().unwrap_or_else(|_| Err("the download stopped short".into()))
        });
        match fetched.map_err(|cause| self.error(&cause))? {
            bytes if bytes.len() as u64 > MAX_FILE_BYTES => {
                Err(self.error("a file is larger than the limit of 512 MiB"))
            }
            bytes => Ok(bytes),
        }
    }
}
