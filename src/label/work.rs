//! The cells that are to be labelled, and the labels that they have so far.

use std::{
    collections::HashMap,
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
};

use indexmap::IndexMap;

use super::progress::{Line, Progress};
use sealrun_analysis::analysis::{self, CellName, Refusal};
use sealrun_core::{
    Error, Result,
    labels::{self, CellLabels, LabelFile, Rater, RaterKind},
    plan::{AnalysisPlan, CellId, LabelPlan},
    verify::{MAX_SOURCES, VerifiedRun},
};

/// The name of a sample that the run's plan doesn't have.
const UNPLANNED: &str = "rated";

/// One question about one cell.
pub struct Item {
    pub sample: String,
    pub cell: CellId,
    /// The cell's index in the run.
    pub index: usize,
}

/// A run that is being labelled.
pub struct Work {
    pub run: VerifiedRun,
    /// Each with its defaults written out.
    pub samples: IndexMap<String, LabelPlan>,
    /// Each sample's cells in the order of their tickets, which is random.
    pub items: Vec<Item>,
    is_planned: bool,
    progress: Mutex<Progress>,
}

fn refused(refusals: Vec<Refusal>) -> Error {
    let first = &refusals[0];
    Error::new(format!("the run can't be labelled: {}", first.message)).hint(&first.hint)
}

impl Work {
    /// `asked` is a sample for a run whose plan has none. The file at `progress` remembers it.
    pub fn open(run: VerifiedRun, progress: &Path, asked: Option<LabelPlan>) -> Result<Self> {
        check(&run)?;
        let mut progress = Progress::open(progress, &run)?;
        let planned = analysis::planned(&run).map_err(refused)?;
        let is_planned = !planned.labels.is_empty();
        let plan = match (is_planned, asked.or(progress.sample.clone())) {
            (true, None) => planned,
            (true, Some(_)) => return Err(Error::new("the run's plan has fixed its sample").hint("leave out --cells")),
            (false, Some(sample)) => {
                analysis::planned_with_sample(&run, UNPLANNED, sample, RaterKind::Person).map_err(refused)?
            }
            (false, None) => {
                let hint = "choose one now with --cells N, which is stamped as not preregistered; a study fixes it under [analysis.labels]";
                return Err(Error::new("the run's plan has no sample to label").hint(hint));
            }
        };
        analysis::check_samples(&run, &plan).map_err(refused)?;
        if !is_planned {
            remember(&mut progress, &plan.labels[UNPLANNED])?;
        }
        let drawn = labels::draw(run.root(), run.scored_cells());
        let indexes: HashMap<_, _> = CellName::all(&run).map(|name| name.id).zip(0..).collect();
        let mut items = Vec::new();
        for (name, sample) in &plan.labels {
            let item = |cell: &CellId| Item { sample: name.clone(), cell: *cell, index: indexes[cell] };
            items.extend(drawn.iter().take(sample.cells as usize).map(item));
        }
        Ok(Self { run, samples: plan.labels, items, is_planned, progress: Mutex::new(progress) })
    }

    pub fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn sample_of(&self, item: &Item) -> &LabelPlan {
        &self.samples[&item.sample]
    }

    /// A rater's label of each item.
    pub fn labels_of(&self, rater: &str, kind: RaterKind) -> Result<Vec<Option<f64>>> {
        let mut progress = self.progress();
        progress.refresh()?;
        let rater = progress.rater(rater, kind)?;
        Ok(self.items.iter().map(|item| label_of(rater?, item)).collect())
    }

    /// Saves a rater's labels of these items.
    pub fn record(&self, rater: &str, kind: RaterKind, labels: &[(&Item, f64)]) -> Result<()> {
        let line = |&(item, label): &(&Item, f64)| match self.sample_of(item).allows(label) {
            true => Ok(Line::Label { rater: rater.into(), kind, sample: item.sample.clone(), cell: item.cell, label }),
            false => Err(Error::new(format!("{label} is not one of the labels that can be given"))),
        };
        self.progress().add(labels.iter().map(line).collect::<Result<_>>()?)
    }

