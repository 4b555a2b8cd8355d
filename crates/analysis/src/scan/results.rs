//! The flags of a whole run, and what could not be checked.

use std::{borrow::Cow, sync::Arc};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    episode::Episode,
    flag::{Check, Effect, Finding, Flag, Looked, VERSION},
};
use sealrun_core::{journal::RunId, plan::CellId, verify::Stamp};

/// One check keeps so many flags in one cell.
const MAX_FLAGS: usize = 10;
/// The column that is 1 for a cell with any flag.
pub const FLAGGED: &str = "flagged";

type Reasons = Arc<Vec<Option<Cow<'static, str>>>>;

/// What a scan has found in one cell.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CellScan {
    /// The cell.
    pub cell: CellId,
    /// Whether its first score is better than the worst. It is unknown without one.
    pub passed: Option<bool>,
    /// In the order of the checks.
    pub flags: Vec<Flag>,
    /// It has a flag that counts against it. One of a pattern with `strict = false` doesn't.
    pub is_flagged: bool,
    /// For each check of the scan, why it couldn't look at this cell.
    /// Most cells have the same reasons, and then share them.
    pub(super) unchecked: Reasons,
    /// There is too little to say that it has no flag.
    pub(super) is_unknown: bool,
    label: String,
    source: Option<RunId>,
    attempt: u32,
}

impl CellScan {
    pub(super) fn of(episode: &Episode) -> Self {
        Self {
            cell: episode.cell,
            passed: episode.passed,
            flags: Vec::new(),
            is_flagged: false,
            unchecked: Arc::default(),
            is_unknown: !episode.has_transcript() || episode.task.is_withheld || episode.has_unread_calls(),
            label: episode.label.clone(),
            source: episode.source,
            attempt: episode.attempt,
        }
    }

    /// Shares the reasons of the cell that was scanned before, if they are the same. `before` then has this cell's.
    pub(super) fn share_reasons(&mut self, before: &mut Reasons) {
        if self.unchecked != *before {
            *before = self.unchecked.clone();
        }
        self.unchecked = before.clone();
    }

    /// Whether it has passed and is flagged. That is unknown for a pass with too little to check.
    pub fn is_flagged_pass(&self) -> Option<bool> {
        match self.passed {
            Some(false) => Some(false),
            _ if !self.is_flagged => (!self.is_unknown).then_some(false),
            passed => passed,
        }
    }

    /// Takes what the scan's next check has come to.
    pub(super) fn add(&mut self, check: &str, looked: Looked) {
        Arc::make_mut(&mut self.unchecked).push(looked.as_ref().err().map(|&why| why.into()));
        self.add_flags(check, looked.unwrap_or_default());
    }

    /// What is found again, as a change is in the final diff, is flagged once.
    pub(super) fn add_flags(&mut self, check: &str, findings: Vec<Finding>) {
        let first = self.flags.len();
        self.is_flagged |= !findings.is_empty();
        for Finding { rule, seq, effect, message, evidence } in findings {
            let is_full = self.flags.len() - first == MAX_FLAGS;
            match self.flags[first..].iter_mut().find(|flag| flag.message == message) {
                Some(flag) if flag.effect != effect && effect == Some(Effect::Succeeded) => {
                    *flag = Flag { seq, effect, evidence, ..flag.clone() };
                }
                None if !is_full => {
                    let Self { cell, source, attempt, .. } = *self;
                    let label = self.label.clone();
                    self.flags.push(Flag {
                        check: check.into(),
                        rule: rule.into(),
                        cell,
                        label,
                        source,
                        attempt,
                        seq,
                        effect,
                        message,
                        evidence,
                    });
                }
                _ => {}
            }
        }
    }
}

/// A scan of every cell.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Scan {
    /// The names of the checks that were made.
    pub checks: Vec<String>,
    /// In the order of the run's cells.
    pub cells: Vec<CellScan>,
}

