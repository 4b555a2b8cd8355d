//! Studies on a Slurm cluster.

use std::{
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
};

use serde_json::{Value, json};

use crate::{
    shards::{analysis, study},
    support::{
        Lab, Said, eventually,
        mock::{Act, Mock, answer, call},
    },
};

fn slurm(program: &str, words: &[&str]) -> String {
    Said::from(Command::new(program).args(words).output().unwrap()).exits(0).out
}

#[test]
fn the_scripts_run_any_path_as_text_and_the_options_reach_sbatch() {
    let lab = study();
    let out = "it's a $(run) 100%";
    let submit = |more: &[&str]| {
        Said::from(
            lab.command("submit slurm study.json --shards 2 --dry-run --out").arg(out).args(more).output().unwrap(),
        )
    };
    let said = submit(&["--at-once", "1", "--merge-option=--gres=none", "--", "--gres=gpu:1"]).exits(0);
    said.says("--gres=gpu:1 '--array=1-2%1'")
        .says("--gres=gpu:1 --gres=none --dependency=afterany:JOB")
        .says("100%%.shards");
    submit(&["--", "--array=1-9"]).exits(2).says("--shards gives the array");
    let script = |name: &str, task: &str| {
        let script = lab.path(&format!("{out}.shards/{name}"));
        Said::from(Command::new("sh").arg(script).env("SLURM_ARRAY_TASK_ID", task).current_dir("/").output().unwrap())
    };
    let status = || Said::from(lab.command("submit status").arg(out).output().unwrap());
    script("shard.sh", "2").exits(0);
    status().exits(3).says("0 of 8").says("6 of 6").says("No job was submitted");
    submit(&[]).exits(0).says("--array=1 ");
    script("merge.sh", "").exits(2);
    lab.patch(json!({"name": "changed"}));
    script("shard.sh", "1").exits(2).says("have changed");
    submit(&[]).exits(2).says("began with another plan").says("changed");
    lab.patch(json!({"name": null, "max_attempts": 9}));
    submit(&[]).exits(2).says("has not begun");
    lab.patch(json!({"max_attempts": null})).audit("register study.json --out plan.json").exits(0);
    submit(&["--registration", "plan.json"]).exits(2).says("another registration");
    submit(&["--", "--time", "5", "other.sh"]).exits(2).says("`other.sh`");
    Said::from(lab.command("run study.json --out").arg(out).output().unwrap()).exits(0);
    status().exits(3).says("is not the merge");
    std::fs::remove_dir_all(lab.path(out)).unwrap();
    script("shard.sh", "1").exits(0);
    assert!(!submit(&[]).exits(0).out.contains("--array"));
    script("merge.sh", "").exits(0);
    status().exits(0).says("audit analyze");
    submit(&[]).exits(2).says("already exists");
    lab.audit("submit status elsewhere").exits(2).says("nothing was submitted");
    lab.audit("submit slurm study.json --shards 8").exits(2).says("can't be split");
}

#[test]
#[ignore = "needs Slurm"]
fn four_shards_with_one_requeued_in_mid_episode_give_the_unsharded_analysis() {
    static STALLS: AtomicBool = AtomicBool::new(true);
    let mock = Mock::start(|seen| {
        let task = (1..=8).find(|n| seen.body.contains(&format!("Task {n}?"))).unwrap();
        match (seen.turn(), seen.body.contains("Think.")) {
            (0, _) => call("echo", json!({"task": task})),
            (_, true) if task == 6 && STALLS.swap(false, Ordering::Relaxed) => Act::Hang,
            (_, hinted) => answer(if task % (2 + usize::from(hinted)) == 0 { "No idea." } else { "42" }),
        }
    });
    let lab = Lab::served(&mock.url);
    // Tasks 2 and 6 are the second shard's. At the requeue one waits for the model; the other's tool is running, and is sent the same signal.
    let tool = "read -r call; case $call in *:2*) mkdir stalled 2>/dev/null && sleep 600 ;; esac; echo $call";
    let arms = json!({"plain": {"baseline": true}, "hint": {"system": "Think."}});
    lab.tasks(8).patch(json!({"arms": arms, "tools": {"echo": {"command": ["sh", "-c", tool], "timeout": 600}}}));
    let submit = "submit slurm study.json --shards 4 --out run -- --partition=main --time=10";
    lab.audit(&submit.replace("main", "none")).exits(2).says("`sbatch` failed");
    lab.audit(submit).exits(0).says("4 shards");
    eventually(|| !STALLS.load(Ordering::Relaxed) && lab.path("stalled").exists());
    lab.audit("submit status run").exits(3).says("running").says("pending (Dependency)");
    lab.audit(submit).exits(2).says("still in the queue");
    let job =
        lab.read("run.shards/submission.json").parse::<Value>().unwrap()["shards_job"].as_str().unwrap().to_owned();
    slurm("scontrol", &["requeue", &format!("{job}_2")]);
    lab.audit("submit status run --wait").exits(0);

    let report = lab.json("verify run", 0);
    assert!(report["usage"]["unsettled_tokens"].as_u64().unwrap() > 0 && report["episodes"] == 16);
    let shard = lab.read("run.shards/2/run.jsonl");
    assert_eq!(shard.matches(r#""kind":"run_started""#).count(), 2);
    assert_eq!(
        lab.query("select count(*) from events where kind = 'tool_finished' and data like '%crashed%'"),
        json!([[1]])
    );
    lab.audit("run study.json --out whole").exits(0);
    assert_eq!(analysis(&lab, "run"), analysis(&lab, "whole"));
}
