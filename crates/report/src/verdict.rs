//! The verdicts of `verify` and `replay`.

use super::{
    sections, stamps,
    table::{align, flat, row},
    usage,
};
use sealrun_analysis::replay::Replay;
use sealrun_core::{
    event::Origin,
    notary::OtherRun,
    text::{self, count},
    verify::{Erratum, Finding, Property, RegistrationReport, RegistryReport, Report, StampCode, Verdict},
};

/// More than this is left to `--json`.
const MAX_FINDINGS: usize = 20;

/// One verdict for each property, and then each finding.
pub fn verification(report: &Report) -> String {
    let is_whole = report.stamps.iter().all(|stamp| stamp.code != StampCode::Disclosure);
    let name = report
        .study
        .as_ref()
        .filter(|_| is_whole)
        .map(|name| format!(" of the study `{}`", flat(name)))
        .unwrap_or_default();
    let title = report.run.map(|run| format!("Run {run}{name}")).unwrap_or_default();
    let rows = report
        .verdicts
        .each()
        .map(|(property, verdict)| row![format!("  {property}"), verdict, detail(report, property, verdict)]);
    let audit = report.audit.as_ref().map(super::audit).unwrap_or_default();
    let rows = align(&rows.collect::<Vec<_>>());
    sections([
        title,
        rows,
        findings(&report.findings),
        errata(&report.errata),
        audit,
        report.registry.as_ref().map(registry).unwrap_or_default(),
        report.provenance.as_ref().map(|found| notary_siblings(&found.siblings)).unwrap_or_default(),
        stamps(&report.stamps),
        conclusion(report),
    ])
}

fn errata(errata: &[Erratum]) -> String {
    let rows = errata.iter().map(|erratum| {
        let code = erratum.code;
        let way_out = if code.is_rescorable() { "`audit rescore` corrects it" } else { "it needs a new run" };
        row![format!("  {code}"), erratum.extent(), format!("{}; {way_out}", code.description())]
    });
    let title = "ERRATA. The evidence is as its rules made it, but those rules had faults. `--json` names the cells.";
    if errata.is_empty() { String::new() } else { format!("{title}\n{}", align(&rows.collect::<Vec<_>>())) }
}

fn registry(found: &RegistryReport) -> String {
    let [started, closed] =
        [found.started, found.closed].map(|seq| seq.map_or("not there".into(), |seq| format!("entry {seq}")));
    let registrations = count(found.registrations, "registration");
    let title =
        format!("In the registry, its start is {started}, and its close {closed}. Its study has {registrations}.");
    let rows = found.siblings.iter().map(|it| {
        let end = it.root.map_or("NEVER CLOSED".into(), |root| format!("closed at {root:.16}"));
        row![
            format!("  sibling {}", it.run),
            it.at,
            if it.same_plan { "same plan" } else { "other plan" },
            end,
            it.signer
        ]
    });
    format!("{title}\n{}", align(&rows.collect::<Vec<_>>()))
}

/// The other runs that a notary knows of a run's study or client.
pub fn notary_siblings(siblings: &[OtherRun]) -> String {
    let rows = siblings.iter().take(MAX_FINDINGS).map(|it| {
        let end = it.root.map_or("NOT CLOSED".into(), |root| format!("closed at {root:.16}"));
        let shares = Vec::from_iter(it.shares.iter().map(|kind| kind.as_str())).join(", ");
        row![format!("  {}", it.run), flat(&it.time), flat(&it.client), end, format!("same {shares}")]
    });
    let mut lines = vec!["Siblings at the notary:".to_owned(), align(&rows.collect::<Vec<_>>())];
    lines.extend((siblings.len() > MAX_FINDINGS).then(|| format!("  … and {} more", siblings.len() - MAX_FINDINGS)));
    if siblings.is_empty() { String::new() } else { lines.join("\n") }
}

