//! The books of one episode: reserve before a generation, settle after it, admit each tool call.
//!
//! Nothing is spent that was not first found to fit. A reservation that never settles stays on
//! the books in full, but doesn't count against the episode: a lost connection is not the agent's
//! doing.

mod concurrent;

pub use concurrent::{CapNeed, Need, UNBOUNDED_TOKENS};

use crate::{
    event::{Denial, Limit, Phase, Reservation, Spend, Totals, Usage},
    plan::{Judge, Limits, Model, Price, SimulatedUser},
};

/// Tokens that a chat template or a provider may add to a conversation's first request.
const FIRST_MARGIN_TOKENS: u64 = 512;
/// The same for each further request.
const TURN_MARGIN_TOKENS: u64 = 64;

/// The books of one episode.
#[derive(Debug, Clone)]
pub struct Ledger {
    limits: Limits,
    price: Option<Price>,
    min_cap: u64,
    phase: Phase,
    /// Output tokens settled in the current phase.
    phase_tokens: u64,
    /// The input that the session's latest generation reported.
    context_tokens: Option<u64>,
    totals: Totals,
}

/// The size of a request.
#[derive(Debug, Clone, Copy)]
pub struct RequestSize {
    /// Its whole body.
    pub bytes: u64,
    /// The part that the previous request didn't have.
    pub new_bytes: u64,
}

/// What kind of call asks to be admitted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallKind {
    /// An ordinary tool.
    Plain,
    /// A tool marked `verification`.
    Verification,
    /// `restart_session`.
    Restart,
}

/// Reported usage that its reservation doesn't cover.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overrun {
    /// More output than the cap.
    Cap,
    /// So much more input than its bound that this limit is broken.
    Limit(Limit),
}

impl Overrun {
    pub(crate) fn explain(self, reserved: Reservation, usage: Usage) -> String {
        match self {
            Self::Cap => {
                format!("the reply has {} tokens, above its cap of {}", usage.output_tokens, reserved.output_tokens)
            }
            Self::Limit(limit) => format!(
                "the reply reports {} input tokens, above their bound of {}, which breaks the `{limit}` limit",
                usage.input_tokens, reserved.input_tokens
            ),
        }
    }
}

impl Ledger {
    /// Empty books. No cap below `min_cap` is ever reserved.
    pub fn new(limits: Limits, price: Option<Price>, min_cap: u64) -> Self {
        let totals = Totals { sessions: 1, ..Totals::default() };
        Self {
            limits,
            price,
            min_cap: min_cap.max(1),
            phase: Phase::Work,
            phase_tokens: 0,
            context_tokens: None,
            totals,
        }
    }

    /// The books of one question to a judge.
    pub(crate) fn of_judge(judge: &Judge) -> Self {
        let limits = Limits { report_tokens: 0, ..Limits::with_tokens(judge.tokens) };
        Self { phase: Phase::Judge, ..Self::new(limits, judge.model.price, judge.model.min_cap) }
    }

    /// The books of one reply of a simulated user.
    pub(crate) fn of_user(user: &SimulatedUser) -> Self {
        let limits = Limits { report_tokens: 0, ..Limits::with_tokens(user.tokens) };
        Self { phase: Phase::User, ..Self::new(limits, user.model.price, user.model.min_cap) }
    }

    /// These books as they are lent to a summary, which is capped at `tokens`.
    pub(crate) fn lend_to_summary(&self, tokens: u64) -> Self {
        let limits = Limits { per_call_tokens: tokens.min(self.limits.per_call_tokens), ..self.limits };
        Self { limits, phase: Phase::Summary, context_tokens: None, ..self.clone() }
    }

    /// These books as they are lent to an intervention's model, whose reply is capped at `tokens`.
    pub(crate) fn lend(&self, model: &Model, tokens: u64) -> Self {
        let limits = Limits { per_call_tokens: tokens.min(self.limits.per_call_tokens), ..self.limits };
        Self { limits, price: model.price, min_cap: model.min_cap.max(1), phase: Phase::Intervention, ..self.clone() }
    }

    /// These books as a fork goes on with them. What they hold counts against its limits, and is not billed again.
    pub(crate) fn forked(&self, limits: Limits, model: &Model) -> Self {
        let totals = Totals {
            inherited_usage: self.totals.usage,
            user_usage: Spend::default(),
            reused_usage: Spend::default(),
            ..self.totals
        };
        Self { totals, phase_tokens: self.phase_tokens, ..Self::new(limits, model.price, model.min_cap) }
    }

    /// Books one reply in that way.
    pub(crate) fn inherit(&mut self, price: Option<Price>, usage: Usage) {
        let before = self.totals.usage;
        // It was held to its cap in the source.
        let _ = self.settle_at(price, Reservation { output_tokens: 0, input_tokens: 0, cost_nanos: 0 }, usage);
        self.totals.inherited_usage += Spend::between(before, self.totals.usage);
    }

