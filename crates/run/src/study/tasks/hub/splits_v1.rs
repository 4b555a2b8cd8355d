//! Which files made up a split under rules version 1, as it was released. An open run must get the same tasks again, so
//! this must never change, not even where it is wrong.

use std::{collections::BTreeSet, path::Path};

use serde_json::Value;

use crate::study::document::Key;
use sealrun_core::{Result, text};

const ENDINGS: [&str; 5] = [".parquet", ".jsonl", ".json", ".csv", ".tsv"];

/// The subset and its split's files: as the data set's card says or, without one, by their names.
pub fn choose<'a>(key: &Key, info: &'a Value, subset: Option<&'a str>, split: &str) -> Result<(&'a str, Vec<&'a str>)> {
    let list = |value: &'a Value| {
        value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter(|item| !item.is_null())
    };
    let files = list(&info["siblings"]).filter_map(|file| file["rfilename"].as_str());
    let files = files.filter(|file| ENDINGS.iter().any(|ending| file.trim_end_matches(".gz").ends_with(ending)));
    let configs: Vec<_> = list(&info["cardData"]["configs"]).collect();
    let name = |config: &'a Value| config["config_name"].as_str().unwrap_or("default");
    let config = configs.iter().find(|config| match subset {
        Some(subset) => name(config) == subset,
        None => configs.len() == 1 || config["default"] == true || name(config) == "default",
    });
    if config.is_none() && !configs.is_empty() {
        let hint = text::suggest(subset.unwrap_or_default(), configs.iter().map(|config| name(config)));
        return Err(key.at("subset").error("must name one of the data set's subsets", hint));
    }
    let entries: Vec<_> = config.iter().flat_map(|config| list(&config["data_files"])).collect();
    let split_of = |entry: &'a Value| entry["split"].as_str().unwrap_or("train");
    let chosen: BTreeSet<_> = if entries.is_empty() {
        let folder = config.map_or(subset, |config| config["data_dir"].as_str());
        let in_folder = |file: &&str| {
            folder.is_none_or(|folder| format!("/{file}").contains(&format!("/{}/", folder.trim_matches('/'))))
        };
        files
            .filter(in_folder)
            .filter(|file| file.split(|c: char| !c.is_alphabetic()).any(|word| word == split))
            .collect()
    } else {
        let paths = entries
            .iter()
            .filter(|entry| split_of(entry) == split)
            .flat_map(|entry| list(entry.get("path").unwrap_or(entry)));
        let patterns: Vec<_> = paths.filter_map(|path| glob::Pattern::new(path.as_str()?).ok()).collect();
        let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        files.filter(|file| patterns.iter().any(|pattern| pattern.matches_with(file, options))).collect()
    };
    let splits = entries.iter().map(|entry| split_of(entry));
    let hint =
        if entries.is_empty() { "download the file, and give its `path`".into() } else { text::suggest(split, splits) };
    key.at("split").require(!chosen.is_empty(), "has no file of JSONL, JSON, CSV, TSV or Parquet", &hint)?;
    let folders: BTreeSet<_> = chosen.iter().map(|file| Path::new(file).parent()).collect();
    let problem = format!("is needed, since the split could be any of {}", text::list(&chosen));
    key.at("subset").require(!entries.is_empty() || folders.len() == 1, &problem, "name the folder")?;
    Ok((config.map(|config| name(config)).or(subset).unwrap_or("default"), chosen.into_iter().collect()))
}
