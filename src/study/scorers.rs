//! `[scorers]`.

use indexmap::IndexMap;

use super::{
    check_name,
    document::Key,
    file::{ScorerFile, ScorerType},
};
use crate::{
    Result,
    plan::{ScorerKind, ScorerSpec},
};

pub fn resolve(key: &Key, files: &IndexMap<String, ScorerFile>) -> Result<Vec<ScorerSpec>> {
    key.require(!files.is_empty(), "is missing", "add a table such as [scorers.correct], with `type = \"includes\"`")?;
    files.iter().map(|(name, file)| resolve_one(&key.at(name), name, file)).collect()
}

fn resolve_one(key: &Key, name: &str, file: &ScorerFile) -> Result<ScorerSpec> {
    check_name(key, name)?;
    let (textual, numeric) =
        (matches!(file.r#type, ScorerType::Match | ScorerType::Includes), file.r#type == ScorerType::Numeric);
    let misplaced = [
        ("location", file.location.is_some() && file.r#type != ScorerType::Match),
        ("ignore_case", file.ignore_case.is_some() && !textual),
        ("tolerance", file.tolerance.is_some() && !numeric),
        ("relative_tolerance", file.relative_tolerance.is_some() && !numeric),
    ];
    key.forbid(&misplaced, "for this type of scorer")?;
    let tolerance = |name, value: Option<f64>| {
        let value = value.unwrap_or(0.0);
        key.at(name).require(value >= 0.0, "is negative", "0 asks for the exact number").map(|()| value)
    };
    let ignore_case = file.ignore_case.unwrap_or(true);
    let kind = match file.r#type {
        ScorerType::Match => ScorerKind::Match { location: file.location.unwrap_or_default(), ignore_case },
        ScorerType::Includes => ScorerKind::Includes { ignore_case },
        ScorerType::Numeric => ScorerKind::Numeric {
            tolerance: tolerance("tolerance", file.tolerance)?,
            relative_tolerance: tolerance("relative_tolerance", file.relative_tolerance)?,
        },
        ScorerType::Custom => ScorerKind::Custom,
    };
    Ok(ScorerSpec { name: name.to_owned(), kind })
}
