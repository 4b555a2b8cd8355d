//! How one plan differs from another, and which differences an amendment may make.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Value, json};

use super::{Cell, Intervener, Plan, ScorerKind, ScorerSpec, Setup, Targets, Task, ToolKind};
use crate::json;

impl Cell {
    /// What an amendment has changed that an attempt at `self` depends on. Only its scorers, its
    /// target, its expected tests and its labels may change, and it must keep its scores' names.
    pub fn changed_in(&self, amended: &Self) -> Option<&'static str> {
        let names =
            |setup: &Setup| setup.scorers.iter().flat_map(|scorer| scorer.columns()).cloned().collect::<BTreeSet<_>>();
        (names(&self.setup) != names(&amended.setup))
            .then_some("the names of its scores")
            .or(self.work_changed_in(amended))
    }

    /// Whether `other` has this scorer of ours unchanged, and would give it the same things.
    pub fn scores_alike(&self, other: &Self, scorer: &ScorerSpec) -> bool {
        let ours = &self.task;
        let theirs = &other.task;
        let sees_labels = matches!(scorer.kind, ScorerKind::Command(_) | ScorerKind::Custom);
        other.setup.scorers.contains(scorer)
            && ours.target == theirs.target
            && ours.tests_of(&scorer.name) == theirs.tests_of(&scorer.name)
            && (ours.labels == theirs.labels || !sees_labels)
    }

    /// What keeps this cell's work from standing for `other`'s. Labels count too where code that does the work gets them.
    pub fn why_not_work_of(&self, other: &Self) -> Option<&'static str> {
        let setup = &self.setup;
        let of_tools = setup.tools.iter().chain(&setup.state_tools).filter_map(|tool| match &tool.kind {
            ToolKind::Command { program, .. } => Some(&**program),
            _ => None,
        });
        let sees_labels =
            of_tools.chain(setup.agent.iter().map(|agent| &agent.program)).any(|it| it.function.is_some())
                || setup.intervention.as_ref().is_some_and(|it| matches!(it.by, Intervener::Command { .. }))
                || setup.observer.is_some()
                || setup.program.is_some();
        let relabelled = sees_labels && self.task.labels != other.task.labels;
        self.work_changed_in(other).or(relabelled.then_some("its labels, which the study's own code is given"))
    }

    /// What `other` has changed that the agent's work depends on.
    pub(crate) fn work_changed_in(&self, other: &Self) -> Option<&'static str> {
        let before = &*self.setup;
        let after = &*other.setup;
        let Task { target, labels, tests, .. } = (*self.task).clone();
        let task = Task { target, labels, tests, ..(*other.task).clone() };
        [
            (before.agent != after.agent, "its agent's program, scripts or keys under [agent]"),
            (
                *before != Setup { scorers: before.scorers.clone(), ..after.clone() },
                "its model, prompts, tools or limits",
            ),
            (*self.task != task || self.texts != other.texts, "its task"),
        ]
        .into_iter()
        .find_map(|(changed, what)| changed.then_some(what))
    }
}

/// The first part in which two plans differ, in words, and that part of each.
pub fn first_change(plans: [(&Plan, &Targets); 2]) -> Option<(String, [Value; 2])> {
    let differing = |what: String, sides: [Value; 2]| (sides[0] != sides[1]).then_some((what, sides));
    let outline = plans.map(|(plan, _)| {
        let mut outline = json::to_value(&plan.study);
        // These follow from the other parts, which say more.
        outline["targets"] = Value::Null;
        outline["analysis"] = Value::Null;
        outline
    });
    let setup = |n: usize| {
        let sides = plans.map(|(plan, _)| plan.setups.get(n));
        let named = sides[0].or(sides[1]).map(|setup| format!("the set-up {}", setup.coordinates()))?;
        differing(named, sides.map(|setup| json::to_value(&setup)))
    };
    let tasks = plans.map(|(plan, _)| plan.blocks().collect::<Vec<_>>());
    let task = |n: usize| {
        let named = tasks[0].get(n).or(tasks[1].get(n)).map(|block| format!("the task `{}`", block[0].task.id))?;
        differing(
            named,
            [0, 1].map(|side| tasks[side].get(n).map_or(Value::Null, |block| whole_task(plans[side], block))),
        )
    };
    differing("the study".into(), outline)
        .or_else(|| (0..plans[0].0.setups.len().max(plans[1].0.setups.len())).find_map(setup))
        .or_else(|| (0..tasks[0].len().max(tasks[1].len())).find_map(task))
        .or_else(|| differing("the analysis".into(), plans.map(|(plan, _)| json::to_value(&plan.study.analysis))))
}

/// A task with what its hashes stand for.
pub fn whole_task((plan, targets): (&Plan, &Targets), block: &[Cell]) -> Value {
    let task = &block[0].task;
    let mut whole = json::to_value(&block[0].task);
    let texts: Vec<_> = block.iter().filter_map(|cell| cell.texts.as_ref().map(Arc::as_ref)).collect();
    whole["target"] = json!({"value": targets.exact(task.target), "hidden": targets.hidden(task.target)});
    whole["texts"] = json!(texts);
    if let Some(workspace) = &task.workspace {
        whole["workspace"]["files"] = json!(plan.files.get(&workspace.files));
    }
    whole
}
