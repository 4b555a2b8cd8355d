//! Many episodes in all, and many at once.

use std::{
    fs,
    io::{self, BufRead, BufReader, Write},
    net::TcpStream,
    path::Path,
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use tempfile::TempDir;

use crate::{
    mock,
    support::{Cost, Figure, command, evict, figure, files, median, seconds},
    workload::{self, AT_ONCE, TURNS},
};

const STEPS: [&str; 4] = ["run", "verify", "pack", "analyze"];

/// The commands that may rest on an earlier verification. `view` is timed apart, since it doesn't end.
const LOOKS: [&str; 3] = ["show run", "cells run --format csv", "query run select(avg(correct))from(cells)"];

/// Each reader is timed so often on the large run, and before each of those times so often on the small one.
const ROUNDS: usize = 3;

/// A finished run, in the folder `run` of `dir`.
struct Made {
    dir: TempDir,
    episodes: usize,
    /// What it cost to run, with the wall time for each episode.
    ran: Cost,
    /// The seconds until a resume's first request, and those to read what it must.
    resume: [f64; 2],
}

/// Reads every file below a folder, with enough requests open to keep the disk busy.
fn fetch(run: &Path) {
    let all = files(run);
    thread::scope(|scope| {
        for part in all.chunks(all.len().div_ceil(16)) {
            scope.spawn(move || part.iter().for_each(|file| drop(fs::read(file).unwrap())));
        }
    });
}

fn make(episodes: usize) -> Made {
    let first = Arc::new(Mutex::new(None));
    let noted = first.clone();
    let url = mock::start_raw(move |request| {
        if request.contains("turns=") {
            noted.lock().unwrap().get_or_insert_with(Instant::now);
        }
        workload::reply(request)
    });
    let folder = workload::study(&url, episodes, TURNS);
    let dir = folder.path();
    let most = episodes / 100 * 99;
    let each = |words: &str, code, episodes: usize| {
        let cost = Cost::of(&mut command(dir, words), code);
        Cost { wall_s: cost.wall_s / episodes as f64, ..cost }
    };
    let run = format!("run study.json --jobs {AT_ONCE} --out run");
    let ran = each(&format!("{run} --stop-after {most}"), 3, most);
    let journal = fs::read_to_string(dir.join("run/run.jsonl")).unwrap();
    let plan = &journal.split_once(r#""plan":""#).unwrap().1[..64];
    let floor =
        median((0..3).map(|_| each(&format!("bare-read run/run.jsonl run/blobs/{plan}"), 0, 1).wall_s).collect());
    *first.lock().unwrap() = None;
    let began = Instant::now();
    let resumed = each(&format!("{run} --resume"), 0, 1);
    let waited = (first.lock().unwrap().unwrap() - began).as_secs_f64();
    let ran = Cost { peak_mib: ran.peak_mib.max(resumed.peak_mib), ..ran };
    Made { dir: folder, episodes, ran, resume: [waited, floor] }
}

/// The median costs of a reader on two runs that the system has forgotten, with the wall time for each episode.
/// The runs take turns, since a machine's speed drifts over minutes.
fn cold([few, many]: [&Made; 2], read: impl Fn(&Path) -> Cost) -> [Cost; 2] {
    let once = |made: &Made| {
        evict(&made.dir.path().join("run"));
        let cost = read(made.dir.path());
        Cost { wall_s: cost.wall_s / made.episodes as f64, ..cost }
    };
    let (mut of_few, mut of_many) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        of_few.extend((0..ROUNDS).map(|_| once(few)));
        of_many.push(once(many));
    }
    [Cost::median(&of_few), Cost::median(&of_many)]
}

/// The cost of a command whose last word is a new path, to which it writes.
fn writing(dir: &Path, words: &str) -> Cost {
    let out = TempDir::new_in(dir).unwrap();
    Cost::of(command(dir, words).arg(out.path().join("out")), 0)
}

/// The seconds from `audit view` to its verdict.
fn time_to_verdict(dir: &Path) -> f64 {
    let began = Instant::now();
    let mut viewer = command(dir, "view run").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let url = BufReader::new(viewer.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let address = url.split('/').nth(2).unwrap();
    let token = url.split_once('?').unwrap().1;
    let verdict = loop {
        let mut stream = TcpStream::connect(address).unwrap();
        write!(stream, "GET /data?at=verdict&{token} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n")
            .unwrap();
        match io::read_to_string(stream).unwrap() {
            reply if reply.starts_with("HTTP/1.1 503") => thread::sleep(Duration::from_millis(20)),
            reply => break reply,
        }
    };
    let seconds = began.elapsed().as_secs_f64();
    viewer.kill().and_then(|()| viewer.wait()).unwrap();
    assert!(verdict.contains(r#""overall":"holds""#), "{verdict}");
    seconds
}

fn second_looks(dir: &Path) -> Vec<Figure> {
    let seconds = |words| Cost::of(&mut command(dir, words), 0).wall_s;
    let again = |name: &str, time: &dyn Fn() -> f64| {
        figure(format!("s for a second {name}"), median((0..3).map(|_| time()).collect()), 2.0)
    };
    let mut figures = vec![figure("s for a first `cells`, which also scans", seconds(LOOKS[1]), None)];
    figures.extend(LOOKS.map(|words| again(words.split(' ').next().unwrap(), &|| seconds(words))));
    figures.push(again("view, to its verdict", &|| time_to_verdict(dir)));
    figures
}

pub fn many_episodes() -> Vec<Figure> {
    let both = [&make(10_000), &make(100_000)];
    let verify = cold(both, |dir| Cost::of(&mut command(dir, "verify run"), 0));
    let pack = cold(both, |dir| writing(dir, "pack run --out"));
    let analyze = cold(both, |dir| writing(dir, "analyze run --out"));
    let only_read = |dir: &Path| Cost { wall_s: seconds(|| fetch(&dir.join("run"))), cpu_s: 0.0, peak_mib: 0.0 };
    let [fetching_few, fetching] = cold(both, only_read).map(|cost| cost.wall_s);
    let [waited, floor] = both[1].resume;
    let costs = [both.map(|made| made.ran), verify, pack, analyze];
    let steps = STEPS.iter().zip(costs).flat_map(|(step, [few, many])| {
        [
            figure(format!("s to {step} 100,000 episodes of 10 turns"), many.wall_s * 1e5, None),
            figure("  MiB at the peak", many.peak_mib, 256.0),
            figure("  time an episode, as a multiple of that of 10,000", many.wall_s / few.wall_s, 1.2),
        ]
    });
    let resume = [
        figure("s from a resume at 99% to its first new request", waited, None),
        figure(format!("  as a multiple of {floor:.2} s to read run.jsonl and the plan"), waited / floor, 2.0),
    ];
    let packing = figure("time to pack, as a multiple of that to verify", pack[1].wall_s / verify[1].wall_s, 1.5);
    let disk = [
        figure("s to only read their files", fetching * 1e5, None),
        figure("  time an episode, as a multiple of that of 10,000", fetching / fetching_few, None),
    ];
    steps.chain(disk).chain([packing]).chain(resume).chain(second_looks(both[1].dir.path())).collect()
}

pub fn crowd() -> Vec<Figure> {
    const CROWD: usize = 1000;
    const WAVES: usize = 3;
    let url = mock::start_raw(|request| {
        thread::sleep(Duration::from_secs(u64::from(!request.is_empty())));
        workload::reply(request)
    });
    let dir = workload::study(&url, WAVES * CROWD, TURNS);
    let own = command(dir.path(), &format!("run study.json --jobs {CROWD} --out run"));
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -Sn 1024 && exec "$0" "$@""#]).arg(own.get_program()).args(own.get_args());
    let cost =
        Cost::of(limited.envs(own.get_envs().map(|(name, value)| (name, value.unwrap()))).current_dir(dir.path()), 0);
    vec![
        figure("s for 3,000 episodes of 10 one-second turns, 1,000 at once", cost.wall_s, None),
        figure("  percent short of the ideal throughput", 100.0 - 100.0 * (WAVES * TURNS) as f64 / cost.wall_s, 10.0),
        figure("  MiB at the peak", cost.peak_mib, None),
    ]
}
