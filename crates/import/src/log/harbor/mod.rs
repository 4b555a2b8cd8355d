//! Harbor's jobs, with a folder for each trial, and trajectories that stand alone.

mod atif;
mod claims;
mod trial;

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};
use memchr::memmem;
use serde_json::Value;

use super::{
    Harness, LogHeader, Opened, Originals, Unit,
    python::fields,
    sample::{self, Sample},
    split,
};
use sealrun_core::{
    Result,
    imported::AuditCode,
    plan::{Better, Rules},
};
use trial::Trial;

const RESULT: &str = "result.json";
const CONFIG: &str = "config.json";
/// What a trial's tests have printed.
const TEST_OUTPUT: &str = "verifier/test-stdout.txt";

fn has(head: &[u8], text: &str) -> bool {
    memmem::find(head, text.as_bytes()).is_some()
}

fn is_trajectory(path: &str, head: &dyn Fn() -> Vec<u8>) -> bool {
    let name = split(path).1;
    name.ends_with(".json")
        && ![RESULT, CONFIG].contains(&name)
        && (name.contains("trajectory") || has(&head(), "\"ATIF-v"))
}

/// The folders above a path, from the nearest.
fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(split(path).0), |folder| (!folder.is_empty()).then(|| split(folder).0))
}

pub struct Harbor;

impl Harness for Harbor {
    fn layout(&self) -> &'static str {
        "a Harbor job has a folder with `result.json` for each trial; a trajectory is JSON with `steps`"
    }

    fn reads(&self, path: &str, head: &dyn Fn() -> Vec<u8>) -> bool {
        [RESULT, CONFIG].contains(&split(path).1) || path.ends_with(TEST_OUTPUT) || is_trajectory(path, head)
    }

    fn shows_in(&self, path: &str, head: &dyn Fn() -> Vec<u8>) -> bool {
        is_trajectory(path, head) || (split(path).1 == RESULT && has(&head(), "\"trial_name\""))
    }

    fn companions(&self, name: &str, head: &dyn Fn() -> Vec<u8>, siblings: &[String]) -> Vec<String> {
        atif::companions(name, &head(), siblings)
    }

    fn open<'a>(&self, originals: &'a Originals) -> Result<Opened<'a>> {
        open(originals)
    }
}

pub fn open<'a>(originals: &'a Originals) -> Result<Opened<'a>> {
    let mut trials = IndexMap::<&str, Trial>::new();
    // A folder comes before what is in it, and a trial may keep files of these names among its own.
    let mut described: Vec<_> =
        originals.paths().filter(|(_, path)| [RESULT, CONFIG].contains(&split(path).1)).collect();
    described.sort_by_key(|(_, path)| (split(path).0, split(path).1 != RESULT));
    for (_, path) in described {
        if !ancestors(path).any(|folder| trials.contains_key(folder)) {
            trials.extend(Trial::open(originals, split(path).0)?.map(|trial| (split(path).0, trial)));
        }
    }
    let mut lone = Vec::new();
    for (file, path) in originals.paths().filter(|(_, path)| ![RESULT, CONFIG].contains(&split(path).1)) {
        match ancestors(path).find(|folder| trials.contains_key(folder)) {
            Some(folder) if split(path).1 == "trajectory.json" && split(split(path).0).1 == "agent" => {
                trials[folder].trajectories.push(file);
            }
            Some(folder) if path.ends_with(TEST_OUTPUT) => trials[folder].test_outputs.push(file),
            None if path.ends_with(TEST_OUTPUT) => {}
            Some(_) => {}
            None => lone.push(file),
        }
    }
    let (mut logs, mut units) = of_trials(originals, trials)?;
    let mut agents = HashMap::new();
    for (file, about) in atif::roots(originals, &lone)? {
        let n = *agents.entry((about.agent.clone(), about.model.clone())).or_insert(logs.len());
        let path = originals.path(file);
        let settings = [("agent.version".to_owned(), about.version.into())].into();
        if let Some(log) = logs.get_mut(n) {
            log.name = format!("trajectories of {} on {}", log.arm, log.model);
        }
        logs.extend((n == logs.len()).then(|| LogHeader {
            name: path.to_owned(),
            eval: "trajectories".into(),
            model: about.model,
            arm: about.agent,
            settings,
            ..LogHeader::default()
        }));
        units.push(Unit::new(n, originals.whole(file).bytes(), move || {
            let mut sample =
                Sample::new(path.trim_end_matches(".json").trim_end_matches(".trajectory").into(), 1, path);
            atif::read(originals, file, &mut sample).map(|()| sample)
        }));
    }
    match originals.paths().next().filter(|_| logs.is_empty()) {
        Some((file, _)) => Err(originals.wrong(file, "there is no trial or trajectory with it").hint(Harbor.layout())),
        None => Ok((logs, units)),
    }
}

