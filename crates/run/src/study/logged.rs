//! Which sample of imported logs answers a cell.

use std::collections::HashMap;

use sealrun_core::{
    imported::Row,
    plan::Cell,
    verify::{Journal, VerifiedRun},
};

#[derive(Debug)]
pub struct LoggedCells {
    pub run: VerifiedRun,
    /// The rows of each task.
    by_task: HashMap<String, Vec<usize>>,
}

impl LoggedCells {
    pub fn new(run: VerifiedRun) -> Self {
        let mut by_task = HashMap::<_, Vec<_>>::new();
        for (n, row) in run.samples().iter().flat_map(|samples| samples.rows.iter().enumerate()) {
            by_task.entry(row.task.clone()).or_default().push(n);
        }
        Self { run, by_task }
    }

    /// The one sample of the cell's task. Among several, the model's name, the arm and the seed must pick one.
    pub fn journal(&self, cell: &Cell) -> Option<Journal> {
        let samples = self.run.samples()?;
        let mut rows = self.by_task.get(&cell.task.id)?.clone();
        let model = &cell.setup.model;
        let log = |row: &Row| &samples.logs[row.log];
        let tests: [&dyn Fn(&Row) -> bool; 3] = [
            &|row| [&model.name, &model.model].contains(&&log(row).model),
            &|row| log(row).arm == cell.setup.arm,
            &|row| row.seed == cell.seed,
        ];
        for fits in tests {
            if rows.iter().any(|&n| fits(&samples.rows[n])) {
                rows.retain(|&n| fits(&samples.rows[n]));
            }
        }
        let [only] = rows[..] else { return None };
        self.run.journals_at(only).pop()
    }
}