/// What a verdict rests on.
pub fn detail(report: &Report, property: Property, verdict: Verdict) -> String {
    let imported = report.origin == Some(Origin::Imported);
    let found = report.findings.iter().filter(|finding| finding.property == property).count();
    match (property, verdict) {
        _ if found > 0 => count(found, "finding"),
        (_, Verdict::Unproved | Verdict::Fails) => "not all of the evidence could be checked".into(),
        (Property::Integrity, _) if imported => {
            let made = if report.audit.is_some() { "the events that follow from them" } else { "their rows" };
            format!("the original bytes and {made}, unchanged since the import")
        }
        (_, Verdict::NotApplicable) if imported => "an import doesn't claim it".into(),
        (Property::Integrity, _) => {
            format!(
                "{} in {} and run.jsonl, unchanged",
                count(report.events, "event"),
                count(report.episodes, "episode")
            )
        }
        (Property::Signer, _) => report.signer.as_ref().map(|signer| signer.fingerprint.clone()).unwrap_or_default(),
        (Property::Completeness, _) => format!("{} of {} scored", report.scored, count(report.cells, "cell")),
        (Property::Accounting, _) => usage(&report.usage),
        (Property::Replay, Verdict::NotApplicable) => {
            "an outside program made the decisions; `audit replay` can run it again".into()
        }
        (Property::Replay, _) if report.stamps.iter().any(|stamp| stamp.code == StampCode::TargetsWithheld) => {
            "every request and decision follows from its inputs; scores are taken as recorded".into()
        }
        (Property::Replay, _) => "every request, decision and built-in score follows from its inputs".into(),
        (Property::Provenance, _) => match &report.provenance {
            Some(found) => format!("the journals agree with the receipts for {}", count(found.calls, "call")),
            None => "the run claims no notary".into(),
        },
        (Property::Registration, _) => match &report.registration {
            Some(RegistrationReport { timestamp: Some(time), .. }) => {
                format!("the plan existed at {time}, before these journals")
            }
            Some(RegistrationReport { fingerprint, .. }) => format!("signed by {fingerprint}, with no timestamp"),
            None => "the run claims none".into(),
        },
    }
}

fn conclusion(report: &Report) -> String {
    match (report.verdicts.overall(), report.root) {
        (Verdict::Fails, _) => "FAILED: the evidence is wrong.".into(),
        (Verdict::Holds, Some(root)) => format!("Verified. Evidence root: {root}"),
        _ => "UNPROVED: nothing is wrong, but not everything could be shown.".into(),
    }
}

/// Each divergence with its diff.
pub fn replay(replay: &Replay) -> String {
    let divergences = replay.divergences.iter().map(|divergence| {
        let attempt = divergence
            .attempt
            .map(|attempt| format!(", attempt {attempt}, event {}", divergence.seq))
            .unwrap_or_default();
        let label = flat(&divergence.label);
        let message = flat(&divergence.message);
        let diff = if divergence.diff.is_empty() {
            String::new()
        } else {
            format!("--- recorded\n+++ replayed\n{}", divergence.diff)
        };
        let rules: String =
            divergence.suggestions.iter().map(|rule| format!(" --ignore {}", text::shell_quote(rule))).collect();
        let hint = if rules.is_empty() {
            rules
        } else {
            format!("hint: if that is only text which varies, add{}", flat(&rules))
        };
        format!("Cell {} ({label}){attempt}: {message}\n{diff}{hint}", divergence.cell)
    });
    let ignored = (!replay.ignored.is_empty()).then(|| format!("Ignored: {}\n", flat(&text::list(&replay.ignored))));
    let notes: String = ignored.into_iter().chain(replay.notes.iter().map(|note| format!("Note: {note}\n"))).collect();
    let episodes = count(replay.episodes, "episode");
    let conclusion = match (replay.divergences.len(), replay.verdict) {
        (0, Verdict::Holds) if replay.episodes == 0 => "The evidence holds, and has no episode to replay.".into(),
        (0, Verdict::Holds) => format!("Replayed {episodes} offline, with no divergence."),
        (0, Verdict::Fails) => "FAILED: the evidence is wrong.".into(),
        (0, _) => "UNPROVED: nothing that could be replayed diverged, but not everything could be shown.".into(),
        (n, _) => format!("DIVERGED: {} in {episodes}.", count(n, "divergence")),
    };
    sections(divergences.chain([findings(&replay.findings), notes + &stamps(&replay.stamps), conclusion]))
}

pub fn findings(findings: &[Finding]) -> String {
    let more = findings
        .len()
        .checked_sub(MAX_FINDINGS)
        .filter(|&more| more > 0)
        .map(|more| format!("… and {more} more; `audit verify --json` lists them all."));
    sections(findings.iter().take(MAX_FINDINGS).map(Finding::to_string).chain(more))
}
