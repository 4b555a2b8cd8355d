//! Each summary and contrast once more, with flagged passes counted as failures.

use std::collections::{HashMap, HashSet};

use super::{
    Analysis, Contrast, Part, Selection, Source, Strict, Summary, contrast, flags::Flagged, prepare, reads,
    refusal::Refusals, sql, work,
};
use sealrun_core::{json, plan::AnalysisPlan, text};

impl Analysis {
    /// Carries out the summaries and the contrasts again with flagged passes as failures, and puts each beside the plain one.
    pub(super) fn add_strict_results(&mut self, flagged: Flagged) {
        let Flagged { column, mut strict, without_worst, warning } = flagged;
        self.source.flagged_column = Some(column);
        let Some(warning) = warning else { return };
        self.warnings.insert(0, warning);
        let Source { plan, frame, .. } = &self.source;
        let unknown = with_derived(&without_worst, plan);
        let is_known = |endpoints: &[&String], filter: &Option<String>| {
            let in_filter = filter.iter().flat_map(|text| sql::names(text));
            !endpoints.iter().copied().cloned().chain(in_filter).any(|name| unknown.contains(&name.to_lowercase()))
        };
        // A result that is refused here is only left without a strict form.
        let ready = prepare(&mut strict, plan, None, &mut Refusals::default());
        let summaries = work(ready.summaries);
        let mut contrasts = work(ready.contrasts);
        contrast::adjust(&mut contrasts, plan);
        let changed = |selection: Selection| {
            let columns =
                selection.columns.iter().filter_map(|name| frame.column(name).ok().zip(strict.column(name).ok()));
            let columns: Vec<_> = columns.collect();
            let is_changed = |row: &usize| columns.iter().any(|(plain, strict)| plain.get(*row) != strict.get(*row));
            self.cells_behind(&selection).unwrap_or_default().into_iter().filter(is_changed).count() as u64
        };
        let summaries: HashMap<_, _> = summaries.iter().map(|it| ((&it.name, json::to_vec(&it.group)), it)).collect();
        let of_summary = |plain: &Summary| {
            let endpoints = Vec::from_iter([&plain.endpoint].into_iter().chain(&plain.per));
            let found = summaries.get(&(&plain.name, json::to_vec(&plain.group)));
            // A filter or a group that reads a score may have picked other cells.
            let read = Vec::from_iter(endpoints.iter().copied().chain(plain.correction.as_ref().map(|it| &it.by)));
            let found = found.filter(|it| it.cells == plain.cells && is_known(&read, &plain.filter))?;
            let cells = Selection::new(plain.filter.as_ref(), &plain.group, Part::Analyzed);
            let flagged_passes = changed(cells.of_columns(endpoints));
            Some(Strict {
                flagged_passes,
                estimate: found.estimate,
                ci_low: found.ci_low,
                ci_high: found.ci_high,
                p_adjusted: None,
            })
        };
        let contrasts: HashMap<_, _> = contrasts.iter().map(|it| (&it.name, it)).collect();
        let of_contrast = |plain: &Contrast| {
            let found = contrasts.get(&plain.name);
            let read = Vec::from_iter([&plain.endpoint].into_iter().chain(plain.correction.as_ref().map(|it| &it.by)));
            let found = found.filter(|it| it.n == plain.n && is_known(&read, &plain.filter))?;
            let Contrast { estimate, ci_low, ci_high, p_adjusted, .. } = **found;
            Some(Strict {
                flagged_passes: changed(Selection::of_contrast(plain, false, None)),
                estimate,
                ci_low,
                ci_high,
                p_adjusted,
            })
        };
        let of_summaries: Vec<_> = self.summaries.iter().map(of_summary).collect();
        let of_contrasts: Vec<_> = self.contrasts.iter().map(of_contrast).collect();
        self.summaries.iter_mut().zip(of_summaries).for_each(|(summary, strict)| summary.strict = strict);
        self.contrasts.iter_mut().zip(of_contrasts).for_each(|(contrast, strict)| contrast.strict = strict);
        self.warn_of_plain_results(without_worst);
    }

    /// Names what has no strict form, after the warning of the flags themselves.
    fn warn_of_plain_results(&mut self, mut without_worst: Vec<String>) {
        let read = reads::all_names(&self.source.plan);
        without_worst.retain(|score| read.iter().any(|name| name.eq_ignore_ascii_case(score)));
        if !without_worst.is_empty() {
            let scores = text::list(&without_worst);
            let hint = "give its `range` and `better` under [analysis.endpoints]";
            self.warnings
                .insert(1, format!("there is no strict result for {scores}, whose worst value isn't known; {hint}"));
        }
        if !self.rankings.is_empty() {
            self.warnings.insert(1, "a ranking counts flagged passes as they were scored, and lists them".into());
        }
        if !self.gates.is_empty() || !self.regressions.is_empty() || !self.curves.is_empty() {
            self.warnings.insert(1, "gates, regressions and curves count flagged passes as they were scored".into());
        }
    }
}

/// These scores and the endpoints that are derived from them, in lower case.
fn with_derived(scores: &[String], plan: &AnalysisPlan) -> HashSet<String> {
    let mut names: HashSet<_> = scores.iter().map(|name| name.to_lowercase()).collect();
    for (name, endpoint) in &plan.endpoints {
        if endpoint.sql.iter().flat_map(|text| sql::names(text)).any(|read| names.contains(&read.to_lowercase())) {
            names.insert(name.to_lowercase());
        }
    }
    names
}
