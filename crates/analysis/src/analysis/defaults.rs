//! The results that an analysis has without being asked.

use indexmap::IndexSet;

use super::{failures::Failures, frame::Frame, ranking, sample_table::SampleTable};
use sealrun_core::{
    imported::Samples,
    labels::RaterKind,
    plan::{
        Against, AnalysisPlan, Compare, ContrastPlan, CurvePlan, Join, LabelPlan, Missing, Plan, RankingPlan, Rules,
        ScorerKind, Setup, SummaryPlan,
    },
};

/// More models than this are ranked.
const MAX_UNRANKED: usize = 3;

/// Each score and series by model, arm and axis, and each arm against the baseline on each model and at each point.
pub fn of_study(plan: &Plan, analysis: &mut AnalysisPlan) {
    let by = groups(plan);
    // An arm with a model of its own is compared with the baseline's only one.
    let agents: IndexSet<_> =
        plan.setups.iter().filter(|setup| setup.arm == plan.study.baseline).map(|setup| &setup.model.name).collect();
    let given = analysis.clone();
    let directions = Failures::of_study(plan, &given);
    for score in plan.main_scores() {
        let against = plan.scorer_of(score).and_then(|scorer| scorer.kind.against());
        // A fork has no other set-up to be held against.
        if is_position_bias(plan, score) || (against.is_some() && plan.setups.len() == 1) {
            continue;
        }
        let corrected_by = labels_of(analysis, score);
        analysis.summaries.push(SummaryPlan {
            endpoint: score.into(),
            corrected_by: corrected_by.clone(),
            by: by.clone(),
            filter: against.map(all_but),
            ..SummaryPlan::default()
        });
        analysis.contrasts.extend((plan.study.arms.len() > 1).then(|| ContrastPlan {
            endpoint: score.into(),
            corrected_by: corrected_by.clone(),
            by: contrast_groups(plan, agents.len() > 1),
            compare: Some(Compare::Baseline),
            ..ContrastPlan::default()
        }));
        if plan.study.models.len() > MAX_UNRANKED
            && corrected_by.is_none()
            && plan.setups.len() <= super::standings::MAX_SIDES
        {
            analysis.rankings.extend(ranking_of(score, plan.study.rules, analysis, &directions));
        }
    }
    // A sample may check a flag, which has no summary otherwise.
    let summarized: Vec<_> = analysis.summaries.iter().map(|summary| summary.endpoint.to_lowercase()).collect();
    for score in given.labels.values().filter_map(|sample| sample.score.as_ref()) {
        let corrected_by = labels_of(&given, score).filter(|_| !summarized.contains(&score.to_lowercase()));
        let summary = SummaryPlan { endpoint: score.clone(), corrected_by, by: by.clone(), ..SummaryPlan::default() };
        analysis.summaries.extend(summary.corrected_by.is_some().then_some(summary));
    }
    analysis.curves.extend(plan.setups[0].program.as_ref().map(|_| CurvePlan { by, ..CurvePlan::default() }));
}

/// Each score that all the logs have as numbers.
pub fn of_logs(samples: &Samples, frame: &Frame, analysis: &mut AnalysisPlan) {
    let table = SampleTable::new(samples);
    let evals: IndexSet<_> = samples.logs.iter().map(|log| &log.eval).collect();
    let models: IndexSet<_> = samples.logs.iter().map(|log| &log.model).collect();
    let by = Vec::from_iter(["eval", "model", "arm"].into_iter().skip(usize::from(evals.len() < 2)).map(String::from));
    let scored = || samples.rows.iter().filter(|row| row.is_scored());
    let logs: IndexSet<_> = scored().map(|row| row.log).collect();
    // The mean of a label or of a text's length is no result.
    let pooled = samples.logs.iter().flat_map(|log| &log.pooled);
    let parts: IndexSet<_> = pooled.flat_map(|it| &it.parts).filter(|it| !it.ends_with("log_likelihood")).collect();
    let given = analysis.clone();
    let directions = Failures::of_samples(samples, &given);
    let scores = table.columns[table.first_score()..].iter().enumerate();
    for (n, name) in scores.filter(|(n, _)| !parts.contains(&samples.scores[*n])) {
        let having: IndexSet<_> = scored().filter(|row| row.logged(n).is_number()).map(|row| row.log).collect();
        if having != logs {
            continue;
        }
        let corrected_by = labels_of(analysis, name);
        let is_ranked = models.len() > MAX_UNRANKED && evals.len() == 1 && corrected_by.is_none();
        analysis.summaries.push(SummaryPlan {
            endpoint: name.clone(),
            corrected_by,
            by: by.clone(),
            ..Default::default()
        });
        // Logs need not have the same tasks.
        let fits = |wanted: &RankingPlan| {
            let mut wanted = wanted.clone();
            ranking::settle(frame, &mut wanted, None);
            ranking::prepare(frame, &given, &wanted).is_ok()
        };
        analysis
            .rankings
            .extend(ranking_of(name, samples.rules, analysis, &directions).filter(|it| is_ranked && fits(it)));
    }
}

/// There is none if it would change which tasks a rule for missing cells drops.
fn ranking_of(score: &str, rules: Rules, analysis: &AnalysisPlan, directions: &Failures) -> Option<RankingPlan> {
    let better = directions.better(score).filter(|_| rules != Rules::V1 && analysis.missing == Missing::Refuse)?;
    Some(RankingPlan { endpoint: score.into(), better: Some(better), ..RankingPlan::default() })
}