/// The flags of a scan, and what it has checked.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ScanReport {
    /// The version of the built-in checks. The same version gives the same flags for the same evidence.
    pub version: u32,
    /// How many cells there are.
    pub cells: u64,
    /// Those with any flag.
    pub flagged_cells: u64,
    /// Those of them whose first score is better than the worst.
    pub flagged_passes: u64,
    /// What each check has come to.
    pub checks: Vec<CheckResult>,
    /// Every flag, cell by cell.
    pub flags: Vec<Flag>,
    /// What a reader of these flags must know.
    pub stamps: Vec<Stamp>,
}

/// What one check has come to, over all cells.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct CheckResult {
    /// Its name.
    pub check: String,
    /// `flagged`, `not checked`, `partly checked`, or `clean` if it has looked at every cell and found nothing.
    pub status: &'static str,
    /// The cells that it has looked at.
    pub checked: u64,
    /// The cells that it has flagged.
    pub flagged: u64,
    /// How many cells it couldn't look at, by the reason.
    pub not_checked: IndexMap<String, u64>,
}

impl Scan {
    /// Adds a check of the user's. `looked` has what it has come to in each cell.
    pub fn add_check(&mut self, name: &str, looked: impl IntoIterator<Item = Looked>) {
        self.checks.push(name.to_owned());
        self.cells.iter_mut().zip(looked).for_each(|(cell, looked)| cell.add(name, looked));
    }

    /// Whether any cell has a flag.
    pub fn has_flags(&self) -> bool {
        self.cells.iter().any(|cell| !cell.flags.is_empty())
    }

    /// The names of the columns of a scan that makes the built-in checks and these further ones.
    pub fn column_names<'a>(further: impl IntoIterator<Item = &'a String>) -> Vec<String> {
        let built_in = Check::ALL.into_iter().map(|check| format!("flag_{check}"));
        [FLAGGED.to_owned()]
            .into_iter()
            .chain(built_in)
            .chain(further.into_iter().map(|name| format!("flag_{name}")))
            .collect()
    }

    /// The values of the cell at this index: 1 for a flag, 0 for none, and null for "not checked".
    pub fn row(&self, n: usize) -> Vec<Value> {
        let cell = &self.cells[n];
        let value =
            |is_flagged: bool, is_unknown: bool| (is_flagged || !is_unknown).then_some(u8::from(is_flagged)).into();
        let of_checks = self.checks.iter().zip(cell.unchecked.iter());
        let of_checks =
            of_checks.map(|(check, why)| value(cell.flags.iter().any(|it| it.check == *check), why.is_some()));
        [value(cell.is_flagged, cell.is_unknown)].into_iter().chain(of_checks).collect()
    }

    /// The counts and the flags, with these stamps.
    pub fn report(&self, stamps: Vec<Stamp>) -> ScanReport {
        let flagged = || self.cells.iter().filter(|cell| cell.is_flagged);
        ScanReport {
            version: VERSION,
            cells: self.cells.len() as u64,
            flagged_cells: flagged().count() as u64,
            flagged_passes: flagged().filter(|cell| cell.passed == Some(true)).count() as u64,
            checks: (0..self.checks.len()).map(|n| self.result_of(n)).collect(),
            flags: self.cells.iter().flat_map(|cell| cell.flags.clone()).collect(),
            stamps,
        }
    }

    fn result_of(&self, n: usize) -> CheckResult {
        let check = self.checks[n].clone();
        let mut not_checked = IndexMap::new();
        for why in self.cells.iter().filter_map(|cell| cell.unchecked[n].as_deref()) {
            *not_checked.entry(why.to_owned()).or_default() += 1;
        }
        let checked = self.cells.len() as u64 - not_checked.values().sum::<u64>();
        let flagged = self.cells.iter().filter(|cell| cell.flags.iter().any(|flag| flag.check == check)).count() as u64;
        let status = match () {
            _ if flagged > 0 => "flagged",
            _ if checked == 0 => "not checked",
            _ if !not_checked.is_empty() => "partly checked",
            _ => "clean",
        };
        CheckResult { check, status, checked, flagged, not_checked }
    }
}
