//! Unified diffs of two texts. Only this file uses `similar`, whose generic code takes long to build for each use.

use std::time::Duration;

use similar::TextDiff;

/// How a diff is written.
pub struct DiffOptions<'a> {
    /// The unchanged lines that are shown around each change.
    pub context_lines: usize,
    /// The names of the old and the new file, if the diff is to begin with them.
    pub names: Option<[&'a str; 2]>,
    /// After this time, a longer diff than the shortest will do.
    pub patience: Duration,
}

/// The lines that differ between `old` and `new`.
pub fn unified(old: &str, new: &str, options: &DiffOptions) -> String {
    let diff = TextDiff::configure().timeout(options.patience).diff_lines(old, new);
    let mut unified = diff.unified_diff();
    if let Some([old_name, new_name]) = options.names {
        unified.header(old_name, new_name);
    }
    unified.context_radius(options.context_lines).to_string()
}
