//! Whether a score is better when it is higher or when it is lower. Nothing is assumed where the evidence is silent.

use super::{Options, Placed};
use sealrun_core::plan::{Better, EXIT_STATUS, ScorerKind};

/// Names that say it, for a score or for a judge's best verdict.
const HIGHER: [&str; 12] = [
    "acc",
    "accuracy",
    "correct",
    "exact_match",
    "f1",
    "pass",
    "passed",
    "resolved",
    "reward",
    "solved",
    "success",
    "tests",
];
const LOWER: [&str; 3] = [EXIT_STATUS, "loss", "perplexity"];

/// The user's word comes first, then what the sides record, and then the name. None if the sides disagree.
pub fn of(pair: [Placed; 2], names: [&str; 2], options: &Options) -> Option<Better> {
    let told = |list: &[String]| list.iter().any(|name| names.contains(&name.as_str()));
    if told(&options.lower_is_better) {
        return Some(Better::Lower);
    }
    if told(&options.higher_is_better) {
        return Some(Better::Higher);
    }
    let recorded = [0, 1].map(|n| pair[n].1.better.get(names[n]).copied());
    let known = if recorded == [None, None] { names.map(by_name) } else { recorded.map(Option::flatten) };
    match known {
        [Some(a), Some(b)] if a != b => None,
        [a, b] => a.or(b),
    }
}

fn by_name(name: &str) -> Option<Better> {
    let name = name.to_lowercase();
    let among = |names: &[&str], better| names.contains(&name.as_str()).then_some(better);
    among(&HIGHER, Better::Higher).or(among(&LOWER, Better::Lower))
}

/// A scorer that checks an answer or runs tests gives 1 for a pass. What any other measures is the user's own.
pub fn of_scorer(kind: &ScorerKind) -> Option<Better> {
    match kind {
        ScorerKind::Judge(judge) => {
            let best = judge.verdicts.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
            by_name(best.0).filter(|&better| better == Better::Higher)
        }
        // A pattern without a group only has to match, and may look for a refusal.
        ScorerKind::Regex(pattern) if pattern.regex().is_ok_and(|regex| regex.captures_len() == 1) => None,
        _ => kind.is_binary().then_some(Better::Higher),
    }
}
