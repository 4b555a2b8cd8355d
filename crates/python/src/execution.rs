//! A run under way, on a thread of its own.

use std::{
    fs,
    num::NonZeroU32,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, mpsc},
    time::Duration,
};

use pyo3::prelude::*;
use tokio::sync::Notify;

use crate::convert::{Shown, detached, shown};
use sealrun::{
    Error, Result,
    internals::{describe_summary, new_folder, runtime},
    journal::Home,
    notary::Notary,
    registration::Registration,
    run::{Progress, RunSummary, Runner},
    study::Study,
};

/// As much as a program's main thread has, on which `audit` runs the same code.
const STACK_BYTES: usize = 8 << 20;

/// The flags of `audit run`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Options {
    resume: bool,
    jobs: NonZeroU32,
    fail_fast: bool,
    stop_after: Option<NonZeroU32>,
    accept_revision: Option<String>,
    registration: Option<PathBuf>,
    notary_url: Option<String>,
    send_keys: bool,
}

/// What Python and the run's thread share.
#[derive(Default)]
struct Shared {
    progress: Mutex<Progress>,
    pause: Notify,
    abort: Notify,
}

#[pyclass(frozen)]
pub struct Execution {
    #[pyo3(get)]
    out: PathBuf,
    shared: Arc<Shared>,
    ended: Mutex<mpsc::Receiver<Result<RunSummary>>>,
}

impl Execution {
    pub fn start(study: Study, out: Option<PathBuf>, options: Options) -> Result<Self> {
        let is_named = out.is_some();
        let out = out.map_or_else(|| new_folder(&study.plan().study.name), Ok)?;
        // A function may change the working folder.
        let out = std::path::absolute(&out).map_err(|cause| Error::io("find", &out, &cause))?;
        let (sender, ended) = mpsc::channel();
        let execution = Self { out: out.clone(), shared: Arc::default(), ended: Mutex::new(ended) };
        let shared = execution.shared.clone();
        let work = move || {
            let result = execute(&study, &out, options, shared);
            if result.is_err() && !is_named {
                // Only a folder that is still empty can be removed so.
                let _ = fs::remove_dir(&out);
            }
            drop(study);
            let _ = sender.send(result);
        };
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work);
        thread.map(|_| execution).map_err(|cause| Error::new(format!("can't start the executor: {cause}")))
    }
}

#[pymethods]
impl Execution {
    /// The run's summary, if it ends within so many seconds.
    fn wait(&self, py: Python<'_>, seconds: f64) -> PyResult<Option<Shown>> {
        detached(py, || {
            let ended = self.ended.lock().unwrap_or_else(PoisonError::into_inner);
            let summary = match ended.recv_timeout(Duration::from_secs_f64(seconds)) {
                Ok(result) => result?,
                Err(mpsc::RecvTimeoutError::Timeout) => return Ok(None),
                Err(mpsc::RecvTimeoutError::Disconnected) => return Err(Error::new("the executor has stopped")),
            };
            Ok(Some(shown(&summary, describe_summary(&summary))))
        })
    }

    /// As JSON.
    fn progress(&self) -> String {
        shown(&*self.shared.progress.lock().unwrap_or_else(PoisonError::into_inner), String::new()).0
    }

    /// Lets the calls in flight end, and starts no more.
    fn pause(&self) {
        self.shared.pause.notify_one();
    }

    /// Stops at once, as a crash would.
    fn abort(&self) {
        self.shared.abort.notify_one();
    }
}

fn execute(study: &Study, out: &Path, options: Options, shared: Arc<Shared>) -> Result<RunSummary> {
    let observed = shared.clone();
    let runner = Runner::new(study, Home::locate()?.signer()?)
        .jobs(options.jobs)
        .fail_fast(options.fail_fast)
        .stop_after(options.stop_after)
        .accept_revision(options.accept_revision)
        .registration(options.registration.map(Registration::load).transpose()?)
        .notary(
            options
                .notary_url
                .map(|url| Notary::from_environment(&url))
                .transpose()?
                .map(|it| it.gets_keys(options.send_keys)),
        )
        .on_progress(move |now| observed.progress.lock().unwrap_or_else(PoisonError::into_inner).clone_from(now));
    let pauser = runner.pauser();
    let pausing = async {
        shared.pause.notified().await;
        pauser.pause();
        std::future::pending().await
    };
    runtime()?.block_on(async {
        tokio::select! {
            summary = async { if options.resume { runner.resume(out).await } else { runner.run(out).await } } => summary,
            () = shared.abort.notified() => Err(Error::new("stopped with calls in flight")),
            never = pausing => never,
        }
    })
}
