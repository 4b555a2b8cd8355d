//! Masking the errors in a server's answer. An error may quote a key that is too plain to be masked in a reply.

use sealrun_core::{
    journal::Payload,
    json,
    wire::{self, Complaint},
};
use sealrun_store::secrets::mask::Masker;

/// Masks each error in the answer of a model's API, be it the whole body or one event of a stream, and tells whether
/// one held a secret.
pub fn mask_errors(masker: &Masker, status: u16, body: &mut Vec<u8>) -> bool {
    if !masker.has_plain_key() {
        return false;
    }
    if !(200..300).contains(&status) || !wire::is_stream(body) {
        return (!(200..300).contains(&status) || is_error(body)) && masker.mask_error(body);
    }
    let mut safe = Vec::with_capacity(body.len());
    let mut masked = false;
    for line in body.split_inclusive(|&byte| byte == b'\n') {
        let field = [&b"data:"[..], b"error:"].into_iter().find(|field| line.starts_with(field));
        let (field, content) = line.split_at(field.map_or(0, <[u8]>::len));
        let mut content = content.to_vec();
        let may_quote = match field {
            b"data:" => content.trim_ascii() != b"[DONE]" && is_error(&content),
            // Some servers end a stream with an error that is no event.
            _ => !wire::is_stream(line),
        };
        masked |= may_quote && masker.mask_error(&mut content);
        safe.extend_from_slice(field);
        safe.append(&mut content);
    }
    *body = safe;
    masked
}

/// The same for a body that is ready to be journaled.
pub fn mask_errors_in_payload(masker: &Masker, status: u16, body: &mut Payload) -> bool {
    let Some(mut bytes) = masker.has_plain_key().then(|| body.bytes().to_vec()) else { return false };
    let masked = mask_errors(masker, status, &mut bytes);
    if masked {
        *body = Payload::new(bytes);
    }
    masked
}

/// What is not JSON is no reply. The Responses API puts its error inside `response`.
fn is_error(body: &[u8]) -> bool {
    let Ok(tree) = json::parse(body) else { return true };
    [&tree, &tree["response"]].into_iter().any(|part| Complaint::in_tree(part).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_errors_of_an_answer_are_masked() {
        let masker = Masker::new([("KEY".into(), "42".into())]);
        let reply = r#"{"error": null, "choices": [{"message": {"content": "42"}}]}"#;
        for (status, body) in [
            (400, r#"{"detail": "bad key %", "code": 42}"#.to_owned()),
            (502, "<p>bad key %</p>".into()),
            (200, reply.into()),
            (200, r#"{"error": {"message": "bad key %"}}"#.into()),
            (200, format!("id: 42\ndata: {reply}\n\ndata: {{\"error\": \"bad key %\"}}\n\ndata: [DONE]\n\n")),
            (200, format!("data: {reply}\n\nerror: {{\"message\": \"bad key %\"}}\n")),
            (200, "data: {\"response\": {\"error\": {\"message\": \"bad key %\"}}}\n\n".into()),
        ] {
            let mut bytes = body.replace('%', "42").into_bytes();
            assert_eq!(mask_errors(&masker, status, &mut bytes), body.contains('%'), "{body}");
            assert_eq!(String::from_utf8(bytes).unwrap(), body.replace('%', "[masked]"));
        }
    }
}
