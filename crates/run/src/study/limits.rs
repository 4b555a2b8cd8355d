//! `[limits]`, with every impossible combination refused.

use super::{
    document::Key,
    file::{BudgetFile, GivenLimits},
};
use sealrun_core::{
    Result,
    event::Budget,
    plan::{Limits, Model, ModelSource, Plan, ToolKind},
};

/// Keeps every sum of counts exact in a double.
const MAX_COUNT: u64 = 1 << 40;

pub fn resolve(key: &Key, file: &GivenLimits, model: &Model) -> Result<Limits> {
    resolve_over(key, file, model, file.tokens.map_or_else(Limits::default, Limits::with_tokens))
}

/// The same, with `defaults` for what the file leaves out.
pub fn resolve_over(key: &Key, file: &GivenLimits, model: &Model, defaults: Limits) -> Result<Limits> {
    let count = |name: &str, value: Option<u64>, least: u64| {
        let fits = value.is_none_or(|value| (least..=MAX_COUNT).contains(&value));
        key.at(name)
            .require(fits, &format!("must be from {least} to 2^40"), "leave it out for its default")
            .map(|()| value)
    };
    let tokens = count("tokens", file.tokens, 1)?.unwrap_or(defaults.tokens);
    let limits = Limits {
        tokens,
        report_tokens: file.report_tokens.unwrap_or(defaults.report_tokens),
        per_call_tokens: count("per_call_tokens", file.per_call_tokens, 1)?
            .unwrap_or(defaults.per_call_tokens.min(tokens)),
        tool_calls: count("tool_calls", file.tool_calls, 0)?.unwrap_or(defaults.tool_calls),
        verification_runs: count("verification_runs", file.verification_runs, 0)?.or(defaults.verification_runs),
        sessions: count("sessions", file.sessions, 1)?.unwrap_or(defaults.sessions),
        time_ms: file
            .seconds
            .map(|seconds| milliseconds(&key.at("seconds"), seconds))
            .transpose()?
            .or(defaults.time_ms),
        model_calls: count("model_calls", file.model_calls, 1)?.or(defaults.model_calls),
        input_tokens: count("input_tokens", file.input_tokens, 1)?.or(defaults.input_tokens),
        cost_nanos: file.cost.map(|dollars| nanos(&key.at("cost"), dollars)).transpose()?.or(defaults.cost_nanos),
    };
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
    key.at("sessions").require(
        limits.sessions == 1 || limits.tool_calls > 0,
        "can't be used, since a restart costs a tool call",
        "raise `tool_calls`",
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
    Ok(limits)
}

/// Refuses limits that don't go with the plan's tools or prices.
pub fn check(key: &Key, plan: &Plan) -> Result<()> {
    let own: Vec<_> = plan.tasks().flat_map(|task| task.own_tools()).collect();
    let tools = || plan.setups.iter().flat_map(|setup| &setup.tools).chain(own.iter().copied());
    let verifies = tools().any(|tool| tool.verification)
        || plan.setups[0].servers.iter().any(|server| !server.verification.is_empty());
    // In a sandbox without a network, all of a tool's state is in the workspace.
    let sealed = plan.setups[0].sandbox.as_ref().is_some_and(|sandbox| !sandbox.network);
    let stuck = tools().find(|tool| match &tool.kind {
        ToolKind::Command { program, .. } if program.function.is_some() => {
            !tool.stateless && !key.functions().has_state(&program.command[0])
        }
        ToolKind::Command { program, reset } => !tool.stateless && reset.is_empty() && (program.on_host || !sealed),
        _ => false,
    });
    for setup in &plan.setups {
        let limits = setup.limits;
        let toolless = setup.tools.is_empty() && setup.servers.is_empty() && own.is_empty();
        key.at("tool_calls").require(
            limits.tool_calls > 0 || toolless,
            "must be from 1 to 2^40",
            "or offer no tools",
        )?;
        let hint = "give a tool `verification = true`";
        key.at("verification_runs").require(
            limits.verification_runs.is_none() || verifies,
            "limits nothing, since no tool is a verification tool",
            hint,
        )?;
        if let Some(tool) = stuck.filter(|_| limits.sessions > 1) {
            let problem = format!("is above 1, but a restart can't undo what the tool `{}` did", tool.name);
            return Err(key.at("sessions").error(
                &problem,
                "give the tool a `reset` command, or `stateless = true` if it leaves nothing behind",
            ));
        }
        let alone = setup.rewriter().is_none() || limits.model_calls != Some(1);
        key.at("model_calls").require(alone, "leaves none for the agent after the intervention's", "raise it")?;
        priced(
            &key.at("cost"),
            std::iter::once(&setup.model).chain(setup.rewriter()).filter(|_| limits.cost_nanos.is_some()),
        )?;
    }
    Ok(())
}

fn priced<'m>(key: &Key, mut models: impl Iterator<Item = &'m Model>) -> Result<()> {
    let hint = "give it `price = { input = …, output = … }`, in dollars for a million tokens";
    let unpriced = models
        .find(|model| model.price.is_none() && !matches!(model.source, ModelSource::None | ModelSource::Forwarded));
    unpriced.map_or(Ok(()), |model| Err(key.error(&format!("needs the price of the model `{}`", model.name), hint)))
}

pub fn budget(key: &Key, file: &BudgetFile, plan: &Plan) -> Result<Budget> {
    priced(&key.at("cost"), plan.setups.iter().flat_map(|setup| setup.models()).filter(|_| file.cost.is_some()))?;
    let cost_nanos = file.cost.map(|dollars| nanos(&key.at("cost"), dollars)).transpose()?;
    Ok(Budget { tokens: file.tokens, input_tokens: file.input_tokens, cost_nanos })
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
