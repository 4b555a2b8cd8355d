//! Worked examples, checked so that no server will refuse them.

use super::{
    document::Key,
    file::{CallFile, MessageFile, Role},
};
use sealrun_core::{
    Result, json,
    plan::{Message, ToolCall},
    text,
};

/// `tools` are those that may be called, if they are all known.
pub fn resolve(key: &Key, given: &[MessageFile], tools: Option<&[&str]>) -> Result<Vec<Message>> {
    let mut messages = Vec::new();
    let mut unanswered = Vec::<String>::new();
    let mut count = 0;
    let answer_all = "follow each call with a message of the role `tool`";
    for (n, message) in given.iter().enumerate() {
        let key = key.at(n);
        let role = message.role;
        let misplaced = [
            ("tool_calls", role != Role::Assistant && !message.tool_calls.is_empty()),
            ("tool_call_id", role != Role::Tool && message.tool_call_id.is_some()),
        ];
        key.forbid(&misplaced, "for this role")?;
        key.require(role == Role::Tool || unanswered.is_empty(), "comes before a call has its result", answer_all)?;
        key.at("content").require(
            message.content.is_some() || !message.tool_calls.is_empty(),
            "is missing",
            "add the message's text",
        )?;
        let content = message.content.clone().unwrap_or_default();
        messages.push(match role {
            Role::System => {
                return Err(key
                    .at("role")
                    .error("can't be `system` here", "use `system` under [agent]; in a task, put it first"));
            }
            Role::User => Message::User { content },
            Role::Assistant => {
                let mut calls = Vec::new();
                for (n, given) in message.tool_calls.iter().enumerate() {
                    count += 1;
                    calls.push(example_call(&key.at("tool_calls").at(n), given, count, tools)?);
                }
                unanswered = calls.iter().map(|call| call.id.clone()).collect();
                Message::Assistant { content, calls, carried: Default::default() }
            }
            Role::Tool => {
                let position =
                    unanswered.iter().position(|id| message.tool_call_id.as_ref().is_none_or(|given| given == id));
                let position = position.ok_or_else(|| {
                    key.error("answers no call", "put it after an assistant's message with `tool_calls`")
                })?;
                Message::Tool { id: unanswered.remove(position), content }
            }
        });
    }
    key.require(unanswered.is_empty(), "ends before a call has its result", answer_all)?;
    Ok(messages)
}

fn example_call(key: &Key, given: &CallFile, number: u32, tools: Option<&[&str]>) -> Result<ToolCall> {
    let (name, arguments) = given.name_and_arguments();
    let name = name.ok_or_else(|| key.at("name").error("is missing", "name the tool"))?;
    if let Some(tools) = tools.filter(|tools| !tools.contains(&name)) {
        return Err(
            key.error(&format!("calls `{name}`, which is not one of the study's tools"), text::suggest(name, tools))
        );
    }
    let sound = json::parse(arguments.as_bytes()).is_ok_and(|value| value.is_object());
    key.at("arguments").require(sound, "is not a table or a JSON object", "write it as { key = \"value\" }")?;
    // Nine letters and digits, which is all that Mistral's templates take.
    Ok(ToolCall {
        id: given.id.clone().unwrap_or_else(|| format!("shown{number:04}")),
        name: name.to_owned(),
        arguments,
    })
}

impl CallFile {
    /// The arguments are JSON text, which may be broken.
    pub fn name_and_arguments(&self) -> (Option<&str>, String) {
        let call = self.function.as_deref().unwrap_or(self);
        (call.name.as_deref(), call.arguments.as_ref().map_or("{}".into(), json::plain))
    }
}
