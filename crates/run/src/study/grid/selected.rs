//! `[selected]`: a file with the parameters of each group, such as the winners of an earlier study.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use serde_json::Value;

use super::{Coordinates, Level, parameters, winners};
use crate::study::{
    StudyFile, Versions,
    document::Key,
    file::{ParameterType, SelectedFile},
};
use sealrun_core::{
    Result,
    imported::Spot,
    journal::Digest,
    json::{self, Object},
    text,
};
use sealrun_import::{
    decimals::TextNumbers,
    options::{OptionsPlace, ReadOptions, Request},
    rows::{Content, MAX_FILE_BYTES, Rows},
    v1,
};
use sealrun_store::input;

pub struct Selected {
    /// The hash of the rows, however the file was saved.
    pub hash: Digest,
    /// Each level's parameters.
    pub rows: Vec<Object>,
}

pub fn read(
    root: &Key,
    file: &StudyFile,
    given: &SelectedFile,
    known: &Coordinates,
    levels: &[Level],
    versions: Versions,
) -> Result<Selected> {
    let key = root.at("selected");
    let by = &given.by;
    if let Some(name) = by.iter().find(|name| !known.contains_key(*name)) {
        return Err(key.at("by").error(
            &format!("names `{name}`, which is not `model`, `arm` or an axis"),
            text::suggest(name, known.keys()),
        ));
    }
    // A table has only text, so 1, 1.0 and "1" all name the same level.
    let word = |value: Option<Value>| match value.as_ref().map(|value| (value.as_f64(), value)) {
        Some((Some(number), _)) => number.to_string(),
        Some((_, Value::Null)) | None => String::new(),
        Some((_, other)) => json::plain(other).trim().to_owned(),
    };
    let group = |value: &mut dyn FnMut(&str) -> Option<Value>| {
        by.iter().map(|name| format!("{name}={}", word(value(name)))).collect::<Vec<_>>().join(", ")
    };
    let groups: Vec<_> = levels.iter().map(|level| group(&mut |name| level.coordinate(name))).collect();
    let path = key.path(&given.path);
    let wanted = groups.iter().collect::<HashSet<_>>();
    let names: Vec<_> = by.iter().chain(file.parameters.keys()).map(String::as_str).collect();
    let mut rows = HashMap::new();
    let found = match &given.gate {
        None if versions.has_first_defaults() => {
            v1::rows::parse(&path, input::read_bytes(&path, MAX_FILE_BYTES)?, &names)?
        }
        None => read_file(&path, file, given, known, &names)?,
        Some(gate) => {
            // A study may leave out some of the gate's groups, as it must those where nothing qualified.
            let all = winners::read(&key, &path, gate, by)?.into_iter();
            let named = all.map(|(levels, winner)| (group(&mut |name| levels.get(name).cloned()), levels, winner));
            let row = |(n, (group, levels, winner)): (usize, (String, Object, Option<Object>))| {
                let hint = "leave that group out with `exclude` under [grid], or search it again";
                let winner = winner.ok_or_else(|| {
                    key.at("gate").error(&format!("selected nothing for {group}, where nothing qualified"), hint)
                })?;
                Ok((Spot::Row(n), levels.into_iter().chain(winner).collect()))
            };
            (1..).zip(named).filter(|(_, (group, ..))| wanted.contains(group)).map(row).collect::<Result<_>>()?
        }
    };
    for (spot, fields) in found {
        let proper = |name: String| {
            names
                .iter()
                .find(|known| known.eq_ignore_ascii_case(&name) && !names.contains(&&*name))
                .map_or(name.clone(), |known| known.to_string())
        };
        let mut fields: Object = fields.into_iter().map(|(name, value)| (proper(name), value)).collect();
        if let Some(name) = by
            .iter()
            .find(|name| !fields.contains_key(*name) && levels.iter().all(|level| level.coordinate(name).is_some()))
        {
            return Err(spot
                .error(&path, format!("the row has no `{name}`"))
                .hint("give a column for each name in `by`"));
        }
        let group = group(&mut |name| fields.shift_remove(name));
        if !wanted.contains(&group) {
            return Err(spot
                .error(&path, format!("the study has no group {group}"))
                .hint(text::suggest(&group, &groups)));
        }
        fields.retain(|_, value| !value.is_null() && value.as_str().is_none_or(|text| !text.trim().is_empty()));
        for (name, value) in &mut fields {
            let key = key.of_row(&path, spot).named("row").at(name);
            let declared = parameters::declaration(&key, file, name)?;
            *value = typed(value.take(), declared.r#type);
            // Data frames write whole numbers as `32.0` once their column has a blank.
            let whole = value.as_f64().filter(|number| value.is_f64() && number.fract() == 0.0 && number.abs() < 9e15);
            if let (Some(number), Some(ParameterType::Integer)) = (whole, declared.r#type) {
                *value = (number as i64).into();
            }
            parameters::check_value(&key, declared, value)?;
        }
        if let Some((first, _)) = rows.insert(group.clone(), (spot, fields)) {
            return Err(spot
                .error(&path, format!("the group {group} is on {first} too"))
                .hint("keep one row for each group"));
        }
    }
    let row = |group: &String| {
        let missing =
            || key.at("path").error(&format!("has no row for {group}"), "it must cover every group exactly once");
        rows.get(group).map(|(_, fields)| fields.clone()).ok_or_else(missing)
    };
    let rows = groups.iter().map(row).collect::<Result<Vec<_>>>()?;
    Ok(Selected { hash: Digest::of(&json::to_vec(&(&groups, &rows))), rows })
}

/// The file's rows, with numbers such as `0,5` read wherever a number is expected.
fn read_file(path: &Path, file: &StudyFile, given: &SelectedFile, known: &Coordinates, names: &[&str]) -> Result<Rows> {
    let options = ReadOptions { sheet: given.sheet.clone(), quoting: given.quoting, decimal: given.decimal };
    let request = Request { wanted: names, options: &options, place: OptionsPlace::Table("selected") };
    let content = Content::open(path, input::read_bytes(path, MAX_FILE_BYTES)?)?;
    let layout = content.layout(path, &request)?;
    let found = content.read(path, &layout)?;
    if let Some(error) = found.failed_formulas.into_values().next() {
        return Err(error.hint("fix the formula"));
    }
    let takes_text = |name: &str| match file.parameters.get(name) {
        Some(declared) => {
            declared.r#type == Some(ParameterType::String) || declared.default.as_ref().is_some_and(Value::is_string)
        }
        None => known.get(name).is_some_and(|levels| levels.iter().any(Value::is_string)),
    };
    let texts: Vec<_> = names.iter().copied().filter(|name| takes_text(name)).collect();
    let mut rows = found.rows;
    let Some(numbers) = TextNumbers::of(path, &rows, &layout, &request, &texts) else { return Ok(rows) };
    for (column, value) in rows.iter_mut().flat_map(|(_, fields)| fields) {
        if !texts.iter().any(|name| name.eq_ignore_ascii_case(column))
            && let Some(number) = numbers.read(column, value)?
        {
            *value = number;
        }
    }
    Ok(rows)
}

/// Reads a table's text as the JSON that it spells, unless the parameter takes text.
fn typed(value: Value, kind: Option<ParameterType>) -> Value {
    match (&value, kind) {
        (Value::Number(number), Some(ParameterType::String)) => number.to_string().into(),
        (Value::String(_), Some(ParameterType::String)) => value,
        (Value::String(text), _) => {
            let truth = ["true", "false"].into_iter().find(|word| text.trim().eq_ignore_ascii_case(word));
            json::parse(truth.unwrap_or(text).as_bytes()).unwrap_or(value)
        }
        _ => value,
    }
}
