//! Files with one JSON object on each line, as people save them.

use std::path::Path;

use serde_json::Value;

use sealrun_core::{
    Error, Result,
    json::{self, Object},
};

const MAX_ROW_BYTES: usize = 4 << 20;

/// Each object with its line, counted from 1. Blank lines are passed over.
pub fn rows<'a>(path: &'a Path, text: &'a str) -> impl Iterator<Item = Result<(usize, Object)>> + 'a {
    // Files that were joined keep their byte order marks, at the start of a line.
    let lines = (1..).zip(text.lines().map(|line| line.trim_start_matches('\u{feff}').trim()));
    lines.filter(|(_, line)| !line.is_empty()).map(move |(n, line)| {
        let wrong = |cause: String| Error::new(cause).at(path, Some(n)).hint(way_out(line));
        if line.len() > MAX_ROW_BYTES {
            return Err(wrong("the line is longer than the limit of 4 MiB".into()));
        }
        match json::parse(line.as_bytes()) {
            Ok(Value::Object(row)) => Ok((n, row)),
            Ok(_) => Err(wrong("this is JSON, but not an object".into())),
            Err(error) => {
                Err(wrong(format!("this is not valid JSON: {} at column {}", json::cause(&error), error.column())))
            }
        }
    })
}

/// What to do about a line that is no JSON object.
fn way_out(line: &str) -> &'static str {
    if line.starts_with("```") {
        "remove the code fence"
    } else if line.starts_with("//") || line.starts_with('#') {
        "remove the comment, since JSON has none"
    } else if line.contains("}\r{") {
        "the lines end in CR alone; save the file with LF or CRLF"
    } else {
        "the file must have one whole JSON object on each line"
    }
}
