//! Whether someone's outputs are the true ones.
//!
//! They are made again as their maker would have made them, and compared byte for byte. Only these
//! things are taken from the folder: the analyzer's revision, the errata that its maker knew of, and
//! whether its maker trusted the signer and the timestamp's authority.

use std::{collections::BTreeMap, fs, path::Path};

use serde::Deserialize;

use sealrun_analysis::analysis::{Analysis, Mismatch, OutputCheck};
use sealrun_core::{
    Error, Result,
    error::IoContext,
    event::Revision,
    journal::PublicKey,
    journal::layout,
    json,
    plan::Rules,
    text,
    verify::{Stamp, StampCode, VerifiedRun},
};
use sealrun_report::outputs::{MANIFEST, render};
use sealrun_run::revision;
use sealrun_store::input;

const MAX_BYTES: u64 = 256 << 20;
const MAX_FILES: usize = 100_000;

/// Compares the folder `dir` with the outputs of `analysis`.
pub fn check_outputs(run: &VerifiedRun, analysis: &Analysis, dir: impl AsRef<Path>) -> Result<OutputCheck> {
    let dir = dir.as_ref();
    let mut found = list(dir)?;
    let theirs = read(dir, MANIFEST).and_then(|bytes| json::parse_file(&bytes).ok()).unwrap_or_default();
    let ours = revision::of_program();
    let mut notes = Vec::new();
    let mut expected = analysis.clone();
    let analyzer = Revision::deserialize(&theirs["analyzer"]).unwrap_or(ours.clone());
    if analyzer != ours {
        notes.push(format!(
            "they say that they were made by {}, and this is {ours}",
            text::shorten(&analyzer.to_string(), 200)
        ));
    }
    if let Some(stamps) = theirs["stamps"].as_array() {
        let find = |code: StampCode| stamps.iter().find(|stamp| stamp["code"] == code.as_str());
        let counted = expected.stamps.pop_if(|stamp| stamp.code == StampCode::Siblings);
        let errata = find(StampCode::Errata).and_then(|stamp| stamp["message"].as_str());
        notes.extend(take_their_errata(&mut expected.stamps, errata));
        if run.rules() == Rules::V1 && run.audit().is_some() {
            let flaws = find(StampCode::FlawedLogs).and_then(|stamp| stamp["message"].as_str());
            notes.extend(take_their_flaws(&mut expected.stamps, flaws));
        }
        notes.extend(restamp(run, &mut expected.stamps, &|code| find(code).is_some()));
        // A registry grows, so their count is of its time.
        let theirs = find(StampCode::Siblings).and_then(|stamp| {
            let mut numbers = stamp["message"].as_str()?.split(' ').filter_map(|word| word.parse().ok());
            Some(Stamp::siblings(numbers.next()?, numbers.next().unwrap_or(0), run))
        });
        let [ours, claimed] =
            [&counted, &theirs].map(|stamp| stamp.as_ref().map_or("no registry was consulted", |it| &it.message));
        notes.extend((counted != theirs).then(|| format!("for them, {claimed}; for you, {ours}")));
        expected.stamps.extend(theirs);
    }
    if theirs["root"].is_string() && theirs["root"] != json::to_value(&analysis.root) {
        notes.push("they name other evidence than this run".into());
    } else if theirs["analysis"].is_string() && theirs["analysis"] != json::to_value(&analysis.analysis) {
        notes.push("they name another analysis; to check outputs of `--plan`, give the same `--plan`".into());
    } else if !analysis.is_bounded()
        && theirs["design"]["deviations"]
            .as_array()
            .is_some_and(|all| all.iter().any(|it| it["code"] == StampCode::MissingCells.as_str()))
    {
        notes.push("they are bounds; to check those, give the same `--bounds` and `--range`".into());
    }
    let files = render(run, &expected, analyzer)?;
    let mut mismatches = Vec::new();
    for (file, bytes) in &files {
        let problem = match found.remove(file) {
            None => Some("it is missing".into()),
            Some(false) => Some("it is not a regular file".into()),
            Some(true) => difference(&dir.join(file), bytes)?,
        };
        mismatches.extend(problem.map(|problem| Mismatch { file: file.clone(), problem }));
    }
    mismatches
        .extend(found.into_keys().map(|file| Mismatch { file, problem: "it is no output of this analysis".into() }));
    Ok(OutputCheck { files: files.len() as u64, mismatches, notes })
}

