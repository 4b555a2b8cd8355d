//! The run's budget, and the grants in which it is handed out.

use std::ops::{Add, Sub};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Reservation, Spend};
use crate::{
    journal::Salt,
    plan::{CellId, Plan, Shard},
};

/// The three things that a budget counts, unsettled calls included.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Amount {
    /// Generated tokens.
    pub tokens: u64,
    /// Input tokens.
    pub input_tokens: u64,
    /// Nano-dollars.
    pub cost_nanos: u64,
}

/// A bound on an [`Amount`]. What it leaves out is not bounded.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    /// Generated tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    /// Input tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_tokens: Option<u64>,
    /// Nano-dollars.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_nanos: Option<u64>,
}

/// What an attempt may have spent in all, until its next grant.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// The cell.
    pub cell: CellId,
    /// Which attempt.
    pub attempt: u32,
    /// How many requests the attempt has started so far.
    pub requests: u64,
    /// What those have spent.
    pub spent: Amount,
    /// The grant. One that is no more than `spent` gives back what was unused.
    pub total: Budget,
    /// Random bytes.
    pub salt: Salt,
}

impl Amount {
    /// Combines each part of this amount with the same part of `other`.
    pub fn zip(self, other: Self, with: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            tokens: with(self.tokens, other.tokens),
            input_tokens: with(self.input_tokens, other.input_tokens),
            cost_nanos: with(self.cost_nanos, other.cost_nanos),
        }
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }
}

impl Sub for Amount {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }
}

impl From<Spend> for Amount {
    fn from(spend: Spend) -> Self {
        let settled =
            Self { tokens: spend.output_tokens, input_tokens: spend.input_tokens, cost_nanos: spend.cost_nanos };
        settled
            + Self {
                tokens: spend.unsettled_tokens,
                input_tokens: spend.unsettled_input_tokens,
                cost_nanos: spend.unsettled_cost_nanos,
            }
    }
}

impl From<Reservation> for Amount {
    fn from(reserved: Reservation) -> Self {
        reserved.unsettled().into()
    }
}

impl Budget {
    /// An amount of the bound of this name, for people.
    pub fn spelled(name: &str, amount: u64) -> String {
        if name == "cost" { format!("${}", amount as f64 / 1e9) } else { amount.to_string() }
    }

    /// Whether it bounds anything.
    pub fn is_set(&self) -> bool {
        *self != Self::default()
    }

    /// The first bound that `amount` is above: its name in the study, the bound, and that amount.
    pub fn exceeded_by(&self, amount: Amount) -> Option<(&'static str, u64, u64)> {
        [
            ("tokens", self.tokens, amount.tokens),
            ("input_tokens", self.input_tokens, amount.input_tokens),
            ("cost", self.cost_nanos, amount.cost_nanos),
        ]
        .into_iter()
        .find_map(|(name, bound, amount)| Some((name, bound.filter(|&bound| amount > bound)?, amount)))
    }

    /// `amount` as a bound on the same things as this.
    pub fn like(&self, amount: Amount) -> Self {
        Self {
            tokens: self.tokens.and(Some(amount.tokens)),
            input_tokens: self.input_tokens.and(Some(amount.input_tokens)),
            cost_nanos: self.cost_nanos.and(Some(amount.cost_nanos)),
        }
    }

    /// Those of its bounds that are on what `other` bounds too.
    pub fn within(&self, other: &Self) -> Self {
        Self {
            tokens: other.tokens.and(self.tokens),
            input_tokens: other.input_tokens.and(self.input_tokens),
            cost_nanos: other.cost_nanos.and(self.cost_nanos),
        }
    }

    /// What is left to `shard` of a budget for all of `plan`.
    pub fn share(&self, shard: Option<Shard>, plan: &Plan) -> Self {
        let share = |total, _| shard.map_or(total, |shard| shard.share(total, plan.block_count()));
        self.like(self.or(Amount::default()).zip(Amount::default(), share))
    }

    /// The bounds, with `rest` for what is not bounded.
    pub fn or(&self, rest: Amount) -> Amount {
        Amount {
            tokens: self.tokens.unwrap_or(rest.tokens),
            input_tokens: self.input_tokens.unwrap_or(rest.input_tokens),
            cost_nanos: self.cost_nanos.unwrap_or(rest.cost_nanos),
        }
    }
}
