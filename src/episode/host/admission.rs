//! What becomes of a program's request: its reservation, and what the proxy changes in it.

use bytes::Bytes;
use indexmap::IndexMap;
use serde_json::Value;

use super::{Booked, Open, Recorded, book};
use crate::{
    episode::{Machine, Unexpected},
    event::{
        Asked, BodyDelta, Limit, Rejection, RequestInherited, RequestRefused, RequestStarted, Reservation, Status,
    },
    journal::Digest,
    json::{self, RawJson},
    ledger::{Need, UNBOUNDED_TOKENS},
    plan::{Api, CapField, Price},
    text,
    wire::foreign::{Demand, Route},
};

/// What would become of a request if it were fed now.
#[derive(Debug, Clone, PartialEq)]
pub enum Admission {
    /// It would be forwarded, with this worst case.
    Forward(Reservation),
    /// It fits only once an open request has settled, and can't be fed until then.
    Wait,
    Refuse(Rejection, String),
    /// It would get the answer that this entry of the source has.
    Inherit(usize),
}

/// A request as it is to be forwarded.
pub struct Outgoing {
    pub body: Bytes,
    /// The proxy has asked for the stream's usage, which the program doesn't expect.
    pub withhold_usage: bool,
}

impl Machine {
    /// A body, as the journal would store it now.
    pub(crate) fn delta(&mut self, body: &[u8]) -> BodyDelta {
        self.host().bodies.delta(body)
    }

    /// The request that was last started.
    pub(crate) fn take_outgoing(&mut self) -> Option<Outgoing> {
        self.host().outgoing.take()
    }

    /// A body that is too large is none.
    pub(crate) fn admission(&self, method: &str, path: &str, body: Option<&[u8]>) -> Admission {
        self.admit(method, path, body, &Demand::new(method, path, body.unwrap_or_default()))
    }

    fn admit(&self, method: &str, path: &str, body: Option<&[u8]>, demand: &Demand) -> Admission {
        let refuse = |reason, message: &str| Admission::Refuse(reason, message.to_owned());
        let Some((host, body)) = self.host.as_deref().zip(body) else {
            return refuse(Rejection::TooLarge, "the request is larger than 32 MiB");
        };
        if let Some(cause) = &host.fault {
            return refuse(Rejection::Failed, &format!("the episode has failed: {cause}"));
        }
        if let Some((source, prefix)) = host.inheritance.as_ref().zip(self.known.prefix.as_ref()) {
            let is_kept = |entry: usize| source.entries[entry].call < prefix.fork.call;
            match source
                .next_like(source.ignore.key(method, path, body))
                .map(|entry| (entry, &source.entries[entry].what))
            {
                Some((entry, Recorded::Answer { .. })) if is_kept(entry) => return Admission::Inherit(entry),
                // A refusal is decided anew, under the fork's limits.
                Some(_) => {}
                None if source.first_unanswered().is_some_and(is_kept) => {
                    return refuse(
                        Rejection::Diverged,
                        "the program sent a request that is not among the recorded ones; `audit diff` shows it, and --ignore lets text vary",
                    );
                }
                None => {}
            }
        }
        let (limits, price, strict) = (self.ledger.limits(), self.price_of(demand), !self.is_recording());
        if demand.route == Route::Free {
            return Admission::Forward(Reservation { output_tokens: 0, input_tokens: 0, cost_nanos: 0 });
        }
        // A study's budget may bound what its limits don't.
        let bounds_input = strict || limits.input_tokens.or(limits.cost_nanos).is_some();
        let unpriced =
            price.is_none() && (limits.cost_nanos.is_some() || (strict && self.cell.setup.model.price.is_some()));
        let (open_ended, refers) = (demand.open_ended(), demand.refers());
        let unmeterable = (open_ended.filter(|_| limits.meter()))
            .or((refers && bounds_input).then_some("it names earlier messages, images or files that are not in it"))
            .or(unpriced.then_some("its model has no price"));
        if let Some(why) = unmeterable {
            return refuse(
                Rejection::Unmeterable,
                &format!("there is a limit, and the request can't be metered: {why}"),
            );
        }
        let own = if open_ended.is_some() {
            Some(UNBOUNDED_TOKENS.saturating_mul(demand.choices().min(128)))
        } else {
            demand.cap()
        };
        let need = Need {
            bytes: (!refers && open_ended.is_none()).then_some(body.len() as u64 + self.edited_bytes()),
            caps: (demand.route != Route::Embeddings).then(|| (own, demand.least_cap())),
            price,
        };
        match self.ledger.reserve_beside(need, host.lost, host.reserved) {
            Ok(reserved) => reserved.map_or(Admission::Wait, Admission::Forward),
            Err(limit) => {
                let reason = match limit {
                    Limit::ModelCalls => Rejection::ModelCalls,
                    Limit::InputTokens => Rejection::InputTokens,
                    Limit::Cost => Rejection::Cost,
                    Limit::Tokens | Limit::ToolCalls => Rejection::Tokens,
                };
                let held = match host.lost.unsettled_calls {
                    0 => String::new(),
                    n => format!(", with {} of unknown usage counted in full", text::count(n, "call")),
                };
                refuse(reason, &format!("the `{limit}` limit leaves no room for this request{held}"))
            }
        }
    }

