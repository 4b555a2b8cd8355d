//! Giving the missing cells the values at which one result is lowest or highest.

use crate::analysis::{
    Contrast, Job, Refusal, Summary, contrast,
    frame::{Frame, Gap, Role},
    missing, sql, summary,
};
use crate::direction;
use sealrun_core::{
    json,
    plan::{AnalysisPlan, ContrastPlan, Plan, SummaryPlan},
    text,
};

/// Why a result has no bounds.
pub enum Obstacle {
    /// Nothing limits the values of this column.
    NoRange(String),
    /// It picks or groups its cells by this column, in which a missing cell has no value.
    PicksBy(String),
    /// It divides by this column, which could be negative.
    Divides(String),
    /// Labels correct it, and a missing cell has none.
    Corrected,
    /// It is neither a summary nor a contrast.
    Kind,
}

impl Obstacle {
    pub fn cause(&self, result: &str) -> String {
        let why = match self {
            Self::NoRange(column) => format!("a missing cell could have any value in `{column}`"),
            Self::PicksBy(column) => {
                format!("it picks or groups cells by `{column}`, which is unknown for a missing cell")
            }
            Self::Divides(column) => format!("it divides by `{column}`, whose range has negative values"),
            Self::Corrected => "labels correct it, and they say nothing of a missing cell".into(),
            Self::Kind => "only summaries and contrasts have any".into(),
        };
        format!("no bounds for `{result}`: {why}")
    }

    pub fn remedy(&self) -> String {
        match self {
            Self::NoRange(column) => {
                format!(
                    "state its least and greatest possible value with `--range {}=LOW,HIGH`",
                    text::shell_quote(column)
                )
            }
            _ => "it needs the missing cells, or a `missing` rule in another analysis, given with --plan".into(),
        }
    }
}

/// The outer error is a fault of the plan or of the cells, which refuses the whole analysis.
type Bounded<T> = Result<Result<T, Obstacle>, Refusal>;

/// The unknown values of one column.
struct Unknown {
    column: usize,
    rows: Vec<usize>,
    /// The codes of its range's two ends.
    ends: [u32; 2],
    can_be_negative: bool,
}

pub struct Extremes<'a> {
    /// Its unknown values are overwritten for each result in turn.
    frame: Frame,
    /// The rows of each column whose values are unknown.
    unknown: Vec<Vec<usize>>,
    plan: &'a AnalysisPlan,
    study: &'a Plan,
}

impl<'a> Extremes<'a> {
    pub fn new(frame: Frame, plan: &'a AnalysisPlan, study: &'a Plan) -> Self {
        let missing: Vec<_> = (0..frame.len()).filter(|&row| frame.gaps[row].is_some()).collect();
        let mut unknown: Vec<Vec<usize>> = Vec::new();
        for column in &frame.columns {
            // What a failed cell spent is not what it would have spent.
            let is_outcome = depends_on_outcome(&frame, plan, &column.name);
            let is_lost = |row: usize| is_outcome && matches!(frame.gaps[row], Some(Gap::Absent | Gap::Failed));
            // `iif(score > 0.5, 1, 0)` gives 0 for a missing score, and that 0 is no more known than the score.
            let sources: Vec<_> = sources(&frame, plan, &column.name).filter_map(|index| unknown.get(index)).collect();
            let reads_unknown = |row: usize| sources.iter().any(|rows| rows.binary_search(&row).is_ok());
            let is_unknown = |&row: &usize| {
                (!column.is_design() && (column.get(row).is_null() || is_lost(row))) || reads_unknown(row)
            };
            let rows = missing.iter().copied().filter(is_unknown).collect();
            unknown.push(rows);
        }
        Self { unknown, frame, plan, study }
    }

    /// The jobs of all groups, at each corner of the ranges. A ratio has four corners, and any other summary two.
    pub fn of_summary(&mut self, wanted: &SummaryPlan, name: &str) -> Bounded<Vec<Vec<Job<Summary>>>> {
        let cluster = wanted.cluster.as_ref().or(self.plan.cluster.as_ref());
        if let Some(obstacle) = self.picking(wanted.filter.as_deref(), wanted.by.iter().chain(cluster)) {
            return Ok(Err(obstacle));
        }
        if wanted.corrected_by.is_some() {
            return Ok(Err(Obstacle::Corrected));
        }
        let mut unknowns = Vec::new();
        for column in std::iter::once(&wanted.endpoint).chain(&wanted.per) {
            match self.unknown_in(column, wanted.filter.as_deref(), |_, _| true)? {
                Ok(Some(it)) if it.can_be_negative && wanted.per.as_ref() == Some(column) => {
                    return Ok(Err(Obstacle::Divides(column.clone())));
                }
                Ok(unknown) => unknowns.extend(unknown),
                Err(obstacle) => return Ok(Err(obstacle)),
            }
        }
        let mut corners = Vec::new();
        for corner in 0..1usize << unknowns.len() {
            for (n, unknown) in unknowns.iter().enumerate() {
                self.fill(unknown, |_, _| (corner >> n) & 1);
            }
            corners.push(summary::prepare(&self.frame, self.plan, wanted, name)?);
        }
        Ok(Ok(corners))
    }

