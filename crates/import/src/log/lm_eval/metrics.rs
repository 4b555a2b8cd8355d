//! How lm-eval makes a task's figure of its documents' values.

use serde_json::Value;

use crate::log::{
    audit::{Rule, Units},
    python::{items, word},
    sample,
};
use sealrun_core::imported::{Formula, Pooled, Statistic};

/// The metrics of a task that lists none.
const DEFAULT_METRICS: [&str; 7] =
    ["acc", "acc_norm", "exact_match", "perplexity", "word_perplexity", "byte_perplexity", "bits_per_byte"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Aggregation {
    Mean,
    Median,
    /// The mean of each document's squared distance from its target.
    Brier,
    Pooled(Formula),
    /// A task's own function, or one over texts, such as BLEU.
    Unknown,
}

/// A metric of one task.
pub struct Metric<'a> {
    pub name: &'a str,
    pub aggregation: Aggregation,
    /// The task's configuration shows the aggregation. If not, it is a guess from the name.
    pub is_proven: bool,
    /// Its entry in the configuration.
    pub entry: &'a Value,
}

impl<'a> Metric<'a> {
    pub fn of(name: &'a str, config: &'a Value) -> Self {
        let listed = items(&config["metric_list"]);
        let entry = listed.iter().find(|entry| name_of(&entry["metric"]) == Some(name)).unwrap_or(&Value::Null);
        let (aggregation, is_proven) = match entry["aggregation"].as_str() {
            // IFEval's function. Like any task's own, it is logged as its source.
            Some(source) if name_of(&entry["aggregation"]) == Some("agg_inst_level_acc") => {
                (Aggregation::Pooled(Formula::Share), source.contains("sum(flat_items) / len(flat_items)"))
            }
            Some(named) => (aggregation(named), true),
            None => {
                let is_default = listed.is_empty() && DEFAULT_METRICS.contains(&name);
                (aggregation(default_aggregation(name)), is_default || !entry.is_null())
            }
        };
        Self { name, aggregation, is_proven, entry }
    }

    /// The figure with the names of its parts, if it is no mean.
    pub fn pooled(&self, filter: &str) -> Option<Pooled> {
        let Aggregation::Pooled(formula) = self.aggregation else { return None };
        let name = column(self.name, filter);
        let parts = formula.parts().iter().map(|part| format!("{name}_{part}")).collect();
        Some(Pooled { name, formula, parts })
    }

    /// An unknown aggregation is tried as a mean, which many are.
    pub fn rules(&self, filter: &str) -> Vec<Rule> {
        let of = |statistic| Rule::Of(statistic, Units::Samples);
        match self.aggregation {
            Aggregation::Mean | Aggregation::Brier | Aggregation::Unknown => vec![of(Statistic::Mean)],
            // Older versions don't sort.
            Aggregation::Median => vec![of(Statistic::UpperMedian), of(Statistic::Middle)],
            Aggregation::Pooled(_) => Vec::from_iter(self.pooled(filter).map(Rule::Pooled)),
        }
    }

    /// The scores that a document's value gives: each one's name and number.
    pub fn scores(&self, filter: &str, value: &Value) -> Vec<(String, Option<f64>)> {
        let whole = |number| vec![(column(self.name, filter), number)];
        let numbers = |list: &Value| list.as_array()?.iter().map(meaning).collect::<Option<Vec<_>>>();
        let parts = match self.aggregation {
            Aggregation::Brier => return whole(brier(value)),
            Aggregation::Pooled(Formula::Perplexity) => meaning(value).map(|number| vec![number]),
            Aggregation::Pooled(Formula::Share) => numbers(value).map(|all| vec![all.iter().sum(), all.len() as f64]),
            Aggregation::Pooled(_) => numbers(value).filter(|parts| parts.len() == 2),
            _ => None,
        };
        match self.pooled(filter).zip(parts) {
            Some((pooled, parts)) => pooled.parts.into_iter().zip(parts.into_iter().map(Some)).collect(),
            None => whole(meaning(value)),
        }
    }
}

/// A name, or that of a function whose source stands in its place.
pub fn name_of(listed: &Value) -> Option<&str> {
    let text = listed.as_str()?;
    Some(text.strip_prefix("def ").and_then(|source| source.split_once('(')).map_or(text, |(name, _)| name))
}

fn aggregation(name: &str) -> Aggregation {
    match name {
        "mean" | "nanmean" => Aggregation::Mean,
        "median" => Aggregation::Median,
        "brier_score" => Aggregation::Brier,
        "perplexity" => Aggregation::Pooled(Formula::Perplexity),
        "weighted_perplexity" => Aggregation::Pooled(Formula::WeightedPerplexity),
        "bits_per_byte" => Aggregation::Pooled(Formula::BitsPerByte),
        "f1" => Aggregation::Pooled(Formula::F1),
        "matthews_corrcoef" => Aggregation::Pooled(Formula::Correlation),
        _ => Aggregation::Unknown,
    }
}

/// The aggregation with which lm-eval registers a metric.
fn default_aggregation(metric: &str) -> &str {
    match metric {
        "acc" | "acc_norm" | "acc_bytes" | "acc_mutual_info" | "exact_match" => "mean",
        "word_perplexity" | "byte_perplexity" => "weighted_perplexity",
        "mcc" => "matthews_corrcoef",
        "perplexity" | "bits_per_byte" | "f1" | "brier_score" => metric,
        _ => "",
    }
}

/// From a document's target and its choices' probabilities, which NumPy prints as `[0.25 0.75]`.
fn brier(value: &Value) -> Option<f64> {
    let target = meaning(&value[0])?;
    let listed = word(&value[1]);
    let chances = listed.split(|c: char| c.is_whitespace() || "[],".contains(c)).filter(|part| !part.is_empty());
    let square = |(n, chance): (usize, &str)| {
        Some((chance.parse::<f64>().ok()? - f64::from(u8::from(n as f64 == target))).powi(2))
    };
    chances.enumerate().map(square).sum()
}

/// lm-eval writes NumPy's numbers and truth values as text.
pub fn meaning(value: &Value) -> Option<f64> {
    match value.as_str() {
        Some("True") => Some(1.0),
        Some("False") => Some(0.0),
        Some(text) => text.parse().ok(),
        None => sample::number(value),
    }
}

pub fn column(metric: &str, filter: &str) -> String {
    if filter == "none" { metric.to_owned() } else { format!("{metric}_{}", filter.replace('-', "_")) }
}
