//! The steps of an episode's journal, as the model saw them.

use std::ops::ControlFlow;

use serde_json::Value;

use super::{Attempt, Kind, Mark, Said, Step, Topic, Transcript, failed, ledger, observed::Observer, of_reply};
use sealrun_core::{
    Result,
    episode::{Effect, Machine, Retrace},
    event::{
        Event, GenerationFinished, GenerationLogged, GenerationStarted, Phase, Response, ScorerFinished, TestReport,
        ToolEnd, Totals,
    },
    journal::{Digest, Payload},
    json,
    plan::{Cell, Edited, Fork, Message, ToolCall},
    text::count,
    verify::{self, CellResult, VerifiedRun},
    wire::{Gallery, Reading},
};

const MASKED: &str = " (a secret was masked)";

pub fn transcript(run: &VerifiedRun, result: CellResult) -> Result<Transcript> {
    let cell = result.cell;
    let setup = &result.cell.setup;
    let settings: String = setup.settings.iter().map(|(name, value)| format!(", {name} {}", value.get())).collect();
    let system = Some(cell.system()).filter(|system| !system.is_empty()).map(|system| Step::system(0, &system));
    let gallery = opening_pictures(run, result)?;
    let shown = |prefix, message| Step::message(0, prefix, message).with_pictures(message, &gallery);
    let examples = setup.messages.iter().map(|example| shown("example: ", example));
    let given = cell.task.messages.iter().map(|given| shown("given: ", given));
    let instructions = cell.texts.as_ref().and_then(|texts| texts.user.as_ref());
    let instructions = instructions.map(|prompt| Step { said: None, ..Step::system(0, prompt).marked(Mark::User) });
    Ok(Transcript {
        cell: cell.id,
        title: format!(
            "task {}, model {}, arm {}, seed {}{settings}",
            cell.task.id, setup.model.name, setup.arm, cell.seed
        ),
        status: result.status_word(),
        opening: system.into_iter().chain(examples).chain(given).chain(instructions).collect(),
        attempts: result.attempts.iter().map(|it| attempt(run, cell, it)).collect::<Result<_>>()?,
        target: run
            .targets()
            .exact(cell.task.target)
            .filter(|it| **it != Value::Null)
            .map(json::plain)
            .unwrap_or_default(),
    })
}

/// The pictures of the messages before the task's input.
fn opening_pictures(run: &VerifiedRun, result: CellResult) -> Result<Gallery> {
    let cell = result.cell;
    let mut gallery = Gallery::default();
    let has_any = cell.setup.messages.iter().chain(&cell.task.messages).any(|message| !message.pictures().is_empty());
    for attempt in result.attempts.iter().filter(|_| has_any) {
        run.visit_events(cell, attempt, |_, event| {
            if let Event::EnvironmentReady(ready) = event {
                gallery.add(&ready.pictures);
            }
            ControlFlow::Break(())
        })?;
    }
    Ok(gallery)
}

struct Follower<'a> {
    out: Attempt,
    /// The model that was asked last, the phase and the cap.
    asked: (String, Phase, u64),
    /// What the machine makes of the response that it is about to take.
    reading: Option<Reading>,
    /// The call that was admitted last: its number and its index.
    running: Option<(u64, usize)>,
    /// The fork, if the next request is its first, which holds all that was said before it.
    inherits: Option<&'a Fork>,
    /// The texts that its sources' own forks put in the place of others.
    older_edits: Vec<&'a str>,
}

fn attempt(run: &VerifiedRun, cell: &Cell, attempt: &verify::Attempt) -> Result<Attempt> {
    let (_, began, known) = run.began(cell, attempt);
    let end = attempt.episode.totals();
    let mut retrace = Retrace::new(began, known);
    let gauges = ledger::gauges(cell, &end);
    let meters = gauges.iter().map(|gauge| gauge.meter(&end)).collect();
    let out = Attempt { number: attempt.number, rescores: attempt.rescores, meters, ..Attempt::default() };
    let asked = (String::new(), Phase::Work, 0);
    let inherits = run.plan().fork();
    let older = std::iter::successors(run.source(), |source| source.source()).filter_map(|source| source.plan().fork());
    let older_edits = older.flat_map(|fork| &fork.edits).map(|edit| edit.text.as_str()).collect();
    let mut follower = Follower { out, asked, reading: None, running: None, inherits, older_edits };
    let mut observer = Observer::new(run.rules(), run.plan().fork());
    for (seq, event) in run.events(cell, attempt)? {
        let before = retrace.machine().settled_totals().billed().cost_nanos;
        let known = follower.out.steps.len();
        if let Event::GenerationFinished(finished) = &event {
            follower.reading = retrace.machine().read(&finished.response);
        }
        // The run is verified, so the machine agrees with every event.
        let _ = retrace.step(&event);
        observer.step(seq, &event, &mut follower.out);
        follower.step(seq, &event, retrace.machine());
        let totals = &retrace.machine().settled_totals();
        if let Some(Step { said: Some(Said::Generation(it, ..)), .. }) = follower.out.steps[known..].last_mut() {
            it.cost_nanos = totals.billed().cost_nanos.checked_sub(before).filter(|&cost| cost > 0);
        }
        // An attempt that only scores has the books of the work, which its machine never saw.
        let totals = if attempt.rescores { &Totals { judge_usage: totals.judge_usage, ..end } } else { totals };
        follower.out.read_meters(&gauges.iter().map(|gauge| gauge.used(totals)).collect::<Vec<_>>());
    }
    Ok(follower.out)
}

