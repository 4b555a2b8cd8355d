//! Running programs with bounded time and output, a clean environment, and nothing left running.

use std::{
    env,
    ffi::{OsStr, OsString},
    io,
    os::unix::{fs::PermissionsExt, process::ExitStatusExt},
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use rustix::process::{Pid, Signal};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
};

use crate::awake;

/// The only variables that a study's program inherits. A key can be in any other.
const INHERITED: [&str; 9] = ["PATH", "HOME", "USER", "LANG", "LC_ALL", "TZ", "TMPDIR", "VIRTUAL_ENV", "PYENV_VERSION"];
/// How long to wait for output from a process that left its group and still holds the pipes.
const GRACE: Duration = Duration::from_millis(200);

/// The executable that a command's first word names: a path from `dir`, or a name on the `PATH`.
pub fn find(program: &str, dir: &Path) -> Option<PathBuf> {
    let executable =
        |path: &PathBuf| path.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0);
    let found = if program.contains('/') {
        Some(dir.join(program)).filter(executable)
    } else {
        let path = env::var_os("PATH").unwrap_or_else(|| OsString::from("/usr/bin:/bin"));
        env::split_paths(&path).map(|folder| folder.join(program)).find(executable)
    };
    std::path::absolute(found?).ok()
}

/// A command that runs in `dir`, with a clean environment.
pub fn command(program: impl AsRef<OsStr>, dir: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(dir).env_clear().envs(INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?))));
    command
}

/// A command of Git's in `dir`, which asks no question and reaches only repositories.
pub fn git(dir: &Path) -> std::process::Command {
    let mut git = std::process::Command::new("git");
    git.args(["-c", "core.logAllRefUpdates=false", "-c", "core.autocrlf=false"]).current_dir(dir);
    git.env("GIT_ALLOW_PROTOCOL", "file:https:http:ssh:git").env("GIT_TERMINAL_PROMPT", "0");
    for inherited in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"] {
        git.env_remove(inherited);
    }
    git
}

/// Which part of a stream is kept.
#[derive(Debug, Clone, Copy)]
pub enum Keep {
    First(usize),
    Last(usize),
    /// So much of its start, and so much of the end of what follows that.
    Ends {
        first: usize,
        last: usize,
    },
}

/// A part of a stream, and how long all of it was.
#[derive(Debug, Clone, Default)]
pub struct Captured {
    pub bytes: Vec<u8>,
    /// With [`Keep::Ends`], its last bytes after those.
    pub end: Vec<u8>,
    pub total: u64,
}

impl Captured {
    pub fn whole(text: String) -> Self {
        Self { total: text.len() as u64, bytes: text.into_bytes(), end: Vec::new() }
    }

    pub fn push(&mut self, more: &[u8], keep: Keep) {
        self.total += more.len() as u64;
        match keep {
            Keep::First(keep) => self.bytes.extend_from_slice(&more[..more.len().min(keep - self.bytes.len())]),
            Keep::Last(keep) => {
                self.bytes.extend_from_slice(more);
                self.bytes.drain(..self.bytes.len().saturating_sub(keep));
            }
            Keep::Ends { first, last } => {
                let (start, rest) = more.split_at(more.len().min(first - self.bytes.len()));
                self.bytes.extend_from_slice(start);
                self.end.extend_from_slice(rest);
                // Trimming at each push would move all that is kept for each few bytes.
                if self.end.len() > 2 * last {
                    self.end.drain(..self.end.len() - last);
                }
            }
        }
    }
}

/// How a program ended.
#[derive(Debug, Clone)]
pub enum Ending {
    Exited(ExitStatus),
    TimedOut,
    /// For this reason of its watcher's.
    Stopped(String),
    /// It could not be run, for this reason.
    Broken(String),
}

#[derive(Debug, Clone)]
pub struct Finished {
    pub ending: Ending,
    pub out: Captured,
    pub err: Captured,
}

impl Finished {
    pub fn broken(cause: String) -> Self {
        Self { ending: Ending::Broken(cause), out: Captured::default(), err: Captured::default() }
    }
}

/// A child in a process group of its own, which also keeps the terminal's Ctrl-C from reaching it.
/// The group is killed when this is dropped.
pub struct Process {
    child: Child,
    group: Option<Pid>,
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill_group();
    }
}

