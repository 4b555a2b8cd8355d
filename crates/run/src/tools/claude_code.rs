//! Keeping Claude Code at the proxy. Its files of settings would otherwise win over the variables that point there.

use std::{env, fs, path::PathBuf};

use serde_json::Value;

/// With this variable, Claude Code ignores the server and the credentials that its settings name.
pub const IGNORE_SETTINGS: (&str, &str) = ("CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST", "1");
const SERVER_VARIABLES: [&str; 4] =
    ["ANTHROPIC_BASE_URL", "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"];

/// The user's or the project's file of settings, if one names another server than Anthropic's.
pub fn settings_with_other_server() -> Option<PathBuf> {
    let own = env::var_os("CLAUDE_CONFIG_DIR").map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(".claude")));
    let of_project = [".claude/settings.local.json", ".claude/settings.json"].map(PathBuf::from);
    let names_server = |path: &PathBuf| {
        let settings: Value = serde_json::from_slice(&fs::read(path).unwrap_or_default()).unwrap_or_default();
        let mut values =
            SERVER_VARIABLES.iter().filter_map(|name| settings["env"].get(name)).map(sealrun_core::json::plain);
        values.any(|value| !["", "0", "false", "https://api.anthropic.com"].contains(&value.trim_end_matches('/')))
    };
    of_project.into_iter().chain(own.map(|folder| folder.join("settings.json"))).find(names_server)
}
