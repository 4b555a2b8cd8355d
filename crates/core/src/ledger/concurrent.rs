//! Reserving for an outside program, which sets its own caps and has many calls open at once.

use super::{FIRST_MARGIN_TOKENS, Ledger, Overrun, worst_cost};
use crate::{
    event::{Limit, Reservation, Spend, Usage},
    plan::{Limits, Price},
};

/// The cap that a request without one gets under a limit. Providers refuse one that is beyond their models.
const ADDED_CAP: u64 = 16_384;
/// What is reserved where nothing bounds a request and no limit asks for a bound. No model's reply or context is longer.
pub const UNBOUNDED_TOKENS: u64 = 1 << 21;

/// What a request needs.
#[derive(Debug, Clone, Copy)]
pub struct Need {
    /// The size of its body; none if it has more input than that.
    pub bytes: Option<u64>,
    /// None if it generates nothing.
    pub caps: Option<CapNeed>,
    pub price: Option<Price>,
}

/// The caps that a request can be sent with.
#[derive(Debug, Clone, Copy)]
pub struct CapNeed {
    /// The one that the program gave it.
    pub own: Option<u64>,
    /// The least that it can do with.
    pub least: u64,
    /// The most that its server takes.
    pub most: u64,
}

impl Limits {
    /// Whether requests must have a cap.
    pub(crate) fn need_cap(&self) -> bool {
        self.tokens.min(self.per_call_tokens) < Self::UNLIMITED || self.cost_nanos.is_some()
    }

    /// Whether anything that a request spends is limited.
    pub fn meter(&self) -> bool {
        self.need_cap() || self.model_calls.or(self.input_tokens).is_some()
    }
}

impl Ledger {
    /// The worst case of a request; none if it fits only once some of the `open` ones have settled; or the limit that
    /// it can never fit. `lost` is unsettled, and counts against the limits all the same.
    pub(crate) fn reserve_beside(&self, need: Need, lost: Spend, open: Spend) -> Result<Option<Reservation>, Limit> {
        let limits = &self.limits;
        let mut spent = self.totals.usage;
        spent += lost.as_settled();
        let input_tokens = Self::input_bound_of(need.bytes);
        let cost = |output_tokens| need.price.map_or(0, |price| worst_cost(price, input_tokens, output_tokens));
        let output_tokens = match need.caps {
            None => 0,
            Some(CapNeed { own, .. }) if !limits.need_cap() => own.unwrap_or(UNBOUNDED_TOKENS),
            Some(CapNeed { own, least, most }) => {
                let added =
                    if limits.per_call_tokens < limits.tokens { limits.per_call_tokens } else { ADDED_CAP.max(least) };
                let wanted = own.unwrap_or(added).min(most.max(least));
                let left = limits.tokens.saturating_sub(spent.output_tokens);
                let least = least.max(self.min_cap).min(wanted);
                let cap = wanted.min(limits.per_call_tokens).min(left);
                let affordable = limits.cost_nanos.zip(need.price).and_then(|(limit, price)| {
                    let left = limit.saturating_sub(spent.cost_nanos).saturating_sub(cost(0));
                    u64::try_from(
                        (u128::from(left) * 1_000_000).checked_div(price.for_input(input_tokens).output.into())?,
                    )
                    .ok()
                });
                if cap < least {
                    return Err(Limit::Tokens);
                }
                Some(cap.min(affordable.unwrap_or(cap))).filter(|&cap| cap >= least).ok_or(Limit::Cost)?
            }
        };
        let reserved = self.reserve_after(spent, need.price, input_tokens, output_tokens)?;
        spent += reserved.unsettled().as_settled();
        spent += open.as_settled();
        Ok((self.broken_by(&spent).is_none() && spent.output_tokens <= limits.tokens).then_some(reserved))
    }

    /// The most input tokens that a request with a body of this size can have.
    pub(crate) fn input_bound_of(bytes: Option<u64>) -> u64 {
        bytes.map_or(UNBOUNDED_TOKENS, |bytes| bytes + FIRST_MARGIN_TOKENS)
    }

    /// Settles a request to a model of this price.
    pub(crate) fn settle_at(
        &mut self,
        price: Option<Price>,
        reserved: Reservation,
        usage: Usage,
    ) -> Result<(), Overrun> {
        self.price = price;
        self.settle(reserved, usage)
    }
}

impl Spend {
    /// The unsettled part, as if it had all been used.
    fn as_settled(&self) -> Self {
        Self {
            model_calls: self.unsettled_calls,
            input_tokens: self.unsettled_input_tokens,
            output_tokens: self.unsettled_tokens,
            cost_nanos: self.unsettled_cost_nanos,
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn need(own: Option<u64>) -> Need {
        let price =
            Price { input: 0, cached_input: 0, cache_write: 0, output: 3_000_000, as_reported: false, long: None };
        Need { bytes: Some(88), caps: Some(CapNeed { own, least: 1, most: u64::MAX }), price: Some(price) }
    }

    #[test]
    fn a_request_waits_for_open_ones_and_is_refused_only_for_what_is_spent() {
        let ledger = Ledger::new(Limits { tokens: 100, ..Limits::none() }, None, 1);
        let cap = |own, lost, open| {
            let [lost, open] = [lost, open].map(|unsettled_tokens| Spend { unsettled_tokens, ..Spend::default() });
            ledger.reserve_beside(need(own), lost, open).map(|found| found.map(|reserved| reserved.output_tokens))
        };
        assert_eq!([cap(Some(60), 0, 40), cap(Some(60), 0, 41)], [Ok(Some(60)), Ok(None)]);
        assert_eq!([cap(None, 70, 0), cap(Some(60), 100, 0)], [Ok(Some(30)), Err(Limit::Tokens)]);
    }

    #[test]
    fn a_cap_is_lowered_to_what_the_money_buys() {
        let reserve = |nanos| {
            let ledger = Ledger::new(Limits { cost_nanos: Some(nanos), ..Limits::none() }, None, 1);
            ledger.reserve_beside(need(None), Spend::default(), Spend::default())
        };
        assert_eq!(reserve(100), Ok(Some(Reservation { output_tokens: 33, input_tokens: 600, cost_nanos: 99 })));
        assert_eq!(reserve(2), Err(Limit::Cost));
    }
}
