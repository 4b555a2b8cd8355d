//! A notary or a client that dies, and replies that get lost.

use std::{
    collections::HashMap,
    process::{Child, Stdio},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use serde_json::json;

use super::{Setting, codes};
use crate::support::{
    eventually, forge, has,
    mock::{answer, call},
};

/// Each draw has its own number, and none is answered while the result is locked.
fn held_back() -> (Setting, Arc<Mutex<()>>) {
    let gate = Arc::new(Mutex::new(()));
    let own = gate.clone();
    let setting = Setting::new(move |seen| {
        drop(own.lock());
        answer(&format!("Draw {}", seen.n))
    });
    (setting, gate)
}

fn start(setting: &Setting) -> Child {
    std::fs::create_dir_all(setting.lab.path("run")).unwrap();
    let mut command = setting.lab.command(&setting.through("run study.json --out run --resume"));
    command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

/// Kills a client whose call has reached the provider.
fn crash_in_a_call() -> Setting {
    let (setting, gate) = held_back();
    let _closed = gate.lock().unwrap();
    let mut client = start(&setting);
    eventually(|| setting.mock.count() == 1);
    client.kill().and_then(|()| client.wait()).unwrap();
    setting
}

#[test]
fn a_reply_that_a_crash_has_lost_is_fetched_and_not_drawn_again() {
    let setting = crash_in_a_call();
    setting.audit("run study.json --out run --resume").exits(0);
    assert_eq!((setting.mock.count(), setting.lab.each("outcome", "/answer")), (1, json!(["Draw 0"])));
    has(&setting.report("run", 0)["provenance"], json!({"lost": 0}));
}

#[test]
fn so_is_one_that_came_after_the_timeout() {
    let (setting, gate) = held_back();
    setting.lab.patch(json!({"models": {"m": {"timeout": 3, "retries": 50}}}));
    let closed = gate.lock().unwrap();
    let mut client = start(&setting);
    eventually(|| {
        setting.mock.count() == 1
            && setting.lab.episodes().iter().any(|file| setting.lab.read(file).contains("no answer within"))
    });
    drop(closed);
    assert!(client.wait().unwrap().success());
    assert_eq!((setting.mock.count(), setting.lab.each("outcome", "/answer")), (1, json!(["Draw 0"])));
    setting.report("run", 0);
}

#[test]
fn one_that_the_notary_no_longer_has_is_counted() {
    let mut setting = crash_in_a_call();
    setting.notary.restart(&setting.lab, &setting.mock.url);
    setting.audit("run study.json --out run --resume").exits(0);
    let report = setting.report("run", 0);
    assert_eq!((&report["provenance"]["lost"], setting.mock.count()), (&json!(1), 2));
    let stamp = report["stamps"].as_array().unwrap().iter().find(|stamp| stamp["code"] == "replies_lost").unwrap();
    assert_eq!(stamp["message"], "the run lacks the replies to 1 call that the notary saw");
}

#[test]
fn so_is_one_that_is_dropped_by_stopping_its_episode() {
    let setting @ Setting { lab, .. } =
        &Setting::new(|seen| if seen.turn() < 2 { call("echo", json!({})) } else { answer("42") });
    // Each call gives another result. The second waits to be killed.
    let script = format!(
        "cd {}; echo . >>calls; wc -l <calls; while [ $(wc -l <calls) = 2 ]; do sleep 0.05; done",
        lab.path("").display()
    );
    lab.patch(
        json!({"tools": {"echo": {"command": ["sh", "-c", script], "stateless": false}}, "sandbox": {"type": "none"}}),
    );
    let mut client = start(setting);
    eventually(|| std::fs::read_to_string(lab.path("calls")).is_ok_and(|calls| calls.lines().count() == 2));
    client.kill().and_then(|()| client.wait()).unwrap();
    setting.audit("run study.json --out run --resume").exits(0);
    let report = setting.report("run", 0);
    has(&report["provenance"], json!({"lost": 0, "discarded": 1}));
    assert!(codes(&report["stamps"]).contains(&"replies_lost"));
}

#[test]
fn a_notary_that_is_down_pauses_the_run_and_no_call_goes_around_it() {
    let (mut setting, gate) = held_back();
    setting.lab.tasks(9).patch(json!({"models": {"m": {"patience": 1}}}));
    let closed = gate.lock().unwrap();
    let mut client = start(&setting);
    eventually(|| setting.mock.count() == 4);
    setting.notary.kill();
    drop(closed);
    assert_eq!((client.wait().unwrap().code(), setting.mock.count()), (Some(3), 4));
    assert_eq!(setting.lab.each("run_paused", "/reason"), json!(["unavailable"]));
    setting.notary.restart(&setting.lab, &setting.mock.url);
    setting.audit("run study.json --out run --resume").exits(0);
    has(&setting.report("run", 0)["provenance"], json!({"lost": 4}));
}

#[test]
#[ignore = "needs a minute"]
fn two_hundred_kills_of_the_notary_or_the_client_lose_no_receipt() {
    const KILLS: u64 = 200;
    let mut setting = Setting::new(|seen| {
        thread::sleep(Duration::from_millis(seen.n as u64 * 7 % 30));
        if seen.turn() < 2 { call("echo", json!({})) } else { answer(&format!("42, by draw {}", seen.n)) }
    });
    setting.lab.tasks(1500).patch(json!({"models": {"m": {"retries": 50}}}));
    let mut random = sealrun::internals::stats::Stream::new(21);
    let mut client = start(&setting);
    for _ in 0..KILLS {
        // Most kills come once calls are under way again, and some at any moment of a start.
        let before = setting.mock.count();
        eventually(|| random.bits().is_multiple_of(64) || setting.mock.count() > before);
        thread::sleep(Duration::from_micros(random.bits() % 40_000));
        assert_eq!(client.try_wait().unwrap(), None, "the run ended before the last kill");
        if random.bits().is_multiple_of(2) {
            setting.notary.restart(&setting.lab, &setting.mock.url);
        } else {
            client.kill().and_then(|()| client.wait()).unwrap();
            client = start(&setting);
        }
    }
    assert!(client.wait().unwrap().success());
    let found = setting.report("run", 0)["provenance"].take();
    let mut receipts = HashMap::<_, u64>::new();
    setting
        .lab
        .receipts()
        .iter()
        .for_each(|it| *receipts.entry(it["request"].as_str().unwrap().to_owned()).or_default() += 1);
    for seen in setting.mock.seen() {
        let left = receipts.entry(forge::sha256(&seen.body)).or_default();
        *left = left.checked_sub(1).expect("each call that reached the provider has a receipt of its own");
    }
    println!("{} calls, {} lost", found["calls"], found["lost"]);
}
