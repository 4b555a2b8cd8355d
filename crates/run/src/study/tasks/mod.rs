//! The tasks of a study: from a file or a data set, filtered, sampled, and each made into a [`Task`].

mod expected_tests;
mod harbor;
mod hub;
mod judged;
mod overlooked;
mod row;
mod source;
mod targets;
mod templates;
mod texts;
mod unused;
mod user;
mod workspace;

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    rc::Rc,
    sync::Arc,
};

use serde_json::Value;

use super::{
    StudyFile,
    document::Key,
    file::{MessageFile, Role, TasksFile},
    messages,
    pictures::{PictureReader, Pictures},
    sandbox::Images,
    tools::Tools,
    versions::Versions,
};
use overlooked::Overlooked;
use row::{Row, SourceRow};
use sealrun_core::{
    Error, Result,
    imported::Spot,
    journal::{Digest, line::MAX_LINE_BYTES},
    json::{self, RawJson},
    plan::{
        Files, Hidden, Intervener, MAX_CELLS, Material, ScorerSpec, Setup, TargetEntry, Task, TaskSource, TaskTool,
        Texts,
    },
};
use sealrun_import::rows::MAX_FILE_BYTES;
use sealrun_store::input;
use templates::Templates;
use workspace::Workspaces;

/// The id of the only task of a study of programs that names none.
const SOLE_TASK: &str = "all";
/// What errors call the tasks that a program gave, in the place of a file's name.
const GIVEN_ROWS: &str = "<tasks>";

/// What the study as a whole gives its tasks.
pub struct Context<'a> {
    pub file: &'a StudyFile,
    pub tools: &'a Tools,
    pub setups: &'a [Arc<Setup>],
    pub versions: Versions,
    pub pictures: &'a Pictures,
}

/// A task, without its target's hash yet.
pub struct Draft {
    pub task: Arc<Task>,
    pub secret: TargetEntry,
    /// For each set-up, or empty if none has any.
    pub texts: Vec<Option<Arc<Texts>>>,
}

pub struct Tasks {
    pub tasks: Vec<Draft>,
    pub files: HashMap<Digest, Arc<Files>>,
    pub source: TaskSource,
    /// The files and folders that hold targets or hidden tests.
    pub secrets: Vec<PathBuf>,
    /// The folder of each Harbor task, by its id.
    pub folders: HashMap<String, PathBuf>,
}

