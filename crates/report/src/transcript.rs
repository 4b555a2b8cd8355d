//! One cell's attempts, as the model saw them, each with its books.

use super::{
    sections, stamps,
    table::{align, flat, row},
};
use sealrun_analysis::{
    analysis::CellName,
    transcript::{Meter, Step, Transcript},
};
use sealrun_core::{Error, Result, plan::CellId, verify::VerifiedRun};

/// Every attempt at a cell: the messages, each decision, the scores and the books.
pub fn transcript(run: &VerifiedRun, cell: CellId) -> Result<String> {
    let unknown = || Error::new(format!("the run has no cell {cell}")).hint("`audit cells RUN` lists them");
    let found = Transcript::whole(run, CellName::all(run).position(|name| name.id == cell).ok_or_else(unknown)?)?;
    let mut parts = vec![format!("Cell {cell}: {}: {}", flat(&found.title), found.status), steps(&found.opening)];
    let inherited = found.attempts.iter().take(1).flat_map(|first| &first.earlier).filter(|part| part.is_source);
    parts.extend(inherited.map(|part| format!("{}\n{}", part.title, steps(&part.steps))));
    for attempt in &found.attempts {
        let title =
            format!("Attempt {}{}\n", attempt.number, if attempt.rescores { ", which only scores" } else { "" });
        parts.extend([title + &steps(&attempt.steps), ledger(&attempt.meters)]);
    }
    parts.extend((!found.target.is_empty()).then(|| block("target", &found.target)));
    Ok(sections(parts.into_iter().chain([stamps(run.stamps())])))
}

fn steps(steps: &[Step]) -> String {
    let heading =
        |step: &Step| if step.numbered { format!("[{}] {}", step.seq, step.heading) } else { step.heading.clone() };
    steps.iter().map(|step| block(&heading(step), &step.text)).collect()
}

/// A heading and its text. The bar keeps a model's text from passing for a heading.
pub(super) fn block(heading: &str, text: &str) -> String {
    let lines = text.trim_end().lines().map(|line| format!("{}\n", format!("  | {line}").trim_end()));
    std::iter::once(format!("{}\n", flat(heading))).chain(lines).collect()
}

fn ledger(meters: &[Meter]) -> String {
    let rows = meters.iter().map(|it| row![it.name, it.used, it.limit.map_or("-".into(), |limit| limit.to_string())]);
    if meters.is_empty() {
        String::new()
    } else {
        align(&[vec![row!["ledger", "used", "limit"]], rows.collect()].concat())
    }
}
