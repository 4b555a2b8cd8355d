//! What the labelling page is told. It knows a cell only by its place in the sample.

use hyper::StatusCode;
use serde_json::{Value, json};

use super::work::{Item, Work};
use crate::loopback::{Answer, Asked, Site, problem};
use sealrun_analysis::blind;
use sealrun_core::{Error, Result, labels::RaterKind};
use sealrun_report::view::{page, snapshot::encode};

impl Site for Work {
    const COMMAND: &'static str = "audit label";
    const WRITES: bool = true;

    fn page(&self) -> String {
        page::for_raters()
    }

    fn answer(&self, asked: &Asked) -> Answer {
        let found = match (asked.is_post, asked.path) {
            (false, "/labels") => rater(asked).and_then(|(name, kind)| self.labels_of(name, kind)).map(Value::from),
            (false, "/cell") => self.item(asked).and_then(|item| self.blind_cell(item)),
            (true, "/label") => self.take_label(asked).map(|()| Value::Null),
            _ => return problem(StatusCode::NOT_FOUND, "there is no such page"),
        };
        found.map_or_else(
            |error| problem(StatusCode::CONFLICT, error.message()),
            |value| (StatusCode::OK, encode(value)),
        )
    }
}

impl Work {
    fn item(&self, asked: &Asked) -> Result<&Item> {
        let item = asked.get("n").and_then(|n| self.items.get(n.parse::<usize>().ok()?));
        item.ok_or_else(|| Error::new("the sample has no such cell"))
    }

    fn blind_cell(&self, item: &Item) -> Result<Value> {
        let sample = self.sample_of(item);
        // The cause would name the cell's journal.
        let unreadable = |_| Error::new("the run has changed since it was verified");
        Ok(json!({
            "question": blind::question(&self.run, sample),
            "instructions": blind::instructions(&self.run, sample),
            "choices": sample.choices(),
            "range": sample.range,
            "parts": blind::cell(&self.run, sample, item.index).map_err(unreadable)?,
        }))
    }

    fn take_label(&self, asked: &Asked) -> Result<()> {
        let (name, kind) = rater(asked)?;
        let label = asked.get("label").and_then(|label| label.parse().ok());
        self.record(name, kind, &[(self.item(asked)?, label.ok_or_else(|| Error::new("the label is no number"))?)])
    }
}

fn rater<'a>(asked: &'a Asked) -> Result<(&'a str, RaterKind)> {
    let kind = RaterKind::ALL.into_iter().find(|kind| asked.get("kind") == Some(kind.as_str()));
    asked.get("name").zip(kind).ok_or_else(|| Error::new("a rater needs a name, and must be a person or a model"))
}
