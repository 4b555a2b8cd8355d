//! The row with the columns' names, in CSV, TSV or a sheet.

use std::{collections::HashSet, path::Path};

use sealrun_core::{Result, imported::Spot, text};

/// The header is among this many rows that are not blank. Those above it are titles.
pub const SEARCHED_ROWS: usize = 20;

/// How many of the `wanted` names a row has. The row with the most is the header.
pub fn fit(row: &[impl AsRef<str>], wanted: &[&str]) -> usize {
    wanted.iter().filter(|name| row.iter().any(|field| field.as_ref().trim().eq_ignore_ascii_case(name))).count()
}

/// The columns' names. A column without one is not read.
pub fn names(path: &Path, spot: Spot, row: &[impl AsRef<str>]) -> Result<Vec<String>> {
    let names: Vec<_> = row.iter().map(|name| name.as_ref().trim().to_owned()).collect();
    let mut seen = HashSet::new();
    match names.iter().find(|name| !name.is_empty() && !seen.insert(name.as_str())) {
        Some(name) => {
            Err(spot.error(path, format!("two columns are named `{}`", text::shorten(name, 60))).hint("rename one"))
        }
        None => Ok(names),
    }
}
