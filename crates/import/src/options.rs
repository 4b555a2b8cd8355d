//! What the user can say about a file that could be read in several ways.

use sealrun_core::event::{DecimalMark, Quoting};

/// Settles what a file leaves open. Whatever is `None` is worked out from the file, or else is an error.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ReadOptions {
    /// The sheet of a workbook.
    pub sheet: Option<String>,
    /// What a quote means in CSV or TSV.
    pub quoting: Option<Quoting>,
    /// The decimal mark of numbers that are written as text.
    pub decimal: Option<DecimalMark>,
}

/// What a reader is asked to find in a file.
pub struct Request<'a> {
    /// Columns that the rows should have. They tell the header from a title above it.
    pub wanted: &'a [&'a str],
    pub options: &'a ReadOptions,
    pub place: OptionsPlace,
}

/// Where the user gives [`ReadOptions`], so that a hint can spell them.
#[derive(Clone, Copy)]
pub enum OptionsPlace {
    Flags,
    /// Keys of the study's table of this name.
    Table(&'static str),
}

impl Request<'_> {
    /// An option with a value, as the user would write it.
    pub fn spell(&self, option: &str, value: &str) -> String {
        match self.place {
            OptionsPlace::Flags => format!("--{option} {}", sealrun_core::text::shell_quote(value)),
            OptionsPlace::Table(table) => format!("`{option} = {value:?}` under [{table}]"),
        }
    }
}
