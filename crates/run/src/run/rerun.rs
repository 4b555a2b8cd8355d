//! Replays that run something: a recorded program, or a study's tools and scorers. Neither calls a model.
//!
//! What is run is what the user names, and never a command from the evidence.

use std::{collections::HashMap, num::NonZeroU32, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::{refuse_on_host, world};
use crate::{
    process,
    proxy::{Arrival, Foreground, Playback, Proxy},
    study::Study,
    tools::{Environment, Toolbox, program_result},
};
use sealrun_analysis::{
    Verification,
    replay::{self, Divergence, Replay, json_diff, program},
};
use sealrun_core::verify::CellResult;
use sealrun_core::{
    Error, Result,
    episode::{Effect, Machine, Recorded, Recording, Retrace, ScorerRun, all_tools},
    event::{EnvironmentReady, Event, ProgramResult, StateRead, Status, ToolEnd, ToolResult},
    journal::Digest,
    json,
    plan::{Cell, CellId, Intervener, ScorerKind, ToolSpec},
    score::{reports::Reports, verdict},
    text,
    verify::{Attempt, VerifiedRun},
    wire::outside::Ignore,
};
use sealrun_store::secrets::mask::Masker;

/// How strictly a replay that runs something compares.
#[derive(Debug, Clone, Default)]
pub struct Matching {
    /// What may differ: each a preset's name, `field:PATH`, or a regular expression.
    pub ignore: Vec<String>,
    /// A program's standard output must be the recorded one too.
    pub same_output: bool,
}

impl Matching {
    fn rules(&self) -> Result<Ignore> {
        Ignore::new(&self.ignore).map_err(|cause| {
            Error::new(cause).hint("give uuid, temp, date, time, hex, field:PATH or a regular expression")
        })
    }
}

type Events = [(u64, Event)];

/// Runs `command` against the answers that the outside program of `cell` got. With `aside`, its standard output is shown on
/// standard error. Evidence that is wrong is not replayed.
pub async fn replay_program(
    verification: &Verification,
    cell: CellId,
    command: &[String],
    matching: &Matching,
    aside: bool,
) -> Result<Replay> {
    matching.rules()?;
    let Some(run) = verification.run() else { return replay::replay(verification) };
    let result = run.cells().find(|result| result.cell.id == cell && result.cell.setup.agent.is_some());
    let found =
        result.and_then(|result| Some((result.cell, result.attempts.iter().rfind(|attempt| !attempt.rescores)?)));
    let (cell, attempt) = found.ok_or_else(|| {
        Error::new(format!("{} holds no recording of a program", run.path().display()))
            .hint("leave out the program to replay its own episodes")
    })?;
    let name = command.first().map_or("", String::as_str);
    process::find(name, ".".as_ref()).ok_or_else(|| {
        Error::new(format!("there is no program `{name}`")).hint("check its name, and that it is executable")
    })?;
    let launch = crate::study::Launch::of(command);
    let events = run.events(cell, attempt)?;
    let masker = Arc::new(Masker::new(launch.secrets()));
    let matching = &Matching { ignore: Ignore::rules_for(&events, &matching.ignore), ..*matching };
    let ignore = matching.rules()?;
    let mut playback = playback(cell, &events, &ignore);
    let mut proxy = Proxy::start(None, &playback.tools, masker.clone())
        .map_err(|error| Error::new(format!("the proxy can't listen: {error}")))?;
    proxy.also_accept(&launch.own_keys());
    // A program that was stopped at its limit is stopped there again.
    let was_stopped = attempt.status == Some(Status::TimeExhausted);
    let limit = cell.setup.limits.time_ms.filter(|_| was_stopped).map(Duration::from_millis);
    let foreground = Foreground {
        command: command.to_vec(),
        access: proxy.access.clone(),
        limit,
        aside,
        reaches_openai: false,
        reaches_anthropic: false,
    };
    let now = program_result(playback.serve(&mut proxy, foreground.run(masker.clone())).await, &masker);
    let mut comparer = Comparer { cell, attempt: attempt.number, ignore: &ignore, found: Vec::new() };
    let mut notes = Vec::from_iter(comparer.program(&playback, &events, &now, matching.same_output));
    notes.extend(caveats(&events, matching).map(String::from));
    if proxy.strangers() > 0 {
        let message = format!(
            "{} came without the proxy's key, and can't be recorded ones",
            text::count(proxy.strangers(), "call")
        );
        comparer.found.push(Divergence::new(cell, Some(attempt.number), 0, message, String::new()));
    }
    Ok(Replay { episodes: 1, ignored: matching.ignore.clone(), notes, ..Replay::new(verification, comparer.found) })
}

/// What a recording lacks of what its program met or did.
fn caveats(events: &Events, matching: &Matching) -> impl Iterator<Item = &'static str> {
    let caveat = |(_, event): &(u64, Event)| match event {
        Event::RequestFinished(it) if it.answer.masked => Some("a secret is masked in a recorded answer"),
        Event::ProgramFinished(it) if it.result.end == ToolEnd::Cancelled => {
            Some("the recorded program was stopped at its limit, so its exit status and output are not compared")
        }
        Event::ProgramFinished(it) if matching.same_output && it.result.cut_bytes > 0 => {
            Some("only the last 1 MiB of the output is recorded and compared")
        }
        _ => event.asked().filter(|(_, request)| request.masked).map(
            |_| "a secret is masked in a recorded request, which matches only if a variable holds that secret here too",
        ),
    };
    events.iter().filter_map(caveat).collect::<std::collections::BTreeSet<_>>().into_iter()
}

