//! `cargo bench [NAME]` measures, prints each figure beside its target, and fails on a miss.
//! It reads `/proc`, and so needs Linux; `docs/benchmarks.md` says what else each needs.

mod bare;
mod browser;
mod field;
mod harbor;
mod logs;
mod mock;
mod notary;
mod protocol;
mod proxy;
mod readers;
mod sandbox;
mod scale;
mod scan;
mod support;
mod turns;
mod viewer;
mod workload;

use std::process::ExitCode;

use support::Figure;

type Bench = (&'static str, fn() -> Vec<Figure>);

const BENCHES: [Bench; 18] = [
    ("field", field::against_inspect),
    ("readers", readers::against_a_bare_loop),
    ("start", readers::start_up),
    ("crowd", scale::crowd),
    ("scale", scale::many_episodes),
    ("turns", turns::per_turn),
    ("long", turns::long_episode),
    ("sandbox", sandbox::per_call),
    ("concurrent", sandbox::concurrent),
    ("harbor", harbor::against_harbor),
    ("proxy", proxy::delay),
    ("streams", proxy::streams),
    ("notary", notary::delay_and_streams),
    ("protocol", protocol::against_the_reference),
    ("import", logs::against_inspect),
    ("scan", scan::against_scout),
    ("viewer", viewer::first_screen),
    ("browser", browser::against_native),
];

fn main() -> ExitCode {
    if let Some(code) = support::act_as_a_child() {
        return code;
    }
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let mut met = true;
    for (name, bench) in BENCHES.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|w| w == name)) {
        println!("{name}");
        for Figure { what, value, limit } in bench() {
            let target = limit.map(|limit| {
                format!("  at most {}{}", (limit * 1e3).round() / 1e3, if value > limit { ": MISSED" } else { "" })
            });
            println!("  {what:<58}{value:>10.2}{}", target.unwrap_or_default());
            met &= limit.is_none_or(|limit| value <= limit);
        }
    }
    if met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
