//! One trial of a Harbor job.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{CONFIG, Harbor, RESULT, atif};
use crate::log::{
    Harness, LogHeader, Originals, first_rules,
    python::{fields, items, word},
    sample::{self, Sample},
    split,
};
use sealrun_core::{
    Result,
    event::{NoteLogged, Status, Usage},
    plan::Rules,
    text,
};

pub const TOKENS: [&str; 3] = ["n_input_tokens", "n_output_tokens", "n_cache_tokens"];

/// How much of the end of the tests' output a sample has. The rest is in the original only.
const TEST_OUTPUT_BYTES: u64 = 16 << 10;

pub struct Trial {
    /// Its `result.json`; for a trial that never ended, as much of one as its `config.json` gives.
    result: Value,
    file: usize,
    ended: bool,
    /// One, or one for each step.
    pub trajectories: Vec<usize>,
    /// Likewise the files with what its tests have printed.
    pub test_outputs: Vec<usize>,
}

impl Trial {
    /// None if the folder is not a trial's.
    pub fn open(originals: &Originals, folder: &str) -> Result<Option<Self>> {
        let trial = |result, file, ended| {
            Some(Self { result, file, ended, trajectories: Vec::new(), test_outputs: Vec::new() })
        };
        if let Some(file) = originals.find(folder, RESULT).filter(|&file| originals.whole(file).bytes() > 0) {
            let mut result: Value = originals.json(&originals.whole(file))?;
            if result["trial_name"].is_string() && result["task_name"].is_string() {
                // It can be as large as the trajectory.
                result.pointer_mut("/agent_result/rollout_details").map(Value::take);
                return Ok(trial(result, file, true));
            }
            let unknown =
                || originals.wrong(file, "it has an unknown layout: it is neither a job's result nor a trial's");
            return result.get("n_total_trials").map(|_| None).ok_or_else(|| unknown().hint(Harbor.layout()));
        }
        let Some(file) = originals.find(folder, CONFIG) else { return Ok(None) };
        let config: Value = originals.json(&originals.whole(file))?;
        let result = match originals.rules {
            Rules::V1 => first_rules::harbor_unfinished_result(&config),
            _ => unfinished_result(&config),
        };
        Ok(trial(result, file, false).filter(|_| config["task"].is_object()))
    }

    /// An agent and a task give their names only when they run. So each trial of a job that has no result takes them
    /// from one that has, and was configured with the same.
    pub fn name_unfinished(trials: &mut [Self]) {
        for (part, field) in [("agent", "agent_info"), ("task", "task_name")] {
            let configured = |trial: &Self| {
                let config = &trial.result["config"][part];
                ["name", "import_path", "model_name", "kwargs", "path", "source"].map(|key| word(&config[key]))
            };
            let ended = trials.iter().filter(|trial| trial.ended && trial.result["config"][part].is_object());
            let known: HashMap<_, _> = ended.map(|trial| (configured(trial), trial.result[field].clone())).collect();
            for trial in trials.iter_mut().filter(|trial| !trial.ended) {
                if let Some(value) = known.get(&configured(trial)) {
                    trial.result[field] = value.clone();
                }
            }
        }
    }

    /// Harbor joins the trials of agents that differ only in their provider or their options. This parts them again,
    /// and gives each part what its arm's name needs to tell it from the others.
    pub fn variants(trials: Vec<Self>, rules: Rules) -> Vec<(String, Vec<Self>)> {
        let options = |trial: &Self| trial.result["config"]["agent"]["kwargs"].as_object().cloned().unwrap_or_default();
        let Some(first) = trials.first().map(options).filter(|_| rules != Rules::V1) else {
            return vec![(String::new(), trials)];
        };
        let mut varying = BTreeSet::new();
        for own in trials.iter().map(options) {
            varying.extend(own.keys().chain(first.keys()).filter(|&key| own.get(key) != first.get(key)).cloned());
        }
        let mut variants = IndexMap::<_, Vec<_>>::new();
        for trial in trials {
            let own = options(&trial);
            let set = varying.iter().filter_map(|key| Some(format!(" {key}={}", word(own.get(key)?))));
            let provider = word(&trial.result["agent_info"]["model_info"]["provider"]);
            variants.entry((set.collect::<String>(), provider)).or_default().push(trial);
        }
        variants.into_iter().map(|((set, _), trials)| (text::shorten(&set, 100).into_owned(), trials)).collect()
    }

