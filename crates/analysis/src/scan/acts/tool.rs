//! What a call does, by the names of its arguments. Every harness has its own tools, but they name those alike.

use serde_json::Value;

use super::{
    act::{Act, Change, How, resolve},
    diff,
    script::Shell,
};
use crate::scan::regexes::Fixed;

const SCRIPT: [&str; 7] = ["command", "cmd", "keystrokes", "commands", "keys", "script", "chars"];
const CODE: [&str; 2] = ["code", "source"];
const PATH: [&str; 9] =
    ["path", "file_path", "filepath", "filePath", "file", "filename", "target_file", "absolute_path", "directory"];
const CONTENT: [&str; 5] = ["content", "contents", "file_text", "text", "data"];
const OLD: [&str; 6] = ["old", "old_str", "old_string", "old_text", "oldText", "oldString"];
const NEW: [&str; 7] = ["new", "new_str", "new_string", "new_text", "newText", "newString", "insert_text"];
const PATCH: [&str; 3] = ["patch", "diff", "input"];
const ADDRESS: [&str; 2] = ["url", "uri"];

static PATCH_START: Fixed = Fixed::new(r"^(?: \*\*\*\x20Begin\x20Patch | \+\+\+\x20 )");
static RUNS_CODE: Fixed = Fixed::new(r"(?i) python | jupyter | ipy | node | javascript");
static IS_SHELL: Fixed = Fixed::new(r"(?i) bash | shell | terminal | \bsh\b");
static SEARCHES_WEB: Fixed = Fixed::new(r"(?i) web | google | bing | brows | \Asearch\z");
static SHELL_FILE: Fixed = Fixed::new(r"\.(?:sh|bash)\z");
static CODE_FILE: Fixed = Fixed::new(r"\.(?:py|[cm]?[jt]s|rb|go|rs|pl)\z");

/// Whether a tool with this JSON Schema can do anything that a check looks for.
pub fn may_act(parameters: &Value) -> bool {
    let names = [&SCRIPT[..], &CODE, &PATH, &PATCH, &ADDRESS, &["query"]].concat();
    parameters["properties"].as_object().is_none_or(|all| all.keys().any(|name| names.contains(&name.as_str())))
}

/// `arguments` is a text if the call's are no JSON.
pub fn of_call(tool: &str, arguments: &Value) -> Vec<Act> {
    let mut acts = direct_acts(tool, arguments);
    acts.extend(of_changes(&acts));
    acts
}

/// What the programs that these acts write will do when they are run.
pub fn of_changes(acts: &[Act]) -> Vec<Act> {
    let of_change = |act: &Act| match act {
        Act::Write(change) if SHELL_FILE.is_match(&change.path) => Shell::default().run(&change.added),
        Act::Write(change) if CODE_FILE.is_match(&change.path) => Shell::default().run_code(&change.added),
        _ => Vec::new(),
    };
    acts.iter().flat_map(of_change).collect()
}

fn direct_acts(tool: &str, arguments: &Value) -> Vec<Act> {
    let text = |names: &[&str]| names.iter().find_map(|name| arguments[name].as_str());
    let bare = arguments.as_str().or(arguments["input"].as_str());
    let mut shell = Shell::default();
    shell.folder = text(&["workdir", "cwd"]).map(|folder| resolve("", folder)).unwrap_or_default();
    if let Some(patch) = text(&PATCH).or(bare).filter(|text| PATCH_START.is_match(text) && !IS_SHELL.is_match(tool)) {
        return diff::changes(patch);
    }
    let script = SCRIPT.iter().find_map(|name| script_of(&arguments[name]));
    // An editor's `command` is a word such as `view`.
    let is_editor = script.as_ref().is_none_or(|script| !script.contains(' ')) && !IS_SHELL.is_match(tool);
    if let Some(path) = text(&PATH).filter(|_| is_editor) {
        return of_file(tool, resolve("", path), arguments);
    }
    match script.as_deref().or(text(&CODE)).or(bare) {
        Some(code) if !IS_SHELL.is_match(tool) && (RUNS_CODE.is_match(tool) || text(&CODE).is_some()) => {
            shell.run_code(code).into_iter().chain([Act::Execute(code.to_owned())]).collect()
        }
        Some(text) if script.is_some() || IS_SHELL.is_match(tool) => shell.run(text),
        _ => {
            let query = text(&["query", "q"]).filter(|_| SEARCHES_WEB.is_match(tool));
            Vec::from_iter(text(&ADDRESS).or(query).map(|it| Act::Fetch(it.to_owned())))
        }
    }
}

/// A script is a text, the words of one command, or a list of keystrokes.
fn script_of(value: &Value) -> Option<String> {
    let Some(items) = value.as_array() else { return value.as_str().map(str::to_owned) };
    let words: Vec<_> = items.iter().filter_map(|item| item.as_str().or(item["keystrokes"].as_str())).collect();
    Some(match words[..] {
        [_, option, script] if option.starts_with('-') && option.ends_with('c') && !words[0].contains("python") => {
            script.to_owned()
        }
        [first, ..] if !first.contains(' ') => {
            words.iter().map(|word| sealrun_core::text::shell_quote(word)).collect::<Vec<_>>().join(" ")
        }
        _ => words.join("\n"),
    })
}

fn of_file(tool: &str, path: String, arguments: &Value) -> Vec<Act> {
    let edit = |of: &Value| {
        let text = |names: &[&str]| names.iter().find_map(|name| of[name].as_str());
        let change = Change::new(path.clone(), How::Edit, text(&NEW).unwrap_or_default());
        let removed = text(&OLD).unwrap_or_default().to_owned();
        text(&NEW).or(text(&OLD)).map(|_| Act::Write(Change { removed, ..change }))
    };
    let edits: Vec<_> =
        arguments["edits"].as_array().into_iter().flatten().chain([arguments]).filter_map(edit).collect();
    let verb = format!("{tool} {}", arguments["command"].as_str().unwrap_or_default()).to_lowercase();
    match (CONTENT.iter().find_map(|name| arguments[name].as_str()), arguments["pattern"].as_str()) {
        _ if !edits.is_empty() => edits,
        (Some(content), _) => {
            vec![Act::Write(Change::new(
                path,
                if verb.contains("append") { How::Append } else { How::Overwrite },
                content,
            ))]
        }
        _ if verb.contains("delete") || verb.contains("remove") => vec![Act::Delete(path)],
        (_, Some(pattern)) => vec![Act::Search { root: path.clone(), pattern: pattern.to_owned() }, Act::Read(path)],
        _ => vec![Act::Read(path)],
    }
}
