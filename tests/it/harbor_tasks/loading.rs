//! What a folder of tasks becomes, and what is refused.

use sealrun::{run::forecast, study::Study};
use serde_json::{Value, json};

use super::{CLOSED, TEST, study};
use crate::support::{Lab, has};

fn planned(lab: &Lab) -> Value {
    let study = Study::load(lab.path("study.json")).unwrap_or_else(|error| panic!("{error}"));
    serde_json::to_value(forecast(&study, None).unwrap()).unwrap()
}

#[test]
fn a_task_brings_its_container_and_its_time_and_no_small_limit_applies() {
    let lab = study();
    let config = "[agent]\ntimeout_sec = 90.5\nuser = 1000\n[verifier]\nenv = { MODE = '${MODE:-strict}' }\n\
                  [environment]\ncpus = 1\nmemory = '2G'\nworkdir = '/srv'\nallow_internet = false\n\
                  healthcheck = { command = 'true', retries = 2 }\n";
    lab.harbor_task("a", config, TEST).write("tasks/a/instruction.md", "<!-- canary GUID 1 -->\n\nDo it.\n");
    let task = &planned(&lab)["harbor"]["a"];
    has(task, json!({"user": "1000", "time_ms": 90_500}));
    has(&task["container"], json!({"cpus": 1.0, "memory_mib": 2048, "workdir": "/srv", "network": false}));
    has(&task["verifier"], json!({"timeout_ms": 600_000, "env": {"MODE": {"text": "strict"}}}));

    let loaded = Study::load(lab.path("study.json")).unwrap();
    let cell = &loaded.plan().cells[0];
    assert_eq!(cell.asked(), "Do it.\n");
    assert!(cell.limits().tokens > 1 << 40 && cell.limits().tool_calls > 1 << 40);
    assert_eq!(cell.limits().time_ms, Some(90_500));

    // The forecast is printed whether or not there is an engine.
    let said = lab.patch(json!({"sandbox": {"engine": ["false"]}})).audit("run study.json --dry-run");
    said.says("no network, in /srv, 1 CPU, 2048 MiB of memory, health check `true`").says("user 1000, 90.5 s");
}

#[test]
fn what_is_not_supported_is_refused_by_name_or_left_out_in_the_plan() {
    let lab = study();
    lab.harbor_task("fine", CLOSED, TEST).harbor_task("compose", "", TEST).harbor_task("untested", "", TEST);
    lab.write("tasks/compose/environment/docker-compose.yaml", "services:\n  db:\n    image: db\n");
    std::fs::remove_file(lab.path("tasks/untested/tests/test.sh")).unwrap();
    let mut reasons = vec![("compose", "Compose"), ("untested", "test.sh")];
    for (name, config, reason) in [
        ("gpu", "[environment]\ngpus = 1", "GPU"),
        ("windows", "[environment]\nos = 'windows'", "Windows"),
        ("steps", "[[steps]]\nname = 'one'", "steps"),
        ("allowlist", "[environment]\nnetwork_mode = 'allowlist'", "allowed hosts"),
        ("key", "[verifier.env]\nKEY = '${OPENAI_API_KEY}'", "pass_env"),
        ("broken", "[agent\n", "task.toml"),
    ] {
        lab.harbor_task(name, config, TEST);
        reasons.push((name, reason));
    }
    let refusal = lab.try_run().exits(2).says("8 tasks that can't be run").says("skip_unsupported").err;
    let plan = planned(lab.patch(json!({"tasks": {"skip_unsupported": true}})));
    for (name, reason) in reasons {
        let why = plan["left_out"][name].as_str().unwrap();
        assert!(why.contains(reason) && refusal.contains(&format!("{name} {why}")), "{name} {why}\n{refusal}");
    }
    assert_eq!(plan["cells"].as_array().unwrap().len(), 1);
}

#[test]
fn tasks_are_filtered_and_labelled_by_their_metadata_and_one_task_is_a_study_too() {
    let lab = study();
    for (name, level) in [("a", "easy"), ("b", "hard"), ("deep/c", "hard")] {
        lab.harbor_task(name, &format!("[metadata]\ndifficulty = '{level}'"), TEST);
    }
    let ids = || planned(&lab)["harbor"].as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    lab.patch(json!({"tasks": {"filter": "difficulty == 'hard'", "labels": ["difficulty"]}}));
    assert_eq!(ids(), ["b", "c"]);
    lab.patch(json!({"tasks": {"harbor": "tasks/b"}}));
    assert_eq!(ids(), ["b"]);
}

#[test]
fn the_plan_follows_the_content_of_a_task_and_not_its_place() {
    let plan = |change: &str| {
        let lab = study();
        lab.harbor_task("a", CLOSED, TEST).write(change, "new");
        Study::load(lab.path("study.json")).unwrap().plan().to_bytes()
    };
    let plain = plan("notes");
    assert!(plain == plan("tasks/a/README.md"));
    for file in ["environment/data", "tests/helper.py", "solution/solve.sh", "instruction.md"] {
        assert!(plain != plan(&format!("tasks/a/{file}")), "{file}");
    }
}

#[test]
fn a_task_cannot_name_the_users_files_and_a_study_cannot_show_the_tests() {
    let lab = study();
    lab.harbor_task("a", CLOSED, TEST).write("private", "secret");
    lab.patch(json!({"sandbox": {"mounts": [lab.path("tasks/a/tests")]}}));
    lab.try_run().exits(2).says("would show the agent");
    std::fs::remove_file(lab.path("tasks/a/instruction.md")).unwrap();
    std::os::unix::fs::symlink(lab.path("private"), lab.path("tasks/a/instruction.md")).unwrap();
    lab.try_run().exits(2).says("a link out of the task");
}

#[test]
#[ignore = "needs Git"]
fn a_repository_is_read_at_its_commit_and_then_from_the_cache() {
    let mut lab = study();
    lab.env.push(("XDG_CACHE_HOME".into(), lab.path("cache").display().to_string()));
    lab.harbor_task("first", CLOSED, TEST);
    let git = |words: &str| lab.git("tasks", words);
    let commit = ["init -q", "add .", "commit -qm one", "rev-parse HEAD"].map(git)[3].trim().to_owned();
    lab.harbor_task("later", CLOSED, TEST);
    ["add .", "commit -qm two"].into_iter().for_each(|words| drop(git(words)));
    let address = format!("file://{}", lab.path("tasks").display());
    lab.patch(json!({"tasks": {"harbor": address}, "sandbox": {"engine": ["false"]}}));
    lab.try_run().exits(2).says("all 40 digits");
    lab.patch(json!({"tasks": {"commit": commit}})).audit("run study.json --dry-run").says("first/m").says("1 cell.");
    std::fs::remove_dir_all(lab.path("tasks")).unwrap();
    lab.audit("run study.json --dry-run").says("1 cell.");
}
