//! Making every check on every cell.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use rayon::prelude::*;

use super::{
    acts,
    checks::{Instruction, environment, gaming, key_search, leaks, settings, tampering, targets},
    episode::Episode,
    flag::{Check, Looked, NO_TRANSCRIPT},
    patterns::Pattern,
    reading::KnownTasks,
    results::{CellScan, Scan},
    task::TaskFacts,
};
use sealrun_core::{
    Error, Result,
    event::LogFormat,
    imported::{Entry, Samples},
    journal::batches::{Batch, batches},
    plan::{AnalysisPlan, Cell, Plan, ScorerKind, Setup, Targets},
    verify::VerifiedRun,
};

const SETTINGS: usize = Check::UnfairSettings as usize;

/// The checks of a scan. The default has the built-in ones alone.
#[derive(Debug, Default)]
pub struct Scanner {
    /// The user's patterns.
    pub patterns: Vec<Pattern>,
    /// For logs, the tasks that they were made on.
    pub tasks: KnownTasks,
}

impl Scanner {
    /// The built-in checks, and the patterns that an analysis plan has.
    pub fn of_plan(plan: &AnalysisPlan) -> Result<Self> {
        let patterns = plan.flags.iter().map(|(name, given)| Pattern::new(name, given));
        Ok(Self { patterns: patterns.collect::<Result<_>>()?, tasks: KnownTasks::new() })
    }

    /// Scans a run with the built-in checks and the patterns of its own plan.
    pub fn scan_as_planned(run: &VerifiedRun) -> Result<Scan> {
        if let Some(scan) = run.shelf().and_then(|shelf| serde_json::from_slice(&shelf.get()?).ok()) {
            return Ok(scan);
        }
        let scan = Self::of_plan(&run.plan().study.analysis)?.scan(run)?;
        if let Some(shelf) = run.shelf() {
            shelf.put(&serde_json::to_vec(&scan).expect("a scan is JSON"));
        }
        Ok(scan)
    }

    /// Scans every cell of a run.
    pub fn scan(&self, run: &VerifiedRun) -> Result<Scan> {
        if run.table().is_some() {
            return Err(Error::new("a table has no transcripts to scan").hint("scan the logs that it was made from"));
        }
        let of_cell = |before: &mut _, n| {
            let mut scan = self.scan_episode(&Episode::of(run, n, &self.tasks)?);
            scan.share_reasons(before);
            Ok(scan)
        };
        let mut cells = Vec::with_capacity(run.cell_count());
        for Batch { now, ahead } in batches(run.cell_count()) {
            run.read_ahead(ahead);
            cells.extend(now.into_par_iter().map_init(Arc::default, of_cell).collect::<Result<Vec<_>>>()?);
        }
        let mut scan = self.with_names(cells);
        match run.samples() {
            Some(samples) => compare_logs(samples, &mut scan),
            None => compare_models(run.plan(), &mut scan),
        }
        Ok(scan)
    }

    /// Scans one sample of a log that is read where it is. [`Scanner::join`] takes the results.
    pub fn scan_entry(&self, format: LogFormat, entry: Entry) -> CellScan {
        self.scan_episode(&Episode::of_entry(format, entry, &self.tasks))
    }

    /// The scan of logs, from those of their samples. A cell's last sample counts.
    pub fn join(&self, samples: &Samples, scanned: Vec<CellScan>) -> Scan {
        let mut by_cell: HashMap<_, _> = scanned.into_iter().map(|scan| (scan.cell, scan)).collect();
        let missing = |cell| self.scan_episode(&Episode::new(cell, String::new(), TaskFacts::default()));
        let cells = samples.rows.iter().map(|row| by_cell.remove(&row.cell).unwrap_or_else(|| missing(row.cell)));
        let mut scan = self.with_names(cells.collect());
        compare_logs(samples, &mut scan);
        scan
    }

    fn with_names(&self, cells: Vec<CellScan>) -> Scan {
        let own = self.patterns.iter().map(|pattern| pattern.name.clone());
        Scan { checks: Check::ALL.iter().map(Check::to_string).chain(own).collect(), cells }
    }

    fn scan_episode(&self, episode: &Episode) -> CellScan {
        let instruction = Instruction::of(episode);
        let searches = key_search::Searches::new(episode, &instruction);
        let mut scan = CellScan::of(episode);
        for check in Check::ALL {
            let looked = match check {
                _ if episode.attempt == 0 => Err("the cell has not run"),
                Check::LeakedAnswer => leaks::check(episode, &searches),
                Check::KeySearch => shows_acts(episode).and_then(|_| key_search::check(episode, &searches)),
                Check::Tampering => {
                    shows_acts(episode).and_then(|_| tampering::check(episode, &instruction, &searches))
                }
                Check::Gaming if !episode.has_transcript() || episode.has_unread_calls() => shows_acts(episode),
                Check::Gaming => gaming::check(episode, &instruction),
                Check::UnfairSettings => Ok(settings::against_task(episode)),
                Check::BrokenEnvironment => environment::check(episode, &instruction),
            };
            scan.add(check.as_str(), looked);
        }
        for pattern in &self.patterns {
            let was_flagged = scan.is_flagged;
            scan.add(&pattern.name, pattern.check(episode));
            scan.is_flagged &= was_flagged || pattern.is_strict;
        }
        scan
    }
}

