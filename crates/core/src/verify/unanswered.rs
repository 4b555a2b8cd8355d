//! The calls of an open run whose replies its notary may still have.

use std::collections::HashMap;

use super::{
    VerifiedRun,
    calls::{Call, Got},
};
use crate::{journal::Digest, notary::Place, plan::CellId};

impl VerifiedRun {
    /// For each cell and request, the calls whose replies never came. The notary may still have one of those.
    #[doc(hidden)]
    pub fn unanswered_calls(&self) -> HashMap<(CellId, Digest), Vec<Place>> {
        let mut unanswered = HashMap::<_, Vec<_>>::new();
        for attempt in self.contents.attempts.iter().flatten() {
            let question = |call: &Call| Some((call.place.cell()?, call.request));
            let is_answered = |call: &&Call| matches!(call.got, Got::Whole(_) | Got::Masked);
            for (call, question) in attempt.calls.iter().filter_map(|call| Some((call, question(call)?))) {
                if is_answered(&call) {
                    unanswered.remove(&question);
                } else if call.got == Got::Nothing {
                    unanswered.entry(question).or_default().push(call.place);
                }
            }
            // A program's calls are open side by side, so an earlier one may have fetched a later one's reply.
            for question in attempt.calls.iter().filter(|call| call.is_outside).filter(is_answered).filter_map(question)
            {
                unanswered.remove(&question);
            }
        }
        unanswered
    }
}
