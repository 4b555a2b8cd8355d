//! The caveats that go with every output of a run.

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::Serialize;

use super::{CellResult, Contents, Erratum, VerifiedRun, shards::other_code};
use crate::{
    event::Revision,
    imported::Samples,
    journal::PublicKey,
    json,
    plan::{Fork, ModelSource, Plan, Rules, ScorerKind, Setup, Shard},
    registration::Registered,
    text, words,
};

const SCRIPTED: &str = "scripted replies, not a model's";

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
        /// The reader doesn't trust the key.
        UnknownSigner = "unknown_signer",
    }
}

impl StampCode {
    /// Whether it says that the reader lacks a key or a root.
    pub fn is_distrust(self) -> bool {
        matches!(self, Self::UnknownSigner | Self::UnknownAuthority)
    }

    /// A few words, for where a message doesn't fit.
    pub fn label(self) -> &'static str {
        match self {
            Self::ScriptedReplies => "scripted replies",
            Self::RecordedReplies => "recorded replies",
            Self::CustomBackend => "replies from the author's code",
            Self::UncheckedScores => "scores not recomputed",
            Self::ModelLabelled => "model-labelled",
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
            Self::Timestamped => "registration timestamped",
            Self::UnknownAuthority => "timestamp not checked",
            Self::RegistrationNotVerifiable => "registration not verifiable",
            Self::NotPreregistered => "not preregistered",
            Self::SealedByAuthor => "plan sealed by the author only",
            Self::TargetsWithheld => "targets withheld",
            Self::Disclosure => "chosen episodes only",
            Self::Shard => "one shard only",
            Self::Siblings => "runs counted in a registry",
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

    /// All but that of the signer. `vouched` says that the reader trusts the authority of any timestamp.
    pub(super) fn of_run(contents: &Contents, vouched: bool) -> Vec<Self> {
        let mut stamps = Self::of_plan(&contents.plan);
        stamps.extend(contents.log.created.shard.map(Self::of_shard));
        stamps.extend(contents.logs().flat_map(|log| &log.amendments).map(|(_, amended)| {
            let known = text::count(amended.outcomes, "outcome");
            let reason = text::shorten(&amended.reason, 500);
            let again = if amended.rescores { ", and all were scored again" } else { "" };
            Self { code: StampCode::Amended, message: format!("the plan was amended after {known}{again}: {reason}") }
        }));
        let outdated = contents.each_attempt().filter(|(cell, attempt)| {
            attempt.status.is_some_and(|status| status.is_scored())
                && !attempt.superseded
                && attempt.began.as_ref().is_some_and(|began| began.1.setup.scorers != cell.setup.scorers)
        });
        if let cells @ 1.. = outdated.count() as u64 {
            let message =
                format!("scores from before an amendment changed the scorers: {}", text::count(cells, "cell"));
            stamps.push(Self { code: StampCode::MixedScorers, message });
        }
        stamps.extend(
            contents.logs().flat_map(|log| &log.waivers).map(|(revision, reason)| Self::waiver(revision, reason)),
        );
        for reason in contents.log.merged.iter().flat_map(|(_, merged)| &merged.waiver) {
            stamps.extend(other_code(&contents.shards).map(|(_, [_, revision])| Self::waiver(revision, reason)));
        }
        stamps.dedup();
        let originals = contents.imported_logs().map(|logs| match &logs.originals[..] {
            [only] => only.path.clone(),
            files => format!("{} of {}", text::count(files.len(), "file"), logs.samples.format),
        });
        if let Some(name) = contents.log.imported.as_ref().map(|(_, imported)| imported.name.clone()).or(originals) {
            let name = text::shorten(&name, 200);
            let message = format!("imported from {name}; all that is shown is that it has not changed since");
            stamps.push(Self::new(StampCode::Imported, message));
            stamps.extend(contents.samples().into_iter().flat_map(Self::of_samples));
            let message = "the registration is not verifiable here: the results may have existed before the plan";
            stamps.push(Self::new(StampCode::RegistrationNotVerifiable, message));
        } else {
            let mut stamp = Self::of_registration(contents.registration.as_ref(), vouched);
            if contents.registration.is_none() && contents.shards.iter().any(|shard| shard.registration().is_some()) {
                stamp.message += "; a registration counts only if all shards have the same one, and they don't";
            }
            stamps.push(stamp);
        }
        if contents.analysis_changed {
            Self::unregister(&mut stamps, "an amendment changed the analysis");
        }
        let ended = || contents.cells().filter(CellResult::is_scored).filter_map(|result| result.episode());
        if contents.plan.is_observed() && ended().any(|episode| episode.requests.calls == 0) {
            stamps.push(Self::new(StampCode::NoCalls, "the program made NO CALL to a model through the proxy"));
        }
        let unpriced: u64 = contents.each_attempt().map(|(_, attempt)| attempt.episode.requests.unpriced).sum();
        if unpriced > 0 && contents.usage().cost_nanos > 0 {
            let calls = text::count(unpriced, "call");
            stamps.push(Self::new(
                StampCode::Unpriced,
                format!("the cost leaves out {calls} to a model without a price"),
            ));
        }
        // Version 1 has an erratum for this.
        if contents.log.created.rules != Rules::V1 {
            let mut hosts = Vec::from_iter(contents.hosts());
            hosts.sort_by_key(|(model, _)| *model);
            stamps.extend(hosts.into_iter().filter_map(|(model, hosts)| Self::of_hosts(model, hosts.into_iter())));
        }
        stamps.extend(contents.disturbances());
        Self::derive(&mut stamps, &contents.plan, contents.source.as_ref());
        stamps.retain(|stamp| ![StampCode::TargetsWithheld, StampCode::Errata].contains(&stamp.code));
        stamps.extend(Self::of_errata(&contents.errata()));
        stamps.extend(contents.targets.are_withheld().then(|| Self::withheld(&contents.plan)));
        if let Some(cells) = contents.log.undisclosed {
            stamps.retain(|stamp| stamp.code != StampCode::SealedByAuthor);
            let plans = contents.each_attempt().filter_map(|(_, attempt)| Some(attempt.began.as_ref()?.0));
            let amended = Self::new(StampCode::Amended, "the plan was amended before some of these episodes");
            stamps.extend({ plans }.any(|plan| plan != contents.log.created.plan).then_some(amended));
            let message = format!("a disclosure of chosen episodes, with {} withheld", text::count(cells, "cell"));
            stamps.insert(0, Self::new(StampCode::Disclosure, message));
        }
        stamps
    }

    /// The stamp of a model that has had more than one host.
    pub fn of_hosts<'a>(model: &str, hosts: impl Iterator<Item = &'a str>) -> Option<Self> {
        let hosts: std::collections::BTreeSet<_> = hosts.collect();
        let message = || format!("the model `{model}` was served by {} hosts: {}", hosts.len(), text::list(&hosts));
        (hosts.len() > 1).then(|| Self::new(StampCode::SeveralHosts, message()))
    }

