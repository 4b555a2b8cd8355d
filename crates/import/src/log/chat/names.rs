//! Which log, task and seed each record is. What a record doesn't say comes from its file's name, or from its prompt.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use rayon::prelude::*;

use super::{ENDINGS, file::ChatFile, messages::Opening, record::Record};
use crate::log::{Originals, split};
use sealrun_core::{Result, event::ChatFields, journal::Digest};

/// A record's place in the import.
pub struct Name {
    /// The file or the folder that is its log. It is empty if that is all of the import.
    pub source: String,
    pub model: String,
    pub arm: String,
    pub task: String,
    pub seed: Option<u64>,
}

/// What a record says itself.
struct Stated {
    task: Option<String>,
    model: Option<String>,
    arm: Option<String>,
    seed: Option<u64>,
    /// How it begins, if no field names its task.
    opening: Option<Opening>,
}

/// For each file, the names of its records.
pub fn of_all(originals: &Originals, fields: &ChatFields, files: &[(&str, Arc<ChatFile>)]) -> Result<Vec<Vec<Name>>> {
    let read = |(_, file): &(_, Arc<ChatFile>)| stated_in(originals, fields, file);
    let stated: Vec<_> = files.par_iter().map(read).collect();
    let stated: Vec<_> = stated.into_iter().collect::<Result<_>>()?;
    let stems = Stems::of(files.iter().map(|(path, _)| *path).zip(&stated));
    let name_records = |((path, _), records): (&(&str, _), Vec<Stated>)| {
        let is_alone = records.len() == 1;
        records.into_iter().map(|record| stems.name(path, is_alone, record)).collect()
    };
    let mut names: Vec<Vec<Name>> = files.iter().zip(stated).map(name_records).collect();
    if fields.model.is_some() {
        join_shards(&mut names);
    }
    Ok(names)
}

fn stated_in(originals: &Originals, fields: &ChatFields, file: &ChatFile) -> Result<Vec<Stated>> {
    let read = |record| file.read(originals, record).and_then(|record| Stated::of(&record, fields));
    let records: Vec<_> = (0..file.len()).into_par_iter().map(read).collect();
    let mut records: Vec<_> = records.into_iter().collect::<Result<_>>()?;
    // A crashed episode's record may have little but its task and its error.
    let model = the_only(records.iter().filter_map(|record| record.model.as_ref()));
    let arm = the_only(records.iter().filter_map(|record| record.arm.as_ref()));
    for (n, record) in records.iter_mut().enumerate() {
        let wanted =
            [(&mut record.model, &fields.model, &model, "--model"), (&mut record.arm, &fields.arm, &arm, "--arm")];
        for (own, field, of_file, flag) in wanted {
            let Some(field) = field.as_ref().filter(|_| own.is_none()) else { continue };
            let read = file.read(originals, n)?;
            let of_file =
                of_file.clone().filter(|_| read.messages(fields.messages.as_ref()).is_ok_and(|it| it.is_empty()));
            *own = Some(of_file.map_or_else(|| read.word(field, flag), Ok)?);
        }
    }
    let without_prompt = |record: &Stated| record.opening.as_ref().is_some_and(|opening| opening.prompt.is_none());
    if let Some(n) = records.iter().position(without_prompt).filter(|_| records.len() > 1) {
        let cause = "has no user message to tell its task by";
        return Err(file.read(originals, n)?.wrong(cause).hint("name a field with --task"));
    }
    let openings: Vec<_> = records.iter().filter_map(|record| record.opening.as_ref()).collect();
    if Opening::is_an_example(&openings) {
        let cause = "begins with the same question and reply as every other record, so its task can't be told";
        return Err(file
            .read(originals, 0)?
            .wrong(cause)
            .hint("give each record a `task_id`, or name a field with --task"));
    }
    Ok(records)
}

fn the_only<'a>(mut values: impl Iterator<Item = &'a String>) -> Option<String> {
    let first = values.next()?;
    values.all(|value| value == first).then(|| first.clone())
}

