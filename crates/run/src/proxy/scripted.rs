//! Scripted replies for an outside program, with every field that the SDKs insist on.

use serde_json::{Value, json};

use super::{Exchange, playback::send_whole};
use crate::backend::Scripted;
use sealrun_core::{
    episode::Outgoing,
    event::{Answer, AnswerEnd, Response},
    journal::Payload,
    json,
    plan::{Api, Cell},
    wire::outside::{Demand, Route},
};

pub fn answer(script: &Scripted, exchange: Exchange, sent: &Outgoing, cell: &Cell, turn: u64) -> Answer {
    let demand = Demand::new(Route::of(&exchange.method, &exchange.path), &sent.body);
    let response = match demand.route {
        Route::Generation(Api::OpenaiChat) => {
            script.reply(cell, turn, demand.cap().unwrap_or(u64::MAX), sent.body.len())
        }
        _ => Response::Rejected { error: "scripted replies are only for Chat Completions".into() },
    };
    let mut reply = match response {
        Response::Http { body, .. } => json::parse(body.bytes()).unwrap_or_default(),
        Response::Lost { error } => {
            exchange.replier.fail(&error);
            return Answer::none(AnswerEnd::Lost, error);
        }
        other => {
            let error = if let Response::Rejected { error } = other { error } else { String::new() };
            exchange.replier.send(super::reply::error(403, "script", &error));
            return Answer::none(AnswerEnd::NotSent, error);
        }
    };
    let mut choice = reply["choices"][0].take();
    let mut usage = reply["usage"].take();
    usage["total_tokens"] =
        ["prompt_tokens", "completion_tokens"].iter().filter_map(|name| usage[name].as_u64()).sum::<u64>().into();
    for (n, call) in
        choice["message"].get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten().enumerate()
    {
        call["id"] = format!("call_{turn}_{n}").into();
        call["index"] = n.into();
    }
    choice["index"] = 0.into();
    let model = demand.get("model");
    let framed = |object: &str, choices: Value, usage: &Value| json!({"id": format!("scripted-{turn}"), "object": object, "created": 0, "model": model, "choices": choices, "usage": usage});
    let (kind, body) = if demand.get("stream") == true {
        let delta = json!([{"index": 0, "delta": choice["message"], "finish_reason": choice["finish_reason"]}]);
        let [delta, last] = [(delta, &Value::Null), (json!([]), &usage)]
            .map(|(choices, usage)| framed("chat.completion.chunk", choices, usage));
        ("text/event-stream", format!("data: {delta}\n\ndata: {last}\n\ndata: [DONE]\n\n"))
    } else {
        ("application/json", framed("chat.completion", json!([choice]), &usage).to_string())
    };
    let answer = Answer {
        status: Some(200),
        headers: [("content-type".into(), kind.into())].into(),
        body: Payload::new(body),
        usage_withheld: sent.withhold_usage,
        ..Answer::none(AnswerEnd::Whole, "")
    };
    send_whole(exchange.replier, &answer);
    answer
}
