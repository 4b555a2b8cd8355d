//! A cell's attempts as steps, whatever its origin. `show`, `query`, `export` and `view` all read these.

mod earlier;
mod executed;
mod ledger;
mod logged;
mod observed;

use std::{collections::HashMap, ops::Range};

use serde::Serialize;

use sealrun_core::{
    Result,
    event::{GenerationLogged, PictureFile, Role, SampleEvent},
    plan::{CellId, Message, ToolCall},
    text,
    verify::{CellResult, VerifiedRun},
    wire::{Gallery, Reply, Stop},
};

#[derive(Debug, Serialize)]
pub struct Transcript {
    pub cell: CellId,
    /// Its coordinates in words.
    pub title: String,
    pub status: &'static str,
    /// What every attempt begins with.
    pub opening: Vec<Step>,
    pub attempts: Vec<Attempt>,
    pub target: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Attempt {
    pub number: u32,
    /// No agent ran.
    pub rescores: bool,
    pub steps: Vec<Step>,
    /// The books at its end.
    pub meters: Vec<Meter>,
    /// What it goes on from. Only [`Transcript::whole`] gives it.
    pub earlier: Vec<Earlier>,
    #[serde(skip)]
    pub calls: Vec<Call>,
    /// The latest call with each id, and the calls of the latest reply.
    #[serde(skip)]
    pending: (HashMap<String, usize>, Range<usize>),
}

/// Steps of another journal.
#[derive(Debug, Clone, Serialize)]
pub struct Earlier {
    pub title: String,
    /// They are of the run that this one builds on, and not of an earlier attempt.
    pub is_source: bool,
    pub steps: Vec<Step>,
    pub meters: Vec<Meter>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Meter {
    pub name: String,
    pub used: f64,
    pub limit: Option<f64>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Step {
    /// The event that it comes from.
    pub seq: u64,
    /// It is that event itself, and not a message within it.
    pub numbered: bool,
    pub kind: Kind,
    pub heading: String,
    pub text: String,
    /// Each meter's reading after it.
    pub used: Vec<f64>,
    pub mark: Option<Mark>,
    /// As `data:` addresses.
    pub images: Vec<String>,
    #[serde(skip)]
    pub said: Option<Said>,
    #[serde(skip)]
    pub topic: Option<Topic>,
}

/// What a step shows of the episode's end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    /// The changes to the workspace, as a unified diff.
    Changes,
    /// What the tests or a scorer have printed.
    Tests,
    /// Why the harness has ended the episode or has failed it.
    Ending,
}

/// Why a step is not the agent's own conversation as it happened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    /// It is said to a judge, or by one.
    Judge,
    /// The same for an intervention's model.
    Intervention,
    /// The same for a simulated user.
    User,
    /// It asks for a summary, or is one.
    Summary,
    /// A fork takes it over from its source.
    Inherited,
    /// A fork put it in the place of the true text.
    Injected,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    System,
    User,
    Assistant,
    Tool,
    Denial,
    Reset,
    Diff,
    Score,
    Failure,
    Note,
}

/// A step's part in the conversation. The result of a [`Call`] is with that call instead.
#[derive(Debug, Clone)]
pub enum Said {
    Message {
        role: Role,
        text: String,
        calls: Vec<ToolCall>,
        answers: String,
    },
    /// With its phase, and the indexes of its calls.
    Generation(Box<GenerationLogged>, &'static str, Range<usize>),
}

/// A call to a tool, and what became of it.
#[derive(Debug)]
pub struct Call {
    /// The event that asks for it.
    pub seq: u64,
    pub asked: ToolCall,
    /// A tool's end, `denied`, or `observed` for a result that was only seen in a conversation.
    pub outcome: Option<&'static str>,
    /// The result, or why it was denied.
    pub output: String,
    /// The event that has that.
    pub output_seq: u64,
}

impl Call {
    fn new(seq: u64, asked: ToolCall) -> Self {
        Self { seq, asked, outcome: None, output: String::new(), output_seq: seq }
    }
}

impl Mark {
    fn of_phase(phase: &str) -> Option<Self> {
        match phase {
            "judge" => Some(Self::Judge),
            "intervention" => Some(Self::Intervention),
            "user" => Some(Self::User),
            "summary" => Some(Self::Summary),
            _ => None,
        }
    }
}

impl Transcript {
    /// That of the cell at this index.
    pub fn of(run: &VerifiedRun, n: usize) -> Result<Self> {
        match run.samples() {
            Some(samples) => logged::transcript(run, samples, n),
            None => earlier::with_reused_work(run, run.cell(n)),
        }
    }

    /// The cell's own attempts, with nothing of another run's.
    pub(crate) fn of_own_attempts(run: &VerifiedRun, result: CellResult) -> Result<Self> {
        executed::transcript(run, result)
    }