impl Follower<'_> {
    fn request(&mut self, seq: u64, started: &GenerationStarted, machine: &Machine) {
        let fork = self.inherits.take_if(|_| started.phase.is_agents());
        let cap = started.reserved.output_tokens;
        let inherits = fork.is_some();
        if let Effect::Generate(request) = machine.effect() {
            self.asked = (request.model.name.clone(), started.phase, cap);
        }
        if inherits && machine.system() != machine.cell().system() {
            let step = Step::system(seq, machine.system()).headed("system, from here on");
            let is_edited = fork.iter().flat_map(|fork| &fork.edits).any(|edit| edit.of == Edited::System);
            self.out.steps.push(if is_edited { step.marked(Mark::Injected) } else { step });
        }
        let is_new = |told: &&Message| started.r#try == 1 && (inherits || !matches!(told, Message::Assistant { .. }));
        let all: Vec<_> = machine.told().iter().filter(is_new).collect();
        let edited = fork.map(|fork| edited_messages(fork, &all)).unwrap_or_default();
        for (n, told) in all.into_iter().enumerate() {
            let mut step = Step::message(seq, "", told).with_pictures(told, machine.gallery());
            // The note on the budget may follow an edit's text.
            let has_older_edit = self.older_edits.iter().any(|text| !text.is_empty() && step.text.starts_with(text));
            let mark = match inherits {
                true if edited.contains(&n) => Some(Mark::Injected),
                true => Some(Mark::Inherited),
                false => Mark::of_phase(started.phase.as_str()),
            };
            mark.into_iter().for_each(|mark| step.set_mark(mark));
            if mark == Some(Mark::Inherited) && has_older_edit && step.kind != Kind::Assistant {
                step.heading += " (injected by an earlier fork)";
            }
            let is_result = matches!(told, Message::Tool { .. }) && !inherits;
            step.said = step.said.filter(|_| !is_result && started.phase.is_agents());
            self.out.steps.push(step);
        }
        let again = if started.r#try > 1 { format!(", try {}", started.r#try) } else { String::new() };
        let left = machine.ledger().tokens_left();
        self.out.add(seq, Kind::Note, format!("request: cap {cap} of {left} {} tokens left{again}", started.phase), "");
    }

    fn response(&mut self, seq: u64, finished: &GenerationFinished) {
        let (model, phase, cap) = self.asked.clone();
        let none = |cause: String| (format!("no reply: the reservation is {}", finished.settlement), failed(cause));
        let (heading, it) = match (self.reading.take(), &finished.response) {
            (Some(Reading::Reply(found)), _) => of_reply(*found, finished.elapsed_ms),
            (Some(Reading::Trouble(failure)), _) => none(failure.cause),
            (None, Response::Cancelled { confirmed }) => {
                none(format!("cancelled at the deadline, {}", if *confirmed { "confirmed" } else { "unconfirmed" }))
            }
            (None, _) => none("the run died while it waited".into()),
        };
        let heading = heading + if finished.masked { MASKED } else { "" };
        let it = GenerationLogged { model, cap: Some(cap), usage: finished.usage, ..it };
        match finished.reused {
            true => self.out.reused_generation(seq, heading, it),
            false => self.out.generation(seq, heading, phase.as_str(), it),
        }
    }

    fn settle(&mut self, seq: u64, outcome: &'static str, output: &str) {
        self.running.iter().for_each(|&(_, call)| self.out.settle(call, seq, outcome, output));
    }

    fn step(&mut self, seq: u64, event: &Event, machine: &Machine) {
        let asked = |name: &str, arguments: &str| ToolCall {
            id: String::new(),
            name: machine.offered_name(name).into(),
            arguments: arguments.into(),
        };
        let (kind, heading, text): (_, String, String) = match event {
            Event::GenerationStarted(started) => return self.request(seq, started, machine),
            Event::GenerationFinished(finished) => return self.response(seq, finished),
            Event::ToolAdmitted(admitted) => {
                if self.running.is_none_or(|(call, _)| call != admitted.call) {
                    self.running =
                        Some((admitted.call, self.out.call(seq, asked(&admitted.name, &admitted.arguments.text()))));
                }
                // Our own agent's arguments are shown with its reply.
                let arguments = machine.cell().setup.agent.as_ref().map(|_| admitted.arguments.text());
                (Kind::Note, format!("admitted: {}", admitted.name), arguments.unwrap_or_default().into())
            }
            Event::ToolDenied(denied) => {
                let call = self.out.call(seq, asked(&denied.name, ""));
                self.out.settle(call, seq, "denied", denied.reason.as_str());
                let charged = if denied.charged { ", charged" } else { "" };
                (Kind::Denial, format!("denied: {} ({}){charged}", denied.name, denied.reason), String::new())
            }
            Event::ToolFinished(finished) => {
                let result = &finished.result;
                self.settle(seq, result.end.as_str(), &result.output.text());
                // A result that the model saw is shown with the next request.
                let seen = matches!(machine.effect(), Effect::Ready { .. } | Effect::Tool { .. });
                let text = if seen && result.end != ToolEnd::Crashed { "".into() } else { result.output.text() };
                let mut notes = if result.masked { MASKED } else { "" }.to_owned();
                if result.refused_generations > 0 {
                    notes += &format!(" (its server was refused {})", count(result.refused_generations, "generation"));
                }
                let heading =
                    format!("tool finished: {}, at {:.1} s{notes}", result.end, finished.elapsed_ms as f64 / 1e3);
                (if text.is_empty() { Kind::Note } else { Kind::Tool }, heading, text.into())
            }
            Event::SessionReset(reset) => {
                let begins = format!("session {} begins", reset.session);
                self.settle(seq, ToolEnd::Ok.as_str(), &begins);
                let trees = reset
                    .before
                    .zip(reset.after)
                    .map(|(before, after)| format!(": workspace {before:.12} → {after:.12}"));
                (Kind::Reset, begins + &trees.unwrap_or_default(), String::new())
            }
            Event::Scored(scored) => {
                let heading = |(name, value)| format!("score: {name} = {value}");
                let read = scored.extracted.as_ref().map(|found| match &found.answer {
                    Some(answer) => format!("read as: {answer}"),
                    None => "no answer was found".into(),
                });
                let read = read.unwrap_or_default();
                return scored.scores.iter().for_each(|score| self.out.add(seq, Kind::Score, heading(score), &*read));
            }
            event => match plain(event, machine) {
                Some(step) => step,
                None => return,
            },
        };
        self.out.add(seq, kind, heading, text);
        self.out.set_topic(topic(event));
    }
}

