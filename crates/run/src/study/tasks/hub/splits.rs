//! Which files of a data set make up a split. This follows Hugging Face's `datasets` package.

use std::{collections::BTreeSet, path::Path, sync::LazyLock};

use indexmap::IndexSet;
use regex::Regex;
use serde_json::Value;

use crate::study::document::Key;
use sealrun_core::{Result, text};

/// The endings that can be read, by format. Of two formats with equally many files, the later is taken.
const FORMATS: [&[&str]; 5] = [&[".xlsx"], &[".tsv"], &[".csv"], &[".json", ".jsonl", ".ndjson"], &[".parquet"]];
/// These describe a data set, and are no part of it.
const METADATA: [&str; 4] = ["config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json"];
/// The words by which a file or a folder is known to belong to each usual split.
const USUAL_SPLITS: [(&str, &[&str]); 3] = [
    ("train", &["train", "training"]),
    ("validation", &["validation", "valid", "dev", "val"]),
    ("test", &["test", "testing", "eval", "evaluation"]),
];
/// What `push_to_hub` writes.
static SHARD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^data/([^/]+)-[0-9]{5}-of-[0-9]{5}[^/]*$").expect("the pattern is fixed"));

struct File<'a> {
    /// From the top of the data set.
    path: &'a str,
    /// From the subset's folder.
    relative: &'a str,
}

/// The subset's name and the split's files, in the order of their rows.
/// `info` is the hub's description of the data set.
pub fn choose<'a>(key: &Key, info: &'a Value, subset: Option<&'a str>, split: &str) -> Result<(&'a str, Vec<&'a str>)> {
    let config = find_config(key, info, subset)?;
    let paths: BTreeSet<_> = items(&info["siblings"]).filter_map(|file| file["rfilename"].as_str()).collect();
    let below_folder = |path: &'a str| match (config, subset) {
        (Some(config), _) => {
            let folder = tidy(config["data_dir"].as_str().unwrap_or_default());
            if folder.is_empty() { Some(path) } else { path.strip_prefix(&folder)?.strip_prefix('/') }
        }
        // Without a card, a subset is a folder of that name at any depth.
        (None, Some(subset)) => format!("/{path}").find(&format!("/{}/", tidy(subset))).and_then(|start| {
            let rest = &path[start + tidy(subset).len()..];
            rest.strip_prefix('/')
        }),
        (None, None) => Some(path),
    };
    let files = paths.into_iter().filter(|path| format_of(path).is_some());
    let files: Vec<_> = files.filter_map(|path| Some(File { path, relative: below_folder(path)? })).collect();

    let entries: Vec<_> = config.iter().flat_map(|config| items(&config["data_files"])).collect();
    let mut chosen =
        if entries.is_empty() { by_names(key, &files, split)? } else { by_card(key, &files, &entries, split)? };
    // A data set often has the same rows in two formats.
    let count = |format: &usize| chosen.iter().filter(|path| format_of(path) == Some(*format)).count();
    let commonest = (0..FORMATS.len()).max_by_key(count);
    chosen.retain(|path| format_of(path) == commonest);

    let folders: BTreeSet<_> = chosen.iter().map(|path| Path::new(path).parent()).collect();
    let problem = format!("is needed, since the split could be any of {}", text::list(&chosen));
    key.at("subset").require(config.is_some() || folders.len() == 1, &problem, "name the folder")?;
    Ok((config.map(config_name).or(subset).unwrap_or("default"), chosen))
}

/// The card's entry for the subset, or `None` if the card has no subsets.
fn find_config<'a>(key: &Key, info: &'a Value, subset: Option<&str>) -> Result<Option<&'a Value>> {
    let configs: Vec<_> = items(&info["cardData"]["configs"]).collect();
    let config = configs.iter().find(|config| match subset {
        Some(subset) => config_name(config) == subset,
        None => configs.len() == 1 || config["default"] == true || config_name(config) == "default",
    });
    if config.is_none() && !configs.is_empty() {
        let hint = text::suggest(subset.unwrap_or_default(), configs.iter().map(|config| config_name(config)));
        return Err(key.at("subset").error("must name one of the data set's subsets", hint));
    }
    Ok(config.copied())
}

