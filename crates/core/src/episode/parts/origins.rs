//! What the replies have said about who wrote them.

use crate::{text, wire::Reply};

/// Each list pairs the study's name for a model with something that its replies named, and has no pair twice.
#[derive(Default)]
pub struct Origins {
    ids: Vec<(String, String)>,
    hosts: Vec<(String, String)>,
    unexpected_ids: Vec<(String, String)>,
}

impl Origins {
    /// The ids of the live models for which the preflight learned none.
    pub fn ids(&self) -> &[(String, String)] {
        &self.ids
    }

    /// The hosts that served each model, where replies name their host.
    pub fn hosts(&self) -> &[(String, String)] {
        &self.hosts
    }

    /// The ids that differ from the id to which a model is held.
    pub fn unexpected_ids(&self) -> &[(String, String)] {
        &self.unexpected_ids
    }

    /// Removes the latest of [`Origins::unexpected_ids`], so that the executor reacts to it once.
    pub fn take_unexpected_id(&mut self) -> Option<(String, String)> {
        self.unexpected_ids.pop()
    }

    /// Empties [`Origins::unexpected_ids`].
    pub fn forget_unexpected_ids(&mut self) {
        self.unexpected_ids.clear();
    }

    pub(in crate::episode) fn note_id(&mut self, model: &str, id: &str) {
        add(&mut self.ids, model, id);
    }

    pub(in crate::episode) fn note_host(&mut self, model: &str, reply: &Reply) {
        if let Some(host) = &reply.host {
            add(&mut self.hosts, model, &text::shorten(host, 80));
        }
    }

    pub(in crate::episode) fn note_unexpected_id(&mut self, model: &str, id: &str) {
        add(&mut self.unexpected_ids, model, &text::shorten(id, 200));
    }
}

fn add(list: &mut Vec<(String, String)>, model: &str, named: &str) {
    if !list.iter().any(|pair| pair.0 == model && pair.1 == named) {
        list.push((model.to_owned(), named.to_owned()));
    }
}
