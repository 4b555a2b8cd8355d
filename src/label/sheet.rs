//! Labels that go out and come back as a spreadsheet.

use std::{collections::HashMap, path::Path};

use rayon::prelude::*;
use serde_json::{Value, json};

use super::work::{Item, Work};
use sealrun_analysis::blind;
use sealrun_core::{
    Error, Result,
    event::DecimalMark,
    journal::Digest,
    labels::RaterKind,
    plan::{LabelPlan, TablePlan, level_word},
    text,
};
use sealrun_import::{numerals, options::ReadOptions, rows::MAX_FILE_BYTES, table};
use sealrun_report::{SheetItem, label_sheet};
use sealrun_store::input;

impl Work {
    /// What names an item in a sheet. It tells nothing of the cell, fits no other run or question, and no spreadsheet takes it for a number.
    fn code(&self, item: &Item) -> String {
        let score = self.sample_of(item).score.as_deref().unwrap_or_default();
        format!(
            "item-{:.12}",
            Digest::of(format!("{}\n{}\n{score}\n{}", self.run.root(), item.sample, item.cell).as_bytes()).to_string()
        )
    }

    /// Every item as a row of CSV, without a label.
    pub fn sheet(&self) -> Result<Vec<u8>> {
        let row = |item: &Item| {
            let sample = self.sample_of(item);
            let question = [blind::question(&self.run, sample)].into_iter();
            let told = blind::instructions(&self.run, sample).map(|told| format!("The judge was asked:\n{told}"));
            Ok(SheetItem {
                code: self.code(item),
                question: Vec::from_iter(question.chain(told)).join("\n\n"),
                answers: answers(sample),
                parts: blind::cell(&self.run, sample, item.index)?,
            })
        };
        self.items.par_iter().map(row).collect::<Result<_>>().map(label_sheet)
    }

    /// Saves every label of a filled sheet, or none. Gives how many there are. Only if it `replaces` may it change a label
    /// that this rater has given.
    pub fn take_sheet(
        &self,
        path: &Path,
        options: &ReadOptions,
        (rater, kind): (&str, RaterKind),
        replaces: bool,
    ) -> Result<usize> {
        let design: TablePlan =
            serde_json::from_value(json!({"task": "item", "labels": ["label"]})).expect("it is a design");
        let rows = table::read(path, input::read_bytes(path, MAX_FILE_BYTES)?, &design, options)?.table.rows;
        let items: HashMap<_, _> = self.items.iter().map(|item| (self.code(item), item)).collect();
        let known: HashMap<_, _> =
            self.items.iter().map(|item| self.code(item)).zip(self.labels_of(rater, kind)?).collect();
        let mut seen = HashMap::new();
        let mut labels = Vec::new();
        for (spot, row) in rows.iter().filter(|(_, row)| !row[1].is_null()) {
            let code = level_word(&row[0]).to_lowercase();
            let item = *items.get(&code).ok_or_else(|| {
                let cause = format!("`{}` is no item of this sample", text::shorten(&code, 40));
                spot.error(path, cause)
                    .hint("fill in a sheet that --to has written for this run, and keep its column `item`")
            })?;
            let sample = self.sample_of(item);
            let label = read_label(sample, &row[1]).ok_or_else(|| {
                let cause = format!("`{}` is no label", text::shorten(&level_word(&row[1]), 40));
                spot.error(path, cause).hint(format!("write {}, or leave it empty", answers(sample)))
            })?;
            if !replaces && known[&code].is_some_and(|earlier| earlier != label) {
                return Err(spot
                    .error(path, format!("{rater} has given this item another label already"))
                    .hint("give another rater's own name, or add --replace to change the labels"));
            }
            match seen.insert(code, (spot, label)) {
                Some((first, other)) if other != label => {
                    return Err(spot
                        .error(path, format!("this item has another label in {first}"))
                        .hint("keep one; each rater has a sheet of their own"));
                }
                Some(_) => {}
                None => labels.push((item, label)),
            }
        }
        if labels.is_empty() {
            return Err(Error::new("its column `label` is empty")
                .at(path, None)
                .hint("fill that in, and save the file"));
        }
        self.record(rater, kind, &labels).map(|()| labels.len())
    }
}

fn answers(sample: &LabelPlan) -> String {
    match sample.range {
        Some([low, high]) => format!("a number from {low} to {high}"),
        None => Vec::from_iter(sample.choices().into_iter().map(|(word, _)| word)).join(" or "),
    }
}

/// A word in any letter case, or a number with either decimal mark if only one reading is a label.
fn read_label(sample: &LabelPlan, given: &Value) -> Option<f64> {
    let given = level_word(given).to_lowercase();
    let choices = sample.choices();
    if let Some(&(_, label)) = choices.iter().find(|(word, _)| word.trim().to_lowercase() == given) {
        return Some(label);
    }
    // The page's keys are 1, 2 and so on, so a number in the place of a word could mean the word's place or its value.
    sample.range?;
    let readings =
        [DecimalMark::Point, DecimalMark::Comma].map(|mark| numerals::read(&given, Some(mark))?.parse().ok());
    let mut labels = readings.into_iter().flatten().filter(|&label| sample.allows(label));
    labels.next().filter(|&first| labels.all(|other| other == first))
}
