//! An outside program's requests in a transcript. Of each, only what no earlier one said is shown.

use std::collections::{HashMap, HashSet};

use super::transcript::{block, reply, with_calls};
use crate::{
    event::{Answer, AnswerEnd, Asked, Event},
    journal::Digest,
    json,
    plan::{Fork, Message, ToolCall},
    text::{self, count},
    wire::{
        self, Reading, Trouble,
        foreign::{Bodies, Ignore, Route, Said, conversation},
    },
};

const OBSERVED: &str = "observed, not admitted";

#[derive(Default)]
pub struct Observer<'a> {
    fork: Option<&'a Fork>,
    bodies: Bodies,
    /// The gist of each reply that has been shown.
    replies: HashSet<Digest>,
    /// The hash of each conversation's start that has been shown.
    shown: HashSet<Digest>,
    routes: HashMap<u64, Route>,
}

impl<'a> Observer<'a> {
    pub fn new(fork: Option<&'a Fork>) -> Self {
        Self { fork, ..Self::default() }
    }

    /// None if the event is not about such a request.
    pub fn step(&mut self, seq: u64, event: &Event) -> Option<String> {
        let line = |heading: String, text: &str| block(&format!("[{seq}] {heading}"), text);
        if let Event::RequestFinished(finished) = event {
            let route = self.routes.remove(&finished.call)?;
            let (heading, text) = self.answer(route, &finished.answer, finished.elapsed_ms);
            let unsettled = if finished.usage.is_none() {
                format!("; the reservation is {}", finished.settlement)
            } else {
                String::new()
            };
            return Some(line(format!("answer {}, {heading}{unsettled}", finished.call), &text));
        }
        let (call, request) = event.asked()?;
        let replaced = if let Event::RequestStarted(started) = event { &started.replaced[..] } else { &[] };
        let (told, route) = (self.told(call, request, replaced), Route::of(&request.method, &request.path));
        let masked = if request.masked { " (a secret was masked)" } else { "" };
        let heading = format!("request {call}: {} {}{masked}", request.method, text::shorten(&request.path, 100));
        Some(
            told + &match event {
                Event::RequestStarted(started) => {
                    self.routes.insert(call, route);
                    let edits: String =
                        started.edits.iter().map(|(name, value)| format!(", {name} set to {}", value.get())).collect();
                    line(heading + if replaced.is_empty() { "" } else { ", with the fork's text" } + &edits, "")
                }
                Event::RequestRefused(refused) => {
                    line(format!("{heading}, refused ({})", refused.reason), &refused.message)
                }
                Event::RequestInherited(inherited) => {
                    line(format!("{heading}, answered from the source"), &self.answer(route, &inherited.answer, 0).1)
                }
                _ => String::new(),
            },
        )
    }

    fn told(&mut self, call: u64, request: &Asked, replaced: &[usize]) -> String {
        let mut body = json::parse(&self.bodies.follow(call, &request.body)).unwrap_or_default();
        self.fork.iter().for_each(|fork| fork.replace(replaced, &mut body));
        let (mut hash, mut text) = (Digest::ZERO, String::new());
        for Said { is_system, message, .. } in conversation(&body) {
            hash = Digest::of_parts(&[hash.as_bytes(), &json::to_vec(&message)]);
            let is_new = self.shown.insert(hash);
            // The reply that a conversation goes on from was shown when it came.
            let is_echo = matches!(&message, Message::Assistant { content, calls, .. } if self.replies.contains(&gist(content, calls)));
            if is_new && !is_echo {
                text += &match message {
                    Message::User { content } => block(if is_system { "system" } else { "user" }, &content),
                    Message::Assistant { content, calls, .. } => {
                        let mark = if calls.is_empty() { String::new() } else { format!(" ({OBSERVED})") };
                        block(&format!("given: assistant{mark}"), &with_calls(&content, &calls))
                    }
                    Message::Tool { content, .. } => block(&format!("tool result ({OBSERVED})"), &content),
                };
            }
        }
        text
    }

    fn answer(&mut self, route: Route, answer: &Answer, elapsed_ms: u64) -> (String, String) {
        let end = if answer.end == AnswerEnd::Whole { String::new() } else { format!(", {}", answer.end) };
        let Some(status) = answer.status else { return (format!("none{end}"), answer.error.clone()) };
        match route.api().map(|api| wire::read(api, status, answer.body.bytes())) {
            Some(Reading::Reply(found)) => {
                self.replies.extend([&found.text, &found.content].map(|text| gist(text, &found.calls)));
                let (heading, text) = reply(&found, elapsed_ms);
                let calls = if found.calls.is_empty() {
                    String::new()
                } else {
                    format!(", with {} ({OBSERVED})", count(found.calls.len(), "tool call"))
                };
                (heading + &calls, text)
            }
            Some(Reading::Trouble(Trouble::Unreadable, _)) if answer.end == AnswerEnd::Whole => {
                ("in another form than one reply".into(), text::shorten(&answer.body.text(), 4000).into())
            }
            Some(Reading::Trouble(_, cause)) => (format!("no reply{end}"), format!("{cause}\n{}", answer.error)),
            None => (format!("HTTP {status}, {}{end}", count(answer.body.bytes().len(), "byte")), answer.error.clone()),
        }
    }
}

/// What a reply says, whichever way a client spells it when it sends it back.
fn gist(text: &str, calls: &[ToolCall]) -> Digest {
    let call = |call: &ToolCall| (call.name.clone(), Ignore::default().view("", "", call.arguments.as_bytes()));
    Digest::of(&json::to_vec(&(text.trim(), calls.iter().map(call).collect::<Vec<_>>())))
}
