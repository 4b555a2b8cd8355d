//! What the receipts of a run, and of the runs within it, are worth to a reader.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Contents, Finding, FindingCode, Stamp, StampCode, VerifiedRun, contents::Receipted};
use crate::{
    event::Spend,
    journal::{Fingerprint, PublicKey, RunId, layout},
    notary::{Closing, OtherRun},
    text::{self, count},
};

/// What notaries have signed for a run and for the runs within it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ProvenanceReport {
    /// Each notary.
    pub notaries: Vec<NotaryReport>,
    /// How many calls they have counted, probes and checks included.
    pub calls: u64,
    /// Where the episodes' calls went.
    pub served: Vec<Served>,
    /// Replies that a notary saw and the journals don't have, as after a crash or at a limit of time.
    pub lost: u64,
    /// Replies to attempts that were begun anew, which the attempt that counts has not reused.
    pub discarded: u64,
    /// Replies to a request of the built-in agent that had a reply in that cell already.
    pub repeated: u64,
    /// Calls that are no episode's: probes, and checks for one token that tell whether a conversation fits.
    pub tests: u64,
    /// The other runs that the notaries knew when these closed.
    pub siblings: Vec<OtherRun>,
    /// How many more there were than a closing lists.
    pub unlisted: u64,
}

/// One notary.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct NotaryReport {
    /// Its key.
    pub key: PublicKey,
    /// That key's fingerprint.
    pub fingerprint: String,
    /// Whether the reader trusts it.
    pub trusted: bool,
    /// Its names for the clients that made the runs.
    pub clients: Vec<String>,
}

/// The calls that named one model at one provider.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Served {
    /// The provider's address.
    pub upstream: String,
    /// The model's name in the requests, or empty if they have none.
    pub model: String,
    /// How many calls.
    pub calls: u64,
}

/// No finding here is worse than unproved.
#[derive(Default)]
pub struct Assessed {
    pub report: Option<ProvenanceReport>,
    pub findings: Vec<Finding>,
    pub stamps: Vec<Stamp>,
}

impl Contents {
    /// Whether all its replies are those of the runs within it, as in a merge, or in a rescore without a judge.
    fn has_no_reply_of_its_own(&self) -> bool {
        let only_scores = || self.each_attempt().all(|(_, it)| it.rescores && it.spend == Spend::default());
        let builds_on_others = self.source.is_some() || !self.reused.is_empty();
        self.log.created.notary.is_none() && (!self.shards.is_empty() || (builds_on_others && only_scores()))
    }

    /// Itself and the runs within it, as far as they have replies, each after the start of the paths of its files.
    fn with_replies(&self) -> Vec<(String, &Self)> {
        let within = self.within().into_iter().map(|(folder, run)| (folder, &*run.contents));
        [(String::new(), self)].into_iter().chain(within).filter(|(_, run)| !run.has_no_reply_of_its_own()).collect()
    }

    /// Itself, and the runs that are parts or earlier steps of it. A run whose cells it reuses is another try.
    fn own_runs(&self) -> HashSet<RunId> {
        let parts = self.source.iter().map(|source| &source.run).chain(&self.scanned).chain(&self.shards);
        parts.flat_map(|run| run.contents.own_runs()).chain([self.log.created.run]).collect()
    }

    pub(super) fn claims_a_notary(&self) -> bool {
        let names_one = |run: &Self| run.log.created.notary.is_some();
        names_one(self) || (self.has_no_reply_of_its_own() && self.with_replies().iter().any(|(_, run)| names_one(run)))
    }
}

impl VerifiedRun {
    /// The notary's closing of this run and of each within it, with that notary's key.
    pub fn closings(&self) -> Vec<(PublicKey, &Closing)> {
        let runs = self.contents.with_replies().into_iter();
        runs.filter_map(|(_, run)| run.log.created.notary.zip(run.receipted.as_ref()?.closing.as_ref())).collect()
    }

    /// The runs that are not its siblings: itself, its shards, and the run that it is made from.
    pub fn own_runs(&self) -> HashSet<RunId> {
        self.contents.own_runs()
    }

