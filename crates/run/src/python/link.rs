//! Requests to Python, each matched with its answer by a number. Many can be open at once.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
        mpsc,
    },
};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

/// The cause of every call that Python never answers.
pub const GONE: &str = "the Python process has ended";

/// What a request came to.
#[derive(Debug, Deserialize)]
pub struct Answer {
    id: u64,
    pub end: End,
    /// What the function gave.
    pub out: String,
    /// An exception's traceback.
    pub err: String,
}

/// How a function ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    Ok,
    /// As a program that exits with 1.
    Error,
    /// As a program that can't be run.
    Broken,
}

impl Answer {
    /// What the function gave, or else its traceback.
    pub fn into_output(self) -> Result<String, String> {
        if self.end == End::Ok { Ok(self.out) } else { Err(self.err.trim_end().to_owned()) }
    }
}

/// Takes the answer to one request. It is dropped if none can come.
type Taker = Box<dyn FnOnce(Answer) + Send>;

/// The open requests by their numbers, or `None` once Python is gone.
#[derive(Clone)]
struct Open(Arc<Mutex<Option<HashMap<u64, Taker>>>>);

impl Open {
    fn lock(&self) -> MutexGuard<'_, Option<HashMap<u64, Taker>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self, id: u64) -> Option<Taker> {
        self.lock().as_mut()?.remove(&id)
    }
}

/// The executor's end. Python's end sees no more requests once this is dropped.
pub struct Link {
    requests: mpsc::Sender<String>,
    open: Open,
    count: AtomicU64,
}

/// Python's end.
pub struct Remote {
    requests: Mutex<mpsc::Receiver<String>>,
    open: Open,
}

impl Link {
    /// Both ends of a new link.
    pub fn pair() -> (Self, Remote) {
        let (sender, receiver) = mpsc::channel();
        let open = Open(Arc::new(Mutex::new(Some(HashMap::new()))));
        let remote = Remote { requests: Mutex::new(receiver), open: open.clone() };
        (Self { requests: sender, open, count: AtomicU64::new(0) }, remote)
    }

    pub(super) fn is_open(&self) -> bool {
        self.open.lock().is_some()
    }

    fn send(&self, mut request: Value, taker: Taker) -> u64 {
        let id = self.count.fetch_add(1, Ordering::Relaxed);
        request["id"] = id.into();
        if let Some(open) = self.open.lock().as_mut() {
            open.insert(id, taker);
            // If Python's end is gone, so are the open requests.
            let _ = self.requests.send(request.to_string());
        }
        id
    }

    /// Blocks the thread until the answer has come.
    pub(super) fn ask_and_wait(&self, request: Value) -> Result<Answer, String> {
        let (sender, receiver) = mpsc::channel();
        self.send(request, Box::new(move |answer| drop(sender.send(answer))));
        receiver.recv().map_err(|_| GONE.into())
    }

    /// Python is told to cancel the request if the future is dropped.
    pub(super) async fn ask(&self, request: Value) -> Result<Answer, String> {
        let (sender, receiver) = oneshot::channel();
        let id = self.send(request, Box::new(move |answer| drop(sender.send(answer))));
        let _pending = Pending { link: self, id };
        receiver.await.map_err(|_| GONE.into())
    }
}

struct Pending<'a> {
    link: &'a Link,
    id: u64,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if self.link.open.take(self.id).is_some() {
            let _ = self.link.requests.send(json!({"do": "cancel", "id": self.id}).to_string());
        }
    }
}

impl Remote {
    /// Waits for the next request. `None` says that there will be no more.
    pub fn next_request(&self) -> Option<String> {
        self.requests.lock().unwrap_or_else(PoisonError::into_inner).recv().ok()
    }

    /// Passes on an answer. One that can't be read closes the link, since some request would wait for it in vain.
    pub fn answer(&self, line: &str) {
        match serde_json::from_str::<Answer>(line) {
            Ok(answer) => {
                if let Some(taker) = self.open.take(answer.id) {
                    taker(answer);
                }
            }
            Err(_) => self.close(),
        }
    }

    /// Fails all open requests, and all later ones.
    pub fn close(&self) {
        self.open.lock().take();
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.close();
    }
}
