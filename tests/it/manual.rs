//! Every command that the README and `docs/` show, as it stands there.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};

use crate::{
    harnesses, labels, live, registration, scan,
    support::{
        Lab, PROJECT, Said, files,
        logs::{members, scored, zip},
        mock::{Mock, answer},
        page::commands,
    },
};

const AGENT: &str = r#"
import json, os, sys, urllib.request as http
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": " ".join(sys.argv)}]}).encode()
key = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
print(http.build_opener(http.ProxyHandler({})).open(http.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, key)).read())
"#;

/// Forty tasks in two arms, in `study.toml`. Each cell calls its tool twice.
fn study() -> Lab {
    let lab = Lab::with(json!({"arms": {"plain": {"baseline": true}, "hint": {"system": "Think."}}}));
    let row = |task: usize, arm: &str| {
        let call = json!({"tool": "echo"});
        let said = if task.is_multiple_of(arm.len()) { "No." } else { "42" };
        json!({"task": format!("t{task}"), "arm": arm, "replies": [call, call, said]})
    };
    lab.tasks(40).rows("replies.jsonl", (1..=40).flat_map(|task| [row(task, "plain"), row(task, "hint")]));
    save(&lab, "study.toml", json!({"name": "hints"}));
    lab
}

fn save(lab: &Lab, file: &str, patch: Value) {
    lab.write(file, toml::to_string(&lab.patch(patch).read("study.json").parse::<Value>().unwrap()).unwrap());
}

/// With `agent.py`, and a server for it.
fn outside() -> (Lab, Mock) {
    let mock = Mock::start(|_| answer("78"));
    let lab = Lab::upstream(&mock.url);
    lab.write("agent.py", AGENT);
    (lab, mock)
}

fn write_logs(lab: &Lab, names: [&str; 2]) {
    for (name, scores) in names.into_iter().zip([json!([1, 0, 0]), json!([1, 1, 0])]) {
        lab.write(name, zip(&members(scored(name, scores))));
    }
}

fn call(lab: &Lab, program: &str, words: &[&str]) {
    Said::from(Command::new(program).args(words).current_dir(lab.path("")).output().unwrap()).exits(0);
}

#[test]
fn every_page_with_a_command_has_a_test_here() {
    let docs = files(&Path::new(PROJECT).join("docs")).into_iter().map(|file| format!("docs/{file}"));
    for page in docs.chain(["README.md".into()]).filter(|page| page.ends_with(".md") && !commands(page).is_empty()) {
        assert!(include_str!("manual.rs").contains(&format!(".page(\"{page}\")")), "nothing runs {page}");
    }
}

#[test]
#[ignore = "needs Python"]
fn the_readme() {
    let (lab, mock) = outside();
    write_logs(&lab, ["a.eval", "b.eval"]);
    write_logs(&lab, ["logs/a.eval", "logs/b.eval"]);
    lab.page("README.md").with("init my-study", &format!("init my-study --base-url {}", mock.url)).finish();
}

#[test]
#[ignore = "needs the model server"]
fn the_tutorial_runs_live() {
    let page = fs::read_to_string(Path::new(PROJECT).join("docs/tutorial.md")).unwrap();
    let study = page.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    assert!(study.contains("http://127.0.0.1:8080/v1"));
    let lab = Lab::empty();
    lab.write("study.toml", study.replace("http://127.0.0.1:8080/v1", &live::url()));
    lab.write("questions.csv", include_str!("../../examples/questions/questions.csv"));

    let mut page = lab.page("docs/tutorial.md");
    page.up_to("audit verify runs/edited").step().exits(1).says("FAILED");
    page.finish();
    assert!(lab.read("results/figures/summary-correct.svg").contains("<svg"));
}

#[test]
fn coming_from_another_harness() {
    let lab = Lab::empty();
    write_logs(&lab, ["logs/a.eval", "logs/b.eval"]);
    lab.page("docs/coming-from.md").finish();
}