    fn price_of(&self, demand: &Demand) -> Option<Price> {
        let (setup, asked) = (&self.cell.setup, demand.get("model"));
        let name =
            if self.names_model() && demand.route.api().is_some() { Some(&*setup.model.model) } else { asked.as_str() };
        let listed = setup.agent.as_ref().zip(name).and_then(|(agent, name)| agent.prices.get(name).copied());
        listed.or(setup.model.price.filter(|_| self.is_recording() || demand.route.api().is_some()))
    }

    /// A recording has a model only if a fork gave it one.
    fn names_model(&self) -> bool {
        !self.cell.setup.model.model.is_empty()
    }

    /// The most that a fork's texts add to a request.
    fn edited_bytes(&self) -> u64 {
        self.known.prefix.iter().flat_map(|prefix| &prefix.fork.edits).map(|edit| edit.text.len() as u64).sum()
    }

    pub(super) fn take_request(&mut self, mut request: Asked) -> Result<(), Unexpected> {
        let body =
            self.host().bodies.rebuild(&request.body).ok_or(Unexpected { expected: "a body that can be rebuilt" })?;
        let demand = Demand::new(&request.method, &request.path, &body);
        let admission = match request.abandoned {
            true => Admission::Refuse(
                Rejection::Abandoned,
                "the program left while the request waited for room in the limits".into(),
            ),
            false => self.admit(&request.method, &request.path, (!request.oversized).then_some(&body), &demand),
        };
        if admission == Admission::Wait {
            return Err(Unexpected { expected: "no such request until an open one has settled" });
        }
        self.call += 1;
        let (call, hash, route, price) = (self.call, Digest::of(&body), demand.route, self.price_of(&demand));
        request.body.sha256 = hash;
        let host = self.host();
        host.asked += 1;
        host.bodies.keep(call, &request.body, body.clone());
        let from = host.inheritance.as_mut().and_then(|source| {
            let entry = source.take(source.ignore.key(&request.method, &request.path, &body))?;
            Some((source.entries[entry].call, source.entries[entry].what.clone()))
        });
        match (admission, from) {
            (Admission::Forward(reserved), _) => {
                let edits = self.edits(&demand, reserved);
                let (sent, replaced) =
                    self.rewritten(if edits.is_empty() { body.clone() } else { demand.edited(&edits).into() });
                let (withhold_usage, changed) = (edits.contains_key("stream_options"), sent != body);
                self.emit(RequestStarted {
                    call,
                    request,
                    edits,
                    replaced,
                    sent: changed.then(|| Digest::of(&sent)),
                    reserved,
                });
                self.requests += 1;
                let host = self.host();
                host.reserved += if route == Route::Free { Default::default() } else { reserved.unsettled() };
                host.open.insert(call, Open { route, reserved, price, body: sent.clone(), hash });
                host.outgoing = Some(Outgoing { body: sent, withhold_usage });
            }
            (Admission::Inherit(_), Some((from, Recorded::Answer { answer, .. }))) => {
                if let Booked::Used(usage, reply) = book(route, &answer) {
                    self.ledger.inherit(price, usage);
                    self.note_reply(call, body.clone(), reply);
                }
                self.emit(RequestInherited { call, request, from, answer });
            }
            (Admission::Refuse(reason, message), _) => {
                match reason {
                    Rejection::Diverged => self.find_fault(message.clone()),
                    Rejection::TooLarge => self.host().limited = Some((Status::ContextExhausted, message.clone())),
                    Rejection::Unmeterable if !self.is_recording() => self.find_fault(message.clone()),
                    Rejection::Abandoned => drop(self.host().given_up.insert(hash)),
                    Rejection::Unmeterable | Rejection::Failed => {}
                    _ => self.host().limited = Some((Status::TokensExhausted, format!("the `{reason}` limit ran out"))),
                }
                self.emit(RequestRefused { call, request, reason, message });
            }
            (Admission::Wait | Admission::Inherit(_), _) => unreachable!("an inherited request has a recorded answer"),
        }
        Ok(())
    }

