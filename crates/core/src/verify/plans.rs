//! The blobs of a plan and of its targets.

use std::io::BufRead;

use super::{Finding, FindingCode, Tally, Within, cells::Version, journals};
use crate::{
    Result,
    journal::{Digest, evidence::Evidence, layout},
    plan::{MAX_PLAN_BYTES, Plan, Shard, Targets},
    text,
};

pub fn read(
    evidence: &Evidence,
    (hash, shard): (Digest, Option<Shard>),
    Within { withheld, known, .. }: Within,
    tally: &mut Tally,
) -> Result<Option<Version>> {
    let fits = |known: &&Version| shard.is_none_or(|shard| shard.why_it_cannot_split(&known.plan).is_none());
    if let Some(known) =
        known.filter(|known| known.hash == hash && known.targets.are_withheld() == withheld).filter(fits)
    {
        for blob in [hash].into_iter().chain((!withheld).then_some(known.plan.study.targets)) {
            let Some(()) = read_blob(evidence, blob, |_| Ok(()), tally)? else { return Ok(None) };
        }
        return Ok(Some(Version { hash, plan: known.plan.part(shard), targets: known.targets.clone(), is_part: true }));
    }
    let Some(plan) = read_blob(evidence, hash, Plan::read, tally)? else { return Ok(None) };
    if plan.is_import() {
        return Ok(Some(Version { hash, plan, targets: Targets::default(), is_part: false }));
    }
    let targets = if withheld {
        Some(Targets::withheld())
    } else {
        read_blob(evidence, plan.study.targets, Targets::read, tally)?
    };
    let Some(targets) = targets else { return Ok(None) };
    if let Some(task) = plan.tasks().find(|task| !withheld && targets.get(task.target).is_none()) {
        let message = format!("the targets lack the one of task `{}`", text::shorten(&task.id, 80));
        tally.stop(Finding::new(FindingCode::MalformedPlan, layout::blob(plan.study.targets), None, message));
        return Ok(None);
    }
    if let Some(found) = plan.imbalance() {
        let message = format!("the arm `{}` {}", found.arm, found.problem);
        tally.findings.push(Finding::new(FindingCode::Unbalanced, layout::blob(hash), None, message));
    }
    Ok(Some(Version { hash, plan, targets, is_part: false }))
}

fn read_blob<T>(
    evidence: &Evidence,
    digest: Digest,
    parse: impl FnOnce(&mut dyn BufRead) -> Result<T, (u64, String)>,
    tally: &mut Tally,
) -> Result<Option<T>> {
    tally.blobs.insert(digest);
    let read =
        evidence.stream_blob(digest, MAX_PLAN_BYTES, parse)?.map_err(|flaw| journals::blob_finding(digest, &flaw));
    let malformed = |(line, cause)| Finding::new(FindingCode::MalformedPlan, layout::blob(digest), Some(line), cause);
    Ok(read.and_then(|parsed| parsed.map_err(malformed)).map_err(|finding| tally.stop(finding)).ok())
}