fn playback(cell: &Cell, events: &Events, ignore: &Ignore) -> Playback {
    let ready = events
        .iter()
        .find_map(|(_, event)| if let Event::EnvironmentReady(ready) = event { Some(ready) } else { None });
    let tools = all_tools(cell, ready.unwrap_or(&EnvironmentReady::default())).unwrap_or_default();
    Playback { recording: Recording::new(events, ignore.clone()), tools, strays: Default::default() }
}

/// The attempts with an outcome that a cell's result rests on, each after the run that has it. Those of a reused cell begin
/// with its source's.
fn attempts_behind<'a>(run: &'a VerifiedRun, result: CellResult<'a>) -> Vec<(&'a VerifiedRun, &'a Cell, &'a Attempt)> {
    fn all<'a>(
        run: &'a VerifiedRun,
        result: CellResult<'a>,
        follows: bool,
    ) -> Vec<(&'a VerifiedRun, &'a Cell, &'a Attempt)> {
        let earlier = run.work_of(result.cell).filter(|_| follows).map(|(source, theirs)| all(source, theirs, true));
        let own = result.attempts.iter().filter(|attempt| attempt.episode.has_outcome);
        earlier.into_iter().flatten().chain(own.map(|attempt| (run, result.cell, attempt))).collect()
    }
    all(run, result, run.source().is_none())
}

/// Runs the tools, the scorers and any outside agent of `study` on what each episode of the run asked of them, in fresh
/// sandboxes, and reports each result that is no longer the recorded one.
pub async fn rerun_tools(
    verification: &Verification,
    study: &Study,
    matching: &Matching,
    jobs: NonZeroU32,
) -> Result<Replay> {
    let (ignore, Some(run)) = (matching.rules()?, verification.run()) else { return replay::replay(verification) };
    refuse_on_host(study, verification, true)?;
    let attempts = run.cells().flat_map(|result| attempts_behind(&run, result));
    let own = |(holder, cell, attempt)| {
        let absent = || {
            study.error(
                &[],
                &format!("has no cell like {}", Cell::label(cell)),
                "name the study that the run was made from",
            )
        };
        Ok((cell, study.counterpart(cell).ok_or_else(absent)?, attempt, holder))
    };
    let attempts = attempts.map(own).collect::<Result<Vec<_>>>()?;
    let mut left = HashMap::<_, usize>::new();
    attempts.iter().for_each(|(cell, ..)| *left.entry(&cell.task.id).or_default() += 1);
    let toolbox = world::toolbox(study).await?;
    let rerun = |run| Rerun { run, toolbox: &toolbox, ignore: &ignore, same_output: matching.same_output };
    let episodes = stream::iter(&attempts)
        .map(|(cell, own, attempt, holder)| async move { rerun(*holder).episode(cell, own, attempt).await });
    let mut done = episodes.buffered(jobs.get() as usize);
    let mut divergences: Result<Vec<_>> = Ok(Vec::new());
    for (cell, ..) in &attempts {
        let found = done.next().await.unwrap_or(Ok(Vec::new()));
        divergences = divergences.and_then(|all| Ok([all, found?].concat()));
        if left.get_mut(&cell.task.id).is_some_and(|left| std::mem::replace(left, *left - 1) == 1) {
            toolbox.release(&cell.task).await;
        }
    }
    toolbox.close(false).await;
    let skipped = run.cells().filter(|result| result.episode().is_none_or(|episode| !episode.has_outcome)).count();
    let mut notes = vec!["the tools, the recorded command scorers and any outside agent were run again".to_owned()];
    notes.extend(
        (skipped > 0).then(|| format!("{} without an outcome, and not run again", text::count(skipped, "cell"))),
    );
    notes.extend(run.plan().rescores().then(|| "this is a rescore, so its agents' work is NOT among that".to_owned()));
    Ok(Replay {
        episodes: attempts.len() as u64,
        ignored: matching.ignore.clone(),
        notes,
        ..Replay::new(verification, divergences?)
    })
}