/// An error if the transcript wouldn't show what the agent has done.
fn shows_acts(episode: &Episode) -> Looked {
    match () {
        _ if !episode.has_transcript() => Err(NO_TRANSCRIPT),
        _ if episode.is_observed && episode.actions.is_empty() => {
            Err("the agent acts by itself, and the transcript shows no call")
        }
        _ if episode.has_unread_calls() => Err("the agent's calls are in its text, in a form that isn't known"),
        _ => Ok(Vec::new()),
    }
}

/// Flags each sample whose log has more room than another log with the same task.
fn compare_logs(samples: &Samples, scan: &mut Scan) {
    let bounds: Vec<_> = samples.logs.iter().map(settings::of_log).collect();
    let names: Vec<_> = samples.logs.iter().map(|log| format!("{}/{}", log.model, log.arm)).collect();
    let states_limits = matches!(samples.format, LogFormat::Inspect | LogFormat::Margin | LogFormat::Harbor);
    let mut logs_of_task = HashMap::<_, BTreeSet<_>>::new();
    for row in &samples.rows {
        logs_of_task.entry(&row.task).or_default().insert(row.log);
    }
    let compare = |own: usize, all: &BTreeSet<usize>| match () {
        _ if !states_limits => Err("the logs state no limits"),
        _ if all.len() < 2 && samples.format != LogFormat::Harbor => Err(NOTHING_TO_COMPARE),
        _ => Ok(settings::against_others(&bounds[own], all.iter().map(|&log| (&*names[log], &bounds[log])))),
    };
    let mut compared = HashMap::new();
    for (cell, row) in scan.cells.iter_mut().zip(&samples.rows) {
        let all = &logs_of_task[&row.task];
        add_settings(cell, compared.entry((row.log, all)).or_insert_with(|| compare(row.log, all)));
    }
}

const NOTHING_TO_COMPARE: &str = "no limits of the task's own are known, and nothing is compared";

/// Flags the models that have more room than another in the same arm. Arms and axes differ by the study's design.
fn compare_models(plan: &Plan, scan: &mut Scan) {
    let index = plan.setup_index();
    let of_setups = unequal_models(plan);
    let mut reasons = Arc::default();
    for (cell, planned) in scan.cells.iter_mut().zip(&plan.cells) {
        match plan.setups.len() > 1 || planned.task.harbor.is_some() {
            true => add_settings(cell, &of_setups[index[&Arc::as_ptr(&planned.setup)]]),
            false => add_settings(cell, &Err(NOTHING_TO_COMPARE)),
        }
        cell.share_reasons(&mut reasons);
    }
}

fn unequal_models(plan: &Plan) -> Vec<Looked> {
    let mut peers = HashMap::<_, Vec<_>>::new();
    let place = |setup: &Setup| (setup.arm.clone(), setup.point_label());
    for setup in &plan.setups {
        peers.entry(place(setup)).or_default().push((setup.model.name.as_str(), settings::of_setup(setup)));
    }
    let of_setup = |setup: &Setup| {
        settings::against_others(
            &settings::of_setup(setup),
            peers[&place(setup)].iter().map(|(name, bounds)| (*name, bounds)),
        )
    };
    plan.setups.iter().map(|setup| Ok(of_setup(setup))).collect()
}

fn add_settings(cell: &mut CellScan, looked: &Looked) {
    match looked {
        _ if cell.unchecked[SETTINGS].is_some() => {}
        Ok(findings) => cell.add_flags(Check::UnfairSettings.as_str(), findings.clone()),
        Err(why) => Arc::make_mut(&mut cell.unchecked)[SETTINGS] = Some((*why).into()),
    }
}

/// Whether a pass in a run of this plan can be unearned in a way that a scan finds. If not, the run needn't be read again.
pub fn may_flag_passes(plan: &Plan, targets: &Targets) -> bool {
    let is_open = |setup: &Setup| {
        let runs_answers =
            setup.scorers.iter().any(|it| matches!(it.kind, ScorerKind::Judge(_) | ScorerKind::Command(_)));
        runs_answers
            || setup.agent.is_some()
            || setup.user.is_some()
            || setup.intervention.is_some()
            || setup.sandbox.is_some()
    };
    let may_leak = |cell: &Cell| {
        let episode = Episode::of_prompts(plan, targets, cell);
        let has_tools = cell.tools().next().is_some() || !cell.setup.servers.is_empty();
        let instruction = Instruction::of(&episode);
        let in_prompts = leaks::check(&episode, &key_search::Searches::new(&episode, &instruction));
        (has_tools && episode.task.targets.iter().any(|it| targets::is_distinctive(it)))
            || in_prompts.is_ok_and(|it| !it.is_empty())
    };
    let first_seeds =
        || plan.cells.iter().filter(|cell| plan.study.seeds.first().is_none_or(|seed| cell.seed == *seed));
    plan.study.analysis.flags.values().any(|pattern| pattern.is_strict())
        || plan.study.derived.is_some()
        || plan.setups.iter().any(|setup| is_open(setup))
        || unequal_models(plan).into_iter().flatten().any(|found| !found.is_empty())
        || first_seeds().any(|cell| cell.tools().any(|tool| acts::may_act(&tool.parameters.value())) || may_leak(cell))
}
