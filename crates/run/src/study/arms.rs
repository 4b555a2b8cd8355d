//! The arms: which is the baseline, which models they run with, and how each prompts its agent.

use super::{
    StudyFile, check_name,
    document::Key,
    file::{ArmFile, InterventionFile, ReporterFile},
    functions,
    limits::milliseconds,
    program,
};
use crate::python::Role;
use sealrun_core::{
    Result,
    plan::{Intervener, Intervention, Model, Program, Reporter, Vary},
    text,
};

/// The name of the only arm of a study that declares none.
const SOLE_ARM: &str = "default";
/// The name in the place of a model's, where cells are programs.
pub const PROGRAM: &str = "program";

/// Each model with each of its arms, and the baseline's name.
pub fn cross(root: &Key, file: &StudyFile) -> Result<(Vec<(String, String)>, String)> {
    let mut baseline = file.arms.is_empty().then_some(SOLE_ARM);
    for (name, arm) in &file.arms {
        let key = root.at("arms").at(name);
        check_name(&key, name)?;
        let changes = arm.changes();
        if arm.baseline {
            key.at("baseline").require(
                baseline.replace(name).is_none(),
                "makes a second baseline",
                "a study has exactly one",
            )?;
            key.forbid(&changes.map(|(name, given, _)| (name, given)), "in the baseline, which changes nothing")?;
        }
        if file.program.is_some() {
            key.forbid(&changes.map(|(name, given, _)| (name, given && name != "set")), "where cells are programs")?;
        }
        if let Some((name, _, kind)) = changes.iter().find(|(_, given, kind)| *given && !file.vary.contains(kind)) {
            return Err(key
                .at(name)
                .error("is a difference between arms that `vary` doesn't declare", declare(file, *kind)));
        }
        arm.model.iter().try_for_each(|name| known_model(&key.at("model"), file, name))?;
    }
    let none = || root.at("arms").error("has no baseline", "give the arm that changes nothing `baseline = true`");
    let baseline = baseline.ok_or_else(none)?.to_owned();
    let agents = agents(&root.at("models"), file)?;
    if let Some((name, _)) = file.arms.iter().find(|(_, arm)| arm.model.is_some()).filter(|_| agents.len() > 1) {
        let problem = format!("needs one model for the baseline, and there are {}", text::list(&agents));
        return Err(root.at("arms").at(name).at("model").error(&problem, "give each further model an arm of its own"));
    }
    let arms = file
        .arms
        .iter()
        .map(|(name, arm)| (name.as_str(), arm.model.as_ref()))
        .chain(file.arms.is_empty().then_some((SOLE_ARM, None)));
    let pairs = agents
        .iter()
        .flat_map(|agent| arms.clone().map(move |(arm, own)| (own.unwrap_or(agent).clone(), arm.to_owned())));
    Ok((pairs.collect(), baseline))
}

/// The way out of an undeclared difference.
pub fn declare(file: &StudyFile, kind: Vary) -> String {
    let all = sealrun_core::json::to_value(&[&file.vary[..], &[kind]].concat());
    format!("if that is what the study compares, write `vary = {all}` at its top")
}

