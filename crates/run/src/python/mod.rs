//! A study's Python functions. To the rest of the executor each is a program, which happens to be running already.
//!
//! The package `sealrun` serves them, in a child process or in the Python process that loaded this library. Both ways
//! speak the same JSON, which `python/sealrun/_host.py` describes.

mod calls;
mod child;
mod link;

pub(crate) use calls::{Arguments, Calls};
pub use link::{Link, Remote};

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use serde::{Deserialize, Serialize};
use serde_json::json;

use sealrun_core::{
    journal::Digest,
    json::{self, Object},
};

/// The version of the messages. The Python package must have the same.
const PROTOCOL: u32 = 1;

/// What a function is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Tool,
    Scorer,
    Intervention,
    Backend,
    Agent,
}

/// What Python says of a function.
#[derive(Debug, Clone, Deserialize)]
pub struct Description {
    /// The hash of its source, and of the code and the values that it uses.
    pub source: Digest,
    /// Defaults for its table in the study, such as a tool's `parameters`.
    pub keys: Object,
    /// It is a method of an object that each session of an episode gets anew.
    pub has_state: bool,
}

/// The functions of one study, and the way to the Python that has them.
#[derive(Default)]
pub struct Functions {
    /// The study's folder.
    dir: PathBuf,
    /// The interpreter to start, if it is not the default.
    interpreter: Option<PathBuf>,
    /// Python is this process, so there is no child to start.
    is_local: bool,
    link: Mutex<Option<Arc<Link>>>,
    /// By name.
    described: Mutex<HashMap<String, (Role, Description)>>,
}

impl Functions {
    /// Functions that a child process will serve, once the first is needed.
    pub fn in_child(dir: &Path, interpreter: Option<PathBuf>) -> Self {
        Self { dir: dir.to_owned(), interpreter, ..Self::default() }
    }

    /// Functions that the other end of `link` serves.
    pub fn behind(dir: &Path, link: Link) -> Self {
        Self { dir: dir.to_owned(), is_local: true, link: Mutex::new(Some(Arc::new(link))), ..Self::default() }
    }

    /// Loads a function, and waits for what Python says of it. `given` are the keys that its table has. An error is why it
    /// can't be used.
    pub fn describe(&self, role: Role, name: &str, given: &[&String]) -> Result<Description, String> {
        let mut described = self.described.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((known_as, description)) = described.get(name) {
            return (*known_as == role).then(|| description.clone()).ok_or_else(|| "it has another use already".into());
        }
        let request = json!({"do": "describe", "protocol": PROTOCOL, "role": role, "name": name, "given": given});
        let answer = self.link()?.ask_and_wait(request)?.into_output()?;
        let description: Description = serde_json::from_str(&answer).map_err(|error| json::cause(&error))?;
        described.insert(name.to_owned(), (role, description.clone()));
        Ok(description)
    }

    /// See [`Description::has_state`].
    pub fn has_state(&self, name: &str) -> bool {
        self.described.lock().unwrap_or_else(PoisonError::into_inner).get(name).is_some_and(|(_, it)| it.has_state)
    }

    fn role_of(&self, name: &str) -> Option<Role> {
        self.described.lock().unwrap_or_else(PoisonError::into_inner).get(name).map(|(role, _)| *role)
    }

    /// The way to Python. A child that has died is replaced.
    fn link(&self) -> Result<Arc<Link>, String> {
        let mut slot = self.link.lock().unwrap_or_else(PoisonError::into_inner);
        match slot.as_ref().filter(|link| self.is_local || link.is_open()) {
            Some(link) => Ok(link.clone()),
            None => Ok(slot.insert(Arc::new(child::start(&self.dir, self.interpreter.as_deref())?)).clone()),
        }
    }
}

impl std::fmt::Debug for Functions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Functions").finish_non_exhaustive()
    }
}
