//! A plan's samples for raters: their defaults, their columns, and what a reader must be told of labels.

use std::collections::HashSet;

use serde_json::Value;

use super::{
    Refusal, RefusalCode,
    frame::{Column, Frame, Role, as_number},
    reads,
    refusal::{Refusals, invalid},
};
use sealrun_core::{
    labels::{MAX_SAMPLE, RaterKind},
    plan::{AnalysisPlan, LabelPlan, Plan},
    text,
    verify::{Stamp, StampCode},
};

/// Writes each sample's defaults out, and refuses what makes no sense. `judged` are the scores that are a model's opinion.
pub fn settle(frame: &Frame, study: Option<&Plan>, judged: &[&str], plan: &mut AnalysisPlan, refusals: &mut Refusals) {
    let derived = plan.endpoints.iter().filter(|(_, endpoint)| endpoint.sql.is_some()).map(|(name, _)| name.clone());
    let mut taken: HashSet<_> = frame.names().into_iter().chain(derived).map(|name| name.to_lowercase()).collect();
    for (name, sample) in &mut plan.labels {
        let is_word =
            name.starts_with(|it: char| it.is_alphabetic()) && name.chars().all(|it| it.is_alphanumeric() || it == '_');
        let is_free = RaterKind::ALL.iter().all(|kind| taken.insert(kind.column(name).to_lowercase()));
        let settled = match () {
            _ if !is_word || name.starts_with("flag") => {
                Err(invalid("this is no name for a column of labels", "use a word such as `human`"))
            }
            _ if !is_free => {
                Err(invalid(format!("the cell table has a column `{name}` already"), "choose another name"))
            }
            _ => settle_one(frame, study, judged, sample),
        };
        settled.unwrap_or_else(|refusal| refusals.push(refusal.at(name).at("labels")));
    }
}

fn settle_one(frame: &Frame, study: Option<&Plan>, judged: &[&str], sample: &mut LabelPlan) -> Result<(), Refusal> {
    if !(2..=MAX_SAMPLE).contains(&sample.cells) {
        return Err(invalid("a sample has from 2 to 100,000 cells", "`audit power --within` tells how many it needs")
            .at("cells"));
    }
    let score = match (&sample.score, judged) {
        (Some(score), _) => score.clone(),
        (None, [only]) => (*only).to_owned(),
        (None, []) => {
            return Err(invalid(
                "it doesn't say which score the labels check",
                "name a score or a flag, such as `flagged`, as `score` or with --score",
            ));
        }
        (None, _) => {
            return Err(invalid(
                "there are several judged scores",
                format!("name one of {} as `score`", text::list(judged)),
            ));
        }
    };
    if study.and_then(|study| study.scorer_of(&score)).is_some_and(|scorer| scorer.kind.against().is_some()) {
        let message = format!("`{score}` compares two cells, and a rater is shown one");
        return Err(invalid(message, "name a score of a single cell as `score`"));
    }
    if sample.range.is_none() && sample.verdicts.is_empty() {
        match study.and_then(|study| study.judge_of(&score)) {
            Some(judge) => {
                sample.verdicts.clone_from(&judge.verdicts);
                sample.range = judge.range;
            }
            None => sample.range = frame.column(&score).ok().and_then(|it| it.range).filter(|&it| it != [0.0, 1.0]),
        }
    }
    sample.score = Some(score);
    let words: HashSet<_> = sample.verdicts.keys().map(|word| word.trim().to_lowercase()).collect();
    let [low, high] = sample.ends();
    match () {
        _ if sample.range.is_some() && !words.is_empty() => {
            Err(invalid("it has both `verdicts` and a `range`", "keep one"))
        }
        _ if !(low < high && (high - low).is_finite()) || words.len() < sample.verdicts.len() || words.contains("") => {
            Err(invalid("it leaves a rater no choice", "give `verdicts = { yes = 1, no = 0 }` or `range = [1, 5]`"))
        }
        _ => Ok(()),
    }
}

/// Adds each column of labels that the plan names and that nobody has filled yet.
pub fn add_columns(frame: &mut Frame, plan: &AnalysisPlan) {
    let named = reads::all_names(plan);
    for (sample, wanted) in &plan.labels {
        for name in RaterKind::ALL.map(|kind| kind.column(sample)) {
            if frame.index(&name).is_err() && named.iter().any(|it| it.eq_ignore_ascii_case(&name)) {
                let mut column = Column::new(&name, Role::Rating);
                column.range = Some(wanted.ends());
                column.unknown = frame.made_up;
                (0..frame.len()).for_each(|_| column.push(Value::Null));
                frame.columns.push(column);
            }
        }
    }
}

/// Refuses a sample whose score has values that no rater could give.
pub fn check_scales(frame: &Frame, plan: &AnalysisPlan, refusals: &mut Refusals) {
    for (name, sample) in &plan.labels {
        let Some(score) = sample.score.as_ref().and_then(|score| frame.column(score).ok()) else { continue };
        let [low, high] = sample.ends();
        if let Some(value) = score.levels.iter().filter_map(as_number).find(|value| !(low..=high).contains(value)) {
            let message = format!("`{}` can be {value}, and the labels are from {low} to {high}", score.name);
            let hint = "give the sample the score's `range`, or add --range LOW,HIGH to --cells";
            refusals.push(Refusal::new(RefusalCode::OutOfRange, message, hint).at(name).at("labels"));
        }
    }
}

/// The sample whose labels this column has.
pub fn of_column<'a>(plan: &'a AnalysisPlan, column: &str) -> Option<&'a LabelPlan> {
    let has = |name: &str| RaterKind::ALL.iter().any(|kind| kind.column(name).eq_ignore_ascii_case(column));
    plan.labels.iter().find(|(name, _)| has(name)).map(|(_, sample)| sample)
}

/// Names the columns that correct a result and that no labelled run seals.
pub fn stamp(frame: &Frame, plan: &AnalysisPlan) -> Option<Stamp> {
    let columns = plan.corrections().filter_map(|(_, by)| frame.column(by).ok()).filter(|it| it.role != Role::Rating);
    let names: indexmap::IndexSet<_> = columns.map(|column| &column.name).collect();
    let message = "that the labelled cells were drawn at random, and who labelled them, is only the author's word";
    (!names.is_empty()).then(|| Stamp::new(StampCode::SampleOnTrust, format!("{message}: {}", text::list(names))))
}
