//! The one value that each reducer made of a task's epochs, as an Inspect log lists it.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::sample::meaning;
use crate::log::python::word;

#[derive(Default, Deserialize)]
pub struct Reductions(Option<Vec<Reduction>>);

#[derive(Deserialize)]
struct Reduction {
    scorer: Value,
    #[serde(default)]
    reducer: Value,
    samples: Vec<Reduced>,
}

#[derive(Deserialize)]
struct Reduced {
    #[serde(default)]
    value: Value,
    #[serde(default)]
    sample_id: Value,
}

impl Reductions {
    /// The values behind an entry of the results. None if the log doesn't show which they are.
    pub fn values(&self, entry: &Value) -> Option<Arc<[(String, f64)]>> {
        let is_its_own = |it: &&Reduction| it.scorer == entry["scorer"] && it.reducer == entry["reducer"];
        let mut own = self.0.iter().flatten().filter(is_its_own);
        let (Some(reduction), None) = (own.next(), own.next()) else { return None };
        let key = entry["name"].as_str()?;
        let number = |reduced: &Reduced| {
            let value = if reduced.value.is_object() { &reduced.value[key] } else { &reduced.value };
            // Inspect skips NaN, which is null here, and takes what it can't read for 0.
            (!value.is_null()).then(|| (word(&reduced.sample_id), meaning(value).unwrap_or(0.0)))
        };
        Some(reduction.samples.iter().filter_map(number).collect())
    }
}