/// The files that match the patterns of the card's `data_files`, pattern by pattern.
fn by_card<'a>(key: &Key, files: &[File<'a>], entries: &[&Value], split: &str) -> Result<Vec<&'a str>> {
    fn split_of(entry: &Value) -> &str {
        entry["split"].as_str().unwrap_or("train")
    }
    let of_split = entries.iter().filter(|entry| split_of(entry) == split);
    let patterns: Vec<_> = of_split.flat_map(|entry| items(entry.get("path").unwrap_or(entry))).collect();
    let splits: IndexSet<_> = entries.iter().map(|entry| split_of(entry)).collect();
    key.at("split").require(
        !patterns.is_empty(),
        "is not one of the data set's splits",
        &text::suggest(split, splits),
    )?;

    let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    let hint = "download the split's file, and give its `path`";
    let mut chosen = IndexSet::new();
    for written in patterns.into_iter().map(|pattern| tidy(pattern.as_str().unwrap_or_default())) {
        let unusable =
            |why: &str| key.at("split").error(&format!("has the files `{written}` in its card, {why}"), hint);
        let pattern = glob::Pattern::new(&written).map_err(|_| unusable("which is no pattern"))?;
        let is_match = |file: &&File| {
            pattern.matches_with(file.relative, options) && (is_data(file.relative) || file.relative == written)
        };
        let matches: Vec<_> = files.iter().filter(is_match).map(|file| file.path).collect();
        if matches.is_empty() && !written.contains(['*', '[', '?']) {
            return Err(unusable("and they are missing or in a format that can't be read"));
        }
        chosen.extend(matches);
    }
    key.at("split").require(!chosen.is_empty(), NO_FILE, hint)?;
    Ok(chosen.into_iter().collect())
}

const NO_FILE: &str = "has no file of JSONL, JSON, CSV, TSV, Excel or Parquet";

/// The first of these that names any split decides: the names of shards, of folders, and of files. If none does, all
/// the files are `train`.
fn by_names<'a>(key: &Key, files: &[File<'a>], split: &str) -> Result<Vec<&'a str>> {
    let files: Vec<_> = files.iter().filter(|file| is_data(file.relative)).collect();
    let of_shard = |path: &str| Vec::from_iter(SHARD.captures(path).map(|parts| parts[1].to_owned()));
    let of_folders = |path: &str| usual_splits(path.rsplit_once('/').unwrap_or_default().0);
    let of_name = |path: &str| usual_splits(path.rsplit('/').next().unwrap_or_default());
    let all_train = |_: &str| vec!["train".to_owned()];
    let namings: [Naming; 4] = [&of_shard, &of_folders, &of_name, &all_train];
    let names_any = |naming: &Naming| files.iter().any(|file| !naming(file.relative).is_empty());
    let splits_of = namings.into_iter().find(names_any).unwrap_or(&all_train);

    let paths_where = |holds: &dyn Fn(&str) -> bool| -> Vec<_> {
        files.iter().filter(|file| holds(file.relative)).map(|file| file.path).collect()
    };
    let mut chosen = paths_where(&|path| splits_of(path).iter().any(|name| name == split));
    let is_usual = USUAL_SPLITS.iter().any(|(name, _)| *name == split);
    if chosen.is_empty() && !is_usual {
        // `datasets` has no such split, but `dev` or `hard` can only mean the files with that word.
        chosen = paths_where(&|path| words(path).any(|word| word == split));
    }
    let splits: BTreeSet<_> = files.iter().flat_map(|file| splits_of(file.relative)).collect();
    let hint =
        if splits.is_empty() { "download the file, and give its `path`".into() } else { text::suggest(split, splits) };
    key.at("split").require(!chosen.is_empty(), NO_FILE, &hint)?;
    Ok(chosen)
}

/// From a file's path to the splits that it belongs to.
type Naming<'a> = &'a dyn Fn(&str) -> Vec<String>;

fn usual_splits(name: &str) -> Vec<String> {
    let named = USUAL_SPLITS.iter().filter(|(_, keywords)| words(name).any(|word| keywords.contains(&word)));
    named.map(|(split, _)| split.to_string()).collect()
}

fn words(path: &str) -> impl Iterator<Item = &str> {
    path.split(|c: char| "/-._ ".contains(c) || c.is_ascii_digit())
}

/// Whether a file may hold rows: it is not metadata, not hidden, and not in a folder such as `__pycache__`.
fn is_data(path: &str) -> bool {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_special = |folder: &str| folder.starts_with('.') || folder.starts_with("__");
    !METADATA.contains(&name) && !name.starts_with('.') && !folders.split('/').any(is_special)
}

/// Its index in [`FORMATS`].
fn format_of(path: &str) -> Option<usize> {
    FORMATS.iter().position(|endings| endings.iter().any(|ending| path.trim_end_matches(".gz").ends_with(ending)))
}

/// A path without `./`, and without a slash at either end.
fn tidy(path: &str) -> String {
    path.split('/').filter(|part| !["", "."].contains(part)).collect::<Vec<_>>().join("/")
}

fn config_name(config: &Value) -> &str {
    config["config_name"].as_str().unwrap_or("default")
}

/// A card may give one item in the place of a list.
fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter(|item| !item.is_null())
}
