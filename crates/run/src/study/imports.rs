//! The files that a study's script imports from beside it. Their hashes go into the plan, since a change to a helper
//! module changes what the script does.
//!
//! The scripts are only searched for their import statements, so a name that is computed is missed.

use std::{
    collections::BTreeSet,
    fs,
    path::{Component, Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;

/// `import a.b, c`, or `from .a import b, c` with or without parentheses.
static PYTHON: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?m)(?:^|[;:])[ \t]*(?:from[ \t]+(?<dots>\.*)(?<from>[\w.]*)[ \t]+)?import[ \t]*(?<names>\([^)]*|(?:\\\n|[^\n;#])+)",
    )
});
/// A relative path after `require(`, `import(`, `import` or `from`.
static JAVASCRIPT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\b(?:require|import|from)\s*\(?\s*["'](\.\.?/[^"'\n]+)["']"#));
/// The path after a shell's `source` or `.`, without a computed folder before it; or in R's `source(` or Julia's `include(`.
static SOURCED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?m)(?:^[ \t]*(?:source|\.)[ \t]+"?(?:\$[^/\n]+/)?|\b(?:source|include)\(["'])([\w./-]+)"#)
});
const JAVASCRIPT_ENDINGS: [&str; 8] = ["", ".js", ".mjs", ".cjs", ".ts", ".json", "/index.js", "/index.ts"];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is fixed")
}

/// All files that `script` imports, directly or not. These paths, like its own, are relative to `dir`.
pub fn of_script(dir: &Path, script: &Path) -> BTreeSet<PathBuf> {
    let script = without_dots(script);
    let home = script.parent().unwrap_or(&script);
    let mut found = BTreeSet::from([script.clone()]);
    let mut unread = vec![script.clone()];
    while let Some(file) = unread.pop() {
        let files = candidates(dir, &file, home).into_iter().map(|path| without_dots(&path));
        unread.extend(files.filter(|path| dir.join(path).is_file() && found.insert(path.clone())));
    }
    found.remove(&script);
    found
}

/// Each path that an import in `file` may stand for. `home` is the folder of the script that was started.
fn candidates(dir: &Path, file: &Path, home: &Path) -> Vec<PathBuf> {
    let beside = file.parent().unwrap_or(file);
    let read = || String::from_utf8_lossy(&fs::read(dir.join(file)).unwrap_or_default()).into_owned();
    match file.extension().and_then(|ending| ending.to_str()) {
        Some("py") => PYTHON.captures_iter(&read()).flat_map(|found| python_files(&found, beside, home)).collect(),
        Some("js" | "mjs" | "cjs" | "ts") => JAVASCRIPT
            .captures_iter(&read())
            .flat_map(|found| JAVASCRIPT_ENDINGS.map(|ending| beside.join(format!("{}{ending}", &found[1]))))
            .collect(),
        Some("sh" | "bash" | "R" | "jl") => SOURCED
            .captures_iter(&read())
            .filter(|found| !found[1].starts_with('/'))
            .flat_map(|found| [beside.join(&found[1]), PathBuf::from(&found[1])])
            .collect(),
        _ => Vec::new(),
    }
}

/// The file of each module that a statement names, and of each package on the way to it.
fn python_files(statement: &regex::Captures, beside: &Path, home: &Path) -> Vec<PathBuf> {
    let part = |name| statement.name(name).map_or("", |part| part.as_str());
    let root = match part("dots").len() {
        0 => home.to_owned(),
        dots => beside.join("../".repeat(dots - 1)),
    };
    let mut files = Vec::new();
    for name in part("names").split(|it: char| !it.is_alphanumeric() && !"_.*".contains(it)).filter(|it| !it.is_empty())
    {
        let mut module = root.clone();
        for step in part("from").split('.').chain(name.split('.')).filter(|step| !step.is_empty()) {
            module.push(step);
            files.extend([module.with_extension("py"), module.join("__init__.py")]);
        }
    }
    files
}

/// One spelling for each file, so that a circle of imports ends.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        if part == Component::ParentDir && plain.file_name().is_some() {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    fn imported(files: &[(&str, &str)]) -> Vec<String> {
        let dir = tempfile::tempdir().unwrap();
        for (name, text) in files {
            fs::create_dir_all(dir.path().join(name).parent().unwrap()).unwrap();
            fs::write(dir.path().join(name), text).unwrap();
        }
        of_script(dir.path(), files[0].0.as_ref()).iter().map(|path| path.display().to_string()).collect()
    }

    #[test]
    fn a_python_script_leads_to_each_module_and_package_that_it_reaches() {
        let files = [
            ("bin/main.py", "import json, a as b\ndef f():\n    from pack.deep import (x,\n  y)\n"),
            ("bin/a.py", "import main\nfrom starred import *"),
            ("bin/starred.py", ""),
            ("bin/pack/__init__.py", "from . import near"),
            ("bin/pack/near.py", ""),
            ("bin/pack/far.py", ""),
            ("bin/pack/deep/y.py", "from ..far import z"),
            ("bin/unused.py", ""),
            ("a.py", ""),
        ];
        let expected = ["a", "pack/__init__", "pack/deep/y", "pack/far", "pack/near", "starred"];
        assert_eq!(imported(&files), expected.map(|name| format!("bin/{name}.py")));
    }

    #[test]
    fn so_do_scripts_of_node_and_of_the_shell() {
        let main = ("main.js", "const a = require('./a'); import {b} from \"./lib/b.mjs\"; require('fs')");
        let files = [main, ("a.js", ""), ("lib/b.mjs", "import '../c.json'"), ("c.json", ""), ("fs.js", "")];
        assert_eq!(imported(&files), ["a.js", "c.json", "lib/b.mjs"]);
        let main = ("bin/run.sh", ". \"$(dirname \"$0\")/a.sh\"\n  source ./b.sh\n. /etc/passwd\necho c.sh");
        assert_eq!(imported(&[main, ("bin/a.sh", ""), ("b.sh", ""), ("c.sh", "")]), ["b.sh", "bin/a.sh"]);
    }
}