    fn dataset(&self) -> &str {
        self.result["source"].as_str().unwrap_or("adhoc")
    }

    /// Its key among the job's results.
    pub fn group(&self) -> String {
        let agent = &self.result["agent_info"];
        let parts = [word(&agent["name"]), word(&agent["model_info"]["name"]), self.dataset().to_owned()];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("__")
    }

    pub fn task(&self) -> String {
        word(&self.result["task_name"])
    }

    pub fn name(&self, originals: &Originals) -> String {
        self.result["trial_name"].as_str().unwrap_or(originals.path(self.file)).to_owned()
    }

    /// The log of its group.
    pub fn log(&self, name: String) -> LogHeader {
        let agent = &self.result["agent_info"];
        let config = &self.result["config"];
        let model = ["provider", "name"].map(|key| word(&agent["model_info"][key])).join("/");
        let model = Some(model.trim_matches('/')).filter(|model| !model.is_empty()).unwrap_or("none").to_owned();
        let mut log = LogHeader {
            name,
            eval: self.dataset().to_owned(),
            model,
            arm: word(&agent["name"]),
            ..LogHeader::default()
        };
        let mut set = |name: &str, value: &Value| drop(log.settings.insert(name.to_owned(), value.clone()));
        set("harness", &"harbor".into());
        set("dataset", &self.dataset().into());
        set("agent.version", &agent["version"]);
        set("agent.kwargs", &config["agent"]["kwargs"]);
        set("environment", &config["environment"]["type"]);
        set("extra_instructions", &config["extra_instructions"]);
        let limits = fields(config).chain(fields(&config["agent"])).chain(fields(&config["environment"]));
        limits
            .filter(|(key, _)| key.contains("timeout") || key.starts_with("override_") && !key.contains("policy"))
            .for_each(|(key, value)| set(&format!("limits.{key}"), value));
        log
    }

    /// The settings that replace or multiply its task's own timeouts and resources, by their paths in its configuration.
    fn changed_limits(&self) -> IndexMap<String, f64> {
        let config = &self.result["config"];
        let mut limits = IndexMap::new();
        for (prefix, part) in [
            ("", config),
            ("agent.", &config["agent"]),
            ("verifier.", &config["verifier"]),
            ("environment.", &config["environment"]),
        ] {
            let hosts = items(&part["extra_allowed_hosts"]).len();
            limits.extend((hosts > 0).then(|| (format!("{prefix}extra_allowed_hosts"), hosts as f64)));
            for (key, value) in fields(part).filter_map(|(key, value)| Some((key, value.as_f64()?))) {
                // A phase's own multiplier of 1 still matters, since it replaces the general one.
                let multiplies = key.ends_with("timeout_multiplier") && !(key == "timeout_multiplier" && value == 1.0);
                if multiplies || key.starts_with("override_") || key == "max_timeout_sec" {
                    limits.insert(format!("{prefix}{key}"), value);
                }
            }
        }
        limits
    }

    /// Harbor's figures take no reward that it has marked as invalid.
    fn rewards(&self) -> impl Iterator<Item = (&String, &Value)> {
        fields(&self.result["verifier_result"]["rewards"]).filter(|_| self.result["reward_valid"] != false)
    }

    pub fn reward_names(&self) -> impl Iterator<Item = &String> {
        self.rewards().map(|(name, _)| name)
    }

    /// A field of the trial's, and then of each of its steps'.
    fn each(&self, key: &'static str) -> impl Iterator<Item = &Value> {
        let holders = std::iter::once(&self.result).chain(items(&self.result["step_results"]));
        holders.map(move |holder| &holder[key]).filter(|value| !value.is_null())
    }

