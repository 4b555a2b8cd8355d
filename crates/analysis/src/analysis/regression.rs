//! The binomial mixed model: from a formula to its terms, and from a fit to odds ratios.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};

use super::{
    Job, Refusal, RefusalCode, Regression, Term,
    frame::{Column, Frame, Role, as_number},
    refusal::invalid,
    units::{Unit, require_binary},
};
use sealrun_core::{
    json,
    plan::{AnalysisPlan, Method, RegressionPlan},
    text,
};
use sealrun_stats as stats;
use sealrun_stats::mixed::{Model, Trial};

const MAX_TERMS: usize = 200;
/// Cells times terms.
const MAX_VALUES: usize = 50_000_000;

/// The columns of the fixed effects, with repeats.
pub fn columns(wanted: &RegressionPlan) -> impl Iterator<Item = &str> {
    wanted.fixed.iter().flat_map(|entry| entry.split(['+', '*', ':'])).map(str::trim)
}

/// The sets of columns that interact, with the plain ones first. Each is in the order in which the formula first names its columns.
fn effects(wanted: &RegressionPlan) -> Result<Vec<Vec<&str>>, Refusal> {
    let known: IndexSet<_> = columns(wanted).collect();
    let mut effects: IndexSet<Vec<_>> = IndexSet::new();
    for product in wanted.fixed.iter().flat_map(|entry| entry.split('+')) {
        let parts: Vec<_> = product.split('*').collect();
        if parts.len() > 6 {
            return Err(invalid(
                format!("`{product}` crosses more than 6 columns"),
                "name the interactions that matter",
            ));
        }
        for subset in 1..1u32 << parts.len() {
            let chosen =
                parts.iter().enumerate().filter(|(n, _)| subset >> n & 1 == 1).flat_map(|(_, part)| part.split(':'));
            let chosen: HashSet<_> = chosen.map(str::trim).collect();
            effects.insert(known.iter().copied().filter(|name| chosen.contains(name)).collect::<Vec<_>>());
        }
    }
    // Without its parts, an interaction would pool all other combinations into its reference.
    for effect in effects.iter().filter(|effect| effect.len() > 1) {
        let mut parts = (0..effect.len()).map(|n| [&effect[..n], &effect[n + 1..]].concat());
        if let Some(part) = parts.find(|part| !effects.contains(part)) {
            let message = format!("the interaction `{}` needs `{}` beside it", effect.join(":"), part.join(":"));
            return Err(invalid(message, format!("write `{}`", effect.join(" * "))));
        }
    }
    effects.sort_by(|a, b| a.len().cmp(&b.len()));
    Ok(effects.into_iter().collect())
}

/// One column's share in a term: that it has one level, or its value as a slope.
#[derive(Clone, Copy)]
struct Part<'a>(&'a Column, Option<u32>);

impl Part<'_> {
    fn name(self) -> String {
        let level = self.1.map(|code| format!("={}", json::plain(&self.0.levels[code as usize])));
        self.0.name.clone() + &level.unwrap_or_default()
    }

    fn value(self, row: usize) -> f64 {
        self.1.map_or(as_number(self.0.get(row)).unwrap_or_default(), |code| {
            f64::from(u8::from(self.0.codes[row] == code))
        })
    }
}

/// A column's parts, and the level that they are compared with.
fn parts<'a>(
    frame: &'a Frame,
    wanted: &RegressionPlan,
    name: &str,
    rows: &[usize],
) -> Result<(Vec<Part<'a>>, Option<u32>), Refusal> {
    let column = frame.column(name).map_err(|refusal| refusal.at("fixed"))?;
    if column.unknown {
        return Ok((Vec::new(), None));
    }
    if let Some(&row) = rows.iter().find(|&&row| column.get(row).is_null()) {
        let message = format!("`{name}` is null for {}", frame.label(row));
        return Err(Refusal::new(RefusalCode::MissingValue, message, "pick the cells that have it with `where`"));
    }
    let is_number = rows.iter().all(|&row| column.get(row).is_number());
    if is_number && column.role != Role::Factor && !wanted.reference.contains_key(name) {
        return Ok((vec![Part(column, None)], None));
    }
    let codes: Vec<_> = frame.split(rows, &[column]).iter().map(|rows| column.codes[rows[0]]).collect();
    let reference =
        wanted.reference.get(name).map_or(Ok(codes[0]), |level| column.find(level)).map_err(|r| r.at("reference"))?;
    if codes.len() < 2 || !codes.contains(&reference) {
        let message = format!("`{name}` has only one level among these cells, or lacks its reference");
        return Err(Refusal::new(RefusalCode::RedundantTerm, message, "take it out of `fixed`, or pick more cells"));
    }
    Ok((
        codes.into_iter().filter(|&code| code != reference).map(|code| Part(column, Some(code))).collect(),
        Some(reference),
    ))
}

