//! The rows of an imported table that rules version 1 misread.

use std::{collections::HashMap, path::Path};

use serde_json::Value;

use crate::{options::ReadOptions, table};
use sealrun_core::{
    Result,
    event::DecimalMark,
    imported::Table,
    plan::{TablePlan, level_word},
};

/// Reads the original by today's rules too. Gives the lines or rows where they disagree with the `sealed` table, or
/// the line at which they refuse the file.
pub fn misread_rows(name: &Path, original: Vec<u8>, design: &TablePlan, sealed: &Table) -> Vec<u64> {
    let today = match read_today(name, original, design) {
        Ok(read) => read,
        Err(refusal) => return Vec::from_iter(refusal.place().and_then(|place| place.line).map(|line| line as u64)),
    };
    let rows_today: HashMap<_, _> = today.rows.iter().map(|(spot, row)| (spot.number(), row)).collect();
    let planned = design.columns().count();
    let differs = |(n, (then, now)): (usize, (&Value, &Value))| match n < planned {
        true => level_word(then) != level_word(now),
        // A measurement that stayed text was refused by any analysis that read it, so it gave no wrong number.
        false => then.is_number() && then != now,
    };
    let is_misread = |number: usize, row: &[Value]| {
        rows_today.get(&number).is_none_or(|now| row.iter().zip(now.iter()).enumerate().any(differs))
    };
    let misread = sealed.rows.iter().filter(|(spot, row)| is_misread(spot.number(), row));
    misread.map(|(spot, _)| spot.number() as u64).collect()
}

/// Today's rules ask about `1.250` unless its own column shows the mark. But in a file that shows only decimal points,
/// nothing suggests that version 1 was wrong to take it for 1.25.
fn read_today(name: &Path, original: Vec<u8>, design: &TablePlan) -> Result<Table> {
    let reading = table::read(name, original.clone(), design, &ReadOptions::default())?;
    let marks = &reading.dialect.decimals;
    if reading.unsettled.is_empty() || marks.is_empty() || marks.values().any(|mark| *mark == DecimalMark::Comma) {
        return Ok(reading.table);
    }
    let options = ReadOptions { decimal: Some(DecimalMark::Point), ..ReadOptions::default() };
    Ok(table::read(name, original, design, &options)?.table)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v1;

    #[test]
    fn an_unclear_number_is_no_erratum_in_a_file_with_only_decimal_points() {
        let name = Path::new("t.tsv");
        let design = serde_json::from_str("{}").unwrap();
        let misread = |text: &str| {
            let sealed = v1::table::parse(name, text.into(), &design).unwrap();
            misread_rows(name, text.into(), &design, &sealed)
        };
        assert!(misread("task\tv\tw\na\t1.234\t0.5\n").is_empty());
        assert_eq!(misread("task\tv\tw\na\t1.234\t0,5\n"), [2]);
    }
}
