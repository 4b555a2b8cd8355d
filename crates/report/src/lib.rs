//! Results as text, tables and figures for people. Text from a run is escaped here, so that a
//! terminal, a page, a spreadsheet or LaTeX shows it and never obeys it. No file is opened here.
//!
//! Programs should depend on `sealrun`, which keeps its names from one release to the next. This crate doesn't.

pub(crate) mod analysis;
mod blocks;
mod cells;
mod comparison;
mod design;
mod difference;
mod label_sheet;
mod listing;
mod logs;
pub mod outputs;
mod overview;
mod parquet;
mod power;
mod ranking;
mod scan;
pub mod table;
mod transcript;
mod verdict;
pub mod view;

pub use analysis::{analysis, output_check, refusals};
pub use cells::{CellFormat, write_cells, write_series};
pub use comparison::comparison;
pub use design::{ArmChanges, Change, Deviation, PromptText, Standing, StudyDesign};
pub use difference::difference;
pub use label_sheet::{SheetItem, label_sheet};
pub use listing::{ListedRun, Listing, listing};
pub use logs::audit;
pub use outputs::Manifest;
pub use overview::overview;
pub use power::power;
pub use scan::{flagged_scores, scan};
pub use transcript::transcript;
pub use verdict::{replay, verification};

pub use cells::write_rows;
pub use overview::{endings, selection};
pub use verdict::{detail, findings, notary_siblings};

use sealrun_core::{event::Spend, text, verify::Stamp};

/// Joins the parts that aren't empty, with a blank line between them.
fn sections<S: AsRef<str>>(parts: impl IntoIterator<Item = S>) -> String {
    let parts: Vec<_> =
        parts.into_iter().map(|part| part.as_ref().trim_end().to_owned()).filter(|part| !part.is_empty()).collect();
    text::printable(&parts.join("\n\n")).into_owned()
}

/// One line for each stamp.
pub fn stamps(stamps: &[Stamp]) -> String {
    stamps.iter().map(|stamp| format!("Stamp: {}\n", table::flat(&stamp.message))).collect()
}

/// What a run takes from earlier ones, in one line.
pub fn reused(reused: &sealrun_core::verify::Reused) -> String {
    format!(
        "{}, for which earlier runs spent {}",
        sealrun_core::text::count(reused.cells, "cell"),
        usage(&reused.usage)
    )
}

/// Tokens and cost in one line.
pub fn usage(usage: &Spend) -> String {
    let calls = text::count(usage.model_calls, "model call");
    let mut line = match (usage.input_tokens, usage.output_tokens) {
        (0, 0) if usage.model_calls > 0 => format!("{calls}, with no count of their tokens"),
        (input, output) => format!("{input} input and {output} output tokens in {calls}"),
    };
    if usage.cost_nanos > 0 {
        line += &format!(", ${:.4}", usage.cost_nanos as f64 / 1e9);
    }
    if usage.unsettled_calls > 0 {
        line += &format!(
            "; up to {} more output tokens in {}",
            usage.unsettled_tokens,
            text::count(usage.unsettled_calls, "unsettled call")
        );
        if usage.unsettled_cost_nanos > 0 {
            line += &format!(", for up to ${:.4}", usage.unsettled_cost_nanos as f64 / 1e9);
        }
    }
    line
}

/// A hash of this crate's source.
pub const SOURCE_HASH: &str = env!("SOURCE_HASH");