struct Comparer<'a> {
    cell: &'a Cell,
    attempt: u32,
    ignore: &'a Ignore,
    found: Vec<Divergence>,
}

impl Comparer<'_> {
    fn views(&self, sides: [Value; 2]) -> [Value; 2] {
        sides.map(|side| self.ignore.view("", "", &json::to_vec(&side))["with"].take())
    }

    fn compare(&mut self, seq: u64, what: &str, sides: [Value; 2]) {
        let [recorded, now] = self.views(sides);
        if recorded != now {
            let diff = json_diff::brief(&recorded, &now);
            let found = Divergence::new(self.cell, Some(self.attempt), seq, format!("{what} differs"), diff);
            self.found.push(Divergence { suggestions: program::suggest(&recorded, &now).unwrap_or_default(), ..found });
        }
    }

    /// Our own hashes look like text that varies, and no rule excuses them.
    fn trees(&mut self, seq: u64, what: &str, [then, now]: [Option<Digest>; 2]) {
        let diff = json_diff::values(&json!({"tree": then}), &json!({"tree": now}));
        let found = || Divergence::new(self.cell, Some(self.attempt), seq, format!("{what} differs"), diff);
        self.found.extend((then != now).then(found));
    }

    fn tool(&mut self, seq: u64, name: &str, sides: [&ToolResult; 2]) {
        self.compare(
            seq,
            &format!("the result of `{name}`"),
            sides.map(|result| {
                let pictures: Vec<_> = result.pictures.iter().map(|file| file.placed_at(0).sha256).collect();
                let mut view = json!({"end": result.end, "output": result.output.text()});
                if !pictures.is_empty() {
                    view["pictures"] = json!(pictures);
                }
                view
            }),
        );
    }

    /// Gives a note if only its output differs, and that need not be the same.
    fn program(
        &mut self,
        playback: &Playback,
        events: &Events,
        now: &ProgramResult,
        same_output: bool,
    ) -> Option<String> {
        self.found.extend(program::divergences(self.cell, self.attempt, &playback.recording, &playback.strays));
        let (seq, then) = events.iter().find_map(|(seq, event)| {
            if let Event::ProgramFinished(it) = event { Some((*seq, &it.result)) } else { None }
        })?;
        // After a request has diverged, all else follows from that.
        if !self.found.is_empty() || ![ToolEnd::Ok, ToolEnd::Error].contains(&then.end) {
            return None;
        }
        self.compare(seq, "the program's exit status", [then, now].map(|result| json!({"exit_status": result.code})));
        let outputs = [then, now].map(|result| json!({"output": result.stdout.text()}));
        if same_output {
            self.compare(seq, "the program's output", outputs);
            return None;
        }
        matches!(self.views(outputs), [then, now] if then != now).then(|| {
            "the program's output is not the recorded one; --same-output shows how, and makes that a divergence".into()
        })
    }
}

struct Rerun<'a> {
    run: &'a VerifiedRun,
    toolbox: &'a Toolbox,
    ignore: &'a Ignore,
    same_output: bool,
}

/// One episode in today's world. `own` is its cell as the study has it.
struct Again<'a> {
    own: &'a Cell,
    environment: Environment<'a>,
    tools: Vec<Arc<ToolSpec>>,
    comparer: Comparer<'a>,
}