/// One log for each agent, model and data set of each job.
fn of_trials<'a>(originals: &'a Originals, trials: IndexMap<&'a str, Trial>) -> Result<Opened<'a>> {
    let mut jobs = IndexMap::<_, Vec<_>>::new();
    trials.into_iter().for_each(|(folder, trial)| jobs.entry(split(folder).0).or_default().push(trial));
    let mut logs = Vec::<LogHeader>::new();
    let mut units = Vec::new();
    for (folder, mut trials) in jobs {
        if originals.rules != Rules::V1 {
            Trial::name_unfinished(&mut trials);
        }
        let mut groups = IndexMap::<_, Vec<_>>::new();
        trials.into_iter().for_each(|trial| groups.entry(trial.group()).or_default().push(trial));
        let read =
            |name| originals.find(folder, name).map(|file| originals.json::<Value>(&originals.whole(file))).transpose();
        let result = read(RESULT)?.unwrap_or_default();
        let config = read(CONFIG)?.unwrap_or_default();
        let stats = &result["stats"];
        let first = logs.len();
        let alone = groups.len() == 1;
        let found: usize = groups.values().map(Vec::len).sum();
        let keys: HashSet<_> = groups.keys().map(|key| without_slashes(key)).collect();
        let spent = sample::sum(groups.values().flatten().filter_map(Trial::usage));
        for (key, trials) in groups {
            let name = if folder.is_empty() { &key } else { folder };
            let mut log = trials[0].log(if alone { name.to_owned() } else { format!("{name} ({key})") });
            let scores: IndexSet<_> = trials.iter().flat_map(Trial::reward_names).collect();
            let stated = fields(&stats["evals"]).find(|(name, _)| without_slashes(name) == without_slashes(&key));
            let stated = stats["evals"].get(&key).or(stated.map(|(_, stated)| stated)).unwrap_or(&Value::Null);
            // Further rewards may be any measurement.
            let main = scores.iter().filter(|name| scores.len() == 1 || **name == "reward");
            log.better.extend(main.map(|&name| (name.clone(), Some(Better::Higher))));
            log.claims = claims::of(stated, &config, &Vec::from_iter(scores), !result["finished_at"].is_null());
            // A trial that is not there may have been any group's.
            let lacking = result["n_total_trials"].as_u64().unwrap_or(0).saturating_sub(found as u64);
            log.counted = Some(trials.len() as u64 + lacking);
            let variants = Trial::variants(trials, originals.rules);
            let claimant = logs.len();
            log.also_covers = (claimant + 1..claimant + variants.len()).collect();
            let is_split = variants.len() > 1;
            for (suffix, trials) in variants {
                let mut own = trials[0].log(log.name.clone());
                own.better = log.better.clone();
                if is_split {
                    own.arm += &suffix;
                    own.name = format!("{} ({} {})", log.name, own.model, own.arm);
                }
                if logs.len() == claimant {
                    own.claims = log.claims.clone();
                    own.counted = log.counted;
                    own.also_covers = log.also_covers.clone();
                }
                let mut seeds = HashMap::<_, IndexSet<_>>::new();
                for trial in trials {
                    // A copy of a trial's folder is that trial again.
                    let seed = seeds.entry(trial.task()).or_default().insert_full(trial.name(originals)).0 as u64 + 1;
                    let bytes = trial.trajectories.iter().map(|&file| originals.whole(file).bytes()).sum();
                    units.push(Unit::new(logs.len(), bytes, move || trial.read(originals, seed)));
                }
                logs.push(own);
            }
        }
        let alone = logs.len() == first + 1;
        let log = &mut logs[first];
        let planned = result["n_total_trials"].as_u64();
        if alone {
            log.planned_count = planned;
        } else if let Some(planned) = planned.filter(|&planned| planned > found as u64) {
            log.remarks.push((AuditCode::MissingSamples, format!("the job has only {found} of its {planned} trials")));
        }
        for (key, _) in fields(&stats["evals"]).filter(|(key, _)| !keys.contains(&without_slashes(key))) {
            log.remarks.push((
                AuditCode::MissingSamples,
                format!("the job has results for `{key:.100}`, and no trial of that"),
            ));
        }
        let stated = sample::usage(stats, trial::TOKENS).zip(spent);
        let difference = stated.and_then(|(stated, summed)| sample::usage_difference(stated, summed, "its trials"));
        log.remarks.extend(difference.map(|words| (AuditCode::UsageMismatch, format!("the job {words}"))));
        if result.is_null() && (found > 1 || !config.is_null()) {
            let words = "the job's `result.json` is not there, so nothing says how many trials it had";
            log.remarks.push((AuditCode::MissingFile, words.into()));
        }
        if !result.is_null() && result["finished_at"].is_null() {
            let remark = (AuditCode::UnfinishedLog, "the job has no end: it crashed, or is still going".to_owned());
            logs[first..].iter_mut().for_each(|log| log.remarks.push(remark.clone()));
        }
    }
    Ok((logs, units))
}

/// Some versions of Harbor write a slash in a model's name as a dash, in the key of its results.
fn without_slashes(key: &str) -> String {
    key.replace('/', "-")
}