    /// The fields that a generation is given: the study's model, its parameters and the seed, a cap, and a stream's usage.
    fn edits(&self, demand: &Demand, reserved: Reservation) -> IndexMap<String, RawJson> {
        let (model, mut edits) = (&self.cell.setup.model, IndexMap::<String, Value>::new());
        let Some(api) = demand.route.api().filter(|_| demand.is_object()) else { return IndexMap::new() };
        if self.names_model() {
            edits.insert("model".into(), model.model.clone().into());
        }
        let takes = |name: &String| name != "tool_choice" || !demand.get("tools").is_null();
        edits
            .extend(model.params.iter().filter(|(name, _)| takes(name)).map(|(name, raw)| (name.clone(), raw.value())));
        if model.send_seed && api == Api::OpenaiChat {
            edits.insert("seed".into(), self.cell.seed.into());
        }
        if self.ledger.limits().need_cap() && demand.cap() != Some(reserved.output_tokens) {
            let usual = match (api, model.cap_field) {
                (Api::OpenaiResponses, _) => "max_output_tokens",
                (Api::OpenaiChat, CapField::MaxCompletionTokens) => "max_completion_tokens",
                _ => "max_tokens",
            };
            let binds =
                |name: &&str| demand.get(name).as_u64().is_some_and(|cap| (1..=reserved.output_tokens).contains(&cap));
            let names = demand.cap_fields().filter(|name| !binds(name)).chain(demand.cap().is_none().then_some(usual));
            edits.extend(names.map(|name| (name.to_owned(), reserved.output_tokens.into())));
        }
        if api == Api::OpenaiChat && demand.get("stream") == true {
            let mut options = demand.get("stream_options").as_object().cloned().unwrap_or_default();
            options.insert("include_usage".into(), true.into());
            edits.insert("stream_options".into(), options.into());
        }
        edits
            .into_iter()
            .filter(|(name, value)| demand.get(name) != *value)
            .map(|(name, value)| (name, RawJson::new(&value)))
            .collect()
    }

    /// The body with a fork's texts in the place of the ones that they replace, and which of them those are.
    fn rewritten(&self, body: Bytes) -> (Bytes, Vec<usize>) {
        let fork = self.known.prefix.as_ref().map(|prefix| &prefix.fork).filter(|fork| !fork.edits.is_empty());
        let Some((fork, source)) = fork.zip(self.host.as_ref().and_then(|host| host.inheritance.as_ref())) else {
            return (body, Vec::new());
        };
        let (mut tree, mut replaced) = (json::parse(&body).unwrap_or_default(), Vec::new());
        for (n, edit) in fork.edits.iter().enumerate() {
            if edit.place(&mut tree).is_some_and(|(text, was)| source.hash(text) == was) {
                fork.replace(&[n], &mut tree);
                replaced.push(n);
            }
        }
        (if replaced.is_empty() { body } else { json::to_vec(&tree).into() }, replaced)
    }
}
