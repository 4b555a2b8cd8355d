//! Chosen episodes of a run, with proofs that they belong to it and nothing of the others.

use std::{
    collections::{BTreeSet, HashSet},
    ops::ControlFlow,
    path::Path,
};

use sealrun_core::{
    Error, Result,
    event::RunEvent,
    journal::{
        Digest, layout,
        merkle::{Prover, hash_leaf},
    },
    plan::{CellId, MAX_PLAN_BYTES},
    verify::{DisclosureFile, Proven, VerifiedRun},
};
use sealrun_store::{
    device::Device,
    disk::{self, RunDir},
    exposure::{self, OnSecret},
    keys::Trust,
    verify::verify,
};

/// Writes every attempt at these cells of a closed run into the new folder `out`, which reading commands take as a run.
/// A likely secret in them is an error.
pub fn disclose(run: &VerifiedRun, cells: &[CellId], out: impl AsRef<Path>) -> Result<()> {
    disclose_with(run, cells, out, OnSecret::Stop)
}

/// The same, with a choice of what a likely secret leads to.
pub fn disclose_with(run: &VerifiedRun, cells: &[CellId], out: impl AsRef<Path>, on_secret: OnSecret) -> Result<()> {
    run.require_unlabelled("disclosed")?;
    let out = out.as_ref();
    let wanted = cells.iter().copied().collect::<HashSet<_>>();
    let evidence = run.evidence();
    let refuse = |cause: &str, hint: &str| Err(Error::new(format!("nothing can be disclosed: {cause}")).hint(hint));
    let chosen: Vec<_> = run.cells().filter(|it| wanted.contains(&it.cell.id)).collect();
    match () {
        _ if run.undisclosed().is_some() => {
            return refuse("this is a disclosure already", "ask its author for the whole run");
        }
        _ if run.plan().is_import() => return refuse("an import's originals hold every sample", "share its pack"),
        _ if run.source().is_some() => {
            return refuse("a fork or a rescore needs its whole source", "disclose from the source");
        }
        _ if run.reused().is_some() => {
            return refuse("a run that reuses cells needs its whole sources", "share its pack");
        }
        _ if !run.shards().is_empty() => {
            return refuse("a merged run's proofs are its shards'", "disclose from the shard in its folder `sources`");
        }
        _ if run.targets().are_withheld() => {
            return refuse("this copy withholds the targets", "disclose from the whole run");
        }
        _ if !run.is_closed() => return refuse("the run is not closed", "finish it, or end it with `audit close`"),
        _ if chosen.is_empty() || chosen.len() < wanted.len() => {
            return refuse("the run has no such cell", "`audit cells` lists them");
        }
        _ => RunDir::check_unused(out)?,
    }
    if let Some(open) = chosen.iter().find(|it| it.status().is_none()) {
        return refuse(&format!("{} never ended", open.cell.label()), "leave that cell out");
    }
    let mut files = BTreeSet::from([layout::CHECKPOINT.to_owned()]);
    let mut hashes = HashSet::new();
    for (cell, attempt) in chosen.iter().flat_map(|it| it.attempts.iter().map(|attempt| (it.cell, attempt))) {
        files.insert(layout::episode(cell.id, attempt.number));
        hashes.insert(run.began(cell, attempt).1.task.target);
        run.visit_events(cell, attempt, |_, mut event| {
            files.extend(event.payloads_mut().iter().filter_map(|it| it.blob()).map(|named| layout::blob(named.blob)));
            ControlFlow::Continue(())
        })?;
    }
    let mut targets = BTreeSet::new();
    for &blob in run.answer_keys() {
        let bytes = evidence.read(&layout::blob(blob), MAX_PLAN_BYTES)?.unwrap_or_default();
        let lines = bytes.split(|&byte| byte == b'\n').filter(|line| hashes.contains(&Digest::of(line)));
        targets.extend(lines.map(|line| String::from_utf8_lossy(line).into_owned()));
    }
    let file = DisclosureFile { lines: prove(run, &wanted)?, targets: Vec::from_iter(targets) }.to_bytes();
    if file.len() as u64 > DisclosureFile::MAX_BYTES {
        return refuse("the proofs and targets would be larger than 64 MiB", "choose fewer cells");
    }
    if let Some(scanner) = on_secret.scanner() {
        let mut found = scanner.scan_text(layout::DISCLOSURE, &String::from_utf8_lossy(&file));
        for name in &files {
            found.extend(evidence.reading(name, scanner.scan_stored(name, evidence.present(name)?))?);
        }
        exposure::refuse(found, "disclosed")?;
    }
    disk::publish(out, |draft| {
        let dir = RunDir::existing(draft, Device::default());
        files.iter().try_for_each(|name| dir.put_unsynced(name, &mut evidence.present(name)?))?;
        dir.put_unsynced(layout::DISCLOSURE, &mut &file[..])?;
        if verify(draft, &Trust::default())?.run().is_none() {
            return refuse("the run has changed since it was verified", "see `audit verify`");
        }
        dir.finish_draft()
    })
}

fn prove(run: &VerifiedRun, wanted: &HashSet<CellId>) -> Result<Vec<Proven>> {
    let evidence = run.evidence();
    let mut leaves = Vec::new();
    let mut lines = Vec::new();
    let mut reader = evidence.journal(layout::RUN_JOURNAL)?;
    while let Some((line, _)) =
        evidence.reading(layout::RUN_JOURNAL, reader.as_mut().map_or(Ok(None), |it| it.next_line()))?
    {
        let is_shown = match RunEvent::decode(line.kind, line.data) {
            Some(Ok(RunEvent::AttemptEnded(end))) => wanted.contains(&end.cell),
            Some(Ok(RunEvent::RunCreated(_) | RunEvent::RunClosed(_))) => true,
            _ => false,
        };
        lines.extend(is_shown.then(|| (leaves.len(), String::from_utf8_lossy(line.bytes).into_owned())));
        leaves.push(hash_leaf(line.bytes));
    }
    let prover = Prover::new(leaves);
    Ok(lines.into_iter().map(|(index, line)| Proven { line, proof: prover.proof(index) }).collect())
}
