//! The cell table: one flat row for each cell.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Value, json};

use super::Row;
use sealrun_core::{
    event::Totals,
    json::{self, number},
    plan::{Cell, Plan, Provider, RawJson, Rules, ScorerKind},
    verify::{CellResult, VerifiedRun},
};

pub(super) const COORDINATES: [&str; 5] = ["cell", "task", "model", "arm", "seed"];
pub(super) const MEASURES: [&str; 14] = [
    "status",
    "attempts",
    "input_tokens",
    "output_tokens",
    "model_calls",
    "tool_calls",
    "verification_runs",
    "sessions",
    "seconds",
    "violations",
    "cost",
    "cached_tokens",
    "reasoning_tokens",
    "unsettled_tokens",
];

/// How an episode's spending divides, in a study that has an intervention.
const INTERVENTION_MEASURES: [&str; 5] = [
    "agent_output_tokens",
    "intervention_output_tokens",
    "intervention_input_tokens",
    "intervention_seconds",
    "intervention_cost",
];
/// What judges spent, in a study that has one.
const JUDGE_MEASURES: [&str; 3] = ["judge_input_tokens", "judge_output_tokens", "judge_cost"];
/// What the models of an outside program's other roles spent, in a study that has one.
const ROLE_MEASURES: [&str; 3] = ["role_input_tokens", "role_output_tokens", "role_cost"];
/// What a simulated user spent, in a study that has one.
const USER_MEASURES: [&str; 4] = ["user_model_calls", "user_input_tokens", "user_output_tokens", "user_cost"];
/// 1 if a built-in scorer found no answer in the reply, in a study that has such a scorer.
pub(super) const NO_ANSWER: &str = "no_answer";
/// SQL takes only so many columns. The journals have any further reward.
const MAX_REWARD_COLUMNS: usize = 500;
/// The hosts that served the cell's model, where a router names them.
const HOST: &str = "serving_host";

/// The layout of a plan's cell table: coordinates, parameters, labels, measures, observed values, `calls_<tool>` and
/// `errors_<tool>` for each tool, and then the scores.
///
/// Measures are those of the cell's last attempt, and null before its first. `cost` is in dollars,
/// and null for a model without a price. Scores are null unless the cell is scored.
#[derive(Debug)]
pub struct CellTable<'a> {
    plan: &'a Plan,
    intervened: bool,
    judged: bool,
    has_roles: bool,
    has_user: bool,
    reads_answers: bool,
    routed: bool,
    tools: Vec<&'a str>,
    scores: Vec<&'a str>,
    /// The names of the further rewards that Harbor tasks have given. Their columns are the last.
    rewards: Vec<&'a str>,
    /// It has each cell's first scores too.
    rescored: bool,
    columns: Arc<[String]>,
}

impl<'a> CellTable<'a> {
    /// The layout for this plan.
    pub fn new(plan: &'a Plan) -> Self {
        Self::with_tools(plan, plan.tool_names(), false)
    }

    /// The layout for this run, which also has the tools that only its MCP servers knew of.
    pub fn of_run(run: &'a VerifiedRun) -> Self {
        let used = run.cells().filter_map(|cell| cell.episode()).flat_map(|episode| &episode.tools);
        let mut tools = run.plan().tool_names();
        let used = used.map(|tool| &*tool.name).collect::<BTreeSet<_>>();
        tools.extend(used.into_iter().filter(|name| !tools.contains(name)).collect::<Vec<_>>());
        let names_hosts = run.cells().filter_map(|cell| cell.episode()).any(|episode| !episode.hosts.is_empty());
        let mut table = Self::with_tools(run.plan(), tools, names_hosts && run.rules() != Rules::V1);
        let first = Vec::from_iter(table.scores.iter().map(|score| format!("{score}_before_amendment")));
        table.rescored =
            run.amendments().any(|amended| amended.rescores) && first.iter().all(|name| !table.columns.contains(name));
        if table.rescored {
            table.columns = table.columns.iter().cloned().chain(first).collect();
        }
        table.add_rewards(run);
        table
    }

