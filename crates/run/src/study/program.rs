//! A program that a study names, with the hashes of the files behind it.

use std::{
    collections::BTreeSet,
    fs::File,
    path::{Path, PathBuf},
};

use indexmap::IndexMap;

use super::{StudyFile, document::Key, imports};
use sealrun_core::{
    Result,
    error::IoContext,
    journal::{Digest, evidence},
    plan::{Cell, Files, Plan, Program, Targets},
};

/// An argument that ends like this is taken for a script that must exist.
const SCRIPT_ENDINGS: [&str; 9] = [".py", ".sh", ".js", ".mjs", ".ts", ".rb", ".pl", ".R", ".jl"];
const EXAMPLE: &str = "give the program and its arguments, such as [\"python3\", \"lookup.py\"]";

/// `key` is the table with `command`, `env` and `files`. With `at_home`, the program runs in the
/// study's folder, and so every script that it names must be there. In a workspace it may be the task's.
pub fn resolve(
    key: &Key,
    command: Option<&Vec<String>>,
    env: &IndexMap<String, String>,
    files: &[String],
    at_home: bool,
) -> Result<Program> {
    let command = command.ok_or_else(|| key.at("command").error("is missing", EXAMPLE))?;
    check_env(&key.at("env"), env)?;
    let mut program = Program { command: command.clone(), env: env.clone(), ..Program::default() };
    add_named_files(&mut program, &key.at("command"), command, at_home)?;
    for name in files {
        add_file(&mut program, &key.at("files"), name)?;
    }
    Ok(program)
}

pub fn check_env(key: &Key, env: &IndexMap<String, String>) -> Result<()> {
    env.iter().try_for_each(|(name, value)| {
        let fine = !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0');
        key.at(name).require(fine, "can't be a variable", "use a name without `=`")
    })
}

/// Adds the hash of each of the study's files that `words` name.
pub fn add_named_files(program: &mut Program, key: &Key, words: &[String], at_home: bool) -> Result<()> {
    key.require(words.first().is_some_and(|program| !program.is_empty()), "is empty", EXAMPLE)?;
    for (n, word) in words.iter().enumerate() {
        // An absolute program belongs to the machine, as one on the PATH does, and not to the study.
        let is_program = n == 0 && (Path::new(word).is_absolute() || !word.contains('/'));
        if !is_program && ((is_script(word) && at_home) || key.path(word.as_ref()).is_file()) {
            add_file(program, key, word)?;
        }
    }
    add_imports(program, key, |dir| imports::of_command(dir, words))
}

fn add_file(program: &mut Program, key: &Key, name: &str) -> Result<()> {
    program.files.insert(name.into(), hash(key, name)?);
    program.imports.shift_remove(name.trim_start_matches("./"));
    add_imports(program, key, |dir| imports::of_script(dir, name.as_ref()))
}

/// `find` is given the study's folder.
fn add_imports(program: &mut Program, key: &Key, find: impl FnOnce(&Path) -> BTreeSet<PathBuf>) -> Result<()> {
    if !key.hashes_imports() {
        return Ok(());
    }
    for path in find(&key.path(".".as_ref())) {
        let path = path.to_string_lossy();
        if !program.files.keys().any(|listed| listed.trim_start_matches("./") == path) {
            program.imports.insert(path.to_string(), hash(key, &path)?);
        }
    }
    Ok(())
}

/// The files of a cell's workspace, if the plan has them all. A repository or a set-up may bring any file.
fn all_files<'a>(plan: &'a Plan, cell: &Cell) -> Option<&'a Files> {
    let workspace = cell.task.workspace.as_ref().filter(|made| made.repo.is_none() && made.setup.is_empty())?;
    Some(&plan.files[&workspace.files])
}