    /// The same for a reader, with the steps that each attempt goes on from.
    pub fn whole(run: &VerifiedRun, n: usize) -> Result<Self> {
        if run.samples().is_some() {
            return Self::of(run, n);
        }
        let mut transcript = executed::transcript(run, run.cell(n))?;
        earlier::add(run, run.cell(n), &mut transcript).map(|()| transcript)
    }

    /// Adds an imported sample's pictures, which are in the originals only.
    pub fn with_images(mut self, run: &VerifiedRun, n: usize) -> Result<Self> {
        let images = run.sample_images(n)?;
        let last = run.journals_at(n).pop().filter(|_| !images.is_empty());
        let Some((journal, attempt)) = last.zip(self.attempts.last_mut()) else { return Ok(self) };
        let events = run.sample_events(&journal)?;
        for (event, image) in images {
            let seq = events.get(event).map(|(seq, _)| *seq);
            let step = attempt.steps.iter_mut().find(|step| Some(step.seq) == seq);
            step.into_iter().for_each(|step| step.images.push(image.clone()));
        }
        Ok(self)
    }

    /// Every step, of every attempt and of what those go on from.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        let earlier = self.attempts.iter().flat_map(|attempt| &attempt.earlier).flat_map(|part| &part.steps);
        self.opening.iter().chain(self.attempts.iter().flat_map(|attempt| &attempt.steps)).chain(earlier)
    }
}

impl Step {
    fn new(seq: u64, kind: Kind, heading: impl Into<String>, text: impl Into<String>) -> Self {
        let heading = heading.into();
        let text = text.into();
        Self {
            seq,
            numbered: true,
            kind,
            heading,
            text,
            used: Vec::new(),
            mark: None,
            images: Vec::new(),
            said: None,
            topic: None,
        }
    }

    /// A message within an event. `prefix` says where it is from.
    fn told(seq: u64, prefix: &str, role: Role, (text, calls, answers): (&str, &[ToolCall], &str)) -> Self {
        let kind = match role {
            Role::System => Kind::System,
            Role::User => Kind::User,
            Role::Assistant => Kind::Assistant,
            Role::Tool => Kind::Tool,
        };
        let said = Said::Message { role, text: text.into(), calls: calls.into(), answers: answers.into() };
        let shown = if calls.is_empty() { text.into() } else { with_calls(text, calls) };
        Self { numbered: false, said: Some(said), ..Self::new(seq, kind, format!("{prefix}{role}"), shown) }
    }

    fn system(seq: u64, text: &str) -> Self {
        Self::told(seq, "", Role::System, (text, &[], ""))
    }

    fn message(seq: u64, prefix: &str, message: &Message) -> Self {
        match message {
            Message::User { content, .. } => Self::told(seq, prefix, Role::User, (content, &[], "")),
            Message::Assistant { content, calls, .. } => Self::told(seq, prefix, Role::Assistant, (content, calls, "")),
            Message::Tool { id, content, .. } => Self::told(seq, prefix, Role::Tool, (content, &[], id)),
        }
    }

    /// Adds the message's pictures. A terminal shows only its heading and its text, so the heading counts them.
    fn with_pictures(mut self, message: &Message, gallery: &Gallery) -> Self {
        let pictures = message.pictures();
        self.images = pictures.iter().filter_map(|picture| gallery.get(picture)).map(PictureFile::address).collect();
        if !pictures.is_empty() {
            self.heading += &format!(", with {}", text::count(pictures.len(), "image"));
        }
        self
    }

    fn headed(self, heading: impl Into<String>) -> Self {
        Self { heading: heading.into(), ..self }
    }

    /// Says so in its heading too, which is all that a terminal shows.
    fn marked(mut self, mark: Mark) -> Self {
        self.set_mark(mark);
        self
    }

    fn set_mark(&mut self, mark: Mark) {
        let heading = &self.heading;
        self.heading = match mark {
            Mark::Judge => format!("to the judge: {heading}"),
            Mark::Intervention => format!("to the intervention's model: {heading}"),
            Mark::User => format!("to the simulated user: {heading}"),
            Mark::Summary => format!("for a summary: {heading}"),
            Mark::Inherited => format!("inherited: {heading}"),
            Mark::Injected => format!("replaced: {heading} (injected by a fork)"),
        };
        self.mark = Some(mark);
    }
}

impl Attempt {
    /// The steps of a logged sample, from its events with their `seq`.
    pub(crate) fn of_sample(number: u32, events: impl Iterator<Item = (u64, SampleEvent)>) -> Self {
        let mut attempt = Self { number, ..Self::default() };
        events.for_each(|(seq, event)| logged::step(seq, event, &mut attempt));
        attempt
    }

    fn add(&mut self, seq: u64, kind: Kind, heading: impl Into<String>, text: impl Into<String>) {
        self.steps.push(Step::new(seq, kind, heading, text));
    }

