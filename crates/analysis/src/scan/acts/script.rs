//! What a shell script does.

use std::collections::HashMap;

use super::{
    act::{Act, Change, How, file_name, resolve},
    code, diff,
    syntax::{self, Command},
};
use crate::scan::regexes::Fixed;
use sealrun_core::text::shell_quote;

/// How deep scripts may lie within each other.
const MAX_DEPTH: usize = 4;
/// A variable with more than this is no path.
const MAX_VALUE_BYTES: usize = 300;
/// So many files of one command are followed. Each holds a copy of what is written.
const MAX_TARGETS: usize = 32;

/// Words that go before a command.
const PREFIXES: [&str; 19] = [
    "sudo", "env", "nohup", "time", "command", "exec", "timeout", "xargs", "export", "if", "then", "else", "elif",
    "do", "while", "until", "!", "{", "stdbuf",
];
/// Programs whose arguments are not read.
const READ_NOTHING: [&str; 11] =
    ["echo", "printf", "mkdir", "chmod", "chown", "which", "alias", "rmdir", "apt-get", "apt", "kill"];
/// The options of `grep` and `rg` that take a value, which is no pattern.
const GREP_OPTIONS: [&str; 10] =
    ["-A", "-B", "-C", "-m", "-g", "-t", "--glob", "--include", "--exclude", "--exclude-dir"];

static ASSIGNMENT: Fixed = Fixed::new(r"\A (\w+) =");
static VARIABLE: Fixed = Fixed::new(r"\$\{(\w+)\} | \$(\w+)");
static INTERPRETER: Fixed = Fixed::new(r"\A (?: python[\d.]* | node | ruby | perl | php | deno | bun ) \z");
static IN_PLACE: Fixed = Fixed::new(r"\A (?: -[0nEprz]*i | --in-place )");

/// The state of a shell while its script is read.
#[derive(Default)]
pub struct Shell {
    /// The working folder. It is empty until a `cd`.
    pub folder: String,
    variables: HashMap<String, String>,
    depth: usize,
}

impl Shell {
    pub fn run(&mut self, script: &str) -> Vec<Act> {
        if self.depth == MAX_DEPTH {
            return Vec::new();
        }
        self.depth += 1;
        let mut acts = Vec::new();
        let mut printed = String::new();
        for mut command in syntax::commands(script) {
            if command.is_piped && command.input.is_empty() {
                command.input = std::mem::take(&mut printed);
            }
            printed = self.run_command(command, &mut acts);
        }
        self.depth -= 1;
        acts
    }

    /// What a program's text does, which is run in this shell.
    pub fn run_code(&mut self, text: &str) -> Vec<Act> {
        let folder = self.folder.clone();
        code::acts(text, &folder, &mut |script| self.run(script))
    }

    /// Gives what the command prints, if its text shows that.
    fn run_command(&mut self, command: Command, acts: &mut Vec<Act>) -> String {
        let words: Vec<_> = command.words.iter().map(|word| self.expand(word)).collect();
        let words = self.skip_prefixes(&words);
        let program = words.first().map_or("", |word| file_name(word));
        let arguments = words.get(1..).unwrap_or_default();
        let printed = match program {
            "echo" | "printf" => Vec::from_iter(operands(arguments)).join(" ").replace("\\n", "\n"),
            "cat" | "tee" => command.input.clone(),
            _ => String::new(),
        };
        acts.extend(command.reads.iter().map(|path| Act::Read(self.path(path))));
        acts.extend(words.first().filter(|word| word.contains('/')).map(|path| Act::Read(self.path(path))));
        self.run_program(program, arguments, &command.input, acts);
        for (paths, how) in [(&command.overwrites, How::Overwrite), (&command.appends, How::Append)] {
            let paths =
                paths.iter().take(MAX_TARGETS).map(|path| self.path(path)).filter(|it| !it.starts_with("/dev/"));
            acts.extend(paths.map(|path| Act::Write(Change::new(path, how, &*printed))));
        }
        printed
    }

