//! Reading the verdict of a program or of a judge. What can't be read is a failure, never a zero.

use indexmap::IndexMap;
use serde_json::Value;

use super::{extract, test_report};
use crate::{
    event::{ProgramResult, TestReport, ToolEnd},
    json,
    plan::{CommandScorer, Judge, Panel, Reporter, ScorerKind, ScorerSpec, Task},
    text,
};

/// Each of a scorer's columns with its value.
pub type Scores = IndexMap<String, f64>;

/// What a command scorer gave. A `tests` scorer has a report, and no other does.
#[derive(Debug, Clone)]
pub struct ScorerRun {
    /// What its program gave.
    pub result: ProgramResult,
    /// What its tests came to.
    pub tests: Option<TestReport>,
}

impl ScorerRun {
    /// The scores that it stands for.
    pub fn scores(&self, spec: &ScorerSpec, scorer: &CommandScorer, task: &Task) -> Result<Scores, String> {
        let Some(report) = &self.tests else { return of_program(spec, scorer, &self.result) };
        let shortfall = test_report::shortfall(&self.result, report, task.tests_of(&spec.name))?;
        Ok([(spec.name.clone(), if shortfall.is_none() { 1.0 } else { 0.0 })].into())
    }

    /// What went wrong in it, in a few words.
    pub fn remark(&self, spec: &ScorerSpec, task: &Task) -> Option<String> {
        match &self.tests {
            Some(report) => test_report::shortfall(&self.result, report, task.tests_of(&spec.name)).ok()?,
            None => (self.result.code != Some(0)).then(|| self.result.trouble()),
        }
    }
}

/// The scores that a command scorer's result stands for.
fn of_program(spec: &ScorerSpec, scorer: &CommandScorer, result: &ProgramResult) -> Result<Scores, String> {
    let all = |value: f64| Ok(spec.columns().iter().map(|name| (name.clone(), value)).collect());
    match (result.end, result.code, scorer.at_limit) {
        (ToolEnd::Timeout | ToolEnd::Limit, _, Some(score)) => return all(score),
        (ToolEnd::Ok, Some(0), _) if scorer.fail_codes.is_empty() => {}
        (ToolEnd::Ok, Some(0), _) => return all(1.0),
        (ToolEnd::Error, Some(code), _) if scorer.fail_codes.contains(&code) => return all(0.0),
        _ => return Err(result.trouble()),
    }
    let verdict = last_line(result)?;
    let unreadable = |why: String| format!("{why}: {}", text::shorten(&verdict.to_string(), 200));
    let read = |name: &String| {
        let value = if verdict.is_object() || spec.columns().len() > 1 { &verdict[name] } else { &verdict };
        let number = value.as_f64().or(value.as_bool().map(|truth| f64::from(u8::from(truth))));
        let kind = if scorer.binary { "0 or 1" } else { "number" };
        let number = number.filter(|&number| !scorer.binary || number == 0.0 || number == 1.0);
        Ok((name.clone(), number.ok_or_else(|| unreadable(format!("its last line has no {kind} for `{name}`")))?))
    };
    spec.columns().iter().map(read).collect()
}

/// An observer's values, each a number, a text or a boolean.
pub fn of_observer(observer: &Reporter, result: &ProgramResult) -> Result<Vec<Value>, String> {
    let values = if result.end == ToolEnd::Ok { last_line(result)? } else { return Err(result.trouble()) };
    let read = |name: &String| match &values[name] {
        Value::Null | Value::Array(_) | Value::Object(_) => {
            Err(format!("its last line has no plain value for `{name}`"))
        }
        value => Ok(value.clone()),
    };
    observer.metrics.iter().map(read).collect()
}

fn last_line(result: &ProgramResult) -> Result<Value, String> {
    match result.stdout.text().lines().map(str::trim).rfind(|line| !line.is_empty()).ok_or("it printed no verdict")? {
        "True" => Ok(true.into()),
        "False" => Ok(false.into()),
        line => {
            json::parse(line.as_bytes()).map_err(|_| format!("its last line is not JSON: {}", text::shorten(line, 200)))
        }
    }
}

impl ProgramResult {
    /// How a program ended that didn't end well, with its last words.
    pub fn trouble(&self) -> String {
        let how = match (self.end, self.code) {
            (ToolEnd::Timeout, _) => "it timed out".into(),
            (ToolEnd::Limit, _) => "it was stopped".into(),
            (ToolEnd::Broken, _) => "it could not be run".into(),
            (_, Some(code)) => format!("it exited with {code}"),
            (_, None) => "it was killed".into(),
        };
        match self.stderr.text().lines().rfind(|line| !line.trim().is_empty()) {
            Some(line) => format!("{how}: {}", text::shorten(line.trim(), 300)),
            None => how,
        }
    }
}

/// A panel's scores, from those of its judges among `scorers`.
pub fn of_panel(spec: &ScorerSpec, panel: &Panel, scorers: &[ScorerSpec], given: &Scores) -> Result<Scores, String> {
    let join = |(n, name): (usize, &String)| {
        let of_judge = |judge: &String| {
            let judge = scorers.iter().find(|scorer| scorer.name == *judge)?;
            given.get(judge.columns().get(n)?).copied()
        };
        let scores = panel.judges.iter().map(of_judge).collect::<Option<_>>();
        Ok((name.clone(), scores.and_then(|scores| panel.join.of(scores)).ok_or("one of its judges has no score")?))
    };
    spec.columns().iter().enumerate().map(join).collect()
}

/// The word that a judge puts before each of its values.
pub fn labels(spec: &ScorerSpec) -> Vec<&str> {
    let names = match &spec.kind {
        ScorerKind::Judge(judge) if !judge.asks.is_empty() => &judge.asks,
        _ => &spec.metrics,
    };
    if names.is_empty() { vec!["verdict"] } else { names.iter().map(String::as_str).collect() }
}

/// What is added to a judge's prompt.
pub fn instructions(spec: &ScorerSpec, judge: &Judge) -> String {
    let choices = match judge.range {
        Some([least, greatest]) => format!("a number from {least} to {greatest}"),
        None => judge.verdicts.keys().cloned().collect::<Vec<_>>().join(" or "),
    };
    let lines: String = labels(spec).iter().map(|label| format!("\n{label}: <{choices}>")).collect();
    format!("\n\nEnd your reply with exactly this, filled in:{lines}")
}

/// The scores in a judge's reply. Each label must have one value of the judge's own.
pub fn of_judge(spec: &ScorerSpec, judge: &Judge, reply: &str) -> Result<Scores, String> {
    let score_of = |value: &str| match judge.range {
        Some([least, greatest]) => {
            extract::verdict::rating(value, greatest).filter(|number| (least..=greatest).contains(number))
        }
        None => judge.verdicts.iter().find(|(word, _)| word.to_lowercase() == value).map(|(_, &score)| score),
    };
    let read = |(name, label): (&String, &str)| {
        let value = extract::verdict::of_judge(reply, label, &|value| score_of(value).is_some())?;
        let unknown = || format!("the judge's `{label}` is `{}`", text::shorten(&value, 80));
        Ok((name.clone(), score_of(&value).ok_or_else(unknown)?))
    };
    spec.columns().iter().zip(labels(spec)).map(read).collect()
}
