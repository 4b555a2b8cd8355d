//! `audit demo`

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{
    Exit,
    init::{TASKS, TOOL, write_new},
    output::{print, quote_path},
};
use sealrun_analysis::replay::replay;
use sealrun_core::{
    Error, Result,
    error::IoContext,
    journal::layout,
    verify::{Verdict, VerifiedRun},
};
use sealrun_report as report;
use sealrun_run::{run::Runner, study::Study};
use sealrun_store::{disk::RunDir, keys::Home, verify::verify};

const STUDY: (&str, &str) = ("study.toml", include_str!("templates/demo.toml"));
const REPLIES: (&str, &str) = ("replies.jsonl", include_str!("templates/replies.jsonl"));
const SCORE: &str = "correct";

#[derive(clap::Args)]
pub struct Args {
    /// The folder for the study, the run and the results [default: a new audit-demo]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<Exit> {
    let numbered = (1..).map(|n| PathBuf::from(if n == 1 { "audit-demo".into() } else { format!("audit-demo-{n}") }));
    let dir = args
        .out
        .clone()
        .or_else(|| numbered.into_iter().find(|dir| dir.symlink_metadata().is_err()))
        .unwrap_or_default();
    RunDir::check_unused(&dir)?;
    let home = Home::locate()?;
    let signer = home.signer()?;
    let trust = home.trust()?;
    write_new(&dir, &[STUDY, TASKS, TOOL, REPLIES])?;
    let [study, run, results, edited] = [STUDY.0, "run", "results", "edited"].map(|name| dir.join(name));
    let step = |title: &str, command: String| print(&format!("\n== {title}\n$ audit {command}\n"));
    let surprise = |what: &str| {
        Error::new(format!("the demo went wrong: {what}"))
            .hint(format!("`audit show {}` may tell why", quote_path(&run)))
    };

    print(
        "This demo's replies are SCRIPTED: no model is called, and its numbers say nothing about one.\nThe calculator tool, the journals and the checks are real.",
    )?;
    step("1. Run a two-arm study", format!("run {} --out {}", quote_path(&study), quote_path(&run)))?;
    print(&super::run::describe(&super::run::execute(Runner::new(&Study::load(&study)?, signer), &run, false)?))?;

    step("2. Verify it, from the folder alone", format!("verify {}", quote_path(&run)))?;
    let verification = verify(&run, &trust)?;
    print(&report::verification(&verification.report))?;
    let verified =
        verification.run().filter(|_| verification.report.ok).ok_or_else(|| surprise("the run doesn't verify"))?;

    step("3. Replay every trajectory", format!("replay {}", quote_path(&run)))?;
    print(&report::replay(&replay(&verification)?))?;

    step(
        "4. Carry out the analysis that was fixed before the run",
        format!("analyze {} --out {}", quote_path(&run), quote_path(&results)),
    )?;
    let analysis = verification.analyze().map_err(|_| surprise("the analysis was refused"))?;
    crate::outputs::save_outputs(&verified, &analysis, &results)?;
    print(&report::analysis(&analysis))?;

    let label = edit_one_score(&verified, &edited)?.ok_or_else(|| surprise("no cell has a score of 0"))?;
    step(&format!("5. In a copy, change the score of {label} from 0 to 1"), format!("verify {}", quote_path(&edited)))?;
    let caught = verify(&edited, &trust)?.report;
    print(&report::verification(&caught))?;
    if caught.verdicts.overall() != Verdict::Fails {
        return Err(surprise("the edit was not caught"));
    }

    let study = quote_path(&study);
    let run = quote_path(&run);
    print(&format!(
        "\n== The edit was caught. The true run is kept in {run}. Try next:\n\n\
         # one row for each cell, and one transcript with its ledger\naudit cells {run}\naudit show {run} {label}\n\n\
         # change a prompt in {study}, then see what the change touches\naudit replay {run} --study {study}\n\n\
         # start a study of your own, on a real model\naudit init my-study"
    ))?;
    Ok(Exit::Holds)
}

/// Copies the run, turns the first 0 into a 1 there, and returns that cell's label.
fn edit_one_score(run: &VerifiedRun, copy: &Path) -> Result<Option<String>> {
    let Some(result) = run.cells().find(|result| result.score(SCORE) == Some(0.0)) else { return Ok(None) };
    let victim = layout::episode(result.cell.id, result.attempts.len() as u32);
    for file in run.evidence().files() {
        let from = run.path().join(file);
        let to = copy.join(file);
        let mut text = fs::read_to_string(&from).context("read", &from)?;
        if file == victim {
            text = text.replace(&format!(r#""{SCORE}":0.0"#), &format!(r#""{SCORE}":1.0"#));
        }
        fs::create_dir_all(to.parent().unwrap_or(copy)).and_then(|()| fs::write(&to, text)).context("write", &to)?;
    }
    Ok(Some(result.cell.label()))
}
