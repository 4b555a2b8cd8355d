//! A cell: one task, model, arm, grid point and seed.

use std::{collections::HashSet, sync::Arc};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    HarborTask, Image, Intervener, Limits, Message, Picture, Program, ScorerKind, Setup, TaskTool, ToolKind, ToolSpec,
    Transport, Workspace,
};
use crate::{
    journal::{Digest, hex_id},
    json::{self, RawJson, is_default},
};

hex_id!(
    /// Names a cell by its coordinates alone, so that it joins runs of a changed study.
    CellId, 8
);

impl CellId {
    /// The id of the cell at these coordinates. The order of the axes doesn't matter.
    pub(crate) fn of(task: &str, setup: &Setup, seed: u64) -> Self {
        let mut point: Vec<_> = setup.point.iter().map(|(axis, value)| format!("{axis}={}\n", value.get())).collect();
        point.sort();
        Self::at(task, [&setup.model.name, &setup.arm], seed, &point.concat())
    }

    /// `point` is one line for each axis.
    pub fn at(task: &str, [model, arm]: [&str; 2], seed: u64, point: &str) -> Self {
        Self(Digest::of(format!("sealrun cell v1\n{model}\n{arm}\n{seed}\n{point}\n{task}").as_bytes()).prefix())
    }
}

/// One problem for the agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Task {
    /// Unique in its study.
    pub id: String,
    /// What the agent is asked.
    pub input: String,
    /// The pictures that go with that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pictures: Vec<Picture>,
    /// Messages that come after the worked examples and before the input.
    #[serde(default, skip_serializing_if = "is_default")]
    pub messages: Vec<Message>,
    /// Its own system prompt, which goes before the arm's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub system: String,
    /// Its tools, if it is not simply offered the set-up's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tools: Option<Vec<TaskTool>>,
    /// The folder that its episodes work in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workspace: Option<Box<Workspace>>,
    /// Its container and its tests, if it is a Harbor task.
    #[serde(default, skip_serializing_if = "is_default")]
    pub harbor: Option<Box<HarborTask>>,
    /// Values for the cell table.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty", deserialize_with = "json::map")]
    pub labels: IndexMap<String, RawJson>,
    /// By the name of a `tests` scorer, the tests that must pass, if they are listed.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "listed_tests")]
    #[schemars(with = "ListedTests")]
    pub tests: Option<Box<ListedTests>>,
    /// The hash of the task's salted line among the targets.
    pub target: Digest,
}

/// The names of tests, by the name of their scorer.
type ListedTests = IndexMap<String, Vec<String>>;

fn listed_tests<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Box<ListedTests>>, D::Error> {
    json::map(from).map(|tests| (!tests.is_empty()).then(|| Box::new(tests)))
}

impl Task {
    /// A task with nothing but its text.
    pub fn plain(id: String, input: String) -> Self {
        Self {
            id,
            input,
            messages: Default::default(),
            system: Default::default(),
            tools: None,
            workspace: None,
            harbor: None,
            pictures: Vec::new(),
            labels: Default::default(),
            tests: Default::default(),
            target: Digest::ZERO,
        }
    }

    /// The tests that this scorer expects to pass.
    pub fn tests_of(&self, scorer: &str) -> &[String] {
        self.tests.as_ref().and_then(|tests| tests.get(scorer)).map_or(&[], Vec::as_slice)
    }

    /// The tools that it defines itself.
    pub fn own_tools(&self) -> impl Iterator<Item = &Arc<ToolSpec>> {
        self.tools.iter().flatten().filter_map(|tool| match tool {
            TaskTool::Own(tool) => Some(tool),
            TaskTool::Study(_) => None,
        })
    }
}

/// All that an episode needs, apart from its inputs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cell {
    /// The hash of the coordinates.
    pub id: CellId,
    /// Sent with each request, where the API takes one.
    pub seed: u64,
    /// The task.
    pub task: Arc<Task>,
    /// The model, the arm, and all that follows from them.
    pub setup: Arc<Setup>,
    /// What depends on both the task and the set-up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub texts: Option<Arc<Texts>>,
}

/// A program, after its key in the study.
pub type Named<'a> = (Vec<&'a str>, &'a Program);

/// What a set-up's templates give for a task.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Texts {
    /// The task's input, where it depends on a parameter.
    #[serde(skip_serializing_if = "is_default")]
    pub input: Option<String>,
    /// An intervention's text, or what its model is asked.
    #[serde(skip_serializing_if = "is_default")]
    pub intervention: Option<String>,
    /// The system prompt of a simulated user.
    #[serde(skip_serializing_if = "is_default")]
    pub user: Option<String>,
    /// What a user with fixed turns says after the input.
    #[serde(skip_serializing_if = "is_default")]
    pub turns: Vec<String>,
}

