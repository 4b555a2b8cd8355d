//! The caveats that go with every output of a run.

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    event::Revision,
    imported::Samples,
    journal::PublicKey,
    json,
    plan::{ModelSource, Plan, Rules, ScorerKind, Setup, Shard},
    registration::Registered,
    text, words,
};

const SCRIPTED: &str = "scripted replies, not a model's";

words! {
    /// The stable name of a kind of stamp.
    StampCode {
        /// Replies came from a script, and not from a model.
        ScriptedReplies = "scripted_replies",
        /// Tasks of the benchmark were left out, since they can't be run.
        TasksLeftOut = "tasks_left_out",
        /// The run has only some of its study's tasks, to try the study out.
        Trial = "trial",
        /// Replies came from an earlier run.
        RecordedReplies = "recorded_replies",
        /// Replies came from the author's own code.
        CustomBackend = "custom_backend",
        /// Scores came from code that a verifier can't run again.
        UncheckedScores = "unchecked_scores",
        /// Scores came from a judge, or flags from a model.
        ModelLabelled = "model_labelled",
        /// No person has labelled a sample of the cells that a judge has scored.
        UncheckedJudge = "unchecked_judge",
        /// People have checked a judge, but some results of its score are not corrected by their labels.
        UncorrectedJudge = "uncorrected_judge",
        /// Raters who are declared as people have labelled a sample that was drawn from the run's root.
        PeopleLabelled = "people_labelled",
        /// Only the author says that the labels behind a corrected result are of a random sample.
        SampleOnTrust = "sample_on_trust",
        /// The plan was changed after the run began.
        Amended = "amended",
        /// Some cells were scored before an amendment changed their scorers.
        MixedScorers = "mixed_scorers",
        /// The run went on with other code than it began with.
        RevisionWaived = "revision_waived",
        /// A model changed during the run, which the plan allowed.
        ModelWaived = "model_waived",
        /// A model changed during the run, and no waiver covers that.
        ModelChanged = "model_changed",
        /// A secret was masked in what an agent wrote or was shown, which may have changed its work.
        Masked = "masked",
        /// An agent changed tests or what runs them, and a scorer undid that.
        TestsChanged = "tests_changed",
        /// A provider billed more than it was asked for, and took the run past its budget.
        OverBudget = "over_budget",
        /// A model was served by several hosts, which may run it differently.
        SeveralHosts = "several_hosts",
        /// The author has said what unknown errors or stop reasons mean.
        DeclaredMeanings = "declared_meanings",
        /// A fault of the run's rules, since corrected, has touched some cells.
        Errata = "errata",
        /// Cells are missing, and were treated by the plan's rule.
        MissingCells = "missing_cells",
        /// The results come from another program.
        Imported = "imported",
        /// The audit of the imported logs has findings.
        FlawedLogs = "flawed_logs",
        /// A log's own figures don't average a task's epochs, as ours do.
        OtherReducer = "other_reducer",
        /// The agent is an outside program.
        Observed = "observed",
        /// A recorded program made no call through the proxy.
        NoCalls = "no_calls",
        /// The cost leaves out calls to a model without a price.
        Unpriced = "unpriced",
        /// The cells go on from the middle of another run's episode.
        Forked = "forked",
        /// The outcomes are another run's.
        Rescored = "rescored",
        /// Some outcomes are those of earlier runs.
        Reused = "reused",
        /// A third party that the reader trusts saw the plan before the run's journals were written.
        Timestamped = "timestamped",
        /// The registration has a timestamp for which none of the reader's roots vouches.
        UnknownAuthority = "unknown_authority",
        /// Nothing shows whether the plan came before the imported results.
        RegistrationNotVerifiable = "registration_not_verifiable",
        /// The analysis was chosen after the run began.
        NotPreregistered = "not_preregistered",
        /// Nobody but the author vouches for when the plan was fixed.
        SealedByAuthor = "sealed_by_author",
        /// The targets and the hidden tests are left out of this copy.
        TargetsWithheld = "targets_withheld",
        /// These are chosen episodes of a run.
        Disclosure = "disclosure",
        /// This is one part of a study.
        Shard = "shard",
        /// How many other runs of the study the reader's registry lists.
        Siblings = "siblings",
        /// A notary has signed for the calls, which went to these providers.
        Notarized = "notarized",
        /// The notary saw replies that the run didn't use, or the same request of one cell was answered again.
        RepliesLost = "replies_lost",
        /// How many other runs of the study or the client the notary knew.
        NotarySiblings = "notary_siblings",
        /// The run claims a notary, but no receipts can vouch for some of its replies.
        NoReceipts = "no_receipts",
        /// The notary's key is the author's own.
        OwnNotary = "own_notary",
        /// The reader asked for receipts, and the run claims no notary.
        NotNotarized = "not_notarized",
        /// The reader doesn't trust the notary's key.
        UnknownNotary = "unknown_notary",
        /// The reader doesn't trust the key.
        UnknownSigner = "unknown_signer",
    }
}

