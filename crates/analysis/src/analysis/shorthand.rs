//! Writing out the contrasts that `compare` and `by` stand for.

use serde_json::Value;

use super::{Refusal, contrast, frame::Frame, refusal::invalid};
use sealrun_core::{
    json,
    plan::{Compare, ContrastPlan},
    text,
};

const MAX_CONTRASTS: usize = 10_000;

/// The plain contrasts, each with its name and its factor.
pub fn expand(frame: &Frame, given: &ContrastPlan) -> Result<Vec<ContrastPlan>, Refusal> {
    let mut given = given.clone();
    if given.factor.is_empty() {
        given.factor = default_factor(frame)?;
    }
    let factor = contrast::factor(frame, &given.factor).map_err(|refusal| refusal.at("factor"))?;
    given.by.iter().try_for_each(|name| contrast::factor(frame, name).map(drop)).map_err(|refusal| refusal.at("by"))?;
    if given.compare == Some(Compare::Baseline) && given.right.is_null() {
        given.right = frame.baseline.clone().filter(|_| factor.name == "arm").into();
    }
    let needs = match given.compare {
        None => [true, true],
        Some(Compare::Baseline) => [false, true],
        Some(Compare::AllPairs) => [false, false],
    };
    if [!given.left.is_null(), !given.right.is_null()] != needs {
        let hint = "give `left` and `right`; or compare = \"baseline\" and `right`; or compare = \"all-pairs\" alone";
        return Err(invalid("it doesn't say which levels to compare", hint));
    }
    let plain = given.compare.is_none() && given.by.is_empty();
    let mut contrasts = Vec::new();
    for group in frame.select(given.filter.as_deref(), &given.by)? {
        let levels = frame.split(&group.rows, &[factor]).into_iter().map(|rows| factor.codes[rows[0]] as usize);
        let levels: Vec<_> = levels.map(|code| &factor.levels[code]).filter(|level| !level.is_null()).collect();
        if given.compare.is_some() && (contrasts.len() + levels.len() > MAX_CONTRASTS || levels.len() > 1000) {
            return Err(invalid("it stands for too many contrasts", "a plan can have 10,000"));
        }
        let pairs: Vec<_> = match given.compare {
            None => vec![(&given.left, &given.right)],
            Some(Compare::Baseline) => {
                let baseline =
                    &factor.levels[factor.find(&given.right).map_err(|refusal| refusal.at("right"))? as usize];
                levels.iter().filter(|&&level| level != baseline).map(|&level| (level, baseline)).collect()
            }
            Some(Compare::AllPairs) => (0..levels.len())
                .flat_map(|n| (0..n).map(move |m| (n, m)))
                .map(|(n, m)| (levels[n], levels[m]))
                .collect(),
        };
        let own = given.filter.iter().map(|filter| if given.by.is_empty() { filter.clone() } else { enclose(filter) });
        let conditions: Vec<_> =
            own.chain(group.levels.iter().map(|(name, level)| condition(frame, name, level))).collect();
        let stem = match &given.corrected_by {
            _ if !given.name.is_empty() => given.name.clone(),
            Some(_) => format!("{}-corrected", given.endpoint),
            None => given.endpoint.clone(),
        };
        let stem = std::iter::once(stem)
            .chain(group.levels.values().filter(|level| !level.is_null()).map(json::plain))
            .collect::<Vec<_>>()
            .join("/");
        contrasts.extend(pairs.into_iter().map(|(left, right)| ContrastPlan {
            name: match plain && !given.name.is_empty() {
                true => given.name.clone(),
                false => format!("{stem}/{}-{}", json::plain(left), json::plain(right)),
            },
            filter: (!conditions.is_empty()).then(|| conditions.join(" and ")),
            by: Vec::new(),
            compare: None,
            left: left.clone(),
            right: right.clone(),
            ..given.clone()
        }));
    }
    let alone =
        || invalid(format!("`{}` has only one level among these cells", factor.name), "name the `factor` to compare");
    if contrasts.is_empty() { Err(alone()) } else { Ok(contrasts) }
}

fn default_factor(frame: &Frame) -> Result<String, Refusal> {
    let names: Vec<_> = frame.factors().map(|factor| factor.name.as_str()).filter(|&name| name != "seed").collect();
    match names[..] {
        _ if names.contains(&"arm") => Ok("arm".into()),
        [only] => Ok(only.into()),
        _ => Err(invalid("it needs a `factor`", format!("the factors are {}", text::list(names)))),
    }
}

/// A comment would swallow what follows it on its line.
pub fn enclose(filter: &str) -> String {
    format!("({filter}{})", if filter.contains("--") { "\n" } else { "" })
}

/// SQL for the cells at one level.
fn condition(frame: &Frame, name: &str, level: &Value) -> String {
    let is_plain = name.chars().all(|c| c.is_ascii_alphabetic() || c == '_') && super::sql::names(name) == [name];
    let column = if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) };
    let literal = match level {
        Value::Null | Value::Number(_) => level.to_string(),
        Value::Bool(truth) => u8::from(*truth).to_string(),
        text => format!("'{}'", json::plain(text).replace('\'', "''")),
    };
    let partial = frame.column(name).is_ok_and(|column| column.levels.contains(&Value::Null));
    format!("{column} {} {literal}", if partial { "is" } else { "=" })
}
