//! Every word that the machine says to the model. They are part of the rules version.

use std::fmt::Write;

use crate::{
    event::{Denial, Phase, ToolEnd, ToolResult},
    ledger::Ledger,
    plan::{RESTART_TOOL, Setup},
    wire::Offer,
};

pub const RESTART: Offer<'static> = Offer {
    name: RESTART_TOOL,
    description: "Start the task again with an empty conversation and a fresh environment. \
                  What you have spent stays spent.",
    parameters: r#"{"type":"object","properties":{}}"#,
};

const SECONDS: &str = "seconds: ";

/// What is appended to the last message before a generation.
pub fn note(setup: &Setup, has_tools: bool, ledger: &Ledger) -> String {
    let tokens = ledger.tokens_left();
    if ledger.phase() == Phase::Report {
        let tokens = tokens.min(ledger.limits().per_call_tokens);
        return format!(
            "\n\n[Your working budget is spent. Call no tool. Give your final answer now, in at most {tokens} tokens.]"
        );
    }
    if !setup.tell_budget || (setup.tell_only_with_tools && !has_tools) || ledger.phase() != Phase::Work {
        return String::new();
    }
    let limits = ledger.limits();
    let totals = ledger.totals();
    let left = |limit: Option<u64>, used: u64| limit.map(|limit| limit.saturating_sub(used));
    let mut note = format!("\n\n[Budget left. tokens: {tokens}");
    for (name, left) in [
        ("tool calls: ", has_tools.then(|| ledger.tool_calls_left())),
        ("verification runs: ", left(limits.verification_runs, totals.verification_runs)),
        ("restarts: ", left(setup.can_restart().then_some(limits.sessions), totals.sessions)),
        ("replies: ", left(limits.model_calls, totals.usage.model_calls)),
        ("input tokens: ", left(limits.input_tokens, totals.usage.input_tokens)),
        (SECONDS, ledger.time_left_ms().map(|ms| ms.div_ceil(1000))),
    ] {
        note.extend(left.map(|left| format!("; {name}{left}")));
    }
    if let Some(nanos) = left(limits.cost_nanos, totals.usage.cost_nanos) {
        let _ = write!(note, "; dollars: {}.{:06}", nanos / 1_000_000_000, nanos % 1_000_000_000 / 1000);
    }
    note + "]"
}

/// `text` without the seconds in its notes, which differ between two runs of the same replies.
pub fn without_clock(text: &str) -> String {
    let marker = format!("; {SECONDS}");
    let mut parts = text.split(&marker);
    let first = parts.next().unwrap_or_default();
    std::iter::once(first).chain(parts.map(|part| part.trim_start_matches(|c: char| c.is_ascii_digit()))).collect()
}

/// What the model is told about a denied call.
pub fn denial<'a>(reason: Denial, offered: impl Iterator<Item = &'a str>) -> String {
    let why = match reason {
        Denial::ToolCalls => "no tool calls are left",
        Denial::VerificationRuns => "no verification runs are left",
        Denial::Sessions => "no restarts are left",
        Denial::UnknownTool => {
            return format!(
                "Not run: there is no such tool. The tools are: {}.",
                offered.collect::<Vec<_>>().join(", ")
            );
        }
        Denial::BrokenArguments => "the arguments must be one JSON object, with no key repeated",
        Denial::Cut => "your reply was cut off at its token limit",
        Denial::ReportPhase | Denial::Abandoned => "no tool may be called now",
    };
    format!("Not run: {why}.")
}

/// Stands for a reply that the server could not parse, and so didn't pass on.
pub const UNREADABLE_CALL: &str = "[A tool call that could not be read.]";
/// What the model is told about that.
pub const MALFORMED: &str =
    "Not run: your tool call could not be read. Call a tool by its name, with one JSON object of arguments.";

/// What the model is told about a call that ran.
pub fn result(result: &ToolResult) -> String {
    let mut text = result.output.text().into_owned();
    if result.cut_bytes > 0 {
        let _ = write!(text, "\n[{} more bytes were cut.]", result.cut_bytes);
    }
    match result.end {
        ToolEnd::Error | ToolEnd::Limit => format!("Error: {text}"),
        ToolEnd::Timeout if text.is_empty() => "Error: the tool timed out.".into(),
        ToolEnd::Timeout => format!("Error: the tool timed out. Its output so far:\n{text}"),
        _ => text,
    }
}
