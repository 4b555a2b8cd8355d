//! Where a run's other files show its targets and hidden tests.

use super::{Exposure, ExposureKind};
use sealrun_core::{Result, event::Event, journal::layout, json, plan::Task, text, verify::VerifiedRun};

/// A shorter target, or line of a test, is in much output by chance.
const MIN_TARGET_BYTES: usize = 3;
const MIN_LINE_BYTES: usize = 12;

pub fn has_target_as_label(run: &VerifiedRun) -> bool {
    let is_target = |task: &Task, name| {
        let label = task.labels.get(name).map(|label| json::plain(&label.value()));
        label.is_some() && label == run.targets().get(task.target).map(json::plain)
    };
    run.plan().study.labels.iter().any(|name| run.plan().tasks().all(|task| is_target(task, name)))
}

/// A target that the answer has too is given away by that, and not reported.
pub fn in_scorers_output(run: &VerifiedRun, folder: &str) -> Result<Vec<Exposure>> {
    let mut found = Vec::new();
    for (cell, attempt) in run.attempts() {
        let target = run.targets().get(cell.task.target).filter(|it| !it.is_null()).map(json::plain);
        let mut target = target.filter(|target| target.len() >= MIN_TARGET_BYTES);
        let files = run.targets().hidden(cell.task.target).into_iter().flat_map(|hidden| hidden.files.0.values());
        let lines = files.flat_map(|file| file.data.lines()).map(str::trim).filter(|it| it.len() >= MIN_LINE_BYTES);
        for (seq, event) in run.events(cell, attempt)? {
            let printed = match &event {
                Event::ScorerFinished(it) => it.result.stdout.text() + it.result.stderr.text(),
                Event::Outcome(it) => {
                    target.take_if(|target| it.answer.text().contains(&**target));
                    continue;
                }
                _ => continue,
            };
            let has_target = target.as_ref().is_some_and(|target| printed.contains(target));
            let has_line = lines.clone().any(|line| printed.contains(line));
            for (what, _) in [("the target", has_target), ("a hidden line", has_line)].into_iter().filter(|it| it.1) {
                let shown = format!("{what} of task `{}`, in a scorer's output", text::shorten(&cell.task.id, 60));
                let file = folder.to_owned() + &layout::episode(cell.id, attempt.number);
                found.push(Exposure::new(ExposureKind::Withheld, (shown.clone(), shown.as_bytes()), &file, seq + 1));
            }
        }
    }
    Ok(found)
}
