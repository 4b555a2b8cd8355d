//! The events that wait to be journaled.

use std::collections::VecDeque;

use crate::event::Event;

#[derive(Default)]
pub struct Outbox {
    events: VecDeque<Event>,
    has_masked: bool,
}

impl Outbox {
    pub fn push(&mut self, event: Event) {
        self.has_masked |= event.masks_work();
        self.events.push_back(event);
    }

    /// The next event, which stays.
    pub fn peek(&self) -> Option<&Event> {
        self.events.front()
    }

    pub fn pop(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// Whether some event has masked a secret that a model wrote or would have read.
    pub fn has_masked(&self) -> bool {
        self.has_masked
    }
}
