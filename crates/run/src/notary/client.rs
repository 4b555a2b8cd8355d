//! A notary's address and a client's token, and the requests that open and close a run there.

use std::{
    env,
    time::{Duration, Instant},
};

use reqwest::{
    Method,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use serde::de::DeserializeOwned;
use url::Url;

use super::protocol::{self, About, Close, Ended};
use crate::net::{self, root_cause};
use sealrun_core::{
    Error, Result,
    journal::{Digest, PublicKey, RunId},
    json,
    notary::{self, Closing, Opening, Receipt, Statement},
    text,
};

/// The environment variable with a client's token.
pub const TOKEN_VARIABLE: &str = "AUDIT_NOTARY_TOKEN";
const TIMEOUT: Duration = Duration::from_secs(120);
/// How long a notary that doesn't answer is tried again.
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY_WAIT: Duration = Duration::from_millis(200);

/// A notary, as one of its clients reaches it.
#[derive(Clone)]
pub struct Notary {
    url: Url,
    pub(super) client: reqwest::Client,
    pub(crate) token: String,
    pub(crate) gets_keys: bool,
}

impl Notary {
    /// The notary at `address`, for the client with this token. Its public log needs none.
    pub fn new(address: &str, token: &str) -> Result<Self> {
        let wrong = |cause: &str| Error::new(format!("the notary's address {cause}"));
        let hint = "give it as `audit notary serve` prints it, such as https://notary.example.org";
        let url = Url::parse(address.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.filter(|url| url.username().is_empty() && url.password().is_none() && url.query().is_none());
        let url = url.ok_or_else(|| wrong("is no plain URL").hint(hint))?;
        if url.scheme() == "http" && !net::is_loopback(&url) {
            return Err(wrong("would carry your token and prompts in the clear")
                .hint("use https, or an SSH tunnel to 127.0.0.1"));
        }
        let token = token.trim().to_owned();
        let mut value = HeaderValue::from_str(&token)
            .map_err(|_| Error::new("the notary's token has a character that no token has"))?;
        value.set_sensitive(true);
        let client = net::client(&url)
            .default_headers(HeaderMap::from_iter([(HeaderName::from_static(protocol::TOKEN), value)]));
        let client = client.build().map_err(|error| wrong(&format!("can't be used: {}", root_cause(&error))))?;
        Ok(Self { url, client, token, gets_keys: false })
    }

    /// The same with the token in `AUDIT_NOTARY_TOKEN`.
    pub fn from_environment(address: &str) -> Result<Self> {
        let unset = || {
            Error::new(format!("{TOKEN_VARIABLE} is not set"))
                .hint(format!("ask whoever runs the notary for a token, and run `export {TOKEN_VARIABLE}=…`"))
        };
        Self::new(address, &env::var(TOKEN_VARIABLE).ok().filter(|token| !token.trim().is_empty()).ok_or_else(unset)?)
    }

    /// Sends your own providers' keys to the notary, for one that holds none. Otherwise they are never read.
    pub fn gets_keys(self, gets_keys: bool) -> Self {
        Self { gets_keys, ..self }
    }

    /// Its address.
    pub fn address(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    pub(super) fn url_of(&self, path: &str) -> String {
        format!("{}/{path}", self.address())
    }

    pub(super) fn error(&self, cause: &str) -> Error {
        Error::new(format!("the notary at {} {cause}", self.address()))
    }

    /// Each of these requests can be repeated without harm.
    pub(super) async fn ask(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Vec<u8>> {
        let began = Instant::now();
        loop {
            let request = self.client.request(method.clone(), self.url_of(path)).timeout(TIMEOUT).body(body.clone());
            let answer = async {
                let response = request.send().await?;
                let is_final = response.headers().get(protocol::REFUSED).is_some_and(|it| it != protocol::FOR_NOW);
                let status = response.status().as_u16();
                Ok::<_, reqwest::Error>((status, is_final, net::body(response, 2 * protocol::PAGE_BYTES).await?))
            };
            let cause = match answer.await {
                Ok((200, _, body)) => return Ok(body),
                Ok((_, true, body)) => return Err(self.error(&format!("refuses: {}", said(&body)))),
                Ok((status @ (429 | 500..), _, body)) => format!("answers HTTP {status}: {}", said(&body)),
                Ok((status, ..)) => {
                    return Err(self
                        .error(&format!("answers HTTP {status}"))
                        .hint("check that this is a notary's address"));
                }
                Err(error) => format!("doesn't answer: {}", root_cause(&error)),
            };
            if began.elapsed() > PATIENCE {
                return Err(self.error(&cause).hint("check its address, or try again later; no call goes around it"));
            }
            tokio::time::sleep(RETRY_WAIT).await;
        }
    }

    pub(super) async fn ask_json<T: DeserializeOwned>(&self, method: Method, path: &str, body: Vec<u8>) -> Result<T> {
        let answer = self.ask(method, path, body).await?;
        serde_json::from_slice(&answer).map_err(|_| self.error("answers what no notary does").hint("check its address"))
    }

    pub(crate) async fn about(&self) -> Result<About> {
        self.ask_json(Method::GET, "about", Vec::new()).await
    }

    pub(crate) async fn open(&self, opening: &Opening) -> Result<()> {
        self.ask(Method::POST, "runs", json::to_vec(opening)).await.map(drop)
    }

    /// Ends a run's calls, and gives their receipts. Wrong ones would spoil the run for good, and so are refused.
    pub(crate) async fn receipts(&self, run: RunId, key: PublicKey) -> Result<Vec<u8>> {
        let ended: Ended = self.ask_json(Method::POST, &format!("runs/{run}/end"), Vec::new()).await?;
        let wrong = || self.error("gives receipts that are not its own for this run");
        let mut receipts = Vec::new();
        while (receipts.len() as u64) < ended.bytes.min(notary::MAX_RECEIPTS_BYTES) {
            let page = self.ask(Method::GET, &format!("runs/{run}/receipts/{}", receipts.len()), Vec::new()).await?;
            receipts.extend(Some(page).filter(|page| !page.is_empty()).ok_or_else(wrong)?);
        }
        let number = |line| Receipt::signed_by(line, &key).filter(|it| it.run == run).map(|it| it.number);
        let mut numbers: Vec<_> = receipts.split_inclusive(|&byte| byte == b'\n').map(number).collect();
        numbers.sort_unstable();
        numbers.into_iter().eq((1..=ended.calls).map(Some)).then_some(receipts).ok_or_else(wrong)
    }

    /// Tells a run's root, and gives the line with the closing.
    pub(crate) async fn close(&self, run: RunId, root: Digest, key: PublicKey) -> Result<Vec<u8>> {
        let line = self.ask(Method::POST, &format!("runs/{run}/close"), json::to_vec(&Close { root })).await?;
        let fits = Closing::signed_by(&line, &key).is_some_and(|it| (it.closed.run, it.closed.root) == (run, root));
        fits.then_some(line).ok_or_else(|| self.error("gives a closing that is not its own for this run"))
    }
}

/// The words of a refusal.
pub(super) fn said(body: &[u8]) -> String {
    text::printable(&text::shorten(String::from_utf8_lossy(body).trim(), 500)).into_owned()
}
