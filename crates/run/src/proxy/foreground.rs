//! Running a program as its user would have: with their folder, variables and input, and with its output shown as it comes.

use std::{
    env, fs, io,
    os::unix::{fs::PermissionsExt, process::ExitStatusExt},
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    sync::{Arc, OnceLock},
    time::Duration,
};

use rustix::process::{Pid, Signal};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite},
    process::{Child, Command},
    signal::unix::{Signal as Listener, SignalKind, signal},
};

use super::{offspring::Offspring, screen::Screen};
use crate::{
    process::{self, Captured, Ending, Finished, Keep},
    study::KEY_VARIABLES,
    tools::{AGENT_OUTPUT_BYTES, Access, claude_code, codex},
};
use sealrun_core::text;
use sealrun_store::secrets::mask::{MIN_SECRET_CHARS, Masker};

/// The `audit` program, if that is what is running. Its `mcp` command is the proxy's tools over stdio.
pub static BRIDGE: OnceLock<PathBuf> = OnceLock::new();

/// How long the output of a process that outlives the program is waited for.
const GRACE: Duration = Duration::from_secs(1);
/// How long a program has to end after it was asked to.
const NOTICE: Duration = Duration::from_secs(2);
/// How often its children are looked for meanwhile.
const POLL: Duration = Duration::from_millis(50);

pub struct Foreground {
    pub command: Vec<String>,
    pub access: Access,
    pub limit: Option<Duration>,
    /// Its standard output goes to standard error, which leaves ours to a result.
    pub aside: bool,
    /// Its requests go on to OpenAI's own address.
    pub reaches_openai: bool,
    /// The same for Anthropic.
    pub reaches_anthropic: bool,
}

impl Foreground {
    /// Its output is shown masked. What is kept of it is not masked yet, and has enough spare bytes for that.
    pub async fn run(self, masker: Arc<Masker>) -> Finished {
        let spare = masker.longest();
        // Before the program starts, or a signal in between would end this process and leave the program running.
        let signals = Signals::listen();
        let started = self.shim().and_then(|shim| Ok((self.spawn(shim.as_ref())?, shim)));
        let (mut child, _shim) = match started {
            Ok(started) => started,
            Err(error) => return Finished::broken(format!("`{}` can't be run: {error}", self.command[0])),
        };
        let stdout = child.stdout.take();
        let stderr = child.stderr.take();
        let keep = Keep::Last(AGENT_OUTPUT_BYTES + spare);
        let mut out = Captured::default();
        let mut err = Captured::default();
        let shown: Box<dyn AsyncWrite + Unpin + Send> =
            if self.aside { Box::new(tokio::io::stderr()) } else { Box::new(tokio::io::stdout()) };
        let (exited, after) = tokio::sync::watch::channel(false);
        let wait = async {
            let ending = wait(&mut child, signals, self.limit, &self.access.token).await;
            exited.send_replace(true);
            ending
        };
        let (ending, ..) = tokio::join!(
            wait,
            tee(stdout, Screen::new(shown, &masker), |more| out.push(more, keep), after.clone()),
            tee(stderr, Screen::new(tokio::io::stderr(), &masker), |more| err.push(more, keep), after)
        );
        Finished { ending, out, err }
    }

