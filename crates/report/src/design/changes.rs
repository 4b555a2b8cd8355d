//! How two settings differ, field by field.

use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use sealrun_core::{json, plan::Setup};

/// One setting with two values. Null stands for a setting that is absent.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Change {
    /// Its path in the plan, such as `limits.tokens` or `tools.lookup.description`.
    pub what: String,
    /// Its value before.
    pub before: Value,
    /// Its value after.
    pub after: Value,
}

/// Each change once, however many set-ups have it.
#[derive(Default)]
pub struct Changes(IndexSet<Change>);

impl Changes {
    /// Adds each field below `path` in which two values differ.
    pub fn add(&mut self, path: &str, before: &Value, after: &Value) {
        if before == after {
            return;
        }
        let (Some(old), Some(new)) = (fields(before), fields(after)) else {
            self.0.insert(Change { what: path.to_owned(), before: before.clone(), after: after.clone() });
            return;
        };
        for name in old.keys().chain(new.keys()).collect::<IndexSet<_>>() {
            let [before, after] = [&old, &new].map(|side| side.get(name).copied().unwrap_or(&Value::Null));
            self.add(format!("{path}.{name}").trim_start_matches('.'), before, after);
        }
        // Two lists with the same entries differ in their order.
        if before.is_array() && old == new {
            let [before, after] = [old, new].map(|side| side.keys().copied().collect());
            self.0.insert(Change { what: format!("{path} (order)"), before, after });
        }
    }

    /// Adds the differences of two set-ups, but for their coordinates.
    pub fn add_setups(&mut self, before: &Setup, after: &Setup) {
        let [before, after] = [before, after].map(|setup| {
            let mut settings = json::to_value(setup);
            settings["arm"] = Value::Null;
            settings["point"] = Value::Null;
            settings
        });
        self.add("", &before, &after);
    }

    pub fn into_list(self) -> Vec<Change> {
        Vec::from_iter(self.0)
    }
}

/// The parts of a value that can be compared by name: an object's fields, or the entries of a list of named things.
fn fields(value: &Value) -> Option<IndexMap<&str, &Value>> {
    match value {
        Value::Object(fields) => Some(fields.iter().map(|(name, value)| (name.as_str(), value)).collect()),
        Value::Array(items) => {
            let named: Option<IndexMap<_, _>> = items.iter().map(|it| Some((it["name"].as_str()?, it))).collect();
            named.filter(|named| named.len() == items.len())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn changed(before: Value, after: Value) -> Vec<String> {
        let mut changes = Changes::default();
        changes.add("", &before, &after);
        changes.into_list().into_iter().map(|it| format!("{}: {} {}", it.what, it.before, it.after)).collect()
    }

    #[test]
    fn a_change_is_named_by_its_path_and_a_tool_by_its_name() {
        let [a, b, other_b] = [json!({"name": "a"}), json!({"name": "b", "n": 1}), json!({"name": "b", "n": 2})];
        assert_eq!(
            changed(json!({"tools": [a, b], "seeds": [0]}), json!({"tools": [other_b], "seeds": [0, 1]})),
            [r#"tools.a: {"name":"a"} null"#, "tools.b.n: 1 2", "seeds: [0] [0,1]"]
        );
        assert_eq!(
            changed(json!({"tools": [a, b]}), json!({"tools": [b, a]})),
            [r#"tools (order): ["a","b"] ["b","a"]"#]
        );
    }
}