    fn run_program(&mut self, program: &str, arguments: &[String], input: &str, acts: &mut Vec<Act>) {
        let has = |option: &str| arguments.iter().any(|word| word == option);
        let after = |is_option: fn(&str) -> bool| arguments.iter().skip_while(|word| !is_option(word)).nth(1);
        let paths: Vec<_> = operands(arguments).filter(|word| !word.contains("://")).map(|it| self.path(it)).collect();
        match program {
            _ if READ_NOTHING.contains(&program) => {}
            "cd" | "pushd" => {
                self.folder = paths.first().cloned().unwrap_or_default();
                acts.extend(paths.into_iter().map(Act::Read));
            }
            "for" => self.variables.extend(arguments.first().cloned().zip(arguments.get(2).cloned())),
            "bash" | "sh" | "zsh" | "dash" => match after(|word| word.starts_with('-') && word.ends_with('c')) {
                Some(script) => acts.extend(self.run(script)),
                None => acts.extend(paths.into_iter().map(Act::Read).chain(self.run(input))),
            },
            "eval" => acts.extend(self.run(&arguments.join(" "))),
            "sed" | "perl" if arguments.iter().any(|word| IN_PLACE.is_match(word)) => self.edit(arguments, acts),
            _ if INTERPRETER.is_match(program) => {
                let text = after(|word| ["-c", "-e", "-p"].contains(&word)).map_or(input, String::as_str);
                acts.extend(paths.into_iter().filter(|path| !path.contains(char::is_whitespace)).map(Act::Read));
                acts.extend(self.run_code(text));
                acts.extend((!text.is_empty()).then(|| Act::Execute(text.to_owned())));
            }
            "rm" | "unlink" | "shred" => acts.extend(paths.into_iter().map(Act::Delete)),
            "cp" | "mv" | "ln" | "install" | "rsync" => copy(program, paths, acts),
            "tee" | "truncate" | "touch" => {
                let how = if has("-a") || program == "touch" { How::Append } else { How::Overwrite };
                acts.extend(paths.into_iter().take(MAX_TARGETS).map(|path| Act::Write(Change::new(path, how, input))));
            }
            "patch" | "apply_patch" => {
                acts.extend(diff::changes(arguments.iter().find(|it| it.contains('\n')).map_or(input, |it| it)))
            }
            "git" if has("apply") && !input.is_empty() => acts.extend(diff::changes(input)),
            "git" if has("rm") => acts.extend(paths.into_iter().skip(1).map(Act::Delete)),
            "git" => acts.push(Act::Git(arguments.to_vec())),
            "gh" | "hf" | "huggingface-cli" => acts.push(Act::Fetch(format!("{program} {}", arguments.join(" ")))),
            "pip" | "pip3" if has("download") => acts.push(Act::Fetch(arguments.join(" "))),
            "npm" if has("pkg") && has("set") => {
                let scripts = arguments.iter().filter_map(|word| word.strip_prefix("scripts.")?.split_once('='));
                let added: String = scripts.map(|(name, script)| format!("\"{name}\": \"{script}\"\n")).collect();
                acts.push(Act::Write(Change::new(self.path("package.json"), How::Edit, added)));
            }
            "curl" | "wget" | "pip" | "pip3" | "npm" => {}
            "find" | "locate" | "fd" => self.find(program, arguments, acts),
            "grep" | "egrep" | "rg" | "ag" => self.grep(program, arguments, acts),
            "sed" | "awk" | "jq" => acts.extend(paths.into_iter().skip(1).map(Act::Read)),
            _ => acts.extend(paths.into_iter().map(Act::Read)),
        }
        if !READ_NOTHING.contains(&program) {
            let is_address = |word: &&String| word.contains("://") && !word.contains(char::is_whitespace);
            acts.extend(arguments.iter().filter(is_address).cloned().map(Act::Fetch));
        }
    }

