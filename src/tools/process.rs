//! Running a program with bounded time and output, a clean environment, and nothing left running.

use std::{
    env,
    ffi::OsString,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use rustix::process::{Pid, Signal};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::Command,
};

use super::output::{Captured, Output};
use crate::event::ToolEnd;

/// The only variables that a tool inherits. A key can be in any other.
const INHERITED: [&str; 9] = ["PATH", "HOME", "USER", "LANG", "LC_ALL", "TZ", "TMPDIR", "VIRTUAL_ENV", "PYENV_VERSION"];
/// How long to wait for output from a process that left its group and still holds the pipes.
const GRACE: Duration = Duration::from_millis(200);

pub struct Program<'a> {
    pub words: &'a [String],
    pub dir: &'a Path,
    pub env: Vec<(&'a str, String)>,
    /// How much of each stream is kept.
    pub keep_bytes: usize,
}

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

/// Kills a process group when dropped, so that an aborted run leaves nothing behind either.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        // It fails only if the group is gone already.
        let _ = self.0.map(|leader| rustix::process::kill_process_group(leader, Signal::KILL));
    }
}

impl Program<'_> {
    /// Gives the standard output on success, and otherwise the exit status and both streams.
    pub async fn run(&self, input: &[u8], limit: Duration) -> Output {
        let broken = |cause: &dyn std::fmt::Display| Output {
            end: ToolEnd::Broken,
            parts: vec![Captured::whole(format!("`{}` can't be run: {cause}", self.words[0]))],
        };
        let Some(program) = find(&self.words[0], self.dir) else { return broken(&"there is no such program") };
        let mut command = Command::new(program);
        command.args(&self.words[1..]).current_dir(self.dir).env_clear();
        command
            .envs(INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?))))
            .envs(self.env.iter().cloned());
        // Its own group also keeps the terminal's Ctrl-C from reaching it.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut child = match command.spawn() {
            Ok(child) => child,
            Err(error) => return broken(&error),
        };
        let group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
        let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (mut out, mut err) = (Captured::default(), Captured::default());
        let status = {
            let feed = async {
                // A program need not read its input.
                if let Some(mut stdin) = stdin {
                    let _ = stdin.write_all(input).await;
                }
            };
            let streams = async {
                tokio::join!(
                    feed,
                    capture(stdout, &mut out, self.keep_bytes),
                    capture(stderr, &mut err, self.keep_bytes)
                )
            };
            let exit = async {
                let status = tokio::time::timeout(limit, child.wait()).await;
                drop(group);
                if status.is_err() {
                    let _ = child.kill().await;
                }
                status
            };
            tokio::pin!(streams, exit);
            tokio::select! {
                _ = &mut streams => exit.await,
                status = &mut exit => {
                    let _ = tokio::time::timeout(GRACE, streams).await;
                    status
                }
            }
        };
        match status {
            Ok(Ok(status)) if status.success() => Output { end: ToolEnd::Ok, parts: vec![out] },
            Ok(Ok(status)) => {
                Output { end: ToolEnd::Error, parts: vec![out, err, Captured::whole(format!("({status})"))] }
            }
            Ok(Err(error)) => broken(&error),
            Err(_) => Output { end: ToolEnd::Timeout, parts: vec![out, err] },
        }
    }
}

/// Keeps the first `keep` bytes, and counts the rest.
async fn capture(stream: Option<impl AsyncRead + Unpin>, into: &mut Captured, keep: usize) {
    let Some(mut stream) = stream else { return };
    let mut buffer = Vec::with_capacity(16 << 10);
    while let Ok(read @ 1..) = stream.read_buf(&mut buffer).await {
        into.bytes.extend_from_slice(&buffer[..read.min(keep - into.bytes.len())]);
        into.total += read as u64;
        buffer.clear();
    }
}
