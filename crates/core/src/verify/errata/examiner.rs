//! Reading one version 1 episode by today's rules too, and noting where the two part.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::ErratumCode;
use crate::{
    episode::{Effect, Machine, Request},
    event::{Event, Phase, RequestFinished, Response, Scored, Settlement},
    journal::Payload,
    json, ledger,
    plan::{Api, Model, ModelSource, Price, Rules, ScorerKind, ScorerSpec},
    score::Submission,
    verify::Episode,
    wire::{
        Reading, Reply, Stop, Trouble, dropped,
        outside::{Bodies, Demand, Route},
    },
};

#[derive(Default)]
pub struct Examiner {
    found: Vec<ErratumCode>,
    hosts: Vec<(String, String)>,
    /// The input tokens of the agent's latest reply in this session.
    context_tokens: u64,
    /// The latest reply of a judge.
    verdict: Option<String>,
    /// The arguments of the latest tool call.
    arguments: Payload,
    /// An outside program's requests, and those of them that are open.
    bodies: Bodies,
    open: HashMap<u64, Forwarded>,
    /// The models that it has asked for.
    asked: HashSet<String>,
}

struct Forwarded {
    route: Route,
    body: bytes::Bytes,
    price: Option<Price>,
}

/// One response, with what is known of its request.
struct Exchange<'a> {
    model: &'a Model,
    api: Api,
    price: Option<Price>,
    status: u16,
    body: &'a [u8],
}

impl Examiner {
    /// Looks at an event that `machine` is about to take.
    pub fn examine(&mut self, event: &Event, machine: &Machine) {
        match (event, machine.effect()) {
            (Event::GenerationFinished(finished), Effect::Generate(request)) => {
                self.examine_generation(&finished.response, request, machine);
            }
            (Event::SessionReset(_), _) => self.context_tokens = 0,
            (Event::ToolAdmitted(admitted), _) => self.arguments = admitted.arguments.clone(),
            (Event::ScorerFinished(_), Effect::Score { work, .. }) => {
                let is_partial = work.workspace.as_ref().is_some_and(|saved| saved.omitted > 0 || saved.masked);
                self.note(ErratumCode::PartialWorkspace, is_partial);
            }
            (Event::Scored(scored), Effect::Score { scorer, work }) if !machine.known().blind => {
                self.examine_score(
                    scored,
                    scorer,
                    machine.submitted(work, &work.answer.text()),
                    &machine.known().target,
                );
            }
            (Event::Scored(scored), _) => self.examine_verdict(&scored.scorer, Some(scored), machine),
            (Event::ScoringFailed(failed), _) => self.examine_verdict(&failed.scorer, None, machine),
            (Event::RequestFinished(finished), _) => self.examine_answer(finished, machine),
            _ => self.examine_request(event, machine),
        }
    }

    pub fn finish(self, episode: &mut Episode) {
        episode.errata = self.found.into();
        episode.hosts.extend(self.hosts);
    }

    fn note(&mut self, code: ErratumCode, applies: bool) {
        self.found.extend((applies && !self.found.contains(&code)).then_some(code));
    }

    fn examine_generation(&mut self, response: &Response, request: Request, machine: &Machine) {
        let Response::Http { status, body, .. } = response else { return };
        let model = request.model;
        let exchange = Exchange { model, api: model.api, price: model.price, status: *status, body: body.bytes() };
        let Some(reply) = self.compare(&exchange, true) else { return };
        let is_ollama = self.examine_input(&exchange, &reply, machine, || request.body());
        match machine.ledger().phase() {
            Phase::Judge => self.verdict = (reply.stop == Stop::End).then_some(reply.text),
            Phase::Intervention | Phase::Summary | Phase::User => {}
            Phase::Work | Phase::Report => {
                // A conversation only grows.
                let before = std::mem::replace(&mut self.context_tokens, reply.usage.input_tokens);
                self.note(ErratumCode::DroppedInput, is_ollama && reply.usage.input_tokens <= before);
                let thinks_in_content = reply.carried.0.iter().any(|(tag, _)| *tag == "content");
                self.note(ErratumCode::DroppedThinking, thinks_in_content && !reply.calls.is_empty());
            }
        }
    }

