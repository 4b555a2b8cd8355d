//! The plan as the lines of its blob.

use std::{
    collections::{HashMap, HashSet},
    io::{BufRead, Read},
    sync::Arc,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::{Cell, CellId, Files, Outline, Plan, Setup, Task, Texts};
use crate::{journal::Digest, json};

/// The most bytes in a plan, and in its targets.
pub const MAX_PLAN_BYTES: u64 = 1 << 30;
/// The most bytes in one line of those, with its end.
const MAX_LINE_BYTES: u64 = 192 << 20;
/// The most cells in a plan.
pub const MAX_CELLS: usize = 5_000_000;

/// One line of a plan.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum PlanLine {
    /// The first line.
    Study(Box<Outline>),
    /// The settings of one model in one arm.
    Setup(Arc<Setup>),
    /// The files of a workspace. Tasks name them by this line's hash.
    Files(Arc<Files>),
    /// A task. Its cells follow.
    Task(Arc<Task>),
    /// A cell of the task above.
    Cell {
        /// The cell's id.
        id: CellId,
        /// Which set-up, counted from 0.
        setup: usize,
        /// The cell's seed.
        seed: u64,
        /// The cell's own prompts, where they differ from the set-up's and the task's.
        #[serde(default, skip_serializing_if = "json::is_default")]
        texts: Option<Arc<Texts>>,
        /// Changes with the cell's content: the hash of its set-up's hash, its task's hash, its seed and its texts.
        fingerprint: Digest,
    },
}

/// `setup` and `task` are the hashes of their lines.
fn fingerprint(setup: Digest, task: Digest, seed: u64, texts: &Option<Arc<Texts>>) -> Digest {
    Digest::of_parts(&[
        format!("{setup}\n{task}\n{seed}\n").as_bytes(),
        &texts.as_ref().map(json::to_vec).unwrap_or_default(),
    ])
}

/// Gives `take` each line of a plan or its targets. An error has the line, counted from 0, and the cause.
pub fn each_line(
    source: &mut dyn BufRead,
    mut take: impl FnMut(&[u8]) -> Result<(), String>,
) -> Result<(), (u64, String)> {
    let mut buffer = Vec::new();
    for n in 0.. {
        buffer.clear();
        let read = source.take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut buffer);
        match read.map_err(|cause| (n, cause.to_string()))? as u64 {
            0 => break,
            1..=MAX_LINE_BYTES if json::is_too_wide(&buffer) => return Err((n, json::TOO_WIDE.into())),
            1..=MAX_LINE_BYTES => take(buffer.strip_suffix(b"\n").unwrap_or(&buffer)).map_err(|cause| (n, cause))?,
            _ => return Err((n, "it is longer than 192 MiB".into())),
        }
    }
    Ok(())
}

impl Files {
    /// The hash that tasks name these files by.
    pub fn hash(self: &Arc<Self>) -> Digest {
        Digest::of(&json::to_vec(&PlanLine::Files(self.clone())))
    }
}

