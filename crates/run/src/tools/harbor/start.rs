//! Starting a Harbor task's container, and running its reference solution there.

use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    archive::Bundle,
    options::{self, SHARED, Variables},
};
use crate::{
    process::{self, Ending, Finished, Keep},
    study::harbor::{
        folder::{ENVIRONMENT, SOLUTION, TESTS},
        task::Configured,
    },
    tools::{
        Environment,
        sandbox::{Engine, IDLE, KeptContainer, Running, STUDY, volume},
        setup::SCRIPT_OUTPUT_BYTES,
        task_images::{TaskImage, require_unchanged},
        workspace::blocking,
    },
};
use sealrun_core::{
    journal::Digest,
    plan::{Container, HarborTask, HealthCheck, Sandbox},
    text,
};

/// It says whether the image has tests of its own. Anyone may write the logs, as in Harbor.
const MAKE_FOLDERS: &str = "command -v bash >/dev/null || { echo 'the image has no bash' >&2; exit 1; }
mkdir -p /logs/agent /logs/verifier /logs/artifacts && chmod 777 /logs/agent /logs/verifier /logs/artifacts || exit
if [ -d /tests ]; then echo has tests; fi";
/// How long a script of our own may take in a task's container.
const SCRIPT_TIME: Duration = Duration::from_secs(600);
pub(super) const ROOT: Option<&str> = Some("0");

impl<'a> Environment<'a> {
    pub(super) fn engine_and_sandbox(&self) -> Result<(&'a Engine, &'a Sandbox), String> {
        let both = self.toolbox.launcher.engine().zip(self.episode.cell.setup.sandbox.as_ref());
        both.ok_or_else(|| "there is no container engine".into())
    }

    /// The task's folder of this name.
    pub(super) fn task_folder(&self, name: &str) -> Result<PathBuf, String> {
        let task =
            self.toolbox.task_folders.get(&self.episode.cell.task.id).ok_or("the study has no such Harbor task")?;
        Ok(task.join(name))
    }

    /// The image of the agent's container, and then that of a separate verifier's.
    pub(super) async fn task_images(&self, task: &HarborTask) -> Result<Vec<Arc<TaskImage>>, String> {
        let (engine, sandbox) = self.engine_and_sandbox()?;
        let has_tests = task.verifier.separate.as_ref().is_some_and(|separate| separate.has_tests);
        let mut images = Vec::new();
        for (container, folder) in task.containers().zip([ENVIRONMENT, if has_tests { TESTS } else { ENVIRONMENT }]) {
            let context = self.task_folder(folder)?;
            images.push(self.toolbox.task_images.get(engine, container, &context, &sandbox.build_args).await?);
        }
        Ok(images)
    }

    /// Starts the container of a Harbor task unless it is running, and gives the ids of the task's images. The verifier's is
    /// built now too, so that no agent works on a task that can't be tested.
    pub(in crate::tools) async fn open_task_container(&mut self) -> Result<Vec<Digest>, String> {
        let Some(task) = &self.episode.cell.task.harbor else { return Ok(Vec::new()) };
        let images = Box::pin(self.task_images(task)).await?;
        if self.lasting.container.is_none() {
            Box::pin(self.start_agents_container(task, &images[0])).await?;
        }
        Ok(images.iter().map(|image| image.id).collect())
    }

    async fn start_agents_container(&mut self, task: &HarborTask, image: &TaskImage) -> Result<(), String> {
        let launcher = &self.toolbox.launcher;
        let unwritable = |error: std::io::Error| format!("the episode's folder can't be made: {error}");
        let room = launcher.scratch.furnish(&self.room_name(), None).map_err(unwritable)?;
        self.lasting.task_room = Some(room.clone());
        let mut mounts = Vec::new();
        if let Some(agent) = &self.episode.cell.setup.agent {
            fs::set_permissions(room.tmp(), fs::Permissions::from_mode(0o777)).map_err(unwritable)?;
            mounts.push(volume(&room.tmp(), SHARED, "z"));
            mounts
                .extend(launcher.stage(&agent.program).map_err(unwritable)?.map(|files| volume(&files, STUDY, "ro,z")));
        }
        let (container, has_tests) = self.start_container(&task.container, image, mounts).await?;
        let checked = async {
            if has_tests && task.verifier.separate.is_none() {
                let archive = room.workspace().join("tests.tar");
                container.running.copy_out("/tests", File::create(&archive).map_err(unwritable)?).await?;
                self.lasting.own_tests = Some(archive);
            }
            match &task.container.health_check {
                Some(check) => await_health(&container.running, check).await,
                None => Ok(()),
            }
        };
        if let Err(cause) = checked.await {
            container.remove().await;
            return Err(cause);
        }
        self.lasting.container = Some(container);
        Ok(())
    }

