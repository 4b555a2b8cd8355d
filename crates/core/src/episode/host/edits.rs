//! What the proxy changes in a request before it forwards it.

use bytes::Bytes;
use indexmap::IndexMap;
use serde_json::Value;

use crate::{
    episode::{Machine, parts::Draws},
    event::Reservation,
    json::{self, RawJson},
    plan::Api,
    wire::{self, outside::Demand},
};

impl Machine {
    /// The provider's name for the model that a request goes to, if the study or a fork decides that.
    pub(super) fn model_given(&self, demand: &Demand, role: Option<&str>) -> Option<&str> {
        // A recording has a model only if a fork gave it one, and that replaces one of the program's models.
        let is_another = role.is_none() && self.other_agent_name(demand).is_some();
        Some(&*self.model_of(role).model).filter(|name| !name.is_empty() && demand.route.generates() && !is_another)
    }

    /// The fields that a generation is given: the study's model, its parameters and the seed, a cap, and a stream's usage.
    pub(super) fn edits(
        &self,
        demand: &Demand,
        role: Option<&str>,
        reserved: Reservation,
        draw: u64,
    ) -> IndexMap<String, RawJson> {
        let mut edits = IndexMap::<String, Value>::new();
        edits.extend(self.model_given(demand, role).map(|name| ("model".into(), name.into())));
        if let Some(api) = demand.route.api() {
            self.edit_generation(&mut edits, api, demand, role, reserved.output_tokens, draw);
        }
        let changes = edits.into_iter().filter(|(name, value)| demand.is_object() && demand.get(name) != *value);
        changes.map(|(name, value)| (name, RawJson::new(&value))).collect()
    }

    fn edit_generation(
        &self,
        edits: &mut IndexMap<String, Value>,
        api: Api,
        demand: &Demand,
        role: Option<&str>,
        cap: u64,
        draw: u64,
    ) {
        let Some(host) = &self.host else { return };
        let model = self.model_of(role);
        let learned = &host.line(role).learned;
        let takes = |name: &String| name != "tool_choice" || !demand.get("tools").is_null();
        edits
            .extend(model.params.iter().filter(|(name, _)| takes(name)).map(|(name, raw)| (name.clone(), raw.value())));
        if let Some(field) = wire::seed_field(model, learned).filter(|_| api == Api::OpenaiChat) {
            edits.insert(field.into(), Draws::seed(self.cell.seed, draw).into());
        }
        if self.ledger_of(role).limits().need_cap() && demand.cap() != Some(cap) {
            let binds = |name: &&str| demand.get(name).as_u64().is_some_and(|own| (1..=cap).contains(&own));
            let added = demand.cap().is_none().then(|| wire::cap_field(api, model, learned));
            let names = demand.cap_fields().filter(|name| !binds(name)).chain(added);
            edits.extend(names.map(|name| (name.to_owned(), cap.into())));
        }
        let must_ask =
            wire::providers::of(model, learned).must_ask_for_stream_usage() && learned.takes("stream_options");
        if api == Api::OpenaiChat && demand.get("stream") == true && must_ask {
            let mut options = demand.get("stream_options").as_object().cloned().unwrap_or_default();
            options.insert("include_usage".into(), true.into());
            edits.insert("stream_options".into(), options.into());
        }
    }

    /// The body with a fork's texts in the place of the ones that they replace, and which of them those are.
    pub(super) fn rewritten(&self, body: Bytes) -> (Bytes, Vec<usize>) {
        let fork = self.known.prefix.as_ref().map(|prefix| &prefix.fork).filter(|fork| !fork.edits.is_empty());
        let Some((fork, source)) = fork.zip(self.host.as_ref().and_then(|host| host.inheritance.as_ref())) else {
            return (body, Vec::new());
        };
        let mut tree = json::parse(&body).unwrap_or_default();
        let mut replaced = Vec::new();
        for (n, edit) in fork.edits.iter().enumerate() {
            if edit.place(&mut tree).is_some_and(|(text, was)| source.hash(text) == was) {
                fork.replace(&[n], &mut tree);
                replaced.push(n);
            }
        }
        (if replaced.is_empty() { body } else { json::to_vec(&tree).into() }, replaced)
    }
}