impl Rerun<'_> {
    async fn episode(&self, cell: &Cell, own: &Cell, attempt: &Attempt) -> Result<Vec<Divergence>> {
        let (_, began, known) = self.run.began(cell, attempt);
        let events = self.run.events(cell, attempt)?;
        let comparer = Comparer { cell, attempt: attempt.number, ignore: self.ignore, found: Vec::new() };
        let mut again = Again {
            own,
            environment: Environment::new(self.toolbox, own, attempt.number),
            tools: own.tools().cloned().collect(),
            comparer,
        };
        let mut retrace = Retrace::new(began, known);
        let mut hosted = false;
        for (seq, event) in &events {
            let done = match retrace.machine().effect() {
                _ if retrace.overdue().is_some() => Ok(()),
                Effect::Agent { system, input, .. } if !std::mem::replace(&mut hosted, true) => {
                    self.host(&mut again, [system, input], &events, retrace.machine().ledger().time_left_ms()).await
                }
                _ => again.step(retrace.machine(), *seq, event).await,
            };
            if let Err(cause) = done {
                let message = format!("it can't be run again: {}", self.toolbox.tidy(cause).0);
                again.comparer.found.push(Divergence::new(cell, Some(attempt.number), *seq, message, String::new()));
                again.environment.tear_down_if_needed().await;
                break;
            }
            // The run is verified, so the machine agrees with every event.
            let _ = retrace.step(event);
        }
        again.environment.close().await;
        Ok(again.comparer.found)
    }

    /// The program gets the recorded results, whatever its tools give now, so that its requests stay the recorded ones.
    async fn host(
        &self,
        again: &mut Again<'_>,
        prompts: [&str; 2],
        events: &Events,
        time_left_ms: Option<u64>,
    ) -> Result<(), String> {
        let agent = again.own.setup.agent.as_ref().ok_or("the study's agent is not a program")?;
        let mut playback = playback(again.comparer.cell, events, self.ignore);
        let socket = again.environment.proxy_socket().await?;
        let mut proxy = Proxy::start(socket.as_deref(), &playback.tools, self.toolbox.masker())
            .map_err(|error| error.to_string())?;
        let program =
            again.environment.run_agent(agent, prompts, &proxy.access, time_left_ms.map(Duration::from_millis));
        tokio::pin!(program);
        let (now, report) = loop {
            let arrival = tokio::select! {
                biased;
                Some(arrival) = proxy.arrivals.recv() => arrival,
                done = &mut program => break done,
            };
            if let Arrival::Tool(call) = &arrival
                && let Some(entry) = playback.recording.next_call(&call.name, call.arguments.as_bytes())
                && let Recorded::Tool(then) = &entry.what
            {
                again.call(entry.seq, (&call.name, &call.arguments), then, None).await?;
            }
            playback.answer(arrival);
        };
        again.comparer.program(&playback, events, &now, self.same_output);
        if let Some((seq, Event::ProgramFinished(then))) =
            events.iter().find(|(_, event)| matches!(event, Event::ProgramFinished(_)))
        {
            let reports = [&then.artifacts, &report]
                .map(|files| json!(files.values().map(|file| json::parse(file.bytes()).ok()).next()));
            again.comparer.compare(*seq, "the program's report", reports);
        }
        Ok(())
    }
}

