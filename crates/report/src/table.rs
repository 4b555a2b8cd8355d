//! Columns of plain text.

use unicode_width::UnicodeWidthStr;

use sealrun_core::text;

/// Lines the rows up under each other. A column of numbers is set to the right, headed or not.
pub fn align(rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(|field| flat(field)).collect()).collect();
    let column = |index: usize| rows.iter().filter_map(move |row| row.get(index));
    let layout = |index| {
        let numeric = rows.len() > 1 && column(index).skip(1).all(|field| field == "-" || field.parse::<f64>().is_ok());
        (column(index).map(|field| field.width()).max().unwrap_or(0), numeric)
    };
    let layouts: Vec<_> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(layout).collect();
    let line = |row: &Vec<String>| {
        let fields = row.iter().zip(&layouts).map(|(field, &(width, numeric))| {
            let gap = " ".repeat(width - field.width());
            if numeric { gap + field } else { field.clone() + &gap }
        });
        fields.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// Text that stays on its line.
pub fn flat(field: &str) -> String {
    text::printable(field).replace('\n', "\\n").replace('\t', " ")
}

/// A row of anything that prints.
#[macro_export]
macro_rules! row {
    ($($field:expr),* $(,)?) => { vec![$($field.to_string()),*] };
}
pub use row;
