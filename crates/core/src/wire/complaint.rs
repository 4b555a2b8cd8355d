//! An error in one shape, whether it came as a status code, in a 200 body or in a stream.

use serde_json::Value;

use crate::{json, text};

/// How much of a message is searched. A longer one quotes the request.
const MAX_WORDS_CHARS: usize = 2000;

/// What a server said went wrong.
pub struct Complaint {
    /// The response's status code, or the one that an error inside a 200 gives as its own.
    pub status: Option<u16>,
    /// The message, the type and the code, in lowercase.
    pub words: String,
    /// The same for people.
    pub cause: String,
}

impl Complaint {
    /// A response whose status code is not 200.
    pub fn of_status(status: u16, body: &[u8]) -> Self {
        let said = match json::parse(body) {
            Ok(tree) => Said::of(error_in(&tree).unwrap_or(&tree), body),
            Err(_) => Said::of(&Value::Null, body),
        };
        Self { status: Some(status), cause: format!("HTTP {status}{}", said.quote), words: said.words }
    }

    /// The error that a 200 body or one event of a stream is, if it is one.
    pub fn inside_success(body: &[u8]) -> Option<Self> {
        Self::in_tree(&json::parse(body).ok()?)
    }

    /// The same for a body that is parsed.
    pub fn in_tree(tree: &Value) -> Option<Self> {
        let error = error_in(tree)?;
        let said = Said::of(error, &json::to_vec(error));
        let number = |value: &Value| value.as_u64().or_else(|| value.as_str()?.parse().ok());
        let mut numbers = ["code", "status_code", "status"].into_iter().filter_map(|name| number(&error[name]));
        let status = numbers.find(|number| (400..600).contains(number)).map(|number| number as u16);
        Some(Self { status, cause: format!("the reply is an error{}", said.quote), words: said.words })
    }
}

/// The part of a body that describes an error.
fn error_in(tree: &Value) -> Option<&Value> {
    // Gemini puts its error in a list.
    let tree = tree.get(0).unwrap_or(tree);
    let nested = [&tree["error"], &tree["choices"][0]["error"], &tree["x_groq"]["error"]];
    match nested.into_iter().find(|error| !error.is_null()) {
        // xAI has the code beside the message.
        Some(Value::String(_)) if tree["error"].is_string() => Some(tree),
        Some(error) => Some(error),
        None => (tree["type"] == "error" || tree["object"] == "error").then_some(tree),
    }
}

struct Said {
    words: String,
    /// Empty, or a colon and then the message with its code.
    quote: String,
}

impl Said {
    /// `raw` stands for the message if `error` has none.
    fn of(error: &Value, raw: &[u8]) -> Self {
        let given = [&error["message"], &error["error"], &error["detail"], error].into_iter().find_map(message_of);
        let raw = || String::from_utf8_lossy(&raw[..raw.len().min(4096)]).into_owned();
        let mut message = given.unwrap_or_else(raw).trim().to_owned();
        // OpenRouter passes on the words of the host that it asked.
        if let Some(upstream) = error["metadata"]["raw"].as_str() {
            message = format!("{message}: {upstream}");
        }
        let field = |name: &str| error[name].as_str().unwrap_or_default();
        let searched = text::shorten(&message, MAX_WORDS_CHARS);
        let words = [&searched, field("type"), field("code"), field("status")].join(" ").to_ascii_lowercase();
        let mut quote = text::shorten(&message, 300).into_owned();
        if !quote.contains(field("code")) {
            quote = format!("{quote} ({})", text::shorten(field("code"), 80));
        }
        Self { words, quote: if quote.is_empty() { quote } else { format!(": {}", quote.trim_start()) } }
    }
}

/// A message is text, or a list of what is wrong with the request's fields. Such a list also quotes the fields'
/// values, which are anyone's text and so are left out.
fn message_of(value: &Value) -> Option<String> {
    if let Some(text) = value.as_str() {
        return Some(text.to_owned());
    }
    let problems = value["detail"].as_array().or(value.as_array())?;
    let describe = |problem: &Value| ["loc", "msg", "type"].map(|name| json::plain(&problem[name])).join(" ");
    Some(problems.iter().map(describe).collect::<Vec<_>>().join("; "))
}
