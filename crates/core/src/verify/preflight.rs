//! The preflights in `run.jsonl`: what their probes spent, and that they found what the plan requires.

use super::{
    Finding, FindingCode, Tally, journals,
    run_log::{LoggedPreflight, Probe, RunLog},
};
use crate::{
    Result,
    event::{Preflight, ProbeFinished, ProbeStarted, Spend},
    journal::{Digest, Payload, evidence::Evidence, layout::RUN_JOURNAL},
    json,
    ledger::Ledger,
    plan::{Limits, Model, Plan},
    wire::{Reader, Reading, Stop},
};

/// Returns what the probes spent. `plans` are the first plan and each amended one.
pub fn check(evidence: &Evidence, log: &RunLog, plans: &[&Plan], tally: &mut Tally) -> Result<Spend> {
    let mut sum = Spend::default();
    for Probe { seq, started, finished } in &log.probes {
        let mut blob = |digest: Digest| {
            tally.blobs.insert(digest);
            let read = evidence.blob(digest, Payload::MAX_BYTES as u64)?;
            Ok::<_, crate::Error>(read.map_err(|flaw| tally.stop(journals::blob_finding(digest, &flaw))).ok())
        };
        blob(started.request)?;
        let Some(ProbeFinished { response, usage, .. }) = finished else {
            sum += started.reserved.unsettled();
            continue;
        };
        sum += *usage;
        let answer = match response {
            Some((status, body)) => blob(*body)?.map(|body| (*status, body)),
            None => None,
        };
        let plan = plans[log.version_at(*seq)];
        let expected = plan.model(&started.model).map(|model| spent(plan, model, started, answer.as_ref(), *usage));
        if expected != Some(*usage) && answer.is_some() == response.is_some() {
            let finding = Finding::new(
                FindingCode::LedgerMismatch,
                RUN_JOURNAL,
                Some(*seq),
                "the probe's usage is not its reply's",
            );
            tally.findings.push(finding.comparing(json::to_value(&expected), json::to_value(usage)));
        }
    }
    for LoggedPreflight { seq, found, drift } in log.preflights.iter().filter(|logged| logged.found.problem.is_none()) {
        let plan = plans[log.version_at(*seq)];
        let unfounded = found.waived && plan.study.analysis.waive.model.is_none();
        let problem =
            drift.clone().or_else(|| unmet(found, plan)).or(unfounded.then(|| "the plan has no waiver".into()));
        let finding = |problem| {
            Finding::new(FindingCode::Drift, RUN_JOURNAL, Some(*seq), format!("the preflight passed, but {problem}"))
        };
        tally.findings.extend(problem.map(finding));
    }
    Ok(sum)
}

/// Without an answer, only the probe itself knows whether its request went out.
fn spent(plan: &Plan, model: &Model, started: &ProbeStarted, answer: Option<&(u16, Vec<u8>)>, claimed: Spend) -> Spend {
    let mut ledger = Ledger::new(Limits::default(), model.price, 1);
    let reader = Reader { meanings: Some(&plan.study.meanings), ..model.api.into() };
    match answer.map(|(status, body)| plan.study.rules.book().read(reader, *status, body)) {
        Some(Reading::Reply(reply)) if matches!(reply.stop, Stop::Interrupted | Stop::Paused) => {
            ledger.leave_unsettled(started.reserved);
        }
        // An overrun is booked too.
        Some(Reading::Reply(reply)) => drop(ledger.settle(started.reserved, reply.usage)),
        Some(Reading::Trouble(failure)) if failure.may_be_billed => ledger.leave_unsettled(started.reserved),
        None if claimed.unsettled_calls > 0 => ledger.leave_unsettled(started.reserved),
        _ => {}
    }
    ledger.totals().usage
}

fn unmet(found: &Preflight, plan: &Plan) -> Option<String> {
    plan.setups
        .iter()
        .flat_map(|setup| plan.called(setup))
        .map(|(model, _)| model)
        .filter(|model| model.source.is_live())
        .find_map(|model| {
            let cause = found
                .models
                .get(&model.name)
                .map_or(Some("it was not probed".into()), |found| model.require.unmet_by(found));
            Some(format!("the model `{}` is not as required: {}", model.name, cause?))
        })
}
