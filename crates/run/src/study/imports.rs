//! The files that a study's script imports from beside it. Their hashes go into the plan, since a change to a helper
//! module changes what the script does.
//!
//! The scripts are only searched for their import statements, so a name that is computed is missed.

use std::{
    collections::BTreeSet,
    fs::File,
    io::Read,
    path::{Component, Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;

use crate::regexes;

/// `import a.b, c`, or `from .a import b, c` with or without parentheses.
static PYTHON: LazyLock<Regex> = LazyLock::new(|| {
    regexes::fixed(
        r"(?m)(?:^|[;:])[ \t]*(?:from[ \t]+(?<dots>\.*)(?<from>[\w.]*)[ \t]+)?import[ \t]*(?<names>\([^)]*|(?:\\\n|[^\n;#])+)",
    )
});
/// A relative path after `require(`, `import(`, `import` or `from`.
static JAVASCRIPT: LazyLock<Regex> =
    LazyLock::new(|| regexes::fixed(r#"\b(?:require|import|from)\s*\(?\s*["'](\.\.?/[^"'\n]+)["']"#));
/// The path after a shell's `source` or `.`, without a computed folder before it; or in R's `source(` or Julia's `include(`.
static SOURCED: LazyLock<Regex> = LazyLock::new(|| {
    regexes::fixed(r#"(?m)(?:^[ \t]*(?:source|\.)[ \t]+"?(?:\$[^/\n]+/)?|\b(?:source|include)\(["'])([\w./-]+)"#)
});
/// A script that a shell's text names, without a computed folder before it.
static STARTED: LazyLock<Regex> = LazyLock::new(|| {
    regexes::fixed(r#"(?:^|[\s"'=]|[)}"]/|\$\w+/)([\w.-][\w./-]*\.(?:py|sh|js|mjs|cjs|ts|rb|pl|R|jl))\b"#)
});
static MODULE: LazyLock<Regex> = LazyLock::new(|| regexes::fixed(r"\s-m\s+([\w.]+)"));
/// Only so much of a file is searched, since one that a command names may be data.
const MAX_SCRIPT_BYTES: u64 = 4 << 20;
const JAVASCRIPT_ENDINGS: [&str; 8] = ["", ".js", ".mjs", ".cjs", ".ts", ".json", "/index.js", "/index.ts"];

/// All files that `script` imports or starts, directly or not. These paths, like its own, are relative to `dir`.
pub fn of_script(dir: &Path, script: &Path) -> BTreeSet<PathBuf> {
    let script = without_dots(script);
    let mut found = follow(dir, vec![Import::started(script.clone())]);
    found.remove(&script);
    found
}

/// The same for what a command names otherwise than by a word of its own: `-m module`, or in the text of `sh -c` or `python -c`.
pub fn of_command(dir: &Path, words: &[String]) -> BTreeSet<PathBuf> {
    let here = Path::new("");
    let modules = words.windows(2).filter(|pair| pair[0] == "-m").flat_map(|pair| main_module(&pair[1]));
    let texts = words.iter().filter(|word| word.contains(char::is_whitespace));
    let in_texts = texts.flat_map(|text| [Language::Shell, Language::Python].map(|it| it.imports(text, here, here)));
    follow(dir, modules.chain(in_texts.flatten()).collect())
}

/// A path that an import may stand for.
struct Import {
    file: PathBuf,
    /// The folder in which Python looks for that file's own imports. It is `None` for a script that is started.
    home: Option<PathBuf>,
}

impl Import {
    fn started(file: PathBuf) -> Self {
        Self { file, home: None }
    }
}

fn follow(dir: &Path, mut unread: Vec<Import>) -> BTreeSet<PathBuf> {
    let mut found = BTreeSet::new();
    while let Some(Import { file, home }) = unread.pop() {
        let file = without_dots(&file);
        if !dir.join(&file).is_file() || !found.insert(file.clone()) {
            continue;
        }
        let beside = file.parent().unwrap_or(&file);
        // Python and Node.js look beside the file that a link leads to.
        if let Ok(target) = dir.join(&file).read_link() {
            let target = beside.join(target);
            unread.push(Import { file: target.strip_prefix(dir).unwrap_or(&target).into(), home: home.clone() });
        }
        let mut bytes = Vec::new();
        let _ = File::open(dir.join(&file)).and_then(|file| file.take(MAX_SCRIPT_BYTES).read_to_end(&mut bytes));
        let text = String::from_utf8_lossy(&bytes);
        let text = text.trim_start_matches('\u{feff}');
        let home = home.as_deref().unwrap_or(beside);
        unread.extend(Language::of(&file, text).into_iter().flat_map(|language| language.imports(text, beside, home)));
    }
    found
}

#[derive(Clone, Copy)]
enum Language {
    Python,
    JavaScript,
    /// Also R and Julia, which name a file in the same way.
    Shell,
}

impl Language {
    /// By the file's ending, or else by its `#!` line.
    fn of(file: &Path, text: &str) -> Option<Self> {
        let first_line = text.lines().next().filter(|line| line.starts_with("#!"));
        match (file.extension().and_then(|ending| ending.to_str()), first_line) {
            (Some("py"), _) => Some(Self::Python),
            (Some("js" | "mjs" | "cjs" | "ts"), _) => Some(Self::JavaScript),
            (Some("sh" | "bash" | "R" | "jl"), _) => Some(Self::Shell),
            (_, Some(line)) if line.contains("python") => Some(Self::Python),
            (_, Some(line)) if line.contains("node") => Some(Self::JavaScript),
            (_, line) => line.map(|_| Self::Shell),
        }
    }

    /// `beside` is the folder of the file that has this text.
    fn imports(self, text: &str, beside: &Path, home: &Path) -> Vec<Import> {
        match self {
            Self::Python => {
                let files = PYTHON.captures_iter(text).flat_map(|found| python_files(&found, beside, home));
                files.map(|file| Import { file, home: Some(home.into()) }).collect()
            }
            Self::JavaScript => JAVASCRIPT
                .captures_iter(text)
                .flat_map(|found| JAVASCRIPT_ENDINGS.map(|ending| beside.join(format!("{}{ending}", &found[1]))))
                .map(Import::started)
                .collect(),
            Self::Shell => {
                let names = [&SOURCED, &STARTED].into_iter().flat_map(|pattern| pattern.captures_iter(text));
                let names = names.map(|found| PathBuf::from(&found[1])).filter(|name| name.is_relative());
                let scripts = names.flat_map(|name| [beside.join(&name), name]).map(Import::started);
                scripts.chain(MODULE.captures_iter(text).flat_map(|found| main_module(&found[1]))).collect()
            }
        }
    }
}

/// What `python -m name` starts.
fn main_module(name: &str) -> [Import; 3] {
    let path = name.replace('.', "/");
    [".py", "/__main__.py", "/__init__.py"]
        .map(|ending| Import { file: format!("{path}{ending}").into(), home: Some(PathBuf::new()) })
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
    use std::fs;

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
        let main = ("bin/run.sh", ". \"$(dirname \"$0\")/a.sh\"\n  source ./b.sh\n. /etc/passwd\necho c.txt");
        assert_eq!(imported(&[main, ("bin/a.sh", ""), ("b.sh", ""), ("c.txt", "")]), ["b.sh", "bin/a.sh"]);
    }

    #[test]
    fn a_script_is_followed_however_it_is_saved_or_started() {
        assert_eq!(imported(&[("tool", "#!/usr/bin/env python3\nimport h"), ("h.py", "")]), ["h.py"]);
        assert_eq!(imported(&[("s.py", "\u{feff}import h"), ("h.py", "")]), ["h.py"]);
        let wrapper = ("run.sh", "exec python3 \"$(dirname \"$0\")/lib/s.py\"");
        assert_eq!(imported(&[wrapper, ("lib/s.py", "import h"), ("lib/h.py", "")]), ["lib/h.py", "lib/s.py"]);

        let dir = tempfile::tempdir().unwrap();
        let dir = dir.path();
        fs::create_dir(dir.join("shared")).unwrap();
        for (name, text) in [("shared/s.py", "import h"), ("shared/h.py", ""), ("m.py", "import n"), ("n.py", "")] {
            fs::write(dir.join(name), text).unwrap();
        }
        std::os::unix::fs::symlink("shared/s.py", dir.join("s.py")).unwrap();
        assert_eq!(of_script(dir, "s.py".as_ref()), ["shared/h.py".into(), "shared/s.py".into()].into());
        for words in [
            ["python3", "-m", "m"],
            ["sh", "-c", "python3 m.py"],
            ["sh", "-c", "python3 -m m"],
            ["python3", "-c", "import m"],
        ] {
            assert_eq!(of_command(dir, &words.map(String::from)), ["m.py".into(), "n.py".into()].into(), "{words:?}");
        }
    }
}
