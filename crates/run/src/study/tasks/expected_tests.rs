//! The tests that a task's `tests` scorers expect to pass.

use indexmap::{IndexMap, IndexSet};

use super::row::Row;
use crate::study::{
    StudyFile,
    document::Key,
    file::{ScorerType, TestNames},
};
use sealrun_core::Result;

/// By scorer. One that lists none for this task is left out.
pub fn of(root: &Key, file: &StudyFile, row: &Row) -> Result<IndexMap<String, Vec<String>>> {
    let ignored =
        |field: &str| file.tasks.iter().flat_map(|tasks| &tasks.ignore).any(|it| it.eq_ignore_ascii_case(field));
    let mut expected = IndexMap::new();
    for (name, scorer) in file.scorers.iter().filter(|(_, scorer)| scorer.r#type == ScorerType::Tests) {
        let mut tests = IndexSet::new();
        let mut is_listed = false;
        for (list, given) in [("fail_to_pass", &scorer.fail_to_pass), ("pass_to_pass", &scorer.pass_to_pass)] {
            let key = root.at("scorers").at(name).at(list);
            match given {
                Some(TestNames::List(names)) => {
                    tests.extend(names.iter().map(|name| row.render_hidden(&key, name)).collect::<Result<Vec<_>>>()?);
                }
                Some(TestNames::Field(field)) => {
                    let problem = format!("names the field `{field}`, which {} doesn't have", row.key.place());
                    key.require(row.field(field)?.is_some(), &problem, "give a field's name, or a list of tests")?;
                    tests.extend(row.special::<Vec<String>>(field, true)?.unwrap_or_default());
                }
                None if ignored(list) => {}
                None => tests.extend(row.special::<Vec<String>>(list, true)?.unwrap_or_default()),
            }
            is_listed |= given.is_some();
        }
        row.key.require(
            !is_listed || !tests.is_empty(),
            &format!("lists no test for the scorer `{name}`"),
            "list at least one, or leave out both lists to expect all that are reported",
        )?;
        expected.extend((!tests.is_empty()).then(|| (name.clone(), Vec::from_iter(tests))));
    }
    Ok(expected)
}
