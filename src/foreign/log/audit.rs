//! What a log says of itself, against what its rows give.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::{Log, Row, Samples, sample::usage_difference};
use crate::{
    event::{Status, words},
    plan::CellId,
    stats,
    text::{self, count},
};

/// How many samples a finding's message names.
const NAMED: usize = 3;

words! {
    /// The stable name of a kind of flaw in a log.
    AuditCode {
        /// A figure in the log's results is not what its rows give.
        HeadlineMismatch = "headline_mismatch",
        /// Samples ended in an error. They are failed cells here, whatever the log's figures made of them.
        ErroredSamples = "errored_samples",
        /// Samples that the log planned are not in it.
        MissingSamples = "missing_samples",
        /// Samples that ended well have no number for a score.
        UnscoredSamples = "unscored_samples",
        /// A score was changed after its scorer gave it.
        EditedScores = "edited_scores",
        /// A sample is in the log more than once.
        DuplicateSamples = "duplicate_samples",
        /// A sample used more than a limit that the log states.
        LimitOverrun = "limit_overrun",
        /// A total of tokens is not the sum of its parts.
        UsageMismatch = "usage_mismatch",
        /// The log was not finished, or is marked as invalid.
        UnfinishedLog = "unfinished_log",
        /// The log names a file that is not there.
        MissingFile = "missing_file",
    }
}

/// What an import found in its logs. None of it makes the evidence wrong.
#[derive(Debug, Clone, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Audit {
    /// Each figure in the logs' results.
    pub headlines: Vec<Headline>,
    /// Each flaw.
    pub findings: Vec<AuditFinding>,
}

/// A figure that a log states, and what its rows give.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Headline {
    /// The log.
    pub log: String,
    /// The score.
    pub score: String,
    /// The log's name for the figure.
    pub metric: String,
    /// What the log states; null for NaN.
    pub claimed: Option<f64>,
    /// What the rows give by the harness's own rule; null if there are none, or if the rule is not known.
    pub recomputed: Option<f64>,
    /// Whether the two agree; null if the rule is not known.
    pub follows: Option<bool>,
    /// The tasks or trials in its denominator.
    pub counted: u64,
    /// Those that the log planned.
    pub planned: u64,
}

/// A flaw in a log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct AuditFinding {
    /// What kind of flaw.
    pub code: AuditCode,
    /// The log.
    pub log: String,
    /// What is the matter.
    pub message: String,
    /// The cells that it is about.
    pub cells: Vec<CellId>,
}

impl std::fmt::Display for AuditFinding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let flat = |text: &str| text.replace('\n', "\\n");
        write!(f, "[{}] {}\n  {}", self.code, flat(&self.log), flat(&self.message))
    }
}

/// A figure in a log's results, and how its harness computes it.
#[derive(Debug, Clone)]
pub struct Claim {
    pub score: String,
    pub metric: String,
    pub value: Option<f64>,
    /// None if it is not known.
    pub statistic: Option<Statistic>,
    pub units: Units,
}

#[derive(Debug, Clone, Copy)]
pub enum Statistic {
    Mean,
    StandardError,
    Deviation,
    Variance,
    Sum,
    Min,
    Max,
    Median,
    AtLeast(u64),
    PassAt(u64),
    PassAll(u64),
}

#[derive(Debug, Clone)]
pub enum Units {
    /// Each task that has a score, by this statistic of its samples. Text counts as 0.
    Tasks(Statistic),
    /// Each sample, with 0 for one that has no score.
    AllSamples,
    /// Each sample of these logs that has a score. The log doesn't say whether a sample weighs 1, or else a log does.
    Group { logs: Vec<usize>, nested: bool },
}

impl Statistic {
    fn of(self, values: &[f64]) -> Option<f64> {
        let (n, mean) = (values.len(), Some(stats::mean(values)).filter(|_| !values.is_empty())?);
        let variance = || values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (n - 1).max(1) as f64;
        let passed = values.iter().filter(|&&value| value >= 1.0).count() as u64;
        match self {
            Self::Mean => Some(mean),
            Self::StandardError => Some((variance() / n as f64).sqrt()),
            Self::Deviation => Some(variance().sqrt()),
            Self::Variance => Some(variance()),
            Self::Sum => Some(values.iter().sum()),
            Self::Min => values.iter().copied().reduce(f64::min),
            Self::Max => values.iter().copied().reduce(f64::max),
            Self::Median => {
                let mut sorted = values.to_vec();
                sorted.sort_by(f64::total_cmp);
                Some(f64::midpoint(sorted[(n - 1) / 2], sorted[n / 2]))
            }
            Self::AtLeast(k) => Some(u8::from(passed >= k).into()),
            Self::PassAt(k) => stats::pass_at(passed, n as u64, k),
            Self::PassAll(k) => stats::pass_all(passed, n as u64, k),
        }
    }
}

