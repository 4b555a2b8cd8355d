//! One cell's attempts, as the model saw them, with the ledger beside each step.

use serde_json::Value;

use super::{
    observed::Observer,
    sections, stamps,
    table::{align, flat, row},
};
use crate::{
    Result,
    episode::{Effect, Machine, Retrace},
    event::{Event, GenerationFinished, Response, ScorerFinished, ToolEnd},
    journal::Digest,
    json,
    plan::{Api, Cell, Limits, Message, ToolCall},
    text::count,
    verify::{Attempt, CellResult, VerifiedRun},
    wire::{self, Reading, Reply},
};

/// Every attempt at a cell: the messages, each decision, the scores and the books.
pub fn transcript(run: &VerifiedRun, result: CellResult) -> Result<String> {
    let (cell, setup) = (result.cell, &result.cell.setup);
    let target = run.targets().get(cell.task.target).unwrap_or(&Value::Null);
    let (task, model, arm) = (flat(&cell.task.id), flat(&setup.model.name), flat(&setup.arm));
    let mut parts = vec![format!(
        "Cell {}: task {task}, model {model}, arm {arm}, seed {}{}: {}",
        cell.id,
        cell.seed,
        setup.settings.iter().map(|(name, value)| flat(&format!(", {name} {}", value.get()))).collect::<String>(),
        result.status_word()
    )];
    let system = Some(cell.system()).filter(|system| !system.is_empty()).map(|system| block("system", &system));
    parts.push(
        system
            .into_iter()
            .chain(setup.messages.iter().map(|example| message(example, "example: ")))
            .chain(cell.task.messages.iter().map(|given| message(given, "given: ")))
            .collect(),
    );
    for attempt in result.attempts {
        let mut retrace = {
            let (_, began, known) = run.began(cell, attempt);
            Retrace::new(began, known)
        };
        let (mut api, mut observer) = (setup.model.api, Observer::new(run.plan().fork()));
        let mut inherits = run.plan().fork().is_some();
        let mut steps =
            format!("Attempt {}{}\n", attempt.number, if attempt.rescores { ", which only scores" } else { "" });
        for (seq, event) in run.events(cell, attempt)? {
            // The run is verified, so the machine agrees with every event.
            let _ = retrace.step(&event);
            if let Effect::Generate(request) = retrace.machine().effect() {
                api = request.model.api;
            }
            let is_first = matches!(event, Event::GenerationStarted(_)) && std::mem::take(&mut inherits);
            steps += &observer.step(seq, &event).unwrap_or_else(|| step(seq, &event, api, retrace.machine(), is_first));
        }
        parts.extend([steps, ledger(attempt, cell)]);
    }
    parts.extend([
        if target.is_null() { String::new() } else { block("target", &json::plain(target)) },
        stamps(run.stamps()),
    ]);
    Ok(sections(parts))
}

/// A heading and its text. The bar keeps a model's text from passing for a heading.
pub(super) fn block(heading: &str, text: &str) -> String {
    let lines = text.trim_end().lines().map(|line| format!("{}\n", format!("  | {line}").trim_end()));
    std::iter::once(format!("{}\n", flat(heading))).chain(lines).collect()
}

fn message(message: &Message, prefix: &str) -> String {
    match message {
        Message::User { content } => block(&format!("{prefix}user"), content),
        Message::Assistant { content, calls, .. } => block(&format!("{prefix}assistant"), &with_calls(content, calls)),
        Message::Tool { content, .. } => block(&format!("{prefix}tool"), content),
    }
}

pub(super) fn with_calls(text: &str, calls: &[ToolCall]) -> String {
    let calls = calls.iter().map(|call| format!("→ {} {}", call.name, call.arguments));
    (!text.trim().is_empty()).then(|| text.to_owned()).into_iter().chain(calls).collect::<Vec<_>>().join("\n")
}

