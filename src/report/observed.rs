//! An outside program's requests in a transcript. Of each, only what no earlier one said is shown.

use std::collections::{HashMap, HashSet};

use super::transcript::{block, reply, with_calls};
use crate::{
    event::{Answer, AnswerEnd, Asked, Event},
    journal::Digest,
    json,
    plan::Message,
    text::{self, count},
    wire::{
        self, Reading,
        foreign::{Bodies, Route, Said, conversation},
    },
};

const OBSERVED: &str = "observed, not admitted";

#[derive(Default)]
pub struct Observer {
    bodies: Bodies,
    /// The hash of each conversation's start that has been shown.
    shown: HashSet<Digest>,
    routes: HashMap<u64, Route>,
}

impl Observer {
    /// None if the event is not about such a request.
    pub fn step(&mut self, seq: u64, event: &Event) -> Option<String> {
        let line = |heading: String, text: &str| block(&format!("[{seq}] {heading}"), text);
        if let Event::RequestFinished(finished) = event {
            let (heading, text) = answer(self.routes.remove(&finished.call)?, &finished.answer, finished.elapsed_ms);
            let unsettled = if finished.usage.is_none() {
                format!("; the reservation is {}", finished.settlement)
            } else {
                String::new()
            };
            return Some(line(format!("answer {}, {heading}{unsettled}", finished.call), &text));
        }
        let (call, request) = event.asked()?;
        let (told, route) = (self.told(call, request), Route::of(&request.method, &request.path));
        let masked = if request.masked { " (a secret was masked)" } else { "" };
        let heading = format!("request {call}: {} {}{masked}", request.method, text::shorten(&request.path, 100));
        Some(
            told + &match event {
                Event::RequestStarted(started) => {
                    self.routes.insert(call, route);
                    let edits: String =
                        started.edits.iter().map(|(name, value)| format!(", {name} set to {}", value.get())).collect();
                    line(heading + &edits, "")
                }
                Event::RequestRefused(refused) => {
                    line(format!("{heading}, refused ({})", refused.reason), &refused.message)
                }
                Event::RequestInherited(inherited) => {
                    line(format!("{heading}, answered from the source"), &answer(route, &inherited.answer, 0).1)
                }
                _ => String::new(),
            },
        )
    }

    fn told(&mut self, call: u64, request: &Asked) -> String {
        let said = conversation(&json::parse(&self.bodies.follow(call, &request.body)).unwrap_or_default());
        let (mut hash, mut text, mut follows) = (Digest::ZERO, String::new(), false);
        for Said { is_system, message, .. } in said {
            hash = Digest::of_parts(&[hash.as_bytes(), &json::to_vec(&message)]);
            let is_new = self.shown.insert(hash);
            // The reply that a conversation goes on from was shown when it came.
            let is_echo =
                std::mem::replace(&mut follows, !is_new && !is_system) && matches!(message, Message::Assistant { .. });
            if is_new && !is_echo {
                text += &match message {
                    Message::User { content } => block(if is_system { "system" } else { "user" }, &content),
                    Message::Assistant { content, calls, .. } => {
                        block("given: assistant", &with_calls(&content, &calls))
                    }
                    Message::Tool { content, .. } => block(&format!("tool result ({OBSERVED})"), &content),
                };
            }
        }
        text
    }
}

fn answer(route: Route, answer: &Answer, elapsed_ms: u64) -> (String, String) {
    let end = if answer.end == AnswerEnd::Whole { String::new() } else { format!(", {}", answer.end) };
    let Some(status) = answer.status else { return (format!("none{end}"), answer.error.clone()) };
    match route.api().map(|api| wire::read(api, status, answer.body.bytes())) {
        Some(Reading::Reply(found)) => {
            let (heading, text) = reply(&found, elapsed_ms);
            let calls = if found.calls.is_empty() {
                String::new()
            } else {
                format!(", with {} ({OBSERVED})", count(found.calls.len(), "tool call"))
            };
            (heading + &calls, text)
        }
        Some(Reading::Trouble(_, cause)) => (format!("no reply{end}"), format!("{cause}\n{}", answer.error)),
        None => (format!("HTTP {status}, {}{end}", count(answer.body.bytes().len(), "byte")), answer.error.clone()),
    }
}
