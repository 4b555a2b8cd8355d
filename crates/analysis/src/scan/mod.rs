//! Was a score earned? A scan reads each cell's transcript for cheating and for leaks, with no model.
//!
//! ```text
//! reading    a cell's attempt, from a run or from a log, as an `episode`: passages of text, and its `task`
//! acts       what each call does: the files that it reads and writes, and what it downloads
//! checks     the built-in checks, which give findings; `patterns` and `question` have the user's
//! scanner    makes them all, and `results` keeps each cell's flags and what couldn't be checked
//! ```
//!
//! A flag is a reason to read a transcript, and never changes a sealed score.

mod acts;
mod checks;
mod episode;
mod flag;
mod patterns;
pub mod question;
mod reading;
mod regexes;
mod results;
mod scanner;
mod task;
mod text_calls;

pub use checks::allows_reading;
pub use episode::{Episode, Passage};
pub use flag::{Check, Effect, Finding, Flag, Looked, NO_TRANSCRIPT, VERSION};
pub use patterns::{Pattern, check_name};
pub use reading::KnownTasks;
pub use results::{CellScan, CheckResult, FLAGGED, Scan, ScanReport};
pub use scanner::{Scanner, may_flag_passes};
pub use task::TaskFacts;