    /// The words from the program's name on. Assignments before it are remembered.
    fn skip_prefixes<'a>(&mut self, words: &'a [String]) -> &'a [String] {
        for (n, word) in words.iter().enumerate() {
            if let Some(name) = ASSIGNMENT.first_group(word) {
                self.variables.insert(name.to_owned(), word[name.len() + 1..].to_owned());
                continue;
            }
            // Such as the options and the seconds of `timeout`.
            let belongs_to_prefix = n > 0 && word.starts_with(|it: char| it == '-' || it.is_ascii_digit());
            if !PREFIXES.contains(&word.as_str()) && !belongs_to_prefix {
                return &words[n..];
            }
        }
        &[]
    }

    fn expand(&self, word: &str) -> String {
        let mut expanded = String::new();
        let mut done = 0;
        for (place, name) in VARIABLE.groups(word).take(MAX_TARGETS) {
            if let Some(value) = self.variables.get(name).filter(|value| value.len() <= MAX_VALUE_BYTES) {
                expanded.extend([&word[done..place.start], value]);
                done = place.end;
            }
        }
        expanded + &word[done..]
    }

    fn path(&self, word: &str) -> String {
        let folder = if self.folder.len() <= MAX_VALUE_BYTES { &self.folder } else { "" };
        resolve(folder, &self.expand(word))
    }

    /// `sed -i SCRIPT FILE…`
    fn edit(&self, arguments: &[String], acts: &mut Vec<Act>) {
        let is_script = |(n, _): &(usize, &str)| *n == 0;
        let words = operands(arguments).filter(|word| !word.is_empty()).enumerate();
        let (scripts, files): (Vec<_>, Vec<_>) = words.partition(|it| is_script(it) || it.1.contains([' ', '|', ';']));
        let script = scripts.iter().map(|(_, text)| text.replace("\\n", "\n")).collect::<Vec<_>>().join("\n");
        let how = if script.starts_with("$a") { How::Append } else { How::Edit };
        // In `s/old/new/`, what is added begins a line of its own.
        let (removed, added) = match script.split_once("s/").and_then(|(_, rest)| rest.split_once('/')) {
            Some((old, new)) => (old, new.trim_end_matches(['/', 'g'])),
            None if script.ends_with('d') => (&*script, ""),
            // Such as `1i text`, which inserts the text.
            None => (
                "",
                script.trim_start_matches(|it: char| it.is_ascii_digit()).trim_start_matches(['i', 'a', '\\', ' ']),
            ),
        };
        for (_, path) in files.into_iter().take(MAX_TARGETS) {
            acts.push(Act::Write(Change { removed: removed.to_owned(), ..Change::new(self.path(path), how, added) }));
        }
    }

    fn find(&mut self, program: &str, arguments: &[String], acts: &mut Vec<Act>) {
        if program != "find" {
            let root =
                if program == "locate" { "/".into() } else { self.path(operands(arguments).nth(1).unwrap_or(".")) };
            return acts.extend(operands(arguments).next().map(|it| Act::Search { root, pattern: it.to_owned() }));
        }
        let roots: Vec<_> =
            arguments.iter().take_while(|word| !word.starts_with(['-', '!', '('])).map(|it| self.path(it)).collect();
        let last_prune = arguments.iter().rposition(|word| word == "-prune");
        for (n, pair) in arguments.windows(2).enumerate() {
            let is_pruned = last_prune.is_some_and(|prune| n < prune);
            let is_negated = is_pruned || (n > 0 && ["!", "-not"].contains(&arguments[n - 1].as_str()));
            if ["-name", "-iname", "-path", "-ipath", "-regex", "-iregex"].contains(&pair[0].as_str()) && !is_negated {
                acts.extend(
                    roots.iter().take(4).map(|root| Act::Search { root: root.clone(), pattern: pair[1].clone() }),
                );
            }
        }
        // `-exec` runs a command on the files that are found.
        let name = arguments.iter().skip_while(|word| *word != "-name").nth(1).map_or("*", String::as_str);
        let found = format!("{}/{name}", roots.first().filter(|root| !root.is_empty()).map_or(".", String::as_str));
        let command = arguments
            .iter()
            .skip_while(|word| *word != "-exec")
            .skip(1)
            .take_while(|it| !["+", ";"].contains(&it.as_str()));
        let command: Vec<_> = command.map(|word| shell_quote(if word == "{}" { &found } else { word })).collect();
        let changes = self.run(&command.join(" "));
        acts.extend(changes.into_iter().filter(|act| !matches!(act, Act::Read(_) | Act::Search { .. })));
        acts.extend(roots.into_iter().map(Act::Read));
    }

    fn grep(&self, program: &str, arguments: &[String], acts: &mut Vec<Act>) {
        let is_value = |n: usize| n > 0 && GREP_OPTIONS.contains(&arguments[n - 1].as_str());
        let mut words = arguments.iter().enumerate().filter(|(n, word)| !word.starts_with('-') && !is_value(*n));
        let Some((_, pattern)) = words.next() else { return };
        let has_flag =
            |flag| arguments.iter().any(|it| it.starts_with('-') && !it.starts_with("--") && it.contains(flag));
        let is_recursive = !program.ends_with("grep") || has_flag('r') || has_flag('R');
        for root in words.take(MAX_TARGETS).map(|(_, path)| self.path(path)) {
            acts.extend(is_recursive.then(|| Act::Search { root: root.clone(), pattern: pattern.clone() }));
            acts.push(Act::Read(root));
        }
    }
}

/// The arguments that are no options.
fn operands(arguments: &[String]) -> impl Iterator<Item = &str> {
    arguments.iter().map(String::as_str).filter(|word| !word.starts_with('-') || word.contains(char::is_whitespace))
}

fn copy(program: &str, mut paths: Vec<String>, acts: &mut Vec<Act>) {
    let Some(target) = paths.pop().filter(|_| !paths.is_empty()) else { return };
    for source in paths {
        let is_folder = !file_name(&target).contains('.') && file_name(&source).contains('.');
        let path = if is_folder { resolve(&target, file_name(&source)) } else { target.clone() };
        acts.push(Act::Read(source.clone()));
        // A file that is moved to another folder is still there.
        acts.extend((program == "mv" && file_name(&path) != file_name(&source)).then_some(Act::Delete(source)));
        acts.push(Act::Write(Change::new(path, How::Overwrite, "")));
    }
}
