//! One run's calls to a study's functions, and the state that its episodes have in Python.

use std::{
    collections::HashMap,
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::ExitStatus,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use serde_json::{Value, json};

use super::{
    Functions,
    link::{Answer, End, Link},
};
use crate::{
    awake,
    process::{Captured, Ending, Finished, Keep},
};
use sealrun_core::{journal::RunId, plan::Program};
use sealrun_store::random;

/// How long the objects of an episode may take to close.
const CLOSE_LIMIT: Duration = Duration::from_secs(60);

pub struct Calls {
    functions: Arc<Functions>,
    /// Keeps the episodes of two runs of one study apart.
    id: RunId,
    /// The process that each episode has called. If that has died, the episode's state is lost, and another must not answer.
    links: Mutex<HashMap<String, Arc<Link>>>,
}

/// What a function is called with.
pub struct Arguments<'a> {
    /// The JSON that a program would get on its standard input.
    pub input: &'a [u8],
    /// The variables that a program would get.
    pub env: Vec<(&'a str, String)>,
    pub workspace: Option<PathBuf>,
    /// What a tool may know of the task.
    pub task: Value,
}

impl Calls {
    pub fn new(functions: Arc<Functions>) -> Self {
        Self { functions, id: random::run_id(), links: Mutex::default() }
    }

    /// Calls the function, and gives what a program would have given.
    pub async fn run(&self, program: &Program, arguments: Arguments<'_>, limit: Duration, keep: Keep) -> Finished {
        let kept = |text: String| {
            let mut captured = Captured::default();
            captured.push(text.as_bytes(), keep);
            captured
        };
        let Answer { end, out, err, .. } = match awake::timeout(limit, self.call(program, arguments)).await {
            Some(Ok(answer)) => answer,
            Some(Err(cause)) => return Finished::broken(cause),
            None => return Finished { ending: Ending::TimedOut, out: Captured::default(), err: Captured::default() },
        };
        let ending = match end {
            End::Ok => Ending::Exited(ExitStatus::default()),
            End::Error => Ending::Exited(ExitStatus::from_raw(1 << 8)),
            End::Broken => Ending::Broken(out.clone()),
        };
        let out = if end == End::Broken { String::new() } else { out };
        Finished { ending, out: kept(out), err: kept(err) }
    }

    pub async fn call(&self, program: &Program, arguments: Arguments<'_>) -> Result<Answer, String> {
        let name = &program.command[0];
        let role = self.functions.role_of(name).ok_or_else(|| format!("the study has no function `{name}`"))?;
        let env: HashMap<_, _> = arguments.env.into_iter().collect();
        let episode = env.get("AUDIT_EPISODE");
        let link = match episode {
            Some(episode) => self.link_of(episode)?,
            None => self.functions.link()?,
        };
        let request = json!({
            "do": "call",
            "role": role,
            "name": name,
            "source": program.function,
            "episode": episode.map(|episode| self.name_of(episode)),
            "input": String::from_utf8_lossy(arguments.input),
            "env": env,
            "workspace": arguments.workspace.map(|path| path.to_string_lossy().into_owned()),
            "task": arguments.task,
        });
        link.ask(request).await
    }

    /// Closes the objects that the episode has made. Its next call makes new ones.
    pub async fn end(&self, episode: &str) {
        let link = self.links.lock().unwrap_or_else(PoisonError::into_inner).remove(episode);
        if let Some(link) = link {
            // No score depends on it, and Python has shown any exception.
            let _ = awake::timeout(CLOSE_LIMIT, link.ask(json!({"do": "end", "episode": self.name_of(episode)}))).await;
        }
    }

    fn link_of(&self, episode: &str) -> Result<Arc<Link>, String> {
        let mut links = self.links.lock().unwrap_or_else(PoisonError::into_inner);
        if !links.contains_key(episode) {
            links.insert(episode.to_owned(), self.functions.link()?);
        }
        Ok(links[episode].clone())
    }

    fn name_of(&self, episode: &str) -> String {
        format!("{}/{episode}", self.id)
    }
}