impl Process {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).spawn()?;
        Ok(Self { group: child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)), child })
    }

    pub fn id(&self) -> Option<u32> {
        self.child.id()
    }

    /// Lets a child of another user open its own streams by name, as in `> /dev/stderr`.
    pub fn share_pipes(&self) {
        use std::os::fd::AsFd;
        let Child { stdin, stdout, stderr, .. } = &self.child;
        let pipes =
            [stdin.as_ref().map(AsFd::as_fd), stdout.as_ref().map(AsFd::as_fd), stderr.as_ref().map(AsFd::as_fd)];
        for pipe in pipes.into_iter().flatten() {
            let _ = rustix::fs::fchmod(pipe, rustix::fs::Mode::from_raw_mode(0o666));
        }
    }

    fn kill_group(&mut self) {
        // It fails only if the group is gone already.
        let _ = self.group.take().map(|leader| rustix::process::kill_process_group(leader, Signal::KILL));
    }

    /// Returns once the child is known to be gone.
    pub async fn kill(&mut self) -> bool {
        self.kill_group();
        self.child.wait().await.is_ok()
    }

    /// Gives the program its input, and waits until it ends, `limit` passes or `stop` gives a reason.
    pub async fn finish(
        mut self,
        input: &[u8],
        limit: Duration,
        keep: Keep,
        stop: impl Future<Output = String>,
    ) -> Finished {
        let stdin = self.child.stdin.take();
        let stdout = self.child.stdout.take();
        let stderr = self.child.stderr.take();
        let mut out = Captured::default();
        let mut err = Captured::default();
        let ending = {
            let feed = async {
                // A program need not read its input.
                if let Some(mut stdin) = stdin {
                    let _ = stdin.write_all(input).await;
                }
            };
            let streams = async {
                tokio::join!(
                    feed,
                    drain(stdout, |more| out.push(more, keep)),
                    drain(stderr, |more| err.push(more, keep))
                )
            };
            let exit = async {
                let ending = tokio::select! {
                    biased;
                    status = self.child.wait() => status.map_or_else(|error| Ending::Broken(error.to_string()), Ending::Exited),
                    () = awake::sleep(limit) => Ending::TimedOut,
                    reason = stop => Ending::Stopped(reason),
                };
                if matches!(ending, Ending::Exited(status) if was_told_to_stop(status)) {
                    STOPPED_CHILDREN.fetch_add(1, Ordering::Relaxed);
                }
                self.kill().await;
                ending
            };
            tokio::pin!(streams, exit);
            tokio::select! {
                _ = &mut streams => exit.await,
                ending = &mut exit => {
                    awake::timeout(GRACE, streams).await;
                    ending
                }
            }
        };
        Finished { ending, out, err }
    }

    /// All three pipes of a program that stays.
    pub fn take_pipes(&mut self) -> Option<(ChildStdin, ChildStdout, ChildStderr)> {
        Some((self.child.stdin.take()?, self.child.stdout.take()?, self.child.stderr.take()?))
    }

    /// How it has ended, once it has.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// The pipes of a program that stays, and that is spoken to in turns.
    pub fn converse(&mut self) -> Option<(ChildStdin, ChildStdout, LastWords)> {
        let words = LastWords::default();
        let stderr = self.child.stderr.take();
        let kept = words.0.clone();
        let keep =
            move |more: &[u8]| kept.lock().unwrap_or_else(PoisonError::into_inner).push(more, Keep::Last(64 << 10));
        tokio::spawn(drain(stderr, keep));
        Some((self.child.stdin.take()?, self.child.stdout.take()?, words))
    }
}

/// The end of what a program that stays has written to its standard error.
#[derive(Default)]
pub struct LastWords(Arc<Mutex<Captured>>);

impl LastWords {
    /// `cause`, followed by the program's last line if it has one.
    pub async fn explain(&self, cause: impl std::fmt::Display) -> String {
        // Its standard output may have closed before its last words were read.
        tokio::time::sleep(GRACE).await;
        let kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match String::from_utf8_lossy(&kept.bytes).lines().rfind(|line| !line.trim().is_empty()) {
            Some(line) => format!("{cause}; its last words: {}", line.trim()),
            None => cause.to_string(),
        }
    }
}

pub async fn drain(stream: Option<impl AsyncRead + Unpin>, mut take: impl FnMut(&[u8])) {
    let Some(mut stream) = stream else { return };
    let mut buffer = Vec::with_capacity(16 << 10);
    while let Ok(1..) = stream.read_buf(&mut buffer).await {
        take(&buffer);
        buffer.clear();
    }
}

/// Runs a program to its end, or until `limit` has passed.
pub async fn run(command: &mut Command, input: &[u8], limit: Duration, keep: Keep) -> Finished {
    match Process::spawn(command) {
        Ok(process) => process.finish(input, limit, keep, std::future::pending()).await,
        Err(error) => Finished::broken(format!("`{}` can't be run: {error}", command.as_std().get_program().display())),
    }
}

/// Runs a helper program of the machine's, such as `git`, and gives its output or its complaint.
pub async fn helper(command: &mut Command, limit: Duration) -> Result<String, String> {
    let name = command.as_std().get_program().to_string_lossy().into_owned();
    let process = Process::spawn(command).map_err(|error| format!("`{name}` can't be run: {error}"))?;
    let Finished { ending, out, err } = process.finish(b"", limit, Keep::Last(64 << 10), std::future::pending()).await;
    let text = |stream: Captured| String::from_utf8_lossy(&stream.bytes).trim().to_owned();
    match ending {
        Ending::Exited(status) if status.success() => Ok(text(out)),
        Ending::TimedOut => Err(format!("`{name}` timed out")),
        _ => Err(format!("`{name}` failed: {}", text(err))),
    }
}

static STOPPED_CHILDREN: AtomicU64 = AtomicU64::new(0);

/// How many children have ended by a signal that a scheduler or a terminal sends to all processes of a job.
pub fn stopped_children() -> u64 {
    STOPPED_CHILDREN.load(Ordering::Relaxed)
}

/// A shell or a sandbox reports a signal as 128 plus its number.
fn was_told_to_stop(status: ExitStatus) -> bool {
    let signal = status.signal().or(status.code().map(|code| code - 128));
    [Signal::HUP, Signal::INT, Signal::TERM].iter().any(|known| Some(known.as_raw()) == signal)
}

/// Each SIGHUP from now on, unless this program was told to ignore those, as by `nohup`.
pub fn hangups() -> Option<tokio::signal::unix::Signal> {
    if ignores_hangup() { None } else { tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup()).ok() }
}

/// Whether SIGHUP is ignored. Where the system doesn't say, a child that inherits that can try it without harm.
fn ignores_hangup() -> bool {
    let from_linux = std::fs::read_to_string("/proc/self/status").ok().and_then(|status| {
        let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
        Some(u64::from_str_radix(mask.trim(), 16).ok()? & 1 == 1)
    });
    from_linux.unwrap_or_else(|| {
        std::process::Command::new("sh").args(["-c", "kill -HUP $$"]).status().is_ok_and(|status| status.success())
    })
}