/// One log, with its rows.
struct Auditor<'a> {
    samples: &'a Samples,
    log: &'a Log,
    rows: &'a [&'a Row],
    /// Those of every log.
    all: &'a [Vec<&'a Row>],
    /// Samples that it should have, and doesn't name.
    unlisted: u64,
    audit: &'a mut Audit,
}

pub fn of(samples: &Samples) -> Audit {
    let (mut rows, mut remarks) = (vec![Vec::new(); samples.logs.len()], vec![IndexMap::new(); samples.logs.len()]);
    samples.rows.iter().for_each(|row| rows[row.log].push(row));
    for (n, code, words) in &samples.remarks {
        let row = &samples.rows[*n];
        remarks[row.log].entry(*code).or_insert_with(Vec::new).push((row, words.as_str()));
    }
    let (mut audit, unlisted) = (Audit::default(), samples.unlisted());
    for (n, log) in samples.logs.iter().enumerate() {
        let mut auditor =
            Auditor { samples, log, rows: &rows[n], all: &rows, unlisted: unlisted[n], audit: &mut audit };
        log.remarks.iter().for_each(|(code, words)| auditor.find(*code, words.clone(), &[]));
        log.claims.iter().for_each(|claim| auditor.recompute(claim));
        auditor.count_gaps();
        for (code, remarks) in &remarks[n] {
            auditor.find_each(*code, "", remarks);
        }
        let summed = samples.spent[n].or(Some(Default::default()).filter(|_| auditor.rows.is_empty()));
        let difference = log.usage.zip(summed).and_then(|(log, rows)| usage_difference(log, rows, "its samples"));
        difference.into_iter().for_each(|words| auditor.find(AuditCode::UsageMismatch, format!("it {words}"), &[]));
    }
    audit
}