/// `inherits` says that this is a fork's first request, which holds all that was said before it.
fn step(seq: u64, event: &Event, api: Api, machine: &Machine, inherits: bool) -> String {
    let line = |heading: String, text: &str| block(&format!("[{seq}] {heading}"), text);
    match event {
        Event::GenerationStarted(started) => {
            let told = machine
                .told()
                .iter()
                .filter(|told| started.r#try == 1 && (inherits || !matches!(told, Message::Assistant { .. })));
            let changed = Some(machine.system()).filter(|&system| inherits && system != machine.cell().system());
            let again = if started.r#try > 1 { format!(", try {}", started.r#try) } else { String::new() };
            let (cap, left) = (started.reserved.output_tokens, machine.ledger().tokens_left());
            changed.map(|system| block("system, from here on", system)).unwrap_or_default()
                + &told.map(|told| message(told, if inherits { "inherited: " } else { "" })).collect::<String>()
                + &line(format!("request: cap {cap} of {left} {} tokens left{again}", started.phase), "")
        }
        Event::GenerationFinished(finished) => {
            let (heading, text) = response(finished, api);
            line(heading + if finished.masked { " (a secret was masked)" } else { "" }, &text)
        }
        Event::ToolAdmitted(admitted) => {
            // Our own agent's arguments are shown with its reply.
            let arguments = machine.cell().setup.agent.as_ref().map(|_| admitted.arguments.text());
            line(format!("admitted: {}", admitted.name), &arguments.unwrap_or_default())
        }
        Event::ToolDenied(denied) => line(
            format!("denied: {} ({}){}", denied.name, denied.reason, if denied.charged { ", charged" } else { "" }),
            "",
        ),
        Event::ToolFinished(finished) => {
            // A result that the model saw is shown with the next request.
            let seen = matches!(machine.effect(), Effect::Ready { .. } | Effect::Tool { .. });
            let text =
                if seen && finished.result.end != ToolEnd::Crashed { "".into() } else { finished.result.output.text() };
            let mut masked = if finished.result.masked { " (a secret was masked)" } else { "" }.to_owned();
            if finished.result.refused_generations > 0 {
                masked +=
                    &format!(" (its server was refused {})", count(finished.result.refused_generations, "generation"));
            }
            line(
                format!("tool finished: {}, at {:.1} s{masked}", finished.result.end, finished.elapsed_ms as f64 / 1e3),
                &text,
            )
        }
        Event::EnvironmentReady(ready) => {
            let workspace = ready.workspace.map(|tree| format!("workspace {tree:.12}"));
            let servers = ready.servers.keys().map(|name| format!("MCP server {name}"));
            let models = ready.models.keys().map(|name| format!("model {name}"));
            let observed = ready
                .observed
                .as_ref()
                .map(|result| format!("observed {}", result.stdout.text().trim().lines().last().unwrap_or_default()));
            let parts: Vec<_> = workspace.into_iter().chain(observed).chain(servers).chain(models).collect();
            line(
                format!("ready: {}", parts.join(", ")),
                &ready.setup.as_ref().map(|done| done.output.text()).unwrap_or_default(),
            )
        }
        Event::SessionReset(reset) => {
            let trees =
                reset.before.zip(reset.after).map(|(before, after)| format!(": workspace {before:.12} → {after:.12}"));
            line(format!("session {} begins{}", reset.session, trees.unwrap_or_default()), "")
        }
        Event::InterventionFinished(done) => {
            line(format!("intervention ran: {}", done.result.end), &done.result.stderr.text())
        }
        Event::Intervened(change) => {
            let sides = [("-", &change.removed), ("+", &change.inserted)].into_iter();
            let patch: String = sides
                .flat_map(|(sign, text)| text.text().lines().map(|line| format!("{sign}{line}\n")).collect::<Vec<_>>())
                .collect();
            let on = json::plain(&json::to_value(&change.on));
            line(
                format!(
                    "intervened on the {on} at byte {}: state {:.12} → {:.12}",
                    change.at, change.before, change.after
                ),
                &patch,
            )
        }
        Event::ProgramStarted(_) => line("program started".into(), ""),
        Event::ProgramFinished(done) => {
            let kept = done.artifacts.iter().map(|(path, file)| match machine.cell().setup.agent {
                Some(_) => format!("{path}: {}\n", file.text()),
                None => format!("artifact {path}: blobs/{}\n", Digest::of(file.bytes())),
            });
            let text: String =
                [done.result.stdout.text().into(), done.result.stderr.text().into()].into_iter().chain(kept).collect();
            line(format!("program finished: {}, at {:.1} s", done.result.end, done.elapsed_ms as f64 / 1e3), &text)
        }
        Event::WorkspaceSaved(saved) => {
            let omitted =
                (saved.omitted > 0).then(|| format!(", without {} too large to store", count(saved.omitted, "change")));
            line(format!("final workspace {:.12}{}", saved.tree, omitted.unwrap_or_default()), &saved.diff.text())
        }
        Event::ScorerFinished(ScorerFinished { scorer, result, .. }) => {
            line(format!("scorer {scorer} ran: {}", result.end), &(result.stdout.text() + result.stderr.text()))
        }
        Event::TornDown(done) => line(format!("teardown: {}", done.result.end), &done.result.output.text()),
        Event::ReportStarted(report) => line(format!("report phase: `{}` ran out", report.limit), ""),
        Event::Outcome(outcome) => line(format!("outcome: {}", outcome.status), &outcome.reason),
        Event::Scored(scored) => {
            scored.scores.iter().map(|(name, value)| line(format!("score: {name} = {value}"), "")).collect()
        }
        Event::ScoringFailed(failed) => line(format!("scorer failed: {}", failed.scorer), &failed.error),
        Event::EpisodeEnded(ended) if !ended.status.is_scored() => {
            line(format!("failure: {}", ended.status), &ended.reason)
        }
        Event::EpisodeStarted(_) | Event::EnvironmentFailed(_) | Event::Interrupted(_) | Event::EpisodeEnded(_) => {
            String::new()
        }
        Event::RequestStarted(_)
        | Event::RequestRefused(_)
        | Event::RequestInherited(_)
        | Event::RequestFinished(_) => String::new(),
    }
}

/// A reply's heading and its text.
pub(super) fn reply(reply: &Reply, elapsed_ms: u64) -> (String, String) {
    let (usage, seconds) = (reply.usage, elapsed_ms as f64 / 1e3);
    let reasoning =
        if reply.reasoning.is_empty() { String::new() } else { format!("(reasoning) {}\n\n", reply.reasoning) };
    let heading =
        format!("assistant: {} tokens for {} of input, at {seconds:.1} s", usage.output_tokens, usage.input_tokens);
    (heading, reasoning + &with_calls(&reply.text, &reply.calls))
}

fn response(finished: &GenerationFinished, api: Api) -> (String, String) {
    let cause = match &finished.response {
        Response::Http { status, body, .. } => match wire::read(api, *status, body.bytes()) {
            Reading::Trouble(_, cause) => cause,
            Reading::Reply(found) => return reply(&found, finished.elapsed_ms),
        },
        Response::NotSent { error } | Response::Rejected { error } | Response::Lost { error } => error.clone(),
        Response::Cancelled { confirmed } => {
            format!("cancelled at the deadline, {}", if *confirmed { "confirmed" } else { "unconfirmed" })
        }
        Response::Crashed => "the run died while it waited".into(),
    };
    (format!("no reply: the reservation is {}", finished.settlement), cause)
}

fn ledger(attempt: &Attempt, cell: &Cell) -> String {
    let (totals, limits) = (attempt.episode.totals, cell.setup.limits);
    let entry = |name: &str, used: u64, limit: Option<u64>, unit: f64| {
        let limit = limit.filter(|&limit| limit != Limits::UNLIMITED);
        row![name, used as f64 / unit, limit.map_or("-".into(), |limit| (limit as f64 / unit).to_string())]
    };
    let mut rows = vec![
        row!["ledger", "used", "limit"],
        entry("tokens", totals.usage.output_tokens, Some(limits.tokens), 1.0),
        entry("input_tokens", totals.usage.input_tokens, limits.input_tokens, 1.0),
        entry("model_calls", totals.usage.model_calls, limits.model_calls, 1.0),
        entry("tool_calls", totals.tool_calls, Some(limits.tool_calls), 1.0),
        entry("seconds", totals.elapsed_ms, limits.time_ms, 1e3),
    ];
    let verifies = limits.verification_runs.is_some() || totals.verification_runs > 0;
    rows.extend(verifies.then(|| entry("verification_runs", totals.verification_runs, limits.verification_runs, 1.0)));
    rows.extend(cell.setup.can_restart().then(|| entry("sessions", totals.sessions, Some(limits.sessions), 1.0)));
    rows.extend(cell.setup.model.price.map(|_| entry("cost", totals.usage.cost_nanos, limits.cost_nanos, 1e9)));
    rows.extend((totals.violations > 0).then(|| entry("violations", totals.violations, None, 1.0)));
    rows.extend(
        (totals.usage.unsettled_calls > 0).then(|| entry("unsettled_tokens", totals.usage.unsettled_tokens, None, 1.0)),
    );
    let intervened = totals.intervention_usage.output_tokens;
    rows.extend((intervened > 0).then(|| entry("of the tokens, the intervention's", intervened, None, 1.0)));
    let inherited = totals.inherited_usage.output_tokens;
    rows.extend((inherited > 0).then(|| entry("of the tokens, the source's", inherited, None, 1.0)));
    let judged = totals.judge_usage.output_tokens;
    rows.extend((judged > 0).then(|| entry("judges' tokens", judged, None, 1.0)));
    align(&rows)
}
