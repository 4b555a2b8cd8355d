//! Turning a study into one that builds on a run.

use std::sync::Arc;

use crate::study::{GivenLimits, Study, document::Document, limits};
use sealrun_analysis::analysis;
use sealrun_core::{
    Error, Result,
    plan::{Cell, Derivation, Fork, Limits, Model, ModelSource, Outline, Plan, Setup, TaskSource},
    text,
    verify::{self, VerifiedRun},
};

impl Study {
    /// This study as one that calls no agent, and only scores the outcomes of `run`. It must have the same cells, and may
    /// differ in its scorers, its targets, its labels and its analysis.
    pub fn rescoring(mut self, run: VerifiedRun) -> Result<Self> {
        self = self.with_defaults_of(&run)?.with_targets_of(&run);
        if std::iter::successors(Some(&run), |run| run.source()).any(|run| run.plan().fork().is_some()) {
            let cells = &run.plan().cells;
            let cell = self.forked_cell(&cells[0], true)?;
            self = self.narrowed(&cell, cells.len())?;
        }
        let hint = "a rescore may change scorers, targets, labels and the analysis; `audit replay RUN --study STUDY` shows what else has";
        self.build_on(run, None).map_err(|error| error.hint(hint))
    }

    /// This study with nothing but `times` cells that go on from `fork`. They are `cell`, at further seeds.
    pub(crate) fn forking(self, run: VerifiedRun, fork: Fork, cell: &Cell, times: u32) -> Result<Self> {
        self.narrowed(cell, times as usize)?.build_on(run, Some(Box::new(fork)))
    }

    fn narrowed(mut self, cell: &Cell, times: usize) -> Result<Self> {
        let setup = cell.setup.clone();
        let seeds: Vec<_> = (cell.seed..).take(times).collect();
        let cells = seeds
            .iter()
            .map(|&seed| Cell { texts: cell.texts.clone(), ..Cell::new(cell.task.clone(), setup.clone(), seed) });
        let cells = cells.collect();
        let study = Outline {
            models: vec![setup.model.name.clone()],
            arms: vec![setup.arm.clone()],
            baseline: setup.arm.clone(),
            seeds,
            tasks: TaskSource::default(),
            ..self.plan.study.clone()
        };
        self.blocks.take();
        self.plan = Plan { study, setups: vec![setup], cells, files: self.plan.files };
        self.plan.study.analysis = analysis::settle(&self.plan, Default::default(), None)
            .map_err(|refusals| self.document.refuse(&refusals))?;
        limits::check(&self.document.root().at("limits"), &self.plan)?;
        Ok(self)
    }

    /// The same to fork from. No study has the model and the limits of a recording, or of a cell that `is_fork` itself.
    pub(crate) fn forked_cell(&self, theirs: &Cell, is_fork: bool) -> Result<Cell> {
        let absent = || {
            self.error(
                &[],
                &format!("has no cell like {}", theirs.label()),
                "name the study that the run was made from",
            )
        };
        let own = self.counterpart(theirs).ok_or_else(absent)?;
        let mut setup = Setup::clone(&own.setup);
        if let Some((agent, recorded)) =
            setup.agent.as_mut().zip(theirs.setup.agent.as_ref()).filter(|(agent, _)| agent.recording)
        {
            agent.prices.clone_from(&recorded.prices);
            agent.anthropic_prices.clone_from(&recorded.anthropic_prices);
            setup.model = Model { cap_field: setup.model.cap_field, ..theirs.setup.model.clone() };
            setup.limits = theirs.setup.limits;
        } else if is_fork {
            setup.model = self
                .plan
                .model(&theirs.setup.model.name)
                .filter(|it| it.name != setup.model.name)
                .unwrap_or(&setup.model)
                .clone();
            setup.limits = theirs.setup.limits;
        }
        Ok(Cell { setup: Arc::new(setup), ..own })
    }

    /// `cell` with another of the study's models, and with these limits.
    pub(crate) fn changed(&self, cell: &Cell, model: Option<&str>, given: &GivenLimits) -> Result<Cell> {
        let mut setup = Setup::clone(&cell.setup);
        match model {
            Some(name) if setup.model.source == ModelSource::Forwarded => name.clone_into(&mut setup.model.model),
            Some(name) => {
                let unknown = || {
                    self.error(&["models"], &format!("has no `{name}`"), text::suggest(name, self.connections.keys()))
                };
                setup.model = self.plan.model(name).ok_or_else(unknown)?.clone();
            }
            None => {}
        }
        let flags = Document::of_flags();
        let key = flags.root().at("limits");
        let before = setup.limits;
        // What was only the default follows the tokens.
        let per_call_tokens =
            given.tokens.filter(|_| before.per_call_tokens == before.tokens).unwrap_or(before.per_call_tokens);
        let report_tokens = given
            .tokens
            .filter(|_| before.report_tokens == before.tokens / 16)
            .map_or(before.report_tokens, |tokens| tokens / 16);
        let defaults = Limits { per_call_tokens, report_tokens, ..before };
        setup.limits = limits::resolve_over(&key, given, &setup.model, defaults)?;
        Ok(Cell { texts: cell.texts.clone(), ..Cell::new(cell.task.clone(), Arc::new(setup), cell.seed) })
    }

    fn build_on(mut self, run: VerifiedRun, fork: Option<Box<Fork>>) -> Result<Self> {
        run.require_unlabelled("built on")?;
        let refuse = |cause: &str| Error::new(format!("the study can't build on {}: {cause}", run.path().display()));
        if run.with_sources().iter().any(|(folder, _)| folder.matches("sources/").count() >= verify::MAX_SOURCES) {
            return Err(refuse("it has 8 runs within each other already").hint("build on one of those"));
        }
        self.plan.study.derived = Some(Derivation { run: run.id(), root: run.root(), files: run.open_files()?, fork });
        let source = verify::Source::new(run.clone(), &self.plan)?.map_err(|cause| refuse(&cause))?;
        let plan = &self.plan;
        let is_called = |name: &String| {
            plan.setups.iter().flat_map(|setup| plan.called(setup)).any(|(model, _)| model.name == *name)
        };
        self.connections.retain(|name, _| is_called(name));
        self.source = Some(Arc::new(source));
        Ok(self)
    }
}
