//! A user's check that is a query. Each row that it gives is a flag.

use std::collections::HashMap;

use crate::query::Query;
use sealrun_analysis::{
    analysis::Row,
    scan::{Finding, Looked, Scan},
};
use sealrun_core::{Error, Result, json, text, verify::VerifiedRun};

/// What the query finds in each cell of `scan`.
pub fn findings(run: &VerifiedRun, scan: &Scan, name: &str, query: &str) -> Result<Vec<Looked>> {
    let index: HashMap<_, _> = scan.cells.iter().map(|cell| cell.cell.to_string()).zip(0..).collect();
    let mut found = vec![Vec::new(); scan.cells.len()];
    let hint = "select `cell`, and if you like `seq`, `message` and `evidence`";
    let read = Query::new(&[("run".into(), run.clone())], query).and_then(|query| {
        query.answer(|columns, rows| {
            if !columns.iter().any(|column| column == "cell") {
                return Err(Error::new("the query gives no column `cell`").hint(hint));
            }
            for row in rows {
                let row = row?;
                let cell = json::plain(&row["cell"]);
                let unknown = || Error::new(format!("the query gives `{cell:.80}`, which is no cell's id")).hint(hint);
                let n: usize = *index.get(&cell).ok_or_else(unknown)?;
                found[n].push(finding(&row));
            }
            Ok(())
        })
    });
    read.map_err(|error| error.during(&format!("in the check `{name}`")))?;
    Ok(found.into_iter().map(Ok).collect())
}

/// Without a column `evidence`, the row's other values are quoted.
fn finding(row: &Row) -> Finding {
    let seq = row.get("seq").and_then(|seq| seq.as_u64()).unwrap_or(0);
    let others = row.named().filter(|(name, _)| !["cell", "seq", "message"].contains(name));
    let others = Vec::from_iter(others.map(|(name, value)| format!("{name} = {}", json::plain(value)))).join("\n");
    let message = row.get("message").map_or(format!("the query selects event {seq}"), json::plain);
    Finding::new("sql", seq, text::shorten(&message, 300), &row.get("evidence").map_or(others, json::plain))
}
