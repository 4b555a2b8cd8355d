//! `[tools]` and `[mcp]`.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{
    StudyFile, builtin, check_name,
    document::Key,
    file::{SandboxType, ServerFile, ToolFile, ToolType},
    functions, harbor,
    limits::milliseconds,
    models, program,
};
use crate::python::Role;
use sealrun_core::{
    Result,
    event::Endpoint,
    json::RawJson,
    plan::{Builtin, Program, RESTART_TOOL, ServerSpec, ToolKind, ToolSpec, Transport},
    text,
};

const MAX_OUTPUT_BYTES: u64 = 4 << 20;

/// The study's own tools, and what is needed to resolve further ones.
#[derive(Default)]
pub struct Tools {
    declared: IndexMap<String, Arc<ToolSpec>>,
    /// Those that read the final state.
    readers: Vec<Arc<ToolSpec>>,
    /// The tasks are Harbor's, and bring a container in the place of a workspace.
    is_harbor: bool,
    /// The sandbox lasts between calls.
    lasting: bool,
    sandbox: Option<SandboxType>,
    /// Episodes have a workspace.
    pub workspace: bool,
}

impl Tools {
    /// `file` is the study as one level sees it, and `outline` has all its arms.
    pub fn resolve(root: &Key, file: &StudyFile, outline: &StudyFile) -> Result<Self> {
        let mut tools = Self::none(outline);
        for (name, tool) in &file.tools {
            let defined = tools.define(&root.at("tools").at(name), name, tool)?;
            if tool.state {
                tools.readers.push(defined);
            } else {
                tools.declared.insert(name.clone(), defined);
            }
        }
        Ok(tools)
    }