impl Auditor<'_> {
    fn find(&mut self, code: AuditCode, message: String, rows: &[(&Row, &str)]) {
        let cells: indexmap::IndexSet<_> = rows.iter().map(|(row, _)| row.cell).collect();
        self.audit.findings.push(AuditFinding {
            code,
            log: self.log.name.clone(),
            message,
            cells: Vec::from_iter(cells),
        });
    }

    /// One finding for some samples, each with its own words. `what` is said of them all.
    fn find_each(&mut self, code: AuditCode, what: &str, rows: &[(&Row, &str)]) {
        let named = rows.iter().take(NAMED).map(|(row, words)| {
            let words = text::shorten(words.lines().next().unwrap_or_default(), 160);
            let words = if words.is_empty() { String::new() } else { format!(" ({words})") };
            format!("`{}/{}`{words}", text::shorten(&row.id, 60), row.seed)
        });
        let more = (rows.len() > NAMED).then(|| format!("and {} more", rows.len() - NAMED));
        let (named, all) = (named.chain(more).collect::<Vec<_>>().join(", "), self.rows.len() as u64 + self.unlisted);
        if !rows.is_empty() {
            let samples = rows.iter().map(|(row, _)| row.cell).collect::<std::collections::HashSet<_>>().len();
            self.find(code, format!("{samples} of {all} samples{what}: {named}"), rows);
        }
    }

    fn recompute(&mut self, claim: &Claim) {
        let score = self.samples.scores.get_index_of(&claim.score);
        let logged =
            |row: &Row| score.map(|n| row.logged(n)).filter(|it| !it.is_null()).map(|it| it.as_f64().unwrap_or(0.0));
        let (values, units): (Vec<_>, _) = match &claim.units {
            Units::Group { logs, .. } => {
                let rows = || logs.iter().flat_map(|&log| &self.all[log]);
                (rows().filter_map(|row| logged(row)).collect(), rows().count())
            }
            Units::AllSamples => {
                let ended = self.rows.iter().filter(|row| row.status.is_some_and(|it| it != Status::Interrupted));
                (ended.map(|row| logged(row).unwrap_or(0.0)).collect(), self.rows.len())
            }
            Units::Tasks(reducer) => {
                let mut tasks = IndexMap::<_, Vec<_>>::new();
                self.rows.iter().for_each(|row| tasks.entry(&row.id).or_default().extend(logged(row)));
                (tasks.values().filter_map(|values| reducer.of(values)).collect(), tasks.len())
            }
        };
        let agrees = |found: Option<f64>| match (claim.value, found) {
            (Some(claimed), Some(found)) => (claimed - found).abs() <= 1e-6 * claimed.abs().max(1.0),
            (claimed, found) => claimed == found,
        };
        let mut recomputed = claim.statistic.and_then(|it| it.of(&values)).filter(|value| value.is_finite());
        // The rule is not known for a score that is a list, or where a value may have been infinite.
        let is_part = |name: &String| name.strip_prefix(&claim.score).is_some_and(|rest| rest.starts_with(['_', '.']));
        let mut is_unclear = match score {
            None => self.samples.scores.iter().any(is_part),
            Some(n) => claim.value.is_none() && self.rows.iter().any(|row| row.scores.contains(&(n, Value::Null))),
        };
        if let Units::Group { logs, nested } = &claim.units {
            let mean =
                |&log: &usize| Statistic::Mean.of(&Vec::from_iter(self.all[log].iter().filter_map(|row| logged(row))));
            let of_logs = claim.statistic.and_then(|it| it.of(&Vec::from_iter(logs.iter().filter_map(mean))));
            recomputed = if agrees(of_logs) { of_logs } else { recomputed };
            is_unclear |= *nested;
        }
        let follows = claim.statistic.map(|_| agrees(recomputed)).filter(|&follows| follows || !is_unclear);
        let recomputed = follows.and(recomputed);
        let (counted, planned) = (values.len() as u64, units as u64 + self.unlisted);
        let spread =
            matches!(claim.statistic, Some(Statistic::StandardError | Statistic::Deviation | Statistic::Variance));
        let is_wrong = |it: &Headline| it.log == self.log.name && it.score == claim.score && it.follows == Some(false);
        // A spread that is wrong along with its mean is no news.
        if follows == Some(false) && !(spread && self.audit.headlines.last().is_some_and(is_wrong)) {
            let show =
                |value: Option<f64>| value.map_or("no number".into(), |it| stats::significant(it, 6).to_string());
            let message = format!(
                "it states {} as the {} of `{}`, and its rows give {}, over {counted} of {planned}",
                show(claim.value),
                claim.metric,
                claim.score,
                show(recomputed)
            );
            self.find(AuditCode::HeadlineMismatch, message, &[]);
        }
        let (log, score, metric, claimed) =
            (self.log.name.clone(), claim.score.clone(), claim.metric.clone(), claim.value);
        self.audit.headlines.push(Headline { log, score, metric, claimed, recomputed, follows, counted, planned });
    }

    /// The samples without a number, and what the log's figures made of them.
    fn count_gaps(&mut self) {
        let rows = self.rows;
        let pick = |test: &dyn Fn(&Row) -> bool| -> Vec<(&Row, &str)> {
            rows.iter().filter(|row| test(row)).map(|row| (*row, row.reason.as_str())).collect()
        };
        let zeros = matches!(self.log.claims.first().map(|claim| &claim.units), Some(Units::AllSamples));
        let treated = match zeros {
            _ if self.log.claims.is_empty() => "",
            true => ", and count as 0 in the log's figures",
            false => ", and are left out of the log's denominators",
        };
        let (failed, has_number) =
            (|row: &Row| row.status.is_some() && !row.is_scored(), |row: &Row| !row.scores.is_empty());
        let bare = pick(&|row| failed(row) && !has_number(row));
        self.find_each(AuditCode::ErroredSamples, &format!(" ended in an error{treated}"), &bare);
        let scored = pick(&|row| failed(row) && has_number(row));
        self.find_each(AuditCode::ErroredSamples, " ended in an error, and the log scores them all the same", &scored);
        self.find_each(
            AuditCode::MissingSamples,
            " that were planned are not in the log",
            &pick(&|row| row.status.is_none()),
        );
        if self.unlisted > 0 {
            let all = count(rows.len() as u64 + self.unlisted, "sample");
            self.find(AuditCode::MissingSamples, format!("it has only {} of its {all}", rows.len()), &[]);
        }
        let used: indexmap::IndexSet<_> = rows.iter().flat_map(|row| &row.scores).map(|(score, _)| *score).collect();
        if used.is_empty() {
            self.find_each(AuditCode::UnscoredSamples, " have no score at all", &pick(&Row::is_scored));
        }
        for score in used {
            let name = &self.samples.scores[score];
            let has = |kind: fn(&Value) -> bool| rows.iter().any(|row| kind(row.logged(score)));
            let is_averaged = self.log.claims.iter().any(|claim| claim.score == *name && claim.statistic.is_some());
            // A score that is a category needs no number.
            if has(Value::is_string) && !has(Value::is_number) && !is_averaged {
                continue;
            }
            let lacking = pick(&|row| row.is_scored() && row.logged(score).is_null());
            self.find_each(AuditCode::UnscoredSamples, &format!(" have no value for `{name}`{treated}"), &lacking);
            let wordy = pick(&|row| row.is_scored() && row.logged(score).is_string());
            self.find_each(
                AuditCode::UnscoredSamples,
                &format!(" have text for `{name}`, which is taken for a number"),
                &wordy,
            );
        }
    }
}
