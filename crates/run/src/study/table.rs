//! Studies that run nothing: those of a table and of logs from elsewhere, and an analysis by itself.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Study, document::Document, name_of};
use sealrun_analysis::analysis::{self, Refusal};
use sealrun_core::{
    Error, Result,
    plan::{AnalysisPlan, Plan, TablePlan},
};

/// A study whose results are a table from elsewhere.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TableStudyFile {
    /// By default, the file's name.
    name: Option<String>,
    table: TablePlan,
    analysis: AnalysisPlan,
}

/// A study of a table from elsewhere, checked and resolved.
#[derive(Debug)]
pub struct TableStudy {
    plan: Plan,
    document: Document,
}

impl TableStudy {
    /// Reads a study with `[table]` and `[analysis]`, and tries the analysis on made-up rows.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let document = Document::read(path.as_ref())?;
        let tree = document.tree()?;
        let root = document.root();
        let hint = "describe the table: [table] with `task`, `task_count` and `factors = { system = [\"a\", \"b\"] }`";
        root.at("table").require(tree.get("table").is_some(), "is missing", hint)?;
        let file: TableStudyFile = root.read(tree)?;
        if let Some((key, problem)) = file.table.flaw() {
            return Err(root
                .at("table")
                .at(key)
                .error(&problem, "a table has one row for each task at each combination of the levels"));
        }
        let mut plan = Plan::of_table(name_of(&root, file.name)?, file.table, file.analysis.clone());
        plan.study.analysis =
            analysis::settle(&plan, file.analysis, None).map_err(|refusals| document.refuse(&refusals))?;
        Ok(Self { plan, document })
    }

    /// The plan.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// What the table must hold.
    pub fn design(&self) -> &TablePlan {
        self.plan.study.table.as_ref().expect("it was made from a table's plan")
    }

    /// The error that lists these refusals, each at its place in the study's file.
    pub fn refuse(&self, refusals: &[Refusal]) -> Error {
        self.document.refuse(refusals)
    }
}

/// A name and an analysis for another harness's logs.
#[derive(Debug)]
pub struct LogStudy {
    plan: Plan,
    document: Document,
}

impl LogStudy {
    /// Reads a study with `[analysis]`. That is tried on the logs' cells when they are imported.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct File {
            name: Option<String>,
            #[serde(default)]
            analysis: AnalysisPlan,
        }
        let document = Document::read(path.as_ref())?;
        let file: File = document.root().read(document.tree()?)?;
        Ok(Self { plan: Plan::of_logs(name_of(&document.root(), file.name)?, file.analysis), document })
    }

    /// The plan.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The error that lists these refusals, each at its place in the study's file.
    pub fn refuse(&self, refusals: &[Refusal]) -> Error {
        self.document.refuse(refusals)
    }
}

/// The plan of a study of either kind.
pub fn load_plan(path: impl AsRef<Path>) -> Result<Plan> {
    match Document::read(path.as_ref())?.tree()?.get("table") {
        Some(_) => TableStudy::load(path).map(|study| study.plan),
        None => Study::load(path).map(|study| study.plan),
    }
}

/// Another analysis for a run of `plan`: the `[analysis]` of a study file, or a file with its keys at the top.
/// The rest of a study is not read, apart from a `[table]`, which must be the run's.
pub fn load_analysis(path: impl AsRef<Path>, plan: &Plan) -> Result<AnalysisPlan> {
    let document = Document::read(path.as_ref())?;
    let mut tree = document.tree()?;
    let root = document.root();
    if let Some(table) = tree.get_mut("table") {
        let same = Some(root.at("table").read(table.take())?) == plan.study.table;
        root.at("table").require(same, "is not the run's", "another design needs another `audit import table`")?;
    }
    let is_study = ["name", "table", "tasks", "program"].iter().any(|key| tree.get(key).is_some());
    match tree.get_mut("analysis") {
        Some(analysis) => root.at("analysis").read(analysis.take()),
        None if is_study => Err(root.at("analysis").error("is missing", "add the analysis to carry out")),
        None => root.read(tree),
    }
}
