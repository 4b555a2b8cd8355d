//! Noticing that a server has dropped a part of the input to make it fit.

use serde_json::{Value, json};

use super::{Reply, outside::conversation, providers};
use crate::{
    json,
    plan::{Api, Learned, Message, Model},
};

/// Why a request was not sent, after [`rehearsals`].
pub const FORESEEN: &str = "the server would drop input: the conversation doesn't fit its context";
/// A chat template and a tokenizer add no more than this to a request's bytes.
const MARGIN_TOKENS: u64 = 512;
/// More words than any model of Ollama's has room for.
const FILLER_WORDS: u64 = 270_000;
/// Makes Ollama answer a chat request with the prompt that it would use, and generate nothing.
const RENDER_ONLY: &str = "_debug_render_only";

/// What a server does with more tokens than its context holds.
#[derive(Clone, Copy)]
pub struct Overflow {
    /// It leaves out messages, or cuts one.
    pub drops_input: bool,
    /// It forgets input while it generates.
    pub shifts_context: bool,
    pub window: Option<u64>,
}

impl Overflow {
    pub fn of(model: &Model, learned: &Learned) -> Self {
        let dialect = providers::of(model, learned);
        Self {
            drops_input: dialect.drops_input() || learned.leads_to_ollama,
            shifts_context: dialect.shifts_context() || learned.leads_to_ollama,
            window: learned.window,
        }
    }

    /// How a reply's usage shows that the model didn't see all of the request, if it does. `request` gives that.
    pub fn shown_by(self, reply: &Reply, request: impl FnOnce() -> Vec<u8>) -> Option<String> {
        let input = reply.usage.input_tokens;
        // The last token that is generated is never fed back, and so needs no room.
        let held = input + reply.usage.output_tokens.saturating_sub(1);
        if let Some(window) = self.window.filter(|&window| self.shifts_context && (held > window || input >= window)) {
            return Some(format!("the server dropped input: the conversation passed its context of {window} tokens"));
        }
        let words = self.drops_input.then(|| words_told(&request()))?;
        // Nearly every tokenizer gives each word a token of its own, and none halves their number.
        (input < words / 2).then(|| format!("the server dropped input: it reports {input} tokens for {words} words"))
    }

    /// Whether the server may drop messages from a request of this size.
    pub fn may_hit(self, request_bytes: usize) -> bool {
        self.drops_input && self.window.is_none_or(|window| request_bytes as u64 + MARGIN_TOKENS > window)
    }
}

/// The words of a request's prompts and tool results. A template may leave out parts of the model's own replies.
fn words_told(request: &[u8]) -> u64 {
    let said = conversation(&json::parse(request).unwrap_or_default());
    let words = said.iter().map(|said| match &said.message {
        Message::User { content, .. } | Message::Tool { content, .. } => {
            content.split_ascii_whitespace().count() as u64
        }
        Message::Assistant { .. } => 0,
    });
    words.sum()
}

