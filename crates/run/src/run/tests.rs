//! A run that crashes at every write, on a disk that loses whatever was not synced.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::PathBuf,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use serde_json::json;

use super::*;
use crate::{
    backend::{Request, Response},
    tools::{Caller, ToolError},
};
use sealrun_analysis::analysis::CellTable;
use sealrun_core::{event::Status, verify::VerifiedRun, wire::ChatReply};
use sealrun_store::{device::Operation, keys::Trust, verify::verify};
use serde_json::Value;

/// A file's bytes, and what they were at its last sync.
#[derive(Default)]
struct Content {
    now: Vec<u8>,
    synced: Vec<u8>,
}

/// What a name stands for: a file by its number, or a folder.
type Names = BTreeMap<PathBuf, Option<usize>>;

#[derive(Default)]
struct Disk {
    files: Vec<Content>,
    names: Names,
    synced_names: Names,
    /// How many operations succeed. All later ones fail.
    fuse: u64,
    blown: bool,
}

impl Disk {
    fn apply(&mut self, operation: Operation) -> io::Result<()> {
        self.blown |= self.fuse == 0;
        self.fuse = self.fuse.checked_sub(1).ok_or(io::ErrorKind::StorageFull)?;
        let file = |names: &Names, path: &Path| names[path].unwrap();
        match operation {
            Operation::MakeDir(path) => drop(self.names.insert(path.into(), None)),
            Operation::Open(path) if self.names.contains_key(path) => {}
            Operation::Open(path) => {
                self.names.insert(path.into(), Some(self.files.len()));
                self.files.push(Content::default());
            }
            Operation::Append(path, bytes) => self.files[file(&self.names, path)].now.extend(bytes),
            Operation::Truncate(path, bytes) => self.files[file(&self.names, path)].now.truncate(bytes as usize),
            Operation::Rename(from, to) => {
                let moved = self.names.remove(from).unwrap();
                self.names.insert(to.into(), moved);
            }
            Operation::Remove(path) => drop(self.names.remove(path)),
            Operation::SyncFile(path) => {
                let content = &mut self.files[file(&self.names, path)];
                content.synced = content.now.clone();
            }
            Operation::SyncDir(dir) => {
                self.synced_names.retain(|path, _| path.parent() != Some(dir));
                self.synced_names.extend(self.names.clone().into_iter().filter(|(path, _)| path.parent() == Some(dir)));
            }
        }
        Ok(())
    }

    /// Leaves in `root` one of the states that a power cut could. `draw(n)` is below `n`.
    fn cut_power(&mut self, root: &Path, draw: &mut impl FnMut(usize) -> usize) {
        let _ = fs::remove_dir_all(root);
        let mut left = Self::default();
        for path in self.names.keys().chain(self.synced_names.keys()).collect::<BTreeSet<_>>() {
            let named = [&self.names, &self.synced_names][draw(2)].get(path);
            let Some(&named) = named.filter(|_| path == root || left.names.contains_key(path.parent().unwrap())) else {
                continue;
            };
            left.names.insert(path.clone(), named.map(|_| left.files.len()));
            let Some(Content { now, synced }) = named.map(|file| &self.files[file]) else {
                fs::create_dir(path).unwrap();
                continue;
            };
            let mut bytes = [now, synced][draw(2)].clone();
            if now.starts_with(synced) && now.len() > synced.len() {
                let unsynced = now.len() - synced.len();
                bytes = now[..synced.len() + [0, draw(unsynced), unsynced][draw(3)]].to_vec();
                let hole = (synced.len() + draw(unsynced)).min(bytes.len());
                let end = (hole + [0, 512][draw(2)]).min(bytes.len());
                bytes[hole..end].fill(0);
            }
            fs::write(path, &bytes).unwrap();
            left.files.push(Content { now: bytes.clone(), synced: bytes });
        }
        *self = Self { synced_names: left.names.clone(), ..left };
    }
}

/// Looks something up, writes a file, and answers. It keeps the provider's bill.
#[derive(Clone, Default)]
struct Model(Arc<AtomicU64>);

