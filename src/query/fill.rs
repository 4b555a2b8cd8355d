//! A run's rows in each table.

use std::collections::HashMap;

use rayon::prelude::*;
use rusqlite::{Connection, params, params_from_iter, types::Value as Sql};
use serde_json::Value;

use super::{NamedRun, failed};
use sealrun_analysis::{
    analysis::Rows,
    transcript::{Said, Transcript},
};
use sealrun_core::{Result, json, text, verify::VerifiedRun};

/// How many transcripts are read at once.
const BATCH: usize = 16;

pub struct Filler<'a> {
    pub db: &'a Connection,
    /// Whether a table of this name is to be filled.
    pub wanted: &'a dyn Fn(&str) -> bool,
    /// Whether the flags are wanted, for which every transcript is read.
    pub scans: bool,
}

/// Integers past SQLite's are kept whole, as text.
fn sql(value: Value) -> Sql {
    match value {
        Value::Null => Sql::Null,
        Value::Bool(truth) => Sql::Integer(truth.into()),
        Value::Number(number) if number.is_f64() => number.as_f64().into(),
        Value::Number(number) => number.as_i64().map_or_else(|| Sql::Text(number.to_string()), Sql::Integer),
        other => Sql::Text(json::plain(&other)),
    }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A row's columns in `cells`, which has a `run` of its own.
fn cell_columns(rows: &Rows) -> Vec<String> {
    let columns = [rows.own_columns(), &rows.flag_columns()].concat();
    let mut taken = columns.iter().map(|name| name.to_lowercase()).collect();
    let name = |name: &String| {
        if name.eq_ignore_ascii_case("run") { text::unique("run_in_table", &mut taken) } else { name.clone() }
    };
    columns.iter().map(name).collect()
}

impl Filler<'_> {
    /// `cells` has every column of any of the runs.
    pub fn create(&self, runs: &[NamedRun]) -> Result<()> {
        let mut columns = vec![quoted("run")];
        let mut known = HashMap::new();
        for name in runs.iter().flat_map(|(_, run)| cell_columns(&Rows::of(run))) {
            known.entry(name.to_ascii_lowercase()).or_insert_with(|| columns.push(quoted(&name)));
        }
        let cells = format!("create table cells ({});", columns.join(", "));
        self.db.execute_batch(&(cells + include_str!("schema.sql"))).map_err(failed)
    }

    fn insert(&self, table: &str, columns: usize, row: impl rusqlite::Params) -> Result<()> {
        if !(self.wanted)(table) {
            return Ok(());
        }
        let statement = self.db.prepare_cached(&format!("insert into {table} values (?{})", ",?".repeat(columns - 1)));
        statement.and_then(|mut it| it.execute(row)).map(drop).map_err(failed)
    }

    pub fn add(&self, (name, run): &NamedRun) -> Result<()> {
        let stamps = run.stamps().iter().map(|it| it.message.as_str());
        let origin = run.created().origin;
        let id = run.id().to_string();
        let root = run.root().to_string();
        let signer = run.key().fingerprint().to_string();
        let study = &run.plan().study.name;
        let stamps = stamps.collect::<Vec<_>>().join("\n");
        self.insert("runs", 7, params![name, id, study, origin.as_str(), root, signer, stamps])?;
        if ["cells", "scores", "flags"].into_iter().any(self.wanted) {
            self.cells(name, run)?;
        }
        if (self.wanted)("events") {
            self.events(name, run)?;
        }
        let cells = if ["generations", "tool_calls", "transcripts"].into_iter().any(self.wanted) {
            run.cell_count()
        } else {
            0
        };
        for first in (0..cells).step_by(BATCH) {
            let read: Vec<_> =
                (first..cells.min(first + BATCH)).into_par_iter().map(|n| Transcript::of(run, n)).collect();
            read.into_iter().try_for_each(|transcript| self.transcript(name, &transcript?))?;
        }
        Ok(())
    }

    fn cells(&self, name: &str, run: &VerifiedRun) -> Result<()> {
        let rows = if self.scans { Rows::with_flags(run)? } else { Rows::of(run) };
        for flag in rows.scan().iter().flat_map(|scan| &scan.cells).flat_map(|cell| &cell.flags) {
            let effect = flag.effect.map(|effect| effect.as_str());
            let seq = sql(flag.seq.into());
            let row = params![
                name,
                flag.cell.to_string(),
                flag.attempt,
                seq,
                flag.check,
                flag.rule,
                effect,
                flag.message,
                flag.evidence
            ];
            self.insert("flags", row.len(), row)?;
        }
        let columns: String =
            cell_columns(&rows)[..rows.columns().len()].iter().map(|name| format!(", {}", quoted(name))).collect();
        let insert = format!("insert into cells (run{columns}) values (?{})", ",?".repeat(rows.columns().len()));
        let mut insert = self.db.prepare(&insert).map_err(failed)?;
        let first = rows.first_score();
        for row in rows.iter() {
            let cell = row[0].as_str().filter(|_| run.imported().is_none());
            for (score, value) in rows.own_columns().iter().zip(&row).skip(first).filter(|(_, value)| !value.is_null())
            {
                self.insert("scores", 4, params![name, cell, score, sql(value.clone())])?;
            }
            insert
                .execute(params_from_iter([Sql::Text(name.into())].into_iter().chain(row.into_iter().map(sql))))
                .map_err(failed)?;
        }
        Ok(())
    }

    fn events(&self, name: &str, run: &VerifiedRun) -> Result<()> {
        for journal in [None].into_iter().chain(run.journals().map(Some)) {
            let (cell, attempt) = journal.map(|it| (it.cell.to_string(), it.attempt)).unzip();
            run.visit_lines(journal.as_ref(), |line| {
                let data = String::from_utf8_lossy(line.data);
                self.insert("events", 7, params![name, cell, attempt, sql(line.seq.into()), line.at, line.kind, data])
            })?;
        }
        Ok(())
    }

    fn transcript(&self, name: &str, transcript: &Transcript) -> Result<()> {
        let cell = transcript.cell.to_string();
        let number = |n: Option<u64>| sql(n.into());
        let opening = transcript.opening.iter().map(|step| (None, step));
        let steps = transcript.attempts.iter().flat_map(|it| it.steps.iter().map(|step| (Some(it.number), step)));
        for (attempt, step) in opening.chain(steps) {
            let seq = number(Some(step.seq));
            let kind = sql(json::to_value(&step.kind));
            if !step.text.is_empty() {
                self.insert("transcripts", 7, params![name, cell, attempt, seq, kind, step.heading, step.text])?;
            }
            let Some(Said::Generation(it, phase, calls)) = &step.said else { continue };
            let tokens = it.usage.map(|it| [it.input_tokens, it.output_tokens, it.cached_tokens, it.reasoning_tokens]);
            let [input, output, cached, reasoning] = [0, 1, 2, 3].map(|n| number(tokens.map(|tokens| tokens[n])));
            let cap = number(it.cap);
            let cost = it.cost_nanos.map(|nanos| nanos as f64 / 1e9);
            let calls = number(Some(calls.len() as u64));
            #[rustfmt::skip]
            let row = params![
                name, cell, attempt, seq, it.model, phase, cap, input, output, cached, reasoning, cost, it.stop, it.text,
                it.reasoning, calls, it.error,
            ];
            self.insert("generations", row.len(), row)?;
        }
        for (attempt, call) in transcript.attempts.iter().flat_map(|it| it.calls.iter().map(|call| (it.number, call))) {
            let seq = number(Some(call.seq));
            let output = call.outcome.map(|_| &call.output);
            let row = params![name, cell, attempt, seq, call.asked.name, call.asked.arguments, call.outcome, output];
            self.insert("tool_calls", row.len(), row)?;
        }
        Ok(())
    }
}
