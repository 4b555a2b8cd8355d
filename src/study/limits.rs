//! `[limits]`, with every impossible combination refused.

use std::sync::Arc;

use super::{document::Key, file::LimitsFile};
use crate::{
    Result,
    plan::{Limits, Model, Sandbox, ServerSpec, ToolKind, ToolSpec},
};

/// Keeps every sum of counts exact in a double.
const MAX_COUNT: u64 = 1 << 40;

/// All that any of a study's cells may be offered.
pub struct Offered<'a> {
    pub tools: Vec<&'a Arc<ToolSpec>>,
    pub servers: &'a [ServerSpec],
    pub sandbox: Option<&'a Sandbox>,
}

pub fn resolve(
    key: &Key,
    file: &LimitsFile,
    Offered { tools, servers, sandbox }: &Offered,
    models: &[Model],
) -> Result<Limits> {
    let count = |name: &str, value: Option<u64>, least: u64| {
        let fits = value.is_none_or(|value| (least..=MAX_COUNT).contains(&value));
        key.at(name)
            .require(fits, &format!("must be from {least} to 2^40"), "leave it out for its default")
            .map(|()| value)
    };
    let defaults = count("tokens", file.tokens, 1)?.map_or_else(Limits::default, Limits::with_tokens);
    let limits = Limits {
        tokens: defaults.tokens,
        report_tokens: file.report_tokens.unwrap_or(defaults.report_tokens),
        per_call_tokens: count("per_call_tokens", file.per_call_tokens, 1)?.unwrap_or(defaults.per_call_tokens),
        tool_calls: count("tool_calls", file.tool_calls, u64::from(!tools.is_empty() || !servers.is_empty()))?
            .unwrap_or(defaults.tool_calls),
        verification_runs: count("verification_runs", file.verification_runs, 0)?,
        sessions: count("sessions", file.sessions, 1)?.unwrap_or(defaults.sessions),
        time_ms: file.seconds.map(|seconds| milliseconds(&key.at("seconds"), seconds)).transpose()?,
        model_calls: count("model_calls", file.model_calls, 1)?,
        input_tokens: count("input_tokens", file.input_tokens, 1)?,
        cost_nanos: file.cost.map(|dollars| nanos(&key.at("cost"), dollars)).transpose()?,
    };
    let tokens = limits.tokens;
    key.at("report_tokens").require(
        limits.report_tokens < tokens,
        &format!("leaves none of the {tokens} `tokens` for the work"),
        "it is a part of `tokens`; lower it",
    )?;
    key.at("per_call_tokens").require(
        limits.per_call_tokens <= tokens,
        &format!("is above the episode's {tokens} `tokens`"),
        "lower it, or raise `tokens`",
    )?;
    let verifiable = limits.verification_runs.is_none()
        || tools.iter().any(|tool| tool.verification)
        || servers.iter().any(|server| !server.verification.is_empty());
    key.at("verification_runs").require(
        verifiable,
        "limits nothing, since no tool is a verification tool",
        "give a tool `verification = true`",
    )?;
    key.at("sessions").require(
        limits.sessions == 1 || limits.tool_calls > 0,
        "can't be used, since a restart costs a tool call",
        "raise `tool_calls`",
    )?;
    // In a sandbox without a network, all of a tool's state is in the workspace.
    let sealed = sandbox.is_some_and(|sandbox| !sandbox.network);
    let stuck = |tool: &&&Arc<ToolSpec>| match &tool.kind {
        ToolKind::Command { program, reset } => !tool.stateless && reset.is_empty() && (program.on_host || !sealed),
        _ => false,
    };
    if let Some(tool) = tools.iter().find(stuck).filter(|_| limits.sessions > 1) {
        let problem = format!("is above 1, but a restart can't undo what the tool `{}` did", tool.name);
        return Err(key
            .at("sessions")
            .error(&problem, "give the tool a `reset` command, or `stateless = true` if it leaves nothing behind"));
    }
    for model in models {
        let problem = format!("needs the price of the model `{}`", model.name);
        key.at("cost").require(
            limits.cost_nanos.is_none() || model.price.is_some(),
            &problem,
            "give it `price = { input = …, output = … }`, in dollars for a million tokens",
        )?;
        let report = Some(limits.report_tokens).filter(|&tokens| tokens > 0);
        for (name, room) in [
            ("tokens", Some(tokens - limits.report_tokens)),
            ("per_call_tokens", Some(limits.per_call_tokens)),
            ("report_tokens", report),
        ] {
            if let Some(room) = room.filter(|&room| room < model.min_cap) {
                let problem = format!(
                    "leaves a generation {room} tokens, but the model `{}` needs {} for its `params`",
                    model.name, model.min_cap
                );
                return Err(key.at(name).error(&problem, "raise the limit, or lower the model's thinking budget"));
            }
        }
    }
    Ok(limits)
}

/// A span of time that the study gives in seconds.
pub fn milliseconds(key: &Key, seconds: f64) -> Result<u64> {
    key.require(
        (0.001..=1e7).contains(&seconds),
        "must be from 0.001 to 10,000,000 seconds",
        "leave it out for its default",
    )?;
    Ok((seconds * 1e3).round() as u64)
}

/// An amount that the study gives in dollars.
pub fn nanos(key: &Key, dollars: f64) -> Result<u64> {
    key.require((0.0..=1e6).contains(&dollars), "must be from 0 to 1,000,000 dollars", "give an amount such as 0.25")?;
    Ok((dollars * 1e9).round() as u64)
}
