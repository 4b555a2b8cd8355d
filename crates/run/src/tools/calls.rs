//! Running the calls that the machine admits, and restarts.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{Environment, ToolError, files, output::Output, sandbox::Call, workspace::blocking};
use crate::{awake, picture, process::Keep};
use sealrun_core::{
    episode::{Prefix, result_text},
    event::{ToolAdmitted, ToolEnd, ToolResult},
    journal::Digest,
    json,
    plan::{Builtin, Program, ToolKind, ToolSpec},
    text,
    wire::outside::Ignore,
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
        let toolbox = self.toolbox;
        let result = output.cut_to(tool.max_output_bytes as usize, !toolbox.has_first_defaults, &toolbox.masker);
        ToolResult { refused_generations, ..result }
    }

    /// Runs those of a fork's source's calls again that left state behind, and gives the workspace's tree hash after them.
    ///
    /// No hash covers what a lasting shell holds, so there each call must also give what it gave in the source.
    pub async fn redo<'c>(
        &mut self,
        tools: &[Arc<ToolSpec>],
        prefix: &Prefix,
        calls: impl Iterator<Item = &'c ToolAdmitted>,
    ) -> Result<Option<Digest>, String> {
        let ignore = Ignore::new(&prefix.fork.ignore)?;
        let view = |result: &ToolResult| ignore.view("", "", &json::to_vec(&json!([result.end, result.output.text()])));
        for ToolAdmitted { call, name, arguments, .. } in calls {
            let tool = tools
                .iter()
                .find(|tool| tool.name == *name)
                .ok_or_else(|| format!("the study has no tool `{name}`"))?;
            if tool.stateless {
                continue;
            }
            let now = self.call(tool, &arguments.text(), None).await;
            if now.end == ToolEnd::Broken {
                return Err(format!("the tool `{name}` is broken: {}", now.output.text()));
            }
            let must_agree = self.episode.cell.has_lasting_shell() && *call < prefix.fork.call;
            if let Some(then) = prefix.result_of(*call).filter(|then| must_agree && view(then) != view(&now)) {
                let [then, now] = [then, &now].map(|result| text::shorten(&result_text(result), 300).into_owned());
                return Err(format!(
                    "call {call} gave {then:?}, and now gives {now:?}; --ignore can excuse what varies"
                ));
            }
        }
        self.open_room().await?;
        self.tree_hash().await
    }

    async fn answer(&mut self, tool: &ToolSpec, arguments: &str, limit: Duration) -> Result<Answered, String> {
        self.open_room().await?;
        let parsed = json::parse(arguments.as_bytes()).unwrap_or_default();
        let keep = tool.max_output_bytes as usize;
        let shows_pictures = tool.pictures.unwrap_or(!self.toolbox.has_first_defaults);
        let or_picture = |output: Output| if shows_pictures { output.or_picture() } else { output };
        Ok(match &tool.kind {
            ToolKind::Command { program, .. } => {
                let keep =
                    if shows_pictures { self.ends(picture::MAX_ADDRESS_BYTES, keep) } else { self.ends(keep, keep) };
                let answered = self.run(&self.call_of(program), arguments, limit, keep, false).await;
                Answered { output: or_picture(answered.output), ..answered }
            }
            ToolKind::Builtin(builtin) => self.call_builtin(*builtin, tool, parsed, limit).await?,
            ToolKind::Server(name) => {
                let (output, refused_generations) =
                    self.call_server(name, &tool.name, parsed, limit, shows_pictures).await?;
                Answered { refused_generations, ..output.into() }
            }
            ToolKind::Custom => {
                let call = self.toolbox.custom[&tool.name].call(self.episode, parsed);
                or_picture(Output::of_call(awake::timeout(limit, call).await)).into()
            }
        })
    }

    async fn call_builtin(
        &mut self,
        builtin: Builtin,
        tool: &ToolSpec,
        arguments: Value,
        limit: Duration,
    ) -> Result<Answered, String> {
        let edit = match builtin {
            Builtin::Read => files::read,
            Builtin::Write => files::write,
            Builtin::Replace => files::replace,
            Builtin::Patch => files::patch,
            Builtin::Submit => return Err("a submission is not run".into()),
            Builtin::Bash | Builtin::Python => {
                return match files::argument(&arguments, if builtin == Builtin::Bash { "command" } else { "code" }) {
                    Ok(script) => self.run_script(builtin, script, limit, tool.max_output_bytes as usize).await,
                    Err(cause) => Ok(Output::text(ToolEnd::Error, cause).into()),
                };
            }
        };
        let room = self.room.clone().ok_or("there is no workspace")?;
        let shows_pictures = tool.pictures == Some(true);
        let answer = move || {
            let tree = room.tree()?;
            Ok(match shows_pictures.then(|| files::read_picture(&tree, &arguments)).flatten() {
                Some(picture) => Output::of_picture(picture),
                None => Output::of_call(Some(edit(&tree, &arguments).map_err(ToolError::Call))),
            })
        };
        blocking(answer).await.map(Answered::from).map_err(|error| format!("the workspace can't be opened: {error}"))
    }

    /// Runs a script for `bash` or `python`.
    async fn run_script(
        &mut self,
        builtin: Builtin,
        script: &str,
        limit: Duration,
        keep: usize,
    ) -> Result<Answered, String> {
        let cell = self.episode.cell;
        let words = if builtin == Builtin::Bash { BASH } else { PYTHON };
        if !cell.has_lasting_shell() {
            let room = self.room.as_ref().ok_or("there is no workspace")?;
            let program = Program { command: words.map(String::from).into(), ..Program::default() };
            return Ok(self
                .run(&Call::new(&program, cell, Some(room)), script, limit, self.ends(keep, keep), true)
                .await);
        }
        if script.contains('\0') {
            return Ok(Output::text(ToolEnd::Error, "a script can't hold a NUL character").into());
        }
        let piped = format!("builtin printf %s {} | {}", text::shell_quote(script), PYTHON.join(" "));
        let (finished, gone) =
            Box::pin(self.run_in_shell(if builtin == Builtin::Bash { script } else { &piped }, limit)).await?;
        Ok(Answered { gone, ..Output::of_program(finished, true).into() })
    }

    /// So much of the start and of the end of a stream, with enough to spare to recognize a secret at a cut.
    fn ends(&self, first: usize, last: usize) -> Keep {
        let spare = self.toolbox.masker.longest();
        Keep::Ends { first: first.max(last) + spare, last: last + spare }
    }

    /// A call to one of the study's programs, which is told which episode it is for.
    pub(super) fn call_of<'c>(&'c self, program: &'c Program) -> Call<'c> {
        let env = vec![("AUDIT_EPISODE", self.episode.key()), ("AUDIT_TASK", self.episode.cell.task.id.clone())];
        Call { env, ..Call::new(program, self.episode.cell, self.room.as_ref()) }
    }

    async fn run(&self, call: &Call<'_>, input: &str, limit: Duration, keep: Keep, chatty: bool) -> Answered {
        let (finished, gone) = self.toolbox.launcher.run(call, input.as_bytes(), limit, keep).await;
        let mut output = Output::of_program(finished, chatty);
        match output.end {
            // A function has no exit status to tell of.
            ToolEnd::Error if call.program.function.is_some() => drop(output.parts.pop()),
            // Its exception goes before the traceback, since a cause is shown only in part.
            ToolEnd::Broken if call.program.function.is_some() => output.parts.rotate_right(1),
            _ => {}
        }
        Answered { gone, ..output.into() }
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
        self.stop_processes().await;
        self.open_room().await?;
        let keep = self.ends(RESET_OUTPUT_BYTES, 0);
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
                    self.run(&Call { words: reset, ..self.call_of(program) }, "", limit, keep, false).await.output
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
            checked(&server.name, self.run(&self.call_of(program), "", limit, keep, false).await.output)?;
        }
        self.room = self.copy_base(self.room_name()).await?;
        let after = self.tree_hash().await?;
        self.open_task_container().await?;
        self.start_servers().await.map(|_| [before, after])
    }
}
