//! How results are worded and rounded. Every table, macro and figure takes its digits from here.

use indexmap::IndexMap;
use serde_json::Value;

use sealrun_analysis::analysis::{Analysis, Contrast, Ranking, Standing, Summary};
use sealrun_core::{
    json,
    plan::{Adjust, AnalysisPlan, Interval, Test},
};

/// Stands where there is no value.
pub const NONE: &str = "-";

/// The decimals that some related numbers are all shown with.
#[derive(Clone, Copy)]
pub struct Digits(usize);

impl Digits {
    /// Three for a rate, fewer for large numbers, and more for small ones.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let largest = values.into_iter().map(f64::abs).fold(0.0, f64::max);
        let steps = [1000.0, 100.0, 10.0, 0.05, 0.005, 5e-4, 5e-5, 5e-6, 5e-7];
        Self(if largest == 0.0 { 3 } else { steps.iter().take_while(|&&step| largest < step).count() })
    }

    pub fn of_summaries(summaries: &[Summary]) -> Self {
        let digits = Self::of(summaries.iter().map(|summary| summary.estimate));
        summaries.iter().fold(digits, |digits, summary| digits.resolving(summary.ci_low, summary.ci_high))
    }

    pub fn of_standings(all: &[Standing]) -> Self {
        let digits = Self::of(all.iter().map(|it| it.estimate));
        let digits = all.iter().fold(digits, |digits, it| digits.resolving(it.ci_low, it.ci_high));
        all.windows(2).fold(digits, |digits, pair| {
            let [low, high] = [f64::min, f64::max].map(|pick| pick(pair[0].estimate, pair[1].estimate));
            // Sides whose order is certain must not look equal.
            digits.resolving(Some(low).filter(|_| pair[0].worst_rank < pair[1].best_rank), Some(high))
        })
    }

    pub fn of_contrast(contrast: &Contrast) -> Self {
        Self::of([contrast.estimate].into_iter().chain(contrast.ci_low).chain(contrast.ci_high))
            .resolving(contrast.ci_low, contrast.ci_high)
    }

    /// Enough of them to show two digits of an interval's width.
    pub fn resolving(self, low: Option<f64>, high: Option<f64>) -> Self {
        let width = low.zip(high).map(|(low, high)| high - low).filter(|&width| width > 0.0);
        let steps = [10.0, 1.0, 0.1, 0.01, 1e-3, 1e-4, 1e-5, 1e-6];
        Self(self.0.max(width.map_or(0, |width| steps.iter().take_while(|&&step| width < step).count())))
    }

    pub fn show(self, value: f64) -> String {
        let text = if value.abs() >= 1e12 || (self.0 == 9 && value != 0.0) {
            format!("{value:.2e}")
        } else {
            format!("{value:.*}", self.0)
        };
        if text.parse() == Ok(0.0) { text.replace('-', "") } else { text }
    }

    pub fn maybe(self, value: Option<f64>) -> String {
        value.map_or(NONE.into(), |value| self.show(value))
    }

    pub fn interval(self, low: Option<f64>, high: Option<f64>) -> String {
        low.zip(high).map_or(NONE.into(), |(low, high)| format!("[{}, {}]", self.show(low), self.show(high)))
    }
}

/// An odds ratio, which may be of any size.
pub fn ratio(value: f64) -> String {
    if (1e-3..1e5).contains(&value) {
        Digits(Digits::of([value]).0.saturating_sub(usize::from(value >= 1.0))).show(value)
    } else {
        format!("{value:.1e}")
    }
}

pub fn p_value(p: Option<f64>) -> String {
    match p {
        None => NONE.into(),
        Some(0.0) => "<1e-300".into(),
        Some(..0.001) => format!("{:.1e}", p.unwrap_or_default()),
        Some(p) => format!("{p:.4}"),
    }
}

pub fn coverage(alpha: f64) -> String {
    format!("{}% interval", ((1.0 - alpha) * 1e6).round() / 1e4)
}

/// A level, or the levels of a gate's candidate.
pub fn level(value: &Value) -> String {
    match value {
        Value::Null => NONE.into(),
        Value::Object(levels) => {
            let set = levels.iter().filter(|(_, level)| !level.is_null());
            set.map(|(name, level)| format!("{name}={}", json::plain(level))).collect::<Vec<_>>().join(", ")
        }
        other => json::plain(other),
    }
}

/// What figures call a column.
pub fn label<'a>(plan: &'a AnalysisPlan, column: &'a str) -> &'a str {
    plan.endpoints.get(column).and_then(|endpoint| endpoint.label.as_deref()).unwrap_or(column)
}

