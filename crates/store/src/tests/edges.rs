//! The limits and the rare paths of files on disk.

use std::{
    fs,
    io::{self, Read},
    path::Path,
    sync::{Arc, Mutex, atomic::Ordering},
};

use crate::{
    device::Device,
    disk::{self, RunDir},
    files,
    keys::*,
    random,
    secrets::mask::Masker,
    writer::Chain,
};
use sealrun_core::journal::{
    evidence::{BlobFlaw, Evidence},
    line::{Line, MAX_BATCH_BYTES, MAX_LINE_BYTES, Position},
    pack_format,
    reader::{Flaw, Reader},
    slice::{ReadAt, Slice},
    *,
};

/// A folder with these files. A name that ends in a slash is a folder.
fn folder(files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        fs::create_dir_all(dir.path().join(name.rsplit_once('/').unwrap_or_default().0)).unwrap();
        (!name.ends_with('/')).then(|| fs::write(dir.path().join(name), bytes).unwrap());
    }
    dir
}

fn chain() -> Chain {
    let signer = Signer::from_seed(&[7; 32]);
    let mut chain = Chain::new(signer.clone(), Position::START);
    chain.push("first", |out| out.extend(format!(r#"{{"format":1,"key":"{}"}}"#, signer.public()).bytes()));
    chain
}

#[test]
fn only_a_folder_without_anything_sealed_or_foreign_may_be_started_again() {
    let sealed = chain().seal().unwrap();
    let blob = layout::blob(Digest::ZERO);
    let begun = [(".gitattributes", &b""[..]), (&*blob, b""), ("episodes/ab/", b""), ("run.jsonl", &sealed[..99])];
    assert!(RunDir::has_nothing_sealed(folder(&begun).path()));
    for worth in
        [("run.jsonl", &sealed[..]), ("run.jsonl", b"x\n"), ("blobs/notes", b""), ("episodes/ab/x", b""), ("x", b"")]
    {
        let dir = folder(&[worth]);
        assert!(!RunDir::has_nothing_sealed(dir.path()) && RunDir::check_unused(dir.path()).is_err(), "{}", worth.0);
    }
    assert!(RunDir::check_unused(&folder(&[("blobs/", b"")]).path().join("new")).is_ok());
}

#[test]
fn a_journal_is_synced_each_time_and_its_name_once() {
    let dir = folder(&[]);
    let done = Arc::new(Mutex::new(String::new()));
    let noted = done.clone();
    let device = Device::simulated(move |operation| {
        noted.lock().unwrap().extend([format!("{operation:?}").split('(').next().unwrap(), " "]);
        Ok(())
    });
    let run = RunDir::existing(dir.path(), device);
    let mut journal = run.journal("j").unwrap();
    [b"ab", b"cd"].iter().for_each(|batch| journal.append(*batch).unwrap());
    run.cut("j", 3).unwrap();
    assert_eq!(*done.lock().unwrap(), "Open Append SyncFile SyncDir Append SyncFile Open Truncate SyncFile SyncDir ");
    run.finish_draft().unwrap();
    assert_eq!(
        ["j", ".gitattributes"].map(|file| fs::read_to_string(dir.path().join(file)).unwrap()),
        ["abc", "* -text\n"]
    );
}

#[test]
fn a_folder_never_takes_a_files_place() {
    let dir = folder(&[("x", b"kept")]);
    assert!(disk::publish(&dir.path().join("x"), |_| Ok(())).is_err());
    assert_eq!(fs::read(dir.path().join("x")).unwrap(), b"kept");
}

#[test]
fn a_blob_is_held_to_its_limit_its_name_and_its_size() {
    let right = Digest::of(b"abc");
    let wrong = Digest::ZERO;
    let dir = folder(&[("run.jsonl", b"abc"), (&layout::blob(right), b"abc"), (&layout::blob(wrong), b"abc")]);
    let evidence = files::open_run(dir.path()).unwrap();
    for (limit, fits) in [(1, false), (2, false), (3, true)] {
        assert_eq!(evidence.blob(right, limit).unwrap().is_ok(), fits);
        assert_eq!(evidence.stream_blob(right, limit, |_| ()).unwrap().is_ok(), fits);
    }
    assert!(matches!(evidence.check_blob(wrong, 3), Ok(Err(BlobFlaw::Changed { .. }))));
    assert!(matches!(evidence.check_blob(right, 2), Ok(Err(BlobFlaw::WrongSize { .. }))));
    assert_eq!(evidence.read("run.jsonl", 1).unwrap().unwrap(), b"ab");
    let mut payload: Payload = serde_json::from_value(serde_json::json!({"blob": right, "bytes": 3})).unwrap();
    assert!(
        evidence.fill(&mut payload).unwrap().is_ok() && payload == Payload::new("abc") && payload != Payload::new("")
    );
}

#[test]
fn a_file_that_comes_later_is_read_and_a_link_that_does_is_not() {
    let dir = folder(&[("run.jsonl", b""), ("checkpoint", b""), ("sources/a/x", b"")]);
    let evidence = files::open_run(dir.path()).unwrap();
    let path = |name| dir.path().join(name);
    fs::write(path("late"), "").and_then(|()| fs::remove_file(path("checkpoint"))).unwrap();
    std::os::unix::fs::symlink(path("late"), path("checkpoint")).unwrap();
    assert!(evidence.journal("late").unwrap().is_some() && files::file_of(&evidence, "checkpoint").is_err());
    assert_eq!((evidence.opened().load(Ordering::Relaxed), evidence.sources()), (1, &["sources/a".to_owned()][..]));
    evidence.source("sources/a").unwrap().unwrap().journal("x").unwrap();
    assert_eq!(evidence.opened().load(Ordering::Relaxed), 2);
    let file = files::file_of(&evidence, "late").unwrap().unwrap();
    assert!(rustix::io::fcntl_getfd(&file).unwrap().contains(rustix::io::FdFlags::CLOEXEC));
    assert!(rustix::fs::fcntl_getfl(&file).unwrap().contains(rustix::fs::OFlags::NONBLOCK));
    std::os::unix::fs::symlink(path("sources/a"), path("link")).unwrap();
    assert!(!files::open_run(dir.path()).unwrap().has("link/x"));
}

/// A pack of one frame, whose table claims these sizes for each of its frames.
fn pack_of(plain: &[u8], sizes: impl FnOnce(u32, u32) -> Vec<u32>) -> Vec<u8> {
    let frame = zstd::bulk::compress(plain, 1).unwrap();
    let sizes = sizes(frame.len() as u32, plain.len() as u32);
    let count = sizes.len() as u32 / 2;
    let table = [&[0x184D_2A5E, 8 * count + 9][..], &sizes, &[count]].concat().into_iter().flat_map(u32::to_le_bytes);
    frame.into_iter().chain(table).chain([0]).chain(0x8F92_EAB1_u32.to_le_bytes()).collect()
}

#[test]
fn every_byte_of_a_packs_table_is_checked() {
    let plain = b"sealrun pack 1\n1 a\n1 b/c/d/e\n\nxy";
    let whole = pack_of(plain, |a, b| vec![a, b]);
    let why = |pack: Vec<u8>| pack_format::open(pack.into(), zstd::bulk::decompress).unwrap_err().to_string();
    for at in whole.len() - 25..whole.len() {
        let mut changed = whole.clone();
        changed[at] ^= 1;
        why(changed);
    }
    for sizes in [|a, _| vec![a, 0], |a, b| vec![a, b, 0, 1], |a, _| vec![a, (1 << 20) + 1]] {
        assert_eq!(why(pack_of(plain, sizes)), "its table of frames is damaged");
    }
    let dir = folder(&[("whole", &whole), ("cut", &whole[..9]), ("text", b"plain")]);
    let open = |name| files::open_run(&dir.path().join(name));
    assert!(open("cut").unwrap_err().to_string().contains("can't be opened as a pack"));
    assert!(open("text").unwrap_err().to_string().contains("neither a folder nor a pack"));
    let packed = open("whole").unwrap();
    let unpacked = files::open_run(folder(&[("run.jsonl", b"")]).path()).unwrap();
    assert_eq!(packed.irregular(), ["b/c/d/e"]);
    assert_eq!(Vec::from_iter(packed.packed_files().iter().map(|(_, bytes)| bytes.start())), [30, 31]);
    let blames = |evidence: &Evidence, kind: io::ErrorKind| {
        evidence.reading::<()>("a", Err(kind.into())).unwrap_err().to_string().contains("whole copy")
    };
    let damaged = io::ErrorKind::InvalidData;
    let other = io::ErrorKind::Other;
    assert_eq!([blames(&packed, damaged), blames(&packed, other), blames(&unpacked, damaged)], [true, false, false]);
}

#[test]
fn a_line_of_the_largest_size_is_read_and_a_longer_one_is_not() {
    for (bytes, flaw) in
        [(MAX_LINE_BYTES, Flaw::Malformed { carriage_return: false }), (MAX_LINE_BYTES + 1, Flaw::TooLong)]
    {
        let mut line = vec![b'x'; bytes + 1];
        line[bytes] = b'\n';
        assert_eq!(Reader::new(&line[..]).finish().unwrap().damage.unwrap().flaw, flaw);
    }
}

#[test]
fn a_batch_has_a_limit_too() {
    let mut chain = chain();
    let data = format!("{{{}}}", " ".repeat(13 << 20));
    (0..5).for_each(|_| chain.push("event", |out| out.extend_from_slice(data.as_bytes())));
    assert!(chain.unsealed_bytes() > 65 << 20);
    let damage = Reader::new(&chain.seal().unwrap()[..]).finish().unwrap().damage.unwrap();
    assert_eq!((damage.seq, damage.flaw), (5, Flaw::TooLong));
}

#[test]
fn a_lines_data_is_an_object() {
    let line = |data| format!(r#"{{"seq":0,"prev":"{}","at":"0","kind":"k","data":{data}}}"#, Digest::ZERO);
    assert_eq!(["{}", "{]", "[}"].map(|data| Line::parse(line(data).as_bytes()).is_some()), [true, false, false]);
}

#[test]
fn a_programs_payload_stays_in_its_line_if_it_is_text_of_up_to_a_mebibyte() {
    let inline =
        [vec![b'x'; 1 << 20], vec![b'x'; (1 << 20) + 1], vec![0xff]].map(|it| Payload::in_line(it).blob().is_none());
    assert_eq!(inline, [true, false, false]);
    assert_eq!(format!("{:?}", Payload::new("x")), r#""x""#);
    assert!(serde_json::from_str::<Payload>("1").unwrap_err().to_string().contains("a string or the name of a blob"));
}

#[test]
fn a_slice_reads_from_its_own_start() {
    let mut slice = Slice::from(b"abcde".to_vec()).part(2..5);
    let mut byte = [0];
    assert_eq!((slice.read_at(&mut byte, 1).unwrap(), &byte, format!("{slice:?}")), (1, b"d", "2..5".into()));
    assert_eq!((slice.read(&mut byte).unwrap(), &byte), (1, b"c"));
}

#[test]
fn keys_and_salts_are_fresh_and_a_secret_is_never_shown() {
    assert_ne!(random::salt(), random::salt());
    let signer = Signer::generate();
    assert_eq!(format!("{signer:?}"), format!("Signer({})", signer.public().fingerprint()));
    assert_eq!(Masker::new([("KEY".to_owned(), "x".repeat(20))]).longest(), 20);
}

#[test]
fn programs_that_race_to_make_the_key_get_the_same_one() {
    for dir in [(); 20].map(|()| folder(&[])) {
        let home = Home::at(dir.path());
        let start = std::sync::Barrier::new(4);
        let make = || (start.wait(), home.signer().unwrap().public()).1;
        let keys = std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(make)).map(|it| it.join().unwrap()));
        assert_eq!(keys, [keys[0]; 4]);
    }
    let dir = folder(&[("file", b"")]);
    std::os::unix::fs::symlink(Path::new("nowhere"), dir.path().join("signing.key")).unwrap();
    assert!(Home::at(dir.path()).signer().is_err() && Home::at(dir.path().join("file")).signer().is_err());
}

#[test]
fn trusting_a_key_keeps_the_others() {
    let dir = folder(&[]);
    let keys = [1, 2].map(|seed| Signer::from_seed(&[seed; 32]).public());
    keys.iter().for_each(|key| Home::at(dir.path()).add_trust(&Trust::only(*key)).unwrap());
    assert_eq!(Home::at(dir.path()).trust().unwrap().iter().count(), 2);
    keys.iter().for_each(|key| Home::at(dir.path()).revoke(&Trust::only(*key)).unwrap());
    Home::at(dir.path()).add_trust(&Trust::only(keys[1])).unwrap();
    assert_eq!(keys.map(|key| Home::at(dir.path()).trust().unwrap().has_revoked(&key)), [true, false]);
}

#[test]
fn no_more_than_a_batch_can_be_torn() {
    for (bytes, is_torn) in [(MAX_BATCH_BYTES, true), (MAX_BATCH_BYTES + 1, false)] {
        let tail = [&b"\0\n"[..], &vec![0; bytes - 2]].concat();
        assert_eq!(Reader::new(&tail[..]).finish().unwrap().damage.unwrap().torn, is_torn);
    }
}

#[test]
fn a_frame_that_does_not_compress_is_read() {
    let mut noise = vec![0; 1 << 20];
    noise
        .chunks_mut(32)
        .zip(0u32..)
        .for_each(|(part, n)| part.copy_from_slice(Digest::of(&n.to_le_bytes()).as_bytes()));
    let mut packed = Vec::new();
    let bytes =
        pack_format::write(&[("a", 2 << 20)], |_| Ok(noise.repeat(2).into()), files::compress, &mut packed).unwrap();
    assert!(
        bytes > 2 << 20
            && pack_format::open(packed.into(), zstd::bulk::decompress).unwrap()["a"].clone().into_bytes().unwrap()
                == noise.repeat(2)
    );
}