/// Outputs may be older than an erratum, and a copy without its targets shows fewer. This puts their stamp in the place
/// of ours, and says if the two differ.
fn take_their_errata(stamps: &mut Vec<Stamp>, theirs: Option<&str>) -> Option<String> {
    let ours = stamps.iter().position(|stamp| stamp.code == StampCode::Errata).map(|at| stamps.remove(at).message);
    let is_earlier = |stamp: &&Stamp| ![StampCode::TargetsWithheld, StampCode::UnknownSigner].contains(&stamp.code);
    let at = stamps.iter().take_while(is_earlier).count();
    stamps.splice(at..at, theirs.map(|message| Stamp::new(StampCode::Errata, message)));
    let [ours, theirs] = [ours.as_deref(), theirs].map(|message| text::shorten(message.unwrap_or("no errata"), 600));
    (ours != theirs).then(|| format!("they say `{theirs}`, and this program finds `{ours}`"))
}

/// The same for the flaws in the logs of an old import, whose audit has been corrected since.
fn take_their_flaws(stamps: &mut Vec<Stamp>, theirs: Option<&str>) -> Option<String> {
    let ours = stamps.iter().position(|stamp| stamp.code == StampCode::FlawedLogs).map(|at| stamps.remove(at).message);
    let precedes = |stamp: &Stamp| [StampCode::Imported, StampCode::ScriptedReplies].contains(&stamp.code);
    let at = stamps.iter().rposition(precedes).map_or(0, |at| at + 1);
    stamps.splice(at..at, theirs.map(|message| Stamp::new(StampCode::FlawedLogs, message)));
    let [ours, theirs] = [ours.as_deref(), theirs].map(|message| text::shorten(message.unwrap_or("no flaw"), 600));
    (ours != theirs).then(|| format!("they say `{theirs}`, and this program says `{ours}`"))
}

/// Gives `stamps` the trust of another reader, who `has` stamps of some codes, and says what that changed.
fn restamp(run: &VerifiedRun, stamps: &mut Vec<Stamp>, has: &dyn Fn(StampCode) -> bool) -> Vec<String> {
    let mut notes = Vec::new();
    let side = |they_trust: bool| {
        if they_trust { "their maker trusted %, and you don't" } else { "you trust %, and their maker didn't" }
    };
    for stamp in
        stamps.iter_mut().filter(|stamp| [StampCode::Timestamped, StampCode::UnknownAuthority].contains(&stamp.code))
    {
        let theirs = Stamp::of_registration(run.registration(), has(StampCode::Timestamped));
        notes.extend(
            (*stamp != theirs).then(|| side(has(StampCode::Timestamped)).replace('%', "the timestamp's authority")),
        );
        *stamp = theirs;
    }
    let we_doubt = stamps.pop_if(|stamp| stamp.code == StampCode::UnknownSigner).is_some();
    let they_doubt = has(StampCode::UnknownSigner);
    // The copy's own stamp comes just before those of notaries and of unknown signers.
    let at = stamps.iter().take_while(|it| it.code != StampCode::UnknownSigner && !it.code.is_of_provenance()).count();
    let we_lack = run.targets().are_withheld();
    if we_lack != has(StampCode::TargetsWithheld) {
        stamps.splice(at - usize::from(we_lack)..at, (!we_lack).then(|| Stamp::withheld(run.plan())));
        notes.push(format!("{} copy of the run withholds the targets", if we_lack { "your" } else { "their" }));
    }
    notes.extend(take_their_notaries(run, stamps, has));
    stamps.extend(they_doubt.then(|| Stamp::unknown_signer(run.key())));
    notes.extend((we_doubt != they_doubt).then(|| side(we_doubt).replace('%', "the signer")));
    notes
}

