//! The grid's points, and the parameters' values at each. From the weakest to the strongest, a
//! value comes from its default, an override, `[selected]`, an axis, or an arm's `set`.

mod fill;
mod parameters;
mod selected;
mod winners;

pub use fill::{fill, names};

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::Value;

use super::{StudyFile, Versions, document::Key, file::AxisFile};
use sealrun_core::{
    Result,
    journal::Digest,
    json::{self, Object},
    text,
};

pub const MAX_SETUPS: usize = 10_000;
/// Names that templates and commands have other uses for.
const RESERVED: [&str; 10] = ["model", "arm", "seed", "task", "input", "system", "row", "target", "answer", "diff"];

/// One model in one arm at one point of the grid.
#[derive(Debug, Clone)]
pub struct Level {
    pub model: String,
    pub arm: String,
    pub point: Object,
    pub settings: Object,
}

pub struct Grid {
    pub levels: Vec<Level>,
    /// The axes, and then the other parameters.
    pub names: Vec<String>,
    pub selected: Option<Digest>,
}

/// The values that each coordinate has anywhere.
type Coordinates = IndexMap<String, Vec<Value>>;

impl Level {
    fn coordinate(&self, name: &str) -> Option<Value> {
        match name {
            "model" => Some(self.model.as_str().into()),
            "arm" => Some(self.arm.as_str().into()),
            axis => self.point.get(axis).cloned(),
        }
    }

    fn is(&self, when: &Object) -> bool {
        when.iter().all(|(name, wanted)| {
            self.coordinate(name).is_some_and(|own| choices(wanted).iter().any(|wanted| same(wanted, &own)))
        })
    }

    pub fn label(&self) -> String {
        let point = self.point.iter().map(|(axis, value)| format!("/{axis}={}", json::plain(value)));
        [self.model.clone(), format!("/{}", self.arm)].into_iter().chain(point).collect()
    }
}

fn choices(wanted: &Value) -> &[Value] {
    wanted.as_array().map_or(std::slice::from_ref(wanted), Vec::as_slice)
}

/// 1 and 1.0 are one level.
fn same(a: &Value, b: &Value) -> bool {
    a == b || (a.is_f64() != b.is_f64() && a.as_f64().is_some() && a.as_f64() == b.as_f64())
}

/// `pairs` are the models with their arms.
pub fn resolve(root: &Key, file: &StudyFile, pairs: Vec<(String, String)>, versions: Versions) -> Result<Grid> {
    let distinct = |names: Vec<&String>| {
        names.into_iter().collect::<indexmap::IndexSet<_>>().into_iter().map(|name| name.as_str().into()).collect()
    };
    let (models, arms) = pairs.iter().map(|(model, arm)| (model, arm)).unzip();
    let mut known = Coordinates::from([("model".into(), distinct(models)), ("arm".into(), distinct(arms))]);
    let mut levels: Vec<_> = pairs
        .into_iter()
        .map(|(model, arm)| Level { model, arm, point: Object::new(), settings: Object::new() })
        .collect();
    let too_many =
        |key: &Key| key.error("makes more than 10,000 combinations of a model, an arm and a point", "split the study");
    for (name, given) in &file.grid.axes {
        let key = root.at("grid").at(name);
        let axis = axis(&key, name, given, &known)?;
        let size: usize = levels.iter().map(|level| if level.is(&axis.when) { axis.values.len() } else { 1 }).sum();
        if size > MAX_SETUPS {
            return Err(too_many(&key));
        }
        key.at("when").require(
            levels.iter().any(|level| level.is(&axis.when)),
            "fits no level",
            "check its values together",
        )?;
        let cross = |level: Level| {
            let at = |value: &Value| Level {
                point: level.point.clone().into_iter().chain([(name.clone(), value.clone())]).collect(),
                ..level.clone()
            };
            if level.is(&axis.when) { axis.values.iter().map(at).collect() } else { vec![level] }
        };
        levels = levels.into_iter().flat_map(cross).collect();
        known.insert(name.clone(), axis.values);
    }
    if levels.len() > MAX_SETUPS {
        return Err(too_many(&root.at("arms")));
    }
    for (n, excluded) in file.grid.exclude.iter().enumerate() {
        let key = root.at("grid").at("exclude").at(n);
        check_when(&key, excluded, &known)?;
        key.require(levels.iter().any(|level| level.is(excluded)), "leaves out nothing", "check its values together")?;
    }
    levels.retain(|level| !file.grid.exclude.iter().any(|excluded| level.is(excluded)));
    for (name, values) in known.iter().take(2) {
        let lost =
            values.iter().find(|value| levels.iter().all(|level| level.coordinate(name).as_ref() != Some(value)));
        lost.map_or(Ok(()), |value| {
            Err(root
                .at("grid")
                .at("exclude")
                .error(&format!("leaves nothing of the {name} {value}"), "remove that instead"))
        })?;
    }
    let selected =
        file.selected.as_ref().map(|given| selected::read(root, file, given, &known, &levels, versions)).transpose()?;
    parameters::check_declarations(root, file, &known)?;
    for (n, level) in levels.iter_mut().enumerate() {
        level.settings = parameters::settle(root, file, level, selected.as_ref().map(|selected| &selected.rows[n]))?;
    }
    let others = file.parameters.keys().filter(|name| !file.grid.axes.contains_key(*name));
    Ok(Grid {
        levels,
        names: file.grid.axes.keys().chain(others).cloned().collect(),
        selected: selected.map(|selected| selected.hash),
    })
}

fn axis(key: &Key, name: &str, given: &Value, known: &Coordinates) -> Result<AxisFile> {
    check_parameter_name(key, name)?;
    key.require(
        given.is_array() || given.is_object(),
        "is not a list of levels",
        "write [1, 2]; a single value belongs under [parameters]",
    )?;
    let axis: AxisFile =
        key.read(if given.is_array() { serde_json::json!({"values": given}) } else { given.clone() })?;
    key.require(!axis.values.is_empty(), "is empty", "give at least one level")?;
    let mut seen = HashSet::new();
    for value in &axis.values {
        key.require(!value.is_null(), "has a level that is null", "use `when` for an axis that some levels lack")?;
        let spelled = value
            .as_f64()
            .filter(|number| number.abs() < 1e15)
            .map_or_else(|| json::plain(value), |number| number.to_string());
        key.require(seen.insert(spelled), &format!("has the level {value} twice"), "keep one")?;
    }
    check_when(&key.at("when"), &axis.when, known).map(|()| axis)
}

fn check_parameter_name(key: &Key, name: &str) -> Result<()> {
    let plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.len() <= 64
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    key.require(plain, "is not a usable name", "use letters, digits and `_`, and begin with a letter")?;
    let hint = "rename it; models, arms and seeds are crossed with the grid by their own keys";
    key.require(!RESERVED.contains(&name), "has a reserved name", hint)
}

/// A condition that names what doesn't exist would silently never hold.
fn check_when(key: &Key, when: &Object, known: &Coordinates) -> Result<()> {
    for (name, wanted) in when {
        let unknown =
            || key.at(name).error("is not `model`, `arm` or an earlier axis", text::suggest(name, known.keys()));
        let values = known.get(name).ok_or_else(unknown)?;
        if let Some(wrong) = choices(wanted).iter().find(|wanted| !values.iter().any(|value| same(value, wanted))) {
            return Err(key.at(name).error(
                &format!("has no level {wrong}"),
                text::suggest(&json::plain(wrong), values.iter().map(json::plain)),
            ));
        }
    }
    Ok(())
}