pub fn prepare<'a>(frame: &'a Frame, plan: &AnalysisPlan, wanted: &RegressionPlan) -> Result<Job<Regression>, Refusal> {
    let rows = frame.select(wanted.filter.as_deref(), &[])?.remove(0).rows;
    let values = frame.numbers(&wanted.endpoint, rows.clone())?;
    require_binary(frame, values, &rows, "a binomial model", "derive a binary endpoint")?;
    let unit = Unit::new(frame, wanted.random_intercept.as_ref().or(plan.cluster.as_ref()), rows.clone())?;
    if let Some(name) = wanted.reference.keys().find(|name| !columns(wanted).any(|column| column == *name)) {
        return Err(
            invalid(format!("`{name}` is not in `fixed`"), text::suggest(name, columns(wanted))).at("reference")
        );
    }
    let coded = columns(wanted)
        .map(|name| Ok((name, parts(frame, wanted, name, &rows)?)))
        .collect::<Result<IndexMap<_, _>, _>>()?;
    let mut terms: Vec<Vec<Part>> = vec![Vec::new()];
    for effect in effects(wanted).map_err(|refusal| refusal.at("fixed"))? {
        let count =
            effect.iter().map(|name| coded[name].0.len()).fold(1, usize::saturating_mul).saturating_add(terms.len());
        if count > MAX_TERMS || count * rows.len() > MAX_VALUES {
            return Err(invalid(
                "it has more than 200 terms, or 50 million terms times cells",
                "use columns with fewer levels",
            )
            .at("fixed"));
        }
        let cross = |sofar: Vec<Vec<Part<'a>>>, name: &&str| {
            sofar.iter().flat_map(|term| coded[name].0.iter().map(move |&part| [&term[..], &[part]].concat())).collect()
        };
        terms.extend(effect.iter().fold(vec![Vec::new()], cross));
    }
    let name = |term: &Vec<Part>| {
        if term.is_empty() {
            "intercept".into()
        } else {
            term.iter().map(|part| part.name()).collect::<Vec<_>>().join(":")
        }
    };
    let names: Vec<String> = terms.iter().map(name).collect();
    let mut groups = IndexMap::<_, Vec<_>>::new();
    let mut distinct = HashSet::new();
    for &row in &rows {
        let terms: Vec<f64> = terms.iter().map(|term| term.iter().map(|part| part.value(row)).product()).collect();
        distinct.insert((
            frame.tasks[row],
            coded.keys().filter_map(|name| Some(frame.column(name).ok()?.codes[row])).collect::<Vec<_>>(),
        ));
        groups.entry(unit.of(row)).or_default().push(Trial { terms, success: values.get(row) == 1.0 });
    }
    let reference = coded.iter().filter_map(|(name, (parts, code))| {
        Some((name.to_string(), parts.first()?.0.levels[(*code)? as usize].clone()))
    });
    let regression = Regression {
        warnings: Vec::new(),
        name: wanted.name.clone(),
        endpoint: wanted.endpoint.clone(),
        filter: wanted.filter.clone(),
        method: wanted.method,
        reference: reference.collect(),
        random_intercept: unit.name().unwrap_or("task".into()),
        cells: rows.len() as u64,
        groups: groups.len() as u64,
        repeats: distinct.len() < rows.len(),
        converged: false,
        problem: None,
        group_sd: None,
        terms: Vec::new(),
    };
    let model = Model::new(groups.into_values().collect()).expect("a selection has cells, and all have the same terms");
    if let Some(term) = model.redundant_term() {
        let message = format!("the term `{}` follows from the terms before it", names[term]);
        return Err(Refusal::new(
            RefusalCode::RedundantTerm,
            message,
            "take one of those columns or interactions out of `fixed`; a slope that varies little for its size must be centred",
        ));
    }
    let alpha = plan.alpha;
    Ok(Box::new(move || fit(regression, &model, names, alpha)))
}

fn fit(regression: Regression, model: &Model, names: Vec<String>, alpha: f64) -> Regression {
    let fitted = match regression.method {
        _ if regression.groups < 2 => Err("a random intercept needs at least two groups"),
        Method::Laplace => model.laplace(),
        Method::Variational => model.variational(),
    };
    // A fit is iterated only to so many digits.
    let z = stats::normal_quantile(alpha / 2.0);
    let round = |value| stats::significant(value, 7);
    let term = |(term, (&estimate, &sd)): (String, (&f64, &f64))| {
        let [odds_ratio, ci_low, ci_high] = [0.0, -z, z].map(|sds| round(libm::exp(estimate + sds * sd)).min(f64::MAX));
        Term { term, estimate: round(estimate), sd: round(sd), odds_ratio, ci_low, ci_high }
    };
    match fitted {
        Ok(fit) => {
            let terms = names.into_iter().zip(fit.estimates.iter().zip(&fit.errors)).map(term).collect();
            Regression { converged: true, group_sd: Some(round(fit.group_sd)), terms, ..regression }
        }
        Err(problem) => Regression { problem: Some(problem.into()), ..regression },
    }
}
