//! What a log says of itself, against what its rows give.

mod claim;
mod headline;

pub(super) use claim::{Claim, Proof, Reducer, Rule, Units};

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::Value;

use super::{LogHeader, python::is_infinite, sample::usage_shortfall};
use crate::log::Collector;
use headline::Rows;
use sealrun_core::{
    imported::{Audit, AuditCode, AuditFinding, Headline, IDENTICAL_REPLIES, Row},
    text::{self, count},
};
use sealrun_stats as stats;

/// How many samples a finding's message names.
const NAMED: usize = 3;

/// One log, with its rows.
struct Auditor<'a> {
    samples: &'a Collector,
    log: &'a LogHeader,
    rows: &'a [&'a Row],
    /// Samples that it should have, and doesn't name.
    unlisted: u64,
    audit: &'a mut Audit,
}

pub fn of(samples: &Collector) -> Audit {
    let mut by_log = vec![Vec::new(); samples.logs.len()];
    samples.rows.iter().for_each(|row| by_log[row.log].push(row));
    let mut remarks = vec![IndexMap::new(); samples.logs.len()];
    for (n, code, words) in &samples.remarks {
        let row = &samples.rows[*n];
        remarks[row.log].entry(*code).or_insert_with(Vec::new).push((row, words.as_str()));
    }
    let covered =
        |(n, log): (usize, &LogHeader)| [n].iter().chain(&log.also_covers).flat_map(|&n| by_log[n].clone()).collect();
    let all =
        Rows { samples, by_log: samples.logs.iter().enumerate().map(covered).collect(), unlisted: samples.unlisted() };
    let mut audit = Audit::default();
    let mut first_with_replies = HashMap::new();
    for (n, log) in samples.logs.iter().enumerate() {
        let mut auditor = Auditor { samples, log, rows: &by_log[n], unlisted: all.unlisted[n], audit: &mut audit };
        log.remarks.iter().for_each(|(code, words)| auditor.find(*code, words.clone(), &[]));
        log.claims.iter().for_each(|claim| auditor.add_headline(all.headline(n, claim), claim));
        auditor.count_gaps();
        for (code, remarks) in &remarks[n] {
            auditor.find_each(*code, "", remarks);
        }
        auditor.check_usage(n);
        if let Some(replies) = auditor.replies() {
            let first: &LogHeader = first_with_replies.entry((&log.eval, replies)).or_insert(log);
            if first.model != log.model {
                let words = format!("`{}` and `{}` of {} have", log.model, first.model, first.name);
                auditor.find(AuditCode::IdenticalReplies, format!("{words} {IDENTICAL_REPLIES}"), &[]);
            }
        }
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
        let named = named.chain(more).collect::<Vec<_>>().join(", ");
        let all = self.rows.len() as u64 + self.unlisted;
        if !rows.is_empty() {
            let samples = rows.iter().map(|(row, _)| row.cell).collect::<std::collections::HashSet<_>>().len();
            self.find(code, format!("{samples} of {all} samples{what}: {named}"), rows);
        }
    }

    fn add_headline(&mut self, headline: Headline, claim: &Claim) {
        let is_wrong = |it: &Headline| it.score == claim.score && it.follows == Some(false);
        // A spread that is wrong along with its mean is no news.
        if is_wrong(&headline) && !(claim.is_spread() && self.headlines().any(is_wrong)) {
            let [claimed, recomputed] = [headline.claimed, headline.recomputed]
                .map(|value| value.map_or("no number".into(), |value| stats::significant(value, 6).to_string()));
            let Headline { metric, score, counted, planned, .. } = &headline;
            let message = format!(
                "it states {claimed} as the {metric} of `{score}`, and its rows give {recomputed}, over {counted} of {planned}"
            );
            self.find(AuditCode::HeadlineMismatch, message, &[]);
        }
        self.audit.headlines.push(headline);
    }

    fn check_usage(&mut self, log: usize) {
        let Some((stated, summed)) = self.log.usage.zip(self.samples.spent[log]) else { return };
        if let Some(words) = usage_shortfall(stated, summed, "its samples") {
            self.find(AuditCode::UsageMismatch, format!("it {words}"), &[]);
        }
    }

    /// Each sample with the hash of its replies and scores, if there are several and all have replies.
    fn replies(&self) -> Option<Vec<(String, u64, [u8; 8])>> {
        let of_row = |row: &&Row| Some((row.id.clone(), row.seed, row.outcome?));
        let mut replies = self.rows.iter().map(of_row).collect::<Option<Vec<_>>>()?;
        replies.sort();
        Some(replies).filter(|replies| replies.len() > 1 && !self.log.scripted)
    }

    /// This log's figures that have been added so far, the latest first.
    fn headlines(&self) -> impl Iterator<Item = &Headline> {
        self.audit.headlines.iter().rev().take_while(|headline| headline.log == self.log.name)
    }

    /// What the figures made of samples without a score, as far as one that follows shows it.
    fn treatment_of_gaps(&self) -> &'static str {
        // Counting a gap as 0 leaves a figure of 0 as it is.
        let shown = self.headlines().filter(|it| it.follows == Some(true) && it.claimed != Some(0.0)).last();
        let scored = self.rows.iter().filter(|row| !row.scores.is_empty()).count() as u64;
        match shown.filter(|_| self.log.also_covers.is_empty()) {
            None => "",
            Some(headline) if headline.counted > scored => ", and count as 0 in the log's figures",
            Some(_) => ", and are left out of the log's denominators",
        }
    }

    /// The samples without a number, and what the log's figures made of them.
    fn count_gaps(&mut self) {
        let rows = self.rows;
        let pick = |test: &dyn Fn(&Row) -> bool| -> Vec<(&Row, &str)> {
            rows.iter().filter(|row| test(row)).map(|row| (*row, row.reason.as_str())).collect()
        };
        let treated = self.treatment_of_gaps();
        let failed = |row: &Row| row.status.is_some() && !row.is_scored();
        let has_number = |row: &Row| !row.scores.is_empty();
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
            let claims = || self.log.claims.iter().filter(|claim| claim.score == *name);
            let is_averaged = claims().any(|claim| claim.proof == Proof::Shown && !claim.rules.is_empty());
            let stated = if claims().any(|claim| claim.value.is_none()) { ", and so is a stated figure" } else { "" };
            let infinite = pick(&|row| is_infinite(row.logged(score)));
            self.find_each(AuditCode::InfiniteScores, &format!(" have a `{name}` that is infinite{stated}"), &infinite);
            // A score that is a category needs no number.
            if has(Value::is_string) && !has(Value::is_number) && !is_averaged {
                continue;
            }
            let lacking = pick(&|row| row.is_scored() && row.logged(score).is_null());
            // A sample that has other scores may have been treated either way.
            let treated = if lacking.iter().all(|(row, _)| row.scores.is_empty()) { treated } else { "" };
            self.find_each(AuditCode::UnscoredSamples, &format!(" have no value for `{name}`{treated}"), &lacking);
            let wordy =
                pick(&|row| row.is_scored() && row.logged(score).is_string() && !is_infinite(row.logged(score)));
            self.find_each(
                AuditCode::UnscoredSamples,
                &format!(" have text for `{name}`, which is taken for a number"),
                &wordy,
            );
        }
    }
}
