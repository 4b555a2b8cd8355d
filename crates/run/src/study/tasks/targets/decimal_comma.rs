//! Targets with a decimal comma, for the scorer `numeric`.

use std::path::Path;

use serde_json::Value;

use super::{SourceRow, compares_text};
use sealrun_core::{Result, event::DecimalMark, plan::ScorerSpec};
use sealrun_import::{decimals::TextNumbers, numerals, rows};

/// `numeric` takes a target's point for its decimal mark. So `1.250,5 km` becomes `1250.5 km`.
pub fn respell(
    path: &Path,
    row: &mut SourceRow,
    column: &str,
    scorers: &[ScorerSpec],
    numbers: &TextNumbers,
) -> Result<()> {
    let Some(text) = numbers.spelling(&row.fields[column]) else { return Ok(()) };
    let Some((before, numeral, after)) = numerals::split_off_words(&text) else { return Ok(()) };
    if !numeral.contains(['.', ',']) || numbers.mark(column, numeral)? != Some(DecimalMark::Comma) {
        return Ok(());
    }
    let Some(number) = numerals::read(numeral, Some(DecimalMark::Comma)) else {
        let cause = format!("the target has `{numeral}`, and the file's decimal mark is a comma");
        return Err(row.spot.error(path, cause).hint("write all the targets with the same decimal mark"));
    };
    if let Some(scorer) = scorers.iter().find(|scorer| compares_text(&scorer.kind)) {
        let cause =
            format!("`numeric` needs the target `{numeral}` as {number}, but `{}` compares its text", scorer.name);
        return Err(row
            .spot
            .error(path, cause)
            .hint("write the targets with a decimal point, or keep one of the scorers"));
    }
    let respelled: Value = rows::value_of_text(&[before, &number, after].concat());
    row.fields[column] = respelled;
    Ok(())
}
