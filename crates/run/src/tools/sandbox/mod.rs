//! Starting a study's programs: on the host, or each call in a sandbox of its own. `kept` and `shell` are for one that lasts.
//!
//! A sandbox first prints one byte, before anything of the agent's can run. Without that byte the
//! sandbox itself is broken; with it, whatever follows is the call's own result. So no agent can
//! fake a failure, and earn itself another attempt.

mod bubblewrap;
mod container;
mod fingerprints;
mod kept;
pub mod remedy;
pub mod shell;
pub(super) mod watch;

pub use bubblewrap::Bubblewrap;
pub use container::{Container, Engine, own_limit, volume};
pub use fingerprints::Fingerprints;
pub use kept::{IDLE, KeptContainer, Running};

use std::{
    collections::HashMap,
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use serde_json::json;
use tokio::process::Command;

use super::workspace::{Room, Scratch};
use crate::{
    process::{self, Ending, Finished, Keep, Process},
    python::{Arguments, Calls},
};
use sealrun_core::{
    journal::Digest,
    json,
    plan::{Cell, Program, Sandbox},
};

pub const WORKSPACE: &str = "/workspace";
/// Where a program in a sandbox finds the study's files that it names.
pub const STUDY: &str = "/study";
const OPEN_FILES: u64 = 1024;
/// The user that root's sandboxes run as, since limits on processes don't bind root.
pub const NOBODY: u32 = 65534;
/// A program with a path may be the agent's own, so only a bare name has to exist.
const START: &str = r#"case $1 in */*) ;; *) command -v "$1" >/dev/null || { echo "there is no program \`$1\`" >&2; exit 127; } ;; esac
printf +
exec "$@""#;
/// How a shell reports a process that was killed, as a container's is when it runs out of memory.
const KILLED: i32 = 128 + 9;

/// What starts sandboxes on this machine.
pub enum Confiner {
    Bubblewrap(Bubblewrap),
    Container(Engine),
}

/// Why sandboxes can't be used on this machine, and what to do about it.
pub struct Unusable {
    pub cause: String,
    pub remedy: String,
}

impl Confiner {
    /// Checks that it can keep a sandbox's bounds, and gives its version.
    pub async fn inspect(&mut self) -> Result<String, Unusable> {
        match self {
            Self::Bubblewrap(bubblewrap) => bubblewrap.inspect().await,
            Self::Container(engine) => engine.inspect().await,
        }
    }

    /// What to do about a sandbox that said this and didn't start, or couldn't write its workspace.
    pub fn remedy(&self, said: &str) -> String {
        match self {
            Self::Bubblewrap(bubblewrap) => {
                let program = bubblewrap.program.canonicalize().unwrap_or_else(|_| bubblewrap.program.clone());
                remedy::for_bubblewrap(said, &program.to_string_lossy())
            }
            Self::Container(engine) => engine.remedy().into(),
        }
    }
}

pub struct Launcher {
    /// The study's folder.
    pub dir: PathBuf,
    pub scratch: Scratch,
    pub confiner: Option<Confiner>,
    pub fingerprints: Fingerprints,
    pub python: Calls,
    /// The folder with each program's files.
    pub staged: Mutex<HashMap<Digest, PathBuf>>,
}

/// A program, and where it is to run.
pub struct Call<'a> {
    pub program: &'a Program,
    /// The program's command, or its reset.
    pub words: &'a [String],
    pub cell: &'a Cell,
    pub room: Option<&'a Room>,
    pub env: Vec<(&'a str, String)>,
    /// It may use the network even if the sandbox's tools may not.
    pub network: bool,
}

/// A call in a sandbox.
struct Confined<'a> {
    sandbox: &'a Sandbox,
    room: &'a Room,
    study_files: Option<PathBuf>,
    env: Vec<(&'a str, String)>,
    network: bool,
}

/// A program that has been started.
pub struct Started {
    pub process: Process,
    pub container: Option<Container>,
    /// Its output begins with the sandbox's byte.
    pub confined: bool,
}

impl<'a> Call<'a> {
    pub fn new(program: &'a Program, cell: &'a Cell, room: Option<&'a Room>) -> Self {
        Self { program, words: &program.command, cell, room, env: Vec::new(), network: false }
    }

    fn confinement(&self) -> Option<(&'a Sandbox, &'a Room)> {
        self.cell.setup.sandbox.as_ref().zip(self.room).filter(|_| !self.program.on_host)
    }

    fn own_env(&self) -> impl Iterator<Item = (&'a str, String)> {
        self.env.clone().into_iter().chain(self.program.env.iter().map(|(name, value)| (&**name, value.clone())))
    }

    /// The words, with those that name the study's files as `locate` has them.
    fn located(&self, locate: impl Fn(&str) -> PathBuf) -> Vec<PathBuf> {
        self.words
            .iter()
            .map(|word| if self.program.files.contains_key(word) { locate(word) } else { word.into() })
            .collect()
    }

    /// Returns only if the call passes a bound of its sandbox.
    pub async fn watch(&self, pid: Option<u32>) -> String {
        match self.confinement() {
            Some((sandbox, room)) => watch::watch(sandbox, room, pid).await,
            None => std::future::pending().await,
        }
    }
}

impl Started {
    /// The process to measure from, unless an engine does that.
    pub fn watched(&self) -> Option<u32> {
        self.process.id().filter(|_| self.container.is_none())
    }
}

impl Launcher {
    /// Runs a program to its end. The flag says that nothing of it can still be running.
    pub async fn run(&self, call: &Call<'_>, input: &[u8], limit: Duration, keep: Keep) -> (Finished, bool) {
        if call.program.function.is_some() {
            return self.call_function(call, input, limit, keep).await;
        }
        let started = match self.start(call, Some(limit)) {
            Ok(started) => started,
            Err(cause) => return (Finished::broken(cause), true),
        };
        let stop = call.watch(started.watched());
        let Started { process, container, confined } = started;
        let keep = if confined { with_first_byte(keep) } else { keep };
        let mut finished = process.finish(input, limit, keep, stop).await;
        let mut gone = true;
        if let Some(mut container) = container {
            container.ended = matches!(finished.ending, Ending::Exited(status) if status.code().is_some());
            gone = container.remove().await;
        }
        let Some((sandbox, room)) = call.confinement() else {
            // A sandbox has copies of its files, but on the host they may have changed under the call.
            return (self.fingerprints.changed(&self.dir, call.program).map_or(finished, Finished::broken), gone);
        };
        let (out, Ending::Exited(status)) = (&mut finished.out, &finished.ending) else {
            watch::settle(sandbox, room).await;
            return (without_first_byte(finished, keep), gone);
        };
        // Nothing inside a sandbox can signal the sandbox itself.
        if status.code().is_none() {
            self.scratch.gauge.raise_for(format!("a sandbox was killed from outside ({status})"));
        }
        if out.total == 0 {
            finished.ending = Ending::Broken(format!("the sandbox didn't start ({status})"));
        } else if let Some(reason) = watch::check_after_call(sandbox, room).await {
            finished.ending = Ending::Stopped(reason);
        } else if status.code() == Some(KILLED) {
            finished.ending = Ending::Stopped("killed, as when the sandbox's memory limit is passed".into());
        }
        (without_first_byte(finished, keep), gone)
    }

    async fn call_function(&self, call: &Call<'_>, input: &[u8], limit: Duration, keep: Keep) -> (Finished, bool) {
        call.room.inspect(|room| room.unlock());
        let cell = call.cell;
        let task = json!({"id": cell.task.id, "input": cell.asked(), "labels": cell.task.labels, "seed": cell.seed});
        let arguments = Arguments { input, env: call.env.clone(), workspace: call.room.map(Room::workspace), task };
        let finished = self.python.run(call.program, arguments, limit, keep).await;
        // A thread of Python's can't be stopped.
        let gone = !matches!(finished.ending, Ending::TimedOut);
        (self.fingerprints.changed(&self.dir, call.program).map_or(finished, Finished::broken), gone)
    }

    /// `limit` is how long it will be left to run.
    pub fn start(&self, call: &Call, limit: Option<Duration>) -> Result<Started, String> {
        let broken = |error: io::Error| format!("`{}` can't be run: {error}", call.words[0]);
        call.room.inspect(|room| room.unlock());
        let Some((sandbox, room)) = call.confinement() else {
            let process = self.on_host(call).and_then(|mut command| Process::spawn(&mut command)).map_err(broken)?;
            return Ok(Started { process, container: None, confined: false });
        };
        let confined = self.confine(call, sandbox, room).map_err(broken)?;
        let (mut command, container) = match (&self.confiner, call.cell.image()) {
            (Some(Confiner::Bubblewrap(bubblewrap)), _) => (bubblewrap.command(&confined), None),
            (Some(Confiner::Container(engine)), Some(image)) => {
                let (command, container) = engine.launch(&confined, image, limit);
                (command, Some(container))
            }
            _ => return Err("there is no sandbox to run it in".into()),
        };
        command.args(["-c", START, "sh"]).args(call.located(|word| Path::new(STUDY).join(inside(word))));
        let process = Process::spawn(&mut command).map_err(broken)?;
        if room.owner.is_some() {
            process.share_pipes();
        }
        Ok(Started { process, container, confined: true })
    }

    fn confine<'a>(&self, call: &Call<'a>, sandbox: &'a Sandbox, room: &'a Room) -> io::Result<Confined<'a>> {
        let defaults = [("HOME", "/tmp"), ("LANG", "C.UTF-8")].into_iter();
        let shared = defaults.chain(sandbox.env.iter().map(|(name, value)| (&**name, &**value)));
        let env = shared.map(|(name, value)| (name, value.to_owned())).chain(call.own_env()).collect();
        let study_files = self.stage(call.program)?;
        Ok(Confined { sandbox, room, study_files, env, network: call.network || sandbox.network })
    }

    /// The container engine, if that is what confines.
    pub fn engine(&self) -> Option<&Engine> {
        if let Some(Confiner::Container(engine)) = &self.confiner { Some(engine) } else { None }
    }

    /// Starts the container that a lasting shell works in, around the call's room. `None` if the sandbox is no container.
    pub async fn keep_container(&self, call: &Call<'_>) -> Result<Option<KeptContainer>, String> {
        let (Some(engine), Some(image), Some((sandbox, room))) = (self.engine(), call.cell.image(), call.confinement())
        else {
            return Ok(None);
        };
        let confined = self.confine(call, sandbox, room).map_err(|error| error.to_string())?;
        let mut options = engine.options(&confined);
        options.extend(["--entrypoint=sh", "--", &image.pinned, "-c", kept::IDLE].map(String::from));
        KeptContainer::start(engine, options, None).await.map(Some)
    }

    /// Runs a program to its end in a running container, which has the program's files under [`STUDY`]. The program
    /// leads a process group, whose id it writes to `pid_file` there.
    pub async fn run_in(
        &self,
        (container, user): (&Running, Option<&str>),
        call: &Call<'_>,
        pid_file: &str,
        input: &[u8],
        limit: Duration,
        keep: Keep,
    ) -> Finished {
        let env = call.own_env().map(|(name, value)| format!("--env={name}={value}"));
        let mut command = container.exec(user, env.collect());
        command.args(["sh", "-c", &format!("echo $$ >{pid_file}\n{START}"), "sh"]);
        command.args(call.located(|word| Path::new(STUDY).join(inside(word))));
        let keep = with_first_byte(keep);
        let mut finished = process::run(&mut command, input, limit, keep).await;
        if matches!(finished.ending, Ending::TimedOut) {
            // Killing the engine's client doesn't stop the program.
            let kill = format!("read -r pid <{pid_file} && kill -s KILL -- -\"$pid\"");
            let _ = container.script(Some("0"), &kill).await;
        } else if finished.out.total == 0 {
            finished.ending = Ending::Broken("it didn't start in the task's container".into());
        }
        without_first_byte(finished, keep)
    }

    fn on_host(&self, call: &Call) -> io::Result<Command> {
        self.fingerprints.changed(&self.dir, call.program).map_or(Ok(()), |cause| Err(io::Error::other(cause)))?;
        let study = std::path::absolute(&self.dir)?;
        let workspace = call.room.map(Room::workspace);
        let dir = workspace.as_ref().filter(|_| !call.program.on_host).unwrap_or(&study);
        let words = call.located(|word| if *dir == study { word.into() } else { study.join(word) });
        let program = process::find(&call.words[0], &study).or_else(|| process::find(&call.words[0], dir));
        let program = program.ok_or_else(|| io::Error::other("there is no such program"))?;
        let mut command = process::command(program, dir);
        command.args(&words[1..]).envs(workspace.iter().map(|dir| ("AUDIT_WORKSPACE", dir))).envs(call.own_env());
        Ok(command)
    }

    /// Copies a program's files to where a sandbox can be shown them, and no others of the study.
    pub fn stage(&self, program: &Program) -> io::Result<Option<PathBuf>> {
        if program.files.is_empty() {
            return Ok(None);
        }
        let key = Digest::of(&json::to_vec(&program.files));
        let mut staged = self.staged.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(dir) = staged.get(&key) {
            return Ok(Some(dir.clone()));
        }
        let dir = self.scratch.make(&format!("programs/{key:.16}"))?;
        for (name, hash) in &program.files {
            let from = self.dir.join(name);
            let to = dir.join(inside(name));
            fs::create_dir_all(to.parent().unwrap_or(&dir))?;
            fs::copy(from, &to)?;
            if sealrun_core::journal::evidence::hash(fs::File::open(&to)?)? != *hash {
                return Err(io::Error::other(format!("{name} has changed since the study was loaded")));
            }
            for path in to.ancestors().take_while(|path| path.starts_with(&dir)) {
                fs::set_permissions(path, fs::Permissions::from_mode(0o755))?;
            }
        }
        Ok(Some(staged.entry(key).or_insert(dir).clone()))
    }
}

/// A path without the parts that would lead out of a folder.
fn inside(name: &str) -> PathBuf {
    Path::new(name).components().filter(|part| matches!(part, Component::Normal(_))).collect()
}

fn with_first_byte(keep: Keep) -> Keep {
    match keep {
        Keep::First(bytes) => Keep::First(bytes + 1),
        Keep::Ends { first, last } => Keep::Ends { first: first + 1, last },
        Keep::Last(_) => keep,
    }
}

fn without_first_byte(mut finished: Finished, keep: Keep) -> Finished {
    let out = &mut finished.out;
    if out.total > 0 {
        if !matches!(keep, Keep::Last(_)) || out.total == out.bytes.len() as u64 {
            out.bytes.remove(0);
        }
        out.total -= 1;
    }
    finished
}
