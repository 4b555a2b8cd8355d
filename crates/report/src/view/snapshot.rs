//! One verification of a run, and what each address gives of it. `assets/types.d.ts` has the shapes.

use std::{collections::HashMap, sync::OnceLock};

use crate as report;
use base64::{Engine, prelude::BASE64_STANDARD};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::unverified;
use crate::analysis::{
    extent, figures, numbers,
    sheets::{self, Field, Sheet},
};
use sealrun_analysis::{
    Verification,
    analysis::{Analysis, CellName, Part, Refusal, Rows, Selection},
    scan::{Flag, Scan, Scanner},
    transcript::Transcript,
};
use sealrun_core::{
    Error, Result,
    journal::{Digest, evidence::Evidence},
    json,
    plan::Missing,
    text,
    verify::{Erratum, Report, StampCode, VerifiedRun},
};

/// The browser holds the whole grid.
const MAX_CELLS: usize = 500_000;
const MAX_FINDINGS: usize = 200;
const MAX_FIELD_CHARS: usize = 300;
/// The grid's own columns.
const FAILURE: &str = "why it failed";
const FLAGS: &str = "flagged for";

/// Lists the run's files anew.
pub type OpenRun = Box<dyn Fn() -> Result<Evidence> + Send + Sync>;

pub struct Snapshot {
    open: OpenRun,
    /// When the verification ended.
    checked: String,
    pub report: Report,
    /// Unless its evidence is wrong.
    pub run: Option<VerifiedRun>,
    analyzed: OnceLock<Result<Analyzed, Vec<Refusal>>>,
    /// The index of each cell by its id.
    index: OnceLock<HashMap<String, usize>>,
    errata: OnceLock<Vec<Erratum>>,
    scan: OnceLock<Result<Scan>>,
}

struct Analyzed {
    analysis: Analysis,
    sheets: Vec<Sheet>,
}

impl Snapshot {
    pub fn new(verification: &Verification, checked: String, open: OpenRun) -> Self {
        Self {
            open,
            checked,
            report: verification.report.clone(),
            run: verification.run(),
            analyzed: Default::default(),
            index: Default::default(),
            errata: Default::default(),
            scan: Default::default(),
        }
    }

    /// The JSON at an address, or `None` if there is no such address.
    pub fn get(&self, address: &str) -> Result<Option<Vec<u8>>> {
        let (kind, rest) = address.split_once('/').unwrap_or((address, ""));
        let found = match (kind, &self.run) {
            ("verdict", _) => Some(self.verdict()),
            ("finding", _) => rest.parse().ok().map(|n| self.finding(n)).transpose()?.flatten(),
            ("cells", Some(run)) => return self.cells(run).map(Some),
            ("cell", Some(run)) => {
                let transcript = |&n: &usize| Transcript::whole(run, n)?.with_images(run, n);
                let n = self.index(run).get(rest);
                let flags = n.map(|&n| self.flags_of(run, n)).transpose()?;
                n.map(transcript).transpose()?.map(|found| {
                    let own = self.errata(run).iter().filter(|erratum| erratum.cells.contains(&found.cell));
                    let mut value = json::to_value(&found);
                    value["errata"] = own.map(|erratum| erratum.code.description()).collect();
                    value["flags"] = json::to_value(&flags);
                    value
                })
            }
            ("analysis", Some(run)) => Some(self.analysis(run)),
            ("behind", Some(run)) => self.behind(run, rest),
            ("search", Some(run)) => Some(search(run, rest)?),
            _ => None,
        };
        Ok(found.map(encode))
    }

    /// Every address but those of searches.
    pub fn addresses(&self) -> Vec<String> {
        let mut all = vec!["verdict".to_owned()];
        all.extend((0..self.report.findings.len().min(MAX_FINDINGS)).map(|n| format!("finding/{n}")));
        let Some(run) = &self.run else { return all };
        all.extend(["cells", "analysis", "behind/unscored.0"].map(String::from));
        all.extend(CellName::all(run).map(|name| format!("cell/{}", name.id)));
        all.extend((0..run.audit().map_or(0, |audit| audit.findings.len())).map(|n| format!("behind/audit.{n}")));
        all.extend((0..self.errata(run).len()).map(|n| format!("behind/errata.{n}")));
        if let Ok(Analyzed { analysis, sheets }) = self.analyzed(run) {
            all.extend(sheets.iter().flat_map(|it| (0..it.selections.len()).map(|n| format!("behind/{}.{n}", it.key))));
            all.extend((0..analysis.curves.len()).map(|n| format!("behind/curves.{n}")));
        }
        all
    }

    fn index(&self, run: &VerifiedRun) -> &HashMap<String, usize> {
        self.index.get_or_init(|| CellName::all(run).map(|name| name.id.to_string()).zip(0..).collect())
    }

