//! The fields of a task that judges' prompts name, such as a rubric. They are kept with its target.

use std::{collections::BTreeMap, rc::Rc, sync::Arc};

use indexmap::IndexSet;

use super::{
    row::{Row, overlaps},
    unused::is_empty,
};
use crate::study::judges::MATERIALS;
use sealrun_core::{
    Result, json,
    plan::{ScorerKind, Setup},
    text,
};

/// The names of those fields.
pub fn names(setups: &[Arc<Setup>]) -> Vec<String> {
    let judges = setups.iter().flat_map(|setup| &setup.scorers).filter_map(|scorer| match &scorer.kind {
        ScorerKind::Judge(judge) => Some(judge),
        _ => None,
    });
    judges.flat_map(|judge| judge.fields()).cloned().collect::<IndexSet<_>>().into_iter().collect()
}

/// Those that the task's question isn't made of. `asked` are the fields that it names, and naming `meta` is not naming `meta.rubric`.
pub fn kept_from_agent(names: &[String], asked: &[String]) -> Rc<[String]> {
    let depth = |path: &str| path.split('.').count();
    let is_asked = |name: &String| asked.iter().any(|path| overlaps(path, name) && depth(path) >= depth(name));
    names.iter().filter(|name| !is_asked(name)).cloned().collect()
}

/// Their text in this task. An empty one is refused, since the judge would give a verdict all the same.
pub fn texts(row: &Row, names: &[String]) -> Result<BTreeMap<String, String>> {
    let text_of = |name: &String| {
        let known = row.fields.keys().map(String::as_str).chain(MATERIALS);
        let absent =
            || row.key.error(&format!("has no field `{name}` for a judge's prompt"), text::suggest(name, known));
        let value = row.field(name)?.ok_or_else(absent)?;
        let hint = "fill it in, or leave the task out with `filter`";
        row.key.require(!is_empty(value), &format!("has an empty `{name}`, which a judge's prompt needs"), hint)?;
        Ok((name.clone(), json::plain(value)))
    };
    names.iter().map(text_of).collect()
}
