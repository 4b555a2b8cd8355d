//! The rows of a Parquet file. Rules version 1 reads them with this code too.

use std::path::Path;

use parquet::{
    basic::Compression,
    file::reader::{FileReader, SerializedFileReader},
    record::{Field, Row},
};
use serde_json::Value;

use super::found::{Rows, damaged};
use crate::input;
use sealrun_core::{
    Error, Result,
    imported::{MAX_FILE_BYTES, Spot},
    json::{self, Object},
};

/// A float of 32 or 16 bits is read as the number that it prints as, so that 0.1 stays 0.1.
pub fn read(path: &Path, bytes: Vec<u8>) -> Result<Rows> {
    read_with(path, bytes, row_as_printed)
}

/// Rules version 1 widens such a float, which gives it further digits.
pub fn read_as_version_1(path: &Path, bytes: Vec<u8>) -> Result<Rows> {
    read_with(path, bytes, Row::to_json_value)
}

fn row_as_printed(row: &Row) -> Value {
    row.get_column_iter().map(|(name, field)| (name.clone(), as_printed(field))).collect()
}

fn as_printed(field: &Field) -> Value {
    let number = |digits: String| digits.parse::<f64>().map_or(Value::Null, Value::from);
    match field {
        Field::Float(value) => number(value.to_string()),
        Field::Float16(value) => {
            let mut spellings = (0..5).map(|places| format!("{:.places$e}", value.to_f32()));
            let is_same = |digits: &String| digits.parse().as_ref() == Ok(value);
            spellings.find(is_same).map_or(Value::Null, number)
        }
        Field::Group(row) => row_as_printed(row),
        Field::ListInternal(list) => list.elements().iter().map(as_printed).collect(),
        other => other.to_json_value(),
    }
}

fn read_with(path: &Path, bytes: Vec<u8>, as_json: fn(&Row) -> Value) -> Result<Rows> {
    let read = move || {
        let reader =
            SerializedFileReader::new(bytes::Bytes::from(bytes)).map_err(|error| damaged(path, "Parquet", &error))?;
        // A dictionary can make a small file stand for very many bytes, so the rows are counted as they come.
        let mut rows = Vec::new();
        let mut size = 0;
        let mut groups = reader.metadata().row_groups().iter();
        if groups.any(|group| group.total_byte_size() as u64 > MAX_FILE_BYTES) {
            return Err(input::too_large(path, MAX_FILE_BYTES));
        }
        let mut columns = reader.metadata().row_groups().iter().flat_map(|group| group.columns());
        if columns.any(|column| matches!(column.compression(), Compression::BROTLI(_) | Compression::LZO)) {
            return Err(Error::new("this Parquet file is compressed with Brotli or LZO, which can't be read")
                .at(path, None)
                .hint("save it with Snappy, zstd, gzip or LZ4, as pandas' `to_parquet` does by default"));
        }
        for (n, row) in (1..).zip(reader.get_row_iter(None).map_err(|error| damaged(path, "Parquet", &error))?) {
            let row = as_json(&row.map_err(|error| damaged(path, "Parquet", &error))?);
            size += json::to_vec(&row).len() as u64;
            if size > MAX_FILE_BYTES {
                return Err(input::too_large(path, MAX_FILE_BYTES));
            }
            rows.push((Spot::Row(n), if let Value::Object(object) = row { object } else { Object::new() }));
        }
        Ok(rows)
    };
    sealrun_core::error::without_panic(read).unwrap_or_else(|cause| Err(damaged(path, "Parquet", &cause)))
}
