//! The listener. It serves only whoever has its token, and only paths below its own routes.

use std::{
    convert::Infallible,
    fs, io,
    os::{fd::AsRawFd, unix::fs::PermissionsExt},
    path::Path,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use http_body_util::BodyExt;
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpSocket, UnixListener},
    sync::{Semaphore, mpsc, oneshot},
    task::{JoinHandle, JoinSet},
};

use super::{
    arrival::{Arrival, Exchange},
    mcp,
    reply::{self, Body, Replier},
};
use crate::tools::Access;
use sealrun_core::{
    journal::Digest,
    plan::ToolSpec,
    wire::outside::{ANTHROPIC, MAX_BODY_BYTES, OPENAI},
};
use sealrun_store::{random, secrets::mask::Masker};

/// Bounds the bodies that have been read and not yet taken.
const WAITING_BYTES: usize = 8 * MAX_BODY_BYTES;
const MAX_CONNECTIONS: usize = 4096;
/// For each way of each connection. It bounds a request's headers too.
const BUFFER_BYTES: usize = 32 << 10;
const MAX_PATH_BYTES: usize = 2048;

/// It stops listening, and drops its connections, when it is dropped.
pub struct Proxy {
    pub access: Access,
    pub arrivals: mpsc::UnboundedReceiver<Arrival>,
    shared: Arc<Shared>,
    listening: JoinHandle<()>,
}

struct Shared {
    /// Comparing hashes takes no longer for a token that is nearly right.
    token: Digest,
    /// The hashes of the keys that are taken in its place.
    keys: OnceLock<Vec<Digest>>,
    maskers: [Arc<Masker>; 2],
    tools: Vec<Arc<ToolSpec>>,
    arrivals: mpsc::UnboundedSender<Arrival>,
    room: Arc<Semaphore>,
    strangers: AtomicU64,
}

impl Proxy {
    /// Listens on a free port of loopback, or else at `socket`.
    pub fn start(socket: Option<&Path>, tools: &[Arc<ToolSpec>], masker: Arc<Masker>) -> io::Result<Self> {
        let token = format!("audit-{}", random::salt());
        let (sender, arrivals) = mpsc::unbounded_channel();
        let shared = Arc::new(Shared {
            token: Digest::of(token.as_bytes()),
            keys: OnceLock::new(),
            // A replay has another token, and so a request that quotes it must not depend on it.
            maskers: [masker, Arc::new(Masker::new([(String::new(), token.clone())]))],
            tools: tools.to_vec(),
            arrivals: sender,
            room: Arc::new(Semaphore::new(WAITING_BYTES)),
            strangers: AtomicU64::new(0),
        });
        let (address, listening) = if let Some(path) = socket {
            let listener = Arc::new(bind(path)?);
            let accept = move || {
                let listener = listener.clone();
                async move { listener.accept().await.map(|(stream, _)| stream) }
            };
            (format!("relay-{}", random::salt()), tokio::spawn(listen(accept, shared.clone())))
        } else {
            let socket = TcpSocket::new_v4()?;
            let listener = Arc::new(socket.bind(([127, 0, 0, 1], 0).into()).and_then(|()| socket.listen(1024))?);
            let address = listener.local_addr()?.to_string();
            let accept = move || {
                let listener = listener.clone();
                async move { listener.accept().await.and_then(|(stream, _)| stream.set_nodelay(true).map(|()| stream)) }
            };
            (address, tokio::spawn(listen(accept, shared.clone())))
        };
        Ok(Self { access: Access { address, token, has_tools: !tools.is_empty() }, arrivals, shared, listening })
    }

    /// Takes these keys as it takes its token, for a program that has its own copy of them. Only the first call counts.
    pub fn also_accept(&self, keys: &[String]) {
        self.shared.keys.get_or_init(|| keys.iter().map(|key| Digest::of(key.as_bytes())).collect());
    }

    /// Drops every connection, so that each open exchange finds its program gone.
    pub fn close(&self) {
        self.listening.abort();
    }

    /// How many calls came without the token.
    pub fn strangers(&self) -> u64 {
        self.shared.strangers.load(Ordering::Relaxed)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.close();
    }
}

/// The socket's folder is the episode's alone. A path that is too long for a socket is reached through that folder.
fn bind(path: &Path) -> io::Result<UnixListener> {
    let _ = fs::remove_file(path);
    let listener = UnixListener::bind(path).or_else(|error| {
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(error)?;
        let folder = fs::File::open(folder)?;
        UnixListener::bind(Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name))
    })?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o666)).map(|()| listener)
}

