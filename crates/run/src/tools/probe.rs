//! The check, before a run, that its sandboxes start and that its programs and servers are there.

use std::{collections::HashSet, sync::Arc, time::Duration};

use super::{
    Environment, Toolbox, harbor,
    output::Output,
    sandbox::{Call, Unusable},
};
use crate::{
    process::{self, Keep},
    study::Study,
};
use sealrun_core::{
    Error, Result,
    episode::all_tools,
    event::{EnvironmentReady, ToolEnd},
    json,
    plan::{Builtin, Cell, Program, ScorerKind, ToolKind},
};

const PROBE_LIMIT: Duration = Duration::from_secs(120);
/// A sandbox whose user is mapped to another one starts, and then fails every tool that writes.
const CAN_WRITE: &str = ": >/workspace/probe && : >/tmp/probe";
const HAS_PROGRAM: &str = r#"case $1 in /*) test -x "$1" ;; */*) ;; *) command -v "$1" ;; esac"#;

impl Toolbox {
    /// Checks that each sandbox starts and has its programs, and starts none of those. Returns the sandbox's version.
    pub async fn find_programs(&mut self, study: &Study) -> Result<Option<String>> {
        let failed = |Unusable { cause, remedy }| {
            study.error(&["sandbox"], &format!("doesn't work: {}", cause.trim().replace('\n', " ")), remedy)
        };
        let version = match &mut self.launcher.confiner {
            Some(confiner) => Some(confiner.inspect().await.map_err(failed)?),
            None => None,
        };
        harbor::check_variables(study)?;
        let mut images = HashSet::new();
        let mut checked = HashSet::new();
        for cell in distinct_cells(study) {
            let image = cell.image().map(|image| &*image.pinned);
            if let Some(confiner) = self.launcher.confiner.as_ref().filter(|_| has_sandbox_to_try(cell))
                && images.insert(image)
                && let Err(cause) = self.try_in_sandbox(cell, CAN_WRITE, "").await
            {
                return Err(failed(Unusable { remedy: confiner.remedy(&cause), cause }));
            }
            for (key, program, on_host) in
                programs(cell).into_iter().filter(|found| found.2 || cell.task.harbor.is_none())
            {
                if checked.insert((image, program, on_host)) && self.find(cell, program, on_host).await.is_err() {
                    return Err(no_program(study, &key, program, on_host || cell.setup.sandbox.is_none()));
                }
            }
        }
        Ok(version)
    }

    /// Finds the programs, starts each command scorer, and lists each server's tools. No task's files or text are
    /// involved. Returns the sandbox's version.
    pub async fn probe(&mut self, study: &Study, with_servers: bool) -> Result<Option<String>> {
        let version = self.find_programs(study).await?;
        let mut started = HashSet::new();
        for cell in distinct_cells(study) {
            let image = cell.image().map(|image| &*image.pinned);
            for spec in &cell.setup.scorers {
                if let ScorerKind::Command(scorer) = &spec.kind
                    && !scorer.unprobed
                    && started.insert((image, json::to_vec(&scorer.program)))
                {
                    let hint = "fix its `command`, install what it lacks, or list that under its `files`; if the agent is \
                                to write it, or the scorer can't take a made-up episode, add `probe = false`";
                    self.start_scorer(study.plan(), cell, scorer).await.map_err(|cause| {
                        study.error(&["scorers", &spec.name, "command"], &format!("doesn't start: {cause}"), hint)
                    })?;
                }
            }
            if with_servers && !cell.setup.servers.is_empty() {
                let listed = self.list_servers(study, cell).await?;
                let hint = "choose its tools with `tools`, or rename the other one";
                all_tools(cell, &listed)
                    .map_err(|problem| study.error(&["mcp"], &format!("can't be offered: {problem}"), hint))?;
            }
        }
        Ok(version)
    }

    async fn find(&self, cell: &Cell, program: &str, on_host: bool) -> Result<(), String> {
        // A relative path is the study's file, which was found at load, or a workspace's.
        let is_relative = |program: &str| program.contains('/') && !program.starts_with('/');
        if on_host || cell.setup.sandbox.is_none() {
            if !on_host && cell.task.workspace.is_some() && is_relative(program) {
                return Ok(());
            }
            return process::find(program, &self.launcher.dir).map(drop).ok_or_else(String::new);
        }
        self.try_in_sandbox(cell, HAS_PROGRAM, program).await
    }

