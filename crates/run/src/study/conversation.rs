//! `[user]`, and `context` under `[agent]`.

use super::{
    document::Key,
    file::{AgentFile, OnFullContext, Turns, UserFile},
    judges::Models,
};
use sealrun_core::{
    Result,
    plan::{Compaction, Model, SimulatedUser, User},
};

const STOP: &str = "###STOP###";
const GREETING: &str = "Hi! How can I help you today?";

pub fn user(key: &Key, file: &UserFile, models: &Models) -> Result<User> {
    let Some(turns) = &file.turns else { return Ok(User::Simulated(Box::new(simulated(key, file, models)?))) };
    let of_model = [
        ("model", file.model.is_some()),
        ("prompt", file.prompt.is_some()),
        ("stop", file.stop.is_some()),
        ("greeting", file.greeting.is_some()),
        ("tokens", file.tokens.is_some()),
        ("max_turns", file.max_turns.is_some()),
    ];
    key.forbid(&of_model, "beside `turns`")?;
    Ok(match turns {
        Turns::Field(name) => User::TurnsOf(name.clone()),
        Turns::List(templates) => User::Turns(templates.clone()),
    })
}

fn simulated(key: &Key, file: &UserFile, models: &Models) -> Result<SimulatedUser> {
    let missing = |name: &str, hint: &str| key.at(name).error("is missing", hint);
    let name =
        file.model.as_deref().ok_or_else(|| missing("model", "name one of the study's models, or give `turns`"))?;
    let model = models(&key.at("model"), name)?;
    let prompt = file.prompt.clone().ok_or_else(|| missing("prompt", "tell the model who it is, and when to stop"))?;
    let stop = file.stop.clone().unwrap_or_else(|| vec![STOP.into()]);
    key.at("stop").require(stop.iter().all(|word| !word.trim().is_empty()), "has an empty word", "remove it")?;
    let greeting = file.greeting.clone().unwrap_or_else(|| GREETING.into());
    key.at("greeting").require(!greeting.trim().is_empty(), "is empty", "leave it out for its default")?;
    let max_turns = file.max_turns.unwrap_or(50);
    key.at("max_turns").require(
        (1..=100_000).contains(&max_turns),
        "must be from 1 to 100,000",
        "50 is the default",
    )?;
    let tokens = cap(&key.at("tokens"), file.tokens.unwrap_or(4096), &model)?;
    Ok(SimulatedUser { model, prompt, greeting, stop, tokens, max_turns })
}

/// `key` is that of `[agent]`.
pub fn compaction(key: &Key, file: &AgentFile, model: &Model) -> Result<Option<Compaction>> {
    let context = file.context.unwrap_or(OnFullContext::End);
    let summarizes = context == OnFullContext::Summarize;
    key.forbid(
        &[("summary_tokens", file.summary_tokens.is_some() && !summarizes)],
        "unless `context` is \"summarize\"",
    )?;
    if context == OnFullContext::End {
        let here = "unless `context` is \"drop\" or \"summarize\"";
        return key.forbid(&[("context_tokens", file.context_tokens.is_some())], here).map(|()| None);
    }
    key.at("context_tokens").require(file.context_tokens != Some(0), "must be at least 1", "or leave it out")?;
    let tokens = file.summary_tokens.unwrap_or(model.min_cap + 2047);
    let summary_tokens = summarizes.then(|| cap(&key.at("summary_tokens"), tokens, model)).transpose()?;
    Ok(Some(Compaction { summary_tokens, at_tokens: file.context_tokens }))
}

fn cap(key: &Key, tokens: u64, model: &Model) -> Result<u64> {
    let problem = format!("must be from {} to 2^32", model.min_cap);
    key.require((model.min_cap..=1 << 32).contains(&tokens), &problem, "it caps a reply, reasoning included")?;
    Ok(tokens)
}