/// A pairwise judge's bias for position is reported wherever the judge is, whatever else the plan asks for.
pub fn add_position_biases(plan: &Plan, analysis: &mut AnalysisPlan) {
    let read = super::reads::names(analysis);
    let is_read = |name: &str| read.iter().any(|it| it.eq_ignore_ascii_case(name));
    for bias in plan.main_scores().into_iter().filter(|score| is_position_bias(plan, score)) {
        let against = plan.scorer_of(bias).and_then(|scorer| scorer.kind.against());
        if bias.strip_suffix("_position_bias").is_some_and(is_read) && !is_read(bias) {
            analysis.summaries.push(SummaryPlan {
                endpoint: bias.into(),
                filter: against.map(all_but),
                ..Default::default()
            });
        }
    }
}

/// `analysis`, which is settled, with a sample that its plan didn't have, and with each result of that sample's score once more,
/// corrected by the labels of `kind`. The corrected contrasts are a family of their own.
pub fn with_sample(mut analysis: AnalysisPlan, name: &str, sample: LabelPlan, kind: RaterKind) -> AnalysisPlan {
    let score = sample.score.clone().unwrap_or_default();
    let corrected_by = Some(kind.column(name));
    analysis.labels = [(name.to_owned(), sample)].into();
    if analysis.missing == Missing::AsWorst {
        return analysis;
    }
    let is_plain = |it: &&SummaryPlan| it.endpoint == score && it.per.is_none() && it.pass_at.or(it.pass_all).is_none();
    let mut summaries: Vec<_> = analysis.summaries.iter().filter(is_plain).cloned().collect();
    summaries.extend(summaries.is_empty().then(|| SummaryPlan { endpoint: score.clone(), ..SummaryPlan::default() }));
    analysis.summaries.extend(summaries.into_iter().map(|plain| SummaryPlan {
        name: plain.name.as_ref().map(|name| format!("{name}-corrected")),
        corrected_by: corrected_by.clone(),
        interval: None,
        ..plain
    }));
    let contrasts: Vec<_> = analysis.contrasts.iter().filter(|it| it.endpoint == score).cloned().collect();
    for plain in contrasts {
        let (stem, levels) = plain.name.split_at(plain.name.find('/').unwrap_or(plain.name.len()));
        let family = format!("{}-corrected", plain.family);
        analysis.families.entry(family.clone()).or_default();
        let name = format!("{stem}-corrected{levels}");
        analysis.contrasts.push(ContrastPlan {
            name,
            family,
            corrected_by: corrected_by.clone(),
            test: None,
            interval: None,
            ..plain
        });
    }
    analysis
}

/// The model, the arm and the axes. Under rules version 1, those are only the axes that all cells have.
fn groups(plan: &Plan) -> Vec<String> {
    let is_everywhere = |axis: &&String| plan.setups.iter().all(|setup| setup.point.contains_key(*axis));
    let axes = axes(plan).into_iter().filter(|axis| plan.study.rules != Rules::V1 || is_everywhere(axis));
    ["model".into(), "arm".into()].into_iter().chain(axes.cloned()).collect()
}

fn axes(plan: &Plan) -> IndexSet<&String> {
    plan.setups.iter().flat_map(|setup| setup.point.keys()).collect()
}

/// The model if it is `by_model`, and each axis at whose levels every arm has the baseline beside it. Effects of opposite signs
/// would cancel in a mean over an axis. Rules version 1 takes that mean.
fn contrast_groups(plan: &Plan, by_model: bool) -> Vec<String> {
    let mut chosen = Vec::new();
    for axis in axes(plan).into_iter().filter(|_| plan.study.rules != Rules::V1) {
        chosen.push(axis.clone());
        let place = |setup: &'_ Setup| {
            let levels: Vec<_> =
                chosen.iter().map(|axis| setup.point.get(axis).map(|level| level.get().to_owned())).collect();
            (by_model.then(|| setup.model.name.clone()), levels)
        };
        let of_baseline = plan.setups.iter().filter(|setup| setup.arm == plan.study.baseline);
        let of_baseline: IndexSet<_> = of_baseline.map(|setup| place(setup)).collect();
        if !plan.setups.iter().all(|setup| of_baseline.contains(&place(setup))) {
            chosen.pop();
        }
    }
    by_model.then(|| "model".into()).into_iter().chain(chosen).collect()
}

/// The column of people's labels that check this score.
fn labels_of(analysis: &AnalysisPlan, score: &str) -> Option<String> {
    let checks = |sample: &LabelPlan| sample.score.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(score));
    let found = analysis.labels.iter().find(|(_, sample)| checks(sample));
    found.filter(|_| analysis.missing != Missing::AsWorst).map(|(name, _)| RaterKind::Person.column(name))
}

fn is_position_bias(plan: &Plan, score: &str) -> bool {
    matches!(plan.scorer_of(score).map(|it| &it.kind), Some(ScorerKind::Panel(panel)) if panel.join == Join::PositionBias)
}

/// SQL for the cells that are not the reference, which only ties with itself.
fn all_but(against: &Against) -> String {
    let (factor, level) = against.level();
    format!("{factor} <> '{}'", level.replace('\'', "''"))
}
