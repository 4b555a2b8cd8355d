//! A gate's selections, as the rows of `[selected]`.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use crate::study::document::Key;
use sealrun_core::{
    Result,
    journal::layout,
    json::{self, Object},
    text,
};
use sealrun_store::{input, keys::Trust, verify::verify};

#[derive(Deserialize)]
struct Results {
    gates: Vec<Selection>,
}

#[derive(Deserialize)]
struct Selection {
    name: String,
    group: Object,
    choose: Vec<String>,
    selected: Value,
}

/// Each group of the gate, with its parameters if anything qualified. `path` is a run, which is
/// verified and analyzed, or its `analysis.json`, or the folder with that.
pub fn read(key: &Key, path: &Path, gate: &str, by: &[String]) -> Result<Vec<(Object, Option<Object>)>> {
    let at_path = key.at("path");
    let tree = if path.join(layout::RUN_JOURNAL).exists() {
        let refused =
            |_| at_path.error("is a run whose analysis is refused", format!("see `audit analyze {}`", path.display()));
        Some(json::to_value(&verify(path, &Trust::default())?.analyze().map_err(refused)?))
    } else {
        let file = if path.is_dir() { path.join("analysis.json") } else { path.to_owned() };
        json::parse_file(input::read_text(&file, 512 << 20)?.as_bytes()).ok()
    };
    let results = tree.and_then(|tree| Results::deserialize(tree).ok());
    let results = results
        .ok_or_else(|| at_path.error("is neither a run nor its analysis.json", "with `gate`, name one of those"))?;
    let (own, others): (Vec<_>, Vec<_>) = results.gates.into_iter().partition(|found| found.name == gate);
    let names: indexmap::IndexSet<_> = others.iter().map(|found| &found.name).collect();
    let first = own
        .first()
        .ok_or_else(|| key.at("gate").error("is not among that analysis's gates", text::suggest(gate, names)))?;
    let same = first.group.len() == by.len() && by.iter().all(|name| first.group.contains_key(name));
    key.at("by").require(
        same,
        "must name the gate's own groups",
        &format!("they are {}", text::list(first.group.keys())),
    )?;
    let row = |Selection { group, choose, selected, .. }| match (selected, &choose[..]) {
        (Value::Null, _) => (group, None),
        (level, [only]) => (group, Some([(only.clone(), level)].into_iter().collect())),
        (levels, _) => (group, levels.as_object().cloned()),
    };
    Ok(own.into_iter().map(row).collect())
}
