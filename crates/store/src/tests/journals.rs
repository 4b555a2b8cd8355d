use crate::{keys::Signer, writer::Chain};
use sealrun_core::journal::{
    checkpoint::{Checkpoint, Note},
    line::Position,
    reader::{End, Flaw, Reader},
    *,
};

fn signer() -> Signer {
    Signer::from_seed(&[7; 32])
}

/// Three batches, and the offset at which each ends.
fn journal(signer: &Signer, claimed: PublicKey) -> (Vec<u8>, Vec<usize>) {
    let mut chain = Chain::new(signer.clone(), Position::START);
    let mut bytes = Vec::new();
    let mut ends = Vec::new();
    chain.push("first", |out| out.extend(format!(r#"{{"format":1,"key":"{claimed}"}}"#).bytes()));
    for batch in 0..3 {
        chain.push("event", |out| out.extend(format!(r#"{{"n":{batch}}}"#).bytes()));
        bytes.extend(chain.seal().unwrap());
        ends.push(bytes.len());
    }
    (bytes, ends)
}

fn read(bytes: &[u8]) -> End {
    Reader::new(bytes).finish().unwrap()
}

#[test]
fn what_is_written_is_read_back() {
    let (bytes, _) = journal(&signer(), signer().public());
    let mut reader = Reader::new(&bytes[..]);
    let mut kinds = Vec::new();
    while let Some((line, hash)) = reader.next_line().unwrap() {
        assert_eq!(hash, Digest::of(line.bytes));
        kinds.push(line.kind.to_owned());
    }
    assert_eq!(kinds, ["first", "event", "seal", "event", "seal", "event", "seal"]);
    let end = reader.finish().unwrap();
    assert_eq!((end.damage, end.sealed.lines, end.sealed.bytes), (None, 7, bytes.len() as u64));
}

#[test]
fn every_flipped_bit_is_noticed() {
    let (bytes, _) = journal(&signer(), signer().public());
    for (offset, bit) in (0..bytes.len()).flat_map(|offset| (0..8).map(move |bit| (offset, bit))) {
        let mut changed = bytes.clone();
        changed[offset] ^= 1 << bit;
        assert!(read(&changed).damage.is_some(), "byte {offset}, bit {bit}");
    }
}

#[test]
fn a_cut_journal_stands_up_to_its_last_seal() {
    let (bytes, ends) = journal(&signer(), signer().public());
    for cut in 1..bytes.len() {
        let end = read(&bytes[..cut]);
        let sealed = ends.iter().copied().rfind(|&end| end <= cut).unwrap_or(0);
        assert_eq!(end.sealed.bytes, sealed as u64);
        assert_eq!(end.damage.map(|damage| damage.torn), (cut != sealed).then_some(true), "cut at {cut}");
    }
}

#[test]
fn a_hole_is_torn_in_the_last_batch_and_damage_before_it() {
    let (bytes, ends) = journal(&signer(), signer().public());
    for start in (0..ends[0]).chain(ends[1]..bytes.len() - 8) {
        let mut changed = bytes.clone();
        changed[start..start + 8].fill(0);
        assert_eq!(read(&changed).damage.unwrap().torn, start >= ends[1], "hole at {start}");
    }
}

#[test]
fn a_hole_that_joins_two_lines_of_the_last_batch_is_torn() {
    let (bytes, ends) = journal(&signer(), signer().public());
    for length in 100..300 {
        for start in (ends[1]..bytes.len() - length).step_by(37) {
            let mut changed = bytes.clone();
            changed[start..start + length].fill(0);
            assert!(read(&changed).damage.unwrap().torn, "{length} bytes at {start}");
        }
    }
}

#[test]
fn a_chain_sealed_by_another_key_is_forged_from_its_first_seal() {
    let (bytes, _) = journal(&Signer::from_seed(&[8; 32]), signer().public());
    let damage = read(&bytes).damage.unwrap();
    assert_eq!((damage.flaw, damage.seq, damage.torn), (Flaw::Signature, 6, false));
    let first = Reader::new(&bytes[..]).checking_every_seal().finish().unwrap();
    assert_eq!(first.damage.unwrap().seq, 2);
}

#[test]
fn an_endless_line_is_refused_at_the_limit() {
    let end = Reader::new(std::io::BufReader::new(std::io::repeat(b'x'))).finish().unwrap();
    assert_eq!(end.damage.unwrap().flaw, Flaw::TooLong);
}

#[test]
fn every_flipped_bit_of_a_checkpoint_is_noticed() {
    let checkpoint = Checkpoint { run: RunId::from_bytes([1; 16]), size: 12, root: Digest::of(b"root") };
    let bytes = checkpoint.sign(&signer()).into_bytes();
    let holds = |bytes: &[u8]| Note::parse(bytes).is_some_and(|note| note.is_signed_by(&signer().public()));
    assert!(holds(&bytes));
    for (offset, bit) in (0..bytes.len()).flat_map(|offset| (0..8).map(move |bit| (offset, bit))) {
        let mut changed = bytes.clone();
        changed[offset] ^= 1 << bit;
        assert!(!holds(&changed), "byte {offset}, bit {bit}");
    }
}

#[test]
fn every_notation_of_a_key_has_the_same_fingerprint() {
    let key = signer().public();
    for text in [key.to_string(), format!("{} me@lab", key.to_openssh()), key.fingerprint().to_string()] {
        assert_eq!(Fingerprint::parse(&text), Some(key.fingerprint()), "{text}");
    }
}