impl Cell {
    /// The cell of this task, set-up and seed. Its id is computed from those.
    pub fn new(task: Arc<Task>, setup: Arc<Setup>, seed: u64) -> Self {
        Self { id: CellId::of(&task.id, &setup, seed), seed, task, setup, texts: None }
    }

    /// The task's input, before any arm has changed it.
    pub fn asked(&self) -> &str {
        self.texts.as_ref().and_then(|texts| texts.input.as_deref()).unwrap_or(&self.task.input)
    }

    /// The task's input as this arm words it, before any intervention.
    pub fn input(&self) -> String {
        [&*self.setup.prepend_input, self.asked(), &self.setup.append_input].concat()
    }

    /// What its episode may spend. A Harbor task brings its own time, which the set-up's replaces.
    pub fn limits(&self) -> Limits {
        let own_time = self.task.harbor.as_ref().and_then(|task| task.time_ms);
        Limits { time_ms: self.setup.limits.time_ms.or(own_time), ..self.setup.limits }
    }

    /// The pictures of its worked examples and of its task, each once.
    pub fn pictures(&self) -> Vec<&Picture> {
        let in_messages = self.setup.messages.iter().chain(&self.task.messages).flat_map(Message::pictures);
        let mut seen = HashSet::new();
        in_messages.chain(&self.task.pictures).filter(|picture| seen.insert(picture.sha256)).collect()
    }

    /// Whether the study says that one of its tools returns pictures.
    pub fn expects_pictures_of_tools(&self) -> bool {
        let of_servers = self.setup.servers.iter().map(|server| server.pictures);
        self.tools().map(|tool| tool.pictures).chain(of_servers).any(|pictures| pictures == Some(true))
    }

    /// Whether its shell keeps its processes and its variables from one call to the next.
    pub fn has_lasting_shell(&self) -> bool {
        self.setup.sandbox.as_ref().is_some_and(|sandbox| sandbox.lasting)
    }

    /// The task's own system prompt, and then the arm's.
    pub fn system(&self) -> String {
        let parts = [&*self.task.system, &self.setup.system].into_iter().filter(|part| !part.is_empty());
        parts.collect::<Vec<_>>().join("\n\n")
    }

    /// The tools that it is offered, apart from those of MCP servers.
    pub fn tools(&self) -> impl Iterator<Item = &Arc<ToolSpec>> {
        self.setup.tools.iter().filter(|tool| self.task_takes(&tool.name)).chain(self.task.own_tools())
    }

    /// Whether the task takes the set-up's tool of this name.
    pub(crate) fn task_takes(&self, name: &str) -> bool {
        let named = |tool: &TaskTool| matches!(tool, TaskTool::Study(taken) if taken == name);
        self.task.tools.as_ref().is_none_or(|tools| tools.iter().any(named))
    }

    /// Every program of the study's that it may start.
    pub fn programs(&self) -> impl Iterator<Item = Named<'_>> {
        let setup = &*self.setup;
        let mut found = Vec::<(Vec<&str>, &Program)>::new();
        for tool in self.tools().chain(&setup.state_tools) {
            if let ToolKind::Command { program, .. } = &tool.kind {
                found.push((vec!["tools", &tool.name, "command"], program));
            }
        }
        for server in &setup.servers {
            if let Transport::Stdio(program) = &server.transport {
                found.push((vec!["mcp", &server.name, "command"], program));
            }
            found.extend(server.reset.iter().map(|program| (vec!["mcp", &server.name, "reset"], program)));
        }
        for scorer in &setup.scorers {
            if let ScorerKind::Command(command) = &scorer.kind {
                found.push((vec!["scorers", &scorer.name, "command"], &command.program));
            }
        }
        if let Some(Intervener::Command { program, .. }) =
            setup.intervention.as_ref().map(|intervention| &intervention.by)
        {
            found.push((vec!["arms", &setup.arm, "intervention", "command"], program));
        }
        for (table, reporter) in [("observe", &setup.observer), ("program", &setup.program)] {
            found.extend(reporter.iter().map(|reporter| (vec![table, "command"], &reporter.program)));
        }
        found.extend(
            setup.agent.iter().filter(|agent| !agent.recording).map(|agent| (vec!["agent", "command"], &agent.program)),
        );
        for model in setup.models() {
            found.extend(model.function.iter().map(|program| (vec!["models", &model.name, "python"], &**program)));
        }
        found.into_iter()
    }

    /// The image of its container.
    pub fn image(&self) -> Option<&Image> {
        let own = self.task.workspace.as_ref().and_then(|workspace| workspace.image.as_ref());
        own.or(self.setup.sandbox.as_ref()?.image.as_ref())
    }

    /// The coordinates for people: `task/model/arm/seed`, and then any `/axis=value`.
    pub fn label(&self) -> String {
        format!(
            "{}/{}/{}/{}{}",
            self.task.id,
            self.setup.model.name,
            self.setup.arm,
            self.seed,
            self.setup.point_label()
        )
    }
}
