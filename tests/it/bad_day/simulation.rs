//! A sandboxed study under random outages, full disks, suspensions, kills and wiped folders.
//!
//! `BAD_DAYS=100` runs more seeds than the usual few.

use std::{
    collections::HashSet,
    process::Child,
    sync::{Arc, Mutex},
    thread::sleep,
    time::Duration,
};

use rustix::process::Signal;
use sealrun::journal::Digest;
use serde_json::{Value, json};

use super::{Disk, bash, finish, sandboxed, signal, start};
use crate::support::{
    Lab,
    mock::{Act, Mock, Seen, answer},
};

const TASKS: usize = 6;
const TURNS: usize = 6;
const JOBS: usize = 3;
const FAULTS: usize = 10;
/// 0 is a dropped connection, and 200 a gateway's page.
const STATUSES: [u16; 22] =
    [0, 200, 301, 400, 401, 403, 404, 408, 409, 410, 413, 418, 422, 429, 451, 500, 501, 502, 503, 504, 522, 529];

struct Dice(u64, u64);

impl Dice {
    fn below(&mut self, n: usize) -> usize {
        self.1 += 1;
        let hash = Digest::of(format!("{} {}", self.0, self.1).as_bytes()).to_string();
        usize::from_str_radix(&hash[..8], 16).unwrap() % n
    }
}

#[derive(Default)]
struct Server {
    /// The status of an outage, and how many more probes it fails.
    outage: Option<(u16, usize)>,
    /// Each request that got a reply.
    paid: Vec<String>,
}

/// An agent that builds a log, commits it, and gives up at the first error that it sees. On every third task it skips
/// a line.
fn agent(seen: &Seen) -> Act {
    let is_careless = ["Task 3?", "Task 6?"].iter().any(|task| seen.body.contains(task));
    let results = seen.json["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
    match seen.turn() {
        _ if { results }.any(|result| !result["content"].as_str().unwrap().starts_with("fine")) => answer("I give up."),
        2 if is_careless => bash("echo fine"),
        0 => bash("git init -q && echo 0 > log && echo fine"),
        TURNS => answer("42"),
        n if n == TURNS - 1 => bash("git add log && git -c user.name=a -c user.email=a@b commit -qm done && echo fine"),
        n => bash(&format!("echo {n} >> log && head -c 300000 /dev/zero > part{n} && sleep 0.2 && echo fine")),
    }
}

fn serve(server: &Arc<Mutex<Server>>) -> Mock {
    let fail = |status| match status {
        0 => Act::Drop,
        _ => Act::Send(status, "retry-after: 0\r\n".into(), "<html>Something is wrong</html>".into()),
    };
    let for_probes = server.clone();
    let server = server.clone();
    Mock::with_preflight(
        move |seen| match &mut for_probes.lock().unwrap().outage {
            _ if seen.body.is_empty() => Act::error(404, ""),
            Some((status, left @ 1..)) => {
                *left -= 1;
                fail(*status)
            }
            outage => {
                *outage = None;
                answer("OK")
            }
        },
        move |seen| {
            let mut server = server.lock().unwrap();
            let Some((status, _)) = server.outage else {
                server.paid.push(format!(
                    "{} {}",
                    seen.json["messages"][0]["content"].to_string().split('?').next().unwrap(),
                    seen.turn()
                ));
                drop(server);
                // A kill may come while the reply is on its way.
                sleep(Duration::from_millis(80));
                return agent(seen);
            };
            fail(status)
        },
    )
}

fn study(mock: &Mock) -> Lab {
    let lab = sandboxed(mock, "[ $(git show HEAD:log | wc -l) = 5 -a $(cat part* | wc -c) = 1200000 ]");
    lab.tasks(TASKS).patch(json!({
        "max_attempts": 1,
        "models": {"m": {"patience": 1}},
        "budget": {"tokens": 100_000_000},
        "tools": {"bash": {"timeout": 2}},
        "scorers": {"correct": {"type": "includes"}, "passed": {"timeout": 2, "at_limit": 0}},
    }));
    lab
}

fn scores(lab: &Lab) -> Value {
    lab.query("select task, status, passed, correct, attempts, model_calls, tool_calls, errors_bash from cells")
}

/// Does one random thing to the run, and tells whether that was a kill.
fn disturb(dice: &mut Dice, child: &mut Child, disk: &Disk, server: &Mutex<Server>) -> bool {
    let wipe = || drop(std::process::Command::new("find").arg(&disk.0).args(["-mindepth", "1", "-delete"]).output());
    match dice.below(8) {
        0 | 1 => server.lock().unwrap().outage = Some((STATUSES[dice.below(STATUSES.len())], 1 + dice.below(6))),
        2 => {
            disk.fill();
            sleep(Duration::from_millis(300));
            disk.free();
        }
        3 => {
            signal(child, Signal::STOP);
            sleep(Duration::from_millis(2500));
            signal(child, Signal::CONT);
        }
        4 => wipe(),
        5 => signal(child, Signal::HUP),
        kind => {
            child.kill().and_then(|()| child.wait()).unwrap();
            if kind == 7 {
                wipe();
            }
            return true;
        }
    }
    false
}

fn survive(seed: u64, expected: &Value) {
    let server = Arc::<Mutex<Server>>::default();
    let mut dice = Dice(seed, 0);
    let mock = serve(&server);
    let lab = study(&mock);
    let disk = Disk::of(&lab, 32);
    let resume = || {
        let flag = if lab.path("run").exists() { " --resume" } else { "" };
        start(&lab, &format!("run study.json --out run -j{JOBS}{flag}"))
    };
    let mut child = resume();
    let mut kills = 0;
    for _ in 0..FAULTS {
        if child.try_wait().unwrap().is_some() {
            server.lock().unwrap().outage = None;
            child = resume();
        }
        sleep(Duration::from_millis(100 + dice.below(500) as u64));
        if child.try_wait().unwrap().is_none() {
            kills += usize::from(disturb(&mut dice, &mut child, &disk, &server));
        }
    }
    finish(child);
    server.lock().unwrap().outage = None;
    let last = finish(resume());
    assert_eq!(last.code, 0, "seed {seed}: {}{}\n{}", last.out, last.err, lab.each("episode_ended", "/reason"));
    lab.audit("verify run").exits(0);
    assert_eq!(scores(&lab), *expected, "seed {seed}");
    assert!(lab.events("amended").is_empty() && lab.litter().is_empty(), "seed {seed}: {:?}", lab.litter());
    let paid = &server.lock().unwrap().paid;
    let repeated = paid.len() - paid.iter().collect::<HashSet<_>>().len();
    let in_flight = lab.events("generation_finished").iter().filter(|it| it["response"] == "crashed").count();
    assert!(repeated <= in_flight && in_flight <= kills * JOBS, "seed {seed}: {repeated}, {in_flight}, {kills}");
    println!("seed {seed}: pauses {}, {kills} kills, {repeated} calls repeated", lab.each("run_paused", "/reason"));
}

#[test]
#[ignore = "needs bubblewrap, Git and the right to mount"]
fn plain_resumes_reach_the_scores_of_an_undisturbed_run() {
    let mock = serve(&Arc::default());
    let calm = study(&mock);
    let expected = scores(calm.run());
    assert_eq!(calm.query("select passed from cells"), json!([[1], [1], [0], [1], [1], [0]]));
    let seeds = std::env::var("BAD_DAYS").map_or(4, |days| days.parse().unwrap());
    (0..seeds).for_each(|seed| survive(seed, &expected));
}
