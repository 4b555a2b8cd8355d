//! Two runs side by side.

use super::{
    sections,
    table::{align, flat, row},
};
use sealrun_analysis::replay::{CellDifference, Difference};
use sealrun_core::text::{self, count};

/// More than this is left to `--cell` and `--json`.
const MAX_DIFFS: usize = 5;
const MAX_ROWS: usize = 50;

/// The changes to the plan, a row for each pair of cells that differ, and where the first of them part.
pub fn difference(found: &Difference) -> String {
    let name = |[a, b]: &[String; 2]| flat(&if a == b { a.clone() } else { format!("{a} → {b}") });
    let plan = found
        .plan
        .iter()
        .take(MAX_DIFFS)
        .map(|change| format!("Changed: {}\n{}", flat(&text::list(&change.parts).replace('`', "")), change.diff));
    let place = |cell: &CellDifference| name(&cell.seq.map(|seq| seq.map_or("-".into(), |seq| seq.to_string())));
    let rows = found.cells.iter().take(MAX_ROWS).map(|cell| {
        let score = |(score, values): (&String, &[Option<f64>; 2])| {
            format!("{score} {}", name(&values.map(|value| value.map_or("-".into(), |value| value.to_string()))))
        };
        let scores: Vec<_> = cell.scores.iter().map(score).collect();
        row![
            name(&cell.labels),
            name(&cell.statuses),
            place(cell),
            if scores.is_empty() { "the same".into() } else { scores.join(", ") }
        ]
    });
    let table: Vec<_> = std::iter::once(row!["cell", "status", "parts at event", "scores"]).chain(rows).collect();
    let diffs = found
        .cells
        .iter()
        .take(MAX_DIFFS)
        .map(|cell| format!("Cell {}, event {}\n{}", name(&cell.labels), place(cell), cell.diff));
    let more = (found.cells.len().max(found.plan.len()) > MAX_DIFFS)
        .then_some("There is more: --cell shows one pair, and --json all of them.");
    let sides = ["A", "B"];
    let alone = sides.iter().zip(&found.unpaired).filter(|(_, cells)| !cells.is_empty());
    let alone = alone.map(|(side, cells)| format!("Only in {side}: {}\n", flat(&text::list(cells))));
    let stamps = sides.iter().zip(&found.stamps).flat_map(|(side, stamps)| {
        stamps.iter().map(move |stamp| format!("Stamp of {side}: {}\n", flat(&stamp.message)))
    });
    let pairs = count(found.pairs, "pair");
    let flipped = found.cells.iter().filter(|cell| cell.flipped).count();
    let conclusion = match (found.pairs, found.cells.len()) {
        (0, _) => "The runs have no cell in common; --cell and --with pair any two.".into(),
        (_, 0) => format!("No episode differs, in {pairs} of cells."),
        (_, differing) => {
            format!("Of {pairs} of cells, {differing} parted, and {flipped} flipped. In each diff, - is A and + is B.")
        }
    };
    let table = if found.cells.is_empty() { String::new() } else { align(&table) };
    sections(plan.chain([table]).chain(diffs).chain(more.map(String::from)).chain([
        alone.collect(),
        stamps.collect(),
        conclusion,
    ]))
}
