//! The caveats that go with every output of a run.

use schemars::JsonSchema;
use serde::Serialize;

use super::Contents;
use crate::{
    event::{Revision, words},
    plan::{Plan, ScorerKind, Setup, Source},
    text,
};

words! {
    /// The stable name of a kind of stamp.
    StampCode {
        /// Replies came from a script, and not from a model.
        ScriptedReplies = "scripted_replies",
        /// Replies came from an earlier run.
        RecordedReplies = "recorded_replies",
        /// Replies came from the author's own code.
        CustomBackend = "custom_backend",
        /// Scores came from code that a verifier can't run again.
        UncheckedScores = "unchecked_scores",
        /// Scores came from a judge.
        ModelLabelled = "model_labelled",
        /// The plan was changed after the run began.
        Amended = "amended",
        /// Some cells were scored before an amendment changed their scorers.
        MixedScorers = "mixed_scorers",
        /// The run went on with other code than it began with.
        RevisionWaived = "revision_waived",
        /// Nobody but the author vouches for when the plan was fixed.
        SealedByAuthor = "sealed_by_author",
        /// The reader doesn't trust the key.
        UnknownSigner = "unknown_signer",
    }
}

/// A caveat that goes with every output of a run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Stamp {
    /// What kind of caveat.
    pub code: StampCode,
    /// The caveat in words.
    pub message: String,
}

impl Stamp {
    /// All but that of the signer, which depends on the reader.
    pub(super) fn of_run(contents: &Contents) -> Vec<Self> {
        let mut stamps = Self::of_plan(&contents.plan);
        stamps.extend(contents.log.amendments.iter().map(|(_, amended)| {
            let (known, reason) = (text::count(amended.outcomes, "outcome"), text::shorten(&amended.reason, 500));
            Self { code: StampCode::Amended, message: format!("the plan was amended after {known}: {reason}") }
        }));
        let outdated = contents.each_attempt().filter(|(cell, attempt)| {
            attempt.status.is_some_and(|status| status.is_scored())
                && attempt.began.as_ref().is_some_and(|began| began.1.setup.scorers != cell.setup.scorers)
        });
        if let cells @ 1.. = outdated.count() as u64 {
            let message =
                format!("scores from before an amendment changed the scorers: {}", text::count(cells, "cell"));
            stamps.push(Self { code: StampCode::MixedScorers, message });
        }
        stamps.extend(contents.log.waivers.iter().map(|(revision, reason)| Self::waiver(revision, reason)));
        stamps
    }

    pub(crate) fn waiver(revision: &Revision, reason: &str) -> Self {
        let message = format!("went on with other code, {revision}: {}", text::shorten(reason, 500));
        Self { code: StampCode::RevisionWaived, message }
    }

    /// The stamps that follow from a plan alone.
    pub fn of_plan(plan: &Plan) -> Vec<Self> {
        let mut stamps = Vec::new();
        let mut stamp = |code, words: &str, names: &dyn Fn(&Setup) -> Vec<String>| {
            let names: indexmap::IndexSet<_> = plan.setups.iter().flat_map(|setup| names(setup)).collect();
            stamps
                .extend((!names.is_empty()).then(|| Self { code, message: format!("{words}: {}", text::list(names)) }));
        };
        let model = |from: fn(&Source) -> bool| {
            move |setup: &Setup| {
                setup.models().filter(|model| from(&model.source)).map(|model| model.name.clone()).collect()
            }
        };
        stamp(StampCode::ScriptedReplies, "scripted replies, not a model's", &model(Source::is_scripted));
        stamp(
            StampCode::RecordedReplies,
            "replies recorded in an earlier run",
            &model(|source| matches!(source, Source::Recorded { .. })),
        );
        stamp(
            StampCode::CustomBackend,
            "replies from the author's own code",
            &model(|source| *source == Source::Custom),
        );
        let scores = |from: fn(&ScorerKind) -> bool| {
            move |setup: &Setup| {
                let scorers = setup.scorers.iter().filter(|scorer| from(&scorer.kind));
                scorers.flat_map(|scorer| scorer.columns()).cloned().collect()
            }
        };
        let unchecked =
            scores(|kind| matches!(kind, ScorerKind::Custom | ScorerKind::Command(_) | ScorerKind::Reported));
        stamp(StampCode::UncheckedScores, "scores from a program that verification doesn't run again", &unchecked);
        stamp(StampCode::ModelLabelled, "model-labelled scores", &scores(|kind| matches!(kind, ScorerKind::Judge(_))));
        let message = "the plan was sealed by the author only, with no third party's timestamp".into();
        stamps.push(Self { code: StampCode::SealedByAuthor, message });
        stamps
    }
}
