//! What episodes work with: tools, MCP servers, workspaces and the sandboxes around them.

pub use sealrun_run::tools::{Caller, Tool, ToolError};
