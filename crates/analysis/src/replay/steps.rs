//! An episode as the steps that two episodes can be compared by: what was said and what came of it, without ids and clocks.

use std::collections::{HashMap, VecDeque};

use serde_json::{Value, json};

use sealrun_core::{
    Result,
    episode::{Effect, Retrace, without_clock},
    event::{Answer, Event, Response},
    journal::Digest,
    json,
    plan::{Fork, Message, Rules, ToolCall},
    verify::{CellResult, VerifiedRun},
    wire::{
        Reading,
        outside::{Bodies, Ignore, Route},
    },
};

pub struct Step {
    /// The event, unless the step is from the run's source.
    pub seq: Option<u64>,
    pub what: Value,
}

fn said(text: &str, calls: &[ToolCall]) -> Value {
    let call = |call: &ToolCall| json!({"name": call.name, "arguments": json::parse(call.arguments.as_bytes()).unwrap_or(call.arguments.clone().into())});
    if calls.is_empty() {
        json!({"assistant": text})
    } else {
        json!({"assistant": text, "calls": calls.iter().map(call).collect::<Vec<_>>()})
    }
}

fn message(message: &Message) -> Value {
    let mut step = match message {
        Message::User { content, .. } => json!({"user": without_clock(content)}),
        Message::Tool { content, .. } => json!({"tool": without_clock(content)}),
        Message::Assistant { content, calls, .. } => said(content, calls),
    };
    if !message.pictures().is_empty() {
        step["pictures"] = json!(message.pictures());
    }
    step
}

fn answered(rules: Rules, route: Route, answer: &Answer) -> Value {
    match route.api().zip(answer.status).map(|(api, status)| rules.book().read(api.into(), status, answer.body.bytes()))
    {
        Some(Reading::Reply(reply)) => said(&reply.text, &reply.calls),
        _ => json!({"status": answer.status, "body": Digest::of(answer.body.bytes())}),
    }
}

/// The steps of the attempt that stands for a cell, with any later ones that only score it.
pub fn of(run: &VerifiedRun, result: CellResult) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    if let Some((source, theirs)) = run.work_of(result.cell) {
        let work = of(source, theirs)?.into_iter().filter(|step| step.what.get("scores").is_none());
        steps.extend(work.map(|step| Step { seq: None, ..step }));
    }
    if let Some((source, fork)) = run.source().zip(run.plan().fork()) {
        steps = earlier_sessions(source, fork)?;
    }
    let first = result.attempts.iter().rposition(|attempt| !attempt.rescores).unwrap_or(0);
    for attempt in &result.attempts[first..] {
        let (_, cell, known) = run.began(result.cell, attempt);
        let mut retrace = Retrace::new(cell, known);
        let mut bodies = Bodies::default();
        let mut open = HashMap::new();
        let mut api = None;
        let mut has_begun = false;
        for (seq, event) in run.events(result.cell, attempt)? {
            // The run is verified, so the machine agrees with every event.
            let _ = retrace.step(&event);
            let machine = retrace.machine();
            let count = steps.len();
            let mut add = |what| steps.push(Step { seq: Some(seq), what });
            if let Some((call, request)) = event.asked() {
                let mut view =
                    Ignore::default().view(&request.method, &request.path, &bodies.follow(call, &request.body));
                if let Some((fork, Event::RequestStarted(started))) = run.plan().fork().zip(Some(&event)) {
                    fork.replace(&started.replaced, &mut view["with"]);
                }
                let route = Route::of(&request.method, &request.path);
                add(json!({"asked": view, "answered": match &event {
                    Event::RequestRefused(refused) => json!({"refused": refused.reason}),
                    Event::RequestInherited(inherited) => answered(run.rules(), route, &inherited.answer),
                    _ => Value::Null,
                }}));
                open.insert(call, (count, route));
                continue;
            }
            match (&event, machine.effect()) {
                (Event::GenerationStarted(started), Effect::Generate(request)) => {
                    api = started.phase.is_agents().then_some(request.model.api);
                    if api.is_some() && started.r#try == 1 {
                        // A fork's first request holds all that was said before it.
                        let is_first = !std::mem::replace(&mut has_begun, true);
                        is_first.then(|| add(json!({"system": machine.system()})));
                        let told =
                            machine.told().iter().filter(|told| is_first || !matches!(told, Message::Assistant { .. }));
                        told.for_each(|told| add(message(told)));
                    }
                }
                (Event::GenerationFinished(finished), _) => {
                    if let Some((api, Response::Http { status, body, .. })) = api.map(|api| (api, &finished.response))
                        && let Reading::Reply(reply) = run.rules().book().read(api.into(), *status, body.bytes())
                    {
                        add(said(&reply.content, &reply.calls));
                    }
                }
                (Event::RequestFinished(finished), _) => {
                    if let Some((step, route)) = open.remove(&finished.call) {
                        steps[step].what["answered"] = answered(run.rules(), route, &finished.answer);
                    }
                }
                (Event::ToolFinished(finished), Effect::Agent { .. }) => {
                    add(json!({"tool": finished.result.output.text()}))
                }
                (Event::ProgramFinished(finished), _) => {
                    add(json!({"exit_status": finished.result.code, "output": finished.result.stdout.text()}));
                }
                (Event::SessionReset(reset), _) => {
                    has_begun = false;
                    add(json!({"session": reset.session}));
                }
                (Event::Compacted(compacted), _) => {
                    add(json!({"compacted": compacted.by, "messages": compacted.messages}))
                }
                (Event::StateRead(read), _) if !read.tools.is_empty() => add(json!({"state": read.of_tools()})),
                (Event::WorkspaceSaved(saved), _) => add(json!({"workspace": saved.diff.text()})),
                (Event::Outcome(outcome), _) => {
                    add(json!({"outcome": outcome.status, "answer": outcome.answer.text()}))
                }
                (Event::Scored(scored), _) => add(json!({"scores": scored.scores})),
                (Event::EpisodeEnded(ended), _) if !ended.status.is_scored() => {
                    add(json!({"failure": ended.status, "reason": ended.reason}))
                }
                _ => {}
            }
        }
    }
    Ok(steps)
}

