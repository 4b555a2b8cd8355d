//! How rules version 1 read tables and task files, as it was released. Stored imports are checked with this code, and
//! open runs get their tasks from it. What it does must therefore never change, not even where it is wrong.

mod delimited;
pub mod rows;
pub mod table;
