//! Docker and Podman: one container for each call, around the episode's folders.

use std::{path::Path, process::Stdio, time::Duration};

use rustix::process::{getegid, geteuid};
use tokio::process::Command;

use super::{Confined, OPEN_FILES, STUDY, WORKSPACE};
use crate::{
    journal::{RunId, Salt},
    plan::Image,
    process,
};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Engine {
    /// The program and its own options.
    pub words: Vec<String>,
    pub run: RunId,
}

/// Killing the engine's client doesn't stop a container, so this removes it when dropped.
pub struct Container {
    engine: Engine,
    name: String,
    /// It ended by itself, and so is gone.
    pub ended: bool,
}

impl Engine {
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]);
        command
    }

    fn is_podman(&self) -> bool {
        self.words.iter().any(|word| word.ends_with("podman"))
    }

    fn label(&self) -> String {
        format!("sealrun={}", self.run)
    }

    /// Removes the run's containers that a crash left.
    pub async fn sweep(&self) -> Result<(), String> {
        let filter = format!("label={}", self.label());
        let left =
            process::helper(self.command().args(["ps", "--all", "--quiet", "--filter", &filter]), PATIENCE).await?;
        if !left.is_empty() {
            process::helper(self.command().args(["rm", "--force"]).args(left.lines()), PATIENCE).await?;
        }
        Ok(())
    }

    /// The command up to the program's own words.
    pub(super) fn launch(&self, call: &Confined, image: &Image, limit: Option<Duration>) -> (Command, Container) {
        let (sandbox, name, mut command) = (call.sandbox, format!("sealrun-{}", Salt::random()), self.command());
        command.args(["run", "--rm", "--interactive", "--pull=never", "--name", &name, "--label", &self.label()]);
        command.args(["--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--stop-timeout=0"]);
        command.args(["--log-driver=none", "--ulimit=core=0", "--workdir", WORKSPACE]);
        command.args((!call.network).then_some("--network=none"));
        for (option, value) in [
            ("--memory", sandbox.memory_bytes),
            ("--memory-swap", sandbox.memory_bytes),
            ("--pids-limit", sandbox.processes),
            ("--ulimit=fsize", sandbox.disk_bytes),
            ("--ulimit=nofile", OPEN_FILES),
        ] {
            command.arg(format!("{option}={value}"));
        }
        // Podman's default is more than it may ask for inside another sandbox. `--pids-limit` is the bound that counts.
        let own = rustix::process::getrlimit(rustix::process::Resource::Nproc).current;
        command.arg(format!("--ulimit=nproc={}", own.unwrap_or(u64::MAX).min(32_768)));
        if self.is_podman() {
            // Should this program be killed, the container still ends.
            command.args(limit.map(|limit| format!("--timeout={}", (limit + PATIENCE).as_secs())));
            command.args(["--read-only-tmpfs=false", "--http-proxy=false", "--image-volume=ignore"]);
        }
        // Without root, Podman makes the container's root the user who owns the folders.
        let own = if self.is_podman() { (0, 0) } else { (geteuid().as_raw(), getegid().as_raw()) };
        let (user, group) = call.room.owner.map_or(own, |id| (id, id));
        command.arg(format!("--user={user}:{group}"));
        let mut mount = |from: &Path, to: &str, how: &str| {
            command.arg(format!("--volume={}:{to}:{how}", from.display()));
        };
        mount(&call.room.workspace(), WORKSPACE, "z");
        mount(&call.room.tmp(), "/tmp", "z");
        call.study_files.iter().for_each(|files| mount(files, STUDY, "ro,z"));
        sandbox.mounts.iter().for_each(|dir| mount(dir.as_ref(), dir, "ro"));
        command.args(call.env.iter().map(|(name, value)| format!("--env={name}={value}")));
        command.args(&sandbox.run_args).args(["--entrypoint=sh", "--", &image.pinned]);
        (command, Container { engine: self.clone(), name, ended: false })
    }
}

impl Container {
    /// Tells whether it is known to be gone.
    pub async fn remove(&mut self) -> bool {
        self.ended = self.ended || process::helper(&mut self.removal(), PATIENCE).await.is_ok();
        self.ended
    }

    fn removal(&self) -> Command {
        let mut command = self.engine.command();
        command.args(["rm", "--force", &self.name]);
        command
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        if !self.ended {
            let _ = self.removal().into_std().stdout(Stdio::null()).stderr(Stdio::null()).status();
        }
    }
}