    /// Starts a container that shares nothing with another, and tells whether it has a folder `/tests`.
    pub(super) async fn start_container(
        &self,
        spec: &Container,
        image: &TaskImage,
        mounts: Vec<String>,
    ) -> Result<(KeptContainer, bool), String> {
        let (engine, sandbox) = self.engine_and_sandbox()?;
        let variables = Variables::new(&spec.env)?;
        let mut options = [variables.options.clone(), options::of_own_container(spec, sandbox), mounts].concat();
        // The image's own entry point stays, since it may start the task's servers.
        options.extend(["--", &format!("sha256:{}", image.id), "sh", "-c", IDLE].map(String::from));
        let mut container = KeptContainer::start(engine, options, None).await?;
        match self.furnish_container(&mut container.running, spec, image).await {
            Ok(has_tests) => Ok((container, has_tests)),
            Err(cause) => {
                container.remove().await;
                Err(format!("the task's container can't be set up: {cause}"))
            }
        }
    }

    async fn furnish_container(
        &self,
        container: &mut Running,
        spec: &Container,
        image: &TaskImage,
    ) -> Result<bool, String> {
        let workdir =
            Path::new("/").join(spec.workdir.as_ref().unwrap_or(&image.workdir)).to_string_lossy().into_owned();
        let said = container
            .script(ROOT, &format!("mkdir -p {} || exit\n{MAKE_FOLDERS}", text::shell_quote(&workdir)))
            .await?;
        if let Some(hash) = spec.files {
            let folder = self.task_folder(ENVIRONMENT)?;
            require_unchanged(&folder, hash).await?;
            container.copy_in(bundle_of(".", folder).await?, &workdir).await?;
        }
        container.workdir = Some(workdir);
        Ok(!said.is_empty())
    }

    /// Runs `solve.sh` as the agent. Like Harbor, this leaves it to the tests to say whether it worked.
    pub(in crate::tools) async fn run_task_solution(&mut self, task: &HarborTask) -> Result<(), String> {
        self.open_task_container().await?;
        let container = &self.lasting.container.as_ref().ok_or("there is no container")?.running;
        let folder = self.task_folder(SOLUTION)?;
        let env = Configured::read(self.task_folder("")?)?.solution_env(&self.toolbox.passed_variables);
        let variables = Variables::new(&env.map_err(|cause| format!("it {cause}"))?)?;
        container.copy_in(bundle_of(SOLUTION, folder).await?, "/").await?;
        container.script(ROOT, "chmod +x /solution/solve.sh").await?;
        let options = [vec!["--env=DEBIAN_FRONTEND=noninteractive".into()], variables.options.clone()].concat();
        let limit_ms = self.episode.cell.limits().time_ms.unwrap_or(24 * 3600 * 1000);
        let script = "/solution/solve.sh >/logs/agent/oracle.txt 2>&1";
        match run_bash(container, task.user.as_deref(), options, script, limit_ms).await.ending {
            Ending::TimedOut => Err("solve.sh takes longer than the agent may".into()),
            Ending::Broken(cause) => Err(cause),
            _ => Ok(()),
        }
    }

    /// Runs a script as the agent, and gives the end of what it prints.
    pub(in crate::tools) async fn run_in_task_container(
        &mut self,
        task: &HarborTask,
        script: &str,
    ) -> Result<String, String> {
        self.open_task_container().await?;
        let container = &self.lasting.container.as_ref().ok_or("there is no container")?.running;
        let mut command = container.exec(task.user.as_deref(), Vec::new());
        let done =
            process::run(command.args(["bash", "-c", script]), b"", SCRIPT_TIME, Keep::First(SCRIPT_OUTPUT_BYTES))
                .await;
        match done.ending {
            Ending::Exited(status) if status.success() => Ok(String::from_utf8_lossy(&done.out.bytes).into_owned()),
            Ending::Broken(cause) => Err(cause),
            _ => Err(format!(
                "its script has failed or taken too long: {}",
                String::from_utf8_lossy(&done.err.bytes).trim()
            )),
        }
    }
}

/// An archive of a folder of the host, under this path.
pub(super) async fn bundle_of(path: &'static str, folder: PathBuf) -> Result<File, String> {
    let shown = folder.display().to_string();
    let bundle = blocking(move || Bundle::new()?.add_folder(path, &folder)?.finish()).await;
    bundle.map_err(|error| format!("{shown} can't be copied: {error}"))
}

/// Runs one of a task's commands, as Harbor does.
pub(super) async fn run_bash(
    container: &Running,
    user: Option<&str>,
    options: Vec<String>,
    script: &str,
    limit_ms: u64,
) -> Finished {
    let mut command = container.exec(user, options);
    process::run(command.args(["bash", "-c", script]), b"", Duration::from_millis(limit_ms), Keep::Last(1000)).await
}

async fn await_health(container: &Running, check: &HealthCheck) -> Result<(), String> {
    let began = Instant::now();
    let mut failures = 0;
    loop {
        let is_starting = began.elapsed() < Duration::from_millis(check.start_period_ms);
        let done = run_bash(container, None, Vec::new(), &check.command, check.timeout_ms).await;
        if matches!(done.ending, Ending::Exited(status) if status.success()) {
            return Ok(());
        }
        failures += u64::from(!is_starting);
        if !is_starting && failures >= check.retries {
            let said = String::from_utf8_lossy(&done.err.bytes);
            return Err(format!("the task's health check failed {}: {}", text::count(failures, "time"), said.trim()));
        }
        tokio::time::sleep(Duration::from_millis(if is_starting {
            check.start_interval_ms
        } else {
            check.interval_ms
        }))
        .await;
    }
}