impl Again<'_> {
    async fn call(
        &mut self,
        seq: u64,
        (name, arguments): (&str, &str),
        then: &ToolResult,
        time_left: Option<Duration>,
    ) -> Result<(), String> {
        let tool = self
            .tools
            .iter()
            .find(|tool| tool.name == name)
            .ok_or_else(|| format!("the study has no tool `{name}`"))?;
        if then.end != ToolEnd::Crashed {
            let now = self.environment.call(tool, arguments, time_left).await;
            self.comparer.tool(seq, name, [then, &now]);
        }
        Ok(())
    }

    /// Carries out the effect that `event` is the result of.
    async fn step(&mut self, machine: &Machine, seq: u64, event: &Event) -> Result<(), String> {
        let setup = &self.own.setup;
        let time_left = machine.ledger().time_left_ms().map(Duration::from_millis);
        match (machine.effect(), event) {
            (Effect::Prepare, Event::EnvironmentReady(then)) => {
                let mut now = self.environment.prepare().await?;
                self.tools = all_tools(self.own, &now)?;
                if let Some(prefix) = machine.known().prefix.as_ref().filter(|_| setup.agent.is_none()) {
                    now.rebuilt = self.environment.redo(&self.tools, prefix, prefix.earlier_calls()).await?;
                }
                let view = |ready: &EnvironmentReady| {
                    let servers: Vec<_> = ready.servers.values().map(|list| json::parse(list.bytes()).ok()).collect();
                    let observed = setup
                        .observer
                        .as_ref()
                        .zip(ready.observed.as_ref())
                        .map(|(observer, it)| verdict::of_observer(observer, it).ok());
                    json!({"servers": servers, "observed": observed})
                };
                self.comparer.compare(seq, "the environment", [then, &now].map(view));
                self.comparer.trees(seq, "the workspace after the set-up", [then.workspace, now.workspace]);
                self.comparer.trees(seq, "the workspace at the fork", [then.rebuilt, now.rebuilt]);
            }
            (Effect::Intervene { .. }, Event::InterventionFinished(then)) => {
                let Some(Intervener::Command { program, timeout_ms }) =
                    setup.intervention.as_ref().map(|given| &given.by)
                else {
                    return Err("the study's arm has no command".into());
                };
                let now = self.environment.intervene(program, Duration::from_millis(*timeout_ms), time_left).await;
                self.comparer.compare(
                    seq,
                    "the intervention's text",
                    [&then.result, &now].map(|it| json!({"end": it.end, "text": it.stdout.text()})),
                );
            }
            (Effect::Program(_), Event::ProgramFinished(then)) => {
                let (now, _) =
                    self.environment.run_program(setup.program.as_ref().ok_or("the study has no [program]")?).await;
                let metrics = |it: &ProgramResult| json!({"end": it.end, "metrics": Reports::read_start(&it.stdout.text()).metrics});
                self.comparer.compare(seq, "the program's report", [&then.result, &now].map(metrics));
            }
            (Effect::Tool { tool, arguments, .. }, Event::ToolFinished(then)) => {
                self.call(seq, (&tool.name, arguments), &then.result, time_left).await?;
            }
            (Effect::Reset, Event::SessionReset(then)) => {
                let [now, _] = self.environment.reset().await.map_err(|failed| failed.output.text().into_owned())?;
                self.comparer.trees(seq, "the workspace before the restart", [then.before, now]);
            }
            (Effect::ReadState, Event::StateRead(then)) => {
                let now = self.environment.read_state().await?;
                let view = |read: &StateRead| {
                    let rewards = read.tests.as_ref().map(|tests| tests.rewards().ok());
                    json!({"state": read.of_tools(), "rewards": rewards})
                };
                self.comparer.compare(seq, "the final state", [then, &now].map(view));
            }
            (Effect::Save, Event::WorkspaceSaved(then)) => {
                let now = self.environment.save().await?;
                // The hash stands for what the diff doesn't show, and so counts only if that is the same.
                if then.diff == now.diff {
                    self.comparer.trees(seq, "the final workspace", [Some(then.tree), Some(now.tree)]);
                }
                self.comparer.compare(
                    seq,
                    "the final workspace",
                    [then, &now].map(|saved| json!({"diff": saved.diff.text()})),
                );
            }
            (Effect::Score { scorer, work }, Event::ScorerFinished(then)) => {
                let own = setup.scorers.iter().find(|own| own.name == scorer.name);
                let (
                    Some(own @ sealrun_core::plan::ScorerSpec { kind: ScorerKind::Command(command), .. }),
                    ScorerKind::Command(recorded),
                ) = (own, &scorer.kind)
                else {
                    return Err(format!("the study has no command scorer `{}`", scorer.name));
                };
                // A try that failed gave no score to compare with.
                let then = ScorerRun { result: then.result.clone(), tests: then.tests.clone() };
                if let Ok(then) = then.scores(scorer, recorded, &machine.cell().task) {
                    let now =
                        self.environment.score(&own.name, command, work).await.scores(own, command, &self.own.task);
                    let now = now.map_or_else(|cause| json!({"failed": cause}), |scores| json!(scores));
                    self.comparer.compare(seq, &format!("the verdict of `{}`", scorer.name), [json!(then), now]);
                }
            }
            (Effect::Teardown, _) => self.environment.tear_down_if_needed().await,
            _ => {}
        }
        Ok(())
    }
}