    /// Whether it has its receipts, and only the notary's closing is still to come.
    pub fn awaits_closing(&self) -> bool {
        self.contents.log.notarized.is_some() && !self.contents.evidence.has(layout::NOTARY)
    }

    /// The stamps about notaries that a reader gets who trusts these.
    #[doc(hidden)]
    pub fn provenance_stamps(&self, trusted: &[Fingerprint]) -> Vec<Stamp> {
        let applies = self.contents.claims_a_notary() || !trusted.is_empty();
        if applies { assess(&self.contents, trusted).stamps } else { Vec::new() }
    }
}

pub fn assess(contents: &Contents, trusted: &[Fingerprint]) -> Assessed {
    let runs = contents.with_replies();
    let authors: HashSet<_> =
        contents.within().iter().map(|(_, run)| run.key()).chain([contents.log.created.key]).collect();
    let mut assessed = Assessed::default();
    let mut notaries = IndexMap::new();
    for (folder, run) in &runs {
        let finding =
            |code, message: &str| Finding::new(code, format!("{folder}{}", layout::RUN_JOURNAL), Some(0), message);
        let Some(key) = run.log.created.notary else {
            assessed.findings.push(finding(FindingCode::NotNotarized, "no notary has seen the replies of this run"));
            continue;
        };
        assessed
            .findings
            .extend(lacking(run).map(|found| Finding { file: format!("{folder}{}", found.file), ..found }));
        let fingerprint = key.fingerprint();
        let notary = notaries.entry(key).or_insert_with(|| {
            let is_trusted = trusted.contains(&fingerprint);
            if authors.contains(&key) {
                let message =
                    format!("the notary's key is the author's own, so its receipts prove nothing: {fingerprint}");
                assessed.findings.push(finding(FindingCode::OwnNotary, &message));
            } else if !is_trusted {
                let message = format!("notarized by a key that you don't trust yet: {fingerprint}");
                let hint =
                    format!("ask whoever runs the notary for its key; if it is this one, add `--notary {fingerprint}`");
                assessed.findings.push(finding(FindingCode::UnknownNotary, &message).hint(hint));
            }
            NotaryReport { key, fingerprint: fingerprint.to_string(), trusted: is_trusted, clients: Vec::new() }
        });
        let client = run.receipted.as_ref().and_then(|it| Some(&it.closing.as_ref()?.opened.client));
        notary.clients.extend(client.filter(|client| !notary.clients.contains(client)).cloned());
    }
    let own = contents.own_runs();
    let receipted = runs.iter().filter_map(|(_, run)| run.receipted.as_ref());
    assessed.report = (!notaries.is_empty()).then(|| add_up(notaries.into_values().collect(), receipted, &own));
    assessed.stamps = assessed.report.iter().flat_map(ProvenanceReport::stamps).collect();
    assessed.stamps.extend(doubts(&assessed.findings));
    assessed
}

/// What keeps the receipts of a run with a notary from proving all its replies.
fn lacking(run: &Contents) -> impl Iterator<Item = Finding> {
    let finding = |file, message| Finding::new(FindingCode::NoReceipts, file, None, message);
    let whole = match () {
        _ if run.log.undisclosed.is_some() => Some(finding(layout::DISCLOSURE, "a disclosure has no receipts")),
        _ if run.log.notarized.is_none() => {
            Some(finding(layout::RUN_JOURNAL, "the run has no receipts, which it gets as it closes"))
        }
        _ if !run.evidence.has(layout::NOTARY) => Some(
            finding(layout::NOTARY, "the notary's closing is not there, so calls or siblings may be hidden")
                .hint("the author can fetch it with `audit close RUN --notary-url URL`"),
        ),
        _ => None,
    };
    whole.into_iter().chain(run.receipted.iter().flat_map(|receipted| receipted.unproved.iter().cloned()))
}

