//! A shard's part of its plan, and the shards of a merged run.

use std::collections::HashSet;

use rayon::prelude::*;

use super::{Contents, Finding, FindingCode, Tally, VerifiedRun, Within, cells::Version, run_log::RunLog, source};
use crate::{
    Result,
    event::{Merged, MergedShard, Revision},
    journal::{evidence::Evidence, layout},
    plan::Shard,
};

/// Leaves each of a shard's plans with that shard's cells. Tells whether it could.
pub fn narrow(versions: &mut [Version], log: &RunLog, tally: &mut Tally) -> bool {
    let Some(shard) = log.created.shard else { return true };
    for version in versions.iter_mut().filter(|version| !version.is_part) {
        if let Some(cause) = shard.why_it_cannot_split(&version.plan) {
            tally.stop(Finding::new(FindingCode::RunOutOfOrder, layout::RUN_JOURNAL, Some(0), cause));
            return false;
        }
        version.plan = version.plan.part(Some(shard));
    }
    for (pair, (seq, _)) in versions.windows(2).zip(&log.amendments) {
        let message = "an amendment of a shard changed more than `max_attempts` and `meanings`";
        let finding = || Finding::new(FindingCode::ForbiddenAmendment, layout::RUN_JOURNAL, Some(*seq), message);
        tally.findings.extend((!pair[0].plan.has_only_attempts_changed_in(&pair[1].plan)).then(finding));
    }
    let finding = Finding::new(
        FindingCode::Shard,
        layout::RUN_JOURNAL,
        Some(0),
        format!("this is only shard {shard} of its study"),
    );
    tally.findings.push(finding.hint("`audit merge` joins the shards"));
    true
}

/// Verifies each shard of a merged run against its own signer. Gives them if they are all of `whole`, and each once.
pub fn check(
    evidence: &Evidence,
    (log, (seq, merged)): (&RunLog, &(u64, Merged)),
    whole: &Version,
    within: Within,
    tally: &mut Tally,
) -> Result<Option<Vec<VerifiedRun>>> {
    let named = HashSet::from_iter(merged.shards.iter().map(|it| layout::source(it.run)));
    let count = merged.shards.len();
    source::refuse_others(evidence, &named, tally);
    let repeated = (named.len() < count).then(|| "a shard is listed twice".to_owned());
    if let Some(cause) = repeated.or(Shard { index: 1, count: count as u32 }.why_it_cannot_split(&whole.plan)) {
        tally.stop(Finding::new(FindingCode::BadSource, layout::RUN_JOURNAL, Some(*seq), cause));
        return Ok(None);
    }
    let checked = merged.shards.par_iter().enumerate().map(|(n, &MergedShard { run, root })| {
        let mut own = Tally::default();
        let found = source::embedded(evidence, (run, root), Within { known: Some(whole), ..within }, &mut own)?;
        let found = found.and_then(|(found, [events, episodes])| {
            own.events = events;
            own.episodes = episodes;
            let place = Shard { index: n as u32 + 1, count: count as u32 };
            let Some(cause) = why_not_this_shard(&found.contents, place, log, within) else { return Some(found) };
            own.stop(Finding::new(FindingCode::BadSource, layout::source(run), None, cause));
            None
        });
        Ok((found, own))
    });
    let (shards, tallies): (Vec<_>, Vec<_>) = checked.collect::<Result<Vec<_>>>()?.into_iter().unzip();
    tallies.into_iter().for_each(|own| tally.merge(own));
    let Some(shards) = shards.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
    tally.findings.extend(differences(&shards, merged));
    Ok(Some(shards))
}

/// Why a run is not the shard at this place of the run of `log`, if it isn't.
fn why_not_this_shard(shard: &Contents, place: Shard, log: &RunLog, within: Within) -> Option<String> {
    let theirs = &shard.log.created;
    let ours = &log.created;
    let cause = match () {
        _ if theirs.plan != ours.plan => "it has another plan",
        _ if theirs.shard != Some(place) => "it is another part of the plan",
        _ if !shard.log.is_final() => "it is not closed",
        _ if ours.registration.is_some() && theirs.registration != ours.registration => "it lacks the registration",
        _ if shard.targets.are_withheld() != within.withheld => "it withholds its targets",
        _ => return None,
    };
    Some(format!("this can't be shard {place}: {cause}"))
}

/// The code and the models must be the same in all shards, as they must in all starts of one run.
fn differences(shards: &[VerifiedRun], merged: &Merged) -> Vec<Finding> {
    let about =
        |shard: &VerifiedRun, code, message: String| Finding::new(code, layout::source(shard.id()), None, message);
    let code = other_code(shards).next().filter(|_| merged.waiver.is_none()).map(|(shard, [first, other])| {
        about(shard, FindingCode::ChangedCode, "this shard began with other code, and there is no waiver".into())
            .comparing(first, other)
    });
    let mut held = shards.iter().filter_map(|shard| Some((shard, shard.preflight()?)));
    let drift = held.next().and_then(|(_, first)| {
        held.find_map(|(shard, found)| {
            Some(about(shard, FindingCode::Drift, format!("between the shards, {}", found.drift_from(first)?)))
        })
    });
    code.into_iter().chain(drift).collect()
}

/// Each shard that began with other code than the first one did, with the first one's and its own.
pub fn other_code(shards: &[VerifiedRun]) -> impl Iterator<Item = (&VerifiedRun, [&Revision; 2])> {
    let began = shards.iter().filter_map(|shard| Some((shard, &shard.starts().next()?.revision)));
    let first = began.clone().next();
    began.filter_map(move |(shard, own)| {
        first.filter(|(_, first)| *first != own).map(|(_, first)| (shard, [first, own]))
    })
}
