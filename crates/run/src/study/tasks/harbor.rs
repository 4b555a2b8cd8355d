//! A folder of Harbor tasks as a study's tasks: filtered by their metadata, sampled, and each made into a [`Task`].

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    rc::Rc,
};

use indexmap::IndexMap;
use rayon::prelude::*;

use super::{Context, Draft, Tasks, judged, row::Row, sample, templates::Templates, texts};
use crate::study::{
    document::Key,
    file::TasksFile,
    harbor::{
        checkout,
        folder::{self, CONFIG},
        task::{Configured, Loaded},
    },
};
use sealrun_core::{
    Error, Result,
    error::IoContext,
    imported::Spot,
    json::RawJson,
    plan::{MAX_CELLS, TargetEntry, Task, TaskSource},
    text,
};

/// How many refused tasks an error names.
const NAMED: usize = 20;

/// A task's id, and the task or why it can't be run.
type Found<T> = (String, Result<T, String>);

/// `place` is the folder or the address.
pub fn read(root: &Key, context: &Context, file: &TasksFile, place: &str) -> Result<Tasks> {
    let key = root.at("tasks");
    refuse_other_keys(&key, file)?;
    let (dir, dataset) = locate(&key, file, place)?;
    let dirs = folder::find_tasks(&dir).context("list", &dir)?;
    let hint = "a task is a folder with a task.toml and an instruction.md";
    key.at("harbor").require(!dirs.is_empty(), &format!("names {}, which holds no task", dir.display()), hint)?;
    let rows = dirs.len() as u64;
    let read: Vec<_> = dirs.par_iter().map(|dir| Configured::read(dir.clone())).collect();
    let templates = Rc::new(Templates::plain());
    let chosen = filtered(&key, file, &templates, ids(&dir, &dirs)?.into_iter().zip(read).collect())?;

    let load = |(id, task): Found<Configured>| (id, task.and_then(|task| Ok((task.load(&file.pass_env)?, task))));
    let mut usable = Vec::new();
    let mut left_out = IndexMap::new();
    for (id, task) in chosen.into_par_iter().map(load).collect::<Vec<_>>() {
        match task {
            Ok(task) => usable.push((id, task)),
            // The plan must not depend on where the folder is.
            Err(why) => drop(left_out.insert(id, why.replace(&*dir.to_string_lossy(), "."))),
        }
    }
    if usable.is_empty() || !(left_out.is_empty() || file.skip_unsupported) {
        return Err(refusal(&key, &left_out, usable.is_empty()));
    }
    let sample_seed =
        file.sample.map(|size| sample(&key, &mut usable, size, file.sample_seed.unwrap_or(0))).transpose()?;
    let count = usable.len().saturating_mul(context.setups.len()).saturating_mul(context.file.seeds.len());
    key.require(count <= MAX_CELLS, &format!("make {count} cells, above the limit of {MAX_CELLS}"), "split the study")?;

    let judged: Rc<[String]> = judged::names(context.setups).into();
    let mut folders = HashMap::new();
    let mut tasks = Vec::new();
    for (id, (Loaded { instruction, task, mut hidden }, configured)) in usable {
        let config = configured.dir.join(CONFIG);
        let mut row = row(&key, &config, &id, &configured, &templates);
        row.fields.insert("input".into(), instruction.as_str().into());
        let mut task = Task { harbor: Some(Box::new(task)), ..Task::plain(id.clone(), instruction) };
        for name in &file.labels {
            task.labels.insert(name.clone(), RawJson::new(row.required(name, "labels")?));
        }
        row.for_judges = judged.clone();
        hidden.fields = judged::texts(&row, &judged)?;
        let texts = texts::render(root, &row, &task, None, context.setups)?;
        tasks.push(Draft {
            task: task.into(),
            secret: TargetEntry { hidden: Some(Box::new(hidden)), ..TargetEntry::default() },
            texts,
        });
        folders.insert(id, configured.dir.clone());
    }
    let source = TaskSource { dataset, rows, filter: file.filter.clone(), sample_seed, left_out, trial: None };
    Ok(Tasks { tasks, files: HashMap::new(), source, secrets: vec![dir], folders })
}

