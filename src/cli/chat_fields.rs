//! The options that name the fields of a chat log.

use std::path::PathBuf;

use crate::import::LogFiles;
use sealrun_core::{
    Result,
    event::{ChatFields, LogFormat},
    text,
};

#[derive(clap::Args)]
#[command(next_help_heading = "Fields of a chat log, such as info.model")]
pub struct FieldFlags {
    /// The list of messages [default: messages, traj, trajectory, …]
    #[arg(long, alias = "messages-field", value_name = "FIELD")]
    messages: Option<String>,
    /// The task's id [default: task_id, instance_id, id, …]
    #[arg(long, alias = "task-field", value_name = "FIELD")]
    task: Option<String>,
    /// The model [default: model, model_name, …, or else the file's name]
    #[arg(long, alias = "model-field", value_name = "FIELD")]
    model: Option<String>,
    /// The arm [default: arm or condition]
    #[arg(long, alias = "arm-field", value_name = "FIELD")]
    arm: Option<String>,
    /// The number of the trial [default: trial, epoch or seed]
    #[arg(long, alias = "seed-field", value_name = "FIELD")]
    seed: Option<String>,
    /// The right answer [default: target, expected_answer, …]
    #[arg(long, alias = "target-field", value_name = "FIELD")]
    target: Option<String>,
    /// A score; it can be given several times [default: reward, score, resolved, correct, …]
    #[arg(long, alias = "score-field", value_name = "FIELD")]
    score: Vec<String>,
}

impl FieldFlags {
    /// The fields that the user has named, if any.
    pub fn given(&self) -> Option<ChatFields> {
        let fields = ChatFields {
            messages: self.messages.clone(),
            task: self.task.clone(),
            model: self.model.clone(),
            arm: self.arm.clone(),
            seed: self.seed.clone(),
            target: self.target.clone(),
            scores: self.score.clone(),
        };
        (fields != ChatFields::default()).then_some(fields)
    }

    /// Finds the logs, which are chat logs if a field is named.
    pub fn find(&self, format: Option<LogFormat>, paths: &[PathBuf]) -> Result<LogFiles> {
        self.given().map_or_else(|| LogFiles::find(format, paths), |fields| LogFiles::find_chats(paths, &fields))
    }
}

/// Which field is read as what, in one line.
pub fn describe(fields: &ChatFields) -> String {
    let source = |field: &Option<String>, otherwise: &str| match field {
        Some(field) => text::list([field]),
        None => otherwise.to_owned(),
    };
    let mut parts = vec![
        format!("task from {}", source(&fields.task, "the file's name or the first user message")),
        format!("model from {}", source(&fields.model, "the file's or the folder's name")),
    ];
    for (what, field) in [("arm", &fields.arm), ("seed", &fields.seed), ("target", &fields.target)] {
        parts.extend(field.as_ref().map(|field| format!("{what} from {}", text::list([field]))));
    }
    parts.push(match &fields.scores[..] {
        [] => "no score (--score of `audit import chat` or `audit scan` names one)".into(),
        scores => format!("scores from {}", text::list(scores)),
    });
    format!("Reading the {}.", parts.join(", "))
}