    /// A reward whose name is taken by another column gets `reward_` before it.
    fn add_rewards(&mut self, run: &'a VerifiedRun) {
        if run.plan().tasks().all(|task| task.harbor.is_none()) {
            return;
        }
        let scores = run.cells().filter_map(|cell| cell.episode()).flat_map(|episode| &episode.scores);
        let further: BTreeSet<_> = scores.map(|(name, _)| &**name).filter(|name| !self.scores.contains(name)).collect();
        let mut columns = self.columns.to_vec();
        for name in further.into_iter().take(MAX_REWARD_COLUMNS) {
            let mut column = name.to_owned();
            while columns.iter().any(|taken| taken.eq_ignore_ascii_case(&column)) {
                column.insert_str(0, "reward_");
            }
            columns.push(column);
            self.rewards.push(name);
        }
        self.columns = columns.into();
    }

    /// The columns of the further rewards.
    pub(crate) fn reward_columns(&self) -> &[String] {
        &self.columns[self.columns.len() - self.rewards.len()..]
    }

    fn with_tools(plan: &'a Plan, tools: Vec<&'a str>, names_hosts: bool) -> Self {
        let scores = plan.score_names();
        let intervened = plan.setups.iter().any(|setup| setup.intervention.is_some());
        let scorers = || plan.setups.iter().flat_map(|setup| &setup.scorers);
        let judged = scorers().any(|scorer| matches!(scorer.kind, ScorerKind::Judge(_)));
        let has_roles = plan.setups.iter().any(|setup| setup.roles().next().is_some());
        let has_user = plan.setups.iter().any(|setup| setup.user_model().is_some());
        // A study's own column of the same name goes first.
        let own = [&plan.study.parameters[..], &plan.study.labels, plan.observed_names()].concat();
        let is_free = |name: &str| !scores.contains(&name) && own.iter().all(|own| own != name);
        let reads_answers = is_free(NO_ANSWER)
            && scorers().any(|scorer| plan.study.rules.book().extract(&scorer.kind, "".into()).is_some());
        let has_router = plan.setups.iter().any(|setup| setup.model.provider == Some(Provider::Openrouter));
        let routed = is_free(HOST) && (names_hosts || has_router);
        let mut columns = Vec::from(COORDINATES.map(String::from));
        columns.extend(plan.study.parameters.iter().chain(&plan.study.labels).cloned());
        columns.extend(MEASURES.map(String::from));
        columns.extend(INTERVENTION_MEASURES.into_iter().filter(|_| intervened).map(String::from));
        columns.extend(JUDGE_MEASURES.into_iter().filter(|_| judged).map(String::from));
        columns.extend(ROLE_MEASURES.into_iter().filter(|_| has_roles).map(String::from));
        columns.extend(USER_MEASURES.into_iter().filter(|_| has_user).map(String::from));
        columns.extend(reads_answers.then(|| NO_ANSWER.into()));
        columns.extend(routed.then(|| HOST.into()));
        columns.extend_from_slice(plan.observed_names());
        columns.extend(tools.iter().flat_map(|tool| [format!("calls_{tool}"), format!("errors_{tool}")]));
        columns.extend(scores.iter().map(|&score| score.to_owned()));
        Self {
            plan,
            intervened,
            judged,
            has_roles,
            has_user,
            rewards: Vec::new(),
            reads_answers,
            routed,
            tools,
            scores,
            rescored: false,
            columns: columns.into(),
        }
    }

    /// The columns' names.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// The tools that have columns.
    pub(crate) fn tools(&self) -> &[&'a str] {
        &self.tools
    }

