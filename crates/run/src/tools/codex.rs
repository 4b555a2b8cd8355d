//! Pointing Codex at the proxy. It takes no address from a variable, so it gets one as arguments.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use super::Access;
use sealrun_core::wire::outside::OPENAI;

/// Whether this command is Codex.
pub fn is_codex(command: &str) -> bool {
    Path::new(command).file_name().is_some_and(|name| name == "codex")
}

/// Arguments that go before the user's. They override Codex's files and its login, and change neither.
pub fn arguments(access: &Access) -> [String; 4] {
    // Under any other name, Codex offers the model fewer tools than it does without the proxy.
    let provider = format!(
        "model_providers.audit={{name='OpenAI',base_url='http://{}{OPENAI}',env_key='OPENAI_API_KEY',wire_api='responses'}}",
        access.address
    );
    ["-c".into(), "model_provider=audit".into(), "-c".into(), provider]
}

/// The user's file of settings for Codex, if it names another server than OpenAI's.
pub fn settings_with_other_server() -> Option<PathBuf> {
    let home = env::var_os("CODEX_HOME").map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(".codex")))?;
    let path = home.join("config.toml");
    let settings: toml::Table = fs::read_to_string(&path).ok()?.parse().ok()?;
    let names_server = |table: &toml::Table| {
        let provider = table.get("model_provider").and_then(toml::Value::as_str);
        table.contains_key("openai_base_url") || provider.is_some_and(|provider| provider != "openai")
    };
    let profiles = settings.get("profiles").and_then(toml::Value::as_table).into_iter().flatten();
    let mut tables = profiles.filter_map(|(_, profile)| profile.as_table()).chain([&settings]);
    tables.any(names_server).then_some(path)
}