impl Plan {
    /// The bytes of the plan's blob.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.write_lines(|line| out.extend_from_slice(line));
        out
    }

    /// The hash of that blob, by which a run and a registration name the plan.
    pub fn hash(&self) -> Digest {
        let mut hasher = Sha256::new();
        self.write_lines(|line| hasher.update(line));
        hasher.into()
    }

    /// Whether a reader would take that blob.
    pub fn fits(&self) -> bool {
        let mut bytes = 0;
        let mut lines_fit = true;
        self.write_lines(|line| {
            bytes += line.len() as u64;
            lines_fit &= line.len() as u64 <= MAX_LINE_BYTES && !json::is_too_wide(line);
        });
        lines_fit && bytes <= MAX_PLAN_BYTES
    }

    /// Gives `take` each line of the blob, with its end.
    fn write_lines(&self, mut take: impl FnMut(&[u8])) {
        let mut buffer = Vec::new();
        let mut write = |line: PlanLine| {
            buffer.clear();
            json::write(&mut buffer, &line);
            let hash = Digest::of(&buffer);
            buffer.push(b'\n');
            take(&buffer);
            hash
        };
        write(PlanLine::Study(Box::new(self.study.clone())));
        let setups: Vec<_> = self.setups.iter().map(|setup| write(PlanLine::Setup(setup.clone()))).collect();
        let mut written = HashSet::new();
        let index = self.setup_index();
        for block in self.blocks() {
            if let Some(workspace) =
                block[0].task.workspace.as_ref().filter(|workspace| written.insert(workspace.files))
            {
                write(PlanLine::Files(self.files[&workspace.files].clone()));
            }
            let task = write(PlanLine::Task(block[0].task.clone()));
            for Cell { id, seed, setup, texts, .. } in block {
                let setup = index[&Arc::as_ptr(setup)];
                let fingerprint = fingerprint(setups[setup], task, *seed, texts);
                write(PlanLine::Cell { id: *id, setup, seed: *seed, texts: texts.clone(), fingerprint });
            }
        }
    }

    /// Reads a plan's blob. An error gives the line, counted from 0, and the cause.
    pub fn read(source: &mut dyn BufRead) -> Result<Self, (u64, String)> {
        let mut reading = Reading::default();
        each_line(source, |line| reading.take(line))?;
        let Reading { study, setups, cells, tasks, files, .. } = reading;
        let study = study.ok_or((0, "the plan is empty".to_owned()))?;
        if study.table.is_some() || study.logs {
            let name = study.name.clone();
            let analysis = study.analysis.clone();
            let mut plan = match &study.table {
                Some(table) => Self::of_table(name, table.clone(), analysis),
                None => Self::of_logs(name, analysis),
            };
            plan.study.rules = study.rules;
            let flaw = study.table.as_ref().and_then(|table| table.flaw());
            let flaw = flaw.map(|(key, problem)| format!("`table.{key}` {problem}"));
            let more = (plan.study != study || !tasks.is_empty() || !setups.is_empty() || !files.is_empty())
                .then(|| "the plan of an import has more than a name, a design and an analysis".to_owned());
            return flaw.or(more).map_or(Ok(plan), |cause| Err((0, cause)));
        }
        // Cells are distinct and each is on the grid, so the right count means the whole grid.
        let factors = [setups.len(), study.seeds.len()];
        let grid = factors.into_iter().fold(tasks.len(), usize::saturating_mul);
        if cells.is_empty() || cells.len() != grid {
            return Err((0, format!("its tasks, set-ups and seeds make {grid} cells, but it lists {}", cells.len())));
        }
        let (models, arms): (HashSet<_>, HashSet<_>) =
            setups.iter().map(|(setup, _)| (&setup.model.name, &setup.arm)).unzip();
        if (models.len(), arms.len()) != (study.models.len(), study.arms.len()) {
            return Err((0, "it declares a model or an arm that has no set-up".into()));
        }
        Ok(Self { study, setups: setups.into_iter().map(|(setup, _)| setup).collect(), cells, files })
    }
}

#[derive(Default)]
struct Reading {
    study: Option<Outline>,
    setups: Vec<(Arc<Setup>, Digest)>,
    task: Option<(Arc<Task>, Digest)>,
    tasks: HashSet<String>,
    files: HashMap<Digest, Arc<Files>>,
    seeds: HashSet<u64>,
    ids: HashSet<CellId>,
    cells: Vec<Cell>,
}

impl Reading {
    fn take(&mut self, bytes: &[u8]) -> Result<(), String> {
        let require = |holds: bool, cause: &str| if holds { Ok(()) } else { Err(cause.to_owned()) };
        match (serde_json::from_slice(bytes).map_err(|error| json::cause(&error))?, &self.study) {
            (PlanLine::Study(study), None) => {
                self.seeds = study.seeds.iter().copied().collect();
                self.study = Some(*study);
            }
            (PlanLine::Study(_), Some(_)) | (_, None) => return Err("only the first line is the study's".into()),
            (PlanLine::Setup(setup), Some(study)) => {
                let declared = study.models.contains(&setup.model.name) && study.arms.contains(&setup.arm);
                require(declared, "the study doesn't declare this model and arm")?;
                require(self.ids.insert(CellId::of("", &setup, 0)), "this model, arm and point have a set-up already")?;
                require(!setup.scorers.is_empty() || study.scan.is_some(), "the set-up has no scorer")?;
                self.setups.push((setup, Digest::of(bytes)));
            }
            (PlanLine::Files(files), _) => drop(self.files.insert(Digest::of(bytes), files)),
            (PlanLine::Task(task), _) => {
                let known = task.workspace.as_ref().is_none_or(|workspace| self.files.contains_key(&workspace.files));
                require(known, "no earlier line has the task's files")?;
                require(self.tasks.insert(task.id.clone()), "the task is listed twice")?;
                self.task = Some((task, Digest::of(bytes)));
            }
            (PlanLine::Cell { id, setup, seed, texts, fingerprint: claimed }, _) => {
                let parts = self.setups.get(setup).zip(self.task.as_ref());
                let ((setup, setup_hash), (task, task_hash)) = parts.ok_or("the cell has no task or no set-up")?;
                let cell = Cell { texts, ..Cell::new(task.clone(), setup.clone(), seed) };
                require(cell.id == id, "the cell's id doesn't follow from its coordinates")?;
                require(
                    claimed == fingerprint(*setup_hash, *task_hash, seed, &cell.texts),
                    "the cell's fingerprint is wrong",
                )?;
                require(self.seeds.contains(&seed), "the study doesn't declare this seed")?;
                require(self.ids.insert(id), "the cell is listed twice")?;
                require(self.cells.len() < MAX_CELLS, "the plan has more cells than the limit")?;
                self.cells.push(cell);
            }
        }
        Ok(())
    }
}