impl StampCode {
    /// Whether it says that nobody whom the reader trusts vouches for something.
    pub fn is_distrust(self) -> bool {
        use StampCode::*;
        matches!(self, UnknownSigner | UnknownAuthority | NoReceipts | OwnNotary | NotNotarized | UnknownNotary)
    }

    /// Whether it is about a notary.
    pub fn is_of_provenance(self) -> bool {
        use StampCode::*;
        matches!(self, Notarized | RepliesLost | NotarySiblings | NoReceipts | OwnNotary | NotNotarized | UnknownNotary)
    }

    /// A few words, for where a message doesn't fit.
    pub fn label(self) -> &'static str {
        match self {
            Self::ScriptedReplies => "scripted replies",
            Self::TasksLeftOut => "tasks left out",
            Self::Trial => "trial",
            Self::RecordedReplies => "recorded replies",
            Self::CustomBackend => "replies from the author's code",
            Self::UncheckedScores => "scores not recomputed",
            Self::ModelLabelled => "model-labelled",
            Self::UncheckedJudge => "judge not checked against people",
            Self::UncorrectedJudge => "has uncorrected judged results",
            Self::PeopleLabelled => "sample labelled by declared people",
            Self::SampleOnTrust => "sample random by the author's word",
            Self::Amended => "plan amended",
            Self::MixedScorers => "mixed scorers",
            Self::RevisionWaived => "code change waived",
            Self::ModelWaived => "model change waived",
            Self::ModelChanged => "model changed",
            Self::Masked => "secrets masked",
            Self::TestsChanged => "changes to tests undone",
            Self::OverBudget => "over budget",
            Self::SeveralHosts => "several hosts",
            Self::DeclaredMeanings => "errors explained by the author",
            Self::Errata => "has errata",
            Self::MissingCells => "cells missing",
            Self::Imported => "imported",
            Self::FlawedLogs => "logs have flaws",
            Self::OtherReducer => "epochs averaged, unlike in the log",
            Self::Observed => "outside agent",
            Self::NoCalls => "no call recorded",
            Self::Unpriced => "cost incomplete",
            Self::Forked => "forked",
            Self::Rescored => "rescored",
            Self::Reused => "cells reused",
            Self::Timestamped => "registration timestamped",
            Self::UnknownAuthority => "timestamp not checked",
            Self::RegistrationNotVerifiable => "registration not verifiable",
            Self::NotPreregistered => "not preregistered",
            Self::SealedByAuthor => "plan sealed by the author only",
            Self::TargetsWithheld => "targets withheld",
            Self::Disclosure => "chosen episodes only",
            Self::Shard => "one shard only",
            Self::Siblings => "runs counted in a registry",
            Self::Notarized => "notarized",
            Self::RepliesLost => "replies lost or drawn again",
            Self::NotarySiblings => "has siblings at its notary",
            Self::NoReceipts => "receipts lacking",
            Self::OwnNotary => "its own notary",
            Self::NotNotarized => "not notarized",
            Self::UnknownNotary => "unknown notary",
            Self::UnknownSigner => "unknown signer",
        }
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
    /// A stamp with these words.
    pub fn new(code: StampCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// A few words, for where the message doesn't fit. A count of siblings is kept, since it may be 0 or 100.
    pub fn label(&self) -> &str {
        match self.code {
            StampCode::Siblings | StampCode::NotarySiblings => self.message.split(';').next().unwrap_or_default(),
            code => code.label(),
        }
    }

    /// The stamp of a model that has had more than one host.
    pub fn of_hosts<'a>(model: &str, hosts: impl Iterator<Item = &'a str>) -> Option<Self> {
        let hosts: std::collections::BTreeSet<_> = hosts.collect();
        let message = || format!("the model `{model}` was served by {} hosts: {}", hosts.len(), text::list(&hosts));
        (hosts.len() > 1).then(|| Self::new(StampCode::SeveralHosts, message()))
    }

