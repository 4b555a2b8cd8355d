//! Running the calls that the machine admits, and restarts.

use std::{sync::Arc, time::Duration};

use serde_json::Value;

use super::{Environment, ToolError, files, output::Output, sandbox::Call, workspace::blocking};
use crate::{awake, process::Keep};
use sealrun_core::{
    event::{ToolAdmitted, ToolEnd, ToolResult},
    journal::Digest,
    json,
    plan::{Builtin, Program, ToolKind, ToolSpec},
};

/// Scripts come on standard input, where no size or byte of theirs can keep the program from starting.
const BASH: [&str; 3] = ["bash", "-c", "exec 2>&1; eval \"$(cat)\""];
const PYTHON: [&str; 3] = ["python3", "-u", "-"];
const RESET_OUTPUT_BYTES: usize = 4096;

/// What a call gave.
struct Answered {
    output: Output,
    /// If it was stopped, nothing of it can still be running.
    gone: bool,
    refused_generations: u64,
}

impl From<Output> for Answered {
    fn from(output: Output) -> Self {
        Self { output, gone: false, refused_generations: 0 }
    }
}

impl Environment<'_> {
    /// Runs a call until it ends, its timeout passes, or `time_left` is used up.
    pub async fn call(&mut self, tool: &ToolSpec, arguments: &str, time_left: Option<Duration>) -> ToolResult {
        let timeout = Duration::from_millis(tool.timeout_ms);
        let deadline = time_left.filter(|&left| left <= timeout);
        let answered = self.answer(tool, arguments, deadline.unwrap_or(timeout)).await;
        let Answered { mut output, gone, refused_generations } =
            answered.unwrap_or_else(|cause| Output::text(ToolEnd::Broken, cause).into());
        if output.end == ToolEnd::Timeout && deadline.is_some() {
            output.end = if gone { ToolEnd::Cancelled } else { ToolEnd::CancelledUnconfirmed };
        }
        ToolResult { refused_generations, ..output.into_result(tool.max_output_bytes as usize, &self.toolbox.masker) }
    }

    /// Runs the calls that left state behind again, and gives the workspace's tree hash after them.
    pub async fn redo<'c>(
        &mut self,
        tools: &[Arc<ToolSpec>],
        calls: impl Iterator<Item = &'c ToolAdmitted>,
    ) -> Result<Option<Digest>, String> {
        for ToolAdmitted { name, arguments, .. } in calls {
            let tool = tools
                .iter()
                .find(|tool| tool.name == *name)
                .ok_or_else(|| format!("the study has no tool `{name}`"))?;
            if !tool.stateless
                && let done @ ToolResult { end: ToolEnd::Broken, .. } = self.call(tool, &arguments.text(), None).await
            {
                return Err(format!("the tool `{name}` is broken: {}", done.output.text()));
            }
        }
        self.open_room().await?;
        self.tree_hash().await
    }

    async fn answer(&mut self, tool: &ToolSpec, arguments: &str, limit: Duration) -> Result<Answered, String> {
        self.open_room().await?;
        let parsed = json::parse(arguments.as_bytes()).unwrap_or_default();
        let keep = tool.max_output_bytes as usize;
        Ok(match &tool.kind {
            ToolKind::Command { program, .. } => self.run(&self.call_of(program), arguments, limit, keep, false).await,
            ToolKind::Builtin(builtin) => self.call_builtin(*builtin, parsed, limit, keep).await?,
            ToolKind::Server(name) => {
                let (output, refused_generations) = self.call_server(name, &tool.name, parsed, limit).await?;
                Answered { refused_generations, ..output.into() }
            }
            ToolKind::Custom => {
                let call = self.toolbox.custom[&tool.name].call(self.episode, parsed);
                Output::of_call(awake::timeout(limit, call).await).into()
            }
        })
    }

    async fn call_builtin(
        &self,
        builtin: Builtin,
        arguments: Value,
        limit: Duration,
        keep: usize,
    ) -> Result<Answered, String> {
        let room = self.room.clone().ok_or("there is no workspace")?;
        let edit = match builtin {
            Builtin::Read => files::read,
            Builtin::Write => files::write,
            Builtin::Replace => files::replace,
            Builtin::Patch => files::patch,
            Builtin::Submit => return Err("a submission is not run".into()),
            Builtin::Bash | Builtin::Python => {
                let (name, words) = if builtin == Builtin::Bash { ("command", BASH) } else { ("code", PYTHON) };
                let program = Program { command: words.map(String::from).into(), ..Program::default() };
                return Ok(match files::argument(&arguments, name) {
                    Ok(script) => {
                        self.run(&Call::new(&program, self.episode.cell, Some(&room)), script, limit, keep, true).await
                    }
                    Err(cause) => Output::text(ToolEnd::Error, cause).into(),
                });
            }
        };
        let done = blocking(move || Ok(edit(&room.tree()?, &arguments))).await;
        let done = done.map_err(|error| format!("the workspace can't be opened: {error}"))?;
        Ok(Output::of_call(Some(done.map_err(ToolError::Call))).into())
    }

    /// A call to one of the study's programs, which is told which episode it is for.
    pub(super) fn call_of<'c>(&'c self, program: &'c Program) -> Call<'c> {
        let env = vec![("AUDIT_EPISODE", self.episode.key()), ("AUDIT_TASK", self.episode.cell.task.id.clone())];
        Call { env, ..Call::new(program, self.episode.cell, self.room.as_ref()) }
    }

    async fn run(&self, call: &Call<'_>, input: &str, limit: Duration, keep: usize, chatty: bool) -> Answered {
        let keep = Keep::First(keep + self.toolbox.masker.longest());
        let (finished, gone) = self.toolbox.launcher.run(call, input.as_bytes(), limit, keep).await;
        Answered { gone, ..Output::of_program(finished, chatty).into() }
    }

    /// Undoes what the tools did, and gives the workspace's tree hash before and after. An error is
    /// the result to give the machine.
    pub async fn reset(&mut self) -> Result<[Option<Digest>; 2], ToolResult> {
        let masker = &self.toolbox.masker;
        self.restore()
            .await
            .map_err(|cause| Output::text(ToolEnd::Broken, cause).into_result(RESET_OUTPUT_BYTES, masker))
    }

    async fn restore(&mut self) -> Result<[Option<Digest>; 2], String> {
        self.stop_servers().await;
        self.open_room().await?;
        let cell = self.episode.cell;
        let before = self.tree_hash().await?;
        let checked = |name: &str, output: Output| match output.into_result(RESET_OUTPUT_BYTES, &self.toolbox.masker) {
            done if done.end == ToolEnd::Ok => Ok(()),
            done => Err(format!("the reset of `{name}` failed\n{}", done.output.text())),
        };
        for tool in cell.tools().filter(|tool| !tool.stateless) {
            let limit = Duration::from_millis(tool.timeout_ms);
            let output = match &tool.kind {
                ToolKind::Command { program, reset } if !reset.is_empty() => {
                    self.run(&Call { words: reset, ..self.call_of(program) }, "", limit, RESET_OUTPUT_BYTES, false)
                        .await
                        .output
                }
                ToolKind::Custom => {
                    let done = awake::timeout(limit, self.toolbox.custom[&tool.name].reset(self.episode)).await;
                    Output::of_call(done.map(|done| done.map(|()| String::new()).map_err(ToolError::Broken)))
                }
                _ => continue,
            };
            checked(&tool.name, output)?;
        }
        for (server, program) in cell.setup.servers.iter().filter_map(|server| Some((server, server.reset.as_ref()?))) {
            let limit = Duration::from_millis(server.timeout_ms);
            checked(&server.name, self.run(&self.call_of(program), "", limit, RESET_OUTPUT_BYTES, false).await.output)?;
        }
        self.room = self.copy_base(self.room_name()).await?;
        let after = self.tree_hash().await?;
        self.start_servers().await.map(|_| [before, after])
    }
}