/// Refuses a program in a sandbox that imports a file from beside the study, which it can't see there. Its every call would fail,
/// and that would pass for the agent's failure. A scorer's import may be the agent's to write, and the preflight tries those.
pub fn check_imports(root: &Key, plan: &Plan, targets: &Targets) -> Result<()> {
    for cell in plan.cells.iter().filter(|cell| cell.setup.sandbox.is_some()) {
        let Some(workspace) = all_files(plan, cell) else { continue };
        let solution = targets.hidden(cell.task.target).map(|hidden| &hidden.solution_files);
        let is_tasks = |name: &str| solution.into_iter().chain([workspace]).any(|files| files.0.contains_key(name));
        for (key, program) in cell.programs().filter(|(key, program)| !program.on_host && key[0] != "scorers") {
            if let Some(name) = program.imports.keys().find(|name| !is_tasks(name)) {
                let hint = "list it under `files`, and start a script by a word of its own; if the agent is to write it, give the task an empty one";
                return Err(root.below(&key).error(&format!("uses {name}, which its sandbox isn't given"), hint));
            }
        }
    }
    Ok(())
}

pub fn is_script(word: &str) -> bool {
    !word.starts_with('-')
        && !word.contains(char::is_whitespace)
        && SCRIPT_ENDINGS.iter().any(|end| word.ends_with(end))
}

/// Refuses a script that is neither the study's nor the task's. It would pass for the tool's own
/// error, or for a failed test. An agent may bring a script that it has a reference solution to show for.
pub fn check_scripts(root: &Key, plan: &Plan, targets: &Targets) -> Result<()> {
    for cell in &plan.cells {
        let Some(workspace) = all_files(plan, cell) else { continue };
        let hidden = targets.hidden(cell.task.target);
        for (key, program) in cell.programs() {
            let more = hidden.map(|hidden| &hidden.files).filter(|_| key[0] == "scorers");
            let places = [Some(workspace), more, hidden.map(|hidden| &hidden.solution_files)];
            let there =
                |word: &str| places.iter().flatten().any(|files| files.0.contains_key(word.trim_start_matches("./")));
            let mut words =
                program.command.iter().filter(|word| !word.starts_with('/') && !program.files.contains_key(*word));
            if let Some(word) = words.find(|word| is_script(word) && !there(word)) {
                let problem =
                    format!("names {word}, which is neither beside the study nor a file of task `{}`", cell.task.id);
                let hint = "fix the name; if the agent is to write it, give the task an empty one under `files`";
                return Err(root.below(&key).error(&problem, hint));
            }
        }
    }
    Ok(())
}

/// Refuses a word of a command that names both a file beside the study and one of the workspace. The program would get the
/// study's, and so never see what the agent did to the other.
pub fn check_twins(root: &Key, file: &StudyFile, plan: &Plan) -> Result<()> {
    for cell in &plan.cells {
        let Some(workspace) = &cell.task.workspace else { continue };
        for (key, program) in cell.programs().filter(|(_, program)| !program.on_host) {
            let declared = match key[0] {
                "tools" => file.tools.get(key[1]).map(|tool| &tool.files[..]),
                "scorers" => file.scorers.get(key[1]).map(|scorer| scorer.files.as_deref().unwrap_or_default()),
                _ => None,
            };
            let Some(declared) = declared else { continue };
            let is_twin = |word: &&String| {
                program.files.contains_key(*word)
                    && !declared.contains(word)
                    && plan.files[&workspace.files].0.contains_key(word.trim_start_matches("./"))
            };
            if let Some(word) = program.command.iter().find(is_twin) {
                return Err(root.below(&key).error(
                    &format!(
                        "names {word}, which is both beside the study and in the workspace of task `{}`",
                        cell.task.id
                    ),
                    "for the workspace's, move the other into a folder; for the study's, list it under `files` too",
                ));
            }
        }
    }
    Ok(())
}

pub fn hash(key: &Key, name: &str) -> Result<Digest> {
    let path = key.path(name.as_ref());
    key.require(
        path.is_file(),
        &format!("names {}, which is not a file", path.display()),
        "paths are relative to the study file",
    )?;
    File::open(&path).and_then(evidence::hash).context("read", &path)
}