impl ArmFile {
    fn changes(&self) -> [(&'static str, bool, Vary); 12] {
        [
            ("system", self.system.is_some(), Vary::Prompts),
            ("append_system", self.append_system.is_some(), Vary::Prompts),
            ("messages", self.messages.is_some(), Vary::Prompts),
            ("prepend_input", self.prepend_input.is_some(), Vary::Prompts),
            ("append_input", self.append_input.is_some(), Vary::Prompts),
            ("intervention", self.intervention.is_some(), Vary::Prompts),
            ("tools", self.tools.is_some(), Vary::Tools),
            ("limits", self.limits.is_some(), Vary::Limits),
            ("params", self.params.is_some(), Vary::Parameters),
            ("set", self.set.is_some(), Vary::Parameters),
            ("model", self.model.is_some(), Vary::Model),
            ("user", self.user.is_some(), Vary::User),
        ]
    }
}

pub fn known_model(key: &Key, file: &StudyFile, name: &str) -> Result<()> {
    key.require(
        file.models.contains_key(name),
        "is not one of the study's models",
        &text::suggest(name, file.models.keys()),
    )
}

/// The models that run the tasks in the baseline. Whether one that helps does so too is never guessed.
fn agents(key: &Key, file: &StudyFile) -> Result<Vec<String>> {
    if file.program.is_some() {
        return Ok(vec![PROGRAM.into()]);
    }
    key.require(
        !file.models.is_empty(),
        "is missing",
        "add a table such as [models.small], with `provider` and `model`",
    )?;
    let mut agents = Vec::new();
    for (name, model) in &file.models {
        let rewriters = file.arms.values().filter_map(|arm| arm.intervention.as_ref()?.model.as_ref());
        let users = file.user.iter().chain(file.arms.values().filter_map(|arm| arm.user.as_ref()));
        let helps = file
            .scorers
            .values()
            .flat_map(|scorer| scorer.model.iter().chain(scorer.models.iter().flatten()))
            .chain(rewriters)
            .chain(users.filter_map(|user| user.model.as_ref()))
            .chain(file.agent.roles.values())
            .any(|named| named == name);
        let has_arm = file.arms.values().any(|arm| arm.model.as_ref() == Some(name));
        let key = key.at(name);
        let clear = !helps || has_arm || model.agent.is_some() || file.models.len() == 1;
        let hint = "give it `agent = false` if it only helps, or `agent = true` if it runs the tasks too";
        key.require(clear, "judges, intervenes or plays a role, and may or may not be an agent", hint)?;
        key.at("agent").require(
            helps || has_arm || model.agent != Some(false),
            "is false, and nothing else uses the model",
            "remove the model",
        )?;
        agents.extend(model.agent.unwrap_or(!has_arm).then(|| name.clone()));
    }
    key.require(!agents.is_empty(), "has no agent", "add the model that runs the tasks").map(|()| agents)
}

/// `model` gives one of the study's models, and `workspace` says whether episodes have one.
pub fn intervention(
    key: &Key,
    file: &InterventionFile,
    workspace: bool,
    model: impl Fn(&Key, &str) -> Result<Model>,
) -> Result<Intervention> {
    let commands = [
        ("env", !file.env.is_empty()),
        ("files", !file.files.is_empty()),
        ("sandbox", file.sandbox.is_some()),
        ("timeout", file.timeout.is_some()),
    ];
    let is_code = file.command.is_some() || file.python.is_some();
    key.forbid(&commands.map(|(name, given)| (name, given && !is_code)), "without `command` or `python`")?;
    let timeout_ms = || milliseconds(&key.at("timeout"), file.timeout.unwrap_or(60.0));
    let asks = [("prompt", file.prompt.is_some()), ("tokens", file.tokens.is_some())];
    key.forbid(&asks.map(|(name, given)| (name, given && file.model.is_none())), "without `model`")?;
    let by = match (&file.template, &file.command, &file.python, &file.model) {
        (Some(template), None, None, None) => Intervener::Template(template.clone()),
        (None, Some(command), None, None) => {
            let on_host = file.sandbox == Some(false);
            let program = Program {
                on_host,
                ..program::resolve(key, Some(command), &file.env, &file.files, on_host || !workspace)?
            };
            Intervener::Command { program: Box::new(program), timeout_ms: timeout_ms()? }
        }
        (None, None, Some(name), None) => Intervener::Command {
            program: Box::new(functions::resolve(key, Role::Intervention, name, &file.files)?),
            timeout_ms: timeout_ms()?,
        },
        (None, None, None, Some(name)) => {
            let missing = || {
                key.at("prompt")
                    .error("is missing", "write what the model is asked, such as \"Reword this:\\n{{ input }}\"")
            };
            let model = Box::new(model(&key.at("model"), name)?);
            let prompt = file.prompt.clone().ok_or_else(missing)?;
            let tokens = file.tokens.unwrap_or(1 << 40);
            key.at("tokens").require(
                (model.min_cap..=1 << 40).contains(&tokens),
                &format!("must be from {} to 2^40", model.min_cap),
                "it caps the reply",
            )?;
            Intervener::Model { model, prompt, tokens }
        }
        _ => {
            return Err(key.error(
                "needs exactly one of `template`, `command`, `python` and `model`",
                "choose what makes its text",
            ));
        }
    };
    Ok(Intervention { on: file.on, place: file.place, by })
}

/// An observer, or a cell's program. `seconds` is its default timeout.
pub fn reporter(key: &Key, file: &ReporterFile, workspace: bool, seconds: f64) -> Result<Box<Reporter>> {
    key.at("metrics").require(!file.metrics.is_empty(), "is empty", "name the values that it reports")?;
    for (n, name) in file.metrics.iter().enumerate() {
        check_name(&key.at("metrics"), name)?;
        key.at("metrics").require(!file.metrics[..n].contains(name), &format!("names `{name}` twice"), "keep one")?;
    }
    Ok(Box::new(Reporter {
        program: program::resolve(key, Some(&file.command), &file.env, &file.files, !workspace)?,
        timeout_ms: milliseconds(&key.at("timeout"), file.timeout.unwrap_or(seconds))?,
        metrics: file.metrics.clone(),
    }))
}
