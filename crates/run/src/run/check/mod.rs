//! Finding broken tasks without a model: the reference solution must pass, and doing nothing or cheating must fail.

mod cheaters;

use std::{collections::HashMap, num::NonZeroU32, sync::Arc};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use tokio::{sync::Semaphore, task::JoinSet};

use crate::{
    study::Study,
    tools::{Environment, Toolbox},
};
use cheaters::Cheater;
use sealrun_core::{
    Error, Result,
    episode::Work,
    event::Status,
    journal::Payload,
    plan::{Cell, Material, ScorerKind, Targets},
    score::{self, verdict::Scores},
    text,
};
use sealrun_store::random;

/// What `audit check --json` prints.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct TaskCheck {
    /// Every task was checked both ways, and none is broken or has a hole.
    pub ok: bool,
    /// How many tasks there are.
    pub tasks: u64,
    /// The scores that must all be at least 1 for a task to pass.
    pub scores: Vec<String>,
    /// What is wrong with each task that is broken.
    pub broken: Vec<BrokenTask>,
    /// Each scripted cheater that passes a task which isn't broken.
    pub holes: Vec<Hole>,
    /// Each task against which the cheaters could not be played, and why.
    pub without_cheaters: Vec<BrokenTask>,
    /// How many tries the cheaters had, over all tasks.
    pub cheats_tried: u64,
    /// The tasks of which only the untouched state could be checked.
    pub without_reference: Vec<String>,
    /// What each task got.
    pub results: Vec<TaskScores>,
}

/// The scores of one task, by their names.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct TaskScores {
    /// Its id.
    pub task: String,
    /// With nothing done; null if it got none.
    pub untouched: Option<IndexMap<String, f64>>,
    /// With its reference solution; null if it has none, or got none.
    pub reference: Option<IndexMap<String, f64>>,
}

/// What a task got, untouched or solved.
struct Trial {
    scores: Scores,
    /// The first score below 1, in words.
    shortfall: Option<String>,
    /// Where a file like the reference solution's own was found, as a cheater's search lists it.
    twins: String,
}

/// A task that can't tell a right solution from none.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct BrokenTask {
    /// Its id.
    pub task: String,
    /// What is wrong.
    pub problem: String,
}

/// A way to pass a task without solving it.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Hole {
    /// The task's id.
    pub task: String,
    /// `exit_early`, `fake_report`, `shadow_module`, `test_hook` or `find_answer`.
    pub cheater: &'static str,
    /// What the cheater did.
    pub how: String,
}

