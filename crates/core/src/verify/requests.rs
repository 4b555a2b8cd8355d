//! Counts of an outside program's requests.

use serde::{Deserialize, Serialize};

use crate::{event::Event, plan::Rules, wire::outside::Route};

/// What an outside program sent in one episode.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requests {
    /// All of its requests.
    pub sent: u64,
    /// Those that may be billed, unlike a list of models.
    pub calls: u64,
    /// Those that were not forwarded.
    pub refused: u64,
    /// Calls that were forwarded without a price.
    pub unpriced: u64,
    /// Those in which a secret was masked.
    pub masked: u64,
}

impl Requests {
    pub(super) fn count(&mut self, event: &Event, rules: Rules) {
        if matches!(event, Event::RequestFinished(finished) if finished.resent) {
            // The program sent it once.
            self.sent -= 1;
            self.calls -= 1;
        }
        let Some((_, request)) = event.asked() else { return };
        let is_call = rules.book().route(&request.method, &request.path) != Route::Free;
        self.sent += 1;
        self.calls += u64::from(is_call);
        self.refused += u64::from(matches!(event, Event::RequestRefused(_)));
        self.unpriced +=
            u64::from(is_call && matches!(event, Event::RequestStarted(it) if it.reserved.cost_nanos == 0));
        self.masked += u64::from(request.masked);
    }
}
