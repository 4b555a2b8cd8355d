//! What a tool call does, as far as its text shows: which files it reads and writes, and what it downloads.
//!
//! | File | Reads |
//! |---|---|
//! | `tool` | A call's arguments, whatever the tool is called |
//! | `script` | Shell commands, and through `syntax` their text |
//! | `code` | Programs in Python and the like |
//! | `diff` | Patches |

mod act;
mod code;
mod diff;
mod script;
mod syntax;
mod tool;

pub use act::{Act, Change, How, file_name};
pub use code::literals;
pub use diff::changes as of_diff;
pub use tool::{may_act, of_call, of_changes};