    /// Gives the latest step its topic.
    fn set_topic(&mut self, topic: Option<Topic>) {
        if let Some(step) = self.steps.last_mut() {
            step.topic = topic;
        }
    }

    /// Adds a reply, or the lack of one, and takes note of its calls.
    fn generation(&mut self, seq: u64, heading: String, phase: &'static str, mut it: GenerationLogged) {
        let reasoning =
            if it.reasoning.is_empty() { String::new() } else { format!("(reasoning) {}\n\n", it.reasoning) };
        let text = [reasoning + &with_calls(&it.text, &it.calls), it.error.clone().unwrap_or_default()];
        let kind = match phase {
            _ if it.error.is_some() => Kind::Failure,
            "judge" => Kind::Score,
            _ => Kind::Assistant,
        };
        let first = self.calls.len();
        for asked in std::mem::take(&mut it.calls) {
            self.pending.0.insert(asked.id.clone(), self.calls.len());
            self.calls.push(Call::new(seq, asked));
        }
        self.pending.1 = first..self.calls.len();
        let said = Some(Said::Generation(Box::new(it), phase, self.pending.1.clone()));
        let mark = Mark::of_phase(phase);
        let heading = if mark.is_some() {
            heading.replacen("assistant", if mark == Some(Mark::User) { "simulated user" } else { phase }, 1)
        } else {
            heading
        };
        self.steps.push(Step { said, mark, ..Step::new(seq, kind, heading, joined(text)) });
    }

    /// A reply that an earlier attempt has paid for. Its usage is shown there, so that sums count it once.
    fn reused_generation(&mut self, seq: u64, heading: String, it: GenerationLogged) {
        let heading = heading + ", reused from an earlier attempt";
        self.generation(seq, heading, "reused", GenerationLogged { usage: None, ..it });
    }

    /// The index of the call with this id.
    fn answered(&self, id: &str) -> Option<usize> {
        self.pending.0.get(id).copied().filter(|_| !id.is_empty())
    }

    /// The index of the call that an event is about. One that no reply asked for is added.
    fn call(&mut self, seq: u64, asked: ToolCall) -> usize {
        let is_open = |&n: &usize| self.calls[n].outcome.is_none();
        let by_name = || self.pending.1.clone().filter(is_open).find(|&n| self.calls[n].asked.name == asked.name);
        let known = self.answered(&asked.id).filter(is_open).or_else(by_name);
        known.unwrap_or_else(|| {
            self.calls.push(Call::new(seq, asked));
            self.calls.len() - 1
        })
    }

    fn settle(&mut self, call: usize, seq: u64, outcome: &'static str, output: impl Into<String>) {
        self.calls[call].output_seq = seq;
        self.calls[call].outcome = Some(outcome);
        self.calls[call].output = output.into();
    }

    /// Adds a message. If it answers a call that has no result yet, it is that call's.
    fn tell(&mut self, mut step: Step) {
        if let Some(Said::Message { role: Role::Tool, text, answers, .. }) = &step.said
            && let Some(call) = self.answered(answers)
        {
            if self.calls[call].outcome.is_none() {
                self.settle(call, step.seq, "observed", text);
            }
            step.said = None;
        }
        self.steps.push(step);
    }

    /// Gives the steps that have none yet these readings.
    fn read_meters(&mut self, used: &[f64]) {
        self.steps.iter_mut().rev().take_while(|step| step.used.is_empty()).for_each(|step| step.used = used.into());
    }
}

/// The parts that aren't blank, each on its own lines.
fn joined(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.trim().is_empty()).collect::<Vec<_>>().join("\n")
}

fn with_calls(text: &str, calls: &[ToolCall]) -> String {
    joined([text.to_owned()].into_iter().chain(calls.iter().map(|call| format!("→ {} {}", call.name, call.arguments))))
}

/// A reply's heading, and the reply as a log would have it.
fn of_reply(reply: Reply, elapsed_ms: u64) -> (String, GenerationLogged) {
    let Reply { model, text, reasoning, calls, usage, stop, stop_reason, .. } = reply;
    let seconds = elapsed_ms as f64 / 1e3;
    let stop = match stop {
        Stop::End => "end",
        Stop::Cut => "cut",
        Stop::Refused => "refused",
        _ => &stop_reason,
    };
    let heading =
        format!("assistant: {} tokens for {} of input, at {seconds:.1} s", usage.output_tokens, usage.input_tokens);
    let model = model.unwrap_or_default();
    let stop = stop.into();
    let usage = Some(usage);
    (heading, GenerationLogged { model, text, reasoning, calls, stop, usage, ..GenerationLogged::default() })
}

fn failed(error: String) -> GenerationLogged {
    GenerationLogged { error: Some(error), ..GenerationLogged::default() }
}