    /// Marks a reply that is about to be settled as one that an earlier attempt has paid for.
    pub(crate) fn note_reused(&mut self, price: Option<Price>, usage: Usage) {
        self.totals.reused_usage += settled(price, usage);
    }

    /// Takes in the books of a judge or a user, which stay apart, or takes back those that were lent.
    pub(crate) fn absorb(&mut self, other: &Self) {
        match other.phase {
            Phase::Judge => self.totals.judge_usage += other.totals.usage,
            Phase::User => {
                self.totals.user_usage += other.totals.usage;
                self.totals.reused_usage += other.totals.reused_usage;
            }
            lent => {
                self.totals = other.totals;
                self.phase_tokens = other.phase_tokens;
                if lent == Phase::Intervention {
                    self.close_intervention();
                }
            }
        }
    }

    /// Marks all that has been spent so far as an intervention's.
    pub(crate) fn close_intervention(&mut self) {
        self.totals.intervention_usage = self.totals.usage;
        self.totals.intervention_ms = self.totals.elapsed_ms;
    }

    /// The generations that have settled since any intervention.
    pub fn turns(&self) -> u64 {
        self.totals.usage.model_calls - self.totals.intervention_usage.model_calls
    }

    /// The books so far.
    pub fn totals(&self) -> &Totals {
        &self.totals
    }

    /// The limits.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// The current phase.
    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// The output tokens that the current phase has left.
    pub fn tokens_left(&self) -> u64 {
        let report = self.limits.report_tokens.min(self.limits.tokens);
        let allowance = if self.phase == Phase::Report { report } else { self.limits.tokens - report };
        allowance.saturating_sub(self.phase_tokens)
    }

    /// The tool calls that are left.
    pub fn tool_calls_left(&self) -> u64 {
        self.limits.tool_calls.saturating_sub(self.totals.tool_calls)
    }

    /// The time that is left, if it is limited.
    pub fn time_left_ms(&self) -> Option<u64> {
        self.limits.time_ms.map(|limit| limit.saturating_sub(self.totals.elapsed_ms))
    }

    /// Moves the clock, which never goes back.
    pub fn advance_clock(&mut self, elapsed_ms: u64) {
        self.totals.elapsed_ms = self.totals.elapsed_ms.max(elapsed_ms);
    }

    /// The books as they would be in the report phase, if there is one still to come.
    pub fn reporting(&self) -> Option<Self> {
        let available = self.phase == Phase::Work && self.limits.report_tokens > 0;
        available.then(|| Self { phase: Phase::Report, phase_tokens: 0, ..self.clone() })
    }

    /// The worst case of the next generation, or the limit that it wouldn't fit.
    pub fn reserve(&self, size: RequestSize) -> Result<Reservation, Limit> {
        self.reserve_within(size, 1, u64::MAX)
    }

    /// The same for a server that takes only caps from `least` to `most`.
    pub(crate) fn reserve_within(&self, size: RequestSize, least: u64, most: u64) -> Result<Reservation, Limit> {
        let limits = &self.limits;
        let mut spent = self.totals.usage;
        let allowed = self.tokens_left().min(limits.per_call_tokens);
        let least = least.max(self.min_cap);
        if allowed < least {
            return Err(Limit::Tokens);
        }
        let output_tokens = allowed.min(most.max(least));
        // Once work has begun, it ends with the tool calls, and leaves a model call for the report.
        let working = self.phase == Phase::Work && self.turns() > 0;
        if working && self.tool_calls_left() == 0 {
            return Err(Limit::ToolCalls);
        }
        spent += Spend { model_calls: u64::from(working && limits.report_tokens > 0), ..Spend::default() };
        self.reserve_after(spent, self.price, self.input_bound(size), output_tokens)
    }

    /// The worst case of a request with these bounds, if it fits the limits after what is `spent`. Every request is
    /// admitted here, be it our agent's or an outside program's.
    fn reserve_after(
        &self,
        mut spent: Spend,
        price: Option<Price>,
        input_tokens: u64,
        output_tokens: u64,
    ) -> Result<Reservation, Limit> {
        let cost_nanos = price.map_or(0, |price| worst_cost(price, input_tokens, output_tokens));
        spent += Spend { model_calls: 1, input_tokens, cost_nanos, ..Spend::default() };
        self.broken_by(&spent).map_or(Ok(Reservation { output_tokens, input_tokens, cost_nanos }), Err)
    }

