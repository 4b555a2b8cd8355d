//! The pictures in a message of any API or log.

use serde_json::Value;

/// Those that a browser shows and that can't hold a script.
const TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// Each picture that is written out in `value`, as a `data:` address. `resolve` follows a reference to a text.
pub fn within<'a>(value: &'a Value, resolve: &dyn Fn(&'a str) -> &'a str) -> Vec<String> {
    let is_picture = |address: &str| {
        let typed = address.strip_prefix("data:").and_then(|rest| rest.split_at_checked(rest.find(';')?));
        typed.is_some_and(|(kind, rest)| TYPES.contains(&kind) && rest.starts_with(";base64,"))
    };
    match value {
        Value::String(text) => Vec::from_iter(Some(resolve(text)).filter(|it| is_picture(it)).map(str::to_owned)),
        Value::Array(items) => items.iter().flat_map(|item| within(item, resolve)).collect(),
        Value::Object(fields) => match value["media_type"].as_str().zip(value["data"].as_str()) {
            Some((kind, data)) => Vec::from_iter(TYPES.contains(&kind).then(|| format!("data:{kind};base64,{data}"))),
            None => fields.values().flat_map(|field| within(field, resolve)).collect(),
        },
        _ => Vec::new(),
    }
}