pub fn read(root: &Key, context: &Context, images: &mut Images) -> Result<Tasks> {
    let key = root.at("tasks");
    let sole = TasksFile::default();
    key.require(
        context.file.tasks.is_some() || context.file.program.is_some(),
        "is missing",
        "add [tasks], with the `path` of a file",
    )?;
    let file = context.file.tasks.as_ref().unwrap_or(&sole);
    key.forbid(&[("sample_seed", file.sample_seed.is_some() && file.sample.is_none())], "without `sample`")?;
    if let Some(place) = &file.harbor {
        return harbor::read(root, context, file, place);
    }
    let of_harbor = [
        ("commit", file.commit.is_some()),
        ("folder", file.folder.is_some()),
        ("skip_unsupported", file.skip_unsupported),
        ("pass_env", !file.pass_env.is_empty()),
        ("rewards", !file.rewards.is_empty()),
    ];
    key.forbid(&of_harbor, "without `harbor`")?;
    let input = file.input.as_deref().unwrap_or("input");
    let target = file.target.as_deref().unwrap_or("target");
    key.forbid(&[("input", file.input.is_some() && file.template.is_some())], "beside `template`")?;
    if let Some(field) = file.image_fields().iter().find(|field| row::is_secret(field, target)) {
        return Err(key
            .at("images")
            .error(&format!("names `{field}`, which the agent must not see"), "name another field"));
    }
    let hint = "name the field with the question";
    key.at("input").require(
        !input.eq_ignore_ascii_case(target),
        "is the target's field, which the agent must not see",
        hint,
    )?;
    let (paths, dataset) =
        context.file.tasks.as_ref().map(|file| locate(&key, file, context.versions)).transpose()?.unwrap_or_default();
    let plain_templates = Rc::new(Templates::plain());
    let syntax = |name: &str, error: minijinja::Error| {
        key.at(name).error(&format!("can't be read: {error}"), "the syntax is Jinja's")
    };
    let variables = file.template.as_ref().map(|text| plain_templates.variables(text));
    let variables = variables.transpose().map_err(|error| syntax("template", error))?.unwrap_or_default();
    let judged = judged::names(context.setups);
    let in_template = file.template.iter().filter_map(|text| plain_templates.paths(text).ok()).flatten();
    let for_judges = judged::kept_from_agent(&judged, &Vec::from_iter(in_template.chain([input.to_owned()])));
    let is_secret =
        |name: &&String| row::is_secret(name, target) || for_judges.iter().any(|it| row::overlaps(it, name));
    let commanded =
        |setup: &Setup| matches!(setup.intervention.as_ref().map(|given| &given.by), Some(Intervener::Command { .. }));
    if let Some(label) = file.labels.iter().find(is_secret) {
        key.at("labels").require(
            !context.setups.iter().any(|setup| commanded(setup)),
            &format!("has `{label}`, which an intervention's command must not see"),
            "the command gets every label, so leave that one out",
        )?;
    }
    let named = [input, target, file.id.as_deref().unwrap_or("id")].into_iter();
    let named = named.chain(file.labels.iter().chain(&file.ignore).chain(file.image_fields()).map(String::as_str));
    let of_users = user::fields(context.setups);
    let named = named.chain(of_users.iter().map(String::as_str));
    let shown = variables.iter().map(String::as_str);
    let wanted: Vec<_> = named.clone().chain(shown.clone()).chain(judged.iter().map(String::as_str)).collect();
    // A prompt may quote a task's files, and the agent still gets them.
    let mut plain: Vec<_> = named
        .clone()
        .chain(shown.filter(|name| !(context.tools.workspace && workspace::FIELDS.contains(name))))
        .collect();
    if !context.versions.has_first_defaults() {
        // `Image` and `image.path` name the field `image` too.
        let names: Vec<_> = if context.tools.workspace { named.collect() } else { wanted.clone() };
        let is_named =
            |field: &&str| names.iter().any(|name| name.split('.').next().unwrap_or(name).eq_ignore_ascii_case(field));
        plain.extend(workspace::FIELDS.into_iter().filter(is_named));
    }

    let mut rows = Vec::new();
    let mut places = HashMap::new();
    let mut numbered = None;
    for path in &paths {
        let bytes =
            key.given_rows().map_or_else(|| input::read_bytes(path, MAX_FILE_BYTES), |rows| Ok(rows.to_vec()))?;
        let (read, templates) = source::read(path, bytes, file, &wanted, &context.setups[0].scorers, context.versions)?;
        let templates = Rc::new(templates);
        let filter = file.filter.as_ref().map(|text| templates.condition(text));
        let filter = filter.transpose().map_err(|error| syntax("filter", error))?;
        for SourceRow { spot, fields, exact, spellings } in read {
            let mut row = Row::new(key.of_row(path, spot), fields, &templates, target);
            row.for_judges = for_judges.clone();
            if let Some(fields) = exact {
                row.exact_target = Row::new(row.key.clone(), fields, &templates, target).field(target)?.cloned();
            }
            let has_id = file.id.is_some() || row.field("id")?.is_some();
            if *numbered.get_or_insert(!has_id) == has_id {
                return Err(spot
                    .error(path, "some tasks have an `id` and some don't")
                    .hint("give every task an id, or none"));
            }
            let id = if has_id { id(&row, file)? } else { (places.len() + 1).to_string() };
            if let Some(first) = places.insert(id.clone(), spot) {
                return Err(spot
                    .error(path, format!("the task id `{id}` is on {first} too"))
                    .hint("give each task its own id"));
            }
            if filter.as_ref().map_or(Ok(true), |filter| row.holds(&key.at("filter"), filter))? {
                row.exact_target = spellings?.or(row.exact_target);
                rows.push((id, row));
            }
        }
    }
    if paths.is_empty() {
        places.insert(SOLE_TASK.into(), Spot::Row(1));
        rows.push((SOLE_TASK.into(), Row::new(key.clone(), Default::default(), &plain_templates, target)));
    }
    if places.is_empty() {
        let hint = r#"write one on each line, such as {"input": "2 + 2?", "target": 4}"#;
        return Err(Error::new("the file holds no tasks").at(&paths[0], None).hint(hint));
    }
    key.at("filter").require(
        !rows.is_empty(),
        &format!("leaves none of the {} tasks", places.len()),
        "check its values' spelling and types",
    )?;
    let sample_seed =
        file.sample.map(|size| sample(&key, &mut rows, size, file.sample_seed.unwrap_or(0))).transpose()?;

    let count = rows.len().saturating_mul(context.setups.len()).saturating_mul(context.file.seeds.len());
    key.require(count <= MAX_CELLS, &format!("make {count} cells, above the limit of {MAX_CELLS}"), "split the study")?;

    let no_table = Default::default();
    let secrets = paths.iter().map(|path| &**path).chain([root.file()]);
    let mut workspaces = Workspaces {
        key: root.at("workspace"),
        file: context.file.workspace.as_ref().unwrap_or(&no_table),
        sandbox: context.setups[0].sandbox.as_ref(),
        setup_network: match context.versions.has_first_defaults() {
            true => Some(true),
            false => context.file.sandbox.as_ref().and_then(|sandbox| sandbox.setup_network),
        },
        images,
        plain: &plain,
        secrets: secrets.filter_map(|path| path.canonicalize().ok()).collect(),
        files: HashMap::new(),
    };
    let varies = context.setups.iter().any(|setup| setup.settings.keys().any(|name| variables.contains(name)));
    let beside_tasks = paths.first().and_then(|path| Some(path.parent()?.to_owned()));
    let folders: Vec<_> =
        [root.path(".".as_ref())].into_iter().chain(beside_tasks).filter(|_| dataset.is_none()).collect();
    let pictures = PictureReader { pictures: context.pictures, folders: &folders };
    let overlooked = Overlooked::new(context, &wanted);
    let draft = |(id, row)| {
        let mut draft = task(&key, context, &mut workspaces, pictures, id, &row)?;
        overlooked.refuse(&row, pictures)?;
        if !judged.is_empty() {
            draft.secret.hidden.get_or_insert_default().fields = judged::texts(&row, &judged)?;
        }
        let tests = expected_tests::of(root, context.file, &row)?;
        Arc::make_mut(&mut draft.task).tests = (!tests.is_empty()).then(|| Box::new(tests));
        draft.texts =
            texts::render(root, &row, &draft.task, file.template.as_deref().filter(|_| varies), context.setups)?;
        Ok(draft)
    };
    let tasks: Vec<Draft> = rows.into_iter().map(draft).collect::<Result<_>>()?;
    let has_pictures = file.images.is_none() || tasks.iter().any(|draft| !draft.task.pictures.is_empty());
    key.at("images").require(
        has_pictures,
        "names a field that is empty in every task",
        "name the field with the images",
    )?;
    let source = TaskSource {
        dataset,
        rows: places.len() as u64,
        filter: file.filter.clone(),
        sample_seed,
        ..TaskSource::default()
    };
    Ok(Tasks {
        tasks,
        files: workspaces.files,
        source,
        secrets: workspaces.secrets.into_iter().collect(),
        folders: HashMap::new(),
    })
}