impl Stated {
    fn of(record: &Record, fields: &ChatFields) -> Result<Self> {
        let word = |field: &Option<String>, flag| field.as_ref().map(|field| record.word(field, flag)).transpose();
        let number = |seed: String| {
            let cause = || record.wrong(&format!("has the trial `{seed:.40}`, which is no whole number"));
            seed.trim_end_matches(".0").parse().map_err(|_| cause().hint("name another field with --seed"))
        };
        Ok(Self {
            task: word(&fields.task, "--task")?,
            model: word(&fields.model, "--model").unwrap_or_default(),
            arm: word(&fields.arm, "--arm").unwrap_or_default(),
            seed: word(&fields.seed, "--seed")?.map(number).transpose()?,
            opening: fields.task.is_none().then(|| Opening::of(record, fields)).transpose()?,
        })
    }
}

/// The names of files that tell nothing apart, such as `results` or `trajectory`. Their folders do.
#[derive(Default)]
struct Stems {
    of_several_logs: HashSet<String>,
    of_several_tasks: HashSet<String>,
}

impl Stems {
    fn of<'a>(files: impl Iterator<Item = (&'a str, &'a Vec<Stated>)>) -> Self {
        let mut stems = Self::default();
        let mut logs = HashSet::new();
        let mut prompts = HashMap::<_, Digest>::new();
        for (path, records) in files {
            let [only] = &records[..] else {
                stems.of_several_logs.extend((!logs.insert(stem(path))).then(|| stem(path).to_owned()));
                continue;
            };
            let prompt = only.opening.as_ref().and_then(|opening| opening.prompt);
            if prompt.is_some_and(|own| *prompts.entry(stem(path)).or_insert(own) != own) {
                stems.of_several_tasks.insert(stem(path).to_owned());
            }
        }
        stems
    }

    /// `is_alone` says that the file has no other record.
    fn name(&self, path: &str, is_alone: bool, record: Stated) -> Name {
        let folder = split(path).0;
        let is_named_by_folder = self.of_several_tasks.contains(stem(path)) && !folder.is_empty();
        let task = record.task.unwrap_or_else(|| match record.opening.and_then(|opening| opening.prompt) {
            _ if is_alone && is_named_by_folder => split(folder).1.to_owned(),
            Some(prompt) if !is_alone => format!("{prompt:.12}"),
            _ => stem(path).to_owned(),
        });
        // A log is a file of several conversations, or a folder of files with one each.
        let source = if is_alone { folder.split('/').next().unwrap_or_default() } else { path };
        // mini-swe-agent has a folder for each task.
        let source = if is_alone && source == task { "" } else { source };
        let unnamed = match stem(source) {
            "" => "unknown",
            own if self.of_several_logs.contains(own) && !folder.is_empty() => folder,
            own => own,
        };
        Name {
            model: record.model.unwrap_or_else(|| unnamed.to_owned()),
            source: source.to_owned(),
            arm: record.arm.unwrap_or_default(),
            task,
            seed: record.seed,
        }
    }
}

/// Makes one log of those whose names differ only in their digits, as `part-0` and `part-1` do, unless they share a cell.
fn join_shards(names: &mut [Vec<Name>]) {
    let family = |name: &Name| {
        let mut pattern: Vec<_> = name.source.chars().map(|it| if it.is_ascii_digit() { '*' } else { it }).collect();
        pattern.dedup_by(|a, b| (*a, *b) == ('*', '*'));
        (String::from_iter(pattern), name.model.clone(), name.arm.clone())
    };
    let mut sources = HashMap::<_, HashSet<_>>::new();
    let mut source_of_cell = HashMap::new();
    let mut overlapping = HashSet::new();
    for name in names.iter().flatten() {
        sources.entry(family(name)).or_default().insert(&name.source);
        if *source_of_cell.entry((family(name), &name.task, name.seed)).or_insert(&name.source) != &name.source {
            overlapping.insert(family(name));
        }
    }
    let shards = sources.into_iter().filter(|(family, all)| all.len() > 1 && !overlapping.contains(family));
    let shards: HashSet<_> = shards.map(|(family, _)| family).collect();
    for name in names.iter_mut().flatten().filter(|name| shards.contains(&family(name))) {
        name.source = family(name).0;
    }
}

/// The name of a file without its endings.
fn stem(path: &str) -> &str {
    let name = split(path).1.trim_end_matches(".gz");
    ENDINGS.iter().fold(name, |name, ending| name.strip_suffix(ending).unwrap_or(name))
}
