//! What is compared: the sides of a run, or of some logs.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use crate::analysis::{
    self, Levels, Refusal, RefusalCode, SampleTable,
    frame::{Column, Frame, Role},
};
use crate::{
    direction,
    scan::{CellScan, Scan},
};
use sealrun_core::{
    Error, Result,
    imported::{Formula, Pooled, Reduced, Samples, Statistic},
    journal::Digest,
    json,
    plan::{AnalysisPlan, Better, Cell},
    text,
    verify::{Stamp, StampCode, VerifiedRun},
};

/// What of a task is compared by its hash.
pub(super) const CONTENT: [&str; 4] = ["input", "target", "prompt", "files and tools"];

/// A run, or the logs at one path.
#[derive(Debug, Clone)]
pub struct Scores {
    pub(super) name: String,
    pub(super) frame: Frame,
    pub(super) sides: Vec<Side>,
    /// For each cell, its hashes in the order of [`CONTENT`].
    pub(super) content: Vec<[Option<[u8; 8]>; 4]>,
    /// For each cell of a log, the hash of its replies and scores.
    pub(super) outcomes: Vec<Option<[u8; 8]>>,
    /// For each cell, whether it is a flagged pass, if it was scanned and that is known.
    pub(super) flagged_passes: Vec<Option<bool>>,
    /// A run's analysis, which may give ranges and clusters.
    pub(super) plan: AnalysisPlan,
    pub(super) stamps: Vec<Stamp>,
    /// What to say of each score of a log that has another name here.
    pub(super) renamings: Vec<String>,
    /// The user has left some of its sides out.
    pub(super) picked: bool,
}

/// One model in one arm, at one point of a grid or on one benchmark.
#[derive(Debug, Clone, Default)]
pub(super) struct Side {
    /// The levels that tell it from the source's others.
    pub name: String,
    pub levels: Levels,
    /// Each task's cells.
    pub tasks: IndexMap<String, Vec<usize>>,
    pub settings: IndexMap<String, Value>,
    /// Samples that its log counts and doesn't name.
    pub unlisted: u64,
    /// The directions that its plan or its log records. None says that the score has no known one, whatever its name.
    pub better: HashMap<String, Option<Better>>,
    pub pooled: Vec<Pooled>,
    /// Each figure of its log that joins a task's epochs otherwise than by their mean, under its name here.
    pub reduced: IndexMap<String, Reduced>,
    /// Why a gate must not pass it, whatever its scores are.
    pub unfinished: Option<Refusal>,
}

/// Something that a side can be compared in.
#[derive(Clone)]
pub(super) struct Score<'a> {
    pub name: &'a str,
    /// Its one column, or the parts of its formula.
    pub columns: Vec<&'a Column>,
    pub formula: Option<Formula>,
    /// How a task's cells become its value.
    pub reducer: Statistic,
}

impl Scores {
    /// `name` is what the results call it.
    pub fn of_run(name: &str, run: &VerifiedRun) -> Result<Self> {
        run.require_whole("compared")?;
        let mut source = match run.samples() {
            Some(samples) => Self::of_samples(name, samples),
            None => {
                let unfit = |refusals: Vec<analysis::Refusal>| {
                    let (cause, hint) = refusals.into_iter().next().map(|it| (it.message, it.hint)).unwrap_or_default();
                    Error::new(format!("{name} can't be compared: {cause}")).hint(hint)
                };
                let frame = analysis::frame_of(run).map_err(unfit)?;
                let mut source = Self::laid_out(name, frame, |frame, row| frame.task(row).to_owned());
                source.content = run.plan().cells.iter().map(|cell| content(run, cell)).collect();
                let of_scorers = direction::of_scorers(run.plan());
                let better: HashMap<_, _> = of_scorers.into_iter().map(|(name, better)| (name, Some(better))).collect();
                for side in &mut source.sides {
                    side.settings =
                        run.plan().cells.get(side.first()).map(|cell| settings(run, cell)).unwrap_or_default();
                    side.better = better.clone();
                    side.unfinished = (!run.is_closed()).then(|| {
                        Refusal::new(RefusalCode::OpenRun, format!("{name} is not closed"), "resume it to its end")
                    });
                }
                source
            }
        };
        let plan = run.plan().study.analysis.clone();
        let declared = plan.endpoints.iter().filter(|(_, endpoint)| endpoint.better.is_some());
        for side in &mut source.sides {
            side.better.extend(declared.clone().map(|(name, endpoint)| (name.clone(), endpoint.better)));
        }
        Ok(Self { stamps: run.stamps().to_vec(), plan, ..source })
    }