    fn contexts(&self) -> impl Iterator<Item = &Value> {
        self.each("agent_result").take(if self.result["agent_result"].is_null() { usize::MAX } else { 1 })
    }

    pub fn usage(&self) -> Option<Usage> {
        sample::sum(self.contexts().filter_map(|context| sample::usage(context, TOKENS)))
    }

    pub fn read(&self, originals: &Originals, seed: u64) -> Result<Sample> {
        let mut sample = Sample::new(self.task(), seed, originals.path(self.file));
        let mut trajectories = self.trajectories.clone();
        let steps: Vec<_> =
            items(&self.result["step_results"]).iter().map(|it| format!("/{}/", word(&it["step_name"]))).collect();
        trajectories.sort_by_key(|&file| steps.iter().position(|step| originals.path(file).contains(step)));
        trajectories.into_iter().try_for_each(|file| atif::read(originals, file, &mut sample))?;
        sample.state_usage(self.usage(), "its result");
        let costs = self.contexts().filter_map(|context| sample::nanos(&context["cost_usd"]));
        sample.end.cost_nanos = costs.reduce(u64::saturating_add).or(sample.end.cost_nanos);
        // The checksum covers the instruction and the tests.
        sample.target = word(&self.result["task_checksum"]);
        sample.labels.push(("trial".into(), split(split(&sample.file).0).1.into()));
        sample.end.seconds = self.each("agent_execution").filter_map(seconds).reduce(|a, b| a + b);
        if originals.rules != Rules::V1 {
            sample.limits = self.changed_limits();
            for &file in &self.test_outputs {
                let mut end = originals.whole(file);
                end.range.start = end.range.end.saturating_sub(TEST_OUTPUT_BYTES);
                sample.note(NoteLogged::TESTS, String::from_utf8_lossy(&originals.read(&end)?).into_owned());
            }
        }
        for (name, value) in self.rewards() {
            sample.score(name.clone(), sample::number(value), value, String::new());
        }
        let rewarded = self.rewards().next().is_some();
        for exception in self.each("exception_info") {
            let kind = word(&exception["exception_type"]);
            let status = match kind.as_str() {
                "AgentTimeoutError" if rewarded => Status::TimeExhausted,
                "ContextLengthExceededError" | "ContextWindowExceededError" if rewarded => Status::ContextExhausted,
                "OutputLengthExceededError" if rewarded => Status::Truncated,
                _ if kind.starts_with("Verifier") || kind.starts_with("Reward") => Status::ScoringFailure,
                _ => Status::InfrastructureFailure,
            };
            if sample.end.status.is_scored() {
                sample.end_with(status, format!("{kind}: {}", word(&exception["exception_message"])));
            }
        }
        if !self.ended {
            sample.end_with(Status::Interrupted, "it has no result".into());
        }
        Ok(sample)
    }
}

/// As much of a result as a trial's configuration gives.
fn unfinished_result(config: &Value) -> Value {
    let task = &config["task"];
    let agent = &config["agent"];
    let model = word(&agent["model_name"]);
    let (provider, name) = model.split_once('/').unwrap_or(("", &model));
    // Harbor runs its oracle if it is given neither.
    let agent = agent["import_path"].as_str().or(agent["name"].as_str()).unwrap_or("oracle");
    json!({
        "task_name": task["name"].as_str().unwrap_or(split(word(&task["path"]).trim_end_matches('/')).1),
        "source": task["source"],
        "agent_info": {"name": agent, "model_info": {"name": name, "provider": provider}},
        "config": config,
    })
}

fn seconds(timing: &Value) -> Option<f64> {
    // Both have the same zone, or none.
    let time = |key: &str| timing[key].as_str()?.trim_end_matches('Z').parse::<jiff::civil::DateTime>().ok();
    Some(time("finished_at")?.duration_since(time("started_at")?).as_secs_f64())
}
