//! The cell table of another harness's logs.

use std::collections::HashSet;

use serde_json::Value;

use super::table::{COORDINATES, MEASURES};
use sealrun_core::{imported::Samples, text};

/// What a row has between its coordinates and its labels.
pub const PROVENANCE: [&str; 2] = ["eval", "log"];

/// The coordinates, `eval`, `log`, the labels, the measures and the scores. What a log doesn't say is null.
#[derive(Debug)]
pub struct SampleTable<'a> {
    /// The rows.
    pub samples: &'a Samples,
    /// The columns' names.
    pub columns: Vec<String>,
}

impl<'a> SampleTable<'a> {
    /// The table of these samples.
    pub fn new(samples: &'a Samples) -> Self {
        let fixed = [&COORDINATES[..], &PROVENANCE, &MEASURES, &["run"]].concat();
        let mut taken: HashSet<_> = fixed.into_iter().map(String::from).collect();
        // As in SQL, names that differ in letter case are one.
        let mut free = |kind: &str, name: &String| match !name.is_empty() && taken.insert(name.to_lowercase()) {
            true => name.clone(),
            false => text::unique(&format!("{kind}_{name}").to_lowercase(), &mut taken),
        };
        let scores: Vec<_> = samples.scores.iter().map(|name| free("score", name)).collect();
        let labels: Vec<_> = samples.labels.iter().map(|name| free("label", name)).collect();
        let own = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
        Self { samples, columns: [own(&COORDINATES), own(&PROVENANCE), labels, own(&MEASURES), scores].concat() }
    }

    /// A sentence for each score or label whose column has another name than the logs give it.
    pub fn renamings(&self) -> Vec<String> {
        let scores = self.samples.scores.iter().zip(&self.columns[self.first_score()..]).map(|it| ("score", it));
        let labels = self.samples.labels.iter().zip(&self.columns[self.labels()]).map(|it| ("label", it));
        let renamed = scores.chain(labels).filter(|(_, (name, column))| name != column);
        let words = |(kind, (name, column)): (_, (&String, &String))| {
            let [name, column] = [name, column].map(|it| text::shorten(it, 60));
            format!("the logs' {kind} `{name}` is called `{column}` here, since another column has its name")
        };
        renamed.map(words).collect()
    }

    /// The index of the first label, and that of the first measure.
    pub fn labels(&self) -> std::ops::Range<usize> {
        let first = COORDINATES.len() + PROVENANCE.len();
        first..first + self.samples.labels.len()
    }

    /// The index of the first score.
    pub fn first_score(&self) -> usize {
        self.columns.len() - self.samples.scores.len()
    }

    /// The values of the `n`th row.
    pub fn row(&self, n: usize) -> Vec<Value> {
        let row = &self.samples.rows[n];
        let log = &self.samples.logs[self.samples.rows[n].log];
        let mut values =
            Vec::from([&row.cell.to_string(), &row.task, &log.model, &log.arm].map(|it| Value::from(&**it)));
        values.extend([row.seed.into(), log.eval.as_str().into(), log.name.as_str().into()]);
        values.resize(self.labels().end, Value::Null);
        row.labels.iter().for_each(|(n, value)| values[self.labels().start + n] = value.clone());
        values.extend([row.status_word().into(), row.attempts.into()]);
        if row.status.is_some() {
            let usage = row.usage;
            let [tool_calls, verification_runs, sessions, unsettled] = row.counters;
            let (input, output) = usage.map(|it| (it.input_tokens, it.output_tokens)).unzip();
            values.extend(
                [input, output, Some(row.model_calls), tool_calls, verification_runs, sessions].map(Value::from),
            );
            values.extend([row.seconds.into(), Value::Null, row.cost_nanos.map(|nanos| nanos as f64 / 1e9).into()]);
            let (cached, reasoning) = usage.map(|it| (it.cached_tokens, it.reasoning_tokens)).unzip();
            values.extend([cached, reasoning, unsettled].map(Value::from));
        }
        values.resize(self.columns.len(), Value::Null);
        for (n, value) in row.scores.iter().filter(|_| row.is_scored()) {
            values[self.first_score() + n] = value.clone();
        }
        values
    }
}