    /// The most input tokens that a request of this size can have. A token is at least one byte.
    pub(crate) fn input_bound(&self, size: RequestSize) -> u64 {
        match self.context_tokens {
            Some(tokens) => tokens.saturating_add(size.new_bytes + TURN_MARGIN_TOKENS),
            None => size.bytes + FIRST_MARGIN_TOKENS,
        }
    }

    /// The input tokens of the session's latest generation.
    pub(crate) fn context_tokens(&self) -> u64 {
        self.context_tokens.unwrap_or(0)
    }

    /// Takes in what the models of an outside program's other roles have spent so far, which stays apart.
    pub(crate) fn set_role_usage(&mut self, usage: Spend) {
        self.totals.role_usage = usage;
    }

    fn broken_by(&self, spend: &Spend) -> Option<Limit> {
        [
            (Limit::ModelCalls, self.limits.model_calls, spend.model_calls),
            (Limit::InputTokens, self.limits.input_tokens, spend.input_tokens),
            (Limit::Cost, self.limits.cost_nanos, spend.cost_nanos),
        ]
        .into_iter()
        .find_map(|(name, limit, amount)| limit.is_some_and(|limit| amount > limit).then_some(name))
    }

    /// Books the reported usage. It is booked even if it overran, since it was spent.
    pub fn settle(&mut self, reserved: Reservation, usage: Usage) -> Result<(), Overrun> {
        let Usage { input_tokens, output_tokens, .. } = usage;
        self.totals.usage += settled(self.price, usage);
        self.phase_tokens = self.phase_tokens.saturating_add(output_tokens);
        self.context_tokens = Some(input_tokens);
        if output_tokens > reserved.output_tokens {
            return Err(Overrun::Cap);
        }
        self.broken_by(&self.totals.usage).map_or(Ok(()), |limit| Err(Overrun::Limit(limit)))
    }

    /// Keeps on the books a reservation whose usage will never be known.
    pub fn leave_unsettled(&mut self, reserved: Reservation) {
        self.totals.usage += reserved.unsettled();
    }

    /// Charges a call and admits it, or denies it.
    pub fn admit(&mut self, kind: CallKind) -> Result<(), Denial> {
        let limits = &self.limits;
        let totals = &mut self.totals;
        if totals.tool_calls >= limits.tool_calls {
            return Err(Denial::ToolCalls);
        }
        if kind == CallKind::Verification {
            if limits.verification_runs.is_some_and(|limit| totals.verification_runs >= limit) {
                return Err(Denial::VerificationRuns);
            }
            totals.verification_runs += 1;
        }
        totals.tool_calls += 1;
        if kind == CallKind::Restart && totals.sessions >= limits.sessions {
            return Err(Denial::Sessions);
        }
        Ok(())
    }

    /// Counts a broken, unknown or cut call.
    pub fn count_violation(&mut self) {
        self.totals.violations += 1;
    }

    /// Notes that the next request doesn't begin with the one before it.
    pub(crate) fn forget_context(&mut self) {
        self.context_tokens = None;
    }

    /// Counts the session that an admitted restart begins.
    pub fn begin_session(&mut self) {
        self.totals.sessions += 1;
        self.context_tokens = None;
    }
}

impl Reservation {
    /// What it adds to the books if it never settles.
    pub(crate) fn unsettled(self) -> Spend {
        Spend {
            unsettled_calls: 1,
            unsettled_tokens: self.output_tokens,
            unsettled_input_tokens: self.input_tokens,
            unsettled_cost_nanos: self.cost_nanos,
            ..Spend::default()
        }
    }
}

/// What one reply adds to the books.
fn settled(price: Option<Price>, usage: Usage) -> Spend {
    let Usage { input_tokens, output_tokens, cached_tokens, reasoning_tokens, .. } = usage;
    let cost_nanos = price.map_or(0, |price| cost(price, usage));
    Spend {
        model_calls: 1,
        input_tokens,
        output_tokens,
        cached_tokens,
        reasoning_tokens,
        cost_nanos,
        ..Spend::default()
    }
}

/// What a generation costs: by the word of a provider that is known to report its bill, or else by the study's prices.
/// Any other server's word counts only if it is more, since its unit is unknown.
pub(crate) fn cost(price: Price, usage: Usage) -> u64 {
    if price.as_reported && usage.reported_cost_nanos > 0 {
        return usage.reported_cost_nanos;
    }
    let price = price.for_input(usage.input_tokens);
    let fresh = usage.input_tokens.saturating_sub(usage.cached_tokens).saturating_sub(usage.cache_write_tokens);
    let by_price = nanos([
        (fresh, price.input),
        (usage.cached_tokens, price.cached_input),
        (usage.cache_write_tokens.saturating_sub(usage.hour_cache_write_tokens), price.cache_write),
        (usage.hour_cache_write_tokens, price.cache_write.max(price.input.saturating_mul(2))),
        (usage.output_tokens, price.output),
    ]);
    by_price.max(usage.reported_cost_nanos)
}