    /// Reads a response by both versions, and gives today's reply. With `decides`, an outcome rests on the reading.
    fn compare(&mut self, exchange: &Exchange, decides: bool) -> Option<Box<Reply>> {
        let read = |rules: Rules| rules.book().read(exchange.api.into(), exchange.status, exchange.body);
        match (read(Rules::V1), read(Rules::CURRENT)) {
            (Reading::Reply(then), Reading::Reply(now)) => {
                let is_unfinished = then.stop != now.stop && !now.stop_reason.is_empty();
                self.note(ErratumCode::UnfinishedReply, decides && is_unfinished);
                self.note(ErratumCode::MisreadReply, decides && (then.text != now.text || then.calls != now.calls));
                self.note(ErratumCode::UnderstatedCost, is_understated(&then, &now, exchange.price));
                let served = now.host.clone().map(|host| (exchange.model.name.clone(), host));
                self.hosts.extend(served.filter(|served| !self.hosts.contains(served)));
                return Some(now);
            }
            (Reading::Reply(_), Reading::Trouble(_)) => self.note(ErratumCode::UnfinishedReply, decides),
            (Reading::Trouble(_), Reading::Reply(now)) => {
                self.note(ErratumCode::MisreadReply, now.stop != Stop::Interrupted);
            }
            (Reading::Trouble(then), Reading::Trouble(now)) => {
                let is_final = |trouble| {
                    use Trouble::{CapEnded, ContextFull, Filtered, Malformed, Unknown};
                    matches!(trouble, ContextFull | Filtered | Malformed | CapEnded | Unknown)
                };
                self.note(ErratumCode::Redrawn, decides && is_final(now.trouble) && !is_final(then.trouble));
                let was_the_cap = then.trouble == Trouble::ContextFull && matches!(now.trouble, Trouble::CapRefused(_));
                self.note(ErratumCode::CapAsContext, decides && was_the_cap);
            }
        }
        None
    }

    /// Looks for input that Ollama dropped, and tells whether the server is Ollama.
    fn examine_input(
        &mut self,
        exchange: &Exchange,
        reply: &Reply,
        machine: &Machine,
        request: impl FnOnce() -> Vec<u8>,
    ) -> bool {
        let identity = machine.known().models.get(&exchange.model.name);
        // No other server gave version 1 both its own version and the revision of its weights.
        let described_itself = identity.is_some_and(|found| found.version.is_some() && found.revision.is_some());
        let is_ollama =
            exchange.model.source == ModelSource::Live && (described_itself || dropped::is_ollamas(exchange.body));
        let window = identity.and_then(|found| found.context_tokens);
        let ollama = dropped::Overflow { drops_input: true, shifts_context: true, window };
        self.note(ErratumCode::DroppedInput, is_ollama && ollama.shown_by(reply, request).is_some());
        is_ollama
    }

