//! The changes in a unified diff, or in a patch of Codex's `apply_patch`.

use super::act::{Act, Change, How, resolve};

pub fn changes(patch: &str) -> Vec<Act> {
    let mut acts = Vec::new();
    let mut lines = patch.lines().peekable();
    while let Some(line) = lines.next() {
        let has_new_name = |next: &&str| line.starts_with("--- ") && next.starts_with("+++ ");
        if let Some(new) = lines.next_if(has_new_name) {
            acts.push(match (name(line), name(new)) {
                (old, new) if new == "/dev/null" => Act::Delete(old),
                (old, new) => {
                    Act::Write(Change::new(new, if old == "/dev/null" { How::Create } else { How::Edit }, ""))
                }
            });
        } else if let Some((verb, path)) = line.strip_prefix("*** ").and_then(|rest| rest.split_once(" File: ")) {
            let path = resolve("", path.trim());
            acts.push(match verb {
                "Delete" => Act::Delete(path),
                "Add" => Act::Write(Change::new(path, How::Overwrite, "")),
                _ => Act::Write(Change::new(path, How::Edit, "")),
            });
        } else if let Some(Act::Write(change)) = acts.last_mut() {
            match line.split_at_checked(1) {
                Some(("+", text)) => change.added.extend([text, "\n"]),
                Some(("-", text)) => change.removed.extend([text, "\n"]),
                _ => {}
            }
        }
    }
    acts
}

/// The path in a line such as `+++ b/src/a.py`.
fn name(line: &str) -> String {
    let path = line[4..].split('\t').next().unwrap_or_default().trim().trim_matches('"');
    resolve("", path.strip_prefix("a/").or(path.strip_prefix("b/")).unwrap_or(path))
}