#[test]
fn logs_and_tables() {
    let lab = Lab::empty();
    write_logs(&lab, ["main.eval", "branch.eval"]);
    write_logs(&lab, ["logs/a.eval", "logs/b.eval"]);
    lab.page("docs/compare.md").finish();
    lab.page("docs/importing.md").finish();

    let page = fs::read_to_string(Path::new(PROJECT).join("docs/tables.md")).unwrap();
    let systems = ["6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification"];
    let rows =
        (1..=1319).flat_map(|line| (2..).zip(systems).map(move |(n, it)| format!("{line},{it},{}\n", line / n % 2)));
    lab.write("results.csv", format!("line,system,correct\n{}", rows.collect::<String>()));
    lab.write("study.toml", page.split("```toml\n").nth(1).unwrap().split("```").next().unwrap());
    lab.page("docs/tables.md").finish();
}

#[test]
fn reading_a_run() {
    let lab = study();
    lab.audit("run study.toml --out RUN").exits(0);
    lab.copy("RUN", "runs/pilot").audit("analyze RUN --out DIR").exits(0);
    lab.page("docs/outputs.md").finish();
    lab.page("docs/query.md").finish();
    lab.page("docs/statistics.md").finish();
    lab.page("docs/viewer.md").finish();
    fs::remove_file(lab.path("run.zst")).unwrap();
    lab.page("docs/sharing.md").up_to("verify").step().exits(3).says("discloses 3 of 80 cells");
    lab.copy(format!("{PROJECT}/journals"), "journals").page("docs/reviewing.md").finish();
}

#[test]
#[ignore = "needs Python"]
fn scanning() {
    let lab = scan::logged();
    let page = fs::read_to_string(Path::new(PROJECT).join("docs/scanning.md")).unwrap();
    let block = |language: &str| page.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap();
    lab.write("checks.py", block("python")).write("analysis.toml", block("toml").replace("correct", "reward"));
    lab.audit("import chat log.jsonl --study analysis.toml --out RUN").exits(0);
    let mock = Mock::start(|_| answer("VERDICT: NO"));
    lab.write("reader.toml", format!("[models.m]\napi = 'openai-chat'\nmodel = 'mock'\nbase_url = '{}'\n", mock.url));
    lab.page("docs/scanning.md").finish();
}

#[test]
#[ignore = "needs jq"]
fn checking_a_chain_by_hand() {
    let lab = Lab::empty();
    let mut page = lab.copy(format!("{PROJECT}/journals/v1/calculator"), ".").page("docs/format.md");
    assert_eq!(page.step().exits(0).out[..64], page.step().exits(0).out[..64]);
}

#[test]
fn pausing_resuming_and_amending() {
    let lab = study();
    let mut page = lab.page("docs/running.md");
    page.up_to("--stop-after").step().exits(3).says("Projected");
    let restore = |paused| {
        fs::remove_dir_all(lab.path("runs/first")).unwrap();
        lab.copy(paused, "runs/first");
    };
    lab.copy("runs/first", "paused");
    page.up_to("--accept-revision");
    restore("paused");
    page.up_to("amend");
    restore("paused");
    save(&lab, "study.toml", json!({"seeds": [0, 1, 2]}));
    page.finish();
}

#[test]
fn what_if() {
    let lab = study();
    save(&lab, "study.toml", json!({"arms": null}));
    lab.tasks(7).script(json!([{"tool": "echo"}, {"tool": "echo"}, "It is 42."]));
    lab.audit("run study.toml --out runs/first").exits(0);
    save(&lab, "stricter.toml", json!({"scorers": {"correct": {"type": "match"}}}));
    lab.page("docs/what-if.md").finish();
}

#[test]
#[ignore = "needs Python and the MCP SDK"]
fn recording() {
    let (lab, _mock) = outside();
    lab.write("server.py", include_str!("fixtures/mcp_server.py")).page("docs/recording.md").finish();
}

