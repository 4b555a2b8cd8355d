//! How an outside agent reaches the proxy.

use super::claude_code;
use sealrun_core::wire::outside::{ANTHROPIC, OPENAI};

/// How a program reaches the proxy.
#[derive(Debug, Clone)]
pub struct Access {
    /// The host and the port. Behind a relay, a word that the relay replaces with its own.
    pub address: String,
    pub token: String,
    pub has_tools: bool,
}

impl Access {
    /// The variables that point the usual clients at the proxy.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        let url = |path: &str| format!("http://{}{path}", self.address);
        let token = &self.token;
        let mut env = vec![
            ("OPENAI_BASE_URL", url(OPENAI)),
            ("OPENAI_API_BASE", url(OPENAI)),
            ("OPENAI_API_KEY", token.clone()),
            ("ANTHROPIC_BASE_URL", url(ANTHROPIC)),
            ("ANTHROPIC_API_BASE", url(ANTHROPIC)),
            ("ANTHROPIC_API_KEY", token.clone()),
            (claude_code::IGNORE_SETTINGS.0, claude_code::IGNORE_SETTINGS.1.into()),
        ];
        env.extend(self.has_tools.then(|| ("AUDIT_MCP_URL", url(&format!("/mcp/{token}")))));
        env
    }
}
