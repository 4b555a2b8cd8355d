//! From the event that a user names to the call that a fork makes anew, and to the texts that it replaces.

use crate::{
    episode::Prefix,
    event::Event,
    json,
    plan::{Edit, Edited, Message},
    wire::outside::{Said, conversation},
};

/// The texts that a fork puts in the place of the source's.
#[derive(Debug, Clone, Copy)]
pub struct NewTexts<'a> {
    /// The system prompt.
    pub system: Option<&'a str>,
    /// The task's input.
    pub input: Option<&'a str>,
    /// The result of the tool call at the fork's event.
    pub result: Option<&'a str>,
}

impl Prefix {
    /// Fills in the fork's `call` and `edits` from its `at`. An error goes on from "event 7".
    pub fn locate(&mut self, texts: NewTexts) -> Result<(), &'static str> {
        if self.cell.setup.agent.is_some() { locate_request(self, texts) } else { locate_generation(self, texts) }
    }
}

/// The call that an event is about.
fn call_at(prefix: &Prefix) -> Result<Option<u64>, &'static str> {
    let is_there = prefix.events.last().is_some_and(|(last, _)| prefix.fork.at <= *last);
    let event = prefix.events.iter().find(|(seq, _)| *seq == prefix.fork.at).map(|(_, event)| event);
    is_there
        .then(|| event.and_then(|event| json::to_value(event)["data"]["call"].as_u64()))
        .ok_or("is past the episode's end")
}

/// The first generation that is the event's own, or that comes after it.
fn locate_generation(prefix: &mut Prefix, texts: NewTexts) -> Result<(), &'static str> {
    let own = call_at(prefix)?;
    let at = prefix.fork.at;
    let next = prefix.events.iter().find_map(|(seq, event)| match event {
        Event::GenerationStarted(it) if it.phase.is_agents() && (*seq >= at || own == Some(it.call)) => Some(it.call),
        _ => None,
    });
    let call = next.ok_or("comes after the agent's last generation, so nothing would be different")?;
    let restarts = prefix
        .events
        .iter()
        .any(|(_, event)| matches!(event, Event::SessionReset(it) if Some(it.call) >= own && it.call < call));
    let is_tool = prefix.events.iter().any(|(_, event)| match event {
        Event::ToolAdmitted(it) => own == Some(it.call),
        Event::ToolDenied(it) => own == Some(it.call),
        _ => false,
    });
    let edited = own.filter(|&own| is_tool && own < call && !restarts).map(Edited::Result);
    let edited = texts
        .result
        .map(|_| edited.ok_or("is not a tool call whose result the model saw; give the event of that result"))
        .transpose()?;
    let edits = [(Some(Edited::System), texts.system), (Some(Edited::Input), texts.input), (edited, texts.result)];
    prefix.fork.edits =
        edits.into_iter().filter_map(|(of, text)| Some(Edit { of: of?, text: text?.to_owned() })).collect();
    prefix.fork.call = call;
    Ok(())
}

/// The same for an outside program, whose texts are found in that request.
fn locate_request(prefix: &mut Prefix, texts: NewTexts) -> Result<(), &'static str> {
    // The result of a call in an answer is in the request after it.
    let own = call_at(prefix)?.filter(|_| texts.result.is_none());
    let recording = prefix.recording();
    let is_request = |seq: u64| prefix.events.iter().any(|(at, event)| *at == seq && event.asked().is_some());
    let mut later = recording.bodies().filter(|(entry, _)| entry.seq >= prefix.fork.at || own == Some(entry.call));
    let (entry, body) = later
        .find(|(entry, _)| is_request(entry.seq))
        .ok_or("comes after the program's last request, so nothing would be different")?;
    let body = json::parse(&body).unwrap_or_default();
    let said = conversation(&body);
    let is_input = |said: &&Said| !said.is_system && matches!(said.message, Message::User { .. });
    let last_result =
        said.iter().rfind(|said| matches!(said.message, Message::Tool { .. })).or(said.iter().rfind(is_input));
    for (text, said, lacking) in [
        (
            texts.system,
            said.iter().find(|said| said.is_system),
            "leads to a request without a system prompt in one piece",
        ),
        (texts.input, said.iter().find(is_input), "leads to a request without a user's message in one piece"),
        (texts.result, last_result, "leads to a request without a tool's result in one piece"),
    ] {
        let Some(text) = text.map(str::to_owned) else { continue };
        let pointer = said.and_then(|said| said.pointer.clone()).ok_or(lacking)?;
        let was = recording.hash(body.pointer(&pointer).and_then(|text| text.as_str()).ok_or(lacking)?);
        prefix.fork.edits.push(Edit { of: Edited::Field { pointer, was }, text });
    }
    // What the source was itself forked with still holds.
    prefix.fork.edits.extend(prefix.known.prefix.iter().flat_map(|older| older.fork.edits.clone()));
    prefix.fork.call = entry.call;
    Ok(())
}
