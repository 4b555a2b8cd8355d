//! Regular expressions that are written in the source, and so always compile.

use regex::Regex;

pub fn fixed(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is fixed")
}

/// One that matches where any of these does.
pub fn any_of(patterns: &[&str]) -> Regex {
    fixed(&patterns.join("|"))
}