#[async_trait::async_trait]
impl Backend for Model {
    async fn generate(&self, request: Request<'_>) -> Response {
        let reply = match (request.model.name.as_str(), request.cell.task.id.as_str(), request.turn) {
            ("helper", ..) => ChatReply::text("verdict: correct"),
            (_, _, 0) => ChatReply::text("").call("lookup", "{}"),
            (_, "1", 1) => ChatReply::text("").call("write", r#"{"path":"a","content":"b"}"#),
            (_, task, _) => ChatReply::text(task),
        };
        self.0.fetch_add(7, Ordering::Relaxed);
        reply.finish(10, 7)
    }
}

/// Its result is large enough to be a blob.
struct Lookup;

#[async_trait::async_trait]
impl Tool for Lookup {
    async fn call(&self, episode: Caller<'_>, _: Value) -> Result<String, ToolError> {
        Ok(if episode.cell.task.id == "2" { "x".repeat(33_000) } else { "y".into() })
    }
}

fn study(dir: &Path) -> Study {
    let study = json!({
        "tasks": {"path": "tasks.jsonl"},
        "agent": {"tools": ["lookup", "write"]},
        "models": {"m": {"api": "custom"}, "helper": {"api": "custom", "agent": false}},
        "tools": {"lookup": {"type": "custom", "stateless": true, "max_output_bytes": 40_000}},
        "limits": {"per_call_tokens": 10},
        "budget": {"tokens": 1000},
        "max_attempts": 1,
        "arms": {"a": {"baseline": true}, "b": {"intervention": {"model": "helper", "prompt": "{{ input }}", "place": "append"}}},
        "scorers": {"correct": {"type": "match"}, "judged": {"type": "judge", "model": "helper", "tokens": 10}},
    });
    fs::write(
        dir.join("tasks.jsonl"),
        r#"{"input": "One?", "target": 1}"#.to_owned() + "\n" + r#"{"input": "Two?", "target": 3}"#,
    )
    .unwrap();
    fs::write(dir.join("study.json"), study.to_string()).unwrap();
    Study::load(dir.join("study.json")).unwrap()
}

/// The cell table, without times and what a crash may add to.
fn outcomes(run: &VerifiedRun) -> Vec<Vec<(String, Value)>> {
    let table = CellTable::of_run(run);
    let steady = |(column, _): &(String, Value)| {
        !["attempts", "seconds", "intervention_seconds", "unsettled_tokens"].contains(&column.as_str())
    };
    run.cells().map(|cell| table.columns().iter().cloned().zip(table.row(cell)).filter(steady).collect()).collect()
}

#[tokio::test]
async fn a_crash_at_any_write_resumes_to_the_same_outcomes() {
    let dir = tempfile::tempdir().unwrap();
    let signer = Signer::from_seed(&[1; 32]);
    let study = study(dir.path());
    let out = dir.path().join("run");
    let trust = Trust::only(signer.public());
    let mut expected = None;
    let mut interrupted = 0;
    let mut unsettled = 0;
    // The first round has no crash, and gives the outcomes that the others must reach.
    for first_fuse in [u64::MAX].into_iter().chain(0..) {
        let mut count = 0u64;
        let mut draw = |below: usize| {
            count += 1;
            u32::from_le_bytes(Digest::of(format!("{first_fuse} {count}").as_bytes()).prefix()) as usize % below
        };
        let disk = Arc::new(Mutex::new(Disk::default()));
        let model = Model::default();
        let mut crashes = 0;
        let _ = fs::remove_dir_all(&out);
        // A resume is crashed too, in one round out of three.
        for fuse in [first_fuse, [draw(40) as u64, u64::MAX, u64::MAX][draw(3)], u64::MAX] {
            disk.lock().unwrap().fuse = fuse;
            let simulated = disk.clone();
            let runner = Runner::new(&study, signer.clone())
                .backend("m", model.clone())
                .backend("helper", model.clone())
                .tool("lookup", Lookup);
            let device = Device::simulated(move |operation| simulated.lock().unwrap().apply(operation));
            let runner = Runner { device, ..runner.jobs(NonZeroU32::MIN) };
            let ended = if out.exists() { runner.resume(&out).await } else { runner.run(&out).await };
            let blown = disk.lock().unwrap().blown;
            assert_eq!(
                ended.is_err(),
                blown,
                "fuse {first_fuse}: {ended:?}\n{:#?}",
                verify(&out, &trust).map(|found| found.report.findings)
            );
            disk.lock().unwrap().cut_power(&out, &mut draw);
            if !blown {
                break;
            }
            crashes += 1;
        }
        let verification = verify(&out, &trust).unwrap();
        assert!(verification.report.ok, "fuse {first_fuse}: {:#?}", verification.report.findings);
        let run = verification.run().unwrap();
        let bill = model.0.load(Ordering::Relaxed);
        assert_eq!(outcomes(&run), *expected.get_or_insert_with(|| outcomes(&run)), "fuse {first_fuse}");
        let usage = run.usage();
        assert!(
            (usage.output_tokens..=usage.output_tokens + usage.unsettled_tokens).contains(&bill),
            "fuse {first_fuse}"
        );
        assert!(usage.unsettled_calls <= crashes, "fuse {first_fuse}");
        unsettled += usage.unsettled_calls;
        interrupted += run
            .cells()
            .flat_map(|cell| cell.attempts)
            .filter(|attempt| attempt.status == Some(Status::Interrupted))
            .count();
        if crashes == 0 && first_fuse != u64::MAX {
            assert!(first_fuse > 100 && interrupted == 0 && unsettled > 0, "{first_fuse} {interrupted} {unsettled}");
            println!("crashed at each of {first_fuse} writes");
            return;
        }
    }
}
