//! Running a Harbor task's tests.
//!
//! They always run in a container of their own, whose `/logs/verifier` is a new folder of the host's. The agent's processes
//! can't reach that, so only the tests can write a reward. For a shared verifier, that container is a *twin* of the agent's:
//! it has the same files, processes and network, so the tests find all that the agent left running.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    archive::Bundle,
    downloads,
    options::{self, Variables},
    start::{ROOT, bundle_of, run_bash},
};
use crate::{
    process::{Captured, Ending, Finished, Keep},
    study::harbor::folder::TESTS,
    tools::{
        Environment,
        output::program_result,
        sandbox::{IDLE, KeptContainer, Running, volume},
        task_images::{TaskImage, require_unchanged},
        workspace::{blocking, tree::Tree},
    },
};
use sealrun_core::{
    event::TestsRun,
    journal::Payload,
    plan::{HarborTask, SeparateVerifier},
    text,
};

const LOGS: &str = "/logs/verifier";
const OUTPUT: &str = "test-stdout.txt";
/// How much of the end of the tests' output is kept.
const OUTPUT_BYTES: usize = 16 << 10;
const MAX_OUTPUT_BYTES: u64 = 256 << 20;
const MAX_REWARD_BYTES: u64 = 1 << 20;
/// How long to wait before tests that couldn't download their tools are tried once more.
const DOWNLOAD_PAUSE: Duration = Duration::from_secs(5);
/// It first shows that bash has started. The host must be able to remove what the tests leave in its folders.
const TEST: &str = "printf +; rm -f /logs/verifier/reward.json /logs/verifier/reward.txt
(/tests/test.sh) >/logs/verifier/test-stdout.txt 2>&1 </dev/null; status=$?
chmod -R a+rwX /tests /logs/verifier 2>/dev/null; exit $status";
/// The agent's processes can't enter a twin's own folders, but can rename the places where those are mounted.
const HAS_ITS_FOLDERS: &str = r#"while read -r _ _ _ _ place _; do
    case $place in /tests) tests=1 ;; /logs/verifier) logs=1 ;; esac
done </proc/self/mountinfo; [ "$tests$logs" = 11 ]"#;
/// A process can't look into another that has a capability which it lacks. This one only sets alarms.
const SHIELD: &str = "--cap-add=WAKE_ALARM";

enum Tested {
    Ran(TestsRun),
    /// The tests never got to the agent's work, so this run is marked as broken.
    LackedDownload(TestsRun),
}

