//! Each parameter's value at a level, checked against its declaration and the rules.

use serde_json::Value;

use super::{Coordinates, Level, check_parameter_name, check_when, same};
use crate::study::{
    StudyFile,
    document::Key,
    file::{ParameterFile, ParameterType, RuleFile},
};
use sealrun_core::{
    Result,
    json::{self, Object},
    text,
};

/// Finds the mistakes that don't depend on a level.
pub fn check_declarations(root: &Key, file: &StudyFile, known: &Coordinates) -> Result<()> {
    for (name, declared) in &file.parameters {
        let key = root.at("parameters").at(name);
        check_parameter_name(&key, name)?;
        check_when(&key.at("when"), &declared.when, known)?;
        key.at("min").require(
            declared.min.zip(declared.max).is_none_or(|(min, max)| min <= max),
            "is above `max`",
            "swap them",
        )?;
        declared.default.iter().try_for_each(|value| check_value(&key.at("default"), declared, value))?;
    }
    for (n, given) in file.overrides.iter().enumerate() {
        check_when(&root.at("overrides").at(n).at("when"), &given.when, known)?;
    }
    let overrides = file.overrides.iter().enumerate().map(|(n, given)| (root.at("overrides").at(n), Some(&given.set)));
    for (key, set) in overrides.chain(file.arms.iter().map(|(name, arm)| (root.at("arms").at(name), arm.set.as_ref())))
    {
        for (name, value) in set.into_iter().flatten() {
            check_value(&key.at("set").at(name), declaration(&key.at("set").at(name), file, name)?, value)?;
        }
    }
    let names = || file.parameters.keys().chain(file.grid.axes.keys());
    for (n, RuleFile::Excludes(tied) | RuleFile::AtMost(tied)) in file.rules.iter().enumerate() {
        let key = root.at("rules").at(n);
        key.require(tied.len() > 1, "ties fewer than two parameters", "name at least two")?;
        if let Some(name) = tied.iter().find(|name| !names().any(|known| known == *name)) {
            return Err(key.error(&format!("names `{name}`, which is no parameter"), text::suggest(name, names())));
        }
    }
    Ok(())
}

pub fn declaration<'f>(key: &Key, file: &'f StudyFile, name: &str) -> Result<&'f ParameterFile> {
    let hint = || format!("declare it under [parameters]; {}", text::suggest(name, file.parameters.keys()));
    file.parameters.get(name).ok_or_else(|| key.error("is not a declared parameter", hint()))
}

pub fn check_value(key: &Key, declared: &ParameterFile, value: &Value) -> Result<()> {
    let (fits, kind) = match declared.r#type {
        Some(ParameterType::Integer) => (value.is_i64() || value.is_u64(), "a whole number"),
        Some(ParameterType::Number) => (value.is_number(), "a number"),
        Some(ParameterType::String) => (value.is_string(), "text"),
        Some(ParameterType::Boolean) => (value.is_boolean(), "true or false"),
        Some(ParameterType::List) => (value.is_array(), "a list"),
        None => (!value.is_null(), "a value"),
    };
    let wrong =
        |expected: String| Err(key.error(&format!("can't be {}", text::shorten(&value.to_string(), 80)), expected));
    let within = |bound: Option<f64>, holds: fn(f64, f64) -> bool| {
        bound.is_none_or(|bound| value.as_f64().is_some_and(|own| holds(own, bound)))
    };
    match &declared.choices {
        _ if !fits => wrong(format!("the parameter takes {kind}")),
        _ if !within(declared.min, |own, min| own >= min) => {
            wrong(format!("its `min` is {}", declared.min.unwrap_or_default()))
        }
        _ if !within(declared.max, |own, max| own <= max) => {
            wrong(format!("its `max` is {}", declared.max.unwrap_or_default()))
        }
        Some(choices) if !choices.iter().any(|choice| same(choice, value)) => {
            wrong(text::suggest(&json::plain(value), choices.iter().map(json::plain)))
        }
        _ => Ok(()),
    }
}

/// `selected` is the level's row of `[selected]`.
pub fn settle(root: &Key, file: &StudyFile, level: &Level, selected: Option<&Object>) -> Result<Object> {
    let taken = |name: &str| file.parameters.get(name).is_none_or(|declared| level.is(&declared.when));
    let defaults =
        file.parameters.iter().filter_map(|(name, declared)| Some((name.clone(), declared.default.clone()?)));
    let mut settings: Object = defaults.filter(|(name, _)| taken(name)).collect();
    let overrides = file.overrides.iter().enumerate().filter(|(_, given)| level.is(&given.when));
    let sources = overrides.map(|(n, given)| (root.at("overrides").at(n).at("set"), Some(&given.set))).chain([
        (root.at("selected"), selected),
        (root.at("grid"), Some(&level.point)),
        (root.at("arms").at(&level.arm).at("set"), file.arms.get(&level.arm).and_then(|arm| arm.set.as_ref())),
    ]);
    for (key, source) in sources {
        for (name, value) in source.into_iter().flatten() {
            let key = key.at(name);
            let is_axis = source.is_some_and(|source| std::ptr::eq(source, &level.point));
            let hint = "give the axis or the override a `when` like the parameter's";
            key.require(taken(name), &format!("is a parameter that {} doesn't take", level.label()), hint)?;
            key.require(
                is_axis || !level.point.contains_key(name),
                &format!("is an axis at {}", level.label()),
                "set it in one place",
            )?;
            file.parameters.get(name).iter().try_for_each(|declared| check_value(&key, declared, value))?;
            settings.insert(name.clone(), value.clone());
        }
    }
    settings.sort_keys();
    for (n, rule) in file.rules.iter().enumerate() {
        let (RuleFile::Excludes(tied) | RuleFile::AtMost(tied)) = rule;
        let values: Vec<_> =
            tied.iter().filter_map(|name| Some((name, settings.get(name).filter(|value| **value != false)?))).collect();
        let ordered = |pair: &[(&String, &Value)]| {
            pair[0].1.as_f64().zip(pair[1].1.as_f64()).is_some_and(|(low, high)| low <= high)
        };
        let holds =
            if matches!(rule, RuleFile::Excludes(_)) { values.len() < 2 } else { values.windows(2).all(ordered) };
        let found = values.iter().map(|(name, value)| format!("{name} = {value}")).collect::<Vec<_>>().join(", ");
        root.at("rules").at(n).require(
            holds,
            &format!("is broken at {}: {found}", level.label()),
            "change a value, or add the combination to `exclude` under [grid]",
        )?;
    }
    Ok(settings)
}
