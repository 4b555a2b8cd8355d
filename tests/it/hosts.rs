//! Machines on which a study can't run as it is: each gets a message with the remedy, from a dry run too.
//!
//! The sandboxes here are shell scripts that answer as the real programs do.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use crate::support::{
    Lab, Said,
    mock::{Mock, answer},
};

fn with_program(name: &str, script: &str, sandbox: Value) -> Lab {
    let mut lab = Lab::with(json!({"sandbox": sandbox}));
    let file = format!("bin/{name}");
    lab.write(&file, format!("#!/bin/sh\n{script}\n"));
    for path in ["", "bin", &file] {
        fs::set_permissions(lab.path(path), fs::Permissions::from_mode(0o755)).unwrap();
    }
    lab.env.push(("PATH".into(), format!("{}:/usr/bin:/bin", lab.path("bin").display())));
    lab
}

fn dry_run(lab: &Lab) -> Said {
    lab.audit("run study.json --dry-run")
}

#[test]
fn an_old_bubblewrap_is_refused_with_the_remedy() {
    let script = "case $1 in --version) echo bubblewrap 0.7.0 ;; --help) echo '  --size BYTES' ;; *) exit 1 ;; esac";
    let lab = with_program("bwrap", script, json!({"type": "bubblewrap"}));
    for said in [dry_run(&lab), lab.try_run()] {
        said.exits(2).says("is bubblewrap 0.7.0, which lacks --disable-userns").says("bubblewrap 0.8 or later");
    }
    assert!(!lab.path("run").exists());
}

#[test]
fn a_host_that_denies_user_namespaces_is_told_what_to_do() {
    let script = "case $1 in --version | --help) echo --size --disable-userns ;;
                  *) echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1 ;; esac";
    let lab = with_program("bwrap", script, json!({"type": "bubblewrap"}));
    dry_run(&lab).exits(2).says("setting up uid map").says("user namespaces").says("type = \"container\"");
}

/// A Docker that says this of itself, notes how it is asked to run a container, and can't write in one.
fn docker(info: Value) -> Lab {
    let script = format!(
        "case $1 in info) echo '{info}' ;;
         run) echo \"$@\" >\"$0.log\"; printf +; echo 'Permission denied' >&2; exit 2 ;; esac"
    );
    let image = format!("alpine@sha256:{}", "0".repeat(64));
    with_program("docker", &script, json!({"type": "container", "engine": ["docker"], "image": image}))
}

#[test]
fn a_container_runs_as_the_user_who_owns_its_workspace() {
    let user = rustix::process::geteuid();
    let group = rustix::process::getegid();
    let own = format!("{}:{}", user.as_raw(), group.as_raw());
    for (info, expected) in [
        (json!({"SecurityOptions": ["name=seccomp,profile=builtin"]}), own.as_str()),
        (json!({"SecurityOptions": ["name=seccomp,profile=builtin", "name=rootless"]}), "0:0"),
        (json!({"host": {"buildahVersion": "1.28.2"}}), "0:0"),
    ] {
        let lab = docker(info);
        dry_run(&lab).exits(2).says("Permission denied");
        let expected = if user.is_root() { "65534:65534" } else { expected };
        assert!(lab.read("bin/docker.log").contains(&format!("--user={expected} ")));
    }
}

#[test]
fn a_docker_that_remaps_users_or_ignores_limits_gets_its_remedy() {
    dry_run(&docker(json!({"SecurityOptions": ["name=userns"]}))).exits(2).says("--userns=host");
    dry_run(&docker(json!({"SecurityOptions": ["name=rootless"], "MemoryLimit": false}))).exits(2).says("cgroup v2");
}

#[test]
fn a_dry_run_checks_keys_programs_and_mounts_and_starts_none() {
    let mock = Mock::with_preflight(|_| unreachable!(), |_| answer("42"));
    let mut lab = Lab::served(&mock.url);
    lab.patch(json!({
        "models": {"m": {"api_key_env": "DRY_RUN_KEY"}},
        "scorers": {"own": {"type": "command", "command": ["touch", "started"]}},
    }));
    dry_run(&lab).exits(2).says("Worst case").says("names DRY_RUN_KEY, which is not set");
    lab.env.push(("DRY_RUN_KEY".into(), "a-key-for-this-test".into()));
    dry_run(&lab).exits(0).says("keys, programs and mounts are there");
    assert!(!lab.path("started").exists() && !lab.path("home").exists() && lab.litter().is_empty());
    assert!(mock.seen().is_empty());

    for (patch, says) in [
        (json!({"tools": {"echo": {"command": ["no-such-tool"]}}}), "runs `no-such-tool`"),
        (json!({"sandbox": {"type": "bubblewrap", "mounts": ["/no/such/folder"]}}), "names /no/such/folder"),
        (
            json!({"models": {"m": {"api": "worker", "path": null, "model": "m", "command": ["no-such-worker"]}}}),
            "runs `no-such-worker`",
        ),
    ] {
        dry_run(&Lab::with(patch)).exits(2).says(says);
    }
}