    /// Runs a shell script with one argument, in an empty workspace. An error is what it said.
    async fn try_in_sandbox(&self, cell: &Cell, script: &str, argument: &str) -> Result<(), String> {
        let check =
            Program { command: ["sh", "-c", script, "sh", argument].map(String::from).into(), ..Program::default() };
        let room = self.launcher.scratch.furnish("probe", None).map_err(|error| error.to_string())?;
        let (finished, _) =
            self.launcher.run(&Call::new(&check, cell, Some(&room)), b"", PROBE_LIMIT, Keep::First(4096)).await;
        room.remove();
        let result = Output::of_program(finished, false).into_result(2000, &self.masker);
        if result.end == ToolEnd::Ok { Ok(()) } else { Err(result.output.text().into_owned()) }
    }

    async fn list_servers(&mut self, study: &Study, cell: &Cell) -> Result<EnvironmentReady> {
        let known =
            cell.setup.servers.iter().map(|server| Some((server.name.clone(), self.lists.get(&server.name)?.clone())));
        if let Some(servers) = known.collect() {
            return Ok(EnvironmentReady { servers, ..EnvironmentReady::default() });
        }
        let mut environment = Environment::new(self, cell, 0);
        let listed = environment.probe_servers().await;
        environment.close().await;
        let hint = "run its `command` by hand, or check its `url`";
        let servers =
            listed.map_err(|cause| study.error(&["mcp"], &format!("doesn't work: {}", self.tidy(cause).0), hint))?;
        self.lists.extend(servers.clone());
        Ok(EnvironmentReady { servers, ..EnvironmentReady::default() })
    }
}

/// A Harbor task's image is not built until an episode needs it.
fn has_sandbox_to_try(cell: &Cell) -> bool {
    cell.setup.sandbox.is_some() && cell.task.harbor.is_none()
}

/// Most tasks bring no tools or image of their own, and one of those stands for them all.
fn distinct_cells(study: &Study) -> impl Iterator<Item = &Cell> {
    let mut seen = HashSet::new();
    study.plan().cells.iter().filter(move |cell| {
        let image = cell.image().map(|image| &*image.pinned);
        seen.insert((Arc::as_ptr(&cell.setup) as usize, image, cell.task.tools.as_ref().map(|_| &cell.task.id)))
    })
}

/// Each program that a cell may start: its key in the study, its name, and whether it runs on the host.
fn programs(cell: &Cell) -> Vec<(Vec<&str>, &str, bool)> {
    let mut found: Vec<_> = cell
        .programs()
        .filter(|(_, program)| program.function.is_none())
        .map(|(key, program)| (key, &*program.command[0], program.on_host))
        .collect();
    for tool in cell.tools() {
        found.extend(match &tool.kind {
            ToolKind::Command { program, reset } => {
                reset.first().map(|word| (vec!["tools", &tool.name, "reset"], &**word, program.on_host))
            }
            ToolKind::Builtin(Builtin::Bash) => Some((vec!["tools", &tool.name], "bash", false)),
            ToolKind::Builtin(Builtin::Python) => Some((vec!["tools", &tool.name], "python3", false)),
            _ => None,
        });
    }
    found.extend(cell.has_lasting_shell().then(|| (vec!["sandbox", "lasting"], "bash", false)));
    // The relay to the proxy is written in it.
    found.extend(
        cell.setup
            .agent
            .as_ref()
            .filter(|agent| agent.program.function.is_none())
            .and(cell.setup.sandbox.as_ref())
            .map(|_| (vec!["agent", "command"], "python3", false)),
    );
    found.extend(
        cell.task
            .workspace
            .iter()
            .filter(|workspace| workspace.repo.is_some())
            .map(|_| (vec!["workspace"], "git", true)),
    );
    found
}

fn no_program(study: &Study, key: &[&str], program: &str, on_host: bool) -> Error {
    let (place, hint) = if on_host {
        (
            "",
            "install it; a script beside the study is written \"./name\" and must be executable, or comes after its interpreter",
        )
    } else {
        (
            " in the sandbox",
            "install it under /usr or in the image, or add its folder to `mounts` and to PATH in the sandbox's `env`",
        )
    };
    study.error(key, &format!("runs `{program}`, and there is no such program{place}"), hint)
}