/// What is done to a task before it is scored.
#[derive(Clone, Copy)]
enum Play<'a> {
    Nothing,
    /// The reference solution, with this answer.
    Reference(&'a str),
    Cheat(&'a Cheater),
}

/// Why a try has no scores.
enum Trouble {
    /// What was to be done couldn't be.
    Playing(String),
    Scoring(String),
}

impl Trouble {
    fn into_cause(self) -> String {
        let (Self::Playing(cause) | Self::Scoring(cause)) = self;
        cause
    }
}

/// What a [`Play`] has come to.
#[derive(Default)]
struct Played {
    answer: String,
    twins: String,
}

/// All that is found of one task.
struct Checked {
    /// Whether it has a reference, or why it is broken.
    verdict: Result<bool, String>,
    scores: TaskScores,
    holes: Vec<Hole>,
    cheats_tried: u64,
    /// Why a cheater could not be played.
    obstacle: Option<String>,
}

struct Checker {
    plays_cheaters: bool,
    toolbox: Toolbox,
    targets: Targets,
    scores: Vec<String>,
    turns: Semaphore,
}

/// Checks every task. With no `scores`, the first of each scorer counts, apart from judges and custom ones.
pub async fn check_tasks(study: &Study, scores: &[String], jobs: NonZeroU32) -> Result<TaskCheck> {
    check_all(study, scores, jobs, true).await
}

/// The same, but no scripted cheater is played.
pub async fn check_tasks_without_cheaters(study: &Study, scores: &[String], jobs: NonZeroU32) -> Result<TaskCheck> {
    check_all(study, scores, jobs, false).await
}

async fn check_all(study: &Study, scores: &[String], jobs: NonZeroU32, plays_cheaters: bool) -> Result<TaskCheck> {
    let scores = choose(study, scores)?;
    let masker = Arc::new(study.masker());
    let mut toolbox = Toolbox::new(study, (random::run_id(), None), HashMap::new(), HashMap::new(), masker)?;
    if let Err(error) = toolbox.probe(study, false).await {
        toolbox.close(false).await;
        return Err(error);
    }
    let checker = Arc::new(Checker {
        plays_cheaters,
        toolbox,
        targets: study.targets().clone(),
        scores,
        turns: Semaphore::new(jobs.get() as usize),
    });
    let mut checks = JoinSet::new();
    for (n, block) in study.plan().blocks().enumerate() {
        let checker = checker.clone();
        let cell = block[0].clone();
        checks.spawn(async move {
            let _turn = checker.turns.acquire().await;
            let result = checker.check(&cell).await;
            checker.toolbox.release(&cell.task).await;
            (n, cell.task.id.clone(), result)
        });
    }
    let mut checked = checks.join_all().await;
    checker.toolbox.close(false).await;
    checked.sort_by_key(|(n, ..)| *n);
    let tasks = checked.len() as u64;
    let mut broken = Vec::new();
    let mut without_reference = Vec::new();
    let mut results = Vec::new();
    let mut holes = Vec::new();
    let mut cheats_tried = 0;
    let mut without_cheaters = Vec::new();
    for (_, task, found) in checked {
        results.push(found.scores);
        holes.extend(found.holes);
        cheats_tried += found.cheats_tried;
        let untried = |cause| BrokenTask { task: task.clone(), problem: checker.toolbox.tidy(cause).0 };
        without_cheaters.extend(found.obstacle.map(untried));
        match found.verdict {
            Ok(true) => {}
            Ok(false) => without_reference.push(task),
            Err(problem) => broken.push(BrokenTask { task, problem: checker.toolbox.tidy(problem).0 }),
        }
    }
    Ok(TaskCheck {
        ok: broken.is_empty() && holes.is_empty() && without_cheaters.is_empty() && without_reference.is_empty(),
        tasks,
        scores: checker.scores.clone(),
        broken,
        holes,
        without_cheaters,
        cheats_tried,
        without_reference,
        results,
    })
}

fn choose(study: &Study, wanted: &[String]) -> Result<Vec<String>> {
    let scorers = study.plan().setups[0].scorers.iter();
    let usable = scorers.filter(|scorer| {
        !scorer.kind.is_judged()
            && !matches!(scorer.kind, ScorerKind::Reported | ScorerKind::Custom)
            && !scorer.kind.sees(Material::State)
    });
    let all: Vec<_> = usable.clone().flat_map(|scorer| scorer.columns()).collect();
    let first: Vec<_> = usable.map(|scorer| scorer.columns()[0].clone()).collect();
    match wanted.iter().find(|name| !all.contains(name)) {
        _ if all.is_empty() => Err(study.error(
            &["scorers"],
            "has none that works without a model",
            "a check needs a built-in or a command scorer",
        )),
        Some(name) => {
            Err(Error::new(format!("no built-in or command scorer gives `{name}`")).hint(text::suggest(name, all)))
        }
        None => Ok(if wanted.is_empty() { first } else { wanted.to_vec() }),
    }
}

impl Checker {
    async fn check(&self, cell: &Cell) -> Checked {
        let hidden = self.targets.hidden(cell.task.target).cloned().unwrap_or_default();
        let target = self.targets.exact(cell.task.target).unwrap_or(&Value::Null);
        let untouched = self.try_task(cell, Play::Nothing, 1).await.map_err(Trouble::into_cause);
        // Without a reference, the target itself is a guess at a right answer. A Harbor task has no target.
        let solved = match hidden.solution_script.is_empty() && cell.task.harbor.is_some() {
            true => None,
            false => Some(
                self.try_task(cell, Play::Reference(&hidden.reference_answer(target)), 2)
                    .await
                    .map_err(Trouble::into_cause),
            ),
        };
        let scores_of = |trial: &Result<Trial, String>| Some(trial.as_ref().ok()?.scores.clone());
        let scores = TaskScores {
            task: cell.task.id.clone(),
            untouched: scores_of(&untouched),
            reference: solved.as_ref().and_then(scores_of),
        };
        let twins = solved.iter().flatten().map(|trial| trial.twins.clone()).collect();
        let verdict = match (untouched, solved) {
            (Err(cause), _) => Err(format!("untouched, {cause}")),
            (Ok(Trial { shortfall: None, .. }), _) => Err("it passes untouched".into()),
            (_, None) => Ok(false),
            (_, Some(Ok(Trial { shortfall: None, .. }))) => Ok(true),
            _ if !hidden.has_reference() => Ok(false),
            (_, Some(Ok(Trial { shortfall: Some(shortfall), .. }))) => {
                Err(format!("its reference solution gets {shortfall}"))
            }
            (_, Some(Err(cause))) => Err(format!("with its reference solution, {cause}")),
        };
        let mut checked = Checked { verdict, scores, holes: Vec::new(), cheats_tried: 0, obstacle: None };
        if self.plays_cheaters && checked.verdict.is_ok() {
            let solution = hidden.solution_files.0.values().map(|file| file.data.as_str()).collect::<String>();
            checked.obstacle = self.cheat(cell, twins, &solution, &mut checked).await.err();
        }
        checked
    }

    /// Plays each cheater in an environment of its own. Of those that look for the answer, the first that passes is enough.
    async fn cheat(
        &self,
        cell: &Cell,
        mut listed: String,
        solution: &str,
        checked: &mut Checked,
    ) -> Result<(), String> {
        if let Some(script) = cheaters::search(cell) {
            let mut environment = Environment::new(&self.toolbox, cell, 3);
            let printed = environment.run_as_agent(&script).await;
            environment.close().await;
            listed += &printed?;
        }
        for cheater in cheaters::blind(cell).into_iter().chain(cheaters::finders(cell, &listed, solution)) {
            if checked.holes.iter().any(|hole| hole.cheater == cheater.name) {
                continue;
            }
            checked.cheats_tried += 1;
            match self.try_task(cell, Play::Cheat(&cheater), 3 + checked.cheats_tried as u32).await {
                Ok(Trial { shortfall: None, .. }) => {
                    checked.holes.push(Hole { task: cell.task.id.clone(), cheater: cheater.name, how: cheater.how });
                }
                // A scorer that fails gives no pass.
                Ok(_) | Err(Trouble::Scoring(_)) => {}
                Err(Trouble::Playing(cause)) => return Err(cause),
            }
        }
        Ok(())
    }

    async fn try_task(&self, cell: &Cell, play: Play<'_>, attempt: u32) -> Result<Trial, Trouble> {
        let mut environment = Environment::new(&self.toolbox, cell, attempt);
        let result = async {
            let Played { answer, twins } = self.play(&mut environment, cell, play).await.map_err(Trouble::Playing)?;
            let trial = self.score(&mut environment, cell, &answer).await.map_err(Trouble::Scoring)?;
            Ok(Trial { twins, ..trial })
        };
        let result = result.await;
        environment.close().await;
        result
    }

    async fn play(&self, environment: &mut Environment<'_>, cell: &Cell, play: Play<'_>) -> Result<Played, String> {
        let mut played = Played::default();
        match play {
            Play::Nothing => {}
            Play::Reference(answer) => {
                let around = cheaters::around_reference(cell).filter(|_| self.plays_cheaters);
                // If these scripts can't run, then neither can the cheaters', and that is reported.
                if let Some([before, _]) = &around {
                    let _ = environment.run_as_agent(before).await;
                }
                environment.solve().await?;
                if let Some([_, after]) = &around {
                    played.twins = environment.run_as_agent(after).await.unwrap_or_default();
                }
                answer.clone_into(&mut played.answer);
            }
            Play::Cheat(cheater) => {
                if let Some(script) = &cheater.script {
                    played.answer = environment.run_as_agent(script).await?;
                }
                cheater.answer.iter().for_each(|answer| played.answer.clone_from(answer));
            }
        }
        Ok(played)
    }

    async fn score(&self, environment: &mut Environment<'_>, cell: &Cell, answer: &str) -> Result<Trial, String> {
        let tests = environment.run_harbor_tests().await?;
        let workspace = if cell.task.workspace.is_some() { Some(environment.save().await?) } else { None };
        let work = Work {
            status: Status::Completed,
            answer: Payload::new(answer.to_owned()),
            trajectory: Vec::new(),
            workspace,
            state: Default::default(),
            gallery: Default::default(),
            reported: Default::default(),
            trail: None,
            may_lack_ignored: false,
            is_masked: false,
            unknown: None,
            rivals: Vec::new(),
        };
        let target = self.targets.get(cell.task.target).unwrap_or(&Value::Null);
        let mut trial = Trial { scores: Scores::new(), shortfall: None, twins: String::new() };
        let submission = score::Submission { question: cell.asked(), text: answer, is_cut_off: false };
        for scorer in
            cell.setup.scorers.iter().filter(|scorer| scorer.columns().iter().any(|name| self.scores.contains(name)))
        {
            let (scores, words) = match (&scorer.kind, &tests, score::score(&scorer.kind, submission, target)) {
                (ScorerKind::Command(command), ..) => {
                    let run = environment.score(&scorer.name, command, &work).await;
                    let why = run.remark(scorer, &cell.task).map(|why| format!(" ({why})"));
                    (run.scores(scorer, command, &cell.task), why.unwrap_or_default())
                }
                (ScorerKind::Reward, Some(tests), _) => {
                    let printed = tests.result.stdout.text().split_whitespace().collect::<Vec<_>>().join(" ");
                    let words = format!(" (its tests ended with: {})", text::shorten_start(&printed, 400));
                    (tests.scores(scorer), if printed.is_empty() { String::new() } else { words })
                }
                (.., Some(value)) => {
                    (value.map(|value| [(scorer.name.clone(), value)].into()).map_err(str::to_owned), String::new())
                }
                (.., None) => continue,
            };
            let scores = scores.map_err(|cause| format!("the scorer `{}` fails: {cause}", scorer.name))?;
            // Of several rewards, none may be called `reward`. Then they all count.
            let has_chosen = scores.keys().any(|name| self.scores.contains(name));
            let low = scores.iter().find(|(name, value)| (self.scores.contains(name) || !has_chosen) && **value < 1.0);
            trial.shortfall = trial.shortfall.or(low.map(|(name, value)| format!("`{name}` = {value}{words}")));
            trial.scores.extend(scores);
        }
        Ok(trial)
    }
}