    /// Says that no person has checked these judged scores, if there are any.
    pub fn of_unchecked_judges(scores: Vec<&str>) -> Option<Self> {
        let message = "not checked against people's labels, so their intervals ignore the judge's own errors";
        (!scores.is_empty()).then(|| Self::new(StampCode::UncheckedJudge, format!("{message}: {}", text::list(scores))))
    }

    /// Says that faults of the run's rules may have touched it.
    pub fn of_possible_errata() -> Self {
        let message =
            "this run follows rules version 1, which has faults; `audit verify` names any cells that they touch";
        Self::new(StampCode::Errata, message)
    }

    /// Says that the run is only this shard of its study.
    pub fn of_shard(shard: Shard) -> Self {
        Self::new(StampCode::Shard, format!("shard {shard}, which is only a part of its study"))
    }

    /// Says that the targets are left out of this copy.
    pub fn withheld(plan: &Plan) -> Self {
        let scores = text::list(plan.score_names());
        Self::new(
            StampCode::TargetsWithheld,
            format!("targets and hidden tests are withheld, so these scores can't be checked again: {scores}"),
        )
    }

    /// What goes with logs, be they imported or not.
    pub fn of_samples(samples: &Samples) -> Vec<Self> {
        let scripted: IndexSet<_> = samples.logs.iter().filter(|log| log.scripted).map(|log| &log.model).collect();
        let flaws: IndexSet<_> = samples.audit.findings.iter().map(|finding| finding.code.as_str()).collect();
        let reducers: IndexSet<_> =
            samples.logs.iter().flat_map(|log| &log.reducers).map(|it| it.reducer.as_str()).collect();
        let stamp = |code, words: &str, names: Vec<&str>| {
            (!names.is_empty()).then(|| Self::new(code, format!("{words}: {}", text::list(names))))
        };
        let scripted = stamp(StampCode::ScriptedReplies, SCRIPTED, scripted.iter().map(|it| it.as_str()).collect());
        scripted
            .into_iter()
            .chain(Self::of_unchecked_judges(samples.judged_scores()).filter(|_| samples.rules != Rules::V1))
            .chain(stamp(StampCode::FlawedLogs, "the audit of the logs found", Vec::from_iter(flaws)))
            .chain(stamp(
                StampCode::OtherReducer,
                "a task's epochs are averaged here, and the log's figures take",
                Vec::from_iter(reducers),
            ))
            .collect()
    }

    /// Says how the plan was registered. `vouched` is whether the reader's roots vouch for its timestamp.
    pub fn of_registration(registration: Option<&Registered>, vouched: bool) -> Self {
        match (registration.and_then(Registered::time), vouched) {
            (None, _) => Self::new(
                StampCode::SealedByAuthor,
                "the plan was sealed by the author only, with no third party's timestamp",
            ),
            (Some(time), true) => {
                Self::new(StampCode::Timestamped, format!("the plan was timestamped by a third party at {time}"))
            }
            (Some(time), false) => Self::new(
                StampCode::UnknownAuthority,
                format!("the plan has a timestamp of {time}, whose authority is not checked"),
            ),
        }
    }

    /// Says that the reader doesn't know this key.
    pub fn unknown_signer(key: PublicKey) -> Self {
        Self::new(StampCode::UnknownSigner, format!("sealed by a key that you don't trust yet: {}", key.fingerprint()))
    }

