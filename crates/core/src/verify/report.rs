//! The verdicts on a run.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Audit, Contents, Erratum, Expected, Finding, FindingCode, KeyStanding, Property, Stamp, Tally, Verdict,
    provenance::{self, ProvenanceReport},
    registration::distrust,
};
use crate::{
    event::{Origin, RunCreated, Spend},
    journal::{Digest, PublicKey, RunId, layout},
    plan::{Rules, Shard},
};

/// What `audit verify --json` prints.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Report {
    /// Every property that the run claims holds.
    pub ok: bool,
    /// One verdict for each property.
    pub verdicts: Verdicts,
    /// The study's name.
    pub study: Option<String>,
    /// The run's id.
    pub run: Option<RunId>,
    /// The hash of the plan that is in force.
    pub plan: Option<Digest>,
    /// The Merkle root of `run.jsonl`.
    pub root: Option<Digest>,
    /// The key that sealed the run.
    pub signer: Option<SignerReport>,
    /// The version of the rules that it is read by.
    pub rules: Option<Rules>,
    /// Who made its decisions.
    pub origin: Option<Origin>,
    /// Which part of its study it is, if it is a shard.
    pub shard: Option<Shard>,
    /// The registration that it commits to, if that is for its plan.
    pub registration: Option<RegistrationReport>,
    /// Its place in the registry that the reader gave, and its siblings there.
    pub registry: Option<RegistryReport>,
    /// What notaries have signed for it and for the runs within it.
    pub provenance: Option<ProvenanceReport>,
    /// Planned cells; none for a table.
    pub cells: u64,
    /// Cells that `run.jsonl` records as scored.
    pub scored: u64,
    /// Episode journals: one for each attempt.
    pub episodes: u64,
    /// Events in all journals, seals aside.
    pub events: u64,
    /// What all attempts spent, as far as they could be checked.
    pub usage: Spend,
    /// What the preflights' probes spent besides.
    pub preflight_usage: Spend,
    /// All that is wrong or unproved, the wrong first.
    pub findings: Vec<Finding>,
    /// The cells that a corrected fault of its rules has touched. They bear on no verdict.
    pub errata: Vec<Erratum>,
    /// What a reader should know even if all holds.
    pub stamps: Vec<Stamp>,
    /// For imported logs, what they say of themselves against what their rows give. It bears on no verdict.
    pub audit: Option<Audit>,
}

/// One verdict for each [`Property`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Verdicts {
    /// No byte has changed since it was sealed.
    pub integrity: Verdict,
    /// The reader trusts the key that sealed it.
    pub signer: Verdict,
    /// Every planned cell is there and scored, and nothing else is.
    pub completeness: Verdict,
    /// The books follow from the replies, and every limit held.
    pub accounting: Verdict,
    /// Every request, decision and built-in score follows from the recorded inputs.
    pub replay: Verdict,
    /// A registration fixed the plan before the run.
    pub registration: Verdict,
    /// A notary that the reader trusts saw every reply, and the journals have every call that it saw.
    pub provenance: Verdict,
}

impl Verdicts {
    /// Each property with its verdict.
    pub fn each(&self) -> impl Iterator<Item = (Property, Verdict)> + use<> {
        [
            (Property::Integrity, self.integrity),
            (Property::Signer, self.signer),
            (Property::Completeness, self.completeness),
            (Property::Accounting, self.accounting),
            (Property::Replay, self.replay),
            (Property::Registration, self.registration),
            (Property::Provenance, self.provenance),
        ]
        .into_iter()
    }

    pub(super) fn of_mut(&mut self, property: Property) -> &mut Verdict {
        match property {
            Property::Integrity => &mut self.integrity,
            Property::Signer => &mut self.signer,
            Property::Completeness => &mut self.completeness,
            Property::Accounting => &mut self.accounting,
            Property::Replay => &mut self.replay,
            Property::Registration => &mut self.registration,
            Property::Provenance => &mut self.provenance,
        }
    }