    fn errata(&self, run: &VerifiedRun) -> &[Erratum] {
        self.errata.get_or_init(|| run.errata())
    }

    /// The run's scan, if that has a flag.
    fn flagged_scan(&self, run: &VerifiedRun) -> Result<Option<&Scan>> {
        // The analysis has scanned the run already, and has the flags' columns if there is any flag.
        let analysis = self.analyzed(run).as_ref().ok().map(|it| &it.analysis);
        if run.table().is_some() || analysis.is_some_and(|it| !it.has_first_layout() && it.flagged_column().is_none()) {
            return Ok(None);
        }
        let scan = self.scan.get_or_init(|| Scanner::scan_as_planned(run));
        scan.as_ref().map(|scan| Some(scan).filter(|scan| scan.has_flags())).map_err(Error::clone)
    }

    fn flags_of(&self, run: &VerifiedRun, n: usize) -> Result<&[Flag]> {
        Ok(self.flagged_scan(run)?.map_or(&[], |scan| &scan.cells[n].flags))
    }

    fn analyzed(&self, run: &VerifiedRun) -> &Result<Analyzed, Vec<Refusal>> {
        let analyze = || {
            let mut analysis = sealrun_analysis::analysis::analyze(run)?;
            // The stored outputs of rules version 1 have none there.
            analysis.put_warnings_beside_results();
            Ok(Analyzed { sheets: sheets::of(&analysis), analysis })
        };
        self.analyzed.get_or_init(analyze)
    }

    fn verdict(&self) -> Value {
        let report = &self.report;
        let properties = report.verdicts.each().map(|(property, verdict)| {
            json!({"property": property, "verdict": verdict, "detail": report::detail(report, property, verdict)})
        });
        let facts = [
            ("Run", report.run.map(|run| run.to_string())),
            ("Evidence root", report.root.map(|root| root.to_string())),
            ("Plan", report.plan.map(|plan| plan.to_string())),
            ("Signer", report.signer.as_ref().map(|signer| signer.fingerprint.clone())),
            ("Origin", report.origin.map(|origin| origin.to_string())),
            ("Usage", self.run.as_ref().filter(|run| run.imported().is_none()).map(|_| report::usage(&report.usage))),
        ];
        let audit = self.run.as_ref().and_then(VerifiedRun::audit).map(|audit| {
            let finding = |it: &sealrun_core::verify::AuditFinding| json!({"code": it.code, "log": it.log, "message": it.message, "cells": it.cells.len()});
            json!({"headlines": audit.headlines, "findings": Vec::from_iter(audit.findings.iter().map(finding))})
        });
        // Only the analysis knows whether its rule for missing cells has dropped or filled any.
        let may_drop = self.run.as_ref().filter(|run| run.plan().study.analysis.missing != Missing::Refuse);
        let analyzed = may_drop.and_then(|run| self.analyzed(run).as_ref().ok());
        let of_analysis =
            analyzed.iter().flat_map(|it| &it.analysis.stamps).filter(|it| it.code == StampCode::MissingCells);
        let stamps = report.stamps.iter().chain(of_analysis);
        let errata = self.run.iter().flat_map(|run| self.errata(run)).map(|it| {
            json!({"code": it.code, "description": it.code.description(), "extent": it.extent(), "cells": it.cells.len()})
        });
        json!({
            "checked": self.checked,
            "trusted": report.signer.as_ref().map(|signer| signer.trusted),
            "errata": Vec::from_iter(errata),
            "study": report.study,
            "overall": report.verdicts.overall(),
            "sound": self.run.is_some(),
            "cells": report.cells,
            "scored": report.scored,
            "properties": Vec::from_iter(properties),
            "findings": Vec::from_iter(report.findings.iter().take(MAX_FINDINGS)),
            "more": report.findings.len().saturating_sub(MAX_FINDINGS),
            "stamps": Vec::from_iter(stamps.map(|it| json!({"label": it.label(), "message": it.message}))),
            "siblings": siblings(report),
            "facts": Vec::from_iter(facts.into_iter().filter_map(|(name, value)| Some((name, value?)))),
            "audit": audit,
        })
    }

    fn finding(&self, n: usize) -> Result<Option<Value>> {
        let Some(finding) = self.report.findings.get(n) else { return Ok(None) };
        let lines = unverified::excerpt(&(self.open)()?, &finding.file, finding)?;
        let journal = self.run.iter().flat_map(|run| run.journals()).find(|it| it.file() == finding.file);
        Ok(Some(json!({"finding": finding, "lines": lines, "cell": journal.map(|it| (it.cell, it.attempt))})))
    }