impl Environment<'_> {
    /// An error is the engine's or the host's. Whatever the tests do is in the result. So is all trouble that the agent may
    /// have caused, since an error would earn it another attempt.
    pub(in crate::tools) async fn run_task_tests(&mut self, task: &HarborTask) -> Result<TestsRun, String> {
        self.open_task_container().await?;
        let agents = &self.lasting.container.as_ref().ok_or("there is no container")?.running;
        for command in &task.verifier.collect {
            run_bash(agents, command.user.as_deref(), Vec::new(), &command.command, command.timeout_ms).await;
        }
        let room = self.lasting.task_room.as_ref().ok_or("there is no container")?.workspace();
        let logs = room.join("verifier");
        fs::create_dir(&logs)
            .and_then(|()| fs::set_permissions(&logs, Permissions::from_mode(0o777)))
            .map_err(unwritable)?;
        let mut mounts = vec![volume(&logs, LOGS, "z")];
        if !task.verifier.separate.as_ref().is_some_and(|separate| separate.has_tests) {
            mounts.push(volume(&self.lay_out_tests(task, room).await?, "/tests", "z"));
        }
        let images = self.task_images(task).await?;
        let started = match &task.verifier.separate {
            Some(separate) => self.start_separate(agents, separate, &images[1], mounts).await,
            None => self.start_twin(agents, task, &images[0], mounts).await,
        };
        let container = match started {
            Ok(container) => container,
            Err(cause) => {
                agents.inspect().await?;
                let result = program_result(Finished::broken(cause), &self.toolbox.masker);
                return Ok(TestsRun { result, reward_json: None, reward_txt: None });
            }
        };
        let mut tests = self.run_test_script(&container.running, task, logs.clone()).await;
        if matches!(tests, Ok(Tested::LackedDownload(_))) {
            tokio::time::sleep(DOWNLOAD_PAUSE).await;
            tests = self.run_test_script(&container.running, task, logs).await;
        }
        container.remove().await;
        tests.map(|(Tested::Ran(run) | Tested::LackedDownload(run))| run)
    }

    /// A new folder with the tests, over any that the image came with. Nothing that the agent has put in `/tests` is there.
    async fn lay_out_tests(&self, task: &HarborTask, room: PathBuf) -> Result<PathBuf, String> {
        let folder = self.task_folder(TESTS)?;
        require_unchanged(&folder, task.verifier.tests).await?;
        let of_task = bundle_of(TESTS, folder).await?;
        let of_image = self.lasting.own_tests.clone();
        let lay_out = move || {
            for archive in of_image.map(File::open).transpose()?.into_iter().chain([of_task]) {
                tar::Archive::new(archive).unpack(&room)?;
            }
            // A link that the image calls `tests` must not lead the mount to a folder of the host's.
            let tests = room.join(TESTS);
            if !tests.symlink_metadata()?.is_dir() {
                return Err(io::Error::other("`/tests` is a link"));
            }
            Tree::open(&tests, None)?.set_mode("test.sh".as_ref(), 0o755).map(|()| tests)
        };
        blocking(lay_out).await.map_err(unwritable)
    }

    /// Podman can start a container on another's very files. With any other engine, the twin gets a snapshot of them.
    async fn start_twin(
        &self,
        agents: &Running,
        task: &HarborTask,
        image: &TaskImage,
        mounts: Vec<String>,
    ) -> Result<KeptContainer, String> {
        let (engine, sandbox) = self.engine_and_sandbox()?;
        let found = agents.inspect().await?;
        // A test may name one of its files to a server that the agent has left running. The tests never read this copy.
        let _ = agents.copy_in(bundle_of(TESTS, self.task_folder(TESTS)?).await?, "/").await;
        let files = found["storage"]["Data"]["MergedDir"].as_str().filter(|_| engine.is_podman());
        let name = &agents.name;
        let variables = Variables::new(&task.container.env)?;
        let is_replaced =
            |given: &&String| given.split('=').next().is_some_and(|name| task.container.env.contains_key(name));
        let mut options: Vec<_> =
            image.env.iter().filter(|it| !is_replaced(it)).map(|it| format!("--env={it}")).collect();
        options.extend(variables.options.iter().cloned().chain(options::resources(&task.container, sandbox)));
        options.extend(options::without_network(&sandbox.run_args, true));
        options.extend(["pid", "network"].map(|shared| format!("--{shared}=container:{name}")));
        options.extend([format!("--volumes-from={name}"), SHIELD.into()].into_iter().chain(mounts));
        options.extend((!image.user.is_empty()).then(|| format!("--user={}", image.user)));
        if let Some(files) = files {
            options.extend(["ipc", "uts"].map(|shared| format!("--{shared}=container:{name}")));
            options.extend(["--rootfs", files, "sh", "-c", IDLE].map(String::from));
        }
        let mut twin = KeptContainer::start(engine, options, files.is_none().then_some(agents)).await?;
        twin.running.workdir.clone_from(&agents.workdir);
        Ok(twin)
    }

    async fn start_separate(
        &self,
        agents: &Running,
        separate: &SeparateVerifier,
        image: &TaskImage,
        mounts: Vec<String>,
    ) -> Result<KeptContainer, String> {
        let mut bundle = Bundle::new().map_err(unwritable)?;
        let mut preparation = "chmod +x /tests/test.sh".to_owned();
        for artifact in &separate.artifacts {
            let copied = tempfile::tempfile().map_err(unwritable)?;
            let path = text::shell_quote(&artifact.path);
            if let Err(cause) = agents.copy_out(&artifact.path, copied.try_clone().map_err(unwritable)?).await {
                // An artifact that the agent never made is for the tests to miss. One that the engine has lost is not.
                match agents.script(ROOT, &format!("[ -e {path} ] || echo absent")).await?.as_str() {
                    "absent" => continue,
                    _ => return Err(cause),
                }
            }
            // A folder takes the place of the image's, as in Harbor.
            preparation += &format!("\nif [ -d {path} ]; then rm -rf {path}/* {path}/.[!.]* {path}/..?*; fi");
            let artifact = artifact.clone();
            bundle =
                blocking(move || bundle.add_artifact(&artifact, copied).map(|()| bundle)).await.map_err(unwritable)?;
        }
        let archive = bundle.finish().map_err(unwritable)?;
        let (container, _) = self.start_container(&separate.container, image, mounts).await?;
        let filled = async {
            container.running.script(ROOT, &preparation).await?;
            container.running.copy_in(archive, "/").await
        };
        if let Err(cause) = filled.await {
            container.remove().await;
            return Err(cause);
        }
        Ok(container)
    }

    async fn run_test_script(&self, container: &Running, task: &HarborTask, logs: PathBuf) -> Result<Tested, String> {
        let verifier = &task.verifier;
        let variables = Variables::new(&verifier.env)?;
        let mut finished =
            run_bash(container, verifier.user.as_deref(), variables.options.clone(), TEST, verifier.timeout_ms).await;
        let check = if verifier.separate.is_some() { "true" } else { HAS_ITS_FOLDERS };
        let mut anywhere = container.clone();
        anywhere.workdir = Some("/".into());
        if finished.out.total == 0 && !matches!(finished.ending, Ending::TimedOut) {
            finished.ending = Ending::Broken("they didn't start, as when bash or the working folder is gone".into());
        } else if anywhere.script(ROOT, check).await.is_err() {
            // Such tests may still have written a reward.
            finished.ending = Ending::Broken("their container was stopped, or their folders were moved".into());
        }
        let masker = self.toolbox.masker.clone();
        let read = move || {
            let tree = Tree::open(&logs, None)?;
            finished.out = Captured::default();
            let output = tree.read(OUTPUT.as_ref(), MAX_OUTPUT_BYTES).map(|(bytes, _)| bytes).unwrap_or_default();
            finished.out.push(&output, Keep::Last(OUTPUT_BYTES + masker.longest()));
            // A reward that is there and can't be read is an empty one, which fails the cell.
            let reward = |name: &str| match tree.read(Path::new(name), MAX_REWARD_BYTES) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => None,
                read => {
                    let mut bytes = read.map(|(bytes, _)| bytes).unwrap_or_default();
                    masker.mask(&mut bytes);
                    Some(Payload::new(bytes))
                }
            };
            let mut run = TestsRun {
                reward_json: reward("reward.json"),
                reward_txt: reward("reward.txt"),
                result: program_result(finished.clone(), &masker),
            };
            let is_zero = run.rewards().is_ok_and(|rewards| rewards.values().all(|&reward| reward <= 0.0));
            let output = String::from_utf8_lossy(&output);
            let Some(line) = downloads::that_stopped_tests(&output).filter(|_| is_zero) else {
                return Ok(Tested::Ran(run));
            };
            let mut line = line.to_owned();
            masker.mask_text(&mut line);
            finished.ending =
                Ending::Broken(format!("they couldn't download what they need: {}", text::shorten(&line, 200)));
            run.result = program_result(finished, &masker);
            Ok(Tested::LackedDownload(run))
        };
        blocking(read).await.map_err(|error| format!("the tests' logs can't be read: {error}"))
    }
}

fn unwritable(error: io::Error) -> String {
    format!("the tests' files can't be laid out: {error}")
}