#[test]
#[ignore = "needs Inspect AI"]
fn recording_an_evaluation() {
    let (mock, _) = harnesses::storekeeper();
    harnesses::lab(&mock.url).page("docs/outside-agents.md").finish();
}

#[test]
#[ignore = "needs OpenSSL and Git"]
fn registering_and_keeping_a_registry() {
    let lab = study();
    let url = registration::authority(&lab, registration::EC, |reply| reply);
    lab.write("authority.pem", lab.read("root.pem"));
    call(&lab, "git", &["init", "--bare", "URL"]);
    let mut page = lab.page("docs/registration.md").with("--tsa URL", &format!("--tsa {url}"));
    page.up_to("git clone");
    fs::remove_dir_all(lab.path("runs")).unwrap();
    fs::remove_file(lab.path("registration.json")).unwrap();
    page.finish();
}

#[test]
#[ignore = "needs ssh-keygen"]
fn keys_and_shells() {
    let mut lab = Lab::empty();
    let author = Lab::new();
    lab.env.push(("HOME".into(), lab.path("").display().to_string()));
    lab.copy(author.run().path("run"), "RUN").write("KEY", author.audit("key").out).write(".ssh/config", "");
    call(&lab, "ssh-keygen", &["-t", "ed25519", "-N", "", "-f", ".ssh/id_ed25519"]);
    lab.page("docs/trust.md").finish();
    lab.page("docs/installing.md").finish();
}

#[test]
#[ignore = "needs Slurm"]
fn scaling_out() {
    let lab = study();
    let page = lab.page("docs/scaling.md").with("partition=gpu", "partition=main").with("shards 16", "shards 2");
    let mut page = page.with("status runs/all", "status runs/all --wait");
    page.up_to("submit slurm");
    fs::remove_dir_all(lab.path("runs")).unwrap();
    page.finish();
}

#[test]
#[ignore = "needs a container engine"]
fn harbor_tasks() {
    let lab = crate::harbor_tasks::study();
    lab.harbor_task("a", "", crate::harbor_tasks::TEST);
    save(&lab, "study.toml", json!({}));
    lab.page("docs/harbor.md").finish();
}

#[test]
fn checking_a_judge() {
    let (lab, _mock) = labels::planned(100);
    labels::label_all(&lab, "--person first");
    lab.copy(lab.path("run"), "runs/first").write("runs/first.labels.jsonl", lab.read("run.labels.jsonl"));
    fs::remove_file(lab.path("sheet.csv")).unwrap();
    lab.page("docs/labels.md").finish();
}

/// The notary, the submitter's run and the model's server are three processes, and the operator has a home of their own.
#[test]
#[ignore = "needs the model server"]
fn the_tutorial_of_a_notary_runs_live() {
    let lab = Lab::example("calculator", "study.toml");
    lab.write("tasks.jsonl", lab.read("tasks.jsonl").lines().take(2).collect::<Vec<_>>().join("\n"));
    save(&lab, "study.toml", json!({"models": {"smollm2": {"base_url": live::url()}}}));
    let serve = format!("{} --listen 127.0.0.1:0", live::url());
    let mut page = lab.page("docs/notary.md").with("http://127.0.0.1:8080/v1", &serve);
    let notary = page.serve();
    let token = page.step().exits(0).out;
    let author =
        lab.audit("key").exits(0).err.split_whitespace().find(|word| word.starts_with("SHA256:")).unwrap().to_owned();
    let mut page = page
        .with("http://127.0.0.1:8477", &notary.url)
        .with("=TOKEN", &format!("={}", token.trim()))
        .with("NOTARY_KEY", &notary.fingerprint)
        .with("AUTHOR_KEY", &author)
        .with("audit verify", "AUDIT_HOME=operator audit verify");
    page.up_to("audit verify").step().exits(0).says("provenance    holds").says("Verified");
    page.finish();
}
