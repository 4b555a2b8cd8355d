//! Columns of plain text.

use std::{borrow::Cow, iter::repeat_n};

use unicode_width::UnicodeWidthStr;

use sealrun_core::text;

/// Lines the rows up under each other. A column of numbers is set to the right, headed or not.
pub fn align(rows: &[Vec<String>]) -> String {
    let is_plain = |field: &str| field.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    let shown = |field| if is_plain(field) { Cow::Borrowed(field) } else { flat(field).into() };
    let rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(|field| shown(field.as_str())).collect()).collect();
    let column = |index: usize| rows.iter().filter_map(move |row| row.get(index));
    let layout = |index| {
        let numeric =
            rows.len() > 1 && column(index).skip(1).all(|field| *field == "-" || field.parse::<f64>().is_ok());
        (column(index).map(|field| field.width()).max().unwrap_or(0), numeric)
    };
    let layouts: Vec<_> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(layout).collect();
    let mut table = String::new();
    for row in &rows {
        let start = table.len();
        for (field, &(width, numeric)) in row.iter().zip(&layouts) {
            let gap = width - field.width();
            let (before, after) = if numeric { (gap, 0) } else { (0, gap) };
            table.extend(repeat_n(' ', before));
            table.push_str(field);
            table.extend(repeat_n(' ', after + 2));
        }
        table.truncate(start + table[start..].trim_end().len());
        table.push('\n');
    }
    table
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