    fn examine_score(&mut self, scored: &Scored, scorer: &ScorerSpec, submission: Submission, target: &Value) {
        let answer = submission.text;
        let code = match scorer.kind {
            ScorerKind::Choice { .. } => ErratumCode::MisreadChoice,
            ScorerKind::Numeric { .. } => ErratumCode::MisreadNumber,
            ScorerKind::Match { .. } | ScorerKind::Includes { .. } | ScorerKind::Regex(_) => ErratumCode::MisreadText,
            _ => return,
        };
        let then = scored.scores.get(&scorer.name).copied();
        let now = |text: &str| {
            Rules::CURRENT.book().score(&scorer.kind, Submission { text, ..submission }, target).and_then(Result::ok)
        };
        // The file's own spelling is gone. A target may have been `2.50` if that is what the reply says.
        let alternatives = target.as_array().map_or(std::slice::from_ref(target), Vec::as_slice);
        let is_rounded = alternatives.iter().filter(|it| it.is_f64()).filter_map(Value::as_f64).any(|number| {
            let is_spelled_otherwise = then == Some(0.0) && answer.trim().parse() == Ok(number);
            number.abs() >= 2f64.powi(63) || is_spelled_otherwise
        });
        self.note(ErratumCode::RoundedTarget, is_rounded);
        self.note(code, !is_rounded && now(answer) != then);
        let exact = json::quote_numbers(&self.arguments.text(), json::is_respelled);
        let submitted = exact.and_then(|exact| json::parse(exact.as_bytes()).ok());
        let mut numbers = submitted.iter().filter_map(Value::as_object).flatten().filter_map(|(_, it)| it.as_str());
        let lost_digits =
            numbers.any(|it| it.parse::<f64>().is_ok_and(|it| answer.parse() == Ok(it)) && now(it) != now(answer));
        self.note(ErratumCode::MisreadReply, lost_digits);
    }

    /// `scored` is `None` if the verdict could not be read then.
    fn examine_verdict(&mut self, name: &str, scored: Option<&Scored>, machine: &Machine) {
        let spec = machine.cell().setup.scorers.iter().find(|scorer| scorer.name == name);
        if let (Some(spec @ ScorerSpec { kind: ScorerKind::Judge(judge), .. }), Some(reply)) =
            (spec, self.verdict.take())
        {
            let now = Rules::CURRENT.book().verdict(spec, judge, &reply).ok();
            self.note(ErratumCode::MisreadVerdict, now.as_ref() != scored.map(|scored| &scored.scores));
        }
    }

    fn examine_request(&mut self, event: &Event, machine: &Machine) {
        let Some((call, request)) = event.asked() else { return };
        let body = self.bodies.follow(call, &request.body);
        let (Event::RequestStarted(_), Some(agent)) = (event, &machine.cell().setup.agent) else { return };
        let model = &machine.cell().setup.model;
        let route = Rules::CURRENT.book().route(&request.method, &request.path);
        let asked = json::plain(&Demand::new(route, &body).get("model"));
        let is_replaced = route.api().is_some() && !model.model.is_empty();
        let price = agent.prices.get(if is_replaced { &model.model } else { &asked }).copied().or(model.price);
        if is_replaced {
            self.asked.insert(if asked == model.name { model.model.clone() } else { asked });
            self.note(ErratumCode::ModelReplaced, self.asked.len() > 1);
        }
        self.open.insert(call, Forwarded { route, body, price });
    }

    fn examine_answer(&mut self, finished: &RequestFinished, machine: &Machine) {
        let Some(Forwarded { route, body, price }) = self.open.remove(&finished.call) else { return };
        self.note(ErratumCode::OverstatedTokens, route == Route::Free && finished.settlement == Settlement::Unsettled);
        let Some((api, status)) = route.api().zip(finished.answer.status) else { return };
        let setup = &machine.cell().setup;
        let exchange = Exchange { model: &setup.model, api, price, status, body: finished.answer.body.bytes() };
        let is_study = setup.agent.as_ref().is_some_and(|agent| !agent.recording);
        if let Some(reply) = self.compare(&exchange, is_study) {
            self.examine_input(&exchange, &reply, machine, || body.to_vec());
        }
    }
}

fn is_understated(then: &Reply, now: &Reply, price: Option<Price>) -> bool {
    let tokens = |reply: &Reply| reply.usage.input_tokens + reply.usage.output_tokens;
    let costs_more = |price: Price| {
        // Version 1 gave a write the price of other input, unless the study named one.
        let cache_write =
            if price.cache_write == price.input { price.input + price.input / 4 } else { price.cache_write };
        ledger::cost(Price { cache_write, ..price }, now.usage) > ledger::cost(price, then.usage)
    };
    tokens(now) > tokens(then) || price.is_some_and(costs_more)
}
