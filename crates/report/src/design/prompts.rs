//! What the models were told, apart from the tasks' own inputs.

use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::Serialize;

use sealrun_core::{
    json,
    plan::{Intervener, Message, Plan, PromptPart, ScorerKind, Setup, User},
};

/// One text that goes to a model.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct PromptText {
    /// What it is, such as "system prompt".
    pub role: String,
    /// The arms that use it.
    pub arms: Vec<String>,
    /// The text, or its template.
    pub text: String,
}

pub fn of(plan: &Plan) -> Vec<PromptText> {
    let mut found = IndexMap::<_, IndexSet<_>>::new();
    for setup in &plan.setups {
        for prompt in of_setup(setup).into_iter().filter(|(_, text)| !text.is_empty()) {
            found.entry(prompt).or_default().insert(setup.arm.clone());
        }
    }
    found.into_iter().map(|((role, text), arms)| PromptText { role, arms: Vec::from_iter(arms), text }).collect()
}

/// Each text after its role.
fn of_setup(setup: &Setup) -> Vec<(String, String)> {
    let mut texts = vec![
        ("system prompt".into(), setup.system.clone()),
        ("examples".into(), Vec::from_iter(setup.messages.iter().map(example)).join("\n")),
        ("before the task's input".into(), setup.prepend_input.clone()),
        ("after the task's input".into(), setup.append_input.clone()),
    ];
    match setup.intervention.as_ref().map(|intervention| &intervention.by) {
        Some(Intervener::Template(template)) => texts.push(("intervention".into(), template.clone())),
        Some(Intervener::Model { prompt, .. }) => {
            texts.push(("prompt of the intervention's model".into(), prompt.clone()))
        }
        Some(Intervener::Command { .. }) | None => {}
    }
    match &setup.user {
        Some(User::Simulated(user)) => texts.push(("prompt of the simulated user".into(), user.prompt.clone())),
        Some(User::Turns(turns)) => texts.push(("the user's turns".into(), turns.join("\n"))),
        Some(User::TurnsOf(_)) | None => {}
    }
    texts.extend(
        setup.tools.iter().map(|tool| (format!("description of the tool {}", tool.name), tool.description.clone())),
    );
    for scorer in &setup.scorers {
        if let ScorerKind::Judge(judge) = &scorer.kind {
            texts.push((format!("prompt of the judge {}", scorer.name), judge.prompt.iter().map(template).collect()));
        }
    }
    texts
}

fn example(message: &Message) -> String {
    match message {
        Message::User { content, .. } => format!("user: {content}"),
        Message::Assistant { content, calls, .. } => {
            let calls: String =
                calls.iter().map(|call| format!("\n  calls {} {}", call.name, call.arguments)).collect();
            format!("assistant: {content}{calls}")
        }
        Message::Tool { content, .. } => format!("tool: {content}"),
    }
}

fn template(part: &PromptPart) -> String {
    match part {
        PromptPart::Text(text) => text.clone(),
        PromptPart::Field(name) => format!("{{{{ {name} }}}}"),
        PromptPart::Rival(material) => format!("{{{{ the reference's {} }}}}", json::plain(&json::to_value(material))),
        PromptPart::Insert(material) => format!("{{{{ {} }}}}", json::plain(&json::to_value(material))),
    }
}
