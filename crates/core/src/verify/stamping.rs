//! Which stamps a run gets for what its journals hold.

use super::{CellResult, Contents, Erratum, Stamp, StampCode, VerifiedRun, shards::other_code};
use crate::{
    plan::{Fork, Plan, Rules},
    text,
};

impl Stamp {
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
        Self::reuse(&mut stamps, &contents.plan, &contents.reused);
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

    fn of_errata(errata: &[Erratum]) -> Option<Self> {
        let counts = errata.iter().map(|it| format!("{} in {}", it.code, it.extent()));
        let message =
            format!("errata: rules version 1 has faults that touch this run: {}", Vec::from_iter(counts).join(", "));
        (!errata.is_empty()).then(|| Self::new(StampCode::Errata, message))
    }

    /// Says how many other runs of the study a registry lists, and how many of those are not closed.
    pub fn siblings(others: usize, unclosed: usize, run: &VerifiedRun) -> Self {
        let resumed = run.with_sources().iter().any(|(_, run)| run.contents.log.starts.len() > 1);
        let mut message = format!("the registry lists {} of this study or plan", text::count(others, "other run"));
        message.extend((unclosed > 0).then(|| format!(", {unclosed} of them never closed")));
        message.extend(resumed.then_some("; this one was resumed, and the registry sees no copy made in a pause"));
        Self::new(StampCode::Siblings, message)
    }

    /// Adds what goes with a run that builds on `source`, whose own caveats stay.
    pub fn derive(stamps: &mut Vec<Self>, plan: &Plan, source: Option<&super::Source>) {
        let Some(source) = source else { return };
        let run = &source.run;
        let outdated = [
            StampCode::UncheckedScores,
            StampCode::ModelLabelled,
            StampCode::UncheckedJudge,
            StampCode::MixedScorers,
            StampCode::Errata,
            StampCode::UnknownSigner,
        ];
        let lasts = |code: StampCode| !outdated.contains(&code) && !code.is_of_provenance();
        let kept = run.stamps().iter().filter(|stamp| lasts(stamp.code) && !stamps.contains(stamp));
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
}