    /// No tools yet. All arms have a workspace if any needs one.
    pub fn none(file: &StudyFile) -> Self {
        let sandbox = file.sandbox.as_ref().map(|sandbox| sandbox.r#type);
        let listed = file.agent.tools.iter().chain(file.arms.values().filter_map(|arm| arm.tools.as_ref())).flatten();
        let builtin = listed.filter(|name| !file.tools.contains_key(*name)).filter_map(|name| builtin::named(name));
        let mut types = file.tools.iter().map(|(name, tool)| type_of(name, tool)).chain(builtin);
        let workspace = file.workspace.is_some()
            || file.program.is_some()
            // In the study's folder, all episodes would share the files that such a tool reads.
            || file.tools.values().any(|tool| tool.state && tool.command.is_some())
            || file.agent.command.is_some()
            || sandbox.is_some_and(|sandbox| sandbox != SandboxType::None)
            || types.any(|kind| ![ToolType::Command, ToolType::Custom, ToolType::Submit].contains(&kind));
        let is_harbor = harbor::tasks_of(file).is_some();
        let lasting = file.sandbox.as_ref().is_some_and(|sandbox| sandbox.lasting == Some(true));
        Self { sandbox, workspace: workspace && !is_harbor, is_harbor, lasting, ..Self::default() }
    }

    /// The tools that read the final state: the study's own, and then its servers'.
    pub fn state_tools(&self, servers: &[ServerSpec]) -> Vec<Arc<ToolSpec>> {
        let of_server = |server: &ServerSpec, name: &String| ToolSpec {
            name: name.clone(),
            description: String::new(),
            parameters: RawJson::new(&json!({"type": "object"})),
            kind: ToolKind::Server(server.name.clone()),
            stateless: true,
            verification: false,
            finish: false,
            pictures: Some(false),
            timeout_ms: server.timeout_ms,
            max_output_bytes: MAX_OUTPUT_BYTES,
        };
        let served =
            servers.iter().flat_map(|server| server.state.iter().map(|name| Arc::new(of_server(server, name))));
        self.readers.iter().cloned().chain(served).collect()
    }

    /// The tools of these names, or else all that are declared.
    pub fn choose(&self, key: &Key, names: Option<&Vec<String>>) -> Result<Vec<Arc<ToolSpec>>> {
        let Some(names) = names else { return Ok(self.declared.values().cloned().collect()) };
        let twice = (1..names.len()).find(|&n| names[..n].contains(&names[n]));
        twice.map_or(Ok(()), |n| key.require(false, &format!("names `{}` twice", names[n]), "keep one"))?;
        names.iter().map(|name| self.named(key, name)).collect()
    }

    /// A declared tool, or else a built-in one as it comes.
    pub fn named(&self, key: &Key, name: &str) -> Result<Arc<ToolSpec>> {
        match (self.declared.get(name), builtin::named(name)) {
            (Some(tool), _) => Ok(tool.clone()),
            _ if self.readers.iter().any(|tool| tool.name == name) => {
                Err(key.error(&format!("names `{name}`, which reads the state for scorers"), "it can't be offered too"))
            }
            (None, Some(_)) => self.define(key, name, &ToolFile::default()),
            (None, None) => {
                let known = self.declared.keys().map(String::as_str).chain(builtin::NAMES);
                Err(key.error(
                    &format!("names `{}`, which is no tool", text::shorten(name, 80)),
                    text::suggest(name, known),
                ))
            }
        }
    }

    pub fn define(&self, key: &Key, name: &str, file: &ToolFile) -> Result<Arc<ToolSpec>> {
        let plain = (1..=64).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        key.require(plain, "is not a name that providers accept", "use up to 64 letters, digits, `_` and `-`")?;
        let hint = "it is offered by itself when `sessions` is above 1; rename yours";
        key.require(!name.eq_ignore_ascii_case(RESTART_TOOL), "has a reserved name", hint)?;
        let of_offered =
            [("finish", file.finish), ("verification", file.verification), ("images", file.images.is_some())];
        key.forbid(&of_offered.map(|(name, given)| (name, given && file.state)), "for a tool that reads the state")?;
        let kind = type_of(name, file);
        let mut stateless = file.stateless;
        let mut description = "";
        let mut parameters = json!({"type": "object", "properties": {}});
        if kind != ToolType::Command {
            let given = [
                ("command", file.command.is_some()),
                ("python", file.python.is_some()),
                ("reset", file.reset.is_some()),
                ("env", !file.env.is_empty()),
                ("files", !file.files.is_empty()),
                ("sandbox", file.sandbox.is_some()),
            ];
            key.forbid(&given, "for a tool that is not a command")?;
        }
        let kind = match builtin::describe(kind, self.lasting) {
            Some((builtin, words, schema)) => {
                key.forbid(
                    &[("parameters", file.parameters.is_some()), ("stateless", file.stateless), ("state", file.state)],
                    "for a built-in tool",
                )?;
                key.forbid(&[("images", file.images.is_some() && builtin != Builtin::Read)], "for this built-in tool")?;
                self.check_place(key, builtin)?;
                description = words;
                parameters = schema;
                stateless = matches!(builtin, Builtin::Read | Builtin::Submit);
                ToolKind::Builtin(builtin)
            }
            None if kind == ToolType::Custom => ToolKind::Custom,
            None if file.python.is_some() => ToolKind::Command {
                program: Box::new(functions::resolve(
                    key,
                    Role::Tool,
                    file.python.as_deref().unwrap_or_default(),
                    &file.files,
                )?),
                reset: Vec::new(),
            },
            None => {
                let on_host = file.sandbox == Some(false);
                let mut program =
                    program::resolve(key, file.command.as_ref(), &file.env, &file.files, on_host || !self.workspace)?;
                if let Some(reset) = &file.reset {
                    program::add_named_files(&mut program, &key.at("reset"), reset, on_host || !self.workspace)?;
                }
                ToolKind::Command {
                    program: Box::new(Program { on_host, ..program }),
                    reset: file.reset.clone().unwrap_or_default(),
                }
            }
        };
        let parameters = file.parameters.clone().map_or(parameters, Value::Object);
        let hint = "write { type = \"object\", properties = { … } }";
        key.at("parameters").require(parameters["type"] == "object", "is not the schema of an object", hint)?;
        let seconds = if self.is_harbor { harbor::CALL_SECONDS } else { 60.0 };
        Ok(Arc::new(ToolSpec {
            name: name.to_owned(),
            description: file.description.as_deref().unwrap_or(description).to_owned(),
            parameters: RawJson::new(&parameters),
            finish: file.finish || kind == ToolKind::Builtin(Builtin::Submit),
            kind,
            stateless,
            verification: file.verification,
            pictures: file.images.or(file.state.then_some(false)),
            timeout_ms: milliseconds(&key.at("timeout"), file.timeout.unwrap_or(seconds))?,
            max_output_bytes: output_bytes(key, file.max_output_bytes.or(file.state.then_some(MAX_OUTPUT_BYTES)))?,
        }))
    }

    fn check_place(&self, key: &Key, builtin: Builtin) -> Result<()> {
        let hint = "add [sandbox] with type = \"bubblewrap\" or \"container\"; type = \"none\" runs that code with your rights";
        let runs_code = matches!(builtin, Builtin::Bash | Builtin::Python);
        key.require(self.sandbox.is_some() || !runs_code, "runs the model's code, and the study has no sandbox", hint)?;
        if self.is_harbor {
            let hint = "use `bash`, `python` or `submit`";
            return key.require(
                runs_code || builtin == Builtin::Submit,
                "needs a workspace, which a Harbor task lacks",
                hint,
            );
        }
        key.require(
            self.workspace || builtin == Builtin::Submit,
            "needs a workspace",
            "add [workspace] or a sandbox to the study",
        )
    }

    /// The servers, and the address of each one over HTTP.
    pub fn servers(
        &self,
        key: &Key,
        files: &IndexMap<String, ServerFile>,
    ) -> Result<(Vec<ServerSpec>, IndexMap<String, Endpoint>)> {
        let mut servers = Vec::new();
        let mut endpoints = IndexMap::new();
        for (name, file) in files {
            let key = key.at(name);
            check_name(&key, name)?;
            let timeout_ms = milliseconds(&key.at("timeout"), file.timeout.unwrap_or(60.0))?;
            let confined = self.sandbox.is_some_and(|sandbox| sandbox != SandboxType::None);
            let hint = "a sandbox is one episode's; the study needs one, and the server can't be `stateless`";
            key.at("sandbox").require(!file.sandbox || (confined && !file.stateless), "can't be true", hint)?;
            let transport = if let Some(url) = &file.url {
                key.forbid(&[("command", file.command.is_some()), ("sandbox", file.sandbox)], "beside `url`")?;
                let hint = "give `stateless = true`, or `per_session = true` if it keeps its state in each MCP session";
                key.require(
                    file.stateless || file.per_session,
                    "has state that all episodes would share, and that nothing resets",
                    hint,
                )?;
                let (endpoint, _) = models::endpoint(&key, "url", Some(url), file.api_key_env.as_deref())?;
                endpoints.insert(name.clone(), Endpoint { timeout_ms, ..endpoint });
                Transport::Http
            } else {
                key.forbid(
                    &[("api_key_env", file.api_key_env.is_some()), ("per_session", file.per_session)],
                    "without `url`",
                )?;
                let program = program::resolve(&key, file.command.as_ref(), &file.env, &file.files, !file.sandbox)?;
                Transport::Stdio(Box::new(Program { on_host: !file.sandbox, ..program }))
            };
            let mut reset = file.reset.clone().map(|command| Program {
                command,
                env: file.env.clone(),
                on_host: true,
                ..Program::default()
            });
            if let Some((program, words)) = reset.as_mut().zip(file.reset.as_ref()) {
                program::add_named_files(program, &key.at("reset"), words, true)?;
            }
            servers.push(ServerSpec {
                name: name.clone(),
                transport,
                stateless: file.stateless,
                tools: file.tools.clone(),
                finish: file.finish.clone(),
                verification: file.verification.clone(),
                state: file.state.clone(),
                pictures: file.images,
                reset,
                timeout_ms,
                max_output_bytes: output_bytes(&key, file.max_output_bytes)?,
            });
        }
        Ok((servers, endpoints))
    }

    /// Whether the study says where commands run.
    pub fn has_sandbox_table(&self) -> bool {
        self.sandbox.is_some()
    }
}

fn type_of(name: &str, file: &ToolFile) -> ToolType {
    file.r#type
        .or_else(|| builtin::named(name).filter(|_| file.command.is_none() && file.python.is_none()))
        .unwrap_or(ToolType::Command)
}

fn output_bytes(key: &Key, given: Option<u64>) -> Result<u64> {
    let bytes = given.unwrap_or(16 << 10);
    let fits = (1..=MAX_OUTPUT_BYTES).contains(&bytes);
    key.at("max_output_bytes").require(fits, "must be from 1 to 4,194,304", "16384 is the default").map(|()| bytes)
}