    /// The job of the lowest difference, and that of the highest.
    pub fn of_contrast(&mut self, wanted: &ContrastPlan) -> Bounded<Vec<Job<Contrast>>> {
        let cluster = wanted.cluster.as_ref().or(self.plan.cluster.as_ref());
        if let Some(obstacle) = self.picking(wanted.filter.as_deref(), cluster.into_iter()) {
            return Ok(Err(obstacle));
        }
        if wanted.corrected_by.is_some() {
            return Ok(Err(Obstacle::Corrected));
        }
        let factor = contrast::factor(&self.frame, &wanted.factor)?;
        let sides = [factor.find(&wanted.left)?, factor.find(&wanted.right)?];
        let factor = self.frame.index(&wanted.factor)?;
        let side = |frame: &Frame, row: usize| sides.iter().position(|&code| code == frame.columns[factor].codes[row]);
        let is_compared = |frame: &Frame, row| side(frame, row).is_some();
        let unknown = match self.unknown_in(&wanted.endpoint, wanted.filter.as_deref(), is_compared)? {
            Ok(unknown) => unknown,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        let mut cases = Vec::new();
        for left_end in [0, 1] {
            if let Some(unknown) = &unknown {
                self.fill(unknown, |frame, row| if side(frame, row) == Some(0) { left_end } else { 1 - left_end });
            }
            cases.push(contrast::prepare(&self.frame, self.plan, wanted)?);
        }
        Ok(Ok(cases))
    }

    /// The obstacle, if a filter or a grouping reads an unknown value.
    fn picking<'n>(&self, filter: Option<&str>, groups: impl Iterator<Item = &'n String>) -> Option<Obstacle> {
        let mut names = filter.into_iter().flat_map(sql::names).chain(groups.cloned());
        names.find(|name| self.frame.index(name).is_ok_and(|n| !self.unknown[n].is_empty())).map(Obstacle::PicksBy)
    }

    /// The unknown values of a column among the cells that a result reads, if it reads any.
    fn unknown_in(
        &mut self,
        name: &str,
        filter: Option<&str>,
        is_read: impl Fn(&Frame, usize) -> bool,
    ) -> Bounded<Option<Unknown>> {
        let column = self.frame.index(name)?;
        let rows = self.unknown[column].iter().copied().filter(|&row| is_read(&self.frame, row));
        let rows = self.frame.filtered(rows.collect(), filter)?;
        if rows.is_empty() {
            return Ok(Ok(None));
        }
        let Some(range) = missing::range(&self.frame, self.plan, name).or_else(|| judged_range(self.study, name))
        else {
            return Ok(Err(Obstacle::NoRange(name.to_owned())));
        };
        // With both ends among its levels from the start, the column gets the same default methods in every case.
        let ends = range.map(|end| self.frame.columns[column].code(json::number(end)));
        Ok(Ok(Some(Unknown { column, rows, ends, can_be_negative: range[0] < 0.0 })))
    }

    /// `end` gives 0 for a row that gets its range's least value, and 1 for the greatest.
    fn fill(&mut self, unknown: &Unknown, end: impl Fn(&Frame, usize) -> usize) {
        for &row in &unknown.rows {
            self.frame.columns[unknown.column].codes[row] = unknown.ends[end(&self.frame, row)];
        }
    }
}

/// The index of each column that a derived column reads. They all come before it.
fn sources<'a>(frame: &'a Frame, plan: &AnalysisPlan, name: &str) -> impl Iterator<Item = usize> + use<'a> {
    let expression = direction::declared(plan, name).and_then(|endpoint| endpoint.sql.as_deref());
    let names = expression.map(sql::names).unwrap_or_default();
    names.into_iter().filter_map(|name| frame.index(&name).ok())
}

/// Whether only running a cell tells its value in this column. A derived column reads only those before it.
fn depends_on_outcome(frame: &Frame, plan: &AnalysisPlan, name: &str) -> bool {
    let mut outcomes = Vec::new();
    let is_outcome =
        |name: &str, outcomes: &[&String]| match direction::declared(plan, name).and_then(|it| it.sql.as_ref()) {
            Some(_) => outcomes.iter().any(|known| known.eq_ignore_ascii_case(name)),
            None => frame.column(name).is_ok_and(|column| {
                matches!(column.role, Role::Score { .. } | Role::Measure)
                    || ["status", "serving_host"].contains(&&*column.name)
            }),
        };
    if direction::declared(plan, name).is_some_and(|endpoint| endpoint.sql.is_some()) {
        for (derived, text) in plan.endpoints.iter().filter_map(|(name, endpoint)| Some((name, endpoint.sql.as_ref()?)))
        {
            if sql::names(text).iter().any(|read| is_outcome(read, &outcomes)) {
                outcomes.push(derived);
            }
        }
    }
    is_outcome(name, &outcomes)
}

/// The least and the greatest score that the judge of this name can give.
fn judged_range(study: &Plan, name: &str) -> Option<[f64; 2]> {
    let scorers = study.setups.iter().flat_map(|setup| &setup.scorers);
    let own = scorers.filter(|it| it.kind.is_judged() && it.columns().iter().any(|it| it.eq_ignore_ascii_case(name)));
    own.filter_map(|scorer| scorer.kind.range()).reduce(|[low, high], [least, most]| [low.min(least), high.max(most)])
}
