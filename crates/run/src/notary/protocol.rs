//! What a notary and its clients say to each other, besides signed statements. `docs/notary.md` lists the routes.

use serde::{Deserialize, Serialize};
use url::Url;

use sealrun_core::journal::{Digest, MASK, PublicKey};
use sealrun_store::secrets::opaque_segments;

/// The client's token.
pub const TOKEN: &str = "sealrun-token";
/// The address that a call is meant for, without its query.
pub const ADDRESS: &str = "sealrun-address";
/// The call's place in its run.
pub const PLACE: &str = "sealrun-place";
/// The places of earlier calls with this request, whose replies never came.
pub const LOST: &str = "sealrun-lost";
/// In an answer, the number of the call whose reply it is.
pub const NUMBER: &str = "sealrun-number";
/// In an answer, that the request went no further: [`FOR_NOW`], or else for good.
pub const REFUSED: &str = "sealrun-refused";
pub const FOR_NOW: &str = "for-now";

/// The most bytes of one page of receipts or of the public log.
pub const PAGE_BYTES: usize = 4 << 20;
/// The headers that may hold a provider's key.
pub const KEY_HEADERS: [&str; 3] = ["authorization", "x-api-key", "api-key"];

/// What a notary tells its clients of itself.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct About {
    pub key: PublicKey,
    /// Each as [`shown_root`] gives it.
    pub upstreams: Vec<String>,
}

/// A run's calls are over.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Ended {
    pub calls: u64,
    /// The length of their receipts.
    pub bytes: u64,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Close {
    pub root: Digest,
}

/// A provider's address without its query, its route and its `/v1`. A study and a notary may each spell it with those.
pub fn root(address: &Url) -> String {
    let endings = ["/", "/chat/completions", "/responses", "/messages", "/v1"];
    let path = endings.into_iter().fold(address.path(), |path, ending| path.trim_end_matches(ending));
    format!("{}{path}", address.origin().ascii_serialization())
}

/// The same without the parts that may be an account's id or a key.
pub fn shown_root(address: &Url) -> String {
    let root = root(address);
    opaque_segments(&root).fold(root.clone(), |shown, segment| shown.replace(segment, MASK))
}
