//! How an imported table's file is written. The import works this out once and records it, so that verification
//! never guesses.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json;

/// All that is needed to read a table's file again, beside its bytes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TableDialect {
    /// How the rows are stored.
    pub layout: Layout,
    /// The decimal mark of each column whose numbers are written as text with a point or a comma. In any other
    /// column, such text is not a number.
    #[serde(deserialize_with = "json::map")]
    pub decimals: IndexMap<String, DecimalMark>,
}

/// How a file stores its rows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Layout {
    /// CSV or TSV.
    Delimited(Delimited),
    /// A sheet of an Excel workbook.
    Xlsx(Worksheet),
    /// One JSON document.
    Json,
    /// One JSON object with an object for each row, by the row's name.
    JsonByRow,
    /// One JSON object with an object for each column, which has the values by the rows' names.
    JsonByColumn,
    /// One JSON object on each line.
    Jsonl,
    /// Parquet.
    Parquet,
}

/// The syntax of a file of CSV or TSV.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Delimited {
    /// What stands between two fields.
    pub separator: Separator,
    /// Whether spaces after a separator are left out of the next field.
    pub padded: bool,
    /// What a quote at the start of a field means.
    pub quoting: Quoting,
    /// The line with the columns' names, counted from 1.
    pub header_line: u32,
    /// Whether each row begins with its name, for which the header has no field.
    #[serde(default, skip_serializing_if = "json::is_default")]
    pub row_names: bool,
}

/// Where in a workbook a table is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Worksheet {
    /// The sheet's name.
    pub sheet: String,
    /// The row with the columns' names, counted from 1.
    pub header_row: u32,
}

words! {
    /// The character between two fields.
    Separator {
        /// `,`
        Comma = "comma",
        /// A tab.
        Tab = "tab",
        /// `;`
        Semicolon = "semicolon",
        /// `|`
        Bar = "bar",
        /// A space.
        Space = "space",
    }
}

words! {
    /// What a quote at the start of a field means.
    Quoting {
        /// It opens a field that may hold separators and line breaks, and in which `""` is one quote.
        Double = "double",
        /// It is text like any other, and each line is one row.
        None = "none",
    }
}

words! {
    /// The character before a number's decimals. The other one may group its thousands.
    DecimalMark {
        /// As in `1,250.5`.
        Point = "point",
        /// As in `1.250,5`.
        Comma = "comma",
    }
}

impl Layout {
    /// Whether the file is JSON or JSON Lines.
    pub fn is_json(&self) -> bool {
        matches!(self, Self::Json | Self::JsonByRow | Self::JsonByColumn | Self::Jsonl)
    }

    /// Whether a cell can hold only text or a number, so that text may stand for something else.
    pub fn has_cells(&self) -> bool {
        matches!(self, Self::Delimited(_) | Self::Xlsx(_))
    }
}

impl Separator {
    /// The character itself.
    pub fn character(self) -> char {
        match self {
            Self::Comma => ',',
            Self::Tab => '\t',
            Self::Semicolon => ';',
            Self::Bar => '|',
            Self::Space => ' ',
        }
    }
}
