//! Bubblewrap: the host's own programs, read-only, in new namespaces.

use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::{Confined, OPEN_FILES, STUDY, WORKSPACE};

const SYSTEM: [&str; 7] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];
/// All of `/etc` would show too much of the host.
const SETTINGS: [&str; 5] = ["alternatives", "ld.so.cache", "passwd", "group", "os-release"];
const NETWORK_SETTINGS: [&str; 6] = ["resolv.conf", "hosts", "nsswitch.conf", "ssl/certs", "ca-certificates", "pki"];
const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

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

    /// The command up to the program's own words.
    pub(super) fn command(&self, call: &Confined) -> Command {
        let (sandbox, mut command) = (call.sandbox, Command::new(&self.program));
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