    /// The scores of imported logs, to be compared under this name.
    pub fn of_samples(name: &str, samples: &Samples) -> Self {
        let mut source = Self::laid_out(name, Frame::of_samples(samples, false), |_, row| samples.rows[row].id.clone());
        let table = SampleTable::new(samples);
        let column = |name: &String| match samples.scores.get_index_of(name) {
            Some(n) => table.columns[table.first_score() + n].clone(),
            None => name.clone(),
        };
        for side in &mut source.sides {
            let n = samples.rows[side.first()].log;
            let log = &samples.logs[n];
            log.settings.iter().for_each(|(name, value)| flatten(name, value, &mut side.settings));
            side.unlisted = log.unlisted;
            side.better.extend(samples.graded.iter().map(|name| (column(name), Some(Better::Higher))));
            side.better.extend(log.better.iter().map(|(name, better)| (column(name), *better)));
            side.pooled = log.pooled.clone();
            for reduced in &log.reducers {
                let score = column(&reduced.score);
                side.reduced.insert(format!("{score} ({})", reduced.reducer), Reduced { score, ..reduced.clone() });
            }
            side.unfinished = log.unfinished.as_ref().map(|why| {
                let hint = "run it again to its end; without --fail-if-worse, it can still be compared";
                Refusal::new(RefusalCode::UnfinishedLog, format!("{} can't pass a gate: {why}", log.name), hint)
            });
        }
        source.renamings = table.renamings();
        source.content = samples.rows.iter().map(|row| std::array::from_fn(|n| *row.content.get(n)?)).collect();
        source.outcomes =
            samples.rows.iter().map(|row| row.outcome.filter(|_| !samples.logs[row.log].scripted)).collect();
        source.stamps = [Stamp::new(StampCode::Imported, "read as it is, with no seal that shows who wrote it")].into();
        source.stamps.extend(Stamp::of_samples(samples));
        source
    }

    fn laid_out(name: &str, frame: Frame, task: impl Fn(&Frame, usize) -> String) -> Self {
        let divides =
            |it: &&Column| (it.role == Role::Factor && it.name != "seed") || (it.is_design() && it.name == "eval");
        let mut factors: Vec<_> = frame.columns.iter().filter(divides).collect();
        factors.sort_by_key(|column| ["eval", "arm"].iter().position(|name| column.name == *name).unwrap_or(2));
        let side = |rows: Vec<usize>| {
            let levels: Levels = factors.iter().map(|it| (it.name.clone(), it.get(rows[0]).clone())).collect();
            let mut tasks = IndexMap::<_, Vec<_>>::new();
            rows.into_iter().for_each(|row| tasks.entry(task(&frame, row)).or_default().push(row));
            Side { levels, tasks, ..Side::default() }
        };
        let mut sides: Vec<_> = frame.split(&Vec::from_iter(0..frame.len()), &factors).into_iter().map(side).collect();
        let keys = telling(&Vec::from_iter(&sides));
        for side in &mut sides {
            side.name = keys.iter().map(|key| json::plain(&side.levels[key])).collect::<Vec<_>>().join("/");
        }
        Self {
            name: name.to_owned(),
            renamings: Vec::new(),
            frame,
            sides,
            content: Default::default(),
            outcomes: Default::default(),
            flagged_passes: Default::default(),
            plan: Default::default(),
            stamps: Default::default(),
            picked: false,
        }
    }

    /// Takes the scan of the same cells, for a ranking.
    #[doc(hidden)]
    pub fn add_scan(&mut self, scan: &Scan) {
        self.flagged_passes = scan.cells.iter().map(CellScan::is_flagged_pass).collect();
    }

    /// Keeps the sides that have this name, or this as one of their levels.
    pub fn select(mut self, wanted: &str) -> Result<Self> {
        let names: Vec<_> = self.sides.iter().map(|side| side.name.clone()).collect();
        let is_named = names.iter().any(|name| name == wanted);
        let has_level = |side: &Side| side.levels.values().any(|level| json::plain(level) == wanted);
        self.sides.retain(|side| if is_named { side.name == wanted } else { has_level(side) });
        match &names[..] {
            _ if !self.sides.is_empty() => Ok(Self { picked: true, ..self }),
            [_] => Err(Error::new(format!("{} has one side only, and it is not `{wanted}`", self.name))
                .hint("leave out the #")),
            _ => Err(Error::new(format!("{} has no side `{wanted}`", self.name)).hint(text::suggest(wanted, names))),
        }
    }

    pub(super) fn name_of(&self, side: &Side) -> String {
        if side.name.is_empty() { self.name.clone() } else { format!("{}#{}", self.name, side.name) }
    }

