//! `[agent] command`: an outside program in the place of our own agent.

use indexmap::IndexMap;

use super::{
    StudyFile, check_name,
    document::Key,
    file::GivenLimits,
    functions,
    judges::Models,
    limits::milliseconds,
    prices::{self, DefaultRates},
    program,
};
use crate::python::Role;
use sealrun_core::{
    Result,
    plan::{Agent, Model, ModelSource, Plan, Price, Prompt, ScorerKind, ScorerSpec},
    text,
};

/// What its command and its variables may name, besides the study's parameters. Each cell fills them in.
pub const PLACES: [&str; 7] = ["input", "system", "task", "seed", "model", "base_url", "token"];
/// Those of them that hold anyone's text.
const TEXTS: [&str; 3] = ["input", "system", "task"];
const DEFAULT_SECONDS: f64 = 3600.0;
/// The name of the scorer that stands for the program's own report.
const SCORER: &str = "agent";

/// `limits` are the arm's, over the study's.
pub fn resolve(root: &Key, file: &StudyFile, limits: &GivenLimits, models: &Models) -> Result<Option<Box<Agent>>> {
    let key = root.at("agent");
    let given = &file.agent;
    if given.command.is_none() && given.python.is_none() {
        let own = [
            ("env", !given.env.is_empty()),
            ("files", !given.files.is_empty()),
            ("timeout", given.timeout.is_some()),
            ("metrics", !given.metrics.is_empty()),
            ("at_limit", given.at_limit.is_some()),
            ("roles", !given.roles.is_empty()),
            ("prices", !given.prices.is_empty()),
        ];
        return key.forbid(&own, "without `command`").map(|()| None);
    }
    let here = "for an agent that is a program";
    key.forbid(&[("on_invalid", given.on_invalid.is_some()), ("tell_budget", given.tell_budget.is_some())], here)?;
    root.at("limits")
        .forbid(&[("report_tokens", limits.report_tokens.is_some()), ("sessions", limits.sessions.is_some())], here)?;
    root.at("limits").at("tool_calls").require(
        limits.tool_calls.is_none() || !file.tools.is_empty() || !file.mcp.is_empty() || given.tools.is_some(),
        "limits nothing: it counts calls to the study's tools, and not to the program's own",
        "limit `model_calls` instead",
    )?;
    key.forbid(&[("at_limit", given.at_limit.is_some() && given.metrics.is_empty())], "without `metrics`")?;
    given.metrics.iter().try_for_each(|name| check_name(&key.at("metrics"), name))?;
    let program = match &given.python {
        Some(name) => functions::resolve(&key, Role::Agent, name, &given.files)?,
        None => program::resolve(&key, given.command.as_ref(), &given.env, &given.files, false)?,
    };
    for (n, word) in program.command.iter().enumerate() {
        let around = text::fill_places(word, |name| match name {
            _ if TEXTS.contains(&name) => Ok(Some("\0".into())),
            _ if PLACES.contains(&name) => Ok(Some(String::new())),
            _ => Err(key
                .at("command")
                .at(n)
                .error(&format!("uses `{name}`, which is not known"), text::suggest(name, PLACES))),
        })?;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_=./".contains(c);
        let alone = around.strip_suffix('\0').is_some_and(|before| before.chars().all(is_plain));
        key.at("command").at(n).require(
            alone || !around.contains('\0'),
            "puts a task's text among other words, where a shell would obey it",
            "give it as an argument of its own, as --name={{ input }}, or in a variable under `env`",
        )?;
    }
    let seconds = given.timeout.unwrap_or(DEFAULT_SECONDS + limits.seconds.unwrap_or(0.0));
    let timeout_ms = Some(milliseconds(&key.at("timeout"), seconds.min(1e7))?);
    Ok(Some(Box::new(Agent {
        program,
        timeout_ms,
        metrics: given.metrics.clone(),
        at_limit: given.at_limit,
        roles: roles(&key.at("roles"), file, models)?,
        prices: embedding_prices(&key.at("prices"), file)?,
        ..Agent::default()
    })))
}

fn embedding_prices(key: &Key, file: &StudyFile) -> Result<IndexMap<String, Price>> {
    let resolve = |(name, price): (&String, _)| {
        let is_declared = file.models.values().any(|model| model.model.as_ref() == Some(name));
        key.at(name).require(!is_declared, "is one of the study's models", "give its `price` under [models]")?;
        Ok((name.clone(), prices::resolve(&key.at(name), price, DefaultRates::HIGHEST)?))
    };
    file.agent.prices.iter().map(resolve).collect()
}

fn roles(key: &Key, file: &StudyFile, models: &Models) -> Result<IndexMap<String, Model>> {
    let resolve = |(role, name): (&String, &String)| {
        check_name(&key.at(role), role)?;
        Ok((role.clone(), models(&key.at(role), name)?))
    };
    file.agent.roles.iter().map(resolve).collect()
}

/// The scorer that stands for an agent's own report, if it makes one.
pub fn scorer(agent: &Agent) -> Option<ScorerSpec> {
    let spec = || ScorerSpec { name: SCORER.into(), metrics: agent.metrics.clone(), kind: ScorerKind::Reported };
    (!agent.metrics.is_empty()).then(spec)
}

/// Refuses what would never reach the program.
pub fn check(root: &Key, plan: &Plan) -> Result<()> {
    let key = root.at("agent").at("command");
    for (cell, agent) in plan.cells.iter().filter_map(|cell| Some((cell, cell.setup.agent.as_ref()?))) {
        let setup = &cell.setup;
        let prompted =
            !cell.system().is_empty() || setup.intervention.as_ref().is_some_and(|made| made.on == Prompt::System);
        let mut texts = agent.program.command.iter().chain(agent.program.env.values());
        let has_place =
            |text: &String| text::fill_places(text, |name| if name == "system" { Err(()) } else { Ok(None) }).is_err();
        key.require(
            !prompted || agent.program.function.is_some() || texts.any(has_place),
            &format!("has no place for the system prompt of {}", cell.label()),
            "put {{ system }} in it, or in a variable under `env`",
        )?;
        key.require(
            setup.messages.is_empty() && cell.task.messages.is_empty(),
            "can't be given `messages`",
            "a program takes only an input and a system prompt",
        )?;
        root.at("agent").at("python").require(
            agent.program.function.is_none() || cell.task.harbor.is_none(),
            "runs on the host, and a Harbor task needs its agent in its container",
            "give the agent as a `command`",
        )?;
        key.require(cell.task.pictures.is_empty(), "can't be given images", "copy their files into the workspace")?;
        key.require(
            cell.tools().all(|tool| !tool.finish) && setup.servers.iter().all(|server| server.finish.is_empty()),
            "is offered a tool that finishes the episode",
            "a program ends by exiting, and can write its answer to AUDIT_REPORT",
        )?;
        for model in std::iter::once(&setup.model).chain(setup.roles()) {
            root.at("models").at(&model.name).at("api").require(
                matches!(model.source, ModelSource::Live | ModelSource::Scripted { .. }) && model.receipts.is_none(),
                "can't answer an agent that is a program",
                "use a server's API, without `receipts`, or \"scripted\"",
            )?;
        }
        if let Some(role) = agent.roles.keys().find(|role| [&setup.model.name, &setup.model.model].contains(role)) {
            let hint = "name the role for its part, such as `customer`";
            return Err(root.at("agent").at("roles").at(role).error("is also a name of the model under test", hint));
        }
    }
    Ok(())
}