    /// Replaces what `stamps` say of the registration.
    pub fn unregister(stamps: &mut Vec<Self>, why: &str) {
        use StampCode::*;
        let replaced = [SealedByAuthor, Timestamped, UnknownAuthority, RegistrationNotVerifiable, NotPreregistered];
        stamps.retain(|stamp| !replaced.contains(&stamp.code));
        stamps.insert(0, Self::new(NotPreregistered, format!("not preregistered: {why}")));
    }

    /// Says that the run went on with other code, for this reason.
    pub fn waiver(revision: &Revision, reason: &str) -> Self {
        let message = format!("went on with other code, {revision}: {}", text::shorten(reason, 500));
        Self { code: StampCode::RevisionWaived, message }
    }

    /// The stamps that follow from a plan alone.
    pub fn of_plan(plan: &Plan) -> Vec<Self> {
        let mut stamps = Vec::new();
        let mut stamp = |code, words: &str, names: &dyn Fn(&Setup) -> Vec<String>| {
            let names: IndexSet<_> = plan.setups.iter().flat_map(|setup| names(setup)).collect();
            stamps
                .extend((!names.is_empty()).then(|| Self { code, message: format!("{words}: {}", text::list(names)) }));
        };
        let model = |from: fn(&ModelSource) -> bool| {
            move |setup: &Setup| {
                setup.models().filter(|model| from(&model.source)).map(|model| model.name.clone()).collect()
            }
        };
        stamp(StampCode::ScriptedReplies, SCRIPTED, &model(ModelSource::is_scripted));
        stamp(
            StampCode::RecordedReplies,
            "replies recorded in an earlier run",
            &model(|source| matches!(source, ModelSource::Recorded { .. })),
        );
        stamp(
            StampCode::CustomBackend,
            "replies from the author's own code",
            &model(|source| *source == ModelSource::Custom),
        );
        let scores = |from: fn(&ScorerKind) -> bool| {
            move |setup: &Setup| {
                let is_recording = setup.agent.as_ref().is_some_and(|agent| agent.recording);
                let scorers = setup.scorers.iter().filter(|scorer| from(&scorer.kind) && !is_recording);
                scorers.flat_map(|scorer| scorer.columns()).cloned().collect()
            }
        };
        let unchecked = scores(|kind| {
            matches!(kind, ScorerKind::Custom | ScorerKind::Command(_) | ScorerKind::Reported | ScorerKind::Reward)
        });
        stamp(StampCode::UncheckedScores, "scores from a program that verification doesn't run again", &unchecked);
        stamp(StampCode::ModelLabelled, "model-labelled scores", &scores(ScorerKind::is_judged));
        // The outputs of rules version 1 stay as the first release wrote them.
        stamps.extend(Self::of_unchecked_judges(plan.judged_scores()).filter(|_| plan.study.rules != Rules::V1));
        stamps.extend(plan.study.scan.as_ref().map(|scan| {
            let message = format!("model-labelled flags: `{}`, of run {}", scan.name, scan.run);
            Self::new(StampCode::ModelLabelled, message)
        }));
        let meanings = plan.study.meanings.0.iter().map(|(phrase, meaning)| {
            format!("`{}` as {}", text::shorten(phrase, 80), json::plain(&json::to_value(meaning)))
        });
        let declared = Vec::from_iter(meanings).join(", ");
        let message = format!("the author has declared what unknown responses mean: {declared}");
        stamps.extend((!declared.is_empty()).then(|| Self::new(StampCode::DeclaredMeanings, message)));
        if let Some(trial) = &plan.study.tasks.trial {
            let all = text::count(trial.of_tasks, "task");
            let message =
                format!("a trial of {} of the study's {all}, which were not drawn at random", plan.tasks().count());
            stamps.push(Self::new(StampCode::Trial, message));
        }
        let left_out = &plan.study.tasks.left_out;
        if !left_out.is_empty() {
            let count = text::count(left_out.len(), "task");
            let message = format!("without {count} that can't be run: {}", text::list(left_out.keys()));
            stamps.push(Self::new(StampCode::TasksLeftOut, message));
        }
        let observed = "an outside program made the decisions; any call that it made around the proxy is not seen";
        stamps.extend(plan.is_observed().then(|| Self::new(StampCode::Observed, observed)));
        stamps
    }
}
