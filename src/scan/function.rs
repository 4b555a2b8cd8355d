//! A user's check that is a function, and the reading of what it returns.

use serde_json::Value;

use sealrun_analysis::scan::{Episode, Finding, KnownTasks, Looked, NO_TRANSCRIPT};
use sealrun_core::{Error, Result, json, text, verify::VerifiedRun};

/// What the function finds in each cell.
pub fn findings(
    run: &VerifiedRun,
    tasks: &KnownTasks,
    name: &str,
    function: &mut dyn FnMut(&Episode) -> Result<Value>,
) -> Result<Vec<Looked>> {
    let mut looked = Vec::new();
    for n in 0..run.cell_count() {
        let episode = Episode::of(run, n, tasks)?;
        if !episode.has_transcript() {
            looked.push(Err(NO_TRANSCRIPT));
            continue;
        }
        let returned = function(&episode).and_then(|value| read(&episode, &value));
        looked.push(Ok(returned.map_err(|error| error.during(&format!("while `{name}` read {}", episode.label)))?));
    }
    Ok(looked)
}

fn read(episode: &Episode, returned: &Value) -> Result<Vec<Finding>> {
    let wrong = |what: &str| {
        Error::new(format!("the check returned {}, which {what}", text::shorten(&returned.to_string(), 200)))
            .hint("return True, a text, one of the `events`, a dict with a `seq`, or a list of those")
    };
    let found = match returned {
        Value::Null | Value::Bool(false) => return Ok(Vec::new()),
        Value::String(text) if text.is_empty() => return Ok(Vec::new()),
        Value::Array(items) => {
            return items.iter().map(|item| read(episode, item)).collect::<Result<Vec<_>>>().map(|it| it.concat());
        }
        Value::Bool(true) => Finding::new("function", 0, "the function flags this cell", ""),
        Value::String(text) => {
            let seq = episode.passages.iter().find(|passage| passage.text.contains(text)).map_or(0, |it| it.seq);
            Finding::new("function", seq, text::shorten(text, 300), text)
        }
        Value::Object(fields) => {
            let seq = returned["seq"].as_u64().ok_or_else(|| wrong("has no `seq`"))?;
            let passage = episode
                .passages
                .iter()
                .rfind(|it| it.seq == seq)
                .ok_or_else(|| wrong("names no event of this cell"))?;
            let message = fields.get("message").map_or(format!("the function flags event {seq}"), json::plain);
            let evidence = fields.get("evidence").or(fields.get("text")).map_or(passage.text.clone(), json::plain);
            Finding::new("function", seq, text::shorten(&message, 300), &evidence)
        }
        Value::Number(_) => return Err(wrong("is a number")),
    };
    Ok(vec![found])
}
