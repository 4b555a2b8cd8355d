//! A notary's reading of a request. An input is a method, a path, three headers and a body, each but the last on a line.

use std::sync::LazyLock;

use sealrun::{
    event::Budget,
    internals::gateway::{Upstream, parse_for_fuzzing},
};

/// Nothing is ever sent there.
static UPSTREAMS: LazyLock<[Upstream; 2]> = LazyLock::new(|| {
    let keyed = Upstream::new("http://127.0.0.1:1/base/v1?api-version=1", Some("sk-0123456789abcdef".into()));
    [keyed.unwrap(), Upstream::new("http://127.0.0.1:2", None).unwrap()]
});

/// Whatever a client writes, a request goes only to a known route of an upstream.
pub fn request(bytes: &[u8]) {
    let [method, path, address, place, lost, body] = Vec::from_iter(bytes.splitn(6, |&byte| byte == b'\n'))[..] else {
        return;
    };
    let request = http::Request::builder().method(method).uri(path);
    let request =
        request.header("sealrun-address", address).header("sealrun-place", place).header("sealrun-lost", lost);
    let Ok(request) = request.body(body) else { return };
    for budget in [Budget::default(), Budget { tokens: Some(9), input_tokens: Some(9), cost_nanos: None }] {
        let Some(url) = parse_for_fuzzing(&request, &*UPSTREAMS, budget) else { continue };
        let below = |root| url.as_str().strip_prefix(root);
        let keyed = below("http://127.0.0.1:1/base/").and_then(|rest| rest.strip_suffix("?api-version=1"));
        let route = keyed.or(below("http://127.0.0.1:2/")).expect("it is at an upstream");
        assert!(route.bytes().all(|byte| byte.is_ascii_lowercase() || b"/_1".contains(&byte)), "{url}");
        assert!(!route.contains("files") && !route.contains("//"), "{url}");
    }
}
