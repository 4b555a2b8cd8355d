//! What becomes of a program's request: whether it is forwarded, and with what reservation.

use bytes::Bytes;

use super::answers::Booked;
use crate::{
    episode::{Machine, Outgoing, Recorded, Unexpected, parts::Open},
    event::{
        Asked, BodyDelta, Limit, Rejection, RequestInherited, RequestRefused, RequestStarted, Reservation, Status,
    },
    journal::Digest,
    ledger::{CapNeed, Ledger, Need, UNBOUNDED_TOKENS},
    plan::{Api, Price},
    text,
    wire::{
        caps::InputTokens,
        dropped::Overflow,
        outside::{Demand, Route},
    },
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

impl Machine {
    /// A body, as the journal would store it now.
    pub fn delta(&mut self, body: &[u8]) -> BodyDelta {
        self.host().bodies.delta(body)
    }

    /// The request that was last started.
    pub fn take_outgoing(&mut self) -> Option<Outgoing> {
        self.host().outgoing.take()
    }

    /// A body that is too large is none.
    pub fn admission(&self, method: &str, path: &str, body: Option<&[u8]>) -> Admission {
        self.admit(method, path, body, &Demand::new(self.book().route(method, path), body.unwrap_or_default()))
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
        if demand.route == Route::Free {
            return Admission::Forward(Reservation { output_tokens: 0, input_tokens: 0, cost_nanos: 0 });
        }
        let role = self.role_of(demand);
        let role = role.as_deref();
        if let Some(message) = self.undeclared(demand).filter(|_| role.is_none()) {
            return Admission::Refuse(Rejection::UndeclaredModel, message);
        }
        if let Some(why) = self.unmeterable(demand, role) {
            return refuse(
                Rejection::Unmeterable,
                &format!("there is a limit, and the request can't be metered: {why}"),
            );
        }
        let line = host.line(role);
        match self.ledger_of(role).reserve_beside(self.need(demand, role, body), line.lost, line.reserved) {
            Ok(reserved) => reserved.map_or(Admission::Wait, Admission::Forward),
            Err(limit) => {
                let reason = match limit {
                    Limit::ModelCalls => Rejection::ModelCalls,
                    Limit::InputTokens => Rejection::InputTokens,
                    Limit::Cost => Rejection::Cost,
                    Limit::Tokens | Limit::ToolCalls => Rejection::Tokens,
                };
                let held = match line.lost.unsettled_calls {
                    0 => String::new(),
                    n => format!(", with {} of unknown usage counted in full", text::count(n, "call")),
                };
                refuse(reason, &format!("the `{limit}` limit leaves no room for this request{held}"))
            }
        }
    }

    /// Why nothing would hold the request to the limits.
    fn unmeterable(&self, demand: &Demand, role: Option<&str>) -> Option<&'static str> {
        let limits = self.ledger_of(role).limits();
        // A study's budget may bound what its limits don't.
        let is_study = !self.is_recording();
        let bounds_input = is_study || limits.input_tokens.or(limits.cost_nanos).is_some();
        let needs_price = limits.cost_nanos.is_some() || (is_study && self.model_of(role).price.is_some());
        let unpriced = match demand.route {
            Route::Embeddings if is_study && self.book().conduct().tells_models_apart => {
                "its model has no price; add it to `prices` under [agent]"
            }
            _ => "its model has no price",
        };
        (self.book().open_ended(demand).filter(|_| limits.meter()))
            .or((demand.refers() && bounds_input)
                .then_some("it names earlier messages, images or files that are not in it"))
            .or((needs_price && self.price_of(demand, role).is_none()).then_some(unpriced))
    }

    fn need(&self, demand: &Demand, role: Option<&str>, body: &[u8]) -> Need {
        let is_open_ended = self.book().open_ended(demand).is_some();
        let bytes = (!demand.refers() && !is_open_ended).then_some(body.len() as u64 + self.edited_bytes());
        let unbounded = UNBOUNDED_TOKENS.saturating_mul(demand.choices().min(128));
        let own = if is_open_ended { Some(unbounded) } else { demand.cap() };
        let mut caps = CapNeed { own, least: self.least_cap_of(demand, role), most: u64::MAX };
        // A recording's program keeps a cap of its own, and deals with its server's answer itself.
        if let Some(host) = self.host.as_ref().filter(|_| own.is_none() || !self.is_recording()) {
            let input = InputTokens { at_least: 0, at_most: Ledger::input_bound_of(bytes) };
            let ceiling = (!host.ceilings.is_empty()).then(|| host.ceilings.get(&Digest::of(body))).flatten();
            caps.most = host.line(role).learned.largest_cap(input).min(ceiling.copied().unwrap_or(u64::MAX));
        }
        Need { bytes, caps: (demand.route != Route::Embeddings).then_some(caps), price: self.price_of(demand, role) }
    }

    fn least_cap_of(&self, demand: &Demand, role: Option<&str>) -> u64 {
        let learned = self.host.as_ref().and_then(|host| host.line(role).learned.min_cap);
        demand.least_cap().max(learned.unwrap_or(1))
    }

    fn price_of(&self, demand: &Demand, role: Option<&str>) -> Option<Price> {
        let own = self.model_of(role).price.filter(|_| self.is_recording() || demand.route.generates());
        let Some(agent) = self.cell.setup.agent.as_ref() else { return own };
        let asked = demand.get("model");
        let name = self.model_given(demand, role).or(asked.as_str());
        let listed = name.and_then(|name| agent.prices.get(name));
        let at_its_rates = name.and_then(|name| agent.anthropic_prices.get(name)).or(agent.anthropic_prices.get("*"));
        at_its_rates.filter(|_| demand.route == Route::Generation(Api::Anthropic)).or(listed).copied().or(own)
    }

    /// The most that a fork's texts add to a request.
    fn edited_bytes(&self) -> u64 {
        self.known.prefix.iter().flat_map(|prefix| &prefix.fork.edits).map(|edit| edit.text.len() as u64).sum()
    }

    pub(super) fn take_request(&mut self, mut request: Asked) -> Result<(), Unexpected> {
        let body =
            self.host().bodies.rebuild(&request.body).ok_or(Unexpected { expected: "a body that can be rebuilt" })?;
        let demand = Demand::new(self.book().route(&request.method, &request.path), &body);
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
        let call = self.counts.next_call();
        let role = self.role_of(&demand);
        request.body.sha256 = Digest::of(&body);
        let host = self.host();
        host.asked += u64::from(role.is_none());
        host.bodies.keep(call, &request.body, body.clone());
        let from = host.inheritance.as_mut().and_then(|source| {
            let entry = source.take(source.ignore.key(&request.method, &request.path, &body))?;
            Some((source.entries[entry].call, source.entries[entry].what.clone()))
        });
        match (admission, from) {
            (Admission::Forward(reserved), _) => self.forward(request, &body, &demand, role, reserved),
            (Admission::Inherit(_), Some((from, Recorded::Answer { answer, .. }))) => {
                // A role's spending counts against no limit of the fork's, and is not billed again.
                if let (Booked::Used(usage, reply), None) = (self.read_answer(demand.route, None, &answer), role) {
                    self.ledger.inherit(self.price_of(&demand, None), usage);
                    reply.into_iter().for_each(|reply| self.note_reply(call, None, body.clone(), reply));
                }
                self.emit(RequestInherited { call, request, from, answer });
            }
            (Admission::Refuse(reason, message), _) => {
                let role = role.as_deref();
                match reason {
                    Rejection::Diverged | Rejection::UndeclaredModel => self.find_fault(message.clone()),
                    Rejection::TooLarge => self.meet_limit(role, Status::ContextExhausted, message.clone()),
                    Rejection::Unmeterable if !self.is_recording() => self.find_fault(message.clone()),
                    Rejection::Abandoned => drop(self.host().given_up.insert(request.body.sha256)),
                    Rejection::Unmeterable | Rejection::Failed => {}
                    _ => self.meet_limit(role, Status::TokensExhausted, format!("the `{reason}` limit ran out")),
                }
                self.emit(RequestRefused { call, request, reason, message });
            }
            (Admission::Wait | Admission::Inherit(_), _) => unreachable!("an inherited request has a recorded answer"),
        }
        Ok(())
    }

    fn forward(&mut self, request: Asked, body: &Bytes, demand: &Demand, role: Option<String>, reserved: Reservation) {
        if role.is_none() && self.host().agent_name.is_none() {
            self.host().agent_name = self.agent_name(demand);
        }
        let varies_seeds = self.book().conduct().varies_seeds && !self.is_recording();
        let draw = if varies_seeds { self.host().draws.take(request.body.sha256, &demand.get("seed")) } else { 0 };
        let edits = self.edits(demand, role.as_deref(), reserved, draw);
        let (sent, replaced) =
            self.rewritten(if edits.is_empty() { body.clone() } else { demand.edited(&edits).into() });
        let is_capped = self.ledger_of(role.as_deref()).limits().need_cap() && demand.route.api().is_some();
        let open = Open {
            route: demand.route,
            role: role.clone(),
            reserved,
            least_cap: self.least_cap_of(demand, role.as_deref()),
            price: self.price_of(demand, role.as_deref()),
            body: sent.clone(),
            hash: request.body.sha256,
            draw,
            added: edits.keys().filter(|name| demand.get(name).is_null()).cloned().collect(),
            is_ours: is_capped && (!self.is_recording() || demand.cap().is_none()),
            is_limited: is_capped && demand.cap().is_none_or(|own| own > reserved.output_tokens),
        };
        let model = self.model_of(role.as_deref()).clone();
        let waits_out_outages = self.waits_out_outages();
        let host = self.host();
        let line = host.line_mut(role.as_deref());
        line.reserved += if demand.route == Route::Free { Default::default() } else { reserved.unsettled() };
        let may_lose_messages = demand.route.api().filter(|_| Overflow::of(&model, &line.learned).may_hit(sent.len()));
        host.outgoing = Some(Outgoing {
            body: sent.clone(),
            withhold_usage: edits.contains_key("stream_options"),
            model: model.name,
            may_be_resent: open.is_ours || waits_out_outages,
            may_lose_messages,
        });
        let call = self.counts.call();
        self.host().open.insert(call, open);
        self.counts.count_request();
        let sent = (sent != *body).then(|| Digest::of(&sent));
        self.emit(RequestStarted { call, request, role, edits, replaced, sent, reserved });
    }
}
