//! What a program cell prints: one JSON object on a line for each report, among any other text.
//!
//! ```text
//! {"step": 3, "series": {"loss": 0.41}}
//! {"artifact": "weights.npz"}
//! {"metrics": {"auc": 0.93}}
//! ```

use indexmap::{IndexMap, IndexSet};
use serde::Deserialize;

use super::verdict::Scores;
use crate::{json, text};

/// All that one program reported.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Reports {
    /// Its final values.
    pub metrics: Scores,
    /// Each step with its values.
    pub series: Vec<(u64, IndexMap<String, f64>)>,
    /// The paths of the files to keep.
    pub artifacts: IndexSet<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    #[serde(default, deserialize_with = "json::map")]
    metrics: Scores,
    step: Option<u64>,
    #[serde(default, deserialize_with = "json::map")]
    series: IndexMap<String, f64>,
    artifact: Option<String>,
}

impl Reports {
    /// Reads a program's standard output. A line that begins with `{"` must be a report.
    pub fn read(output: &str) -> Result<Self, String> {
        let mut reports = Self::default();
        reports.take(output).map(|()| reports)
    }

    /// What it reported before its first line that is wrong, such as the history of a job that diverged.
    pub fn read_start(output: &str) -> Self {
        let mut reports = Self::default();
        let _ = reports.take(output);
        reports
    }

    fn take(&mut self, output: &str) -> Result<(), String> {
        for (n, text) in (1..)
            .zip(output.lines())
            .filter(|(_, line)| line.starts_with('{') && line[1..].trim_start().starts_with('"'))
        {
            let wrong = |what: &str| format!("line {n} of its output {what}: {}", text::shorten(text, 200));
            let line: Line = serde_json::from_str(text).map_err(|_| {
                let infinite = ["NaN", "Infinity", "null"].iter().any(|word| text.contains(word));
                wrong(if infinite {
                    "has a value that is not finite"
                } else {
                    "is not a report of `metrics`, a `step` and its `series`, or an `artifact`"
                })
            })?;
            if line.step.is_some() == line.series.is_empty() {
                return Err(wrong("needs both `step` and `series`"));
            }
            for (name, value) in line.metrics {
                self.metrics.insert(name, value).map_or(Ok(()), |_| Err(wrong("gives a metric a second time")))?;
            }
            self.series.extend(line.step.map(|step| (step, line.series)));
            self.artifacts.extend(line.artifact);
        }
        Ok(())
    }

    /// The metrics, if they are exactly those that every cell is to have.
    pub(crate) fn scores(&self, names: &[String]) -> Result<Scores, String> {
        let scores: Option<Scores> = names.iter().map(|name| Some((name.clone(), *self.metrics.get(name)?))).collect();
        scores.filter(|scores| scores.len() == self.metrics.len()).ok_or_else(|| {
            format!("its metrics are {}, and the study's are {}", text::list(self.metrics.keys()), text::list(names))
        })
    }
}