/// The same for the notaries that the other reader trusted.
fn take_their_notaries(run: &VerifiedRun, stamps: &mut Vec<Stamp>, has: &dyn Fn(StampCode) -> bool) -> Option<String> {
    let named = run.with_sources().into_iter().filter_map(|(_, run)| Some(run.created().notary?.fingerprint()));
    let mut trusted: Vec<_> = named.filter(|_| !has(StampCode::UnknownNotary) && has(StampCode::Notarized)).collect();
    // Any key shows that they asked for receipts, and no notary has this one.
    trusted.extend(has(StampCode::NotNotarized).then(|| PublicKey::from_bytes([0; 32]).fingerprint()));
    let theirs = run.provenance_stamps(&trusted);
    let at = stamps.iter().take_while(|it| it.code != StampCode::UnknownSigner && !it.code.is_of_provenance()).count();
    let length = stamps[at..].iter().take_while(|stamp| stamp.code.is_of_provenance()).count();
    let ours: Vec<_> = stamps.splice(at..at + length, theirs.clone()).collect();
    (ours != theirs).then(|| "their maker trusted other notaries than you do".into())
}

fn difference(path: &Path, expected: &[u8]) -> Result<Option<String>> {
    if fs::metadata(path).context("read", path)?.len() > 2 * expected.len() as u64 + (1 << 20) {
        return Ok(Some("it is much larger than it should be".into()));
    }
    let found = fs::read(path).context("read", path)?;
    let describe = |(found, expected): (&str, &str)| {
        if found.replace("\r\n", "\n") == expected {
            return "its line ends were converted to CRLF".into();
        }
        let line = found.lines().zip(expected.lines()).take_while(|(a, b)| a == b).count();
        let [is, should] = [found, expected]
            .map(|text| text::shorten(text.lines().nth(line).unwrap_or_default().trim(), 160).into_owned());
        format!("line {} is `{is}`, and should be `{should}`", line + 1)
    };
    let texts = str::from_utf8(&found).ok().zip(str::from_utf8(expected).ok());
    Ok((found != expected).then(|| texts.map_or("its bytes differ".into(), describe)))
}

/// A regular file's bytes, if it is there and not too large.
pub(super) fn read(dir: &Path, name: &str) -> Option<Vec<u8>> {
    let path = dir.join(name);
    path.symlink_metadata().ok().filter(fs::Metadata::is_file).and_then(|_| input::read_bytes(&path, MAX_BYTES).ok())
}

/// Everything in a folder and in its own folders, each with whether it is a regular file. No link is followed.
pub(super) fn list(dir: &Path) -> Result<BTreeMap<String, bool>> {
    let mut found = BTreeMap::new();
    let mut folders = vec![String::new()];
    while let Some(prefix) = folders.pop() {
        for entry in fs::read_dir(dir.join(&prefix)).context("list", dir)? {
            let entry = entry.context("list", dir)?;
            let kind = entry.file_type().context("list", dir)?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if kind.is_dir() && ["tables", "latex", "figures"].contains(&&*format!("{prefix}{name}")) {
                folders.push(name + "/");
            } else if !(kind.is_file() && layout::is_ignored_file(&name)
                || kind.is_dir() && layout::is_ignored_folder(&name))
            {
                found.insert(prefix.clone() + &name, kind.is_file());
            }
            if found.len() > MAX_FILES {
                return Err(Error::new(format!("{} holds more than 100,000 files", dir.display()))
                    .hint("name a folder of outputs"));
            }
        }
    }
    Ok(found)
}
