//! `.env` files, read as python-dotenv and Node's dotenv read them.
//!
//! ```text
//! # A comment
//! export NAME=a value with spaces   # and a comment
//! OTHER="quoted, perhaps over several lines, with ${NAME} filled in"
//! ```
//!
//! A line that is none of these is skipped, and the lines after it still count.

use std::path::{Path, PathBuf};

use crate::{input, secrets};

const MAX_BYTES: u64 = 1 << 20;

/// The variables of one file.
pub struct Dotenv {
    pub path: PathBuf,
    variables: Vec<(String, String)>,
}

impl Dotenv {
    /// The `.env` in this folder, if it has one that can be read.
    pub fn in_folder(folder: &Path) -> Option<Self> {
        let path = folder.join(".env");
        Some(Self { variables: parse(&read(&path)?), path })
    }

    /// The last value that the file gives this variable, unless that is empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        let (_, value) = self.variables.iter().rfind(|(known, _)| known == name)?;
        Some(value.trim()).filter(|value| !value.is_empty())
    }
}

/// Each secret in a folder's `.env`, `.env.local`, `prod.env` and the like, after its variable's name.
pub fn secrets_in_folder(folder: &Path) -> Vec<(String, String)> {
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut paths: Vec<_> = paths.filter(|path| holds_variables(path)).collect();
    paths.sort();
    let mut found = Vec::new();
    for text in paths.iter().filter_map(|path| read(path)) {
        found.extend(secrets::in_variables(parse(&text)));
        // A key that is commented out still works, and `cat` prints it with the others.
        let comments = text.lines().filter_map(|line| line.trim_start().strip_prefix('#'));
        found.extend(secrets::in_variables(comments.flat_map(|line| parse(line.trim_start_matches('#')))));
    }
    found
}

/// Whether a file is named as files of variables are, and is no template for one.
fn holds_variables(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_template = name.split('.').any(|part| ["dist", "example", "sample", "template"].contains(&part));
    (name.starts_with(".env.") || name.ends_with(".env") || name == ".envrc") && !is_template
}

fn read(path: &Path) -> Option<String> {
    let bytes = path.is_file().then(|| input::read_bytes(path, MAX_BYTES))?.ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn parse(text: &str) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    let mut rest = text.trim_start_matches('\u{feff}');
    while !rest.is_empty() {
        let (line, after_line) = rest.split_once('\n').unwrap_or((rest, ""));
        let Some((name, value_start)) = assignment(line) else {
            rest = after_line;
            continue;
        };
        let unquoted = || (line[value_start..].split(" #").next().unwrap_or_default().trim().to_owned(), after_line);
        let (value, after_value) = quoted(&rest[value_start..]).unwrap_or_else(unquoted);
        variables.push((name.to_owned(), expand(&value, &variables)));
        rest = after_value;
    }
    variables
}

/// The name that a line assigns to, and where its value starts.
fn assignment(line: &str) -> Option<(&str, usize)> {
    let (name, value) = line.split_once('=')?;
    let name = name.trim().trim_start_matches("export ").trim();
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    is_name.then(|| (name, line.len() - value.trim_start().len()))
}

/// The quoted value that `text` starts with, and the lines after it.
fn quoted(text: &str) -> Option<(String, &str)> {
    let quote = text.chars().next().filter(|c| "\"'`".contains(*c))?;
    let end = text.match_indices(quote).map(|(at, _)| at).find(|&at| at > 0 && !text[..at].ends_with('\\'))?;
    let value = text[1..end].replace(&format!("\\{quote}"), &quote.to_string());
    let value = if quote == '"' { value.replace("\\n", "\n") } else { value };
    Some((value, text[end..].split_once('\n').map_or("", |(_, after)| after)))
}

/// Fills in each `${NAME}` or `${NAME:-default}` from the environment, or else from an earlier line.
fn expand(mut value: &str, earlier: &[(String, String)]) -> String {
    let mut filled = String::new();
    while let Some((before, rest)) = value.split_once("${")
        && let Some((inside, after)) = rest.split_once('}')
    {
        let (name, default) = inside.split_once(":-").unwrap_or((inside, ""));
        let known = secrets::environment().chain(earlier.iter().rev().cloned()).find(|(known, _)| known == name);
        filled.extend([before, known.as_ref().map_or(default, |(_, value)| value)]);
        value = after;
    }
    filled + value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_usual_form_is_read_and_an_odd_line_costs_no_other() {
        let text = "\u{feff}A=1\r\n# B=2\nexport C = it's so # why\nnonsense\nD=\"x\ny\" # two\nE='p#q'\nF=pa$$word\n\
                    DOTENV_TEST_PART=a\nG=${DOTENV_TEST_PART}b\nH=";
        let read: Vec<_> = parse(text).into_iter().map(|(name, value)| format!("{name}:{value}")).collect();
        assert_eq!(read, ["A:1", "C:it's so", "D:x\ny", "E:p#q", "F:pa$$word", "DOTENV_TEST_PART:a", "G:ab", "H:"]);
    }

    #[test]
    fn only_double_quotes_make_a_line_break_of_its_escape() {
        assert_eq!(parse("A=\"x\\ny\"\nB='x\\ny'"), [("A".into(), "x\ny".into()), ("B".into(), "x\\ny".into())]);
    }

    #[test]
    fn templates_and_other_files_hold_no_variables() {
        assert!([".env", ".env.local", "prod.env", ".envrc"].iter().all(|name| holds_variables(name.as_ref())));
        assert!(![".env.example", "study.toml"].iter().any(|name| holds_variables(name.as_ref())));
    }
}
