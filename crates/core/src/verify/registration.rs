//! The registration that a run's first line commits to.

use rustls_pki_types::CertificateDer;

use super::{Finding, FindingCode, Tally, journals};
use crate::{
    Result,
    event::RunCreated,
    journal::{evidence::Evidence, layout},
    plan::Plan,
    registration::{Algorithms, MAX_BYTES, Registered},
};

/// `plan` is the run's first. Gives the registration only if it is for that plan.
pub fn check(
    evidence: &Evidence,
    created: &RunCreated,
    plan: &Plan,
    algorithms: Algorithms,
    tally: &mut Tally,
) -> Result<Option<Registered>> {
    let Some(hash) = created.registration else { return Ok(None) };
    tally.blobs.insert(hash);
    let wrong = |message: &str| Finding::new(FindingCode::BadRegistration, layout::blob(hash), None, message);
    let read = evidence.blob(hash, MAX_BYTES)?.map_err(|flaw| journals::blob_finding(hash, &flaw));
    let parsed = read.and_then(|bytes| {
        Registered::parse(&bytes, algorithms).map_err(|cause| wrong(&format!("the registration is wrong: {cause}")))
    });
    let matched = parsed.and_then(|found| match found.require(plan, created.plan) {
        Ok(()) => Ok(found),
        Err(error) => Err(wrong(error.message()).comparing(found.plan_hash(), created.plan)),
    });
    Ok(matched.map_err(|finding| tally.findings.push(finding)).ok())
}

/// The finding on a timestamp for which none of `roots` vouches.
pub fn distrust(created: &RunCreated, registration: &Registered, roots: &[CertificateDer]) -> Option<Finding> {
    let cause = registration.token()?.check_authority(roots).err()?;
    let message = format!("the registration has a timestamp, but {cause}");
    let finding = Finding::new(FindingCode::UnknownAuthority, layout::blob(created.registration?), None, message);
    Some(finding.hint("get the root certificate from the authority itself, and add `--tsa-roots FILE`"))
}