    /// The worst of them.
    pub fn overall(&self) -> Verdict {
        self.each().map(|(_, verdict)| verdict).fold(Verdict::Holds, Verdict::max)
    }
}

/// The key that sealed a run.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SignerReport {
    /// The key.
    pub key: PublicKey,
    /// Its fingerprint.
    pub fingerprint: String,
    /// Whether the reader trusts it.
    pub trusted: bool,
}

/// The registration of a run.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct RegistrationReport {
    /// The fingerprint of the key that signed it, which need not be the run's.
    pub fingerprint: String,
    /// The time that an authority gave it, if one did.
    pub timestamp: Option<String>,
    /// One of the reader's roots vouches for that authority.
    pub trusted: bool,
}

impl Report {
    /// Adds what a reader's own expectation has found.
    pub(super) fn add(&mut self, finding: Finding) {
        let verdict = self.verdicts.of_mut(finding.property);
        *verdict = finding.verdict.max(*verdict);
        self.findings.insert(self.findings.partition_point(|known| known.verdict >= finding.verdict), finding);
        self.ok = false;
    }

    pub(super) fn new(
        created: Option<&RunCreated>,
        contents: Option<&Contents>,
        mut tally: Tally,
        expected: Expected,
    ) -> Self {
        let signer = created.map(|&RunCreated { key, .. }| SignerReport {
            key,
            fingerprint: key.fingerprint().to_string(),
            trusted: expected.keys.standing(&key) == KeyStanding::Trusted,
        });
        let registered = contents.and_then(|contents| Some((&contents.log.created, contents.registration.as_ref()?)));
        let doubt = registered.and_then(|(created, registration)| distrust(created, registration, expected.tsa_roots));
        let registration = registered.map(|(_, found)| RegistrationReport {
            fingerprint: found.key().fingerprint().to_string(),
            timestamp: found.time(),
            trusted: found.time().is_some() && doubt.is_none(),
        });
        let mut stamps = contents.map(|contents| Stamp::of_run(contents, doubt.is_none())).unwrap_or_default();
        tally.findings.extend(doubt);
        let asks_for_receipts = !expected.notaries.is_empty();
        let is_notarized = contents.map_or(created.is_some_and(|it| it.notary.is_some()), Contents::claims_a_notary);
        let provenance = contents.filter(|_| is_notarized || asks_for_receipts).and_then(|contents| {
            let assessed = provenance::assess(contents, expected.notaries);
            tally.findings.extend(assessed.findings);
            stamps.extend(assessed.stamps);
            assessed.report
        });
        let mut keys = IndexMap::<_, _>::from_iter(created.map(|created| (created.key, String::new())));
        for (folder, run) in contents.map(Contents::within).unwrap_or_default() {
            keys.entry(run.key()).or_insert(folder);
        }
        for (key, folder) in keys {
            let standing = expected.keys.standing(&key);
            if standing == KeyStanding::Trusted {
                continue;
            }
            let stamp = Stamp::unknown_signer(key);
            let fingerprint = key.fingerprint();
            if standing == KeyStanding::Revoked {
                let message = format!("sealed by a key that you have revoked: {fingerprint}");
                let finding = Finding::new(FindingCode::RevokedSigner, folder + layout::RUN_JOURNAL, Some(0), message);
                tally.findings.push(finding.hint(format!("if that was a mistake: audit key trust {fingerprint}")));
                continue;
            }
            let ask = || {
                format!(
                    "ask the author for their key (`audit key` prints it); if it is this one, \
                     add `--trust {fingerprint}`, or keep it with `audit key trust {fingerprint}`"
                )
            };
            let hint = match standing {
                KeyStanding::Barred(why) => format!("you list this key, but {why}"),
                _ => ask(),
            };
            let finding =
                Finding::new(FindingCode::UnknownSigner, folder + layout::RUN_JOURNAL, Some(0), &stamp.message);
            tally.findings.push(finding.hint(hint));
            stamps.push(stamp);
        }
        tally.findings.sort_by_key(|finding| std::cmp::Reverse(finding.verdict));
        // A property holds only if all the evidence that bears on it was looked at.
        let verdict = |property, checked: bool| {
            let found =
                tally.findings.iter().filter(|finding| finding.property == property).map(|finding| finding.verdict);
            found.fold(if checked { Verdict::Holds } else { Verdict::Unproved }, Verdict::max)
        };
        let listed = contents.is_some_and(|contents| !contents.log.damaged);
        // An import claims only that it is unchanged, and nothing is claimed of an outside program's decisions.
        let origin = created.map_or(Origin::Executed, |created| created.origin);
        let executed = origin != Origin::Imported;
        let claimed =
            |is: bool, verdict| if verdict == Verdict::Holds && !is { Verdict::NotApplicable } else { verdict };
        let verdicts = Verdicts {
            integrity: verdict(Property::Integrity, listed),
            signer: verdict(Property::Signer, signer.is_some()),
            completeness: claimed(executed, verdict(Property::Completeness, !tally.unchecked)),
            accounting: claimed(executed, verdict(Property::Accounting, !tally.unchecked)),
            replay: claimed(origin == Origin::Executed, verdict(Property::Replay, !tally.unchecked)),
            registration: match created.and_then(|created| created.registration) {
                Some(_) => claimed(executed, verdict(Property::Registration, registration.is_some())),
                None => Verdict::NotApplicable,
            },
            provenance: match is_notarized || asks_for_receipts {
                true => verdict(Property::Provenance, !tally.unchecked),
                false => Verdict::NotApplicable,
            },
        };
        Self {
            ok: verdicts.overall() == Verdict::Holds,
            verdicts,
            study: contents.map(|contents| contents.plan.study.name.clone()),
            run: created.map(|created| created.run),
            plan: contents.map(|contents| contents.log.plan()).or(created.map(|created| created.plan)),
            root: contents.map(|contents| contents.log.root),
            signer,
            rules: created.map(|created| created.rules),
            origin: created.map(|created| created.origin),
            shard: created.and_then(|created| created.shard),
            registration,
            registry: None,
            provenance,
            cells: contents.map_or(0, |it| it.log.undisclosed.unwrap_or(0).saturating_add(it.cell_count() as u64)),
            scored: contents.map_or(0, |contents| contents.scored() as u64),
            episodes: tally.episodes,
            events: tally.events,
            usage: contents.map(Contents::usage).unwrap_or_default(),
            preflight_usage: contents.map(|contents| contents.preflight_usage).unwrap_or_default(),
            findings: tally.findings,
            errata: contents.map(Contents::errata).unwrap_or_default(),
            stamps,
            audit: contents.and_then(Contents::samples).map(|samples| samples.audit.clone()),
        }
    }
}

/// What a registry says of a run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct RegistryReport {
    /// How many entries it has.
    pub entries: u64,
    /// The entry of the run's start, from 0; for a merged run, of its shards' first.
    pub started: Option<u64>,
    /// That of its close, or of their last.
    pub closed: Option<u64>,
    /// How many registrations it has of this study's name or plan.
    pub registrations: u64,
    /// Every other run of this registration, plan or study name, or of a source's, by any key.
    pub siblings: Vec<Sibling>,
}

/// Another run of the same study.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Sibling {
    /// Its id.
    pub run: RunId,
    /// The entry of its start.
    pub entry: u64,
    /// When that was, by its signer's clock.
    pub at: String,
    /// The fingerprint of its key.
    pub signer: String,
    /// Whether it has this run's plan.
    pub same_plan: bool,
    /// Its evidence root; null if it is still open, or was abandoned.
    pub root: Option<Digest>,
}
