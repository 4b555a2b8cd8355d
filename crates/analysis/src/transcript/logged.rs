//! The steps of an imported sample, as its log has them.

use super::{Attempt, Kind, Mark, Meter, Step, Topic, Transcript, joined};
use sealrun_core::{
    Result,
    event::{NoteLogged, Phase, SampleEvent, ToolLogged, Usage},
    imported::Samples,
    plan::ToolCall,
    verify::VerifiedRun,
};

/// What the events let one count, by the names that limits have.
const METERS: [&str; 7] = ["tokens", "input_tokens", "total_tokens", "model_calls", "tool_calls", "sessions", "cost"];

pub fn transcript(run: &VerifiedRun, samples: &Samples, n: usize) -> Result<Transcript> {
    let row = &samples.rows[n];
    let log = &samples.logs[samples.rows[n].log];
    let mut attempts = Vec::new();
    let mut target = String::new();
    for journal in run.journals_at(n) {
        let mut out = Attempt { number: journal.attempt, ..Attempt::default() };
        let mut used = [0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0];
        let mut limits = Default::default();
        for (seq, event) in run.sample_events(&journal)? {
            count(&event, &mut used);
            if let SampleEvent::SampleStarted(started) = &event {
                target = started.target.clone();
                limits = started.limits.clone();
            }
            step(seq, event, &mut out);
            out.read_meters(&used);
        }
        let meter = |(name, used): (&str, f64)| Meter { name: name.into(), used, limit: limits.get(name).copied() };
        let is_shown = |meter: &Meter| match meter.name.as_str() {
            "total_tokens" | "sessions" => meter.limit.is_some(),
            _ => meter.limit.is_some() || meter.used > 0.0,
        };
        let meters: Vec<_> = METERS.into_iter().zip(used).map(meter).collect();
        for step in &mut out.steps {
            step.used =
                meters.iter().zip(&step.used).filter(|(meter, _)| is_shown(meter)).map(|(_, used)| *used).collect();
        }
        out.meters = meters.into_iter().filter(is_shown).collect();
        attempts.push(out);
    }
    let title = format!("task {}, model {}, arm {}, seed {}", row.task, log.model, log.arm, row.seed);
    Ok(Transcript { cell: row.cell, title, status: row.status_word(), opening: Vec::new(), attempts, target })
}

fn count(event: &SampleEvent, [tokens, input, total, model_calls, tool_calls, sessions, cost]: &mut [f64; 7]) {
    match event {
        SampleEvent::GenerationLogged(it) if !it.scoring => {
            let Usage { input_tokens, output_tokens, .. } = it.usage.unwrap_or_default();
            (*tokens, *input) = (*tokens + output_tokens as f64, *input + input_tokens as f64);
            *total = *tokens + *input;
            *model_calls += f64::from(u8::from(it.error.is_none()));
            *cost = ((*cost * 1e9).round() + it.cost_nanos.unwrap_or(0) as f64) / 1e9;
        }
        SampleEvent::ToolLogged(it) if it.denial.is_none() => *tool_calls += 1.0,
        SampleEvent::ResetLogged(it) => *sessions = it.session as f64,
        _ => {}
    }
}

pub fn step(seq: u64, event: SampleEvent, out: &mut Attempt) {
    let topic = match &event {
        SampleEvent::NoteLogged(note) if note.about == NoteLogged::TESTS => Some(Topic::Tests),
        SampleEvent::ScoreLogged(_) => Some(Topic::Tests),
        SampleEvent::SampleEnded(_) => Some(Topic::Ending),
        _ => None,
    };
    add_step(seq, event, out);
    out.set_topic(topic);
}

fn add_step(seq: u64, event: SampleEvent, out: &mut Attempt) {
    match event {
        SampleEvent::SampleStarted(it) => {
            let limits: String = it.limits.iter().map(|(name, limit)| format!(", {name} up to {limit}")).collect();
            out.add(seq, Kind::Note, format!("from {}{limits}", it.file), "");
        }
        SampleEvent::MessageLogged(it) => {
            out.tell(Step { numbered: true, ..Step::told(seq, "", it.role, (&it.text, &it.calls, &it.answers)) });
        }
        SampleEvent::GenerationLogged(it) => {
            let (who, phase) = if it.scoring { ("judge", Phase::Judge) } else { ("assistant", Phase::Work) };
            // What was first said for this call is the judge's prompt.
            let is_prompt = |step: &&mut Step| it.scoring && [Kind::System, Kind::User].contains(&step.kind);
            out.steps.iter_mut().rev().take_while(is_prompt).for_each(|step| step.set_mark(Mark::Judge));
            let heading = match it.usage {
                _ if it.error.is_some() => "no reply".into(),
                Some(usage) => format!("{who}: {} tokens for {} of input", usage.output_tokens, usage.input_tokens),
                None => who.into(),
            };
            out.generation(
                seq,
                heading + &it.cap.map(|cap| format!(", cap {cap}")).unwrap_or_default(),
                phase.as_str(),
                it,
            );
        }
        SampleEvent::ToolLogged(ToolLogged { id, name, arguments, output, error, denial }) => {
            let (kind, outcome, heading) = match (&denial, &error) {
                (Some(reason), _) => (Kind::Denial, "denied", format!("denied: {name} ({reason})")),
                (_, Some(_)) => (Kind::Tool, "error", format!("tool {name}: error")),
                _ => (Kind::Tool, "ok", format!("tool {name}")),
            };
            let text = error.map_or(output.clone(), |error| joined([output, error]));
            let call = out.call(seq, ToolCall { id, name, arguments });
            out.settle(call, seq, outcome, denial.unwrap_or_else(|| text.clone()));
            out.add(seq, kind, heading, text);
        }
        SampleEvent::ResetLogged(it) => out.add(seq, Kind::Reset, format!("session {} begins", it.session), ""),
        SampleEvent::NoteLogged(it) => {
            out.add(seq, if it.about == "error" { Kind::Failure } else { Kind::Note }, it.about, it.text)
        }
        SampleEvent::ScoreLogged(it) => {
            let value = match it.value {
                Some(value) if it.logged.parse() == Ok(value) => value.to_string(),
                Some(value) => format!("{value} ({})", it.logged),
                None if it.logged.is_empty() => "no value".into(),
                None => format!("no number ({})", sealrun_core::text::shorten(&it.logged, 200)),
            };
            out.add(seq, Kind::Score, format!("score: {} = {value}", it.name), it.explanation);
        }
        SampleEvent::SampleEnded(it) if it.status.is_scored() => {
            out.add(seq, Kind::Score, format!("outcome: {}", it.status), it.reason)
        }
        SampleEvent::SampleEnded(it) => out.add(seq, Kind::Failure, format!("failure: {}", it.status), it.reason),
    }
}
