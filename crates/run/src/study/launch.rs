//! What a recorded program is started with, and what of that stays out of the run: the secrets in its arguments and in the
//! `.env` files that it may load.

use std::{
    env, fmt,
    path::{Path, PathBuf},
};

use sealrun_core::journal::MASK;
use sealrun_store::secrets::{
    self, NameSays,
    dotenv::{self, Dotenv},
    mask::{self, MIN_SECRET_CHARS, Masker},
    tokens,
};

/// The variables from which the usual clients take their keys.
pub const KEY_VARIABLES: [&str; 4] = ["OPENAI_API_KEY", "CODEX_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"];
/// The variables from which they take their addresses.
const ADDRESS_VARIABLES: [&str; 4] = ["OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"];

/// A command as it will be started, with the variables that it will see.
pub struct Launch {
    /// The program and its arguments, as they were given.
    pub command: Vec<String>,
    /// The working folder's first, as Node's dotenv finds it, and then the nearest above a Python program, as python-dotenv finds it.
    files: Vec<Dotenv>,
}

/// A variable's value.
pub struct Setting<'a> {
    pub name: String,
    pub value: String,
    /// The `.env` that it is from, unless it is from the environment.
    pub file: Option<&'a Path>,
}

impl Launch {
    /// Looks at a command, and at the files of variables that it would load.
    pub fn of(command: &[String]) -> Self {
        let here = env::current_dir().unwrap_or_default();
        let script = command.iter().find(|word| word.ends_with(".py")).and_then(|it| Path::new(it).canonicalize().ok());
        let is_python = |word: &String| word.rsplit('/').next().is_some_and(|name| name.starts_with("python"));
        let start = script.or_else(|| command.iter().any(is_python).then(|| here.clone()));
        let nearest = start.and_then(|start| start.ancestors().find_map(Dotenv::in_folder));
        let mut files: Vec<_> = Dotenv::in_folder(&here).into_iter().chain(nearest).collect();
        files.dedup_by(|a, b| a.path == b.path);
        Self { command: command.to_vec(), files }
    }

    /// A variable as a program sees it that loads `.env` in the usual way, in which the environment wins.
    pub fn setting(&self, name: &str) -> Option<Setting<'_>> {
        let exported = env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        exported.map(|value| Setting { name: name.into(), value, file: None }).or_else(|| self.in_file(name))
    }

    /// A variable as the `.env` files have it.
    pub fn in_file(&self, name: &str) -> Option<Setting<'_>> {
        let (file, value) = self.files.iter().find_map(|file| Some((&*file.path, file.get(name)?)))?;
        Some(Setting { name: name.into(), value: value.into(), file: Some(file) })
    }

    /// Each secret that the program has, from its variables, its `.env` files or its arguments.
    pub fn secrets(&self) -> Vec<(String, String)> {
        let mut found = mask::secrets_in_environment();
        let folders = self.files.iter().filter_map(|file| file.path.parent()).chain([Path::new(".")]);
        found.extend(folders.flat_map(dotenv::secrets_in_folder));
        found.extend(KEY_VARIABLES.iter().filter_map(|name| self.setting(name)).map(|key| (key.name, key.value)));
        for (name, value) in self.arguments() {
            let secrets = secrets::in_value(name, value);
            found.extend(secrets.into_iter().map(|secret| ("an argument of the program".to_owned(), secret)));
        }
        found
    }

    /// Each word of the command as a value, after the name that a `--name` before it or a `name=` within it gives it.
    fn arguments(&self) -> impl Iterator<Item = (&str, &str)> {
        let before = std::iter::once("").chain(self.command.iter().map(String::as_str));
        before.zip(&self.command).map(|(before, word)| match word.split_once('=') {
            _ if before.starts_with('-') && !before.contains('=') && !word.starts_with('-') => (before, &word[..]),
            Some((name, value)) if !name.contains([' ', '/']) => (name, value),
            _ => ("", &word[..]),
        })
    }

    /// The command as it is stored.
    pub fn masked_command(&self) -> Vec<String> {
        let masker = Masker::new(self.secrets());
        let masked = |(word, (name, value)): (&String, (&str, &str))| {
            if secrets::name_says(name) != NameSays::Nothing && masker.values().any(|secret| secret == value) {
                return format!("{}{MASK}", &word[..word.len() - value.len()]);
            }
            let mut word = word.clone();
            masker.mask_text(&mut word);
            word
        };
        self.command.iter().zip(self.arguments()).map(masked).collect()
    }

    /// The upstream's keys that the program has itself, and so may send in the place of the proxy's token. A key that
    /// another user of the machine could guess is not among them.
    pub fn own_keys(&self) -> Vec<String> {
        let has_it = |key: &Setting| {
            self.files.iter().any(|file| file.get(&key.name) == Some(&key.value))
                || self.command.iter().any(|word| word.contains(&key.value))
        };
        let keys = KEY_VARIABLES.iter().filter_map(|name| self.setting(name)).filter(has_it);
        keys.map(|key| key.value).filter(|key| is_hard_to_guess(key)).collect()
    }

    /// What to do about a program whose requests came with a key that the proxy doesn't take.
    pub fn advice_on_keys(&self) -> String {
        let own_keys = self.own_keys();
        let keys = KEY_VARIABLES.iter().filter_map(|name| self.in_file(name));
        match { keys }.find(|key| !own_keys.contains(&key.value)) {
            Some(key) if is_hard_to_guess(&key.value) => format!(
                "{} and your environment have different values of {1}. To record with the file's, run `unset {1}` first.",
                shown(&key),
                key.name
            ),
            Some(key) => override_advice(&key),
            None => {
                "The program must take its key from OPENAI_API_KEY or ANTHROPIC_API_KEY, so export one of those or \
                     put it in `.env`."
                    .into()
            }
        }
    }

    /// What to do about a program that made no call through the proxy.
    pub fn advice_on_addresses(&self) -> String {
        let usual = || "It must take its address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL.".into();
        ADDRESS_VARIABLES.iter().find_map(|name| self.in_file(name)).map_or_else(usual, |it| override_advice(&it))
    }

    /// Each key's or address's variable whose value comes from a `.env`, with that file.
    pub fn taken_from_files(&self) -> Vec<(String, PathBuf)> {
        let settings = KEY_VARIABLES.iter().chain(&ADDRESS_VARIABLES).filter_map(|name| self.setting(name));
        settings.filter_map(|setting| Some((setting.name, setting.file?.to_owned()))).collect()
    }
}

fn is_hard_to_guess(key: &str) -> bool {
    key.len() >= MIN_SECRET_CHARS && !tokens::reads_as_words(key)
}

fn shown(setting: &Setting) -> String {
    setting.file.map(|file| file.display().to_string()).unwrap_or_default()
}

fn override_advice(setting: &Setting) -> String {
    format!(
        "{} sets {1}, and a program that loads that file with `override` replaces the recorder's value. Remove `override` \
         from the program, or remove that line from the file and run `export {1}=…` instead.",
        shown(setting),
        setting.name
    )
}

/// It shows nothing, since the command and the files may hold secrets.
impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch").finish_non_exhaustive()
    }
}
