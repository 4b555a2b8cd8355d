//! The proof that a budget held, in two halves: in `run.jsonl` the grants together never pass the
//! budget, and in each episode the worst case of every request fits the grant before it.

use super::{Finding, FindingCode, claim::Claim};
use crate::{
    episode::Machine,
    event::{Amount, Budget, Grant, Reservation},
    journal::layout::RUN_JOURNAL,
    json,
};

/// The run's side.
#[derive(Debug, Default)]
pub struct Books {
    /// That of the latest start.
    pub budget: Budget,
    /// What probes and ended attempts have spent, and what open attempts hold.
    committed: Amount,
    /// Someone has spent more than they held.
    was_overrun: bool,
}

impl Books {
    /// Replaces what someone holds. If they may `spend` from it, it must fit.
    pub fn hold(&mut self, before: Amount, after: Amount, spend: bool, seq: u64) -> Option<Finding> {
        self.committed = self.committed - before + after;
        self.was_overrun |= !spend && self.budget.like(before).exceeded_by(after).is_some();
        let (name, bound, amount) = self.budget.exceeded_by(self.committed).filter(|_| spend)?;
        let finding = Finding::new(
            FindingCode::BudgetExceeded,
            RUN_JOURNAL,
            Some(seq),
            format!("this goes past the budget's `{name}`"),
        );
        Some(finding.comparing(format!("at most {bound}"), amount))
    }

    /// Says so if a provider has taken the run past its budget.
    pub fn overrun(&self) -> Option<String> {
        let (name, bound, amount) = self.budget.exceeded_by(self.committed).filter(|_| self.was_overrun)?;
        let [bound, amount] = [bound, amount].map(|amount| Budget::spelled(name, amount));
        Some(format!(
            "a provider billed more than it was asked for, and took the budget's `{name}` of {bound} to {amount}"
        ))
    }

    pub fn grant(&mut self, before: Amount, grant: &Grant, seq: u64) -> Option<Finding> {
        let held = held(grant);
        if grant.total != self.budget.like(grant.total.or(grant.spent)) {
            return Some(Finding::new(
                FindingCode::BudgetExceeded,
                RUN_JOURNAL,
                Some(seq),
                "the grant doesn't bound what the budget does",
            ));
        }
        self.hold(before, held, held != grant.spent, seq)
    }
}

fn held(grant: &Grant) -> Amount {
    grant.total.or(grant.spent).zip(grant.spent, u64::max)
}

impl Claim {
    /// What the attempt holds of the budget.
    pub(super) fn held(&self) -> Amount {
        self.grants.last().map(|(_, grant)| held(grant)).unwrap_or_default()
    }
}

/// An episode's side.
pub struct Allowance<'a> {
    total: Budget,
    /// The grants that are not in force yet.
    later: &'a [(u64, Grant)],
}

impl<'a> Allowance<'a> {
    pub fn new(claim: &'a Claim) -> Self {
        Self { total: claim.allowance, later: &claim.grants }
    }

    /// Checks a request that `machine` is about to start.
    pub fn admit(&mut self, machine: &Machine, reserved: Reservation, file: &str, seq: u64) -> Result<(), Finding> {
        self.advance(machine, machine.requests())?;
        let Some((name, bound, amount)) =
            self.total.exceeded_by(Amount::from(machine.totals().billed()) + reserved.into())
        else {
            return Ok(());
        };
        let finding = Finding::new(
            FindingCode::BudgetExceeded,
            file,
            Some(seq),
            format!("the request's worst case doesn't fit its grant of `{name}`"),
        );
        Err(finding.comparing(format!("at most {bound}"), amount))
    }

    /// Checks the grants after the journal's last request.
    pub fn finish(&mut self, machine: &Machine) -> Result<(), Finding> {
        self.advance(machine, u64::MAX)
    }

    fn advance(&mut self, machine: &Machine, up_to: u64) -> Result<(), Finding> {
        while let [(seq, grant), later @ ..] = self.later
            && grant.requests <= up_to
        {
            let claimed = (grant.requests, grant.spent);
            let true_state = (machine.requests(), Amount::from(machine.totals().billed()));
            if claimed != true_state {
                let finding = Finding::new(
                    FindingCode::BudgetExceeded,
                    RUN_JOURNAL,
                    Some(*seq),
                    "the grant misstates its attempt's requests or spending",
                );
                return Err(finding.comparing(json::to_value(&true_state), json::to_value(&claimed)));
            }
            self.total = grant.total;
            self.later = later;
        }
        Ok(())
    }
}