/// Whether a reply has Ollama's fingerprint, which most gateways pass on.
pub fn is_ollamas(body: &[u8]) -> bool {
    memchr::memmem::find(body, br#""fp_ollama""#).is_some()
}

/// Two requests for one token: the whole chat, and the chat without the message that Ollama would drop first. If both
/// give the same [`Prompt`], it would drop that message. One reply's usage can't show this, since a few missing messages
/// look like a good tokenizer. `None` if no message could be dropped.
///
/// With `only_render`, they ask for the prompt's text, which costs no work.
pub fn rehearsals(api: Api, request: &[u8], only_render: bool) -> Option<[Vec<u8>; 2]> {
    let mut chat = json::parse(request).ok()?;
    let fields = chat.as_object_mut()?;
    fields
        .retain(|name, _| !["stream", "stream_options", "max_completion_tokens", "thinking"].contains(&name.as_str()));
    let (messages, cap) = field_names(api);
    fields.insert(cap.into(), 1.into());
    fields.extend(only_render.then(|| (RENDER_ONLY.to_owned(), true.into())));
    let whole = json::to_vec(&chat);
    let messages = chat.get_mut(messages)?.as_array_mut()?;
    let has_text = |message: &Value| message["content"].as_str().is_none_or(|text| !text.trim().is_empty());
    let first = messages.iter().position(|message| message["role"] == "user" && has_text(message))?;
    // It keeps the last message, however long that is.
    (first + 1 < messages.len()).then(|| messages.remove(first))?;
    Some([whole, json::to_vec(&chat)])
}

/// A request that is too long for any context. Ollama cuts it to its own, so the reply's usage gives that size away.
pub fn overflowing(api: Api, model: &str) -> Vec<u8> {
    let (messages, cap) = field_names(api);
    let content = "a ".repeat(FILLER_WORDS as usize);
    json::to_vec(&json!({"model": model, cap: 1, messages: [{"role": "user", "content": content}]}))
}

/// The fields of a request's messages and of its cap.
fn field_names(api: Api) -> (&'static str, &'static str) {
    if api == Api::OpenaiResponses { ("input", "max_output_tokens") } else { ("messages", "max_tokens") }
}

/// What the answer to a rehearsal says of the prompt that the model would get.
#[derive(PartialEq)]
pub enum Prompt {
    Text(String),
    Tokens(u64),
}

impl Prompt {
    pub fn of(answer: &Value) -> Option<Self> {
        let text = answer["_debug_info"]["rendered_template"].as_str().filter(|prompt| !prompt.is_empty());
        let counts = ["prompt_tokens", "input_tokens", "cache_read_input_tokens"];
        let tokens = counts.iter().filter_map(|name| answer["usage"][name].as_u64()).fold(0, u64::saturating_add);
        text.map(|text| Self::Text(text.to_owned())).or((tokens > 0).then_some(Self::Tokens(tokens)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{event::Usage, wire::Stop};

    const OLLAMA: Overflow = Overflow { drops_input: true, shifts_context: true, window: Some(1000) };

    #[test]
    fn usage_past_the_window_or_far_below_the_words_shows_a_loss() {
        let request = json!({"messages": [{"role": "user", "content": "word ".repeat(20)}]});
        let is_shown = |(input_tokens, output_tokens)| {
            let reply = Reply::empty(Stop::End, Usage { input_tokens, output_tokens, ..Usage::default() });
            OLLAMA.shown_by(&reply, || json::to_vec(&request)).is_some()
        };
        assert_eq!([(990, 11), (10, 1)].map(is_shown), [false; 2]);
        assert_eq!([(990, 12), (990, 99), (1000, 1), (9, 1)].map(is_shown), [true; 4]);
    }

    #[test]
    fn only_a_request_that_may_pass_the_window_is_in_danger() {
        assert_eq!([1, 488, 489, 5000].map(|bytes| OLLAMA.may_hit(bytes)), [false, false, true, true]);
        assert!(!Overflow { drops_input: false, ..OLLAMA }.may_hit(5000));
        assert!(is_ollamas(br#"{"system_fingerprint":"fp_ollama"}"#) && !is_ollamas(b"{}"));
    }

    #[test]
    fn a_rehearsal_leaves_out_the_first_thing_that_the_user_said() {
        let said = |(role, content)| json!({"role": role, "content": content});
        let all = [("system", "S"), ("user", " "), ("user", "first"), ("user", "last")].map(said);
        for (api, list, cap) in
            [(Api::OpenaiChat, "messages", "max_tokens"), (Api::OpenaiResponses, "input", "max_output_tokens")]
        {
            let rehearse = |messages: &[Value]| {
                let request = json::to_vec(&json!({"model": "m", "stream": true, list: messages}));
                rehearsals(api, &request, false).map(|both| both.map(|it| json::parse(&it).unwrap()))
            };
            let chat = |messages: Value| json!({"model": "m", list: messages, cap: 1});
            assert_eq!(rehearse(&all), Some([chat(json!(all)), chat(json!([all[0], all[1], all[3]]))]));
            assert_eq!(rehearse(&all[..3]), None);
            let long = json::parse(&overflowing(api, "m")).unwrap();
            assert!(long[cap] == 1 && words_told(&json::to_vec(&long)) == FILLER_WORDS);
        }
    }

    #[test]
    fn a_prompt_is_known_by_its_text_or_else_by_its_tokens() {
        let of = |text, tokens| {
            Prompt::of(&json!({"_debug_info": {"rendered_template": text}, "usage": {"prompt_tokens": tokens}}))
        };
        assert!(
            [of("hi", 2), of("", 2), of("", 0)] == [Some(Prompt::Text("hi".into())), Some(Prompt::Tokens(2)), None]
        );
    }
}