    fn spawn(&self, shim: Option<&tempfile::TempDir>) -> io::Result<Child> {
        let name = Path::new(&self.command[0]).file_name().filter(|name| *name == "codex" || *name == "claude");
        let stand_in = shim.zip(name).map(|(shim, name)| shim.path().join(name)).filter(|script| script.exists());
        let mut command = Command::new(stand_in.unwrap_or_else(|| self.command[0].clone().into()));
        let token = &self.access.token;
        // The real keys stay here, under whatever name the program would have found them.
        let keys: Vec<_> = KEY_VARIABLES.iter().filter_map(env::var_os).filter(|key| key.len() >= 8).collect();
        let holds_key = |(name, value): &(_, _)| keys.contains(value) || KEY_VARIABLES.iter().any(|key| name == key);
        command.envs(env::vars_os().filter(holds_key).map(|(name, _)| (name, token)));
        for key in keys.iter().filter_map(|key| key.to_str()).filter(|key| key.len() >= MIN_SECRET_CHARS) {
            let texts = env::vars_os().filter_map(|(name, value)| Some((name, value.into_string().ok()?)));
            command.envs(
                texts.filter(|(_, text)| text.contains(key)).map(|(name, text)| (name, text.replace(key, token))),
            );
        }
        command.envs(self.access.env()).env_remove(crate::notary::TOKEN_VARIABLE);
        if ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"].iter().any(|name| env::var_os(name).is_some()) {
            let others = env::var("no_proxy").or(env::var("NO_PROXY")).unwrap_or_default();
            command.envs(
                ["no_proxy", "NO_PROXY"]
                    .map(|name| (name, format!("127.0.0.1,{others}").trim_end_matches(',').to_owned())),
            );
        }
        if let Some(shim) = shim {
            let path = env::var_os("PATH").unwrap_or_default();
            command.env(
                "PATH",
                env::join_paths([shim.path().into()].into_iter().chain(env::split_paths(&path)))
                    .map_err(io::Error::other)?,
            );
        }
        command.args(&self.command[1..]).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn()
    }

    /// A folder of commands that goes first on the program's `PATH`, if it needs any.
    fn shim(&self) -> io::Result<Option<tempfile::TempDir>> {
        let scripts =
            [("audit-mcp", self.bridge_script()), ("codex", self.codex_script()), ("claude", self.claude_script())];
        if scripts.iter().all(|(_, script)| script.is_none()) {
            return Ok(None);
        }
        let folder = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o700)).tempdir()?;
        for (name, script) in scripts {
            let Some(script) = script else { continue };
            let path = folder.path().join(name);
            fs::write(&path, format!("#!/bin/sh\n{script}\n"))?;
            fs::set_permissions(path, fs::Permissions::from_mode(0o700))?;
        }
        Ok(Some(folder))
    }

    /// The proxy's tools over stdio. A client gives a server its `PATH`, but few other variables.
    fn bridge_script(&self) -> Option<String> {
        let (name, address) = self.access.env().into_iter().find(|(name, _)| *name == "AUDIT_MCP_URL")?;
        Some(format!("{name}='{address}' exec {} mcp", text::shell_quote(&BRIDGE.get()?.to_string_lossy())))
    }

    /// Codex, pointed at the proxy, whether it is the program or is started by it.
    fn codex_script(&self) -> Option<String> {
        let name = Some(&*self.command[0]).filter(|name| codex::is_codex(name)).unwrap_or("codex");
        let real = std::path::absolute(process::find(name, ".".as_ref())?).ok()?;
        if let Some(settings) = codex::settings_with_other_server().filter(|_| self.reaches_openai) {
            return Some(refusal(&settings, "Codex", "OpenAI"));
        }
        let words = [real.to_string_lossy().into_owned()].into_iter().chain(codex::arguments(&self.access));
        Some(format!("exec {} \"$@\"", words.map(|word| text::shell_quote(&word)).collect::<Vec<_>>().join(" ")))
    }

    /// Claude Code needs no script, unless it must be kept from starting.
    fn claude_script(&self) -> Option<String> {
        let settings = claude_code::settings_with_other_server().filter(|_| self.reaches_anthropic)?;
        Some(refusal(&settings, "Claude Code", "Anthropic"))
    }
}

/// A script in the place of a program whose conversation would go to its maker, though its user meant another server.
fn refusal(settings: &Path, program: &str, maker: &str) -> String {
    let prefix = maker.to_uppercase();
    let message = format!(
        "audit: {} names a server for {program}, and the recorder would send its calls to {maker}. \
         Set {prefix}_BASE_URL and {prefix}_API_KEY for that server.",
        settings.display()
    );
    format!("printf '%s\\n' {} >&2; exit 2", text::shell_quote(&message))
}