/// The files with the rows, and the data set that they are from.
fn locate(key: &Key, file: &TasksFile, versions: Versions) -> Result<(Vec<PathBuf>, Option<String>)> {
    if key.given_rows().is_some() {
        key.forbid(&[("path", file.path.is_some()), ("dataset", file.dataset.is_some())], "beside `rows`")?;
        return Ok((vec![GIVEN_ROWS.into()], None));
    }
    if let Some(name) = &file.dataset {
        key.forbid(&[("path", file.path.is_some())], "beside `dataset`")?;
        return hub::fetch(key, name, file, versions).map(|(paths, dataset)| (paths, Some(dataset)));
    }
    let given =
        [("subset", file.subset.is_some()), ("split", file.split.is_some()), ("revision", file.revision.is_some())];
    key.forbid(&given, "without `dataset`")?;
    let path =
        key.path(file.path.as_ref().ok_or_else(|| key.at("path").error("is missing", "name a file, or a `dataset`"))?);
    key.at("path").require(
        path.exists(),
        &format!("names {}, which is not there", path.display()),
        "paths are relative to the study file",
    )?;
    Ok((vec![path], None))
}

/// Keeps the tasks whose ids hash lowest with the seed, in their order. A larger sample thus holds a smaller one.
fn sample<T>(key: &Key, rows: &mut Vec<(String, T)>, size: u64, seed: u64) -> Result<u64> {
    let problem = format!("must be from 1 to the {} tasks that there are", rows.len());
    key.at("sample").require((1..=rows.len() as u64).contains(&size), &problem, "leave it out to take them all")?;
    let lot = |id: &str| Digest::of(format!("sealrun sample v1\n{seed}\n{id}").as_bytes());
    let last = *rows.iter().map(|(id, _)| lot(id)).collect::<Vec<_>>().select_nth_unstable(size as usize - 1).1;
    rows.retain(|(id, _)| lot(id) <= last);
    Ok(seed)
}