    /// A cell's values, one for each column.
    pub fn row(&self, result: CellResult) -> Row {
        let mut row = self.design(result.cell);
        row.extend([result.status_word().into(), result.executions().into()]);
        if let Some(episode) = result.episode() {
            let totals @ Totals { usage, .. } = episode.totals();
            let cost = result.cell.setup.model.price.map(|_| usage.cost_nanos as f64 / 1e9);
            let counts = [
                usage.input_tokens,
                usage.output_tokens,
                usage.model_calls,
                totals.tool_calls,
                totals.verification_runs,
                totals.sessions,
            ];
            row.extend(counts.map(Value::from));
            row.extend([(totals.elapsed_ms as f64 / 1e3).into(), totals.violations.into(), cost.into()]);
            row.extend([usage.cached_tokens, usage.reasoning_tokens, usage.unsettled_tokens].map(Value::from));
            if self.intervened {
                let own = totals.intervention_usage;
                row.extend(
                    [usage.output_tokens - own.output_tokens, own.output_tokens, own.input_tokens].map(Value::from),
                );
                let priced = result.cell.setup.rewriter().is_none_or(|model| model.price.is_some());
                row.extend([
                    (totals.intervention_ms as f64 / 1e3).into(),
                    priced.then_some(own.cost_nanos as f64 / 1e9).into(),
                ]);
            }
            if self.judged {
                let usage = totals.judge_usage;
                let priced = result.cell.setup.judges().all(|model| model.price.is_some());
                let cost = priced.then_some(usage.cost_nanos as f64 / 1e9);
                row.extend([usage.input_tokens.into(), usage.output_tokens.into(), cost.into()]);
            }
            if self.has_roles {
                let usage = totals.role_usage;
                let priced = result.cell.setup.roles().all(|model| model.price.is_some());
                let cost = priced.then_some(usage.cost_nanos as f64 / 1e9);
                row.extend([usage.input_tokens.into(), usage.output_tokens.into(), cost.into()]);
            }
            if self.has_user {
                let usage = totals.user_usage;
                let priced = result.cell.setup.user_model().is_none_or(|model| model.price.is_some());
                row.extend([usage.model_calls, usage.input_tokens, usage.output_tokens].map(Value::from));
                row.push(priced.then_some(usage.cost_nanos as f64 / 1e9).into());
            }
            if self.reads_answers {
                row.push(result.is_scored().then_some(u8::from(episode.lacks_answer())).into());
            }
            if self.routed {
                let own = episode.hosts.iter().filter(|(model, _)| *model == result.cell.setup.model.name);
                let hosts: BTreeSet<_> = own.map(|(_, host)| host.as_str()).collect();
                row.push((!hosts.is_empty()).then(|| Vec::from_iter(hosts).join(", ")).into());
            }
            row.extend(
                (0..self.plan.observed_names().len()).map(|n| episode.observed.get(n).cloned().unwrap_or_default()),
            );
            for name in &self.tools {
                let used = episode.tools.iter().find(|tool| tool.name == *name);
                row.extend(used.map_or([0, 0], |tool| [tool.calls, tool.errors]).map(Value::from));
            }
            row.extend(self.scores.iter().map(|name| result.score(name).map_or(Value::Null, number)));
            for name in self.scores.iter().filter(|_| self.rescored) {
                let first = episode.first_scores.iter().rfind(|(known, _)| known == name);
                row.push(first.map_or(Value::Null, |&(_, score)| number(score)));
            }
            row.extend(self.rewards.iter().map(|name| result.score(name).map_or(Value::Null, number)));
        }
        row.resize(self.columns.len(), Value::Null);
        Row::new(self.columns.clone(), row)
    }

    /// The JSON Schema of a row. Which labels, tools and scores it has depends on the study.
    pub fn row_schema() -> Value {
        let kind = |column: &str| match column {
            "cell" | "task" | "model" | "arm" | "status" => json!("string"),
            "seed" | "attempts" => json!("integer"),
            "seconds" | "cost" => json!(["number", "null"]),
            _ => json!(["integer", "null"]),
        };
        let fixed = [&COORDINATES[..], &MEASURES].concat();
        let properties: json::Object =
            fixed.iter().map(|&column| (column.to_owned(), json!({"type": kind(column)}))).collect();
        json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "title": "CellRow",
            "description": "One row of `audit cells`. It also has each parameter, label and observed value, `calls_<tool>`, `errors_<tool>`, each score, and `flagged` and `flag_<check>`.",
            "type": "object",
            "properties": properties,
            "required": fixed,
        })
    }

    /// The columns that are known before the run: the coordinates, the parameters and the labels.
    pub fn design_columns(&self) -> &[String] {
        &self.columns[..COORDINATES.len() + self.plan.study.parameters.len() + self.plan.study.labels.len()]
    }

    /// A cell's values in those. A parameter that it doesn't take is null.
    pub fn design(&self, cell: &Cell) -> Vec<Value> {
        let names = [&cell.id.to_string(), &cell.task.id, &cell.setup.model.name, &cell.setup.arm];
        let study = &self.plan.study;
        let parameters = study.parameters.iter().map(|name| cell.setup.settings.get(name));
        let values = parameters.chain(study.labels.iter().map(|name| cell.task.labels.get(name)));
        let values = values.map(|raw| raw.map(RawJson::value).unwrap_or_default());
        names.map(|name| name.as_str().into()).into_iter().chain([cell.seed.into()]).chain(values).collect()
    }
}