    /// The scores for which some cell of a side has a value, or all of them if there is none.
    pub(super) fn scores<'a>(&'a self, side: &'a Side) -> Vec<Score<'a>> {
        let all = self.frame.columns.iter().filter(|column| matches!(column.role, Role::Score { .. }));
        let used: Vec<_> =
            all.clone().filter(|it| side.tasks.values().flatten().any(|&row| !it.get(row).is_null())).collect();
        let columns = if used.is_empty() { all.collect() } else { used };
        let score = |column: &'a Column| match side.pooled.iter().find(|pooled| pooled.parts.contains(&column.name)) {
            None => Some(Score { name: &column.name, columns: vec![column], formula: None, reducer: Statistic::Mean }),
            Some(pooled) if pooled.parts[0] == column.name => {
                let parts = pooled.parts.iter().map(|name| self.frame.column(name).ok()).collect::<Option<_>>()?;
                Some(Score {
                    name: &pooled.name,
                    columns: parts,
                    formula: Some(pooled.formula),
                    reducer: Statistic::Mean,
                })
            }
            Some(_) => None,
        };
        let reduced = side.reduced.iter().filter_map(|(name, reduced)| self.reduced_score(name, reduced));
        columns.into_iter().filter_map(score).chain(reduced).collect()
    }

    /// None if the reducer is unknown, or may have had a threshold that matters.
    pub(super) fn reduced_score<'a>(&'a self, name: &'a str, reduced: &Reduced) -> Option<Score<'a>> {
        let column = self.frame.column(&reduced.score).ok()?;
        let reducer = reduced.statistic.filter(|it| !it.counts_successes() || analysis::is_binary(column))?;
        Some(Score { name, columns: vec![column], formula: None, reducer })
    }

    /// The label that its plan takes as the unit for a contrast in this score.
    pub(super) fn cluster(&self, score: &str) -> Option<&Column> {
        let own = self.plan.contrasts.iter().filter(|it| it.endpoint == score).find_map(|it| it.cluster.as_ref());
        self.frame.column(own.or(self.plan.cluster.as_ref())?).ok().filter(|column| column.name != "task")
    }

    pub(super) fn seed(&self, row: usize) -> String {
        self.frame.factors().find(|it| it.name == "seed").map(|seeds| json::plain(seeds.get(row))).unwrap_or_default()
    }
}

impl Side {
    fn first(&self) -> usize {
        self.tasks[0][0]
    }
}

/// The fewest of their first levels that tell some sides apart.
pub(super) fn telling(sides: &[&Side]) -> Vec<String> {
    let distinct = |keys: &[String]| {
        sides.iter().map(|side| Vec::from_iter(keys.iter().map(|key| &side.levels[key]))).collect::<HashSet<_>>().len()
    };
    let mut keys = Vec::new();
    for name in sides.first().into_iter().flat_map(|side| side.levels.keys()) {
        let more = [&keys[..], std::slice::from_ref(name)].concat();
        if distinct(&more) > distinct(&keys) {
            keys = more;
        }
    }
    keys
}

fn content(run: &VerifiedRun, cell: &Cell) -> [Option<[u8; 8]>; 4] {
    let task = &cell.task;
    let target = run.targets().get(cell.task.target).map(json::plain);
    let prompt =
        json::to_vec(&(&task.system, &task.messages, cell.texts.as_ref().and_then(|it| it.intervention.as_ref())));
    let world = json::to_vec(&(&task.workspace, &task.tools));
    let parts = [Some(cell.asked().as_bytes()), target.as_deref().map(str::as_bytes), Some(&prompt), Some(&world)];
    parts.map(|bytes| Some(Digest::of(bytes?).prefix()))
}

fn settings(run: &VerifiedRun, cell: &Cell) -> IndexMap<String, Value> {
    let mut setup = json::to_value(&cell.setup);
    let mut settings = IndexMap::new();
    // The levels have these.
    setup.as_object_mut().into_iter().for_each(|setup| setup.retain(|name, _| name != "arm" && name != "point"));
    setup["model"].as_object_mut().into_iter().for_each(|model| drop(model.shift_remove("name")));
    flatten("", &setup, &mut settings);
    let revisions: IndexSet<_> = run.starts().map(|start| start.revision.to_string()).collect();
    settings.insert("harness".into(), Vec::from_iter(revisions).join("; ").into());
    let served = run.preflight().and_then(|found| found.models.get(&cell.setup.model.name));
    flatten("served", &json::to_value(&served), &mut settings);
    settings
}

/// Each value by its dotted path. A list's items go by their names, if they have them.
fn flatten(path: &str, value: &Value, settings: &mut IndexMap<String, Value>) {
    let mut below = |name: &str, value| flatten(format!("{path}.{name}").trim_start_matches('.'), value, settings);
    match value {
        Value::Null => {}
        Value::Object(fields) => fields.iter().for_each(|(name, value)| below(name, value)),
        Value::Array(items)
            if items.iter().filter_map(|it| it["name"].as_str()).collect::<HashSet<_>>().len() == items.len() =>
        {
            items.iter().for_each(|item| below(item["name"].as_str().unwrap_or_default(), item));
        }
        _ => drop(settings.insert(path.to_owned(), value.clone())),
    }
}
