//! `cargo bench [NAME]` measures, prints each figure beside its target, and fails on a miss.
//! It reads `/proc`, and so needs Linux; `docs/benchmarks.md` says what else each needs.

mod logs;
mod mock;
mod protocol;
mod proxy;
mod sandbox;
mod support;
mod turns;
mod viewer;

use std::process::ExitCode;

use support::Figure;

type Bench = (&'static str, fn() -> Vec<Figure>);

const BENCHES: [Bench; 9] = [
    ("turns", turns::per_turn),
    ("long", turns::long_episode),
    ("sandbox", sandbox::per_call),
    ("concurrent", sandbox::concurrent),
    ("proxy", proxy::delay),
    ("streams", proxy::streams),
    ("protocol", protocol::against_the_reference),
    ("import", logs::against_inspect),
    ("viewer", viewer::first_screen),
];

fn main() -> ExitCode {
    if let Some(code) = support::act_as_audit() {
        return code;
    }
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let mut met = true;
    for (name, bench) in BENCHES.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|w| w == name)) {
        println!("{name}");
        for Figure { what, value, limit } in bench() {
            let target = limit.map(|limit| format!("  at most {limit}{}", if value > limit { ": MISSED" } else { "" }));
            println!("  {what:<58}{value:>10.2}{}", target.unwrap_or_default());
            met &= limit.is_none_or(|limit| value <= limit);
        }
    }
    if met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
