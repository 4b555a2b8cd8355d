//! The cells of a run under rules version 1 that a fault of those rules has touched.
//!
//! Such a run still verifies, since it is what its rules made. The errata say where today's rules disagree.

mod examiner;
mod logs;

pub(super) use examiner::Examiner;
pub(super) use logs::correct_logs;

use std::collections::{BTreeMap, HashMap, HashSet};

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Contents, Source, contents::Kind};
use crate::{
    plan::{CellId, Plan, Rules},
    text, words,
};

words! {
    /// The stable name of a corrected fault.
    ErratumCode {
        /// `choice` read another letter than the reply chooses.
        MisreadChoice = "misread_choice",
        /// `numeric` read another number than the reply gives, or took a symbolic target for a number.
        MisreadNumber = "misread_number",
        /// `match` or `includes` found the target within a word or a number, or missed it in a script without spaces.
        MisreadText = "misread_text",
        /// A verdict was read that is not the judge's own, or the judge's own was missed.
        MisreadVerdict = "misread_verdict",
        /// A command scorer saw a workspace without the changes that were too large to store, or with a secret masked.
        PartialWorkspace = "partial_workspace",
        /// A target lost digits when the tasks were read.
        RoundedTarget = "rounded_target",
        /// A reply's text, its calls or a submitted number were read wrongly.
        MisreadReply = "misread_reply",
        /// A reply that the server broke off, filtered or gave an unknown stop reason was taken as finished.
        UnfinishedReply = "unfinished_reply",
        /// A filter's verdict, a malformed call, a full context or an unknown error was taken for the server's failure.
        Redrawn = "redrawn",
        /// A refusal of the cap was taken for a full context.
        CapAsContext = "cap_as_context",
        /// The server dropped a part of the input.
        DroppedInput = "dropped_input",
        /// The model's thinking was not sent back to it.
        DroppedThinking = "dropped_thinking",
        /// An outside program asked for several models, and the one under test answered for all.
        ModelReplaced = "model_replaced",
        /// Its model was served by several hosts during the run.
        HostChanged = "host_changed",
        /// The cost or the tokens are less than the provider's bill.
        UnderstatedCost = "understated_cost",
        /// A request that generates nothing was booked as two million unsettled tokens.
        OverstatedTokens = "overstated_tokens",
        /// An imported table has a number, a task's name or a quote that was misread, or that could be read in two ways.
        MisreadTable = "misread_table",
        /// An imported log's cell was invented, was replaced by a retry, or has a score that was lost or misnamed.
        MisreadLog = "misread_log",
    }
}

impl ErratumCode {
    /// Whether only the scoring was at fault, so that `audit rescore` corrects it.
    pub fn is_rescorable(self) -> bool {
        self <= Self::RoundedTarget
    }

    /// What went wrong, for people.
    pub fn description(self) -> &'static str {
        match self {
            Self::MisreadChoice => "`choice` misread the reply",
            Self::MisreadNumber => "`numeric` misread the reply or the target",
            Self::MisreadText => "`match` or `includes` mistook where a word or a number ends",
            Self::MisreadVerdict => "the judge's verdict was misread",
            Self::PartialWorkspace => "the scorer saw only a part of the final workspace",
            Self::RoundedTarget => "the target lost digits",
            Self::MisreadReply => "the provider's reply was misread",
            Self::UnfinishedReply => "an unfinished reply was taken as finished",
            Self::Redrawn => "a final or unknown error was taken for the server's failure",
            Self::CapAsContext => "a cap that was too large was taken for a full context",
            Self::DroppedInput => "the server dropped a part of the input",
            Self::DroppedThinking => "the model's thinking was not sent back to it",
            Self::ModelReplaced => "the model under test also answered for another model",
            Self::HostChanged => "several hosts served the model",
            Self::UnderstatedCost => "the cost is less than the bill",
            Self::OverstatedTokens => "an upload or a download was booked as tokens",
            Self::MisreadTable => "the table's file was misread, or could be read in two ways",
            Self::MisreadLog => "the log was misread; import it again",
        }
    }
}

/// One corrected fault, and the cells that it touches.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Erratum {
    /// Which fault.
    pub code: ErratumCode,
    /// The cells, in the plan's order.
    pub cells: Vec<CellId>,
    /// An imported table has no cells. These are the lines or rows of its file, counted from 1.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    pub rows: Vec<u64>,
}

impl Erratum {
    /// How much it touches, such as "2 cells".
    pub fn extent(&self) -> String {
        if self.rows.is_empty() { text::count(self.cells.len(), "cell") } else { text::count(self.rows.len(), "row") }
    }
}

impl Contents {
    /// Its own errata, and those of the work that it builds on.
    pub fn errata(&self) -> Vec<Erratum> {
        let mut touched: BTreeMap<_, HashSet<_>> = BTreeMap::new();
        for Erratum { code, cells, .. } in self.source.iter().flat_map(|source| source.errata_left_to(&self.plan)) {
            touched.entry(code).or_default().extend(cells);
        }
        if self.log.created.rules == Rules::V1 {
            let hosts = self.hosts();
            for (cell, attempt) in self.each_attempt() {
                let moved = attempt.episode.hosts.iter().any(|(model, _)| hosts[&**model].len() > 1);
                for code in attempt.episode.errata.iter().copied().chain(moved.then_some(ErratumCode::HostChanged)) {
                    touched.entry(code).or_default().insert(cell.id);
                }
            }
        }
        let in_order =
            |cells: HashSet<_>| self.plan.cells.iter().map(|cell| cell.id).filter(|id| cells.contains(id)).collect();
        let of_cells =
            touched.into_iter().map(|(code, cells)| Erratum { code, cells: in_order(cells), rows: Vec::new() });
        let of_import = match &self.kind {
            Kind::Table(read) if !read.misread.is_empty() => {
                Some(Erratum { code: ErratumCode::MisreadTable, cells: Vec::new(), rows: read.misread.clone() })
            }
            Kind::Logs(logs) if !logs.misread.is_empty() => {
                Some(Erratum { code: ErratumCode::MisreadLog, cells: logs.misread.clone(), rows: Vec::new() })
            }
            _ => None,
        };
        of_cells.chain(of_import).collect()
    }

    /// The hosts that have served each model whose replies name theirs.
    pub fn hosts(&self) -> HashMap<&str, IndexSet<&str>> {
        let mut hosts = HashMap::<_, IndexSet<_>>::new();
        for (model, host) in self.each_attempt().flat_map(|(_, attempt)| &attempt.episode.hosts) {
            hosts.entry(model.as_str()).or_default().insert(host.as_str());
        }
        hosts
    }
}

impl Source {
    /// The errata that a run of `plan` takes over. It scores anew, but its work is the source's, wholly or up to a fork.
    pub fn errata_left_to(&self, plan: &Plan) -> Vec<Erratum> {
        let of_work = self.run.contents.errata().into_iter().filter(|erratum| !erratum.code.is_rescorable());
        let Some(fork) = plan.fork() else { return of_work.collect() };
        let all = || plan.cells.iter().map(|cell| cell.id).collect();
        of_work.filter(|erratum| erratum.cells.contains(&fork.cell)).map(|it| Erratum { cells: all(), ..it }).collect()
    }
}
