//! A table of results that another program made.

use std::{fmt, path::Path};

use serde_json::Value;

use crate::{Error, json};

/// The size of the largest file that rows are read from.
pub const MAX_FILE_BYTES: u64 = 512 << 20;

/// The rows in their file's order. The columns of the plan come first, in its order and its spelling.
#[derive(Debug, Clone, PartialEq)]
pub struct Table {
    pub columns: Vec<String>,
    pub rows: Vec<(Spot, Vec<Value>)>,
}

impl Table {
    /// The columns' names and then each row, as lines of JSON arrays.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = json::to_vec(&self.columns);
        for (_, row) in &self.rows {
            out.push(b'\n');
            json::write(&mut out, row);
        }
        out.push(b'\n');
        out
    }
}

/// Where a row is in its file, counted from 1.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Spot {
    Line(usize),
    Row(usize),
}

impl Spot {
    pub fn number(self) -> usize {
        match self {
            Self::Line(number) | Self::Row(number) => number,
        }
    }

    pub fn error(self, path: &Path, cause: impl fmt::Display) -> Error {
        match self {
            Self::Line(line) => Error::new(cause.to_string()).at(path, Some(line)),
            Self::Row(_) => Error::new(format!("{self}: {cause}")).at(path, None),
        }
    }
}

impl fmt::Display for Spot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(line) => write!(f, "line {line}"),
            Self::Row(row) => write!(f, "row {row}"),
        }
    }
}