/// The steps of a fork's source up to the start of the session that the fork goes on in.
fn earlier_sessions(source: &VerifiedRun, fork: &Fork) -> Result<Vec<Step>> {
    let Some((prefix, theirs)) = source.prefix(fork)?.zip(source.cells().find(|it| it.cell.id == fork.cell)) else {
        return Ok(Vec::new());
    };
    let is_fork = |(_, event): &&(u64, Event)| matches!(event, Event::GenerationStarted(it) if it.call == fork.call);
    let end = prefix.events.iter().find(is_fork).map(|(seq, _)| *seq);
    let mut steps = of(source, theirs)?;
    let last = steps.iter().rposition(|step| step.what.get("session").is_some() && step.seq < end);
    steps.truncate(last.map_or(0, |last| last + 1));
    Ok(steps.into_iter().map(|step| Step { seq: None, ..step }).collect())
}

/// The first steps in which two episodes differ; none for one that has ended by then. An outside program's requests are
/// paired by their content, since those that it sends at once arrive in any order.
pub fn parting<'a>(a: &'a [Step], b: &'a [Step]) -> Option<[Option<&'a Step>; 2]> {
    let key = |step: &Step| step.what.get("asked").map(|asked| Digest::of(&json::to_vec(asked)));
    let mut alike = HashMap::<_, VecDeque<_>>::new();
    let mut taken = vec![false; b.len()];
    b.iter().enumerate().for_each(|(n, step)| alike.entry(key(step)).or_default().push_back(n));
    let pairs: Vec<_> = a.iter().map(|step| key(step).and_then(|key| alike.get_mut(&Some(key))?.pop_front())).collect();
    pairs.iter().flatten().for_each(|&n| taken[n] = true);
    let mut rest = b.iter().zip(taken).filter(|(_, taken)| !taken).map(|(step, _)| step);
    let mut sides = a.iter().zip(pairs).map(|(step, pair)| [Some(step), pair.map(|n| &b[n]).or_else(|| rest.next())]);
    let differing = sides.find(|[a, b]| a.map(|step| &step.what) != b.map(|step| &step.what));
    differing.or_else(|| rest.next().map(|more| [None, Some(more)]))
}
