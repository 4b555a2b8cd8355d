//! The notary's listener, with or without TLS.

use std::{
    convert::Infallible,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket},
    task::JoinSet,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

use super::{routes, state::State, upstreams::Upstream};
use sealrun_core::{Error, Result, journal::PublicKey};
use sealrun_store::input;

const MAX_CONNECTIONS: usize = 4096;
/// For each way of each connection. It bounds a request's headers too.
const BUFFER_BYTES: usize = 32 << 10;
/// How long a connection may take to begin its next request.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
const TIDY_INTERVAL: Duration = Duration::from_secs(1);

/// How a notary serves.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Settings {
    /// The folder with its key, its clients and its log. It is made if it is not there.
    pub dir: PathBuf,
    /// The only providers that it forwards to.
    pub upstreams: Vec<Upstream>,
    /// Where it listens. Any address but loopback needs `tls` or `behind_proxy`.
    pub listen: SocketAddr,
    /// Its certificate.
    pub tls: Option<Tls>,
    /// A proxy in front of it does TLS.
    pub behind_proxy: bool,
    /// How long a reply can be fetched again.
    pub keep: Duration,
}

impl Settings {
    /// The default of [`Settings::keep`], in seconds.
    pub const KEEP_SECONDS: u64 = 600;

    /// A notary on a free port of loopback.
    pub fn new(dir: impl Into<PathBuf>, upstreams: Vec<Upstream>) -> Self {
        let keep = Duration::from_secs(Self::KEEP_SECONDS);
        Self { dir: dir.into(), upstreams, listen: ([127, 0, 0, 1], 0).into(), tls: None, behind_proxy: false, keep }
    }
}

/// The PEM files of a certificate.
#[derive(Debug, Clone)]
pub struct Tls {
    /// The certificate, and then its chain.
    pub certificate: PathBuf,
    /// Its private key.
    pub key: PathBuf,
}

impl Tls {
    fn acceptor(&self) -> Result<TlsAcceptor> {
        let read = |path: &Path| input::read_bytes(path, 1 << 20);
        let lacks = |what: &str, path: &Path| Error::new(format!("the file holds no {what} in PEM")).at(path, None);
        let chain: Vec<_> = CertificateDer::pem_slice_iter(&read(&self.certificate)?).flatten().collect();
        let chain =
            Some(chain).filter(|chain| !chain.is_empty()).ok_or_else(|| lacks("certificate", &self.certificate))?;
        let key = PrivateKeyDer::from_pem_slice(&read(&self.key)?).map_err(|_| lacks("private key", &self.key))?;
        let builder = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
        let config = builder
            .with_safe_default_protocol_versions()
            .and_then(|it| it.with_no_client_auth().with_single_cert(chain, key));
        let unusable = |error| {
            Error::new(format!("the certificate and its key can't be used: {error}")).at(&self.certificate, None)
        };
        Ok(Arc::new(config.map_err(unusable)?).into())
    }
}

/// A notary that listens.
pub struct Gateway {
    state: Arc<State>,
    listener: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    keep: Duration,
}

impl Gateway {
    /// Reads the notary's folder, and begins to listen.
    pub async fn bind(settings: Settings) -> Result<Self> {
        let Settings { dir, upstreams, listen, tls, behind_proxy, keep } = settings;
        if !listen.ip().is_loopback() && tls.is_none() && !behind_proxy {
            let hint = "give --tls-certificate and --tls-key, or --behind-proxy if a proxy in front of it does TLS";
            return Err(Error::new(format!("on {listen}, tokens and prompts would travel in the clear")).hint(hint));
        }
        let shown: Vec<_> = upstreams.iter().map(Upstream::shown).collect();
        if let Some(twice) = (0..shown.len()).find(|&n| shown[..n].contains(&shown[n])) {
            return Err(
                Error::new(format!("the upstream {} is there twice", shown[twice])).hint("give each provider once")
            );
        }
        let tls = tls.as_ref().map(Tls::acceptor).transpose()?;
        let state = Arc::new(State::load(&dir, upstreams)?);
        let bind = || {
            let socket = if listen.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            let listener = socket.bind(listen).and_then(|()| socket.listen(MAX_CONNECTIONS as u32))?;
            Ok::<_, std::io::Error>((listener.local_addr()?, listener))
        };
        let (address, listener) = bind()
            .map_err(|error| Error::new(format!("can't listen on {listen}: {error}")).hint("give another --listen"))?;
        // Each connection may have another to a provider. With fewer files, some calls are refused for now.
        let limit = getrlimit(Resource::Nofile);
        let wanted = (3 * MAX_CONNECTIONS as u64).min(limit.maximum.unwrap_or(u64::MAX));
        let _ =
            setrlimit(Resource::Nofile, Rlimit { current: limit.current.map(|current| current.max(wanted)), ..limit });
        Ok(Self { state, listener, address, tls, keep })
    }

    /// The address that it listens on.
    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// The key that signs its receipts.
    pub fn key(&self) -> PublicKey {
        self.state.signer.public()
    }

    /// Serves until the process ends. It may be killed at any moment.
    pub async fn serve(self) -> Infallible {
        let tidy = async {
            loop {
                tokio::time::sleep(TIDY_INTERVAL).await;
                let state = self.state.clone();
                let keep = self.keep;
                let _ = tokio::task::spawn_blocking(move || state.tidy(keep)).await;
            }
        };
        tokio::select! { never = tidy => never, never = self.accept() => never }
    }

    async fn accept(&self) -> Infallible {
        let mut connections = JoinSet::new();
        loop {
            while connections.try_join_next().is_some() {}
            if connections.len() >= MAX_CONNECTIONS {
                connections.join_next().await;
            }
            let Ok((stream, _)) = self.listener.accept().await else {
                // Most likely there are too many open files, which passes.
                tokio::time::sleep(Duration::from_millis(20)).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            let state = self.state.clone();
            match self.tls.clone() {
                None => connections.spawn(converse(stream, state)),
                Some(tls) => connections.spawn(async move {
                    if let Ok(Ok(stream)) = tokio::time::timeout(HEAD_TIMEOUT, tls.accept(stream)).await {
                        converse(stream, state).await;
                    }
                }),
            };
        }
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, state: Arc<State>) {
    let service = service_fn(move |request| {
        let state = state.clone();
        async move { Ok::<_, Infallible>(routes::serve(state, request).await) }
    });
    let mut builder = http1::Builder::new();
    builder.max_buf_size(BUFFER_BYTES).timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    // A client that leaves is no error of the notary's.
    let _ = builder.serve_connection(TokioIo::new(stream), service).await;
}
