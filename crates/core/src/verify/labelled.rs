//! A run that holds another run and raters' labels of a sample of its cells.
//!
//! It has no cells of its own. Once verified it reads as the run within it, with the labels added.

use std::sync::Arc;

use super::{
    Checked, Expected, Finding, FindingCode, Labelling, Property, Report, RunLog, Stamp, StampCode, Tally, Verdict,
    VerifiedRun, Within, check_run, conclude, journals, source,
};
use crate::{
    Result,
    event::Labelled,
    journal::{evidence::Evidence, layout},
    json,
    labels::{self, LabelFile, RaterKind},
    plan::{AnalysisPlan, Rules},
    text,
};

/// Goes on from the reading of a `run.jsonl` that has a `labelled` event.
pub(super) fn check(
    evidence: Evidence,
    (log, mut tally): (RunLog, Tally),
    (seq, event): (u64, Labelled),
    expected: Expected,
    within: Within,
) -> Result<Checked> {
    let created = log.created.clone();
    let folder = layout::source(event.run);
    source::refuse_others(&evidence, &[folder.clone()].into(), &mut tally);
    let file = read_labels(&evidence, (seq, &event), &mut tally)?;
    let is_plain = created.rules != Rules::V1 && created.shard.is_none() && created.registration.is_none();
    let is_closed = log.closed.as_ref().is_some_and(|(_, closed)| closed.scored == 0 && closed.unscored == 0);
    let is_stale = tally.findings.iter().any(|finding| finding.code == FindingCode::StaleCheckpoint);
    let is_in_order = is_plain && is_closed && !is_stale;
    if !log.damaged && !is_in_order {
        let message =
            "a labelled run is closed with no cell of its own, and has no shard, registration or rules version 1";
        tally.stop(Finding::new(FindingCode::RunOutOfOrder, layout::RUN_JOURNAL, Some(seq), message));
    }
    if log.damaged || !is_in_order {
        return Ok(conclude(Some(created), None, tally, expected));
    }
    let wrong = |message: &str| Finding::new(FindingCode::BadSource, &folder, None, message);
    let Some(embedded) = evidence.source(&folder)?.filter(|_| within.depth == 0) else {
        tally.stop(wrong("the run that was labelled is not there, or another run builds on the labels"));
        return Ok(conclude(Some(created), None, tally, expected));
    };
    let inner = check_run(embedded, expected, Within { depth: 1, defers: false, ..within })?;
    let source = inner.run().filter(|run| {
        let is_named = (run.id(), run.root(), run.plan_hash()) == (event.run, event.root, created.plan);
        let fits = is_named && run.is_closed() && run.shard().is_none();
        tally.findings.extend((!fits).then(|| wrong("this is not the whole, closed run that was labelled")));
        fits
    });
    let root = log.root;
    let labelling =
        source.zip(file).filter(|_| !tally.unchecked).and_then(|(source, LabelFile { analysis, raters })| {
            let is_planned = analysis.is_none();
            let analysis = analysis.unwrap_or_else(|| source.plan().study.analysis.clone());
            let file = LabelFile { analysis: None, raters };
            let flaw = file.flaw(&analysis.labels, &labels::draw(source.root(), source.scored_cells()));
            let finding = |cause| Finding::new(FindingCode::BadLabels, layout::blob(event.labels), None, cause);
            let sound = flaw.is_none().then(|| Labelling { evidence, log, source, analysis, is_planned, file });
            tally.findings.extend(flaw.map(finding));
            sound
        });
    let mut own = Report::new(Some(&created), None, tally, expected);
    own.root = Some(root);
    let mut report = inner.report.within(&folder, own);
    labelling.iter().for_each(|labelling| labelling.stamp(&mut report.stamps));
    let is_whole = inner.is_whole && labelling.is_some();
    Ok(Checked { report, contents: inner.contents, labelling: labelling.map(Arc::new), is_whole, deferred: None })
}

