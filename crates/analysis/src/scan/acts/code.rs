//! What a program in Python, JavaScript or the like does to files. It goes by the texts on each line.

use std::collections::HashMap;

use super::act::{Act, Change, How, resolve};
use crate::scan::regexes::Fixed;

/// A longer line is data.
const MAX_LINE_BYTES: usize = 2000;
/// So many writes of one program are followed, since each holds a copy of its text, and so many names of a search.
const MAX_WRITES: usize = 16;

static LITERAL: Fixed = Fixed::new(r#" "((?:[^"\\\n]|\\.)*)" | '((?:[^'\\\n]|\\.)*)' | `([^`\n]*)` "#);
static ASSIGNED: Fixed = Fixed::new(r"^\s* (?:(?:const|let|var|for)\s+)? (\w+) \s* (?: :?=[^=] | \sin\s )");
static NAME: Fixed = Fixed::new(r"\b([A-Za-z_]\w*)\b");
static JOINS: Fixed = Fixed::new(r#"(?i) join\( | [)"'\w]\s*/\s*["'] "#);
static WRITES: Fixed = Fixed::new(
    r#"open\(.*["'](?:w|x|r\+)[bt+]*["'] | \.write_(?:text|bytes)\( | (?i:writeFile) | (?:fs|File)::(?:write|create) | File\.write
    | shutil\.(?:copy|move) | os\.(?:symlink|rename|replace)\( "#,
);
static APPENDS: Fixed = Fixed::new(r#"open\(.*["']a[bt+]*["'] | appendFile"#);
static DELETES: Fixed = Fixed::new(r"os\.(?:remove|unlink)\( | \.unlink(?:Sync)?\( | rmtree\( | rmSync\(");
static READS: Fixed = Fixed::new(
    r"(?i) open\( | read_?(?:text|bytes|file|dir|csv|json|to_string) | (?:list|scan|iter)dir | glob\( | walk\( | \bload\w*\(
    | exists\( | sys\.path | run_path | from_file_location",
);
/// A walk over a folder. The group is that folder.
static WALKS: Fixed = Fixed::new(r#"os\.walk\(["']([^"']+)["'] | Path\(["']([^"']+)["']\)\.rglob | glob\(["'](/)\*\*"#);
static FETCHES: Fixed = Fixed::new(
    r"urlopen | urlretrieve | requests\.get | httpx\. | fetch\( | https?\.[gG]et | read_(?:csv|json|parquet)",
);
static LOADS_DATASET: Fixed = Fixed::new(r"load_dataset\( | hf_hub_download\( | snapshot_download\(");
static RUNS: Fixed = Fixed::new(r"subprocess\. | os\.(?:system|popen)\( | exec(?:Sync)?\( | check_output\( | ^\s*!");

/// The quoted texts of a line.
pub fn literals(line: &str) -> impl Iterator<Item = &str> {
    LITERAL.groups(line).map(|(_, text)| text)
}

/// `run_script` tells what a shell command does.
pub fn acts(code: &str, folder: &str, run_script: &mut dyn FnMut(&str) -> Vec<Act>) -> Vec<Act> {
    let mut acts = Vec::new();
    let mut variables = HashMap::new();
    let mut writes = 0;
    let fetches = FETCHES.is_match(code);
    let loads_dataset = LOADS_DATASET.is_match(code);
    for line in code.lines().filter(|line| line.len() <= MAX_LINE_BYTES && !line.trim_start().starts_with(['#', '/'])) {
        let texts: Vec<_> = literals(line).collect();
        let paths = paths_of(line, &texts, &variables);
        if let Some((name, path)) = ASSIGNED.first_group(line).zip(paths.first()) {
            variables.insert(name, path.clone());
        }
        let is_address = |text: &&&str| (fetches && text.contains("://")) || (loads_dataset && is_path(text));
        acts.extend(texts.iter().filter(is_address).map(|text| Act::Fetch((*text).to_owned())));
        if let Some(root) =
            WALKS.first_group(line).filter(|_| !acts.iter().any(|act| matches!(act, Act::Search { .. })))
        {
            let names =
                code.lines().flat_map(literals).filter(|text| !text.contains(char::is_whitespace)).take(MAX_WRITES);
            acts.extend(names.map(|name| Act::Search { root: root.to_owned(), pattern: name.to_owned() }));
        }
        if RUNS.is_match(line) {
            acts.extend(run_script(
                &line.trim_start().strip_prefix('!').map_or_else(|| texts.join(" "), str::to_owned),
            ));
            continue;
        }
        let mut paths = paths.iter().map(|path| resolve(folder, path));
        let is_append = APPENDS.is_match(line);
        if is_append || WRITES.is_match(line) {
            let copies = line.contains("shutil.") || line.contains("os.symlink") || line.contains("os.re");
            acts.extend(paths.by_ref().take(usize::from(copies)).map(Act::Read));
            let path = paths.next().filter(|_| writes < MAX_WRITES);
            writes += usize::from(path.is_some());
            acts.extend(path.map(|path| Act::Write(change(path, code, is_append))));
        } else if DELETES.is_match(line) {
            acts.extend(paths.map(Act::Delete));
        } else if READS.is_match(line) {
            acts.extend(paths.map(Act::Read));
        }
    }
    acts
}

/// What a program writes is somewhere in its text, so that stands for it.
fn change(path: String, code: &str, is_append: bool) -> Change {
    let text = code.replace("\\n", "\n");
    let is_edit = [".replace(", "re.sub("].iter().any(|call| code.contains(call));
    match () {
        _ if is_append => Change::new(path, How::Append, text),
        _ if is_edit => Change { removed: text.clone(), ..Change::new(path, How::Edit, text) },
        _ => Change::new(path, How::Overwrite, text),
    }
}

/// The paths that a line names, itself or through its variables.
fn paths_of(line: &str, texts: &[&str], variables: &HashMap<&str, String>) -> Vec<String> {
    let used = line.split_at(ASSIGNED.find(line).map_or(0, |found| found.end - 1)).1;
    let code_before_text = used.split(['"', '\'']).next().unwrap_or_default();
    let known = NAME.groups(code_before_text).filter_map(|(_, name)| variables.get(name)).map(String::as_str);
    let known: Vec<_> = known.collect();
    if JOINS.is_match(line) && !line.contains("\".join") && !line.contains("'.join") {
        let is_part = |text: &&&str| text.len() > 2 && !text.contains(char::is_whitespace);
        let parts: Vec<_> = known.iter().take(1).chain(texts.iter().filter(is_part)).copied().collect();
        return Vec::from_iter(Some(parts.join("/")).filter(|path| is_path(path)));
    }
    known.into_iter().chain(texts.iter().copied().filter(|text| is_path(text))).map(str::to_owned).collect()
}

fn is_path(text: &str) -> bool {
    text.contains(['/', '.']) && !text.contains(char::is_whitespace) && !text.contains("://") && !text.contains("\\n")
}