fn topic(event: &Event) -> Option<Topic> {
    match event {
        Event::WorkspaceSaved(_) => Some(Topic::Changes),
        Event::ScorerFinished(_) => Some(Topic::Tests),
        Event::StateRead(read) if read.tests.is_some() => Some(Topic::Tests),
        Event::ScoringFailed(_) | Event::EpisodeEnded(_) => Some(Topic::Ending),
        _ => None,
    }
}

/// The indexes of the messages that a fork replaces. The last result is that of the call just before the fork.
fn edited_messages(fork: &Fork, messages: &[&Message]) -> Vec<usize> {
    let results = || (0..messages.len()).rev().filter(|&n| matches!(messages[n], Message::Tool { .. }));
    let index = |of: &Edited| match of {
        Edited::Input => Some(0),
        Edited::Result(call) => results().nth(fork.call.checked_sub(call + 1)? as usize),
        _ => None,
    };
    fork.edits.iter().filter_map(|edit| index(&edit.of)).collect()
}

/// An event that is no part of the conversation: its kind, its heading and its text.
fn plain(event: &Event, machine: &Machine) -> Option<(Kind, String, String)> {
    Some(match event {
        Event::EnvironmentReady(ready) => {
            let workspace = ready.workspace.map(|tree| format!("workspace {tree:.12}"));
            let servers = ready.servers.keys().map(|name| format!("MCP server {name}"));
            let models = ready.models.keys().map(|name| format!("model {name}"));
            let observed = ready
                .observed
                .as_ref()
                .map(|result| format!("observed {}", result.stdout.text().trim().lines().last().unwrap_or_default()));
            let images = ready.images.iter().map(|id| format!("container image {id:.12}"));
            let pictures = (!ready.pictures.is_empty()).then(|| count(ready.pictures.len(), "picture"));
            let parts: Vec<_> = workspace
                .into_iter()
                .chain(images)
                .chain(pictures)
                .chain(observed)
                .chain(servers)
                .chain(models)
                .collect();
            let printed = ready.setup.as_ref().map(|done| done.output.text()).unwrap_or_default();
            (Kind::Note, format!("ready: {}", parts.join(", ")), printed.into())
        }
        Event::InterventionFinished(done) => {
            (Kind::Note, format!("intervention ran: {}", done.result.end), done.result.stderr.text().into())
        }
        Event::Intervened(change) => {
            let patch = [("-", &change.removed), ("+", &change.inserted)]
                .into_iter()
                .flat_map(|(sign, text)| text.text().lines().map(|line| format!("{sign}{line}\n")).collect::<Vec<_>>());
            let on = json::plain(&json::to_value(&change.on));
            let at = change.at;
            let heading =
                format!("intervened on the {on} at byte {at}: state {:.12} → {:.12}", change.before, change.after);
            (Kind::Diff, heading, patch.collect())
        }
        Event::ProgramStarted(_) => (Kind::Note, "program started".into(), String::new()),
        Event::ProgramFinished(done) => {
            let kept = done.artifacts.iter().map(|(path, file)| match machine.cell().setup.agent {
                Some(_) => format!("{path}: {}\n", file.text()),
                None => format!("artifact {path}: blobs/{}\n", Digest::of(file.bytes())),
            });
            let text = [done.result.stdout.text().into(), done.result.stderr.text().into()].into_iter().chain(kept);
            let heading = format!("program finished: {}, at {:.1} s", done.result.end, done.elapsed_ms as f64 / 1e3);
            (Kind::Note, heading, text.collect())
        }
        Event::WorkspaceSaved(saved) => {
            let omitted =
                (saved.omitted > 0).then(|| format!(", without {} too large to store", count(saved.omitted, "change")));
            (
                Kind::Diff,
                format!("final workspace {:.12}{}", saved.tree, omitted.unwrap_or_default()),
                saved.diff.text().into(),
            )
        }
        Event::ScorerFinished(ScorerFinished { scorer, result, tests, .. }) => {
            let tests = tests.as_ref().map(describe_tests).unwrap_or_default();
            let text = tests + &result.stdout.text() + &result.stderr.text();
            (Kind::Note, format!("scorer {scorer} ran: {}", result.end), text)
        }
        Event::Compacted(compacted) => {
            let heading = format!("compacted by {}: {}", compacted.by, count(compacted.messages, "message"));
            (Kind::Reset, heading, compacted.cause.clone())
        }
        Event::StateRead(read) => {
            let of_tools = read.tools.iter().map(|(name, result)| format!("{name}: {}\n", result.output.text()));
            let of_tests =
                read.tests.iter().map(|tests| [&tests.result.stdout, &tests.result.stderr].map(Payload::text).concat());
            let heading = if read.tests.is_some() { "the task's tests ran" } else { "final state" };
            (Kind::Note, heading.into(), of_tools.chain(of_tests).collect())
        }
        Event::ModelChanged(change) => {
            (Kind::Note, format!("model {} goes on as {}", change.model, change.id), String::new())
        }
        Event::TornDown(done) => {
            (Kind::Note, format!("teardown: {}", done.result.end), done.result.output.text().into())
        }
        Event::ReportStarted(report) => {
            (Kind::Denial, format!("report phase: `{}` ran out", report.limit), String::new())
        }
        Event::Outcome(outcome) => (Kind::Score, format!("outcome: {}", outcome.status), outcome.reason.clone()),
        Event::ScoringFailed(failed) => {
            (Kind::Failure, format!("scorer failed: {}", failed.scorer), failed.error.clone())
        }
        Event::EpisodeEnded(ended) if !ended.status.is_scored() => {
            (Kind::Failure, format!("failure: {}", ended.status), ended.reason.clone())
        }
        _ => return None,
    })
}

fn describe_tests(report: &TestReport) -> String {
    let cases = report.cases().unwrap_or_default();
    let passed = cases.iter().filter(|case| case.passed).count();
    let undone: String = report.undone.iter().map(|path| format!("undid the change to {path}\n")).collect();
    format!("{undone}{passed} of {} passed\n", count(cases.len(), "reported test"))
}