    fn of_errata(errata: &[Erratum]) -> Option<Self> {
        let counts = errata.iter().map(|it| format!("{} in {}", it.code, it.extent()));
        let message =
            format!("errata: rules version 1 has faults that touch this run: {}", Vec::from_iter(counts).join(", "));
        (!errata.is_empty()).then(|| Self::new(StampCode::Errata, message))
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

    /// Says how many other runs of the study a registry lists, and how many of those are not closed.
    pub fn siblings(others: usize, unclosed: usize, run: &VerifiedRun) -> Self {
        let resumed = run.with_sources().iter().any(|(_, run)| run.contents.log.starts.len() > 1);
        let mut message = format!("the registry lists {} of this study or plan", text::count(others, "other run"));
        message.extend((unclosed > 0).then(|| format!(", {unclosed} of them never closed")));
        message.extend(resumed.then_some("; this one was resumed, and the registry sees no copy made in a pause"));
        Self::new(StampCode::Siblings, message)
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
            .chain(stamp(StampCode::FlawedLogs, "the audit of the logs found", Vec::from_iter(flaws)))
            .chain(stamp(
                StampCode::OtherReducer,
                "a task's epochs are averaged here, and the log's figures take",
                Vec::from_iter(reducers),
            ))
            .collect()
    }

    /// Adds what goes with a run that builds on `source`, whose own caveats stay.
    pub fn derive(stamps: &mut Vec<Self>, plan: &Plan, source: Option<&super::Source>) {
        let Some(source) = source else { return };
        let run = &source.run;
        let outdated = [
            StampCode::UncheckedScores,
            StampCode::ModelLabelled,
            StampCode::MixedScorers,
            StampCode::Errata,
            StampCode::UnknownSigner,
        ];
        let kept = run.stamps().iter().filter(|stamp| !outdated.contains(&stamp.code) && !stamps.contains(stamp));
        stamps.extend(kept.cloned().collect::<Vec<_>>());
        let (why, own) = match plan.fork() {
            Some(Fork { cell, at, .. }) => (
                "it is a fork",
                Self::new(StampCode::Forked, format!("forked at event {at} of cell {cell} in run {}", run.id())),
            ),
            None => (
                "it is a rescore",
                Self::new(StampCode::Rescored, format!("the outcomes of run {}, scored again", run.id())),
            ),
        };
        stamps.push(own);
        stamps.extend(Self::of_errata(&source.errata_left_to(plan)));
        Self::unregister(stamps, why);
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
        let unchecked =
            scores(|kind| matches!(kind, ScorerKind::Custom | ScorerKind::Command(_) | ScorerKind::Reported));
        stamp(StampCode::UncheckedScores, "scores from a program that verification doesn't run again", &unchecked);
        stamp(StampCode::ModelLabelled, "model-labelled scores", &scores(|kind| matches!(kind, ScorerKind::Judge(_))));
        let meanings = plan.study.meanings.0.iter().map(|(phrase, meaning)| {
            format!("`{}` as {}", text::shorten(phrase, 80), json::plain(&json::to_value(meaning)))
        });
        let declared = Vec::from_iter(meanings).join(", ");
        let message = format!("the author has declared what unknown responses mean: {declared}");
        stamps.extend((!declared.is_empty()).then(|| Self::new(StampCode::DeclaredMeanings, message)));
        let observed = "an outside program made the decisions; any call that it made around the proxy is not seen";
        stamps.extend(plan.is_observed().then(|| Self::new(StampCode::Observed, observed)));
        stamps
    }
}