/// The cost of this many tokens, with the input at its dearest price.
pub fn worst_cost(price: Price, input_tokens: u64, output_tokens: u64) -> u64 {
    let price = price.for_input(input_tokens);
    nanos([(input_tokens, price.input.max(price.cached_input).max(price.cache_write)), (output_tokens, price.output)])
}

/// The cost of some tokens, each kind at its price for a million, rounded up.
fn nanos<const N: usize>(parts: [(u64, u64); N]) -> u64 {
    let products = parts.into_iter().map(|(tokens, price)| u128::from(tokens) * u128::from(price));
    products.fold(0, u128::saturating_add).div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: RequestSize = RequestSize { bytes: 488, new_bytes: 36 };
    /// $2, $0.50, $2.50 and $10 for a million tokens.
    const PRICE: Price = Price {
        input: 2_000_000_000,
        cached_input: 500_000_000,
        cache_write: 2_500_000_000,
        output: 10_000_000_000,
        long: None,
        as_reported: false,
    };

    fn usage(input_tokens: u64, output_tokens: u64) -> Usage {
        Usage { input_tokens, output_tokens, ..Usage::default() }
    }

    #[test]
    fn cost_is_reserved_at_the_dearest_price_and_settled_at_the_true_ones() {
        let mut ledger = Ledger::new(Limits::with_tokens(160), Some(PRICE), 1);
        let reserved = ledger.reserve(SIZE).unwrap();
        assert_eq!(reserved, Reservation { output_tokens: 150, input_tokens: 1000, cost_nanos: 2_500_000 + 1_500_000 });
        ledger.settle(reserved, Usage { cached_tokens: 60, cache_write_tokens: 10, ..usage(100, 7) }).unwrap();
        assert_eq!(ledger.totals().usage.cost_nanos, 30 * 2000 + 60 * 500 + 10 * 2500 + 7 * 10_000);
        assert_eq!(ledger.reserve(SIZE).unwrap().input_tokens, 100 + 36 + 64);
    }

    #[test]
    fn a_long_request_is_reserved_and_settled_at_the_higher_prices() {
        let long = crate::plan::LongPrice { above: 1000, input: 4_000_000_000, output: 15_000_000_000 };
        let price = Price { long: Some(long), ..PRICE };
        assert_eq!(cost(price, usage(1000, 10)), 1000 * 2000 + 10 * 10_000);
        assert_eq!(cost(price, Usage { cached_tokens: 1, ..usage(1001, 10) }), 1000 * 4000 + 1000 + 10 * 15_000);
        assert_eq!(worst_cost(price, 1001, 10), 1001 * 5000 + 10 * 15_000);
    }

    #[test]
    fn the_last_model_call_is_kept_for_the_report() {
        let mut ledger = Ledger::new(Limits { model_calls: Some(2), ..Limits::default() }, None, 1);
        ledger.settle(ledger.reserve(SIZE).unwrap(), usage(1, 1)).unwrap();
        assert_eq!(ledger.reserve(SIZE), Err(Limit::ModelCalls));
        assert_eq!(ledger.reporting().unwrap().reserve(SIZE).unwrap().output_tokens, 1024);
    }

    #[test]
    fn an_unsettled_call_is_on_the_books_but_not_against_the_episode() {
        let mut ledger = Ledger::new(Limits { model_calls: Some(1), ..Limits::with_tokens(160) }, None, 1);
        let reserved = ledger.reserve(SIZE).unwrap();
        ledger.leave_unsettled(reserved);
        assert_eq!(ledger.totals().usage.unsettled_tokens, 150);
        assert_eq!(ledger.reserve(SIZE), Ok(reserved));
    }

    #[test]
    fn usage_past_a_reservation_is_booked_and_reported() {
        let ledger = Ledger::new(Limits { input_tokens: Some(1000), ..Limits::with_tokens(160) }, None, 1);
        let reserved = ledger.reserve(SIZE).unwrap();
        assert_eq!(ledger.clone().settle(reserved, usage(1001, 1)), Err(Overrun::Limit(Limit::InputTokens)));
        let mut ledger = ledger;
        assert_eq!(ledger.settle(reserved, usage(1, 151)), Err(Overrun::Cap));
        assert_eq!(ledger.totals().usage.output_tokens, 151);
    }

    #[test]
    fn no_cap_is_below_the_thinking_minimum() {
        let mut ledger = Ledger::new(Limits::with_tokens(160), None, 100);
        ledger.settle(ledger.reserve(SIZE).unwrap(), usage(1, 51)).unwrap();
        assert_eq!(ledger.reserve(SIZE), Err(Limit::Tokens));
    }
}
