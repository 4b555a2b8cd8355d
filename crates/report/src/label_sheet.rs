//! A sample as a spreadsheet, for raters who label outside the browser.

use serde_json::Value;

use crate::cells::write_csv;
use sealrun_analysis::blind::Shown;
use sealrun_core::text;

/// Excel keeps 32,767 characters of a field, and counts some characters twice.
const FIELD_CHARS: usize = 16_000;
/// It tells Excel that the file is UTF-8.
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// One row of the sheet.
pub struct SheetItem {
    /// What names the row when the sheet comes back.
    pub code: String,
    pub question: String,
    /// The labels that may be given, in words.
    pub answers: String,
    pub parts: Vec<Shown>,
}

/// The sheet as CSV, with the column `label` left empty. A long text goes on in further columns.
pub fn label_sheet(items: Vec<SheetItem>) -> Vec<u8> {
    let row = |item: SheetItem| {
        let part = |part: &Shown| match part.images.len() {
            0 => format!("{}:\n{}", part.heading.to_uppercase(), text::printable(&part.text.replace("\r\n", "\n"))),
            images => format!("({}, which only the page of `audit label` shows)", text::count(images, "image")),
        };
        let whole: Vec<_> = Vec::from_iter(item.parts.iter().map(part)).join("\n\n").chars().collect();
        let pieces = whole.chunks(FIELD_CHARS).map(String::from_iter);
        Vec::from_iter(
            [item.code, String::new(), item.question, item.answers].into_iter().chain(pieces).map(Value::from),
        )
    };
    let mut rows: Vec<_> = items.into_iter().map(row).collect();
    let mut columns = Vec::from(["item", "label", "question", "answer with", "text"].map(String::from));
    let further = rows.iter().map(Vec::len).max().unwrap_or(0).saturating_sub(columns.len());
    columns.extend((0..further).map(|n| format!("text {}", n + 2)));
    rows.iter_mut().for_each(|row| row.resize(columns.len(), Value::Null));
    let mut out = Vec::from(BYTE_ORDER_MARK);
    write_csv(&columns, rows.into_iter().map(Ok), &mut out).expect("memory takes any row");
    out
}