    /// Each rater's labels of the items, in the items' order, so that nothing tells when one was given or changed.
    pub fn raters(&self) -> Result<Vec<Rater>> {
        let mut progress = self.progress();
        progress.refresh()?;
        let own = |rater: &Rater| {
            let mut labels = IndexMap::<_, CellLabels>::new();
            for (item, label) in self.items.iter().filter_map(|item| Some((item, label_of(rater, item)?))) {
                labels.entry(item.sample.clone()).or_default().0.insert(item.cell.to_string(), label);
            }
            (!labels.is_empty()).then(|| Rater { name: rater.name.clone(), kind: rater.kind, labels })
        };
        Ok(progress.raters.values().filter_map(own).collect())
    }

    /// How many labels are of cells that the sample had before it was made smaller.
    pub fn labels_beyond_the_sample(&self) -> Result<usize> {
        let count = |rater: &Rater| rater.labels.values().map(|labels| labels.0.len()).sum::<usize>();
        let within: usize = self.raters()?.iter().map(count).sum();
        Ok(self.progress().raters.values().map(count).sum::<usize>() - within)
    }

    /// What is to be sealed, if the samples are whole.
    pub fn finished(&self) -> Result<LabelFile> {
        let file = LabelFile { analysis: None, raters: self.raters()? };
        if let Some(flaw) = file.flaw(&self.samples, &labels::draw(self.run.root(), self.run.scored_cells())) {
            let hint = "label the rest: a sample with gaps is no longer random";
            return Err(Error::new(format!("the labels can't be sealed: {flaw}")).hint(hint));
        }
        let analysis = (!self.is_planned).then(|| self.unplanned_analysis(&file)).transpose()?;
        Ok(LabelFile { analysis, ..file })
    }

    /// People's labels correct the results, or a model's if there are no others.
    fn unplanned_analysis(&self, file: &LabelFile) -> Result<AnalysisPlan> {
        let kind = file.raters.iter().map(|rater| rater.kind).min().unwrap_or(RaterKind::Person);
        analysis::planned_with_sample(&self.run, UNPLANNED, self.samples[UNPLANNED].clone(), kind).map_err(refused)
    }
}

fn label_of(rater: &Rater, item: &Item) -> Option<f64> {
    rater.labels.get(&item.sample)?.0.get(&item.cell.to_string()).copied()
}

fn check(run: &VerifiedRun) -> Result<()> {
    run.require_whole("labelled")?;
    run.require_unlabelled("labelled again")?;
    let depth = run.with_sources().iter().map(|(folder, _)| folder.matches("sources/").count()).max();
    let (cause, hint) = match () {
        _ if run.table().is_some() => {
            ("a table has no transcripts", "give it a column of labels, and name that as `corrected_by`")
        }
        _ if !run.is_closed() => {
            ("its sample is drawn only once it is closed", "finish it, or give up the rest with `audit close`")
        }
        _ if run.targets().are_withheld() => ("this copy withholds its targets", "label the whole run"),
        _ if run.scored() < 2 => ("it has fewer than two scored cells", "`audit cells RUN` shows them"),
        _ if depth >= Some(MAX_SOURCES) => ("it has 8 runs within each other already", "label one of those"),
        _ => return Ok(()),
    };
    Err(Error::new(format!("the run can't be labelled: {cause}")).hint(hint))
}

/// Keeps an unplanned sample for later commands. Labels stand if only its size changes, since a larger sample begins with a smaller one.
fn remember(progress: &mut Progress, sample: &LabelPlan) -> Result<()> {
    match &progress.sample {
        Some(known) if known == sample => Ok(()),
        Some(known)
            if !progress.raters.is_empty() && *known != (LabelPlan { cells: known.cells, ..sample.clone() }) =>
        {
            let error = Error::new("these labels answer another question").at(progress.path(), None);
            Err(error.hint("give the options that they began with, or another file with --progress"))
        }
        _ => progress.add(vec![Line::Sample(sample.clone())]),
    }
}