fn id(row: &Row, file: &TasksFile) -> Result<String> {
    let value = row.required(file.id.as_deref().unwrap_or("id"), "id")?;
    let id = json::plain(value).trim().to_owned();
    let usable =
        (value.is_string() || value.is_number()) && (1..=500).contains(&id.len()) && !id.contains(char::is_control);
    row.key
        .require(usable, "has an id that is not usable", "give a number, or 1 to 500 printable characters")
        .map(|()| id)
}

fn task(
    key: &Key,
    context: &Context,
    workspaces: &mut Workspaces,
    pictures: PictureReader,
    id: String,
    row: &Row,
) -> Result<Draft> {
    let sole = TasksFile::default();
    let file = context.file.tasks.as_ref().unwrap_or(&sole);
    let plain = workspaces.plain;
    let is_program = context.file.program.is_some();
    let own = |name| !plain.contains(&name);
    let mut given: Vec<MessageFile> =
        if own("messages") { row.special("messages", true)?.unwrap_or_default() } else { Vec::new() };
    let name = file.input.as_deref().unwrap_or("input");
    let mut task = Task::plain(id, String::new());
    if given.first().is_some_and(|first| first.role == Role::System) {
        task.system = messages::content(&row.key.at("messages"), &given.remove(0), pictures)?.0;
    }
    let asks =
        file.input.is_none() && row.field(name)?.is_none() && given.last().is_some_and(|last| last.role == Role::User);
    for field in file.image_fields() {
        task.pictures.extend(pictures.read(&row.key.at(field), row.required(field, "images")?)?);
    }
    let has_user = context.setups.iter().all(|setup| setup.user.is_some());
    let user_opens = has_user && !asks && file.template.is_none() && file.input.is_none() && row.field(name)?.is_none();
    task.input = match &file.template {
        Some(template) => row.render(&key.at("template"), template, &texts::settings(&context.setups[0]))?,
        None if is_program && file.input.is_none() && row.field(name)?.is_none() => String::new(),
        None if user_opens => String::new(),
        None if asks => {
            let last = given.remove(given.len() - 1);
            let (input, in_parts) = messages::content(&row.key.at("messages").at(given.len()), &last, pictures)?;
            task.pictures.extend(in_parts);
            input
        }
        None => Some(row.required(name, "input")?)
            .filter(|value| value.is_string() || value.is_number())
            .map(json::plain)
            .unwrap_or_default(),
    };
    row.key.require(
        is_program || user_opens || !task.input.trim().is_empty(),
        "has an input that is empty or not text",
        "it is what the agent is asked",
    )?;
    task.messages = messages::resolve(&row.key.at("messages"), &given, None, pictures)?;
    if own("tools") {
        task.tools =
            row.special("tools", true)?.map(|entries| tools(&row.key.at("tools"), context, entries)).transpose()?;
    }
    for name in &file.labels {
        let value = row.required(name, "labels")?;
        let trimmed = value.as_str().map(|text| Value::from(text.trim()));
        task.labels.insert(name.clone(), RawJson::new(trimmed.as_ref().unwrap_or(value)));
    }
    unused::refuse(row, context, plain)?;
    let mut hidden = Hidden::default();
    if context.tools.workspace {
        for name in ["setup", "teardown", "solution_script"].into_iter().filter(|name| own(name)) {
            let placed = context.tools.has_sandbox_table() || row.special::<String>(name, false)?.is_none();
            let hint = format!(
                "add [sandbox], since the script comes from the tasks' file, or `ignore = [\"{name}\"]` under [tasks]"
            );
            row.key.require(placed, &format!("has a `{name}` script, and the study has no sandbox"), &hint)?;
        }
        let workspace;
        (workspace, hidden) = workspaces.resolve(row)?;
        task.workspace = Some(Box::new(workspace));
    } else if own("solution_answer") {
        hidden.solution_answer = row.special("solution_answer", false)?;
    }
    row.key.require(
        json::to_vec(&task).len() <= MAX_LINE_BYTES / 2,
        "takes more than 8 MiB",
        "put long texts in `files`",
    )?;
    let hidden = Some(Box::new(hidden)).filter(|hidden| !json::is_default(&**hidden));
    Ok(Draft { task: Arc::new(task), secret: TargetEntry { hidden, ..target(file, context, row)? }, texts: Vec::new() })
}

