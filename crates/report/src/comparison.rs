//! A comparison in words.

use super::{
    analysis::numbers::{Digits, coverage, interval_name, p_value, test_name},
    refusals, sections, stamps,
    table::{align, flat, row},
};
use sealrun_analysis::compare::{Comparison, Confound, Pairing, ScoreDifference};
use sealrun_core::{
    json,
    text::{self, count},
};

/// More than this is left to `--json`.
const MAX_LISTED: usize = 30;

/// Each difference with the tasks that flipped, and all else that differs; or else the refusals.
pub fn comparison(compared: &Comparison) -> String {
    if !compared.refusals.is_empty() {
        return refusals(&compared.refusals);
    }
    let notes: String = compared.notes.iter().map(|note| format!("Note: {}\n", flat(note))).collect();
    let pairings = compared.pairings.iter().flat_map(|it| pairing(it, compared.alpha));
    sections(pairings.chain([notes + &stamps(&compared.stamps)]))
}

fn pairing(pairing: &Pairing, alpha: f64) -> Vec<String> {
    let header = row!["score", "tasks", "A", "B", "B - A", coverage(alpha), "p", "Holm", "test", "interval"];
    let rows = pairing.differences.iter().map(|it| {
        let digits = Digits::of([it.a_mean, it.b_mean, it.estimate]);
        let [a, b, estimate] = [it.a_mean, it.b_mean, it.estimate].map(|value| digits.show(value));
        let ends = digits.interval(it.ci_low, it.ci_high);
        let [p, adjusted] = [it.p, it.p_adjusted].map(|p| p_value(Some(p)));
        let method = it.ci_low.map_or("none".into(), |_| match it.pooled {
            true => "jackknife t".into(),
            false => interval_name(it.interval, it.cluster.as_ref()),
        });
        row![it.score, it.n, a, b, estimate, ends, p, adjusted, test_name(it.test), method]
    });
    let of_score =
        |it: &ScoreDifference| Vec::from_iter(it.warnings.iter().map(|why| format!("`{}`: {why}", it.score)));
    let warnings = pairing.warnings.iter().cloned().chain(pairing.differences.iter().flat_map(of_score));
    let warnings: String = warnings.map(|warning| format!("Warning: {}\n", flat(&warning))).collect();
    let table = align(&[vec![header], rows.collect()].concat()) + &warnings;
    let head = [format!("A: {}\nB: {}", flat(&pairing.a), flat(&pairing.b)), table];
    head.into_iter().chain(pairing.differences.iter().map(flips)).chain([confounds(&pairing.confounds)]).collect()
}

fn listed(title: String, header: Vec<String>, rows: impl ExactSizeIterator<Item = Vec<String>>) -> String {
    let more = rows.len().checked_sub(MAX_LISTED).filter(|&more| more > 0);
    let table =
        if rows.len() == 0 { String::new() } else { align(&[vec![header], rows.take(MAX_LISTED).collect()].concat()) };
    let indented: String = table.lines().map(|line| format!("  {line}\n")).collect();
    format!(
        "{}\n{indented}{}",
        flat(&title),
        more.map(|more| format!("  … and {more} more; --json lists them all.")).unwrap_or_default()
    )
}

fn flips(found: &ScoreDifference) -> String {
    let ScoreDifference { score, a_only, b_only, cell_pairs: cells, .. } = found;
    let tasks = count(found.flipped.len(), "task");
    let mut title = match found.pooled {
        true => format!("`{score}` is one figure over all tasks, so no task flips."),
        false => format!("`{score}` flipped on {tasks}: A is higher on {a_only}, and B on {b_only}."),
    };
    if cells.n > found.n {
        title += &format!(" Of {} pairs of cells: {} and {}.", cells.n, cells.a_only, cells.b_only);
    }
    if found.lower_is_better {
        title += " Lower is better.";
    }
    if !found.missing.is_empty() {
        title += &format!(" Unpaired or failed: {}.", text::list(&found.missing));
    }
    let digits = Digits::of(found.flipped.iter().flat_map(|it| [it.a, it.b]));
    let rows = found.flipped.iter().map(|it| row![text::shorten(&it.task, 60), digits.show(it.a), digits.show(it.b)]);
    listed(title, row!["task", "A", "B"], rows)
}

fn confounds(found: &[Confound]) -> String {
    let rows = found.iter().map(|it| {
        let [a, b] = [&it.a, &it.b].map(|value| if value.is_null() { "-".into() } else { json::plain(value) });
        // Long texts are shown from where they part.
        let same = a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count();
        let show = |value: &str| match same {
            ..40 => text::shorten(value, 50).into_owned(),
            _ => format!("…{}", text::shorten(&value.chars().skip(same - 15).collect::<String>(), 50)),
        };
        match &it.tasks[..] {
            [] => row![it.what, show(&a), show(&b)],
            tasks => row![
                it.what,
                format!("differs in {}", count(tasks.len(), "task")),
                text::shorten(&text::list(tasks), 50)
            ],
        }
    });
    let title =
        if found.is_empty() { "Nothing else is known to differ." } else { "What else differs, and may be the cause:" };
    listed(title.into(), row!["", "A", "B"], rows)
}