    /// The cell table, and then any columns that the analysis derives. A table's rows are laid out as the analysis saw them.
    fn cells(&self, run: &VerifiedRun) -> Result<Vec<u8>> {
        let rows = Rows::of(run);
        let analysis = self.analyzed(run).as_ref().ok().map(|it| &it.analysis);
        if rows.len() > MAX_CELLS {
            return Err(Error::new("the grid takes at most 500,000 cells").hint("pick cells with `audit query`"));
        }
        let own = if run.imported().is_some() && analysis.is_some() { 0 } else { rows.columns().len() };
        let columns =
            [&rows.columns()[..own], &analysis.map(|it| it.columns().split_off(own)).unwrap_or_default()].concat();
        let flag_columns = rows.flag_columns();
        let is_main = |name: &String| name != "_use" && !flag_columns.contains(name);
        let main = (0..columns.len()).map(|n| if n < own { rows.is_main(n) } else { is_main(&columns[n]) });
        let mut main = Vec::from_iter(main);
        let scores = rows.columns()[..own].get(rows.first_score()..).unwrap_or_default();
        let has_failures = (0..run.cell_count()).any(|n| failure(run, n).is_some());
        let mut columns = columns;
        columns.extend(has_failures.then(|| FAILURE.to_owned()));
        main.extend(has_failures.then_some(true));
        let scan = self.flagged_scan(run)?;
        columns.extend(scan.map(|_| FLAGS.to_owned()));
        main.extend(scan.map(|_| true));
        let head = json!({"columns": columns, "main": main, "scores": scores, "transcripts": run.imported().is_none()});
        let mut bytes = encode(head);
        let mut derived = analysis.map(Analysis::rows);
        bytes.pop();
        bytes.extend(br#","rows":["#);
        for n in 0..analysis.map_or(rows.len(), |analysis| analysis.cells as usize) {
            let more = derived.as_mut().and_then(Iterator::next).into_iter().flatten().skip(own);
            let row = (own > 0)
                .then(|| rows.row(n))
                .into_iter()
                .flatten()
                .chain(more)
                .chain(has_failures.then(|| failure(run, n).into()))
                .chain(scan.map(|scan| checks_of(&scan.cells[n].flags)))
                .map(field);
            bytes.extend((n > 0).then_some(b',').into_iter().chain(encode(row.collect())));
        }
        bytes.extend(b"]}");
        Ok(bytes)
    }

    fn analysis(&self, run: &VerifiedRun) -> Value {
        let Analyzed { analysis, sheets } = match self.analyzed(run) {
            Ok(analyzed) => analyzed,
            Err(refusals) => return json!({"refusals": refusals}),
        };
        let sheet = |sheet: &Sheet| {
            let field = |(field, n): (&Field, &usize)| {
                (field.text().to_owned(), matches!(field, Field::Number(_)).then_some(*n))
            };
            let rows = sheet
                .rows
                .iter()
                .zip(&sheet.behind)
                .map(|(row, behind)| Vec::from_iter(row.iter().zip(behind).map(field)));
            json!({"key": sheet.key, "title": sheet.title, "header": sheet.header, "rows": Vec::from_iter(rows), "note": sheet.note, "warnings": Vec::from_iter(sheet.warning_lines())})
        };
        let (figures, cut) = figures::of(analysis);
        let figure = |it: &figures::Figure| json!({"title": it.title, "svg": BASE64_STANDARD.encode(&it.svg)});
        let curves =
            analysis.curves.iter().map(|it| format!("{} {}", it.series, numbers::level(&json::to_value(&it.group))));
        json!({
            "refusals": [],
            "results": {
                "extent": extent(analysis),
                "claims": analysis.claims,
                "sheets": Vec::from_iter(sheets.iter().map(sheet)),
                "figures": Vec::from_iter(figures.iter().map(figure)),
                "curves": Vec::from_iter(curves),
                "warnings": Vec::from_iter(analysis.other_warnings().chain(&cut)),
                "stamps": Vec::from_iter(analysis.stamps.iter().map(|stamp| &stamp.message)),
            },
        })
    }

    /// `name` is a sheet's key, `audit`, `errata`, `unscored` or `curves`, and after a dot an index.
    fn behind(&self, run: &VerifiedRun, name: &str) -> Option<Value> {
        let (key, n) = name.rsplit_once('.').and_then(|(key, n)| Some((key, n.parse::<usize>().ok()?)))?;
        if key == "audit" {
            let finding = run.audit()?.findings.get(n)?;
            let rows: Vec<_> = finding.cells.iter().filter_map(|cell| self.index(run).get(&cell.to_string())).collect();
            return Some(json!({"title": format!("{} in {}", finding.code, finding.log), "rows": rows, "columns": []}));
        }
        if key == "errata" {
            let erratum = self.errata(run).get(n)?;
            let rows: Vec<_> = erratum.cells.iter().filter_map(|cell| self.index(run).get(&cell.to_string())).collect();
            return Some(json!({"title": format!("the erratum `{}`", erratum.code), "rows": rows, "columns": []}));
        }
        if key == "unscored" {
            let rows: Vec<_> = run.cells().enumerate().filter(|(_, it)| !it.is_scored()).map(|(n, _)| n).collect();
            return Some(json!({"title": "the cells without a score", "rows": rows, "columns": []}));
        }
        let Analyzed { analysis, sheets } = self.analyzed(run).as_ref().ok()?;
        let (title, selection) = match sheets.iter().find(|sheet| sheet.key == key) {
            Some(sheet) => (&sheet.title, sheet.selections.get(n)?.clone()),
            None => {
                let curve = analysis.curves.get(n).filter(|_| key == "curves")?;
                (&curve.series, Selection::new(curve.filter.as_ref(), &curve.group, Part::Analyzed))
            }
        };
        let rows = analysis.cells_behind(&selection)?;
        Some(json!({"title": format!("{title}: {selection}"), "rows": rows, "columns": selection.columns}))
    }
}

/// The checks that have flagged a cell, or null.
fn checks_of(flags: &[Flag]) -> Value {
    let checks: indexmap::IndexSet<_> = flags.iter().map(|flag| flag.check.as_str()).collect();
    (!checks.is_empty()).then(|| Vec::from_iter(checks).join(", ")).into()
}

/// Why the cell at this index failed, if it did.
fn failure(run: &VerifiedRun, n: usize) -> Option<String> {
    match run.samples() {
        Some(samples) => Some(&samples.rows[n])
            .filter(|row| !row.is_scored() && !row.reason.is_empty())
            .map(|row| row.reason.clone()),
        None => Some(run.cell(n)).filter(|result| !result.is_scored())?.episode()?.failure.clone(),
    }
}

/// The cells whose transcripts hold a phrase, in any letter case and with any spaces. `assets/phrase.js` does the same.
fn search(run: &VerifiedRun, phrase: &str) -> Result<Value> {
    // In a call's arguments, JSON has a backslash before each quote and each backslash.
    let escaped = |word| regex::escape(word).replace(r"\\", r"\\{1,2}").replace('"', r#"\\?""#);
    let words: Vec<_> = phrase.split_whitespace().map(escaped).collect();
    let pattern = regex::RegexBuilder::new(&words.join(r"(?:\s|\\[nt])+")).case_insensitive(true).build();
    let pattern = pattern.map_err(|_| Error::new("the phrase is too long").hint("search for a part of it"))?;
    let holds = |n: usize| {
        let found = Transcript::whole(run, n)?;
        let is_hit =
            found.steps().any(|step| pattern.is_match(&shown(&step.heading)) || pattern.is_match(&shown(&step.text)));
        Ok(is_hit.then_some(n))
    };
    let rows: Result<Vec<_>> = (0..run.cell_count()).into_par_iter().filter_map(|n| holds(n).transpose()).collect();
    rows.map(Value::from)
}

/// A value for the grid. JavaScript would round a large integer.
fn field(value: Value) -> Value {
    match &value {
        Value::Number(number) if number.is_f64() || number.as_i64().is_some_and(|n| n.unsigned_abs() <= 1 << 53) => {
            value
        }
        Value::Null | Value::Bool(_) => value,
        other => text::shorten(&json::plain(other), MAX_FIELD_CHARS).into(),
    }
}

/// Controls and changes of direction are spelled out, as they are for a terminal.
fn shown(text: &str) -> String {
    text::printable(&text.replace("\r\n", "\n")).into_owned()
}

pub fn encode(mut value: Value) -> Vec<u8> {
    fn spell_out(value: &mut Value) {
        match value {
            Value::String(text) => *text = shown(text),
            Value::Array(items) => items.iter_mut().for_each(spell_out),
            Value::Object(fields) => fields.values_mut().for_each(spell_out),
            _ => {}
        }
    }
    spell_out(&mut value);
    json::to_vec(&value)
}

/// The other runs that a registry or a notary knows, as rows of a table.
fn siblings(report: &Report) -> Vec<[String; 5]> {
    let end = |root: Option<Digest>| root.map_or("not closed".into(), |root| format!("closed at {root:.16}"));
    let registered = report.registry.iter().flat_map(|found| &found.siblings).map(|it| {
        let shared = if it.same_plan { "plan" } else { "study" };
        [it.run.to_string(), it.at.clone(), it.signer.clone(), format!("{shared}, in the registry"), end(it.root)]
    });
    let notarized = report.provenance.iter().flat_map(|found| &found.siblings).map(|it| {
        let shared = Vec::from_iter(it.shares.iter().map(|kind| kind.as_str())).join(", ");
        [it.run.to_string(), it.time.clone(), it.client.clone(), format!("{shared}, at the notary"), end(it.root)]
    });
    registered.chain(notarized).collect()
}