fn refuse_other_keys(key: &Key, file: &TasksFile) -> Result<()> {
    let given = [
        ("path", file.path.is_some()),
        ("sheet", file.sheet.is_some()),
        ("quoting", file.quoting.is_some()),
        ("decimal", file.decimal.is_some()),
        ("dataset", file.dataset.is_some()),
        ("subset", file.subset.is_some()),
        ("split", file.split.is_some()),
        ("revision", file.revision.is_some()),
        ("id", file.id.is_some()),
        ("input", file.input.is_some()),
        ("template", file.template.is_some()),
        ("images", file.images.is_some()),
        ("target", file.target.is_some()),
        ("ignore", !file.ignore.is_empty()),
    ];
    key.forbid(&given, "beside `harbor`")
}

/// The real path of the folder with the tasks, and the repository that it is from.
fn locate(key: &Key, file: &TasksFile, place: &str) -> Result<(PathBuf, Option<String>)> {
    let local = key.path(place.as_ref());
    let (dir, named) = if file.commit.is_some() || (place.contains(':') && !local.exists()) {
        checkout::fetch(key, place, file).map(|(dir, named)| (dir, Some(named)))?
    } else {
        key.forbid(&[("folder", file.folder.is_some())], "without `commit`")?;
        (local, None)
    };
    let problem = format!("names {}, which is not a folder", dir.display());
    key.at("harbor").require(dir.is_dir(), &problem, "paths are relative to the study file")?;
    Ok((dir.canonicalize().context("read", &dir)?, named))
}

/// Each task's id: the name of its folder, or if two share that, its path from `root`.
fn ids(root: &Path, dirs: &[PathBuf]) -> Result<Vec<String>> {
    let are_distinct = dirs.iter().map(|dir| dir.file_name()).collect::<HashSet<_>>().len() == dirs.len();
    let id = |dir: &PathBuf| {
        let id = if are_distinct { dir.file_name() } else { dir.strip_prefix(root).ok().map(Path::as_os_str) };
        let usable = id.and_then(|id| id.to_str()).filter(|id| id.len() <= 500 && !id.contains(char::is_control));
        usable
            .map(str::to_owned)
            .ok_or_else(|| Error::new("this name can't be a task's id").at(dir, None).hint("rename it"))
    };
    dirs.iter().map(id).collect()
}

/// The fields of a task are its `id` and its metadata.
fn row<'a>(key: &Key<'a>, config: &'a Path, id: &str, task: &Configured, templates: &Rc<Templates>) -> Row<'a> {
    let mut fields = task.metadata();
    fields.insert("id".into(), id.into());
    Row::new(key.of_row(config, Spot::Line(1)), fields, templates, "target")
}

/// A task whose `task.toml` can't be read stays, since nothing shows that the filter would leave it out.
fn filtered(
    key: &Key,
    file: &TasksFile,
    templates: &Rc<Templates>,
    all: Vec<Found<Configured>>,
) -> Result<Vec<Found<Configured>>> {
    let Some(source) = &file.filter else { return Ok(all) };
    let key = key.at("filter");
    let filter = templates.condition(source);
    let filter = filter.map_err(|error| key.error(&format!("can't be read: {error}"), "the syntax is Jinja's"))?;
    let problem = format!("leaves none of the {} tasks", all.len());
    let mut chosen = Vec::new();
    for (id, task) in all {
        let passes = match &task {
            Ok(task) => row(&key, &task.dir.join(CONFIG), &id, task, templates).holds(&key, &filter)?,
            Err(_) => true,
        };
        chosen.extend(passes.then_some((id, task)));
    }
    key.require(!chosen.is_empty(), &problem, "check its values' spelling and types").map(|()| chosen)
}

fn refusal(key: &Key, left_out: &IndexMap<String, String>, is_all: bool) -> Error {
    let mut lines: String = left_out.iter().take(NAMED).map(|(id, why)| format!("\n  {id} {why}")).collect();
    lines.extend((left_out.len() > NAMED).then(|| format!("\n  and {} more", left_out.len() - NAMED)));
    let hint = match is_all {
        true => "no task is left to run",
        false => "`skip_unsupported = true` under [tasks] leaves them out, which the plan and every output then say",
    };
    key.at("harbor").error(&format!("has {} that can't be run:{lines}", text::count(left_out.len(), "task")), hint)
}
