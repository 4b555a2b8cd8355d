//! The blobs of a plan and of its targets.

use std::io::BufRead;

use super::{Finding, FindingCode, Tally, Within, cells::Version, journals};
use crate::{
    Result,
    event::RunCreated,
    journal::{Digest, evidence::Evidence, layout, line::Line},
    plan::{MAX_PLAN_BYTES, Plan, Shard, Targets},
    text,
};

const FIRST_LINE_BYTES: u64 = 4 << 10;

/// A plan that was parsed before it was known to be the run's.
#[derive(Debug)]
pub struct ReadAhead {
    hash: Digest,
    plan: Plan,
}

/// The plan that the first line of `run.jsonl` names. What goes wrong is left for the checks to report.
pub fn read_ahead(evidence: &Evidence) -> Option<ReadAhead> {
    let first_line = evidence.read(layout::RUN_JOURNAL, FIRST_LINE_BYTES).ok()??;
    let line = Line::parse(first_line.split(|&byte| byte == b'\n').next()?)?;
    let hash = serde_json::from_slice::<RunCreated>(line.data).ok()?.plan;
    Some(ReadAhead { hash, plan: evidence.stream_blob(hash, MAX_PLAN_BYTES, Plan::read).ok()?.ok()?.ok()? })
}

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
    tally.blobs.insert(hash);
    let plan = match tally.read_ahead.take().filter(|ahead| ahead.hash == hash) {
        Some(ahead) => Some(ahead.plan),
        None => read_blob(evidence, hash, Plan::read, tally)?,
    };
    let Some(plan) = plan else { return Ok(None) };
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