/// `own` are the runs that are no siblings.
fn add_up<'a>(
    notaries: Vec<NotaryReport>,
    runs: impl Iterator<Item = &'a Receipted>,
    own: &HashSet<RunId>,
) -> ProvenanceReport {
    let mut report = ProvenanceReport { notaries, ..ProvenanceReport::default() };
    let mut served = BTreeMap::<_, u64>::new();
    let mut siblings = IndexMap::<_, OtherRun>::new();
    for run in runs {
        report.lost += run.lost;
        report.repeated += run.repeated;
        report.discarded += run.discarded;
        report.tests += run.tests;
        run.served.iter().for_each(|(names, calls)| *served.entry(names.clone()).or_default() += calls);
        let Some(closing) = &run.closing else { continue };
        report.calls += closing.closed.calls;
        report.unlisted = report.unlisted.max(closing.unlisted);
        for other in closing.siblings.iter().filter(|other| !own.contains(&other.run)) {
            let known = siblings.entry(other.run).or_insert_with(|| other.clone());
            known.root = known.root.or(other.root);
        }
    }
    report.served = served.into_iter().map(|((upstream, model), calls)| Served { upstream, model, calls }).collect();
    ProvenanceReport { siblings: siblings.into_values().collect(), ..report }
}

impl ProvenanceReport {
    fn stamps(&self) -> Vec<Stamp> {
        let mut stamps = Vec::new();
        if self.calls > 0 {
            let notaries = Vec::from_iter(self.notaries.iter().map(|notary| &*notary.fingerprint)).join(" and ");
            let named = self.served.iter().filter(|served| !served.model.is_empty());
            let served = Vec::from_iter(named.map(|it| format!("`{}` at {}", it.model, it.upstream))).join(", ");
            let mut message = format!("the notary {notaries} signed for {}", count(self.calls, "call"));
            message.extend((self.tests > 0).then(|| format!(", {} of them to test a server", self.tests)));
            message.extend((!served.is_empty()).then(|| format!(": {}", text::shorten(&served, 2000))));
            stamps.push(Stamp::new(StampCode::Notarized, message));
        }
        if self.lost + self.discarded + self.repeated > 0 {
            let lost = format!("the run lacks the replies to {} that the notary saw", count(self.lost, "call"));
            let discarded =
                format!("attempts that were begun anew dropped the replies to {}", count(self.discarded, "call"));
            let repeated = format!("{} got a further reply in the same cell", count(self.repeated, "request"));
            let parts = [(self.lost, lost), (self.discarded, discarded), (self.repeated, repeated)]
                .into_iter()
                .filter(|(calls, _)| *calls > 0);
            stamps.push(Stamp::new(StampCode::RepliesLost, Vec::from_iter(parts.map(|(_, words)| words)).join("; ")));
        }
        if !self.siblings.is_empty() {
            let message = format!("when this run closed, the notary knew {}", OtherRun::counted(&self.siblings));
            let more = (self.unlisted > 0).then(|| format!(", and {} more that it didn't list", self.unlisted));
            stamps.push(Stamp::new(StampCode::NotarySiblings, message + &more.unwrap_or_default()));
        }
        stamps
    }
}

/// One stamp for each kind of finding, in the words of the first.
fn doubts(findings: &[Finding]) -> impl Iterator<Item = Stamp> {
    let kinds = [
        (FindingCode::NoReceipts, StampCode::NoReceipts),
        (FindingCode::OwnNotary, StampCode::OwnNotary),
        (FindingCode::NotNotarized, StampCode::NotNotarized),
        (FindingCode::UnknownNotary, StampCode::UnknownNotary),
    ];
    kinds.into_iter().filter_map(|(kind, code)| {
        let first = findings.iter().find(|finding| finding.code == kind)?;
        Some(match code {
            StampCode::NotNotarized if first.file != layout::RUN_JOURNAL => {
                Stamp::new(code, "no notary has seen the replies of a run within this one")
            }
            StampCode::NoReceipts => Stamp::new(code, format!("not all replies have receipts: {}", first.message)),
            _ => Stamp::new(code, &first.message),
        })
    })
}
