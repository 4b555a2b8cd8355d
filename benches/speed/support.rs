//! Studies to measure, and the instruments.

use std::{
    fs,
    path::Path,
    process::{Command, ExitCode},
    time::Instant,
};

use rustix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::bare;

/// What every task asks.
pub const INPUT: &str = "Look it up.";
const PEAK_FILE: &str = "BENCH_PEAK_FILE";

pub struct Figure {
    pub what: String,
    pub value: f64,
    pub limit: Option<f64>,
}

pub fn figure(what: impl Into<String>, value: f64, limit: impl Into<Option<f64>>) -> Figure {
    Figure { what: what.into(), value, limit: limit.into() }
}

/// It is on the build's disk, where a sync is a real one.
pub fn folder() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// A folder with `study.json` and its tasks.
pub fn study(tasks: usize, mut study: Value) -> TempDir {
    let dir = folder();
    study["tasks"] = json!({"path": "tasks.jsonl"});
    study["scorers"] = json!({"correct": {"type": "includes"}});
    fs::write(dir.path().join("tasks.jsonl"), format!("{}\n", json!({"input": INPUT, "target": 42})).repeat(tasks))
        .unwrap();
    fs::write(dir.path().join("study.json"), study.to_string()).unwrap();
    dir
}

/// This process's user and system time, over all its threads.
pub fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

pub fn bytes_below(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| bytes_below(&entry.unwrap().path())).sum(),
        Err(_) => path.metadata().unwrap().len(),
    }
}

/// Has the system forget the contents of these files, so that the next reader waits for the disk.
pub fn evict(path: &Path) {
    for file in files(path) {
        rustix::fs::fadvise(fs::File::open(file).unwrap(), 0, None, rustix::fs::Advice::DontNeed).unwrap();
    }
}

/// This file, or every file below this folder.
pub fn files(path: &Path) -> Vec<std::path::PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

pub fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// Runs a script that is beside this file, and gives the numbers that it prints.
pub fn script<const N: usize>(dir: &Path, interpreter: &str, words: &[&str]) -> [f64; N] {
    let mut command = Command::new(interpreter);
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/speed").join(words[0])).args(&words[1..]);
    let output = command.current_dir(dir).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let printed = String::from_utf8(output.stdout).unwrap();
    let numbers = printed.lines().last().unwrap().split_whitespace().map(|word| word.parse().unwrap());
    numbers.collect::<Vec<_>>().try_into().unwrap()
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Runs an `audit` command in a process of its own, and gives that process's peak memory in MiB.
pub fn audit(dir: &Path, words: &str) -> f64 {
    let output = command(dir, words).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    peak(dir)
}

pub fn command(dir: &Path, words: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(words.split(' ')).current_dir(dir).env("AUDIT_HOME", "home").env(PEAK_FILE, "peak");
    command.env("XDG_CACHE_HOME", dir.join("cache"));
    command
}

/// That of the last command that ended in `dir`, in MiB.
pub fn peak(dir: &Path) -> f64 {
    last_cost(dir)[0]
}

/// The peak in a process's `status`, in MiB.
pub fn peak_in(status: &str) -> f64 {
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
}

fn last_cost(dir: &Path) -> [f64; 2] {
    serde_json::from_slice(&fs::read(dir.join("peak")).unwrap()).unwrap()
}

/// What a whole process took. Its CPU time includes its children's.
#[derive(Clone, Copy)]
pub struct Cost {
    pub wall_s: f64,
    pub cpu_s: f64,
    pub peak_mib: f64,
}

impl Cost {
    /// Runs one of [`command`]'s, which must end with this code.
    pub fn of(command: &mut Command, code: i32) -> Self {
        let began = Instant::now();
        let output = command.output().unwrap();
        let wall_s = began.elapsed().as_secs_f64();
        assert_eq!(output.status.code(), Some(code), "{output:?}");
        let [peak_mib, cpu_s] = last_cost(command.get_current_dir().unwrap());
        Self { wall_s, cpu_s, peak_mib }
    }

    pub fn median(costs: &[Self]) -> Self {
        let of = |part: fn(&Self) -> f64| median(costs.iter().map(part).collect());
        Self { wall_s: of(|it| it.wall_s), cpu_s: of(|it| it.cpu_s), peak_mib: of(|it| it.peak_mib) }
    }
}

/// The other side of [`command`]: the program's own `main` or one of the bare loops, and then a reading of its cost.
pub fn act_as_a_child() -> Option<ExitCode> {
    let words: Vec<_> = std::env::args().skip(1).collect();
    if words == [bare::SERVER] {
        bare::serve_lookups();
        return Some(ExitCode::SUCCESS);
    }
    let file = std::env::var_os(PEAK_FILE)?;
    let code = bare::act(&words).map_or_else(sealrun::internals::main, |()| ExitCode::SUCCESS);
    let [status, stat] = ["status", "stat"].map(|name| fs::read_to_string(format!("/proc/self/{name}")).unwrap());
    let peak_mib = peak_in(&status);
    // The children's user and system time, in hundredths of a second.
    let children = stat.rsplit(") ").next().unwrap().split(' ').skip(13).take(2).map(|it| it.parse::<f64>().unwrap());
    fs::write(file, json!([peak_mib, cpu_seconds() + children.sum::<f64>() / 100.0]).to_string()).unwrap();
    Some(code)
}
