//! A model in a child process, which speaks JSON lines and can be killed. `docs/worker.md` has the protocol.

use std::{path::PathBuf, sync::OnceLock, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use indexmap::IndexMap;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{ChildStdin, ChildStdout, Command},
    sync::Mutex,
};

use super::{Backend, Request, Response};
use crate::{
    awake,
    process::{self, LastWords, Process},
};
use sealrun_core::{
    journal::Payload,
    json::{self, RawJson},
    plan::{Identity, Program},
};
use sealrun_store::secrets::mask;

/// The worker for Hugging Face Transformers.
pub const TRANSFORMERS: &str = include_str!("transformers_worker.py");
const MAX_LINE_BYTES: u64 = 96 << 20;
/// A model may have to be downloaded first.
const START_LIMIT: Duration = Duration::from_secs(3600);

pub struct Worker {
    program: Program,
    dir: PathBuf,
    greeting: Vec<u8>,
    timeout: Duration,
    /// What it said of itself when it first started.
    first: OnceLock<Identity>,
    child: Mutex<Result<Child, String>>,
}

struct Child {
    process: Process,
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
    words: LastWords,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Hello {
    identity: Identity,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    status: u16,
    body: RawJson,
    #[serde(default)]
    attachments: IndexMap<String, String>,
}

impl Worker {
    pub fn new(program: Program, dir: PathBuf, model: &str, settings: &RawJson, timeout: Duration) -> Self {
        let greeting = json::to_vec(&json!({"protocol": 1, "model": model, "settings": settings}));
        Self {
            program,
            dir,
            greeting,
            timeout,
            first: OnceLock::new(),
            child: Mutex::new(Err("it was not started".into())),
        }
    }

    async fn spawn(&self) -> Result<Child, String> {
        let name = &self.program.command[0];
        let mut command = Command::new(process::find(name, &self.dir).ok_or(format!("there is no program `{name}`"))?);
        command.args(&self.program.command[1..]).current_dir(&self.dir);
        // It needs the machine's settings for devices and caches, and of the keys only those that reach the hub.
        let is_needed = |name: &str| name == "HF_TOKEN" || name.to_uppercase().ends_with("_PROXY");
        for (name, _) in mask::secrets_in_environment().iter().filter(|(name, _)| !is_needed(name)) {
            command.env_remove(name);
        }
        let mut process = Process::spawn(command.envs(&self.program.env)).map_err(|error| error.to_string())?;
        let (stdin, stdout, words) = process.converse().ok_or("it has no pipes")?;
        let mut child = Child { process, stdin, stdout: BufReader::new(stdout), words };
        let Hello { identity } = child.exchange(&self.greeting, START_LIMIT).await?;
        let first = self.first.get_or_init(|| identity.clone());
        identity
            .change_from(first)
            .map_or(Ok(child), |change| Err(format!("it started again as another model: {change}")))
    }
}

impl Child {
    async fn exchange<T: DeserializeOwned>(&mut self, line: &[u8], limit: Duration) -> Result<T, String> {
        let mut answer = Vec::new();
        let talk = async {
            self.stdin.write_all(&[line, b"\n"].concat()).await?;
            (&mut self.stdout).take(MAX_LINE_BYTES).read_until(b'\n', &mut answer).await
        };
        match awake::timeout(limit, talk).await {
            None => Err(format!("no answer within {} seconds", limit.as_secs_f64())),
            Some(Ok(0) | Err(_)) => Err(self.words.explain("the worker has ended").await),
            Some(Ok(_)) => serde_json::from_slice(&answer)
                .map_err(|error| format!("the worker's line can't be read: {}", json::cause(&error))),
        }
    }
}

impl Answer {
    fn into_response(self) -> Result<Response, String> {
        let decode = |(name, base64): (String, String)| match BASE64_STANDARD.decode(base64) {
            Ok(bytes) if bytes.len() <= Payload::MAX_BYTES => Ok((name, Payload::new(bytes))),
            _ => Err("an attachment is not base64 of at most 64 MiB".to_owned()),
        };
        if self.attachments.len() > 64 || self.attachments.keys().any(|name| name.len() > 200) {
            return Err("there are more than 64 attachments, or a name has more than 200 bytes".into());
        }
        let attachments = self.attachments.into_iter().map(decode).collect::<Result<_, _>>()?;
        Ok(Response::Http {
            status: self.status,
            body: Payload::new(self.body.get().to_owned()),
            retry_after_ms: None,
            attachments,
        })
    }
}

#[async_trait::async_trait]
impl Backend for Worker {
    async fn generate(&self, request: Request<'_>) -> Response {
        let mut slot = self.child.lock().await;
        let child = match &mut *slot {
            Ok(child) => child,
            Err(error) => return Response::NotSent { error: error.clone() },
        };
        let answer = child.exchange(&[br#"{"request":"#, &request.body()[..], b"}"].concat(), self.timeout).await;
        answer.and_then(Answer::into_response).unwrap_or_else(|error| {
            // Its next line might be the answer to this request.
            *slot = Err(error.clone());
            Response::Lost { error }
        })
    }

    async fn start(&self) -> Result<(), String> {
        let mut slot = self.child.lock().await;
        if slot.is_err() {
            *slot = self.spawn().await;
        }
        slot.as_ref().map(drop).map_err(String::clone)
    }

    async fn cancel(&self) -> bool {
        match std::mem::replace(&mut *self.child.lock().await, Err("it was killed".into())) {
            Ok(mut child) => child.process.kill().await,
            Err(_) => true,
        }
    }

    async fn describe(&self) -> Identity {
        self.first.get().cloned().unwrap_or_default()
    }

    fn concurrency(&self) -> Option<usize> {
        Some(1)
    }
}
