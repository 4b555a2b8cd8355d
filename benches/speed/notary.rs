//! What a notary adds to a call, and what many open streams take.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Stdio},
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sealrun::backend::ChatReply;
use serde_json::json;

use crate::{
    mock,
    proxy::{self, Client},
    support::{self, Figure, figure},
};

const RUN: &str = "0123456789abcdef0123456789abcdef";

/// A notary with one open run.
struct Notary {
    child: Child,
    url: String,
    token: String,
    upstream: String,
}

impl Notary {
    fn start(dir: &Path, upstream: &str) -> Self {
        let token = support::command(dir, "notary token --dir desk --tokens 100000000 --per-second 100000")
            .output()
            .unwrap()
            .stdout;
        let mut serve =
            support::command(dir, &format!("notary serve --dir desk --listen 127.0.0.1:0 --upstream HELD={upstream}"));
        let mut child =
            serve.env("HELD", "sk-0123456789abcdef").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let url = line.rsplit(' ').next().unwrap().to_owned();
        let token = String::from_utf8(token).unwrap().trim().to_owned();
        let mut client = Client::with_head(&url, format!("POST /runs HTTP/1.1\r\nsealrun-token: {token}"));
        let hash = "1".repeat(64);
        client.send(
            &json!({"run": RUN, "key": hash, "study": "bench", "plan": hash, "registration": null, "shard": null})
                .to_string(),
            "close",
        );
        assert_eq!(client.read_answer(), "");
        Self { child, url, token, upstream: upstream.into() }
    }

    fn client(&self) -> Client {
        let Self { token, upstream, .. } = self;
        let own = format!(
            "sealrun-token: {token}\r\nsealrun-address: {upstream}/chat/completions\r\nsealrun-place: {RUN:.16}.1.1.1"
        );
        Client::with_head(&self.url, format!("POST /runs/{RUN}/call HTTP/1.1\r\n{own}"))
    }

    fn peak_mib(&self) -> f64 {
        support::peak_in(&fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap())
    }
}

impl Drop for Notary {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

pub fn delay_and_streams() -> Vec<Figure> {
    const STREAMS: usize = 1000;
    let url = mock::start(|_| ChatReply::text("42"));
    let dir = support::folder();
    let notary = Notary::start(dir.path(), &url);
    let mut figures = proxy::added_time(dir.path(), &url, notary.client(), 2.0);
    drop(notary);

    // This process has both ends of each stream.
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.current.map(|it| it.max(3 * STREAMS as u64)), ..limit })
        .unwrap();
    let (listener, url) = proxy::listen();
    let dir = support::folder();
    let notary = Notary::start(dir.path(), &url);
    proxy::open_streams(&listener, STREAMS, || notary.client());
    assert_eq!(
        fs::read_to_string(dir.path().join(format!("desk/runs/{RUN}.receipts"))).unwrap().matches(r#""whole""#).count(),
        STREAMS
    );
    figures.push(figure("peak MiB with 1,000 streams open", notary.peak_mib(), 256.0));
    figures
}
