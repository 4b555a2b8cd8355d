//! Whether a score is better when it is higher or when it is lower. Nothing is assumed where the evidence is silent.

use std::collections::HashMap;

use sealrun_core::plan::{AnalysisPlan, Better, EXIT_STATUS, EndpointPlan, Join, Plan, ScorerKind, ScorerSpec};

/// Names that say it, for a score or for a judge's best verdict.
const HIGHER: [&str; 15] = [
    "acc",
    "accuracy",
    "correct",
    "exact_match",
    "f1",
    "is_correct",
    "is_resolved",
    "ok",
    "pass",
    "passed",
    "resolved",
    "reward",
    "solved",
    "success",
    "tests",
];
const LOWER: [&str; 3] = [EXIT_STATUS, "loss", "perplexity"];

/// What a score's name says.
pub fn by_name(name: &str) -> Option<Better> {
    let name = name.to_lowercase();
    let among = |names: &[&str], better| names.contains(&name.as_str()).then_some(better);
    among(&HIGHER, Better::Higher).or(among(&LOWER, Better::Lower))
}

/// What the plan says of a column.
pub fn declared<'a>(plan: &'a AnalysisPlan, name: &str) -> Option<&'a EndpointPlan> {
    plan.endpoints.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, endpoint)| endpoint)
}

/// Whether this value of a score is better than its worst. A score is taken to be better when higher, unless the plan or its
/// name says otherwise. Where the direction is known and the worst value isn't, only the usual worst value is a failure.
pub fn is_pass(plan: Option<&AnalysisPlan>, score: &str, value: f64) -> bool {
    let declared = plan.and_then(|plan| declared(plan, score));
    let range = declared.and_then(|endpoint| endpoint.range);
    match (declared.and_then(|endpoint| endpoint.better).or(by_name(score)), range) {
        (Some(Better::Lower), Some([_, worst])) => value < worst,
        (_, Some([worst, _])) => value > worst,
        (Some(Better::Lower), None) => value != 1.0,
        (Some(Better::Higher), None) if declared.is_some() => value != 0.0,
        (_, None) => value > 0.0,
    }
}

/// The scores of a plan whose scorers tell.
pub fn of_scorers(plan: &Plan) -> HashMap<String, Better> {
    let known = plan.setups.iter().flat_map(|setup| &setup.scorers).filter_map(|scorer| {
        let better = of_scorer(plan, scorer)?;
        Some(scorer.columns().iter().map(move |name| (name.clone(), better)))
    });
    known.flatten().collect()
}

/// A scorer that checks an answer or runs tests gives 1 for a pass. What any other measures is the user's own.
fn of_scorer(plan: &Plan, scorer: &ScorerSpec) -> Option<Better> {
    let kind = &scorer.kind;
    match kind {
        ScorerKind::Panel(panel) if panel.join == Join::PositionBias => None,
        _ if kind.against().is_some() => Some(Better::Higher),
        _ if kind.is_judged() => {
            let judge = plan.judge_of(&scorer.columns()[0])?;
            let best = judge.verdicts.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
            by_name(best.0).filter(|&better| better == Better::Higher)
        }
        // A pattern without a group only has to match, and may look for a refusal.
        ScorerKind::Regex(pattern) if pattern.regex().is_ok_and(|regex| regex.captures_len() == 1) => None,
        _ => kind.is_binary().then_some(Better::Higher),
    }
}
