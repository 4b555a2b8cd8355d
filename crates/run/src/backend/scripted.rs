//! Replies from a file, for rehearsals and tests. Every output of such a run is stamped.

use std::sync::Arc;

use super::{Backend, Request, Response};
use crate::study::script::Script;
use sealrun_core::{
    json,
    plan::Cell,
    wire::{ChatReply, Stop},
};

const BYTES_PER_TOKEN: u64 = 4;

pub struct Scripted(pub Arc<Script>);

#[async_trait::async_trait]
impl Backend for Scripted {
    async fn generate(&self, request: Request<'_>) -> Response {
        self.reply(request.cell, request.answered, request.cap, request.body_len())
    }
}

impl Scripted {
    /// The reply that follows `answered` others, to a request of this cap and size.
    pub fn reply(&self, cell: &Cell, answered: u64, cap: u64, request_bytes: usize) -> Response {
        let Some(step) = self.0.replies(cell).and_then(|replies| replies.get(answered as usize)) else {
            return Response::Rejected {
                error: format!("the script has no reply {} for this task and arm", answered + 1),
            };
        };
        if let Some(error) = &step.error {
            return Response::Lost { error: error.clone() };
        }
        let first =
            step.tool.as_deref().map(|name| (Some(name), step.arguments.as_ref().map_or("{}".into(), json::plain)));
        let calls: Vec<_> = first.into_iter().chain(step.calls.iter().map(|call| call.name_and_arguments())).collect();
        let call_bytes: usize = calls.iter().map(|(name, arguments)| name.map_or(0, str::len) + arguments.len()).sum();
        let bytes = step.text.len() + step.reasoning.as_ref().map_or(0, String::len) + call_bytes;
        let tokens = step.tokens.unwrap_or((bytes as u64).div_ceil(BYTES_PER_TOKEN));
        let mut reply = if tokens > cap {
            let kept = (step.text.chars().count() as f64 * cap as f64 / tokens as f64) as usize;
            ChatReply::text(step.text.chars().take(kept).collect::<String>()).stop(Stop::Cut)
        } else {
            ChatReply::text(&step.text)
        };
        if let Some(reasoning) = &step.reasoning {
            reply = reply.reasoning(reasoning);
        }
        let reply =
            calls.iter().fold(reply, |reply, (name, arguments)| reply.call(name.unwrap_or_default(), arguments));
        reply.finish(request_bytes as u64 / BYTES_PER_TOKEN, tokens.min(cap))
    }
}
