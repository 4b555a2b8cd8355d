//! Parsers of the formats that other programs write. They take bytes, and a path only to name in errors.

mod delimited;
pub mod jsonl;
pub mod log;
pub mod rows;
pub mod table;