fn target(file: &TasksFile, context: &Context, row: &Row) -> Result<TargetEntry> {
    let scorers = &context.setups[0].scorers;
    let book = context.versions.rules.book();
    let given = file.target.as_deref();
    let reads = |scorer: &ScorerSpec| {
        scorer.kind.sees(Material::Target) || matches!(book.score(&scorer.kind, "".into(), &Value::Null), Some(Err(_)))
    };
    let name = given.unwrap_or("target");
    let target = if given.is_some() || scorers.iter().any(reads) {
        Some(row.required(name, "target")?)
    } else {
        row.field(name)?
    };
    let target = target.cloned().unwrap_or_default();
    let digits = row.exact_target.clone().filter(|exact| *exact != target);
    for scorer in scorers {
        if let Some(Err(cause)) = book.score(&scorer.kind, "".into(), digits.as_ref().unwrap_or(&target)) {
            return Err(row
                .key
                .error(&format!("can't be scored by `{}`: {cause}", scorer.name), format!("fix its `{name}`")));
        }
    }
    Ok(TargetEntry { target, digits: digits.unwrap_or_default(), hidden: None })
}

/// Each entry is a tool's name, or a definition with a `name`.
fn tools(key: &Key, context: &Context, entries: Vec<Value>) -> Result<Vec<TaskTool>> {
    let mut tools = Vec::new();
    let mut names = HashSet::new();
    for (n, mut entry) in entries.into_iter().enumerate() {
        let key = key.at(n);
        let own = entry.as_object_mut().and_then(|fields| fields.shift_remove("name"));
        let hint = "give a tool's name or definition, or `ignore = [\"tools\"]` under [tasks]";
        let name = own.as_ref().unwrap_or(&entry).as_str().ok_or_else(|| key.error("has no `name`", hint))?.to_owned();
        key.require(names.insert(name.to_lowercase()), "has the name of another", "keep one")?;
        tools.push(if own.is_some() {
            key.forbid(&["state", "python"].map(|name| (name, entry.get(name).is_some())), "for a task's own tool")?;
            let hint = "add [sandbox], since the command comes from the tasks' file";
            key.require(context.tools.has_sandbox_table(), "is a tool of its own, and the study has no sandbox", hint)?;
            TaskTool::Own(context.tools.define(&key, &name, &key.read(entry)?)?)
        } else if context.setups.iter().flat_map(|setup| &setup.tools).any(|tool| tool.name == name) {
            TaskTool::Study(name)
        } else {
            match context.tools.named(&key, &name) {
                // Only the server knows whether it has such a tool.
                Err(_) if !context.file.mcp.is_empty() => TaskTool::Study(name),
                found => TaskTool::Own(found?),
            }
        });
    }
    Ok(tools)
}