/// What a summary estimates.
pub fn quantity(plan: &AnalysisPlan, summary: &Summary) -> String {
    let endpoint = label(plan, &summary.endpoint);
    match (&summary.per, summary.pass_at, summary.pass_all) {
        (Some(per), ..) => format!("{endpoint} per {}", label(plan, per)),
        (_, Some(k), _) => format!("{endpoint}, pass@{k}"),
        (.., Some(k)) => format!("{endpoint}, pass^{k}"),
        _ => summary
            .correction
            .as_ref()
            .map_or(endpoint.into(), |it| format!("{endpoint}, corrected by {}", label(plan, &it.by))),
    }
}

/// The scope and the two levels of a contrast whose name is made of those: `correct/gpt-4o`, `hint` and `plain`.
pub fn contrast_parts(contrast: &Contrast) -> Option<[String; 3]> {
    let left = level(&contrast.left);
    let right = level(&contrast.right);
    let scope = contrast.name.strip_suffix(&format!("/{left}-{right}"))?;
    Some([scope.to_owned(), left, right])
}

/// A contrast's name, or words for it where slashes and dashes would hide which levels it compares.
pub fn contrast_label(analysis: &Analysis, contrast: &Contrast) -> String {
    let Some([scope, left, right]) = contrast_parts(contrast).filter(|_| !analysis.has_first_layout()) else {
        return contrast.name.clone();
    };
    let group = scope.strip_prefix(&contrast.endpoint).and_then(|rest| rest.strip_prefix('/'));
    if ![&*left, &*right, group.unwrap_or_default()].iter().any(|name| name.contains(['/', '-'])) {
        return contrast.name.clone();
    }
    let scope = group.map_or(scope.clone(), |group| format!("{} on {group}", contrast.endpoint));
    format!("{scope}: {left} vs. {right}")
}

/// Says which cells contrasts are about, where their names don't.
pub fn filters(contrasts: &[&Contrast]) -> String {
    let mut names = IndexMap::<_, Vec<_>>::new();
    for contrast in contrasts {
        let is_named = |condition: &str| {
            let level =
                condition.split_once(" = ").or(condition.split_once(" is ")).map(|(_, level)| level.trim_matches('\''));
            level.is_some_and(|level| level == "null" || contrast.name.split('/').any(|part| part == level))
        };
        if let Some(filter) = contrast.filter.as_ref().filter(|filter| !filter.split(" and ").all(is_named)) {
            names.entry(filter).or_default().push(contrast.name.as_str());
        }
    }
    let sentence = |(filter, names): (&String, Vec<_>)| match names.len() == contrasts.len() {
        true => format!(" Where {filter}."),
        false => format!(" Where {filter}: {}.", names.join(", ")),
    };
    names.into_iter().map(sentence).collect()
}

pub fn interval_name(interval: Interval, cluster: Option<&String>) -> String {
    let name = match interval {
        Interval::Wilson => "Wilson",
        Interval::T => "t",
        Interval::Bootstrap => "percentile bootstrap",
        Interval::ClusterRobust => "cluster-robust",
        Interval::Tango => "Tango",
        Interval::Bounded => "bounded score",
        Interval::SkewedT => "skewed t",
        Interval::PredictionPowered => "prediction-powered",
        Interval::Normal => "prediction-powered, normal",
    };
    name.to_owned() + &cluster.map(|cluster| format!(" over {cluster}")).unwrap_or_default()
}

/// The ranks that the data allows a side.
pub fn ranks(side: &Standing) -> String {
    match side.best_rank == side.worst_rank {
        true => side.best_rank.to_string(),
        false => format!("{} to {}", side.best_rank, side.worst_rank),
    }
}

pub fn ranking_method(ranking: &Ranking, alpha: f64) -> String {
    format!(
        "Interval: {}. The ranges of ranks all hold at once, with {}% confidence.",
        interval_name(ranking.interval, ranking.cluster.as_ref()),
        sealrun_stats::significant(100.0 * (1.0 - alpha), 12),
    )
}

pub fn test_name(test: Test) -> &'static str {
    match test {
        Test::Mcnemar => "exact McNemar",
        Test::PairedT => "paired t",
        Test::Wilcoxon => "Wilcoxon",
        Test::Permutation => "sign-flip permutation",
        Test::Tango => "Tango",
        Test::PredictionPowered => "prediction-powered",
    }
}

pub fn adjust_name(adjust: Adjust) -> &'static str {
    match adjust {
        Adjust::Holm => "Holm",
        Adjust::Bonferroni => "Bonferroni",
        Adjust::BenjaminiHochberg => "Benjamini-Hochberg",
        Adjust::None => "none",
    }
}

/// A name as part of a file's or a macro's. `also` are the signs that may stay.
pub fn slug(name: &str, also: &str) -> String {
    let kept = |c: char| c.is_ascii_alphanumeric() || also.contains(c);
    let words: Vec<_> = name.split(|c| !kept(c)).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "x".into() } else { words.join("-") }
}
