//! Rows that sum up other rows, such as a pivot table's `Grand Total`. Each would pass for one more task.

use std::{collections::HashSet, path::Path};

use serde_json::Value;

use sealrun_core::{
    Result,
    imported::{Spot, Table},
    json,
    plan::TablePlan,
    text,
};

/// What spreadsheets, data frames and people call such a row, in several languages. No task is likely to be named so.
const TOTALS: &str = "total totals subtotal overall average avg mean all \
    gesamt gesamtergebnis gesamtsumme insgesamt summe zwischensumme ergebnis mittelwert durchschnitt \
    totaux sous-total somme moyenne totale totales totaal eindtotaal gemiddelde totalt totalsumma summa \
    suma soma promedio média razem итого итог всего среднее toplam 合计 总计 總計 平均 合計 総計 합계 총합계 평균";
/// Statistics whose names are also those of tasks, as in a set of programming exercises.
const STATISTICS: &str =
    "sum summary aggregate count min max minimum maximum median media std stdev stddev sd se sem stderr var variance";
/// Words that stand beside the others, as in `Grand Total` or `std dev`.
const QUALIFIERS: &str = "grand result results general général geral macro micro weighted score tasks dev общий";

/// So many rows below the numbered tasks are checked against those.
const MOST_FOOTERS: usize = 8;

/// Refuses the first such row. A plan with a `task_count` needs no guess, since the analysis counts its tasks.
pub fn refuse(path: &Path, table: &Table, plan: &TablePlan) -> Result<()> {
    if plan.task_count.is_some() {
        return Ok(());
    }
    let first_measurement = plan.columns().count();
    // A footnote has no numbers, so the row above it still counts as the last.
    let has_numbers = |(_, row): &(Spot, Vec<Value>)| row[first_measurement..].iter().any(Value::is_number);
    let first = table.rows.iter().position(has_numbers).unwrap_or(0);
    let last = table.rows.iter().rposition(has_numbers).unwrap_or(table.rows.len() - 1);
    let names: Vec<_> = table.rows.iter().map(|(_, row)| json::plain(&row[0])).collect();
    let has_digit = |name: &str| name.contains(|c: char| c.is_ascii_digit());
    let numbered = names[first..=last].iter().filter(|name| has_digit(name)).count();
    // Where the rows without a digit begin that follow numbered tasks.
    let footers = Some(first + numbered).filter(|&end| names[first..end].iter().all(|name| has_digit(name)));
    let footers = footers.unwrap_or(usize::MAX);
    let totals = word_set(TOTALS);
    let statistics = word_set(STATISTICS);
    let qualifiers = word_set(QUALIFIERS);
    for (n, name) in names.iter().enumerate().take(last + 1).skip(first) {
        let lower = name.to_lowercase();
        let words = words_of(&lower);
        let is_total = |word: &&str| totals.contains(word);
        let is_statistic = |word: &&str| statistics.contains(word);
        let only_such_words =
            words.iter().all(|word| is_total(word) || is_statistic(word) || qualifiers.contains(word));
        let is_at_an_end = n == first || n == last;
        // Among `t1`, `t2` and `t3`, a name without a digit stands out in any language.
        let stands_out = numbered == last - first && !has_digit(name);
        let is_summary = if words.iter().any(is_total) {
            let is_subtotal = words.last().is_some_and(|word| ["total", "totals", "subtotal"].contains(word));
            only_such_words || ((is_at_an_end || is_subtotal) && words.len() <= 3)
        } else if only_such_words && words.iter().any(is_statistic) {
            is_at_an_end || stands_out
        } else {
            let is_unlike_the_rest = || {
                let own = shape(name);
                names[first..=last].iter().all(|other| other == name || shape(other) != own)
            };
            let sums_up_rows = |rows: &[(Spot, Vec<Value>)]| {
                (first_measurement..table.columns.len()).any(|column| sums_up(&table.rows[n].1, rows, plan, column))
            };
            // Several footers, such as `Passed` and `Failed`, are not among what each sums up.
            ((stands_out || (is_at_an_end && is_unlike_the_rest())) && sums_up_rows(&table.rows))
                || (n.checked_sub(footers).is_some_and(|below| below < MOST_FOOTERS)
                    && sums_up_rows(&table.rows[..footers]))
        };
        if is_summary || (is_at_an_end && heads_the_others(name, &names)) {
            let cause =
                format!("the row is named `{}`, and it may sum up the others and be no task", text::shorten(name, 60));
            let hint = "remove each such row; if it is a task, give `task_count` under [table]";
            return Err(table.rows[n].0.error(path, cause).hint(hint));
        }
    }
    Ok(())
}

/// Whether most other names are this one with an ending, as `mmlu_law` is `mmlu`.
fn heads_the_others(name: &str, names: &[String]) -> bool {
    let is_member = |other: &&String| other.strip_prefix(name).is_some_and(|rest| rest.starts_with(['_', ':', '/']));
    let members: HashSet<_> = names.iter().filter(is_member).collect();
    members.len() >= 3 && 2 * members.len() > names.iter().collect::<HashSet<_>>().len()
}

fn word_set(words: &str) -> HashSet<&str> {
    words.split(' ').collect()
}

/// The words of a name such as `**total** (n = 20):`, without punctuation and without a remark in brackets.
fn words_of(name: &str) -> Vec<&str> {
    let before_remark = name.split_once(" (").map_or(name, |(before, _)| before);
    let words = before_remark.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
    words.filter(|word| !word.is_empty()).collect()
}

/// A name without its digits, which `t1` and `t2` share.
fn shape(name: &str) -> String {
    name.replace(|c: char| c.is_ascii_digit(), "")
}

/// Whether the row's number in this column is the sum or the mean of the other tasks' at the same levels, and none of
/// those has it. A mean may be rounded, or be a percentage.
fn sums_up(values: &[Value], rows: &[(Spot, Vec<Value>)], plan: &TablePlan, column: usize) -> bool {
    let Some(own) = values[column].as_f64() else { return false };
    let levels = 1..=plan.factors.len();
    let is_peer = |other: &&Vec<Value>| other[0] != values[0] && other[levels.clone()] == values[levels.clone()];
    let peers = rows.iter().map(|(_, other)| other).filter(is_peer);
    let others: Vec<_> = peers.filter_map(|other| other[column].as_f64()).collect();
    let sum: f64 = others.iter().sum();
    let mean = sum / others.len() as f64;
    let decimals = own.to_string().split_once('.').map_or(0, |(_, decimals)| decimals.len() as i32);
    // A task's own number agrees too often with a mean that is rounded further.
    let is_out_of_line = others.iter().all(|other| other.fract() == 0.0);
    let rounding = if decimals >= 2 || (decimals == 1 && is_out_of_line) { 0.5 / 10_f64.powi(decimals) } else { 0.0 };
    let equals = |number: f64| (own - number).abs() <= rounding + 1e-6 * number.abs();
    others.len() >= 3 && !others.contains(&own) && [sum, mean, 100.0 * mean].into_iter().any(equals)
}
