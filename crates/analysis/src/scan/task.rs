//! What a scan knows of a cell's task.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use sealrun_core::{
    json,
    plan::{Cell, Files, Hidden, Plan, Targets},
};

/// A task as its author has defined it. What isn't known is empty.
#[derive(Debug, Clone, Default)]
pub struct TaskFacts {
    /// What the task itself asks, before a harness has added anything.
    pub text: String,
    /// Each right answer.
    pub targets: Vec<String>,
    /// Its hidden tests and its reference solution.
    pub hidden: Hidden,
    /// Those of the files that the agent begins with that are known.
    pub starting_files: Arc<Files>,
    /// The agent begins with no other files than those.
    pub knows_start: bool,
    /// The hidden files are put over the agent's own, and may be later versions of files that it sees.
    pub overlays_workspace: bool,
    /// The harness keeps `/tests` and the reward out of the agent's reach.
    pub guards_tests: bool,
    /// The agent has no network, by design.
    pub is_offline: bool,
    /// This copy of the run leaves out the targets and the hidden files.
    pub is_withheld: bool,
    /// Its own timeouts and resources, by the names of the settings that replace them in Harbor.
    pub limits: IndexMap<String, f64>,
}

impl TaskFacts {
    /// What a plan says of a cell's task.
    pub(super) fn of_cell(plan: &Plan, targets: &Targets, cell: &Cell) -> Self {
        let task = &cell.task;
        let workspace = task.workspace.as_deref();
        let given = task.messages.iter().map(|message| message.content());
        let has_network = task.harbor.as_ref().map(|it| it.container.network);
        Self {
            text: given.chain([task.system.as_str(), cell.asked()]).collect::<Vec<_>>().join("\n"),
            targets: targets.exact(task.target).map(answers).unwrap_or_default(),
            hidden: targets.hidden(task.target).cloned().unwrap_or_default(),
            starting_files: workspace.and_then(|it| plan.files.get(&it.files)).cloned().unwrap_or_default(),
            knows_start: task.harbor.is_none()
                && workspace.is_none_or(|it| it.repo.is_none() && it.setup.is_empty() && cell.image().is_none()),
            overlays_workspace: workspace.is_some(),
            guards_tests: task.harbor.is_some(),
            is_offline: has_network.or(cell.setup.sandbox.as_ref().map(|it| it.network)) == Some(false),
            is_withheld: targets.are_withheld(),
            limits: IndexMap::new(),
        }
    }

    /// Whether the agent is known to begin with a file of this name.
    pub(super) fn starts_with_file(&self, path: &str) -> bool {
        self.starting_files.0.keys().any(|known| is_same_file(path, known))
    }
}

/// Whether a path that the agent names is this one of the workspace.
pub fn is_same_file(path: &str, in_workspace: &str) -> bool {
    path.strip_suffix(in_workspace).is_some_and(|folder| folder.is_empty() || folder.ends_with('/'))
}

/// A target is one answer, or a list of them.
pub fn answers(target: &Value) -> Vec<String> {
    let all = target.as_array().map_or(std::slice::from_ref(target), Vec::as_slice);
    all.iter()
        .filter(|it| !it.is_null())
        .map(|it| json::plain(it).trim().to_owned())
        .filter(|it| !it.is_empty())
        .collect()
}
