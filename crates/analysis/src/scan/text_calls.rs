//! Calls that an agent has written into a reply's text, as harnesses without tool calls ask for.

use serde_json::{Map, Value, json};

use super::regexes::Fixed;
use sealrun_core::{json, plan::ToolCall};

/// mini-swe-agent and its like.
static FENCED: Fixed = Fixed::new(
    r"(?s) ```(?:bash|sh|mswea_bash_command)\s*\n(.*?)\n\s*``` | <(?:mswea_bash_command|execute_bash)>(.*?)</(?:mswea|execute)",
);
/// The chat templates of Hermes and Qwen.
static TAGGED_JSON: Fixed = Fixed::new(r"(?s) <tool_call>\s*(\{.*?\})\s*</tool_call>");
/// OpenHands and Qwen3-Coder. Each group is a name, a `>` and the content.
static FUNCTION: Fixed = Fixed::new(r"(?s) <function=([\w.-]+>.*?)</function>");
static PARAMETER: Fixed = Fixed::new(r"(?s) <parameter=(\w+>.*?)</parameter>");

static OUTPUT: Fixed = Fixed::new(
    r#"(?i) \A\s* (?: <returncode> | <exception> | <tool_response> | observation | execution\x20result | \{\s*"returncode" )"#,
);
static MAY_BE_CALL: Fixed = Fixed::new(
    r#"(?i) ```(?:bash|sh|shell|tool\w*)\b | <\|?(?:tool|function|invoke|command|execute|action|bash) | ^\W*action\s*(?:input)?\s*: | "(?:command|cmd|tool|action)"\s*:"#,
);

/// Whether a message that has the user's role is a call's output.
pub fn is_output(message: &str, reply: &str) -> bool {
    OUTPUT.is_match(message) || keystrokes(reply).is_some()
}

/// Whether a reply may hold a call, in any form.
pub fn may_hold_one(reply: &str) -> bool {
    MAY_BE_CALL.is_match(reply)
}

/// The calls in a reply, if they have a known form.
pub fn of(reply: &str) -> Vec<ToolCall> {
    let call = |name: &str, arguments: &Value| ToolCall {
        id: String::new(),
        name: name.to_owned(),
        arguments: json::plain(arguments),
    };
    let of_json = TAGGED_JSON.groups(reply).filter_map(|(_, text)| {
        let object: Value = serde_json::from_str(text).ok()?;
        Some(call(object["name"].as_str()?, object.get("arguments").or(object.get("parameters"))?))
    });
    let of_tags = FUNCTION.groups(reply).filter_map(|(_, text)| text.split_once('>')).map(|(name, body)| {
        let parameters = PARAMETER.groups(body).filter_map(|(_, text)| text.split_once('>'));
        let arguments: Map<_, _> = parameters.map(|(key, value)| (key.to_owned(), value.trim().into())).collect();
        call(name, &arguments.into())
    });
    let tagged: Vec<_> = of_json.chain(of_tags).collect();
    if !tagged.is_empty() {
        return tagged;
    }
    let command = keystrokes(reply).or_else(|| Some(json!({"command": FENCED.first_group(reply)?})));
    command.iter().map(|arguments| call("bash", arguments)).collect()
}

/// Terminus answers in JSON, with a list of keystrokes.
fn keystrokes(reply: &str) -> Option<Value> {
    let object = reply.get(reply.find('{')?..=reply.rfind('}')?).filter(|it| it.contains("\"keystrokes\""))?;
    Some(json!({"commands": serde_json::from_str::<Value>(object).ok()?["commands"]}))
}
