//! Going on from the middle of another run's episode.
//!
//! The source's own machine is driven up to the place of the fork. The fork takes over its messages and its books, and
//! writes its requests anew, so that it may have another model, even of another API.

use std::sync::Arc;

use super::{Known, Machine, Recording, Retrace, machine::State};
use crate::{
    event::{Event, ToolAdmitted, ToolEnd},
    plan::{Carried, Cell, Edited, Fork, Message, RESTART_TOOL},
    wire::outside::Ignore,
};

/// The episode that a fork goes on from.
#[derive(Debug)]
pub struct Prefix {
    pub fork: Fork,
    /// The source's cell, and what its machine knew.
    pub cell: Cell,
    pub known: Known,
    /// All of the source's events.
    pub events: Vec<(u64, Event)>,
}

impl Prefix {
    /// The source's machine just before the fork's first generation, if the source has that generation.
    pub fn machine(&self) -> Option<Machine> {
        let known = Known { halt: Some(self.fork.call), ..self.known.clone() };
        let mut retrace = Retrace::new(self.cell.clone(), known);
        let mut events = self.events.iter();
        while !matches!(retrace.machine().state, State::Halted) || retrace.overdue().is_some() {
            retrace.step(&events.next()?.1).ok()?;
        }
        Some(retrace.into_machine())
    }

    pub fn recording(&self) -> Recording {
        Recording::new(&self.events, Ignore::new(&self.fork.ignore).unwrap_or_default())
    }

    /// Those of [`Prefix::calls`] that came before the fork.
    pub fn earlier_calls(&self) -> impl Iterator<Item = &ToolAdmitted> {
        self.calls().into_iter().filter(|admitted| admitted.call < self.fork.call)
    }

    /// The tool calls that ran in the session of the fork, be it before the fork or after, those of a source's own source first.
    pub fn calls(&self) -> Vec<&ToolAdmitted> {
        let mut calls: Vec<_> = self.known.prefix.iter().flat_map(|older| older.earlier_calls()).collect();
        for (_, event) in &self.events {
            match event {
                Event::ToolAdmitted(admitted) if admitted.name != RESTART_TOOL => calls.push(admitted),
                Event::ToolFinished(finished) if finished.result.end == ToolEnd::Crashed => drop(calls.pop()),
                Event::SessionReset(reset) if reset.call < self.fork.call => calls.clear(),
                Event::SessionReset(_) => break,
                _ => {}
            }
        }
        calls
    }
}

impl Machine {
    /// Starts an outside program as the source started it. The proxy answers what it asked there before the fork.
    pub(super) fn restart_from(&mut self, prefix: &Prefix) -> Result<(), String> {
        let mut source = Retrace::new(prefix.cell.clone(), prefix.known.clone());
        let mut events = prefix.events.iter();
        while !matches!(source.machine().state, State::Hosting) {
            let next = events.next().and_then(|(_, event)| source.step(event).ok());
            next.ok_or("the source's program never started")?;
        }
        let source = source.into_machine();
        let first = |machine: &Self| machine.environment().and_then(|ready| ready.workspace);
        if first(self) != first(&source) {
            return Err("the workspace that was rebuilt is not the source's".into());
        }
        self.agent.system = source.agent.system;
        self.agent.input = source.agent.input;
        self.ledger = source.ledger.forked(self.cell.setup.limits, &self.cell.setup.model);
        self.begin_hosting();
        Ok(())
    }

    /// Takes over from the source, in an environment that has been brought to the same state.
    pub(super) fn inherit(&mut self, prefix: &Arc<Prefix>) -> Result<(), String> {
        let source = prefix.machine().ok_or("the source has no such generation")?;
        let (first, rebuilt) = self.environment().map_or((None, None), |ready| (ready.workspace, ready.rebuilt));
        if first != source.environment().and_then(|ready| ready.workspace) || rebuilt != prefix.fork.workspace {
            return Err("the workspace that was rebuilt is not the source's".into());
        }
        let setup = self.cell.setup.clone();
        let mut messages = source.agent.conversation.messages();
        // A prompt that the study has not changed is as the source's intervention or fork left it.
        if self.agent.system == prefix.cell.system() {
            self.agent.system.clone_from(&source.agent.system);
        }
        if self.agent.input == prefix.cell.input() {
            self.agent.input.clone_from(&source.agent.input);
        }
        self.agent.trajectory = self.agent.trajectory.take().and(source.agent.trajectory);
        for edit in &prefix.fork.edits {
            match edit.of {
                Edited::System => self.agent.system.clone_from(&edit.text),
                Edited::Input => self.agent.input.clone_from(&edit.text),
                Edited::Result(call) => {
                    // The results that are pending are those of the calls just before the fork, in order.
                    let back = prefix
                        .fork
                        .call
                        .checked_sub(call)
                        .filter(|&back| back > 0)
                        .ok_or("the edited call comes after the fork")?;
                    let back = usize::try_from(back).unwrap_or(usize::MAX);
                    for list in std::iter::once(&mut messages).chain(&mut self.agent.trajectory) {
                        let results = list.iter_mut().rev().map_while(|message| match message {
                            Message::Tool { content, .. } => Some(content),
                            _ => None,
                        });
                        *{ results }.nth(back - 1).ok_or("the edited call has no result")? = edit.text.clone();
                    }
                }
                Edited::Field { .. } => return Err("only an outside program's requests have fields to edit".into()),
            }
        }
        if let Some(Message::User { content }) = messages.first_mut() {
            // What follows the input is the note on the budget.
            *content = self.agent.input.clone() + content.strip_prefix(&source.agent.input).unwrap_or_default();
        }
        let old = &source.cell.setup.model;
        let new = &setup.model;
        self.open_conversation();
        for mut message in messages {
            if let Message::Assistant { carried, .. } = &mut message
                && (old.api, &old.model) != (new.api, &new.model)
            {
                *carried = Carried::default();
            }
            self.agent.conversation.push(message);
        }
        self.counts.take_over(&source.counts, &old.name, &new.name);
        self.ledger = source.ledger.forked(setup.limits, new);
        self.tools.take_over(source.tools);
        self.prepare_generation();
        Ok(())
    }
}
