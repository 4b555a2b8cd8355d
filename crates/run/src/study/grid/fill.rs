//! Putting parameters' values where the study says `{{ name }}`.

use serde_json::Value;

use crate::study::{agent, document::Key};
use sealrun_core::{
    Result,
    json::{self, Object},
    text,
};

/// The parts of a study that may depend on a parameter, besides each model's `params`.
const FILLED: [&str; 6] = ["agent", "arms", "limits", "program", "scorers", "tools"];
/// Keys whose text is a template of its own, which is given the parameters in its own way.
const TEMPLATES: [&str; 2] = ["template", "prompt"];

/// The names of the study's axes and parameters.
pub fn names(tree: &Value) -> Vec<String> {
    let keys = |table: &str| tree[table].as_object().into_iter().flatten().map(|(name, _)| name.clone());
    keys("grid").filter(|name| name != "exclude").chain(keys("parameters")).collect()
}

/// The study with these settings filled in. A value that is only `{{ name }}` takes the parameter's
/// own type, and its key is left out where that parameter is not set. Without `settings`, such keys
/// are all left out and other text stays, which is enough to read the study's outline.
pub fn fill(root: &Key, mut tree: Value, names: &[String], settings: Option<&Object>) -> Result<Value> {
    let (filler, Some(study)) = (Filler { names, settings }, tree.as_object_mut()) else { return Ok(tree) };
    for (name, part) in study.iter_mut().filter(|_| !names.is_empty()) {
        if FILLED.contains(&name.as_str()) {
            let own: &[&str] = match name.as_str() {
                "program" => &["seed", "task"],
                "agent" if part.get("command").is_some() => &agent::PLACES,
                _ => &[],
            };
            filler.fill(&root.at(name), part, own)?;
        } else if name == "models" {
            for (name, params) in part
                .as_object_mut()
                .into_iter()
                .flatten()
                .filter_map(|(name, model)| Some((name, model.get_mut("params")?)))
            {
                filler.fill(&root.at("models").at(name).at("params"), params, &[])?;
            }
        }
    }
    Ok(tree)
}

struct Filler<'a> {
    names: &'a [String],
    settings: Option<&'a Object>,
}

impl Filler<'_> {
    /// The places in `own` are left for each cell to fill.
    fn fill(&self, key: &Key, value: &mut Value, own: &[&str]) -> Result<()> {
        match value {
            Value::Object(fields) => {
                for (name, mut inner) in std::mem::take(fields) {
                    match inner
                        .as_str()
                        .and_then(|text| self.whole(text))
                        .filter(|_| !TEMPLATES.contains(&name.as_str()))
                    {
                        Some(None) => continue,
                        // A variable is text, whatever the parameter is.
                        Some(Some(value)) if !key.ends_with("env") => inner = value.clone(),
                        _ if TEMPLATES.contains(&name.as_str()) && inner.is_string() => {}
                        _ => self.fill(&key.at(&name), &mut inner, own)?,
                    }
                    fields.insert(name, inner);
                }
            }
            Value::Array(items) => {
                items.iter_mut().enumerate().try_for_each(|(n, item)| self.fill(&key.at(n), item, own))?
            }
            Value::String(text) if self.settings.is_some() => *text = self.spell(key, text, own)?,
            _ => {}
        }
        Ok(())
    }

    /// The parameter's value, if the text is nothing but its place.
    fn whole(&self, text: &str) -> Option<Option<&Value>> {
        let name = text.strip_prefix("{{")?.strip_suffix("}}")?.trim();
        self.names.iter().any(|known| known == name).then(|| self.settings?.get(name))
    }

    fn spell(&self, key: &Key, text: &str, own: &[&str]) -> Result<String> {
        text::fill_places(text, |name| match self.settings.and_then(|settings| settings.get(name)) {
            Some(value) => Ok(Some(json::plain(value))),
            None if own.contains(&name) => Ok(None),
            None if self.names.iter().any(|known| known == name) => {
                Err(key.error(&format!("uses `{name}`, which is not set"), "give it a `default` under [parameters]"))
            }
            None => Err(key.error(&format!("uses `{name}`, which is no parameter"), text::suggest(name, self.names))),
        })
    }
}
