//! Reading what a Harbor task's tests have written. A reward that is missing or can't be read is a failure, never a zero.

use serde_json::Value;

use super::verdict::Scores;
use crate::{
    event::{TestsRun, ToolEnd},
    json,
    plan::{REWARD, ScorerSpec},
    text,
};

const MAX_REWARDS: usize = 64;
const MAX_NAME_BYTES: usize = 200;

impl TestsRun {
    /// Each reward by its name. The only one is also called `reward`, whatever its own name is.
    pub fn rewards(&self) -> Result<Scores, String> {
        if matches!(self.result.end, ToolEnd::Timeout | ToolEnd::Limit | ToolEnd::Broken) {
            return Err(format!("the tests didn't finish: {}", self.result.trouble()));
        }
        let mut rewards = match (&self.reward_json, &self.reward_txt) {
            (Some(file), _) => of_json(file.bytes())?,
            (None, Some(file)) => of_text(&file.text())?,
            (None, None) => return Err(format!("the tests wrote no reward; {}", self.result.trouble())),
        };
        if rewards.len() == 1 {
            rewards.shift_insert(0, REWARD.into(), rewards[0]);
        }
        Ok(rewards)
    }

    /// The same, if they hold each reward that the study names.
    pub fn scores(&self, spec: &ScorerSpec) -> Result<Scores, String> {
        let rewards = self.rewards()?;
        match spec.metrics.iter().find(|name| !rewards.contains_key(*name)) {
            Some(name) => Err(format!("the tests wrote no reward `{name}`, only {}", text::list(rewards.keys()))),
            None => Ok(rewards),
        }
    }
}

fn of_text(file: &str) -> Result<Scores, String> {
    match file.trim().parse::<f64>() {
        Ok(value) if value.is_finite() => Ok([(REWARD.to_owned(), value)].into()),
        _ => Err(format!("reward.txt holds no finite number, but `{}`", text::shorten(file.trim(), 80))),
    }
}

fn of_json(file: &[u8]) -> Result<Scores, String> {
    let fields = match json::parse(file) {
        Ok(Value::Object(fields)) if (1..=MAX_REWARDS).contains(&fields.len()) => fields,
        _ => return Err(format!("reward.json is not a JSON object of 1 to {MAX_REWARDS} finite numbers")),
    };
    let read = |(name, value): (String, Value)| {
        let is_usable = (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control);
        match value.as_f64().or(value.as_bool().map(|truth| u8::from(truth).into())) {
            Some(number) if is_usable => Ok((name, number)),
            _ => Err(format!("`{}` in reward.json is not a number under a printable name", text::shorten(&name, 80))),
        }
    };
    fields.into_iter().map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{event::ProgramResult, journal::Payload};

    fn rewards(json: Option<&str>, text: Option<&str>) -> Result<Vec<(String, f64)>, String> {
        let result = ProgramResult { end: ToolEnd::Ok, code: Some(0), ..ProgramResult::crashed() };
        let [reward_json, reward_txt] = [json, text].map(|file| file.map(|file| Payload::new(file.to_owned())));
        TestsRun { result, reward_json, reward_txt }.rewards().map(Vec::from_iter)
    }

    #[test]
    fn the_only_reward_is_also_called_reward() {
        let named = |all: &[(&str, f64)]| Ok(Vec::from_iter(all.iter().map(|&(name, value)| (name.into(), value))));
        assert_eq!(rewards(None, Some(" 0.5\n")), named(&[("reward", 0.5)]));
        assert_eq!(rewards(Some(r#"{"a": true}"#), Some("0")), named(&[("reward", 1.0), ("a", 1.0)]));
        assert_eq!(rewards(Some(r#"{"a": 0, "b": 2}"#), None), named(&[("a", 0.0), ("b", 2.0)]));
    }

    #[test]
    fn a_reward_that_cannot_be_read_is_no_score() {
        for text in ["", "nan", "inf", "yes"] {
            assert!(rewards(None, Some(text)).is_err(), "{text}");
        }
        for json in ["{}", "1", r#"{"a": "1"}"#, r#"{"": 1}"#, r#"{"a\n": 1}"#] {
            assert!(rewards(Some(json), Some("1")).is_err(), "{json}");
        }
    }
}
