//! What a scan of another harness's logs is told of their tasks: the hidden files, and the tasks' own limits.

use std::{path::Path, sync::Arc};

use super::{
    folder::{self, ENVIRONMENT, INSTRUCTION, SOLUTION, TESTS},
    task::{Configured, text_of},
};
use sealrun_analysis::scan::{KnownTasks, TaskFacts};
use sealrun_core::{Error, Result, error::IoContext, plan::Hidden};

/// Reads each Harbor task below `root`, by the name of its folder.
pub fn known_tasks(root: &Path) -> Result<KnownTasks> {
    let dirs = folder::find_tasks(root).context("list", root)?;
    if dirs.is_empty() {
        let hint = "a task is a folder with a task.toml or an instruction.md, and `tests` and `solution` in it";
        return Err(Error::new("there is no Harbor task here").at(root, None).hint(hint));
    }
    let mut known = KnownTasks::new();
    for dir in dirs {
        let name =
            dir.canonicalize().context("read", &dir)?.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if known.insert(name.clone(), facts(&dir)?).is_some() {
            return Err(Error::new(format!("two tasks are called `{name}`"))
                .at(root, None)
                .hint("name a folder that has one of them"));
        }
    }
    Ok(known)
}

fn facts(dir: &Path) -> Result<TaskFacts> {
    let wrong = |cause: String| Error::new(format!("this task {cause}")).at(dir, None).hint("mend it, or move it away");
    let files = |name| {
        let found = folder::part(dir, name).and_then(|path| path.as_deref().map(folder::small_files).transpose());
        found.context("read", &dir.join(name)).map(Option::unwrap_or_default)
    };
    let has = |name| dir.join(name).exists();
    let limits = has(folder::CONFIG).then(|| Configured::read(dir.to_owned()).and_then(|task| task.own_limits()));
    let environment = files(ENVIRONMENT)?;
    // An image that downloads a project has files that we don't see.
    let downloads = environment.0.values().any(|file| ["clone", "://"].iter().any(|word| file.data.contains(word)));
    Ok(TaskFacts {
        knows_start: !downloads && !environment.0.is_empty(),
        text: has(INSTRUCTION).then(|| text_of(dir, INSTRUCTION)).transpose().map_err(wrong)?.unwrap_or_default(),
        hidden: Hidden { files: files(TESTS)?, solution_files: files(SOLUTION)?, ..Hidden::default() },
        starting_files: Arc::new(environment),
        limits: limits.transpose().map_err(wrong)?.unwrap_or_default(),
        ..TaskFacts::default()
    })
}
