//! Bubblewrap: the host's own programs, read-only, in new namespaces.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::process::Command;

use super::{Confined, OPEN_FILES, STUDY, Unusable, WORKSPACE, remedy};
use crate::process;

const SYSTEM: [&str; 7] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];
/// All of `/etc` would show too much of the host.
const SETTINGS: [&str; 5] = ["alternatives", "ld.so.cache", "passwd", "group", "os-release"];
const NETWORK_SETTINGS: [&str; 6] = ["resolv.conf", "hosts", "nsswitch.conf", "ssl/certs", "ca-certificates", "pki"];
const PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// Since 0.7.0 and 0.8.0. Without either, a program could fill the host's memory through a file system of its own.
const NEEDED_OPTIONS: [&str; 2] = ["--size", "--disable-userns"];
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Bubblewrap {
    pub program: PathBuf,
    /// The options that show the system and hide what is secret in it.
    system: Vec<PathBuf>,
}

impl Bubblewrap {
    /// `secrets` are real paths that the agent must not see, even if they are among the system's.
    pub fn new(program: PathBuf, secrets: &[PathBuf]) -> Self {
        let mut system: Vec<PathBuf> = Vec::new();
        for dir in SYSTEM.map(Path::new) {
            match dir.read_link() {
                Ok(target) => system.extend(["--symlink".into(), target, dir.into()]),
                Err(_) => system.extend(["--ro-bind-try".into(), dir.into(), dir.into()]),
            }
        }
        let shown: Vec<_> = secrets.iter().filter(|path| SYSTEM.iter().any(|dir| path.starts_with(dir))).collect();
        for path in shown.iter().filter(|path| !shown.iter().any(|outer| outer != *path && path.starts_with(outer))) {
            let options: &[&Path] = if path.is_dir() {
                &["--tmpfs".as_ref(), path, "--remount-ro".as_ref(), path]
            } else {
                &["--ro-bind".as_ref(), "/dev/null".as_ref(), path]
            };
            system.extend(options.iter().map(PathBuf::from));
        }
        Self { program, system }
    }

    /// Refuses a bubblewrap that is too old, and gives its version.
    pub async fn inspect(&self) -> Result<String, Unusable> {
        let ask = async |option: &str| {
            let answer = process::helper(Command::new(&self.program).arg(option), PATIENCE).await;
            answer.map_err(|cause| Unusable { cause, remedy: remedy::GENERAL.into() })
        };
        let version = ask("--version").await?;
        // Distributions add options to old versions, so the number alone doesn't tell.
        let help = ask("--help").await?;
        let lacking: Vec<_> =
            NEEDED_OPTIONS.into_iter().filter(|option| !help.split_whitespace().any(|word| word == *option)).collect();
        if lacking.is_empty() {
            return Ok(version);
        }
        Err(Unusable {
            cause: format!("{} is {version}, which lacks {}", self.program.display(), lacking.join(" and ")),
            remedy: "put bubblewrap 0.8 or later first on the PATH, as `conda install -c conda-forge bubblewrap` does \
                     without root; or use type = \"container\""
                .into(),
        })
    }

    /// The command up to the program's own words.
    pub(super) fn command(&self, call: &Confined) -> Command {
        let sandbox = call.sandbox;
        let mut command = Command::new(&self.program);
        command.env_clear().current_dir("/").args(["--unshare-all", "--unshare-user", "--disable-userns"]);
        command.args(["--die-with-parent", "--new-session", "--cap-drop", "ALL", "--hostname", "sandbox"]);
        command.args(call.network.then_some("--share-net")).args(&self.system);
        for name in SETTINGS.iter().chain(NETWORK_SETTINGS.iter().filter(|_| call.network)) {
            command.arg("--ro-bind-try").args([0; 2].map(|_| format!("/etc/{name}")));
        }
        command.args([
            "--proc",
            "/proc",
            "--dev",
            "/dev",
            "--size",
            &sandbox.memory_bytes.to_string(),
            "--tmpfs",
            "/dev/shm",
        ]);
        command.arg("--bind").arg(call.room.tmp()).arg("/tmp").arg("--bind").arg(call.room.workspace()).arg(WORKSPACE);
        for mount in &sandbox.mounts {
            command.args(["--ro-bind", mount, mount]);
        }
        if let Some(files) = &call.study_files {
            command.arg("--ro-bind").arg(files).arg(STUDY);
        }
        command.args(["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", WORKSPACE, "--setenv", "PATH", PATH]);
        for (name, value) in &call.env {
            command.args(["--setenv", name, value]);
        }
        // Set in here, the limit on processes counts only those of this sandbox.
        command.args(["--", "/usr/bin/prlimit", "--core=0", &format!("--nofile={OPEN_FILES}")]);
        command.arg(format!("--nproc={}", sandbox.processes)).arg(format!("--data={}", sandbox.memory_bytes));
        command.arg(format!("--fsize={}", sandbox.disk_bytes)).args(["--", "/bin/sh"]);
        if let Some(id) = call.room.owner {
            command.uid(id).gid(id);
        }
        command
    }
}