/// Reads the blob with the labels, and reports any other file.
fn read_labels(evidence: &Evidence, (seq, event): (u64, &Labelled), tally: &mut Tally) -> Result<Option<LabelFile>> {
    let blob = layout::blob(event.labels);
    let known = [layout::RUN_JOURNAL, layout::CHECKPOINT, layout::WITHHELD, &blob];
    for file in evidence.files().filter(|file| !known.contains(file)) {
        let finding = Finding::new(FindingCode::UnexpectedFile, file, None, "no journal names this file");
        tally.findings.push(finding.hint("a run holds evidence only; keep notes and outputs beside it"));
    }
    let malformed = |cause: String| Finding::new(FindingCode::BadLabels, layout::RUN_JOURNAL, Some(seq), cause);
    let bytes = evidence.blob(event.labels, labels::MAX_BYTES)?;
    let file = bytes.map_err(|flaw| journals::blob_finding(event.labels, &flaw)).and_then(|bytes| {
        serde_json::from_slice(&bytes)
            .map_err(|error| malformed(format!("its labels can't be read: {}", json::cause(&error))))
    });
    Ok(file.map_err(|finding| tally.stop(finding)).ok())
}

impl Report {
    /// This report of the run in `folder`, with what `outer` says of the run around it.
    fn within(mut self, folder: &str, outer: Self) -> Self {
        let is_new = |finding: &Finding| outer.findings.iter().all(|own| own.message != finding.message);
        self.findings.retain(|finding| finding.property != Property::Signer || is_new(finding));
        self.findings.iter_mut().for_each(|finding| finding.file = format!("{folder}/{}", finding.file));
        for finding in &outer.findings {
            let verdict = self.verdicts.of_mut(finding.property);
            *verdict = finding.verdict.max(*verdict);
        }
        self.findings.splice(..0, outer.findings);
        self.findings.sort_by_key(|finding| std::cmp::Reverse(finding.verdict));
        self.stamps.retain(|stamp| !outer.stamps.contains(stamp));
        self.stamps.extend(outer.stamps);
        Self {
            ok: self.verdicts.overall() == Verdict::Holds,
            run: outer.run,
            root: outer.root,
            signer: outer.signer,
            events: self.events + outer.events,
            ..self
        }
    }
}

impl Labelling {
    /// The run whose cells were labelled.
    pub fn source(&self) -> &VerifiedRun {
        &self.source
    }

    /// The analysis that has the samples.
    pub fn analysis(&self) -> &AnalysisPlan {
        &self.analysis
    }

    /// Whether the plan of the run fixed that analysis.
    pub fn is_planned(&self) -> bool {
        self.is_planned
    }

    /// The raters and their labels.
    pub fn labels(&self) -> &LabelFile {
        &self.file
    }

    /// Says who has labelled what, and takes back that a judge is unchecked.
    fn stamp(&self, stamps: &mut Vec<Stamp>) {
        let mut own = Vec::new();
        let mut checked = Vec::new();
        let judged = self.source.judged_scores();
        for (name, sample) in &self.analysis.labels {
            let cells = sample.cells.min(self.source.scored() as u64);
            let extent = format!("{cells} of {} scored cells, drawn from the run's root", self.source.scored());
            for kind in RaterKind::ALL {
                let raters: Vec<_> = self.file.of_sample(name, kind).map(|(rater, _)| rater).collect();
                if raters.is_empty() {
                    continue;
                }
                let [column, raters] = [kind.column(name), text::list(raters)];
                own.push(match kind {
                    RaterKind::Person => {
                        checked.extend(sample.score.as_deref().or(judged.first().copied()));
                        let message = format!("`{column}` has {extent}; declared as people: {raters}");
                        Stamp::new(StampCode::PeopleLabelled, message)
                    }
                    RaterKind::Model => {
                        let message = format!("`{column}` is model-labelled, by {raters}: {extent}");
                        Stamp::new(StampCode::ModelLabelled, message)
                    }
                });
            }
        }
        stamps.retain(|stamp| stamp.code != StampCode::UncheckedJudge);
        let (checked, unchecked): (Vec<_>, _) =
            judged.into_iter().partition(|score| checked.iter().any(|it| it.eq_ignore_ascii_case(score)));
        let message = "a result without `corrected_by` still ignores the judge's own errors";
        own.extend(
            (!checked.is_empty())
                .then(|| Stamp::new(StampCode::UncorrectedJudge, format!("{message}: {}", text::list(checked)))),
        );
        own.extend(Stamp::of_unchecked_judges(unchecked));
        stamps.splice(..0, own);
        if !self.is_planned {
            Stamp::unregister(stamps, "the sample's size and the analysis were chosen after the run");
        }
    }
}
