//! An outside program as a study's agent: what it is told, and how it reaches the proxy from a sandbox.

use std::{convert::Infallible, path::PathBuf, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use indexmap::IndexMap;
use serde_json::json;

use super::{
    Environment, Toolbox,
    access::Access,
    codex, harbor,
    output::program_result,
    sandbox::Call,
    workspace::{Room, blocking, tree::Tree},
};
use crate::process::{Finished, Keep};
use sealrun_core::{
    episode::REPORT,
    event::{ProgramResult, ToolEnd},
    journal::Payload,
    plan::Agent,
    text,
    wire::outside::OPENAI,
};

const RELAY: &str = include_str!("relay.py");
/// These are in the episode's `/tmp`.
const SOCKET: &str = ".audit-proxy";
const REPORT_FILE: &str = ".audit-report.json";
const PID_FILE: &str = ".audit-pid";
const REPORT_BYTES: u64 = 16 << 20;
/// How much of the end of each stream is kept.
pub const AGENT_OUTPUT_BYTES: usize = 1 << 20;

/// What an agent printed, and its report.
type Ran = (ProgramResult, IndexMap<String, Payload>);

impl<'a> Environment<'a> {
    /// Where the proxy must listen, if the agent has no way to its loopback.
    pub async fn proxy_socket(&mut self) -> Result<Option<PathBuf>, String> {
        self.open_room().await?;
        self.open_task_container().await?;
        let setup = &self.episode.cell.setup;
        let is_confined = setup.sandbox.is_some() && setup.agent.as_ref().is_some_and(|agent| !agent.program.on_host);
        let room = self.agents_room().filter(|_| is_confined);
        Ok(room.map(|room| room.tmp().join(SOCKET)))
    }

    /// The room whose `/tmp` the agent shares with this program.
    fn agents_room(&self) -> Option<&Room> {
        self.room.as_ref().or(self.lasting.task_room.as_ref())
    }

    /// Runs the agent, and gives what it printed and its report. Meanwhile the environment is free for its tool calls.
    pub fn run_agent(
        &self,
        agent: &Agent,
        [system, input]: [&str; 2],
        access: &Access,
        time_left: Option<Duration>,
    ) -> BoxFuture<'a, Ran> {
        match agent.program.function {
            Some(_) => self.call_agent(agent, [system, input], access, time_left).boxed(),
            None => self.start_agent(agent, [system, input], access, time_left).boxed(),
        }
    }

    /// The agent is a Python function, which returns its report.
    fn call_agent(
        &self,
        agent: &Agent,
        [system, input]: [&str; 2],
        access: &Access,
        time_left: Option<Duration>,
    ) -> impl Future<Output = Ran> + use<'a> {
        let toolbox = self.toolbox;
        let cell = self.episode.cell;
        let room = self.room.clone();
        let program = agent.program.clone();
        let given =
            json!({"system": system, "input": input, "model": cell.setup.model.model, "settings": cell.setup.settings});
        let mut env = access.env();
        env.push(("AUDIT_EPISODE", self.episode.key()));
        let timeout = agent.timeout_ms.map_or(Duration::MAX, Duration::from_millis);
        let deadline = time_left.filter(|&left| left <= timeout);
        async move {
            let call = Call { env, ..Call::new(&program, cell, room.as_ref()) };
            let limit = deadline.unwrap_or(timeout);
            let keep = Keep::First(REPORT_BYTES as usize);
            let (mut finished, _) = toolbox.launcher.run(&call, given.to_string().as_bytes(), limit, keep).await;
            let report = Some(std::mem::take(&mut finished.out).bytes).filter(|bytes| !bytes.is_empty());
            toolbox.with_report(toolbox.agent_result(finished, deadline.is_some()), report)
        }
    }

    fn start_agent(
        &self,
        agent: &Agent,
        [system, input]: [&str; 2],
        access: &Access,
        time_left: Option<Duration>,
    ) -> impl Future<Output = Ran> + use<'a> {
        let toolbox = self.toolbox;
        let cell = self.episode.cell;
        let room = self.agents_room().cloned();
        let task = cell.task.harbor.as_deref();
        let container = self.lasting.container.as_ref().map(|container| container.running.clone());
        let input = input.to_owned();
        let own = |name: &str| {
            Ok::<_, Infallible>(match name {
                "input" => Some(input.clone()),
                "system" => Some(system.to_owned()),
                "task" => Some(cell.task.id.clone()),
                "seed" => Some(cell.seed.to_string()),
                "model" => Some(cell.setup.model.model.clone()),
                "base_url" => Some(format!("http://{}{OPENAI}", access.address)),
                "token" => Some(access.token.clone()),
                _ => None,
            })
        };
        let mut program = agent.program.clone();
        let mut tmp = room.as_ref().map(|room| room.tmp()).unwrap_or_default();
        for text in program.command.iter_mut().chain(program.env.values_mut()) {
            *text = text::fill_places(text, own).unwrap_or_default();
        }
        if codex::is_codex(&program.command[0]) {
            program.command.splice(1..1, codex::arguments(access));
        }
        if cell.setup.sandbox.is_some() {
            let shared = if task.is_some() { harbor::SHARED } else { "/tmp" };
            tmp = shared.into();
            let relay = ["python3", "-ISc", RELAY, &format!("{shared}/{SOCKET}"), &access.address].map(String::from);
            program.command.splice(..0, relay);
        }
        let mut env = access.env();
        env.extend([("AUDIT_EPISODE", self.episode.key()), ("AUDIT_TASK", cell.task.id.clone())]);
        env.push(("AUDIT_REPORT", tmp.join(REPORT_FILE).to_string_lossy().into()));
        let timeout = agent.timeout_ms.map_or(Duration::MAX, Duration::from_millis);
        let deadline = time_left.filter(|&left| left <= timeout);
        async move {
            let call = Call { env, ..Call::new(&program, cell, room.as_ref()) };
            let keep = Keep::Last(AGENT_OUTPUT_BYTES + toolbox.masker.longest());
            let limit = deadline.unwrap_or(timeout);
            let finished = match task.zip(container.as_ref()) {
                Some((task, container)) => {
                    let pid_file = format!("{}/{PID_FILE}", harbor::SHARED);
                    let place = (container, task.user.as_deref());
                    toolbox.launcher.run_in(place, &call, &pid_file, input.as_bytes(), limit, keep).await
                }
                None => toolbox.launcher.run(&call, input.as_bytes(), limit, keep).await.0,
            };
            let result = toolbox.agent_result(finished, deadline.is_some());
            let read = move || {
                let room = room.ok_or(std::io::ErrorKind::NotFound)?;
                Tree::open(&room.tmp(), room.owner)?.read(REPORT_FILE.as_ref(), REPORT_BYTES)
            };
            // A report that is there and can't be read is an empty one, which fails the cell.
            let report = match blocking(read).await {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
                read => Some(read.map(|(bytes, _)| bytes).unwrap_or_default()),
            };
            toolbox.with_report(result, report)
        }
    }
}

impl Toolbox {
    fn with_report(&self, mut result: ProgramResult, report: Option<Vec<u8>>) -> Ran {
        let report = report.map(|mut bytes| {
            result.masked |= self.masker.mask(&mut bytes);
            (REPORT.to_owned(), Payload::new(bytes))
        });
        (result, report.into_iter().collect())
    }

    /// With `had_deadline`, a timeout was the episode's.
    pub fn agent_result(&self, finished: Finished, had_deadline: bool) -> ProgramResult {
        let result = program_result(finished, &self.masker);
        ProgramResult {
            end: if had_deadline && result.end == ToolEnd::Timeout { ToolEnd::Cancelled } else { result.end },
            ..result
        }
    }
}
