//! The figures in a Harbor job's result, and how each was computed.

use serde_json::Value;

use crate::log::{
    audit::{Claim, Proof, Rule, Units},
    python::{fields, items, word},
    sample,
};
use sealrun_core::imported::Statistic;

const STATISTICS: [(&str, Statistic); 4] =
    [("mean", Statistic::Mean), ("sum", Statistic::Sum), ("min", Statistic::Min), ("max", Statistic::Max)];

/// With one reward, a figure is named for its statistic. With several, it is named for its reward.
///
/// A job that is still going keeps running figures, which may be behind its trials.
pub fn of(stats: &Value, config: &Value, rewards: &[&String], is_finished: bool) -> Vec<Claim> {
    let only = rewards.first().map_or("reward".into(), |&name| name.clone());
    let all = items(&stats["metrics"]);
    let configured = items(&config["metrics"]);
    // A data set can bring metrics of its own, which the job doesn't record.
    let are_all_listed = all.len() == configured.len().max(1);
    let mut claims = Vec::new();
    for (n, figures) in all.iter().enumerate() {
        let kind = config["metrics"][n].get("type").map_or("mean".into(), word);
        let is_built_in = match rewards {
            [_, _, ..] => {
                rewards.len() == fields(figures).count() && rewards.iter().all(|it| figures.get(it).is_some())
            }
            _ => fields(figures).all(|(name, _)| *name == kind),
        };
        for (name, value) in fields(figures) {
            let (score, metric) =
                if rewards.len() > 1 { (name.clone(), kind.clone()) } else { (only.clone(), name.clone()) };
            let known = STATISTICS.into_iter().filter(|(name, _)| *name == metric);
            // Newer versions leave out a trial without a reward, and older ones count it as 0.
            let both =
                |(_, statistic)| [Units::ScoredSamples, Units::SamplesWithZeros].map(|it| Rule::Of(statistic, it));
            let rules = known.flat_map(both).collect();
            let proof = Proof::shown_if(is_finished && are_all_listed && is_built_in);
            claims.push(Claim { score, metric, value: sample::stated(value), rules, proof });
        }
    }
    for (k, value) in fields(&stats["pass_at_k"]) {
        let reducer = k.parse().ok().filter(|&k| k > 0).map(Statistic::PassAt);
        // Older versions count a trial without a reward as a failure.
        let units = reducer.into_iter().flat_map(|reducer| [Units::Tasks(reducer), Units::TasksWithGaps(reducer)]);
        claims.push(Claim {
            score: only.clone(),
            metric: format!("pass@{k}"),
            value: sample::stated(value),
            rules: units.map(|units| Rule::Of(Statistic::Mean, units)).collect(),
            proof: Proof::shown_if(is_finished),
        });
    }
    claims
}
