//! The prompts of each arm.

use super::{StudyFile, check_name, document::Key, messages};
use crate::{Result, plan::Message};

/// The name of the only arm of a study that declares none.
const SOLE_ARM: &str = "default";

#[derive(Clone)]
pub struct Arm {
    pub name: String,
    pub system: String,
    pub messages: Vec<Message>,
    pub prepend_input: String,
    pub append_input: String,
}

/// The arms, and the baseline's name.
pub fn resolve(root: &Key, file: &StudyFile, tools: Option<&[&str]>) -> Result<(Vec<Arm>, String)> {
    let examples = messages::resolve(&root.at("agent").at("messages"), &file.agent.messages, tools)?;
    let plain = Arm {
        name: SOLE_ARM.into(),
        system: file.agent.system.clone(),
        messages: examples,
        prepend_input: String::new(),
        append_input: String::new(),
    };
    if file.arms.is_empty() {
        return Ok((vec![plain], SOLE_ARM.into()));
    }
    let (mut arms, mut baseline) = (Vec::new(), None);
    for (name, arm) in &file.arms {
        let key = root.at("arms").at(name);
        check_name(&key, name)?;
        if arm.baseline {
            key.at("baseline").require(
                baseline.replace(name).is_none(),
                "makes a second baseline",
                "a study has exactly one",
            )?;
            let changes = [
                ("system", arm.system.is_some()),
                ("append_system", arm.append_system.is_some()),
                ("messages", arm.messages.is_some()),
                ("prepend_input", arm.prepend_input.is_some()),
                ("append_input", arm.append_input.is_some()),
            ];
            key.forbid(&changes, "in the baseline, which takes [agent] as it is")?;
        }
        let messages =
            arm.messages.as_ref().map(|given| messages::resolve(&key.at("messages"), given, tools)).transpose()?;
        arms.push(Arm {
            name: name.clone(),
            system: [arm.system.as_ref().unwrap_or(&plain.system), arm.append_system.as_deref().unwrap_or_default()]
                .concat(),
            messages: messages.unwrap_or_else(|| plain.messages.clone()),
            prepend_input: arm.prepend_input.clone().unwrap_or_default(),
            append_input: arm.append_input.clone().unwrap_or_default(),
        });
    }
    let none = || root.at("arms").error("has no baseline", "give the arm that changes nothing `baseline = true`");
    Ok((arms, baseline.ok_or_else(none)?.clone()))
}
