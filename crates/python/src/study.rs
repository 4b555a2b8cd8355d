//! A study that has been checked, and the channel to its functions.

use std::{
    num::NonZeroU32,
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use pyo3::prelude::*;

use crate::{
    convert::{Shown, detached, shown},
    execution::{Execution, Options},
    run::Run,
};
use sealrun::{
    Error, Result,
    internals::{earlier_run, runtime},
    journal::Home,
    plan::{Rules, TrialChoice},
    registration::Registration,
    report,
    run::Matching,
};
use sealrun_run::{
    python::{Link, Remote},
    run::{refuse_on_host, stored_trial},
    study::{GivenStudy, Versions},
};

/// Python's end of the link to a study's functions.
#[pyclass(frozen)]
pub struct Channel {
    remote: Remote,
    /// The other end, until a study takes it.
    link: Mutex<Option<Link>>,
}

#[pymethods]
impl Channel {
    #[new]
    fn new() -> Self {
        let (link, remote) = Link::pair();
        Self { remote, link: Mutex::new(Some(link)) }
    }

    /// Waits for the next request. There is none once the study is closed.
    fn next_request(&self, py: Python<'_>) -> Option<String> {
        py.detach(|| self.remote.next_request())
    }

    fn answer(&self, line: &str) {
        self.remote.answer(line);
    }
}

/// It is for one use: each method that does something with the study takes it.
#[pyclass(frozen)]
pub struct Study(Mutex<Option<sealrun::study::Study>>);

#[pymethods]
impl Study {
    #[staticmethod]
    fn of_keys(py: Python<'_>, keys: String, dir: PathBuf, rows: Option<&[u8]>, channel: &Channel) -> PyResult<Self> {
        detached(py, || {
            let link = channel.link.lock().unwrap_or_else(PoisonError::into_inner).take().ok_or_else(used)?;
            let given = GivenStudy { keys, dir, rows: rows.map(<[u8]>::to_vec), link };
            sealrun::study::Study::given(given, Rules::CURRENT.into()).map(Self::from)
        })
    }

    #[staticmethod]
    fn of_file(py: Python<'_>, path: PathBuf, interpreter: PathBuf) -> PyResult<Self> {
        detached(py, || sealrun::study::Study::load_for(&path, interpreter, Rules::CURRENT.into()).map(Self::from))
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| drop(self.take()));
    }

    /// The most that it can spend.
    fn forecast(&self, py: Python<'_>) -> PyResult<Shown> {
        detached(py, || {
            let study = self.take()?;
            let forecast = sealrun::run::forecast(&study, None)?;
            Ok(shown(&forecast, sealrun::internals::describe_forecast(&forecast)))
        })
    }

    /// Narrows it to a trial, and lets it reuse these runs. Where neither is given, it does as the `resumed` run does.
    fn choose(
        &self,
        py: Python<'_>,
        tasks: Vec<String>,
        limit: Option<NonZeroU32>,
        reuse: Vec<PathBuf>,
        resumed: Option<PathBuf>,
    ) -> PyResult<Self> {
        detached(py, || {
            let given = TrialChoice { tasks, limit };
            let stored = resumed.as_deref().filter(|_| given == TrialChoice::default()).map(stored_trial);
            let study = self.take()?.trial(&stored.unwrap_or(given))?;
            let study = match resumed.filter(|_| reuse.is_empty()) {
                Some(out) => study.reusing_as_stored(&out)?,
                None => study.reusing(reuse.iter().map(|run| earlier_run(run)).collect::<Result<_>>()?)?,
            };
            Ok(study.into())
        })
    }

    /// Makes it a study that only scores the outcomes of `run`.
    fn rescoring(&self, py: Python<'_>, run: &Run) -> PyResult<Self> {
        detached(py, || {
            run.run.require_whole("built on")?;
            let study = self.take()?.trial(&run.run.plan().trial_choice())?;
            refuse_on_host(&study, &run.verification, false)?;
            study.rescoring(run.run.clone()).map(Self::from)
        })
    }

    fn start(&self, py: Python<'_>, out: Option<PathBuf>, options: Options) -> PyResult<Execution> {
        detached(py, || Execution::start(self.take()?, out, options))
    }

    fn amend(&self, py: Python<'_>, out: PathBuf, reason: &str) -> PyResult<()> {
        detached(py, || {
            let signer = Home::locate()?.signer()?;
            runtime()?.block_on(sealrun::run::amend(&out, &self.take()?, reason, &signer)).map(drop)
        })
    }

    /// Gives the plan's hash.
    fn register(&self, py: Python<'_>, out: PathBuf, tsa: Option<String>) -> PyResult<String> {
        detached(py, || {
            Registration::check_unused(&out)?;
            let mut registration = Registration::sign(self.take()?.plan(), &Home::locate()?.signer()?)?;
            if let Some(url) = &tsa {
                registration = runtime()?.block_on(registration.timestamp(url))?;
            }
            registration.save(&out)?;
            Ok(registration.plan_hash().to_string())
        })
    }

    /// Feeds the replies of `run` to this study. With `jobs`, its tools and scorers run again, so many at once.
    fn replay(&self, py: Python<'_>, run: &Run, jobs: Option<NonZeroU32>, ignore: Vec<String>) -> PyResult<Shown> {
        detached(py, || {
            let study = self.take()?.trial(&run.run.plan().trial_choice())?;
            let as_it_was = study.reloaded(Versions { rules: run.run.rules(), defaults: run.run.first_rules() })?;
            let study = as_it_was.unwrap_or(study).with_targets_of(&run.run);
            let matching = Matching { ignore, same_output: false };
            let replay = match jobs {
                Some(jobs) => {
                    runtime()?.block_on(sealrun::run::rerun_tools(&run.verification, &study, &matching, jobs))?
                }
                None => sealrun::replay::replay_changed(&run.verification, study.plan(), study.targets())?,
            };
            Ok(shown(&replay, report::replay(&replay)))
        })
    }
}

impl Study {
    fn take(&self) -> Result<sealrun::study::Study> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take().ok_or_else(used)
    }
}

impl From<sealrun::study::Study> for Study {
    fn from(study: sealrun::study::Study) -> Self {
        Self(Mutex::new(Some(study)))
    }
}

fn used() -> Error {
    Error::new("this copy of the study has been used")
}