/// The signals that this process outlives while its program runs.
struct Signals {
    _interrupts: Option<Listener>,
    terminations: Option<Listener>,
    hangups: Option<Listener>,
}

impl Signals {
    fn listen() -> Self {
        Self {
            _interrupts: signal(SignalKind::interrupt()).ok(),
            terminations: signal(SignalKind::terminate()).ok(),
            hangups: process::hangups(),
        }
    }
}

/// The terminal gives the program its Ctrl-C, and what it makes of that is its own matter. A request to terminate and a hangup are passed on.
async fn wait(child: &mut Child, mut signals: Signals, limit: Option<Duration>, token: &str) -> Ending {
    let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    // Without a limit the program is not tagged, so it keeps the tag of any recorder around this one.
    let mut offspring = Offspring::of(pid.filter(|_| limit.is_some()), token);
    let deadline = crate::awake::sleep(limit.unwrap_or(Duration::MAX));
    let terminate = || pid.map(|pid| rustix::process::kill_process(pid, Signal::TERM));
    tokio::pin!(deadline);
    loop {
        tokio::select! {
            biased;
            status = child.wait() => {
                // A shell reports a signal in this way.
                let coded = |status: ExitStatus| status.signal().map_or(status, |signal| ExitStatus::from_raw((128 + signal) << 8));
                return status.map_or_else(|error| Ending::Broken(error.to_string()), |status| Ending::Exited(coded(status)));
            }
            Some(()) = async { signals.terminations.as_mut()?.recv().await } => drop(terminate()),
            Some(()) = async { signals.hangups.as_mut()?.recv().await } => {
                let _ = pid.map(|pid| rustix::process::kill_process(pid, Signal::HUP));
            }
            () = &mut deadline => {
                offspring.signal(Signal::TERM, pid);
                terminate();
                see_out(child, offspring).await;
                return Ending::TimedOut;
            }
        }
    }
}

/// Waits for a program and its offspring, which were asked to end, and kills those that don't.
async fn see_out(child: &mut Child, mut offspring: Offspring<'_>) {
    let all_end = async {
        let _ = child.wait().await;
        while offspring.any_left() {
            tokio::time::sleep(POLL).await;
        }
    };
    if tokio::time::timeout(NOTICE, all_end).await.is_ok() {
        return;
    }
    let kill_all = async {
        // One may have started another just before it was killed.
        while offspring.any_left() {
            offspring.signal(Signal::KILL, None);
            tokio::time::sleep(POLL).await;
        }
    };
    let _ = tokio::time::timeout(NOTICE, kill_all).await;
    let _ = child.kill().await;
}

/// If nobody reads `to` any more, the program learns so from its own pipe.
async fn tee(
    from: Option<impl AsyncRead + Unpin>,
    mut to: Screen<'_, impl AsyncWrite + Unpin>,
    mut keep: impl FnMut(&[u8]),
    mut exited: tokio::sync::watch::Receiver<bool>,
) {
    let (Some(mut from), mut buffer, mut left) = (from, Vec::with_capacity(64 << 10), GRACE) else { return };
    loop {
        let began = tokio::time::Instant::now();
        let overdue = async {
            let _ = exited.wait_for(|&exited| exited).await;
            tokio::time::sleep(left).await;
        };
        let read = tokio::select! {
            biased;
            read = from.read_buf(&mut buffer) => read.unwrap_or(0),
            () = overdue => 0,
            () = to.due() => match to.release().await {
                Ok(()) => continue,
                Err(_) => return,
            },
        };
        left = if *exited.borrow() { left.saturating_sub(began.elapsed().min(GRACE / 4)) } else { left };
        keep(&buffer);
        if read == 0 || to.show(&buffer).await.is_err() {
            let _ = to.release().await;
            return;
        }
        buffer.clear();
    }
}
