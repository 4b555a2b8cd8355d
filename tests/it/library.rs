//! The library, with a program's own backend, tool and scorer.

use std::sync::atomic::{AtomicU32, Ordering};

use indexmap::IndexMap;
use sealrun::{
    ErrorKind, async_trait,
    event::Status,
    journal::{Signer, Trust},
    plan::{Cell, Message},
    run::{Ended, EpisodeScorer, Runner, Scorer},
    study::Study,
    verify::{StampCode, VerifiedRun, verify},
};
use serde_json::{Value, json};

use crate::support::Lab;

#[path = "../../examples/custom/main.rs"]
#[expect(dead_code, reason = "the example's `main` is not called")]
mod example;

#[tokio::test]
async fn the_example_runs_and_its_outputs_are_stamped() {
    let analysis = example::run(&Lab::empty().path("run"), Signer::generate()).await.unwrap();
    let stamps: Vec<_> = analysis.stamps.iter().map(|stamp| stamp.code).collect();
    assert!(stamps.contains(&StampCode::CustomBackend) && stamps.contains(&StampCode::UncheckedScores));
    assert_eq!((analysis.cells, analysis.summaries[0].estimate), (3, 2.0 / 3.0));
}

/// Gives NaN this many times, and then a score.
struct Flaky(AtomicU32);

#[async_trait]
impl Scorer for Flaky {
    async fn score(&self, _: &Cell, _: &str, _: &Value) -> Result<f64, String> {
        let failing = self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).is_ok();
        Ok(if failing { f64::NAN } else { 0.5 })
    }
}

async fn scored_after(failures: u32) -> (Lab, VerifiedRun) {
    let lab = Lab::with(json!({"scorers": {"own": {"type": "custom"}}}));
    let signer = Signer::generate();
    let study = Study::load(lab.path("study.json")).unwrap();
    Runner::new(&study, signer.clone()).scorer("own", Flaky(failures.into())).run(lab.path("run")).await.unwrap();
    let run = verify(lab.path("run"), &Trust::only(signer.public())).unwrap().run().unwrap();
    (lab, run)
}

#[tokio::test]
async fn a_failing_scorer_is_repeated_alone() {
    let (lab, run) = scored_after(2).await;
    assert_eq!(run.cells().next().unwrap().score("own"), Some(0.5));
    assert_eq!((lab.events("scoring_failed").len(), lab.events("outcome").len()), (2, 1));
}

#[tokio::test]
async fn a_scorer_that_keeps_failing_earns_the_agent_no_attempt() {
    let (_lab, run) = scored_after(99).await;
    let cell = run.cells().next().unwrap();
    assert_eq!((cell.status(), cell.attempts.len(), cell.score("correct")), (Some(Status::ScoringFailure), 1, None));
}

#[test]
fn the_program_says_what_a_custom_part_needs() {
    Lab::with(json!({"scorers": {"own": {"type": "custom"}}})).try_run().exits(2).says("Runner::scorer(\"own\"");
}

#[test]
fn an_error_tells_its_kind() {
    let lab = Lab::new();
    let kind = |run: &str| verify(lab.path(run), &Trust::default()).unwrap_err().kind();
    assert_eq!([kind("absent"), kind("study.json")], [ErrorKind::Io(std::io::ErrorKind::NotFound), ErrorKind::Refused]);
}

#[test]
fn a_row_is_read_by_its_columns_names() {
    let lab = Lab::new();
    let analysis = verify(lab.run().path("run"), &Trust::default()).unwrap().analyze().unwrap();
    let row = analysis.rows().next().unwrap();
    assert_eq!((&row["task"], &row["_use"], row.get("tsak")), (&json!("t1"), &json!("analyzed"), None));
}

/// Gives its metrics in another order than the study's.
struct Effort;

#[async_trait]
impl EpisodeScorer for Effort {
    async fn scores(&self, episode: Ended<'_>) -> Result<IndexMap<String, f64>, String> {
        let results = episode.trajectory.iter().filter(|message| matches!(message, Message::Tool { .. }));
        Ok([("results".into(), results.count() as f64), ("letters".into(), episode.answer.len() as f64)].into())
    }
}

#[tokio::test]
async fn a_scorer_sees_the_whole_episode_and_must_give_each_of_its_metrics() {
    for (metrics, closes) in [(json!(["letters", "results"]), true), (json!(["letters", "absent"]), false)] {
        let lab = Lab::with(json!({"scorers": {"effort": {"type": "custom", "metrics": metrics}}}));
        let study = Study::load(lab.path("study.json")).unwrap();
        let runner = Runner::new(&study, Signer::generate()).scorer("effort", Effort);
        assert_eq!(runner.run(lab.path("run")).await.unwrap().closed, closes);
        let run = verify(lab.path("run"), &Trust::default()).unwrap().run().unwrap();
        let scores = ["letters", "results"].map(|name| run.cell(0).score(name));
        assert_eq!(scores, if closes { [Some(9.0), Some(1.0)] } else { [None, None] });
    }
}