async fn listen<S, F>(accept: impl Fn() -> F, shared: Arc<Shared>)
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    F: Future<Output = io::Result<S>>,
{
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        let Ok(stream) = accept().await else {
            // Most likely there are too many open files, which passes.
            tokio::time::sleep(Duration::from_millis(20)).await;
            continue;
        };
        let shared = shared.clone();
        let service = service_fn(move |request| {
            let shared = shared.clone();
            async move { Ok::<_, Infallible>(shared.serve(request).await) }
        });
        connections
            .spawn(http1::Builder::new().max_buf_size(BUFFER_BYTES).serve_connection(TokioIo::new(stream), service));
    }
}

impl Shared {
    async fn serve(&self, request: Request<Incoming>) -> Response<Body> {
        let (head, body) = request.into_parts();
        let path = head.uri.path_and_query().map(ToString::to_string).unwrap_or_default();
        let named = ["authorization", "x-api-key", "api-key"]
            .into_iter()
            .filter_map(|name| head.headers.get(name)?.to_str().ok());
        let for_tools = head.uri.path().strip_prefix("/mcp/");
        let mut given = named.map(|value| value.rsplit(' ').next().unwrap_or_default()).chain(for_tools);
        let is_accepted = |hash| hash == self.token || self.keys.get().is_some_and(|keys| keys.contains(&hash));
        if !given.any(|token| is_accepted(Digest::of(token.as_bytes()))) {
            self.strangers.fetch_add((head.method == "POST" && is_routed(head.uri.path())).into(), Ordering::Relaxed);
            return reply::error(
                401,
                "token",
                "this proxy takes only the key in its program's OPENAI_API_KEY or ANTHROPIC_API_KEY",
            );
        }
        if head.uri.authority().is_some()
            || !(for_tools.is_some() || is_routed(head.uri.path()))
            || path.len() > MAX_PATH_BYTES
        {
            return reply::error(
                404,
                "route",
                "this proxy serves only plain paths below OPENAI_BASE_URL and ANTHROPIC_BASE_URL",
            );
        }
        // A client that tries a WebSocket first falls back to plain requests at this status.
        if head.headers.get("upgrade").is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket")) {
            return reply::error(426, "websocket", "this proxy doesn't carry WebSockets");
        }
        let size = hyper::body::Body::size_hint(&body).upper().unwrap_or(u64::MAX).min(MAX_BODY_BYTES as u64);
        let room = self.room.clone().acquire_many_owned(size as u32).await.ok();
        let Ok(mut body) = read(body).await else { return reply::error(400, "body", "the request's body broke off") };
        let mut path = path;
        let mut masked = false;
        for masker in &self.maskers {
            masked |= body.as_mut().is_some_and(|body| masker.mask(body)) | masker.mask_text(&mut path);
        }
        if for_tools.is_some() {
            return mcp::serve(&head.method, body, &self.tools, &self.arrivals).await;
        }
        let (sender, response) = oneshot::channel();
        let method = head.method.to_string();
        let exchange = Exchange { method, path, headers: head.headers, body, masked, replier: Replier(sender), room };
        let _ = self.arrivals.send(Arrival::Request(Box::new(exchange)));
        response.await.unwrap_or_else(|_| reply::error(403, "stopped", "the run has stopped"))
    }
}

/// Whether a path stays below one of the routes, however an upstream reads it.
fn is_routed(path: &str) -> bool {
    let below = [OPENAI, ANTHROPIC].iter().find_map(|route| path.strip_prefix(route)?.strip_prefix('/'));
    below.is_some_and(|below| {
        let plain =
            below.to_ascii_lowercase().replace("%2e", ".").replace("%2f", "/").replace("%5c", "/").replace('\\', "/");
        !plain.split('/').any(|part| part.starts_with("..") || part == ".")
    })
}

/// A body that is too large is read to its end all the same, so that its sender gets to read the refusal.
async fn read(mut body: Incoming) -> hyper::Result<Option<Vec<u8>>> {
    let mut kept = Some(Vec::new());
    while let Some(frame) = body.frame().await {
        let data = frame?.into_data().unwrap_or_default();
        kept = kept.filter(|kept| kept.len() + data.len() <= MAX_BODY_BYTES);
        kept.iter_mut().for_each(|kept| kept.extend_from_slice(&data));
    }
    Ok(kept)
}
