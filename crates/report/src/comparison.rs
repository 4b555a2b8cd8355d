//! A comparison in words.

use indexmap::IndexMap;

use super::{
    analysis::numbers::{Digits, coverage, interval_name, p_value, test_name},
    ranking::ranking,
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
/// Of more pairs than this, only the differences are shown, in one table.
const MAX_DETAILED: usize = 3;

/// The rankings if there are any, or each difference with the tasks that flipped and all else that differs, or the refusals.
pub fn comparison(compared: &Comparison) -> String {
    if !compared.refusals.is_empty() {
        return refusals(&compared.refusals);
    }
    let of_pairs = compared.notes.iter().filter(|_| compared.rankings.is_empty());
    let notes: String = of_pairs.chain(&compared.unranked).map(|note| format!("Note: {}\n", flat(note))).collect();
    let pairings = match compared.pairings.len() {
        _ if !compared.rankings.is_empty() => compared.rankings.iter().map(|it| ranking(it, compared.alpha)).collect(),
        ..=MAX_DETAILED => compared.pairings.iter().flat_map(|it| pairing(it, compared.alpha)).collect(),
        _ => summed_up(compared),
    };
    sections(pairings.into_iter().chain([notes + &stamps(&compared.stamps)]))
}

/// One table for each baseline. Each warning, and each other thing that differs, is named once.
fn summed_up(compared: &Comparison) -> Vec<String> {
    let table = |pairings: &[Pairing]| {
        let mut rows = vec![[row!["side B"], header(compared.alpha)].concat()];
        for pairing in pairings {
            rows.extend(pairing.differences.iter().map(|it| [row![pairing.b], difference(it)].concat()));
        }
        format!("A: {}\n{}", flat(&pairings[0].a), align(&rows))
    };
    let mut remarks = IndexMap::<String, Vec<&str>>::new();
    for pairing in &compared.pairings {
        let lower = pairing.differences.iter().filter(|it| it.lower_is_better);
        let lacking = pairing.differences.iter().filter(|it| !it.missing.is_empty());
        let said = warnings(pairing)
            .map(|warning| format!("Warning: {warning}"))
            .chain(lower.map(|it| format!("Lower is better in `{}`", it.score)))
            .chain(
                lacking.map(|it| format!("Unpaired or failed in `{}`: {}", it.score, count(it.missing.len(), "task"))),
            )
            .chain(pairing.confounds.iter().map(|it| format!("Also differs, and may be the cause: {}", it.what)));
        said.for_each(|remark| remarks.entry(remark).or_default().push(&pairing.b));
    }
    let remark = |(remark, sides): (String, Vec<&str>)| {
        let sides = if sides.len() == compared.pairings.len() { "every pair".into() } else { text::list(sides) };
        flat(&format!("{remark} ({sides})")) + "\n"
    };
    let more = "For the tasks that flipped and the values that differ, compare two sides, or use --json.";
    let tables = compared.pairings.chunk_by(|one, next| one.a == next.a).map(table);
    tables.chain([remarks.into_iter().map(remark).collect::<String>() + more]).collect()
}

fn header(alpha: f64) -> Vec<String> {
    row!["score", "tasks", "A", "B", "B - A", coverage(alpha), "p", "Holm", "test", "interval"]
}

fn difference(it: &ScoreDifference) -> Vec<String> {
    let digits = Digits::of([it.a_mean, it.b_mean, it.estimate]);
    let [a, b, estimate] = [it.a_mean, it.b_mean, it.estimate].map(|value| digits.show(value));
    let ends = digits.interval(it.ci_low, it.ci_high);
    let [p, adjusted] = [it.p, it.p_adjusted].map(|p| p_value(Some(p)));
    let method = it.ci_low.map_or("none".into(), |_| match it.pooled {
        true => "jackknife t".into(),
        false => interval_name(it.interval, it.cluster.as_ref()),
    });
    row![it.score, it.n, a, b, estimate, ends, p, adjusted, test_name(it.test), method]
}

fn warnings(pairing: &Pairing) -> impl Iterator<Item = String> {
    let of_score =
        |it: &ScoreDifference| Vec::from_iter(it.warnings.iter().map(|why| format!("`{}`: {why}", it.score)));
    pairing.warnings.iter().cloned().chain(pairing.differences.iter().flat_map(of_score))
}

fn pairing(pairing: &Pairing, alpha: f64) -> Vec<String> {
    let rows: Vec<_> = [header(alpha)].into_iter().chain(pairing.differences.iter().map(difference)).collect();
    let warnings: String = warnings(pairing).map(|warning| format!("Warning: {}\n", flat(&warning))).collect();
    let table = align(&rows) + &warnings;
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
